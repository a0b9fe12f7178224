"""Predicting the components from the guide, learnt where both are known: on the coarse grid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.blas import matmul
from ...core.image import mix_bands, per_band
from ...core.pair import Chip
from ...core.progress import Progress
from ...core.resample import smooth
from ...core.sensors import HYPERSPECTRAL_BANDS
from ...estimation.kernels import Kernels
from ...estimation.ridge import folds_of, principal_directions, ridge, validated_ridge
from ...estimation.sampling import (
    each,
    gathered,
    inlier_weights,
    interior,
    masked_detail,
    safe_divide,
)

_DETAIL = 0.65  # sigma, coarse pixels
_BROAD_SHARE = 0.05  # not 0, so that differences between large fields still count a little
_MINOR = 0.1  # of one guide band's energy; weaker components are not raised to the others'
_LOW_CONTRAST = (
    0.3  # of the mean contrast; flatter ground is mostly noise, and gains no more weight
)
_CLEAR = 3.0  # times its noise; a component with this much detail counts half as much as any
# What holds between coarse pixels holds only in part between fine ones. On the training cubes,
# this share of the kernels' fitted weights scores higher than all or none.
_TRANSFER = 0.4


@dataclass(frozen=True)
class Prediction:
    """A linear map of the guide, which kernel terms may bend.

    Attributes:
        mean: The mean of each of the guide's bands.
        rotation: Gives the principal components of their detail, the strongest first.
        slopes: (coarse component, guide component).
        scales: Makes each coarse component's detail count alike, unless it is mostly noise.
        kernels: Nonlinear features of the guide's colours.
        bends: (coarse component, kernel).
        free: For a cube, takes out of any further detail what the guide would have shown of it.
        feedback: For a cube, the slopes on what a good result still misses of the guide.
    """

    mean: np.ndarray
    rotation: np.ndarray
    slopes: np.ndarray
    scales: np.ndarray
    kernels: Kernels | None = None
    bends: np.ndarray | None = None
    free: np.ndarray | None = None
    feedback: np.ndarray | None = None

    @classmethod
    def fit(cls, chips: Sequence[Chip], kernels: Kernels | None, progress: Progress) -> Prediction:
        """Fits the map so that the detail of its result, once reduced, comes near the components'.

        Args:
            chips: Each holds the cleaned guide, and the components without gaps.
            kernels: Let the map bend, as far as held-out pixels bear that out.
            progress: Is only asked whether to cancel.
        """
        masks = [interior(chip.trusted) for chip in chips]
        guides, targets = (
            _emphasised(part, masks) for part in zip(*((c.reduced, c.coarse.data) for c in chips))
        )
        x = gathered(guides, masks)
        unit = safe_divide(1, np.sqrt(np.square(x).mean(axis=1)))
        energy, axes = principal_directions(x * unit[:, None])
        axes *= np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)
        rotation = axes * unit / np.sqrt(energy + _MINOR)[:, None]
        x, y = matmul(rotation, x), gathered(targets, masks)
        power = np.square(y).mean(axis=1)
        scales = (power + _CLEAR**2) ** -0.5
        scales *= safe_divide(1, np.sqrt(power @ scales**2))
        scaled = [image * per_band(scales) for image in targets]
        folds = gathered(
            (folds_of(y[:HYPERSPECTRAL_BANDS] * mask) for y, mask in zip(scaled, masks)), masks
        )
        # At first all pixels have about an equal say, or a few clouds or roofs would decide.
        contrasts = (
            smooth(np.square(g * per_band(unit)).mean(axis=0) + np.square(y).sum(axis=0), 1.0) / 2
            for g, y in zip(guides, scaled)
        )
        weights = (gathered(contrasts, masks).clip(0) + _LOW_CONTRAST) ** -0.5
        first = scales[:, None] * validated_ridge(x * weights, y * weights, folds) @ rotation
        misfits = [y - mix_bands(first, g) for y, g in zip(scaled, guides)]
        weights = gathered(inlier_weights(misfits, masks), masks)
        x, y = x * weights, y * weights
        slopes = validated_ridge(x, y, folds)
        mean = gathered((chip.reduced for chip in chips), masks).mean(axis=1)
        if kernels is None:
            return cls(mean, rotation, slopes, scales)
        reduced = each(lambda chip: chip.resampler.down(kernels(chip.fine.data)), chips, progress)
        features = gathered(_emphasised(reduced, masks), masks) * weights
        along = ridge(matmul(x, x.T), matmul(x, features.T), 1e-5).T
        left = y - matmul(slopes, x)
        whitening, directions = kernels.whitening, principal_directions(left)[1]
        features -= matmul(along, x)
        whitened = matmul(whitening, features)
        bends = directions.T @ validated_ridge(whitened, matmul(directions, left), folds)
        bends = _TRANSFER * bends @ whitening
        response = validated_ridge(y, x, folds)
        gain = _feedback(response, left - matmul(bends, features), x - matmul(response, y))
        free = np.eye(len(y)) - gain @ response
        slopes = free @ (slopes - bends @ along) + gain
        return cls(mean, rotation, slopes, scales, kernels, free @ bends, free, gain)

    def guides(self, bands: np.ndarray) -> np.ndarray:
        """Gives the principal components of the guide's bands, on either grid."""
        return mix_bands(self.rotation, bands - per_band(self.mean))

    def bent(self, bands: np.ndarray) -> np.ndarray | None:
        """Gives what the kernels add to the linear map of the guide's bands, if there are any."""
        return None if self.kernels is None else self.kernels(bands, self.bends)


def _emphasised(images: Sequence[np.ndarray], masks: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Damps the images' broad patterns, since the coarse image supplies those."""
    level = per_band(gathered(images, masks).mean(axis=1))
    centred, broad = [image - level for image in images], np.float32(_BROAD_SHARE)
    return [
        broad * x + (1 - broad) * masked_detail(x, mask, _DETAIL) for x, mask in zip(centred, masks)
    ]


def _feedback(response: np.ndarray, missed: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    """The Kalman gain that makes a cube's detail agree with the guide's, where the cube covers it.

    Args:
        response: (guide component, coarse component).
        missed: (coarse component, pixel): what the prediction misses of the cube.
        unseen: (guide component, pixel): what the cube cannot reproduce of the guide.
    """
    shared = matmul(missed, missed.T) @ response.T
    return np.asarray(shared @ np.linalg.pinv(response @ shared + matmul(unseen, unseen.T), 1e-9))
