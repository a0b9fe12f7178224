"""The noise of an image with many bands, and the bands that hold nothing else."""

from __future__ import annotations

import math

import numpy as np
from scipy import linalg

from ..core.blas import matmul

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


def unexplained(covariance: np.ndarray, count: int) -> np.ndarray:
    """The deviation of what a regression on the other bands leaves of each band.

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
    """Which bands of (band, count) `pixels` are mostly noise, and far noisier than the rest.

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
    energy, axes = linalg.eigh(covariance[np.ix_(quiet, quiet)])
    leading = slice(-max(min(_PREDICTORS, count // _SUPPORT, quiet.sum() // _SUPPORT), 1), None)
    explained = np.square(covariance[:, quiet] @ axes[:, leading]) / (energy[leading] + 1e-300)
    left = np.sqrt(np.maximum(covariance.diagonal() - explained.sum(axis=1), noise**2))
    return np.asarray(
        (left > _JUNK_OVER_TYPICAL * np.median(left[noise > 0]))
        & (left > _JUNK_OF_SPREAD * np.sqrt(covariance.diagonal()))
        & (left > _JUNK_OF_LEVEL * np.sqrt(np.square(pixels, dtype=float).mean(axis=1)))
    )
