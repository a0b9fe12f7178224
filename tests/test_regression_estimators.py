"""The estimators of `regression`, by the values that they return."""

import numpy as np
import pytest
from scipy import ndimage
from support import ground, reduce

from bandfusion.algorithms.core.extremes import nearby
from bandfusion.algorithms.core.grid import Geometry
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Chip, trusted_count
from bandfusion.algorithms.measurement.band_noise import junk_bands
from bandfusion.algorithms.measurement.response import Response, band_windows
from bandfusion.algorithms.methods.regression.denoising import Denoiser
from bandfusion.algorithms.methods.regression.estimate import Estimate
from bandfusion.algorithms.methods.regression.kernel_ridge import KernelRidge
from bandfusion.algorithms.methods.regression.kriging import Kriging
from bandfusion.algorithms.methods.regression.local import LocalRegression
from bandfusion.algorithms.methods.regression.preparation import Prepared
from bandfusion.algorithms.methods.regression.ridge import folds_of, validated_ridge
from bandfusion.algorithms.methods.regression.sampling import thinned
from bandfusion.algorithms.methods.regression.subspace import Subspace
from bandfusion.algorithms.workflows import Progress


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def texture(shape, sigma, seed=0):
    """Smooth noise with a deviation of 1."""
    field = np.random.default_rng(seed).normal(size=shape)
    field = ndimage.gaussian_filter(field, (0, sigma, sigma))
    return (field / field.std()).astype("f")


def denoiser_of(image, gains):
    every = np.ones(len(gains), bool)
    return Denoiser.fit([image], Response(np.eye(4), gains, 0 * gains, every, every), every)


def chip_of(fine, truth):
    return Chip(Image.of(fine), Image.of(reduce(truth)), Geometry((4, 4)))


@pytest.mark.parametrize("size", [1, 3, 7])
def test_the_subspace_has_the_true_size_and_each_bands_noise(size):
    random = np.random.default_rng(size)
    noise = random.uniform(1, 4, 60)
    clean = 500 + random.normal(0, 30, (60, size)) @ random.normal(size=(size, 2000))
    pixels = clean + noise[:, None] * random.normal(size=clean.shape)
    subspace = Subspace.fit(pixels)
    assert subspace.size == size
    np.testing.assert_allclose(subspace.noise, noise, rtol=0.15)
    cleaned = subspace.decode(subspace.encode(pixels[..., None]))[..., 0]
    assert rms((cleaned - clean) / noise[:, None]) == pytest.approx(np.sqrt(size / 60), rel=0.15)


def test_the_denoiser_measures_the_noise_and_removes_most_of_it():
    gains = np.array([1, 2, 0.5, 1])
    clean = ground(96) * gains[:, None, None]
    noise = np.random.default_rng(0).normal(0, 12, clean.shape) * gains[:, None, None]
    image = Image.of(clean + noise)
    denoiser = denoiser_of(image, gains)
    np.testing.assert_allclose(denoiser.noise, 12 * gains, rtol=0.1)
    assert rms(denoiser(image.data) - clean) < 0.65 * rms(noise)


def test_the_denoiser_leaves_a_clean_image_alone():
    image = Image.of(ground(96))
    assert (denoiser_of(image, np.ones(4))(image.data) == image.data).all()


def test_validated_ridge_keeps_a_real_relation_and_drops_a_chance_one():
    random = np.random.default_rng(0)
    inputs, weights = random.normal(size=(20, 600)), random.normal(size=20)
    targets = np.stack([weights @ inputs, np.zeros(600)]) + random.normal(0, 0.3, (2, 600))
    found = validated_ridge(inputs, targets, np.arange(600) % 4)
    np.testing.assert_allclose(found.weights[0], 0.4 * weights, atol=0.05)  # the share carried over
    assert np.abs(found.weights[1]).max() < 0.01 and found.explained > 0.95


@pytest.mark.parametrize("lean", [0, 0.5, -1])
def test_folds_run_along_stripes(lean):
    rows, cols = np.indices((40, 40))
    stripe = np.round(cols + lean * rows).astype(int)
    image = Image.of(np.random.default_rng(0).normal(size=120)[stripe])
    folds = folds_of(Chip(image, image, Geometry((1, 1)))).reshape(40, 40)
    assert len(np.unique(folds)) == 4
    assert np.mean([np.ptp(folds[stripe == one]) == 0 for one in np.unique(stripe)]) > 0.8


