"""Opens a raster as a source of physical values with one validity mask."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from osgeo import gdal, gdal_array

from ..core.completion import Completed
from ..core.errors import FusionError
from ..core.grid import Geometry, Shape, Window
from ..core.image import Image, Source, per_band, scattered_windows
from ..core.progress import Progress, band_list, once
from ..core.redaction import display_name, redacted
from ..core.settings import NO_PIXELS, Layer, LayerLike
from .acquisition import read_acquisition
from .bands import Band, band_names_of, first_number, read_bands
from .calls import checked, configured
from .envi import header_items
from .georeference import Georeference
from .handles import Handle, suits_several_handles
from .masks import is_alpha, mask_bands
from .opening import open_dataset, reduced, reopener
from .pixels import Pixels, corrupt
from .remote import is_remote
from .unpacking import packing_of
from .urls import as_virtual_file
from .zero_fill import ZeroFill

_FILL_MAGNITUDE = 1e30  # such as -3.4e38, tagged or not
_FILL_BANDS = 12  # by which zero fill is judged; enough to meet each detector of a spectrometer
_FETCHED_AT_ONCE = 2**22  # values of a small remote area; all its files then load side by side
_SURVEY_WINDOWS = 16  # of 128 pixels a side, in which a band must lack data to count as empty


@dataclass(frozen=True)
class Raster:
    """Holds an opened input. `label` names it in messages, and `parameter` is its role.

    `nodata` is the stored value that marks gaps, if one does. `may_have_gaps` is false when the
    file declares no way to mark one; untagged zeros can still turn out to be fill. `acquisition`
    says when and by what it was taken, as far as that is known. `block` is the pixels that its file
    stores together. `clouds` is 1 where cloud or shadow is flagged, on a grid of its own.
    """

    name: str
    label: str
    parameter: str
    source: Source
    georeference: Georeference
    bands: Sequence[Band]
    dtype: np.dtype
    nodata: float | None
    may_have_gaps: bool
    files: Sequence[str]
    acquisition: Mapping[str, str] = field(default_factory=dict)
    block: Shape = (1, 1)
    clouds: Raster | None = None

    @property
    def shape(self) -> Shape:
        return self.source.shape

    @property
    def usable(self) -> list[int]:
        return [index for index, band in enumerate(self.bands) if band.usable]

    @property
    def pixel_metres(self) -> np.ndarray | None:
        """Gives a stored pixel's height and width on the ground, if the georeferencing says."""
        axes = self.georeference.ground_axes(self.shape)
        return None if axes is None else np.asarray(np.linalg.norm(axes, axis=1))

    @property
    def names(self) -> dict[int, str]:
        """Gives the bands' names by their index, as `band_list` takes them."""
        return band_names_of(self.bands)

    def refusal(self, reason: str) -> FusionError:
        return FusionError(f"{self.label} {reason}.", self.parameter)


def layer_label(parameter: str, name: str) -> str:
    """Names a layer at the start of a sentence."""
    role = parameter.removesuffix("_extra")
    return (
        f"The {role.upper() if role in ('pan', 'ms', 'hsi', 'msi', 'dem') else role} layer '{name}'"
    )


@configured()
def open_raster(
    layer: LayerLike,
    parameter: str,
    progress: Progress,
    nodata: float | None = None,
    *,
    zero_fill: bool = True,
    describe: Callable[[Sequence[Band]], list[Band]] = list,
    georeference: Georeference | None = None,
) -> Raster:
    """Opens a layer, and reads no more of it than its metadata needs.

    Args:
        layer: A path, a GDAL source or a `Layer`.
        parameter: The keyword of the argument that gave the layer.
        progress: Is warned of gaps that the user may not know of, when a read first meets them.
        nodata: A further stored value that marks gaps.
        zero_fill: Whether untagged zeros can be gaps, in a layer that declares none.
        describe: Adds to the bands what their file does not say, such as their scale.
        georeference: Where the layer lies, if not where its file says.
    """
    if not isinstance(layer, Layer):
        layer = Layer(os.fspath(layer))
    name = redacted(layer.name) or display_name(layer.source)
    label = layer_label(parameter, name)
    # GDAL downloads all of a bare URL.
    source = as_virtual_file(layer.source) if layer.within else layer.source
    dataset, files = open_dataset(
        source, label, parameter, layer.open_options, progress, layer.time_index
    )
    georeference = georeference or Georeference.of(dataset, layer.crs)
    if layer.reduction > 1:
        size = np.array([dataset.RasterYSize, dataset.RasterXSize])
        dataset = reduced(
            dataset, layer.reduction, lambda why: FusionError(f"{label} {why}.", parameter)
        )
        rows, cols = (size / [dataset.RasterYSize, dataset.RasterXSize]).tolist()
        georeference = georeference.regridded(Geometry((rows, cols)))
    part = _part_to_read(layer, georeference, (dataset.RasterYSize, dataset.RasterXSize))
    reader = _Reader(dataset, files, part, layer, nodata, label, parameter, progress)
    reader.bands = describe(reader.bands)
    has_pixels = layer.within != NO_PIXELS
    if has_pixels and zero_fill and layer.use_file_nodata and not reader.declares_gaps:
        reader.look_for_zero_fill(progress)
    if has_pixels and reader.may_have_gaps:
        reader.flag_empty_bands(progress)
    return Raster(
        name,
        label,
        parameter,
        Completed(
            [reader], _main_bands(reader.bands), label, progress, band_names_of(reader.bands)
        ),
        georeference.of_window(part) if part.row or part.col else georeference,
        reader.bands,
        reader.dtype,
        reader.nodata,
        reader.may_have_gaps,
        files,
        reader.acquisition,
        tuple(dataset.GetRasterBand(1).GetBlockSize()[::-1]),
    )


