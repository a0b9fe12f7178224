"""Any view of a result, from cells that are computed once and cached within a bound."""

from __future__ import annotations

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import ndimage

from ..core.grid import SAME_GRID_RATIO, Shape, Window
from ..core.image import Image
from ..core.machine import release_freed_memory
from ..core.progress import Progress
from ..core.settings import PICTURE
from ..core.sources import Crop, Rendered, Rescaled
from ..core.tiling import Tiling, in_parallel
from ..files.encoding import Encoding
from ..pipeline.output import as_written
from ..pipeline.picture import picture_stretch, stretched
from ..pipeline.result import Result
from .document import Header
from .zoomed_out import ZoomedOut

CACHE_BYTES = 256 * 2**20

_CELL = 64  # pixels a side; small, so that little outside the view is computed
_FEWEST_PIXELS = 16  # a side, of the last level
_FEW_BANDS = 16  # are all kept; of more, only those that are shown
_LAST_FUSED_LEVEL = 2  # there, a view already takes the fusion of 16 pixels for each of its own
_REDRAW = 0.8  # seconds; each draft takes time from the fusion
_LATTICE = 16  # pixels of a view, between which a raw image's positions are interpolated

Bounds = tuple[float, float, float, float]
_Key = tuple[int, int, int]  # a level, and a cell's row and column


@dataclass(frozen=True)
class _Cached:
    bands: Sequence[int]
    stored: np.ndarray


