"""The plain product over a whole scene: patches are read, solved once, and feathered."""

from __future__ import annotations

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future
from typing import Optional

import numpy as np

from ...core.grid import Window
from ...core.image import Image
from ...core.pair import Chip, Pair
from ...core.progress import Progress
from .layout import Cell, PatchGrid

Maps = Optional[np.ndarray]  # a patch's abundances, or None if it has no data

_LEAST_COARSE_SIDE = 8  # a patch is widened until it holds this many coarse pixels a side
_CACHED_ROWS = 4  # of patches; tiles come row by row, so older ones are seldom asked for again


class PatchMaps:
    """A scene's abundances. Patches are fixed, so tiles, threads and the extent change nothing.

    Args:
        pair: Both whole images.
        terms: R.
        solve: Gives a chip's abundances, as (R, row, column).
    """

    def __init__(
        self, pair: Pair, terms: int, solve: Callable[[Chip, Progress], np.ndarray]
    ) -> None:
        self._pair = pair
        self._terms = terms
        self._solve = solve
        self._layout = PatchGrid.over(pair.overlap)
        self._lock = threading.Lock()
        self._solved: OrderedDict[Cell, Future[Maps]] = OrderedDict()
        self._capacity = 64 + _CACHED_ROWS * self._layout.counts[1]
        self._seconds = 0.0
        self._solves = 0

    @property
    def seconds_per_megapixel(self) -> float:
        """The time on one core, judged by the patches that have been solved so far."""
        cell = self._layout.area.area / math.prod(self._layout.counts)
        return 1e6 * self._seconds / max(self._solves, 1) / cell

    def __call__(self, window: Window, progress: Progress) -> np.ndarray:
        """Gives (R, row, column) on a fine window. Past the overlap, its edge repeats."""
        area = self._layout.area
        rows, cols = (
            np.clip(np.arange(span.start, span.stop), limit.start, limit.stop - 1)
            for span, limit in zip(window.slices, area.slices)
        )
        inside = Window.between(int(rows[0]), int(cols[0]), int(rows[-1]) + 1, int(cols[-1]) + 1)
        maps = self._feathered(inside, progress)
        return maps if inside == window else maps[:, rows[:, None] - rows[0], cols - cols[0]]

    def _feathered(self, window: Window, progress: Progress) -> np.ndarray:
        total = np.zeros((self._terms, *window.shape), np.float32)
        covered = np.zeros(window.shape, bool)
        # Solve all that no other thread has begun before waiting for any that one has.
        claims = {cell: self._claim(cell, progress) for cell in self._layout.cells_under(window)}
        for cell, claim in claims.items():
            if (maps := claim.result()) is not None:
                place, weights = self._layout.patch(cell)
                shared = place.intersect(window)
                part = shared.within(place)
                shared.within(window).cut(total)[:] += part.cut(maps) * part.cut(weights)
                shared.within(window).cut(covered)[:] = True
        return Image(total, covered).filled()

    def _claim(self, cell: Cell, progress: Progress) -> Future[Maps]:
        """Solves a patch unless another thread has begun to, so that tiles share a solve."""
        with self._lock:
            mine = cell not in self._solved
            future = self._solved.setdefault(cell, Future())
            self._solved.move_to_end(cell)
            if len(self._solved) > self._capacity:
                self._solved.popitem(last=False)
        if mine:
            try:
                future.set_result(self._patch(cell, progress))
            except BaseException as error:  # whoever waits for this patch must hear of it too
                with self._lock:
                    self._solved.pop(cell, None)  # a later preview tries again
                future.set_exception(error)
        return future

    def _patch(self, cell: Cell, progress: Progress) -> Maps:
        place = self._layout.patch(cell)[0]
        lacking = _LEAST_COARSE_SIDE - min(place.shape) / self._pair.geometry.ratio
        chip, inner = self._pair.chip(place, max(lacking / 2, 0))
        if not chip.valid(inner).any():
            return None
        began = time.perf_counter()
        maps = inner.cut(self._solve(chip, Progress(cancelled=progress.cancelled)))
        with self._lock:
            self._seconds += time.perf_counter() - began
            self._solves += 1
        return maps
