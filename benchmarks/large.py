"""Large scenes, made by mirroring small real ones."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from osgeo import gdal, gdal_array, osr

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.grid import Window
from scripts.checkout import data_folder

from .cubes import Cube, simulate, training_cubes

_CUBE_BANDS = 162
_CUBE_SNR = 35  # dB

CORNER = (500_000, 5_000_000)  # of every scene, in metres


def mirrored(
    source: Path, target: Path, side: int, pixel: float, bands: Sequence[int] | None = None
) -> Path:
    """An uncompressed, tiled GeoTIFF of `side` pixels."""
    small = gdal.Translate("", str(source), format="MEM", bandList=bands)
    data = small.ReadAsArray().reshape(small.RasterCount, small.RasterYSize, -1)
    code = gdal_array.NumericTypeCodeToGDALTypeCode(data.dtype.type)
    large = gdal.GetDriverByName("GTiff").Create(
        str(target), side, side, len(data), code, ["TILED=YES", "INTERLEAVE=BAND"]
    )
    crs = osr.SpatialReference()
    crs.ImportFromEPSG(32633)
    large.SetProjection(crs.ExportToWkt())
    large.SetGeoTransform((CORNER[0], pixel, 0, CORNER[1], 0, -pixel))
    rows, cols = (np.pad(np.arange(size), (0, side), "symmetric") for size in data.shape[1:])
    for number, band in enumerate(data, 1):
        large.GetRasterBand(number).SetMetadata(small.GetRasterBand(number).GetMetadata())
        for tile in Window(0, 0, side, side).tiles(2048):
            large.GetRasterBand(number).WriteArray(
                band[np.ix_(rows[tile.slices[0]], cols[tile.slices[1]])], tile.col, tile.row
            )
            large.FlushCache()
    return target


def pan_and_ms(folder: Path, side: int) -> tuple[Path, Path]:
    """16-bit, four bands, ratio 4."""
    source = data_folder() / "pan/train/spot6_cropland"
    return mirrored(source / "pan.tif", folder / "pan.tif", side, 1), mirrored(
        source / "ms.tif", folder / "ms.tif", side // 4, 4
    )


def sentinel2(folder: Path, side: int) -> list[Path]:
    """The 12 bands of Level 2A in three files, with `side` pixels at 10 m."""
    scene = data_folder() / "sentinel2/train/thailand_48que"
    return [
        mirrored(scene / f"b{m}.tif", folder / f"b{m}.tif", side * 10 // m, m) for m in (10, 20, 60)
    ]


def hsi_and_msi(folder: Path, side: int) -> tuple[Path, Path]:
    """200 bands on `side` pixels, and Sentinel-2's ten land bands on three times as many."""
    cube = mirrored(
        data_folder() / "hsi/simulated/indian_pines/reference.tif", folder / "cube.tif", 144, 1
    )
    hsi = workflows.degrade(cube, folder / "h.tif", 3, blur="gaussian", snr=35)
    msi = workflows.degrade(cube, folder / "m.tif", 1, response_sensor="sentinel2", snr=35)
    bands = gdal.Info(str(msi), format="json")["bands"]
    land = [band["band"] for band in bands if band["description"] not in ("B1", "B9", "B10")]
    return mirrored(hsi, folder / "hsi.tif", side, 3), mirrored(
        msi, folder / "msi.tif", 3 * side, 1, land
    )


def cube_pair(folder: Path, side: int) -> tuple[Path, Path]:
    """An int16 HSI of 162 bands, and six Landsat bands on `side` pixels, at a ratio of 4.

    The ground is an EnMAP cube, mirrored. The noise is drawn afresh all over, as repeated noise
    would pass for signal, and would compress.
    """
    cube = training_cubes()["enmap_potsdam"]
    kept = np.linspace(0, len(cube.values) - 1, _CUBE_BANDS).round().astype(int)
    cube = Cube(cube.values[kept], cube.wavelengths[kept])
    clean = simulate(cube, ratio=4, snr=np.inf).chip
    random = np.random.default_rng(0)
    crs = osr.SpatialReference()
    crs.ImportFromEPSG(32633)
    paths = folder / "hsi.tif", folder / "msi.tif"
    for path, image, pixel in zip(paths, (clean.coarse, clean.fine), (4, 1)):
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
        deviation = np.sqrt(np.square(image.data, dtype=float).mean()) * 10 ** (-_CUBE_SNR / 20)
        for number, band in enumerate(image.data, 1):
            large = np.pad(band, [(0, max(count - n, 0)) for n in band.shape], "symmetric")
            noise = deviation * random.standard_normal((count, count), np.float32)
            dataset.GetRasterBand(number).WriteArray(large[:count, :count] + noise)
        del dataset
    return paths
