"""The part of a scene's sample that the regression learns from."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from scipy import ndimage

from ...core.grid import Window
from ...core.pair import Chip, trusted_count
from ...core.progress import Progress
from ...core.resample import high_pass
from ...core.tiling import core_count, in_parallel

Item = TypeVar("Item")
Result = TypeVar("Result")

# Learning costs time for each fine pixel, and gains from each coarse one. On a mosaic of the
# training cubes, five times as many score from 0.1 dB higher to 0.4 dB lower.
_FINE_PIXELS = 250_000
_COARSE_PIXELS = (6000, 16_000)  # the fewest and the most
_LEAST_SIDE = 24  # coarse pixels; the filters see less only in part
_THREADS = 2  # each holds on to 60 MB, and more would save a few tenths of a second


def each(work: Callable[[Item], Result], items: Sequence[Item], progress: Progress) -> list[Result]:
    """`work` for each chip of a sample, on a few threads."""
    return list(in_parallel(work, items, progress.muted(), min(core_count(), _THREADS)))


def thinned(chips: Sequence[Chip]) -> Sequence[Chip]:
    """A piece of each chip, so that few pixels still come from all over the scene."""
    wanted = np.clip(_FINE_PIXELS / chips[0].geometry.ratio ** 2, *_COARSE_PIXELS)
    share = wanted / max(trusted_count(chips), 1)
    if share >= 1:
        return chips
    pieces = []
    for chip in chips:
        side = max(round(math.sqrt(share * chip.trusted.size)), _LEAST_SIDE)
        window = chip.geometry.fine_window(_most_detailed(chip, side), chip.fine.shape)
        pieces.append(chip.near(window)[0])
    return [piece for piece in pieces if piece.trusted.any()] or chips


def _most_detailed(chip: Chip, side: int) -> Window:
    """Of the coarse image. Open water teaches nothing, nor does a cloud in one image alone."""
    details = [np.abs(high_pass(image.mean(axis=0))) for image in chip.level()]
    shared = np.minimum(*(detail / (detail.mean() + 1e-30) for detail in details))
    height, width = (min(side, length) for length in chip.coarse.shape)
    means = ndimage.uniform_filter((shared + 1e-3) * chip.trusted, (height, width))
    within = means[height // 2 :, width // 2 :][
        : len(means) - height + 1, : means.shape[1] - width + 1
    ]
    row, col = np.unravel_index(within.argmax(), within.shape)
    return Window(int(row), int(col), height, width)
