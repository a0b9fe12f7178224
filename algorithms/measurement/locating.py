"""Measuring a pair's displacement, from a wide search down to a field and the bands' offsets."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.displacement import Displacement
from ..core.grid import Window
from ..core.pair import Chip, Pair
from ..core.progress import Progress
from ..core.warping import at_fine_positions
from .band_offsets import with_offsets
from .cells import FEW, REACH, Cells, Match
from .field import FieldFit, fit_field, fit_shift
from .registration import band_runs, in_few_bands
from .search import search

# On training scenes, unrelated images reach a likeness of 0.3 and a distinctness of 1.
_CLEAR_LIKENESS = 0.5  # so good a match nearby needs no wide search
_MIN_DISTINCTNESS = 3.0
_FIELD_LIKENESS = 0.4  # a field can bend unrelated images to 0.35

# A field must remove this much of the misfit on held-out ground, relative to what it leaves, and
# be this large (coarse pixels). It counts in full from twice as much.
_MIN_GAIN = 0.1
_MIN_SIZE = 0.02
_CHANCE_GAIN = 50  # aligned training crops gain this, divided by the pixels that judge

_SOME_CELLS = 1600  # enough to tell whether there is a field
_STRONG_SHARE = 0.05  # of the cells; so little land in open water is still matched
_TRIAL_NODES = 16  # a side
_NODES = 56  # a side; a solve then takes 20 ms
_SURVEY_SIDE = 32  # coarse pixels
_SURVEY_PIXELS = 400_000  # coarse; about a second's work
_SURVEY_VALUES = 60_000_000
_MARGIN = 4  # coarse pixels that a chip's displacement can still change by


@dataclass(frozen=True)
class _Candidate:
    """A displacement that is right to about a pixel, the cells that show it, and how well."""

    displacement: Displacement
    cells: Cells
    match: Match


def locate(pair: Pair, samples: Sequence[Chip], progress: Progress) -> Displacement | None:
    """Measures the pair's displacement, or gives None if the images match nowhere.

    Its shift is good to a few hundredths of a pixel, which `registration.register` improves on.
    """
    windows = [chip.coarse_window for chip in samples]
    start = _start(samples, Displacement())
    if start is None or not _is_clear(start.match):
        far = search(pair, samples, progress)
        starts = [start, _start(list(_chips(pair, windows, far, progress)), far)]
        start = max(filter(None, starts), key=lambda start: start.match.likeness, default=None)
    if start is None:
        return None
    cells = level = start.cells
    displacement = _with_trial_field(cells, start.displacement, pair, progress)
    displacement = with_offsets(cells.thinned(FEW), displacement, progress)
    if displacement.offsets is not None:
        # Bands that lay apart blurred the field, and it their offsets, so both are measured again.
        pair = at_fine_positions(pair, Displacement(offsets=displacement.offsets))
        level = Cells.of(list(_chips(pair, windows, displacement, progress)), displacement)
        displacement = _with_trial_field(level, displacement, pair, progress)
    few = _in_runs(level.thinned(FEW))
    mixes = few.best_mixes(few.places(displacement))
    match = few.mixed(*mixes).matches(few.places(displacement))[0]
    if displacement.field and match.likeness < _FIELD_LIKENESS:
        displacement, match = start.displacement, start.match
    if max(match.distinctness, start.match.distinctness) < _MIN_DISTINCTNESS:
        return None
    if displacement.field:
        displacement = _with_surveyed_field(pair, displacement, mixes, progress)
    return displacement


def _start(chips: Sequence[Chip], displacement: Displacement) -> _Candidate | None:
    """Matches all cells, or else those with most contrast, as open water drowns a little land."""
    if not chips or not (cells := Cells.of(chips, displacement)).count:
        return None
    match = cells.match(displacement)
    if match.distinctness < _MIN_DISTINCTNESS and _STRONG_SHARE * cells.count >= 8:
        strong = cells.strongest(math.ceil(_STRONG_SHARE * cells.count), displacement)
        if (other := strong.match(displacement)).distinctness >= _MIN_DISTINCTNESS:
            cells, match = strong, other
    return _Candidate(displacement.shifted(*match.offset), cells, match)


def _is_clear(match: Match) -> bool:
    inside = np.abs(match.offset).max() < REACH
    return bool(
        inside and match.likeness > _CLEAR_LIKENESS and match.distinctness > _MIN_DISTINCTNESS
    )


def _in_runs(cells: Cells) -> Cells:
    return cells.mixed(band_runs(len(cells.coarse)))


def _with_trial_field(
    cells: Cells, start: Displacement, pair: Pair, progress: Progress
) -> Displacement:
    """Fits a field quickly, with few nodes and some cells, and keeps it if it is supported."""
    some = _in_runs(cells.thinned(_SOME_CELLS))
    few = some.thinned(FEW)
    start = fit_shift(few.mixed(*few.best_mixes(few.places(start))), start, progress)
    alike = some.mixed(*few.best_mixes(few.places(start)))
    fit = fit_field(alike, start, pair.coarse_overlap, _TRIAL_NODES, progress)
    if not _support(fit):
        return replace(start, field=None)
    return replace(fit.displacement, offsets=start.offsets)


def _with_surveyed_field(
    pair: Pair, start: Displacement, mixes: tuple[np.ndarray, np.ndarray], progress: Progress
) -> Displacement:
    """Fits the full field, from chips all over the scene."""
    chips = _chips(pair, _survey(pair), start, progress)
    few_bands = [replace(chip, coarse=in_few_bands(chip.coarse)) for chip in chips]
    if not few_bands or not (cells := Cells.of(few_bands, start)).count:
        return start
    fit = fit_field(cells.mixed(*mixes), start, pair.coarse_overlap, _NODES, progress)
    return replace(fit.displacement.with_field_times(_support(fit)), offsets=start.offsets)


def _support(fit: FieldFit) -> float:
    """Gives the share of a field that is used, from 0 to 1."""
    least_gain = _MIN_GAIN + _CHANCE_GAIN / (fit.pixels + 1)
    return float(np.clip(min(fit.gain / least_gain, fit.size / _MIN_SIZE) - 1, 0, 1))


def _survey(pair: Pair) -> list[Window]:
    """Spreads windows evenly over the coarse overlap, or tiles all of it if it is small."""
    area = pair.coarse_overlap
    values = pair.coarse.band_count + pair.fine.band_count * pair.geometry.ratio**2
    pixels = min(_SURVEY_PIXELS, _SURVEY_VALUES / values)
    if area.area <= pixels:
        return area.tiles(3 * _SURVEY_SIDE)
    stride = _SURVEY_SIDE * math.sqrt(area.area / pixels)
    rows, cols = (
        np.linspace(0, max(side - _SURVEY_SIDE, 0), math.ceil(side / stride)).astype(int).tolist()
        for side in area.shape
    )
    return [
        Window(area.row + row, area.col + col, _SURVEY_SIDE, _SURVEY_SIDE).intersect(area)
        for row in rows
        for col in cols
    ]


def _chips(
    pair: Pair, windows: Iterable[Window], displacement: Displacement, progress: Progress
) -> Iterator[Chip]:
    """Reads each coarse window, with the part of the fine image that it truly shows."""
    for window in windows:
        progress.check()
        corners = np.array(np.meshgrid(*((s.start, s.stop) for s in window.slices)), float)
        moved = np.rint(corners + displacement.at(*corners)).reshape(2, -1).astype(int)
        edges = [*(moved.min(axis=1) - _MARGIN).tolist(), *(moved.max(axis=1) + _MARGIN).tolist()]
        fine = pair.geometry.fine_window(Window.between(*edges), pair.fine.shape)
        if fine.area and (coarse := pair.coarse.read(window)).valid.any():
            yield pair.cut(fine, window, coarse)
