"""Sensor presets: band centres, widths and MTF gains, from resources/sensors.json."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

# From this many bands up, an image counts as hyperspectral; Sentinel-2 has 13.
HYPERSPECTRAL_BANDS = 16

TYPICAL_GAIN = 0.3
TYPICAL_PAN_GAIN = 0.15

# What the common names mean, in nm: (usual centre, how far from it a band's centre may lie).
# Those that end in a wavelength, such as nir08 and swir16, are STAC's.
_COMMON = {
    "coastal": (435, 15),
    "blue": (480, 25),
    "green": (555, 20),
    "red": (655, 30),
    "rededge1": (705, 8),
    "rededge2": (740, 8),
    "rededge3": (783, 5),
    "nir": (835, 40),
    "nir08": (865, 40),
    "nir09": (945, 40),
    "cirrus": (1375, 20),
    "swir16": (1620, 60),
    "swir22": (2200, 50),
    "swir1": (1620, 60),
    "swir2": (2200, 50),
}
_SYNONYMS = {
    "b": "blue",
    "g": "green",
    "r": "red",
    "re": "rededge",
    "n": "nir",
    "nearinfrared": "nir",
    "broadnir": "nir",
    "narrownir": "nir08",
    "nirnarrow": "nir08",
    "watervapor": "nir09",
    "watervapour": "nir09",
    "coastalaerosol": "coastal",
    "rededge071": "rededge1",
    "rededge075": "rededge2",
    "rededge078": "rededge3",
    "p": "pan",
    "panchro": "pan",
    "panchromatic": "pan",
}
# Tables of a narrow band's centre differ by up to this, in nm: 2,186 to 2,202 for Sentinel-2's B12.
_CENTRE_TOLERANCE = 20


@dataclass(frozen=True)
class SensorBand:
    """A preset's band. `centre` and `width` (FWHM) are in nm; `gain` is the MTF at Nyquist."""

    name: str
    centre: float
    width: float
    gain: float = TYPICAL_GAIN

    def covers(self, wavelength: float) -> bool:
        return abs(wavelength - self.centre) <= max(self.width / 2, _CENTRE_TOLERANCE)


@dataclass(frozen=True)
class Clue:
    """What a layer says of one of its bands. `colour` is its tag: red, green, blue or empty."""

    name: str = ""
    wavelength: float | None = None
    colour: str = ""


@dataclass(frozen=True)
class SensorPreset:
    """A known sensor's bands, and how its products name and order them.

    Attributes:
        title: Its name for users.
        bands: The reflective bands, and the PAN under that name.
        products: The bands of each usual file, in its order; no two have the same number.
        thermal: The thermal bands.
        aliases: The vendor's numbers for bands that are listed under a word.
        marks: A regular expression for the words by which files and metadata name the sensor.
        resolutions: Each band's pixel size in metres, for a sensor whose stacks mix several.
    """

    title: str
    bands: Mapping[str, SensorBand]
    products: Sequence[Sequence[str]]
    thermal: Mapping[str, SensorBand]
    aliases: Mapping[str, str]
    marks: str
    resolutions: Mapping[str, float]

    @property
    def typical_gain(self) -> float:
        gains = [band.gain for name, band in self.bands.items() if name != "PAN"]
        return sum(gains) / len(gains)

    def named(self, name: str) -> SensorBand | None:
        """Finds the band that `name` means. 'B04', 'SR_B4', 'Red' and 'R' all mean the red one."""
        known = {band.name.casefold(): band for band in self._all_bands}
        known.update({alias.casefold(): self.bands[own] for alias, own in self.aliases.items()})
        key = short_name(name)
        if key in known or key not in _COMMON:
            return known.get(key)
        reflective = [band for band in self.bands.values() if band.name != "PAN"]
        index = common_band(key, [band.centre for band in reflective])
        return None if index is None else reflective[index]

    def match(self, clues: Sequence[Clue], *, by_count: bool) -> list[SensorBand] | None:
        """Finds this sensor's band for each clue, or None if the clues do not fit it.

        Wavelengths count first, then names, then colour tags.

        Args:
            clues: One for each band of a layer.
            by_count: Whether bands without any clue take the rest of the usual product that has
                as many bands, in its order.
        """
        if is_mere_numbering([clue.name for clue in clues]) and not all(
            self.named(clue.name) for clue in clues
        ):
            clues = [Clue("", clue.wavelength, clue.colour) for clue in clues]
        found = [self._band_for(clue, alone=len(clues) == 1) for clue in clues]
        told = [band for band in found if band]
        contradicted = any(not band and _is_telling(clue) for band, clue in zip(found, clues))
        if contradicted or len(set(told)) < len(told):
            return None
        if len(told) == len(clues):
            return told
        for product in self.products if by_count else ():
            rest = [self.bands[name] for name in product if self.bands[name] not in told]
            if len(product) == len(clues) == len(told) + len(rest):
                return [band or rest.pop(0) for band in found]
        return None

    @property
    def _all_bands(self) -> list[SensorBand]:
        return [*self.bands.values(), *self.thermal.values()]

    def _band_for(self, clue: Clue, *, alone: bool) -> SensorBand | None:
        named, wavelength = self.named(clue.name), clue.wavelength
        if not wavelength:
            return named or (None if _is_telling(Clue(clue.name)) else self.named(clue.colour))
        if named and named.covers(wavelength):
            return named
        near = [b for b in self._all_bands if b.covers(wavelength) and (alone or b.name != "PAN")]
        return min(near, key=lambda band: abs(band.centre - wavelength), default=None)


