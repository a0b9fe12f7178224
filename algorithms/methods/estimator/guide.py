"""Cleaning the guide: taking out its noise, and a PAN's own softness."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from ...core.blas import matmul
from ...core.image import Image, mix_bands
from ...core.pair import Chip
from ...core.resample import filtered
from ...estimation.denoising import Denoiser
from ...estimation.noise import grain_of
from ...estimation.sampling import detail_of, gathered, safe_divide
from ...measurement.sensor import Sensor

_CHIPS = 4
_NOTABLE_NOISE = 0.03  # of the energy of the bands' finest detail; less is not worth the time
_FULL_GRAIN = 0.2  # of that energy too; a PAN with this much finest grain is restored by half
_BINOMIAL = (0.5, 0.25)  # taps from the centre on, which pass nothing at the Nyquist frequency
# How many times finer grained than its brightness a guide's colours may be, and how much more so
# if the bands match it.
_TOLERANCE = (1.5, 30.0)
_RIDGE = 1e-4
# Variances of a blur, in squared PAN pixels.
_TYPICAL_SOFTNESS = 0.09  # the mean of the training pairs' best values, taken as 0 where negative
# What a PAN lacks of the nominal blur, and what is then taken out of it. More would ring at edges,
# and far more is no PAN's softness but a sharper sensor.
_SOFTNESS = ((0, 0.25, 0.6, 1.2), (0, 0.25, 0.25, 0))
_CRISP = 0.3  # what a sharpness of 1 adds


def noise_shares(chips: Sequence[Chip], sensor: Sensor) -> np.ndarray:
    """Gives each guide band's noise over its finest detail's energy; about 2 for pure noise."""
    chips = chips[:_CHIPS]
    details = gathered((detail_of(c.sharp) for c in chips), (c.fine.valid for c in chips))
    return safe_divide(sensor.guide_noise**2, np.square(details).mean(axis=1))


def softness(chips: Sequence[Chip], sensor: Sensor, nominal_sigma: float) -> float:
    """Gives the variance of the blur that a PAN has beyond that of an ideal result.

    If the PAN needs less blur than the sensor's MTF to match the MS, it carries the difference
    already. Resampling hides that, so the rougher the MS is, the more a typical value counts.
    """
    geometry = chips[0].geometry
    lacking = (nominal_sigma**2 - geometry.sigma**2) * geometry.ratio**2
    measured = np.interp(lacking, *_SOFTNESS)
    variance = measured + sensor.transfer.roughness * (_TYPICAL_SOFTNESS - measured)
    # A PAN whose finest scales are full already, of noise or of detail, is better left alone.
    chips = chips[:_CHIPS]
    grain, detail = (
        np.square(gathered((part(c.sharp) for c in chips), (c.fine.valid for c in chips))).sum()
        for part in (grain_of, detail_of)
    )
    return float(variance / (1 + (safe_divide(grain, detail) / _FULL_GRAIN) ** 2))


def to_taste(variance: float, sharpness: float) -> float:
    """Scales the blur to undo: none at a `sharpness` of 0, `variance` at 0.5, and more above."""
    return float(np.interp(sharpness, [0, 0.5, 1], [0, variance, variance + _CRISP]))


@dataclass(frozen=True)
class Cleaning:
    """What is taken out of the guide, in this order.

    Attributes:
        denoiser: Removes its noise.
        zips: The matrix that gives the false colours in its finest octave.
        softness: The variance of a blur, in its own pixels.
    """

    denoiser: Denoiser | None = None
    zips: np.ndarray | None = None
    softness: float = 0.0

    @classmethod
    def fit(cls, chips: Sequence[Chip], sensor: Sensor, softness: float) -> Cleaning:
        denoiser = None
        if noise_shares(chips, sensor).mean() >= _NOTABLE_NOISE:
            denoiser = Denoiser.fit([chip.fine for chip in chips], sensor.guide_noise)
        if len(sensor.guide_noise) == 1:
            return cls(denoiser, None, softness)
        return cls(denoiser, _zips(list(map(cls(denoiser), chips[:2])), sensor), softness)

    def __call__(self, chip: Chip) -> Chip:
        """Cleans the chip's guide, and sets the blur that then gives its coarse image."""
        guide = self.denoiser(chip.sharp) if self.denoiser else chip.sharp
        if self.zips is not None:
            guide = guide - mix_bands(self.zips, _finest(guide))
        if self.softness:
            taps = (1 + self.softness, -self.softness / 2)
            guide, geometry = filtered(guide, taps, taps), chip.geometry
            chip = chip.with_blur(np.sqrt(geometry.sigma**2 + self.softness / geometry.ratio**2))
        return (
            chip if guide is chip.fine.data else replace(chip, fine=Image(guide, chip.fine.valid))
        )


def _finest(guide: np.ndarray) -> np.ndarray:
    return np.asarray(guide - filtered(guide, _BINOMIAL, _BINOMIAL))


def _zips(chips: Sequence[Chip], sensor: Sensor) -> np.ndarray | None:
    """Finds the filter for colours that are finer grained than the guide's brightness, if any.

    Bands that lie slightly apart, or were aliased or demosaiced differently, differ in zips and
    speckle. Those vanish on the coarse grid, where no fit can see them, and the slopes on such
    differences are steep. Bands that the guide matches show that its colours are real.
    """
    fine = gathered((_finest(chip.sharp) for chip in chips), (c.fine.valid for c in chips))
    coarse = gathered((detail_of(chip.reduced) for chip in chips), (c.trusted for c in chips))
    unit = safe_divide(1, coarse.std(axis=1))
    fine, coarse = (matmul(x, x.T) * np.outer(unit, unit) / x.shape[1] for x in (fine, coarse))
    usual = safe_divide(fine.sum(), coarse.sum())
    # Without a ridge, a colour that the coarse grid lacks could be blamed on any of the bands.
    ridge = _RIDGE * np.eye(len(unit))
    grain, axes = linalg.eigh(fine + usual * ridge, coarse + ridge)
    most = (_TOLERANCE[0] + _TOLERANCE[1] * sensor.transfer.likeness) * usual
    if not grain[-1] > most > 0:
        return None
    false = 1 - (most / np.maximum(grain, most)) ** 3
    zips = np.linalg.solve(axes.T, false[:, None] * axes.T)
    return np.asarray(safe_divide(1, unit)[:, None] * zips * unit)
