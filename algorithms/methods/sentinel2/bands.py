"""Telling Sentinel-2's bands by their wavelengths, and placing them in the network's channels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...core.sensors import SENSORS
from ..base import Wavelengths

RATIO = 2
GUIDES = ("B2", "B3", "B4", "B8")
BANDS = ("B5", "B6", "B7", "B8A", "B11", "B12")
RED_EDGE = slice(0, 4)  # of BANDS, with the narrow near infrared
SWIR = slice(4, 6)

# A share of a band's centre. Satellites and tables give 833 to 842 nm for B8, 490 to 497 for B2.
_TOLERANCE = 0.012


def centres(names: Sequence[str]) -> list[float]:
    """Gives the wavelengths of Sentinel-2's bands, in nm."""
    return [SENSORS["sentinel2"].bands[name].centre for name in names]


@dataclass(frozen=True)
class Layout:
    """The places of the network's bands in a pair.

    Attributes:
        guides: The index of each of `GUIDES` among the pair's fine bands.
        slots: The index in `BANDS` of each of the pair's coarse bands.
    """

    guides: list[int]
    slots: list[int]

    @classmethod
    def of(cls, guide: Wavelengths, coarse: Wavelengths) -> Layout | None:
        """Places the bands, if they are all the 10 m ones and some 20 m ones, in any order."""
        guides, slots = _matches(guide, GUIDES), _matches(coarse, BANDS)
        if len(guides) < len(GUIDES) or not slots:
            return None
        return cls([guides.index(slot) for slot in range(len(GUIDES))], slots)

    @property
    def sources(self) -> list[int]:
        """The coarse band that stands for each of `BANDS`: itself, or the nearest in wavelength."""
        known = centres(BANDS)
        return [
            min(range(len(self.slots)), key=lambda band: abs(known[self.slots[band]] - centre))
            for centre in known
        ]

    def has_any(self, group: slice) -> bool:
        """Tells whether a band of this part of `BANDS` is given."""
        return any(group.start <= slot < group.stop for slot in self.slots)


def _matches(wavelengths: Wavelengths, names: Sequence[str]) -> list[int]:
    """Gives each wavelength's index in `names`, or nothing unless all match different ones."""
    found = [
        index
        for wavelength in wavelengths
        for index, centre in enumerate(centres(names))
        if wavelength and abs(wavelength / centre - 1) <= _TOLERANCE
    ]
    return found if len(set(found)) == len(wavelengths) else []