def test_kernel_ridge_recovers_a_linear_map():
    fine, matrix = 50 * texture((3, 96, 96), 2), np.array([[1, -2, 0.5], [0, 1, 3]])
    truth = np.tensordot(matrix, fine, 1) + 7
    ridge = KernelRidge.fit([chip_of(fine, truth)], np.ones(3), 0, Progress())
    assert rms(ridge(ridge.guides(fine)) - truth) < 0.01 * truth.std()


def test_kernel_ridge_goes_part_way_from_a_line_to_a_curve():
    fine = 50 * texture((2, 128, 128), 2)
    truth = 100 * np.tanh(fine[:1] / 40) + np.abs(fine[1:])
    ridge = KernelRidge.fit([chip_of(fine, truth)], np.ones(2), 0, Progress())
    line = np.linalg.lstsq(np.c_[fine.reshape(2, -1).T, np.ones(128**2)], truth.ravel(), rcond=None)
    error = rms(ridge(ridge.guides(fine)) - truth) / np.sqrt(line[1][0] / 128**2)
    assert error == pytest.approx(0.6, abs=0.1)


def test_local_regression_finds_a_slope_that_changes_sign():
    guides = 50 * texture((1, 128, 128), 1.5)
    truth = guides * np.where(np.arange(128) < 64, 1, -1).astype("f")
    chip = chip_of(guides, truth)
    estimate = Estimate(Prepared(chip, chip, np.zeros((32, 32))), guides, 0 * truth)
    added = LocalRegression.fit([estimate])(estimate)
    detail = guides - chip.resampler.up(chip.resampler.down(guides))
    for side, sign in ((np.s_[..., :48], 1), (np.s_[..., 80:], -1)):
        assert 0.4 < sign * np.vdot(added[side], detail[side]) / np.sum(detail[side] ** 2) <= 1


def test_kriging_keeps_ground_and_removes_noise():
    clean = np.concatenate([3 * texture((1, 48, 48), 2), np.zeros((1, 48, 48), "f")])
    noisy = clean + np.random.default_rng(1).normal(size=clean.shape).astype("f")
    filtered, noise = Kriging.fit([noisy], 0.49)(noisy)
    np.testing.assert_allclose(filtered + noise, noisy, atol=1e-4)
    assert rms(filtered[0] - clean[0]) < 0.65 and rms(filtered[1]) < 0.1


def test_a_large_sample_is_thinned_to_its_detailed_ground():
    fine = np.full((1, 320, 320), 100, "f")
    fine[:, 220:300, 20:100] += 50 * texture((1, 80, 80), 3)
    chips = [chip_of(fine, fine)] * 12
    pieces = thinned(chips)
    assert len(pieces) == 12 and trusted_count(pieces) == pytest.approx(15_600, rel=0.1)
    assert np.ptp(pieces[0].fine.data) == np.ptp(fine)
    piece = pieces[0]
    np.testing.assert_allclose(
        piece.resampler.down(piece.fine.data)[:, 3:-3, 3:-3],
        piece.coarse.data[:, 3:-3, 3:-3],
        atol=0.5,  # a hundredth of the texture
    )
    assert thinned(chips[:2]) == chips[:2]


@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (3, 17, 6)])
def test_nearby_extremes_are_scipys(shape):
    data = np.random.default_rng(0).normal(size=shape)
    assert (
        nearby(np.minimum, data, 2) == ndimage.minimum_filter(data, (1, 5, 5)[-data.ndim :])
    ).all()


def test_junk_bands_are_found_and_dark_or_flat_ones_are_not():
    random = np.random.default_rng(0)
    pixels = 1000 + random.normal(0, 100, (60, 3)) @ random.normal(size=(3, 900))
    pixels[10] = 3  # dark
    pixels[20] = 4000 + random.normal(0, 80, 900)  # flat, and noisier than the rest
    pixels += random.normal(0, 5, pixels.shape)
    pixels[30:34] = 15000 * (random.random(900) > 0.7)  # saturated together
    assert np.flatnonzero(junk_bands(pixels)).tolist() == [30, 31, 32, 33]


def test_the_response_is_estimated_and_an_unrelated_band_is_found():
    random = np.random.default_rng(0)
    wavelengths = np.linspace(400, 900, 40)
    hsi = ndimage.gaussian_filter1d(random.normal(size=(40, 3000)), 1, axis=0)
    windows = band_windows([500, 800], [80, 120], wavelengths)
    windows /= windows.sum(axis=1, keepdims=True)
    response = Response.fit(hsi, np.vstack([3 * windows @ hsi, random.normal(size=3000)]))
    np.testing.assert_allclose(response.matrix[:2] @ wavelengths, [500, 800], atol=3)
    np.testing.assert_allclose(response.gain, [3, 3, 0], atol=0.05)
