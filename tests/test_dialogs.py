"""Both dialogs, driven on real layers."""

import base64
import os
from contextlib import nullcontext
from datetime import date
from pathlib import Path

import numpy as np
import pytest
import small_method
from qgis.core import (
    QgsApplication,
    QgsAuthMethodConfig,
    QgsPointXY,
    QgsProcessingException,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
    QgsVectorLayer,
)
from qgis.gui import QgsGui
from qgis.PyQt.QtCore import QEvent, QMimeData, QPoint, QPointF, Qt, QUrl
from qgis.PyQt.QtGui import QDropEvent, QMouseEvent
from qgis.PyQt.QtTest import QSignalSpy, QTest
from qgis.PyQt.QtWidgets import QDialogButtonBox, QTextBrowser
from support import CubeScene, PanScene, X, Y, ergas, grid, leftovers, read, wait_until, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.estimation.kernels import Kernels
from bandfusion.algorithms.methods.registry import METHODS
from bandfusion.algorithms.pipeline import previewing
from bandfusion.algorithms.workflows import comparing
from scripts import farm
from scripts.catalogue_server import Catalogue


def add(*paths):
    return [
        QgsProject.instance().addMapLayer(QgsRasterLayer(str(path), path.stem)) for path in paths
    ]


def problems(dialog):
    shown = [field.problem.text() for field in dialog.form.fields.values()]
    return [*filter(None, shown), *([dialog.found.text()] if dialog.failed else [])]


def opened(gui, name):
    gui.actions[name].trigger()
    dialog = gui.dialogs[name]
    wait_until(lambda: dialog.preview is not None or problems(dialog))
    assert not problems(dialog)
    return dialog


def click(button):
    QTest.mouseClick(button, Qt.MouseButton.LeftButton)


def change(dialog, **values):
    """Sets fields, and waits for their check and any new preview."""
    for name, value in values.items():
        dialog.form.fields[name].set(value)
    wait_until(lambda: not dialog.busy)


def results():
    return [
        layer for layer in QgsProject.instance().mapLayers().values() if "(fused)" in layer.name()
    ]


def finish(dialog):
    wait_until(lambda: dialog.run is None)
    return results()


@pytest.fixture(params=["sharpen", "cnbtd"])
def running(request, gui, gate, pair, cube):
    """A dialog whose run is under way, and held."""
    add(pair.pan, pair.ms) if request.param == "sharpen" else add(cube.hsi, cube.msi)
    dialog = opened(gui, request.param)
    change(dialog, OUTPUT=str(pair.out))
    gate.clear()
    gate.reached.clear()
    click(dialog.run_button)
    wait_until(gate.reached.is_set)
    return dialog


def test_each_dialog_preselects_its_own_pair_among_rasters(gui, pair, cube):
    QgsProject.instance().addMapLayer(QgsVectorLayer("Point", "points", "memory"))
    hsi, ms, msi, pan = add(cube.hsi, pair.ms, cube.msi, pair.pan)
    sharpen, fuse = (opened(gui, name).form.fields for name in ("sharpen", "cnbtd"))
    assert [
        sharpen["GUIDE"].get(),
        sharpen["INPUT"].get(),
        fuse["HSI"].get(),
        fuse["MSI"].get(),
    ] == [
        pan,
        ms,
        hsi,
        msi,
    ]
    assert sharpen["INPUT"].widget.count() == 4
    found = gui.dialogs["cnbtd"].found.text()
    assert all(
        part in found
        for part in (
            "Ratio 4",
            "32 bands",
            "100% overlap",
            "response: estimated",
            "64 x 64",
            "about",
        )
    )


def test_an_empty_project_is_told_beside_the_field(gui):
    gui.actions["sharpen"].trigger()
    dialog = gui.dialogs["sharpen"]
    wait_until(dialog.form.fields["INPUT"].problem.isVisible)
    assert not dialog.run_button.isEnabled()


