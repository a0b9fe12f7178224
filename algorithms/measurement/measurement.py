"""Measuring a pair: how the two images lie on one another, and how their sharpness differs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from ..core.displacement import Displacement
from ..core.grid import Window
from ..core.pair import Chip, Pair, Sample, trusted_count
from ..core.progress import Progress
from ..core.warping import Guide, Moved, Realigned, at_fine_positions
from .band_offsets import APPARENT, with_better_offsets
from .blur import Blur, measure_blur
from .cells import FEW, Cells
from .consensus import sample_of, without_disagreements
from .enlargement import ENLARGED_SIGMA, enlargement_blur, enlargement_factor, shrunk
from .locating import locate
from .motion import fine_band_spread, share_in_line
from .registration import register, richest
from .search import search
from .texture import are_alike, both_textured

MIN_PIXELS = 16  # coarse; no statistic can be taken from fewer

# The blurs that are tried, in coarse pixels. No real sensor is sharper than its pixel (0.29).
_SIGMAS = (0.25, 3.0)
_SAME_GRID_SIGMAS = (0.05, 8.0)
_WELL_SAMPLED = 0.8  # of the overlap; a second sample would show nothing new
_NEAR = 3.0  # coarse pixels; under so small a shift, the chips need not be read again
_ROUNDS = 5  # of guided resampling, at most
_SETTLED = 0.01  # coarse pixels

# A shift is ignored below its doubt, and counts in full from twice that. In coarse pixels:
_BIAS = 0.015  # what aligned training scenes seem shifted by
_LAG = 2.5  # times the fine bands' spread: Sentinel-2's take 1 s, and its last follows at 2.6 s
_LOOSE_DOUBT = 0.25  # where the images are too unlike for `register`
_MAX_MOTION = 4.0  # fine pixels; bands that lie further apart come from several cameras
_IN_LINE = 0.06  # displaced training scenes have up to 0.045, and an overcast one 0.08 to 0.12


class Outcome(Enum):
    """Whether two images were found on one another."""

    MATCHED = "they show the same ground"
    FEATURELESS = "one or both have nothing to match"
    MISMATCHED = "both have features, and these do not match"


@dataclass(frozen=True)
class Measurement:
    """What a pair shows about itself.

    Attributes:
        outcome: Unless it is MATCHED, there is no displacement.
        displacement: How far the coarse image lies from where its georeferencing places it.
        blur: The coarse image's blur, relative to the fine one.
        guide: Helps to resample the coarse image; None where a shift is all there is to correct.
        enlargement: How many times the coarse image had been enlarged before it was given. All
            else refers to that image reduced again, by `enlargement.shrunk`.
    """

    outcome: Outcome
    displacement: Displacement
    blur: Blur
    guide: Guide | None = None
    enlargement: int = 1


class TooFewPixelsError(Exception):
    """The images have under `MIN_PIXELS` valid coarse pixels in common; `args[0]` is how many."""


def measure_pair(
    pair: Pair, progress: Progress, *, find_ratio: bool = True, blur_is_known: bool = False
) -> tuple[Measurement, Sample]:
    """Measures a pair on a bounded sample of its whole overlap.

    That sample is returned too, with the coarse image moved onto the fine one.

    Args:
        pair: The images, placed by their georeferencing, with the sensor's nominal blur.
        progress: Is only asked whether to cancel.
        find_ratio: Whether to test if the coarse image was enlarged from larger pixels.
        blur_is_known: Whether the nominal blur is right, and is not to be measured.
    """
    for searched, samples in enumerate(_samples(pair, progress)):
        sigma = _same_grid_blur(pair, samples, progress) if find_ratio else 0.0
        if sigma < ENLARGED_SIGMA:
            found, sample = _measured(
                pair, samples, progress, searched=bool(searched), blur_is_known=blur_is_known
            )
            sigma = found.blur.sigma
        if find_ratio and sigma >= ENLARGED_SIGMA:
            factor = enlargement_factor(pair, samples, sigma)
            found, sample = measure_pair(
                shrunk(pair, factor), progress, find_ratio=False, blur_is_known=blur_is_known
            )
            return replace(found, enlargement=factor), sample
        if found.outcome is Outcome.MATCHED:
            break
    return found, sample


def _samples(pair: Pair, progress: Progress) -> Iterator[Sequence[Chip]]:
    """Yields an even sample, and then a searched one in case that missed an island at sea."""
    samples = pair.sample(progress)
    if trusted_count(samples) < MIN_PIXELS:
        raise TooFewPixelsError(trusted_count(samples))
    yield samples
    if sum(chip.coarse.valid.size for chip in samples) < _WELL_SAMPLED * pair.coarse_overlap.area:
        samples = pair.sample(progress, search=True)
        if trusted_count(samples) >= MIN_PIXELS:
            yield samples


def _same_grid_blur(pair: Pair, samples: Sequence[Chip], progress: Progress) -> float:
    """Gives the blur that an enlargement to the fine grid left, or 0."""
    if not pair.geometry.same_grid:
        return 0.0
    sigma = enlargement_blur(samples, progress)
    if sigma is None:
        moved = at_fine_positions(pair, Displacement(search(pair, samples, progress).shift))
        if moved.overlap.area and (chips := moved.sample(progress)):
            sigma = enlargement_blur(chips, progress)
    return sigma or 0.0


def _measured(
    pair: Pair, samples: Sequence[Chip], progress: Progress, *, searched: bool, blur_is_known: bool
) -> tuple[Measurement, Sample]:
    sigmas = _SAME_GRID_SIGMAS if pair.geometry.same_grid else _SIGMAS
    nominal = sigmas[0] if pair.geometry.same_grid else pair.geometry.sigma

    def blur_of(chips: Sequence[Chip]) -> Blur:
        if blur_is_known and not pair.geometry.same_grid:
            return Blur(nominal, 1)
        return measure_blur(chips, nominal, sigmas, progress)

    located = locate(pair, samples, progress)
    if located and located.offsets is not None and share_in_line(samples, located) > _IN_LINE:
        located = Displacement()
    motion = _motion(pair, samples, located, progress) if located else 0.0
    if located and located.largest < 2 * motion:
        located = Displacement(located.shift)
    lined_up = _lined_up(pair, samples, located, progress, searched=searched) if located else []
    if located and trusted_count(lined_up) >= MIN_PIXELS:
        outcome, samples = Outcome.MATCHED, lined_up
    else:
        outcome = (
            Outcome.MISMATCHED
            if both_textured(samples) and not are_alike(samples)
            else Outcome.FEATURELESS
        )
        located = Displacement()
    found, sample = (
        Measurement(outcome, located, Blur(nominal)),
        sample_of(samples, progress, searched=searched),
    )
    if outcome is Outcome.MISMATCHED:
        return _adjusted(found, sample, located)
    if not located.is_shift:
        return _resampled(pair, found, sample, blur_of, progress)
    if outcome is Outcome.MATCHED:
        fit = register(sample.inliers, progress, sigmas)
        # What the two estimates differ by is doubt too: many bands can fit stripes at any shift.
        rest = np.divide(fit.shift, pair.geometry.step) if fit else np.zeros(2)
        doubt = max(_BIAS, fit.error, math.hypot(*rest)) if fit else _LOOSE_DOUBT
        shift = _beyond_doubt(located.shifted(*rest), max(doubt, motion))
        found, sample = _adjusted(found, sample, shift)
    return _adjusted(replace(found, blur=blur_of(sample.inliers)), sample, found.displacement)


def _motion(
    pair: Pair, samples: Sequence[Chip], located: Displacement, progress: Progress
) -> float:
    """Tells how much of a displacement can be the motion of clouds or waves, in coarse pixels."""
    if located.largest < _BIAS:
        return 0.0
    return min(_LAG * fine_band_spread(samples, progress), _MAX_MOTION) / pair.geometry.ratio


def _lined_up(
    pair: Pair,
    samples: Sequence[Chip],
    displacement: Displacement,
    progress: Progress,
    *,
    searched: bool,
) -> Sequence[Chip]:
    if displacement.is_shift and max(map(abs, displacement.shift)) < _NEAR:
        return _shifted(samples, displacement.shift, pair.geometry.sigma)
    return at_fine_positions(pair, displacement).sample(progress, search=searched)


def _resampled(
    pair: Pair,
    found: Measurement,
    sample: Sample,
    blur_of: Callable[[Sequence[Chip]], Blur],
    progress: Progress,
) -> tuple[Measurement, Sample]:
    """Adds the blur and the guide. Offsets are measured again on bands that had that guide."""
    for _ in range(_ROUNDS):
        before = found
        found = replace(found, blur=blur_of(_at_coarse_positions(pair, found, sample, progress)))
        offsets = found.displacement.offsets
        # Smaller offsets are corrected only in part, on purpose.
        if found.guide and offsets is not None and np.hypot(*offsets.T).max() > 2 * APPARENT:
            cells = Cells.of(sample.inliers, Displacement()).thinned(2 * FEW)
            better = with_better_offsets(cells, found.displacement, progress)
            found, sample = _adjusted(found, sample, better)
        found, sample = _with_guide(pair, found, sample, progress)
        if offsets is None or found.displacement.offsets is None:
            break
        changes = (
            np.abs(found.displacement.offsets - offsets).max(),
            abs(found.blur.sigma - before.blur.sigma),
        )
        if before.guide and max(changes) < _SETTLED:
            break
    return found, _without_edges(pair, found, sample)


def _at_coarse_positions(
    pair: Pair, found: Measurement, sample: Sample, progress: Progress
) -> list[Chip]:
    """Reads chips for measuring the blur. The fine image is moved, as that adds no blur."""
    displacement = found.displacement
    geometry = replace(pair.geometry, sigma=found.blur.sigma)
    moved = Pair(Moved(pair.fine, geometry, displacement), pair.coarse, geometry)
    moved = at_fine_positions(moved, Displacement(offsets=displacement.offsets), found.guide)
    chips = []
    for chip in richest(sample.inliers):
        progress.check()
        row, col = np.subtract(chip.coarse_corner, displacement.padding).tolist()
        window = Window(row, col, *chip.coarse.shape).intersect(pair.coarse_overlap)
        if window.area:
            chips.append(moved.cut(geometry.fine_window(window, pair.fine.shape), window))
    chips = [chip for chip in chips if chip.trusted.any()] or list(sample.inliers)
    return without_disagreements(chips, progress) if sample.disagreement else chips


def _without_edges(pair: Pair, found: Measurement, sample: Sample) -> Sample:
    """Takes the edges out of the inliers, as resampling only guesses there."""
    coarse = at_fine_positions(pair, found.displacement).coarse
    if not isinstance(coarse, Realigned):
        return sample
    inner = [chip.with_gaps(coarse.at_an_edge(chip.coarse_window)) for chip in sample.inliers]
    if trusted_count(inner) < 0.5 * trusted_count(sample.inliers):
        return sample
    return replace(sample, inliers=[chip for chip in inner if chip.trusted.any()])


def _beyond_doubt(displacement: Displacement, doubt: float) -> Displacement:
    """Ignores a shift under its `doubt`, and fades it in up to twice that."""
    if not displacement.is_shift:
        return displacement
    share = min(max(math.hypot(*displacement.shift) / doubt - 1, 0), 1)
    return Displacement().shifted(*(share * value for value in displacement.shift))


def _shifted(chips: Sequence[Chip], shift: Iterable[float], sigma: float) -> list[Chip]:
    """Moves the chips' coarse images by `shift` coarse pixels, and sets their blur."""
    rows, cols = (value * step for value, step in zip(shift, chips[0].geometry.step))
    moved = (chip.adjusted((float(rows), float(cols)), sigma) for chip in chips)
    return [chip for chip in moved if chip.trusted.any()]


