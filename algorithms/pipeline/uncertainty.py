"""The standard error of each sharpened value.

It is read from the two inputs alone. With `r` for the part of a band's coarse detail that the
guide does not explain, and `g` for the guide's fine detail in that band's units, the variance is

    w1 noise^2 + w2 near(r^2) + w3 around(r^2) + w4 near(g^2) + w5 sqrt(near(r^2) near(g^2))

The weights depend on a few numbers about the band and the pair, such as the ratio and the guard's
trial. `scripts/calibrate.py` fits that dependence to cases that have a truth.
"""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from ..core.blas import matmul
from ..core.grid import Window
from ..core.image import mix_bands, per_band
from ..core.pair import Chip
from ..core.resample import smooth
from ..estimation.ridge import ridge
from ..estimation.sampling import (
    detail_of,
    first_chips,
    gathered,
    interior,
    local_energy,
    safe_divide,
)
from ..measurement.sensor import Sensor

CALIBRATION = Path(__file__).resolve().parents[2] / "resources" / "uncertainty.json"
TERMS = 5
REACH = 14  # coarse pixels

# Gaussians' widths. The calibration depends on them.
_NEAR, _AROUND = 0.8, 2.0  # coarse pixels
_FINE = 1.2  # fine pixels
_RIDGE = 0.003
_PIXELS = 40_000  # coarse
_VALUES = 1_000_000
_FILLED = 0.5  # sigma, coarse pixels, over which an estimated value acts


@cache
def _calibration() -> tuple[np.ndarray, np.ndarray]:
    """Gives the conditions' calibrated range, and the (condition, term) table of log weights."""
    stored = json.loads(CALIBRATION.read_text(encoding="utf-8"))
    return np.array(stored["range"]), np.array(stored["log_weights"])


@dataclass(frozen=True)
class ErrorModel:
    """The errors of one step's result. Arrays run over its usable bands first.

    Attributes:
        slopes: (band, guide band); they predict a band's coarse detail from the guide's.
        brightness: The mix of the guide's bands whose fine detail has a mean square of 1.
        energy: The mean square of each band's coarse detail.
        noise: The deviation of each band's noise.
        conditions: (band, condition), on which the weights depend.
    """

    slopes: np.ndarray
    brightness: np.ndarray
    energy: np.ndarray
    noise: np.ndarray
    conditions: np.ndarray

    @classmethod
    def fit(cls, chips: Sequence[Chip], sensor: Sensor, trial: np.ndarray | None) -> ErrorModel:
        """Measures a sample. `trial` is the guard's `Verdict.errors`, if there was room for one."""
        chips = first_chips(chips, min(_PIXELS, _VALUES / len(sensor.noise)))
        masks, transfer = [interior(chip.trusted) for chip in chips], sensor.transfer
        y, x = (gathered(map(detail_of, one), masks) for one in zip(*(c.level() for c in chips)))
        slopes = ridge(matmul(x, x.T), matmul(x, y.T), _RIDGE).T
        energy, left = (np.square(one).mean(axis=1) for one in (y, y - matmul(slopes, x)))
        unexplained = safe_divide(left, energy) + 0.003
        details = (_fine_detail(chip, sensor.brightness, chip.whole) for chip in chips)
        fine = np.square(gathered(details, (chip.fine.valid for chip in chips))).mean()
        geometry, coarse = chips[0].geometry, np.square(sensor.brightness @ x).mean()
        grain = np.square(sensor.brightness * sensor.guide_noise).sum()
        conditions = (
            1,
            np.log((np.sqrt(unexplained) if trial is None else trial) + 0.01),
            np.log(unexplained) / 2,
            math.log(geometry.ratio / 4),
            4 * geometry.sigma - 2,
            math.log(safe_divide(fine, coarse * geometry.ratio) + 0.01),
            math.log10(transfer.mismatch + 0.001) + 2,
            np.log(safe_divide(sensor.noise**2, left).clip(0, 1) + 0.01) / 2,
            math.log(float(safe_divide(grain, fine).clip(0, 1)) + 0.001) / 3 + 1,
            transfer.resampled,
            transfer.likeness,
            len(x) > 1,
            math.log(len(y)) - 1,
            sensor.agreement is not None,
        )
        brightness = sensor.brightness * safe_divide(1, np.sqrt(fine))
        table = np.column_stack(np.broadcast_arrays(*conditions))
        return cls(slopes, brightness, energy, sensor.noise, table)

    @property
    def weights(self) -> np.ndarray:
        """(term, band), by the bundled calibration."""
        limits, table = _calibration()
        return np.asarray(np.exp(self.conditions.clip(*limits) @ table).T)

    def variance(self, chip: Chip, window: Window, weights: np.ndarray) -> np.ndarray:
        """Gives the variance of each band on a window of the chip, for (term, band) `weights`."""
        coarse, reduced = chip.level(self.slopes)
        left = np.square(detail_of(coarse - mix_bands(self.slopes, reduced)))
        near = np.maximum(smooth(left, _NEAR), 0)
        even = per_band(weights[0] * self.noise**2) + per_band(weights[1]) * near
        even += per_band(weights[2]) * smooth(left, _AROUND)
        even += self._of_estimates(chip)
        wide = window.padded(math.ceil(4 * _FINE), chip.fine.shape)
        edges = local_energy(_fine_detail(chip, self.brightness, wide), _FINE)
        edges = np.sqrt(np.maximum(window.within(wide).cut(edges), 0))
        across = np.sqrt(near) * per_band(weights[4] * np.sqrt(self.energy))
        variance = np.empty((len(coarse), *window.shape), np.float32)
        # One band at a time stays in the processor's cache.
        for out, *maps, square in zip(variance, even, across, weights[3] * self.energy):
            # Cubic interpolation rings, and must not take a calm pixel beside an edge to nothing.
            constant, linear = (np.abs(one) for one in chip.resampler.cubic(np.stack(maps), window))
            linear += np.float32(square) * edges
            linear *= edges
            np.add(constant, linear, out=out)
        return variance

    def _of_estimates(self, chip: Chip) -> np.ndarray | float:
        """Adds a band's whole detail where a coarse value is missing or was estimated."""
        if chip.trusted.all() and not chip.coarse.band_gaps:
            return 0.0
        missing = np.repeat(~chip.trusted[None], len(self.energy), axis=0)
        for band, gap in chip.coarse.band_gaps.items():
            missing[band] |= gap
        return np.asarray(per_band(self.energy) * smooth(missing.astype(np.float32), _FILLED))


def _fine_detail(chip: Chip, mix: np.ndarray, window: Window) -> np.ndarray:
    """Gives what a mix of the guide's bands has on a window, and plain enlargement would lack."""
    reduced, fine = (mix_bands(mix[None], one)[0] for one in (chip.reduced, window.cut(chip.sharp)))
    return np.asarray(fine - chip.resampler.cubic(reduced, window))
