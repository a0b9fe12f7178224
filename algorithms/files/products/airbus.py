"""Pleiades, Pleiades Neo, SPOT 6 and SPOT 7, in DIMAP 2. Each image of a bundle has a DIM file."""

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
from .product import RADIANCE, Product, StoredBand, StoredGroup, StoredTile, epsg_crs

_NAME = re.compile(r"DIM_(?P<satellite>[A-Z\d]+)_(.*_)?(?P<time>\d{14})\d(?!\d).*\.XML", re.I)
_PAN_NAME = re.compile(r".*_(P|PAN)_.*", re.I)
_SAME_PASS = 3  # seconds between a bundle's images; those of a stereo pair are 10 or more apart
_BAND_NAMES = {
    "B0": "Blue",
    "B1": "Green",
    "B2": "Red",
    "B3": "NIR",
    "DB": "DeepBlue",
    "B": "Blue",
    "G": "Green",
    "R": "Red",
    "RE": "RedEdge",
    "P": "PAN",
}
_CHANNELS = ("RED_CHANNEL", "GREEN_CHANNEL", "BLUE_CHANNEL", "ALPHA_CHANNEL")
_RPC_AXES = ("LINE", "SAMP", "LAT", "LONG", "HEIGHT")
_RPC_POLYNOMIALS = ("LINE_NUM_COEFF", "LINE_DEN_COEFF", "SAMP_NUM_COEFF", "SAMP_DEN_COEFF")


def read(path: str) -> Product:
    dims = [Metadata.read(entry) for entry in (path, *_partner(path))]
    groups = sorted((_group(dim) for dim in dims), key=lambda group: group.role is not Role.PAN)
    dim = dims[0]
    name = dim.text("SOURCE_ID") or paths.stem(path)
    places = dim.each("Located_Geometric_Values")
    centre = next((p for p in places if p.text("LOCATION_TYPE") == "Center"), Metadata(dim.path))
    return Product(
        name,
        [dim.path for dim in dims],
        acquisition(
            acquisition_time=f"{dim.text('IMAGING_DATE')}T{dim.text('IMAGING_TIME')}".strip("T"),
            platform=_platform(dim),
            product_id=name,
            sun_azimuth=centre.text("SUN_AZIMUTH"),
            sun_elevation=centre.text("SUN_ELEVATION"),
        ),
        groups,
    )


def _partner(path: str) -> list[str]:
    """Finds the DIM file of the MS for that of a PAN, and the other way round."""
    ours = _shot(path)
    if ours is None:
        return []
    partners = [
        entry
        for entry in paths.siblings(path, "IMG_.*")
        if (theirs := _shot(entry))
        and theirs[0] == ours[0]
        and abs((theirs[1] - ours[1]).total_seconds()) <= _SAME_PASS
        and _is_pan(entry) != _is_pan(path)
    ]
    return partners[:1]


def _shot(path: str) -> tuple[str, datetime] | None:
    """Reads the satellite and the time in a DIM file's name."""
    match = _NAME.fullmatch(paths.name(path))
    try:
        return match and (match["satellite"], datetime.strptime(match["time"], "%Y%m%d%H%M%S"))
    except ValueError:
        return None


def _is_pan(path: str) -> bool:
    return bool(_PAN_NAME.fullmatch(paths.name(path)))


def _platform(dim: Metadata) -> str:
    return f"{dim.text('MISSION')} {dim.text('MISSION_INDEX')}"


def _group(dim: Metadata) -> StoredGroup:
    sensor = marked_sensor(f"{_platform(dim)} {paths.name(dim.path)}")
    bands = []
    for files in dim.each("Data_Files"):
        tiles = _tiles(dim, files)
        for number, band_id in enumerate(_band_ids(dim, files), 1):
            bands.append(StoredBand(_band(dim, sensor, band_id), tiles, number))
    if not bands:
        raise damaged(dim.path, "it lists no bands")
    # The files hold red first.
    bands.sort(key=lambda stored: stored.band.wavelength or 0)
    title = "PAN" if bands[0].band.role is Role.PAN else "MS"
    return StoredGroup(title, bands, place=partial(_place, dim))


