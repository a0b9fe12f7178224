"""Wavelengths and spectral responses, from the user's tables, a preset or the layers' metadata."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..core.errors import FusionError
from ..core.sensors import SENSORS
from ..core.settings import PathLike
from ..measurement.response import band_windows
from .alignment import lower_label
from .naming import preset_bands
from .reader import Raster
from .tables import Table, numbers_bands, read_table

_RANGE = (200, 20_000)  # nm, from the ultraviolet to the thermal infrared
_NARROWEST_NM = 0.5  # a table whose widths are all below it gives them in micrometres
_TYPICAL_WIDTH = 0.1  # of its centre, for a multispectral band that states none
_LEAK = 0.05  # of a curve's peak; out-of-band response stays below it
_DISTINCT_SHARE = 0.9  # of a wavelength column's values; detectors that overlap repeat a few
# ENVI's "bad band list", or multiplier, marks the good bands with 1.
_ONE_IS_GOOD = re.compile(r"bbl|bad.?bands?.?(list|mult)|good|(?<!in)valid|(?<!un)us(e|able)", re.I)
_ONE_IS_BAD = re.compile(r"bad|invalid|unus|exclu|ignor|noisy|reject|drop|skip", re.I)
_BAD_WAVELENGTHS = (
    "has wavelengths that are missing or out of range; give all in nm (200 to 20,000) or all in "
    "micrometres (0.2 to 20)"
)


@dataclass(frozen=True)
class KnownResponse:
    """Holds a spectral response, and its `origin` for the log.

    `matrix` is (MSI band, HSI band), or None if it must be estimated.
    """

    matrix: np.ndarray | None
    origin: str
    names: Sequence[str] = ()


def nanometres(values: np.ndarray) -> np.ndarray | None:
    """Converts wavelengths that are all in nm or all in micrometres. Other values give None."""
    for factor in (1, 1000):
        if ((values * factor >= _RANGE[0]) & (values * factor <= _RANGE[1])).all():
            return np.round(values * factor, 6)
    return None


def with_wavelengths(raster: Raster, path: PathLike | None) -> Raster:
    """Gives the bands the wavelengths, and any FWHM and bad-band flags, of a table's rows."""
    if not path:
        return raster
    table, count = read_table(Path(path), "wavelength_file"), len(raster.bands)
    if len(table.values) != count and table.values.shape[1] == count:
        table = table.transposed()
    if len(table.values) != count:
        raise table.refusal(
            f"has {len(table.values)} rows, but {lower_label(raster)} has {count} bands; give one "
            "wavelength for each band"
        )
    table = table.in_band_order().without_numbering()
    roles: dict[str, np.ndarray] = {}
    for name, column in zip(table.names, table.values.T):
        if re.search("fwhm|width", name, re.I):
            roles["fwhm"] = column
        elif re.search("bbl|bad|good|valid", name, re.I) or _only_flags(column):
            roles["bad"] = roles.get("bad", False) | _bad_bands(table, name, column)
        elif not numbers_bands(name):
            narrow = "wavelength" in roles and column.max() < roles["wavelength"].min() / 2
            roles.setdefault("fwhm" if narrow else "wavelength", column)
    wavelengths = nanometres(roles.get("wavelength", np.zeros(1)))
    if wavelengths is None:
        raise table.refusal(_BAD_WAVELENGTHS)
    widths = roles.get("fwhm", np.full(count, np.nan))
    widths = np.round(widths * (1000 if (np.nan_to_num(widths) < _NARROWEST_NM).all() else 1), 6)
    bands = [
        replace(
            band,
            wavelength=float(centre),
            fwhm=float(width) if width > 0 else band.fwhm,
            bad=band.bad or bool(bad),
        )
        for band, centre, width, bad in zip(
            raster.bands, wavelengths, widths, roles.get("bad", [False] * count)
        )
    ]
    if not any(band.usable for band in bands):
        raise table.refusal("flags every band as bad; mark the good bands with 1")
    return replace(raster, bands=bands)


