"""Predicting each coarse band from the guides: by which mix of them, and through which blur."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import interpolate

from ...core.blas import matmul
from ...core.grid import gain_for_sigma
from ...core.image import erode, mix_bands
from ...core.pair import Chip
from ...core.progress import Progress
from ...core.resample import high_pass, smooth
from ...core.sensors import HYPERSPECTRAL_BANDS

# The blurs that are tried, in coarse pixels, and the finer ones to which the best is interpolated.
_SIGMAS = 0.2 * 1.25 ** np.arange(9)
_FINE_SIGMAS = np.arange(20, 120) / 100
_BLUR_PRIOR = 0.3  # a blur of twice or half the pair's must cut the error by an eighth
# In units of a guide's own detail. Reduction hides the guides' noise from the fit, so a weaker
# ridge would amplify it unseen. The strongest leaves nothing to inject.
_RIDGES = np.array([1e-3, 1e-2, 0.1, 1, 10, 1e6])
_FOLDS = 4
_FOLD_SIDE = 4  # coarse pixels, beyond which the detail of two blocks is unrelated
_CALM_ENERGY = 0.1  # of the scene's mean; calmer ground is mostly noise, and gains no more weight


@dataclass(frozen=True)
class Prediction:
    """A coarse band's detail is about that of `slopes @ guides`, blurred by `sigmas` and sampled.

    Attributes:
        slopes: (coarse band, guide band).
        sigmas: Each band's Gaussian blur relative to the guides, in coarse pixels.
        explained: The share of each band's detail that this predicts on held-out ground.
    """

    slopes: np.ndarray
    sigmas: np.ndarray
    explained: np.ndarray

    @classmethod
    def fit(cls, chips: Sequence[Chip], progress: Progress) -> Prediction:
        """Ridge regression, with each band's blur and ridge chosen by cross-validation.

        Args:
            chips: A sample of the pair, with its measured blur.
            progress: Is only asked whether to cancel.
        """
        sample = _Sample(chips)
        fits = [_cross_validated(g, sample.band_folds) for g in sample.guide_folds(progress)]
        slopes, errors = (np.array(part) for part in zip(*fits))
        ridges = errors.min(axis=0).argmin(axis=0)
        bands = np.arange(len(ridges))
        slopes, errors = (
            interpolate.CubicSpline(_SIGMAS, part[:, ridges, bands])(_FINE_SIGMAS)
            for part in (slopes, errors)
        )
        doubt = 1 + _BLUR_PRIOR * np.log(_FINE_SIGMAS / chips[0].geometry.sigma) ** 2
        best = (np.abs(errors) * doubt[:, None]).argmin(axis=0)
        return cls(slopes[best, bands], _FINE_SIGMAS[best], np.clip(1 - errors[best, bands], 0, 1))

    def __call__(self, chip: Chip) -> tuple[np.ndarray, np.ndarray]:
        """The predicted bands on the chip's fine grid, and as the coarse sensor would see them."""
        predicted = mix_bands(self.slopes, chip.sharp)
        seen = [
            with_blur(chip, sigma).resampler.down(band)
            for band, sigma in zip(predicted, self.sigmas)
        ]
        return predicted, np.stack(seen)

    def summary(self, numbers: np.ndarray) -> str:
        """A line for the log. `numbers` are the user's for the bands."""
        if len(numbers) >= HYPERSPECTRAL_BANDS:
            figures = f"{self.explained.min():.0%} to {self.explained.max():.0%}"
        else:
            figures = ", ".join(
                f"{share:.0%} in band {number} (MTF {gain_for_sigma(sigma):.2f})"
                for number, share, sigma in zip(numbers, self.explained, self.sigmas)
            )
        return f"Detail that the guides explain on held-out ground: {figures}."


def with_blur(chip: Chip, sigma: float) -> Chip:
    """The chip, for a band whose blur is `sigma` coarse pixels."""
    return replace(chip, geometry=replace(chip.geometry, sigma=float(sigma)))


