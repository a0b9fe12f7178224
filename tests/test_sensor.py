"""The model of a pair: blur, transfer, noise and disagreement, by the values that are measured."""

import numpy as np
import pytest
from scipy import fft, ndimage
from support import Log, PanScene, ergas, grid, ground, read, reduce, refusal, write
from test_estimator import PAN, SIGMA, TRUTH, chip_of, delivered, noise, sharpened

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.delivery import Delivery
from bandfusion.algorithms.core.grid import Geometry
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Chip, Sample
from bandfusion.algorithms.measurement.blur import measure_blur
from bandfusion.algorithms.measurement.sensor import Sensor
from bandfusion.algorithms.workflows import FusionOptions, Progress


def transfer_of(chip):
    return Sensor.measure(Sample.of([chip])).transfer


def blur_of(chip):
    return measure_blur([chip], SIGMA, (0.25, 3), Progress())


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
    down, across, blur = Sensor.measure(Sample.of([chip])).matching.amounts
    assert down[1] - np.median(down) == pytest.approx(-0.1, abs=0.03)
    # Half the variance, and more where the pixel's own Laplacian falls short of the true one.
    assert 1 < (blur[5] - np.median(blur)) / ((SIGMA**2 - 0.55**2) / 2) < 1.7
    assert np.abs(across).max() < 0.01
    exact = sharpened(chip_of(reduce(truth), truth.mean(axis=0)))
    assert ergas(truth[1:2], sharpened(chip)[1:2]) < 1.3 * ergas(truth[1:2], exact[1:2])


@pytest.mark.parametrize("sigma", [0.35, 0.55, 0.8])
def test_the_blur_is_measured_through_any_mix_of_the_guides(sigma):
    guides = np.concatenate([ground(256, 1, seed) for seed in range(3)])
    band = guides[:1] - 0.8 * guides[2:]
    found = blur_of(chip_of(reduce(band, sigma=sigma), guides))
    assert found.sigma == pytest.approx(sigma, abs=0.015) and found.sure > 0.99


def test_a_guides_noise_is_not_read_as_blur():
    pan = PAN + noise(PAN.shape, 60)
    chip = Chip(Image.of(pan), Image.of(reduce(TRUTH, 2, sigma=0.45)), Geometry((2, 2)))
    assert blur_of(chip).sigma == pytest.approx(0.45, abs=0.03)


def test_unrelated_images_keep_about_the_nominal_blur():
    found = blur_of(chip_of(reduce(TRUTH, sigma=0.9), ground(256, 1, seed=3)[0]))
    assert found.sure < 0.3 and found.sigma == pytest.approx(SIGMA, rel=0.3)


def test_both_images_noise_is_measured():
    deviations = np.array([4.0, 8, 12, 16])
    ms = reduce(TRUTH) + noise((4, 64, 64), 1) * deviations[:, None, None]
    sensor = Sensor.measure(Sample.of([chip_of(ms, PAN + noise(PAN.shape, 12, 1))]))
    assert sensor.guide_noise == pytest.approx([12], rel=0.1)
    assert sensor.noise[1:] == pytest.approx(deviations[1:], rel=0.25)


def test_resampling_errors_are_measured_and_not_taken_for_ground():
    def errors(delivery):
        chip = delivered(delivery)
        found = Sensor.measure(Sample.of([chip])).error_variance(chip).mean()
        return found, np.var(chip.coarse.data - chip.resampler.down(TRUTH))

    found, true = errors(Delivery(order=0, noise=0))
    assert true / 2 < found < 2 * true
    assert errors(None)[0] < 0.02 * true


def test_a_given_mtf_is_used_in_place_of_the_measured_one(tmp_path):
    scene, log = PanScene(tmp_path), Log()

    def error(mtf):
        options = FusionOptions(mtf=mtf)
        workflows.pansharpen(scene.pan, scene.ms, scene.out, options=options, progress=log.progress)
        return ergas(scene.truth, read(scene.out))

    assert error(0.3) == pytest.approx(error(0), rel=0.02) and error(0.6) > 1.2 * error(0.3)
    assert log.find(r"MTF of 0.60 at Nyquist \(given\)") and not log.warnings
    refusal(lambda: error(1.5), "`mtf`")


def test_a_cube_too_small_to_show_its_blur_asks_for_the_mtf(tmp_path):
    truth = ground(36, 40)
    cube = reduce(truth, sigma=0.7) + noise((40, 9, 9), 3)
    hsi = write(tmp_path / "h.tif", cube, grid(4))
    msi = write(tmp_path / "m.tif", truth.reshape(4, 10, 36, 36).mean(axis=1), grid(1))
    errors = []
    for mtf in (0, 0.09, 0.3):
        log, options = Log(), FusionOptions(mtf=mtf)
        out = workflows.sharpen(
            hsi, tmp_path / "o.tif", guide=msi, options=options, progress=log.progress
        )
        errors.append(ergas(truth, read(out)))
        assert bool(log.warned("give `mtf`")) == (mtf == 0)
    assert errors[1] < 0.7 * errors[2]
