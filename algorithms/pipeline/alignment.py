"""Lining a pair up by what was measured, and moving further bands along with it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..core.displacement import Displacement, inverse
from ..core.grid import Geometry, Window
from ..core.image import Source
from ..core.pair import Pair
from ..core.sources import BandSubset
from ..core.warping import Moved, at_fine_positions
from ..measurement.enlargement import shrunk
from ..measurement.measurement import Measurement
from .raster_pair import RasterPair

_INTERPOLATION = 18  # pixels that `Moved` reads past the positions that it needs


def at_true_size(pair: RasterPair, enlargement: int) -> RasterPair:
    """Reduces the pair's coarse image again, if that was delivered enlarged."""
    if enlargement == 1:
        return pair
    reduced = shrunk(Pair(pair.fine.source, pair.coarse.source, pair.geometry), enlargement)
    georeference = pair.coarse.georeference.regridded(Geometry((enlargement, enlargement)))
    coarse = replace(pair.coarse, source=reduced.coarse, georeference=georeference)
    return replace(pair, coarse=coarse, geometry=reduced.geometry)


@dataclass(frozen=True)
class Alignment:
    """How a pair is lined up.

    Attributes:
        found: What was measured of it.
        geometry: Where its coarse image lay before, at its true pixel size.
        moves: The image that is moved onto the other, if either is.
    """

    found: Measurement
    geometry: Geometry
    moves: Literal["coarse", "fine", None]

    def lined_up(self, pair: RasterPair) -> RasterPair:
        """Lines up the pair that was measured, and gives it its measured blur."""
        pair, displacement = at_true_size(pair, self.found.enlargement), self.found.displacement
        pair = replace(pair, geometry=replace(pair.geometry, sigma=self.found.blur.sigma))
        if displacement.is_zero or not self.moves:
            return pair
        if self.moves == "fine":
            pair = replace(pair, fine=replace(pair.fine, source=self.with_fine(pair.fine.source)))
            displacement = Displacement(offsets=displacement.offsets)
        return self._with_coarse_moved(pair, displacement)

    def with_fine(self, source: Source) -> Source:
        """Moves bands on the fine grid as the fine image was moved."""
        shared = self._shared("fine")
        return Moved(source, self.geometry, self.found.displacement) if shared else source

    def with_coarse(self, source: Source) -> Source:
        """Moves bands that already lie on the fine grid as the coarse image was moved."""
        if not (shared := self._shared("coarse")):
            return source
        rows, cols = shared.shift
        back = Displacement((-rows, -cols), inverse(shared.field) if shared.field else None)
        return Moved(source, self.geometry.shifted(*self.shift), back)

    @property
    def shift(self) -> tuple[float, float]:
        """The fine rows and columns by which the coarse image was moved as a whole."""
        shared = self._shared("coarse") or Displacement()
        return shared.shift[0] * self.geometry.step[0], shared.shift[1] * self.geometry.step[1]

    def shifted(self, other: RasterPair) -> RasterPair:
        """Shifts the grid of another coarse group as this one's was."""
        return replace(other, geometry=other.geometry.shifted(*self.shift))

    def with_classes(self, classes: RasterPair) -> RasterPair:
        """Moves class bands on the coarse grid with that image, by nearest neighbour."""
        pair = Pair(classes.fine.source, classes.coarse.source, self.geometry)
        moved = at_fine_positions(pair, self._shared("coarse") or Displacement(), nearest=True)
        coarse = replace(classes.coarse, source=moved.coarse)
        return replace(classes, coarse=coarse, geometry=moved.geometry)

    @property
    def reach(self) -> int:
        """The further fine pixels that are read around a window, if the fine image was moved."""
        shared = self._shared("fine")
        return math.ceil(shared.largest * max(self.geometry.step)) + _INTERPOLATION if shared else 0

    def _shared(self, image: str) -> Displacement | None:
        """Gives the displacement that all bands share, if it is corrected by moving this image."""
        shared = replace(self.found.displacement, offsets=None)
        return shared if self.moves == image and not shared.is_zero else None

    def _with_coarse_moved(self, pair: RasterPair, displacement: Displacement) -> RasterPair:
        """Moves the coarse image. Bad bands follow the nearest usable one, unguided."""
        fine, coarse, guide = pair.fine, pair.coarse, self.found.guide
        distances = np.abs(np.arange(len(coarse.bands))[:, None] - coarse.usable)
        nearest = distances.argmin(axis=1)
        if displacement.offsets is not None:
            displacement = replace(displacement, offsets=displacement.offsets[nearest])
        if guide:
            guide = guide.of_bands(nearest)
            guide = replace(guide, slopes=guide.slopes * (distances == 0).any(axis=1)[:, None])
        sources = Pair(BandSubset(fine.source, fine.usable), coarse.source, pair.geometry)
        moved = at_fine_positions(sources, displacement, guide)
        padded = Window(-displacement.padding, -displacement.padding, *moved.coarse.shape)
        georeference = coarse.georeference.of_window(padded)
        coarse = replace(coarse, source=moved.coarse, georeference=georeference)
        return replace(pair, coarse=coarse, geometry=moved.geometry)
