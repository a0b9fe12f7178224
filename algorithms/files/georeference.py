"""Says where a raster's pixels lie on the ground."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
from osgeo import gdal, osr

from ..core.errors import FusionError
from ..core.grid import Geometry, Shape, Window
from ..core.settings import Area, Extents
from .calls import checked, configured
from .rpc import Rpc
from .swath import control_points

_METRES_PER_DEGREE = 111_195  # on a sphere, which is right to half a percent
_IDENTITY = (0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
_AS_QGIS_DRAWS_IT = (0.0, 1.0, 0.0, 0.0, 0.0, -1.0)


def spatial_reference(wkt: str) -> osr.SpatialReference:
    """Reads a CRS, from WKT or a code such as EPSG:4326."""
    reference = osr.SpatialReference()
    reference.SetFromUserInput(wkt)
    reference.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return reference


@dataclass(frozen=True)
class Georeference:
    """Places a raster on the ground.

    `transform` is GDAL's geotransform, `crs` is WKT, and a GCP is (x, y, z, column, row).

    With `is_swath`, the file is placed by geolocation arrays, for which the GCPs stand in.
    """

    transform: tuple[float, ...] | None = None
    crs: str = ""
    rpc: dict[str, str] = field(default_factory=dict)
    gcps: tuple[tuple[float, ...], ...] = ()
    is_swath: bool = False

    @classmethod
    def of(cls, dataset: gdal.Dataset, crs: str = "") -> Georeference:
        transform = dataset.GetGeoTransform(can_return_null=True)
        rpc = dataset.GetMetadata("RPC") or {}
        if (
            transform
            and transform != _IDENTITY
            and transform[1] * transform[5] != transform[2] * transform[4]
        ):
            return cls(tuple(transform), crs or dataset.GetProjection(), rpc)
        gcps = tuple((p.GCPX, p.GCPY, p.GCPZ, p.GCPPixel, p.GCPLine) for p in dataset.GetGCPs())
        arrays = {} if rpc else dataset.GetMetadata("GEOLOCATION")
        if arrays and not gcps and (points := control_points(dataset)):
            return cls(None, arrays.get("SRS") or DEGREES.crs, rpc, points, is_swath=True)
        return cls(None, dataset.GetGCPProjection() if gcps else "", rpc, gcps, bool(arrays))

    def write(self, dataset: gdal.Dataset) -> None:
        if self.transform:
            dataset.SetGeoTransform(self.transform)
            if self.crs:
                dataset.SetProjection(self.crs)
        elif self.gcps:
            dataset.SetGCPs([gdal.GCP(*point) for point in self.gcps], self.crs)
        if self.rpc:
            dataset.SetMetadata(self.rpc, "RPC")

    @property
    def matrix(self) -> np.ndarray:
        """Maps (column, row, 1) to (x, y, 1)."""
        x, x_col, x_row, y, y_col, y_row = self.transform or _AS_QGIS_DRAWS_IT
        return np.array([[x_col, x_row, x], [y_col, y_row, y], [0, 0, 1]])

    def same_crs(self, other: Georeference) -> bool:
        """Tells whether two CRSs are the same. A missing one counts as the same as any."""
        if not self.crs or not other.crs or self.crs == other.crs:
            return True
        options = ["IGNORE_DATA_AXIS_TO_SRS_AXIS_MAPPING=YES"]
        return bool(spatial_reference(self.crs).IsSame(spatial_reference(other.crs), options))

    def regridded(self, geometry: Geometry) -> Georeference:
        """Returns the georeference of a grid that lies on this one as `geometry` says."""
        (rows, cols), (top, left) = geometry.step, geometry.origin
        transform = None
        if self.transform or ((top or left) and not (self.rpc or self.gcps) and rows == cols == 1):
            moved = self.matrix @ np.array([[cols, 0, left], [0, rows, top], [0, 0, 1]])
            transform = tuple(float(value) for value in moved[:2, [2, 0, 1]].ravel())
        rpc = dict(self.rpc)
        for axis, step, origin in (("LINE", rows, top), ("SAMP", cols, left)):
            if f"{axis}_OFF" in rpc and (step, origin) != (1, 0):
                # RPCs count from the centre of the first pixel, and may carry a unit.
                offset, scale = (float(rpc[f"{axis}_{key}"].split()[0]) for key in ("OFF", "SCALE"))
                rpc[f"{axis}_OFF"] = repr((offset + 0.5 - origin) / step - 0.5)
                rpc[f"{axis}_SCALE"] = repr(scale / step)
        gcps = tuple((*p[:3], (p[3] - left) / cols, (p[4] - top) / rows) for p in self.gcps)
        return replace(self, transform=transform, rpc=rpc, gcps=gcps)

    def of_window(self, window: Window) -> Georeference:
        return self.regridded(Geometry((1, 1), (window.row, window.col)))

    @property
    def map_crs(self) -> str:
        """The CRS of the coordinates that QGIS shows."""
        return self.crs or ("EPSG:4326" if self.rpc and not self.transform else "")

    def area_of(self, window: Window) -> Area:
        """Gives the rectangle on the map that holds a window."""
        corners = [(x, y) for x in (window.col, window.right) for y in (window.row, window.bottom)]
        points = self._moved(np.array(corners, float), to_pixels=False).T
        (left, bottom), (right, top) = points.min(axis=1).tolist(), points.max(axis=1).tolist()
        return Area((left, bottom, right, top), self.map_crs)

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """Turns (x, y) points in the coordinates that QGIS shows into (column, row)."""
        return self._moved(points, to_pixels=True)

    def _moved(self, points: np.ndarray, *, to_pixels: bool) -> np.ndarray:
        if self.transform or not (self.rpc or self.gcps):
            matrix = np.linalg.inv(self.matrix) if to_pixels else self.matrix
            return np.asarray(points @ matrix[:2, :2].T + matrix[:2, 2])
        dataset = gdal.GetDriverByName("VRT").Create("", 1, 1, 0)
        self.write(dataset)
        with configured():
            moved = gdal.Transformer(dataset, None, []).TransformPoints(to_pixels, points.tolist())
        return np.array(moved[0])[:, :2]

    def window_of(self, extent: Extents, shape: Shape) -> Window:
        """Finds the pixels under an extent. Bare numbers are in the coordinates that QGIS shows."""
        if isinstance(extent, Window):
            return extent
        bounds = bounds_in(extent, self.map_crs) if isinstance(extent, Area) else extent
        corners = np.array([(x, y) for x in bounds[::2] for y in bounds[1::2]], float)
        points = np.clip(np.nan_to_num(self.to_pixels(corners).T), 0, max(shape))
        left, top = np.floor(points.min(axis=1) + 1e-3).astype(int).tolist()
        right, bottom = np.ceil(points.max(axis=1) - 1e-3).astype(int).tolist()
        return Window.between(top, left, bottom, right).intersect(Window.whole(shape))

    def ground_axes(self, shape: Shape) -> np.ndarray | None:
        """Measures a step of one row, and of one column, in metres east and north.

        The steps are at the image's middle. The result is None if the raster is not on the Earth.
        """
        points = np.array([[0, 0], [0, 1], [1, 0]]) + np.array(shape[::-1]) / 2
        try:
            with checked(FusionError):
                degrees = self.to_degrees(points)
        except FusionError:
            return None
        if degrees is None or not np.isfinite(degrees).all():
            return None
        steps = (degrees[1:] - degrees[0] + 180) % 360 - 180
        return np.asarray(steps * [math.cos(math.radians(degrees[0, 1])), 1] * _METRES_PER_DEGREE)

    def to_degrees(self, points: np.ndarray) -> np.ndarray | None:
        """Turns (column, row) points into (longitude, latitude), if the raster is on the Earth."""
        if not self.transform:
            return Rpc(self.rpc).to_degrees(points) if self.rpc else None
        if not self.crs:
            return None
        return self.project(points, DEGREES, (0, 0))

    def project(self, points: np.ndarray, target: Georeference, target_shape: Shape) -> np.ndarray:
        """Moves (column, row) points from this grid to `target`. One that fails becomes NaN."""
        ground = points @ self.matrix[:2, :2].T + self.matrix[:2, 2]
        if not self.same_crs(target):
            change = osr.CoordinateTransformation(
                spatial_reference(self.crs), spatial_reference(target.crs)
            )
            ground = np.array(change.TransformPoints(ground.tolist()))[:, :2]
            ground[~np.isfinite(ground)] = np.nan
        if target.crs and (reference := spatial_reference(target.crs)).IsGeographic():
            # A grid may run on past the antimeridian, or count its longitudes from 0 to 360.
            turn = 2 * math.pi / reference.GetAngularUnits()
            middle = (target.matrix @ [target_shape[1] / 2, target_shape[0] / 2, 1])[0]
            ground[:, 0] -= turn * np.round((ground[:, 0] - middle) / turn)
        return np.asarray((ground - target.matrix[:2, 2]) @ np.linalg.inv(target.matrix[:2, :2]).T)


def bounds_in(area: Area, crs: str) -> tuple[float, float, float, float]:
    """Gives the rectangle in `crs` that holds an area. Where that CRS fails, it is empty."""
    ours, theirs = (Georeference(_IDENTITY, one) for one in (area.crs, crs))
    remedy = "give a code such as EPSG:4326"
    with checked(lambda cause: FusionError(f"A CRS is unknown ({cause}); {remedy}.", "extent")):
        if ours.same_crs(theirs):
            return area.bounds
    left, bottom, right, top = area.bounds
    right += 360 * (right < left)  # STAC's way to cross the antimeridian
    points = np.meshgrid(np.linspace(left, right, 21), np.linspace(bottom, top, 21))
    with suppress(RuntimeError), configured():
        moved = ours.project(np.reshape(points, (2, -1)).T, theirs, (0, 0))
        if len(moved := moved[np.isfinite(moved).all(axis=1)]):
            (left, bottom), (right, top) = moved.min(axis=0).tolist(), moved.max(axis=0).tolist()
            return left, bottom, right, top
    return 0, 0, 0, 0


# A grid whose pixel positions are longitudes and latitudes.
DEGREES = Georeference((0, 1, 0, 0, 0, 1), osr.SRS_WKT_WGS84_LAT_LONG)
