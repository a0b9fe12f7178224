"""Overviews of a file that is written tile by tile.

GDAL's own builder would decompress the finished file on one thread, and fill the cache with whole
bands. Here the thread that makes a tile also reduces it, and the result waits in a scratch file.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
from osgeo import gdal, gdal_array

from ..core.grid import Shape, Window
from ..core.progress import Progress

OVERVIEWS_FROM = 2048  # pixels a side; a smaller image fits a screen, and draws at once
FIRST_LEVEL = 4  # a level of 2 would cost a quarter of the file, and QGIS draws well without it
LAST_LEVEL_SIDE = 512  # pixels; a thumbnail
_PIECE = 2048  # pixels a side; half of it is still whole blocks


def factors(shape: Shape) -> list[int]:
    """Lists the reduction factors of the overviews that an image of this shape gets."""
    found = [FIRST_LEVEL]
    while max(shape) / found[-1] > LAST_LEVEL_SIDE:
        found.append(2 * found[-1])
    return found


def averaged(values: np.ndarray, window: Window, factor: int, nodata: float | None) -> np.ndarray:
    """Averages the valid pixels in each of the image's square cells that a window touches.

    Args:
        values: (band, row, column) on `window`.
        window: Pixels of the image.
        factor: A cell's side.
        nodata: The value that marks gaps.
    """
    margins = [(span.start % factor, -span.stop % factor) for span in window.slices]
    if np.any(margins):
        values = np.pad(values, [(0, 0), *margins], "edge")
    bands, height, width = values.shape
    # As one tall band, since no cell spans two.
    memory = gdal_array.OpenArray(values.reshape(-1, width))
    if nodata is not None and (np.isnan(values) if np.isnan(nodata) else values == nodata).any():
        memory.GetRasterBand(1).SetNoDataValue(float(nodata))
    means = memory.ReadAsArray(
        buf_xsize=width // factor,
        buf_ysize=bands * height // factor,
        resample_alg=gdal.GRIORA_Average,
    )
    return np.asarray(means.reshape(bands, height // factor, -1))


def scratch_level(path: Path, dataset: gdal.Dataset) -> gdal.Dataset:
    """Creates an uncompressed stand-in for the first overview, which can be written in parts."""
    width, height = (-(-side // FIRST_LEVEL) for side in (dataset.RasterXSize, dataset.RasterYSize))
    options = ["TILED=YES", "BLOCKXSIZE=64", "BLOCKYSIZE=64", "INTERLEAVE=BAND", "SPARSE_OK=YES"]
    return gdal.GetDriverByName("GTiff").Create(
        str(path), width, height, dataset.RasterCount, dataset.GetRasterBand(1).DataType, options
    )


def fill(dataset: gdal.Dataset, first: gdal.Dataset, progress: Progress) -> None:
    """Writes all the empty overviews of `dataset`, from the pixels of the `first`."""
    for number in range(1, dataset.RasterCount + 1):
        band, source = dataset.GetRasterBand(number), first.GetRasterBand(number)
        for level in range(band.GetOverviewCount()):
            target, factor = band.GetOverview(level), 2 if level else 1
            for piece in Window(0, 0, source.YSize, source.XSize).tiles(_PIECE):
                progress.check()
                values = source.ReadAsArray(piece.col, piece.row, piece.width, piece.height)
                if level:
                    (values,) = averaged(values[None], piece, factor, band.GetNoDataValue())
                target.WriteArray(values, piece.col // factor, piece.row // factor)
                target.FlushCache()
                source.FlushCache()
            if level:
                source = target
        progress.advance(number / dataset.RasterCount)
