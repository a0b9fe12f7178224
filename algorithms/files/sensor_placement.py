"""Laying a raw image on another through its RPCs, over flat ground or a DEM."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ..core.grid import Geometry, Shape, Window
from ..core.image import Image, Source
from ..core.progress import Progress
from ..core.splines import Spline
from ..core.warping import resampled
from .calls import checked
from .georeference import DEGREES
from .reader import Raster
from .rpc import Rpc

MARGIN = 76  # coarse pixels of a warped image that are kept past the fine one, for the search

# Coarse pixels. Resampling costs more than so small an error, which `measure` then finds.
_TOLERANCE = 0.2
_NODES = 16  # a side, at which the polynomials are evaluated
_NODES_WITH_DEM = 256
_CLOSEST_NODES = 4  # coarse pixels


def are_placed_by_rpcs(fine: Raster, coarse: Raster) -> bool:
    """Tells whether a raster has only RPCs, and the other can be found on the Earth too."""
    ours, theirs = fine.georeference, coarse.georeference
    # One model cannot describe two grids; it was copied from the one file to the other.
    if (ours.transform and theirs.transform) or ours.rpc == theirs.rpc:
        return False
    return all(one.crs if one.transform else one.rpc for one in (ours, theirs))


@dataclass(frozen=True)
class _Terrain:
    """Models the surface on which two images are compared, as a DEM or else as one height."""

    height: float
    dem: Raster | None

    def _model(self, raster: Raster) -> Rpc:
        return Rpc(raster.georeference.rpc, self.height, self.dem.files[0] if self.dem else "")

    def degrees(self, raster: Raster, points: np.ndarray) -> np.ndarray:
        """Turns a raster's (column, row) points into (longitude, latitude)."""
        if raster.georeference.transform:
            return raster.georeference.project(points, DEGREES, (0, 0))
        return self._model(raster).to_degrees(points)

    def carried(self, points: np.ndarray, source: Raster, target: Raster) -> np.ndarray:
        """Moves (row, column) points from `source` to `target`. One that fails becomes NaN."""
        degrees = self.degrees(source, points[:, ::-1])
        known = np.isfinite(degrees).all(axis=1)
        placed = np.full(points.shape, np.nan)
        if known.any() and target.georeference.transform:
            placed[known] = DEGREES.project(degrees[known], target.georeference, target.shape)
        elif known.any():
            placed[known] = self._model(target).to_pixels(degrees[known])
        return placed[:, ::-1]


def placed_by_rpcs(
    fine: Raster, coarse: Raster, dem: Raster | None, progress: Progress
) -> tuple[Raster, Geometry] | None:
    """Returns the coarse raster, warped unless the two grids are parallel, and where it lies.

    None if the two do not overlap.
    """
    raw = coarse if fine.georeference.transform else fine
    with checked(lambda cause: raw.refusal(f"has RPCs that fail ({cause}); orthorectify it first")):
        ground = _Terrain(Rpc(raw.georeference.rpc).own_height, dem)
        surface = f"the DEM '{dem.name}'" if dem else f"flat ground at {ground.height:.0f} m"
        progress.log(f"The layers are placed on one another through RPCs, over {surface}.")
        if dem:
            _check_cover(ground, fine, dem, progress)
        grid = _parallel_grid(ground, fine, coarse)
        if grid is None:
            return None
        geometry, parallel = grid
        return (coarse, geometry) if parallel else _warped(ground, fine, coarse, geometry)


def _lattice(shape: Shape, count: int) -> np.ndarray:
    """Spreads `count` by `count` (row, column) points from corner to corner."""
    sides = np.meshgrid(*(np.linspace(0, side, count) for side in shape), indexing="ij")
    return np.stack(sides, axis=-1).reshape(-1, 2)