def test_problems_appear_beside_their_field_before_run(gui, pair, cube):
    add(cube.hsi, cube.msi)
    dialog = opened(gui, "cnbtd")
    for name, bad, good, words in (
        ("R", 40, 3, "1 to 32"),
        ("OUTPUT", str(cube.hsi), "", "also an input"),
        ("RESPONSE_FILE", str(cube.msi), "", "msi.tif"),
    ):
        change(dialog, **{name: bad})
        problem = dialog.form.fields[name].problem
        assert problem.isVisible() and words in problem.text() and not dialog.run_button.isEnabled()
        change(dialog, **{name: good})
        assert not problem.isVisible() and dialog.run_button.isEnabled()


@pytest.mark.parametrize("method", ["fast", "gsa"])
def test_preview_and_run_equal_the_toolbox(gui, tmp_path, method):
    import processing

    scene = PanScene(tmp_path, 512)
    pan, ms = add(scene.pan, scene.ms)
    canvas = gui.iface.mapCanvas()
    canvas.setDestinationCrs(pan.crs())
    canvas.setExtent(QgsRectangle(X + 290, Y - 210, X + 310, Y - 190))
    dialog = opened(gui, "sharpen")
    change(dialog, METHOD=method)
    tool, choice = ("dccnp", "MODEL") if method == "fast" else ("pansharpen", "METHOD")
    expected = read(
        processing.run(
            f"bandfusion:{tool}", {"PAN": pan, "MS": ms, choice: method, "OUTPUT": str(scene.out)}
        )["OUTPUT"]
    )
    window = dialog.preview.window
    assert (window.row, window.col, *window.shape) == pytest.approx((72, 172, 256, 256), abs=1)
    np.testing.assert_allclose(dialog.preview.after.data, window.cut(expected), atol=0.1)
    click(dialog.run_button)
    (layer,) = finish(dialog)
    assert (read(layer.source()) == expected).all() and layer.renderer().usesBands() == [3, 2, 1]
    assert "bandfusion:sharpen" in last_history_entry()


def last_history_entry():
    if hasattr(QgsGui, "historyProviderRegistry"):
        return QgsGui.historyProviderRegistry().queryEntries()[-1].entry["python_command"]
    from processing.core.ProcessingLog import ProcessingLog

    return ProcessingLog.getLogEntries()[-1].text


def test_cnbtd_presets_plots_and_result(gui, tmp_path):
    scene = CubeScene(tmp_path)
    add(scene.hsi, scene.msi)
    dialog = opened(gui, "cnbtd")
    fields, automatic = dialog.form.fields, dialog.preview
    assert (
        not fields["R"].widget.isEnabled() and "chosen from the data" in dialog.explanation.text()
    )
    for _ in range(2):
        QTest.keyClick(fields["PRESET"].widget, Qt.Key.Key_Down)
    assert fields["R"].widget.isEnabled() and "product of the factors" in dialog.explanation.text()
    assert [fields[name].get() for name in ("R", "L", "LAMBDA", "PRESET")] == [10, 20, 0.1, "paper"]
    assert all(fields[name].widget.toolTip() for name in ("R", "L", "LAMBDA", "MU", "BETA"))
    wait_until(lambda: dialog.preview is not automatic)
    files = {"ENDMEMBERS": "e.csv", "ABUNDANCES": "a.tif", "REPORT": "r.html"}
    change(dialog, R=4, **{name: str(tmp_path / file) for name, file in files.items()})
    objective = dialog.preview.step.method.decomposition.convergence.objective
    assert [value for _, value in dialog.convergence.curves[0][1:]] == objective

    before, spot = dialog.spectrum.curves, QPointF(dialog.swipe.rect().center() + QPoint(-60, 40))
    left = Qt.MouseButton.LeftButton
    QgsApplication.sendEvent(
        dialog.swipe,
        QMouseEvent(QEvent.Type.MouseMove, spot, left, left, Qt.KeyboardModifier.NoModifier),
    )
    assert dialog.spectrum.curves != before and dialog.swipe.position < 0.45
    assert [
        x for x, _ in dialog.spectrum.curves[0]
    ] == scene.wavelengths.tolist() and not dialog.grab().isNull()

    click(dialog.run_button)
    maps, layer = sorted(finish(dialog), key=lambda layer: layer.bandCount())
    assert maps.bandCount() == 4 and all((tmp_path / file).exists() for file in files.values())
    workflows.cnbtd(
        scene.hsi, scene.msi, scene.out, settings=workflows.CnbtdSettings(4, 20, 0.1, refine=False)
    )
    assert (read(layer.source()) == read(scene.out)).all()


