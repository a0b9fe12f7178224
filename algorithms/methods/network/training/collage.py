"""New ground made from a real scene, with sharp borders between colours that it does not have.

A few scenes teach a network their own materials. Collages teach it to find borders in general.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import optimize

from ....core.image import Image, mix_bands, per_band
from ....core.resample import high_pass, smooth

Rng = np.random.Generator

_LAYERS = 3
_COVER = 0.2  # the share of the image that one layer replaces
_TINT = 0.25  # the deviation of a layer's log gain, overall and in each band
_OBJECTS = (1e-4, 8e-4)  # for each pixel: the fewest and the most


def _rectangles(shape: tuple[int, int], rng: Rng) -> np.ndarray:
    """Gives an antialiased mask of random cells of a turned grid."""
    angle, side = rng.uniform(0, np.pi), rng.uniform(3, 14)
    rows, cols = np.ix_(*(np.arange(2 * size, dtype=np.float32) / 2 for size in shape))
    cos, sin = float(np.cos(angle) / side), float(np.sin(angle) / side)
    along = (rows * cos + cols * sin + 4096).astype(np.int32) % 256
    across = ((cols * cos - rows * sin) / rng.uniform(1, 3) + 4096).astype(np.int32) % 256
    fine = (rng.random((256, 256)) < _COVER).astype(np.float32)[along, across]
    return smooth((fine[::2, ::2] + fine[1::2, ::2] + fine[::2, 1::2] + fine[1::2, 1::2]) / 4, 0.35)


def _pan_weights(pan: Image, ms: Image) -> np.ndarray:
    """Finds how much each band adds to the PAN."""
    detail = high_pass(np.concatenate([pan.filled(), ms.filled()]), 2.0)[:, ::4, ::4]
    detail = detail.reshape(len(detail), -1).astype(float)
    return np.asarray(optimize.nnls(detail[1:].T, detail[0], maxiter=1000)[0])


def objects(bands: np.ndarray, colour: Callable[[], np.ndarray], rng: Rng) -> np.ndarray:
    """Gives what small things of colours that the scene lacks add to it, as cars and pools do.

    They are so rare in real scenes that a network would take them for errors, and fade them.
    `colour` draws one, with a deviation of 1 in each band.
    """
    change = np.zeros_like(bands)
    contrast = high_pass(bands, 4.0).std(axis=(1, 2))
    for _ in range(int(rng.uniform(*_OBJECTS) * bands[0].size) + 1):
        size, angle = rng.uniform(1.5, 7) * rng.uniform(0.7, 1.4, 2), rng.uniform(0, np.pi)
        corner = rng.integers(0, bands.shape[1:])
        part = change[:, corner[0] : corner[0] + 24, corner[1] : corner[1] + 24]
        rows, cols = np.indices(part.shape[1:]) - rng.uniform(11, 12, (2, 1, 1))
        turned = (rows + 1j * cols) * np.exp(1j * angle)
        inside = np.minimum(size[0] - np.abs(turned.real), size[1] - np.abs(turned.imag))
        added = contrast * rng.uniform(1, 4) * colour()
        part += per_band(added) * np.clip(0.5 + inside / rng.uniform(1, 2), 0, 1)
    return change


def with_objects(pan: Image, ms: Image, rng: Rng) -> tuple[Image, Image]:
    """Scatters `objects` over a PAN and its MS, which share a grid."""
    change = objects(ms.filled(), lambda: rng.standard_normal(ms.band_count), rng)
    seen = pan.filled() + mix_bands(_pan_weights(pan, ms)[None], change)
    return Image(seen, pan.valid), Image(ms.filled() + change, ms.valid)


def collage(pan: Image, ms: Image, rng: Rng) -> tuple[Image, Image]:
    """Pastes shifted and tinted pieces of a PAN and its MS, which share a grid, over both."""
    bands, weights = ms.filled(), _pan_weights(pan, ms)
    above_haze = bands - per_band(np.quantile(bands[:, ::4, ::4], 0.001, axis=(1, 2)))
    original = result = np.concatenate([pan.filled(), bands])
    for _ in range(_LAYERS):
        gains = np.exp(rng.normal(0, _TINT) + rng.normal(0, _TINT, len(bands)))
        change = above_haze * per_band(gains - 1)
        layer = original + np.concatenate([mix_bands(weights[None], change), change])
        layer = np.roll(layer, rng.integers(0, ms.shape), (1, 2))
        result = result + _rectangles(ms.shape, rng) * (layer - result)
    return Image(result[:1], pan.valid), Image(result[1:], ms.valid)
