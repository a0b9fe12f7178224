"""Cutting a result to polygons."""

from __future__ import annotations

import os
import threading

import numpy as np
from osgeo import gdal, gdal_array, ogr

from ..core.errors import FusionError
from ..core.grid import Geometry, Shape, Window
from ..core.settings import Area, PathLike, Polygons
from .calls import checked
from .georeference import Georeference, spatial_reference

_SEGMENTS = 200  # along a polygon's longer side, so that its edges bend with the projection
_NO_POLYGONS = "has no polygons; choose a polygon layer, or leave it empty"


def _refusal(reason: str) -> FusionError:
    return FusionError(f"The mask layer {reason}.", "mask")


def _unreadable(cause: str) -> FusionError:
    return _refusal(f"cannot be read ({cause}); choose a polygon layer, and check its CRS")


def _read(path: PathLike) -> Polygons:
    with checked(_unreadable):
        dataset = gdal.OpenEx(os.fspath(path), gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR)
        if dataset.GetLayerCount() != 1:
            raise _refusal(f"has {dataset.GetLayerCount()} layers in its file; give one alone")
        layer = dataset.GetLayer()
        shapes = [bytes(one.geometry().ExportToIsoWkb()) for one in layer if one.geometry()]
        crs = layer.GetSpatialRef()
        return Polygons(tuple(shapes), crs.ExportToWkt() if crs else "")


def area_around(mask: PathLike | Polygons) -> Area:
    """Gives the rectangle that holds a mask's shapes, in their own CRS."""
    polygons = mask if isinstance(mask, Polygons) else _read(mask)
    with checked(_unreadable):
        shapes = list(filter(_has_an_inside, map(ogr.CreateGeometryFromWkb, polygons.shapes)))
    if not shapes:
        raise _refusal(_NO_POLYGONS)
    left, right, bottom, top = np.transpose([shape.GetEnvelope() for shape in shapes]).tolist()
    return Area((min(left), min(bottom), max(right), max(top)), polygons.crs)


class Mask:
    """Lays polygons on a raster's grid, where `window` holds them all.

    Polygons without a CRS are taken to be in the raster's.
    """

    def __init__(self, mask: PathLike | Polygons, grid: Georeference, shape: Shape) -> None:
        polygons = mask if isinstance(mask, Polygons) else _read(mask)
        crs = grid.map_crs
        self._grid = grid
        self._lock = threading.Lock()
        with checked(_unreadable):
            # The driver was renamed in GDAL 3.11.
            driver = ogr.GetDriverByName("MEM") or ogr.GetDriverByName("Memory")
            self._dataset = driver.CreateDataSource("")
            self._layer = self._dataset.CreateLayer("", spatial_reference(crs) if crs else None)
            for geometry in map(ogr.CreateGeometryFromWkb, polygons.shapes):
                if _has_an_inside(geometry):
                    feature = ogr.Feature(self._layer.GetLayerDefn())
                    feature.SetGeometry(_projected(geometry, polygons.crs, crs))
                    self._layer.CreateFeature(feature)
            if not self._layer.GetFeatureCount():
                raise _refusal(_NO_POLYGONS)
            left, right, bottom, top = self._layer.GetExtent()
        self.window = grid.window_of((left, bottom, right, top), shape)

    def inside(self, window: Window, shape: Shape | None = None) -> np.ndarray:
        """Marks the pixels whose centres lie in a polygon, when `window` is cut into `shape`."""
        inside = np.zeros(shape or window.shape, np.uint8)
        step = window.height / inside.shape[0], window.width / inside.shape[1]
        grid = self._grid
        if not (grid.transform or grid.rpc or grid.gcps):
            grid = Georeference(tuple(grid.matrix[:2, [2, 0, 1]].ravel().tolist()))
        with self._lock, checked(_unreadable):
            dataset = gdal_array.OpenArray(inside)
            grid.regridded(Geometry(step, (window.row, window.col))).write(dataset)
            gdal.RasterizeLayer(dataset, [1], self._layer, burn_values=[1])
            dataset.FlushCache()
        return inside > 0


def _has_an_inside(geometry: ogr.Geometry) -> bool:
    return geometry.GetDimension() == 2 and not geometry.IsEmpty()


def _projected(geometry: ogr.Geometry, crs: str, target: str) -> ogr.Geometry:
    geometry = geometry.GetLinearGeometry()
    if crs and target:
        left, right, bottom, top = geometry.GetEnvelope()
        geometry.Segmentize(max(right - left, top - bottom, 1e-9) / _SEGMENTS)
        geometry.AssignSpatialReference(spatial_reference(crs))
        geometry.TransformTo(spatial_reference(target))
    return geometry
