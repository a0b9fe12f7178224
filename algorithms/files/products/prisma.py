"""PRISMA Level 2D: two cubes and a PAN in one HDF5 file.

The cubes are (row, band, column), which only GDAL's multidimensional interface reads as an image.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from osgeo import gdal

from ...core.errors import FusionError
from ...core.grid import Shape, Window
from ...core.image import Image, per_band
from ...core.sensors import TYPICAL_PAN_GAIN
from ..acquisition import acquisition
from ..bands import Band, Role
from ..calls import checked
from ..georeference import Georeference
from ..naming import with_natural_colour
from ..opening import MIN_SIDE
from . import paths
from .metadata import Metadata, damaged, reading
from .product import OpenedGroup, Product, StoredBand, StoredGroup, StoredTile, epsg_crs

_CUBES = {
    "Vnir": "/HDFEOS/SWATHS/PRS_L2D_HCO/Data Fields/VNIR_Cube",
    "Swir": "/HDFEOS/SWATHS/PRS_L2D_HCO/Data Fields/SWIR_Cube",
}
_PAN = "/HDFEOS/SWATHS/PRS_L2D_PCO/Data Fields/Cube"
_PAN_BAND = Band("PAN", wavelength=550, fwhm=300, role=Role.PAN, mtf=TYPICAL_PAN_GAIN)
_FULL_SCALE = 65535
_CUBE_METRES = 30
_MAX_SIDE = 20_000  # pixels; a scene's PAN has under 8,000
_HDF5_LOCK = threading.Lock()  # the library is not thread-safe, even between files


def read(path: str) -> Product:
    attributes = _attributes(path)
    tiles = (StoredTile(path),)
    bands = [band for cube in _CUBES for band in _cube_bands(attributes, cube)]
    # The file lists each cube from its longest wavelength down, and has unused slots.
    used = [number for number, band in enumerate(bands, 1) if band.wavelength]
    numbers = sorted(used, key=lambda number: bands[number - 1].wavelength or 0)
    if not numbers:
        raise damaged(path, "it lists no bands")
    coloured = with_natural_colour([bands[number - 1] for number in numbers])
    cube = [StoredBand(band, tiles, number) for band, number in zip(coloured, numbers)]
    pan = StoredBand(_scaled(_PAN_BAND, attributes, "Pan"), tiles)
    zenith = attributes.optional_number("Sun_zenith_angle")
    return Product(
        paths.stem(path),
        [path],
        acquisition(
            acquisition_time=attributes.text("Product_StartTime"),
            platform="PRISMA",
            product_id=paths.stem(path),
            sun_azimuth=attributes.text("Sun_azimuth_angle"),
            sun_elevation=None if zenith is None else f"{90 - zenith:.4f}",
        ),
        [
            StoredGroup("PAN", [pan], pixels=partial(_open, attributes, [_PAN], 1)),
            StoredGroup(
                "VNIR and SWIR",
                cube,
                pixels=partial(_open, attributes, list(_CUBES.values()), len(bands)),
            ),
        ],
    )


def _open_file(path: str) -> gdal.Dataset:
    flags = gdal.OF_MULTIDIM_RASTER | gdal.OF_VERBOSE_ERROR
    return gdal.OpenEx(path, flags, allowed_drivers=["HDF5"])


def _attributes(path: str) -> Metadata:
    with _HDF5_LOCK, reading(path):
        dataset = _open_file(path)
        items = {
            attribute.GetName(): " ".join(map(str, np.ravel(attribute.Read())))
            for attribute in dataset.GetRootGroup().GetAttributes()
        }
    return Metadata.of(path, items)


def _cube_bands(attributes: Metadata, cube: str) -> list[Band]:
    centres, widths = (attributes.numbers(f"List_{key}_{cube}") for key in ("Cw", "Fwhm"))
    if len(centres) != len(widths):
        raise damaged(attributes.path, f"its List_Cw_{cube} and List_Fwhm_{cube} differ in length")
    scaled = _scaled(Band(role=Role.SPECTRAL), attributes, cube)
    return [
        replace(scaled, name=f"{cube.upper()} {number}", wavelength=round(c, 4), fwhm=round(w, 4))
        for number, (c, w) in enumerate(zip(centres, widths), 1)
    ]


def _scaled(band: Band, attributes: Metadata, cube: str) -> Band:
    low, high = (attributes.number(f"L2Scale{cube}{end}") for end in ("Min", "Max"))
    if high <= low:
        raise damaged(attributes.path, f"its L2Scale{cube}Max is {high:g}")
    return replace(band, scale=(high - low) / _FULL_SCALE, offset=low)


def _open(
    attributes: Metadata,
    names: Sequence[str],
    slots: int,
    bands: Sequence[StoredBand],
    gaps: Sequence[float],
) -> OpenedGroup:
    source = _Arrays(attributes.path, names, slots, bands, gaps)
    return OpenedGroup(source, np.dtype(np.uint16), _georeference(attributes, source.shape))


def _georeference(attributes: Metadata, shape: Shape) -> Georeference:
    """Places an image by the corners, which are centres of the cubes' pixels.

    The PAN has the same outer edges as the cubes.
    """
    half = _CUBE_METRES / 2
    left = attributes.number("Product_ULcorner_easting") - half
    top = attributes.number("Product_ULcorner_northing") + half
    right = attributes.number("Product_LRcorner_easting") + half
    bottom = attributes.number("Product_LRcorner_northing") - half
    if right <= left or top <= bottom:
        raise damaged(attributes.path, "its corners are out of order")
    # The corners are stored as float32, which is exact only to a metre.
    width, height = round((right - left) / shape[1], 2), round((top - bottom) / shape[0], 2)
    crs = epsg_crs(f"{attributes.number('Epsg_Code'):.0f}", attributes.path)
    return Georeference((left, width, 0, top, 0, -height), crs)


class _Arrays:
    """Reads bands from arrays of (row, column) or (row, band, column), with `slots` in all."""

    def __init__(
        self,
        path: str,
        names: Sequence[str],
        slots: int,
        bands: Sequence[StoredBand],
        gaps: Sequence[float],
    ) -> None:
        self._path = path
        self._gaps = gaps
        self._indices = [stored.number - 1 for stored in bands]
        self._scale = per_band(np.array([stored.band.scale for stored in bands]))
        self._offset = per_band(np.array([stored.band.offset for stored in bands]))
        self.band_count = len(bands)
        with _HDF5_LOCK, reading(path):
            self._dataset = _open_file(path)
            self._arrays = [self._array(name) for name in names]
            self._sizes = [[axis.GetSize() for axis in a.GetDimensions()] for a in self._arrays]
        self.shape = (self._sizes[0][0], self._sizes[0][-1])
        if (
            {(size[0], size[-1]) for size in self._sizes} != {self.shape}
            or sum(np.prod(size[1:-1]) for size in self._sizes) != slots
            or not MIN_SIDE <= min(self.shape) <= max(self.shape) <= _MAX_SIDE
        ):
            raise damaged(path, f"its images have the sizes {self._sizes}")

    def _array(self, name: str) -> gdal.MDArray:
        try:
            array = self._dataset.GetRootGroup().OpenMDArrayFromFullname(name)
        except RuntimeError:
            array = None
        if array is None or array.GetDimensionCount() < 2:
            raise damaged(self._path, f"it has no {name}")
        return array

    def read(self, window: Window) -> Image:
        if not window.area:
            empty = np.zeros((self.band_count, *window.shape), np.float32)
            return Image(empty, np.zeros(window.shape, bool))
        parts = [self._stored(a, size, window) for a, size in zip(self._arrays, self._sizes)]
        # A zero in some bands is a dark value. A gap is a pixel that either detector lacks whole.
        lacking = [(part == gap).all(axis=0) for part in parts for gap in self._gaps]
        valid = ~np.logical_or.reduce(lacking)
        data = np.concatenate(parts)[self._indices].astype(np.float32)
        data *= self._scale
        data += self._offset
        return Image(data, valid)

    def _stored(self, array: gdal.MDArray, size: Sequence[int], window: Window) -> np.ndarray:
        def corrupt(cause: str) -> FusionError:
            return FusionError(f"The product {damaged(self._path, cause)}.")

        bands = size[1:-1]
        with _HDF5_LOCK, checked(corrupt):
            values = array.ReadAsArray(
                [window.row, *(0 for _ in bands), window.col], [window.height, *bands, window.width]
            )
        return np.asarray(values.reshape(window.height, -1, window.width).transpose(1, 0, 2))
