"""Landsat Collections 1 and 2, Levels 1 and 2, from the MTL file."""

from __future__ import annotations

import re
from dataclasses import replace

from ...core.sensors import SensorPreset, marked_sensor
from ..acquisition import acquisition
from ..bands import Role
from ..naming import quality_name, sensor_band
from ..urls import without_sidecars
from . import paths
from .metadata import Metadata, damaged
from .product import RADIANCE, Product, StoredBand, StoredTile, grouped, quality_group

_TITLES = {Role.PAN: "PAN", Role.SPECTRAL: "reflective", Role.THERMAL: "thermal"}
_BAND_FILE = re.compile(r"FILE_NAME_BAND_((?:ST_B)?\d+(?:_VCID_\d)?)")
# The first that the MTL has for a band applies, as (prefix, unit).
_QUANTITIES = (("TEMPERATURE", "K"), ("REFLECTANCE", ""), ("RADIANCE", RADIANCE))
_CIRRUS = "9"
_WITHOUT_PAN = {
    True: "is Landsat Level 2, which has no panchromatic band; give the Level-1 product of the "
    "same scene as the PAN",
    False: "has no panchromatic band; choose a Level-1 product of Landsat 7, 8 or 9",
}


def read(path: str) -> Product:
    mtl = Metadata.read(path)
    # Level 2 goes on to repeat the file names and the factors of its Level-1 source.
    contents = mtl.part("PRODUCT_CONTENTS", "PRODUCT_METADATA")
    level2 = contents.text("PROCESSING_LEVEL").startswith("L2")
    name = mtl.text("LANDSAT_PRODUCT_ID") or mtl.text("LANDSAT_SCENE_ID") or paths.stem(path)
    platform = mtl.text("SPACECRAFT_ID")
    # MSS numbers its bands otherwise than the TM on the same satellite.
    sensor = None if mtl.text("SENSOR_ID") == "MSS" else marked_sensor(f"{name} {platform}")
    files = {
        match[1]: item.value
        for item in contents.children()
        if (match := _BAND_FILE.fullmatch(item.tag))
    }
    # An MTL lists a file, and NULL factors, even for a band that the satellite did not record.
    lost = [key for key in files if mtl.text(f"PRESENT_BAND_{key}") in ("M", "N")]
    bands = [_band(mtl, sensor, key, file) for key, file in files.items() if key not in lost]
    groups = grouped(_TITLES, bands)
    if not groups:
        raise damaged(path, "it lists no bands")
    beside = dict.fromkeys([path, *paths.listing(paths.parent(path))])
    time = f"{mtl.text('DATE_ACQUIRED')}T{mtl.text('SCENE_CENTER_TIME')}"
    return Product(
        name,
        [entry for entry in beside if paths.stem(entry) == paths.stem(path)],
        acquisition(
            acquisition_time=time.strip("T"),
            platform=platform.replace("LANDSAT_", "Landsat "),
            product_id=name,
            sun_azimuth=mtl.text("SUN_AZIMUTH"),
            sun_elevation=mtl.text("SUN_ELEVATION"),
        ),
        groups,
        without_pan=_WITHOUT_PAN[level2],
        unrecorded=[f"B{key}" for key in lost],
        quality=[
            quality_group(mtl.file(item.value), [flags])
            for item in contents.children()
            if "QUALITY" in item.tag and (flags := quality_name(paths.stem(item.value)))
        ],
    )


def _band(mtl: Metadata, sensor: SensorPreset | None, key: str, file: str) -> StoredBand:
    band = sensor_band(sensor, key if key.startswith("ST_") else f"B{key}")
    for prefix, unit in _QUANTITIES:
        if mtl.text(factor := f"{prefix}_MULT_BAND_{key}"):
            # A band that was not calibrated has a factor of 0 or NULL, and keeps its counts.
            if mtl.text(factor) != "NULL" and (scale := mtl.number(factor)):
                offset = mtl.number(f"{prefix}_ADD_BAND_{key}")
                band = replace(band, scale=scale, offset=offset, unit=unit)
            break
    return StoredBand(band, (StoredTile(without_sidecars(mtl.file(file))),), guides=key != _CIRRUS)
