"""What a date's file says of how it was made, so that a later run can keep it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path

from ..core.errors import FusionError
from ..core.redaction import display_name
from ..core.settings import LIMITS
from ..files.finished import metadata_of
from ..methods.registry import METHODS
from ..pipeline.request import Request, with_paths
from .dates import Date, file_mark

_KEY = "BANDFUSION_SERIES"


@dataclass(frozen=True)
class DateResult:
    """How one date of a series went.

    Attributes:
        date: Its name, such as 2024-05-01.
        time: When it was taken, in UTC.
        status: `done`; `kept`, if an earlier run made it with these settings; or `failed`.
        output: Its file, unless it failed.
        cloud_share: The flagged share of its pixels in the area, if it has flags.
        shift: The rows down and the columns right that it lay off the reference, if they match.
        misfit: The worst band's distance from the coarse image, as a share of its deviation.
        warnings: The run's, after the error if it failed.
        seconds: What it took to make.
    """

    date: str
    time: datetime
    status: str
    output: Path | None = None
    cloud_share: float | None = None
    shift: tuple[float, float] | None = None
    misfit: float | None = None
    warnings: Sequence[str] = ()
    seconds: float = 0.0


@dataclass(frozen=True)
class Record:
    """The item in a file's metadata.

    Attributes:
        recipe: A digest of the settings and the date's inputs.
        reference: The date that the series is aligned to.
        stretch: The low and high values that a picture's dates share.
    """

    recipe: str
    reference: str
    cloud_share: float | None
    shift: Sequence[float] | None
    misfit: float
    seconds: float = 0.0
    stretch: Sequence[Sequence[float]] = ()
    warnings: Sequence[str] = field(default_factory=list)

    @property
    def metadata(self) -> dict[str, str]:
        return {_KEY: json.dumps(asdict(self))}

    def result(self, date: Date, status: str, output: Path) -> DateResult:
        shift = (self.shift[0], self.shift[1]) if self.shift else None
        measured = self.cloud_share, shift, self.misfit, self.warnings, self.seconds
        return DateResult(date.name, date.time, status, output, *measured)


def recipe_of(request: Request, date: Date) -> str:
    """Digests what a date's pixels depend on. A setting at its default counts as not given."""
    request = with_paths(request, file_mark)
    classes = [request.options, request.tables, *map(request.settings_of, METHODS.values())]
    changed = {
        one.keyword: value
        for settings in classes
        for one in settings.parameters()
        if (value := getattr(settings, one.keyword)) != one.default and one.keyword not in LIMITS
    }
    parts = request.method_name, request.guide, sorted(changed.items()), sorted(date.marks)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def record_of(path: Path) -> Record | None:
    """Reads the record of an output, if it has one. A raster that is not ours is refused."""
    items = metadata_of(path)
    if items is not None and _KEY not in items:
        raise FusionError(
            f"The output folder has a '{display_name(path)}' that no series made, which would be "
            "lost; move it, or choose another folder.",
            "output",
        )
    with suppress(TypeError, ValueError):
        return Record(**json.loads(items[_KEY])) if items else None
    return None
