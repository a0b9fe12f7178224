"""Sharpening many dates of one place, onto one grid."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.dependencies import require
from ..core.errors import FusionError
from ..core.progress import DEFAULT_PROGRESS, Progress
from ..core.settings import (
    DEFAULT_OPTIONS,
    NO_PIXELS,
    FusionOptions,
    Layer,
    PathLike,
    SpectralTables,
)
from ..files.finished import thumbnail
from ..files.reader import open_raster
from ..files.staging import Staging, write_failure
from ..files.tables import write_table
from ..pipeline.request import Layers
from ..report.display import Stretch, colour_bands
from ..report.series import series_page
from ..series.dates import find_dates, searched_area
from ..series.record import DateResult
from ..series.running import Series
from .sharpening import sharpening_request

_THUMBNAIL_SIDE = 240
_COLUMNS = ("date", "status", "cloud_share", "shift", "misfit", "warnings", "seconds")
_FURTHER_COLUMNS = ("shift_rows", "shift_columns", "time", "file")


@dataclass(frozen=True)
class SeriesResult:
    """The folder that was written, each of its `dates`, and the one that they are aligned to."""

    output: Path
    dates: Sequence[DateResult]
    reference: str

    @property
    def failed(self) -> list[DateResult]:
        return [date for date in self.dates if date.status == "failed"]


def series(
    input: Layers,
    output: PathLike,
    *,
    table: PathLike | None = None,
    report: PathLike | None = None,
    guide: Layers | None = None,
    method: str = "auto",
    response_file: PathLike | None = None,
    wavelength_file: PathLike | None = None,
    options: FusionOptions = DEFAULT_OPTIONS,
    executor: Executor | None = None,
    progress: Progress = DEFAULT_PROGRESS,
    **settings: Any,
) -> SeriesResult:
    """Sharpens each date, aligns it to the clearest, and writes it on one grid as DATE.tif.

    A date that fails does not stop the rest. Run again, it makes only what is missing or was made
    with other settings. The arguments that are not listed here are `sharpen`'s.

    Args:
        input: Folders, products, dated images, STAC items or searches, or cubes with a time axis.
            Without an extent or a mask, a search is cut to its `bbox`.
        output: The folder to write to.
        table: A CSV file to write, with a row for each date.
        report: An HTML page to write, with their thumbnails.
        executor: Runs the dates, such as a Dask client's. Its workers must reach `output`.

    Example:
        >>> import shutil
        >>> for folder in ("archive/2024-05-01", "archive/2024-06-01"):
        ...     Path(folder).mkdir(parents=True)
        ...     files = [shutil.copy(name, folder) for name in ("ms.tif", "pan.tif")]
        >>> [(one.output.name, one.status) for one in series("archive", "sharp").dates]
        [('2024-05-01.tif', 'done'), ('2024-06-01.tif', 'done')]
    """
    if report:
        require("matplotlib")
    tables, folder = SpectralTables(response_file, wavelength_file), Path(output)
    request = sharpening_request((), guide, method, settings, options, tables)
    dates = find_dates(input, progress)
    if not (options.extent or options.mask) and (area := searched_area(input)):
        progress.log("The series covers the search's bbox; give `extent` for another area.")
        request = replace(request, options=replace(options, extent=area))
    progress.log(f"{len(dates)} date(s), from {dates[0].name} to {dates[-1].name}.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise write_failure(folder, error) from error
    run = Series(dates, request, folder, executor, progress)
    with Staging(progress=progress) as staging, request.limited():
        table_path, page_path = staging.optional(table, "table"), staging.optional(report, "report")
        results = run.run()
        found = SeriesResult(folder, results, run.reference)
        rows: list[list[object]] = [[*_COLUMNS, *_FURTHER_COLUMNS], *map(_row, results)]
        if table_path:
            write_table(table_path, rows)
        if page_path:
            counts = Counter(result.status for result in results)
            facts = {"Dates": ", ".join(f"{count} {status}" for status, count in counts.items())}
            facts["Aligned to"] = found.reference
            shown = [row[: len(_COLUMNS)] for row in rows]
            series_page(facts, _thumbnails(found, progress), shown).save(page_path)
    if len(found.failed) == len(results):
        raise FusionError(f"No date could be made. {results[0].date}: {results[0].warnings[0]}")
    progress.advance(1)
    return found


def _row(result: DateResult) -> list[object]:
    def number(value: float | None, digits: int) -> object:
        return "" if value is None else round(float(value), digits) + 0.0

    rows, cols = result.shift or (None, None)
    return [
        result.date,
        result.status,
        number(result.cloud_share, 4),
        number(result.shift and math.hypot(*result.shift), 2),
        number(result.misfit, 4),
        " ".join(result.warnings),
        number(result.seconds, 2),
        number(rows, 2),
        number(cols, 2),
        f"{result.time.isoformat()}Z",
        result.output.name if result.output else "",
    ]


def _thumbnails(
    found: SeriesResult, progress: Progress
) -> Iterator[tuple[np.ndarray | None, str, str]]:
    def shown(path: Path) -> Any:
        bands = open_raster(Layer(str(path), within=NO_PIXELS), "output", progress.muted()).bands
        return thumbnail(path, colour_bands(bands), _THUMBNAIL_SIDE)

    stretch = None
    if made := [(one.date != found.reference, one.output) for one in found.dates if one.output]:
        stretch = Stretch.of(shown(min(made)[1]), range(3))
    for date in found.dates:
        progress.check()
        words = ["failed"] * (not date.output) + ["reference"] * (date.date == found.reference)
        if date.cloud_share:
            words.append(f"{date.cloud_share:.0%} cloud")
        if date.output and date.date != found.reference:
            words.append(f"shift {math.hypot(*date.shift):.1f} px" if date.shift else "not aligned")
        picture = stretch.rgba(shown(date.output)) if stretch and date.output else None
        yield picture, date.date, ", ".join(words)
