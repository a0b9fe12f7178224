"""Nearest-neighbour resampling and parallax: what is found, and what mending it buys."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from support import Log, PanScene, ergas, ground, read, reduce

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.delivery import FORMS, Delivery
from bandfusion.algorithms.core.grid import Geometry
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Chip
from bandfusion.algorithms.core.tiling import Tiling
from bandfusion.algorithms.measurement.lattice import Lattice
from bandfusion.algorithms.measurement.parallax import Parallax

TRUTH = ground(320)
GEOMETRY = Geometry((4, 4))
LAGS = [(0.5, 0), (2, -1), (1.5, -0.75), (0, 0)]  # coarse pixels


def chip_of(pan, ms):
    return Chip(Image.of(pan), Image.of(ms), GEOMETRY)


def delivered(delivery):
    return delivery(TRUTH, GEOMETRY, (80, 80))


def cloudy():
    """The truth with a cloud over its right, and an MS whose bands each see that elsewhere."""
    cloud = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=(320, 320)), 3)
    cloud = 4 * TRUTH.std() * (cloud / cloud.std() + 4) * np.clip(np.arange(320) / 80 - 1.5, 0, 1)
    seen = [ndimage.shift(cloud, 4 * np.array(lag), mode="nearest") for lag in LAGS]
    return (TRUTH + cloud).astype("f"), reduce((TRUTH + seen).astype("f"))


@pytest.mark.parametrize(("turn", "pitch"), [(11, 1), (-20, 1), (35, 1), (5, 1.15), (0, 0.85)])
def test_the_grid_of_a_nearest_neighbour_copy_is_found(turn, pitch):
    delivery = Delivery(turn=turn, pitch=pitch, order=0)
    lattice = Lattice.fit([chip_of(TRUTH.mean(axis=0), delivered(delivery))])
    cos, sin = np.cos(np.radians(turn)), np.sin(np.radians(turn))
    expected = np.array([[cos, -sin], [sin, cos]]) / pitch - np.eye(2)
    for wave, frequency, axis in zip(
        lattice.waves, expected, [[cos, -sin], [sin, cos]], strict=True
    ):
        assert (wave.frequency - frequency + 0.5) % 1 == pytest.approx(0.5, abs=0.006)
        assert wave.direction @ axis > 0.98


@pytest.mark.parametrize("seed", range(8))
def test_nothing_is_found_where_there_is_nothing(seed):
    rng = np.random.default_rng(seed)
    ms = delivered(replace(Delivery.random(rng), order=int(rng.choice([1, 3]))))
    pans = TRUTH.mean(axis=0), rng.normal(size=(320, 320)).astype("f"), np.ones((320, 320), "f")
    for chip in (chip_of(pan, ms) for pan in pans):
        assert Lattice.fit([chip]) is None and Parallax.fit([chip]) is None


def test_nearest_neighbour_costs_little_more_than_cubic(tmp_path):
    scene, log = PanScene(tmp_path, 320), Log()

    def error(form, **options):
        ms = scene.other_ms(delivered(FORMS[form]))
        options = workflows.FusionOptions(**options)
        fused = workflows.pansharpen(
            scene.pan, ms, scene.out, options=options, progress=log.progress
        )
        return ergas(TRUTH, read(fused))

    cubic, mended, left = error("cubic"), error("nearest"), error("nearest", coregister=False)
    assert mended - cubic < 0.5 * (left - cubic)
    assert sum("nearest neighbour" in line for line in log) == 1


def test_each_bands_parallax_is_found():
    truth, ms = cloudy()
    lags = Parallax.fit([chip_of(truth.mean(axis=0), ms)]).lags
    assert list(lags) == [0, 1, 2]
    assert np.array([lags[1], lags[2]]) == pytest.approx(np.array(LAGS[1:3]), abs=0.3)


def test_clouds_get_no_rims_and_the_ground_stays_sharp(tmp_path):
    scene, (truth, ms) = PanScene(tmp_path, 320), cloudy()
    clear = read(workflows.pansharpen(scene.pan, scene.ms, scene.out))
    pan = scene.other_pan(truth.mean(axis=0))
    error = read(workflows.pansharpen(pan, scene.other_ms(ms), scene.out)) - truth
    given = ndimage.zoom(ms, (1, 4, 4), grid_mode=True, mode="reflect") - truth

    def rims(image):
        return (image - ndimage.gaussian_filter(image, (0, 4, 4)))[1:3, 16:-16, 220:-16].std()

    assert rims(error) < 0.5 * rims(given)
    assert error[..., :90].std() < 1.25 * (clear - TRUTH)[..., :90].std()


@pytest.mark.parametrize("flaw", ["nearest", "cloud"])
def test_tiles_and_gaps_change_nothing_else(tmp_path, flaw):
    scene = PanScene(tmp_path, 320)
    truth, ms = cloudy() if flaw == "cloud" else (TRUTH, delivered(FORMS[flaw]))
    ms[:, 30:36, 50:60] = -9999
    files = scene.other_pan(truth.mean(axis=0)), scene.other_ms(ms, nodata=-9999), scene.out
    whole, tiled = (
        read(workflows.dccnp(*files, model="fast", tiling=Tiling(side, 1))) for side in (512, 112)
    )
    assert np.isnan(whole).mean() == pytest.approx(60 / 80**2, rel=0.2)
    np.testing.assert_allclose(tiled, whole, atol=1e-3 * np.ptp(truth))
