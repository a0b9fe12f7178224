"""How a coarse image passes each frequency, and how far to trust it there.

The bands' intensity, the mix of them that best matches the guide's brightness, should equal that
brightness reduced. Their cross-spectrum gives the transfer function beyond the fitted Gaussian,
such as a vendor's sharpening. What it leaves is noise, jitter, aliasing and resampling error.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..core.resample import smooth
from ..estimation.ridge import ridge
from ..estimation.sampling import detail_of, safe_divide
from ..estimation.spectra import (
    frequencies,
    sampled_power,
    to_spectrum,
)

RINGS = (np.arange(10) + 0.5) / 8  # the centres; the last ring also takes the spectrum's corner

# Lengths are in coarse pixels.
_BROADEST = 4.0  # at broader scales, haze and shading differ between the sensors
_MARGIN = 2
_TAPER = 1.2

_WEIGHT_RINGS = slice(1, 4)  # low enough for noise to play no part
_BROAD_RINGS = slice(3)
_WEIGHT_RIDGE = 0.01
_SHARPENING_RISE = 4.0  # how fast an unsharp mask of 0.9 pixel rises with frequency
_GAIN_LIMITS = (0.3, 3.0)
_MAX_DISAGREEMENT = 100.0
# The error at Nyquist: under 0.05 in most exact simulations, and over 0.3 in every real pair.
_RESAMPLED_ERROR = 0.12
# The variance of a ring's log gain, for each unit of disagreement, that more pixels do not lower:
# where the two images see different things, their ratio varies by scale for that reason too.
_SYSTEMATIC = 0.01
_FEW = 10.0  # over a ring's squared count of terms, the variance that so few add
_CHANCE = 10.0  # a chi-squared of three terms that chance passes once in fifty times
_TELLING_MISMATCH = 0.05  # beyond it the guide is too unlike the bands to show their errors


@dataclass(frozen=True)
class Transfer:
    """A coarse image's transfer function. Frequencies are radial, as shares of its Nyquist.

    Args:
        sigma: The Gaussian blur with which the guide was reduced, in coarse pixels.
        weights: The bands' shares in the intensity.
        coefficients: The weight of each of `_shapes` in the log gain.
        disagreement: The intensity's power in each of `RINGS` that the guide does not explain,
            over the power that it does.
        grain: The power of the guide's noise over that of its signal, in each ring.
    """

    sigma: float
    weights: np.ndarray
    coefficients: np.ndarray
    disagreement: np.ndarray
    grain: np.ndarray

    @classmethod
    def fit(
        cls,
        stacks: Sequence[np.ndarray],
        masks: Sequence[np.ndarray],
        sigma: float,
        noise: float,
    ) -> Transfer:
        """Fits the transfer function and its errors to a sample of a pair.

        Args:
            stacks: The bands with, in the last place, the reduced brightness.
            masks: The pixels of each stack that count.
            sigma: The blur with which the guide was reduced.
            noise: The power of the brightness's white noise, before that blur.
        """
        products, counts, blurred = _ring_products(stacks, masks, sigma)
        weights = _intensity_weights(products[_WEIGHT_RINGS].sum(axis=0))
        guide = np.maximum(products[:, -1, -1] - noise * blurred, 0.1 * products[:, -1, -1])
        shared = products[:, :-1, -1] @ weights
        own = products[:, :-1, :-1] @ weights @ weights
        gains = safe_divide(shared, guide)
        is_seen = gains > 0
        if not is_seen.any():
            return cls(sigma, weights, np.zeros(3), *np.zeros((2, len(RINGS))))
        disagreement = np.clip(safe_divide(own, gains * shared) - 1, 0, _MAX_DISAGREEMENT)
        grain = np.asarray(safe_divide(products[:, -1, -1], guide) - 1).clip(0)
        disagreement = np.interp(RINGS, RINGS[is_seen], disagreement[is_seen])
        # A few terms agree by chance, as one alone always does.
        counts = np.maximum(counts, 1)
        variance = (disagreement + grain + 0.002 + _FEW / counts**2) * (_SYSTEMATIC + 1 / counts)
        # The coefficients have a standard normal prior; the constant term is the weights' scale.
        basis = np.column_stack([np.ones(len(RINGS)), _shapes(RINGS)])
        weighted = basis.T * is_seen / variance
        covariance = np.linalg.inv(weighted @ basis + np.eye(4))
        solution = covariance @ weighted @ np.log(np.clip(gains, *_GAIN_LIMITS))
        # Most images are about Gaussian, so a shape counts only as far as it stands out.
        evidence = solution[1:] @ np.linalg.solve(covariance[1:, 1:], solution[1:])
        solution[1:] *= evidence**2 / (evidence**2 + _CHANCE**2)
        solution[0] = (
            weighted[0]
            @ (np.log(np.clip(gains, *_GAIN_LIMITS)) - basis[:, 1:] @ solution[1:])
            / (weighted[0].sum() + 1)
        )
        weights = weights / np.exp(solution[0])
        return cls(sigma, weights, solution[1:], disagreement, grain)

    def gain(self, frequency: np.ndarray) -> np.ndarray:
        """Gives the coarse image's response over the reduced guide's; 1 at the broadest scales."""
        return np.asarray(np.clip(np.exp(_shapes(frequency) @ self.coefficients), *_GAIN_LIMITS))

    def sharpening(self, frequency: np.ndarray) -> np.ndarray:
        """Gives the gain, but at least 1, as less may be ground smoother than the guide."""
        return np.asarray(np.maximum(self.gain(frequency), 1))

    def response(self, frequency: np.ndarray) -> np.ndarray:
        """Gives the whole transfer function, relative to the guide at its own resolution."""
        return np.asarray(
            self.gain(frequency) * np.exp(-0.5 * (np.pi * self.sigma * frequency) ** 2)
        )

    @property
    def blur(self) -> float:
        """The width of the Gaussian that has the same response at half the Nyquist frequency."""
        loss = -2 * np.log(self.response(np.array(0.5))) / (np.pi / 2) ** 2
        return float(np.sqrt(max(loss, 0)))

    @property
    def mismatch(self) -> float:
        """The disagreement at broad scales, where it is no error: the guide sees other light."""
        return float(self.disagreement[_BROAD_RINGS].min())

    @property
    def likeness(self) -> float:
        """A score from 1 for a guide that the bands reproduce, to 0 for an unlike one."""
        return 1 / (1 + (self.mismatch / _TELLING_MISMATCH) ** 2)

    @property
    def roughness(self) -> float:
        """A score from 0 for an exact reduction of the ground, to 1 for a resampled one."""
        # Where the guide explains little, errors cannot be seen, and are assumed.
        error = float(self.excess(np.array(1.0))) + self.mismatch
        return error**2 / (error**2 + _RESAMPLED_ERROR**2)

    @property
    def resampled(self) -> float:
        """The same score as `roughness`, but counting only the errors that the guide shows."""
        error = float(self.error(np.array(1.0)))
        return error**2 / (error**2 + _RESAMPLED_ERROR**2)

    def excess(self, frequency: np.ndarray) -> np.ndarray:
        """Gives the disagreement beyond the mismatch, over the ground's power."""
        excess = np.maximum(self.disagreement - self.mismatch, 0) / (1 + self.mismatch)
        return np.asarray(np.interp(frequency, [0, *RINGS[1:]], [0, *excess[1:]]))

    def error(self, frequency: np.ndarray) -> np.ndarray:
        """Gives the power of the intensity's visible errors over that of the ground."""
        # The mismatch may double at fine scales, and the guide's noise be twice its estimate.
        doubt = self.mismatch + np.interp(frequency, RINGS, self.grain)
        beyond = np.maximum(self.excess(frequency) - doubt, 0)
        return np.asarray(beyond * self.likeness)

    def error_share(self, frequency: np.ndarray) -> np.ndarray:
        """Tells how much of the difference from the guide is the intensity's error."""
        other = self.mismatch + np.interp(frequency, RINGS, self.grain)
        return safe_divide(self.error(frequency), self.excess(frequency) + other)


