"""Linear filters built from a few Gaussian blurs, and the Wiener filter among them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ..core.image import mix_bands
from ..core.resample import smooth
from .spectra import GRID, smoothing_response

_SIGMAS = (0.4, 0.6, 0.9, 1.7)  # pixels


def _responses() -> np.ndarray:
    return np.array([1 - smoothing_response(sigma).ravel() for sigma in _SIGMAS])


def _details(data: np.ndarray) -> np.ndarray:
    details = np.empty((len(_SIGMAS), *data.shape), data.dtype)
    for detail, sigma in zip(details, _SIGMAS):
        np.subtract(data, smooth(data, sigma), out=detail)
    return details


@dataclass(frozen=True)
class HighPass:
    """A filter that passes nothing of an image's level: a weighted sum of its details."""

    weights: np.ndarray

    @classmethod
    def nearest(cls, response: np.ndarray) -> HighPass:
        """Fits the filter to a `response` on `spectra.GRID`, with broad scales counting most."""
        weight = 1 / np.hypot(*GRID).ravel()
        return cls(np.linalg.lstsq((_responses() * weight).T, response.ravel() * weight, 1e-4)[0])

    def __call__(self, data: np.ndarray) -> np.ndarray:
        return mix_bands(self.weights[None], _details(data))[0]


@dataclass(frozen=True)
class Wiener:
    """Estimates the noise in an image whose signal-to-noise ratio varies from pixel to pixel.

    The image is split into parts whose signals are uncorrelated, and so are their noises. Shrinking
    each part by itself is then the best filter that these blurs can make, at any ratio.

    Attributes:
        parts: (part, blur): each part as a mix of the image's details.
        noisiness: Each part's noise over its signal, where the two spectra are as given.

    Example:
        >>> wiener = Wiener.design(signal=np.hypot(*GRID) ** -2, noise=np.ones((24, 24)))
        >>> noise = np.random.default_rng(0).normal(size=(64, 64)).astype("f")
        >>> for ratio in (0.001, 1000):  # all is noise under a weak signal, and none under a strong
        ...     print(round(float(wiener.noise_in(noise, np.float32(ratio)).std()), 1))
        1.0
        0.0
    """

    parts: np.ndarray
    noisiness: np.ndarray

    @classmethod
    def design(cls, signal: np.ndarray, noise: np.ndarray) -> Wiener:
        """Designs it for two power spectra on `spectra.GRID`, each times the cost of an error."""
        responses = _responses()
        signals, noises = (responses * power.ravel() @ responses.T for power in (signal, noise))
        noisiness, axes = linalg.eigh(noises, signals)
        shares = axes.T @ responses @ noise.ravel() / noisiness
        return cls(axes.T * shares[:, None], noisiness)

    def noise_in(self, data: np.ndarray, ratio: np.ndarray) -> np.ndarray:
        """Estimates the noise in `data`, whose signal-to-noise `ratio` may vary by pixel."""
        noisiness = self.noisiness.astype(np.float32)
        parts = mix_bands(self.parts * noisiness[:, None], _details(data))
        for part, own in zip(parts, noisiness):
            part /= ratio + own
        return np.asarray(parts.sum(axis=0))
