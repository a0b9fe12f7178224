"""The estimator under a PAN: each part by what it buys."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from support import PanScene, ergas, ground, read, reduce, refusal

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.degradation import simulate
from bandfusion.algorithms.core.delivery import FORMS, Delivery
from bandfusion.algorithms.core.grid import Geometry
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Chip, Sample
from bandfusion.algorithms.core.progress import Progress
from bandfusion.algorithms.measurement.sensor import Sensor
from bandfusion.algorithms.methods.estimator import guide
from bandfusion.algorithms.methods.estimator.estimator import Estimator
from bandfusion.algorithms.quality.artefacts import artefacts

SIGMA = 0.494
TRUTH = ground(256)
PAN = TRUTH.mean(axis=0)


def chip_of(ms, pan=PAN, sigma=SIGMA):
    return Chip(Image.of(pan), Image.of(ms), Geometry((4, 4), sigma=sigma))


def delivered(delivery, truth=TRUTH):
    return simulate(Image.of(truth.mean(axis=0)), Image.of(truth), Geometry((4, 4)), delivery).chip


def fitted(chip):
    return Estimator.fit([chip], Sensor.measure(Sample.of([chip])))


def sharpened(chip):
    return fitted(chip)(chip, chip.whole, Progress())


def softness_of(chip):
    return guide.softness([chip], Sensor.measure(Sample.of([chip])), SIGMA)


def noise(shape, deviation, seed=0):
    return np.random.default_rng(seed).normal(0, deviation, shape).astype("f")


def test_colour_is_deblurred():
    """Ground whose bands change while its PAN does not."""
    colour = ndimage.gaussian_filter(noise(PAN.shape, 1500), 4)
    truth = np.stack([PAN + colour, PAN - colour])
    chip = chip_of(reduce(truth))
    enlarged = chip.resampler.lanczos(chip.level()[0] - chip.level()[1]) + PAN
    assert (sharpened(chip) - truth).std() < 0.5 * (enlarged - truth).std()


@pytest.mark.parametrize(("form", "bound"), [("cubic", 1.25), ("nearest", 1.6), ("sharpened", 1.3)])
def test_a_delivered_form_costs_little(form, bound, assert_under):
    clean = ergas(TRUTH, sharpened(delivered(None)))
    found = ergas(TRUTH, sharpened(delivered(FORMS[form])))
    assert_under(found / clean, bound)


def test_gains_follow_the_material():
    """One band follows the PAN's texture on the left, and opposes it on the right."""
    texture = ndimage.gaussian_filter(noise(PAN.shape, 200), 0.8)
    truth = 1000 + np.stack([texture, texture * np.where(np.arange(256) < 128, 1, -1)])
    fused = sharpened(chip_of(reduce(truth), 1000 + texture))
    assert (fused[1] - truth[1]).std() < 0.45 * texture.std()


def test_gains_follow_brightness(assert_under):
    """Shading multiplies the light, also where it is too fine for the MS to show."""
    fields = ndimage.gaussian_filter(ground(64, 3), (0, 0.5, 0.5)).repeat(4, 1).repeat(4, 2)
    fields = ndimage.gaussian_filter(fields, (0, 4, 4)) ** 2 / 800
    truth = fields * (1 + ndimage.gaussian_filter(noise(PAN.shape, 0.6), 1))
    shading = fitted(chip_of(reduce(truth), truth.mean(axis=0))).local.shading
    assert_under(1 - shading.strength.min(), 0.5)


def test_calm_ground_gets_no_pattern():
    truth = TRUTH.copy()
    truth[:, :, 128:] = truth.mean(axis=(1, 2), keepdims=True)
    chip = delivered(Delivery(stagger=1, noise=0.02), truth)
    found = artefacts(sharpened(chip), chip)
    assert found.invented_texture < 1.3  # plain deblurring nearly doubles this pure noise


def test_denoising_keeps_the_band_means():
    truth = (TRUTH / 300) ** 3 * (1 + noise(TRUTH.shape, 0.2))
    chip = delivered(FORMS["nearest"], truth)
    estimate = fitted(chip).estimate(chip)
    means = estimate.subspace.decode(estimate.base).mean(axis=(1, 2))
    assert means == pytest.approx(chip.coarse.data.mean(axis=(1, 2)), rel=2e-3)


def test_the_softness_of_a_pan_is_measured_on_an_exact_pair():
    for variance in (0, 0.15):
        sigma = np.sqrt(SIGMA**2 - variance / 16)
        chip = chip_of(reduce(TRUTH, sigma=sigma), sigma=sigma)
        assert softness_of(chip) == pytest.approx(variance, abs=0.01)


