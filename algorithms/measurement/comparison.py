"""Finding where the two images of a pair show different things, pixel by pixel.

The fine image is reduced to the coarse grid, and compared with what its spectral response makes of
the coarse one. A smooth ratio between the two is a difference in lighting, which can be undone.
What is left, where it is far more than is usual for the pair, is a cloud, a shadow or a change.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import ndimage

from ..core.image import Image, mix_bands, per_band
from ..core.pair import Chip, trusted_count
from ..core.resample import high_pass, smooth
from ..estimation.sampling import gathered, masked_detail
from .response import Response

REACH = 10  # coarse pixels that a comparison depends on, to each side

_ROUNDS = 6
_SETTLED = 0.01  # of the sample; when less changes sides in a round, the fit is final
_SETTLED_LIGHT = 0.002
_LEAST_AGREEING = 0.3  # of the sample; fewer inliers put the fit itself in doubt
_USUAL_TEXTURE = (0.25, 0.75)  # quantiles
_DETAIL_SIGMA = 1.0  # coarse pixels
_LIGHT_SIGMA = 2.0  # coarse pixels
_LIGHT_PRIOR = 0.005  # of a band's mean square; holds the light at 1 over dark or doubtful ground
_LIGHT_LIMITS = (0.5, 2.0)
_HARMLESS = 0.01  # of a pixel's level; no two sensors are calibrated more closely
# The median squared difference in detail, over the contrast, that halves a band's weight.
_INEXACT = 0.08
_INEXACT_OVER_BEST = 30  # noise alone sets the bands of one sensor less far apart
_FULL_SLOPE = 0.8  # noise in the estimated light lowers a true slope of 1 to this
_FAINT_LIGHT = 0.015  # a deviation of the light; less does no harm, and may be the ground's colours
_NEGLIGIBLE = 0.05  # a disagreement that is no reason to hold back any detail
_SHARPENINGS = 4
_OUTLIER = 4.0  # deviations
_HIGHEST_RATIO = 1e4  # keeps its powers within float32
_MEDIAN_SQUARE = 0.455  # of a normal variable with a variance of 1


@dataclass(frozen=True)
class Comparison:
    """A chip's two images, compared on its coarse grid.

    Attributes:
        light: How much brighter the fine image is lit.
        doubtful: Where the images differ by more than is usual. These are no inliers.
        disagreement: A score of 0 to 1. It passes a half where they differ by more than the
            ground's own contrast, so that the fine image's detail would do more harm than good.
    """

    light: np.ndarray
    doubtful: np.ndarray
    disagreement: np.ndarray


@dataclass(frozen=True)
class _Levels:
    """The fine bands on the coarse grid: as they were `seen`, and as the coarse image has them.

    Both are in the coarse image's units. `contrast` is the local energy of the detail that both
    have, which a cloud in one of them does not raise.
    """

    seen: np.ndarray
    expected: np.ndarray
    contrast: np.ndarray
    trusted: np.ndarray

    @classmethod
    def of(cls, chip: Chip, response: Response) -> _Levels:
        coarse, reduced = chip.level()
        seen = response.to_hsi_units(reduced)
        expected = mix_bands(response.matrix, coarse)
        energies = (np.square(high_pass(image, _DETAIL_SIGMA)) for image in (seen, expected))
        contrast = np.minimum(*(smooth(energy, _DETAIL_SIGMA) for energy in energies))
        return cls(seen, expected, contrast, chip.trusted)


@dataclass(frozen=True)
class Agreement:
    """How closely a pair's images usually agree. The arrays have a value for each fine band.

    Attributes:
        response: The spectral response, fitted to the inliers.
        power: The band's mean square, in the coarse image's units.
        floor: The variance of the difference over flat ground.
        growth: What it gains for each unit of local contrast.
        exactness: 1 for a band that the coarse ones reproduce, and 0 for one that they only
            resemble. It is the band's weight.
        light_share: How far a smooth ratio between the images also scales their detail, from 0
            to 1. It is near 0 where the ratio comes from the ground's colours instead.
        light_variance: The variance of the light over the scene.
    """

    response: Response
    power: np.ndarray
    floor: np.ndarray
    growth: np.ndarray
    exactness: np.ndarray
    light_share: float
    light_variance: float

    @classmethod
    def fit(cls, chips: Sequence[Chip], known: np.ndarray | None = None) -> Agreement:
        """Fits, leaves out the doubtful pixels, and fits again until little changes.

        Args:
            chips: A sample of the pair, best without its strongest disagreements.
            known: The spectral response, as for `Response.fit`.
        """
        kept = _best_matching(chips, known)
        total = trusted_count(chips)
        lights = [np.ones(chip.coarse.shape, np.float32) for chip in chips]
        for _ in range(_ROUNDS):
            response = _response(chips, kept, known, lights)
            agreement = cls._fit_to(chips, kept, response)
            comparisons = [agreement.compare(chip) for chip in chips]
            drift = max(np.std(new.light - old) for new, old in zip(comparisons, lights))
            lights = [one.light for one in comparisons]
            before = kept
            kept = [chip.trusted & ~one.doubtful for chip, one in zip(chips, comparisons)]
            changed = sum(np.count_nonzero(new != old) for new, old in zip(kept, before))
            settled = changed < _SETTLED * total and drift < _SETTLED_LIGHT
            if settled or sum(map(np.sum, kept)) < _LEAST_AGREEING * total:
                break
        return agreement

    @classmethod
    def _fit_to(
        cls, chips: Sequence[Chip], kept: Sequence[np.ndarray], response: Response
    ) -> Agreement:
        pixels = partial(gathered, masks=kept)
        levels = [_Levels.of(chip, response) for chip in chips]
        expected = pixels([one.expected for one in levels])
        power = np.square(expected).mean(axis=1) + 1e-30
        seen = pixels([one.seen for one in levels])
        contrast = pixels([one.contrast for one in levels])
        differences = pixels(
            [
                masked_detail(one.seen - one.expected, m, _DETAIL_SIGMA)
                for one, m in zip(levels, kept)
            ]
        )
        # Weighted by contrast, so that open water does not set the tolerance for a town.
        mismatch = _weighted_quantile(np.square(differences) / (contrast + 1e-30), contrast)
        exactness = _exactness(mismatch, response.gain > 0)
        excess = [_excess_light(one, m, power, exactness) for one, m in zip(levels, kept)]
        predicted = pixels(
            [
                masked_detail(o.expected, m, _DETAIL_SIGMA) * e
                for o, m, e in zip(levels, kept, excess)
            ]
        )
        share = _light_share(differences, predicted, exactness, pixels(excess))
        light = 1 + share * pixels(excess)
        squares = np.square(seen / light - expected)
        growth = _weighted_quantile(squares / (contrast + 1e-30), contrast) / _MEDIAN_SQUARE
        # Bands of other wavelengths can differ widely on ground that is merely unusual.
        unusual = (1 - exactness) * np.maximum(seen.var(axis=1), expected.var(axis=1))
        floor = np.median(squares, axis=1) / _MEDIAN_SQUARE + np.minimum(growth, 1) * unusual
        return cls(response, power, floor, growth, exactness, share, float(light.var()))

    def compare(self, chip: Chip) -> Comparison:
        """Compares a chip's images on its coarse grid. A gap in either is never doubtful."""
        levels = _Levels.of(chip, self.response)
        usual = per_band(self.floor) + per_band(self.growth) * levels.contrast
        usual += np.square(_HARMLESS * levels.expected)
        if not chip.fine.valid.all():
            # What stands in for a gap in the fine image may be anything.
            missing = chip.resampler.down((~chip.fine.valid).astype(np.float32))
            usual += np.square(missing) * per_band(self.power)
        unlit = usual + np.float32(self.light_variance) * np.square(levels.expected)
        outlying = self._ratio(levels.seen - levels.expected, _OUTLIER**2 * unlit)
        weight = levels.trusted / (1 + np.square(outlying))
        excess = _excess_light(levels, weight, self.power, self.exactness)
        light = 1 + np.float32(self.light_share) * excess
        difference = (levels.seen / light - levels.expected) * levels.trusted
        doubtful = self._ratio(difference, _OUTLIER**2 * usual) > 1
        odds = self._ratio(difference, _OUTLIER**2 * usual + levels.contrast) ** 3
        # Within a changed field, some pixels match by chance.
        disagreement = ndimage.grey_closing(odds / (1 + odds), 3) * levels.trusted
        # A cloud's edge is too faint to be found, and still strong enough to bend a fit.
        doubtful = ndimage.maximum_filter(doubtful | (disagreement > 0.5), 3)
        return Comparison(light, doubtful, disagreement)

    def disagreement(self, chip: Chip) -> np.ndarray:
        """See `Comparison`."""
        return self.compare(chip).disagreement

    def reconciled(self, chip: Chip) -> tuple[Chip, np.ndarray]:
        """Relights the chip's fine image as the coarse one is lit, and replaces it by the coarse
        one's prediction where they disagree. The doubtful pixels are given too."""
        found, enlarge = self.compare(chip), chip.resampler.cubic
        offset = per_band(self.response.offset)
        fine = (chip.sharp - offset) / enlarge(found.light) + offset
        share = np.maximum(found.disagreement - _NEGLIGIBLE, 0) / (1 - _NEGLIGIBLE)
        if share.any():
            wanted, share = self.response.to_msi(chip.coarse.filled()), enlarge(share).clip(0, 1)
            fine += share * (enlarge(wanted) - fine)
            # What the copy misses of a cloud's edge would be deblurred, and ring far around it.
            for _ in range(_SHARPENINGS):
                fine += share * enlarge((wanted - chip.resampler.down(fine)) * chip.trusted)
        fine[~self.response.related] = 0
        return replace(chip, fine=Image(fine, chip.fine.valid)), found.doubtful

    def share(self, chips: Sequence[Chip]) -> float:
        """Gives the share of the chips' pixels whose disagreement is over a half."""
        count = sum(np.count_nonzero(self.disagreement(chip) > 0.5) for chip in chips)
        return float(count / max(trusted_count(chips), 1))

    def _ratio(self, difference: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
        """Averages the squared difference over the tolerance, across the compared bands."""
        ratios = np.square(difference) / (tolerance + np.float32(1e-30))
        weights = self.exactness / (self.exactness.sum() + 1e-30)
        return mix_bands(weights[None], np.minimum(ratios, _HIGHEST_RATIO))[0]


def _response(
    chips: Sequence[Chip],
    kept: Sequence[np.ndarray],
    known: np.ndarray | None,
    lights: Sequence[np.ndarray] = (),
) -> Response:
    coarse, reduced = zip(*(chip.level() for chip in chips))
    light = gathered(lights, kept) if lights else 1
    return Response.fit(gathered(coarse, kept) * light, gathered(reduced, kept), known)


def _shared_texture(chip: Chip) -> np.ndarray:
    """Gives the strength of the detail that both images have, which a cloud in one cannot raise."""
    details = (np.square(high_pass(image, _DETAIL_SIGMA)).mean(axis=0) for image in chip.level())
    strengths = [np.sqrt(np.abs(smooth(energy, _DETAIL_SIGMA))) for energy in details]
    return np.asarray(np.minimum(*(one / (np.median(one) + 1e-30) for one in strengths)))


def _alike_in_texture(chips: Sequence[Chip]) -> list[np.ndarray]:
    """Marks the pixels at which neither image is unusually rough or flat beside the other.

    That needs no response, which a bright cloud would decide.
    """
    ratios = []
    for chip in chips:
        energies = [
            np.square(high_pass(image, _DETAIL_SIGMA)).mean(axis=0) for image in chip.level()
        ]
        coarse, fine = np.log(smooth(np.stack(energies), _DETAIL_SIGMA) + 1e-30)
        ratios.append(coarse - fine)
    # Flat ground has no vote, or on a coast the water would make all land unusual.
    masks = [chip.trusted for chip in chips]
    values, votes = gathered(ratios, masks), gathered(map(_shared_texture, chips), masks)
    low, high = (_weighted_quantile(values[None], votes[None], q)[0] for q in _USUAL_TEXTURE)
    return [(one >= low) & (one <= high) & chip.trusted for one, chip in zip(ratios, chips)]


def _best_matching(chips: Sequence[Chip], known: np.ndarray | None) -> list[np.ndarray]:
    """Marks the half of the sample whose detail correlates best, whatever the gain."""
    trusted = [chip.trusted for chip in chips]
    response = _response(chips, _alike_in_texture(chips), known)
    correlations = []
    for chip in chips:
        coarse, reduced = chip.level()
        seen = high_pass(reduced, _DETAIL_SIGMA)
        expected = high_pass(mix_bands(response.matrix, coarse), _DETAIL_SIGMA)
        products = np.stack([seen * expected, seen * seen, expected * expected])
        shared, *energies = smooth(products, _DETAIL_SIGMA)
        correlations.append((shared / (np.prod(np.sqrt(energies), axis=0) + 1e-30)).mean(axis=0))
    values, votes = gathered(correlations, trusted), gathered(map(_shared_texture, chips), trusted)
    middle = _weighted_quantile(values[None], votes[None])[0]
    return [(one >= middle) & mask for one, mask in zip(correlations, trusted)]


def _exactness(mismatch: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """Weighs each band down if its detail matches poorly, or far worse than the best band's."""
    limit = min(_INEXACT, _INEXACT_OVER_BEST * mismatch[covered].min(initial=np.inf)) + 1e-9
    return np.asarray(covered / (1 + np.minimum(mismatch / limit, 1e3) ** 4))


def _excess_light(
    levels: _Levels, weight: np.ndarray, power: np.ndarray, exactness: np.ndarray
) -> np.ndarray:
    """Gives the local slope of what was seen on what was expected, less 1. All bands share it."""
    weighted = levels.expected * per_band(exactness / power / (exactness.sum() + 1e-30)) * weight
    shared = smooth((weighted * (levels.seen - levels.expected)).sum(axis=0), _LIGHT_SIGMA)
    energy = smooth((weighted * levels.expected).sum(axis=0), _LIGHT_SIGMA) + _LIGHT_PRIOR
    return np.clip(1 + shared / energy, *_LIGHT_LIMITS).astype(np.float32) - 1


def _light_share(
    differences: np.ndarray, predicted: np.ndarray, exactness: np.ndarray, excess: np.ndarray
) -> float:
    """Gives the slope of the differences in detail on those that the `excess` light predicts."""
    slopes = (differences * predicted).sum(axis=1) / (np.square(predicted).sum(axis=1) + 1e-300)
    slope = np.clip(slopes @ exactness / max(exactness.sum(), 1) / _FULL_SLOPE, 0, 1)
    return float(slope * excess.var() ** 2 / (excess.var() ** 2 + _FAINT_LIGHT**4))


def _weighted_quantile(values: np.ndarray, weights: np.ndarray, share: float = 0.5) -> np.ndarray:
    """Gives the weighted quantile of each row."""
    order = np.argsort(values, axis=1)
    totals = np.cumsum(np.take_along_axis(weights, order, 1), axis=1)
    middle = (totals >= share * totals[:, -1:]).argmax(axis=1)
    return np.asarray(np.take_along_axis(values, order, 1)[np.arange(len(values)), middle])
