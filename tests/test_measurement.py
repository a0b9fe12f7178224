"""The estimators of shift, blur and disagreement, by the values that they return."""

import numpy as np
import pytest
from scipy import ndimage
from support import ground, reduce

from bandfusion.algorithms.core.grid import Geometry
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Chip, Pair
from bandfusion.algorithms.core.progress import Progress
from bandfusion.algorithms.measurement.consensus import disagreements
from bandfusion.algorithms.measurement.measurement import measure_pair
from bandfusion.algorithms.measurement.registration import register

TRUTH = ground(256)
PAN = TRUTH.mean(axis=0)


def chip_of(fine, coarse, ratio=4):
    return Chip(Image.of(fine), Image.of(coarse), Geometry((ratio, ratio)))


@pytest.mark.parametrize(
    ("ratio", "shift", "sigma"), [(4, (0.7, -1.3), 0.35), (4, (-2, 1.5), 0.8), (2, (1.5, 0), 0.5)]
)
def test_registration_returns_the_shift_and_the_blur(ratio, shift, sigma):
    found = register([chip_of(PAN, reduce(TRUTH, ratio, shift, sigma), ratio)], Progress())
    assert found.shift == pytest.approx(shift, abs=0.03)
    assert found.sigma == pytest.approx(sigma, abs=0.02)
    assert found.explained > 0.95


def test_registration_keeps_the_blur_within_its_bounds():
    found = register([chip_of(PAN, reduce(TRUTH, 4, (2, 1), 1.0))], Progress(), (0.25, 0.7))
    assert found.sigma == pytest.approx(0.7) and found.shift == pytest.approx((2, 1), abs=0.1)


def test_registration_of_unrelated_images_finds_nothing():
    assert register([chip_of(PAN, reduce(ground(256, seed=7)))], Progress()) is None


def with_cloud(image):
    cloud = np.zeros(image.shape, "f")
    cloud[80:112, 160:192] = 8000
    return image + ndimage.gaussian_filter(cloud, 1.5)


def test_consensus_marks_the_edge_of_a_cloud_in_one_image_and_nothing_else():
    assert not disagreements([chip_of(PAN, reduce(TRUTH))], Progress())[0].any()
    (marks,) = disagreements([chip_of(with_cloud(PAN), reduce(TRUTH))], Progress())
    assert marks[20:28, 40].all() and marks[20, 40:48].all()
    marks[12:36, 32:56] = False
    assert not marks.any()


def test_a_measurement_leaves_the_cloud_out_of_its_inliers_and_its_blur():
    chip = chip_of(with_cloud(PAN), reduce(TRUTH, sigma=0.6))
    found, sample = measure_pair(Pair(chip.fine, chip.coarse, chip.geometry), Progress())
    assert found.blur.sigma == pytest.approx(0.6, abs=0.02)
    assert 0.02 < sample.disagreement < 0.12
    assert sample.chips[0].trusted.all()
    assert sample.inliers[0].trusted.mean() == pytest.approx(1 - sample.disagreement)
