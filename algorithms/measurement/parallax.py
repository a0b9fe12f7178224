"""Putting what stands high above the ground where the PAN sees it, in every band.

A pushbroom sensor records each band at another moment, and so from another angle. The ground is
lined up afterwards, but clouds and towers then lie elsewhere in each band. Left there, they get
coloured rims, and pass for ground that does not follow the PAN.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, ndimage

from ..core.pair import Chip
from ..core.resample import high_pass, smooth
from .registration import detail_of

# Lengths are in coarse pixels.
_MAX_LAG = 5
_LAG_STEPS = 4  # in one pixel
_DETAIL = 1.0
_WINDOW = 2.0
_LEVELLING = 0.8
_MIN_SIDE = 24
# A chip shows parallax if a band's correlation with the PAN, squared, is this much higher at some
# lag than in place. The training pairs, with their shadows and misalignments, reach 0.01.
_CLEAR_GAIN = 0.1
_DEVIATIONS = 4
# The bands that then have it correlate this much better at some lag than at the opposite one.
_ASYMMETRY = 0.15
_RIDGE = 0.02  # of the PAN's detail energy in the window
_CHANCE = 0.06  # the share of a band's detail that the lag explains in a window of plain ground


@dataclass(frozen=True)
class Parallax:
    """The bands' parallax. `lags` gives where each sees high things, relative to the PAN."""

    lags: dict[int, np.ndarray]
    reach: float = _MAX_LAG + 3 * (_WINDOW + _DETAIL + _LEVELLING)

    @classmethod
    def fit(cls, chips: Sequence[Chip]) -> Parallax | None:
        """Fits the lags to the chips that show parallax, or gives None if there are none."""
        found = [_correlations(chip) for chip in chips if min(chip.coarse.shape) >= _MIN_SIDE]
        showing = [near for near, chance in found if _gain_by_lag(near) > _CLEAR_GAIN + chance]
        if not showing:
            return None
        pooled = np.mean(showing, axis=0)
        asymmetries = (pooled - pooled[:, ::-1, ::-1]).max(axis=(1, 2))
        bands = np.flatnonzero(asymmetries > _ASYMMETRY).tolist()
        return cls({band: _best_lag(pooled[band], pooled[-1]) for band in bands}) if bands else None

    def __call__(self, chip: Chip) -> Chip:
        """Replaces what a band has of the PAN at its lag by the PAN in place.

        That holds at all scales. Leaving the broad ones would put a black halo beside a cloud.
        """
        bands, (pan,) = chip.level()
        detail = high_pass(pan, _DETAIL)
        data = chip.coarse.data.copy()
        for band, lag in self.lags.items():
            lagging = replace(chip, geometry=chip.geometry.shifted(*-lag * chip.geometry.step))
            change = lagging.resampler.down(chip.sharp[0]) - pan
            wanted, offered = high_pass(np.stack([bands[band], change]), _DETAIL)
            slope = _slope(wanted, offered, detail, chip.trusted)
            data[band] -= slope * change * chip.trusted
        return replace(chip, coarse=replace(chip.coarse, data=data))


def _slope(band: np.ndarray, change: np.ndarray, pan: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Regresses `band` on `change` in a sliding window, controlling for the `pan` in place."""
    tiny = np.float32(1e-20)
    # Every pixel gets an equal say, or a bright cloud would move the ground around it too.
    weights = valid / (smooth(change * change + pan * pan, _LEVELLING) + tiny)

    def mean(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return smooth(one * other * weights, _WINDOW)

    energy, overlap = mean(pan, pan) + tiny, mean(change, pan)
    shared = mean(band, change) - overlap * (mean(band, pan) / energy)
    own = mean(change, change) - overlap * (overlap / energy)
    slope = shared / (np.abs(own) + np.float32(_RIDGE) * energy)
    explained = np.square(slope * shared / (mean(band, band) + tiny))
    return np.asarray(slope * explained / (explained + np.float32(_CHANCE**2)))


def _correlations(chip: Chip) -> tuple[np.ndarray, float]:
    """Correlates each band's detail, and last the PAN's, with the PAN's, as (layer, row lag, column
    lag). It also gives the square that chance can reach, which is high over strips."""
    details = detail_of(np.concatenate(chip.level())) * chip.trusted
    details /= np.linalg.norm(details, axis=(1, 2), keepdims=True) + np.float32(1e-30)
    shape = [fft.next_fast_len(side + _MAX_LAG, True) for side in chip.coarse.shape]
    spectra = fft.rfft2(details, shape)
    lags = np.arange(-_MAX_LAG, _MAX_LAG + 1)
    every = fft.irfft2(spectra * spectra[-1].conj(), shape)
    return every[:, lags[:, None], lags], _DEVIATIONS**2 * float(np.square(every[:-1]).mean())


def _gain_by_lag(correlations: np.ndarray) -> float:
    in_place = correlations[:, _MAX_LAG, _MAX_LAG]
    return float(np.max(correlations.max(axis=(1, 2)) ** 2 - in_place**2))


def _best_lag(band: np.ndarray, pan: np.ndarray) -> np.ndarray:
    """Gives the lag at which the PAN explains most of what it leaves of the band in place."""
    places = np.indices((2 * _MAX_LAG * _LAG_STEPS + 1,) * 2) / _LAG_STEPS
    theirs, own = (ndimage.map_coordinates(x, places, mode="nearest") for x in (band, pan))
    gained = (theirs - band[_MAX_LAG, _MAX_LAG] * own) / np.sqrt(1 + _RIDGE - own**2)
    return np.asarray(places.reshape(2, -1)[:, gained.argmax()] - _MAX_LAG)
