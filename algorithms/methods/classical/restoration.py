"""Undoing the PAN's own softness.

A PAN is usually softer for its pixels than an MS is for its own, and so would be all detail that is
taken from it. A three-tap filter takes the difference out.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core.grid import sigma_for_gain
from ...core.image import Image
from ...core.pair import Chip
from ...core.resample import filtered
from ...core.sensors import TYPICAL_PAN_GAIN
from ...core.spectra import frequencies, power_spectrum
from .statistics import safe_divide
from .transfer import Transfer

# Variances are in squared PAN pixels.
_TYPICAL_SOFTNESS = 0.09  # the mean of the training pairs' best values, taken as 0 where negative
_MAX_SOFTNESS = 0.25  # more than this rings at edges
_CRISP = 0.3  # what a sharpness of 1 adds
_TOLERABLE_NOISE = 0.004  # the most among the training PANs, one scale down
_NOISE_CHIPS = 6
_NOISE_SIDE = 192


def softness(chips: Sequence[Chip], nominal_sigma: float) -> float:
    """The variance of the blur that the PAN has beyond that of an ideal result.

    If the PAN needs less blur than the sensor's MTF to match the MS, it carries the difference
    already. Resampling hides that, so the more the pair disagrees, the more a typical value counts.

    Args:
        chips: A sample of the pair.
        nominal_sigma: The blur of the MS's sensor, in its own pixels.
    """
    geometry = chips[0].geometry
    stacks = [np.concatenate(chip.level()) for chip in chips]
    transfer = Transfer.fit(stacks, [chip.trusted for chip in chips], geometry.sigma)
    measured = np.clip((nominal_sigma**2 - geometry.sigma**2) * geometry.ratio**2, 0, _MAX_SOFTNESS)
    variance = measured + transfer.roughness * (_TYPICAL_SOFTNESS - measured)
    # A PAN whose finest scales are already full, of detail or of noise, is better left alone.
    cleanest = sorted(chips, key=lambda chip: -float(chip.trusted.mean()))[:_NOISE_CHIPS]
    noise = noise_ratio([chip.sharp[0, :_NOISE_SIDE, :_NOISE_SIDE] for chip in cleanest])
    return float(variance / (1 + (noise / _TOLERABLE_NOISE) ** 2))


def to_taste(variance: float, sharpness: float) -> float:
    """The variance to take out: none at a `sharpness` of 0, `variance` at 0.5, and more above."""
    return float(np.interp(sharpness, [0, 0.5, 1], [0, variance, variance + _CRISP]))


def noise_ratio(pans: Sequence[np.ndarray]) -> float:
    """The power of white noise over that of the ground at one radian a pixel.

    The ground is taken to have a 1 / f^2 spectrum, seen through a typical PAN's blur. Two rings of
    the spectrum then give both.
    """
    sigma = sigma_for_gain(TYPICAL_PAN_GAIN)
    sums = np.zeros((3, 2))
    for pan in pans:
        power = power_spectrum(pan)
        rows, cols = frequencies(pan.shape)
        aliases = [np.pi**2 * (y * y + x * x) for y in (rows, 2 - rows) for x in (cols, 2 - cols)]
        ground = np.sum([np.exp(-(sigma**2) * s) / (s + 1e-9) for s in aliases], axis=0)
        frequency = np.hypot(rows, cols)
        for index, ring in enumerate([np.abs(frequency - 0.4) < 0.15, frequency > 1]):
            sums[:, index] += power[ring].sum(), ground[ring].sum(), ring.sum()
    (middle, top), expected = safe_divide(sums[:2], sums[2])
    signal = safe_divide(middle - top, expected[0] - expected[1])
    return max(float(top / signal - expected[1]), 0) if signal > 0 else 1.0


def restored(chip: Chip, variance: float) -> Chip:
    """With the PAN put through the separable three-tap filter whose variance is -`variance`."""
    if variance == 0:
        return chip
    taps = (1 + variance, -variance / 2)
    return replace(chip, fine=Image(filtered(chip.sharp, taps, taps), chip.fine.valid))
