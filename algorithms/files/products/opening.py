"""Opening whatever a user gives: a product, a part of one, or a plain layer."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from ...core.errors import FusionError
from ...core.grid import Window
from ...core.progress import Progress, reading
from ...core.redaction import display_name
from ...core.sensors import short_name
from ...core.settings import Layer, LayerLike
from .. import urls
from ..bands import Band, Role
from ..clouds import clouds_among, flags_clouds
from ..georeference import Georeference
from ..naming import with_role
from ..reader import Raster, layer_label, open_raster
from ..remote import RemoteError, is_remote
from . import paths, stac
from .images import ImageFile, described, each_group, open_group, with_nodata
from .metadata import ProductError
from .planetary import with_token
from .product import Product, StoredGroup, StoredTile
from .vendors import VENDORS, Found, find_metadata, metadata_near

_TAKE_ALL = ("input", "guide")
_GUIDES = ("msi", "fine", "grid")
_SUBDATASET = re.compile(r"SENTINEL2_L(?:1C|2A):(?P<metadata>.+):(?P<metres>\d0)m:EPSG_\d+")


def open_any(
    layer: LayerLike,
    parameter: str,
    progress: Progress,
    nodata: float | None,
    *,
    as_spectrum: bool = False,
    mixed: bool = True,
    named: str = "",
    whole: bool = False,
) -> list[Raster]:
    """Opens a product's groups of bands, or a plain layer, which is yet to be `identified`.

    Args:
        layer: A product, or anything that GDAL opens.
        parameter: The keyword of the argument that gave the layer. It decides which of a
            product's bands are opened: "input" and "guide" take all; "pan" takes the PAN; "msi",
            "fine" and "grid" the reflective bands that are sharp enough to guide; and any other
            the reflective bands.
        progress: The run's callbacks.
        nodata: A further stored value that marks gaps.
        as_spectrum: Whether to cut the reflective groups into runs, so that the rasters' bands
            follow one another by wavelength, as an output should have them.
        mixed: Whether "input" and "guide" may take bands of several roles.
        named: A text in which a product's quality bands must be named, to be among the rasters.
        whole: Whether a band file on a server stands for all of its product.

    Returns:
        One raster for each group of bands that share a grid and a role.
    """
    if not isinstance(layer, Layer):
        layer = Layer(os.fspath(layer))
    paths.forget_if_changed(layer.source)
    try:
        with reading(progress):
            product = _product(layer, whole=whole)
        if product:
            role = parameter.removesuffix("_extra")
            groups = product.groups if mixed and role in _TAKE_ALL else _groups_for(role, product)
            groups = _as_spectrum(groups) if as_spectrum else groups
            words = re.findall(r"\w+", named.upper())
            groups = [*groups, *(g for g in product.quality if g.title.upper() in words)]
            rasters = _open_groups(product, groups, layer, parameter, progress, nodata)
        else:
            rasters = [_open_plain(layer, parameter, progress, nodata)]
    except ProductError as error:
        label = layer_label(parameter, layer.name or display_name(layer.source))
        raise FusionError(f"{label} {error}.", parameter) from None
    except RemoteError as error:
        error.parameter = parameter
        raise
    return [replace(raster, files=_with_archives(raster.files)) for raster in rasters]


def open_clouds(layer: Layer, progress: Progress) -> Raster | None:
    """Opens only the clouds of a product that flags them. `open_any` says what is wrong with it."""
    with suppress(ProductError), reading(progress):
        product = _product(layer, whole=True)
        return _clouds(product, layer, "input", progress) if product else None
    return None


def _with_archives(files: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([*files, *filter(None, map(paths.on_disk, files))]))


def _product(layer: Layer, *, whole: bool) -> Product | None:
    if isinstance(layer, stac.ListedItem):
        return stac.product_of(layer.item)
    found = find_metadata(layer.source)
    if whole and not found and is_remote(layer.source):
        found = metadata_near(_located(layer))[:1]
    return _only_product(found) if found else None


def _located(layer: Layer) -> str:
    return with_token(paths.normalised(layer.source))


def _only_product(found: Found) -> Product:
    vendor, metadata = found[0]
    product = vendor.read(metadata)
    for _, other in found[1:]:
        if other not in product.metadata:
            raise ProductError(
                f"holds several products, such as '{paths.name(metadata)}' and "
                f"'{paths.name(other)}'; choose the folder or the metadata file of one"
            )
    return product


def _open_groups(
    product: Product,
    groups: Sequence[StoredGroup],
    layer: Layer,
    parameter: str,
    progress: Progress,
    nodata: float | None,
) -> list[Raster]:
    label = layer_label(parameter, product.name)
    if product.unrecorded:
        progress.warn(
            f"{label} has no {', '.join(product.unrecorded)}, which its metadata lists as missing."
        )
    flags = _cloud_flags(product)

    def opened(group: StoredGroup) -> Raster | None:
        if group is flags and group not in groups:
            return _clouds(product, layer, parameter, progress)
        part = replace(layer, name=f"{product.name} ({group.title})")
        try:
            return open_group(group, part, parameter, progress, nodata)
        except (ProductError, RemoteError) as error:
            if group.role is not Role.THERMAL or not error.is_final:
                raise
            # Landsat's bands can be downloaded singly, and these are often left behind.
            cause = str(error).partition("; ")[0]
            joint = ":" * isinstance(error, RemoteError)
            progress.warn(f"{label}{joint} {cause}, so its thermal bands are left out.")
            return None

    rasters = each_group(opened, [*groups, *([flags] if flags and flags not in groups else [])])
    clouds = rasters.pop() if rasters[len(groups) :] else clouds_among([*filter(None, rasters)])
    return [
        replace(
            raster,
            files=[*product.files, *raster.files],
            acquisition=product.acquisition,
            clouds=clouds,
        )
        for raster in filter(None, rasters)
    ]


def _cloud_flags(product: Product) -> StoredGroup | None:
    return next((group for group in product.quality if flags_clouds(group.bands[0].band)), None)


def _clouds(product: Product, layer: Layer, parameter: str, progress: Progress) -> Raster | None:
    """Opens the product's flags of cloud, which a download of some of its bands may lack."""
    if not (group := _cloud_flags(product)):
        return None
    part = replace(layer, name=f"{product.name} ({group.title})")
    try:
        return clouds_among([open_group(group, part, parameter, progress.muted(), None)])
    except (ProductError, RemoteError) as error:
        if not error.is_final:
            raise
        if is_remote(path := group.bands[0].tiles[0].path) or paths.existing(path):
            progress.warn(
                f"{layer_label(parameter, part.name)} cannot be read, so clouds may enter the fit."
            )
        return None


