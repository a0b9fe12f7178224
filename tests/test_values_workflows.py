"""The tools' own arithmetic, limits and early refusals, by value."""

import re
import sys
from dataclasses import replace

import numpy as np
import pytest
from support import Log, PanScene, grid, ground, read, reduce, refusal, write
from test_values_files import cube_of, raster_of

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.grid import Geometry, Window
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Pair
from bandfusion.algorithms.core.parameters import Number
from bandfusion.algorithms.core.progress import Progress
from bandfusion.algorithms.core.settings import FusionOptions
from bandfusion.algorithms.declarations import all_tools
from bandfusion.algorithms.files.bands import Band
from bandfusion.algorithms.files.spectral import KnownResponse
from bandfusion.algorithms.methods.network.training.ground import Ground
from bandfusion.algorithms.pipeline.raster_pair import RasterPair
from bandfusion.algorithms.workflows import comparing, degrading, learning, scoring
from scripts.checkout import ROOT


def documented(tool, name):
    """The default and the meaning of a parameter, from its tool's table or else the shared one."""
    text = (ROOT / "docs/tools.md").read_text(encoding="utf-8")
    own = text[re.search(rf"^## .*\b{tool}\b", text, re.M).start() :].partition("\n## ")[0]
    row = rf"^\| ((?:`\w+`, )*)`{name}`((?:, `\w+`)*) \|(.*?)\|(.*)\|"
    found = re.search(row, own, re.M) or re.search(row, text, re.M)
    if not found:
        return "", ""
    before, after, default, meaning = found.groups()
    if before or after:  # a row of several parameters, whose ranges cannot be told apart
        defaults = default.strip().split(", ")
        return f" {defaults[min(before.count(','), len(defaults) - 1)]} ", ""
    return default, meaning


def test_the_defaults_and_ranges_of_numbers_are_those_in_the_docs():
    compared = 0
    for tool in all_tools():
        for number in (one for one in tool.parameters if isinstance(one, Number)):
            default, meaning = documented(tool.name, number.name)
            if re.fullmatch(r" [\d.]+ ", default):
                assert number.default == float(default), number.name
                compared += 1
            if stated := re.search(r"(?:, (-?[\d.]+)|up) to (\d[\d.,]*\d)\b", meaning):
                limits = float(stated[1] or 0), float(stated[2].replace(",", ""))
                assert number.limits == limits, number.name
                compared += 1
    assert compared > 20


def test_a_number_of_steps_past_the_limit_is_refused():
    refusal(lambda: workflows.train("a", "b", steps=10**7 + 1), "to 10000000.")


@pytest.mark.parametrize("tool", ["cnbtd", "compare", "quality"])
def test_a_report_without_matplotlib_is_refused_before_any_work(cube, monkeypatch, tool):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    last = {"cnbtd": [cube.out], "compare": [], "quality": [4]}[tool]
    log, run = Log(), getattr(workflows, tool)
    report = cube.folder / "report.html"
    refusal(
        lambda: run(cube.hsi, cube.msi, *last, report=report, progress=log.progress), "matplotlib"
    )
    assert not log


def test_a_training_verdict_states_the_gain_over_the_start():
    result = learning.TrainingResult(scores={0: 2.0, 5: 1.5, 7: 2.0, 9: 3.0}, kept_step=5)
    assert "step 5" in result.verdict and "1.5, which is 25.0% lower" in result.verdict
    assert replace(result, kept_step=7).verdict.startswith("No step")
    assert "no held-out check" in replace(result, scores={}).verdict


@pytest.mark.parametrize(("ratio", "rows"), [(2, 22), (6.1, 25), (20, 50)])
def test_the_held_out_strip_has_four_coarse_rows_or_more_and_never_over_half(ratio, rows):
    image = Image.of(np.indices((100, 8))[0])
    kept, held = (learning._strip(Ground(image, image, ratio), held_out=x) for x in (False, True))
    assert (kept.ms.shape, held.pan.shape) == ((100 - rows, 8), (rows, 8))
    assert held.ms.data.min() == 100 - rows


def test_a_mixed_band_has_its_responses_centre_and_width_and_skips_bad_bands():
    cube = cube_of([400, 410, 420, 430])
    cube = replace(cube, bands=[*cube.bands[:3], replace(cube.bands[3], bad=True)])
    known, log = KnownResponse(np.array([[2, 0, 2, 9], [0, 0, 0, 1]]), "it", "ab"), Log()
    (band,), matrix = degrading._mixed_bands(cube, known, log.progress)
    assert (band.name, band.wavelength, band.fwhm) == ("a", 410, pytest.approx(10 * 12**0.5))
    assert matrix.tolist() == [[0.5, 0, 0.5, 0]] and log.find("^1 bands")


