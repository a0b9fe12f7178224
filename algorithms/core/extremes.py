"""Small minimum and maximum filters, five or more times quicker than SciPy's."""

from __future__ import annotations

import numpy as np


def nearby(extreme: np.ufunc, data: np.ndarray, reach: int) -> np.ndarray:
    """Gives the extreme value within `reach` pixels, along the last two axes.

    Args:
        extreme: `np.minimum` or `np.maximum`; for a mask, `np.logical_or` is quicker.
        data: (..., row, column).
        reach: Pixels to each side.
    """
    for _ in range(2):
        result = data.copy("K")
        for step in range(1, reach + 1):
            extreme(result[..., step:], data[..., :-step], out=result[..., step:])
            extreme(result[..., :-step], data[..., step:], out=result[..., :-step])
        data = result.swapaxes(-1, -2)
    return data
