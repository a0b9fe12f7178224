"""Sharpening the guide's bands that were enlarged, such as Sentinel-2's at 20 m.

The model takes all guide bands to be equally sharp. A soft one would pass its blur, and false
colour at every edge, to the bands that follow it. So it first gets the detail that the sharp bands
predict.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from ..core.grid import Window
from ..core.image import Image, mix_bands, scattered_windows
from ..core.progress import Progress, band_list
from ..core.resample import high_pass, smooth
from ..core.sources import Derived, mostly_valid
from ..core.tiling import on_one_core
from ..measurement.soft_bands import SoftBand, find_soft_bands
from .raster_pair import RasterPair

_WINDOWS = 8  # of 128 pixels a side


def find_soft_guides(pair: RasterPair, progress: Progress) -> list[SoftBand]:
    fine = pair.fine
    windows = scattered_windows(pair.sources.overlap, 128)
    images = list(islice(mostly_valid(fine.source, windows, progress), _WINDOWS))
    soft = on_one_core(lambda: find_soft_bands(images, fine.usable)) if images else []
    if soft:
        progress.log(
            f"The guide's bands {band_list((band.index for band in soft), fine.names)} are coarser "
            "than their pixels, and are first sharpened with the others."
        )
    return soft


def with_soft_bands_sharpened(pair: RasterPair, soft: Sequence[SoftBand]) -> RasterPair:
    if not soft:
        return pair
    return replace(pair, fine=replace(pair.fine, source=_WithSoftBands(pair.fine.source, soft)))


@dataclass(frozen=True)
class _WithSoftBands(Derived):
    """A source whose soft bands have the detail that they lacked."""

    bands: Sequence[SoftBand]

    def read(self, window: Window) -> Image:
        if not window.area:
            return self.source.read(window)
        reach = math.ceil(3.5 * max(max(band.sigma, band.smoothing) for band in self.bands)) + 3
        wide = window.padded(reach, self.shape)
        image = self.source.read(wide)
        data = image.filled().copy()
        for band in self.bands:
            detail = high_pass(mix_bands(band.weights[None], data)[0], band.sigma)
            data[band.index] = smooth(data[band.index], band.smoothing) + detail
        return Image(data, image.valid).read(window.within(wide))