def test_band_files_come_with_their_siblings_and_the_map_view(gui, pair):
    stem = "LC08_L1TP_195025_20130707_20170503_01_T1_B"
    bands = add(*(pair.other_ms(pair.ms_values[n], name=f"{stem}{n + 2}.TIF") for n in range(3)))
    pan, other = add(
        pair.pan.rename(pair.folder / f"{stem}8.TIF"), pair.ms.rename(pair.folder / "x.tif")
    )
    QgsProject.instance().removeMapLayer(other)
    gui.iface.mapCanvas().setDestinationCrs(pan.crs())
    gui.iface.mapCanvas().setExtent(QgsRectangle(X + 80, Y - 110, X + 100, Y - 90))
    dialog = opened(gui, "sharpen")
    fields = dialog.form.fields
    assert [fields["GUIDE"].get(), fields["INPUT"].get(), *fields["INPUT_EXTRA"].get()] == [
        pan,
        *bands,
    ]
    assert fields["INPUT_EXTRA"].widget.currentText() == "B3, B4"
    assert fields["INPUT"].widget.shown_text().endswith("_B2")
    change(dialog, EXTENT=True, METHOD="gsa")
    click(dialog.run_button)
    (layer,) = finish(dialog)
    assert layer.bandCount() == 3 and 20 <= layer.width() < 192
    fields["GUIDE"].set(None)
    assert fields["INPUT_EXTRA"].widget.count() == 2  # not the PAN, the layer itself or the result


def test_sentinel_2_band_files_are_all_written(gui, pair):
    values = {"B02_10m": pair.truth[0], "B08_10m": pair.truth[3], "B11_20m": pair.ms_values[1]}
    layers = add(
        *(
            write(pair.folder / f"T33_{name}.tif", band, grid(192 / len(band)))
            for name, band in values.items()
        )
    )
    dialog = opened(gui, "sharpen")
    assert sorted(dialog.chosen()[1]["INPUT"], key=layers.index) == layers
    assert dialog.preview.after.band_count == 3


def band_rows(dialog):
    table = dialog.bands
    rows = map(table.topLevelItem, range(table.topLevelItemCount()))
    return [(row.text(1), table.itemWidget(row, 2).currentText(), row.text(3)) for row in rows]


def test_a_role_is_overruled_in_the_band_table_even_after_a_refusal(gui, pair):
    def choose(item, role):
        dialog.bands.itemWidget(item, 2).setCurrentText(role)
        wait_until(lambda: not dialog.busy)

    _, _, other = add(pair.pan, pair.ms, pair.other_ms(pair.ms_values, name="second.tif"))
    dialog = opened(gui, "sharpen")
    choose(dialog.bands.topLevelItem(1), "Quality")
    assert problems(dialog) and band_rows(dialog) == [("1 m", "PAN", ""), ("4 m", "Quality", "")]
    choose(dialog.bands.topLevelItem(1), "Spectral")
    dialog.bands.topLevelItem(1).setExpanded(True)
    choose(dialog.bands.topLevelItem(1).child(3), "Ancillary")
    assert dialog.form.fields["ROLES"].get() == "1-4=spectral; 4=ancillary"
    assert band_rows(dialog)[1:] == [("4 m", "Spectral", "Sharpened"), ("4 m", "Ancillary", "Kept")]
    click(dialog.run_button)
    wait_until(results)
    assert (read(results()[0].source())[3, ::4, ::4] == pair.ms_values[3]).all()
    change(dialog, INPUT=other)
    assert not dialog.form.fields["ROLES"].get()


