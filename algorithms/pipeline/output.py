"""The last steps of every fusion: apply a fitted method tile by tile, and write."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

import numpy as np

from ..core.errors import FusionError
from ..core.grid import Geometry, Window
from ..core.image import Image
from ..core.memory import release_freed_memory
from ..core.pair import Chip, Pair
from ..core.progress import DEFAULT_PROGRESS, Progress, band_list
from ..core.settings import PathLike
from ..core.tiling import Tiling, blas_names, in_parallel
from ..estimation import floors
from ..files.encoding import Encoding
from ..files.staging import Staging
from ..files.writer import RasterFile, Tile
from .inputs import Inputs

# Of a band's values. Glints and clouds stay below it; a type that is too small does not.
_MOST_CLIPPED = 0.1
_REFLECTANCE_BELOW = 4  # floats that stay under this would keep at most four levels as integers


def fused_output(staging: Staging, path: PathLike, inputs: Inputs) -> RasterFile:
    options, coarse = inputs.options, inputs.coarse
    dtype = coarse.dtype if options.data_type == "same" else np.dtype(options.data_type)
    gaps = coarse.may_have_gaps or inputs.fine.may_have_gaps
    return RasterFile(
        staging,
        path,
        "output",
        inputs.area.shape,
        inputs.georeference,
        Encoding.choose(coarse.bands, dtype, coarse.nodata, gaps=gaps),
        overviews=options.overviews,
        cloud_optimized=options.cloud_optimized,
    )


def check_data_type(
    inputs: Inputs, encoding: Encoding, progress: Progress = DEFAULT_PROGRESS
) -> None:
    """Refuses an integer type that would round or clip the image away, and warns of less."""
    if encoding.dtype.kind == "f" or inputs.options.data_type == "same":
        return
    bands = [inputs.coarse.bands[index] for index in inputs.coarse.usable]
    pixels = np.concatenate([chip.coarse.pixels() for chip in inputs.samples], axis=1)
    stored = np.stack([(values - band.offset) / band.scale for values, band in zip(pixels, bands)])
    limits = np.iinfo(encoding.dtype)
    clipped = ((stored < limits.min - 0.5) | (stored > limits.max + 0.5)).mean(axis=1)
    holds = f"{inputs.coarse.label} holds values from {stored.min():.5g} to {stored.max():.5g}"
    remedy = "set `data_type` to same or float32"
    if inputs.coarse.dtype.kind == "f" and 0 < np.abs(stored).max() < _REFLECTANCE_BELOW:
        raise FusionError(
            f"{holds}, which {encoding.dtype} would round away; {remedy}.", "data_type"
        )
    room = f"{encoding.dtype} has room for {limits.min} to {limits.max}"
    if clipped.max() > _MOST_CLIPPED:
        raise FusionError(
            f"{holds}, but {room}; {remedy}, or to rgb8 for a stretched picture.", "data_type"
        )
    if clipped.any():
        which = band_list(np.array(inputs.coarse.usable)[clipped > 0].tolist(), inputs.coarse.names)
        progress.warn(f"{holds}, but {room}, so some pixels of bands {which} are clipped.")


def write_tiles(
    files: Sequence[RasterFile],
    area: Window,
    tiling: Tiling,
    render: Callable[[Window], Sequence[Image]],
    progress: Progress,
) -> None:
    """`render` gives one image for each file, for a window of `area`."""

    def encoded(window: Window) -> list[Tile]:
        progress.check()
        place = window.within(area)
        return [file.encoded(place, image) for file, image in zip(files, render(window))]

    if not blas_names():
        progress.log(
            "NumPy's BLAS is neither OpenBLAS nor MKL. If it is the reference BLAS, this run is "
            "about 20 times slower than it could be (Debian and Ubuntu: install libopenblas0)."
        )
    windows = area.tiles(tiling.side)
    release_freed_memory()
    with ExitStack() as stack:
        stack.callback(release_freed_memory)
        for file in files:
            stack.enter_context(
                file.opened(progress.stage(0.95, 1) if file is files[0] else progress.muted())
            )
        with closing(
            in_parallel(encoded, windows, progress.stage(0, 0.95), tiling.threads)
        ) as tiles:
            for ready in tiles:
                for file, tile in zip(files, ready):
                    file.put(tile)


def tile_reach(reach: float, geometry: Geometry) -> float:
    """The coarse pixels around a window that `fused_tile` reads, for a method of this `reach`."""
    return reach + floors.REACH / geometry.ratio


def fused_tile(
    inputs: Inputs,
    window: Window,
    reach: float,
    fuse: Callable[[Chip, Window], np.ndarray],
    lowest: floors.Floors,
) -> Image:
    """`fuse` gets the usable bands around `window`, and a window among them to fill."""
    coarse, pair = inputs.coarse, Pair(inputs.pair.fine, inputs.coarse.source, inputs.geometry)
    chip, inner = pair.chip(window, tile_reach(reach, inputs.geometry))
    wide = inner.padded(floors.REACH, chip.fine.shape)
    valid = chip.valid(wide)
    if not valid.any():
        fused = np.zeros((len(coarse.bands), *wide.shape), np.float32)
    elif len(coarse.usable) == len(coarse.bands):
        fused = fuse(chip, wide)
    else:
        # Bad bands are only enlarged, so that they neither spoil the others nor leave holes.
        bad = [index for index, band in enumerate(coarse.bands) if not band.usable]
        fused = np.empty((len(coarse.bands), *wide.shape), np.float32)
        fused[coarse.usable] = fuse(chip.with_bands(coarse.usable), wide)
        fused[bad] = chip.resampler.cubic(_filled_band_by_band(chip.coarse.with_bands(bad)), wide)
    lowest.lift(fused, chip, wide)
    gaps = {
        band: chip.resampler.nearest(gap, wide)
        for band, gap in chip.coarse.band_gaps.items()
        if gap.size
    }
    return Image(fused, valid, gaps).read(inner.within(wide))


def _filled_band_by_band(image: Image) -> np.ndarray:
    """The reader estimates what a usable band lacks; a bad band's gaps take its nearest value."""
    filled = image.filled().copy()
    for band in image.band_gaps:
        filled[band] = Image(image.data[[band]], image.valid & ~image.band_gaps[band]).filled()[0]
    return filled
