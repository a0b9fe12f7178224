"""A cube's noise, and the few spectral directions that rise above it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.blas import matmul
from ..core.image import mix_bands, per_band
from .noise import unexplained
from .ridge import leading_axes

_MAX_COMPONENTS = 40  # time and memory grow with it, and further ones hold little
_ROUNDS = 2
_PIECE = 4096  # pixels that are held in double precision at once
_LEAST_NOISE = 1e-4  # of a band's deviation; no sensor is 80 dB above its noise
_ROUNDING = 1e-7  # of float32
_LEAST_OF_UNEXPLAINED = 0.5
_EDGE_MARGIN = 1.05  # for the error in the estimated noise
_LEAST_SHARE = 0.2  # of a band's noise that is taken to lie outside the components


@dataclass(frozen=True)
class Subspace:
    """A cube's signal space. `basis` (band, component) is orthonormal in units of the `noise`.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> cube = rng.uniform(0, 100, (30, 3)) @ rng.uniform(0, 1, (3, 5000))  # three materials
        >>> subspace = Subspace.fit(cube + rng.normal(0, 2, cube.shape))
        >>> subspace.size, round(float(subspace.noise.mean()), 1)
        (3, 2.0)
    """

    mean: np.ndarray
    noise: np.ndarray
    basis: np.ndarray

    @classmethod
    def fit(cls, pixels: np.ndarray) -> Subspace:
        """Fits (band, count) pixels by factor analysis: noise is what the main components leave."""
        bands, count = pixels.shape
        mean = pixels.mean(axis=1, dtype=float)
        pieces = (
            pixels[:, start : start + _PIECE] - mean[:, None] for start in range(0, count, _PIECE)
        )
        covariance = np.sum([matmul(centred, centred.T) for centred in pieces], axis=0) / count
        floor = _LEAST_NOISE * np.sqrt(covariance.diagonal()) + _ROUNDING * np.abs(mean).max()
        floor = np.maximum(floor, 1e-27)
        noise = np.maximum(unexplained(covariance, count), floor)
        # A band that becomes a component of its own would seem ever less noisy.
        floor = np.maximum(floor, _LEAST_OF_UNEXPLAINED * noise)
        limit = max(1, min(_MAX_COMPONENTS, bands // 2, count // 4))
        # Pure noise reaches this far (Marchenko and Pastur).
        edge = (_EDGE_MARGIN * (1 + np.sqrt(bands / count))) ** 2

        def analysed(noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            energy, vectors = leading_axes(covariance / np.outer(noise, noise), limit)
            size = max(int((energy > edge).sum()), 1)
            return energy[:size], vectors[:, :size]

        energy, vectors = analysed(noise)
        for _ in range(_ROUNDS):
            inside = vectors**2
            share = np.maximum(1 - inside.sum(axis=1), _LEAST_SHARE) * (1 - len(energy) / count)
            left = np.maximum(covariance.diagonal() - noise**2 * (inside @ energy), 0)
            noise = np.maximum(np.sqrt(left / share), floor)
            energy, vectors = analysed(noise)
        return cls(mean, noise, vectors)

    @property
    def size(self) -> int:
        return self.basis.shape[1]

    @property
    def spectra(self) -> np.ndarray:
        """The components' spectra as (band, component), in the bands' units."""
        return np.asarray(self.noise[:, None] * self.basis)

    def encode(self, data: np.ndarray) -> np.ndarray:
        """Projects bands onto the components, each of which has unit noise."""
        return mix_bands(self.basis.T / self.noise, data - per_band(self.mean))

    def decode(self, components: np.ndarray, bands: slice = slice(None)) -> np.ndarray:
        if self.size == len(self.noise):  # a few bands are their own components
            data = components[bands] * per_band(self.noise[bands])
        else:
            data = mix_bands(self.spectra[bands], components)
        data += per_band(self.mean[bands])
        return data
