"""The Sentinel-2 network: which bands it takes, what it gains, and what must not change it."""

from dataclasses import replace

import numpy as np
import pytest
from support import Log, ergas, grid, ground, read, reduce, spectral_tags, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.grid import Geometry, Window
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Chip, Pair, Sample
from bandfusion.algorithms.core.progress import Progress
from bandfusion.algorithms.core.tiling import Tiling
from bandfusion.algorithms.measurement.blur import measure_blur
from bandfusion.algorithms.measurement.sensor import Sensor
from bandfusion.algorithms.methods.estimator.estimator import Estimator
from bandfusion.algorithms.methods.network.checkpoint import bundled
from bandfusion.algorithms.methods.registry import METHODS
from bandfusion.algorithms.methods.sentinel2 import fitting
from bandfusion.algorithms.methods.sentinel2.bands import Layout
from bandfusion.algorithms.methods.sentinel2.channels import TASK, Sentinel2Channels
from bandfusion.algorithms.methods.sentinel2.examples import Sentinel2Examples
from bandfusion.algorithms.methods.sentinel2.reduction import Reduction
from benchmarks.sentinel2 import Reduced

TEN = [490, 560, 665, 842]
TWENTY = [705, 740, 783, 865, 1610, 2190]
ALL = Layout.of(TEN, TWENTY)

GUIDES, TRUTH = np.split(ground(128, 10)[[0, 1, 2, 6, 3, 4, 5, 7, 8, 9]], [4])
TRUTH[4:] += 0.3 * ground(128, 2, seed=7)
COARSE = reduce(TRUTH, 2) + np.random.default_rng(0).normal(0, 2, (6, 64, 64)).astype("f")


def sharpen(folder, coarse=COARSE, bands=TWENTY, guides=GUIDES, order=TEN, log=None, **keywords):
    size = 10 * guides.shape[-1] / coarse.shape[-1]
    layer = write(folder / "c.tif", coarse, grid(size), Metadata=spectral_tags(bands))
    guide = write(folder / "g.tif", guides, grid(10), Metadata=spectral_tags(order))
    progress = (Log() if log is None else log).progress
    return read(
        workflows.sharpen(layer, folder / "o.tif", guide=guide, progress=progress, **keywords)
    )


def unguarded(chip, layout):
    """The linear estimate, and that with the network."""
    chip = chip.with_blur(measure_blur([chip], 0.49, (0.25, 0.9), Progress()).sigma)
    sensor = Sensor.measure(Sample.of([chip]))
    linear, channels = Estimator.fit([chip], sensor), Sentinel2Channels.of([chip], sensor, layout)
    network = fitting.Network(fitting.bundled("sentinel2", TASK), linear, channels, 1, 144)
    return [fitted(chip, chip.whole, Progress()) for fitted in (linear, network)]


def chip_of(guides, coarse):
    return Chip(Image.of(guides), Image.of(coarse), Geometry((2, 2)))


@pytest.mark.parametrize(
    ("guide", "coarse", "is_taken"),
    [
        (TEN, TWENTY, True),
        ([832.9, 664.9, 559.0, 492.1], [2185.7, 703.8], True),  # Sentinel-2B
        ([496.6, 560.0, 664.5, 835.1], [2202.4], True),  # an early table of Sentinel-2A
        (TEN[:3], TWENTY, False),
        (TEN + TWENTY, [443, 945], False),
        (TEN, [*TWENTY, 945], False),
        (TEN, [705, 705], False),
        (TEN, [705, None], False),
        ([475, 560, 668, 840], [705], False),  # a drone's camera
    ],
)
def test_bands_are_recognised_by_wavelength(guide, coarse, is_taken):
    assert METHODS["sentinel2"].takes(guide, coarse) == is_taken


def test_a_missing_band_is_stood_in_for_by_the_nearest():
    layout = Layout.of([842, 490, 665, 560], [2190, 740])
    assert (layout.guides, layout.slots) == ([1, 3, 2, 0], [5, 1])
    assert layout.sources == [1, 1, 1, 1, 0, 0]


@pytest.mark.parametrize("slots", [[0, 1, 2, 3, 4, 5], [4, 5], [2, 0], [3]])
def test_the_network_beats_its_start(data, slots):
    scene = data / "sentinel2/train/virginia_shore_farms"
    chip = chip_of(
        read(scene / "b10.tif")[:, :320, :320], read(scene / "b20.tif")[slots, :160, :160]
    )
    layout = Layout([0, 1, 2, 3], slots)
    case = Reduction()(chip, layout)
    start, network = (ergas(case.truth.data, x) for x in unguarded(case.chip, layout))
    assert network < (0.92 if len(slots) == 6 else 0.99) * start