def test_a_delivered_pair_gets_the_typical_softness_unless_its_pan_is_noisy():
    chip = delivered(FORMS["nearest"])
    assert softness_of(chip) == pytest.approx(0.09, abs=0.01)
    noisy = replace(chip, fine=Image.of(PAN + noise(PAN.shape, 25)))
    assert softness_of(noisy) < 0.01


def test_restoration_takes_out_the_variance_that_it_is_given():
    point = np.zeros((9, 9), "f")
    point[4, 4] = 1
    kernel = guide.Cleaning(softness=0.2)(chip_of(np.ones((2, 2)), point)).sharp[0]
    assert kernel.sum() == pytest.approx(1, abs=1e-6)
    assert kernel.sum(axis=0) @ (np.arange(9) - 4) ** 2 == pytest.approx(-0.2, abs=1e-6)


def test_a_soft_pan_is_restored(tmp_path):
    scene = PanScene(tmp_path)
    pan = scene.other_pan(ndimage.gaussian_filter(scene.pan_values, 0.5))
    natural, default = (
        ergas(scene.truth, read(workflows.pansharpen(pan, scene.ms, scene.out, **settings)))
        for settings in ({"sharpness": 0}, {})
    )
    assert default < 0.95 * natural


@pytest.mark.parametrize("method", ["linear", "fast"])
def test_sharpness_adds_fine_detail_and_keeps_the_colours(pair, method):
    tool, keyword = (
        (workflows.dccnp, "model") if method == "fast" else (workflows.pansharpen, "method")
    )
    natural, crisp = (
        read(tool(pair.pan, pair.ms, pair.out, sharpness=sharpness, **{keyword: method}))
        for sharpness in (0, 1)
    )
    assert np.diff(crisp).std() > 1.1 * np.diff(natural).std()
    assert crisp.mean(axis=(1, 2)) == pytest.approx(natural.mean(axis=(1, 2)), rel=0.002)
    refusal(lambda: tool(pair.pan, pair.ms, pair.out, sharpness=2), "`sharpness`")


def test_shadows_beside_bright_roofs_are_not_crushed(tmp_path):
    scene = PanScene(tmp_path)
    truth = 40 + np.maximum(scene.truth - 650, 0) * 8
    chip = delivered(FORMS["sharpened"], truth.astype("f"))
    ms = np.maximum(chip.coarse.data, 38)
    pan = truth.mean(axis=0)
    pan += 0.8 * (pan - ndimage.gaussian_filter(pan, 1))
    fused = read(workflows.pansharpen(scene.other_pan(pan), scene.other_ms(ms), scene.out))
    assert fused.min() > 19


def test_the_artefact_measures_by_value():
    chip = chip_of(reduce(TRUTH))
    enlarged = chip.resampler.cubic(chip.coarse.data)
    plain = artefacts(enlarged, chip)
    assert (plain.invented_texture, plain.crushed_share) == (1, 0) and not plain.are_visible
    assert artefacts(2 * enlarged + PAN, chip).invented_texture == pytest.approx(2, rel=1e-3)
    enlarged[2, 100:110, 100:150] = 0
    assert artefacts(enlarged, chip).crushed_share == pytest.approx(500 / 224**2)
    assert (
        artefacts(enlarged[:, :32, :32], chip_of(reduce(TRUTH)[:, :8, :8], PAN[:32, :32])) is None
    )


def test_a_sharp_sensor_is_not_taken_for_a_soft_pan():
    assert softness_of(chip_of(reduce(TRUTH, sigma=0.38), sigma=0.38)) < 0.01


def test_a_noisy_pan_is_denoised():
    pan = PAN + noise(PAN.shape, PAN.mean() / 25)
    chip = Chip(Image.of(pan), Image.of(reduce(TRUTH, 2)), Geometry((2, 2)))
    cubic = chip.resampler.cubic(chip.coarse.data)
    fused = sharpened(chip)
    assert ergas(TRUTH, fused) < 0.6 * ergas(TRUTH, cubic)
    assert (fused.mean(axis=0) - PAN).std() < 0.6 * (pan - PAN).std()


def test_noise_in_the_ms_is_filtered_out():
    added = noise((4, 64, 64), 20)
    chip = chip_of(reduce(TRUTH) + added)
    left = sharpened(chip) - sharpened(chip_of(reduce(TRUTH)))
    assert left.std() < 0.6 * chip.resampler.up(added).std()


def test_a_wide_blur_of_a_resampled_image_is_undone_with_caution():
    def regularisation(delivery):
        geometry = Geometry((4, 4), sigma=0.75)
        chip = simulate(Image.of(PAN), Image.of(TRUTH), geometry, delivery).chip
        return Sensor.measure(Sample.of([chip])).reconciled(chip).geometry.regularisation

    assert regularisation(None) < 0.005 and 0.05 < regularisation(FORMS["cubic"]) < 0.15
