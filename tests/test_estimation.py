"""The statistics that measuring and the methods share, by the values that they return."""

import numpy as np
import pytest
from scipy import ndimage
from support import ground, reduce

from bandfusion.algorithms.core.extremes import nearby
from bandfusion.algorithms.core.grid import Geometry
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Chip, trusted_count
from bandfusion.algorithms.estimation.denoising import Denoiser
from bandfusion.algorithms.estimation.kernels import Kernels
from bandfusion.algorithms.estimation.noise import junk_bands, white_noise
from bandfusion.algorithms.estimation.ridge import (
    best_share,
    canonical_pair,
    folds_of,
    validated_ridge,
)
from bandfusion.algorithms.estimation.sampling import thinned
from bandfusion.algorithms.estimation.spectra import GRID, sampled_power
from bandfusion.algorithms.estimation.subspace import Subspace
from bandfusion.algorithms.estimation.wiener import HighPass, Wiener
from bandfusion.algorithms.estimation.windowed import windowed_ridge
from bandfusion.algorithms.measurement.response import Response, band_windows
from bandfusion.algorithms.methods.estimator.prediction import Prediction
from bandfusion.algorithms.workflows import Progress


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def texture(shape, sigma, seed=0):
    """Smooth noise with a deviation of 1."""
    field = np.random.default_rng(seed).normal(size=shape)
    field = ndimage.gaussian_filter(field, (0, sigma, sigma))
    return (field / field.std()).astype("f")


def predicted(fine, truth):
    kernels = Kernels.among(fine.reshape(len(fine), -1), np.ones(len(fine)), 0)
    prediction = Prediction.fit([chip_of(fine, truth)], kernels, Progress())
    found = np.tensordot(prediction.slopes, prediction.guides(fine), 1) + prediction.bent(fine)
    return found + (truth - found).mean(axis=(1, 2), keepdims=True)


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
    denoiser = Denoiser.fit([image], white_noise([image.data], [image.valid]))
    np.testing.assert_allclose(denoiser.noise, 12 * gains, rtol=0.1)
    assert rms(denoiser(image.data) - clean) < 0.65 * rms(noise)


def test_grain_that_the_bands_share_is_no_noise():
    shared = 30 * texture((1, 96, 96), 0) + texture((4, 96, 96), 0, seed=1)
    assert white_noise([shared], [np.ones((96, 96), bool)]) == pytest.approx(1, abs=0.2)


def test_a_clean_image_shows_no_noise():
    assert white_noise([ground(96, 1)], [np.ones((96, 96), bool)])[0] < 0.1


def test_validated_ridge_keeps_a_real_relation_and_drops_a_chance_one():
    random = np.random.default_rng(0)
    inputs, weights = random.normal(size=(20, 600)), random.normal(size=20)
    targets = np.stack([weights @ inputs, np.zeros(600)]) + random.normal(0, 0.3, (2, 600))
    found = validated_ridge(inputs, targets, np.arange(600) % 4)
    np.testing.assert_allclose(found[0], weights, atol=0.05)
    assert np.abs(found[1]).max() < 0.01


@pytest.mark.parametrize("lean", [0, 0.5, -1])
def test_folds_run_along_stripes(lean):
    rows, cols = np.indices((40, 40))
    stripe = np.round(cols + lean * rows).astype(int)
    folds = folds_of(np.random.default_rng(0).normal(size=120)[stripe][None])
    assert len(np.unique(folds)) == 4
    assert np.mean([np.ptp(folds[stripe == one]) == 0 for one in np.unique(stripe)]) > 0.8


def test_kernel_ridge_recovers_a_linear_map():
    fine, matrix = 50 * texture((3, 96, 96), 2), np.array([[1, -2, 0.5], [0, 1, 3]])
    truth = np.tensordot(matrix, fine, 1) + 7
    assert rms(predicted(fine, truth) - truth) < 0.01 * truth.std()