def _groups_for(role: str, product: Product) -> list[StoredGroup]:
    if role == "pan":
        pans = [group for group in product.groups if group.role is Role.PAN]
        if not pans:
            raise ProductError(product.without_pan)
        return pans[:1]
    groups = [
        replace(group, bands=bands)
        for group in product.groups
        if group.role is Role.SPECTRAL
        if (bands := [stored for stored in group.bands if stored.guides or role not in _GUIDES])
    ]
    if not groups:
        raise ProductError("has no multispectral image; choose a product that has one")
    return groups


def _as_spectrum(groups: Sequence[StoredGroup]) -> list[StoredGroup]:
    """Cuts the reflective groups into runs that follow by wavelength. Other groups come last."""
    reflective = [group for group in groups if group.role is Role.SPECTRAL]
    if len(reflective) < 2:
        return list(groups)
    bands = [(index, stored) for index, group in enumerate(reflective) for stored in group.bands]
    bands.sort(key=lambda entry: entry[1].band.wavelength or 0)
    runs = [
        replace(reflective[index], bands=[stored for _, stored in run])
        for index, run in groupby(bands, key=lambda entry: entry[0])
    ]
    return [*runs, *(group for group in groups if group.role is not Role.SPECTRAL)]


def _open_plain(layer: Layer, parameter: str, progress: Progress, nodata: float | None) -> Raster:
    source = _located(layer)
    if source != paths.normalised(layer.source):
        layer = replace(layer, source=source)
    if subdataset := _subdataset(layer, parameter, progress, nodata):
        return subdataset
    try:
        part = _image_of_product(layer, parameter, progress, nodata)
    except ProductError as error:
        if not error.is_final:
            raise
        label = layer_label(parameter, layer.name or display_name(layer.source))
        cause = str(error).partition("; ")[0]
        progress.warn(
            f"{label} is read without the scale and nodata of its product, which {cause}."
        )
        part = None
    try:
        return part or open_raster(
            layer, parameter, progress, nodata, describe=lambda bands: list(map(with_role, bands))
        )
    except FusionError:
        if is_remote(source) or not paths.is_container(source):
            raise
        titles = ", ".join(vendor.title for vendor in VENDORS)
        raise ProductError(
            f"is incomplete, or holds no product that can be read ({titles}); unpack any archive "
            "in it, or choose its image files"
        ) from None


