"""Reads when and by what an image was taken, under one set of keys."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta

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

DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_]?(0[1-9]|1[0-2])[-_]?(0[1-9]|[12]\d|3[01])")
_DAY_OF_YEAR = re.compile(r"(?<!\d)(20\d\d[0-3]\d\d)T(\d{6})")  # as HLS names its files
_TIME = re.compile(
    r"(\d{4})-(\d\d?)-(\d\d?)(?:[T ](\d\d?):(\d\d?)(?::(\d\d?))?[\d.]*)? ?(?:([+-]\d\d):?(\d\d))?"
)


def parsed_time(text: str) -> datetime | None:
    """Reads a time as ISO 8601 or the CF conventions write it, and gives it in UTC.

    >>> print(parsed_time("2024-5-1 01:30:00.25+02:00"))
    2024-04-30 23:30:00
    """
    with suppress(OverflowError, ValueError):
        if found := _TIME.match(text.strip()):
            year, month, day, hour, minute, second, hours, minutes = map(int, found.groups("0"))
            ahead = timedelta(hours=hours, minutes=math.copysign(minutes, hours))
            return datetime(year, month, day, hour, minute, min(second, 59)) - ahead
    return None


def time_in_name(name: str) -> datetime | None:
    """Finds the date in a file's name, with its time of day if that follows.

    >>> print(time_in_name("S2B_MSIL2A_20240501T102021_N0510"), time_in_name("farm_2024-05-01"))
    2024-05-01 10:20:21 2024-05-01 00:00:00
    """
    with suppress(ValueError):
        if found := _DAY_OF_YEAR.search(name):
            return datetime.strptime("".join(found.groups()), "%Y%j%H%M%S")
        if found := DATE.search(name):
            clock = re.match(r"T(\d{6})", name[found.end() :])
            digits = "".join(found.groups()) + (clock[1] if clock else "000000")
            return datetime.strptime(digits, "%Y%m%d%H%M%S")
    return None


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