def test_scale_offset_and_band_order_do_not_matter():
    plain = unguarded(chip_of(GUIDES, COARSE), ALL)[1]
    ten, twenty = [2, 0, 3, 1], [5, 0, 3, 1, 2, 4]
    layout = Layout.of([TEN[i] for i in ten], [TWENTY[i] for i in twenty])
    other = unguarded(chip_of(GUIDES[ten] + 1000, (COARSE[twenty] + 1000) / 1e4), layout)[1]
    np.testing.assert_allclose(1e4 * other - 1000, plain[twenty], atol=0.1)


def test_flat_ground_stays_flat():
    guides, coarse = GUIDES.copy(), COARSE.copy()
    guides[:, 64:], coarse[:, 32:], coarse[1] = 300, 25, 1000
    fused = unguarded(chip_of(guides, coarse), ALL)[1]
    assert np.ptp(fused[:, 90:], axis=(1, 2)).max() < 0.01
    assert fused[1] == pytest.approx(1000, abs=0.01)


def test_tiles_pieces_and_extent_do_not_change_a_result_with_gaps(tmp_path, monkeypatch):
    coarse, log = COARSE.copy(), Log()
    coarse[:, 20:30, 10:25] = np.nan
    coarse[5, :, 50:] = np.nan
    whole = sharpen(tmp_path, coarse, log=log)
    assert log.find("by sentinel2, as") and log.find("Guard")
    assert np.isnan(whole[:, 40:60, 20:50]).all()
    assert np.isnan(whole[5, :, 100:]).all() and np.isfinite(whole[:5, :, 100:]).all()
    assert ergas(TRUTH, whole, 2) < 1
    monkeypatch.setattr(fitting, "_STRIP", 37)
    window = Window(21, 33, 90, 80)
    options = workflows.FusionOptions(extent=window)
    part = sharpen(tmp_path, coarse, options=options, tiling=Tiling(50, 2))
    np.testing.assert_allclose(part, window.cut(whole), atol=0.2)


def test_a_harmful_network_is_not_used(tmp_path, monkeypatch):
    good, log = bundled("sentinel2", TASK), Log()
    wild = np.random.default_rng(0).normal(0, 1, good.weights["last.weight"].shape).astype("f")
    bad = replace(good, weights={**good.weights, "last.weight": wild})
    monkeypatch.setattr(fitting, "bundled", lambda *_: bad)
    fused = sharpen(tmp_path, log=log)
    assert log.warned("Bands .* the network came out worse")
    assert ergas(TRUTH, fused) < 1.1 * ergas(TRUTH, unguarded(chip_of(GUIDES, COARSE), ALL)[0])


def test_another_ratio_gets_the_linear_method(tmp_path):
    log = Log()
    fused = sharpen(tmp_path, reduce(TRUTH, 4), log=log)
    assert log.find("for 20 m bands")
    assert np.array_equal(fused, sharpen(tmp_path, reduce(TRUTH, 4), method="hypersharpening"))


def test_a_scene_too_small_to_check_on_is_still_sharpened(tmp_path):
    log = Log()
    fused = sharpen(tmp_path, COARSE[:, :11, :11], guides=GUIDES[:, :22, :22], log=log)
    assert log.find("too little unbroken ground")
    assert ergas(TRUTH[:, :22, :22], fused, 2) < 1.5


def test_examples_repeat_and_score_only_the_bands_given():
    guides, bands = np.split(ground(200, 10), [4])
    examples = Sentinel2Examples(
        [Pair(Image.of(guides), Image.of(reduce(bands, 2)), Geometry((2, 2)))]
    )
    drawn = [examples(number) for number in range(8)]
    assert np.array_equal(drawn[3].inputs, examples(3).inputs)
    assert any(not example.metric.diagonal().all() for example in drawn)
    for example in drawn:
        assert np.array_equal(example.wanted.any(axis=(1, 2)), example.metric.diagonal() > 0)


@pytest.mark.parametrize("scene", ["pacific_cloud_02k", "sea_clouds_38l"])
def test_no_band_of_a_hard_scene_is_worse_than_cubic(data, tmp_path, scene):
    reduced = Reduced.of(data / "sentinel2/hard" / scene, 20, "dsen2", tmp_path)
    assert (reduced.errors() < reduced.errors("cubic")).all()
