"""Writing a raster tile by tile: a tiled, compressed GeoTIFF, or an ENVI file."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from osgeo import gdal, gdal_array

from ..core.errors import FusionError
from ..core.grid import Shape, Window
from ..core.image import Image
from ..core.machine import core_count
from ..core.progress import Progress
from ..core.settings import PathLike
from . import envi_output
from . import overviews as pyramid
from .bands import Band, write_bands
from .calls import checked
from .encoding import Encoding
from .georeference import Georeference
from .staging import METADATA_SIDECAR, Staging, write_failure

_CUT_SHORT = "it was cut short, as by a full disk"
_ROOM = 4 * 2**20  # bytes; more than the empty overviews of the largest output take


def block_side(band_count: int) -> int:
    return 256 if band_count <= 256 else 128


@dataclass(frozen=True)
class Tile:
    """Holds pixels that are ready for their file.

    Attributes:
        window: Their place in it.
        stored: Their values in its type.
        reduced: Their part of its first overview, if it has any.
        needs_nodata: Whether they were encoded with a nodata value.
        has_zeros: Whether they hold zeros that must move if zero becomes the nodata value.
    """

    window: Window
    stored: np.ndarray
    reduced: np.ndarray | None
    needs_nodata: bool
    has_zeros: bool


@dataclass(frozen=True)
class TileEncoder:
    """Gets tiles ready for a file, on any thread or in any process."""

    encoding: Encoding
    has_overviews: bool

    def __call__(self, window: Window, image: Image) -> Tile:
        """Encodes and reduces an image, whose data it overwrites."""
        needs_nodata = self.encoding.needs_nodata(image)
        return self.tile(window, self.encoding.encode(image), needs_nodata=needs_nodata)

    def tile(self, window: Window, stored: np.ndarray, *, needs_nodata: bool) -> Tile:
        nodata = self.encoding.nodata if needs_nodata else None
        has_zeros = not needs_nodata and self.encoding.nodata == 0 and not stored.all()
        reduced = None
        if self.has_overviews:
            with checked(FusionError):
                reduced = pyramid.averaged(stored, window, pyramid.FIRST_LEVEL, nodata)
        return Tile(window, stored, reduced, needs_nodata, has_zeros)


class RasterFile:
    """Writes an output raster. Its path is checked when it is made, before any work.

    `metadata` is asked for the file's items when all tiles are written. `shown` are the bands for
    red, green and blue, for a format that says so apart from its bands' colour tags.
    """

    def __init__(
        self,
        staging: Staging,
        path: PathLike,
        parameter: str,
        shape: Shape,
        georeference: Georeference,
        encoding: Encoding,
        *,
        overviews: bool = True,
        cloud_optimized: bool = False,
    ) -> None:
        self.encoding = encoding
        self._path, self._parameter = Path(path), parameter
        self._shape, self._georeference = shape, georeference
        self.metadata: Callable[[], Mapping[str, str]] = dict
        self.shown: Sequence[int] = ()
        self._is_envi = self._path.suffix.lower() in envi_output.SUFFIXES
        if self._path.suffix.lower() not in (".tif", ".tiff", *envi_output.SUFFIXES):
            raise FusionError(
                f"The output '{path}' will be a GeoTIFF or an ENVI file; end its name in .tif, or "
                "in .img for ENVI.",
                parameter,
            )
        if self._is_envi and cloud_optimized:
            raise FusionError(
                f"The output '{path}' cannot be both ENVI and a GeoTIFF; end its name in .tif, or "
                "turn `cloud_optimized` off.",
                parameter,
            )
        overviews = overviews and not self._is_envi
        size = shape[0] * shape[1] * len(encoding.bands) * encoding.dtype.itemsize
        self._final = staging.reserve(path, parameter, size * (2 if cloud_optimized else 1))
        self._working = staging.scratch(self._final) if cloud_optimized else self._final
        side = max(shape)
        self._overviews = (overviews and side >= pyramid.OVERVIEWS_FROM) or (
            cloud_optimized and side > pyramid.LAST_LEVEL_SIDE
        )
        self._level_path = staging.scratch(self._final) if self._overviews else None
        self._dataset: gdal.Dataset = None
        self._first_level: gdal.Dataset = None
        self._has_nodata = not encoding.provisional
        self._with_zeros: list[Window] = []  # written without gaps, under a provisional nodata of 0

    def _writing(self) -> AbstractContextManager[None]:
        return checked(self._failure)

    def _failure(self, message: str = _CUT_SHORT) -> FusionError:
        """Makes the error for a failed write. libtiff gives no cause, so the system is asked."""
        try:
            _require_room(self._working)
        except OSError as error:
            return write_failure(self._path, error, self._parameter)
        # GDAL's message ends with the cause; before it come source lines and our hidden file.
        cause = _CUT_SHORT if "scanline" in message else message.rpartition(":")[2].strip()
        return write_failure(self._path, cause, self._parameter)

    @contextmanager
    def opened(self, progress: Progress) -> Iterator[None]:
        """Creates the file, and finishes it after the block. `progress` covers the finishing."""
        try:
            self._create()
            yield
            with self._writing():
                self._dataset.FlushCache()
            if self._has_nodata and self.encoding.provisional:
                self._reserve_nodata()
            with self._writing():
                self._describe()
            if self._overviews:
                self._add_overviews(progress.stage(0, 0.9))
            with self._writing():
                if self._working != self._final:
                    self._copy_as_cog(progress)
                self._close()
            if self._is_envi:
                self._finish_envi()
            else:
                self._check_complete(self._final)
        except FusionError:
            progress.check()  # GDAL reports a cancelled copy as a failure
            raise
        finally:
            with suppress(FusionError), self._writing():
                self._close()
        progress.advance(1)

    def _close(self) -> None:
        datasets = self._dataset, self._first_level
        self._dataset = self._first_level = None
        for dataset in datasets:
            # Before GDAL 3.8, only dropping the last reference closes a dataset.
            if hasattr(dataset, "Close"):
                dataset.Close()

    def _describe(self) -> None:
        items = self.metadata()
        for key, text in items.items():
            self._dataset.SetMetadataItem(key, text)
        if self._is_envi:
            envi_output.describe(self._dataset, self.encoding.bands, self.shown, items)

    def _tiff_options(self, interleave: str) -> list[str]:
        bands = self.encoding.bands
        side = block_side(len(bands))
        colours = [band.colour for band in bands[:3]]
        is_rgb = colours == [gdal.GCI_RedBand, gdal.GCI_GreenBand, gdal.GCI_BlueBand]
        predictor = 3 if self.encoding.dtype.kind == "f" else 2
        return [
            *("TILED=YES", f"BLOCKXSIZE={side}", f"BLOCKYSIZE={side}", f"INTERLEAVE={interleave}"),
            *("COMPRESS=DEFLATE", "ZLEVEL=1", "BIGTIFF=IF_SAFER", f"NUM_THREADS={core_count()}"),
            f"PREDICTOR={1 if self.encoding.digits else predictor}",  # rounded values repeat
            # Stated, because GDAL would otherwise take a fourth 8-bit band for alpha.
            f"PHOTOMETRIC={'RGB' if is_rgb else 'MINISBLACK'}",
        ]

    def _create(self) -> None:
        bands, options = self.encoding.bands, self._tiff_options("BAND")
        if self._is_envi:
            bands, options = envi_output.named_for_envi(bands), envi_output.OPTIONS
        code = gdal_array.NumericTypeCodeToGDALTypeCode(self.encoding.dtype.type)
        with self._writing():
            self._dataset = gdal.GetDriverByName("ENVI" if self._is_envi else "GTiff").Create(
                str(self._working), self._shape[1], self._shape[0], len(bands), code, options
            )
            if self._dataset is None:  # the ENVI driver fails without a word on a full disk
                raise self._failure()
            self._georeference.write(self._dataset)
            write_bands(self._dataset, bands)
            self._set_nodata()
            if self._level_path:
                self._first_level = pyramid.scratch_level(self._level_path, self._dataset)

    def _set_nodata(self) -> None:
        if self._has_nodata and self.encoding.nodata is not None:
            for number in range(1, self._dataset.RasterCount + 1):
                self._dataset.GetRasterBand(number).SetNoDataValue(float(self.encoding.nodata))

    def _add_overviews(self, progress: Progress) -> None:
        """Adds the overviews, once the nodata value that they inherit is settled.

        Setting it on them later corrupts the file in GDAL 3.3 and 3.4.
        """
        with self._writing():
            self._dataset.FlushCache()
        try:
            _require_room(self._working)  # GDAL can crash here on a full disk
        except OSError as error:
            raise write_failure(self._path, error, self._parameter) from error
        with self._writing():
            self._dataset.BuildOverviews("NONE", pyramid.factors(self._shape))
        with self._writing():
            pyramid.fill(self._dataset, self._first_level, progress)

    @property
    def encoder(self) -> TileEncoder:
        return TileEncoder(self.encoding, self._overviews)

    def write(self, window: Window, stored: np.ndarray) -> None:
        """Writes values that the encoding gave, under its nodata value."""
        self.put(self.encoder.tile(window, stored, needs_nodata=True))

    def put(self, tile: Tile) -> None:
        """Writes a tile from the `encoder`, on the thread that opened the file."""
        self._has_nodata |= tile.needs_nodata
        if tile.has_zeros:
            self._with_zeros.append(tile.window)
        row, col = tile.window.row, tile.window.col
        with self._writing():
            _put(self._dataset, tile.stored, row, col)
            if tile.reduced is not None:
                factor = pyramid.FIRST_LEVEL
                _put(self._first_level, tile.reduced, row // factor, col // factor)

    def _reserve_nodata(self) -> None:
        """Makes zero the nodata value after all, and moves the valid zeros written so far to 1."""
        with self._writing():
            self._set_nodata()
        for window in self._with_zeros:
            with self._writing():
                stored = self._dataset.ReadAsArray(window.col, window.row, *window.shape[::-1])
            stored[stored == 0] = 1
            self.write(window, stored.reshape(-1, *window.shape))

    def _check_complete(self, path: Path) -> None:
        """Refuses a file that was cut short, as GDAL does not always hear of that from libtiff."""
        try:
            with checked(FusionError):
                complete = _is_complete(path)
        except FusionError:
            complete = False
        if not complete:
            raise self._failure()

    def _finish_envi(self) -> None:
        size = math.prod(self._shape) * len(self.encoding.bands) * self.encoding.dtype.itemsize
        if self._final.stat().st_size < size or not envi_output.finish(self._final):
            raise self._failure()

    def _copy_as_cog(self, progress: Progress) -> None:
        self._close()
        self._check_complete(self._working)
        self._dataset = gdal.Open(str(self._working))
        mark = gdal.GetCacheUsed()

        def keep_going(*_: object) -> int:
            if gdal.GetCacheUsed() - mark > 256 * 2**20:
                self._dataset.FlushCache()
            return int(not progress.cancelled())

        # This is what GDAL's COG driver calls, but that cannot be told that a band is not alpha.
        options = [*self._tiff_options("PIXEL"), "COPY_SRC_OVERVIEWS=YES"]
        gdal.GetDriverByName("GTiff").CreateCopy(
            str(self._final), self._dataset, options=options, callback=keep_going
        )


def _require_room(path: Path) -> None:
    """Raises the system's `OSError` if the file cannot grow."""
    size = path.stat().st_size
    try:
        with path.open("ab") as file:
            file.write(os.urandom(_ROOM))  # zeros would take no room on a disk that compresses
    finally:
        os.truncate(path, size)


