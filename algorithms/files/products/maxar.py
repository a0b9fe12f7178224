"""Maxar's WorldView, GeoEye-1 and QuickBird: each image has an IMD, and a TIL for its tiles."""

from __future__ import annotations

import re
from dataclasses import replace
from datetime import datetime
from functools import partial

from ...core.sensors import SensorPreset, marked_sensor
from ..acquisition import acquisition
from ..bands import Band, Role
from ..georeference import Georeference
from ..naming import sensor_band
from . import paths
from .metadata import Metadata, damaged
from .product import RADIANCE, Product, StoredBand, StoredGroup, StoredTile

# 18OCT01022604-M1BS-502541638020_01_P003: the time, the kind of image, its level and the order.
_NAME = re.compile(r".*-(?P<kind>[PMSA])(?P<order>\d[A-Z]{2}-[^.]+)\.IMD", re.I)
_TIME = re.compile(r"(\d\d)([A-Z]{3})(\d\d)(\d\d)(\d\d)(\d\d)-")
_MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"  # strptime's follow the user's locale
_SAME_VIEW = 10  # seconds; a satellite needs longer to turn for the next view of a stereo order
_FOLDERS = r".*_(PAN|MUL|PSH|SWR)"
_BAND_NAMES = {
    "P": "PAN",
    "C": "Coastal",
    "B": "Blue",
    "G": "Green",
    "Y": "Yellow",
    "R": "Red",
    "RE": "RedEdge",
    "RE1": "RedEdge1",
    "RE2": "RedEdge2",
    "N": "NIR",
    "N2": "NIR2",
    **{f"S{number}": f"SWIR{number}" for number in range(1, 9)},
}
_TITLES = ("PAN", "MS", "SWIR")
# GDAL's name for each item of an RPB file.
_RPB = {
    f"{axis}_{key}".upper(): axis + tag
    for axis in ("line", "samp", "lat", "long", "height")
    for key, tag in (("OFF", "Offset"), ("SCALE", "Scale"))
} | {f"{a}_{b}_COEFF".upper(): f"{a}{b}Coef" for a in ("line", "samp") for b in ("Num", "Den")}
_RPB_ERRORS = {"ERR_BIAS": "errBias", "ERR_RAND": "errRand"}


def read(path: str) -> Product:
    own = _beside(path, ".IMD") or paths.with_suffix(path, ".IMD")
    imds = [Metadata.read(entry) for entry in (own, *_partners(own))]
    groups = sorted(map(_group, imds), key=lambda group: _TITLES.index(group.title))
    imd = imds[0]
    name = imd.text("productOrderId") or paths.stem(path)
    return Product(
        name,
        [entry for imd in imds for entry in (imd.path, _beside(imd.path, ".TIL")) if entry],
        acquisition(
            acquisition_time=imd.text("firstLineTime"),
            platform=imd.text("satId"),
            product_id=name,
            sun_azimuth=imd.text("meanSunAz"),
            sun_elevation=imd.text("meanSunEl"),
        ),
        groups,
        without_pan="has no PAN beside it; put the order's _PAN and _MUL folders side by side",
    )


def _beside(path: str, suffix: str) -> str | None:
    return paths.existing(paths.with_suffix(path, suffix))


def _partners(path: str) -> list[str]:
    """Finds the IMD files of the other kinds of image in the same part and view of the order.

    The names of a stereo order's views differ only in their time.
    """
    ours = _NAME.fullmatch(paths.name(path))
    delays = {entry: _seconds_apart(path, entry) for entry in paths.siblings(path, _FOLDERS)}
    kinds: dict[str, str] = {}
    for entry in sorted(delays, key=delays.__getitem__):
        theirs = _NAME.fullmatch(paths.name(entry))
        if ours and theirs and theirs["order"] == ours["order"] and delays[entry] <= _SAME_VIEW:
            kinds.setdefault(theirs["kind"], entry)
    return [entry for kind, entry in kinds.items() if ours and kind != ours["kind"]]


def _seconds_apart(first: str, second: str) -> float:
    """Compares the times in two files' names. A name without one matches any time."""
    ours, theirs = _time(first), _time(second)
    return abs((ours - theirs).total_seconds()) if ours and theirs else 0


def _time(path: str) -> datetime | None:
    match = _TIME.search(paths.name(path).upper())
    if not match:
        return None
    year, month, day, hour, minute, second = match.groups()
    try:
        date = 2000 + int(year), _MONTHS.split().index(month) + 1, int(day)
        return datetime(*date, int(hour), int(minute), int(second))
    except ValueError:
        return None


def _group(imd: Metadata) -> StoredGroup:
    sensor = marked_sensor(imd.text("satId"))
    til = _beside(imd.path, ".TIL")
    tiles = _tiles(Metadata.read(til)) if til else (StoredTile(_lone_image(imd.path)),)
    entries = [entry for entry in imd.children() if entry.tag.startswith("BAND_")]
    if not entries:
        raise damaged(imd.path, "it lists no bands")
    bands = [_band(imd, sensor, entry) for entry in entries]
    swir = bands[0].name.startswith("SWIR")
    return StoredGroup(
        "PAN" if bands[0].role is Role.PAN else "SWIR" if swir else "MS",
        [StoredBand(band, tiles, number, guides=not swir) for number, band in enumerate(bands, 1)],
        place=partial(_place, imd),
    )


def _band(imd: Metadata, sensor: SensorPreset | None, entry: Metadata) -> Band:
    letters = entry.tag.removeprefix("BAND_")
    band = sensor_band(sensor, _BAND_NAMES.get(letters, letters))
    # The factors do not hold after a dynamic range adjustment or an atmospheric compensation.
    if imd.text("radiometricEnhancement") not in ("", "Off"):
        return band
    if not (entry.text("absCalFactor") and entry.text("effectiveBandwidth")):
        return band
    factor, bandwidth = entry.number("absCalFactor"), entry.number("effectiveBandwidth")
    if min(factor, bandwidth) <= 0:  # -999 where there is none
        return band
    return replace(band, scale=factor / bandwidth, unit=RADIANCE)


def _tiles(til: Metadata) -> tuple[StoredTile, ...]:
    tiles = tuple(
        StoredTile(
            til.file(entry.part("filename").value),
            int(entry.number("ULRowOffset")),
            int(entry.number("ULColOffset")),
        )
        for entry in til.children()
        if entry.tag.startswith("TILE_")
    )
    if not tiles:
        raise damaged(til.path, "it lists no tiles")
    return tiles


def _lone_image(path: str) -> str:
    found = (_beside(path, suffix) for suffix in (".TIF", ".NTF", ".JP2"))
    return next(filter(None, found), paths.with_suffix(path, ".TIF"))


def _place(imd: Metadata, found: Georeference) -> Georeference:
    rpc = found.rpc or _rpc(imd)
    if rpc and imd.text("productType") == "Basic":
        # It is in the sensor's geometry, and a NITF's corners place it only roughly.
        return Georeference(rpc=rpc)
    return replace(found, rpc=rpc)


def _rpc(imd: Metadata) -> dict[str, str]:
    """Reads the RPB file, if there is one. GDAL misses it beside tiles, and behind a signed URL."""
    path = _beside(imd.path, ".RPB")
    if not path:
        return {}
    rpb = Metadata.read(path)
    tags = _RPB | {key: tag for key, tag in _RPB_ERRORS.items() if rpb.text(tag)}
    return {
        key: " ".join(re.findall(r"[^\s(),]+", rpb.part(tag).value)) for key, tag in tags.items()
    }
