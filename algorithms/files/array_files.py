"""Reading the arrays of NumPy, MATLAB and HDF5 files, one scene at a time."""

from __future__ import annotations

import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from osgeo import gdal

from ..core.dependencies import require
from ..core.errors import FusionError
from ..core.redaction import display_name
from .calls import checked

SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5")
MAX_VALUES = 250_000_000  # of an array that is read at once

_MAT_HEADER = 128  # bytes
# What NumPy's and SciPy's readers raise for a broken file.
_BROKEN = (OSError, EOFError, LookupError, TypeError, ValueError, zipfile.BadZipFile, zlib.error)
_NUMBERS = ("double", "single", "int", "uint")  # MATLAB's classes start with these


@dataclass(frozen=True)
class StoredArray:
    """An array of two to four axes that is still in its file. A fourth axis comes first.

    Attributes:
        path: The file.
        shape: The array's.
        reader: Gives the array or, unless `only_whole`, one entry of its first axis.
        bands_last: Whether the format's users mostly put the bands last, as in MATLAB.
        only_whole: Whether the format cannot give one entry without reading them all.
    """

    path: Path
    shape: tuple[int, ...]
    reader: Callable[[int | None], np.ndarray]
    bands_last: bool
    only_whole: bool = False

    def read(self) -> np.ndarray:
        if math.prod(self.shape) > MAX_VALUES:
            remedy = "save its scenes as .h5 or .npy" if len(self.shape) == 4 else "cut it up"
            raise _refusal(self.path, f"has an array of over {MAX_VALUES:,} values", remedy)
        with _explained(self.path):
            return self.reader(None)

    def scenes(self) -> list[StoredArray]:
        """Splits an array of four axes along its first."""
        if len(self.shape) < 4:
            return [self]
        whole, count = cache(self.read), self.shape[0]

        def entry(index: int, _none: None) -> np.ndarray:
            if not self.only_whole:
                return self.reader(index)
            scene = _part(whole(), index)
            # Scenes are scored in order, and a folder may hold many such stacks.
            if index == count - 1:
                whole.cache_clear()
            return scene

        return [
            StoredArray(self.path, self.shape[1:], partial(entry, index), self.bands_last)
            for index in range(count)
        ]


def arrays_in(path: Path) -> dict[str, StoredArray]:
    """Lists a file's images by their names in lower case. A .npy file's has the file's name."""
    suffix = path.suffix.lower()
    with _explained(path):
        only_whole = suffix == ".npz" or (suffix == ".mat" and not _is_hdf5_mat(path))
        if suffix == ".npy":
            found = {
                path.stem: (np.lib.format.open_memmap(path, "r").shape, partial(_from_npy, path))
            }
        elif suffix == ".npz":
            found = {name: (shape, partial(_from_npz, path, name)) for name, shape in _in_npz(path)}
        elif only_whole:
            found = {
                name: (shape, partial(_from_mat, path, name))
                for name, shape, kind in require("scipy.io").whosmat(path)
                if kind.startswith(_NUMBERS)
            }
        else:
            # MATLAB's own HDF5 files hold the axes in reverse.
            step = -1 if suffix == ".mat" else 1
            found = {
                name: (shape[::step], partial(_from_hdf5, path, name, step))
                for name, shape in _in_hdf5(path)
            }
    return {
        name.lower(): StoredArray(path, tuple(shape), reader, suffix == ".mat", only_whole)
        for name, (shape, reader) in found.items()
        if 2 <= len(shape) <= 4 and sorted(shape)[-2] > 1
    }


def _is_hdf5_mat(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(_MAT_HEADER)
    if len(header) < _MAT_HEADER or not header.startswith(b"MATLAB"):
        raise ValueError("it has no MATLAB header")
    return header.startswith(b"MATLAB 7.3")


def _refusal(path: Path, cause: str, remedy: str) -> FusionError:
    return FusionError(f"The file '{display_name(path)}' {cause}; {remedy}.", "test_set")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    def unreadable(cause: object) -> FusionError:
        remedy = "check that it is whole, and holds plain arrays of numbers"
        return _refusal(path, f"cannot be read ({' '.join(str(cause).split())[:80]})", remedy)

    try:
        with checked(unreadable):
            yield
    except _BROKEN as error:
        raise unreadable(error) from error


def _part(array: np.ndarray, index: int | None) -> np.ndarray:
    return np.array(array if index is None else array[index])


def _from_npy(path: Path, index: int | None) -> np.ndarray:
    return _part(np.lib.format.open_memmap(path, "r"), index)


def _in_npz(path: Path) -> Iterator[tuple[str, tuple[int, ...]]]:
    headers = np.lib.format
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                is_first = headers.read_magic(member) == (1, 0)
                read = headers.read_array_header_1_0 if is_first else headers.read_array_header_2_0
                yield name.removesuffix(".npy"), read(member)[0]


def _from_npz(path: Path, name: str, _none: None) -> np.ndarray:
    with np.load(path) as file:
        return np.asarray(file[name])


def _from_mat(path: Path, name: str, _none: None) -> np.ndarray:
    return np.asarray(require("scipy.io").loadmat(path, variable_names=[name])[name])


def _hdf5(path: Path) -> gdal.Dataset:
    return gdal.OpenEx(str(path), gdal.OF_MULTIDIM_RASTER | gdal.OF_VERBOSE_ERROR, ["HDF5"])


def _in_hdf5(path: Path) -> Iterator[tuple[str, tuple[int, ...]]]:
    dataset = _hdf5(path)
    group = dataset.GetRootGroup()
    for name in group.GetMDArrayNames() or ():
        yield name, tuple(axis.GetSize() for axis in group.OpenMDArray(name).GetDimensions())


def _from_hdf5(path: Path, name: str, step: int, index: int | None) -> np.ndarray:
    dataset = _hdf5(path)
    array = dataset.GetRootGroup().OpenMDArray(name)
    if index is not None:
        array = array.GetView(f"[{index},...]" if step == 1 else f"[...,{index}]")
    values = array.ReadAsArray()
    return np.asarray(values if step == 1 else values.T)
