"""Synthetic scenes with a known truth, and small helpers around GDAL."""

import faulthandler
import re
import time
from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest
from osgeo import gdal, gdal_array, osr
from scipy import ndimage

from bandfusion.algorithms.workflows import FusionError, Progress

X, Y = 500_000.0, 5_000_000.0


def wkt(epsg=32633):
    reference = osr.SpatialReference()
    reference.ImportFromEPSG(epsg)
    return reference.ExportToWkt()


def grid(size, right=0.0, down=0.0):
    return (X + right, size, 0, Y - down, 0, -size)


def write(path, array, transform=None, *, crs=32633, nodata=None, options=(), **per_band):
    """`per_band` takes lists for GDAL's setters, such as Scale=[...], or `metadata`."""
    array = array.reshape(-1, *array.shape[-2:])
    code = gdal_array.NumericTypeCodeToGDALTypeCode(array.dtype.type)
    dataset = gdal.GetDriverByName("GTiff").Create(
        str(path), *array.shape[::-1], code, list(options)
    )
    if transform:
        dataset.SetGeoTransform(transform)
        if crs:
            dataset.SetProjection(wkt(crs))
    for index, values in enumerate(array):
        band = dataset.GetRasterBand(index + 1)
        if nodata is not None:
            band.SetNoDataValue(nodata)
        for key, listed in per_band.items():
            getattr(band, f"Set{key}")(listed[index])
        band.WriteArray(values)
    dataset.FlushCache()
    return path


def read(path):
    """(band, row, column) floats, with NaN wherever GDAL's mask says nodata."""
    dataset = gdal.Open(str(path))
    bands = [dataset.GetRasterBand(index + 1) for index in range(dataset.RasterCount)]
    return np.array(
        [np.where(b.GetMaskBand().ReadAsArray(), b.ReadAsArray(), np.nan) for b in bands], float
    )


def ergas(truth, fused, ratio=4):
    shared = np.isfinite(truth + fused).all(axis=0)
    truth, fused = truth[:, shared], fused[:, shared]
    return (
        100
        / ratio
        * np.sqrt((((truth - fused) ** 2).mean(axis=1) / truth.mean(axis=1) ** 2).mean())
    )


def psnr(truth, fused):
    return np.mean(
        10 * np.log10(truth.max(axis=(1, 2)) ** 2 / ((truth - fused) ** 2).mean(axis=(1, 2)))
    )


def reduce(image, ratio=4, shift=(0, 0), sigma=0.494):
    """An independent blur and decimation; the coarse grid starts `shift` fine pixels in."""
    blurred = ndimage.gaussian_filter(image, (0, sigma * ratio, sigma * ratio))
    centres = [
        (np.arange(int(side / ratio)) + 0.5) * ratio - 0.5 + s
        for side, s in zip(image.shape[1:], shift)
    ]
    points = np.meshgrid(*centres, indexing="ij")
    return np.array(
        [ndimage.map_coordinates(band, points, mode="nearest") for band in blurred], np.float32
    )


@cache
def _materials(side, count, seed):
    random = np.random.default_rng(seed)
    maps = np.zeros((count, side, side))
    maps[0] = 1
    for _ in range(side * side // 60):
        (row, col), (height, width) = random.integers(-8, side, 2), random.integers(3, 18, 2)
        patch = np.s_[:, max(row, 0) : max(row + height, 0), max(col, 0) : max(col + width, 0)]
        maps[patch] = (random.dirichlet(np.full(count, 0.4)) * random.uniform(0.4, 1.3))[
            :, None, None
        ]
    return ndimage.gaussian_filter(maps, (0, 0.6, 0.6))


def ground(side=192, bands=4, seed=0):
    """Fields of four materials with smooth spectra, at levels of 200 to 1,500."""
    random = np.random.default_rng(seed + 1)
    axis = np.linspace(0, 1, bands)[:, None]
    spectra = random.uniform(400, 900, 4) * (
        1 + 0.3 * np.sin(random.uniform(2, 7, 4) * axis + random.uniform(0, 6, 4))
    )
    return (100 + np.tensordot(spectra, _materials(side, 4, seed), 1)).astype(np.float32)


class Log(list):
    """Every line of a run. Its warnings are also in `warnings`."""

    def __init__(self):
        super().__init__()
        self.warnings = []

    @property
    def progress(self):
        return Progress(log=self.append, warn=self._warn)

    def _warn(self, line):
        self.append(line)
        self.warnings.append(line)

    def warned(self, pattern):
        return re.search(pattern, "\n".join(self.warnings))

    def find(self, pattern):
        return re.search(pattern, "\n".join(self))

    def shift(self):
        return tuple(map(float, self.find(r"shift: (\S+) rows and (\S+) columns").groups()))


class PanScene:
    def __init__(self, folder, side=192, bands=4, ratio=4):
        self.folder, self.ratio = folder, ratio
        self.truth = ground(side, bands)
        self.pan_values, self.ms_values = self.truth.mean(axis=0), reduce(self.truth, ratio)
        self.pan = write(folder / "pan.tif", self.pan_values, grid(1))
        self.ms = write(folder / "ms.tif", self.ms_values, grid(ratio))
        self.out = folder / "out.tif"

    def other_ms(self, values, transform=None, name="other_ms.tif", **settings):
        return write(self.folder / name, values, transform or grid(self.ratio), **settings)

    def other_pan(self, values, transform=None, **settings):
        return write(self.folder / "other_pan.tif", values, transform or grid(1), **settings)


def spectral_tags(centres, width=None):
    widths = {"fwhm": str(width)} if width else {}
    return [
        {"wavelength": str(centre), "wavelength_units": "Nanometers", **widths}
        for centre in centres
    ]


class CubeScene:
    def __init__(self, folder, side=64, bands=32, ratio=4):
        random = np.random.default_rng(5)
        self.folder, self.ratio = folder, ratio
        self.truth = ground(side, bands)
        self.wavelengths = 400 + 20 * np.arange(bands)
        self.response = np.kron(np.eye(4), np.ones(bands // 4)) / (bands // 4)
        self.hsi_values = reduce(self.truth, ratio) + random.normal(
            0, 3, (bands, *[int(side / ratio)] * 2)
        ).astype("f")
        self.msi_values = (
            np.tensordot(self.response, self.truth, 1) + random.normal(0, 3, (4, side, side))
        ).astype("f")
        self.hsi = write(
            folder / "hsi.tif",
            self.hsi_values,
            grid(ratio),
            Metadata=spectral_tags(self.wavelengths, 20),
        )
        self.msi = write(folder / "msi.tif", self.msi_values, grid(1))
        self.out = folder / "out.tif"


def refusal(call, *words):
    """Asserts a one-sentence refusal with a remedy, which mentions all the words."""
    with pytest.raises(FusionError) as caught:
        call()
    message = str(caught.value)
    assert all(word in message for word in words), message
    assert "; " in message and message.endswith(".") and "\n" not in message, message
    return caught.value


@contextmanager
def file_size_limit(size):
    """Stands in for a disk that fills. The test is skipped on Windows, which has no such limit."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def leftovers(folder):
    return [path.name for path in folder.iterdir() if path.name.startswith(".")]


def wait_until(condition):
    """Runs Qt's event loop until the condition holds."""
    from qgis.core import QgsApplication

    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            faulthandler.dump_traceback(2)  # standard error, which pytest shows with the failure
            tasks = QgsApplication.taskManager().tasks()
            states = [(task.description(), task.status()) for task in tasks]
            raise AssertionError(f"gave up waiting, with these tasks: {states}")
        QgsApplication.processEvents()
        time.sleep(0.005)
