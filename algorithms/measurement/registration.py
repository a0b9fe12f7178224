"""Measuring the residual shift and the relative blur of a pair.

The fine image, reduced with the right shift and blur, is close to a linear mix of the coarse bands.
So both are found by minimising what such a mix leaves unexplained, on high-pass images, where
smooth differences between the sensors play no part.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import optimize

from ..core.blas import matmul
from ..core.grid import Window
from ..core.image import Image, erode, mix_bands
from ..core.pair import Chip
from ..core.progress import Progress
from ..core.resample import Resampler, high_pass
from ..estimation.ridge import leading_axes
from ..estimation.sampling import gathered

MAX_RUNS = 16  # no multispectral sensor has more bands, and so many tell materials apart

# Entries of a point (row shift, column shift, sigma).
SHIFT = [0, 1]
_BLUR = [2]

_MAX_SHIFT = 1.0  # coarse pixels; the chips are lined up better than this, so it has strayed
_MARGIN = 4  # coarse pixels at a chip's edge, which the filters see only in part
_COMPONENTS = 6  # of the coarse bands; more would fit noise
_MINOR = 0.02  # of the leading component's energy; see _leading_mixes
_PIXELS = 40_000  # coarse; they fix a shift to about a hundredth of a pixel
_MIN_EXPLAINED = 0.2  # unrelated images reach 0.1 by chance, and real pairs over 0.4
_MAX_UNCERTAINTY = 0.08  # coarse pixels; a shift that is wrong by more does harm
# Unlike bands show shadows differently, and so seem shifted by this times the square of what they
# leave unexplained. Chosen on the near infrared of the training images, under their own colours.
_SHADING = 2.0
_NUDGE = 0.02  # coarse pixels; slopes over a smaller step drown in float32's rounding
_MAX_STEP = 0.4  # coarse pixels, within which the misfit is about quadratic


@dataclass(frozen=True)
class Registration:
    """A measured `shift` of the coarse image, in fine pixels, and its blur `sigma`, in coarse ones.

    `explained` is the share of the fine image's detail that the coarse bands account for there.
    `error` is the shift's standard error, in coarse pixels.
    """

    shift: tuple[float, float]
    sigma: float
    explained: float
    error: float


def register(
    chips: Sequence[Chip],
    progress: Progress,
    sigmas: tuple[float, float] = (0.25, 0.9),
) -> Registration | None:
    """Finds the shift and blur (within `sigmas`) of chips that are lined up to under a pixel.

    None if they have too few features in common.
    """
    fit = Misfit(richest(chips))
    if not fit.has_features:
        return None
    point = np.array([0.0, 0.0, np.clip(chips[0].geometry.sigma, *sigmas)])
    point, residual, curvature = fit.minimised(point, SHIFT + _BLUR, progress, sigmas)
    unexplained = float(residual @ residual) * fit.count / (fit.count - fit.rank)
    uncertainty = math.sqrt(
        unexplained / fit.count * np.linalg.inv(curvature[:2, :2]).diagonal().max()
    )
    if (
        not residual.any()
        or 1 - unexplained < _MIN_EXPLAINED
        or uncertainty > _MAX_UNCERTAINTY
        or np.abs(point[:2]).max() > _MAX_SHIFT
    ):
        return None
    geometry = chips[0].geometry
    rows, cols = (point[:2] * geometry.step).tolist()
    # Neighbouring residuals are correlated, so the formal uncertainty is too small by about half.
    error = math.hypot(2 * uncertainty, _SHADING * unexplained**2)
    return Registration((rows, cols), float(point[2]), 1 - unexplained, error)


def richest(chips: Sequence[Chip]) -> list[Chip]:
    """Takes the most textured chips, up to a bounded number of pixels."""

    def texture(chip: Chip) -> float:
        return float(np.abs(high_pass(chip.level()[1]))[:, chip.trusted].sum())

    chosen, pixels = [], 0
    for chip in sorted(chips, key=texture, reverse=True):
        chosen.append(chip)
        pixels += int(chip.trusted.sum())
        if pixels >= _PIXELS:
            break
    return chosen


def _leading_mixes(pixels: np.ndarray, count: int) -> np.ndarray:
    """Finds up to `count` band mixes that give uncorrelated components, of unit norm unless minor.

    Bands that lie slightly apart have minor components that are really slopes of the image. At
    full weight these would imitate a shift, so they are damped as in a ridge regression.
    """
    pixels = pixels.astype(float)
    gram = matmul(pixels, pixels.T)
    scale = np.sqrt(gram.diagonal())
    scale = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
    energy, vectors = leading_axes(gram * np.outer(scale, scale), count)
    keep = energy > 1e-6
    kept = 1 - np.sqrt(_MINOR * energy[0] / (energy[keep] + _MINOR * energy[0]))
    return np.asarray((vectors[:, keep] * np.sqrt(kept / energy[keep])).T * scale)


def fine_weights(chips: Sequence[Chip]) -> np.ndarray:
    """Weighs the fine bands into one. A band that is like no coarse band hardly counts."""
    spread = np.mean([chip.sharp.std(axis=(1, 2)) for chip in chips], axis=0)
    weights = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    if len(weights) == 1:
        return weights
    pixels = gathered((np.concatenate(c.level()) for c in chips), (c.trusted for c in chips))
    pixels -= pixels.mean(axis=1, keepdims=True)
    pixels /= np.sqrt(np.einsum("bp,bp->b", pixels, pixels))[:, None] + 1e-300
    coarse, fine = np.split(pixels, [-len(weights)])
    return np.asarray(weights * np.square(matmul(fine, coarse.T)).max(axis=1))


def band_runs(count: int) -> np.ndarray:
    """Gives the (run, band) matrix that averages up to `MAX_RUNS` runs of neighbouring bands."""
    runs = np.array_split(np.eye(count), min(count, MAX_RUNS))
    return np.array([run.mean(axis=0) for run in runs])


def in_few_bands(image: Image) -> Image:
    """Averages runs of neighbouring bands, if the image has many."""
    if image.band_count <= MAX_RUNS:
        return image
    return Image(mix_bands(band_runs(image.band_count), image.data), image.valid)


def detail_of(data: np.ndarray) -> np.ndarray:
    """Gives the finest two octaves or so."""
    # Without the level, a flat image leaves no rounding noise that could pass for features.
    return high_pass(data - data[:, :1, :1], 1.0)


def inner_pixels(chip: Chip) -> np.ndarray:
    """Gives the trusted coarse pixels clear of the chip's edges and, if they can, of its gaps."""
    margin = min(_MARGIN, min(chip.coarse.shape) // 6)
    inner = np.zeros(chip.coarse.shape, bool)
    Window.whole(chip.coarse.shape).padded(-margin, chip.coarse.shape).cut(inner)[:] = True
    clear = inner & erode(chip.trusted, 2)
    return np.asarray(clear if clear.sum() > 0.2 * chip.trusted.sum() else inner & chip.trusted)


class Misfit:
    """The misfit as a function of (row shift, column shift, sigma), all in coarse pixels."""

    def __init__(self, chips: Sequence[Chip]) -> None:
        self.chips = chips
        self.masks = [inner_pixels(chip) for chip in chips]
        self.coarse = self.details([chip.coarse.filled() for chip in chips])
        coarse = self.gather(self.coarse)
        self.count = coarse.shape[1]
        self.mixes = _leading_mixes(coarse, _COMPONENTS) if self.count else np.eye(len(coarse))
        self.basis = mix_bands(self.mixes, coarse)
        self.rank = len(self.basis)
        weights = fine_weights(chips)
        self.fine = [mix_bands(weights[None], c.sharp - c.sharp[:, :1, :1]) for c in chips]

    @property
    def has_features(self) -> bool:
        return self.rank > 0 and self.count >= 6 * (self.rank + 3)

    def details(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [detail_of(image) for image in images]

    def gather(self, images: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate([image[:, mask] for image, mask in zip(images, self.masks)], axis=1)

    def reduce(self, point: np.ndarray) -> list[np.ndarray]:
        images = []
        for chip, fine in zip(self.chips, self.fine):
            moved = chip.geometry.shifted(*(point[:2] * chip.geometry.step))
            geometry = replace(moved, sigma=float(point[2]))
            images.append(Resampler(geometry, chip.fine.shape, chip.coarse.shape).down(fine))
        return self.details(images)

    def residual(self, reduced: Sequence[np.ndarray]) -> np.ndarray:
        """Gives what the coarse bands leave of the reduced image, scaled to unit norm."""
        detail = self.gather(reduced)[0]
        detail = detail / max(float(np.linalg.norm(detail)), 1e-30)
        return np.asarray(detail - (self.basis @ detail) @ self.basis)

    def minimised(
        self,
        start: np.ndarray,
        free: list[int],
        progress: Progress,
        sigmas: tuple[float, float] = (0, np.inf),
        tolerance: float = 0.002,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Minimises over the `free` entries of `start`, to a `tolerance` in coarse pixels. It gives
        the best point, the residual there, and the misfit's curvature."""
        axes = np.eye(3)[free]
        # SciPy's tolerance and first step are relative to the unknowns, so these start at 1.
        origin = start - _MAX_STEP * axes.sum(axis=0)

        @lru_cache(maxsize=1)
        def residual(*steps: float) -> np.ndarray:
            progress.check()
            return self.residual(self.reduce(origin + _MAX_STEP * (steps @ axes))).astype(float)

        def slopes(steps: np.ndarray) -> np.ndarray:
            here, nudge = residual(*steps), _NUDGE / _MAX_STEP
            nudged = [residual(*(steps + nudge * unit)) for unit in np.eye(len(free))]
            return np.transpose(nudged - here) / nudge

        limits = np.array([(-np.inf, -np.inf, sigmas[0]), (np.inf, np.inf, sigmas[1])])
        bounds = (limits - origin)[:, free] / _MAX_STEP
        best = optimize.least_squares(
            lambda steps: residual(*steps),
            np.clip(np.ones(len(free)), *bounds),
            slopes,
            bounds,
            "dogbox",
            ftol=tolerance / 10,
            xtol=tolerance / _MAX_STEP,
            max_nfev=15,
        )
        curvature = best.jac.T @ best.jac / _MAX_STEP**2 + 1e-9 * np.eye(len(free))
        return origin + _MAX_STEP * (best.x @ axes), best.fun, curvature
