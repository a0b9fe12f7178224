"""The patches in which a scene's abundances are solved."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ...core.grid import Shape, Window
from .settings import MAX_RANK

Cell = tuple[int, int]

_OVERLAP = 8  # pixels to each side of a cell's edge
_CELL = MAX_RANK - 2 * _OVERLAP  # so that the highest rank can hold all of a patch's detail


@dataclass(frozen=True)
class PatchGrid:
    """Near-equal cells over an area. A patch is a cell and its overlap with the next."""

    area: Window
    counts: Shape

    @classmethod
    def over(cls, area: Window) -> PatchGrid:
        rows, cols = (1 if side <= MAX_RANK else math.ceil(side / _CELL) for side in area.shape)
        return cls(area, (rows, cols))

    @property
    def side(self) -> int:
        """The highest rank that any patch can have."""
        return min(
            side if count == 1 else math.ceil(side / count) + _OVERLAP * min(count - 1, 2)
            for side, count in zip(self.area.shape, self.counts)
        )

    def patch(self, cell: Cell) -> tuple[Window, np.ndarray]:
        """Gives a patch's window, and its weights, which sum to 1 with its neighbours'."""
        top, rows = self._span(0, cell[0])
        left, cols = self._span(1, cell[1])
        return Window(top, left, len(rows), len(cols)), np.outer(rows, cols).astype(np.float32)

    def cells_under(self, window: Window) -> list[Cell]:
        local = window.within(self.area)
        rows, cols = (
            range(
                max((span.start - _OVERLAP) * count // size, 0),
                min((span.stop + _OVERLAP) * count // size + 1, count),
            )
            for span, size, count in zip(local.slices, self.area.shape, self.counts)
        )
        cells = [(row, col) for row in rows for col in cols]
        return [cell for cell in cells if self.patch(cell)[0].intersect(window).area]

    def _span(self, axis: int, index: int) -> tuple[int, np.ndarray]:
        size, count = self.area.shape[axis], self.counts[axis]
        low = index * size // count
        high = (index + 1) * size // count
        start = max(low - _OVERLAP, 0)
        centres = np.arange(start, min(high + _OVERLAP, size)) + 0.5
        rise = np.clip((centres - low) / (2 * _OVERLAP) + 0.5, 0, 1) if index else 1
        fall = np.clip((high - centres) / (2 * _OVERLAP) + 0.5, 0, 1) if index < count - 1 else 1
        return start + (self.area.row, self.area.col)[axis], np.ones(len(centres)) * rise * fall
