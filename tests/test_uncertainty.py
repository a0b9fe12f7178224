"""The error bars, and the sentence on what a run expects."""

import json
from dataclasses import replace

import numpy as np
import pytest
from osgeo import gdal
from scipy import ndimage, stats
from support import (
    CubeScene,
    Log,
    PanScene,
    grid,
    ground,
    leftovers,
    read,
    reduce,
    refusal,
    write,
)

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.tiling import Tiling
from bandfusion.algorithms.files.bands import Band
from bandfusion.algorithms.files.encoding import Encoding
from bandfusion.algorithms.pipeline.expectation import expectation
from bandfusion.algorithms.pipeline.fitting import fit
from bandfusion.algorithms.pipeline.planning import plan
from bandfusion.algorithms.pipeline.request import Request
from bandfusion.algorithms.pipeline.uncertainty import ErrorModel
from bandfusion.algorithms.workflows import FusionOptions, Progress


def both(folder, *layers, tool=workflows.pansharpen, tiling=None, method=None, **options):
    """The result and its standard errors."""
    options = FusionOptions(uncertainty=folder / "errors.tif", **options)
    chosen = {"method": method} if method else {}
    output = tool(*layers, folder / "out.tif", options=options, tiling=tiling, **chosen)
    return read(output), read(options.uncertainty)


def noisy(values, deviation=4):
    return values + np.random.default_rng(1).normal(0, deviation, values.shape).astype("f")


@pytest.mark.parametrize("method", ["dccnp", "fast", "linear", "hypersharpening"])
def test_the_bars_hold_most_errors_and_rank_them(pair, method):
    layers = [pair.other_ms(noisy(pair.ms_values)), pair.other_pan(noisy(pair.pan_values))]
    fused, stated = both(pair.folder, layers, tool=workflows.sharpen, method=method)
    error = fused - pair.truth
    assert 0.75 < (np.abs(error) < 1.645 * stated).mean() < 0.99
    local = ndimage.gaussian_filter(error**2, (0, 1.5, 1.5))
    assert stats.spearmanr(stated[0].ravel(), local[0].ravel())[0] > 0.4


@pytest.mark.parametrize("method", ["regression", "cnbtd"])
def test_they_grow_beyond_the_guides_wavelengths(tmp_path, method):
    cube = CubeScene(tmp_path, 96)
    unseen = ground(96, 32, seed=7)
    unseen[:24] = cube.truth[:24]
    hsi = write(tmp_path / "other.tif", noisy(reduce(unseen), 3), grid(4))
    msi = write(tmp_path / "three.tif", cube.msi_values[:3], grid(1))
    _, stated = both(tmp_path, [hsi, msi], tool=workflows.sharpen, method=method)
    assert np.median(stated[24:]) > 2 * np.median(stated[:24]) > 0


def test_they_grow_at_edges_and_under_disagreement(tmp_path):
    scene = PanScene(tmp_path, 256)
    truth = scene.truth.copy()
    truth[:, :, 192:] = truth.mean(axis=(1, 2), keepdims=True)
    pan, ms = scene.other_pan(truth.mean(axis=0)), reduce(truth)
    _, agreeing = both(tmp_path, pan, scene.other_ms(ms))
    assert agreeing[..., 230:].mean() < 0.2 * agreeing[..., :190].mean()
    ms[:, 16:28, 16:28] = ms[:, 40:52, 4:16].copy()
    _, changed = both(tmp_path, pan, scene.other_ms(ms))
    inside, outside = np.s_[:, 70:106, 70:106], np.s_[:, 170:, :190]
    grown = [changed[part].mean() / agreeing[part].mean() for part in (inside, outside)]
    assert grown[0] > 1.5 * grown[1]


def test_they_grow_for_a_value_that_was_filled_in(cube):
    def stated(values):
        hsi = write(cube.folder / "other.tif", values, grid(4), nodata=-1)
        return both(cube.folder, [hsi, cube.msi], tool=workflows.sharpen)[1][:32, 32:36, 32:36]

    holed = cube.hsi_values.copy()
    holed[5, 8, 8] = -1
    growth = (stated(holed) / stated(cube.hsi_values)).mean(axis=(1, 2))
    assert growth[5] > 1.5 and np.delete(growth, 5).max() < 1.2


def test_passed_bands_have_none_and_gaps_are_gaps(tmp_path):
    truth = ground(96, 6)
    fine = truth[:3].copy()
    fine[:, :10] = np.nan
    layers = [
        write(tmp_path / "fine.tif", fine, grid(1)),
        write(tmp_path / "coarse.tif", reduce(truth[3:], 2), grid(2)),
    ]
    fused, stated = both(tmp_path, layers, tool=workflows.sharpen, bands="5, 1, 4")
    assert (np.isnan(stated) == np.isnan(fused)).all() and np.isnan(fused).any()
    assert (stated[1, 10:] == 0).all() and (stated[[0, 2], 10:] > 0).all()


