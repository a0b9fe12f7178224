"""Keeping shadows from going black.

A slope that suits the scene is too steep for a band in which the ground nearby is dark, such as
red under trees. The detail then reaches below anything that the coarse image holds. There it is
bent towards a floor, and the neighbourhood is dimmed so that its mean stays as it was.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...core.extremes import nearby
from ...core.image import per_band
from ...core.pair import Chip

REACH = 2  # coarse pixels; the filters' tails beyond them are lost in the noise

_DARKEST = 0.005  # the quantile of the coarse pixels that stands for the darkest ground
_PIXELS = 25_000  # over a hundred then lie below it
_FLOOR = 0.6  # of that; the air's own light and the sky's keep a shadow from going much lower
_BELOW_COARSE = 0.9  # of the coarse pixels nearby; the floor is never higher
_SIGNED = 0.5  # of a band's mean; noise and ringing reach less far below 0
_SOFTNESS = 2.0  # the bend's width, over the mean depth by which the neighbourhood overshoots
_LEAST_DIMMING = 0.25  # more would flatten the neighbourhood in its turn


@dataclass(frozen=True)
class Shadows:
    """`floors` has a value for each band; minus infinity for one whose values are signed."""

    floors: np.ndarray

    @classmethod
    def fit(cls, pixels: np.ndarray) -> Shadows:
        """From (band, count) pixels of the coarse image."""
        pixels = pixels[:, :: pixels.shape[1] // _PIXELS + 1]
        darkest = np.quantile(pixels, _DARKEST, axis=1)
        signed = darkest < -_SIGNED * pixels.mean(axis=1)
        return cls(np.where(signed, -np.inf, _FLOOR * np.maximum(darkest, 0)).astype(np.float32))

    def lift(self, fused: np.ndarray, bands: slice, chip: Chip) -> None:
        """Changes `fused` in place. It holds those `bands`, on the whole of a chip without gaps."""
        dark = np.flatnonzero(fused.min(axis=(1, 2)) < self.floors[bands])
        if not dark.size:
            return
        down, enlarge = chip.resampler.down, chip.resampler.cubic
        floor = per_band(self.floors[bands][dark])
        # Ground that is darker than the sample's has a lower floor.
        if (lowered := np.minimum(_BELOW_COARSE * chip.coarse.data[bands][dark] - floor, 0)).any():
            # x - |x| is twice the negative part, and several times quicker than np.minimum.
            half = enlarge(nearby(np.minimum, lowered, 1) / 2)
            half -= np.abs(half)
            floor = np.add(half, floor, out=half)
        height = fused[dark]
        height -= floor
        level = down(height)
        width = enlarge(np.float32(_SOFTNESS) * (down(np.abs(height)) - level))
        np.square(width, out=width)
        width += np.square(height)
        height += np.sqrt(width, out=width)
        height *= enlarge(np.clip(level / (down(height) + 1e-30), _LEAST_DIMMING / 2, 1 / 2))
        height += floor
        fused[dark] = height
