"""A result as a small file: its request and its fits, with no pixels, pickle or secrets.

The file is an .npz of arrays and a JSON description. Loading it plans the request again, which
opens the layers, and takes the fits from the file in place of measuring.
"""

from __future__ import annotations

import json
import os
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..core.errors import FusionError
from ..core.grid import Window
from ..core.plain import decoded, encoded
from ..core.progress import Progress
from ..core.redaction import display_name, redacted
from ..core.settings import PathLike
from ..core.sources import sampled_pixels
from ..files.staging import Staging
from .plan import Plan
from .planning import plan
from .request import with_paths
from .result import Result

FORMAT_VERSION = 1

_MARKED_VALUES = 50_000  # of each layer; their mean tells whether it has changed


def save(result: Result, path: PathLike, progress: Progress) -> Path:
    """Writes a result's file. Layers on disk are named relative to it.

    Example:
        >>> from bandfusion.algorithms.pipeline.fitting import fit
        >>> result = fit(plan(Request("any", ["ms.tif", "pan.tif"]), Progress()), Progress())
        >>> again = load(save(result, "sharp.fit", Progress()), Progress())
        >>> window = Window(0, 0, 16, 16)
        >>> bool((again.read(window).data == result.read(window).data).all())
        True
    """
    folder = Path(path).resolve().parent

    def stored(source: str) -> str:
        if os.path.exists(source):
            source = os.path.realpath(source)
            with suppress(ValueError):  # on Windows, no relative path leads to another drive
                return Path(os.path.relpath(source, folder)).as_posix()
        return redacted(source)

    request, arrays = with_paths(result.plan.request, stored), list[np.ndarray]()
    try:
        parts = [request, _marks(result.plan, progress), [step.fit for step in result.steps]]
        description = {"format_version": FORMAT_VERSION, "result": encoded(parts, arrays)}
    except TypeError as error:
        raise FusionError(
            f"This method's result cannot be saved without its pixels, as {error}; write it to a "
            "GeoTIFF.",
            "method",
        ) from error
    staging = Staging(result.plan.files, progress)
    with staging, staging.reserve(path, "output").open("wb") as file:
        np.savez_compressed(file, *arrays, description=json.dumps(description))
    return staging.saved_as(path)


def load(path: PathLike, progress: Progress) -> Result:
    """Reads a result's file and opens its layers, unless they have changed since."""

    def refusal(cause: str, remedy: str = "sharpen the layers again") -> FusionError:
        return FusionError(f"The saved result '{display_name(path)}' {cause}; {remedy}.", "input")

    try:
        with open(path, "rb") as stream, np.load(stream, allow_pickle=False) as file:
            description = json.loads(str(file["description"]))
            if description["format_version"] > FORMAT_VERSION:
                raise refusal("is of a newer format", "update the plugin")
            arrays = [file[f"arr_{number}"] for number in range(len(file.files) - 1)]
        request, marks, fits = decoded(description["result"], arrays)
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise refusal("is missing, truncated or corrupt") from error
    except (AttributeError, ImportError, LookupError, TypeError, ValueError) as error:
        raise refusal("is not one that this BandFusion saved") from error
    folder = Path(path).resolve().parent

    def found(source: str) -> str:
        beside = os.path.normpath(os.path.join(folder, source))
        return beside if os.path.exists(beside) else source

    planned = plan(with_paths(request, found), progress)
    now = _marks(planned, progress)
    if len(fits) != len(planned.steps) or now.shape != marks.shape or not np.allclose(now, marks):
        raise refusal("was fitted to layers that have changed since")
    return Result.of(planned, lambda number, _: fits[number])


def _marks(planned: Plan, progress: Progress) -> np.ndarray:
    """Fingerprints the layers by place, size and sampled means, which survive copying."""
    marks = [number for step in planned.steps for number in step.pair.geometry.origin]
    for raster in (planned.guide, *(group.raster for group in planned.groups)):
        whole = Window.whole(raster.shape)
        pixels = sampled_pixels(raster.source.read, whole, progress, _MARKED_VALUES)
        marks += [*raster.shape, *(pixels.sum(axis=1, dtype=float) / max(pixels.shape[1], 1))]
    return np.array(marks)
