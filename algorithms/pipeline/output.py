"""Output files: their data type, and filling them tile by tile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np

from ..core.errors import FusionError
from ..core.grid import Window
from ..core.image import Image
from ..core.machine import release_freed_memory
from ..core.processes import Workers
from ..core.progress import Progress, band_list
from ..core.settings import PICTURE, FusionOptions, PathLike
from ..core.sources import sampled_pixels
from ..core.tiling import LARGEST_SIDE, Tiling, blas_names, in_parallel
from ..core.worker import Assignment
from ..files.bands import RGB_BANDS, Band
from ..files.encoding import Encoding
from ..files.staging import Staging
from ..files.writer import RasterFile, Tile, TileEncoder
from .plan import Outline, Plan
from .raster_pair import RasterPair

Render = Callable[[Window], Sequence[Image]]

# The share of a band's values that may be clipped. Glints and clouds stay below it.
_MOST_CLIPPED = 0.1
_REFLECTANCE_BELOW = 4  # floats that stay under this would keep at most four levels as integers
_TRIM_AFTER = 36 * 2**20  # bytes written by each thread; the heap would otherwise fragment
_ERROR_BITS = 3  # an error bar is then within 6%, and far quicker to compress


def fused_output(
    staging: Staging, path: PathLike, outline: Outline, options: FusionOptions
) -> RasterFile:
    """Reserves the file for a fusion's outline."""
    outline = as_written(outline, options)
    return RasterFile(
        staging,
        path,
        "output",
        outline.area.shape,
        outline.georeference,
        Encoding.choose(outline.bands, outline.dtype, outline.nodata, gaps=outline.may_have_gaps),
        overviews=options.overviews,
        cloud_optimized=options.cloud_optimized,
    )


def uncertainty_output(
    staging: Staging, planned: Plan, outline: Outline | None = None
) -> RasterFile | None:
    """Reserves the file for the standard errors, if they are asked for and can be given."""
    options = planned.request.options
    if not options.uncertainty:
        return None
    if options.data_type == PICTURE:
        raise FusionError(
            "A stretched picture has no error bars; leave `uncertainty` empty, or choose another "
            "`data_type`.",
            "uncertainty",
        )
    if published := planned.published:
        raise FusionError(
            "Error bars are calibrated for BandFusion's own methods, and not for "
            f"{published[0].method.name} as published; leave `uncertainty` empty, or choose "
            "another method.",
            "uncertainty",
        )
    outline = outline or planned.outline()
    # With the output's scale, the stored numbers of both files match, and so do the scaled ones.
    bands = [
        replace(band, scale=abs(band.scale), offset=0.0, colour=Band.colour)
        for band in outline.bands
    ]
    return RasterFile(
        staging,
        options.uncertainty,
        "uncertainty",
        outline.area.shape,
        outline.georeference,
        Encoding(bands, np.dtype(np.float32), np.nan, digits=_ERROR_BITS),
        overviews=options.overviews,
        cloud_optimized=options.cloud_optimized,
    )


def as_written(outline: Outline, options: FusionOptions) -> Outline:
    """Gives the outline in the data type that was asked for. A picture has 0 for gaps."""
    if options.data_type == PICTURE:
        return replace(outline, bands=RGB_BANDS, dtype=np.dtype(np.uint8), nodata=0)
    if options.data_type == "same":
        return outline
    return replace(outline, dtype=np.dtype(options.data_type))


def check_data_types(planned: Plan, progress: Progress) -> None:
    """Checks the bands that are written against an integer `data_type`, if one was chosen."""
    chosen = planned.request.options.data_type
    if chosen not in ("same", PICTURE) and np.dtype(chosen).kind != "f":
        for step in planned.steps:
            if planned.writes(step.group):
                check_data_type(step.pair, np.dtype(chosen), progress)


def check_data_type(pair: RasterPair, dtype: np.dtype, progress: Progress) -> None:
    """Refuses an integer type that would round or clip the coarse bands away, and warns of less."""
    coarse, sources = pair.coarse, pair.sources
    bands = [coarse.bands[index] for index in coarse.usable]
    pixels = sampled_pixels(sources.coarse.read, sources.coarse_overlap, progress)
    if not pixels.size:
        return
    stored = np.stack([(values - band.offset) / band.scale for values, band in zip(pixels, bands)])
    limits = np.iinfo(dtype)
    clipped = ((stored < limits.min - 0.5) | (stored > limits.max + 0.5)).mean(axis=1)
    holds = f"{coarse.label} holds values from {stored.min():.5g} to {stored.max():.5g}"
    remedy = "set `data_type` to same or float32"
    if coarse.dtype.kind == "f" and 0 < np.abs(stored).max() < _REFLECTANCE_BELOW:
        raise FusionError(f"{holds}, which {dtype} would round away; {remedy}.", "data_type")
    room = f"{dtype} has room for {limits.min} to {limits.max}"
    if clipped.max() > _MOST_CLIPPED:
        raise FusionError(
            f"{holds}, but {room}; {remedy}, or to rgb8 for a stretched picture.", "data_type"
        )
    if clipped.any():
        which = band_list(np.array(coarse.usable)[clipped > 0].tolist(), coarse.names)
        progress.warn(f"{holds}, but {room}, so some pixels of bands {which} are clipped.")


def encoding(
    encoders: Sequence[TileEncoder], area: Window, render: Render
) -> Callable[[Window], list[Tile]]:
    """Gives a function that renders a window of `area`, and gets it ready for the files."""
    return lambda window: [
        encode(window.within(area), image) for encode, image in zip(encoders, render(window))
    ]


def write_tiles(
    files: Sequence[RasterFile],
    area: Window,
    tiling: Tiling,
    render: Render,
    progress: Progress,
    job: Assignment | None = None,
) -> None:
    """Fills the files tile by tile.

    Args:
        files: On one grid.
        area: What they cover.
        tiling: Its tiles, and the threads.
        render: Gives an image for each file, for a window of `area`.
        progress: The run's callbacks.
        job: Gives `encoding` of the same images for worker processes, if they are to make them.
    """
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
        work = encoding([file.encoder for file in files], area, render)
        workers = stack.enter_context(closing(Workers(work, job, tiling.threads, progress)))
        tiles = in_parallel(workers, windows, progress.stage(0, 0.95), tiling.threads)
        untrimmed = 0
        for ready in stack.enter_context(closing(tiles)):
            for file, tile in zip(files, ready):
                file.put(tile)
                untrimmed += tile.stored.nbytes
            # Smaller tiles mean that memory is short. Otherwise trimming would only cost time.
            if untrimmed > _TRIM_AFTER * tiling.threads and tiling.side < LARGEST_SIDE:
                untrimmed = 0
                release_freed_memory()
