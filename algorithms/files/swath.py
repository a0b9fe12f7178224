"""Control points from a swath's geolocation arrays, which give the position of every pixel."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

import numpy as np
from osgeo import gdal

from ..core.errors import FusionError
from .calls import checked
from .remote import is_remote

_POINTS = 17  # a side


def control_points(dataset: gdal.Dataset) -> tuple[tuple[float, ...], ...]:
    """Samples the arrays as (x, y, z, column, row) points, or none if they cannot be read.

    GDAL's own transformer is not used: it first inverts the whole arrays, and cannot be cancelled.
    """
    items = dataset.GetMetadata("GEOLOCATION")
    try:
        with checked(FusionError):
            arrays = [gdal.Open(_source(dataset, items, axis)) for axis in "XY"]
            bands = [a.GetRasterBand(int(items[f"{x}_BAND"])) for a, x in zip(arrays, "XY")]
            # A regular grid has one list for its columns, and one for its rows.
            are_lists = bands[0].YSize == bands[1].YSize == 1
            rows = _spread(bands[1].XSize if are_lists else bands[0].YSize)
            cols = _spread(bands[0].XSize)
            if are_lists:
                x, y = np.meshgrid(_values(bands[0], [0], cols), _values(bands[1], [0], rows))
            else:
                x, y = (_values(band, rows, cols) for band in bands)
        is_centred = items.get("GEOREFERENCING_CONVENTION") == "PIXEL_CENTER"
        across, down = (
            float(items[f"{axis}_OFFSET"]) + (at + is_centred / 2) * float(items[f"{axis}_STEP"])
            for axis, at in (("PIXEL", cols), ("LINE", rows))
        )
    except (FusionError, KeyError, ValueError):
        return ()
    if _is_set(items, "SWAP_XY"):
        x, y = y, x
    points = np.stack([x, y, np.zeros_like(x), *np.meshgrid(across, down)], axis=-1).reshape(-1, 5)
    points = points[np.isfinite(points).all(axis=1)]
    if len(points) and np.abs(points[:, 0]).max() <= 360:
        # Longitudes run on past the antimeridian, so that a smooth function can fit them.
        points[:, 0] -= 360 * np.round((points[:, 0] - points[len(points) // 2, 0]) / 360)
    return tuple(map(tuple, points.tolist()))


def _source(dataset: gdal.Dataset, items: Mapping[str, str], axis: str) -> str:
    name, own = items[f"{axis}_DATASET"], dataset.GetDescription()
    if _is_set(items, f"{axis}_DATASET_RELATIVE_TO_SOURCE"):
        return os.path.join(os.path.dirname(own), name)
    if is_remote(own) and not re.match(r'(\w+:"?)?/vsi(curl|s3|gs|az)', name):
        raise FusionError("A remote file names a local one.")
    return name


def _is_set(items: Mapping[str, str], key: str) -> bool:
    return items.get(key, "NO").upper() not in ("NO", "FALSE", "OFF", "0")


def _spread(count: int) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, _POINTS).round().astype(int))


def _values(band: gdal.Band, rows: np.ndarray | list[int], cols: np.ndarray) -> np.ndarray:
    """Reads a band's values at these rows and columns, with NaN for its nodata."""
    lines = [band.ReadAsArray(0, int(row), band.XSize, 1)[0] for row in rows]
    stored = np.array(lines, float)[:, cols]
    values = stored * (band.GetScale() or 1) + (band.GetOffset() or 0)
    return np.where(stored == band.GetNoDataValue(), np.nan, values)
