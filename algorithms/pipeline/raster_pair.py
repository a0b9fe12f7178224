"""A fine and a coarse raster of the same ground, with their bands and georeferencing."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..core.errors import FusionError
from ..core.grid import Geometry, Window, sigma_for_gain
from ..core.image import Image
from ..core.pair import Chip, Pair
from ..core.progress import Progress
from ..core.sensors import nominal_gain
from ..core.settings import MAX_RATIO, FusionOptions
from ..core.sources import BandSubset
from ..files.alignment import align, lower_label, no_overlap
from ..files.georeference import Georeference
from ..files.reader import Raster, open_raster

_MIN_OVERLAP = 4  # coarse pixels a side


@dataclass(frozen=True)
class RasterPair:
    """Two rasters, where the coarse one lies on the fine one, and the fine `area` to sharpen."""

    fine: Raster
    coarse: Raster
    geometry: Geometry
    area: Window

    @classmethod
    def align(
        cls, fine: Raster, coarse: Raster, options: FusionOptions, progress: Progress
    ) -> RasterPair:
        """Places the two by their georeferencing, and refuses those that cannot be a pair."""
        dem = open_raster(options.dem, "dem", progress) if options.dem else None
        coarse, geometry = align(fine, coarse, progress, dem)
        geometry = replace(
            geometry, sigma=sigma_for_gain(options.mtf or nominal_gain(options.sensor))
        )
        pair = Pair(fine.source, coarse.source, geometry)
        if not pair.overlap.area:
            raise no_overlap(fine, coarse)
        if geometry.ratio < 0.95:
            raise fine.refusal(
                f"has larger pixels than {lower_label(coarse)}, so the two look swapped; "
                f"give the sharper image as `{fine.parameter}`"
            )
        if geometry.ratio > MAX_RATIO:
            raise coarse.refusal(
                f"has pixels {geometry.ratio:.0f} times as large as those of {lower_label(fine)}, "
                f"past the limit of {MAX_RATIO}; reduce the sharper image first"
            )
        if min(pair.coarse_overlap.shape) < _MIN_OVERLAP:
            raise coarse.refusal(
                f"overlaps {lower_label(fine)} by under {_MIN_OVERLAP} pixels; choose layers that "
                "share more ground"
            )
        area = pair.overlap
        if options.extent:
            area = area.intersect(fine.georeference.window_of(options.extent, fine.shape))
            if not area.area:
                raise FusionError(
                    f"The extent lies outside the overlap of {lower_label(fine)} and "
                    f"{lower_label(coarse)}; move it, or leave it empty.",
                    "extent",
                )
        return cls(fine, coarse, geometry, area)

    @property
    def sources(self) -> Pair:
        """The pixels of the usable bands of both."""
        fine, coarse = (
            BandSubset(raster.source, raster.usable) for raster in (self.fine, self.coarse)
        )
        return Pair(fine, coarse, self.geometry)

    @property
    def wavelengths(self) -> tuple[list[float | None], list[float | None]]:
        """The usable bands' wavelengths, in the fine raster and in the coarse one."""
        fine, coarse = (
            [band.wavelength for band in raster.bands if band.usable]
            for raster in (self.fine, self.coarse)
        )
        return fine, coarse

    @property
    def files(self) -> list[str]:
        return [*self.fine.files, *self.coarse.files]

    @property
    def georeference(self) -> Georeference:
        """The fine grid's georeference. A fine image without one borrows the coarse one's."""
        ours, theirs = self.fine.georeference, self.coarse.georeference
        if not ours.transform and (theirs.transform or (theirs.gcps and not ours.gcps)):
            step, origin = self.geometry.step, self.geometry.origin
            inverse = Geometry(
                (1 / step[0], 1 / step[1]), (-origin[0] / step[0], -origin[1] / step[1])
            )
            ours = replace(theirs.regridded(inverse), rpc=ours.rpc)
        elif ours.transform and not ours.crs and theirs.transform:
            ours = replace(ours, crs=theirs.crs)
        return ours

    def metres(self, vectors: np.ndarray) -> np.ndarray | None:
        """Converts (..., 2) vectors in fine pixels to lengths, if a layer is georeferenced."""
        for raster, step in ((self.fine, (1, 1)), (self.coarse, self.geometry.step)):
            if (axes := raster.georeference.ground_axes(raster.shape)) is not None:
                return np.asarray(np.linalg.norm(vectors / step @ axes, axis=-1))
        return None

    def enlarged(self, window: Window) -> Image:
        """Enlarges all coarse bands onto a window of the fine image, by nearest neighbour."""
        chip, inner = Pair(self.fine.source, self.coarse.source, self.geometry).chip(window, 1)
        nearest = partial(chip.resampler.nearest, window=inner)
        gaps = {band: nearest(gap) for band, gap in chip.coarse.band_gaps.items()}
        return Image(nearest(chip.coarse.data), chip.valid(inner), gaps)

    def holding(self, chip: Chip) -> RasterPair:
        """Gives the same bands, with the pixels and grids of `chip`."""
        frame = Georeference((0, 2, 0, 0, 0, -2))
        fine, coarse = (
            replace(
                raster,
                source=image,
                georeference=georeference,
                bands=[replace(raster.bands[i], scale=1.0, offset=0.0) for i in raster.usable],
            )
            for raster, image, georeference in (
                (self.fine, chip.fine, frame),
                (self.coarse, chip.coarse, frame.regridded(chip.geometry)),
            )
        )
        return RasterPair.align(fine, coarse, FusionOptions(), Progress().muted())
