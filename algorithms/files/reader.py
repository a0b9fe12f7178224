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
from ..core.grid import Shape, Window
from ..core.image import Image, Source, per_band, scattered_windows
from ..core.progress import Progress, band_list, once
from ..core.redaction import display_name, redacted
from ..core.settings import Layer, LayerLike
from .acquisition import read_acquisition
from .bands import Band, band_names_of, first_number, read_bands
from .calls import checked, configured
from .envi import header_items
from .georeference import Georeference
from .handles import Handle, suits_several_handles
from .masks import is_alpha, mask_bands
from .opening import open_dataset, reopener
from .pixels import Pixels, corrupt
from .unpacking import packing_of
from .zero_fill import ZeroFill

_FILL_MAGNITUDE = 1e30  # such as -3.4e38, tagged or not
_FILL_BANDS = 12  # by which zero fill is judged; enough to meet each detector of a spectrometer
_SURVEY_WINDOWS = 16  # of 128 pixels a side, in which a band must lack data to count as empty


@dataclass(frozen=True)
class Raster:
    """Holds an opened input. `label` names it in messages, and `parameter` is its role.

    `nodata` is the stored value that marks gaps, if one does. `may_have_gaps` is false when the
    file declares no way to mark one; untagged zeros can still turn out to be fill. `acquisition`
    says when and by what it was taken, as far as that is known.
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
) -> Raster:
    """Opens a layer, and reads no more of it than its metadata needs.

    Args:
        layer: A path, a GDAL source or a `Layer`.
        parameter: The keyword of the argument that gave the layer.
        progress: Is warned of gaps that the user may not know of, when a read first meets them.
        nodata: A further stored value that marks gaps.
        zero_fill: Whether untagged zeros can be gaps, in a layer that declares none.
        describe: Adds to the bands what their file does not say, such as their scale.
    """
    if not isinstance(layer, Layer):
        layer = Layer(os.fspath(layer))
    name = redacted(layer.name) or display_name(layer.source)
    label = layer_label(parameter, name)
    dataset, files = open_dataset(layer.source, label, parameter, layer.open_options, progress.warn)
    reader = _Reader(dataset, files, layer, nodata, label, parameter, progress)
    reader.bands = describe(reader.bands)
    if zero_fill and layer.use_file_nodata and not reader.declares_gaps:
        reader.look_for_zero_fill(progress)
    if reader.may_have_gaps:
        reader.flag_empty_bands(progress)
    return Raster(
        name,
        label,
        parameter,
        Completed(
            [reader], _main_bands(reader.bands), label, progress, band_names_of(reader.bands)
        ),
        Georeference.of(dataset, layer.crs),
        reader.bands,
        reader.dtype,
        reader.nodata,
        reader.may_have_gaps,
        files,
        reader.acquisition,
    )


class _Reader:
    """Reads physical values, with each band's gaps as the file has them."""

    def __init__(
        self,
        dataset: gdal.Dataset,
        files: Sequence[str],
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
        self.shape = (dataset.RasterYSize, dataset.RasterXSize)
        with checked(lambda cause: refusal(corrupt(cause))):
            count = dataset.RasterCount
            stored = [dataset.GetRasterBand(n + 1) for n in range(count)]
            masks = mask_bands(stored, nodata=layer.use_file_nodata)
            packing = packing_of(dataset, files)
            first = Handle(dataset, [band for _, band in masks])
            # JPEG 2000's decoder uses every core, and each one can hold twice the file in memory.
            is_shared = packing is None and suits_several_handles(dataset, files)
            another = _another_handle(dataset, layer, refusal) if is_shared else None
            self._pixels = Pixels(first, another, packing, refusal, progress)
            self._masks = [(bands, plane) for plane, (bands, _) in enumerate(masks, count)]
            if count > 1 and is_alpha(stored[-1], partial(self._pixels.read, planes=[count - 1])):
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
        self._zero_fill = ZeroFill(partial(self._pixels.read, planes=judges), self.shape)
        self._warn_of_fill = once(progress.warn)

    def flag_empty_bands(self, progress: Progress) -> None:
        present = np.zeros(self.band_count, bool)
        surveyed = 0
        for window in scattered_windows(Window.whole(self.shape), 128):
            progress.check()
            missing = self._missing(window, self._pixels.read(window, range(self.band_count)))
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
        valid = np.ones(window.shape, bool)
        if not window.area:
            return Image(np.zeros((self.band_count, *window.shape), np.float32), valid)
        data = self._pixels.read(window, range(self.band_count))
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
            missing[bands] |= self._pixels.read(window, [plane]) == 0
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