def test_the_band_table_shows_a_guessed_pan_as_one(gui, pair):
    ms, sharp = add(pair.ms, write(pair.folder / "sharp.tif", pair.pan_values, grid(1)))
    dialog = opened(gui, "sharpen")
    change(dialog, GUIDE=None, INPUT=sharp, INPUT_EXTRA=[ms])
    assert band_rows(dialog)[0] == ("1 m", "PAN", "Guide")
    dialog.bands.itemWidget(dialog.bands.topLevelItem(0), 2).setCurrentText("Spectral")
    wait_until(lambda: not dialog.busy)
    assert band_rows(dialog)[0] == ("1 m", "Spectral", "Guide, kept")


def test_a_dropped_product_lists_its_bands_and_times_and_runs(gui, pair, data):
    add(pair.pan, pair.ms)
    dialog = opened(gui, "sharpen")
    before, dropped = dialog.preview, QMimeData()
    dropped.setUrls([QUrl.fromLocalFile(str(data / "pan/delivered/landsat8_marburg"))])
    copy, left = Qt.DropAction.CopyAction, Qt.MouseButton.LeftButton
    dialog.dropEvent(QDropEvent(QPointF(9, 9), copy, dropped, left, Qt.KeyboardModifier.NoModifier))
    wait_until(lambda: dialog.preview is not before)
    rows = band_rows(dialog)
    assert rows[:2] == [("15 m", "PAN", "Guide"), ("30 m", "Spectral", "Sharpened")]
    assert {row[1:] for row in rows[2:]} == {("Thermal", "Left out")}
    methods = dialog.form.fields["METHOD"].widget
    assert "about" in methods.itemText(methods.findData("dccnp"))
    click(dialog.run_button)
    (layer,) = finish(dialog)
    assert (layer.bandCount(), layer.rasterUnitsPerPixelX()) == (8, 15)
    assert layer.renderer().usesBands() == [4, 3, 2] and "marburg" in layer.name()
    drawn = layer.renderer().block(1, layer.extent(), 40, 40)
    assert 40 < np.mean([drawn.color(row, row) & 255 for row in range(40)]) < 200


def test_help_is_the_tools_own(gui):
    gui.actions["sharpen"].trigger()
    dialog = gui.dialogs["sharpen"]
    click(dialog.findChild(QDialogButtonBox).button(QDialogButtonBox.StandardButton.Help))
    assert "Sharper guide" in dialog.findChild(QTextBrowser).toPlainText()


def test_previews_stay_out_of_the_task_manager_which_can_lose_them(gui, pair):
    add(pair.pan, pair.ms)
    tasks = QSignalSpy(QgsApplication.taskManager().taskAdded)
    assert opened(gui, "sharpen").preview.after.band_count == 4 and not len(tasks)


def test_a_change_cancels_a_stale_preview(gui, gate, pair):
    add(pair.pan, pair.ms)
    dialog, shown = opened(gui, "sharpen"), []
    expected = read(workflows.pansharpen(pair.pan, pair.ms, pair.out, method="gsa"))
    dialog.previewer.done.connect(shown.append)
    gate.clear()
    gate.reached.clear()
    dialog.form.fields["METHOD"].set("atwt")
    wait_until(gate.reached.is_set)
    dialog.form.fields["METHOD"].set("gsa")
    gate.set()
    wait_until(lambda: shown and not dialog.previewer.busy)
    assert len(shown) == 1 and np.allclose(shown[0].after.data, expected, atol=0.01)


@pytest.fixture
def calls(monkeypatch):
    """The names of the slow steps, as they are taken."""
    taken = []

    def counted(name, step):
        return lambda *arguments, **keywords: taken.append(name) or step(*arguments, **keywords)

    for name, step in (("measured", "measure_step"), ("fitted", "fit_step")):
        monkeypatch.setattr(previewing, step, counted(name, getattr(previewing, step)))
    monkeypatch.setattr(Kernels, "among", counted("prepared", Kernels.among))
    return taken


