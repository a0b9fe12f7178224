"""Looking at an output that is already written."""

from __future__ import annotations

import os
from collections.abc import Sequence

import numpy as np
from osgeo import gdal

from ..core.errors import FusionError
from ..core.image import Image, per_band
from ..core.settings import PathLike
from .calls import checked


def metadata_of(path: PathLike) -> dict[str, str] | None:
    """Gives a raster's own metadata, or None if it is absent or cannot be read."""
    try:
        with checked(FusionError):
            return dict(gdal.OpenEx(os.fspath(path), gdal.OF_RASTER).GetMetadata())
    except (FusionError, AttributeError):
        return None


def thumbnail(path: PathLike, bands: Sequence[int], side: int) -> Image:
    """Reads some bands' physical values, from the overviews, at `side` pixels on the long side."""
    with checked(lambda cause: FusionError(f"'{path}' cannot be read ({cause}); run again.")):
        dataset = gdal.Open(os.fspath(path))
        size = np.array([dataset.RasterXSize, dataset.RasterYSize])
        width, height = np.maximum(size * side // size.max(), 1).tolist()
        shown = [dataset.GetRasterBand(index + 1) for index in bands]
        values, masks = (
            np.array([one.ReadAsArray(buf_xsize=width, buf_ysize=height) for one in planes], "f")
            for planes in (shown, [band.GetMaskBand() for band in shown])
        )
        values *= per_band(np.array([band.GetScale() or 1 for band in shown]))
        values += per_band(np.array([band.GetOffset() or 0 for band in shown]))
    return Image.of(np.where(masks > 0, values, np.nan))
