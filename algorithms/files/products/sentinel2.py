"""Sentinel-2 Levels 1C and 2A, in the compact SAFE format.

GDAL's driver is not used: it reads a missing file as zeros, and older versions omit the offset.
"""

from __future__ import annotations

import re
from dataclasses import replace

from ...core.sensors import SENSORS
from ..acquisition import acquisition
from ..bands import Band
from ..naming import quality_name, sensor_band
from ..remote import exists, is_remote
from ..urls import without_sidecars
from . import paths
from .metadata import Metadata, damaged
from .product import Product, StoredBand, StoredGroup, StoredTile, quality_group

_SENSOR = SENSORS["sentinel2"]
# In the order of the metadata's band ids.
_METRES = {
    "B1": 60,
    "B2": 10,
    "B3": 10,
    "B4": 10,
    "B5": 20,
    "B6": 20,
    "B7": 20,
    "B8": 10,
    "B8A": 20,
    "B9": 60,
    "B10": 60,
    "B11": 20,
    "B12": 20,
}
_BAND_FILE = re.compile(r".*_B0?(?P<number>[1-9]|8A|1[012])(_(?P<metres>\d0)m)?")
_QUANTIFICATION = ("QUANTIFICATION_VALUE", "BOA_QUANTIFICATION_VALUE")
_OFFSETS = ("RADIO_ADD_OFFSET", "BOA_ADD_OFFSET")


def read(path: str) -> Product:
    mtd = Metadata.read(path)
    native: dict[str, StoredBand] = {}
    resampled = []
    quality: dict[str, StoredGroup] = {}
    for granule in mtd.each("Granule"):
        suffix = _suffix(mtd, granule)
        # By name, so that the finest copy of the classes comes first.
        for item in sorted(granule.children(), key=lambda item: item.value):
            if (flags := quality_name(item.value)) and flags not in quality:
                quality[flags] = quality_group(mtd.file(item.value + suffix), [flags], 0)
            elif match := _BAND_FILE.fullmatch(item.value):
                name = f"B{match['number']}"
                tiles = (StoredTile(without_sidecars(mtd.file(item.value + suffix))),)
                stored = StoredBand(_band(mtd, name), tiles, guides=_METRES[name] < 60)
                if int(match["metres"] or _METRES[name]) == _METRES[name]:
                    native[name] = stored
                else:
                    resampled.append(StoredGroup("resampled", [stored]))
    if not native:
        raise damaged(path, "it lists no bands")
    groups = [
        StoredGroup(f"{metres} m", bands)
        for metres in sorted(set(_METRES.values()))
        if (bands := [native[n] for n in _METRES if n in native and _METRES[n] == metres])
    ]
    name = mtd.text("PRODUCT_URI").removesuffix(".SAFE") or paths.stem(paths.parent(path))
    return Product(
        name,
        [path],
        acquisition(
            acquisition_time=mtd.text("PRODUCT_START_TIME"),
            platform=mtd.text("SPACECRAFT_NAME"),
            product_id=name,
            **_sun(mtd),
        ),
        groups,
        resampled,
        "is Sentinel-2, which has no panchromatic band; use the Sharpen tool, which takes its "
        "10 m bands as guides",
        quality=[*quality.values()] if "SCL" in quality else _level_1_clouds(mtd),
    )


def _suffix(mtd: Metadata, granule: Metadata) -> str:
    """A cloud store may hold GeoTIFF copies of the images, under the product's own metadata."""
    first = next((item.value for item in granule.children()), "")
    is_converted = first and is_remote(mtd.path) and exists(mtd.file(f"{first}.tif"))
    return ".tif" if is_converted or granule.attributes.get("imageFormat") == "GeoTIFF" else ".jp2"


def _granule_file(mtd: Metadata, name: str) -> str | None:
    images = (item.value for granule in mtd.each("Granule") for item in granule.children())
    granule = next(images).rpartition("/IMG_DATA/")[0]
    return paths.existing(mtd.file(f"{granule}/{name}")) if granule else None


def _level_1_clouds(mtd: Metadata) -> list[StoredGroup]:
    """Finds the raster of clouds, which came with baseline 04.00."""
    path = _granule_file(mtd, "QI_DATA/MSK_CLASSI_B00.jp2")
    names = [f"MSK_CLASSI_{kind}" for kind in ("OPAQUE", "CIRRUS", "SNOW_ICE")]
    return [quality_group(path, names)] if path else []


def _band(mtd: Metadata, name: str) -> Band:
    """Reflectance is (stored + offset) / quantification. The offset came with baseline 04.00."""
    band_id = list(_METRES).index(name)
    present = [query for query in _QUANTIFICATION if mtd.text(query)]
    quantification = mtd.positive((present or _QUANTIFICATION)[0])
    offsets = {tag: mtd.having(tag, "band_id", band_id) for tag in _OFFSETS}
    offset = next((own.number(tag) for tag, own in offsets.items() if own.text(tag)), 0)
    band = replace(sensor_band(_SENSOR, name), scale=1 / quantification)
    # Each satellite has its own centres.
    spectral, centre = mtd.having("Spectral_Information", "bandId", band_id), "Wavelength/CENTRAL"
    wavelength = spectral.positive(centre) if spectral.text(centre) else band.wavelength
    return replace(band, offset=offset / quantification, wavelength=wavelength)


def _sun(mtd: Metadata) -> dict[str, str]:
    """Reads the sun's angles from the granule's own metadata, if that was downloaded."""
    path = _granule_file(mtd, "MTD_TL.xml")
    for angles in Metadata.read(path).each("Mean_Sun_Angle") if path else ():
        zenith = angles.optional_number("ZENITH_ANGLE")
        return {
            "sun_azimuth": angles.text("AZIMUTH_ANGLE"),
            "sun_elevation": "" if zenith is None else f"{90 - zenith:.6f}",
        }
    return {}
