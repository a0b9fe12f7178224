"""The last steps of every fusion: apply a fitted method tile by tile, and write."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

import numpy as np
from scipy import ndimage

from ..grid import Window
from ..image import Image
from ..pair import Chip, Pair
from ..progress import Progress
from ..raster.bands import Band
from ..raster.encoding import Encoding
from ..raster.staging import Staging
from ..raster.writer import GeoTiff
from ..settings import PathLike
from ..tiling import Tiling, blas_names, in_parallel
from .inputs import Inputs


def fused_output(staging: Staging, path: PathLike, inputs: Inputs) -> GeoTiff:
    options, coarse = inputs.options, inputs.coarse
    dtype = coarse.dtype if options.data_type == "same" else np.dtype(options.data_type)
    gaps = coarse.may_have_gaps or inputs.fine.may_have_gaps
    return GeoTiff(
        staging,
        path,
        "OUTPUT",
        inputs.area.shape,
        inputs.georeference,
        Encoding.choose(coarse.bands, dtype, coarse.nodata, gaps=gaps),
        overviews=options.overviews,
        cloud_optimized=options.cloud_optimized,
    )


def check_data_type(inputs: Inputs, encoding: Encoding) -> None:
    """Refuses an integer type that would round or clip the image away."""
    if encoding.dtype.kind == "f" or inputs.options.data_type == "same":
        return
    bands = [inputs.coarse.bands[index] for index in inputs.coarse.usable]
    pixels = np.concatenate([chip.coarse.pixels() for chip in inputs.samples], axis=1)
    stored = np.stack([(values - band.offset) / band.scale for values, band in zip(pixels, bands)])
    if inputs.coarse.dtype.kind == "f" and 0 < np.abs(stored).max() < 4:
        raise inputs.coarse.refusal(
            f"holds values from {stored.min():.3g} to {stored.max():.3g}, which {encoding.dtype} "
            "would round away; set DATA_TYPE to same or float32"
        )


def write_tiles(
    files: Sequence[GeoTiff],
    area: Window,
    tiling: Tiling,
    render: Callable[[Window], Sequence[Image]],
    progress: Progress,
) -> None:
    """`render` gives one image for each file, for a window of `area`."""

    def encoded(window: Window) -> list[np.ndarray]:
        progress.check()
        return [file.encoding.encode(image) for file, image in zip(files, render(window))]

    if not blas_names():
        progress.log(
            "NumPy's BLAS is neither OpenBLAS nor MKL. If it is the reference BLAS, this run is "
            "about 20 times slower than it could be (Debian and Ubuntu: install libopenblas0)."
        )
    windows = area.tiles(tiling.side)
    with ExitStack() as stack:
        for file in files:
            stack.enter_context(
                file.opened(progress.stage(0.95, 1) if file is files[0] else progress.muted())
            )
        with closing(
            in_parallel(encoded, windows, progress.stage(0, 0.95), tiling.threads)
        ) as tiles:
            for window, stored in zip(windows, tiles):
                for file, values in zip(files, stored):
                    file.write(window.within(area), values)


def fused_tile(
    inputs: Inputs, window: Window, reach: float, fuse: Callable[[Chip, Window], np.ndarray]
) -> Image:
    """`fuse` gets the usable bands around `window`, and the window's place among them."""
    coarse = inputs.coarse
    whole, inner = Pair(inputs.pair.fine, coarse.source, inputs.geometry).chip(window, reach)
    valid = whole.valid(inner)
    if not valid.any():
        return Image(np.zeros((len(coarse.bands), *window.shape), np.float32), valid)
    if len(coarse.usable) == len(coarse.bands):
        fused = fuse(whole, inner)
    else:
        # Bad bands are only enlarged, so that they neither spoil the others nor leave holes.
        fused = whole.resampler.cubic(whole.coarse.filled(), inner)
        fused[coarse.usable] = fuse(whole.with_bands(coarse.usable), inner)
    _keep_non_negative(fused, whole, inner, coarse.bands)
    return Image(fused, valid)


def _keep_non_negative(
    fused: np.ndarray, chip: Chip, window: Window, bands: Sequence[Band]
) -> None:
    """Wherever the coarse pixels around are not below zero, as values or as stored, nor is the result."""
    for band, values, coarse in zip(bands, fused, chip.coarse.data):
        for level in {0.0, band.offset}:
            floor = np.float32(level)
            if values.min() >= floor:
                continue
            below = (coarse < floor) & chip.coarse.valid
            raised = values < floor
            if below.any():
                raised &= ~chip.resampler.nearest(ndimage.maximum_filter(below, 5), window)
            values[raised] = floor
