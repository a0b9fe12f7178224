"""STAC 1.0 and 1.1 items, with what the catalogues leave unsaid of Sentinel-2 and Landsat."""

from __future__ import annotations

import json
import math
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from ...core.progress import reader_progress
from ...core.sensors import (
    SENSORS,
    SensorPreset,
    is_common_name,
    is_numbered,
    marked_sensor,
    short_name,
)
from ...core.settings import Layer
from .. import urls
from ..acquisition import acquisition
from ..bands import Band, Role
from ..catalogue import Item, Json, items_at
from ..naming import quality_name, sensor_band, with_role
from ..opening import MAX_BANDS
from . import landsat, paths, planetary
from .images import ImageFile
from .metadata import ProductError
from .product import Product, StoredBand, StoredGroup, StoredTile
from .vendors import STACIT

_IMAGE_TYPE = re.compile(r"image/(tiff|jp2|vnd\.stac\.geotiff|x\.geotiff)")
_IMAGE_NAME = re.compile(r"\.(tiff?|jp2)($|\?)", re.I)
_PICTURE = re.compile(r"visual.*|tci(_\d+m)?|preview|thumbnail|overview", re.I)
_RESAMPLED = {"sampling:upsampled", "sampling:downsampled"}
_POOR_GUIDES = {"sentinel2": ("B1", "B9", "B10"), "landsat8": ("B9",), "landsat9": ("B9",)}
_OFFSET_BASELINE = 4  # from which Sentinel-2's counts are raised by 1,000
_LANDSAT_LEVEL_2 = {Role.SPECTRAL: (2.75e-5, -0.2, ""), Role.THERMAL: (0.00341802, 149.0, "K")}
_NANOMETRES_FROM = 100  # the standard says micrometres, which some catalogues overlook


@dataclass(frozen=True)
class ListedItem(Layer):
    """An item that a search gave, as a layer. It is packed, since a series holds thousands."""

    packed: bytes = b""

    @classmethod
    def of(cls, item: Item) -> ListedItem:
        packed = zlib.compress(json.dumps([item.content, item.origin, item.is_listed]).encode())
        return cls("item.json", name_of(item), packed=packed)

    @property
    def item(self) -> Item:
        return Item(*json.loads(zlib.decompress(self.packed)))


def read(path: str) -> Product:
    """Reads an item's file or address, or GDAL's `STACIT:` form of one."""
    wrapped = STACIT.fullmatch(path)
    items = list(islice(items_at(wrapped["path"] if wrapped else path, reader_progress()), 2))
    if len(items) != 1:
        raise ProductError(
            "holds several STAC items; give it to the series tool, or choose one item"
            if items
            else "holds no STAC item; widen the search"
        )
    asset = re.search(r"asset=([^,]+)", wrapped["filters"] or "") if wrapped else None
    return product_of(items[0], asset[1] if asset else "")


def name_of(item: Item) -> str:
    return acquisition(name=item.content.get("id")).get("name", paths.stem(item.origin))


def time_of(item: Item) -> str:
    properties = item.content["properties"]
    return str(properties.get("datetime") or properties.get("start_datetime") or "")


def product_of(item: Item, only: str = "") -> Product:
    """Describes an item, or `only` one of its assets. Each asset is a group of its own."""
    properties = item.content["properties"]
    try:
        groups, quality = _groups(item, only)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ProductError(
            f"is a STAC item that breaks the standard ({error}); mend it, or give its images"
        ) from None
    if not groups:
        raise ProductError("has no GeoTIFF or JPEG 2000 image among its assets; choose another")
    return Product(
        name_of(item),
        [item.origin],
        acquisition(
            acquisition_time=time_of(item),
            platform=properties.get("platform"),
            product_id=name_of(item),
            sun_azimuth=properties.get("view:sun_azimuth"),
            sun_elevation=properties.get("view:sun_elevation"),
        ),
        groups,
        quality=quality,
    )


