"""A raw image's sensor model: rational polynomials from the ground to its pixels."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from osgeo import gdal

_PRECISION = 0.001  # pixels, to which GDAL inverts the polynomials; its default is 0.1


@dataclass(frozen=True)
class Rpc:
    """Applies GDAL's RPC `metadata` to ground at `height` metres, or on the raster `dem`.

    Without a height it is the middle of the range that the model was made for. That also stands in
    wherever the DEM has no value.
    """

    metadata: Mapping[str, str]
    height: float | None = None
    dem: str = ""

    @property
    def own_height(self) -> float:
        return float(self.metadata.get("HEIGHT_OFF", "0").split()[0])

    def to_degrees(self, points: np.ndarray) -> np.ndarray:
        """Turns (column, row) points into (longitude, latitude), or NaN where that fails."""
        return self._transformed(points, to_pixels=False)

    def to_pixels(self, degrees: np.ndarray) -> np.ndarray:
        """Turns (longitude, latitude) points into (column, row), or NaN where that fails."""
        return self._transformed(degrees, to_pixels=True)

    def _transformed(self, points: np.ndarray, *, to_pixels: bool) -> np.ndarray:
        height = self.own_height if self.height is None else self.height
        options = ["METHOD=RPC", f"RPC_PIXEL_ERROR_THRESHOLD={_PRECISION}", "RPC_MAX_ITERATIONS=50"]
        if self.dem:
            options += [f"RPC_DEM={self.dem}", f"RPC_DEM_MISSING_VALUE={height}"]
        else:
            options.append(f"RPC_HEIGHT={height}")
        dataset = gdal.GetDriverByName("VRT").Create("", 1, 1, 0)
        dataset.SetMetadata(dict(self.metadata), "RPC")
        transformer = gdal.Transformer(dataset, None, options)
        results, found = transformer.TransformPoints(int(to_pixels), points.tolist())
        return np.where(np.array(found, bool)[:, None], np.array(results)[:, :2], np.nan)
