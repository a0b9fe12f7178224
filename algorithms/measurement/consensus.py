"""Finding the strong features on which the two images of a pair disagree.

Clouds lie elsewhere in each image, by parallax, and glints and hot pixels are often in only one.
They can hold most of a scene's energy, and would then decide every least-squares fit. So the pair
is first matched with its contrast levelled, which lets area decide instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..core.image import mix_bands, per_band
from ..core.pair import Chip, Sample
from ..core.progress import Progress
from ..core.resample import smooth
from .registration import SHIFT, Misfit, detail_of, in_few_bands

_WINDOW = 1.2  # sigma, coarse pixels
_DARK_SHARE = 0.25  # of the sample, which votes in full
_BRIGHT_WEIGHT = 0.2
_AGREEING = 0.2  # the largest local misfit that counts as agreement
_MIN_AGREEING = 0.1  # of the sample; fewer inliers put the match itself in doubt
_TOLERANCE = 0.05  # coarse pixels; a smaller error in the shift marks nothing
_MARGIN = 2  # coarse pixels
_MIN_SHARE = 0.15  # of an image's energy; less does little harm


class _Levelled(Misfit):
    """The misfit of images whose detail is equally strong everywhere.

    Bright places count less, so that the ground prevails even where cloud is the larger part.
    """

    def __init__(self, chips: Sequence[Chip]) -> None:
        levels = [ndimage.maximum_filter(chip.level()[1].mean(axis=0), 5) for chip in chips]
        dark = np.quantile(_among(levels, [chip.trusted for chip in chips]), _DARK_SHARE)
        self._weights = [np.where(x <= dark, 1, _BRIGHT_WEIGHT).astype(np.float32) for x in levels]
        super().__init__(chips)

    def details(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        details = _standardised([detail_of(image) for image in images])
        return [detail / np.sqrt(_energy(detail) + 0.5) for detail in details]

    def gather(self, images: Sequence[np.ndarray]) -> np.ndarray:
        return super().gather([image * weights for image, weights in zip(images, self._weights)])


def _standardised(details: Sequence[np.ndarray]) -> list[np.ndarray]:
    sizes = np.abs(np.concatenate([d[:, ::3, ::3].reshape(len(d), -1) for d in details], axis=1))
    typical = np.maximum(np.median(sizes, axis=1), 0.02 * sizes.mean(axis=1))
    factors = np.divide(1, typical, out=np.zeros_like(typical), where=typical > 1e-30)
    return [detail * per_band(factors) for detail in details]


def _energy(detail: np.ndarray) -> np.ndarray:
    return smooth(np.square(detail).mean(axis=0), _WINDOW)


def sample_of(chips: Sequence[Chip], progress: Progress, *, searched: bool = False) -> Sample:
    """Makes a sample of the chips, finding their inliers."""
    return Sample(chips, without_disagreements(chips, progress), searched)


def without_disagreements(chips: Sequence[Chip], progress: Progress) -> list[Chip]:
    """Turns the chips' `disagreements` into gaps, which leaves their inliers."""
    kept = (chip.with_gaps(marks) for chip, marks in zip(chips, disagreements(chips, progress)))
    return [chip for chip in kept if chip.trusted.any()]


def disagreements(chips: Sequence[Chip], progress: Progress) -> list[np.ndarray]:
    """Marks each chip's coarse pixels on strong features that differ, unless they are too few.

    The chips must be lined up to under a pixel.
    """
    none = [np.zeros(chip.coarse.shape, bool) for chip in chips]
    few = [replace(chip, coarse=in_few_bands(chip.coarse)) for chip in chips]
    fit = _Levelled(few)
    if not fit.has_features:
        return none
    point = np.array([0.0, 0.0, chips[0].geometry.sigma])
    point = fit.minimised(point, SHIFT, progress, tolerance=_TOLERANCE)[0]
    misfits = _local_misfits(fit, point)
    agreeing = [(misfit < _AGREEING) & chip.trusted for misfit, chip in zip(misfits, chips)]
    trusted = [chip.trusted for chip in chips]
    if _among(agreeing, trusted).mean() < _MIN_AGREEING:
        return none
    energies = (
        _relative_energies([chip.coarse.filled() for chip in few], agreeing),
        _relative_energies([chip.level()[1] for chip in few], agreeing),
    )
    marks = [
        ndimage.maximum_filter(
            (misfit > _AGREEING) & (misfit * np.maximum(coarse, fine) > 1) & valid,
            2 * _MARGIN + 1,
        )
        & valid
        for misfit, coarse, fine, valid in zip(misfits, *energies, trusted)
    ]
    share = max(_among(e, marks).sum() / (_among(e, trusted).sum() + 1e-30) for e in energies)
    return marks if share >= _MIN_SHARE and not _among(marks, trusted).all() else none


def _among(images: Sequence[np.ndarray], masks: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([image[mask] for image, mask in zip(images, masks)])


def _relative_energies(
    images: Sequence[np.ndarray], agreeing: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Gives the local energy of the images' detail, over what is usual for the inliers."""
    energies = [_energy(detail) for detail in _standardised([detail_of(x) for x in images])]
    usual = max(float(np.quantile(_among(energies, agreeing), 0.75)), 1e-6)
    return [energy / usual for energy in energies]


def _local_misfits(fit: Misfit, point: np.ndarray) -> list[np.ndarray]:
    """Gives 1 less the local correlation of the fine image with its fit from the coarse one."""
    reduced = fit.reduce(point)
    weights = (fit.basis @ fit.gather(reduced)[0]) @ fit.mixes
    misfits = []
    for fine, coarse in zip(reduced, fit.coarse):
        predicted = mix_bands(weights[None], coarse)
        shared = smooth((fine * predicted)[0], _WINDOW)
        misfits.append(1 - shared / np.sqrt(_energy(fine) * _energy(predicted) + 1e-12))
    return misfits
