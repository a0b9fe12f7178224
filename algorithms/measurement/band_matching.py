"""Giving all bands one blur and one position.

A band that is slightly softer than the others, or slightly apart, differs from them at every edge.
Deblurring would turn that difference into a coloured fringe.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.image import erode, per_band
from ..core.resample import high_pass
from ..estimation.sampling import safe_divide

# Chosen on the training pairs. A band gets half of its estimate when the others and the guides
# predict all but one part in _PRIOR of its detail. Ground alone, such as shadows on one side of
# trees, gives estimates of up to _CHANCE pixels; well beyond that, only the weak prior is left.
_PRIOR = 25.0
_WEAK_PRIOR = 1.0
_CHANCE = 0.025
_RIDGE = 0.003
_FEW_PIXELS = 4000  # a smaller sample adds more than 1 to either prior
_PIXELS = 40_000


@dataclass(frozen=True)
class BandMatching:
    """A correction of each band's blur and position. `amounts` (3, band) weigh its `_derivatives`.

    The first two rows are shifts in pixels. The third is half the variance of an added blur.
    """

    amounts: np.ndarray

    @classmethod
    def fit(
        cls, stacks: Sequence[np.ndarray], masks: Sequence[np.ndarray], bands: int
    ) -> BandMatching:
        """Finds the amounts under which bands and guides best predict one another's detail.

        Args:
            stacks: Samples of the coarse bands, followed by the reduced guides.
            masks: The pixels of each sample that count.
            bands: How many are coarse.
        """
        samples, pixels = [], 0
        for stack, mask in zip(stacks, masks):
            detail = high_pass(stack - stack[:, :1, :1], 1.0)
            clear = erode(mask, 2)
            samples.append(np.stack([x[:, clear] for x in (detail, *_derivatives(detail))]))
            pixels += int(clear.sum())
            if pixels > _PIXELS:
                break
        details, *derivatives = np.concatenate(samples, axis=2).astype(float)
        unit = safe_divide(1, np.linalg.norm(details, axis=1, keepdims=True))
        details *= unit
        identity = np.eye(len(details))
        precision = np.linalg.inv(details @ details.T + _RIDGE * identity)
        amounts, doubt = [], _FEW_PIXELS / max(pixels, 1)
        for derivative in derivatives:
            # What merely scales the detail is a gain, and no change of blur.
            change = derivative * unit
            change -= np.vdot(change[bands:], details[bands:]) / len(details[bands:]) * details
            gram = change @ change.T
            slope = (precision * (change @ details.T)).sum(axis=1)
            curvature = precision * gram
            scale = gram.diagonal().mean() + 1e-12
            size = np.mean(_solved(curvature, slope, _WEAK_PRIOR * scale + doubt, bands) ** 2)
            prior = _WEAK_PRIOR + _PRIOR / (1 + size / _CHANCE**2)
            amounts.append(_solved(curvature, slope, prior * scale + doubt, bands))
        return cls(np.array(amounts))

    def __call__(self, ms: np.ndarray) -> np.ndarray:
        matched = ms.copy()
        for amount, derivative in zip(self.amounts, _derivatives(ms)):
            derivative *= per_band(amount)
            matched += derivative
        return matched


def _solved(curvature: np.ndarray, slope: np.ndarray, prior: float, bands: int) -> np.ndarray:
    amounts = -np.linalg.solve(curvature + prior * np.eye(len(slope)), slope)
    # What all bands share is the pair's shift and blur, which are measured elsewhere.
    return np.asarray(amounts[:bands] - amounts[:bands].mean())


def _derivatives(data: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gives the slopes down and across, and the Laplacian."""
    padded = np.pad(data, ((0, 0), (1, 1), (1, 1)), "edge")
    above, below = padded[:, :-2, 1:-1], padded[:, 2:, 1:-1]
    left, right = padded[:, 1:-1, :-2], padded[:, 1:-1, 2:]
    return (below - above) / 2, (right - left) / 2, (above + below) + (left + right) - 4 * data
