"""What every pansharpening method must do, on synthetic scenes."""

from functools import partial

import numpy as np
import pytest
from osgeo import gdal
from support import Log, PanScene, ergas, grid, read, reduce, refusal

from bandfusion.algorithms import workflows
from bandfusion.algorithms.methods.network import MODELS
from bandfusion.algorithms.methods.registry import offered_by
from bandfusion.algorithms.workflows import FusionOptions, Tiling

TOOLS = {name: partial(workflows.dccnp, model=name) for name in MODELS}
TOOLS.update(
    {name: partial(workflows.pansharpen, method=name) for name in offered_by("pansharpen")}
)
every_tool = pytest.mark.parametrize("tool", TOOLS.values(), ids=TOOLS)
main_tools = pytest.mark.parametrize(
    "tool", [TOOLS[name] for name in (*MODELS, "linear")], ids=[*MODELS, "hpm"]
)


def enlarged(scene):
    dataset = gdal.Warp("", str(scene.ms), format="MEM", xRes=1, yRes=1, resampleAlg="cubic")
    return dataset.ReadAsArray().reshape(len(scene.truth), dataset.RasterYSize, -1)


@every_tool
def test_the_result_is_sharper_and_keeps_the_band_means(pair, tool):
    fused = read(tool(pair.pan, pair.ms, pair.out))
    assert ergas(pair.truth, fused) < 0.6 * ergas(pair.truth, enlarged(pair))
    assert np.allclose(fused.mean(axis=(1, 2)), pair.ms_values.mean(axis=(1, 2)), rtol=0.005)


@main_tools
@pytest.mark.parametrize(("bands", "ratio"), [(1, 4), (3, 2), (8, 3), (11, 2.5), (4, 6)])
def test_any_band_count_and_ratio(tmp_path, tool, bands, ratio):
    scene = PanScene(tmp_path, 180, bands, ratio)
    fused = read(tool(scene.pan, scene.ms, scene.out))
    assert ergas(scene.truth, fused) < 0.65 * ergas(scene.truth, enlarged(scene))


@every_tool
@pytest.mark.parametrize("gaps", [False, True])
def test_tiles_and_threads_do_not_change_the_result(tmp_path, tool, gaps):
    scene = PanScene(tmp_path, 330, ratio=3.3)
    if gaps:
        scene.ms_values[:, 30:45, 20:60] = scene.pan_values[200:204] = np.nan
    pan, ms = scene.other_pan(scene.pan_values), scene.other_ms(scene.ms_values)
    whole, tiled = (
        read(tool(pan, ms, scene.out, tiling=tiling)) for tiling in (Tiling(512, 1), Tiling(127, 3))
    )
    np.testing.assert_allclose(tiled, whole, atol=1e-4 * np.ptp(scene.truth))


@every_tool
def test_the_ms_sets_the_units_and_the_pan_does_not(pair, tool):
    plain = read(tool(pair.pan, pair.ms, pair.out))
    scaled = read(
        tool(pair.other_pan(pair.pan_values * 37), pair.other_ms(pair.ms_values / 10_000), pair.out)
    )
    np.testing.assert_allclose(scaled * 10_000, plain, atol=1e-4 * np.ptp(plain))


@main_tools
def test_permuting_the_bands_permutes_the_result(tmp_path, tool):
    scene, order = PanScene(tmp_path, bands=6), [4, 0, 5, 2, 1, 3]
    plain = read(tool(scene.pan, scene.ms, scene.out))
    permuted = read(tool(scene.pan, scene.other_ms(scene.ms_values[order]), scene.out))
    np.testing.assert_allclose(permuted, plain[order], atol=1e-3 * np.ptp(plain))


@main_tools
def test_an_extent_is_that_part_of_the_whole_result(pair, tool):
    whole = read(tool(pair.pan, pair.ms, pair.out))
    left, _, _, top, _, _ = grid(1, 33, 51)
    part = tool(
        pair.pan, pair.ms, pair.out, options=FusionOptions(extent=(left, top - 40, left + 70, top))
    )
    assert gdal.Open(str(part)).GetGeoTransform() == grid(1, 33, 51)
    np.testing.assert_allclose(read(part), whole[:, 51:91, 33:103], atol=1e-4 * np.ptp(whole))


@every_tool
@pytest.mark.parametrize("flat", ["pan", "ms", "both", "one band"])
def test_flat_images_give_flat_results(pair, tool, flat):
    if flat in ("pan", "both"):
        pair.pan_values[:] = 731.7
    constant = {"ms": slice(4), "both": slice(4), "one band": slice(1)}.get(flat, slice(0))
    pair.ms_values[constant] = 500
    fused = read(tool(pair.other_pan(pair.pan_values), pair.other_ms(pair.ms_values), pair.out))
    assert np.isfinite(fused).all()
    np.testing.assert_allclose(fused[constant], 500, atol=0.01)
    assert np.allclose(fused.mean(axis=(1, 2)), pair.ms_values.mean(axis=(1, 2)), rtol=0.005)


@every_tool
def test_the_smallest_pair_runs(tmp_path, tool):
    scene = PanScene(tmp_path, 32)
    assert ergas(scene.truth, read(tool(scene.pan, scene.ms, scene.out))) < ergas(
        scene.truth, enlarged(scene)
    )


def test_the_blur_is_measured(pair):
    for sigma, gain in ((0.35, 0.55), (0.7, 0.09)):
        log = Log()
        workflows.pansharpen(
            pair.pan,
            pair.other_ms(reduce(pair.truth, sigma=sigma)),
            pair.out,
            progress=log.progress,
        )
        assert float(log.find(r"MTF of (\S+)")[1]) == pytest.approx(gain, abs=0.03)


def test_noise_in_the_ms_is_not_amplified(pair):
    noise = np.random.default_rng(0).normal(0, 25, pair.ms_values.shape).astype("f")
    fused = read(workflows.pansharpen(pair.pan, pair.other_ms(pair.ms_values + noise), pair.out))
    clean = read(workflows.pansharpen(pair.pan, pair.ms, pair.out))
    assert (fused - clean).std() < 1.6 * noise.std()


def test_unknown_names_are_refused(pair):
    refusal(
        lambda: workflows.pansharpen(pair.pan, pair.ms, pair.out, method="ihs"), "`method`", "gsa"
    )
    refusal(lambda: FusionOptions(sensor="hubble"), "`sensor`", "ikonos")