def detail_of(data: np.ndarray) -> np.ndarray:
    """The finest octave or so of (band, row, column), with no rounding noise from its level."""
    return high_pass(data - data[:, :1, :1])


def interior(chip: Chip) -> np.ndarray:
    """The coarse pixels whose detail no gap disturbs, or all trusted ones if gaps are dense."""
    clear = erode(chip.trusted, 1)
    return clear if 2 * clear.sum() > chip.trusted.sum() else chip.trusted


class _Sample:
    """The weighted detail of a sample, as (band, pixel) for each fold of a chequerboard."""

    def __init__(self, chips: Sequence[Chip]) -> None:
        self._chips = chips
        levels = [[detail_of(image) for image in chip.level()] for chip in chips]
        masks = [interior(chip) for chip in chips]
        self._weights = _weights(levels, masks)
        self._members = [_fold_members(mask) for mask in masks]
        self.band_folds = self._folds([coarse for coarse, _ in levels])

    def guide_folds(self, progress: Progress) -> Iterator[list[np.ndarray]]:
        """For each of the blurs that are tried."""
        details = []
        for chip in self._chips:
            progress.check()
            guides = chip.sharp - chip.sharp[:, :1, :1]
            details.append([high_pass(with_blur(chip, s).resampler.down(guides)) for s in _SIGMAS])
        return map(self._folds, zip(*details))

    def _folds(self, details: Sequence[np.ndarray]) -> list[np.ndarray]:
        flat = [(d * weight).reshape(len(d), -1) for d, weight in zip(details, self._weights)]
        return [
            np.hstack([one.take(pixels, axis=1) for one, pixels in zip(flat, fold)]).astype(float)
            for fold in zip(*self._members)
        ]


def _fold_members(mask: np.ndarray) -> list[np.ndarray]:
    side = max(1, min(_FOLD_SIDE, min(mask.shape) // 2))
    rows, cols = np.indices(mask.shape) // side % 2
    return [np.flatnonzero(mask & (2 * rows + cols == fold)) for fold in range(_FOLDS)]


def _weights(
    details: Sequence[Sequence[np.ndarray]], masks: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Gives all ground about an equal say. Else a few clouds or roofs would decide the slopes."""
    energies = [np.zeros(mask.shape, np.float32) for mask in masks]
    for images in zip(*details):
        pixels = np.hstack([image[:, mask] for image, mask in zip(images, masks)])
        power = np.square(pixels, dtype=float).mean(axis=1)
        shares = np.divide(0.5 / len(power), power, out=np.zeros_like(power), where=power > 0)
        for energy, image in zip(energies, images):
            energy += np.einsum("b,bij->ij", shares, np.square(image, dtype=float))
    return [(smooth(energy, 1.0) + np.float32(_CALM_ENERGY)) ** -0.5 for energy in energies]


def _cross_validated(
    guides: Sequence[np.ndarray], bands: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """For each ridge, the slopes (band, guide), and each band's relative held-out error."""
    grams = np.array([matmul(fold, fold.T) for fold in guides])
    products = np.array([matmul(fold, wanted.T) for fold, wanted in zip(guides, bands)])
    energy = sum(np.einsum("bp,bp->b", wanted, wanted) for wanted in bands)

    def solved(gram: np.ndarray, product: np.ndarray) -> np.ndarray:
        own = np.diag(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
        return np.linalg.solve(gram + _RIDGES[:, None, None] * own, product[None])

    gained = 0
    for gram, product in zip(grams, products):
        slopes = solved(grams.sum(axis=0) - gram, products.sum(axis=0) - product)
        gained = gained + (slopes * (2 * product - gram @ slopes)).sum(axis=1)
    slopes = solved(grams.sum(axis=0), products.sum(axis=0))
    return slopes.transpose(0, 2, 1), 1 - gained / np.maximum(energy, 1e-300)
