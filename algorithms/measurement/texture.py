"""Telling ground with features from water, cloud and noise, which have nothing to match."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..core.pair import Chip, trusted_count
from ..estimation.ridge import canonical_pair
from ..estimation.sampling import detail_of, gathered, safe_divide
from ..estimation.spectra import frequencies, power_spectrum
from .registration import in_few_bands

# Shares of the coarse Nyquist frequency. Ground has far more power in the first ring than in the
# second, and noise about the same.
_RINGS = ((0.15, 0.3), (0.4, 0.7))
_TEXTURED = 4.0  # noise has under 2, and training scenes 4.5 to 50
_BLURRED = 100.0  # above it, as in a thermal band, there is no detail at the pixels' own scale
_ROUNDING = 1e-6  # of float32, which is all that a flat image has once it is reduced
_MIN_SIDE = 16  # coarse pixels; a smaller chip can fail to match by chance
_BROAD = 8.0  # sigma, coarse pixels
_ALIKE = 0.1  # a squared correlation, beyond the most that chance gives
_MIN_SHARE = 0.25  # of the sample


def texture(data: np.ndarray) -> float:
    """Gives the power of broad features over that of fine ones, for the median band."""
    power = power_spectrum(data)
    frequency = np.hypot(*frequencies(data.shape[1:]))
    # Medians, since stripes and slopes put all their power on the axes.
    broad, fine = (
        np.median(power[:, (frequency >= low) & (frequency < high)], axis=1) for low, high in _RINGS
    )
    varies = fine > np.square(_ROUNDING * np.abs(data).max(axis=(1, 2)), dtype=float)
    return float(np.median(np.divide(broad, fine, out=np.zeros_like(fine), where=varies)))


def both_textured(chips: Sequence[Chip]) -> bool:
    """Tells whether both images have enough features to match, were they of one place."""
    textured = [
        chip
        for chip in chips
        if min(chip.coarse.shape) >= _MIN_SIDE
        and chip.trusted.mean() > 0.5
        and all(_TEXTURED < texture(image) < _BLURRED for image in chip.level())
    ]
    return trusted_count(textured) > _MIN_SHARE * trusted_count(chips)


def are_alike(chips: Sequence[Chip]) -> bool:
    """Tells whether the unmoved images share far more broad patterns than by chance."""
    masks = [chip.trusted for chip in chips]
    coarse = gathered((detail_of(in_few_bands(c.coarse).filled(), _BROAD) for c in chips), masks)
    guides = [detail_of(chip.reduced, _BROAD) for chip in chips]

    def likeness(down: int, across: int) -> float:
        fine = gathered((guide[:, ::down, ::across] for guide in guides), masks)
        y, x = (mix @ pixels for mix, pixels in zip(canonical_pair(coarse, fine), (coarse, fine)))
        return float(safe_divide((y @ x) ** 2, (y @ y) * (x @ x)))

    # A mirror image has the same kind of ground, in other places.
    mirrors = [likeness(*flip) for flip in ((1, -1), (-1, 1), (-1, -1))]
    # One of them is no chance match if the ground is symmetrical, as strips are.
    chance = min(max(mirrors), 2 * np.median(mirrors))
    return bool(likeness(1, 1) > _ALIKE + chance)
