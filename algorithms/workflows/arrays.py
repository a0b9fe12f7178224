"""The fusions and the indices, on NumPy arrays of (band, row, column) with NaN for gaps.

All the arrays of a call show the same ground, so their shapes give the ratio.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, Union

import numpy as np

from ..core.errors import FusionError
from ..core.grid import Window
from ..core.image import Image
from ..core.progress import DEFAULT_PROGRESS, Progress
from ..core.settings import DEFAULT_OPTIONS, FusionOptions, LayerLike, SpectralTables
from ..core.tiling import in_parallel
from ..files.memory import as_bands, as_layer
from ..pipeline.fitting import fit
from ..pipeline.planning import plan
from ..pipeline.result import Result
from ..quality.reference import Scores
from . import scoring
from .sharpening import sharpening_request

Pixels = Union[np.ndarray, LayerLike]

_RATIO_TOLERANCE = 0.05


def sharpen_array(
    coarse: Pixels,
    guide: Pixels,
    *,
    method: str = "auto",
    wavelengths: Sequence[float] = (),
    options: FusionOptions = DEFAULT_OPTIONS,
    progress: Progress = DEFAULT_PROGRESS,
    **settings: Any,
) -> np.ndarray:
    """Sharpens as `sharpen` does, and gives float32 bands on the whole of the guide's grid.

    Args:
        coarse: The MS or HSI. Both images are arrays, or both are layers.
        guide: The PAN or MSI.
        method: `auto`, or any method that takes the bands.
        wavelengths: The centre of each band of a `coarse` array, in nm.
        options: What all fusion tools share. Those about files do not apply.
        progress: The callbacks for progress, log lines, warnings and cancelling.
        **settings: Any method's own parameters, and `response_file`.

    Example:
        >>> from osgeo.gdal_array import LoadFile
        >>> ms, pan = LoadFile("ms.tif"), LoadFile("pan.tif")
        >>> ms.shape, pan.shape, sharpen_array(ms, pan, method="fast").shape
        ((4, 24, 24), (96, 96), (4, 96, 96))
    """
    tables = SpectralTables(settings.pop("response_file", None))
    with _layers(wavelengths, coarse=coarse, guide=guide) as layers:
        if isinstance(coarse, np.ndarray) and not options.roles:
            # An array has no names to say that a band is a mask or an index.
            count = len(coarse) if coarse.ndim == 3 else 1
            options = replace(options, roles=f"1-{count}=spectral")
        request = sharpening_request(layers[0], layers[1], method, settings, options, tables)
        return _whole(fit(plan(request, progress), progress.stage(0, 0.3)), progress.stage(0.3, 1))


def quality_of_arrays(
    reference: Pixels, fused: Pixels, ratio: float, *, progress: Progress = DEFAULT_PROGRESS
) -> Scores:
    """Scores an array against the truth, as `quality` does.

    Example:
        >>> truth = np.random.default_rng(0).uniform(100, 200, (4, 32, 32))
        >>> round(quality_of_arrays(truth, truth + 3, ratio=4).overall["RMSE"], 3)
        3.0
    """
    with _layers(reference=reference, fused=fused) as (truth, result):
        return scoring.quality(truth, result, ratio, progress=progress)


def qnr_of_arrays(
    fused: np.ndarray,
    ms: np.ndarray,
    pan: np.ndarray,
    *,
    progress: Progress = DEFAULT_PROGRESS,
    **keywords: Any,
) -> dict[str, float]:
    """Scores a pansharpened array by its inputs. `keywords` are `qnr`'s `sensor` and `coregister`.

    Example:
        >>> from osgeo.gdal_array import LoadFile
        >>> ms, pan = LoadFile("ms.tif"), LoadFile("pan.tif")
        >>> qnr_of_arrays(sharpen_array(ms, pan), ms, pan)["HQNR"] > 0.85
        True
    """
    with _layers(fused=fused, ms=ms, pan=pan) as layers:
        return scoring.qnr(*layers, progress=progress, **keywords)


@contextmanager
def _layers(wavelengths: Sequence[float] = (), **given: Any) -> Iterator[list[Any]]:
    """Yields a source for each array, on the last one's ground. The first has the wavelengths."""
    if not any(isinstance(one, np.ndarray) for one in given.values()):
        yield list(given.values())
        return
    arrays = {keyword: as_bands(values, keyword) for keyword, values in given.items()}
    (first, bands), (last, grid) = next(iter(arrays.items())), list(arrays.items())[-1]
    if len(wavelengths) not in (0, len(bands)):
        raise FusionError(
            f"There are {len(wavelengths)} `wavelengths` for the {len(bands)} bands of `{first}`; "
            "give one for each.",
            "wavelengths",
        )
    with ExitStack() as stack:
        layers = []
        for keyword, values in arrays.items():
            down, across = np.divide(grid.shape[1:], values.shape[1:])
            if abs(across / down - 1) > _RATIO_TOLERANCE:
                raise FusionError(
                    f"`{keyword}` has the shape {values.shape} and `{last}` has {grid.shape}, "
                    "which no one ratio explains; give the same ground, as (band, row, column).",
                    keyword,
                )
            own = wavelengths if keyword == first else ()
            layers.append(stack.enter_context(as_layer(values, keyword, grid.shape[1:], own)))
        yield layers


def _whole(result: Result, progress: Progress) -> np.ndarray:
    tiling, shape = result.tiling(), result.plan.guide.shape
    windows, read = (
        result.outline.area.tiles(tiling.side),
        result.tile_reader(tiling.side, progress),
    )
    fused = np.full((len(result.plan.written), *shape), np.nan, np.float32)
    for number, tile in enumerate(in_parallel(read, windows, progress, tiling.threads)):
        _place(tile, windows[number], fused)
    return fused


def _place(tile: Image, window: Window, whole: np.ndarray) -> None:
    part = window.cut(whole)
    np.copyto(part, tile.data, where=tile.valid)
    for band, gap in tile.band_gaps.items():
        part[band, gap] = np.nan
