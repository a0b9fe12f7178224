"""An image's noise, told from the ground by its fine grain or by its many bands."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy import linalg

from ..core.blas import matmul
from ..core.grid import gain_for_sigma
from ..core.image import erode
from ..core.progress import Progress
from ..core.resample import filtered, smooth
from .ridge import leading_axes
from .sampling import detail_of, each, safe_divide
from .spectra import detail_spectrum, frequencies, sampled_power

# Taps from the centre on. The first filter passes the spectrum's corners, and the second the octave
# below. Both keep the energy of white noise.
_FINEST = np.array([6, -4, 1]) / math.sqrt(70)
_MIDDLE = np.array([2, 0, -1]) / math.sqrt(6)
_WINDOW = 2.0  # sigma, pixels
_LEVELS = 8  # of contrast, at which the two are compared
_ROUGHEST = 0.1  # the most energy that ground has in the first filter, over that in the second

_RINGS = ((0.3, 0.6), (0.75, 2))  # shares of the Nyquist frequency
_ROUGH_SLOPE = 1.5  # the power of rough ground, such as tree crowns, falls as the frequency to this
_TELLING_LOSS = 0.65  # at the Nyquist frequency

_SUPPORT = 3  # pixels for each band that takes part in one regression
_JITTER = 1e-9  # of a band's variance; exact copies of a band would make the inverse singular
_QUIET = 3  # times the typical band's noise; the bands under it are trusted to predict the rest
_SATURATED = 0.02  # of the pixels, beyond what is usual among the bands
_PREDICTORS = 20  # their leading components
# A band is junk if what they leave of it passes all three: so many times what they leave of the
# typical band, and these shares of its own deviation and of its own level.
_JUNK_OVER_TYPICAL = 5
_JUNK_OF_SPREAD = 0.5
_JUNK_OF_LEVEL = 0.15


def grain_of(image: np.ndarray) -> np.ndarray:
    """Filters out all but the finest detail of an image, keeping the energy of white noise."""
    return filtered(image - image[:, :1, :1], _FINEST, _FINEST)


def white_noise(images: Sequence[np.ndarray], masks: Sequence[np.ndarray]) -> np.ndarray:
    """Estimates the deviation of each band's white noise, on the masked pixels of the images.

    The ground's finest detail grows with its contrast, and noise does not. So the noise is the
    intercept of the one on the other.

    Example:
        >>> ramp = 10.0 * np.arange(200)
        >>> image = (ramp + np.random.default_rng(0).normal(0, 3, (1, 200, 200))).astype("f")
        >>> white_noise([image], [np.ones((200, 200), bool)]).round().tolist()
        [3.0]
    """
    clear = [np.flatnonzero(np.pad(erode(mask, 2)[1:-1, 1:-1], 1)) for mask in masks]
    passed = np.cumsum([0, *map(len, clear)]).tolist()
    stride = passed[-1] // 30_000 * 2 + 1

    # Each image is thinned at once, as a whole sample of the guide would take hundreds of MB.
    def thinned(number: int) -> list[np.ndarray]:
        image, kept = images[number], clear[number][-passed[number] % stride :: stride]
        middle = smooth(np.square(filtered(image - image[:, :1, :1], _MIDDLE, _MIDDLE)), _WINDOW)
        return [one.reshape(len(one), -1)[:, kept] for one in (grain_of(image), middle)]

    parts = each(thinned, range(len(clear)), Progress())
    grain, contrast = np.concatenate(parts, axis=-1, dtype=float)
    if grain.shape[1] < _LEVELS**2:
        return np.zeros(len(grain))
    intercepts = np.sqrt([_intercept(*band) for band in zip(grain**2, contrast)])
    # Grain that the bands share is ground too. Such a filter leaves few independent pixels.
    count, covariance = grain.shape[1] // 4, matmul(grain, grain.T) / grain.shape[1]
    noise = np.minimum(intercepts, unexplained(covariance, count))
    # No mix of the bands can have less grain than its noise, but by chance (Marchenko and Pastur).
    highest = linalg.eigvalsh(
        np.diag(noise**2), covariance + np.diag(1e-9 * covariance.diagonal() + 1e-300)
    )[-1]
    chance = max(1 - math.sqrt(len(grain) / count), 0.5)
    return np.asarray(noise / max(chance * math.sqrt(max(highest, 0)), 1))


def _intercept(finest: np.ndarray, middle: np.ndarray) -> float:
    # Saturated or filled ground is flat, and shows no noise.
    order = np.argsort(middle)[np.count_nonzero(middle == 0) :]
    if len(order) < _LEVELS**2:
        return 0.0
    y, x = (
        np.array([part.mean() for part in np.array_split(values[order], _LEVELS)])
        for values in (finest, middle)
    )
    weights = safe_divide(y.max(), y) ** 2 + 1e-30
    y_mean, x_mean = (np.average(values, weights=weights) for values in (y, x))
    slope = safe_divide(weights @ ((x - x_mean) * y), weights @ (x - x_mean) ** 2)
    slope = np.clip(slope, 0, _ROUGHEST)
    # Speckle grows with the contrast too, but has far more of the finest detail than any ground.
    speckle = (y.mean() - _ROUGHEST * x.mean()) / (1 - _ROUGHEST)
    return float(max((y_mean - slope * x_mean) / (1 - slope), speckle, 0))


def white_power(
    mixes: np.ndarray,
    images: Sequence[np.ndarray],
    residuals: Sequence[np.ndarray],
    masks: Sequence[np.ndarray],
    sigma: float,
) -> np.ndarray:
    """Estimates the variance of noise, aliasing and resampling errors in each mix of bands.

    Ground that a sensor has blurred keeps little power near the Nyquist frequency, and those errors
    keep theirs, however many bands share them. They are measured in a residual, which has less
    ground to hide them. That has the guide's noise too, so the image's own power is their limit.

    Args:
        mixes: (mix, band).
        images: (band, row, column) samples, in units of their noise.
        residuals: What a guide leaves unexplained of each.
        masks: The pixels of each that count.
        sigma: The sensor's blur, in pixels.
    """
    middle, top, kept = _ring_covariances(residuals, masks, sigma)
    ratios, axes = linalg.eigh(top, middle + np.diag(1e-3 + 1e-6 * middle.diagonal()))
    white = np.square(mixes @ np.linalg.inv(axes).T) @ np.clip((ratios - kept) / (1 - kept), 0, 1)
    most = (mixes @ _ring_covariances(images, masks, sigma)[1] * mixes).sum(axis=1)
    # The less blur there is, the less can ground be told from them.
    return np.asarray(np.minimum(white, most) * min((1 - gain_for_sigma(sigma)) / _TELLING_LOSS, 1))


def _ring_covariances(
    images: Sequence[np.ndarray], masks: Sequence[np.ndarray], sigma: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Gives the bands' covariance in both `_RINGS`, and the ratio that rough ground would have."""
    products, sums = np.zeros((2, len(images[0]), len(images[0]))), np.full((2, 2), 1e-9)
    for image, mask in zip(images, masks):
        grid = [axis + 1e-3 for axis in frequencies(mask.shape)]
        spectrum, frequency = detail_spectrum(detail_of(image, _WINDOW) * mask), np.hypot(*grid)
        ground = sampled_power(grid, sigma, _ROUGH_SLOPE)
        for number, (low, high) in enumerate(_RINGS):
            ring = (frequency > low) & (frequency < high)
            products[number] += matmul(spectrum[:, ring], spectrum[:, ring].T)
            sums[number] += mask.mean() * np.array([ring.sum(), ground[ring].sum()])
    middle, top = products / sums[:, :1, None]
    return middle, top, min(sums[1, 1] / sums[1, 0] * sums[0, 0] / sums[0, 1], 0.9)


