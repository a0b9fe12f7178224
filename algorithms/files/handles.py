"""Letting several threads read one file. A GDAL dataset serves only one thread at a time.

GDAL's own thread-safe datasets need version 3.10, and keep a handle for every thread that has read.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from osgeo import gdal

from ..core.grid import Window
from .unpacking import first_image

CACHE_BYTES = 32 * 2**20  # a handle's share of GDAL's block cache, which is all of QGIS's
_MOST_HANDLES = 4  # a product has a dozen files, and macOS lets a process open 256

# Not all drivers, since libraries such as HDF5 and netCDF may not take two threads at once.
_REENTRANT = ("GTiff", "NITF")
_REENTRANT_FILE = re.compile(r"\.(tiff?|ntf)($|\?|%3F)", re.I)
_VRT_SOURCE = re.compile(r"<SourceFilename[^>]*>([^<]*)")
# Each handle would inflate or download these from their start.
_SEQUENTIAL = re.compile(r"/vsi(zip|gzip|7z|rar|stdin|\w+_streaming)|\.t(ar\.)?gz/|^\w+://", re.I)


class Handle:
    """Reads one open dataset. Planes are numbered from 0 through its bands, then its `masks`."""

    def __init__(self, dataset: gdal.Dataset, masks: Sequence[gdal.Band]) -> None:
        self._dataset = dataset
        self.planes = [*map(dataset.GetRasterBand, range(1, dataset.RasterCount + 1)), *masks]
        self.shape = dataset.RasterYSize, dataset.RasterXSize
        self.in_strips = _is_in_strips(dataset)
        self._cache_mark = gdal.GetCacheUsed()
        self._last_row = -1

    def decode(self, window: Window, planes: Sequence[int], out: np.ndarray) -> None:
        place = window.col, window.row, window.width, window.height
        count = self._dataset.RasterCount
        if count > 1 and list(planes[:count]) == list(range(count)):
            self._dataset.ReadAsArray(*place, buf_obj=out[:count])
            planes, out = planes[count:], out[count:]
        for plane, values in zip(planes, out):
            self.planes[plane].ReadAsArray(*place, buf_obj=values)

    def bound_cache(self, window: Window) -> None:
        """Empties an outgrown cache before `window` is read, unless its strips are in there."""
        grown = gdal.GetCacheUsed() - self._cache_mark > CACHE_BYTES
        if grown and not (self.in_strips and window.row == self._last_row):
            self._dataset.FlushCache()
            self._cache_mark = gdal.GetCacheUsed()
        self._cache_mark = min(self._cache_mark, gdal.GetCacheUsed())
        self._last_row = window.row


class HandlePool:
    """Lends each reader a handle of its own. All are closed when the pool is dropped.

    Args:
        first: The handle that is open already.
        another: Opens a further one when all are in use. Without it, readers take turns.
    """

    def __init__(self, first: Handle, another: Callable[[], Handle] | None) -> None:
        self._another = another
        self._handles = {0: first}
        self._idle = set(range(_MOST_HANDLES if another else 1))
        self._returned = threading.Condition()

    @contextmanager
    def borrowed(self) -> Iterator[Handle]:
        with self._returned:
            self._returned.wait_for(lambda: self._idle)
            # The lowest, since it is the most likely to have the neighbouring blocks in its cache.
            slot = min(self._idle)
            self._idle.remove(slot)
        try:
            if self._another and slot not in self._handles:
                self._handles[slot] = self._another()
            yield self._handles[slot]
        finally:
            with self._returned:
                self._idle.add(slot)
                self._returned.notify()


def suits_several_handles(dataset: gdal.Dataset, files: Sequence[str]) -> bool:
    """Tells whether it is safe, and saves time, to read a dataset through several handles."""
    if any(map(_SEQUENTIAL.search, [dataset.GetDescription(), *files])):
        return False
    if dataset.GetDriver().ShortName != "VRT":
        # Tiles that lie side by side would each decode the same strips.
        return dataset.GetDriver().ShortName in _REENTRANT and not _is_in_strips(dataset)
    (text,) = dataset.GetMetadata("xml:VRT")
    # A warped VRT can share its source with its other handles, which a plain one never does.
    if "subClass=" in text or not all(map(_REENTRANT_FILE.search, _VRT_SOURCE.findall(text))):
        return False
    image = first_image(files)
    return image is not None and suits_several_handles(image, [])


def _is_in_strips(dataset: gdal.Dataset) -> bool:
    return bool(dataset.GetRasterBand(1).GetBlockSize()[0] >= dataset.RasterXSize)
