"""A fitted result: read at any window and scale, from any thread, and saved without its pixels."""

import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import small_method
from hypothesis import given
from hypothesis import strategies as st
from osgeo import ogr
from support import CubeScene, PanScene, X, Y, grid, read, refusal, write
from test_sharpen import Tile

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.grid import Window
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.plain import decoded, encoded
from bandfusion.algorithms.core.settings import Polygons
from bandfusion.algorithms.core.sources import Rescaled
from bandfusion.algorithms.methods.registry import METHODS
from bandfusion.algorithms.pipeline.fit import FittedStep
from bandfusion.algorithms.pipeline.fitting import fit
from bandfusion.algorithms.pipeline.planning import plan
from bandfusion.algorithms.pipeline.request import Request
from bandfusion.algorithms.pipeline.result import Result
from bandfusion.algorithms.pipeline.saving import load, save
from bandfusion.algorithms.workflows import CancelledError, CnbtdSettings, FusionOptions, Progress

QUIET = Progress().muted()
LOADER = """
import sys, numpy, scripts.checkout
from bandfusion.algorithms.pipeline.saving import load
from bandfusion.algorithms.workflows import Progress
for path in sys.argv[1:]:
    result = load(path, Progress().muted())
    image = result.read(result.outline.area)
    numpy.save(path + ".npy", numpy.where(image.valid, image.data, numpy.nan))
"""


def fitted(request, progress=QUIET):
    return fit(plan(request, progress), progress)


def values(image):
    return np.where(image.valid, image.data, np.nan)


def triangle(side):
    corners = f"{X} {Y}, {X + side} {Y}, {X} {Y - side}, {X} {Y}"
    return Polygons((bytes(ogr.CreateGeometryFromWkt(f"POLYGON (({corners}))").ExportToWkb()),))


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    scene = PanScene(tmp_path_factory.mktemp("result"), 128)
    scene.result = fitted(Request("any", [scene.ms, scene.pan], method_name="fast"))
    scene.whole = scene.result.read(Window(0, 0, 128, 128)).data
    return scene


def test_any_window_from_any_thread_is_the_written_files(scene):
    written = read(workflows.sharpen([scene.ms, scene.pan], scene.out, method="fast"))
    corners = np.random.default_rng(0).integers(0, 90, (12, 2)).tolist()
    windows = [Window(row, col, 38, 21) for row, col in corners]
    with ThreadPoolExecutor(4) as pool:
        for window, image in zip(windows, pool.map(scene.result.read, windows)):
            np.testing.assert_allclose(image.data, window.cut(written), atol=0.1)


def test_a_cancel_stops_its_own_read_and_no_other(pair):
    is_cancelled, began, may_end = threading.Event(), threading.Event(), threading.Event()
    request = Request("any", [pair.ms, pair.pan], method_name="fast")
    result, window = fitted(request, Progress(cancelled=is_cancelled.is_set)), Window(0, 0, 64, 64)
    is_cancelled.set()

    def waiting():
        began.set()
        return not may_end.wait(30)

    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(result.read, window, Progress(cancelled=waiting))
        assert began.wait(30)
        with pytest.raises(CancelledError):
            result.read(window, Progress(cancelled=lambda: True))
        may_end.set()
        assert np.array_equal(other.result().data, result.read(window).data)


def test_a_little_further_out_pixels_are_means_of_the_sharp_ones(scene):
    image = scene.result.read(Window(16, 32, 64, 96), shape=(32, 32))
    means = scene.whole[:, 16:80, 32:].reshape(4, 32, 2, 32, 3).mean(axis=(2, 4))
    np.testing.assert_allclose(image.data, means, atol=0.1)


def test_closer_in_pixels_repeat(scene):
    image = scene.result.read(Window(5, 7, 10, 10), shape=(30, 30))
    expected = scene.whole[:, 5:15, 7:17].repeat(3, 1).repeat(3, 2)
    np.testing.assert_allclose(image.data, expected, atol=0.1)


def test_far_out_nothing_is_sharpened_and_the_edge_has_no_data(scene, monkeypatch):
    monkeypatch.setattr(FittedStep, "tile", lambda *_: pytest.fail("sharpened"))
    result = Result.of(scene.result.plan, lambda *_: scene.result.main.fit)
    image = result.read(Window(-16, 0, 144, 128), shape=(18, 16))
    assert not image.valid[:2].any() and image.valid[2:].all()
    means = scene.ms_values.reshape(4, 16, 2, 16, 2).mean(axis=(2, 4))
    np.testing.assert_allclose(image.data[:, 2:], means, rtol=1e-5)


def test_a_window_can_reach_past_the_edge(tmp_path):
    result = fitted(Request("any", Tile(tmp_path, 72).stacks[:2], method_name="hypersharpening"))
    image = result.read(Window(60, -4, 20, 20))
    assert image.valid.sum() == 12 * 16 and image.valid[:12, 4:].all()
    np.testing.assert_allclose(image.data[:, :12, 4:], result.read(Window(60, 0, 12, 16)).data)


