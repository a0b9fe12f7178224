"""The floors that keep dark ground from going black."""

import numpy as np
import pytest
from test_estimator import chip_of, noise

from bandfusion.algorithms.estimation.floors import Floors


def floors(haze, depth):
    return Floors(np.zeros(1), np.array([haze], float), np.array([depth], float))


def test_the_haze_is_the_darkest_level():
    ms = np.random.default_rng(0).uniform([[[100]], [[10]], [[-5]]], 1000, (3, 64, 64))
    chip = chip_of(ms, np.full((256, 256), 500))
    assert Floors.at_zero(np.zeros(3)).with_haze([0, 1, 2], [chip]).haze == pytest.approx(
        [101, 11, -4], abs=1
    )


def test_it_lies_lower_where_the_guide_shows_that_fine_pixels_do():
    broad = np.linspace(400, 600, 256) * np.ones((256, 1))
    ms = broad[None, ::4, ::4]
    smooth, rough = (
        Floors.at_zero(np.zeros(1)).with_haze([0], [chip_of(ms, broad + noise(broad.shape, s))])
        for s in (0, 40)
    )
    assert smooth.haze == pytest.approx(400, abs=3) and 300 < rough.haze[0] < 350


def test_dark_values_bend_smoothly_and_keep_their_order():
    chip = chip_of(np.full((1, 64, 64), 500))
    ramp = np.linspace(-50, 300, 256**2, dtype="f").reshape(1, 256, 256)
    eased = ramp.copy()
    floors(100, 20).lift(eased, chip, chip.whole)
    assert (eased == ramp)[ramp >= 120].all() and 80 < eased.min() < 81
    slopes = np.diff(eased[ramp < 100][::256]) / np.diff(ramp[ramp < 100][::256])
    assert slopes.min() > 0 and np.abs(np.diff(slopes)).max() < 0.1 and slopes[-1] > 0.9


def test_what_raising_adds_is_taken_from_the_pixels_around():
    chip = chip_of(np.full((1, 64, 64), 200))
    fused = 200 + noise((1, 256, 256), 70)
    mean = fused.mean()
    floors(120, 20).lift(fused, chip, chip.whole)
    assert fused.min() >= 100 and fused.mean() == pytest.approx(mean, abs=0.2)


def test_a_lake_that_the_sample_missed_stays_dark():
    ms = np.full((1, 64, 64), 500.0)
    ms[:, 20:40, 20:40] = 20
    chip = chip_of(ms)
    fused = chip.resampler.nearest(chip.coarse.data, chip.whole)
    floors(400, 30).lift(fused, chip, chip.whole)
    assert fused[:, 84:156, 84:156] == pytest.approx(20, abs=0.5)
