"""Reads when and by what an image was taken, under one set of keys."""

from __future__ import annotations

import re
from collections.abc import Mapping

from osgeo import gdal

from .envi import normalised

# Our key, then those of ENVI, GDAL's drivers, Earth Engine and FORCE.
_KEYS = {
    "acquisition_time": ("product_start_time", "date_acquired", "acquisitiondatetime", "date"),
    "platform": (
        "datatake_1_spacecraft_name",
        "spacecraft_name",
        "spacecraft_id",
        "satelliteid",
        "sensor_type",
        "sensor",
    ),
    "product_id": ("product_uri", "landsat_product_id"),
    "sun_azimuth": ("mean_solar_azimuth_angle",),
    "sun_elevation": (),
}
# What GDAL, ENVI and vendors write for a time, a sensor or an angle that they do not know.
_PLACEHOLDER = re.compile(r"1970-01-01.*|unknown|nan|null|", re.I)
_MAX_LENGTH = 200  # characters; the values come from outside, and go into outputs


def acquisition(**values: object) -> dict[str, str]:
    """Keeps the values that are known, each as one short line of text.

    The keys are `acquisition_time`, `platform`, `product_id`, and `sun_azimuth` and
    `sun_elevation` in degrees.
    """
    texts = {key: " ".join(str(value).split()) for key, value in values.items() if value}
    known = {key: text for key, text in texts.items() if not _PLACEHOLDER.fullmatch(text)}
    return {key: text[:_MAX_LENGTH] for key, text in known.items()}


def read_acquisition(dataset: gdal.Dataset, header: Mapping[str, str]) -> dict[str, str]:
    """Reads the time, platform and sun angles from a dataset's metadata and its ENVI `header`."""
    items = {
        **normalised(dataset.GetRasterBand(1).GetMetadata("FORCE")),
        **normalised(dataset.GetMetadata("IMAGERY")),
        **header,
        **normalised(dataset.GetMetadata()),
    }
    known = {key: value for key, value in items.items() if not _PLACEHOLDER.fullmatch(value)}
    return acquisition(
        **{
            ours: next((known[key] for key in (ours, *theirs) if key in known), None)
            for ours, theirs in _KEYS.items()
        }
    )
