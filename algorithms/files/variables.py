"""Opens a NetCDF, Zarr or HDF file that has one variable for each band as one dataset."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np
from osgeo import gdal

from .envi import as_text

DRIVERS = ("netCDF", "Zarr", "HDF5", "HDF4")

_SUBDATASET = re.compile(r"(?:NETCDF|ZARR|HDF5|HDF4_EOS):.*[:/]\"?([^:/\"]+)\"?", re.I)
_COORDINATE = re.compile(r"lat(itude)?|lon(gitude)?|\w*_(bnds|bounds)", re.I)
_SAME_EXTENT = 0.5  # of the finest pixel


def variable_name(source: str) -> str:
    """Returns 'blue' for NETCDF:"scene.nc":blue, and nothing for a source that is no variable."""
    match = _SUBDATASET.fullmatch(source)
    return as_text(match[1]) if match else ""


def joined(container: gdal.Dataset, least_side: int) -> tuple[gdal.Dataset, list[str]] | None:
    """Makes a VRT with a named band for each variable, and names those that lie elsewhere.

    Variables with larger pixels are enlarged by nearest neighbour, which grouping undoes. The
    result is None if the file has no image, or a variable with several bands or dates.

    Args:
        container: A dataset with subdatasets.
        least_side: The pixels under which a variable is a table or an axis, and no image.
    """
    variables: dict[str, gdal.Dataset] = {}
    for source, title in container.GetSubDatasets():
        # HDF4 numbers its arrays, and gives the name only in "[10x10] name (16-bit integer)".
        name = variable_name(source) or re.sub(r"^\[.*?\] | \(.*\)$", "", as_text(title))
        sides = (
            [*map(int, re.findall(r"\d+", title.partition("]")[0]))] if title[:1] == "[" else None
        )
        if _COORDINATE.fullmatch(name) or (sides and sum(n >= least_side for n in sides) < 2):
            continue
        variable = gdal.Open(source)
        if min(variable.RasterXSize, variable.RasterYSize) < least_side:
            continue
        if variable.RasterCount != 1:
            return None
        # Some files repeat a band at each of their resolutions.
        if name not in variables or _area(variable) > _area(variables[name]):
            variables[name] = variable
    return combined(variables, container)


def combined(
    variables: Mapping[str, gdal.Dataset], container: gdal.Dataset
) -> tuple[gdal.Dataset, list[str]] | None:
    """Does the same for datasets of one band each, by their names."""
    if not variables:
        return None
    finest = max(variables.values(), key=_area)
    others = [name for name, variable in variables.items() if not _covers(variable, finest)]
    names = [name for name in variables if name not in others]
    if names == sorted(names):  # Zarr and HDF5 keep no order, and list B10 before B2
        names.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(9), name))
    bands = {name: variables[name] for name in names}
    dataset = gdal.Open(_vrt(finest, [*bands.values()]))
    if transform := finest.GetGeoTransform(can_return_null=True):
        dataset.SetGeoTransform(transform)
    dataset.SetProjection(finest.GetProjection())
    dataset.SetMetadata(finest.GetMetadata("GEOLOCATION") or {}, "GEOLOCATION")
    stated = container.GetMetadata()
    dataset.SetMetadata({key.removeprefix("NC_GLOBAL#"): stated[key] for key in stated})
    for number, (name, variable) in enumerate(bands.items(), 1):
        _describe(dataset.GetRasterBand(number), name, variable)
    return dataset, others


def _area(variable: gdal.Dataset) -> int:
    return int(variable.RasterXSize * variable.RasterYSize)


def _covers(variable: gdal.Dataset, finest: gdal.Dataset) -> bool:
    """Tells whether two variables show the same ground."""
    across, down = (
        finest.RasterXSize / variable.RasterXSize,
        finest.RasterYSize / variable.RasterYSize,
    )
    ours, theirs = (one.GetGeoTransform(can_return_null=True) for one in (variable, finest))
    if not (ours and theirs):
        return bool(across == down and across % 1 == 0)
    apart = np.divide(ours, [1, across, down, 1, across, down]) - theirs
    apart *= [1, finest.RasterXSize, finest.RasterYSize] * 2
    return bool(np.abs(apart).max() < _SAME_EXTENT * np.hypot(theirs[1], theirs[2]))


def _vrt(finest: gdal.Dataset, variables: Sequence[gdal.Dataset]) -> str:
    """Writes a VRT's text. gdal.BuildVRT would skip a variable whose rows run from the south."""

    def rectangle(one: gdal.Dataset) -> str:
        return f'xOff="0" yOff="0" xSize="{one.RasterXSize}" ySize="{one.RasterYSize}"'

    bands = "".join(
        f'<VRTRasterBand dataType="{gdal.GetDataTypeName(one.GetRasterBand(1).DataType)}">'
        '<SimpleSource><SourceFilename relativeToVRT="0">'
        f"{escape(one.GetDescription(), quote=False)}</SourceFilename><SourceBand>1</SourceBand>"
        f"<SrcRect {rectangle(one)}/><DstRect {rectangle(finest)}/></SimpleSource></VRTRasterBand>"
        for one in variables
    )
    size = f'rasterXSize="{finest.RasterXSize}" rasterYSize="{finest.RasterYSize}"'
    return f"<VRTDataset {size}>{bands}</VRTDataset>"


def _describe(band: gdal.Band, name: str, variable: gdal.Dataset) -> None:
    own = variable.GetRasterBand(1)
    band.SetDescription(name)
    # Zarr's and HDF4's drivers give a variable's attributes to the dataset.
    band.SetMetadata({**variable.GetMetadata(), **own.GetMetadata()})
    band.SetUnitType(own.GetUnitType())
    band.SetScale(own.GetScale() or 1)
    band.SetOffset(own.GetOffset() or 0)
    if (nodata := own.GetNoDataValue()) is not None:
        band.SetNoDataValue(nodata)
