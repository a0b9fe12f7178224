"""No scene comes out worse for being sharpened: a slice of the population, and real hard cases."""

import numpy as np
import pytest
import small_method
from scipy import ndimage
from support import Log, grid, ground, read, reduce, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.grid import Geometry
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Chip, Pair
from bandfusion.algorithms.measurement.measurement import measure_pair
from bandfusion.algorithms.methods.registry import METHODS
from benchmarks.population import judging, native
from benchmarks.population.cases import Case, draw
from benchmarks.population.imagery import QUIET, pixels
from benchmarks.population.yardsticks import cubic, textbook_glp
from benchmarks.thermal import drift, sharpened, thermal_cases


def case_of(guide, truth, ratio=4, sigma=0.494):
    coarse = reduce(truth, ratio, sigma=sigma)
    return Case(
        Chip(Image.of(guide), Image.of(coarse), Geometry((ratio, ratio), sigma=sigma)), truth
    )


def test_a_slice_of_the_population_beats_cubic_and_glp(data):
    outcomes = [judging.judge(seed) for seed in range(0, judging.CASES, 21)]
    assert [one for one in outcomes if one.badness > 1] == []
    assert np.exp(np.mean([np.log(one.over_better) for one in outcomes])) < 0.8


def test_a_seed_repeats_its_case(data):
    first, second = draw(7), draw(7)
    assert first.about == second.about and (first.chip.coarse.data == second.chip.coarse.data).all()


@pytest.mark.parametrize("band", range(4))
def test_a_left_out_band_is_as_sharp_as_by_glp(data, tmp_path, band):
    case = native.left_out_case(data / "sentinel2/train/terramesh_denmark", band)
    assert case.error(case.sharpened(tmp_path, QUIET)) < 1.05 * case.error(textbook_glp(case.chip))


def test_planted_squares_keep_their_colour(data, tmp_path):
    chip = native.real_chip(data / "pan/train/quickbird_msdcnn_sample", 96)
    other, added = native.planted(chip)
    results = (Case(one, added).sharpened(tmp_path, QUIET) for one in (chip, other))
    assert native.share_kept(*results, added) >= 0.8


def test_a_soft_coarse_image_gets_all_of_a_colour_guides_detail(tmp_path):
    truth = ground(288, 3)
    case = case_of(truth, truth, 12, 0.68)
    case.chip.coarse.data[:] += np.random.default_rng(0).normal(0, 10, (3, 24, 24))
    assert case.error(case.sharpened(tmp_path, QUIET)) < 1.05 * case.error(textbook_glp(case.chip))


def test_a_speckled_radar_guide_does_no_harm_and_is_warned_of(tmp_path, assert_under):
    truth, log = ground(256), Log()
    speckle = np.random.default_rng(0).gamma(4, 1 / 4, (256, 256))
    case = case_of(truth.mean(axis=0) ** 2 * speckle, truth)
    error = case.error(case.sharpened(tmp_path, log.progress))
    assert log.warned("mostly noise or speckle")
    assert_under(error / case.error(cubic(case.chip)) - 1, 0.02)


def test_images_that_are_alike_only_at_broad_scales_are_fused_with_a_warning(tmp_path):
    shared, log = ndimage.gaussian_filter(ground(256, 1, seed=5), (0, 10, 10)), Log()
    guide, truth = (3 * shared + ground(256, 1, seed) for seed in (1, 2))
    case = case_of(guide, truth)
    assert case.error(case.sharpened(tmp_path, log.progress)) < 1.02 * case.error(cubic(case.chip))
    assert log.warned("too few features to check that they line up")


def test_real_thermal_bands_beat_cubic_and_keep_their_coarse_pixels(data, tmp_path, assert_under):
    drifts = []
    for case in thermal_cases():
        fused = sharpened(case, tmp_path)
        assert case.error(fused) < case.error(cubic(case.chip)), case.about
        drifts.append(drift(fused, case.chip))
    assert_under(np.max(drifts), 0.05)


def test_a_thermal_band_gets_no_stripes_from_its_guides(data, tmp_path):
    folder = data / "failing/thermal_speckle"
    out = workflows.sharpen(folder / "thermal.tif", tmp_path / "o.tif", guide=folder / "guide.tif")
    fused = read(out)[0]
    added = fused - read(folder / "thermal.tif")[0]
    assert np.corrcoef(added[1:].ravel(), added[:-1].ravel())[0, 1] > 0.4
    assert np.mean(np.abs(added) > 5) < 0.002


@pytest.mark.parametrize("name", ["chico_2018_0", "eureka_2020_3", "riverside_2020_4"])
def test_the_near_infrared_under_its_own_colours_is_not_moved(data, name):
    bands = pixels(data / f"sharp/naip_ca_{name}.tif")
    pair = Pair(Image.of(bands[:3]), Image.of(reduce(bands[3:])), Geometry((4, 4)))
    assert measure_pair(pair, QUIET)[0].displacement.is_zero


def test_a_warning_names_its_bands(tmp_path, monkeypatch):
    monkeypatch.setitem(METHODS, "high_pass", small_method.METHOD)
    truth, log = ground(192, 3).copy(), Log()
    truth[1] = 1500 - truth[0]
    ms = write(tmp_path / "ms.tif", reduce(truth), grid(4), Description=["B5", "B7", "B9"])
    pan = write(tmp_path / "pan.tif", truth[0], grid(1))
    workflows.pansharpen(pan, ms, tmp_path / "o.tif", method="high_pass", progress=log.progress)
    assert log.warned("Band B7: on a reduced sample")