def _check_cover(ground: _Terrain, fine: Raster, dem: Raster, progress: Progress) -> None:
    if not (dem.georeference.transform and dem.georeference.crs):
        raise dem.refusal("has no geotransform or no CRS; choose a georeferenced DEM")
    placed = ground.carried(_lattice(fine.shape, _NODES), fine, dem)
    covered = ((placed >= 0) & (placed <= dem.shape)).all(axis=1).mean()
    if not covered:
        raise dem.refusal("lies elsewhere than the images; choose a DEM of their ground")
    if covered < 1:
        progress.warn(
            f"{dem.label} misses about {1 - covered:.0%} of the scene, which is taken to be flat "
            f"ground at {ground.height:.0f} m."
        )


def _parallel_grid(ground: _Terrain, fine: Raster, coarse: Raster) -> tuple[Geometry, bool] | None:
    """Fits a grid along the fine axes to the coarse one, and tells whether the two coincide."""
    points = _lattice(fine.shape, 2 * _NODES)
    placed = ground.carried(points, fine, coarse)
    known = np.isfinite(placed).all(axis=1)
    if known.sum() < _NODES:
        return None
    points, placed = points[known], placed[known]
    if (placed.max(axis=0) < 0).any() or (placed.min(axis=0) > coarse.shape).any():
        return None
    terms = np.column_stack([points, np.ones(len(points))])
    step = 1 / np.linalg.norm(np.linalg.lstsq(terms, placed, None)[0][:2], axis=1)
    # A ratio that is whole, as far as can be told over this scene, is kept so.
    whole = np.maximum(np.rint(step), 1)
    step = np.where(np.abs(1 / step - 1 / whole) * fine.shape < _TOLERANCE / 4, whole, step)
    origin = (points - placed * step).mean(axis=0)
    error = np.abs((points - origin) / step - placed).max()
    geometry = Geometry(tuple(step.tolist()), tuple(np.round(origin, 4).tolist()))
    return geometry, bool(error < _TOLERANCE)


def _warped(
    ground: _Terrain, fine: Raster, coarse: Raster, geometry: Geometry
) -> tuple[Raster, Geometry] | None:
    """Warps the coarse raster onto the part of the grid `geometry` that it covers near the fine."""
    step, origin = np.array(geometry.step), np.array(geometry.origin)
    corners = (ground.carried(_lattice(coarse.shape, _NODES), coarse, fine) - origin) / step
    if not np.isfinite(corners).any():
        return None
    low = np.maximum(np.nanmin(corners, axis=0), -origin / step - MARGIN)
    high = np.minimum(np.nanmax(corners, axis=0), (fine.shape - origin) / step + MARGIN)
    window = Window.between(*np.rint([*low, *high]).astype(int).tolist())
    if not window.area:
        return None
    geometry = geometry.between(Window.whole(fine.shape), window)
    most = _NODES_WITH_DEM if ground.dem else _NODES
    spacing = max(_CLOSEST_NODES, math.ceil(max(window.shape) / most))
    nodes = spacing * (np.indices([side // spacing + 4 for side in window.shape]) - 1.0)
    points = (nodes.reshape(2, -1).T + 0.5) * step + geometry.origin
    placed = (ground.carried(points, fine, coarse) - 0.5).T.reshape(nodes.shape)
    positions = Spline(Image.of(placed).filled(), (-spacing, -spacing), spacing)
    source = _Placed(coarse.source, positions, window.shape)
    georeference = fine.georeference.regridded(geometry)
    return replace(coarse, source=source, georeference=georeference, may_have_gaps=True), geometry


@dataclass(frozen=True)
class _Placed:
    """Reads `source` on another grid. `positions` maps that grid's pixels to those of `source`."""

    source: Source
    positions: Spline
    shape: Shape

    @property
    def band_count(self) -> int:
        return self.source.band_count

    def read(self, window: Window) -> Image:
        if not window.area:
            return self.source.read(Window(0, 0, *window.shape))
        rows, cols = self.positions.on_grid(*(np.arange(s.start, s.stop) for s in window.slices))
        return resampled(self.source, rows, cols)
