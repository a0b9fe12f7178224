"""Undoing the PAN's own softness.

The MS is taken to be the ideal result seen through the sensor's MTF. If the PAN needs less blur
than that to match the MS, it carries the difference already, and so would all detail taken from it.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..grid import Geometry
from ..image import Image
from ..pair import Chip

_MAX_SOFTNESS = 0.25  # more than this rings at edges


def softness(measured: Geometry, nominal_sigma: float) -> float:
    """The variance, in squared PAN pixels, of the blur to take out of the PAN."""
    variance = (nominal_sigma**2 - measured.sigma**2) * measured.ratio**2
    return min(max(variance, 0.0), _MAX_SOFTNESS)


def deblur(pan: Image, variance: float) -> Image:
    """The separable three-tap filter whose variance is minus `variance`."""
    side = np.float32(-variance / 2 / (1 + variance))
    padded = np.pad(pan.filled(), ((0, 0), (1, 1), (1, 1)), "edge")
    rows = padded[:, :-2] + padded[:, 2:]
    rows *= side
    rows += padded[:, 1:-1]
    result = rows[..., :-2] + rows[..., 2:]
    result *= side
    result += rows[..., 1:-1]
    result *= np.float32((1 + variance) ** 2)
    return Image(result, pan.valid)


def restore(chip: Chip, variance: float) -> Chip:
    if variance == 0:
        return chip
    sigma = math.sqrt(chip.geometry.sigma**2 + variance / chip.geometry.ratio**2)
    return replace(
        chip, fine=deblur(chip.fine, variance), geometry=replace(chip.geometry, sigma=sigma)
    )
