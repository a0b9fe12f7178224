"""Recognising a coarse image that was delivered enlarged, often to the fine grid itself."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.degradation import simulate
from ..core.displacement import Displacement
from ..core.grid import Geometry
from ..core.image import Source
from ..core.pair import Chip, Pair
from ..core.progress import Progress
from ..core.settings import MAX_RATIO
from ..core.sources import Reduced
from .cells import Cells
from .consensus import without_disagreements
from .registration import register

ENLARGED_SIGMA = 0.9  # pixels: an MTF of 0.02 at Nyquist, which no sensor has at its own pixel size

_USUAL_SIGMA = 0.52  # a sensor's blur, in its own pixels, with that of an enlargement
_PROBE = Geometry((4, 4), sigma=0.3)
_PROBE_SIGMAS = (0.2, 3.0)
_SHRINKING_SIGMA = 0.2  # enough to hide the blocks of a nearest-neighbour enlargement
_RESAMPLED_REGULARISATION = (
    0.03  # ten times the usual, as two resamplings leave errors near Nyquist
)
_MIN_SIDE = 4  # pixels that shrinking must leave
# A warp leaves true pixels at no fixed phase, so a grid of their own size would alias them. On six
# reprojected Sentinel-2 scenes, 1.3 to 1.6 times that size gives a quarter less error.
_SLACK = 1.4
_REDUCING_SIGMA = 0.3


def enlargement_blur(samples: Sequence[Chip], progress: Progress) -> float | None:
    """Measures how much blurrier the coarse image is than a fine one on its grid, in pixels.

    It is measured on a reduced copy, where the blocks of a nearest-neighbour enlargement are gone.
    None if the images do not match there.
    """
    probes = []
    for chip in samples:
        coarse = simulate(chip.coarse, chip.coarse, _PROBE).chip.coarse
        step = (chip.geometry.step[0] * _PROBE.ratio, chip.geometry.step[1] * _PROBE.ratio)
        probes.append(Chip(chip.fine, coarse, Geometry(step, chip.geometry.origin)))
    cells = Cells.of(probes, Displacement())
    if not cells.count:
        return None
    rows, cols = (cells.match(Displacement()).offset * probes[0].geometry.step).tolist()
    probes = [probe.adjusted((rows, cols), probe.geometry.sigma) for probe in probes]
    found = register(without_disagreements(probes, progress) or probes, progress, _PROBE_SIGMAS)
    return _PROBE.ratio * math.sqrt(max(found.sigma**2 - _PROBE.sigma**2, 0)) if found else None


def enlargement_factor(pair: Pair, samples: Sequence[Chip], sigma: float) -> int:
    """Tells how many times the coarse image was enlarged, by its repeats or else by its blur."""
    changes = np.median([np.diff(chip.coarse.data).any(axis=0).mean() for chip in samples])
    by_blur = sigma / _USUAL_SIGMA
    by_repeats = 1 / max(float(changes), 1e-3)
    factor = round(by_repeats if 1.5 < by_repeats < 1.5 * by_blur else by_blur)
    return max(2, min(factor, min(pair.coarse_overlap.shape) // _MIN_SIDE))


def shrunk(pair: Pair, factor: int) -> Pair:
    """Reduces the coarse image of a pair to pixels `factor` times as large."""
    height, width = (max(1, round(side / factor)) for side in pair.coarse.shape)
    shrinking = Geometry((factor, factor), sigma=_SHRINKING_SIGMA)
    step = (pair.geometry.step[0] * factor, pair.geometry.step[1] * factor)
    return Pair(
        pair.fine,
        Reduced(pair.coarse, shrinking, (height, width)),
        replace(pair.geometry, step=step, regularisation=_RESAMPLED_REGULARISATION),
    )


def reduction(source: Source, steps: tuple[float, float]) -> Reduced:
    """Reduces an enlarged image to a grid that it can fill. `steps` are its true pixel's size."""
    height, width = (
        max(round(side / min(_SLACK * step, MAX_RATIO - 1)), _MIN_SIDE)
        for side, step in zip(source.shape, steps)
    )
    # A whole number of pixels covers the image, so that no edge is lost.
    step = (source.shape[0] / height, source.shape[1] / width)
    return Reduced(source, Geometry(step, sigma=_REDUCING_SIGMA), (height, width))
