"""The speed and memory of hyperspectral fusion and of scoring, as ratios within one run."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from osgeo import gdal, osr

from .cubes import Cube, simulate, training_cubes

_BANDS = 162
_RATIO = 4
_SNR = 35  # dB


def cube_pair(folder: Path, side: int) -> tuple[Path, Path]:
    """An int16 HSI of 162 bands, and six Landsat bands on `side` pixels, at a ratio of 4.

    The ground is an EnMAP cube, mirrored. The noise is drawn afresh all over, as repeated noise
    would pass for signal, and would compress.
    """
    cube = training_cubes()["enmap_potsdam"]
    kept = np.linspace(0, len(cube.values) - 1, _BANDS).round().astype(int)
    cube = Cube(cube.values[kept], cube.wavelengths[kept])
    clean = simulate(cube, ratio=_RATIO, snr=np.inf).chip
    random = np.random.default_rng(0)
    crs = osr.SpatialReference()
    crs.ImportFromEPSG(32633)
    paths = folder / "hsi.tif", folder / "msi.tif"
    for path, image, pixel in zip(paths, (clean.coarse, clean.fine), (_RATIO, 1)):
        count = side // pixel
        dataset = gdal.GetDriverByName("GTiff").Create(
            str(path),
            count,
            count,
            image.band_count,
            gdal.GDT_Int16,
            ["TILED=YES", "INTERLEAVE=BAND"],
        )
        dataset.SetProjection(crs.ExportToWkt())
        dataset.SetGeoTransform((500_000, pixel, 0, 5_000_000, 0, -pixel))
        deviation = np.sqrt(np.square(image.data, dtype=float).mean()) * 10 ** (-_SNR / 20)
        for number, band in enumerate(image.data, 1):
            large = np.pad(band, [(0, max(count - n, 0)) for n in band.shape], "symmetric")
            noise = deviation * random.standard_normal((count, count), np.float32)
            dataset.GetRasterBand(number).WriteArray(large[:count, :count] + noise)
        del dataset
    return paths
