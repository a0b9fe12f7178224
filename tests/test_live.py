"""A live layer without QGIS: its file, and its views at any scale."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pytest
import small_method
from osgeo import gdal
from support import CubeScene, PanScene, X, Y, grid, read, refusal, write
from test_inputs import RPC
from test_result import QUIET, fitted, triangle, values
from test_sharpen import Tile

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.grid import Window
from bandfusion.algorithms.live import document, layer, saving, views
from bandfusion.algorithms.live.layer import LiveLayer
from bandfusion.algorithms.live.saving import load, repair, save
from bandfusion.algorithms.methods.registry import METHODS
from bandfusion.algorithms.pipeline import fitting
from bandfusion.algorithms.pipeline.fit import FittedStep
from bandfusion.algorithms.pipeline.request import Request
from bandfusion.algorithms.workflows import CancelledError, CnbtdSettings, FusionOptions, Progress
from scripts import farm
from scripts.catalogue_server import Catalogue

LOADER = """
import sys, numpy, scripts.checkout
from bandfusion.algorithms.live import saving
from bandfusion.algorithms.workflows import Progress
saving.fit = None
for path in sys.argv[1:]:
    result = saving.load(path, Progress().muted())
    image = result.read(result.outline.area)
    numpy.save(path + ".npy", numpy.where(image.valid, image.data, numpy.nan))