def test_a_mask_and_classes_hold_at_any_scale(tmp_path):
    pair = PanScene(tmp_path, 96)
    classes = np.random.default_rng(0).choice([3, 8], (1, 24, 24)).astype("f")
    layer = pair.other_ms(np.vstack([pair.ms_values, classes]))
    options = FusionOptions(mask=triangle(96), roles="5=ancillary")
    result = fitted(Request("any", [layer, pair.pan], method_name="gsa", options=options))
    image = result.read(Window(0, 0, 96, 96), shape=(13, 13))
    assert set(image.data[4, image.valid]) == {3, 8}
    assert image.valid[0, 11] and image.valid[11, 0] and not image.valid[7, 7]


@given(st.floats(0.3, 9), st.floats(-3, 3), st.integers(1, 6))
def test_rescaling_leaves_gaps_out_and_ignores_how_it_is_cut(step, origin, cut):
    data = np.where(np.random.default_rng(0).random((40, 40)) < 0.2, np.nan, 7.0)
    source = Rescaled(Image.of(data), np.full(2, step), np.full(2, origin), (7, 7))
    whole = source.read(Window(0, 0, 7, 7))
    np.testing.assert_allclose(whole.data[0, whole.valid], 7, rtol=1e-5)
    assert np.array_equal(source.read(Window(cut, 0, 7 - cut, 7)).valid, whole.valid[cut:])


def requests_in(folder):
    """Every method, and every kind of thing that a fit can hold."""
    pair, cube, tile = PanScene(folder, 96), CubeScene(folder), Tile(folder, 108)
    for name, method in METHODS.items():
        if name in ("pnn", "msdcnn"):  # they need PyTorch, and are saved as ikonos_quickbird is
            continue
        if method.spectral:
            yield Request("any", cube.hsi, cube.msi, name)
        elif method.takes([None], [None] * 4):
            yield Request("any", [pair.ms, pair.pan], method_name=name)
    yield Request("any", tile.stacks, options=FusionOptions(mask=triangle(900), bands=["B01", 2]))
    moved = pair.other_ms(pair.ms_values, grid(4, 3, -2))
    for end in ("fine", "coarse"):
        yield Request("pansharpening", moved, pair.pan, "gsa", options=FusionOptions(align_to=end))
    gapped = cube.hsi_values.copy()
    gapped[3], gapped[20:, :, :2] = 5, np.nan
    hsi, settings = write(folder / "gapped.tif", gapped, grid(4)), CnbtdSettings(3, refine=False)
    yield Request("hyperspectral", hsi, cube.msi, "cnbtd", [replace(settings, iterations=2)])


def test_another_process_loads_the_same_values_from_a_moved_folder(tmp_path):
    (first := tmp_path / "first").mkdir()
    expected = {}
    for number, request in enumerate(requests_in(first)):
        result = fitted(request)
        expected[save(result, first / f"{number}.fit", QUIET).name] = values(
            result.read(result.outline.area)
        )
    second = Path(shutil.copytree(first, tmp_path / "second", copy_function=shutil.copyfile))
    for path in first.glob("*.fit"):
        path.unlink()
    write(first / "pan.tif", np.zeros((96, 96), "f"), grid(1))
    command = [sys.executable, "-c", LOADER, *(second / name for name in expected)]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=True)
    for name, image in expected.items():
        np.testing.assert_allclose(np.load(second / f"{name}.npy"), image, atol=0.01, err_msg=name)


def test_a_saved_result_does_not_grow_with_its_scene_and_names_no_folder(tmp_path):
    sizes = []
    for side in (96, 384):
        pair = PanScene(tmp_path, side)
        result = fitted(Request("any", [pair.ms, pair.pan], method_name="linear"))
        with np.load(save(result, tmp_path / "a.fit", QUIET)) as file:
            assert tmp_path.name not in str(file["description"])
            sizes.append(sum(file[name].size for name in file.files))
    assert sizes[1] < 1.1 * sizes[0] < 96**2


def test_a_changed_layer_is_noticed(pair):
    result = fitted(Request("any", [pair.ms, pair.pan], method_name="brovey"))
    path = save(result, pair.folder / "a.fit", QUIET)
    del result
    write(pair.ms, 1.01 * pair.ms_values, grid(4))
    refusal(lambda: load(path, QUIET), "a.fit", "changed")


def test_a_broken_newer_or_foreign_file_is_refused(scene):
    path = save(scene.result, scene.folder / "a.fit", QUIET)
    path.write_bytes(path.read_bytes()[:500])
    refusal(lambda: load(path, QUIET), "truncated")
    foreign = {"class": "core.dependencies:require", "fields": {"module": "this"}}
    for version, words in ((2, "newer format"), (1, "not one that")):
        with path.open("wb") as file:
            np.savez(file, description=json.dumps({"format_version": version, "result": foreign}))
        refusal(lambda: load(path, QUIET), words)


@pytest.mark.parametrize("name", ["core.tiling:Future", "core.completion:Completed", "..os:x"])
def test_only_our_own_plain_classes_are_built(name):
    with pytest.raises(TypeError, match="no plain class"):
        decoded({"class": name, "fields": {}}, [])


def test_a_method_that_is_a_function_cannot_be_saved(pair, monkeypatch):
    monkeypatch.setitem(METHODS, "high_pass", small_method.METHOD)
    result = fitted(Request("any", [pair.ms, pair.pan], method_name="high_pass"))
    refusal(lambda: save(result, pair.folder / "a.fit", QUIET), "cannot be saved")
    with pytest.raises(TypeError):
        encoded(QUIET, [])
