"""Planning a fusion from a tool's layers: which bands guide, and which are written."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ..core.errors import FusionError
from ..core.progress import Progress
from ..core.redaction import display_name
from ..core.sensors import is_numbered
from ..core.settings import (
    PICTURE,
    FusionOptions,
    Layer,
    LayerLike,
    PathLike,
)
from ..core.sources import BandSubset
from ..files.alignment import stack
from ..files.bands import Role
from ..files.products import is_product
from ..files.reader import Raster
from ..files.spectral import with_wavelengths
from ..report.display import colour_bands
from .endmember_table import for_decomposition
from .grouping import FEWEST_UNDER_A_PAN, Group, GroupsError, grouped, naming
from .opening import open_each, open_layers, require_one_band
from .overruling import overruled
from .plan import Plan
from .request import Request, listed
from .selection import selected
from .steps import NO_IMAGE, plan_steps
from .surroundings import localised

_NARROWEST_PAN = 150  # nm; Landsat 8's is 170 wide, and no visible or near-infrared band is


class Opened(NamedTuple):
    """A request's layers, and their bands in groups. No setting of a method can change it."""

    rasters: Sequence[Raster]
    guides: Sequence[Raster]
    groups: Sequence[Group]


def plan(
    request: Request, progress: Progress, opened: Opened | None = None, *, whole_scene: bool = False
) -> Plan:
    """Opens the layers, unless they are `opened` already, and makes every quick refusal.

    A remote scene is opened only around the extent, unless the `whole_scene` is asked for.

    Example:
        >>> planned = plan(Request("any", ["ms.tif", "pan.tif"]), Progress())
        >>> [(step.label, step.method.name) for step in planned.steps]
        [('Bands 1-4', 'dccnp')]
    """
    request = request if opened or whole_scene else localised(request, progress)
    opened = opened or open_request(request, progress)
    if request.kind == "any":
        try:
            return _with_finest_guide(opened, request, progress)
        except FusionError as error:
            raise GroupsError(error, opened.groups) from error
    rasters, (guide,), groups = opened
    bands = [band for raster in rasters for band in raster.bands]
    written = _written(groups, range(len(bands)), request.options)
    planned = plan_steps(guide, 1, groups, [], written, [*rasters, guide], request, progress)
    return for_decomposition(planned, bands) if request.kind == "hyperspectral" else planned


def open_request(request: Request, progress: Progress) -> Opened:
    rasters, guides = open_rasters(request, progress)
    if request.kind != "any":
        return _grouped_under(guides[0], rasters, request, progress)
    told = overruled([*_prepared(rasters, request), *guides], request.options.roles)
    rasters, guides = told[: len(rasters)], told[len(rasters) :]
    return Opened(rasters, guides, grouped(rasters, guides, [*guides, *rasters][0], progress))


def open_rasters(request: Request, progress: Progress) -> tuple[list[Raster], list[Raster]]:
    """Opens the request's input, and its guide."""
    nodata, sensor = request.options.nodata, request.options.sensor
    named = str(request.options.bands or "")
    if request.kind == "pansharpening":
        guide = open_layers(request.guide, "pan", progress, nodata)
        rasters = open_each(request.input, "ms", progress, nodata, sensor=sensor, named=named)
        require_one_band(guide, sum(len(raster.bands) for raster in rasters))
        return rasters, [guide]
    if request.kind == "hyperspectral":
        rasters = open_each(request.input, "hsi", progress, nodata, named=named)
        return rasters, [open_layers(request.guide, "msi", progress, nodata, sensor=sensor)]
    given, whole = request.guide, request.is_one_layer
    guides = open_each(given, "guide", progress, nodata, sensor=sensor) if given else []
    # A preset describes a guide of several bands, as in `cnbtd`, and else both, as in `dccnp`.
    if sum(len(raster.bands) for raster in guides) > 1:
        sensor = "auto"
    rasters = open_each(
        request.input, "input", progress, nodata, sensor=sensor, named=named, whole=whole
    )
    return rasters, guides


