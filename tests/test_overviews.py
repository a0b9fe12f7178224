"""Overviews, which are made from the tiles as they are written."""

import numpy as np
import pytest
from osgeo import gdal

from bandfusion.algorithms.core.grid import Window
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.progress import Progress
from bandfusion.algorithms.core.tiling import Tiling
from bandfusion.algorithms.files.bands import Band
from bandfusion.algorithms.files.encoding import Encoding
from bandfusion.algorithms.files.georeference import Georeference
from bandfusion.algorithms.files.staging import Staging
from bandfusion.algorithms.files.writer import RasterFile
from bandfusion.algorithms.pipeline.output import write_tiles


def written(path, values, dtype, side, **options):
    image = Image.of(values)
    encoding = Encoding.choose([Band()] * len(values), np.dtype(dtype), None, gaps=False)
    with Staging() as staging:
        file = RasterFile(staging, path, "output", image.shape, Georeference(), encoding, **options)
        area = Window.whole(image.shape)
        write_tiles([file], area, Tiling(side, 2), lambda one: [image.read(one)], Progress())
    return gdal.Open(str(path))


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_each_level_averages_the_one_before_without_its_gaps(tmp_path, dtype):
    values = np.random.default_rng(0).integers(1, 1000, (2, 64, 4160)).astype("f")
    values[:, :16, :16] = 0  # valid, and written before any gap is known
    values[:, 9:40, 4001:4100] = np.nan
    dataset = written(tmp_path / "out.tif", values, dtype, 256)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.tif"]
    for band in map(dataset.GetRasterBand, (1, 2)):
        levels = [band, *map(band.GetOverview, range(3))]
        levels = [
            np.ma.array(x.ReadAsArray(), mask=x.GetMaskBand().ReadAsArray() == 0) for x in levels
        ]
        for large, small, factor in zip(levels, levels[1:], (4, 2, 2)):
            cells = large.reshape(len(small), factor, -1, factor).mean(axis=(1, 3))
            assert (cells.mask == small.mask).all() and small.mask.any() and not small.mask[0, 0]
            assert np.abs(cells - small).max() <= 0.5


def test_tiles_of_any_size_cover_the_overview(tmp_path):
    ramp = np.broadcast_to(np.arange(1.0, 2052), (1, 150, 2051))
    dataset = written(tmp_path / "out.tif", ramp, "float32", 127)
    small = dataset.GetRasterBand(1).GetOverview(0).ReadAsArray()
    assert np.abs(small - (4 * np.arange(513) + 2.5)).max() < 2


@pytest.mark.parametrize("side", [600, 2100])
def test_a_cog_has_its_overviews_first_and_with_nodata(tmp_path, side):
    values = np.ones((2, 64, side), "f")
    values[:, :, -40:] = np.nan
    dataset = written(tmp_path / "out.tif", values, "uint16", 256, cloud_optimized=True)
    band = dataset.GetRasterBand(1)
    levels = [band, *map(band.GetOverview, range(band.GetOverviewCount()))]
    starts = [int(level.GetMetadataItem("BLOCK_OFFSET_0_0", "TIFF")) for level in levels]
    assert dataset.GetMetadataItem("LAYOUT", "IMAGE_STRUCTURE") == "COG"
    assert starts == sorted(starts, reverse=True) and levels[-1].XSize <= 512
    assert {level.GetNoDataValue() for level in levels} == {0}
