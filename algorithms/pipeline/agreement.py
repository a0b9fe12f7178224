"""The last step of our own methods: making the result agree with the coarse image.

The result is reduced again. Whatever it then misses of the coarse image by more than that image's
own errors is given back. That keeps what is rare in a scene, such as a small coloured object or a
mineral's absorption, which every estimate of the usual would take for noise.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ..core.grid import Window
from ..core.image import Image, per_band
from ..core.pair import Chip
from ..core.progress import Progress
from ..core.resample import Resampler, smooth
from ..estimation.sampling import gathered, interior, local_energy, safe_divide
from ..estimation.spectra import smoothing_response
from ..measurement.sensor import Sensor
from ..methods.base import Fitted

# Lengths are in coarse pixels.
_WINDOW = 1.0
_REACH = 5
# Times the expected energy, from which a misfit is given back. Noise is the better known.
_NOISE_OUTLIER = 3.0
_ERROR_OUTLIER = 6.0
_BROAD_OUTLIER = 1.4  # times as much again, as a window holds few broad patterns
_EVENING_DOUBT = 0.5  # of the energy of what evening the bands changes
_RESAMPLED_REGULARISATION = 0.1
_BANDS_AT_ONCE = 16  # of a tile; they stay in the processor's cache


@dataclass(frozen=True)
class Agreeing:
    """A fitted method whose result, reduced again, is the coarse image within its errors."""

    fitted: Fitted
    sensor: Sensor

    @property
    def reach(self) -> float:
        return self.fitted.reach + _REACH

    @property
    def bytes_per_pixel(self) -> float:
        return self.fitted.bytes_per_pixel + 3 * len(self.sensor.noise)

    def __call__(self, chip: Chip, window: Window, progress: Progress) -> np.ndarray:
        wide = window.padded(math.ceil(_REACH * max(chip.geometry.step)), chip.fine.shape)
        fused = self.fitted(chip, wide, progress)
        inner = window.within(wide)
        resampler, misfit, errors, _ = _compared(fused, chip, wide, self.sensor)
        noise = per_band(self.sensor.noise**2)
        limit = np.float32(_NOISE_OUTLIER) * noise + np.float32(_ERROR_OUTLIER) * errors
        excess = _standing_out(misfit, limit, _WINDOW)
        # Errors average out over a few pixels, and ground does not.
        kept = np.float32(_BROAD_OUTLIER * np.mean(smoothing_response(_WINDOW) ** 2))
        excess += _standing_out(smooth(misfit - excess, _WINDOW), kept * limit, _WINDOW)
        fused, missed = inner.cut(fused), np.flatnonzero(excess.any(axis=(1, 2)))
        for first in range(0, len(missed), _BANDS_AT_ONCE):
            progress.check()
            bands = missed[first : first + _BANDS_AT_ONCE]
            for band, change in zip(bands, resampler.up(excess[bands], inner)):
                fused[band] += change
        return fused


@dataclass(frozen=True)
class Consistency:
    """The distance of the reduced result from the coarse image, and the distance that this image's
    own errors would give. Both are shares of each band's deviation."""

    found: np.ndarray
    expected: np.ndarray

    @classmethod
    def of(
        cls, fused: np.ndarray, chip: Chip, sensor: Sensor, deviations: np.ndarray
    ) -> Consistency:
        """Measures `fused`, which is the result on the whole of the chip."""
        _, misfit, errors, trusted = _compared(fused, chip, chip.whole, sensor)
        variance = errors + per_band(sensor.noise**2)
        squares = (gathered([x], [interior(trusted)]).mean(axis=1) for x in (misfit**2, variance))
        return cls(*(safe_divide(np.sqrt(square), deviations) for square in squares))

    def __str__(self) -> str:
        worst = self.found.argmax()
        return (
            f"reduced again, the result is within {self.found[worst]:.1%} of the worst band's "
            f"deviation, where that band's own errors are {self.expected[worst]:.1%}"
        )


def _compared(
    fused: np.ndarray, chip: Chip, window: Window, sensor: Sensor
) -> tuple[Resampler, np.ndarray, np.ndarray, np.ndarray]:
    """Compares the result on a window with the coarse pixels under it. It gives their resampler,
    the misfit, the variance of their errors apart from noise, and which are trusted."""
    coarse = chip.coarse_under(window)
    # A resampled image is deblurred less, as its misfit is partly its own error.
    regularisation = (
        chip.geometry.regularisation + _RESAMPLED_REGULARISATION * sensor.transfer.resampled
    )
    geometry = replace(chip.geometry.between(window, coarse), regularisation=regularisation)
    resampler = Resampler(geometry, window.shape, coarse.shape)
    trusted = coarse.cut(chip.trusted)
    reduced = resampler.down(fused)
    given = chip.coarse.data
    if not chip.trusted.all():
        given = Image(given, chip.trusted).filled().copy()
        np.copyto(coarse.cut(given), reduced, where=~trusted)
    evened = sensor.evened(given)
    # Evening the bands rests on estimates, so what it changes is uncertain too.
    variance = sensor.error_variance(chip) + np.float32(_EVENING_DOUBT) * local_energy(
        evened - given
    )
    return resampler, (coarse.cut(evened) - reduced) * trusted, coarse.cut(variance), trusted


def _standing_out(misfit: np.ndarray, limit: np.ndarray, window: float) -> np.ndarray:
    """Gives the part of the misfit whose energy nearby passes the `limit`."""
    ratio = limit / np.maximum(local_energy(misfit, window), limit + np.float32(1e-30))
    return np.asarray(misfit * (1 - ratio * ratio))
