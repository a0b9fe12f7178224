"""Images in the cosine domain, which has no seam at their edges.

Frequencies are shares of the Nyquist frequency, so they run from 0 to 1 along each axis.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import fft

from ..core.grid import Shape
from ..core.resample import blur_matrix

GROUND_SLOPE = 2.4  # the power of the ground's colours falls about as the frequency to this
# The frequencies, of rows and of columns, at which filters are designed.
GRID = np.ix_(*2 * [(np.arange(24) + 0.5) / 24])


def to_spectrum(data: np.ndarray) -> np.ndarray:
    """Gives the orthonormal cosine transform of the last two axes."""
    return np.asarray(fft.dctn(data, axes=(-2, -1), norm="ortho"))


def from_spectrum(spectrum: np.ndarray) -> np.ndarray:
    """Inverts `to_spectrum`."""
    return np.asarray(fft.idctn(spectrum, axes=(-2, -1), norm="ortho"))


def detail_spectrum(data: np.ndarray) -> np.ndarray:
    """Gives the spectrum in double precision, for sums of products, with no valid constant term."""
    # Without its level, a flat image leaves no rounding noise that could pass for detail.
    return to_spectrum(data - data[..., :1, :1]).astype(float)


def power_spectrum(data: np.ndarray) -> np.ndarray:
    """Squares `detail_spectrum`. White noise gives its variance at every frequency."""
    return np.asarray(np.square(detail_spectrum(data)))


def frequencies(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Gives the frequency of each row and of each column of a spectrum, shaped to broadcast."""
    return (np.arange(shape[0]) / shape[0])[:, None], (np.arange(shape[1]) / shape[1])[None]


def sampled_power(frequencies: Sequence[np.ndarray], sigma: float, slope: float) -> np.ndarray:
    """Gives the power of ground that was blurred by `sigma` pixels and sampled, with aliasing.

    The ground's own power falls as the frequency to the power of `slope`, and is 1 at Nyquist.
    """
    rows, cols = frequencies
    squares = [y * y + x * x for y in (rows, 2 - rows) for x in (cols, 2 - cols)]
    powers = [np.exp(-((np.pi * sigma) ** 2) * s) * s ** (-slope / 2) for s in squares]
    return np.asarray(np.sum(powers, axis=0))


@cache
def smoothing_response(sigma: float) -> np.ndarray:
    """Gives what `smooth` passes of each frequency of `GRID`."""
    reach = math.ceil(4 * sigma) + 4
    taps = blur_matrix(np.array([float(reach)]), 2 * reach + 1, sigma)[0]
    rows, cols = (
        np.cos(np.pi * axis[..., None] * np.arange(-reach, reach + 1)) @ taps for axis in GRID
    )
    return np.asarray(rows * cols)