def test_they_have_the_outputs_grid_names_and_scale(pair):
    counts = np.rint(pair.ms_values).astype("uint16")
    _, plain = both(pair.folder, pair.pan, pair.other_ms(counts))
    scaled = pair.other_ms(counts, Scale=[1e-4] * 4, Offset=[-0.01] * 4, Description=list("BGRN"))
    _, stored = both(pair.folder, pair.pan, scaled)
    assert np.median(stored / plain) == pytest.approx(1, abs=0.01)
    file, output = (gdal.Open(str(pair.folder / name)) for name in ("errors.tif", "out.tif"))
    band = file.GetRasterBand(4)
    assert (band.GetScale(), band.GetOffset() or 0, band.GetDescription()) == (1e-4, 0, "N")
    assert file.GetGeoTransform() == output.GetGeoTransform()


def test_they_change_neither_the_result_nor_with_the_tiles(tmp_path):
    scene = PanScene(tmp_path, 384)
    alone = read(workflows.pansharpen(scene.pan, scene.ms, scene.out))
    fused, whole = both(tmp_path, scene.pan, scene.ms)
    _, tiled = both(tmp_path, scene.pan, scene.ms, tiling=Tiling(128, 2))
    assert (fused == alone).all() and (whole != tiled).mean() < 0.01


def test_none_is_computed_unless_asked(pair, monkeypatch):
    monkeypatch.delattr(ErrorModel, "variance")
    assert workflows.pansharpen(pair.pan, pair.ms, pair.out).exists()


def test_what_has_no_error_bars_is_refused_before_any_work(pair):
    before = leftovers(pair.folder)
    for words, settings in (("gsa", {"method": "gsa"}), ("picture", {"data_type": "rgb8"})):
        found = refusal(lambda s=settings: both(pair.folder, pair.pan, pair.ms, **s), words)
        assert found.parameter == "uncertainty"
    assert leftovers(pair.folder) == before and not pair.out.exists()


def test_rounding_keeps_three_binary_digits():
    values = np.float32([[[0, 1, 1.06, 1.07, 1.99, 3e-7]]])
    encoding = Encoding([Band()], np.dtype("f"), np.nan, digits=3)
    stored = encoding.encode(Image.of(values)).ravel()
    assert stored[:5].tolist() == [0, 1, 1, 1.125, 2] and stored[5] == pytest.approx(3e-7, 0.0625)


def test_a_run_says_what_it_expects_and_where_it_gains_nothing(pair):
    log, truth = Log(), np.vstack([pair.truth, ground(192, 1, seed=9)])
    ms = pair.other_ms(reduce(truth), Description=[*"BGRN", "Other"])
    fused = read(workflows.pansharpen(pair.pan, ms, pair.out, progress=log.progress))
    (sentence,) = (line for line in log if line.startswith("Expect"))
    gain = log.find(
        r"about (\d+)% less error than plain enlargement has, but no gain in band Other"
    )
    plain = ndimage.zoom(pair.ms_values, (1, 4, 4), mode="reflect", grid_mode=True)
    ours, theirs = (np.std(one - pair.truth, axis=(1, 2)) for one in (fused[:4], plain))
    assert int(gain[1]) == pytest.approx(100 * (1 - np.mean(ours / theirs)), abs=20)
    assert (
        json.loads(gdal.Open(str(pair.out)).GetMetadataItem("BANDFUSION_EXPECTATION")) == sentence
    )


@pytest.mark.parametrize(
    ("errors", "ending"),
    [
        ([0.2, 0.3, 0.3, 0.4], "about 70% less error than plain enlargement has."),
        (
            [1, 0.5, 0.96, 0.94],
            "about 30% less error than plain enlargement has, but no gain in bands 1, 3.",
        ),
        ([1, 1, 1, 1], "no better than plain enlargement."),
        (None, "could not be tried on this scene."),
    ],
)
def test_the_sentence(pair, errors, ending):
    request = Request("any", [pair.ms, pair.pan], method_name="linear")
    result = fit(plan(request, Progress()), Progress())
    verdict = errors and replace(result.main.fit.verdict, errors=np.array(errors))
    step = replace(result.main, fit=replace(result.main.fit, verdict=verdict))
    assert expectation(replace(result, steps=[step])).endswith(ending)