def test_a_degraded_image_without_a_geotransform_still_covers_the_whole_extent():
    placed, bare = (raster_of(np.ones((10, 18)), transform) for transform in (grid(1), None))
    assert degrading._own_grid(placed, 4)[:2] == (Geometry((4, 4)), (2, 4))
    assert degrading._own_grid(bare, 4)[:2] == (Geometry((5, 4.5)), (2, 4))
    refusal(lambda: degrading._own_grid(placed, 11), "1 to 10")


def test_a_native_crop_lies_around_the_most_varied_chip_and_inside_the_overlap():
    fine = np.ones((600, 900), "f")
    fine[500:, 300:500:2] = 2
    pair = Pair(Image.of(fine), Image.of(fine[::4, ::4]), Geometry((4, 4)))
    chips = [pair.chip(Window(row, 350, 100, 101))[0] for row in (0, 500)]
    chip = comparing._native_chip(pair, chips)
    side = chip.fine.shape[1]
    assert chip.fine.shape[0] == side and chip.corner == (600 - side, 400 - side // 2)


@pytest.mark.parametrize(("side", "ratio"), [(43, 4), (35, 3), (17, 2)])
def test_a_small_pair_is_compared_at_a_lower_ratio_on_whole_pixels(side, ratio):
    fine, coarse = raster_of(np.ones((4 * side, 4 * side))), raster_of(np.ones((side, side)))
    pair = RasterPair.align(fine, coarse, FusionOptions(), Progress())
    ((guide, truth),), found = comparing._reduced_windows(pair, Progress())
    assert found == ratio and guide.shape == truth.shape == (side // ratio * ratio,) * 2


def test_a_ranking_is_laid_out_best_first():
    scores = {"a": {"ERGAS": 1.0}, "b": {"ERGAS": 2.0}}
    forms, found = {"a": {"clean": 3}, "b": {"clean": 4}}, comparing.Artefacts(5, 6)
    rows = comparing.Ranking(scores, forms, {"a": found, "b": None}, {"a": 7, "b": 8}).rows()
    assert rows[1] == [1, "a", 1, 3, 5, 6, 7] and rows[2][:4] == [2, "b", 2, 4]


def test_only_the_bands_that_both_layers_can_use_are_scored():
    def layer(*bad):
        return raster_of(np.ones((3, 8, 8)), bands=[Band(bad=n in bad) for n in range(3)])

    log = Log()
    assert scoring._shared_bands(layer(0), layer(2), log.progress) == [1]
    assert log.warned("^Bands 1, 3 ")
    refusal(lambda: scoring._shared_bands(layer(0, 1), layer(2), log.progress), "no usable band")


def test_the_share_that_a_result_leaves_unscored_is_warned_of(tmp_path):
    truth, log = ground(32, 1), Log()
    result = np.where(np.arange(32) < 8, np.nan, truth).astype("f")
    paths = (write(tmp_path / f"{n}.tif", one, grid(1)) for n, one in enumerate((truth, result)))
    scores = workflows.quality(*paths, 4, progress=log.progress)
    assert (scores.pixels, scores.unscored) == (24 * 32, 8 * 32) and log.warned("^25% ")


def test_qnr_takes_a_slight_shift_as_none_and_scores_a_cut_out_where_it_lies(tmp_path):
    scene, log = PanScene(tmp_path, 96), Log()
    ms = scene.other_ms(reduce(scene.truth, shift=(0.3, 0)))
    part = write(scene.out, scene.truth[:, 32:, 16:80], grid(1, 16, 32))
    assert workflows.qnr(part, ms, scene.pan, progress=log.progress)["HQNR"] > 0.85
    assert log.find(r"up to 0\.[23]\d fine pixels is taken as none")


def test_degrade_adds_noise_at_the_stated_ratio_to_the_signal(tmp_path):
    flat = write(tmp_path / "flat.tif", np.full((2, 64, 64), [[[100]], [[700]]], "f"), grid(1))
    noisy = read(workflows.degrade(flat, tmp_path / "out.tif", 1, snr=40))
    assert noisy.std(axis=(1, 2)) == pytest.approx([5, 5], rel=0.05)


def test_training_takes_as_many_windows_as_asked_for_if_the_pair_has_them(monkeypatch):
    monkeypatch.setattr(learning, "_WINDOW", 48)
    truth = ground(192, 1)
    layers = raster_of(truth), raster_of(reduce(truth, 2))
    pair = RasterPair.align(*layers, FusionOptions(coregister=False), Progress())
    assert [len(learning.grounds_of(pair, limit, Progress())) for limit in (2, 9)] == [2, 4]


def test_a_result_without_a_valid_pixel_is_not_scored(tmp_path):
    truth = ground(32, 1)
    left, right = (
        np.where(side, truth, np.nan) for side in (np.arange(32) < 16, np.arange(32) > 15)
    )
    images = {"left": left, "right": right, "empty": truth * np.nan}
    paths = [write(tmp_path / f"{name}.tif", one, grid(1)) for name, one in images.items()]
    refusal(lambda: workflows.quality(paths[0], paths[1], 4), "valid")
    refusal(lambda: workflows.quality(paths[0], paths[2], 4), "no valid pixels")