def test_kernel_ridge_goes_part_way_from_a_line_to_a_curve(monkeypatch):
    # The feedback takes the guide for a mix of the bands, which this one is not.
    monkeypatch.setattr(f"{Prediction.__module__}._feedback", lambda response, *_: 0 * response.T)
    fine = 50 * texture((2, 128, 128), 2)
    truth = 100 * np.tanh(fine[:1] / 40) + np.abs(fine[1:])
    line = np.linalg.lstsq(np.c_[fine.reshape(2, -1).T, np.ones(128**2)], truth.ravel(), rcond=None)
    error = rms(predicted(fine, truth) - truth) / np.sqrt(line[1][0] / 128**2)
    assert error == pytest.approx(0.6, abs=0.1)


def test_windowed_ridge_solves_each_pixels_equations():
    inputs, targets = texture((3, 24, 24), 0.7), texture((2, 24, 24), 0.7, seed=1)
    weights = np.exp(-0.5 * np.square(np.indices((24, 24)) - 12).sum(axis=0) / 1.5**2).ravel()
    x, y = (image.reshape(len(image), -1) for image in (inputs, targets))
    weighted = x * weights / weights.sum()
    wanted = np.linalg.solve(weighted @ x.T + 0.1 * np.eye(3), weighted @ y.T)
    assert windowed_ridge(inputs, targets, 0.1, 1.5)[..., 12, 12] == pytest.approx(wanted, abs=2e-3)


def test_the_wiener_filter_follows_the_ratio_from_place_to_place():
    power = sampled_power(GRID, 0.49, 2.4)
    wiener, image = Wiener.design(power, np.ones_like(power)), texture((1, 64, 64), 0)
    found = wiener.noise_in(image, np.where(np.arange(64) < 32, 0, 1e4).astype("f"))
    assert rms((image - found)[..., :28]) < 0.25 and rms(found[..., 36:]) < 0.02


def test_a_high_pass_has_the_response_that_it_was_given():
    wave = np.cos(np.pi * 0.5 * (np.arange(64) + 0.5)).astype("f") * np.ones((64, 1), "f")
    passed = HighPass.nearest(1 - np.exp(-3 * np.hypot(*GRID) ** 2))(wave)
    assert passed[20:40, 20:40] == pytest.approx((1 - np.exp(-0.75)) * wave[20:40, 20:40], abs=0.02)


def test_the_canonical_pair_finds_what_two_sets_share():
    shared, *others = np.random.default_rng(0).normal(size=(3, 5000))
    first, second = np.stack([shared + others[0], others[0]]), np.stack([others[1], 50 * shared])
    mixes = canonical_pair(first, second)
    assert np.corrcoef(mixes[0] @ first, mixes[1] @ second)[0, 1] > 0.99


def test_the_best_share_moves_from_the_usual_one_as_evidence_grows():
    energy = np.array([0.0, 1, 1000])
    assert best_share(0.2 * energy, energy, np.ones(3), 1) == pytest.approx([1, 0.6, 0.2], abs=1e-3)


def test_a_large_sample_is_thinned_to_its_detailed_ground():
    fine = np.full((1, 320, 320), 100, "f")
    fine[:, 220:300, 20:100] += 50 * texture((1, 80, 80), 3)
    chips = [chip_of(fine, fine)] * 12
    pieces = thinned(chips, 15_600)
    assert len(pieces) == 12 and trusted_count(pieces) == pytest.approx(15_600, rel=0.1)
    assert np.ptp(pieces[0].fine.data) == np.ptp(fine)
    piece = pieces[0]
    np.testing.assert_allclose(
        piece.resampler.down(piece.fine.data)[:, 3:-3, 3:-3],
        piece.coarse.data[:, 3:-3, 3:-3],
        atol=0.5,  # a hundredth of the texture
    )
    assert thinned(chips[:2], 15_600) == chips[:2]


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
