"""One grid for all dates, and laying a date's tiles on it without a seam."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..core.grid import Geometry, Shape, Window
from ..core.image import Image, Source
from ..core.settings import Area
from ..core.sources import Crop, Rendered
from ..files.alignment import warp
from ..files.georeference import Georeference
from ..files.opening import MAX_SIDE
from ..files.reader import Raster

_FEATHER = 32  # pixels over which a tile fades in; its own edge is also where it is least exact
_WHOLE_PIXELS = 1e-3


@dataclass(frozen=True)
class Grid:
    """A raster's place and size, without its bands."""

    georeference: Georeference
    shape: Shape

    @classmethod
    def holding(
        cls, lattice: Georeference, footprints: Sequence[Area], limits: Sequence[Area]
    ) -> Grid:
        """Takes the pixels of a `lattice` that lie around the footprints, and in every limit."""
        plane = cls(lattice, (0, 0)).part(Window.between(*[-MAX_SIDE] * 2, *[2 * MAX_SIDE] * 2))
        window = Window.around([plane.window_of(area) for area in footprints])
        for area in limits:
            window = window.intersect(plane.window_of(area))
        return plane.part(window)

    @property
    def whole(self) -> Window:
        return Window.whole(self.shape)

    @property
    def area(self) -> Area:
        return self.georeference.area_of(self.whole)

    def window_of(self, area: Area) -> Window:
        return self.georeference.window_of(area, self.shape)

    def part(self, window: Window) -> Grid:
        return Grid(self.georeference.of_window(window), window.shape)

    def padded(self, margin: int) -> Grid:
        return self.part(Window.between(-margin, -margin, *(side + margin for side in self.shape)))

    def shifted(self, rows: float, cols: float) -> Grid:
        return replace(
            self, georeference=self.georeference.regridded(Geometry((1, 1), (rows, cols)))
        )


def footprint(raster: Raster) -> Area:
    return Grid(raster.georeference, raster.shape).area


def mosaic(tiles: Sequence[Raster], grid: Grid) -> Source:
    """Joins tiles with the same bands. One that is on the grid's own lattice is not resampled."""
    parts = [_placed(tile, grid) for tile in tiles]
    parts = [part for part in parts if part.area.area] or parts[:1]
    classes = [index for index, band in enumerate(tiles[0].bands) if not band.is_image]
    return _Feathered(parts, classes) if parts[1:] else parts[0]


def _placed(tile: Raster, grid: Grid) -> Rendered:
    relative = np.linalg.solve(tile.georeference.matrix, grid.georeference.matrix)
    col, row = np.rint(relative[:2, 2]).astype(int).tolist()
    strays = np.abs(relative - [[1, 0, col], [0, 1, row], [0, 0, 1]]) * [*grid.shape[::-1], 1]
    if tile.georeference.same_crs(grid.georeference) and strays.max() < _WHOLE_PIXELS:
        source: Source = Crop(tile.source, Window(row, col, *grid.shape))
        covered = Window(-row, -col, *tile.shape).intersect(grid.whole)
    else:
        source = warp(tile, grid.georeference, grid.shape).source
        covered = grid.window_of(footprint(tile))
    return Rendered(grid.shape, source.band_count, covered, source.read)


@dataclass(frozen=True)
class _Feathered:
    """Weighs each tile by the distance to its edge. `classes` come from the weightiest alone."""

    parts: Sequence[Rendered]
    classes: Sequence[int]

    @property
    def shape(self) -> Shape:
        return self.parts[0].shape

    @property
    def band_count(self) -> int:
        return self.parts[0].band_count

    def read(self, window: Window) -> Image:
        near = [part for part in self.parts if part.area.intersect(window).area]
        if len(near) < 2:
            return (near or self.parts)[0].read(window)
        wide = window.padded(_FEATHER, self.shape)
        sums, weights = np.zeros((2, self.band_count, *window.shape), np.float32)
        for part in near:
            image = part.read(wide)
            weight = np.full(wide.shape, _FEATHER, np.float32)
            if not image.valid.all():
                np.minimum(weight, ndimage.distance_transform_edt(image.valid), out=weight)
            image, weight = image.read(window.within(wide)), window.within(wide).cut(weight)
            for band, values in enumerate(image.data):
                own = weight * ~image.band_gaps.get(band, np.False_)
                if band in self.classes:
                    np.copyto(sums[band], values, where=own > weights[band])
                    np.maximum(weights[band], own, out=weights[band])
                else:
                    sums[band] += own * values
                    weights[band] += own
        missing = weights == 0
        weights[list(self.classes)] = 1
        valid = ~missing.all(axis=0)
        gaps = {band: gap for band, gap in enumerate(missing & valid) if gap.any()}
        return Image(sums / np.maximum(weights, 1), valid, gaps)
