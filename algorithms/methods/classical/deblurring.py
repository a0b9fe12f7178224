"""Undoing the MS's blur as far as the pair supports it, on the MS's own grid."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...core.image import mix_bands
from ...core.resample import filtered
from .statistics import safe_divide
from .transfer import Transfer

RADIUS = 3  # of the filters, in coarse pixels

# Chosen on the training pairs, for ERGAS one scale down and for invented texture at full scale.
_REGULARISATION = 0.0005
# More of it serves errors that the intensity does not show, such as one band's own aliasing. The
# softer a product is, the more it was resampled, and the more its bands fringe when deblurred.
_ROUGH_REGULARISATION = 0.002
_TYPICAL_BLUR = 0.48
_ERROR_WEIGHT = 1.2
_MISMATCH_GROWTH = 2.0  # the PAN's mismatch at fine scales, over that at broad ones
_DESIGN_FREQUENCIES = (np.arange(32) + 0.5) / 32


@dataclass(frozen=True)
class Deblurring:
    """Four short filters, each as the quarter of its taps from the centre on.

    Args:
        weights: The bands' shares in the intensity.
        wiener: Deblurs the MS, for Lanczos enlargement.
        pan: Gives the reduced PAN the same response as the deblurred MS.
        intensity_error: With `pan_error`, gives the error that the deblurred bands share: the
            difference of the two filters' results.
        pan_error: See `intensity_error`.
    """

    weights: np.ndarray
    wiener: np.ndarray
    pan: np.ndarray
    intensity_error: np.ndarray
    pan_error: np.ndarray

    @classmethod
    def design(cls, transfer: Transfer) -> Deblurring:
        """Wiener filters for an MS with this `transfer`."""
        rows, cols = _DESIGN_FREQUENCIES[:, None], _DESIGN_FREQUENCIES[None]
        frequency = np.hypot(rows, cols)
        gain, error = transfer.gain(frequency), transfer.error(frequency)
        response = transfer.response(frequency)
        rough = _ROUGH_REGULARISATION * transfer.roughness * (transfer.blur / _TYPICAL_BLUR) ** 4
        noise = response**2 * _ERROR_WEIGHT * error
        noise += (_REGULARISATION + rough) * (np.pi * frequency) ** 2
        wiener = response / (response**2 + noise) * _unaliased_share(rows, cols, transfer.sigma)
        wiener /= _lanczos_response(rows) * _lanczos_response(cols)
        excess = np.maximum(error - (_MISMATCH_GROWTH - 1) * transfer.mismatch, 0)
        error_share = safe_divide(excess, error + transfer.mismatch + 1e-5)
        return cls(
            transfer.weights,
            _taps(wiener, 1),
            _taps(wiener * gain, 1),
            _taps(wiener * error_share, 0),
            _taps(wiener * error_share * gain, 0),
        )

    def __call__(self, ms: np.ndarray, pan: np.ndarray) -> np.ndarray:
        """The deblurred bands, then the reduced PAN filtered alike, then their shared error."""
        error = _through(self.intensity_error, mix_bands(self.weights[None], ms))
        error -= _through(self.pan_error, pan)
        return np.concatenate([_through(self.wiener, ms), _through(self.pan, pan), error])

    def misfit(self, ms: np.ndarray, reduced: np.ndarray) -> np.ndarray:
        """The deblurred MS, less a result that was `reduced` as the PAN is and filtered alike."""
        return np.asarray(_through(self.wiener, ms) - _through(self.pan, reduced))


def _through(taps: np.ndarray, data: np.ndarray) -> np.ndarray:
    """The filter, as a sum of separable ones: one for each pair of its rows."""
    pairs = np.eye(len(taps))
    result = filtered(data, pairs[0], taps[0])
    for pair, row in zip(pairs[1:], taps[1:]):
        result += filtered(data, pair, row)
    return result


def _cosines(frequency: np.ndarray) -> np.ndarray:
    """(frequency, offset): the response of each pair of equal taps about the centre."""
    offsets = np.arange(RADIUS + 1)
    return np.asarray(np.cos(np.pi * np.outer(frequency, offsets)) * np.where(offsets, 2, 1))


def _taps(response: np.ndarray, total: float) -> np.ndarray:
    """The filter closest to `response` whose taps sum to `total`, broad scales counting most."""
    cosines = _cosines(_DESIGN_FREQUENCIES)
    basis, sums = np.kron(cosines, cosines), np.kron(*_cosines(np.zeros(2)))
    weight = 1 / np.hypot(*np.ix_(_DESIGN_FREQUENCIES, _DESIGN_FREQUENCIES)).reshape(-1, 1)
    # The centre tap makes up the sum, so only the others are free.
    free = (basis - sums)[:, 1:] * weight
    wanted = (response.reshape(-1, 1) - total) * weight
    others = np.linalg.solve(free.T @ free, free.T @ wanted).ravel()
    taps = np.append(total - others @ sums[1:], others)
    return taps.reshape(RADIUS + 1, RADIUS + 1).astype(np.float32)


def _unaliased_share(rows: np.ndarray, cols: np.ndarray, sigma: float) -> np.ndarray:
    """The share of each frequency's power that is not folded in, for ground of 1 / f^2."""
    squares = [y * y + x * x for y in (rows, 2 - rows) for x in (cols, 2 - cols)]
    powers = [np.exp(-((np.pi * sigma) ** 2) * (s - squares[0])) / s for s in squares]
    return np.asarray(powers[0] / np.sum(powers, axis=0))


def _lanczos_response(frequency: np.ndarray) -> np.ndarray:
    offsets = np.linspace(-3, 3, 61)
    kernel = np.sinc(offsets) * np.sinc(offsets / 3)
    return np.asarray(np.cos(np.pi * frequency[..., None] * offsets) @ kernel / kernel.sum())