class Views:
    """Gives stored values for any rectangle of the map. Any thread may ask.

    Level n has pixels of 2^n of the output's. It is sharpened while those are finer than every
    sharpened band's own.
    """

    def __init__(self, result: Result, header: Header, progress: Progress) -> None:
        self.result, self._header, self._far = result, header, ZoomedOut(result)
        options = result.plan.request.options
        bands = as_written(result.outline, options).bands
        self._encoding = Encoding(bands, np.dtype(header.dtype), header.nodata)
        self._stretch = picture_stretch(result, progress) if options.data_type == PICTURE else None
        finest = min(step.ratio for step in result.plan.steps)
        self._first_plain = min(
            max(math.ceil(math.log2(finest / SAME_GRID_RATIO)), 1), _LAST_FUSED_LEVEL + 1
        )
        self._cells: OrderedDict[_Key, _Cached] = OrderedDict()
        self._lock = threading.Lock()
        self.cached_bytes = 0

    def read(
        self,
        band: int,
        bounds: Bounds,
        shape: Shape,
        progress: Progress,
        shown: Collection[int] = (),
        on_change: Callable[[], object] | None = None,
    ) -> np.ndarray:
        """Computes a view of one band.

        Args:
            band: Counted from 0.
            bounds: (xmin, ymin, xmax, ymax) on the map.
            shape: The view's rows and columns.
            progress: Cancels the work.
            shown: The other bands that will be asked for.
            on_change: Is called before any fusion, and then now and again, for a `draft`.
        """
        rows, cols, level = self._positions(bounds, shape)
        keys = self._keys(rows, cols, level)
        cells = self._cached(keys, band)
        if missing := [key for key in keys if key not in cells]:
            is_few = len(self._header.bands) <= _FEW_BANDS
            all_fit = len(keys) * _CELL**2 * len(self._header.bands) * 8 <= CACHE_BYTES
            kept = range(len(self._header.bands)) if is_few and all_fit else sorted({band, *shown})
            on_change = on_change if level < self._first_plain else None
            if on_change:
                on_change()
            told = time.monotonic()
            tiling = self.result.tiling()
            pieces = self._pieces(missing, level, tiling)
            work = partial(self._computed, level=level, bands=kept, progress=progress)
            try:
                for made in in_parallel(work, pieces, progress, tiling.threads):
                    cells.update(made)
                    if on_change and len(cells) < len(keys) and time.monotonic() > told + _REDRAW:
                        on_change()
                        told = time.monotonic()
            finally:
                release_freed_memory()
        return self._sampled(cells, band, rows, cols, level)[0]

    def draft(
        self,
        band: int,
        bounds: Bounds,
        shape: Shape,
        progress: Progress,
        shown: Collection[int] = (),
    ) -> np.ndarray:
        """Gives a view at once: sharp where it is cached, and elsewhere as the inputs have it."""
        rows, cols, level = self._positions(bounds, shape)
        coarse = tuple(max(side >> max(self._first_plain - level, 0), 1) for side in shape)
        plain = self.read(band, bounds, (coarse[0], coarse[1]), progress, shown)
        down, across = ((np.arange(n) * few) // n for n, few in zip(shape, coarse))
        cells = self._cached(self._keys(rows, cols, level), band)
        sharp, is_known = self._sampled(cells, band, rows, cols, level)
        return np.where(is_known, sharp, plain.take(down, 0).take(across, 1))

    def at(self, x: float, y: float, progress: Progress) -> np.ndarray | None:
        """Gives all the bands' stored values at a point, at full resolution."""
        col, row = np.floor(self._header.georeference.to_pixels(np.array([[x, y]]))[0])
        if not (0 <= row < self._header.shape[0] and 0 <= col < self._header.shape[1]):
            return None
        key, count = (0, int(row) // _CELL, int(col) // _CELL), len(self._header.bands)
        cell = self._cached([key], 0).get(key)
        if cell is None or len(cell.bands) < count:
            cell = self._computed(Window(*key[1:], 1, 1), 0, range(count), progress)[key]
        return np.asarray(cell.stored[:, int(row) % _CELL, int(col) % _CELL])

    def _positions(self, bounds: Bounds, shape: Shape) -> tuple[np.ndarray, np.ndarray, int]:
        """Gives each view pixel's row and column in the output, which broadcast, and its level."""
        (left, bottom, right, top), place = bounds, self._header.georeference
        matrix = place.matrix
        is_upright = (
            (place.transform or not (place.rpc or place.gcps))
            and not matrix[0, 1]
            and not matrix[1, 0]
        )
        width, height = (right - left) / shape[1], (top - bottom) / shape[0]
        if is_upright:
            cols = (left + (np.arange(shape[1])[None] + 0.5) * width - matrix[0, 2]) / matrix[0, 0]
            rows = (top - (np.arange(shape[0])[:, None] + 0.5) * height - matrix[1, 2]) / matrix[
                1, 1
            ]
            scale = math.sqrt(abs(width * height / (matrix[0, 0] * matrix[1, 1])))
        else:
            down, across = (np.arange(0, side + _LATTICE, _LATTICE) + 0.5 for side in shape)
            points = np.stack(np.meshgrid(left + across * width, top - down * height), axis=-1)
            nodes = place.to_pixels(points.reshape(-1, 2)).reshape(points.shape)
            nodes = np.nan_to_num(nodes, nan=-1e9, posinf=-1e9, neginf=-1e9)
            indices = np.indices(shape) / _LATTICE
            cols, rows = (ndimage.map_coordinates(nodes[..., n], indices, order=1) for n in (0, 1))
            steps = np.linalg.norm(np.diff(nodes, axis=0), axis=-1)
            scale = float(np.median(steps)) / _LATTICE
        last = max(
            math.ceil(math.log2(max(self._header.shape) / _FEWEST_PIXELS)), self._first_plain
        )
        return rows, cols, min(max(round(math.log2(max(scale, 1))), 0), last)

    def _keys(self, rows: np.ndarray, cols: np.ndarray, level: int) -> list[_Key]:
        spans = []
        for positions, side in zip((rows, cols), self._header.shape):
            inside = positions[(positions >= 0) & (positions < side)]
            if not inside.size:
                return []
            first, last = (int(one) // (_CELL << level) for one in (inside.min(), inside.max()))
            spans.append(range(first, last + 1))
        return [(level, row, col) for row in spans[0] for col in spans[1]]

    def _cached(self, keys: Sequence[_Key], band: int) -> dict[_Key, _Cached]:
        with self._lock:
            cells = {
                key: one for key in keys if (one := self._cells.get(key)) and band in one.bands
            }
            for key in cells:
                self._cells.move_to_end(key)
        return cells

    def _pieces(self, missing: Sequence[_Key], level: int, tiling: Tiling) -> list[Window]:
        """Joins cells into a few large windows, since each one's margin is computed for nothing."""
        side = max(tiling.side >> level * (level < self._first_plain), _CELL) // _CELL
        pieces = []
        for block in _rectangles({key[1:] for key in missing}):
            down, across = (-(-length // side) for length in block.shape)
            while (
                down * across % tiling.threads
                and min(block.height / down, block.width / across) > 3
            ):
                if block.height / down > block.width / across:
                    down += 1
                else:
                    across += 1
            rows, cols = (
                np.linspace(span.start, span.stop, count + 1).astype(int).tolist()
                for span, count in zip(block.slices, (down, across))
            )
            pieces += [
                Window.between(top, left, bottom, right)
                for top, bottom in zip(rows, rows[1:])
                for left, right in zip(cols, cols[1:])
            ]
        return pieces

    def _computed(
        self, piece: Window, level: int, bands: Sequence[int], progress: Progress
    ) -> dict[_Key, _Cached]:
        """Computes a window of cells, and caches them."""
        window, size = (
            Window(piece.row * _CELL, piece.col * _CELL, piece.height * _CELL, piece.width * _CELL),
            1 << level,
        )
        if level >= self._first_plain:
            image = self._far.read(window, size, progress)
        else:
            image = self._fused(window, size, progress)
        image = (stretched(image, self._stretch) if self._stretch else image).with_bands(bands)
        stored = replace(self._encoding, bands=[self._encoding.bands[n] for n in bands]).encode(
            image
        )
        cells = {
            (level, cell.row // _CELL, cell.col // _CELL): _Cached(
                bands, cell.within(window).cut(stored).copy()
            )
            for cell in window.tiles(_CELL)
        }
        with self._lock:
            for key, cell in cells.items():
                earlier = self._cells.pop(key, None)
                self.cached_bytes += cell.stored.nbytes - (earlier.stored.nbytes if earlier else 0)
                self._cells[key] = cell
            while self.cached_bytes > CACHE_BYTES:
                self.cached_bytes -= self._cells.popitem(last=False)[1].stored.nbytes
        return cells

    def _fused(self, window: Window, size: int, progress: Progress) -> Image:
        result, area = self.result, self.result.outline.area
        sharp = Crop(
            Rendered(
                result.plan.guide.shape,
                len(result.plan.written),
                area,
                partial(result.read, progress=progress),
            ),
            area,
        )
        if size == 1:
            return sharp.read(window)
        shape = window.bottom, window.right
        averages = all(band.is_image for band in result.outline.bands)
        return Rescaled(sharp, np.full(2, size), np.zeros(2), shape, averages).read(window)

    def _sampled(
        self, cells: dict[_Key, _Cached], band: int, rows: np.ndarray, cols: np.ndarray, level: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Takes the nearest values, and marks the positions that the cells have."""
        nodata, dtype = self._header.nodata, self._encoding.dtype
        block = Window.around(
            [Window(row, col, 1, 1) for _, row, col in cells] or [Window(0, 0, 0, 0)]
        )
        # The last row and column are for the positions that lie outside.
        values = np.full([side * _CELL + 1 for side in block.shape], nodata, dtype)
        known = np.zeros([side + 1 for side in block.shape], bool)
        for (_, row, col), cell in cells.items():
            row, col = row - block.row, col - block.col
            Window(row * _CELL, col * _CELL, _CELL, _CELL).cut(values)[:] = cell.stored[
                cell.bands.index(band)
            ]
            known[row, col] = True
        indices = []
        for positions, side, span in zip((rows, cols), self._header.shape, block.slices):
            index = np.floor(positions / (1 << level)).astype(np.intp) - span.start * _CELL
            count = (span.stop - span.start) * _CELL
            indices.append(
                np.where((index >= 0) & (index < count) & (positions < side), index, count)
            )
        down, across = indices
        if down.shape[1] == across.shape[0] == 1:
            down, across = down[:, 0], across[0]
            return values.take(down, 0).take(across, 1), known.take(down // _CELL, 0).take(
                across // _CELL, 1
            )
        return values[down, across], known[down // _CELL, across // _CELL]


def _rectangles(cells: set[tuple[int, ...]]) -> Iterator[Window]:
    """Covers the cells with rectangles, each grown to the right and then down."""
    for top, left in sorted(cells):
        if (top, left) in cells:
            right, bottom = left + 1, top + 1
            while (top, right) in cells:
                right += 1
            while all((bottom, col) in cells for col in range(left, right)):
                bottom += 1
            cells.difference_update(
                (row, col) for row in range(top, bottom) for col in range(left, right)
            )
            yield Window.between(top, left, bottom, right)
