"""Keeping a sharpened band from going negative where its source does not."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from ..core.extremes import nearby
from ..core.grid import Shape, Window
from ..core.image import per_band
from ..core.pair import Chip
from ..core.resample import smooth

REACH = 8  # fine pixels: two blurs of _SIGMA
_SIGMA = 1.2
_CELL = 16
_SIDE_BY_SIDE = ndimage.generate_binary_structure(2, 1)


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
    for box, own in _clusters(places, values.shape):
        part = box.cut(values)
        height = part - level
        spare = np.maximum(height, 0) * box.cut(valid)
        deficit = -height[own]
        asked = np.zeros_like(spare)
        asked[own] = deficit / (np.maximum(smooth(spare, _SIGMA)[own], 1e-3 * deficit) + 1e-30)
        part -= spare * np.minimum(smooth(asked, _SIGMA), 1)
        part[own] = level


def _clusters(
    places: np.ndarray, shape: Shape
) -> Iterator[tuple[Window, tuple[np.ndarray, np.ndarray]]]:
    """Roomy boxes around groups of `places`, each with the rows and columns of its own in it."""
    rows, cols = np.divmod(places, shape[1])
    cells = np.zeros([side // _CELL + 1 for side in shape], bool)
    cells[rows // _CELL, cols // _CELL] = True
    labels, _ = ndimage.label(nearby(np.logical_or, cells, 1), _SIDE_BY_SIDE)
    groups = labels[rows // _CELL, cols // _CELL]
    for label, (down, across) in enumerate(ndimage.find_objects(labels), 1):
        box = Window.between(
            *(_CELL * edge for edge in (down.start, across.start, down.stop, across.stop))
        )
        own = groups == label
        yield box.intersect(Window.whole(shape)), (rows[own] - box.row, cols[own] - box.col)
