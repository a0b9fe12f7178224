"""Ridge regression in a sliding Gaussian window."""

from __future__ import annotations

import numpy as np

from ..core.resample import smooth


def windowed_ridge(
    inputs: np.ndarray, targets: np.ndarray, strength: np.ndarray | float, sigma: float
) -> np.ndarray:
    """Regresses `targets` on `inputs` around each pixel, as slopes (input, target, row, column).

    Args:
        inputs: (input, row, column), about zero.
        targets: (target, row, column), about zero.
        strength: The positive ridge, in the inputs' squared units. It may vary by pixel.
        sigma: The window's width, in pixels.

    Example:
        >>> guide = np.random.default_rng(0).normal(size=(1, 16, 32)).astype("f")
        >>> band = guide * np.repeat(np.float32([2, -1]), 16)  # another slope in each half
        >>> slopes = windowed_ridge(guide, band, 1e-4, sigma=2)
        >>> [round(float(slopes[0, 0, 8, col]), 2) for col in (4, 28)]
        [2.0, -1.0]
    """
    strength, count = np.asarray(strength, np.float32), len(inputs)
    products = smooth(inputs[:, None] * targets, sigma)
    grams = np.empty((count, *inputs.shape), products.dtype)
    for index, one in enumerate(inputs):
        grams[index, index:] = grams[index:, index] = smooth(one * inputs[index:], sigma)
        grams[index, index] += strength
    # Elimination on whole images: `np.linalg.solve` calls LAPACK once a pixel, and is far slower.
    for pivot in range(count):
        # In exact arithmetic no pivot is below the ridge.
        inverse = 1 / np.maximum(grams[pivot, pivot], strength)
        for rows in (products, grams[:, pivot + 1 :]):
            rows[pivot] *= inverse
            for other in range(count):
                if other != pivot:
                    rows[other] -= grams[other, pivot] * rows[pivot]
    return products
