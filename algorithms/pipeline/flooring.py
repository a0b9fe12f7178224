"""Keeping a sharpened band from going negative where its source does not."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from ..core.extremes import nearby
from ..core.grid import Window
from ..core.image import per_band
from ..core.pair import Chip
from ..core.resample import smooth

REACH = 8  # fine pixels: two blurs of _SIGMA
_SIGMA = 1.2
_CELL = 16


def keep_above(floors: np.ndarray, fused: np.ndarray, chip: Chip, window: Window) -> None:
    """Raises each band on `window` to its floor, unless coarse pixels nearby are below it.

    What that adds is taken from the pixels around, since clipping alone would brighten dark water.
    """
    floors = floors.astype(np.float32)
    low = np.flatnonzero(fused.min(axis=(1, 2)) < floors)
    if not low.size:
        return
    valid = np.ascontiguousarray(chip.valid(window))
    below = (chip.coarse.data[low] < per_band(floors[low])) & chip.coarse.valid
    excused = nearby(np.logical_or, below, 2)
    cells = chip.resampler.nearest(np.arange(below[0].size).reshape(below[0].shape), window)
    for band, near in zip(low, excused):
        places = np.flatnonzero(fused[band] < floors[band])
        places = places[valid.take(places) & ~near.take(cells.take(places))]
        if places.size:
            _raise_to(floors[band], fused[band], places, valid)


def _raise_to(level: np.float32, values: np.ndarray, places: np.ndarray, valid: np.ndarray) -> None:
    """`places` count through the flattened `values`."""
    raised = np.zeros(values.shape, bool)
    raised.put(places, True)
    for box, own in _clusters(raised):
        height = box.cut(values) - level
        deficit, spare = -height * own, np.maximum(height, 0) * box.cut(valid)
        asked = deficit / (np.maximum(smooth(spare, _SIGMA), 1e-3 * deficit) + 1e-30)
        box.cut(values)[:] -= spare * np.minimum(smooth(asked, _SIGMA), 1)
        box.cut(values)[own] = level


def _clusters(mask: np.ndarray) -> Iterator[tuple[Window, np.ndarray]]:
    """Roomy boxes around groups of marked pixels, each with the mask of its own group."""
    rows, cols = np.divmod(np.flatnonzero(mask), mask.shape[1])
    cells = np.zeros([side // _CELL + 1 for side in mask.shape], bool)
    cells[rows // _CELL, cols // _CELL] = True
    labels, _ = ndimage.label(ndimage.maximum_filter(cells, 3))
    for label, (down, across) in enumerate(ndimage.find_objects(labels), 1):
        box = Window.between(
            *(_CELL * edge for edge in (down.start, across.start, down.stop, across.stop))
        )
        box = box.intersect(Window(0, 0, *mask.shape))
        own = np.kron(labels[down, across] == label, np.ones((_CELL, _CELL), bool))
        yield box, box.cut(mask) & own[: box.height, : box.width]