def _groups(item: Item, only: str) -> tuple[list[StoredGroup], list[StoredGroup]]:
    """Gives the groups of images, and those of flags and angles."""
    properties = item.content["properties"]
    sensor = marked_sensor(str(properties.get("platform"))) or marked_sensor(name_of(item))
    sensor = None if "mss" in str(properties.get("instruments")).lower() else sensor
    assets = {key: one for key, one in _images(item) if only in ("", key)}
    is_described = any("wavelength" in json.dumps(one) for one in assets.values())
    groups: dict[str, StoredGroup] = {}
    for key, asset in assets.items():
        tiles = (StoredTile(urls.without_sidecars(planetary.signed(item, asset["href"]))),)
        name = _name_without_bands(key, asset)
        entries = _entries(asset, properties)
        if not (entries or name or is_described):
            entries = [{}] * ImageFile.inspect(tiles[0].path).band_count
        bands = [
            _band(
                entry, name or key * (len(entries) < 2), sensor, is_extra=is_described and not name
            )
            for entry in entries or [_flattened(asset)]
        ]
        for role in dict.fromkeys(band.role for band in bands):
            stored = [
                StoredBand(band, tiles, number, guides=not _is_poor_guide(band, sensor))
                for number, band in enumerate(bands, 1)
                if band.role is role
            ]
            title = stored[0].band.name if len(stored) == 1 else f"{key}, {role and role.value}"
            nodata = _number((entries or [_flattened(asset)])[0].get("nodata"))
            is_filled_with_0 = sensor and stored[0].band.is_image and nodata is None
            is_scaled = any((band.scale, band.offset) != (1, 0) for band in bands)
            group = StoredGroup(title, stored, 0 if is_filled_with_0 else nodata)
            groups.setdefault(title, replace(group, scales_floats=is_scaled))
    images = [group for group in groups.values() if group.bands[0].band.is_image]
    others = [group for group in groups.values() if not group.bands[0].band.is_image]
    return _calibrated(images, item, sensor), others


def _images(item: Item) -> Iterator[tuple[str, Json]]:
    """Yields the assets that hold measurements. Of several copies of a band, the best is first."""

    def rank(pair: tuple[str, Json]) -> tuple[bool, bool, float]:
        asset = pair[1]
        is_resampled = not _RESAMPLED.isdisjoint(asset.get("roles") or ())
        return is_resampled, "jp2" in asset.get("type", ""), _number(asset.get("gsd")) or 0

    if len(assets := item.content["assets"]) > MAX_BANDS:
        raise ValueError(f"it has {len(assets):,} assets")
    for key, asset in sorted(assets.items(), key=rank):
        kind = asset.get("type")
        is_image = _IMAGE_TYPE.match(kind) if kind else _IMAGE_NAME.search(asset["href"])
        if is_image and not any(map(_PICTURE.fullmatch, [key, *(asset.get("roles") or ())])):
            yield key, asset


def _name_without_bands(key: str, asset: Json) -> str:
    """Names an asset by its key or its file, if those say which band it is."""
    stem = paths.stem(asset["href"].partition("?")[0])
    if quality := quality_name(stem) or quality_name(key):
        return quality
    return key if is_numbered(key) or is_common_name(key) or with_role(Band(key)).role else ""


def _flattened(fields: Json) -> dict[str, Any]:
    """Drops the prefixes that STAC 1.1 gives to a band's fields."""
    return {re.sub("^(eo|raster):", "", key): value for key, value in fields.items()}


def _entries(asset: Json, properties: Json) -> list[Json]:
    """Gives each band's fields, with those that it inherits from its asset and its item."""
    lists = [asset.get(key) or [] for key in ("bands", "eo:bands", "raster:bands")]
    if (count := max(map(len, lists))) > MAX_BANDS:
        raise ValueError(f"an asset has {count:,} bands")
    shared = {**_flattened(properties), **_flattened(asset)}
    shared = {key: shared[key] for key in ("scale", "offset", "nodata", "unit") if key in shared}
    entries = [dict(shared) for _ in range(count)]
    for listed in lists:
        for entry, fields in zip(entries, listed):
            entry.update(_flattened(fields))
    return list(entries)