def _shapes(frequency: np.ndarray) -> np.ndarray:
    """Gives the terms of the log gain: two for the blur's shape, and one for a sharpening."""
    # Past this, only the spectrum's corners are left, which hold little but aliasing.
    square = np.minimum(frequency, 1.1) ** 2
    return np.stack([square, square**2, -np.expm1(-_SHARPENING_RISE * square)], axis=-1)


def _ring_products(
    stacks: Sequence[np.ndarray], masks: Sequence[np.ndarray], sigma: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sums, for each ring, the (band, band) products of the spectra, the number of terms, and the
    power that unit white noise would have after a blur of `sigma`."""
    products = np.zeros((len(RINGS), len(stacks[0]), len(stacks[0])))
    counts, white = np.zeros((2, len(RINGS)))
    for stack, mask in zip(stacks, masks):
        # The detail fades out at gaps and edges, where the images see different ground.
        inner = ndimage.minimum_filter(mask, 2 * _MARGIN + 1, mode="constant")
        taper = smooth((inner if inner.any() else mask).astype(np.float32), _TAPER)
        frequency = np.hypot(*frequencies(mask.shape))
        # Ground falls off as 1 / f, and without this the inner edge of a ring would rule it.
        spectrum = to_spectrum(detail_of(stack, _BROADEST) * taper) * frequency
        rings = np.minimum((frequency * 8).astype(int), len(RINGS) - 1)
        noise = sampled_power(frequencies(mask.shape), sigma, 0) * frequency**2 * np.mean(taper**2)
        white += np.bincount(rings.ravel(), noise.ravel(), len(RINGS))
        for ring in range(len(RINGS)):
            terms = spectrum[:, rings == ring]
            products[ring] += terms @ terms.T
            # Strips and lone edges put their power in few terms. Gaussian ones count in full.
            power = np.square(terms[-1], dtype=float)
            counts[ring] += min(3 * safe_divide(power.sum() ** 2, power @ power), len(power))
    return products, counts, white


def _intensity_weights(products: np.ndarray) -> np.ndarray:
    """Regresses the guide on the bands, and scales the result to a slope of 1 on the guide."""
    weights = ridge(products[:-1, :-1], products[:-1, -1], _WEIGHT_RIDGE)
    return np.asarray(weights * safe_divide(products[-1, -1], weights @ products[:-1, -1]))