def _with_finest_guide(opened: Opened, request: Request, progress: Progress) -> Plan:
    """Plans with the finest bands as the guide. All but the PAN and quality bands are written."""
    rasters, guides, groups = opened
    count = sum(len(raster.bands) for raster in rasters)
    images = [group for group in groups if group.is_image]
    own = [group for group in images if group.places[0] < count]
    if not own:
        raise rasters[0].refusal(NO_IMAGE)
    if guides and len(own) == len(images):
        raise guides[0].refusal(NO_IMAGE)
    candidates = [group for group in images if group.places[0] >= count] or own
    finest = [group for group in candidates if not group.is_coarser_than(candidates[0].size)]
    sharpest = next((group for group in finest if group.role is Role.PAN), finest[0])
    spectral = [group for group in own if group.role is not Role.PAN]
    if not guides and _passes_for_a_pan(sharpest, spectral):
        progress.warn(
            f"{naming(sharpest)}: taken for a PAN, and left out of the result; to keep it, call it "
            "spectral in `roles`."
        )
        spectral = [group for group in spectral if group is not sharpest]
        pan = replace(sharpest.raster, bands=[replace(sharpest.raster.bands[0], role=Role.PAN)])
        groups = [replace(group, raster=pan) if group is sharpest else group for group in groups]
        sharpest = replace(sharpest, raster=pan)
    own = spectral or own[:1]
    # A product's thermal bands have other units, and are written only on request.
    products = [layer for layer in listed(request.input) if is_product(_source(layer))]
    usual = [group for group in own if not (products and group.role is Role.THERMAL)]
    if not guides and all(group is sharpest for group in (own if request.options.bands else usual)):
        if products:
            _say_why_there_is_no_pan(products[0], progress)
        raise rasters[0].refusal(
            "has no band that is sharper than its others; add a sharper layer, such as a "
            "panchromatic band, to `input` or as `guide`, or say what the bands are in `roles`"
        )
    # The guide's own coarser bands are sharpened first, where they can then help.
    helpers = [
        group
        for group in images
        if group.places[0] >= count
        and group.role in (None, Role.SPECTRAL)
        and group.is_coarser_than(sharpest.size)
        and any(other.is_coarser_than(group.size) for other in own)
    ]
    maps = [group for group in groups if not group.is_image and group.places[0] < count]
    usual += [group for group in maps if group.role is Role.ANCILLARY]
    written = _written([*own, *maps], (p for g in usual for p in g.places), request.options)
    own += [group for group in maps if not set(group.places).isdisjoint(written)]
    if not request.options.bands and (flags := [g for g in maps if g.role is Role.QUALITY]):
        progress.warn(
            f"{naming(*flags)}: class or quality values, which are left out; to keep them, call "
            "them ancillary in `roles`."
        )
    given = [*rasters, *guides]
    guide, size = sharpest.raster, sharpest.size
    planned = plan_steps(guide, size, own, helpers, written, given, request, progress)
    return replace(planned, found=groups)


def _say_why_there_is_no_pan(product: LayerLike, progress: Progress) -> None:
    try:
        open_each(product, "pan", progress.muted())
    except FusionError as error:
        raise FusionError(str(error).replace("PAN layer", "input layer", 1), "input") from error


def _source(layer: LayerLike) -> PathLike:
    return layer.source if isinstance(layer, Layer) else layer


def _written(groups: Sequence[Group], usual: Iterable[int], options: FusionOptions) -> list[int]:
    """Gives the places of the output's bands. `usual` are those that it has by default."""
    bands = {p: band for group in groups for p, band in zip(group.places, group.raster.bands)}
    places = selected(options.bands or "", dict(sorted(bands.items())), sorted(usual))
    if options.data_type == PICTURE and not (options.bands and len(places) == 3):
        return [places[index] for index in colour_bands([bands[place] for place in places])]
    return places


def _passes_for_a_pan(sharpest: Group, groups: Sequence[Group]) -> bool:
    """Tells whether it is one unidentified band over a whole multispectral image."""
    band, *others = sharpest.raster.bands
    is_broad = not band.wavelength or (band.fwhm or 0) > _NARROWEST_PAN
    # Of the bands that go by a number, only Landsat's B8 is a PAN.
    may_be = not is_numbered(band.name) or bool(re.search(r"(?<![^\W_])B8$", band.name, re.I))
    under = sum(len(group.places) for group in groups if group is not sharpest)
    return not others and not band.role and is_broad and may_be and under >= FEWEST_UNDER_A_PAN


def _images_of(raster: Raster) -> Raster:
    images = [index for index, band in enumerate(raster.bands) if band.is_image]
    if not images:
        raise raster.refusal(NO_IMAGE)
    bands = [raster.bands[index] for index in images]
    return replace(raster, source=BandSubset(raster.source, images), bands=bands)


def _prepared(rasters: Sequence[Raster], request: Request) -> list[Raster]:
    """Adds the user's wavelengths, counted through all layers, and names lone bands by file."""
    bands = [
        replace(band, name=band.name or _file_name(raster) if rasters[1:] else band.name)
        for raster in rasters
        for band in raster.bands
    ]
    whole = with_wavelengths(replace(rasters[0], bands=bands), request.tables.wavelength_file)
    remaining = iter(whole.bands)
    return [replace(one, bands=list(islice(remaining, len(one.bands)))) for one in rasters]


def _file_name(raster: Raster) -> str:
    return Path(display_name(raster.files[0])).stem if len(raster.bands) == 1 else ""


def _grouped_under(
    guide: Raster, rasters: Sequence[Raster], request: Request, progress: Progress
) -> Opened:
    *rasters, guide = overruled([*_prepared(rasters, request), guide], request.options.roles)
    # A PAN layer is one because the user gave it as that, whatever it is called.
    guide = guide if guide.parameter == "pan" else _images_of(guide)
    if request.tables.response_file:
        # The table has a column for each band, so the bands stay together.
        whole = stack(rasters, progress)
        return Opened(rasters, [guide], [Group(whole, range(len(whole.bands)), 1)])
    return Opened(rasters, [guide], grouped(rasters, [], guide, progress))