def _number(value: Any) -> float | None:
    return None if value is None or not math.isfinite(float(value)) else float(value)


def _band(entry: Json, name: str, sensor: SensorPreset | None, *, is_extra: bool) -> Band:
    """Describes a band. If it `is_extra`, it is an image only if it has a place in the spectrum."""
    centre, width = (_number(entry.get(f)) for f in ("center_wavelength", "full_width_half_max"))
    if quality_name(name):
        band = Band(name, role=Role.QUALITY)
    else:
        common = entry.get("common_name") or ""
        name = acquisition(name=entry.get("name") or common or name).get("name", "")
        preset = sensor and (sensor.named(name) or sensor.named(common))
        if preset:
            name = short_name(name).upper() if is_numbered(name) else preset.name
        band = sensor_band(sensor, name)
        # The presets' figures are finer than the catalogues', and some of theirs are wrong.
        if centre and not preset:
            unit = 1 if centre > _NANOMETRES_FROM else 1000
            band = replace(band, wavelength=centre * unit, fwhm=width and width * unit, role=None)
            band = replace(band, role=with_role(band).role or with_role(Band(common)).role)
        role = band.role or Role.SPECTRAL
        band = replace(band, role=Role.ANCILLARY if is_extra and not band.wavelength else role)
    unit_name = str(entry.get("unit") or "")[:40] if band.is_image else ""
    return replace(
        band,
        scale=_number(entry.get("scale")) or 1.0,
        offset=_number(entry.get("offset")) or 0.0,
        unit="K" if unit_name == "kelvin" else unit_name,
    )


def _is_poor_guide(band: Band, sensor: SensorPreset | None) -> bool:
    return any(sensor is SENSORS[key] and band.name in names for key, names in _POOR_GUIDES.items())


def _calibrated(
    groups: list[StoredGroup], item: Item, sensor: SensorPreset | None
) -> list[StoredGroup]:
    """Gives Sentinel-2's and Landsat's bands the scale and offset that their item omits."""
    properties, name = item.content["properties"], name_of(item)
    is_stated = all(stored.band.scale != 1 for group in groups for stored in group.bands)
    level = re.match(r"L[COTEM]0\d_L([12])", name)
    from_mtl = _mtl_bands(item) if level and level[1] == "1" and not is_stated else {}

    def calibrated(band: Band) -> Band:
        if sensor is SENSORS["sentinel2"]:
            # Earth Search took the offset out of these files, and still states it.
            if properties.get("earthsearch:boa_offset_applied"):
                return replace(band, scale=1e-4, offset=0.0)
            if band.scale == 1 and (baseline := _baseline(item)):
                return replace(band, scale=1e-4, offset=-0.1 * (baseline >= _OFFSET_BASELINE))
        elif band.scale == 1 and level and level[1] == "2" and band.role in _LANDSAT_LEVEL_2:
            scale, offset, unit = _LANDSAT_LEVEL_2[band.role]
            return replace(band, scale=scale, offset=offset, unit=unit)
        return from_mtl.get(band.name, band)

    return [
        replace(group, bands=[replace(one, band=calibrated(one.band)) for one in group.bands])
        for group in groups
    ]


def _baseline(item: Item) -> float:
    properties = item.content["properties"]
    named = re.search(r"_N(\d{4})_", f"{name_of(item)} {properties.get('s2:product_uri')}")
    return float(properties.get("s2:processing_baseline") or (int(named[1]) / 100 if named else 0))


def _mtl_bands(item: Item) -> dict[str, Band]:
    """Reads Level 1's factors, which differ from scene to scene."""
    for key, asset in item.content["assets"].items():
        if key.lower() in ("mtl.txt", "mtl.xml"):
            product = landsat.read(planetary.signed(item, asset["href"]))
            return {one.band.name: one.band for group in product.groups for one in group.bands}
    return {}