def _band_ids(dim: Metadata, files: Metadata) -> list[str]:
    """Lists the bands in the files' order. Neo states it, and the others show it by channel."""
    listed = sorted(files.each("Raster_Index"), key=lambda entry: entry.number("BAND_INDEX"))
    if listed:
        return [entry.part("BAND_ID").value for entry in listed]
    order = dim.part("Band_Display_Order")
    return list(dict.fromkeys(filter(None, map(order.text, _CHANNELS))))


def _band(dim: Metadata, sensor: SensorPreset | None, band_id: str) -> Band:
    band = sensor_band(sensor, _BAND_NAMES.get(band_id, band_id))
    # Other processings, such as DISPLAY and SEAMLESS, have no physical unit.
    measure, unit = {
        "BASIC": ("Band_Radiance", RADIANCE),
        "LINEAR_STRETCH": ("Band_Radiance", RADIANCE),
        "REFLECTANCE": ("Band_Reflectance", ""),
    }.get(dim.text("RADIOMETRIC_PROCESSING"), ("", ""))
    for entry in dim.each(measure) if measure else ():
        if entry.text("BAND_ID") == band_id:
            scale = 1 / entry.positive("GAIN")
            return replace(band, scale=scale, offset=entry.number("BIAS"), unit=unit)
    return band


def _tiles(dim: Metadata, files: Metadata) -> tuple[StoredTile, ...]:
    entries = list(files.each("Data_File"))
    if not entries:
        raise damaged(dim.path, "it lists no image file")
    names = [dim.file(entry.part("DATA_FILE_PATH").attributes.get("href", "")) for entry in entries]
    if len(entries) == 1:
        return (StoredTile(names[0]),)
    size = dim.part("NTILES_SIZE")
    overlaps = dim.each("NTILES_OVERLAP")
    rows, cols = (
        size.index(axis) - sum(overlap.index(axis) for overlap in overlaps)
        for axis in ("nrows", "ncols")
    )
    return tuple(
        StoredTile(name, (entry.index("tile_R") - 1) * rows, (entry.index("tile_C") - 1) * cols)
        for name, entry in zip(names, entries)
    )


def _place(dim: Metadata, found: Georeference) -> Georeference:
    if dim.text("RASTER_GEOMETRY") == "SENSOR":
        # Its world files count pixels, and say nothing of the ground.
        rpc = _rpc(dim) or found.rpc
        return Georeference(rpc=rpc) if rpc else found
    if found.transform and found.crs:
        return found
    corner = dim.part("Geoposition_Insert")
    left, top = corner.number("ULXMAP"), corner.number("ULYMAP")
    transform = (left, corner.positive("XDIM"), 0, top, 0, -corner.positive("YDIM"))
    code = dim.part("PROJECTED_CRS_CODE", "GEODETIC_CRS_CODE").value.rpartition(":")[2]
    return Georeference(transform, epsg_crs(code, dim.path))


def _rpc(dim: Metadata) -> dict[str, str]:
    """Reads the RPC file that the DIM names, if it is there.

    GDAL looks for that file by the image's name, and does not know all of Pleiades Neo's names.
    """
    named = dim.each("Rational_Function_Model/Component/COMPONENT_PATH")
    path = named and paths.existing(dim.file(named[0].attributes.get("href", "")))
    if not path:
        return {}
    model = Metadata.read(path).part("Global_RFM")
    validity, terms = (
        model.part("RFM_Validity"),
        model.part("Inverse_Model", "GroundtoImage_Values"),
    )
    items = {f"{axis}_OFF": validity.number(f"{axis}_OFF") for axis in _RPC_AXES}
    items.update({f"{axis}_SCALE": validity.positive(f"{axis}_SCALE") for axis in _RPC_AXES})
    # GDAL and Pleiades Neo count pixels from 0, and the earlier satellites from 1.
    if model.each("Inverse_Model"):
        items["LINE_OFF"] -= 1
        items["SAMP_OFF"] -= 1
    rpc = {key: repr(value) for key, value in items.items()}
    for key in _RPC_POLYNOMIALS:
        rpc[key] = " ".join(terms.part(f"{key}_{number}").value for number in range(1, 21))
    return rpc
