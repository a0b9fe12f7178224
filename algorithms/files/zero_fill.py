"""Telling zeros that fill gaps from zeros that are dark ground, in a file that tags no nodata.

Dark ground fades to zero, because a sensor blurs. Fill is cut in afterwards, so it begins with a
step.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import ndimage

from ..core.grid import Shape, Window
from ..core.image import erode

_BLOCK = 512
_LONG = 128  # pixels; a longer patch may run far past its block, and be fill in only some places
_SMALLEST = 8  # pixels; fewer have too short a rim to judge
# The step down to zero, over the step before it. It is about 1 where noise is clipped, less where
# ground fades, and the image's level over its roughness (5 or more) at fill.
_ABRUPT = 3
_CELL = 8  # pixels a side, in which the rim of a long patch is summed
_STAGGER_REACH = 16  # pixels; a band that is zero over twice this width is dark, as NIR is at sea
_NEIGHBOURS = np.ones((3, 3))
_WAYS = ((0, 1), (0, -1), (1, 0), (-1, 0))


class ZeroFill:
    """Finds untagged fill in fixed blocks, so that the answer does not depend on the window.

    Args:
        read: Gives the stored values of a window, in the bands by which to judge.
        shape: The image's.
    """

    def __init__(self, read: Callable[[Window], np.ndarray], shape: Shape) -> None:
        self._shape = shape

        @lru_cache(maxsize=256)
        def judged(block: Window) -> np.ndarray | None:
            """Marks a block's fill, or returns None if there are only zeros in and around it."""
            around = block.padded(_LONG, shape)
            data = read(around)
            if not data.any():
                return None
            return block.within(around).cut(_find_fill(data, around, shape)).copy()

        self._judged = judged

    def within(self, window: Window, zeros: np.ndarray) -> np.ndarray:
        """Marks those of the window's pixels with `zeros` (in any band) whose zeros are fill."""
        fill = zeros.copy()
        for block in window.grid_cells(_BLOCK, self._shape):
            shared = block.intersect(window)
            part = shared.within(window).cut(fill)
            if part.any():
                part &= shared.within(block).cut(self._fill_of(block))
        return fill

    def _fill_of(self, block: Window) -> np.ndarray:
        """Marks a block's fill. Amid a collar or a sea, the nearest block with a rim decides."""
        height, width = self._shape
        if (fill := self._judged(block)) is not None:
            return fill
        for distance in range(_BLOCK, max(self._shape), _BLOCK):
            for down, across in _WAYS:
                row, col = block.row + down * distance, block.col + across * distance
                if 0 <= row < height and 0 <= col < width:
                    other = Window(row, col, _BLOCK, _BLOCK).intersect(Window.whole(self._shape))
                    if (fill := self._judged(other)) is not None:
                        facing = fill.take([min(down + across, 0)], axis=abs(across))
                        return np.broadcast_to(facing, block.shape)
        return np.ones(block.shape, bool)


