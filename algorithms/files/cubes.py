"""A NetCDF or Zarr cube with a time axis, and any one of its dates as a dataset."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime, timedelta

from osgeo import gdal

from ..core.errors import FusionError
from ..core.redaction import display_name
from .acquisition import parsed_time
from .remote import read_from
from .variables import combined

_NAME = re.compile(r"\.(nc4?|zarr/?)($|\?)", re.I)
_SECONDS = {
    "day": 86400,
    "hour": 3600,
    "minute": 60,
    "second": 1,
    "millisecond": 1e-3,
    "microsecond": 1e-6,
    "nanosecond": 1e-9,
}
_UNITS = re.compile(rf"\s*({'|'.join(_SECONDS)})s? since (.+)")
_CALENDARS = ("standard", "gregorian", "proleptic_gregorian")


def is_cube(source: str) -> bool:
    return bool(_NAME.search(source))


def times_of(source: str) -> list[datetime]:
    """Reads the cube's time axis, in UTC. A file without one has no times."""

    def refusal(cause: str) -> FusionError:
        return FusionError(
            f"The cube '{display_name(source)}' has no dates that can be read ({cause}); check "
            "that it is whole, and that its time follows the CF conventions.",
            "input",
        )

    def read() -> list[datetime]:
        root = gdal.OpenEx(source, gdal.OF_MULTIDIM_RASTER | gdal.OF_VERBOSE_ERROR).GetRootGroup()
        axis = next((axis for _, _, axis in _variables(root)), None)
        if axis is None:
            return []
        calendar = _text(axis, "calendar").lower() or _CALENDARS[0]
        unit, start = _UNITS.fullmatch(_units(axis)).groups()  # type: ignore[union-attr]
        if calendar not in _CALENDARS or not (epoch := parsed_time(start)):
            raise refusal(f"it counts from {start} in the calendar {calendar}")
        try:
            steps = axis.ReadAsArray().astype(float).tolist()
            return [epoch + timedelta(seconds=round(one * _SECONDS[unit])) for one in steps]
        except (OverflowError, ValueError) as error:
            raise refusal(str(error)) from None

    return read_from([source], read, refusal)


def date_of(
    cube: gdal.Dataset, source: str, index: int, least_side: int
) -> tuple[gdal.Dataset, list[str]] | None:
    """Joins one date's variables, as `variables.joined` does those of a file without dates.

    `cube` is the `source`, opened as arrays.
    """
    root, images, crs = cube.GetRootGroup(), {}, ""
    is_zarr = cube.GetDriver().ShortName == "Zarr"
    container = cube if is_zarr else gdal.Open(source)
    for name, array, _ in _variables(root):
        _, *between, rows, cols = array.GetDimensions()
        if min(rows.GetSize(), cols.GetSize()) < least_side:
            continue
        crs = crs or _crs(root, array)
        labels = _labels(between[0]) if between else [name]
        for number, label in enumerate(labels):
            if is_zarr:
                part = f'ZARR:"{source}":/{name}:{index}' + f":{number}" * len(between)
            else:
                part = f'vrt://NETCDF:"{source}":{name}?bands={index * len(labels) + number + 1}'
            images[label] = gdal.Open(part)
    found = combined(images, container)
    if found and crs and not found[0].GetProjection():
        found[0].SetProjection(crs)
    return found


def _variables(root: gdal.Group) -> Iterator[tuple[str, gdal.MDArray, gdal.MDArray]]:
    """Yields each array of (time, y, x) or (time, band, y, x), with its name and its times."""
    for name in root.GetMDArrayNames() or ():
        array = root.OpenMDArray(name)
        if array.GetDimensionCount() in (3, 4):
            axis = array.GetDimensions()[0].GetIndexingVariable()
            if axis and _UNITS.fullmatch(_units(axis)):
                yield name, array, axis


def _text(array: gdal.MDArray, key: str) -> str:
    found = [one for one in array.GetAttributes() if one.GetName() == key]
    return str(found[0].ReadAsString() or "") if found else ""


def _units(array: gdal.MDArray) -> str:
    return str(array.GetUnit() or _text(array, "units"))


def _labels(dimension: gdal.Dimension) -> list[str]:
    names = dimension.GetIndexingVariable()
    if names and names.GetDataType().GetClass() == gdal.GEDTC_STRING:
        return list(names.Read())
    return [str(number + 1) for number in range(dimension.GetSize())]


def _crs(root: gdal.Group, array: gdal.MDArray) -> str:
    """Reads the CRS as xarray writes it, which older GDALs overlook in Zarr."""
    name = _text(array, "grid_mapping") or "spatial_ref"
    return _text(root.OpenMDArray(name), "crs_wkt") if name in root.GetMDArrayNames() else ""