def _put(dataset: gdal.Dataset, bands: np.ndarray, row: int, col: int) -> None:
    for number, values in enumerate(bands, 1):
        band = dataset.GetRasterBand(number)
        band.WriteArray(values, col, row)
        # This keeps our blocks out of GDAL's shared cache. Flushing the dataset would also wait
        # for their compression, and rewrite the index of all blocks.
        band.FlushCache()


def _is_complete(path: Path) -> bool:
    """Tells whether every block has bytes of its own in the file, and any sidecar has its end."""
    dataset = gdal.OpenEx(str(path), gdal.OF_RASTER | gdal.OF_VERBOSE_ERROR)
    blocks = []
    for number in range(1, dataset.RasterCount + 1):
        band = dataset.GetRasterBand(number)
        for level in (band, *map(band.GetOverview, range(band.GetOverviewCount()))):
            width, height = level.GetBlockSize()
            blocks += [
                [
                    int(level.GetMetadataItem(f"BLOCK_{item}_{col}_{row}", "TIFF") or 0)
                    for item in ("OFFSET", "SIZE")
                ]
                for row in range(-(-level.YSize // height))
                for col in range(-(-level.XSize // width))
            ]
    # Bands that are interleaved by pixel share their blocks.
    starts, sizes = np.unique(blocks, axis=0).T
    limits = np.append(starts[1:], path.stat().st_size)
    sidecar = Path(f"{path}{METADATA_SIDECAR}")
    if sidecar.exists() and not sidecar.read_bytes().rstrip().endswith(b"</PAMDataset>"):
        return False
    return bool(sizes.all() and (starts + sizes <= limits).all())


def save_image(
    path: PathLike, image: Image, georeference: Georeference, bands: Sequence[Band]
) -> None:
    """Writes an image that fits in memory, as float32."""
    encoding = Encoding(bands, np.dtype(np.float32), np.nan)
    with Staging() as staging:
        file = RasterFile(staging, path, "output", image.shape, georeference, encoding)
        with file.opened(Progress()):
            file.write(Window.whole(image.shape), encoding.encode(image.copy()))