def _adjusted(
    found: Measurement, sample: Sample, displacement: Displacement
) -> tuple[Measurement, Sample]:
    """Takes a slightly different displacement, and gives the chips its shift and the blur."""
    change = np.subtract(displacement.shift, found.displacement.shift)
    if inliers := _shifted(sample.inliers, change, found.blur.sigma):
        chips = _shifted(sample.chips, change, found.blur.sigma)
        sample = replace(sample, chips=chips, inliers=inliers)
    return replace(found, displacement=displacement), sample


def _with_guide(
    pair: Pair, found: Measurement, sample: Sample, progress: Progress
) -> tuple[Measurement, Sample]:
    """Fits the guide to the chips, and reads their coarse pixels again through it."""
    found, sample = _adjusted(found, sample, found.displacement)
    guide = Guide.fit(sample.inliers)
    blurred = replace(pair, geometry=replace(pair.geometry, sigma=found.blur.sigma))
    coarse = at_fine_positions(blurred, found.displacement, guide).coarse
    pixels = {}
    for chip in sample.chips:
        progress.check()
        pixels[chip.corner] = coarse.read(chip.coarse_window).data
    return replace(found, guide=guide), sample.mapped(
        lambda chip: replace(chip, coarse=replace(chip.coarse, data=pixels[chip.corner]))
    )
