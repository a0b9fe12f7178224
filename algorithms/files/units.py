"""Telling whether a file without scale tags holds another's stored values or its physical ones."""

from __future__ import annotations

from itertools import islice

import numpy as np

from ..core.grid import Window
from ..core.image import scattered_windows
from .reader import Raster

_SAMPLE_SIDE = 64
_SAMPLE_WINDOWS = 8  # that have data; the two levels to choose between are many times apart


def holds_stored_values_of(raster: Raster, other: Raster) -> bool:
    """Tells whether `raster` lacks the scale of `other`, though its values need it.

    Other programs write their results in a product's counts, and drop the scale of its metadata.
    """
    if len(raster.bands) != len(other.bands) or _is_scaled(raster) or not _is_scaled(other):
        return False
    ours, physical = _band_means(raster), _band_means(other)
    if ours is None or physical is None:
        return False
    stored = [(mean - band.offset) / band.scale for mean, band in zip(physical, other.bands)]
    level, as_physical, as_stored = (
        np.log(np.abs(means).sum() + 1e-30) for means in (ours, physical, stored)
    )
    return bool(abs(level - as_stored) < abs(level - as_physical))


def _is_scaled(raster: Raster) -> bool:
    return any((band.scale, band.offset) != (1, 0) for band in raster.bands)


def _band_means(raster: Raster) -> np.ndarray | None:
    windows = scattered_windows(Window.whole(raster.shape), _SAMPLE_SIDE)
    samples = (raster.source.read(window).pixels() for window in windows)
    found = [*islice((pixels for pixels in samples if pixels.size), _SAMPLE_WINDOWS)]
    return np.hstack(found).mean(axis=1, dtype=np.float64) if found else None
