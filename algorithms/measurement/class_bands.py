"""Telling a map of classes or flags from an image, by its pixels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..core.image import Image, pixels_of

_MOST_CLASSES = 32  # Sentinel-2's scene classification has 12, and Landsat's flags about 20
_EQUAL_SHARE = 0.6  # of neighbouring pixels
_FEWER_LEVELS = 8  # times, than the bands beside it
_LEVELS_OF_A_BYTE = 256
_JUMP = 2  # the mean step between unequal neighbours; an image of few levels goes one at a time


def find_class_bands(images: Sequence[Image]) -> np.ndarray:
    """Marks the bands of a sample that hold patches of a few whole numbers, as no image does.

    A dark or flat scene in 8 bits has such patches too, but it passes through each level in turn.
    With more bits, a sensor's noise breaks them up.
    """
    steps = np.concatenate(
        [np.diff(image.data)[:, image.valid[:, 1:] & image.valid[:, :-1]] for image in images],
        axis=1,
    )
    changes = np.count_nonzero(steps, axis=1)
    found = np.asarray(changes < (1 - _EQUAL_SHARE) * steps.shape[1])
    if not found.any():
        return found
    values = [np.unique(band) for band in pixels_of(images)]
    levels = np.array([len(one) for one in values])
    found &= (levels <= _MOST_CLASSES) & np.array([(one % 1 == 0).all() for one in values])
    if found.all():
        return ~found
    jumps = np.abs(steps).sum(axis=1) > _JUMP * changes
    is_odd = (levels > 1) & (_FEWER_LEVELS * levels <= np.median(levels[~found]))
    return np.asarray(found & is_odd & (jumps | (levels.max() > _LEVELS_OF_A_BYTE)))
