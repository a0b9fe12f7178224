"""The live layer in QGIS, and the dialogs' ways to it."""

import gc
import shutil
import weakref
from datetime import date

import numpy as np
import processing
import pytest
from osgeo import gdal
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsLayoutExporter,
    QgsLayoutItemMap,
    QgsMapRendererParallelJob,
    QgsMapSettings,
    QgsPointXY,
    QgsPrintLayout,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
)
from qgis.gui import QgsMessageBar
from qgis.PyQt.QtCore import QRectF, QSize
from support import X, Y, grid, read, reduce, spectral_tags, wait_until, write
from test_dialogs import add, change, click, finish, opened, problems

from bandfusion.algorithms import workflows
from bandfusion.algorithms.pipeline import fitting
from bandfusion.plugin.live.registry import live_layer
from scripts import farm

needs_provider = pytest.mark.conda


def pixels(image):
    bits = image.constBits()
    bits.setsize(image.height() * image.bytesPerLine())
    return np.frombuffer(bits, np.uint8).reshape(image.height(), -1, 4).astype(int)


def job_for(layer, crs=None, side=250):
    settings = QgsMapSettings()
    settings.setLayers([layer])
    settings.setDestinationCrs(QgsCoordinateReferenceSystem(crs) if crs else layer.crs())
    settings.setOutputSize(QSize(side, side))
    settings.setExtent(settings.layerExtentToOutputExtent(layer, layer.extent()))
    job = QgsMapRendererParallelJob(settings)
    job.start()
    return job


def drawn(layer, side=250):
    job = job_for(layer, side=side)
    job.waitForFinished()
    assert not job.errors()
    return pixels(job.renderedImage())


@pytest.fixture
def twins(plugin, qgis_new_project, qgis_iface, pair):
    """A live layer and its GeoTIFF, in one style. Only the test draws them, and not the canvas."""
    qgis_iface.mapCanvas().freeze(True)
    live, written = (
        workflows.pansharpen(pair.pan, pair.ms, pair.folder / name)
        for name in ("a.bandfusion", "a.tif")
    )
    layers = live_layer(live, "live"), QgsRasterLayer(str(written), "written")
    layers[1].setRenderer(layers[0].renderer().clone())
    yield QgsProject.instance().addMapLayers(list(layers))
    QgsProject.instance().clear()
    qgis_iface.mapCanvas().freeze(False)


@needs_provider
def test_it_draws_as_its_geotiff_does(twins):
    live, written = map(drawn, twins)
    assert written[..., :3].std() > 30 and (np.abs(live - written).max(axis=-1) <= 1).mean() > 0.97


@needs_provider
def test_it_is_reprojected_as_gdal_would_its_geotiff(twins, pair):
    """QGIS reprojects to within a screen pixel or so, which here is a tenth of the layer's."""
    job = job_for(twins[0], "EPSG:4326", 2000)
    job.waitForFinished()
    box, path = job.mapSettings().visibleExtent(), str(pair.out)
    bounds = box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()
    gdal.Warp(
        path, twins[1].source(), dstSRS="EPSG:4326", outputBounds=bounds, width=2000, height=2000
    )
    warped = QgsRasterLayer(path)
    warped.setRenderer(twins[0].renderer().clone())
    live, wanted = pixels(job.renderedImage()), drawn(warped, 2000)
    assert wanted[..., :3].std() > 30 and (np.abs(live - wanted).max(axis=-1) <= 1).mean() > 0.9


@needs_provider
def test_identify_statistics_and_a_layout(twins):
    point, providers = QgsPointXY(X + 50.5, Y - 20.5), [layer.dataProvider() for layer in twins]
    ours, theirs = (
        one.identify(point, Qgis.RasterIdentifyFormat.Value).results() for one in providers
    )
    assert ours == pytest.approx(theirs, abs=0.1) and providers[0].sample(point, 2) == (
        ours[2],
        True,
    )
    assert not providers[0].sample(QgsPointXY(0, 0), 1)[1]
    assert providers[0].bandStatistics(1).mean == pytest.approx(providers[1].bandStatistics(1).mean)
    layout = QgsPrintLayout(QgsProject.instance())
    layout.initializeDefaults()
    layout.addLayoutItem(item := QgsLayoutItemMap(layout))
    item.attemptSetSceneRect(QRectF(0, 0, 200, 200))
    item.setCrs(twins[0].crs())
    item.setExtent(twins[0].extent())
    pages = []
    for layer in twins:
        item.setLayers([layer])
        pages.append(pixels(QgsLayoutExporter(layout).renderPageToImage(0, QSize(), 50)))
    assert pages[1].std() > 30 and np.abs(pages[0] - pages[1]).mean() < 1


@needs_provider
def test_a_project_reopens_from_another_folder(twins, pair, tmp_path_factory):
    project, before = QgsProject.instance(), drawn(twins[0])
    project.write(str(pair.folder / "map.qgs"))
    project.clear()
    copy = shutil.copytree(pair.folder, tmp_path_factory.mktemp("other") / "copy")
    pair.ms.unlink()
    assert project.read(str(copy / "map.qgs"))
    assert np.array_equal(drawn(project.mapLayersByName("live")[0]), before)
    # Without the plugin, its provider is unknown.
    text = (copy / "map.qgs").read_text().replace(">bandfusion<", ">absent<")
    (copy / "map.qgs").write_text(text)
    assert project.read(str(copy / "map.qgs")) and project.mapLayersByName("written")[0].isValid()