def _only_flags(column: np.ndarray) -> bool:
    return bool(np.isin(np.nan_to_num(column), (0, 1)).all())


def _bad_bands(table: Table, heading: str, flags: np.ndarray) -> np.ndarray:
    """Reads a column of flags, in which 1 may mean good or bad.

    A heading such as `bad_bands` is also given to ENVI's list, in which 1 is good. So a reading
    that is not ENVI's by name must leave most bands good.
    """
    plain = _only_flags(flags)
    if plain and _ONE_IS_GOOD.search(heading):
        return np.asarray(flags == 0)
    bad = flags == (1 if _ONE_IS_BAD.search(heading) else 0)
    if not plain or bad.mean() >= 0.5:
        column = f"a column '{heading[:40]}'" if heading else "a column of 0 and 1"
        raise table.refusal(
            f"has {column} that does not show which bands are bad; head it 'bbl', with 1 for a "
            "good band and 0 for a bad one"
        )
    return np.asarray(bad)


def wavelengths_of(raster: Raster) -> np.ndarray | None:
    centres = [band.wavelength for band in raster.bands]
    return np.array(centres) if all(centres) else None


def _needed_wavelengths(hsi: Raster, purpose: str) -> np.ndarray:
    wavelengths = wavelengths_of(hsi)
    if wavelengths is None:
        raise FusionError(
            f"{hsi.label} has no wavelengths, which {purpose} needs; give them in "
            "`wavelength_file`.",
            "wavelength_file",
        )
    return wavelengths


def _overlapping(
    matrix: np.ndarray, hsi: Raster, span: Sequence[float], what: str, parameter: str
) -> np.ndarray:
    if not matrix[:, hsi.usable].any():
        ours = _needed_wavelengths(hsi, what)[hsi.usable]
        raise FusionError(
            f"The wavelengths of {what} ({min(span):.0f} to {max(span):.0f} nm) do not overlap "
            "those of "
            f"{lower_label(hsi)}; they must reach into {ours.min():.0f} to {ours.max():.0f} nm.",
            parameter,
        )
    return matrix


def known_response(hsi: Raster, msi: Raster, path: PathLike | None, sensor: str) -> KnownResponse:
    if path:
        return table_response(path, hsi, msi)
    if sensor in SENSORS:
        return preset_response(sensor, hsi, msi)
    ours, theirs = wavelengths_of(hsi), wavelengths_of(msi)
    if ours is None or theirs is None:
        return KnownResponse(None, "estimated from the two images")
    widths = [band.fwhm or _TYPICAL_WIDTH * centre for band, centre in zip(msi.bands, theirs)]
    matrix = _overlapping(
        band_windows(list(theirs), widths, ours), hsi, list(theirs), lower_label(msi), "msi"
    )
    return KnownResponse(matrix, "the layers' wavelengths")


def preset_response(sensor: str, hsi: Raster, msi: Raster | None = None) -> KnownResponse:
    """Makes a preset's response for the MSI's bands or, without an MSI, for all but the PAN."""
    preset, what = SENSORS[sensor], f"the {SENSORS[sensor].title} preset"
    if msi:
        bands = [band for band in preset_bands(msi, sensor) if band]
    else:
        bands = [band for name, band in preset.bands.items() if name != "PAN"]
    centres = [band.centre for band in bands]
    matrix = band_windows(centres, [band.width for band in bands], _needed_wavelengths(hsi, what))
    return KnownResponse(
        _overlapping(matrix, hsi, centres, what, "sensor"), what, [band.name for band in bands]
    )


