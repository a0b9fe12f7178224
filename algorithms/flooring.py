"""Keeping a sharpened band from going negative where its source does not."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from .grid import Window
from .pair import Chip
from .resample import smooth

REACH = 6  # fine pixels
_SIGMA = 1.7


def keep_above(floor: float, values: np.ndarray, chip: Chip, band: int, window: Window) -> None:
    """Raises `values` (one band on `window`) to `floor`, unless coarse pixels nearby are below it.

    What that adds is taken from the pixels around, since clipping alone would brighten dark water.
    """
    level = np.float32(floor)
    if values.min() >= level:
        return
    valid, height = chip.valid(window), values - level
    deficit = np.maximum(-height, 0) * valid
    below = (chip.coarse.data[band] < level) & chip.coarse.valid
    if below.any():
        deficit *= ~chip.resampler.nearest(ndimage.maximum_filter(below, 5), window)
    if deficit.any():
        spare = np.maximum(height, 0) * valid
        share = smooth(deficit, _SIGMA) / (smooth(np.maximum(spare, deficit), _SIGMA) + 1e-30)
        values[:] = level + (height + deficit - spare * np.minimum(share, 1))