def _part_to_read(layer: Layer, georeference: Georeference, shape: Shape) -> Window:
    """Gives the pixels that are opened. A layer that lies elsewhere is refused later, as ever."""
    if layer.within and layer.within != NO_PIXELS and georeference.transform:
        part = georeference.window_of(layer.within, shape)
        if part.area:
            return part
    return Window.whole(shape)


def _stored_in(
    pixels: Pixels | None, part: Window, window: Window, planes: Sequence[int]
) -> np.ndarray:
    if pixels is None:
        return np.zeros((len(planes), *window.shape), np.float32)
    return pixels.read(Window(window.row + part.row, window.col + part.col, *window.shape), planes)


class _Reader:
    """Reads physical values, with each band's gaps as the file has them."""

    def __init__(
        self,
        dataset: gdal.Dataset,
        files: Sequence[str],
        part: Window,
        layer: Layer,
        nodata: float | None,
        label: str,
        parameter: str,
        progress: Progress,
    ) -> None:
        def refusal(reason: str) -> FusionError:
            return FusionError(f"{label} {reason}.", parameter)

        self._label = label
        self._zero_fill: ZeroFill | None = None
        self.shape = part.shape
        self._has_pixels = layer.within != NO_PIXELS
        with checked(lambda cause: refusal(corrupt(cause))):
            count = dataset.RasterCount
            stored = [dataset.GetRasterBand(n + 1) for n in range(count)]
            masks = mask_bands(stored, nodata=layer.use_file_nodata)
            packing = packing_of(dataset, files)
            first = Handle(dataset, [band for _, band in masks])
            # JPEG 2000's decoder uses every core, and each one can hold twice the file in memory.
            is_whole = packing is None and layer.reduction == 1
            is_shared = is_whole and suits_several_handles(dataset, files)
            another = _another_handle(dataset, layer, refusal) if is_shared else None
            pixels = Pixels(first, another, packing, files, refusal, progress)
            # Not a method, as the zero fill's reference to it would keep the file open.
            self._stored = partial(_stored_in, pixels if self._has_pixels else None, part)
            self._masks = [(bands, plane) for plane, (bands, _) in enumerate(masks, count)]
            is_small = self._has_pixels and part.area * count <= _FETCHED_AT_ONCE
            if layer.within and is_small and any(map(is_remote, files)):
                self._stored(Window.whole(part.shape), [0])
            last = partial(self._stored, planes=[count - 1])
            if count > 1 and self._has_pixels and is_alpha(stored[-1], last, self.shape):
                stored.pop()
                self._masks.append((slice(None), count - 1))
            header = header_items(dataset)
            self.bands = read_bands(dataset, range(1, len(stored) + 1), header)
            self.acquisition = read_acquisition(dataset, header)
        self.band_count = len(self.bands)
        codes = (band.DataType for band in stored)
        self.dtype = np.result_type(*map(gdal_array.GDALTypeCodeToNumericTypeCode, codes))
        self._floating = any(
            gdal.GetDataTypeName(band.DataType).startswith("Float") for band in stored
        )
        self._ranges = _tagged_ranges(stored, header) if layer.use_file_nodata else []
        self._ranges += [entry for entry in layer.nodata if entry[0] < self.band_count]
        if nodata is not None:
            self._ranges += [(index, nodata, nodata) for index in range(self.band_count)]
        self.nodata = self._ranges[0][1] if self._ranges else None
        self.declares_gaps = bool(self._ranges or self._masks)
        self.may_have_gaps = self.declares_gaps or self._floating

    def look_for_zero_fill(self, progress: Progress) -> None:
        images = _main_bands(self.bands) or range(self.band_count)
        judges = images[:: -(-len(images) // _FILL_BANDS)]
        self._zero_fill = ZeroFill(partial(self._stored, planes=judges), self.shape)
        self._warn_of_fill = once(progress.warn)

    def flag_empty_bands(self, progress: Progress) -> None:
        present = np.zeros(self.band_count, bool)
        surveyed = 0
        for window in scattered_windows(Window.whole(self.shape), 128):
            progress.check()
            missing = self._missing(window, self._stored(window, range(self.band_count)))
            found = np.ones_like(present) if missing is None else ~missing.all(axis=(1, 2))
            present |= found
            surveyed += bool(found.any())
            if present.all() or surveyed == _SURVEY_WINDOWS:
                break
        self.bands = [replace(band, empty=not seen) for band, seen in zip(self.bands, present)]
        unflagged = [index for index, band in enumerate(self.bands) if band.empty and not band.bad]
        if unflagged and present.any():
            listed = band_list(unflagged, band_names_of(self.bands))
            progress.warn(f"{self._label} shows no data in bands {listed}, which are left out.")

    def read(self, window: Window) -> Image:
        valid = np.full(window.shape, self._has_pixels)
        if not (window.area and self._has_pixels):
            return Image(np.zeros((self.band_count, *window.shape), np.float32), valid)
        data = self._stored(window, range(self.band_count))
        missing = self._missing(window, data)
        gaps = {index: ~valid for index, band in enumerate(self.bands) if band.empty}
        if missing is not None:
            data[missing] = 0
            valid = ~missing.all(axis=0)
            missing &= valid
            gaps.update({int(i): missing[i] for i in np.flatnonzero(missing.any(axis=(1, 2)))})
        if any((band.scale, band.offset) != (1, 0) for band in self.bands):
            data *= per_band(np.array([band.scale for band in self.bands]))
            data += per_band(np.array([band.offset for band in self.bands]))
        return Image(data, valid, gaps)

    def _missing(self, window: Window, data: np.ndarray) -> np.ndarray | None:
        """Marks the stored values in `data` that are gaps, or returns None if none is."""
        missing = self._declared_gaps(window, data) if self.may_have_gaps else None
        if self._zero_fill is not None and not data.min() > 0:
            zeros = data == 0
            fill = self._zero_fill.within(window, zeros.any(axis=0))
            if fill.any():
                self._warn_of_fill(
                    f"{self._label} has an untagged collar or gaps of zeros, which are read as "
                    "nodata; if they are data, set `nodata` to a value that does not occur."
                )
                zeros &= fill
                missing = zeros if missing is None else missing | zeros
        return missing if missing is not None and missing.any() else None

    def _declared_gaps(self, window: Window, data: np.ndarray) -> np.ndarray:
        missing = (
            ~(np.abs(data) < _FILL_MAGNITUDE) if self._floating else np.zeros(data.shape, bool)
        )
        for band, *bounds in self._ranges:
            low, high = np.clip(bounds, -3e38, 3e38).astype(np.float32)
            missing[band] |= (
                data[band] == low if low == high else (data[band] >= low) & (data[band] <= high)
            )
        for bands, plane in self._masks:
            missing[bands] |= self._stored(window, [plane]) == 0
        return missing


def _another_handle(
    dataset: gdal.Dataset, layer: Layer, refusal: Callable[[str], FusionError]
) -> Callable[[], Handle]:
    """Returns a function that opens the layer for a further thread."""
    reopen = reopener(dataset, layer.open_options, refusal)

    def another() -> Handle:
        with checked(lambda cause: refusal(corrupt(cause))):
            again = reopen()
            bands = [again.GetRasterBand(n + 1) for n in range(again.RasterCount)]
            masks = mask_bands(bands, nodata=layer.use_file_nodata)
            return Handle(again, [band for _, band in masks])

    return another


def _main_bands(bands: Sequence[Band]) -> list[int]:
    """Lists the bands whose gaps are the layer's. An angle or an index has gaps of its own."""
    usable = [index for index, band in enumerate(bands) if band.usable]
    return [index for index in usable if bands[index].is_image] or usable


def _tagged_ranges(
    bands: Sequence[gdal.Band], header: dict[str, str]
) -> list[tuple[int, float, float]]:
    ignored = first_number(header.get("data_ignore_value"))
    tags = [band.GetNoDataValue() for band in bands]
    tags = [ignored if tag is None else tag for tag in tags]
    return [(index, tag, tag) for index, tag in enumerate(tags) if tag is not None]
