"""Estimating the coarse image's errors, so that deblurring does not amplify them.

Jitter, aliasing and resampling move all bands together, and the guide shows by how much. What the
guide cannot show is Wiener-filtered: direction by direction, and as strongly as each place needs.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.image import mix_bands, per_band
from ...core.resample import high_pass
from ...estimation.noise import white_power
from ...estimation.ridge import principal_directions
from ...estimation.sampling import gathered, local_energy, safe_divide
from ...estimation.spectra import GRID, GROUND_SLOPE, sampled_power, smoothing_response
from ...estimation.wiener import Wiener
from ...measurement.sensor import DETAIL, WHITE_DETAIL, WINDOW, Sensor

_BEYOND_WHITE = 1.6
_USUAL = 0.6  # the weight of the scene's usual ground, beside what stands out in a place
_DEBLURRING_LIMIT = 0.002  # a squared response, below which deblurring amplifies no further


@dataclass(frozen=True)
class ErrorFilter:
    """A Wiener filter for what the guide leaves of the components.

    Energies are of the residual's detail, and have a value for each of its principal directions.

    Attributes:
        wiener: Designed for blurred ground and white errors.
        encoder: (direction, component).
        decoder: The encoder's inverse.
        noise: The energy of the sensor's noise.
        error: The energy of the vendor's errors, at the mean contrast.
        ground: The energy of the signal, at the mean contrast.
        unit: The amplitude of the ground's spectrum over the errors', where their energies match.
    """

    wiener: Wiener
    encoder: np.ndarray
    decoder: np.ndarray
    noise: np.ndarray
    error: np.ndarray
    ground: np.ndarray
    unit: float

    @classmethod
    def fit(
        cls,
        components: Sequence[np.ndarray],
        residuals: Sequence[np.ndarray],
        contrasts: Sequence[np.ndarray],
        masks: Sequence[np.ndarray],
        sensor: Sensor,
    ) -> ErrorFilter:
        """Learns from a sample's components, their residuals, and its `Sensor.contrast`."""
        transfer, subspace = sensor.transfer, sensor.subspace
        power = sampled_power(GRID, transfer.sigma, GROUND_SLOPE)
        cost = 1 / (np.exp(-((np.pi * transfer.sigma * np.hypot(*GRID)) ** 2)) + _DEBLURRING_LIMIT)
        passed = (1 - smoothing_response(DETAIL)) ** 2
        shares = (subspace.basis.T / subspace.noise) ** 2
        white = shares @ (WHITE_DETAIL * sensor.noise**2)
        scale = white**-0.5
        details = gathered((high_pass(residual, DETAIL) for residual in residuals), masks)
        energy, directions = principal_directions(details * scale[:, None])
        encoder = directions * scale
        contrast = gathered(contrasts, masks).mean()
        strength = sensor.error_strength(np.array(contrast))
        noise = encoder**2 @ white
        found = WHITE_DETAIL * white_power(encoder, components, residuals, masks, transfer.sigma)
        error = _BEYOND_WHITE * np.maximum(found - noise, 0) / strength
        ground = safe_divide(np.maximum(energy - noise - error * strength, 0), contrast)
        wiener, unit = Wiener.design(power * cost, cost), WHITE_DETAIL / np.mean(passed * power)
        return cls(wiener, encoder, (directions / scale).T, noise, error, ground, float(unit))

    def __call__(self, residual: np.ndarray, contrast: np.ndarray) -> np.ndarray:
        """Estimates the components' errors from their `residual`."""
        residual = mix_bands(self.encoder, residual)
        errors = per_band(self.error) * Sensor.error_strength(contrast) + per_band(self.noise)
        # The ground's energy is judged from what stands out here, and from what is usual.
        ground = local_energy(high_pass(residual, DETAIL), WINDOW)
        ground -= errors
        np.maximum(ground, 0, out=ground)
        ground *= np.float32((1 - _USUAL) * self.unit)
        ground += per_band(_USUAL * self.unit * self.ground) * contrast
        ground /= errors
        return mix_bands(self.decoder, self.wiener.noise_in(residual, ground))
