"""Finding the bands that were enlarged from a coarser grid, and what predicts their detail."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.image import Image, erode
from ..core.resample import high_pass, smooth
from ..estimation.spectra import frequencies, power_spectrum

_SIGMAS = (1.0, 1.15, 1.3, 1.5, 1.8, 2.2, 2.8, 3.5, 4.5, 5.6, 7.0, 8.8)  # pixels
_FINEST_RING = 0.7  # of Nyquist, and above
# What the finest ring is compared with. A band enlarged many times is empty in the first ring too.
_LOWER_RINGS = ((0.15, 0.35), (0.03, 0.08))
# The fineness, against each ring, of a band at its own resolution. A noisy one has more.
_NATIVE_FINENESS = np.array([0.02, 0.0001])
_SOFT_SHARE = 0.1  # of the sharpest band's fineness
# How often a change of value follows another, over how often it would by chance. Real bands give 1
# or more, however dark, and blocks of two or more pixels about 0.3 or less.
_BLOCKY = 0.6
_LEAST_CHANGES = 1 / 64  # of the pixels; a flatter band shows no blocks
_DETAIL_SIGMA = 2.0  # pixels; the scale below which a soft band and the sharp ones are matched
_LEAST_EXPLAINED = 0.1  # of a soft band's detail; less is chance, and it then gets none
_RIDGE = 0.003  # keeps the weights of sharp bands that are nearly alike from cancelling


@dataclass(frozen=True)
class SoftBand:
    """A band that is coarser than its pixels. After `smoothing`, its blur is a Gaussian of `sigma`,
    however it was enlarged. `weights`, over all bands, predict its detail."""

    index: int
    smoothing: float
    sigma: float
    weights: np.ndarray

    @property
    def own_sigma(self) -> float:
        """The blur that it has before `smoothing`."""
        return math.sqrt(max(self.sigma**2 - self.smoothing**2, 0))


def find_soft_bands(images: Sequence[Image], usable: Sequence[int]) -> list[SoftBand]:
    """Finds the soft bands among the `usable` ones, in a sample of the MSI."""
    filled = [image.filled() for image in images]
    repeats = np.median([_repeats(data) for data in filled], axis=0)
    fineness = _fineness(filled)
    varying = [index for index in usable if np.isfinite(fineness[index, 0])]
    unblocked = [index for index in varying if repeats[index] == 1]
    least = _SOFT_SHARE * np.minimum(fineness[unblocked].max(axis=0, initial=0), _NATIVE_FINENESS)
    sharp = [index for index in unblocked if not (fineness[index] < least).any()]
    soft = [index for index in varying if index not in sharp]
    if not (sharp and soft):
        return []
    clear = [erode(image.valid, 2) for image in images]

    def detail(bands: list[int], sigma: float) -> np.ndarray:
        parts = [
            high_pass(smooth(x[bands], sigma), _DETAIL_SIGMA)[:, keep]
            for x, keep in zip(filled, clear)
        ]
        return np.concatenate(parts, axis=1).astype(float)

    offers = {sigma: detail(sharp, sigma) for sigma in _SIGMAS}
    found = []
    for index in soft:
        smoothing = max(1.0, repeats[index] / 2)
        mix = np.zeros(len(fineness))
        sigma, mix[sharp] = _best_match(detail([index], smoothing)[0], offers)
        found.append(SoftBand(index, smoothing, sigma, mix))
    return found


def _repeats(data: np.ndarray) -> np.ndarray:
    """Gives the side of the blocks that nearest neighbour left in each band, or else 1."""
    rates, paired = np.zeros((2, 2, len(data)))
    for axis, lines in enumerate((data, data.swapaxes(1, 2))):
        changes = np.diff(lines) != 0
        rates[axis] = changes.mean(axis=(1, 2))
        paired[axis] = (changes[..., 1:] & changes[..., :-1]).mean(axis=(1, 2))
    is_blocky = ((paired < _BLOCKY * rates**2) & (rates > _LEAST_CHANGES)).all(axis=0)
    return np.asarray(1 / np.where(is_blocky, rates.mean(axis=0), 1))


def _fineness(images: Sequence[np.ndarray]) -> np.ndarray:
    """Gives the power near Nyquist over each lower ring's, as (band, ring); NaN if it has none."""
    powers = np.zeros((1 + len(_LOWER_RINGS), len(images[0])))
    for data in images:
        power = power_spectrum(data)
        frequency = np.maximum(*frequencies(data.shape[1:]))
        lower = [(frequency > low) & (frequency < high) for low, high in _LOWER_RINGS]
        for total, ring in zip(powers, (frequency > _FINEST_RING, *lower)):
            total += power[:, ring].sum(axis=1) / max(ring.sum(), 1)
    return np.asarray(powers[0] / np.where(powers[1:] > 0, powers[1:], np.nan)).T


def _best_match(wanted: np.ndarray, offers: dict[float, np.ndarray]) -> tuple[float, np.ndarray]:
    """Gives the blur, and the mix of the sharp bands' detail under it, that best match `wanted`."""
    fits = {}
    for sigma, offered in offers.items():
        gram, products = offered @ offered.T, offered @ wanted
        weights = np.linalg.solve(gram + np.diag(_RIDGE * gram.diagonal() + 1e-300), products)
        fits[float(weights @ products)] = sigma, weights
    sigma, weights = fits[max(fits)]
    return sigma, weights * (max(fits) > _LEAST_EXPLAINED * wanted @ wanted)
