"""The date that all others are aligned to, and measuring how far one lies off it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.grid import Geometry
from ..core.pair import Pair, trusted_count
from ..core.progress import Progress, reading
from ..core.tiling import Tiling, on_one_core
from ..files.encoding import Encoding
from ..files.reader import Raster, open_raster
from ..files.staging import Staging
from ..files.writer import RasterFile
from ..measurement.locating import locate
from ..measurement.measurement import MIN_PIXELS
from ..pipeline.output import write_tiles
from .mosaic import Grid, mosaic

_MEASURED_SIDE = 384  # pixels; a lone field changes too much between dates to be matched
_ALIKE = Geometry((1, 1), sigma=0.2)  # two dates of one sensor are about equally sharp
_BYTES_PER_VALUE = 24


@dataclass(frozen=True)
class Reference:
    """What all dates share. It is plain, so that it can go to another machine.

    Attributes:
        name: Of the date that the series is aligned to.
        grid: The outputs'.
        guide: A file with that date's sharpest bands, without clouds, on and around the grid.
        stretch: The low and high values of a picture's bands.
    """

    name: str
    grid: Grid
    guide: Path
    stretch: Sequence[Sequence[float]] = ()

    @property
    def _measured(self) -> Grid:
        return self.grid.padded(max(_MEASURED_SIDE - min(self.grid.shape), 0) // 2)

    def keep(self, guides: Sequence[Raster], shift: Sequence[float], progress: Progress) -> None:
        """Writes the `guide` file from a date's tiles, which lie `shift` off the reference."""
        grid, first = self._measured, guides[0]
        source = mosaic(guides, grid.shifted(*shift))
        encoding = Encoding.choose(first.bands, first.dtype, first.nodata, gaps=True)
        tiling = Tiling.plan(grid.whole, _BYTES_PER_VALUE * len(first.bands))
        with Staging() as staging, reading(progress):
            place = grid.shape, grid.georeference
            file = RasterFile(staging, self.guide, "output", *place, encoding, overviews=False)
            write_tiles([file], grid.whole, tiling, lambda w: [source.read(w).copy()], progress)

    def shift_of(self, guides: Sequence[Raster], progress: Progress) -> tuple[float, float] | None:
        """Measures the rows and columns that a date lies off, or gives None if nothing matches."""
        ours = open_raster(self.guide, "output", progress.muted(), zero_fill=False)
        pair = Pair(ours.source, mosaic(guides, self._measured), _ALIKE)

        def measure() -> tuple[float, float] | None:
            chips = pair.sample(progress)
            found = locate(pair, chips, progress) if trusted_count(chips) >= MIN_PIXELS else None
            if found is None:
                return None
            # A field says nothing of the places where either date has no ground.
            seen = np.concatenate([np.argwhere(one.trusted) + one.coarse_corner for one in chips])
            rows, cols = (-np.median(found.at(*seen.T.astype(np.float32)), axis=1)).tolist()
            return rows, cols

        with reading(progress):
            return on_one_core(measure)
