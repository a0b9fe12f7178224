"""New ground made from a real scene, with sharp borders between colours that it does not have.

A few scenes teach a network their own materials. Collages teach it to find borders in general.
"""

from __future__ import annotations

import numpy as np
from scipy import optimize

from ....core.image import Image, mix_bands, per_band
from ....core.resample import high_pass, smooth

_LAYERS = 3
_COVER = 0.2  # the share of the image that one layer replaces
_TINT = 0.25  # the deviation of a layer's log gain, overall and in each band


def _rectangles(shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Gives an antialiased mask of random cells of a turned grid."""
    angle, side = rng.uniform(0, np.pi), rng.uniform(3, 14)
    rows, cols = np.ix_(*(np.arange(2 * size, dtype=np.float32) / 2 for size in shape))
    cos, sin = float(np.cos(angle) / side), float(np.sin(angle) / side)
    along = (rows * cos + cols * sin + 4096).astype(np.int32) % 256
    across = ((cols * cos - rows * sin) / rng.uniform(1, 3) + 4096).astype(np.int32) % 256
    fine = (rng.random((256, 256)) < _COVER).astype(np.float32)[along, across]
    return smooth((fine[::2, ::2] + fine[1::2, ::2] + fine[::2, 1::2] + fine[1::2, 1::2]) / 4, 0.35)


def collage(pan: Image, ms: Image, rng: np.random.Generator) -> tuple[Image, Image]:
    """Pastes shifted and tinted pieces of a PAN and its MS, which share a grid, over both."""
    bands = ms.filled()
    detail = high_pass(np.concatenate([pan.filled(), bands]), 2.0)[:, ::4, ::4]
    detail = detail.reshape(len(detail), -1).astype(float)
    weights = optimize.nnls(detail[1:].T, detail[0], maxiter=1000)[0]
    above_haze = bands - per_band(np.quantile(bands[:, ::4, ::4], 0.001, axis=(1, 2)))
    original = result = np.concatenate([pan.filled(), bands])
    for _ in range(_LAYERS):
        gains = np.exp(rng.normal(0, _TINT) + rng.normal(0, _TINT, len(bands)))
        change = above_haze * per_band(gains - 1)
        layer = original + np.concatenate([mix_bands(weights[None], change), change])
        layer = np.roll(layer, rng.integers(0, ms.shape), (1, 2))
        result = result + _rectangles(ms.shape, rng) * (layer - result)
    return Image(result[:1], pan.valid), Image(result[1:], ms.valid)
