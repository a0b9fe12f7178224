"""Which bands to show, and under what stretch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..core.parameters import tr

if TYPE_CHECKING:
    from ..core.image import Image
    from ..files.bands import Band

_NATURAL = (640, 550, 470)  # nm
NATURAL = tr("Natural colour")
_COMPOSITES = {
    tr("Colour infrared"): (835, 660, 560),
    tr("Shortwave infrared"): (2200, 865, 665),
    tr("Agriculture"): (1610, 835, 490),
    tr("Vegetation"): (1610, 865, 705),
    tr("Geology"): (2200, 1610, 490),
}
_NEAR = 0.06  # of a wavelength
_RED, _GREEN, _BLUE = 3, 4, 5  # GDAL's colour interpretations


def colour_bands(bands: Sequence[Band]) -> list[int]:
    """Picks bands for red, green and blue: natural colour, if wavelengths or tags tell it."""
    usable = [index for index, band in enumerate(bands) if band.usable]
    known = {index: wavelength for index in usable if (wavelength := bands[index].wavelength)}
    if known:
        nearest = [min(known, key=lambda index: abs(known[index] - target)) for target in _NATURAL]
        if len(set(nearest)) == 3:
            return nearest
    colours = [band.colour for band in bands]
    if {_RED, _GREEN, _BLUE} <= set(colours):
        return [colours.index(colour) for colour in (_RED, _GREEN, _BLUE)]
    count = len(usable)
    if count > 16:
        return [usable[int(share * count)] for share in (0.2, 0.12, 0.04)]
    # Without metadata, the order in which sensors with that many bands are mostly delivered.
    usual = {1: (0, 0, 0), 2: (0, 1, 1), 3: (0, 1, 2), 7: (3, 2, 1), 8: (4, 2, 1)}.get(
        count, (2, 1, 0)
    )
    return [usable[index] for index in usual]


def composites(bands: Sequence[Band], sharpened: Sequence[int]) -> dict[str, list[int]]:
    """Gives the usual choices of three bands that these allow, by title. The first shows best what
    was sharpened: natural colour, unless all of that only passes through."""
    known = {n: band.wavelength for n, band in enumerate(bands) if band.usable and band.wavelength}
    found = {NATURAL: colour_bands(bands) if any(band.usable for band in bands) else [0] * 3}
    for title, targets in _COMPOSITES.items() if known else ():
        nearest = [min(known, key=lambda n: abs(known[n] - target)) for target in targets]
        is_near = all(abs(known[n] / target - 1) < _NEAR for n, target in zip(nearest, targets))
        if is_near and nearest not in found.values():
            found[title] = nearest

    def changed(title: str) -> int:
        return sum(index in sharpened for index in found[title])

    if changed(NATURAL) or not sharpened:
        return found
    if not any(map(changed, found)):
        found[tr("The sharpened bands")] = [sharpened[n] for n in (-1, len(sharpened) // 2, 0)]
    return {(first := max(found, key=changed)): found[first], **found}


@dataclass(frozen=True)
class Stretch:
    """A linear stretch of three bands."""

    bands: Sequence[int]
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, image: Image, bands: Sequence[int]) -> Stretch:
        pixels = image.data[list(bands)][:, image.valid]
        low, high = (
            np.percentile(pixels, (1, 99), axis=1) if pixels.size else np.zeros((2, len(bands)))
        )
        return cls(bands, low, np.where(high > low, high, low + 1))

    def rgba(self, image: Image) -> np.ndarray:
        """Draws an image as (row, column, 4) bytes, transparent at gaps."""
        colours = (image.data[list(self.bands)].transpose(1, 2, 0) - self.low) / (
            self.high - self.low
        )
        return np.ascontiguousarray(
            np.dstack([np.clip(colours, 0, 1), image.valid]) * 255, np.uint8
        )
