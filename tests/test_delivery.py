"""The model of sensors and vendors, and the tools that offer it."""

import csv

import numpy as np
import pytest
from scipy import ndimage
from support import Log, PanScene, grid, ground, read, reduce, refusal, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.delivery import FORMS, Delivery
from bandfusion.algorithms.core.grid import Geometry
from bandfusion.algorithms.core.settings import DELIVERIES
from bandfusion.algorithms.methods.base import FittedFunction, Method
from bandfusion.algorithms.workflows import comparing, degrading

FLAWLESS = {"blur_spread": 0, "jitter": 0, "band_offset": 0, "noise": 0}
INNER = np.s_[:, 3:-3, 3:-3]


def deliver(truth, **settings):
    shape = tuple(side // 4 for side in truth.shape[1:])
    return Delivery(**{**FLAWLESS, **settings})(truth.astype("f"), Geometry((4, 4)), shape)


def wave(frequency):
    """Across the columns, at a share of the coarse Nyquist frequency."""
    return np.cos(np.pi * frequency * np.arange(256) / 4) * np.ones((1, 256, 1))


def test_a_flawless_sensor_on_the_maps_grid_is_a_gaussian_blur():
    truth = ground()
    np.testing.assert_allclose(deliver(truth, turn=0)[INNER], reduce(truth)[INNER], atol=1)


@pytest.mark.parametrize(
    "settings", [{}, {"order": 1}, {"order": 0}, {"sharpening": 0.5}, {"pitch": 1.2}]
)
def test_the_stated_blur_is_the_one_that_is_made(settings):
    passed = deliver(wave(0.5), **settings)[INNER]
    clean = reduce(wave(0.5), sigma=0)[INNER]
    expected = np.exp(-0.5 * (np.pi / 2 * Delivery(**{**FLAWLESS, **settings}).blur(0.494)) ** 2)
    assert (passed * clean).sum() / (clean * clean).sum() == pytest.approx(expected, abs=0.03)


def test_each_flaw_has_its_stated_size():
    ramp = np.arange(256) / 4 * np.ones((24, 256, 1))
    exact = reduce(ramp)[INNER]
    assert np.abs(deliver(ramp[:2], stagger=1)[INNER] - exact[:2]).max() < 0.02
    assert (deliver(ramp[:1], jitter=0.1)[INNER] - exact[0]).std() == pytest.approx(0.1, rel=0.25)
    offsets = (deliver(ramp, band_offset=0.1)[INNER] - exact).mean(axis=(1, 2))
    assert offsets.std() == pytest.approx(0.1, rel=0.35)
    assert (deliver(ramp[:1], order=0)[INNER] - exact[0]).std() == pytest.approx(12**-0.5, rel=0.05)
    noisy = deliver(np.full((1, 256, 256), 500), noise=0.02, turn=0)
    assert noisy.std() == pytest.approx(10, rel=0.05)


@pytest.mark.parametrize("form", DELIVERIES[1:])
def test_degrade_delivers_each_form(pair, form):
    image = write(pair.folder / "truth.tif", pair.truth, grid(1))
    first, again, other = (
        read(workflows.degrade(image, pair.out, 4, delivery=form, seed=seed)) for seed in (1, 1, 2)
    )
    assert (first == again).all() and (first != other).any() and set(FORMS) < set(DELIVERIES)
    assert 0.02 < (first - pair.ms_values).std() / pair.ms_values.std() < 0.4
    assert first.mean() == pytest.approx(pair.ms_values.mean(), rel=0.005)


def test_a_delivery_has_no_seams(pair, monkeypatch):
    image = write(pair.folder / "truth.tif", pair.truth, grid(1))
    monkeypatch.setitem(FORMS, "nearest", Delivery(order=0, sharpening=1, stagger=1, noise=0))
    whole = read(workflows.degrade(image, pair.out, 4, delivery="nearest"))
    monkeypatch.setattr(degrading, "_PIECE_VALUES", 4 * 70**2)
    pieces = read(workflows.degrade(image, pair.out, 4, delivery="nearest"))
    np.testing.assert_allclose(pieces, whole, atol=0.01)


@pytest.mark.parametrize("blur", ["mtf", "gaussian"])
def test_a_grid_gives_the_ratio(pair, blur):
    expected = read(workflows.degrade(pair.pan, pair.out, 4, blur=blur))
    for ratio in (None, 1, 9):
        found = read(workflows.degrade(pair.pan, pair.out, ratio, grid=pair.ms, blur=blur))
        np.testing.assert_allclose(found, expected, atol=1)
    refusal(lambda: workflows.degrade(pair.pan, pair.out), "`ratio`", "`grid`")


def test_compare_scores_every_form_and_warns_of_a_winners_artefacts(tmp_path, monkeypatch):
    def speckled(chip, window, progress):
        """Sharp, but with a pattern on the full-scale crop alone."""
        ms, pan = chip.level()
        fused = chip.resampler.cubic(ms - pan, window) + window.cut(chip.sharp)
        speckle = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 300, fused.shape), 1)
        return fused + speckle.astype("f") * (chip.fine.shape[0] > 100)

    fitted = FittedFunction(speckled, 4, 50)
    method = Method("speckled", "", lambda *_: fitted, untouched=lambda _: True)
    monkeypatch.setattr(comparing, "METHODS", {"speckled": method})
    scene, log = PanScene(tmp_path, 256), Log()
    table, report = tmp_path / "t.csv", tmp_path / "r.html"
    found = workflows.compare(
        scene.ms, scene.pan, table=table, report=report, progress=log.progress
    )
    forms = found.forms["speckled"]
    assert found.best == "speckled" and forms["clean"] < forms["nearest"]
    assert found.scores["speckled"]["ERGAS"] == pytest.approx(np.mean(list(forms.values())))
    assert found.artefacts["cubic"].invented_texture == 1
    row = next(csv.DictReader(table.read_text().splitlines()))
    assert float(row["invented texture"]) > 1.1 and float(row["seconds a megapixel"]) >= 0
    assert log.warned("speckled scores best") and "Warning: speckled scores" in report.read_text()
