"""Opening a group's image files as one raster."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from html import escape
from typing import TypeVar

from osgeo import gdal

from ...core.progress import Progress
from ...core.settings import Layer
from ..alignment import stack
from ..bands import Band
from ..georeference import Georeference
from ..reader import Raster, layer_label, open_raster
from ..remote import is_remote, read_from, says_absent, side_by_side
from . import paths
from .metadata import ProductError, damaged, missing
from .product import StoredBand, StoredGroup, StoredTile

Value = TypeVar("Value")

# What vendors deliver. A VRT under an image's name could read any file.
_DRIVERS = ["GTiff", "JP2OpenJPEG", "JP2KAK", "JP2ECW", "JP2MrSID", "NITF", "ENVI"]


@dataclass(frozen=True)
class ImageFile:
    """Holds what an image file's header says. The metadata's sizes are wrong for a cut file."""

    path: str
    height: int
    width: int
    band_count: int
    data_type: str
    nodata: float | None
    georeference: Georeference

    @classmethod
    def inspect(cls, path: str) -> ImageFile:
        # Opening a remote file tells why it cannot be had.
        found = path if is_remote(path) and not paths.on_disk(path) else paths.existing(path)
        if not found:
            raise missing(path)

        def read() -> ImageFile:
            flags = gdal.OF_RASTER | gdal.OF_VERBOSE_ERROR
            dataset = gdal.OpenEx(found, flags, allowed_drivers=_DRIVERS)
            first = dataset.GetRasterBand(1)
            return cls(
                found,
                dataset.RasterYSize,
                dataset.RasterXSize,
                dataset.RasterCount,
                gdal.GetDataTypeName(first.DataType),
                first.GetNoDataValue(),
                Georeference.of(dataset),
            )

        def failure(cause: str) -> ProductError:
            return missing(path) if says_absent(cause) else damaged(path, cause)

        return read_from([found], read, failure)

    @property
    def is_converted(self) -> bool:
        """Tells floats, which have left the metadata's units, since vendors store integers."""
        return self.data_type.startswith("Float")


def open_group(
    group: StoredGroup, layer: Layer, parameter: str, progress: Progress, nodata: float | None
) -> Raster:
    """Opens the group's bands as one raster, under the name and with the settings of `layer`."""
    if group.pixels:
        gaps = [value for value in (group.nodata, nodata) if value is not None]
        pixels = group.pixels(group.bands, gaps)
        return Raster(
            layer.name,
            layer_label(parameter, layer.name),
            parameter,
            pixels.source,
            pixels.georeference,
            [stored.band for stored in group.bands],
            pixels.dtype,
            group.nodata,
            True,
            [],
        )
    # Band files are opened apart, so that threads can decode them side by side.
    apart = len({tuple(stored.tiles) for stored in group.bands}) == len(group.bands)
    parts = [[stored] for stored in group.bands] if apart else [group.bands]
    opening = partial(_open, layer=layer, parameter=parameter, progress=progress, nodata=nodata)
    return stack(each_group(opening, [replace(group, bands=part) for part in parts]), progress)


def each_group(work: Callable[[StoredGroup], Value], groups: Sequence[StoredGroup]) -> list[Value]:
    """Opens groups in turn or, if they are on a server, side by side."""
    files = [tile.path for group in groups for tile in group.bands[0].tiles]
    return side_by_side(work, groups) if any(map(is_remote, files)) else [*map(work, groups)]


def described(own: Band, stated: Band, *, converted: bool = False) -> Band:
    """Returns the band that the metadata states, with any scale and flags of its `own` file."""
    if converted or (own.scale, own.offset) != (1, 0):
        stated = replace(stated, scale=own.scale, offset=own.offset, unit=own.unit)
    if not (stated.name or stated.wavelength):
        stated = replace(stated, name=own.name, wavelength=own.wavelength, fwhm=own.fwhm)
    return replace(stated, bad=own.bad or stated.bad)


def with_nodata(layer: Layer, value: float | None, band_count: int) -> Layer:
    """Makes `value` a gap in the layer's first bands, unless the layer turns nodata off."""
    if value is None:
        return layer
    ranges = [(band, value, value) for band in range(band_count) if layer.use_file_nodata]
    return replace(layer, nodata=(*ranges, *layer.nodata))


def _open(
    group: StoredGroup, layer: Layer, parameter: str, progress: Progress, nodata: float | None
) -> Raster:
    count = len(group.bands)
    tiles = dict.fromkeys(tile for stored in group.bands for tile in stored.tiles)
    files = {tile: ImageFile.inspect(tile.path) for tile in tiles}
    for tile, file in files.items():
        listed = max(stored.number for stored in group.bands if tile in stored.tiles)
        if file.band_count < listed:
            raise damaged(tile.path, f"it has {file.band_count} of {listed} bands")
    first = files[min(files, key=lambda tile: (tile.row, tile.col))]
    numbers = [stored.number for stored in group.bands]
    whole_file = len(files) == 1 and numbers == list(range(1, first.band_count + 1))
    # The layer's band numbers are not the group's, so its ranges go to every band.
    ranges = {entry[1:] for entry in layer.nodata}
    layer = replace(
        layer,
        source=first.path if whole_file else _mosaic(group.bands, files),
        nodata=tuple((band, *bounds) for band in range(count) for bounds in ranges),
        open_options=(),
    )
    georeference = group.place(first.georeference)
    # A flag can have any value, so the user's own mark for gaps is not for it.
    is_image = group.bands[0].band.is_image
    raster = open_raster(
        with_nodata(layer if is_image else replace(layer, nodata=()), group.nodata, count),
        parameter,
        progress,
        nodata if is_image else None,
        zero_fill=is_image,
        georeference=replace(georeference, crs=layer.crs or georeference.crs),
        describe=lambda bands: [
            described(own, stored.band, converted=first.is_converted and not group.scales_floats)
            for own, stored in zip(bands, group.bands)
        ],
    )
    return replace(raster, files=[file.path for file in files.values()] + list(raster.files[1:]))


def _mosaic(bands: Sequence[StoredBand], files: dict[StoredTile, ImageFile]) -> str:
    """Writes the text of a VRT that joins the tiles, and puts their bands in order."""
    width = max(tile.col + file.width for tile, file in files.items())
    height = max(tile.row + file.height for tile, file in files.items())
    parts = []
    for number, stored in enumerate(bands, 1):
        first = files[stored.tiles[0]]
        parts.append(f'<VRTRasterBand dataType="{first.data_type}" band="{number}">')
        if first.nodata is not None:
            parts.append(f"<NoDataValue>{first.nodata!r}</NoDataValue>")
        for tile in stored.tiles:
            size = f'xSize="{files[tile].width}" ySize="{files[tile].height}"'
            path = escape(files[tile].path, quote=False)
            parts.append(
                f'<SimpleSource><SourceFilename relativeToVRT="0">{path}</SourceFilename>'
                f"<SourceBand>{stored.number}</SourceBand>"
                f'<SrcRect {size} xOff="0" yOff="0"/>'
                f'<DstRect {size} xOff="{tile.col}" yOff="{tile.row}"/></SimpleSource>'
            )
        parts.append("</VRTRasterBand>")
    return f'<VRTDataset rasterXSize="{width}" rasterYSize="{height}">{"".join(parts)}</VRTDataset>'