@pytest.mark.parametrize("name", ["sharpen", "cnbtd"])
def test_what_is_only_written_leaves_the_preview_alone(gui, gate, calls, cube, name):
    add(cube.hsi, cube.msi)
    dialog = opened(gui, name)
    calls.clear()
    gate.clear()
    gate.reached.clear()
    click(dialog.preview_button)
    wait_until(gate.reached.is_set)
    before, shown = dialog.preview, []
    dialog.previewer.done.connect(shown.append)
    dialog.form.fields["OUTPUT"].set(str(cube.hsi))
    wait_until(lambda: problems(dialog))
    gate.set()
    wait_until(lambda: not dialog.busy)
    assert shown[0] is dialog.preview is not before and not dialog.run_button.isEnabled()
    change(dialog, OUTPUT=str(cube.out), DATA_TYPE="float64", COG=True)
    assert len(shown) == 1 and dialog.run_button.isEnabled() and "about" in dialog.found.text()
    assert dialog.summary.size == 64 * 64 * 32 * 8
    change(dialog, BANDS="3-7")
    assert dialog.preview.after.band_count == 5 and not calls


def test_a_preview_keeps_what_a_change_cannot_alter(gui, calls, cube):
    add(cube.hsi, cube.msi)
    dialog = opened(gui, "cnbtd")
    calls.clear()
    change(dialog, PRESET="refined", R=3, SEED=1)
    assert calls[0] == "fitted" and "measured" not in calls
    workflows.cnbtd(cube.hsi, cube.msi, cube.out, settings=workflows.CnbtdSettings(3, seed=1))
    np.testing.assert_allclose(dialog.preview.after.data, read(cube.out), rtol=1e-5)
    calls.clear()
    change(dialog, COREGISTER=False)
    assert calls[:3] == ["measured", "fitted", "prepared"]

    before = dialog.preview.after.data
    write(cube.hsi, 2 * cube.hsi_values, grid(4))
    click(dialog.preview_button)
    wait_until(lambda: not dialog.busy)
    np.testing.assert_allclose(dialog.preview.after.data, 2 * before, rtol=0.01)


def test_what_is_kept_survives_a_cancelled_preview_and_still_warns(gui, gate, pair):
    values = pair.ms_values.copy()
    values[:, :9] = 0
    add(pair.pan, pair.other_ms(values.astype(np.uint16)))
    dialog = opened(gui, "sharpen")
    gate.clear()
    gate.reached.clear()
    dialog.form.fields["METHOD"].set("fast")
    wait_until(gate.reached.is_set)
    dialog.form.fields["BANDS"].set("1")
    gate.set()
    wait_until(lambda: not dialog.busy)
    assert not problems(dialog) and dialog.preview.after.band_count == 1
    assert dialog.warnings.text().count("untagged collar") == 1


def test_cancel(running, pair):
    assert not running.run_button.isEnabled()
    click(running.cancel_button)
    assert (
        not finish(running)
        and running.status.text() == "Cancelled."
        and running.run_button.isEnabled()
    )
    assert not pair.out.exists() and not leftovers(pair.folder)


def test_removing_the_layers_mid_run(running, gate):
    QgsProject.instance().removeAllMapLayers()
    gate.set()
    assert len(finish(running)) == 1


def test_closing_mid_run_lets_the_run_finish(running, gate):
    running.close()
    gate.set()
    assert len(finish(running)) == 1


def test_unloading_mid_run_and_loading_again(running, gui, gate, pair):
    gui.unload()
    wait_until(lambda: not QgsApplication.taskManager().countActiveTasks())
    assert QgsApplication.processingRegistry().providerById("bandfusion") is None
    assert not results() and not pair.out.exists() and not leftovers(pair.folder)
    gate.set()
    gui.initGui()
    assert opened(gui, "cnbtd").run_button.isEnabled()


