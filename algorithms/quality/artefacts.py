"""Two measures of a sharpened image's artefacts. They need no truth, so they work at full scale.

Both compare the result with the MS enlarged by cubic interpolation, which invents nothing.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..core.pair import Chip
from ..core.resample import smooth

# Lengths are in coarse pixels.
_BORDER = 4  # left out at edges and gaps
_BAND_PASS = (0.25, 0.75)  # the scales at which deblurring the MS makes patterns
_LOW_CONTRAST_WINDOW = 3
_LOW_CONTRAST_SHARE = 0.3
_DARK_QUANTILE = 0.001
# Above these, results on real pairs showed patterns, or black shadows and water, at 3:1.
_VISIBLE_TEXTURE = 1.1
_VISIBLE_CRUSHING = 0.005


@dataclass(frozen=True)
class Artefacts:
    """What a result shows that neither of its sources does.

    Args:
        invented_texture: Where the PAN has the least contrast, the deviation of the texture that
            the PAN does not explain, over the same for the enlarged MS.
        crushed_share: The share of pixels in which some band is under half of the enlarged MS's
            0.1th percentile.
    """

    invented_texture: float
    crushed_share: float

    @property
    def are_visible(self) -> bool:
        return self.invented_texture > _VISIBLE_TEXTURE or self.crushed_share > _VISIBLE_CRUSHING


def artefacts(fused: np.ndarray, chip: Chip) -> Artefacts | None:
    """Measures a result's artefacts, or returns None if no ground is far from edges and gaps.

    Args:
        fused: The result on the whole of the chip, as (band, row, column) without gaps.
        chip: The pair that it was made from.

    Example:
        >>> from bandfusion.algorithms.core.grid import Geometry
        >>> from bandfusion.algorithms.core.image import Image
        >>> pan, ms = Image.of(np.ones((52, 52))), Image.of(np.ones((2, 13, 13)))
        >>> fused = np.ones((2, 52, 52), np.float32)
        >>> fused[0, 24:28, 24:28] = 0.4  # 16 of the 400 pixels that lie inside the border
        >>> artefacts(fused, Chip(pan, ms, Geometry((4, 4)))).crushed_share
        0.04
    """
    ratio = chip.geometry.ratio
    inside = ndimage.minimum_filter(
        chip.valid(chip.whole), 2 * math.ceil(_BORDER * ratio) + 1, mode="constant"
    )
    if inside.sum() < (_LOW_CONTRAST_WINDOW * ratio) ** 2:
        return None
    enlarged = chip.resampler.cubic(chip.coarse.filled())
    darkest = np.quantile(enlarged[:, inside], _DARK_QUANTILE, axis=1, keepdims=True)
    # Half of a negative level would lie above it.
    crushed = (fused[:, inside] < darkest - np.abs(darkest) / 2).any(axis=0)
    pan = _band_pass(chip.sharp.mean(axis=0), ratio)
    energy = ndimage.uniform_filter(pan * pan, round(_LOW_CONTRAST_WINDOW * ratio))
    low_contrast = inside & (energy <= np.quantile(energy[inside], _LOW_CONTRAST_SHARE))
    ours, plain = (
        _unexplained(_band_pass(image, ratio)[:, low_contrast], pan[low_contrast])
        for image in (fused, enlarged)
    )
    textured = plain > 0
    texture = float(np.mean(ours[textured] / plain[textured])) if textured.any() else 1.0
    return Artefacts(texture, float(crushed.mean()))


def _band_pass(data: np.ndarray, ratio: float) -> np.ndarray:
    level = data - data[..., :1, :1]
    fine, broad = (smooth(level, sigma * ratio) for sigma in _BAND_PASS)
    return np.asarray(fine - broad)


def _unexplained(bands: np.ndarray, pan: np.ndarray) -> np.ndarray:
    """Measures the deviation of each (band, pixel) row once the PAN is regressed out of it."""
    pan = pan.astype(float)
    slopes = bands @ pan / max(float(pan @ pan), 1e-300)
    return np.asarray((bands - np.outer(slopes, pan)).std(axis=1))
