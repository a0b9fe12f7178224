"""Spreading what a prediction misses of the HSI over the fine grid, without the HSI's noise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np

from ...core.blas import matmul
from ...core.grid import Shape
from ...core.image import mix_bands, per_band
from ...core.spectra import frequencies, from_spectrum, to_spectrum
from .ridge import principal_directions

_CELLS = 12  # the spectrum is summarised on this many cells a side
_SLOPE = 1.2  # the ground's power falls as the squared frequency to this power
# The models that are tried. Knees are squared radians a coarse pixel; the rest, units of noise.
_KNEES = (0.03, 0.3, 1.5, 8.0)
_AMPLITUDES = 10.0 ** np.arange(-2, 7, 0.25)
_FLOORS = 10.0 ** np.arange(0, 5, 0.5)
_FLOOR_COST = 10  # of twice the log-likelihood: three deviations, for one more parameter


def _radians(shape: Shape) -> list[np.ndarray]:
    return [np.pi * share for share in frequencies(shape)]


@lru_cache(maxsize=64)
def _ground_spectrum(shape: Shape, sigma: float, knee: float) -> np.ndarray:
    """A power law that levels off below `knee`, after the sensor's blur and sampling."""
    rows, cols = _radians(shape)
    aliases = [y * y + x * x for y in (rows, 2 * np.pi - rows) for x in (cols, 2 * np.pi - cols)]
    powers = [np.exp(-(sigma**2) * f) * ((1 + knee) / (f + knee)) ** _SLOPE for f in aliases]
    return np.asarray(sum(powers), np.float32)


@dataclass(frozen=True)
class Kriging:
    """A Wiener filter on the coarse grid for each principal direction of the misfit.

    Each direction's spectrum is ground, with a knee and an amplitude, over a white floor. The HSI's
    noise makes 1 of that floor and is removed. The rest is what two real sensors disagree on; it is
    kept, but not deblurred.
    """

    directions: np.ndarray
    knees: np.ndarray
    amplitudes: np.ndarray
    floors: np.ndarray
    sigma: float

    @classmethod
    def fit(cls, misfits: Sequence[np.ndarray], sigma: float) -> Kriging:
        flat = np.hstack([misfit.reshape(len(misfit), -1) for misfit in misfits])
        directions = principal_directions(flat)[::-1]
        power = np.zeros((len(directions), _CELLS**2))
        ground = np.zeros((len(_KNEES), _CELLS**2))
        counts = np.zeros(_CELLS**2)
        for misfit in misfits:
            shape = misfit.shape[1:]
            rows, cols = ((share * _CELLS).astype(int) for share in frequencies(shape))
            cells = (rows * _CELLS + cols).ravel()
            spectra = to_spectrum(mix_bands(directions, misfit)) ** 2
            models = [_ground_spectrum(shape, sigma, knee) for knee in _KNEES]
            for total, values in (*zip(power, spectra), *zip(ground, models)):
                total += np.bincount(cells, values.ravel(), _CELLS**2)
            counts += np.bincount(cells, minlength=_CELLS**2)
        knee, amplitude, floor = map(
            np.array, zip(*product(range(len(_KNEES)), _AMPLITUDES, _FLOORS))
        )
        expected = amplitude[:, None] * (ground / np.maximum(counts, 1))[knee] + floor[:, None]
        # Minus twice the log-likelihood; a floor above the HSI's own noise has to earn its place.
        cost = np.log(expected) @ counts + matmul(power, 1 / expected.T) + _FLOOR_COST * (floor > 1)
        best = cost.argmin(axis=1)
        return cls(directions, np.array(_KNEES)[knee[best]], amplitude[best], floor[best], sigma)

    def __call__(self, misfit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The correction that is to be deblurred and enlarged, and the misfit's noise."""
        shape = misfit.shape[1:]
        spectra = to_spectrum(mix_bands(self.directions, misfit))
        signal = np.stack([_ground_spectrum(shape, self.sigma, knee) for knee in self.knees])
        signal *= per_band(self.amplitudes)
        rows, cols = _radians(shape)
        blur = np.exp(-(self.sigma**2) * (rows**2 + cols**2) / 2, dtype=np.float32)
        noise = spectra / (signal + per_band(self.floors))
        spectra = noise * (signal + per_band(self.floors - 1) * blur)
        back = self.directions.T
        return mix_bands(back, from_spectrum(spectra)), mix_bands(back, from_spectrum(noise))
