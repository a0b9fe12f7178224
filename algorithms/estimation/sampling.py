"""Taking what a fit needs from a sample of chips."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np
from scipy import ndimage

from ..core.grid import Window
from ..core.image import erode
from ..core.pair import Chip, trusted_count
from ..core.progress import Progress
from ..core.resample import high_pass, smooth
from ..core.tiling import in_parallel, sample_threads

Item = TypeVar("Item")
Result = TypeVar("Result")

_INLIER_WINDOW = 1.2  # sigma, pixels
_USUAL = 2.0  # medians; a smaller misfit gains little more weight
_LEAST_SIDE = 24  # coarse pixels; the filters see less only in part


def each(work: Callable[[Item], Result], items: Sequence[Item], progress: Progress) -> list[Result]:
    """Does `work` for each chip of a sample, on a few threads."""
    return list(in_parallel(work, items, progress.muted(), sample_threads()))


def gathered(images: Iterable[np.ndarray], masks: Iterable[np.ndarray]) -> np.ndarray:
    """Joins the masked pixels of all the images along the last axis, in double precision."""
    parts = [
        image.reshape(*image.shape[:-2], -1) if mask.all() else image[..., mask]
        for image, mask in zip(images, masks)
    ]
    return np.concatenate(parts, axis=-1, dtype=float)


def detail_of(data: np.ndarray, sigma: float = 0.7) -> np.ndarray:
    """Subtracts a Gaussian blur. A flat image leaves no rounding noise to pass for detail."""
    return high_pass(data - data[..., :1, :1], sigma)


def masked_detail(data: np.ndarray, mask: np.ndarray, sigma: float) -> np.ndarray:
    """Subtracts a Gaussian blur that sees only the pixels in `mask`."""
    if mask.all():
        return high_pass(data, sigma)
    weight = mask.astype(np.float32)
    return np.asarray(data - smooth(data * weight, sigma) / (smooth(weight, sigma) + 1e-6))


def local_energy(detail: np.ndarray, sigma: float = 1.0) -> np.ndarray:
    """Gives the mean square around each pixel."""
    return smooth(detail * detail, sigma)


def inlier_weights(misfits: Sequence[np.ndarray], masks: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Weighs the pixels of each (band, row, column) misfit for the next, robust fit.

    It falls where the misfit nearby is far above its median, so that no cloud or change decides.
    """
    energies = [smooth(np.square(misfit).sum(axis=0), _INLIER_WINDOW) for misfit in misfits]
    scale = np.float32(safe_divide(1, np.median(gathered(energies, masks))))
    return [(np.maximum(energy, 0) * scale + np.float32(_USUAL)) ** -0.5 for energy in energies]


def interior(valid: np.ndarray, reach: int = 1) -> np.ndarray:
    """Keeps the pixels with no gap within `reach`, or all valid ones if gaps are dense."""
    clear = erode(valid, reach)
    return clear if 2 * clear.sum() > valid.sum() else valid


def safe_divide(top: np.ndarray | float, bottom: np.ndarray | float) -> np.ndarray:
    """Divides, giving 0 where `bottom` is not positive."""
    positive = np.greater(bottom, 0)
    return np.asarray(np.where(positive, top, 0) / np.where(positive, bottom, 1))


def first_chips(chips: Sequence[Chip], pixels: float) -> Sequence[Chip]:
    """Takes the first few chips, until they hold so many trusted coarse `pixels`."""
    totals = np.cumsum([chip.trusted.sum() for chip in chips])
    return chips[: int(np.searchsorted(totals, pixels)) + 1]


def thinned(chips: Sequence[Chip], pixels: float) -> Sequence[Chip]:
    """Cuts each chip to its most detailed piece, so that about so many coarse `pixels` still come
    from all over the scene."""
    share = pixels / max(trusted_count(chips), 1)
    if share >= 1:
        return chips
    pieces = []
    for chip in chips:
        side = max(round(math.sqrt(share * chip.trusted.size)), _LEAST_SIDE)
        window = chip.geometry.fine_window(_most_detailed(chip, side), chip.fine.shape)
        pieces.append(chip.near(window)[0])
    return [piece for piece in pieces if piece.trusted.any()] or chips


def _most_detailed(chip: Chip, side: int) -> Window:
    """Finds the coarse window with most detail in both images, so not water or a lone cloud."""
    details = [np.abs(high_pass(image.mean(axis=0))) for image in chip.level()]
    shared = np.minimum(*(detail / (detail.mean() + 1e-30) for detail in details))
    height, width = (min(side, length) for length in chip.coarse.shape)
    means = ndimage.uniform_filter((shared + 1e-3) * chip.trusted, (height, width))
    within = means[height // 2 :, width // 2 :][
        : len(means) - height + 1, : means.shape[1] - width + 1
    ]
    row, col = np.unravel_index(within.argmax(), within.shape)
    return Window(int(row), int(col), height, width)
