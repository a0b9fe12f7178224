"""How far the MS's blur can be undone before its noise shows as coloured blotches."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import fft

from ..image import per_band
from ..pair import Chip
from .statistics import SceneStatistics, safe_divide

_CHIPS = 6
_MAX_NOISE = 0.15
_SOFT_SIGMA = 0.55


def caution_for(chips: Sequence[Chip]) -> float:
    """A value for `Geometry.caution`.

    What the PAN does not explain of the MS should be ground, with a 1 / f^2 spectrum seen through
    the blur, plus white noise. Two rings of the spectrum give the ratio of the two.
    """
    chips = sorted(chips, key=lambda chip: -float(chip.trusted.mean()))[:_CHIPS]
    geometry, gains = chips[0].geometry, SceneStatistics.of(chips).gains
    observed, expected = np.zeros((2, len(gains))), np.zeros(2)
    for chip in chips:
        ms, pan = chip.level(gains[:, None])
        power = fft.dctn(ms - per_band(gains) * pan, axes=(1, 2), norm="ortho").astype(float) ** 2
        rows, cols = np.ix_(*(np.pi * np.arange(side) / side for side in ms.shape[1:]))
        aliases = [
            y * y + x * x + 1e-9 for y in (rows, 2 * np.pi - rows) for x in (cols, 2 * np.pi - cols)
        ]
        ground = np.sum(
            [np.exp(-(geometry.sigma**2) * square) / square for square in aliases], axis=0
        )
        frequency = np.hypot(rows, cols) / np.pi
        for index, ring in enumerate([np.abs(frequency - 0.4) < 0.15, frequency > 1]):
            if ring.any():
                observed[index] += power[:, ring].mean(axis=1)
                expected[index] += ground[ring].mean()
    middle, top = observed
    signal = safe_divide(middle - top, expected[0] - expected[1])
    noise = (top - signal * expected[1]) / len(chips)
    ratios = np.where(signal > 0, safe_divide(noise, signal), _MAX_NOISE * (top > 0))
    measured = 2 * max(float(np.minimum(ratios, _MAX_NOISE).mean()), 0)
    # Soft products are resampled ones, whose bands lie slightly apart; deblurring gives fringes.
    return geometry.caution + measured + 0.15 * max(geometry.sigma - _SOFT_SIGMA, 0)
