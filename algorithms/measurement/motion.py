"""Telling a displacement of the ground from the motion of clouds and waves.

A satellite records its bands seconds apart. Over cloud or sea alone, that shows as a displacement
between the two images. But the fine image's own bands then lie apart too, and whatever ground shows
through is in line as it is.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..core.degradation import simulate
from ..core.displacement import Displacement
from ..core.grid import Geometry, Window
from ..core.image import Image
from ..core.pair import Chip
from ..core.progress import Progress
from .band_offsets import with_offsets
from .cells import FEW, Cells
from .registration import band_runs, in_few_bands, richest

_PROBE = Geometry((2, 2))
_SIDE = 256  # fine pixels of each chip
_MATCHING = 0.3  # the largest misfit, as a share of a cell's energy
_CELLS = 50  # added to the count, so that a few cells of a small scene prove nothing


def fine_band_spread(chips: Sequence[Chip], progress: Progress) -> float:
    """Measures how far the fine image's own bands lie apart, in its pixels; 0 if unclear."""
    if chips[0].fine.band_count == 1:
        return 0.0
    probes = []
    for chip in richest(chips):
        bands = in_few_bands(chip.fine.read(Window(0, 0, _SIDE, _SIDE)))
        mean = Image(bands.data.mean(axis=0, keepdims=True), bands.valid)
        probes.append(simulate(mean, bands, _PROBE).chip)
    cells = Cells.of(probes, Displacement())
    offsets = (
        with_offsets(cells.thinned(FEW), Displacement(), progress).offsets if cells.count else None
    )
    if offsets is None:
        return 0.0
    return float(_PROBE.ratio * np.linalg.norm(offsets[:, None] - offsets, axis=-1).max())


def share_in_line(chips: Sequence[Chip], located: Displacement) -> float:
    """Gives the share of the matching cells that match far better unmoved than `located`.

    Under a real displacement there are next to none. Under clouds, they are the ground.
    """
    cells = Cells.of(chips, Displacement()).thinned(4 * FEW)
    coarse_scales, fine_mean = cells.plain_mixes()
    runs = band_runs(len(cells.coarse))
    offsets = np.zeros((len(runs), 2)) if located.offsets is None else runs @ located.offsets
    still, moved = cells.places(Displacement()), cells.places(located)
    misfits = []
    for run, offset in zip(runs * coarse_scales, offsets):
        band = cells.mixed(run[None], fine_mean)
        both = (band.evidence(places) for places in (still, moved + offset[:, None, None]))
        misfits.append([np.where(one.freedom > 0, 1 - one.likeness, np.nan) for one in both])
    before, after = np.median(misfits, axis=0)
    matching = np.minimum(before, after) < _MATCHING
    return float(np.count_nonzero(matching & (before < 0.5 * after)) / (matching.sum() + _CELLS))
