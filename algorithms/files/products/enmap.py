"""EnMAP Levels 1C and 2A: one cube, whose wavelengths and gains are only in the metadata."""

from __future__ import annotations

import re

from ..acquisition import acquisition
from ..bands import Band, Role
from ..naming import with_natural_colour
from . import paths
from .metadata import Metadata, damaged
from .product import Product, StoredBand, StoredGroup, StoredTile

# The metadata names a .TIF also where the cube is delivered in another of these forms.
_CUBE = r"SPECTRAL_IMAGE(_COG)?\.(TIFF?|BSQ|BIL|BIP|JP2)"
_RADIANCE = "W/(m2 sr nm)"  # other vendors count by the micrometre


def read(path: str) -> Product:
    metadata = Metadata.read(path)
    specific = metadata.part("specific")
    name = re.sub("-?METADATA$", "", paths.stem(path), flags=re.I)
    listed = metadata.file(metadata.part("product/image/merge/name").value)
    delivered = [
        entry
        for entry in paths.listing(paths.parent(path))
        if re.fullmatch(f"{re.escape(name)}-{_CUBE}", paths.name(entry), re.I)
    ]
    tiles = (StoredTile(paths.existing(listed) or next(iter(delivered), listed)),)
    unit = _RADIANCE if "L1C" in name.upper() else ""
    entries = specific.each("bandCharacterisation/bandID")
    bands = with_natural_colour([_band(entry, unit) for entry in entries])
    if not bands:
        raise damaged(path, "it lists no bands")
    stored = [StoredBand(band, tiles, number) for number, band in enumerate(bands, 1)]
    return Product(
        name,
        [path],
        acquisition(
            acquisition_time=metadata.text("temporalCoverage/startTime"),
            platform="EnMAP",
            product_id=name,
            sun_azimuth=specific.text("sunAzimuthAngle/center"),
            sun_elevation=specific.text("sunElevationAngle/center"),
        ),
        [StoredGroup("VNIR and SWIR", stored, specific.number("backgroundValue"))],
        without_pan="is EnMAP, which has no panchromatic band; fuse it with Sentinel-2",
    )


def _band(entry: Metadata, unit: str) -> Band:
    return Band(
        f"Band {entry.index('number')}",
        entry.positive("GainOfBand"),
        entry.number("OffsetOfBand"),
        unit,
        wavelength=entry.positive("wavelengthCenterOfBand"),
        fwhm=entry.positive("FWHMOfBand"),
        role=Role.SPECTRAL,
    )
