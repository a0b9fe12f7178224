"""Other programs' ways of stating a band's wavelength, put into ENVI's terms."""

from __future__ import annotations

import re
from collections.abc import Mapping

from osgeo import gdal

from .envi import as_text, normalised

# ENVI's key, then those of Tanager, Earth Engine's catalogue and GDAL's Sentinel-2 driver.
_KEYS = {
    "wavelength": ("wavelengths", "center_wavelength"),
    "fwhm": ("full_width_half_max", "bandwidth"),
    "bbl": ("good_wavelengths", "good_wavelength"),
    "wavelength_units": ("wavelength_unit", "wavelengths_units"),
}
# Older versions of GDAL put the path of an HDF5 array before the names of its attributes.
_HDF5_PREFIX = re.compile(r"^hdfeos_\w+?_(radiance|reflectance)_")
_WIDEST_RANGE = 3  # its end over its start; the widest PAN spans 400 to 1,050 nm
_NUMBER = r"\d{1,5}(?:\.\d+)?"
_PHRASE = re.compile(
    rf"(?<![\d.])(?<!\de)(?<!\de[-+])(?P<first>{_NUMBER})(?: ?- ?(?P<last>{_NUMBER}))?[ _]?"
    r"(?P<unit>nm|nanometers|[uµμ]m|micrometers)(?![a-z])",
    re.I,
)


def spectral_items(band: gdal.Band, shared: Mapping[str, str], band_count: int) -> dict[str, str]:
    """Collects a band's `wavelength`, `fwhm`, `bbl` and `wavelength_units`, where stated.

    Args:
        band: One of a dataset's bands.
        shared: The dataset's own items, with `normalised` keys.
        band_count: The dataset's; a list of this length has an entry for each band.
    """
    own = {**normalised(band.GetMetadata("FORCE")), **normalised(band.GetMetadata())}
    stated = {_HDF5_PREFIX.sub("", key): value for key, value in {**shared, **own}.items()}
    items = {}
    for ours, theirs in _KEYS.items():
        key = next((key for key in (ours, *theirs) if key in stated), "")
        words = re.findall(r"[^\s,{}\[\]]+", stated.get(key, ""))
        if len(words) == band_count and not (key in own and band_count == 2):  # not "490 nm"
            items[ours] = words[band.GetBand() - 1]
        elif words and (key in own or ours == "wavelength_units"):
            items[ours] = stated[key]
    # Earth Engine's catalogue has "0.452-0.512 μm", or "496.6nm (S2A) / 492.1nm (S2B)".
    named = "" if band.GetMetadata("IMAGERY") else as_text(band.GetDescription())
    phrase = _PHRASE.search(items.get("wavelength") or own.get("gee-wavelength") or named)
    return {**items, **_from_phrase(phrase)} if phrase else items


def _from_phrase(phrase: re.Match[str]) -> dict[str, str]:
    first, last = float(phrase["first"]), float(phrase["last"] or phrase["first"])
    if not first <= last <= _WIDEST_RANGE * first:  # "Band 1 - 450 nm"
        first = last
    width = {"fwhm": repr(last - first)} if last > first else {}
    return {"wavelength": repr((first + last) / 2), "wavelength_units": phrase["unit"], **width}