def _find_fill(data: np.ndarray, window: Window, shape: Shape) -> np.ndarray:
    zeros = data == 0
    blank = zeros.all(axis=0)
    long = min(_LONG, max(shape) // 2)
    regions = _Regions(blank)
    # One band is weaker evidence than several, so there a small patch must touch the edge.
    plausible = regions.touching(_image_edge(window, shape)) | (regions.spans >= long // 2)
    plausible |= len(data) > 1
    is_long = regions.spans >= long
    fill = regions.pixels(regions.abrupt(data, plausible & ~is_long))
    wide = regions.pixels(is_long)
    if is_long.any():
        fill |= wide & regions.nearest_rim_is_abrupt(data, is_long)

    if len(data) == 1:
        return fill

    # Where fill ends at a different place in each band, some bands have thin strips of their own.
    strips = np.zeros_like(fill)
    for values, own in zip(data, zeros):
        alone = own & ~blank
        if not alone.any():
            continue
        regions = _Regions(own)
        chosen = regions.abrupt(values[None], regions.touching(fill) | (regions.spans >= long))
        if chosen.any():
            dark = erode(alone | (wide & ~fill), _STAGGER_REACH)
            strips |= regions.pixels(chosen & ~regions.touching(dark))
    return np.asarray(fill | strips)


def _image_edge(window: Window, shape: Shape) -> np.ndarray:
    edge = np.ones(window.shape, bool)
    inside = Window.between(1, 1, shape[0] - 1, shape[1] - 1).intersect(window)
    inside.within(window).cut(edge)[:] = False
    return edge


class _Regions:
    """Labels the connected parts of a mask. Results have an entry for the rest, then one a part."""

    def __init__(self, mask: np.ndarray) -> None:
        self._mask = mask
        self._labels, parts = ndimage.label(mask, _NEIGHBOURS)
        self._length = parts + 1
        self._large = np.bincount(self._labels[mask], minlength=self._length) >= _SMALLEST
        # The parts' outlines are all that the questions below need, and are far fewer pixels.
        outline = mask.copy()
        outline[1:-1, 1:-1] &= ~(
            mask[:-2, 1:-1] & mask[2:, 1:-1] & mask[1:-1, :-2] & mask[1:-1, 2:]
        )
        self._outline = np.array(np.divmod(np.flatnonzero(outline), mask.shape[1]))
        self._outline_labels = self._labels[tuple(self._outline)]
        self.spans = np.zeros(self._length, int)
        for places in self._outline:
            first, last = np.full(self._length, max(mask.shape)), np.full(self._length, -1)
            np.minimum.at(first, self._outline_labels, places)
            np.maximum.at(last, self._outline_labels, places)
            self.spans = np.maximum(self.spans, last - first + 1)

    def touching(self, other: np.ndarray) -> np.ndarray:
        return np.bincount(self._labels[other & self._mask], minlength=self._length) > 0

    def abrupt(self, data: np.ndarray, among: np.ndarray) -> np.ndarray:
        """Marks those `among` the parts at whose rim `data` (band, row, column) drops to zero."""
        among = among & self._large
        rim, steps = self._steps(data, among)
        last, before = (np.bincount(self._labels[rim], one, self._length) for one in steps)
        return np.asarray(among & (last > _ABRUPT * before))

    def nearest_rim_is_abrupt(self, data: np.ndarray, among: np.ndarray) -> np.ndarray:
        """Judges each pixel by its nearest rim, as a sea of zeros can run into a collar."""
        (rows, cols), steps = self._steps(data, among)
        height, width = self._mask.shape
        cells = np.zeros((2, -(-height // _CELL), -(-width // _CELL)))
        for total, step in zip(cells, steps):
            np.add.at(total, (rows // _CELL, cols // _CELL), step)
        last, before = ndimage.uniform_filter(
            cells, (1, *[_LONG // _CELL + 1] * 2), mode="constant"
        )
        nearest = ndimage.distance_transform_edt(
            cells[0] == 0, return_distances=False, return_indices=True
        )
        is_abrupt = (last >= _ABRUPT * before)[tuple(nearest)]
        return np.asarray(is_abrupt.repeat(_CELL, 0).repeat(_CELL, 1)[:height, :width])

    def _steps(
        self, data: np.ndarray, among: np.ndarray
    ) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
        """Finds the rims' rows and columns, and at each the drop to zero and the step before."""
        inside = self._outline[:, among[self._outline_labels]]
        limits = np.array(self._mask.shape)[:, None]
        rims, steps = [], []
        for way in np.array(_WAYS)[:, :, None]:
            rim = inside[:, ((inside + 2 * way >= 0) & (inside + 2 * way < limits)).all(axis=0)]
            rim = rim[:, ~self._mask[tuple(rim + way)]]
            first, second = (data[(..., *(rim + n * way))].astype(float) for n in (1, 2))
            # A band whose fill ends a pixel later has not begun yet.
            heights = np.abs([first, (second - first) * (first != 0)])
            rims.append(rim)
            steps.append(np.nansum(heights, axis=1))
        rows, cols = np.hstack(rims)
        return (rows, cols), np.hstack(steps)

    def pixels(self, chosen: np.ndarray) -> np.ndarray:
        return chosen[self._labels] if chosen.any() else np.zeros_like(self._mask)
