"""Measuring how much blurrier the coarse image is than the guide.

The guide is reduced with each blur in turn, and the best is the one whose detail is then most like
the coarse image's. A guide's noise would favour a wider blur, which hides it, so the noise's share
is taken out. Images that are little alike say little, and keep about their nominal blur.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from ..core.blas import matmul
from ..core.image import mix_bands
from ..core.pair import Chip
from ..core.progress import Progress
from ..estimation.noise import white_noise
from ..estimation.ridge import canonical_pair, ridge
from ..estimation.sampling import detail_of, gathered, inlier_weights, safe_divide
from ..estimation.spectra import GRID, sampled_power, smoothing_response
from .registration import in_few_bands, inner_pixels, richest

_DETAIL = 1.0  # sigma, coarse pixels
_SETTLED = 0.03  # a change of the blur's logarithm
_RIDGE = 0.001
# Deviations of the blur's logarithm: among sensors; for each unit of what the images do not share;
# and for one pixel, where they share half.
_SPREAD = 0.2
_BIAS = 0.3
_CHANCE = 3.0


@dataclass(frozen=True)
class Blur:
    """A Gaussian's `sigma` in coarse pixels, and how `sure` it is: from 0 for one that is merely
    assumed, to 1 for one that is measured or given."""

    sigma: float
    sure: float = 0.0


def measure_blur(
    chips: Sequence[Chip], nominal: float, limits: tuple[float, float], progress: Progress
) -> Blur:
    """Measures the blur within `limits`, on chips that are lined up."""
    chips = richest(chips)
    first = _measured(chips, nominal, limits, progress)
    # The mixes of bands adapt to the blur that they were fitted with, and hold the measure back.
    if abs(math.log(first.sigma / chips[0].geometry.sigma)) < _SETTLED:
        return first
    return _measured([chip.with_blur(first.sigma) for chip in chips], nominal, limits, progress)


def _measured(
    chips: Sequence[Chip], nominal: float, limits: tuple[float, float], progress: Progress
) -> Blur:
    masks = [inner_pixels(chip) for chip in chips]
    coarse = [detail_of(in_few_bands(chip.coarse).filled(), _DETAIL) for chip in chips]
    guides = [detail_of(chip.reduced, _DETAIL) for chip in chips]
    y, x = gathered(coarse, masks), gathered(guides, masks)
    if not (y.any() and x.any()):
        return Blur(nominal)
    of_guides = canonical_pair(y, x)[1]
    # Minor components cannot imitate a blur, and they explain what would bias its measure.
    of_bands = ridge(matmul(y, y.T), y @ (of_guides @ x), _RIDGE)
    of_guides = ridge(matmul(x, x.T), x @ (of_bands @ y), _RIDGE)
    of_bands = ridge(matmul(y, y.T), y @ (of_guides @ x), _RIDGE)
    misfits = [
        mix_bands(of_bands[None], own) - mix_bands(of_guides[None], seen)
        for own, seen in zip(coarse, guides)
    ]
    weights = gathered(inlier_weights(misfits, masks), masks)
    wanted = of_bands @ y * weights
    mixed = [mix_bands(of_guides[None], chip.sharp - chip.sharp[:, :1, :1]) for chip in chips]
    noise = of_guides * white_noise([c.sharp for c in chips], [c.fine.valid for c in chips])
    grain = noise @ noise / chips[0].geometry.ratio ** 2 * (weights @ weights)

    def unlikeness(log_sigma: float, grain: float) -> float:
        progress.check()
        sigma = math.exp(log_sigma)
        reduced = (c.with_blur(sigma).resampler.down(image) for c, image in zip(chips, mixed))
        offered = gathered((detail_of(image, _DETAIL) for image in reduced), masks)[0] * weights
        kept = np.mean(sampled_power(GRID, sigma, 0) * (1 - smoothing_response(_DETAIL)) ** 2)
        energy = max(offered @ offered - grain * kept, offered @ offered / 2)
        return 1 - float(safe_divide((offered @ wanted) ** 2, energy * (wanted @ wanted)))

    best = optimize.minimize_scalar(
        unlikeness, bounds=np.log(limits), args=(grain,), method="bounded", options={"xatol": 0.005}
    ).x
    unshared, freedom = unlikeness(best, 0), max(len(wanted) - 2 * (len(y) + len(x)), 1)
    doubt = (_BIAS * unshared) ** 2 + _CHANCE**2 * unshared / max(1 - unshared, 1e-6) / freedom
    sure = _SPREAD**2 / (_SPREAD**2 + max(doubt, 0))
    return Blur(nominal * (math.exp(best) / nominal) ** sure, sure)
