"""The classical start: its estimators by value, and each stage by what it buys."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import fft, ndimage
from support import PanScene, ergas, ground, read, reduce, refusal

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.degradation import simulate
from bandfusion.algorithms.core.delivery import FORMS, Delivery
from bandfusion.algorithms.core.grid import Geometry
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Chip
from bandfusion.algorithms.methods.classical import injection, restoration
from bandfusion.algorithms.methods.classical.band_matching import BandMatching
from bandfusion.algorithms.methods.classical.haze import Haze
from bandfusion.algorithms.methods.classical.start import Start
from bandfusion.algorithms.methods.classical.transfer import Transfer
from bandfusion.algorithms.quality.artefacts import artefacts

SIGMA = 0.494
TRUTH = ground(256)
PAN = TRUTH.mean(axis=0)


def chip_of(ms, pan=PAN, sigma=SIGMA):
    return Chip(Image.of(pan), Image.of(ms), Geometry((4, 4), sigma=sigma))


def delivered(delivery, truth=TRUTH):
    return simulate(Image.of(truth.mean(axis=0)), Image.of(truth), Geometry((4, 4)), delivery).chip


def sharpened(chip):
    return Start.fit([chip]).layers(chip).inject(chip.whole)[0]


def transfer_of(chip):
    return Transfer.fit([np.concatenate(chip.level())], [chip.trusted], chip.geometry.sigma)


def noise(shape, deviation, seed=0):
    return np.random.default_rng(seed).normal(0, deviation, shape).astype("f")


def test_the_transfer_of_an_exact_pair_is_flat():
    transfer = transfer_of(chip_of(reduce(TRUTH)))
    assert transfer.gain(np.linspace(0, 1, 5)) == pytest.approx(1, abs=0.02)
    assert transfer.blur == pytest.approx(SIGMA, abs=0.01) and transfer.roughness < 0.01
    assert transfer.weights.sum() == pytest.approx(1, abs=0.05)


def test_the_transfer_finds_a_vendors_sharpening():
    ms = reduce(TRUTH)
    ms += 0.8 * (ms - ndimage.gaussian_filter(ms, (0, 0.9, 0.9)))
    frequency = np.array([0.2, 0.4, 0.6, 0.8])
    expected = 1 + 0.8 * (1 - np.exp(-0.5 * (np.pi * 0.9 * frequency) ** 2))
    assert transfer_of(chip_of(ms)).gain(frequency) == pytest.approx(expected, rel=0.08)


def test_the_transfer_finds_the_noise_at_each_frequency():
    ms = reduce(TRUTH[:1])
    spectrum = fft.dctn(ms[0], norm="ortho") ** 2
    frequency = np.hypot(*np.indices((64, 64))) / 64
    transfer = transfer_of(chip_of(ms + noise(ms.shape, 12), TRUTH[0]))
    for ring in (0.69, 0.94):
        expected = 12**2 / spectrum[np.abs(frequency - ring) < 0.0625].mean()
        assert transfer.error(np.array(ring)) == pytest.approx(expected, rel=0.3)


def test_gaps_do_not_pass_for_errors():
    ms, pan = reduce(TRUTH), PAN.copy()
    pan[np.add(*np.indices(pan.shape)) < 150] = pan[200:212] = np.nan
    assert transfer_of(chip_of(ms, pan)).roughness < 0.05


def test_an_unrelated_pan_counts_as_rough():
    assert transfer_of(chip_of(reduce(TRUTH), ground(256, 1, seed=3)[0])).roughness > 0.99


def test_a_bands_own_shift_and_blur_are_found_and_taken_out():
    truth = ground(256, 8)
    ms = reduce(truth)
    ms[1], ms[5] = reduce(truth[1:2], shift=(0.4, 0))[0], reduce(truth[5:6], sigma=0.55)[0]
    chip = chip_of(ms, truth.mean(axis=0))
    down, across, blur = BandMatching.fit([np.concatenate(chip.level())], [chip.trusted]).amounts
    assert down[1] - np.median(down) == pytest.approx(-0.1, abs=0.03)
    # Half the variance, and more where the pixel's own Laplacian falls short of the true one.
    assert 1 < (blur[5] - np.median(blur)) / ((SIGMA**2 - 0.55**2) / 2) < 1.7
    assert np.abs(across).max() < 0.01
    exact = sharpened(chip_of(reduce(truth), truth.mean(axis=0)))
    assert ergas(truth[1:2], sharpened(chip)[1:2]) < 1.3 * ergas(truth[1:2], exact[1:2])


def test_colour_is_deblurred():
    """Ground whose bands change while its PAN does not."""
    colour = ndimage.gaussian_filter(noise(PAN.shape, 1500), 4)
    truth = np.stack([PAN + colour, PAN - colour])
    chip = chip_of(reduce(truth))
    enlarged = chip.resampler.lanczos(chip.level()[0] - chip.level()[1]) + PAN
    assert (sharpened(chip) - truth).std() < 0.5 * (enlarged - truth).std()


@pytest.mark.parametrize(("form", "bound"), [("cubic", 1.25), ("nearest", 1.6), ("sharpened", 1.3)])
def test_a_delivered_form_costs_little(form, bound):
    clean = ergas(TRUTH, sharpened(delivered(None)))
    found = ergas(TRUTH, sharpened(delivered(FORMS[form])))
    assert found < bound * clean


def test_gains_follow_the_material():
    """One band follows the PAN's texture on the left, and opposes it on the right."""
    texture = ndimage.gaussian_filter(noise(PAN.shape, 200), 0.8)
    truth = 1000 + np.stack([texture, texture * np.where(np.arange(256) < 128, 1, -1)])
    fused = sharpened(chip_of(reduce(truth), 1000 + texture))
    assert (fused[1] - truth[1]).std() < 0.45 * texture.std()