@needs_provider
def test_removing_it_mid_draw_frees_everything(twins, gate):
    gate.clear()
    gate.reached.clear()
    live, job = weakref.ref(twins[0].dataProvider().live), job_for(twins[0])
    wait_until(gate.reached.is_set)
    job.cancelWithoutBlocking()
    QgsProject.instance().removeMapLayer(twins[0].id())
    job.waitForFinished()
    del job
    gc.collect()
    assert live() is None


@needs_provider
def test_processing_makes_and_takes_one(plugin, qgis_new_project, pair, monkeypatch):
    monkeypatch.setattr("processing.gui.Postprocessing.iface", None)  # the test's has no layer tree
    given = {"INPUT": [str(pair.ms), str(pair.pan)], "METHOD": "linear"}
    processing.runAndLoadResults(
        "bandfusion:sharpen", {**given, "OUTPUT": str(pair.folder / "a.bandfusion")}
    )
    (layer,) = QgsProject.instance().mapLayers().values()
    assert layer.providerType() == "bandfusion" and layer.isValid()
    processing.run("bandfusion:sharpen", {"INPUT": [layer], "OUTPUT": str(pair.out)})
    found = processing.run("native:rasterlayerstatistics", {"INPUT": layer, "BAND": 2})
    assert found["MEAN"] == pytest.approx(read(pair.out)[1].mean())
    QgsProject.instance().clear()


def shown_on_map(gui, pair):
    add(pair.ms, pair.pan)
    dialog = opened(gui, "sharpen")
    change(dialog, OUTPUT=str(pair.out))
    return dialog


@needs_provider
def test_show_on_map_uses_the_previews_fit_and_so_does_saving(gui, pair, qgis_iface, monkeypatch):
    dialog = shown_on_map(gui, pair)
    monkeypatch.setattr(fitting, "measure", None)
    click(dialog.show_button)
    wait_until(dialog.status.text)
    (layer,) = QgsProject.instance().mapLayersByName("ms (live)")
    assert layer.source() == str(pair.folder / "out.bandfusion") and not pair.out.exists()
    canvas = qgis_iface.mapCanvas()
    canvas.setDestinationCrs(layer.crs())
    canvas.setExtent(QgsRectangle(X + 20, Y - 60, X + 60, Y - 20))
    for name, view in (("all", False), ("view", True)):
        gui.live_menu.save(layer, str(pair.folder / f"{name}.tif"), view=view)
        wait_until(lambda: not gui.live_menu.tasks)
    whole, part = (QgsProject.instance().mapLayersByName(name)[0] for name in ("all", "view"))
    assert whole.width() == 192 and 40 <= part.height() < 100


@needs_provider
def test_a_moved_input_is_said_and_repaired(gui, twins, pair, qgis_iface, monkeypatch):
    bar, path = QgsMessageBar(), twins[0].source()
    monkeypatch.setattr(qgis_iface, "messageBar", lambda: bar)
    moved = pair.ms.rename(pair.folder / "moved.tif")
    assert not QgsRasterLayer(path, "again", "bandfusion").isValid()
    wait_until(bar.items)
    assert "has moved" in bar.currentItem().text()
    gui.live_menu.repair(path, {pair.ms.as_posix(): str(moved)})
    wait_until(lambda: not gui.live_menu.tasks)
    assert not bar.items() and drawn(twins[0]).std() > 30


def test_the_button_shows_only_where_qgis_can_have_the_layer(gui, pair):
    dialog = shown_on_map(gui, pair)
    assert dialog.show_button.isVisible() == (Qgis.QGIS_VERSION_INT >= 33800)


def test_sentinel2_shows_what_was_sharpened_and_has_no_sharpness(gui, tmp_path):
    item = farm.write_scene(tmp_path, date(2024, 5, 1), *farm.observed(farm.made_up_ground(96)))
    gui.actions["sharpen"].trigger()
    dialog = gui.dialogs["sharpen"]
    change(dialog, PRODUCT=str(item))
    assert not problems(dialog) and dialog.composite.currentText() == "Vegetation (B11, B8A, B5)"
    assert not dialog.form.fields["SHARPNESS"].widget.isEnabled()
    assert dialog.expected.text().startswith("Expect about")
    dialog.composite.setCurrentIndex(dialog.composite.findData("Shortwave infrared"))
    click(dialog.run_button)
    (layer,) = finish(dialog)
    assert layer.renderer().usesBands() == [10, 8, 3]
    assert layer.styleManager().setCurrentStyle("Natural colour")
    assert layer.renderer().usesBands() == [3, 2, 1]


@pytest.mark.parametrize(
    ("name", "field"), [("sharpen", "GUIDE_PRODUCT"), ("cnbtd", "MSI_PRODUCT")]
)
def test_both_dialogs_take_a_product_as_the_guide(gui, tmp_path, name, field):
    ground = farm.made_up_ground(96)
    item = farm.write_scene(
        tmp_path, date(2024, 5, 1), *farm.observed(ground), corner=(X, Y), epsg=32633
    )
    mixes = np.random.default_rng(0).dirichlet(np.ones(4), 20)
    values = reduce(np.tensordot(mixes, ground[10], 1), 3)
    add(write(tmp_path / "cube.tif", values, grid(30), Metadata=spectral_tags(range(450, 950, 25))))
    gui.actions[name].trigger()
    dialog = gui.dialogs[name]
    change(dialog, **{field: str(item)})
    assert not problems(dialog) and dialog.summary.shape == (96, 96) and dialog.summary.bands == 20
