"""Kernel features of an image's colours, with which a ridge regression can follow a curve."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.image import mix_bands, per_band
from .ridge import principal_directions

_CENTRES = 64  # the time for a pixel grows with it; 96 gain under 0.01 dB
_LENGTH = 2.0  # in units of the scaled colours' total deviation
_TIP = 0.05  # a squared distance; a pointed tip would pass on the image's noise
_JITTER = 1e-3  # keeps centres that nearly coincide from making the kernel singular
_PIECE = 8192  # pixels whose kernels fit the processor's cache


@dataclass(frozen=True)
class Kernels:
    """Laplacian kernels, rounded at the centre. They fade out, so unseen colours get nothing.

    `centres` (component, count) are points among the colours, less `mean` and after `rotation`.
    """

    mean: np.ndarray
    rotation: np.ndarray
    centres: np.ndarray

    @classmethod
    def among(cls, pixels: np.ndarray, noise: np.ndarray, seed: int) -> Kernels:
        """Centres them on some of the (band, count) `pixels`, whose bands have this `noise`."""
        mean = pixels.mean(axis=1)
        energy, axes = principal_directions((pixels - mean[:, None]) / noise[:, None])
        energy += 1e-6
        # Half-whitened, so that minor colours count without their noise taking over.
        rotation = (energy**-0.25 / np.sqrt(np.sqrt(energy).sum()))[:, None] * axes / noise
        picked = pixels[:, np.random.default_rng(seed).integers(0, pixels.shape[1], _CENTRES)]
        return cls(mean, rotation, (rotation @ (picked - mean[:, None])).astype(np.float32))

    @property
    def whitening(self) -> np.ndarray:
        """The mixes of the kernels on which a plain ridge equals a kernel ridge."""
        energy, axes = np.linalg.eigh(self._at(self.centres).astype(float))
        return np.asarray((axes / np.sqrt(np.maximum(energy, 0) + _JITTER)).T)

    def __call__(self, image: np.ndarray, mixes: np.ndarray | None = None) -> np.ndarray:
        """Evaluates the kernels, or only these `mixes` of them, on a (band, row, column) image."""
        points = mix_bands(self.rotation, image - per_band(self.mean)).reshape(len(image), -1)
        values = np.empty((_CENTRES if mixes is None else len(mixes), points.shape[1]), np.float32)
        for start in range(0, points.shape[1], _PIECE):
            piece = self._at(points[:, start : start + _PIECE])
            values[:, start : start + _PIECE] = piece if mixes is None else mix_bands(mixes, piece)
        return values.reshape(-1, *image.shape[1:])

    def _at(self, points: np.ndarray) -> np.ndarray:
        # One product gives |c - p|^2 = -2 c.p + |p|^2 + |c|^2.
        lengths = np.square(self.centres).sum(axis=0) + _TIP
        left = np.vstack([-2 * self.centres, np.ones_like(lengths), lengths]) / _LENGTH**2
        squares = np.einsum("ip,ip->p", points, points)
        values = mix_bands(left.T, np.vstack([points, squares, np.ones_like(squares)]))
        np.sqrt(np.abs(values, out=values), out=values)
        return np.asarray(np.exp(np.negative(values, out=values), out=values))
