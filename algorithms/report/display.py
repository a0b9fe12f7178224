"""Which bands to show, and under what stretch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from ..core.image import Image
    from ..files.bands import Band

_NATURAL = (640, 550, 470)  # nm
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
