"""Finds layers that repeat one another's bands: parts of one product, two dates, or two tiles."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

from ..core.errors import FusionError
from ..core.grid import SAME_GRID_RATIO, Window
from ..core.progress import Progress
from ..core.redaction import display_name
from ..core.sensors import short_name
from .acquisition import DATE
from .alignment import align, lower_label
from .bands import Band, Role
from .products import paths
from .reader import Raster

_SAME_CENTRE = 0.02  # of a wavelength; the satellites of one mission differ by under 1%
_SAME_GROUND = 0.5  # of a layer; the band files of one scene share far more


def each_band_once(
    layers: Sequence[Sequence[Raster]], are_products: Sequence[bool], progress: Progress
) -> list[Raster]:
    """Lists the rasters of all the layers, without those that a product among them gives too.

    Either metadata file of a bundle opens all of it, and people often pick both.
    """
    giver: dict[tuple[str, str], int] = {}
    for number, rasters in enumerate(layers):
        for raster in rasters if are_products[number] else ():
            for key in product(raster.files, (band.name for band in raster.bands)):
                giver.setdefault(key, number)
    kept = []
    for number, rasters in enumerate(layers):
        for raster in rasters:
            file = paths.normalised(raster.files[0])
            if any(giver.get((file, band.name), number) == number for band in raster.bands):
                kept.append(raster)
            else:
                progress.log(f"{raster.label} is given twice with its product, and is read once.")
    return kept


def require_one_scene(rasters: Sequence[Raster], progress: Progress) -> None:
    """Refuses two rasters that have the same band at one pixel size, as two dates or tiles do."""
    seen: dict[object, list[tuple[int, Band]]] = {}
    compared = set()
    for number, raster in enumerate(rasters):
        for index, band in enumerate(raster.bands):
            # Landsat 7 has its thermal band twice, at two gains.
            if band.role in (Role.THERMAL, Role.QUALITY):
                continue
            earlier = seen.setdefault(_key(raster, index), [])
            for other, theirs in earlier:
                if other != number and (other, number) not in compared and _alike(band, theirs):
                    compared.add((other, number))
                    is_sure = bool(band.wavelength and theirs.wavelength)
                    _compare(rasters[other], raster, progress, is_sure=is_sure)
            earlier.append((number, band))


def _key(raster: Raster, index: int) -> object:
    """Identifies a band by its name without any date, or else by its place in its file."""
    count, name = len(raster.bands), raster.bands[index].name
    if not name and count == 1:
        name = paths.stem(display_name(raster.files[0]))
    return short_name(DATE.sub("", name)) or (index, count)


def _alike(first: Band, second: Band) -> bool:
    if not (first.wavelength and second.wavelength):
        return True
    # A spectrometer's neighbouring bands lie closer together than two satellites' versions of one.
    tolerance = _SAME_CENTRE if first.mtf and second.mtf else 0
    return abs(first.wavelength - second.wavelength) <= tolerance * first.wavelength


def _compare(first: Raster, second: Raster, progress: Progress, *, is_sure: bool) -> None:
    """Refuses two rasters with like bands if they are two scenes.

    Bands that are alike only in name need a second sign: another date, or other ground.
    """
    try:
        aligned, geometry = align(first, second, progress.muted())
    except FusionError:
        return  # stacking them says why
    if not 1 / SAME_GRID_RATIO < geometry.ratio < SAME_GRID_RATIO:
        return
    shared = geometry.fine_window(Window.whole(aligned.shape), first.shape).area
    smaller = min(Window.whole(raster.shape).area for raster in (first, second))
    ours, theirs = _date(first), _date(second)
    if ours and theirs and ours != theirs:
        raise second.refusal(
            f"is of {theirs}, and {lower_label(first)} has the same bands of {ours}; run each date "
            "on its own, or use the series tool"
        )
    if shared < _SAME_GROUND * smaller:
        raise second.refusal(
            f"is another tile than {lower_label(first)}, with the same bands; run each tile on its "
            "own, or use the series tool, which mosaics them"
        )
    if is_sure:
        raise second.refusal(
            f"repeats bands of {lower_label(first)}, as another date or tile would; give each band "
            "once, and run each scene on its own"
        )


def _date(raster: Raster) -> str:
    """Reads a raster's date from its metadata or its file's name. It may be empty."""
    for text in (raster.acquisition.get("acquisition_time", ""), display_name(raster.files[0])):
        if match := DATE.search(text):
            return "-".join(match.groups())
    return ""
