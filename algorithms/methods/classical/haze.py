"""Approaching the darkest level of each band smoothly.

No ground is much darker than a band's haze, the light that the air itself sends. Injected detail
does not know that, and would push shadows and water down to black.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.extremes import nearby
from ...core.grid import Window
from ...core.pair import Chip
from .statistics import darkest

_DEPTH = 0.15  # of the way from the level up to the mean; 0.1 to 0.5 score alike in training
_MAX_DEPTH = 0.4  # of the level itself, so that band ratios stay meaningful
_SLACK = 0.1  # a coarse pixel that is darker by less than this share needs no room of its own


@dataclass(frozen=True)
class Haze:
    """For each band, the `level` of its darkest coarse pixels, and the `depth` allowed below it."""

    level: np.ndarray
    depth: np.ndarray

    @classmethod
    def fit(cls, chips: Sequence[Chip]) -> Haze:
        """From a sample; only its coarse image is read."""
        pixels = np.concatenate([chip.coarse.pixels() for chip in chips], axis=1)
        level = darkest(pixels)
        depth = np.minimum(_DEPTH * (pixels.mean(axis=1, dtype=float) - level), _MAX_DEPTH * level)
        return cls(level.astype(np.float32), depth.astype(np.float32))

    def ease(self, fused: np.ndarray, chip: Chip, window: Window) -> None:
        """Bends the values below each band's level, in place, onto an exponential tail.

        The level is lower wherever the coarse image itself is darker than its sample was.

        Args:
            fused: The sharpened bands on `window`.
            chip: The pair around the window.
            window: Fine pixels of the chip.
        """
        for band, coarse, level, most in zip(fused, chip.coarse.data, self.level, self.depth):
            if most <= 0:
                continue  # the haze has been taken out already, or the band is constant
            below = np.flatnonzero(band < level)
            if not below.size:
                continue
            knee = np.full(below.size, level)
            darker = np.minimum(coarse / np.float32(1 - _SLACK) - level, 0) * chip.coarse.valid
            if darker.any():
                room = chip.resampler.cubic(nearby(np.minimum, darker, 1), window)
                knee += np.minimum(room.take(below), 0)
            values = band.take(below)
            is_bent = (values < knee) & (knee > 0)
            knee = knee[is_bent]
            depth = np.minimum(most, np.float32(_MAX_DEPTH) * knee)
            band.put(below[is_bent], knee + depth * np.expm1((values[is_bent] - knee) / depth))
