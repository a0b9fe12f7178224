"""Arrays as layers, which live in GDAL's memory for the length of a run."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from osgeo import gdal, gdal_array

from ..core.errors import FusionError
from .bands import Band, write_bands
from .calls import checked, configured


def as_bands(values: np.ndarray, keyword: str) -> np.ndarray:
    """Gives float32 (band, row, column), in which NaN stands for a masked array's gaps."""
    array = np.ma.asarray(values)
    if array.ndim not in (2, 3) or array.dtype.kind not in "iuf" or not array.size:
        raise FusionError(
            f"`{keyword}` is an array of {array.dtype} with the shape {array.shape}; give real "
            "numbers as (band, row, column), or (row, column) for one band.",
            keyword,
        )
    bands = np.ma.filled(array.astype(np.float32), np.nan).reshape(-1, *array.shape[-2:])
    return np.ascontiguousarray(bands)


@contextmanager
def as_layer(
    bands: np.ndarray, name: str, extent: Sequence[int], wavelengths: Sequence[float] = ()
) -> Iterator[str]:
    """Yields a source for `as_bands`' array, which spans an `extent` of (rows, columns)."""
    path, (down, across) = (
        f"/vsimem/{uuid.uuid4().hex}/{name}.tif",
        np.divide(extent, bands.shape[1:]),
    )
    try:
        with checked(lambda cause: FusionError(f"`{name}` is unusable ({cause}); check it.", name)):
            options = ["INTERLEAVE=BAND", "PHOTOMETRIC=MINISBLACK"]
            memory = gdal_array.OpenArray(bands)
            dataset = gdal.GetDriverByName("GTiff").CreateCopy(path, memory, options=options)
            dataset.SetGeoTransform((0, across, 0, 0, 0, -down))
            # With a nodata value, zeros are data.
            dataset.GetRasterBand(1).SetNoDataValue(np.nan)
            write_bands(dataset, [Band(wavelength=float(centre)) for centre in wavelengths])
            del dataset
        yield path
    finally:
        with configured():
            gdal.RmdirRecursive(path.rpartition("/")[0])
