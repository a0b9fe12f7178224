"""Limiting a request to an area and the ground around it, so that little else is downloaded."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from ..core.grid import Window
from ..core.progress import Progress
from ..core.settings import NO_PIXELS, Area, FusionOptions, Layer
from ..files.alignment import align
from ..files.masking import Mask
from ..files.reader import Raster
from ..files.remote import is_remote
from .opening import open_each
from .request import Request, listed, with_layers

# In the finest pixels. A fit on so much ground scores as one on the whole scene does.
_SIDE = 512
_LEAST_SIDE = 480
_MARGIN = 64
# In the coarsest pixels.
_LEAST_COARSE_SIDE = 64
_LEAST_MARGIN = 2

_PARAMETERS = {
    "any": ("input", "guide"),
    "pansharpening": ("ms", "pan"),
    "hyperspectral": ("hsi", "msi"),
}


def within(request: Request, area: Area | None) -> Request:
    """Gives the request for layers that are read only in an area."""
    return with_layers(request, lambda layer: replace(layer, within=area))


def headers(request: Request, progress: Progress) -> list[Raster]:
    """Opens the request's layers without their pixels, the guide's first."""
    request, (coarse, fine) = within(request, NO_PIXELS), _PARAMETERS[request.kind]
    given = [(request.guide, fine), (request.input, coarse)]
    return [
        raster
        for layers, parameter in given
        if layers
        for raster in open_each(layers, parameter, progress.muted(), whole=request.is_one_layer)
    ]


def are_remote(rasters: Sequence[Raster]) -> bool:
    return any(is_remote(file) for raster in rasters for file in raster.files)


def finest(rasters: Sequence[Raster]) -> tuple[Raster, float]:
    """Gives the image with the smallest pixels, and how many times as large the largest are."""
    images = [one for one in rasters if any(band.is_image for band in one.bands)] or rasters
    ratios = [round(align(images[0], one, Progress().muted())[1].ratio, 3) for one in images]
    return images[ratios.index(min(ratios))], max(ratios) / min(ratios)


def localised(request: Request, progress: Progress) -> Request:
    """Limits a request for a part of a remote scene. Any other is measured on all of its scene."""
    options, first = request.options, listed(request.input)[:1]
    is_limited = any(isinstance(layer, Layer) and layer.within for layer in first)
    if is_limited or not (first and (options.extent or options.mask)):
        return request
    rasters = headers(request, progress)
    fine, ratio = finest(rasters) if are_remote(rasters) else (None, 1)
    if not (fine and fine.georeference.transform):
        return request
    window = _wanted(options, fine)
    if isinstance(options.extent, Window):
        extent = fine.georeference.area_of(options.extent)
        request = replace(request, options=replace(options, extent=extent))
    return within(request, surroundings(window, fine, ratio))


def _wanted(options: FusionOptions, fine: Raster) -> Window:
    window = Window.whole(fine.shape)
    if options.extent:
        window = window.intersect(fine.georeference.window_of(options.extent, fine.shape))
    if options.mask:
        window = window.intersect(Mask(options.mask, fine.georeference, fine.shape).window)
    return window


def surroundings(window: Window, fine: Raster, ratio: float) -> Area:
    """Grows a window of the finest raster into enough ground to measure on.

    A file is fetched in whole blocks, so the ground comes from those that the window needs anyway.
    """
    least = max(_LEAST_SIDE, math.ceil(_LEAST_COARSE_SIDE * ratio))
    needed = window.padded(math.ceil(_LEAST_MARGIN * ratio), fine.shape)
    (top, bottom), (left, right) = (
        _grown(span, block, length, least)
        for span, block, length in zip(needed.slices, fine.block, fine.shape)
    )
    return fine.georeference.area_of(Window.between(top, left, bottom, right))


def _grown(span: slice, block: int, length: int, least: int) -> tuple[int, int]:
    start, stop = min(span.start, length - 1), min(span.stop, length)
    first, last = start // block * block, min(-(-stop // block) * block, length)
    while last - first < min(least, length):
        if first > 0 and (start - first < last - stop or last == length):
            first -= block
        else:
            last = min(last + block, length)
    size = max(_SIDE, least, stop - start + 2 * _MARGIN)
    begin = max(min((start + stop - size) // 2, last - size), first)
    return begin, min(begin + size, last)
