"""Which bands the user means: by number, name or wavelength."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from ..core.errors import FusionError
from ..core.sensors import common_band, short_name
from ..files.bands import Band

_NUMBER = r"(\d+(?:\.\d+)?)"
_UNIT = r"\s*(nm|[uµμ]m)?"
_RANGE = re.compile(rf"{_NUMBER}{_UNIT}(?:\s*(?:[-\u2013:]|to|\.\.)\s*{_NUMBER}{_UNIT})?", re.I)
_NEAREST_WITHIN = 0.1  # of a wavelength that is given alone


class _UnknownBandError(Exception):
    """An item that means no band. Its arguments are the item and the reason."""


def selected(
    choice: str | Sequence[int | str],
    bands: Mapping[int, Band],
    usual: Sequence[int],
    parameter: str = "bands",
) -> list[int]:
    """Gives the keys of the chosen `bands`, in the order asked for.

    Args:
        choice: Items such as 3, "2-4", "B8A", "450-900 nm" or "2.2 um", or one text of them,
            parted by commas. Numbers count through `usual`, from 1.
        bands: All that can be written.
        usual: The keys of those that are written by default, in order.
        parameter: The keyword that gave `choice`.
    """
    items = re.split("[,;]", choice) if isinstance(choice, str) else map(str, choice)
    try:
        keys = [key for item in items if item.strip() for key in _item(item.strip(), bands, usual)]
    except _UnknownBandError as error:
        item, cause = error.args
        raise FusionError(
            f"`{parameter}` cannot include '{item}', as {cause}; give numbers from 1 to "
            f"{len(usual)}, names, or wavelengths such as 450-900 nm, with commas between.",
            parameter,
        ) from None
    return list(dict.fromkeys(keys)) or list(usual)


def _item(item: str, bands: Mapping[int, Band], usual: Sequence[int]) -> list[int]:
    if match := _RANGE.fullmatch(item):
        low, high = float(match[1]), float(match[3] or match[1])
        unit = (match[4] or match[2] or "").lower()
        if not unit and "." not in match[1] + (match[3] or "") and max(low, high) <= len(usual):
            if min(low, high) < 1:
                raise _UnknownBandError(item, "bands are counted from 1")
            step = 1 if high >= low else -1
            return [usual[number - 1] for number in range(int(low), int(high) + step, step)]
        in_micrometres = unit not in ("", "nm") or (not unit and "." in item and high < 20)
        factor = 1000 if in_micrometres else 1
        return _by_wavelength(item, sorted((low * factor, high * factor)), bands)
    words = item.split()
    for name_of in (str.casefold, short_name if len(words) == 1 else str.casefold):
        if keys := [key for key, band in bands.items() if name_of(band.name) == name_of(item)]:
            return keys
    centres = [band.wavelength or 0 for band in bands.values()]
    if (index := common_band(short_name(item), centres)) is not None:
        return [list(bands)[index]]
    if len(words) > 1:
        return [key for word in words for key in _item(word, bands, usual)]
    raise _UnknownBandError(item, "no band has that name")


def _by_wavelength(item: str, limits: Sequence[float], bands: Mapping[int, Band]) -> list[int]:
    low, high = limits
    known = {key: band.wavelength for key, band in bands.items() if band.wavelength}
    keys = [key for key, centre in known.items() if low <= centre <= high]
    if low == high and known:
        nearest = min(known, key=lambda key: abs(known[key] - low))
        keys = [nearest] if abs(known[nearest] - low) <= _NEAREST_WITHIN * low else []
    if not keys:
        cause = "no band has that number or wavelength" if known else "no wavelengths are known"
        raise _UnknownBandError(item, cause)
    return keys
