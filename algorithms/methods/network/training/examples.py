"""What a network learns from."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

MAX_SIDE = 256  # pixels


@dataclass(frozen=True)
class Example:
    """An image that goes into a network, and the one that should come out.

    Args:
        inputs: (channel, row, column), of at most `MAX_SIDE` a side.
        wanted: (channel, row, column), of the same size.
        weights: (row, column); each pixel's error is multiplied by its weight, which may be 0.
        metric: A square matrix that maps a pixel's error to a vector whose length is its cost. The
            loss is quadratic for costs below 1, and linear above.
        conditions: The numbers that scale and shift the first layer; there may be none.
    """

    inputs: np.ndarray
    wanted: np.ndarray
    weights: np.ndarray
    metric: np.ndarray
    conditions: np.ndarray
