"""Damping the false colour that cameras leave in their finest detail.

Demosaicing and JPEG compression put zips and speckle into the differences between bands. These
vanish on the coarse grid, so no fit can see them, and the slopes on such differences are steep.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.blas import matmul
from ...core.image import Image, erode, mix_bands, per_band, pixels_of
from ...core.resample import high_pass, smooth

_FINEST = 0.7  # sigma, pixels
_MIDDLE = 2.5
# Only a colour camera is taken to do this. Between the detectors of other sensors, such colours are
# real, and damping them costs up to 3 dB.
CAMERA_BANDS = 3


@dataclass(frozen=True)
class FalseColour:
    """`matrix` (band, band) gives the part of the finest detail that is false."""

    matrix: np.ndarray

    @classmethod
    def find(cls, images: Sequence[Image], noise: np.ndarray) -> FalseColour | None:
        """None unless a colour of the sample is finer grained than its brightness.

        Args:
            images: Of the fine image, denoised.
            noise: Each band's deviation, which sets its weight.
        """
        finest, middle = [], []
        for image in images:
            data, clear = image.filled() / per_band(noise), erode(image.valid, 2)
            finest.append(Image(high_pass(data, _FINEST), clear))
            middle.append(Image(smooth(data, _FINEST) - smooth(data, _MIDDLE), clear))
        fine, mid = (pixels_of(parts).astype(float) for parts in (finest, middle))
        energy, axes = np.linalg.eigh(matmul(mid, mid.T))
        fineness = (np.square(matmul(axes.T, fine)).sum(axis=1) + 1e-30) / (np.abs(energy) + 1e-30)
        false = np.maximum(1 - fineness[-1] / fineness, 0)
        return cls(noise[:, None] * (axes * false) @ axes.T / noise) if false.any() else None

    def removed_from(self, data: np.ndarray) -> np.ndarray:
        return np.asarray(data - high_pass(mix_bands(self.matrix, data), _FINEST))
