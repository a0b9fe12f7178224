"""A fitted result: read at any window, from any thread."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from osgeo import ogr
from support import PanScene, X, Y, read

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.grid import Window
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.plain import decoded
from bandfusion.algorithms.core.settings import Polygons
from bandfusion.algorithms.core.sources import Rescaled
from bandfusion.algorithms.pipeline.fitting import fit
from bandfusion.algorithms.pipeline.planning import plan
from bandfusion.algorithms.pipeline.request import Request
from bandfusion.algorithms.workflows import CancelledError, Progress

QUIET = Progress().muted()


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


@given(st.floats(0.3, 9), st.floats(-3, 3), st.integers(1, 6))
def test_rescaling_leaves_gaps_out_and_ignores_how_it_is_cut(step, origin, cut):
    data = np.where(np.random.default_rng(0).random((40, 40)) < 0.2, np.nan, 7.0)
    source = Rescaled(Image.of(data), np.full(2, step), np.full(2, origin), (7, 7))
    whole = source.read(Window(0, 0, 7, 7))
    np.testing.assert_allclose(whole.data[0, whole.valid], 7, rtol=1e-5)
    assert np.array_equal(source.read(Window(cut, 0, 7 - cut, 7)).valid, whole.valid[cut:])


@pytest.mark.parametrize("name", ["core.tiling:Future", "core.completion:Completed", "..os:x"])
def test_only_our_own_plain_classes_are_built(name):
    with pytest.raises(TypeError, match="no plain class"):
        decoded({"class": name, "fields": {}}, [])
