"""Decoding a file only once, where a small window of it would cost far more than its pixels.

A PNG, a JPEG, a gzipped ENVI file or a TIFF in one strip can only be decoded from its start, and
JPEG 2000 in large, slow tiles. A remote file costs a request for each block.

GDAL's cache cannot keep the result, as it is small and shared with
all of QGIS, so the pixels go to a temporary file. Converting the file with GDAL would decode all of
it for a single view.
"""

from __future__ import annotations

import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from osgeo import gdal

from ..core.errors import FusionError
from ..core.grid import Shape, Window
from .calls import checked
from .envi import is_gzipped
from .remote import is_remote

_STREAMS = ("PNG", "JPEG")
_FEWEST_ROWS = 64  # of a remote file in strips, that are fetched at once
_LARGE_STRIP = 2**23  # pixels; a few such strips would fill our share of GDAL's cache


@dataclass(frozen=True)
class Packing:
    """Says how a file is best decoded.

    Attributes:
        block: What GDAL decodes at once.
        is_stream: Whether all of it is decoded, from the top down. Otherwise, any block can be.
        by_band: Whether that goes band after band, and not row after row.
    """

    block: Shape
    is_stream: bool
    by_band: bool = False


def packing_of(dataset: gdal.Dataset, files: Sequence[str]) -> Packing | None:
    """Says how to decode a file once, or returns None if its windows are cheap.

    A VRT counts as the first image in its `files`.
    """
    found = _packing_on_disk(dataset, files)
    if found or not any(map(is_remote, files)):
        return found
    width, height = dataset.GetRasterBand(1).GetBlockSize()
    return Packing((height * -(-_FEWEST_ROWS // height), width), is_stream=False)


def _packing_on_disk(dataset: gdal.Dataset, files: Sequence[str]) -> Packing | None:
    driver = dataset.GetDriver().ShortName
    if driver in ("VRT", "SENTINEL2"):
        source = first_image(files)
        if source is None or not source.RasterCount:
            return None
        found = _packing_on_disk(source, [])
        # The small parts of a mosaic are cheap to start again.
        is_part = found and found.is_stream and source.RasterYSize < dataset.RasterYSize
        return None if is_part else found
    band, structure = dataset.GetRasterBand(1), dataset.GetMetadata("IMAGE_STRUCTURE")
    width, height = band.GetBlockSize()
    if driver.startswith("JP2") or structure.get("COMPRESSION") == "JPEG2000":
        return Packing((height, width), is_stream=False) if height > 1 else None
    is_stream = driver in _STREAMS or (driver == "ENVI" and is_gzipped(dataset))
    if driver == "GTiff" and "COMPRESSION" in structure:
        # GDAL shows one tall strip of bytes as many rows.
        is_split = height == 1 and not band.GetMetadataItem("BLOCK_OFFSET_0_1", "TIFF")
        is_stream = is_split or height * width > _LARGE_STRIP
    by_band = height > 1 or dataset.RasterCount == 1 or structure.get("INTERLEAVE") == "BAND"
    return Packing((height, width), is_stream, by_band) if is_stream else None


def first_image(files: Sequence[str]) -> gdal.Dataset | None:
    # A source that cannot be opened is reported when it is read.
    with suppress(FusionError), checked(FusionError):
        for name in files:
            driver = gdal.IdentifyDriverEx(name, gdal.OF_RASTER)
            if driver and driver.ShortName not in ("VRT", "SENTINEL2"):
                return gdal.Open(name)
    return None


class Spool:
    """Keeps cells of an image in a temporary file, which the system removes however a run ends.

    Args:
        shape: The image's.
        cell: The shape of the cells into which it is divided.
        planes: How many bands and masks it has.
        dtype: The type that holds them all.
        capacity: The most cells to keep. The one that was read longest ago makes room.
    """

    def __init__(
        self, shape: Shape, cell: Shape, planes: int, dtype: np.dtype, capacity: int | None = None
    ) -> None:
        self._shape, self._cell, self._planes, self._dtype = shape, cell, planes, dtype
        self._capacity = capacity
        self._slot_bytes = planes * cell[0] * cell[1] * dtype.itemsize
        self._offsets: dict[Window, int] = {}
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile(prefix="bandfusion-")  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)

    def cells(self, window: Window) -> Iterator[Window]:
        """Yields the cells that the window touches, row by row."""
        height, width = self._cell
        for row in range(window.row // height * height, window.bottom, height):
            for col in range(window.col // width * width, window.right, width):
                yield Window(row, col, height, width).intersect(Window.whole(self._shape))

    def has(self, cell: Window) -> bool:
        return cell in self._offsets

    def put(self, cell: Window, values: np.ndarray, first: int = 0) -> None:
        """Keeps `values`, which are (plane, row, column), as the cell's planes from `first` on."""
        with self._lock:
            offset = self._offsets.get(cell, len(self._offsets) * self._slot_bytes)
            if cell not in self._offsets and len(self._offsets) == self._capacity:
                offset = self._offsets.pop(next(iter(self._offsets)))
            self._file.seek(offset + first * cell.area * self._dtype.itemsize)
            self._file.write(np.ascontiguousarray(values, self._dtype).data)
            self._file.flush()
            self._offsets[cell] = offset

    def get(self, cell: Window, window: Window, planes: Sequence[int], out: np.ndarray) -> bool:
        """Fills a cell's part of `out`, which is `planes` on `window`, if the cell is kept."""
        with self._lock:
            if cell not in self._offsets:
                return False
            offset = self._offsets[cell] = self._offsets.pop(cell)
            kept = np.memmap(self._file, self._dtype, "r", offset, (self._planes, *cell.shape))
            shared = cell.intersect(window)
            shared.within(window).cut(out)[:] = shared.within(cell).cut(kept)[list(planes)]
            return True
