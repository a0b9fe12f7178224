"""Undoing a resampling by nearest neighbour.

Each pixel of such an image is a copy of one from a turned or scaled grid, and so shows ground up
to half a pixel away. Along each axis that displacement is a sawtooth wave. The PAN shows it as a
misfit in proportion to the ground's slope. The wave's frequency is measured once, and its phase
from place to place, as terrain and projections bend it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from ..core.image import erode, mix_bands, per_band
from ..core.pair import Chip
from ..core.resample import high_pass, smooth

# Lengths are in coarse pixels, and frequencies in cycles a pixel.
_DETAIL = 1.5
_WINDOW = 6.0  # the Gaussian in which the phase is measured
_SPECTRUM_SIDE = 256
_SLOWEST = 0.04  # slower waves are a field of displacement, which is measured elsewhere
_MIN_SIDE = 24
_CHIPS = 6
_LOW_CONTRAST = 0.1  # of the mean squared slope; flatter ground gets no more weight
_JUMP = 0.06  # cycles to each side of the sawtooth's jump, where the phase leaves its side in doubt
_PASSES = 2
# The wave's height as the misfit shows it, where 1 is nearest neighbour's. The aliasing of other
# kernels has the same frequencies.
_HEIGHTS = (0.4, 0.7)  # between these, from none of the wave to all of it is undone
# A sawtooth explains 4 to 26% of the misfit in training pairs that have one, and none in the rest.
_MIN_EXPLAINED = 0.03
_SIGN_MARGIN = 1.5  # a wave that fits about as well backwards is no sawtooth


@dataclass(frozen=True)
class _Excess:
    """What the bands' intensity has beyond the PAN, the PAN's slopes, and each pixel's weight."""

    values: np.ndarray
    slopes: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, chip: Chip, mix: np.ndarray, floor: float) -> _Excess:
        bands, pan = chip.level()
        values = high_pass(mix_bands(mix[None], bands) - pan, _DETAIL)[0]
        slopes = np.stack(np.gradient(pan[0]))
        energy = smooth(np.square(slopes).sum(axis=0) + values * values, 1.0)
        return cls(values, slopes, erode(chip.trusted, 1) / (energy + np.float32(floor)))

    def evidence(self, axis: int) -> np.ndarray:
        """Gives the weighted displacement along an axis that each pixel suggests."""
        return np.asarray(self.weights * self.values * self.slopes[axis])

    def sawtooth(self, axis: int, frequency: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fits the wave around each pixel, and gives it with its height."""
        rows, cols = (
            np.exp(2j * np.pi * number * np.arange(side)).astype(np.complex64)
            for number, side in zip(frequency, self.values.shape)
        )
        carrier, evidence = np.outer(rows, cols), self.evidence(axis)
        power = self.weights * self.slopes[axis] ** 2
        terms = np.stack([evidence * carrier.imag, evidence * carrier.real, power])
        sine, cosine, power = smooth(terms, _WINDOW)
        cycles = np.angle(-carrier * (sine + 1j * cosine)) / np.float32(2 * np.pi)
        wave = -cycles * np.minimum((0.5 - np.abs(cycles)) / np.float32(_JUMP), 1)
        return wave, np.float32(2 * np.pi) * np.hypot(sine, cosine) / (power + np.float32(1e-30))

    def moments(self, axis: int, frequency: np.ndarray) -> np.ndarray:
        """Gives the weighted Gram matrix of the wave times each slope and, last, the misfit."""
        terms = np.stack([*self.sawtooth(axis, frequency)[0] * self.slopes, self.values])
        terms = terms.reshape(3, -1).astype(float)
        return np.asarray(terms * self.weights.ravel() @ terms.T)


@dataclass(frozen=True)
class Wave:
    """A sawtooth that shows mostly along `axis`. Both vectors are (row, column)."""

    axis: int
    frequency: np.ndarray
    direction: np.ndarray


@dataclass(frozen=True)
class Lattice:
    """The grid from which a coarse image was copied.

    Attributes:
        mix: The bands' shares in the intensity.
        floor: A squared slope of the PAN that is next to nothing.
        waves: One for each axis along which it was found.
    """

    mix: np.ndarray
    floor: float
    waves: Sequence[Wave]
    reach: float = 4 * _WINDOW

    @classmethod
    def fit(cls, chips: Sequence[Chip]) -> Lattice | None:
        """Finds the grid in a sample of a pair, or None if it shows no sawtooth."""
        chips = [chip for chip in chips if min(chip.coarse.shape) >= _MIN_SIDE][:_CHIPS]
        if not chips:
            return None
        stacks = [high_pass(np.concatenate(chip.level()), _DETAIL) for chip in chips]
        details = np.hstack([stack[:, chip.trusted] for stack, chip in zip(stacks, chips)])
        details = details.astype(float)
        mix = np.linalg.lstsq(details[:-1].T, details[-1], rcond=1e-3)[0]
        floor = _LOW_CONTRAST * float(np.mean(details[-1] ** 2)) + 1e-30
        misfits = [_Excess.of(chip, mix, floor) for chip in chips]
        waves = [wave for axis in (0, 1) if (wave := _wave(misfits, axis))]
        return cls(mix, floor, waves) if waves else None

    def __call__(self, chip: Chip) -> Chip:
        """Carries each coarse pixel along its band's slope to the pixel's own centre."""
        if min(chip.coarse.shape) < 2:
            return chip
        misfit = _Excess.of(chip, self.mix, self.floor)
        moves = np.zeros((2, *chip.coarse.shape), np.float32)
        for wave in self.waves:
            sawtooth, height = misfit.sawtooth(wave.axis, wave.frequency)
            moves += per_band(wave.direction) * (sawtooth * np.interp(height, _HEIGHTS, (0, 1)))
        given = bands = chip.level()[0]
        for _ in range(_PASSES):
            down, across = np.gradient(bands, axis=(1, 2))
            bands = given - moves[0] * down - moves[1] * across
        data = np.where(chip.trusted, bands, chip.coarse.data)
        return replace(chip, coarse=replace(chip.coarse, data=data))


def _wave(misfits: Sequence[_Excess], axis: int) -> Wave | None:
    """Finds the strongest wave in the evidence, if a sawtooth of its frequency explains enough."""
    shape = (_SPECTRUM_SIDE, _SPECTRUM_SIDE)
    power = np.sum([np.abs(fft.rfft2(one.evidence(axis), shape)) ** 2 for one in misfits], axis=0)
    grid = np.stack(np.meshgrid(fft.fftfreq(shape[0]), fft.rfftfreq(shape[1]), indexing="ij"))
    power[np.hypot(*grid) < _SLOWEST] = 0
    peak = grid.reshape(2, -1)[:, power.argmax()]
    # A sawtooth rises slowly and falls at once, so the frequency's sign matters.
    signed = (peak, -peak)
    moments = np.array([np.sum([one.moments(axis, f) for one in misfits], axis=0) for f in signed])
    explained = (2 * moments[:, axis, 2] - moments[:, axis, axis]) / (moments[:, 2, 2] + 1e-30)
    if explained.max() < max(_MIN_EXPLAINED, _SIGN_MARGIN * explained.min()):
        return None
    best = int(explained.argmax())
    direction = np.linalg.lstsq(moments[best, :2, :2], moments[best, :2, 2], rcond=1e-3)[0]
    return Wave(axis, signed[best], direction / np.linalg.norm(direction))
