"""The detail that follows the guide in each neighbourhood, though not across the scene."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.blas import matmul
from ...core.image import erode, mix_bands
from ...core.pair import Chip
from ...core.resample import high_pass, smooth
from .estimate import Estimate

_DIRECTIONS = 6
_DETAIL_SIGMA = 0.6  # coarse pixels
_DETAIL_NOISE = 0.37  # what white noise keeps of its energy through that high-pass filter
_WINDOW = 1.5  # sigma, coarse pixels
_PRIOR = 0.8  # the ridge that holds slopes at 0, as a share of a guide's usual detail
_NOISE_PRIOR = 0.15  # the same in units of its noise, for guides that have hardly any detail


@dataclass(frozen=True)
class LocalRegression:
    """Ridge regression of a misfit's detail on the guides', in a sliding window.

    Attributes:
        directions: (direction, component). The misfit's main directions, each shortened by the
            share of it that is noise.
        ridge: For each of the leading guides.
    """

    directions: np.ndarray
    ridge: np.ndarray

    @classmethod
    def fit(cls, estimates: Sequence[Estimate]) -> LocalRegression | None:
        """None if the estimates miss nothing but noise."""
        chips = [estimate.chip for estimate in estimates]
        misses = _detail_pixels([estimate.misfit for estimate in estimates], chips)
        energy, vectors = np.linalg.eigh(matmul(misses, misses.T) / misses.shape[1])
        leading = np.flatnonzero(energy > 2 * _DETAIL_NOISE)[::-1][:_DIRECTIONS]
        if not leading.size:
            return None
        directions = vectors[:, leading] * np.sqrt(1 - _DETAIL_NOISE / energy[leading])
        reduced = [one.leading_guides for one in estimates]
        usual = np.square(_detail_pixels(reduced, chips)).mean(axis=1)
        return cls(directions.T, _PRIOR * usual + _NOISE_PRIOR)

    def __call__(self, estimate: Estimate) -> np.ndarray:
        """What to add to the components on the fine grid."""
        resampler = estimate.chip.resampler
        inputs = high_pass(estimate.leading_guides, _DETAIL_SIGMA) * erode(estimate.chip.trusted, 1)
        misses = high_pass(mix_bands(self.directions, estimate.misfit), _DETAIL_SIGMA)
        gram = _windowed_products(inputs, inputs) + np.diag(self.ridge)
        slopes = np.linalg.solve(gram, _windowed_products(inputs, misses))
        slopes = np.ascontiguousarray(slopes.transpose(2, 3, 0, 1), np.float32)
        added = np.einsum("gdij,gij->dij", resampler.cubic(slopes), estimate.leading_detail)
        return mix_bands(self.directions.T, added)


def _detail_pixels(images: Sequence[np.ndarray], chips: Sequence[Chip]) -> np.ndarray:
    parts = [high_pass(image, _DETAIL_SIGMA)[:, c.trusted] for image, c in zip(images, chips)]
    return np.concatenate(parts, axis=1).astype(float)


def _windowed_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(row, column, band of `first`, band of `second`)."""
    return smooth(first[:, None] * second[None], _WINDOW).transpose(2, 3, 0, 1)
