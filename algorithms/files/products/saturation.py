"""Sentinel-2's flag for a saturated pixel, which is stored as if it were a very bright value.

Other vendors clip a saturated pixel at the top of its band's range, where it is nearly right.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...core.completion import Completed
from ...core.grid import Window
from ...core.image import Image
from ...core.progress import Progress, once
from ...core.sensors import SENSORS
from ...core.sources import Derived
from ..bands import Band
from ..reader import Raster

_SATURATED = 65535


def without_saturated(raster: Raster, progress: Progress) -> Raster:
    """Makes each flagged value a gap in its own band. The bands must be identified already.

    The pixel stays valid even if all these bands are flagged, as a glint does to the 10 m bands,
    so that the product's other bands are not lost there.
    """
    bands = {index: band for index, band in enumerate(raster.bands) if _is_sentinel2(band)}
    if not bands:
        return raster
    warning = (
        f"{raster.label} has pixels that are flagged as saturated; they are left out of the bands "
        "that flag them."
    )
    warn = once(progress.warn)
    flagged = _Flagged(raster.source, bands, lambda: warn(warning))
    source = Completed([flagged], raster.usable, raster.label, progress.muted(), mends=False)
    return replace(raster, source=source)


def _is_sentinel2(band: Band) -> bool:
    preset = SENSORS["sentinel2"].named(band.name)
    return bool(preset and band.mtf == preset.gain and preset.covers(band.wavelength or 0))


@dataclass(frozen=True)
class _Flagged(Derived):
    bands: Mapping[int, Band]
    warn: Callable[[], object]

    def read(self, window: Window) -> Image:
        image = self.source.read(window)
        gaps = dict(image.band_gaps)
        for index, band in self.bands.items():
            flag, step = band.scale * _SATURATED + band.offset, abs(band.scale)
            if image.data[index].max(initial=-np.inf) > flag - step / 2:
                flagged = image.valid & (np.abs(image.data[index] - flag) < step / 2)
                if flagged.any():
                    self.warn()
                    gaps[index] = flagged | gaps.get(index, False)
        return replace(image, band_gaps=gaps)