def _is_telling(clue: Clue) -> bool:
    key = short_name(clue.name)
    return bool(clue.wavelength or clue.colour or key in _COMMON or is_numbered(key))


def short_name(name: str) -> str:
    """Normalises a band's name: 'B04' and 'LC08_..._B4' give 'b4', and 'Red Edge' 'rededge'."""
    numbered = re.findall(r"(?<![^\W_])b0*(\d{1,3}[ap]?)(?![^\W_])", name.casefold())
    if numbered:
        return "b" + numbered[-1]
    key = re.sub(r"[\W_]", "", name.casefold())
    return _SYNONYMS.get(key, key)


def is_numbered(name: str) -> bool:
    return bool(re.fullmatch(r"b\d+[ap]?", short_name(name)))


def is_common_name(name: str) -> bool:
    """Tells whether it names a part of the spectrum, as 'NIR' and 'swir16' do."""
    return short_name(name) in (*_COMMON, "rededge", "yellow", "swir")


def is_mere_numbering(names: Sequence[str]) -> bool:
    """Tells whether the names are B1, B2, B3 and so on, as programs call the bands of any image."""
    return len(names) > 1 and all(
        re.fullmatch(f"b0*{number}", name, re.I) for number, name in enumerate(names, 1)
    )


def common_band(name: str, wavelengths: Sequence[float]) -> int | None:
    """Finds the index of the wavelength (nm) that best suits a name such as 'red', if any does."""
    centre, reach = _COMMON.get(name, (0, -1))
    near = [index for index, value in enumerate(wavelengths) if abs(value - centre) <= reach]
    return min(near, key=lambda index: abs(wavelengths[index] - centre), default=None)


def marked_sensor(text: str) -> SensorPreset | None:
    """Finds the one sensor that a file's or a platform's name speaks of."""
    marked = [
        sensor
        for sensor in SENSORS.values()
        if sensor.marks and re.search(rf"(?<![^\W_])(?:{sensor.marks})", text, re.I)
    ]
    return marked[0] if len(marked) == 1 else None


def _load() -> dict[str, SensorPreset]:
    def bands(entries: Mapping[str, Sequence[float]]) -> dict[str, SensorBand]:
        return {name: SensorBand(name, *figures) for name, figures in entries.items()}

    path = Path(__file__).resolve().parents[2] / "resources" / "sensors.json"
    return {
        key: SensorPreset(
            entry["title"],
            bands(entry["bands"]),
            [product.split() for product in entry["products"]],
            bands(entry.get("thermal", {})),
            entry.get("aliases", {}),
            entry.get("marks", ""),
            {
                name: float(metres)
                for metres, names in entry.get("resolutions", {}).items()
                for name in names.split()
            },
        )
        for key, entry in json.loads(path.read_text(encoding="utf-8")).items()
    }


SENSORS = _load()


def nominal_gain(sensor: str) -> float:
    """Gives the MTF gain of a sensor's multispectral bands, on average."""
    return SENSORS[sensor].typical_gain if sensor in SENSORS else TYPICAL_GAIN
