"""Wald's protocol: a pair one scale down, for which the coarse image itself is the truth."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .delivery import Delivery
from .grid import Geometry, sigma_for_gain
from .image import Image, without_ringing_negatives
from .pair import Chip
from .resample import Resampler
from .sensors import TYPICAL_PAN_GAIN


@dataclass(frozen=True)
class Case:
    """A pair, and the result that fusing it should give."""

    chip: Chip
    truth: Image


def reduce_image(image: Image, resampler: Resampler) -> Image:
    """Blurs and decimates, leaving gaps out of each mean. A pixel that is mostly gap is one too."""
    if image.valid.all():
        source, cover = image.data, np.ones(resampler.coarse_shape, np.float32)
    else:
        source, cover = image.data * image.valid, resampler.down(image.valid.astype(np.float32))
    data = resampler.down(source) / np.maximum(cover, 0.01)
    gaps = {
        band: resampler.down(gap.astype(np.float32)) > cover / 2
        for band, gap in image.band_gaps.items()
    }
    return Image(without_ringing_negatives(data, source), cover > 0.6, gaps)


def at_coarse_scale(chip: Chip, gain: float = TYPICAL_PAN_GAIN) -> tuple[Image, Image]:
    """Gives the fine image reduced to the coarse grid with MTF `gain`, and the coarse image."""
    # Images of one resolution need only be moved onto one another.
    sigma = 0.0 if chip.geometry.same_grid else sigma_for_gain(gain)
    resampler = Resampler(replace(chip.geometry, sigma=sigma), chip.fine.shape, chip.coarse.shape)
    return reduce_image(chip.fine, resampler), chip.coarse


def simulate(
    fine: Image, truth: Image, geometry: Geometry, delivery: Delivery | None = None
) -> Case:
    """Makes a case in which `truth`, on the grid of `fine`, is seen only as a coarser image.

    Args:
        fine: The guide.
        truth: The result that fusion should give.
        geometry: The coarse grid, and its sensor's blur.
        delivery: The sensor's flaws and its vendor's processing. Without one, the coarse image is
            exactly a Gaussian blur of the truth.
    """
    rows, cols = (
        max(1, round((side - origin) / step))
        for side, origin, step in zip(truth.shape, geometry.origin, geometry.step)
    )
    coarse = reduce_image(truth, Resampler(geometry, truth.shape, (rows, cols)))
    if delivery:
        coarse = Image(delivery(truth.filled(), geometry, coarse.shape), coarse.valid)
        geometry = replace(geometry, sigma=delivery.blur(geometry.sigma))
    chip = Chip(fine, coarse, geometry)
    return Case(chip, Image(truth.data, truth.valid & chip.valid(chip.whole)))
