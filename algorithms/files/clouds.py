"""Reading cloud and shadow from the vendors' bands of flags."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.grid import Window
from ..core.image import Image, Source
from ..core.progress import Progress
from ..core.sources import Derived, Rescaled
from .alignment import align
from .bands import Band, Role
from .naming import quality_name_of
from .reader import Raster

CLOUDY = 0.25  # the flagged share of a pixel from which it is masked

_Rule = Callable[[np.ndarray], np.ndarray]

# What each band says of cloud, cirrus, their rims and their shadows. The best comes first.
_RULES: dict[str, _Rule] = {
    "FMASK": lambda flags: flags & 0b1111 > 0,  # HLS
    "SCL": lambda classes: np.isin(classes, (3, 8, 9, 10)),  # Sentinel-2 Level 2A
    "QA_PIXEL": lambda flags: flags & 0b11110 > 0,  # Landsat Collection 2
    "BQA": lambda flags: (flags & 0b10000 > 0) | (flags >> 7 & 3 == 3),  # Collection 1
    "MSK_CLASSI_OPAQUE": lambda flags: flags > 0,  # Sentinel-2 Level 1C
    "QA60": lambda flags: flags >> 10 & 3 > 0,  # the same, in Earth Engine
}
_BESIDE = {"MSK_CLASSI_OPAQUE": "MSK_CLASSI_CIRRUS"}


def flags_clouds(band: Band) -> bool:
    return band.name in _RULES


def clouds_among(rasters: Sequence[Raster]) -> Raster | None:
    """Gives one band that is 1 under cloud or shadow, if any of the rasters flags those."""
    for name, rule in _RULES.items():
        for raster in rasters:
            names = [
                quality_name_of(raster, band) if band.role is Role.QUALITY else ""
                for band in raster.bands
            ]
            if name in names:
                rules = {n: rule for n, own in enumerate(names) if own in (name, _BESIDE.get(name))}
                source = _Clouds(raster.source, rules)
                return replace(raster, source=source, bands=[Band(name, role=Role.QUALITY)])
    return None


def clouds_on(raster: Raster, clouds: Raster) -> Source:
    """Lays the clouds on a raster's grid, as the share of each pixel that they cover."""
    aligned, geometry = align(raster, clouds, Progress().muted())
    step = 1 / np.array(geometry.step)
    return Rescaled(aligned.source, step, -step * geometry.origin, raster.shape)


@dataclass(frozen=True)
class Cloudless(Derived):
    """A source with gaps where `clouds`, on the same grid, are above `share`."""

    clouds: Source
    share: float = 0.0

    def read(self, window: Window) -> Image:
        image = self.source.read(window)
        if not window.area:
            return image
        valid = image.valid & ~(self.clouds.read(window).data[0] > self.share)
        return Image(
            image.data, valid, {band: gap & valid for band, gap in image.band_gaps.items()}
        )


@dataclass(frozen=True)
class _Clouds(Derived):
    rules: Mapping[int, _Rule]

    @property
    def band_count(self) -> int:
        return 1

    def read(self, window: Window) -> Image:
        image = self.source.read(window)
        flagged = np.zeros(window.shape, bool)
        for band, rule in self.rules.items():
            known = image.valid & ~image.band_gaps.get(band, np.False_)
            flagged |= rule(np.rint(image.data[band]).astype(np.int64)) & known
        return Image(flagged[None].astype(np.float32), image.valid)
