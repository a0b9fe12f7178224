"""Reading any window of a dataset's stored values and masks, on any thread, in bounded memory."""

from __future__ import annotations

import math
import tempfile
import threading
from collections.abc import Callable, Sequence

import numpy as np
from osgeo import gdal_array

from ..core.errors import FusionError
from ..core.grid import Window
from ..core.progress import Progress, reader_progress
from .handles import CACHE_BYTES, Handle, HandlePool
from .remote import is_remote, read_from
from .unpacking import Packing, Spool

_STRIP_BYTES = 16 * 2**20  # of a stream, decoded at once
_SPOOL_BYTES = 2**30  # of blocks; several rows of them in the widest scenes


class Pixels:
    """Reads the planes of one file, numbered as in `Handle`.

    Args:
        first: The open file.
        another: Opens it again for a further thread, if that is safe and worth it.
        packing: How it is decoded once, if it needs that.
        files: What it is read from.
        refusal: Makes the error that names the layer, from the rest of a sentence.
        progress: Is asked whether to cancel while a whole file is decoded.
    """

    def __init__(
        self,
        first: Handle,
        another: Callable[[], Handle] | None,
        packing: Packing | None,
        files: Sequence[str],
        refusal: Callable[[str], FusionError],
        progress: Progress,
    ) -> None:
        self._pool, self._packing = HandlePool(first, another), packing
        self._files, self._refusal, self._progress = files, refusal, progress
        self._is_remote = any(map(is_remote, files))
        self._shape, self._count = first.shape, len(first.planes)
        codes = {plane.DataType for plane in first.planes}
        self._dtype = np.result_type(*map(gdal_array.GDALTypeCodeToNumericTypeCode, codes))
        # A few blocks of a cube outgrow our share of the cache, so a read can come in parts.
        side = max(first.planes[0].GetBlockSize())
        blocks = CACHE_BYTES // (side**2 * self._count * self._dtype.itemsize)
        self._cell_side = max(self._shape) if first.in_strips else side * max(math.isqrt(blocks), 1)
        self._spool: Spool | None = None
        self._spool_lock = threading.Lock()

    def read(self, window: Window, planes: Sequence[int]) -> np.ndarray:
        """Returns the stored values as a float32 array of (plane, row, column)."""
        data = np.empty((len(planes), *window.shape), np.float32)
        if self._packing is None:
            with self._pool.borrowed() as handle:
                for cell in window.grid_cells(self._cell_side, self._shape):
                    part = cell.intersect(window)
                    handle.bound_cache(part)
                    self._decode(handle, part, planes, part.within(window).cut(data))
            return data
        try:
            self._read_spooled(self._packing, window, planes, data)
        except OSError as error:
            raise self._refusal(
                f"cannot be unpacked into '{tempfile.gettempdir()}' ({error.strerror or error}); "
                "free some space there, or convert the layer to a tiled GeoTIFF"
            ) from error
        return data

    def _decode(
        self, handle: Handle, window: Window, planes: Sequence[int], out: np.ndarray
    ) -> None:
        read_from(
            self._files if self._is_remote else (),
            lambda: handle.decode(window, planes, out),
            lambda cause: self._refusal(corrupt(cause)),
            self._progress,
        )

    def _read_spooled(
        self, packing: Packing, window: Window, planes: Sequence[int], out: np.ndarray
    ) -> None:
        with self._spool_lock:
            if self._spool is None:
                self._spool = self._unpacked(packing) if packing.is_stream else self._empty(packing)
        spool = self._spool
        for cell in spool.cells(window):
            if spool.get(cell, window, planes, out):
                continue
            with self._pool.borrowed() as handle:
                # Another thread may have decoded the cell while this one waited.
                while not spool.get(cell, window, planes, out):
                    block = self._with_neighbours(spool, cell, window)
                    handle.bound_cache(block)
                    values = self._decoded(handle, block, range(self._count))
                    for part in spool.cells(block):
                        spool.put(part, part.within(block).cut(values))

    def _with_neighbours(self, spool: Spool, cell: Window, window: Window) -> Window:
        """Adds the window's other cells if all are remote and due, as GDAL joins their requests."""
        cells = list(spool.cells(window)) if self._is_remote else []
        due = [one for one in cells if not spool.has(one)] or [cell]
        block = Window.around(due)
        size = block.area * self._count * self._dtype.itemsize
        is_whole = block.area == sum(one.area for one in due)
        return block if is_whole and size <= CACHE_BYTES else cell

    def _decoded(
        self, handle: Handle, cell: Window, planes: Sequence[int], rows: int | None = None
    ) -> np.ndarray:
        """Decodes a cell in its stored type, so many `rows` at a time."""
        values = np.empty((len(planes), *cell.shape), self._dtype)
        rows = rows or cell.height
        for top in range(0, cell.height, rows):
            part = Window(cell.row + top, cell.col, rows, cell.width)
            self._decode(handle, part, planes, values[:, top : top + rows])
        return values

    def _empty(self, packing: Packing) -> Spool:
        size = self._count * packing.block[0] * packing.block[1] * self._dtype.itemsize
        capacity = max(_SPOOL_BYTES // size, 1)
        return Spool(self._shape, packing.block, self._count, self._dtype, capacity)

    def _unpacked(self, packing: Packing) -> Spool:
        """Decodes a whole stream, in the order in which it is stored."""
        count, width = self._count, self._shape[1]
        # A strip that outgrows GDAL's cache may be decoded for each read, so there are few.
        rows = max(_STRIP_BYTES // (count * width * self._dtype.itemsize), packing.block[0] // 4, 1)
        spool = Spool(self._shape, (rows, width), count, self._dtype)
        passes = [[plane] for plane in range(count)] if packing.by_band else [[*range(count)]]
        with self._pool.borrowed() as handle:
            for planes in passes:
                for cell in spool.cells(Window.whole(self._shape)):
                    reader_progress(self._progress).check()
                    values = self._decoded(handle, cell, planes, None if packing.by_band else 1)
                    spool.put(cell, values, planes[0])
                    if packing.block[0] == 1 or cell.bottom == self._shape[0]:
                        for plane in planes:
                            handle.planes[plane].FlushCache()
        # Closing the file frees its decoder, which can hold a whole strip.
        del self._pool
        return spool


def corrupt(cause: str) -> str:
    """Returns the rest of the sentence for a layer that GDAL fails to read."""
    return f"is corrupt or incomplete ({cause}); copy or download it again"
