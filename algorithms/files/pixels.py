"""Any window of a dataset's stored values and masks, for any thread, in bounded memory."""

from __future__ import annotations

import math
import tempfile
import threading
from collections.abc import Callable, Sequence

import numpy as np
from osgeo import gdal, gdal_array

from ..core.errors import FusionError
from ..core.grid import Window
from ..core.progress import Progress
from .calls import checked
from .unpacking import Packing, Spool

_CACHE_BYTES = 32 * 2**20
_STRIP_BYTES = 16 * 2**20  # of a stream, decoded at once
_SPOOL_BYTES = 2**30  # of blocks; several rows of them in the widest scenes


class Pixels:
    """Planes are numbered from 0 through the dataset's bands, and then through `masks`.

    Args:
        dataset: What is read.
        masks: Its mask bands.
        packing: How it is decoded once, if it needs that.
        refusal: Makes the error that names the layer, from the rest of a sentence.
        progress: Is asked whether to cancel while a whole file is decoded.
    """

    def __init__(
        self,
        dataset: gdal.Dataset,
        masks: Sequence[gdal.Band],
        packing: Packing | None,
        refusal: Callable[[str], FusionError],
        progress: Progress,
    ) -> None:
        self._dataset, self._packing = dataset, packing
        self._refusal, self._progress = refusal, progress
        self._band_count = dataset.RasterCount
        self._planes = [*map(dataset.GetRasterBand, range(1, self._band_count + 1)), *masks]
        codes = {plane.DataType for plane in self._planes}
        self._dtype = np.result_type(*map(gdal_array.GDALTypeCodeToNumericTypeCode, codes))
        self._shape = dataset.RasterYSize, dataset.RasterXSize
        self._in_strips = self._planes[0].GetBlockSize()[0] >= dataset.RasterXSize
        # A few blocks of a cube outgrow our share of the cache, so a read can come in parts.
        side = max(self._planes[0].GetBlockSize())
        blocks = _CACHE_BYTES // (side**2 * len(self._planes) * self._dtype.itemsize)
        self._cell_side = max(self._shape) if self._in_strips else side * max(math.isqrt(blocks), 1)
        self._lock = threading.Lock()
        self._cache_mark = gdal.GetCacheUsed()
        self._last_row = -1
        self._spool: Spool | None = None

    def read(self, window: Window, planes: Sequence[int]) -> np.ndarray:
        """(plane, row, column) as float32."""
        data = np.empty((len(planes), *window.shape), np.float32)
        with self._lock:
            if self._packing is None:
                for cell in window.grid_cells(self._cell_side, self._shape):
                    part = cell.intersect(window)
                    self._bound_cache(part)
                    self._decode(part, planes, part.within(window).cut(data))
                return data
            try:
                self._read_spooled(self._packing, window, planes, data)
            except OSError as error:
                raise self._refusal(
                    f"cannot be unpacked into '{tempfile.gettempdir()}' ({error.strerror or error})"
                    "; free some space there, or convert the layer to a tiled GeoTIFF"
                ) from error
        return data

    def _decode(self, window: Window, planes: Sequence[int], out: np.ndarray) -> None:
        place = window.col, window.row, window.width, window.height
        with checked(lambda cause: self._refusal(corrupt(cause))):
            count = self._band_count
            if count > 1 and list(planes[:count]) == list(range(count)):
                self._dataset.ReadAsArray(*place, buf_obj=out[:count])
                planes, out = planes[count:], out[count:]
            for plane, values in zip(planes, out):
                self._planes[plane].ReadAsArray(*place, buf_obj=values)

    def _bound_cache(self, window: Window) -> None:
        """GDAL's cache is all of QGIS's, so give our share back. Strips serve a row of tiles."""
        grown = gdal.GetCacheUsed() - self._cache_mark > _CACHE_BYTES
        if grown and not (self._in_strips and window.row == self._last_row):
            self._dataset.FlushCache()
            self._cache_mark = gdal.GetCacheUsed()
        self._cache_mark = min(self._cache_mark, gdal.GetCacheUsed())
        self._last_row = window.row

    def _read_spooled(
        self, packing: Packing, window: Window, planes: Sequence[int], out: np.ndarray
    ) -> None:
        if self._spool is None:
            self._spool = self._unpacked(packing) if packing.is_stream else self._empty(packing)
        for cell in self._spool.cells(window):
            if cell not in self._spool:
                self._bound_cache(cell)
                self._spool.put(cell, self._decoded(cell, range(len(self._planes))))
            self._spool.get(cell, window, planes, out)

    def _decoded(self, cell: Window, planes: Sequence[int], rows: int | None = None) -> np.ndarray:
        """In the stored type, and so many `rows` at a time."""
        values = np.empty((len(planes), *cell.shape), self._dtype)
        rows = rows or cell.height
        for top in range(0, cell.height, rows):
            part = Window(cell.row + top, cell.col, rows, cell.width)
            self._decode(part, planes, values[:, top : top + rows])
        return values

    def _empty(self, packing: Packing) -> Spool:
        size = len(self._planes) * packing.block[0] * packing.block[1] * self._dtype.itemsize
        capacity = max(_SPOOL_BYTES // size, 1)
        return Spool(self._shape, packing.block, len(self._planes), self._dtype, capacity)

    def _unpacked(self, packing: Packing) -> Spool:
        """A whole stream, in the order in which it is stored."""
        count, width = len(self._planes), self._shape[1]
        # A strip that outgrows GDAL's cache may be decoded for each read, so there are few.
        rows = max(_STRIP_BYTES // (count * width * self._dtype.itemsize), packing.block[0] // 4, 1)
        spool = Spool(self._shape, (rows, width), count, self._dtype)
        for planes in [[plane] for plane in range(count)] if packing.by_band else [[*range(count)]]:
            for cell in spool.cells(Window.whole(self._shape)):
                self._progress.check()
                values = self._decoded(cell, planes, None if packing.by_band else 1)
                spool.put(cell, values, planes[0])
                if packing.block[0] == 1 or cell.bottom == self._shape[0]:
                    for plane in planes:
                        self._planes[plane].FlushCache()
        # Closing the file frees its decoder, which can hold a whole strip.
        self._dataset, self._planes = None, []
        return spool


def corrupt(cause: str) -> str:
    """The rest of the sentence for a layer that GDAL fails to read."""
    return f"is corrupt or incomplete ({cause}); copy or download it again"
