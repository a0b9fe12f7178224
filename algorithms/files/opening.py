"""Opening a dataset, and refusing what cannot be fused."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from osgeo import gdal

from ..core.errors import FusionError
from ..core.progress import Progress
from ..core.settings import is_live
from . import cubes, variables
from .array_files import arrays_in
from .calls import checked, configured
from .envi import data_file, header_beside, is_cut_short
from .remote import is_remote, read_from

MIN_SIDE = 8
MAX_SIDE = 200_000
MAX_BANDS = 2048
MAX_VALUES = 10**11

_SERVICES = {"WMS", "WMTS", "WCS", "OGCAPI"}
_TEST_SET_REMEDY = "give it to the benchmark tool, or its arrays to sharpen_array in Python"
LIVE_REFUSAL = "is a live layer, which holds no pixels; save it as a GeoTIFF first"
SERVICE_REFUSAL = (
    "is a web map or another service, which gives pictures rather than measurements; "
    "download the imagery as a file"
)


def open_dataset(
    source: str,
    label: str,
    parameter: str,
    options: Sequence[str],
    progress: Progress,
    time_index: int | None = None,
) -> tuple[gdal.Dataset, list[str]]:
    """Opens a dataset, and lists every file that reading it depends on.

    Args:
        source: What GDAL opens, or an ENVI header.
        label: Names the layer in a refusal.
        parameter: The keyword of the argument that gave the layer.
        options: GDAL's open options, as "KEY=VALUE".
        progress: Hears of a container's variables that are left out.
        time_index: The date to open, if the source is a cube with a time axis.
    """

    def refuse(reason: str) -> FusionError:
        return FusionError(f"{label} {reason}.", parameter)

    def unreadable(cause: str) -> FusionError:
        return refuse(f"cannot be opened ({cause}); check its path, and that the file is whole")

    if is_live(source):
        raise refuse(LIVE_REFUSAL)
    if source.lower().endswith((".mat", ".npy", ".npz")):
        raise refuse(f"is a MATLAB or NumPy file, and no raster; {_TEST_SET_REMEDY}")
    if _is_a_test_set(source):
        raise refuse(f"is a test set of several images; {_TEST_SET_REMEDY}")
    # GDAL 3.6 opens a Zarr cube only as arrays.
    flags = gdal.OF_RASTER if time_index is None else gdal.OF_MULTIDIM_RASTER
    flags |= gdal.OF_VERBOSE_ERROR
    dataset = read_from(
        [source],
        lambda: gdal.OpenEx(data_file(source), flags, open_options=list(options)),
        unreadable,
        progress,
    )
    if dataset is None:
        raise unreadable("GDAL does not know its format")
    files = [source]
    is_container = dataset.RasterCount == 0 and dataset.GetDriver().ShortName in variables.DRIVERS
    if is_container or time_index is not None:
        with checked(unreadable):
            files += dataset.GetFileList() or []
            dataset, others = (
                variables.joined(dataset, MIN_SIDE)
                if time_index is None
                else cubes.date_of(dataset, source, time_index, MIN_SIDE)
            ) or (dataset, [])
        if others:
            progress.warn(
                f"{label} has variables that lie elsewhere, and are left out: {', '.join(others)}."
            )
    width, height, count = dataset.RasterXSize, dataset.RasterYSize, dataset.RasterCount
    if dataset.GetDriver().ShortName in _SERVICES:
        raise refuse(SERVICE_REFUSAL)
    if count == 0:
        names = ", ".join(name for name, _ in dataset.GetSubDatasets()[:3]) or "none found"
        raise refuse(
            "is a container with no image, or with variables of several bands or dates; choose "
            f"one of its subdatasets ({names}), or give its dates to the series tool"
        )
    if max(width, height) > MAX_SIDE or count > MAX_BANDS or width * height * count > MAX_VALUES:
        raise refuse(
            f"claims {width:,} x {height:,} pixels in {count:,} bands, past the limits of "
            f"{MAX_SIDE:,} a side, {MAX_BANDS:,} bands and {MAX_VALUES:,} values; check its "
            "header, or cut it into parts"
        )
    if min(width, height) < MIN_SIDE:
        raise refuse(
            f"is too small, at {width} x {height} pixels; use an image of at least "
            f"{MIN_SIDE} x {MIN_SIDE}"
        )
    first = dataset.GetRasterBand(1)
    if first.GetColorInterpretation() == gdal.GCI_PaletteIndex and first.GetColorTable():
        raise refuse("is paletted, so its values are colour numbers; use the original imagery")
    if gdal.DataTypeIsComplex(first.DataType):
        raise refuse("holds complex numbers; convert it to amplitudes first")
    for part in _with_its_sources(dataset, set()):
        # Listing a remote image's sidecars would cost requests, and no output can replace those.
        if is_remote(source) and part.GetDriver().ShortName == "GTiff":
            continue
        with configured():
            files += [*(part.GetFileList() or []), *filter(None, [header_beside(part)])]
        if part.GetDriver().ShortName == "ENVI" and _is_short_envi(part):
            which = "" if part is dataset else f"reads '{part.GetDescription()}', which "
            raise refuse(
                f"{which}is shorter than its ENVI header claims; copy it again, or mend the header"
            )
    return dataset, files


def reduced(
    dataset: gdal.Dataset, factor: int, refuse: Callable[[str], FusionError]
) -> gdal.Dataset:
    """Gives a view with larger pixels, which GDAL takes from the overviews if there are any."""
    with checked(lambda cause: refuse(f"cannot be reduced ({cause}); check that it is whole")):
        # A file on a server could name a local one as its overviews.
        is_foreign = dataset.GetMetadataItem("OVERVIEW_FILE", "OVERVIEWS")
        if is_foreign and is_remote(dataset.GetDescription()):
            raise refuse("names another file as its overviews; download it first")
        width, height = (-(-side // factor) for side in (dataset.RasterXSize, dataset.RasterYSize))
        view = gdal.Translate("", dataset, format="VRT", width=width, height=height)
    view.source_dataset = dataset  # older bindings would close it under the view
    return view


def _is_a_test_set(source: str) -> bool:
    if source.lower().endswith((".h5", ".hdf5")) and os.path.isfile(source):
        with suppress(FusionError):  # opening it as a raster says why it cannot be read
            return {"ms", "pan"} <= set(arrays_in(Path(source)))
    return False


def reopener(
    dataset: gdal.Dataset, options: Sequence[str], refuse: Callable[[str], FusionError]
) -> Callable[[], gdal.Dataset]:
    """Returns a function that opens the dataset again, and refuses a file that has changed."""
    source, driver = dataset.GetDescription(), dataset.GetDriver().ShortName

    def version() -> tuple[int, int] | None:
        status = gdal.VSIStatL(source)
        # The time of a remote file changes with what GDAL last asked: a listing, or the file.
        return status and (status.size, 0 if source.startswith("/vsi") else status.mtime)

    first = version()

    def reopen() -> gdal.Dataset:
        with checked(lambda cause: refuse(f"cannot be opened again ({cause}); check its path")):
            if version() != first:
                raise refuse("has changed since it was opened; run again")
            flags = gdal.OF_RASTER | gdal.OF_VERBOSE_ERROR
            return gdal.OpenEx(source, flags, [driver], list(options))

    return reopen


def _with_its_sources(dataset: gdal.Dataset, seen: set[str]) -> Iterator[gdal.Dataset]:
    """Yields a dataset and the VRTs and ENVI files behind it. GDAL lists only one level."""
    yield dataset
    if dataset.GetDriver().ShortName != "VRT":
        return
    seen.add(os.path.realpath(dataset.GetDescription()))
    for name in dataset.GetFileList() or []:
        source = None if os.path.realpath(name) in seen else _open_if_vrt_or_envi(name)
        if source:
            yield from _with_its_sources(source, seen)


def _open_if_vrt_or_envi(name: str) -> gdal.Dataset | None:
    # Remote sources are no output's, and a request for each would be slow. A source that cannot be
    # opened is reported when it is read.
    if not name.startswith(("/vsi", "http")):
        with suppress(FusionError), checked(FusionError):
            driver = gdal.IdentifyDriver(name)
            if driver and driver.ShortName in ("VRT", "ENVI"):
                return gdal.Open(name)
    return None


def _is_short_envi(dataset: gdal.Dataset) -> bool:
    try:
        with checked(FusionError):
            return is_cut_short(dataset)
    except FusionError:  # a gzip stream that breaks off
        return True
