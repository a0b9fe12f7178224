"""Giving back what is rare.

The subspace and the kriging describe what is usual in a scene. A mineral's absorption in a few
pixels is not, and would be lost with the noise. So whatever the result still misses of the coarse
image is added back wherever it stands above that noise.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.extremes import nearby
from ...core.image import Image, mix_bands, pixels_of
from ...core.resample import blur_matrix, smooth
from .stripes import COLUMNS, ROWS, Stripes

Bands = dict[int, np.ndarray]  # some bands' values, by their index

# The filter that finds a feature: about the narrowest absorption, in the smallest patch.
_SIGMA_BANDS = 0.8
_SIGMA_PIXELS = 0.8
# Deviations. Noise passes the first in 1 value of 150,000; from the second on, all is kept.
_ONSET = 4.5
_CERTAIN = 5.5
# The correlation of neighbouring pixels: what a sensor's blur gives to the roughest ground, and
# what chance gives to white noise, in deviations.
_GROUND_CORRELATION = 0.3
_CHANCE = 3.0
_FLANK = 2  # bands, rows and columns to each side, which are given back with a feature's core
_MEDIAN_SIZE = 0.6745  # of a normal variable with a deviation of 1


@dataclass(frozen=True)
class Remainder:
    """Which parts of a residual to give back.

    Attributes:
        order: The bands in order of wavelength.
        detector: (band, band), in that order. Its result, once smoothed, has unit noise.
        ground_share: How much of each band's residual is blurred like ground, and so is no noise.
    """

    order: np.ndarray
    detector: np.ndarray
    ground_share: np.ndarray

    @classmethod
    def fit(
        cls,
        residuals: Sequence[Image],
        noise: np.ndarray,
        positions: np.ndarray,
        stripes: Stripes | None,
    ) -> Remainder:
        """Measures the detector's noise on the residuals, as real noise is seldom white.

        Args:
            residuals: What the result leaves out of a sample of the coarse image.
            noise: Each band's deviation.
            positions: Each band's wavelength, or its number.
            stripes: The coarse image's, if it has any.
        """
        order = np.argsort(positions, kind="stable")
        places = np.arange(len(order), dtype=float)
        detector = blur_matrix(places, len(order), _SIGMA_BANDS)[:, np.argsort(order)] / noise
        scores = pixels_of([Image(_scores(detector, one.data), one.valid) for one in residuals])
        deviation = np.median(scores, axis=1) / _MEDIAN_SIZE
        return cls(
            order,
            detector / np.maximum(deviation, 1e-3)[:, None],
            _ground_share(residuals, stripes.axis if stripes else None),
        )

    def parts(self, residual: np.ndarray) -> tuple[Bands, Bands]:
        """What stands out of a chip's `residual`, to be deblurred; and its faint ground."""
        scores = _scores(self.detector, residual)
        shares: Bands = {}
        for place in np.flatnonzero(scores.max(axis=(1, 2)) > _ONSET):
            certainty = np.clip((scores[place] - _ONSET) / (_CERTAIN - _ONSET), 0, 1)
            share = nearby(np.maximum, certainty, _FLANK)
            for band in self.order[max(place - _FLANK, 0) : place + _FLANK + 1].tolist():
                shares[band] = np.maximum(shares[band], share) if band in shares else share
        rare = {band: share * residual[band] for band, share in shares.items()}
        return rare, {
            band: self.ground_share[band] * (residual[band] - rare.get(band, 0))
            for band in np.flatnonzero(self.ground_share).tolist()
        }


def _ground_share(residuals: Sequence[Image], striped: int | None) -> np.ndarray:
    """From the correlation of neighbours, along rows or columns but not along stripes."""
    energy = np.zeros(residuals[0].band_count)
    shared = {ROWS: np.zeros_like(energy), COLUMNS: np.zeros_like(energy)}
    for residual in residuals:
        known = residual.data * residual.valid
        energy += np.einsum("bij,bij->b", known, known)
        shared[COLUMNS] += np.einsum("bij,bij->b", known[:, 1:], known[:, :-1])
        shared[ROWS] += np.einsum("bij,bij->b", known[..., 1:], known[..., :-1])
    highest = np.stack([shared[axis] for axis in shared if axis != striped]).max(axis=0)
    correlation = highest / (energy + 1e-300)
    chance = _CHANCE / np.sqrt(sum(residual.valid.sum() for residual in residuals))
    share = np.minimum(correlation / _GROUND_CORRELATION, 1)
    return np.where(correlation > chance, share, 0).astype(np.float32)


def _scores(detector: np.ndarray, residual: np.ndarray) -> np.ndarray:
    scores = smooth(mix_bands(detector, residual), _SIGMA_PIXELS)
    return np.asarray(np.abs(scores, out=scores))