def test_settings_are_remembered(gui, cube):
    add(cube.hsi, cube.msi)
    change(opened(gui, "cnbtd"), PRESET="paper", R=5, LAMBDA=0.02)
    gui.unload()
    gui.initGui()
    fields = opened(gui, "cnbtd").form.fields
    assert [fields[name].get() for name in ("R", "LAMBDA", "PRESET")] == [5, 0.02, "paper"]


def test_the_ticks_follow_their_layer(gui, pair):
    names = ("june_red", "june_green", "july_red")
    june, further, july, _ = add(
        *(pair.other_ms(pair.ms_values[0], name=f"{name}.tif") for name in names), pair.pan
    )
    fields = opened(gui, "sharpen").form.fields
    fields["INPUT"].set(june)
    fields["INPUT_EXTRA"].set([further])
    fields["INPUT"].set(july)
    assert further not in fields["INPUT_EXTRA"].get()
    fields["INPUT"].set(june)
    assert fields["INPUT_EXTRA"].get() == [further]


def test_warnings_stand_beside_the_preview_and_the_result(gui, cube):
    cube.hsi_values[5] = 0
    add(write(cube.folder / "dead.tif", cube.hsi_values, grid(4)), cube.msi)
    dialog = opened(gui, "cnbtd")
    shown = dialog.warnings.text()
    assert dialog.warnings.isVisible() and "6" in shown and "Displacement" in dialog.measured.text()
    dialog.warnings.clear()
    click(dialog.run_button)
    assert finish(dialog) and dialog.warnings.text() == shown


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setitem(METHODS, small_method.METHOD.name, small_method.METHOD)
    yield
    monkeypatch.undo()
    QgsApplication.processingRegistry().providerById("bandfusion").refreshAlgorithms()


def test_a_newly_registered_method_runs_everywhere(registered, gui, pair, monkeypatch):
    import processing

    pan, ms = add(pair.pan, pair.ms)
    values = {"PAN": pan, "MS": ms, "METHOD": "high_pass", "OUTPUT": str(pair.out)}
    with pytest.raises(QgsProcessingException, match="WEIGHT cannot be 3"):
        processing.run("bandfusion:pansharpen", {**values, "WEIGHT": 3})
    plain = read(processing.run("bandfusion:pansharpen", {**values, "WEIGHT": 0})["OUTPUT"])
    fused = read(processing.run("bandfusion:pansharpen", {**values, "WEIGHT": 0.9})["OUTPUT"])
    assert ergas(pair.truth, fused) < 0.5 * ergas(pair.truth, plain)

    monkeypatch.setattr(comparing, "METHODS", {"high_pass": comparing.METHODS["high_pass"]})
    scores = workflows.compare(pair.ms, pair.pan).scores
    assert scores["high_pass"]["ERGAS"] < scores["cubic"]["ERGAS"]

    dialog = opened(gui, "sharpen")
    change(dialog, METHOD="gsa")
    assert not dialog.form.fields["WEIGHT"].widget.isEnabled()
    change(dialog, METHOD="high_pass", WEIGHT=0.9)
    click(dialog.run_button)
    (layer,) = finish(dialog)
    assert (read(layer.source()) == fused).all()


@pytest.fixture
def like_windows(monkeypatch):
    """A file that this process holds open cannot be replaced."""
    rename = os.replace

    def refusing(source, target):
        if Path(target) in (link.resolve() for link in Path("/proc/self/fd").iterdir()):
            raise PermissionError(13, "Access is denied")
        rename(source, target)

    monkeypatch.setattr(os, "replace", refusing)