def _subdataset(
    layer: Layer, parameter: str, progress: Progress, nodata: float | None
) -> Raster | None:
    """Opens one of GDAL's Sentinel-2 subdatasets, with the offset and nodata that it lacks."""
    match = _SUBDATASET.fullmatch(layer.source)
    found = find_metadata(match["metadata"]) if match else []
    if not match or not found:
        return None
    product = _only_product(found)
    title = f"{match['metres']} m"
    bands = [stored for group in product.groups if group.title == title for stored in group.bands]
    for stored in bands:
        # GDAL reads a missing file as zeros.
        ImageFile.inspect(stored.tiles[0].path)
    stated = {short_name(stored.band.name): stored.band for stored in bands}

    def describe(own: Band) -> Band:
        own = replace(own, name=own.name.partition(",")[0])
        key = short_name(own.name)
        return described(own, stated[key]) if key in stated else with_role(own)

    raster = open_raster(
        with_nodata(replace(layer, name=layer.name or f"{product.name} ({title})"), 0, len(bands)),
        parameter,
        progress,
        nodata,
        describe=lambda found: list(map(describe, found)),
    )
    files, clouds = [*raster.files, *product.files], _clouds(product, layer, parameter, progress)
    return replace(raster, acquisition=product.acquisition, files=files, clouds=clouds)


def _image_of_product(
    layer: Layer, parameter: str, progress: Progress, nodata: float | None
) -> Raster | None:
    """Opens one image file of a product, with what the metadata beside it says of its bands."""
    source = _located(layer)
    near = metadata_near(source)
    if not near:
        return None
    vendor, metadata = near[0]
    product = vendor.read(metadata)
    held = [
        (group, stored)
        for group in (*product.groups, *product.copies)
        for stored in group.bands
        if any(_is_same(tile.path, source) for tile in stored.tiles)
    ]
    if not held:
        return None
    tile = next(tile for tile in held[0][1].tiles if _is_same(tile.path, source))
    if urls.has_no_sidecars(tile.path):
        source = urls.without_sidecars(source)
        layer = replace(layer, source=source)
    file, group = ImageFile.inspect(source), held[0][0]
    if file.band_count != len(held):
        return None
    stated = [stored.band for _, stored in sorted(held, key=lambda entry: entry[1].number)]
    raster = open_raster(
        layer if file.is_converted else with_nodata(layer, group.nodata, len(stated)),
        parameter,
        progress,
        nodata,
        describe=lambda bands: [
            described(own, band, converted=file.is_converted) for own, band in zip(bands, stated)
        ],
    )
    return replace(
        raster,
        georeference=_with_rpcs(raster, group, tile),
        acquisition=product.acquisition,
        files=[*raster.files, metadata],
        clouds=_clouds(product, layer, parameter, progress),
    )


def _is_same(first: str, second: str) -> bool:
    """Compares two files in any case, and two addresses without their signatures."""
    ours, theirs = (urls.path_of(path) or path for path in (first, second))
    return ours.casefold() == theirs.casefold()


def _with_rpcs(raster: Raster, group: StoredGroup, tile: StoredTile) -> Georeference:
    """Gives a raw tile its product's RPCs, unless the file is placed already."""
    own = raster.georeference
    if own.crs or own.rpc:
        return own
    placed = group.place(Georeference())
    if placed.transform or not placed.rpc:
        return own
    return placed.of_window(Window(tile.row, tile.col, *raster.shape))
