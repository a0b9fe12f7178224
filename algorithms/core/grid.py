"""Pixel windows, and where a coarse grid lies on a fine one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .sensors import TYPICAL_GAIN

Shape = tuple[int, int]

SAME_GRID_RATIO = 1.2  # below this, two images count as having one pixel size


def sigma_for_gain(gain: float) -> float:
    """Gives the width, in coarse pixels, of the Gaussian that passes `gain` at Nyquist."""
    return math.sqrt(-2 * math.log(gain)) / math.pi


def gain_for_sigma(sigma: float) -> float:
    return math.exp(-((math.pi * sigma) ** 2) / 2)


@dataclass(frozen=True)
class Window:
    row: int
    col: int
    height: int
    width: int

    @classmethod
    def whole(cls, shape: Shape) -> Window:
        return cls(0, 0, *shape)

    @classmethod
    def between(cls, top: int, left: int, bottom: int, right: int) -> Window:
        return cls(top, left, max(bottom - top, 0), max(right - left, 0))

    @classmethod
    def around(cls, windows: Sequence[Window]) -> Window:
        return cls.between(
            min(window.row for window in windows),
            min(window.col for window in windows),
            max(window.bottom for window in windows),
            max(window.right for window in windows),
        )

    @property
    def shape(self) -> Shape:
        return self.height, self.width

    @property
    def bottom(self) -> int:
        return self.row + self.height

    @property
    def right(self) -> int:
        return self.col + self.width

    @property
    def area(self) -> int:
        return self.height * self.width

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.row, self.bottom), slice(self.col, self.right)

    def cut(self, array: np.ndarray) -> np.ndarray:
        """Gives a view of this window in the array's last two axes."""
        return array[..., self.row : self.bottom, self.col : self.right]

    def intersect(self, other: Window) -> Window:
        return Window.between(
            max(self.row, other.row),
            max(self.col, other.col),
            min(self.bottom, other.bottom),
            min(self.right, other.right),
        )

    def padded(self, halo: int, limit: Shape) -> Window:
        """Grows the window by `halo` on each side, within an image of shape `limit`."""
        grown = Window.between(
            self.row - halo, self.col - halo, self.bottom + halo, self.right + halo
        )
        return grown.intersect(Window.whole(limit))

    def within(self, outer: Window) -> Window:
        """Gives the same pixels, counted from `outer`'s corner."""
        return Window(self.row - outer.row, self.col - outer.col, self.height, self.width)

    def tiles(self, size: int) -> list[Window]:
        return [
            Window(row, col, min(size, self.bottom - row), min(size, self.right - col))
            for row in range(self.row, self.bottom, size)
            for col in range(self.col, self.right, size)
        ]

    def strips(self, most: int) -> list[Window]:
        """Cuts the window into full-width strips of near-equal heights, up to `most` rows."""
        count = -(-self.height // most)
        edges = [self.row + self.height * number // count for number in range(count + 1)]
        return [Window.between(a, self.col, b, self.right) for a, b in zip(edges, edges[1:])]

    def grid_cells(self, size: int, limit: Shape) -> list[Window]:
        """Gives the tiles of the whole image that this window touches."""
        snapped = Window.between(
            self.row // size * size,
            self.col // size * size,
            -(-self.bottom // size) * size,
            -(-self.right // size) * size,
        )
        return snapped.intersect(Window.whole(limit)).tiles(size)


@dataclass(frozen=True)
class Geometry:
    """How coarse pixels see the fine grid. Pairs are (row, column).

    `step` is a coarse pixel's size and `origin` the coarse image's corner, both in fine pixels.
    `sigma` is the Gaussian blur of the coarse sensor, in coarse pixels. `regularisation`, r, holds
    back the undoing of that blur: noise grows at most about 1 / (4 sqrt(r)) times on each axis.
    """

    step: tuple[float, float]
    origin: tuple[float, float] = (0.0, 0.0)
    sigma: float = sigma_for_gain(TYPICAL_GAIN)
    regularisation: float = 0.003

    @property
    def ratio(self) -> float:
        return math.sqrt(self.step[0] * self.step[1])

    @property
    def same_grid(self) -> bool:
        """Whether the two images have about one pixel size."""
        return self.ratio < SAME_GRID_RATIO

    def shifted(self, rows: float, cols: float) -> Geometry:
        return replace(self, origin=(self.origin[0] + rows, self.origin[1] + cols))

    def between(self, fine: Window, coarse: Window) -> Geometry:
        """Gives the geometry that relates a window of the fine image to one of the coarse."""
        return self.shifted(
            coarse.row * self.step[0] - fine.row, coarse.col * self.step[1] - fine.col
        )

    def fine_window(self, coarse: Window, fine_shape: Shape) -> Window:
        """Gives the fine pixels whose centres lie in `coarse`."""
        return _centres_within(coarse, self.step, self.origin, fine_shape)

    def reached(self, coarse_shape: Shape, rim: int, fine_shape: Shape) -> Window:
        """Gives the fine pixels on a coarse image, or within `rim` of its pixels from its edge."""
        height, width = coarse_shape
        return self.fine_window(Window.between(-rim, -rim, height + rim, width + rim), fine_shape)

    def coarse_window(self, fine: Window, coarse_shape: Shape) -> Window:
        """Gives the coarse pixels whose centres lie in `fine`."""
        scale = (1 / self.step[0], 1 / self.step[1])
        offset = (-self.origin[0] * scale[0], -self.origin[1] * scale[1])
        return _centres_within(fine, scale, offset, coarse_shape)


def _centres_within(
    window: Window, scale: tuple[float, float], offset: tuple[float, float], limit: Shape
) -> Window:
    # A centre on the very edge counts as inside: Landsat's grids are offset by just that much.
    def span(start: int, stop: int, axis: int) -> tuple[int, int]:
        low, high = (edge * scale[axis] + offset[axis] - 0.5 for edge in (start, stop))
        return math.ceil(low - 1e-6), math.floor(high + 1e-6) + 1

    top, bottom = span(window.row, window.bottom, 0)
    left, right = span(window.col, window.right, 1)
    return Window.between(top, left, bottom, right).intersect(Window.whole(limit))