def table_response(path: PathLike, hsi: Raster, msi: Raster | None = None) -> KnownResponse:
    """Reads a response from curves (wavelengths, then a column for each band) or a matrix.

    Either may be transposed.
    """
    table, count = read_table(Path(path), "response_file"), len(hsi.bands)
    origin = f"the table '{table.path.name}'"
    named = [i for i, name in enumerate(table.names) if re.match(r"wave|wl\b|lambda", name, re.I)]
    if len(named) == 1:
        if nanometres(table.values[:, named[0]]) is None:
            raise table.refusal(_BAD_WAVELENGTHS)
        table = table.columns(sorted(range(len(table.names)), key=lambda i: i not in named))
    forms = [form.without_numbering() for form in (table, table.without_numbering().transposed())]
    for form in forms:
        grid = _wavelength_column(form)
        curves = (
            _matching(form.columns(range(1, form.values.shape[1])), msi)
            if grid is not None
            else None
        )
        if grid is not None and curves is not None:
            matrix = _sampled(grid, np.nan_to_num(curves.values), hsi, origin)
            centres = wavelengths_of(msi) if msi else None
            if centres is not None:
                # The layer's own wavelengths say which curve is whose, whatever the table's order.
                peaks = grid[np.nan_to_num(curves.values).argmax(axis=0)]
                matrix[np.argsort(centres)] = matrix[np.argsort(peaks, kind="stable")]
            return KnownResponse(matrix, origin, curves.names)
    for form in forms:
        ordered = form.in_band_order().without_numbering()
        weights = _matching(ordered, msi) if len(form.values) == count else None
        if weights is not None and _wavelength_column(ordered) is None:
            if np.isnan(weights.values).any() or not (weights.values > 0).any(axis=0).all():
                raise table.refusal(
                    "has an empty cell, or a band without any positive weight; fill it in"
                )
            return KnownResponse(np.maximum(weights.values.T, 0), origin, weights.names)
    bands = len(msi.bands) if msi else "N"
    raise table.refusal(
        f"has {len(table.values)} rows and {table.values.shape[1]} columns of numbers; give a "
        f"{bands} x {count} "
        f"matrix, or a column of wavelengths and {bands} columns of responses"
    )


def _wavelength_column(table: Table) -> np.ndarray | None:
    first = table.values[:, 0]
    distinct = len(np.unique(first)) > max(2, _DISTINCT_SHARE * len(first))
    return nanometres(first) if distinct and table.values.shape[1] > 1 else None


def _matching(table: Table, msi: Raster | None) -> Table | None:
    """Picks the columns for the MSI's bands by name, or else in order without a PAN's."""
    if msi is None:
        return table
    names = [name.casefold() for name in table.names]
    wanted = [band.name.casefold() for band in msi.bands]
    if all(name and names.count(name) == 1 for name in wanted):
        return table.columns([names.index(name) for name in wanted])
    pan = [index for index, name in enumerate(names) if "pan" in name]
    others = [index for index in range(len(names)) if index not in pan]
    choice = next((c for c in (range(len(names)), pan, others) if len(c) == len(wanted)), None)
    return None if choice is None else table.columns(choice)


def _sampled(grid: np.ndarray, curves: np.ndarray, hsi: Raster, origin: str) -> np.ndarray:
    """Averages the curves over each HSI band, as (curve, band)."""
    if wavelengths_of(hsi) is None and len(grid) == len(hsi.bands):
        return np.asarray(np.maximum(curves.T, 0))
    centres, order = _needed_wavelengths(hsi, origin), np.argsort(grid)
    spacing = float(np.median(np.diff(np.unique(centres)))) if np.ptp(centres) else 10.0
    points = centres[:, None] + spacing * np.linspace(-0.5, 0.5, 11)
    matrix = np.array(
        [np.interp(points, grid[order], curve[order], 0, 0).mean(axis=1) for curve in curves.T]
    )
    # A band that only leaks into the HSI's range is not covered by it.
    matrix[matrix.max(axis=1) < _LEAK * curves.max(axis=0)] = 0
    span = grid[(curves > _LEAK * curves.max(axis=0)).any(axis=1)]
    return _overlapping(
        np.maximum(matrix, 0), hsi, list(span if span.size else grid), origin, "response_file"
    )