def test_gains_follow_brightness():
    """Shading multiplies the light, also where it is too fine for the MS to show."""
    fields = ndimage.gaussian_filter(ground(64, 3), (0, 0.5, 0.5)).repeat(4, 1).repeat(4, 2)
    fields = ndimage.gaussian_filter(fields, (0, 4, 4)) ** 2 / 800
    truth = fields * (1 + ndimage.gaussian_filter(noise(PAN.shape, 0.6), 1))
    start = Start.fit([chip_of(reduce(truth), truth.mean(axis=0))])
    assert (start.gains.modulation > 0.5 * start.statistics.gains).all()


def test_calm_ground_gets_no_pattern():
    truth = TRUTH.copy()
    truth[:, :, 128:] = truth.mean(axis=(1, 2), keepdims=True)
    chip = delivered(Delivery(stagger=1, noise=0.02), truth)
    found = artefacts(sharpened(chip), chip)
    assert found.invented_texture < 1.3  # plain deblurring nearly doubles this pure noise


def test_denoising_keeps_the_band_means():
    truth = (TRUTH / 300) ** 3 * (1 + noise(TRUTH.shape, 0.2))
    chip = delivered(FORMS["nearest"], truth)
    start = Start.fit([chip])
    deblurred = start.filters(*chip.level())[0][:-1]
    means = start.layers(chip).ms.mean(axis=(1, 2))
    assert means == pytest.approx(deblurred.mean(axis=(1, 2)), rel=2e-4)


def test_the_softness_of_a_pan_is_measured_on_an_exact_pair():
    for variance in (0, 0.15):
        sigma = np.sqrt(SIGMA**2 - variance / 16)
        chip = chip_of(reduce(TRUTH, sigma=sigma), sigma=sigma)
        assert restoration.softness([chip], SIGMA) == pytest.approx(variance, abs=0.01)


def test_a_delivered_pair_gets_the_typical_softness_unless_its_pan_is_noisy():
    chip = delivered(FORMS["nearest"])
    assert restoration.softness([chip], SIGMA) == pytest.approx(0.09, abs=0.01)
    noisy = replace(chip, fine=Image.of(PAN + noise(PAN.shape, 25)))
    assert restoration.softness([noisy], SIGMA) < 0.01


def test_restoration_takes_out_the_variance_that_it_is_given():
    point = np.zeros((9, 9), "f")
    point[4, 4] = 1
    kernel = restoration.restored(chip_of(np.ones((2, 2)), point), 0.2).sharp[0]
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


@pytest.mark.parametrize("method", ["mtf_glp_hpm", "brovey", "fast"])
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


def test_the_haze_is_the_darkest_level():
    ms = np.random.default_rng(0).uniform([[[100]], [[10]], [[-5]]], 1000, (3, 64, 64))
    haze = Haze.fit([chip_of(ms)])
    assert haze.level == pytest.approx([101, 11, -4], abs=1)
    assert haze.depth[:2] == pytest.approx(0.4 * haze.level[:2]) and haze.depth[2] <= 0


def test_dark_values_bend_smoothly_and_keep_their_order():
    chip = chip_of(np.full((1, 64, 64), 500))
    ramp = np.linspace(-50, 300, 256**2, dtype="f").reshape(1, 256, 256)
    eased = ramp.copy()
    Haze(np.float32([100]), np.float32([30])).ease(eased, chip, chip.whole)
    assert (eased == ramp)[ramp >= 100].all() and 70 < eased.min() < 71
    slopes = np.diff(eased.ravel()[::256]) / np.diff(ramp.ravel()[::256])
    assert slopes.min() > 0 and np.abs(np.diff(slopes)).max() < 0.05


def test_a_lake_that_the_sample_missed_stays_dark():
    ms = np.full((1, 64, 64), 500.0)
    ms[:, 20:40, 20:40] = 20
    chip = chip_of(ms)
    fused = chip.resampler.nearest(chip.coarse.data, chip.whole)
    Haze(np.float32([400]), np.float32([30])).ease(fused, chip, chip.whole)
    assert fused[:, 84:156, 84:156] == pytest.approx(20, abs=0.5)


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


def test_deblurring_leaves_calm_ground_no_rougher_than_the_ms():
    colour = ndimage.gaussian_filter(noise(PAN.shape, 1), 3.5)
    truth = TRUTH + TRUTH.std() * colour / colour.std() * np.reshape([1, -1, 1, -1], (4, 1, 1))
    chip = delivered(FORMS["cubic"], truth.astype("f"))
    free = Start.fit([chip])
    before, after = (
        artefacts(start.layers(chip).inject(chip.whole)[0], chip).invented_texture
        for start in (free, injection.restrained(free, [chip]))
    )
    assert before > 1.1 and after == pytest.approx(1, abs=0.05)
    exact = delivered(None, truth.astype("f"))
    assert injection.restrained(Start.fit([exact]), [exact]).restraint < 0.01