def unexplained(covariance: np.ndarray, count: int) -> np.ndarray:
    """Gives the deviation of what a regression on the other bands leaves of each band.

    It is a little above the band's noise, since the others are noisy too.

    Args:
        covariance: (band, band).
        count: The pixels that it was taken from. With few, only every n-th band is used.
    """
    spread = np.sqrt(covariance.diagonal())
    unit = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    correlation = covariance * np.outer(unit, unit) + _JITTER * np.eye(len(unit))
    stride = min(math.ceil(_SUPPORT * len(unit) / count), len(unit))
    shares = np.empty(len(unit))
    for start in range(stride):
        precision = linalg.inv(correlation[start::stride, start::stride]).diagonal()
        freedom = max(count - len(precision), 1) / count
        shares[start::stride] = 1 / (np.maximum(precision, 1) * freedom)
    return np.asarray(spread * np.sqrt(shares))


def junk_bands(pixels: np.ndarray) -> np.ndarray:
    """Marks the bands of (band, count) `pixels` that are mostly noise, unlike the rest.

    Where water vapour lets no light through, atmospheric correction divides by nearly nothing.
    A band that is merely dark, or whose ground is flat, is not junk.
    """
    count = pixels.shape[1]
    centred = pixels - pixels.mean(axis=1, keepdims=True, dtype=float)
    covariance = matmul(centred, centred.T) / count
    noise = unexplained(covariance, count)
    if not noise.any():
        return np.zeros(len(noise), bool)
    quiet = noise <= _QUIET * np.median(noise[noise > 0])
    # Junk bands can seem quiet: they saturate on the same pixels, and so predict one another.
    saturated = (pixels == pixels.max(axis=1, keepdims=True)).mean(axis=1)
    quiet &= saturated <= np.median(saturated[quiet]) + _SATURATED
    leading = max(min(_PREDICTORS, count // _SUPPORT, quiet.sum() // _SUPPORT), 1)
    energy, axes = leading_axes(covariance[np.ix_(quiet, quiet)], leading)
    explained = safe_divide(np.square(covariance[:, quiet] @ axes), energy)
    left = np.sqrt(np.maximum(covariance.diagonal() - explained.sum(axis=1), noise**2))
    return np.asarray(
        (left > _JUNK_OVER_TYPICAL * np.median(left[noise > 0]))
        & (left > _JUNK_OF_SPREAD * np.sqrt(covariance.diagonal()))
        & (left > _JUNK_OF_LEVEL * np.sqrt(np.square(pixels, dtype=float).mean(axis=1)))
    )
