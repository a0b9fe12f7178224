"""Clouds, open water and odd bands, which must not spoil the rest of a scene."""

from functools import partial

import numpy as np
import pytest
from osgeo import gdal
from scipy import ndimage
from support import CubeScene, Log, PanScene, ergas, grid, psnr, read, reduce, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.grid import Window
from bandfusion.algorithms.pipeline.opening import open_pan_and_ms
from bandfusion.algorithms.workflows import CnbtdSettings, FusionOptions, Progress, Tiling

QUICK = CnbtdSettings(4, 8, iterations=5)
sharpeners = pytest.mark.parametrize(
    "tool", [partial(workflows.dccnp, model="fast"), workflows.pansharpen], ids=["fast", "hpm"]
)


def clouds(side, cover):
    """Their opacity, and the ground that is well clear of them."""
    field = ndimage.gaussian_filter(np.random.default_rng(2).normal(size=(side, side)), 9)
    opacity = np.clip((field - np.quantile(field, 1 - cover)) / field.std() * 3, 0, 1)
    return opacity.astype("f"), ndimage.distance_transform_edt(opacity == 0) > 20


def under(image, opacity):
    return image + opacity * (9000 - image)


@sharpeners
@pytest.mark.parametrize("cover", [0.02, 0.15])
def test_clouds_with_parallax_leave_the_ground_in_register(tmp_path, tool, cover, assert_under):
    scene, log = PanScene(tmp_path, 384), Log()
    opacity, clear = clouds(384, cover)
    truth = np.where(clear, scene.truth, np.nan)
    clean = ergas(truth, read(tool(scene.pan, scene.ms, scene.out, progress=log.progress)))
    assert not log.find("clouds")
    pan = scene.other_pan(
        under(scene.pan_values, ndimage.shift(opacity, (4, 0), order=0, mode="nearest"))
    )
    ms = scene.other_ms(reduce(under(scene.truth, opacity), shift=(0, 3)))
    fused = read(tool(pan, ms, scene.out, progress=log.progress))
    assert log.find("clouds") and log.shift() == pytest.approx((0, 3), abs=0.2)
    assert np.isfinite(fused).all()
    assert_under(ergas(truth[..., 8:-8], fused[..., 8:-8]) / clean, 1.2)


@sharpeners
@pytest.mark.parametrize("layer", ["pan", "ms"])
def test_a_hot_pixel_does_no_harm_elsewhere(pair, tool, layer):
    truth = pair.truth.copy()
    truth[:, :70, :70] = np.nan
    clean = ergas(truth, read(tool(pair.pan, pair.ms, pair.out)))
    pan, ms = pair.pan_values.copy(), pair.ms_values.copy()
    (pan[25:26, 25:26] if layer == "pan" else ms[:, 6:7, 6:7])[:] = 65535
    assert ergas(truth, read(tool(pair.other_pan(pan), pair.other_ms(ms), pair.out))) < 1.05 * clean


@sharpeners
def test_an_island_that_the_sample_misses_is_still_sharpened(pair, tool):
    clean = ergas(pair.truth, read(tool(pair.pan, pair.ms, pair.out)))
    random = np.random.default_rng(0)
    pan, ms = random.normal(200, 2, (3072, 3072)), random.normal(200, 2, (4, 768, 768))
    pan[384:576, 384:576], ms[:, 96:144, 96:144] = pair.pan_values, pair.ms_values
    files = pair.other_pan(pan.astype("f")), pair.other_ms(ms.astype("f"))
    sample = open_pan_and_ms(*files, FusionOptions(), Progress()).sources.sample(Progress())
    assert max(chip.coarse.data.max() for chip in sample) < 220
    island = FusionOptions(extent=Window(400, 400, 160, 160))
    fused = read(tool(*files, pair.out, options=island))
    assert ergas(pair.truth[:, 16:-16, 16:-16], fused) < 1.5 * clean


def test_brovey_keeps_the_mean_of_a_band_that_the_pan_does_not_cover(pair):
    ms = 2000 - pair.ms_values[:1]
    fused = read(workflows.pansharpen(pair.pan, pair.other_ms(ms), pair.out, method="brovey"))
    assert fused.mean() == pytest.approx(ms.mean(), rel=0.1)


def fuse(scene, msi, **keywords):
    path = write(scene.folder / "other.tif", msi.astype("f"), grid(1))
    workflows.cnbtd(scene.hsi, path, scene.out, settings=QUICK, **keywords)
    return read(scene.out)


def test_a_cloud_in_the_msi_alone(tmp_path):
    scene = CubeScene(tmp_path, 160)
    opacity, clear = clouds(160, 0.05)
    clean, cloudy = (
        psnr(scene.truth[:, clear, None], fuse(scene, msi)[:, clear, None])
        for msi in (scene.msi_values, under(scene.msi_values, opacity))
    )
    assert cloudy > clean - 6


@pytest.mark.parametrize("grain", [0, 1.5])
def test_an_msi_band_of_pure_noise_is_ignored(cube, grain):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(50, 9, (1, 64, 64)), grain)
    log, clean = Log(), psnr(cube.truth, fuse(cube, cube.msi_values))
    fused = fuse(cube, np.vstack([cube.msi_values, noise]), progress=log.progress)
    assert log.find("MSI bands 5 follow no part") and psnr(cube.truth, fused) > clean - 0.3


@pytest.mark.parametrize("kernel", ["nearest", "bilinear", "lanczos"])
def test_msi_bands_enlarged_from_a_coarser_grid_are_sharpened_first(tmp_path, kernel):
    scene, log = CubeScene(tmp_path, 128), Log()
    sharp_alone = psnr(scene.truth, fuse(scene, scene.msi_values[[0, 2]], progress=log.progress))
    assert not log.find("coarser than their pixels")
    half = gdal.Translate("", str(scene.msi), format="MEM", width=64, resampleAlg="average")
    enlarged = gdal.Translate("", half, format="MEM", width=128, resampleAlg=kernel).ReadAsArray()
    msi = scene.msi_values.copy()
    msi[[1, 3]] = enlarged[[1, 3]]
    fused = fuse(scene, msi, progress=log.progress)
    assert log.find("guide.s bands 2, 4 are coarser than their pixels")
    assert psnr(scene.truth, fused) > sharp_alone
    assert np.abs(fuse(scene, msi, tiling=Tiling(48, 2)) - fused).max() < 0.002 * fused.max()
