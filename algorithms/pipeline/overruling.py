"""The roles and resolutions that the user gives bands, over whatever was read or guessed."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ..core.errors import FusionError
from ..core.settings import MAX_RATIO
from ..files.alignment import lower_label
from ..files.bands import Band, Role
from ..files.reader import Raster
from .selection import selected

_ROLES = {"pan": Role.PAN, **{role.value: role for role in Role}}
_VALUE = re.compile(
    rf"(?P<role>{'|'.join(_ROLES)})?\s*(?:(?P<size>\d*\.?\d+)\s*(?P<unit>m|px))?", re.I
)


def overruled(
    rasters: Sequence[Raster], roles: str | Mapping[int | str, str] | None
) -> list[Raster]:
    """Gives the rasters' bands the roles and resolutions that the user states.

    Args:
        rasters: All the layers. Bands are counted through them, from 1.
        roles: A text such as "B5, B6=20 m, 11=ancillary", or a mapping with those entries. Of two
            entries that say the same kind of thing of one band, the later counts.
    """
    owners = [raster for raster in rasters for _ in raster.bands]
    bands = [band for raster in rasters for band in raster.bands]
    for choice, value in _entries(roles or ""):
        for place in selected(choice, dict(enumerate(bands)), range(len(bands)), "roles"):
            bands[place] = _as_told(bands[place], value, owners[place])
    remaining = iter(bands)
    return [replace(one, bands=[next(remaining) for _ in one.bands]) for one in rasters]


def _entries(roles: str | Mapping[int | str, str]) -> Iterator[tuple[str, str]]:
    if isinstance(roles, Mapping):
        roles = ";".join(f"{choice}={value}" for choice, value in roles.items())
    text = roles if isinstance(roles, str) else ";".join(roles)  # Processing can pass a list
    for entry in re.findall(r"[^=]*=[^,;]*|[^=]+", text.strip(" ,;")):
        choice, _, value = (part.strip(" ,;") for part in entry.partition("="))
        if not (choice and value):
            raise _refusal(entry.strip(" ,;"))
        yield choice, value


def _as_told(band: Band, value: str, raster: Raster) -> Band:
    told = _VALUE.fullmatch(value)
    if not told:
        raise _refusal(value)
    if told["role"]:
        band = replace(band, role=_ROLES[told["role"].lower()])
    if not told["size"]:
        return band
    metres, in_pixels = raster.pixel_metres, told["unit"].lower() == "px"
    if metres is None and not in_pixels:
        raise FusionError(
            f"`roles` cannot include '{value}', as {lower_label(raster)} has no CRS; give the size "
            "in its own pixels, such as 2 px.",
            "roles",
        )
    pixel = 1.0 if metres is None else math.sqrt(metres.prod())
    size = float(told["size"]) * (pixel if in_pixels else 1)
    if not 0 < size <= MAX_RATIO * pixel:
        raise FusionError(
            f"`roles` cannot include '{value}'; give a size of up to {MAX_RATIO} pixels of "
            f"{lower_label(raster)}.",
            "roles",
        )
    return replace(band, resolution=size)


def _refusal(text: str) -> FusionError:
    return FusionError(
        f"`roles` cannot include '{text}'; after the bands and =, give a role "
        f"({', '.join(role.value for role in Role)}), a size such as 20 m or 2 px, or both.",
        "roles",
    )
