"""The two simple results that a sharpened image must not lose to, and the score."""

from __future__ import annotations

import numpy as np

from bandfusion.algorithms.core.pair import Chip
from bandfusion.algorithms.core.resample import high_pass


def cubic(chip: Chip) -> np.ndarray:
    return chip.resampler.cubic(chip.coarse.data)


def textbook_glp(chip: Chip) -> np.ndarray:
    """The generalised Laplacian pyramid with least-squares slopes, and the chip's own blur."""
    reduced = chip.resampler.down(chip.fine.data)
    guides, bands = (high_pass(x, 1.0).reshape(len(x), -1) for x in (reduced, chip.coarse.data))
    slopes = np.linalg.lstsq(guides.T.astype(float), bands.T.astype(float), rcond=None)[0].T
    return cubic(chip) + np.tensordot(slopes, chip.fine.data - chip.resampler.cubic(reduced), 1)


def ergas(truth: np.ndarray, fused: np.ndarray, ratio: float) -> float:
    squares = np.square(fused - truth, dtype=float).mean(axis=(1, 2))
    return float(100 / ratio * np.sqrt(np.mean(squares / truth.mean(axis=(1, 2)) ** 2)))
