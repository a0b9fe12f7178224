"""Reads the user's own table of spectra."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.settings import PathLike
from .alignment import lower_label
from .reader import Raster
from .spectral import nanometres, wavelengths_of
from .tables import Table, numbers_bands, read_table

_PARAMETER = "endmember_file"
_LEEWAY = 15  # nm; about one band, by which a table may stop short of the layer's range
_MISSING = -1  # spectral libraries mark a deleted channel with a large negative value


@dataclass(frozen=True)
class Library:
    """Holds named spectra as (band, spectrum), for every band of a layer and never negative."""

    spectra: np.ndarray
    names: Sequence[str]


def read_library(path: PathLike, hsi: Raster, most: int) -> Library:
    """Reads a table with a column for each spectrum, and a row for each band or wavelength.

    Args:
        path: The table. One with a row for each spectrum is read too.
        hsi: The layer to whose bands the spectra are brought.
        most: How many spectra are allowed.
    """
    table = read_table(Path(path), _PARAMETER)
    if table.values.shape[1] > len(table.values):
        table = _with_headings_as_a_column(table.transposed())
    table = table.in_band_order()
    table = table.columns([i for i, name in enumerate(table.names) if not numbers_bands(name)])
    table, grid = _without_wavelengths(table.without_numbering())
    count = table.values.shape[1]
    if not 1 <= count <= most:
        raise table.refusal(f"has {count} spectra; give from 1 to {most}")
    values = np.where(table.values < _MISSING, np.nan, table.values)
    names = [name or f"endmember_{number}" for number, name in enumerate(table.names, 1)]
    centres = wavelengths_of(hsi)
    by_band = len(values) == len(hsi.bands)
    if grid is not None and centres is not None and not (by_band and np.allclose(grid, centres)):
        columns = [_resampled(table, n, grid, column, hsi) for n, column in zip(names, values.T)]
        values = np.stack(columns, axis=1)
    elif not by_band:
        raise table.refusal(
            f"has {len(values)} rows, but {lower_label(hsi)} has {len(hsi.bands)} bands; give a "
            "row for each band, or wavelengths for both"
        )
    for name, column in zip(names, values[hsi.usable].T):
        if not (column > 0).any():
            raise table.refusal(f"has no positive value for '{name}'; fill it in or remove it")
    # A table that this tool wrote has no values for the bands that it found to be bad.
    places = np.arange(len(values))
    filled = [
        np.interp(places, places[known], column[known])
        for column, known in zip(values.T, np.isfinite(values.T))
    ]
    return Library(np.maximum(np.stack(filled, axis=1), 0), names)


def _with_headings_as_a_column(table: Table) -> Table:
    """Turns row labels that are all numbers into a column of wavelengths."""
    if not all(re.fullmatch(r"\d+(\.\d+)?", label) for label in table.labels):
        return table
    values = np.column_stack([np.array(table.labels, float), table.values])
    return Table(table.path, table.parameter, values, ["wavelength", *table.names], table.labels)


def _without_wavelengths(table: Table) -> tuple[Table, np.ndarray | None]:
    """Splits a table into its spectra and, if a column is headed so, its wavelengths in nm."""
    named = [
        i for i, name in enumerate(table.names) if re.match(r"wave|wl\b|lambda|nm\b", name, re.I)
    ]
    spectra = table.columns([i for i in range(len(table.names)) if i not in named])
    if not named:
        return spectra, None
    grid = nanometres(table.values[:, named[0]])
    if grid is None:
        raise table.refusal("has wavelengths that are missing or out of range; give all in nm")
    return spectra, grid


def _resampled(
    table: Table, name: str, grid: np.ndarray, values: np.ndarray, hsi: Raster
) -> np.ndarray:
    """Averages one spectrum over the width of each of the layer's bands."""
    centres = np.array([band.wavelength for band in hsi.bands], float)
    known = np.flatnonzero(np.isfinite(values))
    known = known[np.argsort(grid[known])]
    low, high = centres[hsi.usable].min(), centres[hsi.usable].max()
    if not known.size or grid[known[0]] > low + _LEEWAY or grid[known[-1]] < high - _LEEWAY:
        raise table.refusal(
            f"does not cover {low:.0f} to {high:.0f} nm for '{name}', as {lower_label(hsi)} does; "
            "extend it, or flag the bands beyond it as bad"
        )
    widths = np.array([band.fwhm or 0 for band in hsi.bands])
    points = centres[:, None] + widths[:, None] * np.linspace(-0.5, 0.5, 11)
    return np.asarray(np.interp(points, grid[known], values[known]).mean(axis=1))