@pytest.mark.parametrize("held_elsewhere", [False, True])
def test_running_again_into_a_loaded_output(gui, pair, like_windows, held_elsewhere):
    add(pair.pan, pair.ms)
    dialog = opened(gui, "sharpen")
    change(dialog, METHOD="atwt", OUTPUT=str(pair.out))
    click(dialog.run_button)
    (layer,) = finish(dialog)
    earlier = read(pair.out)
    expected = read(workflows.pansharpen(pair.pan, pair.ms, pair.folder / "o.tif", method="gsa"))
    change(dialog, METHOD="gsa")
    with pair.out.open("rb") if held_elsewhere else nullcontext():
        click(dialog.run_button)
        layers = finish(dialog)
    assert layer.isValid() and layer.renderer().usesBands() == [3, 2, 1]
    if held_elsewhere:
        (kept,) = (other for other in layers if other is not layer)
        assert (read(kept.source()) == expected).all() and (read(pair.out) == earlier).all()
        assert Path(kept.source()).name in dialog.warnings.text()
    else:
        assert layers == [layer] and not dialog.warnings.text()
        assert layer.dataProvider().sample(QgsPointXY(X + 9.5, Y - 9.5), 1)[0] == expected[0, 9, 9]


def test_the_preview_can_show_the_uncertainty(gui, pair):
    add(pair.pan, pair.ms)
    dialog = opened(gui, "sharpen")
    assert dialog.expected.text().startswith("Expect about")
    before = dialog.swipe.grab().toImage()
    dialog.shows_errors.setChecked(True)
    assert dialog.swipe.grab().toImage() != before
    grey = dialog.preview.error_picture()
    assert (grey[..., 0] == grey[..., 2]).all() and grey[..., 0].std() > 5
    change(dialog, METHOD="gsa")
    assert not dialog.shows_errors.isEnabled()
    change(dialog, UNCERTAINTY=str(pair.folder / "errors.tif"))
    assert "gsa" in dialog.form.fields["UNCERTAINTY"].problem.text()


@pytest.fixture
def catalogue(tmp_path, monkeypatch):
    """A server, and the path on it of an item's folder."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    scene = farm.observed(farm.made_up_ground(96))
    item = farm.write_scene(tmp_path, date(2024, 5, 1), *scene, blocks={10: 128, 20: 128})
    with Catalogue(tmp_path) as server:
        yield server, item.parent.name


def test_band_layers_from_a_catalogue_find_one_another_and_wait_for_a_preview(gui, catalogue):
    server, folder = catalogue
    address = server.fresh()
    for band in ("B04", "B08", "B11", "B12"):
        source = f"/vsicurl/{address}/{folder}/{band}.tif?sig={band}/SECRET"
        QgsProject.instance().addMapLayer(QgsRasterLayer(source, f"{folder} - {band}"))
    gui.actions["sharpen"].trigger()
    dialog = gui.dialogs["sharpen"]
    wait_until(lambda: not dialog.busy)
    assert not problems(dialog) and dialog.summary.bands == 4 and dialog.preview is None
    click(dialog.preview_button)
    wait_until(lambda: not dialog.busy)
    assert dialog.preview.after.data.max() < 1  # reflectance, by the item beside the files
    click(dialog.run_button)
    assert finish(dialog)[0].bandCount() == 4


@pytest.mark.conda
def test_a_login_comes_from_qgis_and_goes_into_nothing(gui, catalogue, tmp_path):
    import processing

    (server, folder), manager, login = (
        catalogue,
        QgsApplication.authManager(),
        QgsAuthMethodConfig(),
    )
    assert manager.setMasterPassword("master", True)
    login.setName("catalogue")
    login.setMethod("Basic")
    login.setConfigMap({"username": "me", "password": "SECRET"})
    manager.storeAuthenticationConfig(login)
    address = server.fresh(login="Basic " + base64.b64encode(b"me:SECRET").decode())
    layer = QgsRasterLayer(f"/vsicurl/{address}/{folder}/B04.tif authcfg='{login.id()}'", "red")
    output = tmp_path / "out.tif"
    given = {"INPUT": [layer], "METHOD": "regression", "OUTPUT": str(output)}
    processing.run("bandfusion:sharpen", given)
    assert len(read(output)) == 10 and b"SECRET" not in output.read_bytes()
