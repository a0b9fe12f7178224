"""Predicting the components from the guide, learnt where both are known: on the coarse grid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.blas import matmul
from ...core.image import mix_bands, per_band
from ...core.pair import Chip
from ...core.progress import Progress
from ...core.resample import smooth
from .ridge import folds_of, held_out_shrinkage, validated_ridge
from .sampling import each

_CENTRES = 64  # the time for a pixel grows with it; 96 gain under 0.01 dB
_LINEAR_RIDGE = 0.002  # about the share of the guide's noise that reaches the coarse grid
_BROAD_SIGMA = 0.65  # coarse pixels
_BROAD_DAMPING = 0.93  # not 1, so that differences between large fields still count a little
_KERNEL_LENGTH = 2.0  # in units of the scaled guides' total deviation
_KERNEL_TIP = 0.05  # a squared distance; a pointed tip would pass on the guide's noise
_KERNEL_JITTER = 1e-3  # keeps centres that nearly coincide from making the kernel singular
_PIECE = 8192  # pixels whose kernels fit the processor's cache


def _emphasised(data: np.ndarray, chip: Chip) -> np.ndarray:
    """The trusted pixels with broad patterns damped, since the coarse image supplies those."""
    weight = chip.trusted.astype(np.float32)
    broad = smooth(data * weight, _BROAD_SIGMA)[:, chip.trusted]
    broad /= smooth(weight, _BROAD_SIGMA)[chip.trusted]
    return np.asarray(data[:, chip.trusted] - _BROAD_DAMPING * broad, float)


@dataclass(frozen=True)
class KernelRidge:
    """A linear map of the guide, plus kernel terms that bend it where cross-validation allows.

    Its input is the denoised guide. `rotation` gives that image's principal components, in units of
    its noise, and `centres` (component, count) are points among them, after `scale`.
    """

    mean: np.ndarray
    rotation: np.ndarray
    scale: np.ndarray
    centres: np.ndarray
    linear: np.ndarray
    bends: np.ndarray
    offset: np.ndarray

    @classmethod
    def fit(
        cls, chips: Sequence[Chip], noise: np.ndarray, seed: int, progress: Progress
    ) -> KernelRidge:
        """Fits the map so that its result, once reduced, comes near the components.

        Args:
            chips: Each holds the denoised guide, and the components without gaps.
            noise: Each guide band's standard deviation.
            seed: Picks the kernels' centres.
            progress: Is only asked whether to cancel.
        """
        pixels = np.concatenate([_agreeing_pixels(chip) for chip in chips], axis=1)
        mean = pixels.mean(axis=1, dtype=float)
        centred = (pixels - mean[:, None]) / noise[:, None]
        energy, vectors = np.linalg.eigh(matmul(centred, centred.T) / centred.shape[1])
        energy = np.maximum(energy[::-1], 1e-6)
        rotation = vectors[:, ::-1].T / noise
        # Half-whitened, so that minor colours count without their noise taking over.
        scale = energy**-0.25 / np.sqrt(np.sqrt(energy).sum())
        picked = pixels[:, np.random.default_rng(seed).integers(0, pixels.shape[1], _CENTRES)]
        centres = (scale[:, None] * (rotation @ (picked - mean[:, None]))).astype(np.float32)
        empty = np.zeros(0)
        model = cls(mean, rotation, scale, centres, empty, empty, empty)

        def reduce(chip: Chip) -> np.ndarray:
            guides = model.guides(chip.fine.data)
            kernels = model._kernels(guides.reshape(len(guides), -1)).reshape(-1, *chip.fine.shape)
            return np.concatenate(
                [chip.resampler.down(x) for x in (guides, kernels)] + [chip.coarse.data]
            )

        reduced = each(reduce, chips, progress)
        known = np.concatenate([x[:, c.trusted] for x, c in zip(reduced, chips)], axis=1)
        level = known.mean(axis=1, dtype=float)
        table = np.concatenate(
            [_emphasised(x - per_band(level), c) for x, c in zip(reduced, chips)], axis=1
        )
        inputs, kernels, targets = np.split(table, [len(mean), len(mean) + _CENTRES])
        ridge = _LINEAR_RIDGE * table.shape[1] * np.eye(len(inputs))
        projector = matmul(np.linalg.inv(matmul(inputs, inputs.T) + ridge), inputs).T

        def unexplained(rows: np.ndarray) -> np.ndarray:
            return np.asarray(rows - matmul(matmul(rows, projector), inputs))

        folds = np.concatenate([folds_of(chip) for chip in chips])
        energy, vectors = np.linalg.eigh(_kernel(centres, centres).astype(float))
        whitening = (vectors / np.sqrt(np.maximum(energy, 0) + _KERNEL_JITTER)).T
        features = matmul(whitening, unexplained(kernels))
        validated = validated_ridge(features, unexplained(targets), folds)
        bends = validated.weights @ whitening
        reliable = held_out_shrinkage(inputs, targets, folds, ridge)
        linear = reliable @ matmul(targets, projector) - bends @ matmul(kernels, projector)
        offset = level[-len(targets) :] - np.hstack([linear, bends]) @ level[: -len(targets)]
        return replace(model, linear=linear, bends=bends, offset=offset)

    def guides(self, fine: np.ndarray) -> np.ndarray:
        """The fine image's principal components, each with unit noise."""
        return mix_bands(self.rotation, fine - per_band(self.mean))

    def _kernels(self, guides: np.ndarray) -> np.ndarray:
        return _kernel(self.centres, guides * self.scale[:, None].astype(np.float32))

    def __call__(self, guides: np.ndarray) -> np.ndarray:
        flat = guides.reshape(len(guides), -1)
        predicted = mix_bands(self.linear, flat)
        predicted += self.offset[:, None].astype(np.float32)
        if self.bends.any():
            for start in range(0, flat.shape[1], _PIECE):
                piece = slice(start, start + _PIECE)
                predicted[:, piece] += mix_bands(self.bends, self._kernels(flat[:, piece]))
        return np.asarray(predicted.reshape(-1, *guides.shape[1:]))


def _agreeing_pixels(chip: Chip) -> np.ndarray:
    if chip.trusted.all():
        return chip.fine.pixels()
    return chip.fine.data[:, chip.resampler.nearest(chip.trusted, chip.whole)]


def _kernel(centres: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Laplacian, rounded off at the centre; it fades out, so unseen colours stay on the linear
    map."""
    # One product gives |c - p|^2 = -2 c.p + |p|^2 + |c|^2.
    lengths = np.square(centres).sum(axis=0) + _KERNEL_TIP
    left = np.vstack([-2 * centres, np.ones_like(lengths), lengths]) / _KERNEL_LENGTH**2
    squares = np.einsum("ip,ip->p", points, points)
    values = mix_bands(left.T, np.vstack([points, squares, np.ones_like(squares)]))
    np.sqrt(np.abs(values, out=values), out=values)
    return np.asarray(np.exp(np.negative(values, out=values), out=values))
