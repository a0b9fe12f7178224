"""Making each pixel of a step only once, although a later step reads its tiles with a margin.

For Sentinel-2, such margins would add 20% to the network's work on large tiles, and 90% on small.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product

from ..core.grid import Window
from ..core.image import Image, Source


@dataclass
class _Cell:
    """The pixels that one tile makes, as far as its neighbours still need them."""

    readers: int
    parts: list[tuple[Window, Image]] | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class SharedMargins:
    """A reader of tiles with margins. Each tile makes its pixels and its lower and right margins,
    and gets the rest from the tiles above and to its left.

    Args:
        source: The step's result.
        area: What is tiled. Each tile must be read or skipped once, about row by row.
        side: A tile's side, in pixels.
        margin: The pixels read around a tile; at most half of `side`.
    """

    def __init__(self, source: Source, area: Window, side: int, margin: int) -> None:
        self._source, self._area, self._side, self._margin = source, area, side, margin
        self._cells: dict[Window, _Cell] = {}
        self._lock = threading.Lock()

    def read(self, tile: Window) -> tuple[Window, Image]:
        """Gives the tile's window with its margin, and the pixels there."""
        wide = tile.padded(self._margin, self._source.shape)
        parts = [
            self._take(cell, maker, tile, wide)
            for maker, cell in self._claim(tile)
            if self._made_by(maker).area
        ]
        return wide, Image.pasted(wide, self._source.band_count, parts)

    def skip(self, tile: Window) -> None:
        """Passes over a tile that is not wanted. A neighbour that needs its pixels makes them."""
        self._claim(tile)

    def _claim(self, tile: Window) -> list[tuple[Window, _Cell]]:
        """Gives the cells that a tile reads, each with its maker. The last reader frees a cell."""
        area, side, claimed = self._area, self._side, []
        # The tile's own cell comes first, so that its neighbours have time to finish theirs.
        for row, col in product((tile.row, tile.row - side), (tile.col, tile.col - side)):
            maker = Window(row, col, side, side).intersect(area)
            if maker.area:
                readers = (1 + (maker.bottom < area.bottom)) * (1 + (maker.right < area.right))
                with self._lock:
                    cell = self._cells.setdefault(maker, _Cell(readers))
                    cell.readers -= 1
                    if not cell.readers:
                        del self._cells[maker]
                claimed.append((maker, cell))
        return claimed

    def _take(self, cell: _Cell, maker: Window, tile: Window, wide: Window) -> tuple[Window, Image]:
        """Gives a part of the cell that holds all of it within `wide`, and its place."""
        made = self._made_by(maker)
        wanted = wide.intersect(made)
        with cell.lock:
            if cell.parts is None:
                cell.parts = [(made, self._source.read(made))]
            place, image = next(p for p in cell.parts if p[0].intersect(wanted) == wanted)
            if tile == maker:
                lower = Window.between(maker.bottom - self._margin, 0, made.bottom, made.right)
                right = Window.between(0, maker.right - self._margin, made.bottom, made.right)
                rims = (made.intersect(lower), made.intersect(right))
                cell.parts = [(r, Image.pasted(r, image.band_count, [(made, image)])) for r in rims]
            elif tile.row == maker.row:
                cell.parts = cell.parts[:1]  # only this tile reads the right rim
        return place, image

    def _made_by(self, tile: Window) -> Window:
        wide = tile.padded(self._margin, self._source.shape)
        top = wide.row if tile.row == self._area.row else tile.row + self._margin
        left = wide.col if tile.col == self._area.col else tile.col + self._margin
        return Window.between(top, left, wide.bottom, wide.right)


class Remembered:
    """A source that keeps each thread's last read, for the windows within it."""

    def __init__(self, source: Source) -> None:
        self.shape = source.shape
        self.band_count = source.band_count
        self.source = source
        self._local = threading.local()

    def read(self, window: Window) -> Image:
        last = getattr(self._local, "last", None)
        if last is None or window.intersect(last[0]) != window:
            del last
            last = self.renew(lambda: (window, self.source.read(window)))
        image: Image = last[1]
        return image.read(window.within(last[0]))

    def renew(self, read: Callable[[], tuple[Window, Image]]) -> tuple[Window, Image]:
        self._local.last = None  # so that the old pixels are freed first
        last = self._local.last = read()
        return last
