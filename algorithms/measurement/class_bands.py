"""Telling a map of classes or flags from an image, by its pixels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..core.image import Image

_MOST_CLASSES = 32  # Sentinel-2's scene classification has 12, and Landsat's flags about 20
# Of neighbouring pixels. Sensor noise keeps even a dark band of few levels under a half.
_EQUAL_SHARE = 0.6


def find_class_bands(images: Sequence[Image]) -> np.ndarray:
    """For each band of a sample, whether it holds patches of a few whole numbers."""
    pairs = [image.valid[:, 1:] & image.valid[:, :-1] for image in images]
    equal = sum(
        ((image.data[..., 1:] == image.data[..., :-1]) & pair).sum(axis=(1, 2))
        for image, pair in zip(images, pairs)
    )
    found = np.asarray(equal > _EQUAL_SHARE * sum(map(np.count_nonzero, pairs)))
    for band in np.flatnonzero(found):
        values = np.concatenate([image.data[band, image.valid] for image in images])
        found[band] = (values % 1 == 0).all() and 1 < len(np.unique(values)) <= _MOST_CLASSES
    return found