"""


def requests_in(folder):
    """Every method, and every kind of thing that a fit can hold."""
    pair, cube, tile = PanScene(folder, 96), CubeScene(folder), Tile(folder, 108)
    for name, method in METHODS.items():
        if name in ("pnn", "msdcnn"):  # they need PyTorch, and are saved as ikonos_quickbird is
            continue
        if not method.in_tiles:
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
        name = save(result, first / f"{number}.bandfusion", QUIET).name
        expected[name] = values(result.read(result.outline.area))
    second = Path(shutil.copytree(first, tmp_path / "second", copy_function=shutil.copyfile))
    write(first / "pan.tif", np.zeros((96, 96), "f"), grid(1))
    command = [sys.executable, "-c", LOADER, *(second / name for name in expected)]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=True)
    for name, image in expected.items():
        np.testing.assert_allclose(np.load(second / f"{name}.npy"), image, atol=0.01, err_msg=name)


def both(folder, given, **arguments):
    """The views of a live layer, and the file that the same fusion writes."""
    live, written = (
        workflows.sharpen(given, folder / name, **arguments) for name in ("a.bandfusion", "a.tif")
    )
    return LiveLayer(str(live)).views(QUIET), written


def whole(found, band, shape, side, pixel=1, **arguments):
    return found.read(band, (X, Y - side * pixel, X + side * pixel, Y), shape, QUIET, **arguments)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    scene = PanScene(tmp_path_factory.mktemp("live"), 320)
    scene.views, written = both(scene.folder, [scene.ms, scene.pan], method="fast")
    scene.path, scene.written = scene.folder / "a.bandfusion", read(written)
    return scene


@pytest.fixture
def fresh(scene):
    return LiveLayer(str(scene.path)).views(QUIET)


@pytest.fixture
def fusions(monkeypatch):
    """The windows that are sharpened from now on."""
    windows, tile = [], FittedStep.tile
    monkeypatch.setattr(FittedStep, "tile", lambda step, w: windows.append(w) or tile(step, w))
    return windows


@pytest.mark.parametrize("seed", range(4))
def test_any_view_at_full_resolution_or_closer_is_the_written_files(scene, seed):
    random = np.random.default_rng(seed)
    (row, col), (height, width), zoom = (
        random.integers(-30, 250, 2),
        random.integers(40, 150, 2),
        1 + seed % 3,
    )
    view = scene.views.read(
        2,
        (X + col, Y - row - height, X + col + width, Y - row),
        (zoom * height, zoom * width),
        QUIET,
    )
    padded = np.pad(scene.written[2], 200, constant_values=np.nan)
    wanted = padded[200 + row :, 200 + col :][:height, :width].repeat(zoom, 0).repeat(zoom, 1)
    np.testing.assert_allclose(view, wanted, atol=0.1)
    np.testing.assert_allclose(
        scene.views.at(X + 7.5, Y - 3.5, QUIET), scene.written[:, 3, 7], atol=0.1
    )


def test_a_little_further_out_pixels_are_means_of_the_sharp_ones(scene):
    means = scene.written[0].reshape(160, 2, 160, 2).mean(axis=(1, 3))
    np.testing.assert_allclose(whole(scene.views, 0, (160, 160), 320), means, atol=0.1)


def test_each_pixel_is_fused_once_for_all_bands(fusions, fresh):
    for band in (0, 1, 2, 0):
        fresh.read(band, (X, Y - 128, X + 128, Y), (128, 128), QUIET)
    fresh.read(0, (X + 64, Y - 128, X + 192, Y), (128, 128), QUIET)
    assert sum(window.area for window in fusions) == 128 * 192


def test_far_out_the_overviews_are_read_and_nothing_is_fused(pair, fusions):
    dataset = gdal.Open(str(pair.ms), gdal.GA_Update)
    dataset.BuildOverviews("AVERAGE", [2])
    dataset.GetRasterBand(1).GetOverview(0).Fill(77)
    del dataset
    found = LiveLayer(
        str(workflows.sharpen([pair.ms, pair.pan], pair.folder / "a.bandfusion"))
    ).views(QUIET)
    fusions.clear()
    np.testing.assert_allclose(whole(found, 0, (48, 48), 192), pair.ms_values[0], rtol=1e-6)
    assert (whole(found, 0, (24, 24), 192) == 77).all() and not fusions


def test_a_draft_is_plain_at_once_and_sharp_where_that_is_known(scene, fusions, fresh):
    fresh.read(0, (X, Y - 64, X + 64, Y), (64, 64), QUIET)
    fusions.clear()
    draft = fresh.draft(0, (X, Y - 128, X + 128, Y), (128, 128), QUIET)
    np.testing.assert_allclose(draft[:64, :64], scene.written[0, :64, :64], atol=0.1)
    np.testing.assert_allclose(draft[64::4, ::4], scene.ms_values[0, 16:32, :32], rtol=1e-6)
    assert not fusions


def test_a_cancelled_view_stops_and_spoils_nothing(scene, fusions, fresh):
    with pytest.raises(CancelledError):
        fresh.read(
            0, (X, Y - 320, X + 320, Y), (320, 320), Progress(cancelled=lambda: bool(fusions))
        )
    np.testing.assert_allclose(whole(fresh, 0, (320, 320), 320), scene.written[0], atol=0.1)


def test_the_cache_is_bounded(scene, fresh, monkeypatch):
    monkeypatch.setattr(views, "CACHE_BYTES", 100_000)
    np.testing.assert_allclose(whole(fresh, 1, (320, 320), 320), scene.written[1], atol=0.1)
    assert 0 < fresh.cached_bytes <= 100_000


def test_a_cube_keeps_only_the_bands_that_are_shown(cube, fusions):
    found, written = both(cube.folder, cube.hsi, guide=cube.msi)
    fusions.clear()
    for band in (9, 5, 2):
        np.testing.assert_allclose(
            whole(found, band, (64, 64), 64, shown=(9, 5, 2)), read(written)[band], atol=0.1
        )
    assert len(fusions) == 1 and found.cached_bytes == 3 * 64 * 64 * 4


@pytest.mark.parametrize(
    "options",
    [
        FusionOptions(data_type="rgb8"),
        FusionOptions(
            data_type="uint16", mask=triangle(150), extent=(X + 9, Y - 150, X + 150, Y - 9)
        ),
    ],
)
def test_the_options_hold(pair, options):
    found, written = both(pair.folder, [pair.ms, pair.pan], method="linear", options=options)
    dataset = gdal.Open(str(written))
    left, _, _, top, _, _ = dataset.GetGeoTransform()
    side = dataset.RasterXSize
    view = found.read(0, (left, top - side, left + side, top), (side, side), QUIET)
    assert np.abs(view.astype(int) - dataset.GetRasterBand(1).ReadAsArray()).max() <= 1


def test_a_raw_product_lies_where_its_rpcs_say(tmp_path, pair):
    pan = pair.other_pan(pair.pan_values, (0, 1, 0, 0, 0, 1), crs=None)
    gdal.Open(str(pan), gdal.GA_Update).SetMetadata(RPC, "RPC")
    ms = pair.other_ms(pair.ms_values, (0, 1, 0, 0, 0, 1), crs=None)
    found, written = both(tmp_path, [ms, pan], method="linear")
    warped = gdal.Warp(
        "", str(written), format="MEM", width=400, height=400, dstNodata=np.nan, errorThreshold=0
    )
    left, across, _, top, _, down = warped.GetGeoTransform()
    view = found.read(0, (left, top + 400 * down, left + 400 * across, top), (400, 400), QUIET)
    assert np.isclose(view, warped.ReadAsArray()[0], atol=0.1, equal_nan=True).mean() > 0.98


def test_a_remote_scene_with_clouds_keeps_no_secret_and_is_repaired_with_a_new_one(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    scene = farm.observed(farm.made_up_ground(256), clouds=[(0.25, 0.25, 0.15)])
    item = farm.write_scene(
        tmp_path, date(2024, 5, 1), *scene, corner=(X, Y), blocks={10: 128, 20: 128}
    )
    path, options = tmp_path / "a.bandfusion", FusionOptions(clouds="mask")
    with Catalogue(tmp_path) as server, saving.keeping() as kept:
        bare = f"{server.fresh(signature='sig=SECRET')}/{item.relative_to(tmp_path).as_posix()}"
        workflows.sharpen(f"{bare}?sig=SECRET", path, method="regression", options=options)
        found = LiveLayer(str(path), kept[0]).views(QUIET)
        for side in (256, 64):
            view = whole(found, 8, (side, side), 256, 10)
            assert view[side // 4, side // 4] == 0 and view[-side // 4, -side // 4] > 1000
        assert "SECRET" not in path.read_text()
        refusal(lambda: LiveLayer(str(path)).views(QUIET), "403", "signature")
        monkeypatch.setattr(saving, "fit", None)
        repair(path, {bare: f"{bare}?sig=SECRET"}, QUIET)
    assert "SECRET" not in path.read_text() and len(kept) == 2


def test_saving_as_a_geotiff_fits_nothing(scene, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "measure", None)
    assert np.array_equal(read(workflows.sharpen(scene.path, tmp_path / "o.tif")), scene.written)
    options = FusionOptions(extent=(X + 10, Y - 90, X + 60, Y - 20), bands="2")
    part = read(workflows.sharpen(scene.path, tmp_path / "o.tif", options=options))
    np.testing.assert_allclose(part, scene.written[1:2, 20:90, 10:60], atol=0.1)
    refusal(
        lambda: workflows.sharpen(scene.path, tmp_path / "o.tif", options=FusionOptions(mtf=0.2)),
        "`mtf`",
    )


def test_other_tools_say_to_save_it(scene):
    refusal(lambda: workflows.quality(scene.pan, scene.path, 4), "save it as a GeoTIFF")
    try:
        message = gdal.Open(str(scene.path)) or gdal.GetLastErrorMsg()
    except RuntimeError as error:
        message = str(error)
    assert "Save as GeoTIFF" in message


def test_what_gives_no_live_layer(pair, cube):
    path = pair.folder / "a.bandfusion"
    refusal(lambda: workflows.sharpen(cube.hsi, path, guide=cube.msi, method="cnmf"), "whole image")
    options = FusionOptions(uncertainty=pair.out)
    refusal(lambda: workflows.pansharpen(pair.pan, pair.ms, path, options=options), "`uncertainty`")
    assert not path.exists()


def test_the_file_does_not_grow_with_its_scene_and_names_no_folder(tmp_path):
    sizes = []
    for side in (96, 384):
        pair = PanScene(tmp_path, side)
        path = workflows.pansharpen(pair.pan, pair.ms, tmp_path / "a.bandfusion")
        assert tmp_path.name not in path.read_text()
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.1 * sizes[0] < 50_000


@pytest.mark.parametrize("form", ["{}/a.tif", 'NETCDF:"{}/a.tif":red', "/vsizip/{}/a.tif/b.tif"])
def test_paths_within_gdals_names_are_relative(tmp_path, form):
    (tmp_path / "a.tif").touch()
    stored = document._stored(form.format(tmp_path.as_posix()), tmp_path / "maps")
    assert stored == form.format("./..")
    assert document._found(stored, tmp_path / "x" / "maps") == form.format(
        (tmp_path / "x").as_posix()
    )


def test_a_moved_or_changed_input_is_noticed_at_once_and_repaired(pair, monkeypatch):
    monkeypatch.setattr(layer, "_RECHECK", 0)
    path = workflows.pansharpen(pair.pan, pair.ms, pair.folder / "a.bandfusion", method="gsa")
    live, moved = LiveLayer(str(path)), pair.folder / "moved.tif"
    os.utime(pair.ms, (0, 0))  # as copying does
    before = whole(LiveLayer(str(path)).views(QUIET), 0, (192, 192), 192)
    pair.ms.rename(moved)
    refusal(lambda: LiveLayer(str(path)), "a.bandfusion", "'ms.tif', which has moved")
    refusal(lambda: live.views(QUIET), "moved")
    with monkeypatch.context() as patch:
        patch.setattr(saving, "fit", None)
        repair(path, {pair.ms.as_posix(): str(moved)}, QUIET)
    live = LiveLayer(str(path))
    write(moved, 2 * pair.ms_values, grid(4))
    refusal(lambda: live.views(QUIET), "'moved.tif', which has changed")
    after = whole(LiveLayer(str(repair(path, {}, QUIET))).views(QUIET), 0, (192, 192), 192)
    np.testing.assert_allclose(after, 2 * before, rtol=1e-3)


def test_a_broken_or_newer_file_is_refused(scene, tmp_path):
    path, text = tmp_path / "b.bandfusion", scene.path.read_text()
    refusal(lambda: load(path, QUIET), "cannot be read")
    for changed, words in (
        (text[:900], "damaged"),
        (text.replace('"format_version": 1', '"format_version": 2'), "newer format"),
        (
            text.replace(
                '"input": [', '"input": [{"class": "core.dependencies:require", "fields": {}}, '
            ),
            "damaged",
        ),
    ):
        path.write_text(changed)
        refusal(lambda: load(path, QUIET), words)


def test_a_method_that_is_a_function_is_fitted_on_opening(pair, monkeypatch):
    monkeypatch.setitem(METHODS, "high_pass", small_method.METHOD)
    found, written = both(pair.folder, [pair.ms, pair.pan], method="high_pass", weight=0.3)
    np.testing.assert_allclose(whole(found, 0, (192, 192), 192), read(written)[0], atol=0.1)


def test_the_hyperspectral_tool_gives_one_beside_its_endmembers(cube):
    path, table = cube.folder / "a.bandfusion", cube.folder / "spectra.csv"
    refusal(lambda: workflows.cnbtd(cube.hsi, cube.msi, path, abundances=cube.out), "`abundances`")
    assert workflows.cnbtd(cube.hsi, cube.msi, path, endmembers=table).output == path
    wanted = read(workflows.cnbtd(cube.hsi, cube.msi, cube.out).output)
    image = load(path, QUIET).read(Window.whole(wanted.shape[1:]))
    assert table.exists() and np.abs(image.data - wanted).max() < 1e-3 * wanted.max()


def test_a_file_of_format_1_opens_whole_in_any_release(tmp_path):
    """Its folder is never rewritten: it stands for what users have stored."""
    folder = Path(shutil.copytree(Path(__file__).with_name("live_format_1"), tmp_path / "copy"))
    path = folder / "layer.bandfusion"
    path.write_text(re.sub(r'"release": "[^"]*"', '"release": "another"', path.read_text()))
    result = load(path, QUIET)
    (step,), options = result.plan.steps, result.plan.request.options
    assert (step.method.name, step.settings.sharpness, options.bands) == ("linear", 0.2, "3, 1")
    image = result.read(Window(0, 0, 64, 64))
    assert (
        result.outline.area == Window(0, 0, 48, 60)
        and image.valid[2, 2]
        and not image.valid[40, 40]
    )
    assert (
        abs(image.data[0, :20, :20].mean() / read(folder / "ms.tif")[2, :5, :5].mean() - 1) < 0.01
    )
