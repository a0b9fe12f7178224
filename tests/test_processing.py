"""The tools, through real QGIS."""

import csv
import gc
import os
from html import escape
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import (
    QgsApplication,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingModelAlgorithm,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsProject,
    QgsProperty,
    QgsRasterLayer,
    QgsRasterRange,
)
from support import ergas, grid, leftovers, read, spectral_tags, wait_until, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.live.document import read_document
from bandfusion.algorithms.workflows import comparing
from benchmarks import scenes
from scripts.checkout import ROOT

pytestmark = pytest.mark.usefixtures("plugin", "qgis_new_project")
TOOLS = ["sharpen", "dccnp", "pansharpen", "cnbtd", "quality", "qnr", "degrade", "compare", "train"]


def plain(parameters):
    return {
        key: str(value) if hasattr(value, "__fspath__") else value
        for key, value in parameters.items()
    }


def run(tool, feedback=None, **parameters):
    import processing

    return processing.run(f"bandfusion:{tool}", plain(parameters), feedback=feedback)


def without_warnings(results):
    assert results.pop("WARNINGS") == ""
    return results


def error_of(tool, **parameters):
    with pytest.raises(QgsProcessingException) as caught:
        run(tool, **parameters)
    assert "Traceback" not in str(caught.value)
    return str(caught.value)


def added(path, name="layer"):
    return QgsProject.instance().addMapLayer(QgsRasterLayer(str(path), name))


@pytest.mark.parametrize("tool", TOOLS)
def test_every_tool_has_help_an_icon_and_a_reference_entry(tool):
    algorithm = QgsApplication.processingRegistry().algorithmById(f"bandfusion:{tool}")
    reference = (ROOT / "docs/tools.md").read_text()
    assert (
        not algorithm.icon().pixmap(24).isNull()
        and algorithm.declaration.summary
        and f"## `{tool}`" in reference
    )
    for parameter in algorithm.parameterDefinitions():
        assert parameter.help() and f"`{parameter.name()}`" in reference


def test_dccnp_needs_only_its_two_layers_and_reports_progress(pair):
    feedback, shares = QgsProcessingFeedback(), []
    feedback.progressChanged.connect(shares.append)
    result = run(
        "dccnp", feedback, PAN=added(pair.pan), MS=added(pair.ms).id(), OUTPUT="TEMPORARY_OUTPUT"
    )
    assert (read(result["OUTPUT"]) == read(workflows.dccnp(pair.pan, pair.ms, pair.out))).all()
    assert shares == sorted(shares) and shares[-1] == 100 and "Guard" in feedback.textLog()


def test_choices_are_names_and_unknown_ones_are_refused(pair):
    layers = {"PAN": pair.pan, "MS": pair.ms, "OUTPUT": pair.out}
    run(
        "pansharpen", **layers, METHOD=QgsProperty.fromExpression("'g' || 'sa'"), DATA_TYPE="uint16"
    )
    assert (
        np.abs(
            read(pair.out)
            - read(workflows.pansharpen(pair.pan, pair.ms, pair.folder / "o.tif", method="gsa"))
        ).max()
        <= 0.5
    )
    algorithm = QgsApplication.processingRegistry().algorithmById("bandfusion:pansharpen")
    with pytest.raises(QgsProcessingException, match="METHOD cannot be 'nope'"):
        algorithm.run(
            plain({**layers, "METHOD": "nope"}),
            QgsProcessingContext(),
            QgsProcessingFeedback(),
            {},
            False,
        )


def test_an_extent_in_another_crs(pair):
    corners = gdal.Info(
        str(write(pair.folder / "part.tif", np.ones((60, 80)), grid(1, 40, 50))), format="json"
    )
    xs, ys = np.array(corners["wgs84Extent"]["coordinates"][0]).T
    run(
        "pansharpen",
        PAN=pair.pan,
        MS=pair.ms,
        OUTPUT=pair.out,
        EXTENT=f"{xs.min()},{xs.max()},{ys.min()},{ys.max()} [EPSG:4326]",
    )
    assert gdal.Open(str(pair.out)).GetGeoTransform() == pytest.approx(grid(1, 40, 50), abs=1.1)
    assert read(pair.out).shape == pytest.approx((4, 60, 80), abs=2)


def test_nodata_set_on_the_layer_and_further_bands(pair):
    pair.ms_values[2, :10] = 7
    layers = [
        added(pair.other_ms(band, name=f"b{index}.tif"))
        for index, band in enumerate(pair.ms_values)
    ]
    layers[2].dataProvider().setUserNoDataValue(1, [QgsRasterRange(7, 7)])
    run(
        "pansharpen",
        PAN=pair.pan,
        MS=layers[0],
        MS_EXTRA=[layers[1], layers[2].id(), layers[3].source()],
        OUTPUT=pair.out,
    )
    fused = read(pair.out)
    assert np.isnan(fused[2, :40]).all() and np.isnan(fused).sum() == 40 * 192
    assert np.nanmean(np.abs(fused - pair.truth)) < 25


def test_a_picked_envi_header_and_untouched_inputs(pair):
    folder = pair.folder / "envi"
    folder.mkdir()
    gdal.Translate(str(folder / "ms.bsq"), str(pair.ms), format="ENVI")
    before = sorted(folder.iterdir())
    run("pansharpen", PAN=pair.pan, MS=folder / "ms.hdr", OUTPUT=pair.out)
    assert read(pair.out).shape == (4, 192, 192) and sorted(folder.iterdir()) == before


def test_failures_are_one_sentence_that_names_the_layer(pair):
    tiles = QgsRasterLayer(
        f"type=xyz&url=file://{pair.folder}/%7Bz%7D/%7Bx%7D/%7By%7D.png", "Basemap", "wms"
    )
    assert "'Basemap' is a web map" in error_of("dccnp", PAN=pair.pan, MS=tiles, OUTPUT=pair.out)
    assert "'Colour' has 4 bands" in error_of(
        "dccnp", PAN=added(pair.ms, "Colour"), MS=pair.pan, OUTPUT=pair.out
    )
    assert "from 0 to 1000" in error_of(
        "cnbtd", HSI=pair.ms, MSI=pair.pan, LAMBDA=-1, OUTPUT=pair.out
    )
    assert "2 PAN layers but 1 MS" in error_of(
        "train", PAN=[str(pair.pan)] * 2, MS=[str(pair.ms)], MODEL_FILE=pair.folder / "m.npz"
    )
    pair.pan.write_bytes(b"II*\0 broken")
    assert "'pan.tif' cannot be opened" in error_of(
        "dccnp", PAN=pair.pan, MS=pair.ms, OUTPUT=pair.out
    )


def test_cancel_leaves_nothing(pair):
    feedback = QgsProcessingFeedback()
    feedback.progressChanged.connect(feedback.cancel)
    assert not run("dccnp", feedback, PAN=pair.pan, MS=pair.ms, OUTPUT=pair.out).get("OUTPUT")
    assert not pair.out.exists() and not leftovers(pair.folder)


class LateCancel(QgsProcessingFeedback):
    def setProgress(self, percent):
        if percent > 85:
            self.cancel()


@pytest.mark.parametrize("ending", ["success", "cancel", "corrupt input", "bad output"])
@pytest.mark.parametrize("tool", ["pansharpen", "dccnp", "cnbtd"])
def test_no_file_stays_open_after_a_run(pair, tool, ending):
    collared = pair.ms_values.copy()
    collared[:, :, :6] = 0
    ms = pair.other_ms(collared, options=["COMPRESS=DEFLATE"])
    if ending == "corrupt input":
        os.truncate(ms, ms.stat().st_size * 3 // 4)
    feedback = LateCancel() if ending == "cancel" else QgsProcessingFeedback()
    layers = {"HSI": ms, "MSI": pair.pan} if tool == "cnbtd" else {"PAN": pair.pan, "MS": ms}
    parameters = plain({**layers, "OUTPUT": ms if ending == "bad output" else pair.out})
    context = QgsProcessingContext()
    gc.disable()
    try:
        QgsApplication.processingRegistry().algorithmById(f"bandfusion:{tool}").run(
            parameters, context, feedback
        )
        context.temporaryLayerStore().removeAllMapLayers()
        held = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
    finally:
        gc.enable()
    assert pair.out.exists() == (ending == "success")
    assert not [path for path in held if path.startswith(str(pair.folder))]


def test_cnbtd_with_all_its_outputs(cube):
    outputs = {
        "ENDMEMBERS": cube.folder / "e.csv",
        "ABUNDANCES": cube.folder / "a.tif",
        "REPORT": cube.folder / "r.html",
        "OUTPUT": cube.out,
    }
    results = run("cnbtd", HSI=cube.hsi, MSI=cube.msi, R=5, L=7, ITERATIONS=3, **outputs)
    assert without_warnings(results) == plain(outputs)
    assert (
        len(read(outputs["ABUNDANCES"])) == 5
        and outputs["REPORT"].read_text().count("data:image/png") == 4
    )
    assert "<td>5, 7</td>" in outputs["REPORT"].read_text()


def test_indices_are_number_outputs(pair, monkeypatch):
    truth = write(pair.folder / "truth.tif", pair.truth, grid(1))
    reduced = run("degrade", INPUT=truth, RATIO=4, OUTPUT="TEMPORARY_OUTPUT")["OUTPUT"]
    run("pansharpen", PAN=pair.pan, MS=reduced, OUTPUT=pair.out)
    scores = without_warnings(run("quality", REFERENCE=truth, FUSED=pair.out, RATIO=4))
    assert scores == workflows.quality(truth, pair.out, 4).overall
    scores = without_warnings(run("qnr", FUSED=pair.out, MS=pair.ms, PAN=pair.pan))
    assert scores == workflows.qnr(pair.out, pair.ms, pair.pan)
    monkeypatch.setattr(comparing, "METHODS", {"gsa": comparing.METHODS["gsa"]})
    result = run("compare", COARSE=pair.ms, FINE=pair.pan, TABLE=pair.folder / "t.csv")
    assert (
        result["BEST"]
        == list(csv.reader((pair.folder / "t.csv").read_text().splitlines()))[1][1]
        == "gsa"
    )


def loaded_result(pair, ms):
    """Runs in the background and loads the result, as the toolbox does."""
    context, feedback, ended = QgsProcessingContext(), QgsProcessingFeedback(), []
    context.setProject(QgsProject.instance())
    output = QgsProcessingOutputLayerDefinition("TEMPORARY_OUTPUT", QgsProject.instance())
    algorithm = QgsApplication.processingRegistry().algorithmById("bandfusion:pansharpen")
    task = QgsProcessingAlgRunnerTask(
        algorithm, {"PAN": str(pair.pan), "MS": ms, "OUTPUT": output}, context, feedback
    )
    task.executed.connect(lambda _, results: ended.append(results))
    QgsApplication.taskManager().addTask(task)
    wait_until(lambda: ended)
    ((path, details),) = context.layersToLoadOnCompletion().items()
    assert path == ended[0]["OUTPUT"]
    layer = QgsRasterLayer(path, details.name)
    details.postProcessor().postProcessLayer(layer, context, feedback)
    return layer


def test_a_result_loads_with_its_inputs_look(pair):
    ms = added(pair.ms)
    ms.renderer().setRedBand(4)
    ms.renderer().redContrastEnhancement().setMaximumValue(1234)
    result = loaded_result(pair, ms)
    assert (
        result.renderer().usesBands() == [4, 2, 3]
        and result.renderer().redContrastEnhancement().maximumValue() == 1234
    )


def test_a_result_loads_in_natural_colour_by_wavelength(pair):
    result = loaded_result(
        pair, added(pair.other_ms(pair.ms_values, Metadata=spectral_tags([830, 480, 660, 560])))
    )
    assert (
        result.renderer().usesBands() == [3, 4, 2]
        and result.renderer().redContrastEnhancement().minimumValue() > 100
    )


@pytest.mark.parametrize(
    ("name", "index"), [("sharpen_then_score", "HQNR"), ("degrade_fuse_then_score", "ERGAS")]
)
def test_the_example_models_run_from_the_toolbox_and_from_their_files(pair, name, index):
    import processing

    opened = QgsProcessingModelAlgorithm()
    assert opened.fromFile(str(ROOT / f"resources/models/{name}.model3"))
    assert opened.validate() == (True, [])
    for model in (f"bandfusion:{name}", opened):
        report = QgsProcessingUtils.generateTempFilename("r.html")
        result = processing.run(
            model,
            plain(
                {
                    "PAN": pair.pan,
                    "MS": pair.ms,
                    "RATIO": 4,
                    "sharpen:fused": pair.out,
                    "score:report": report,
                }
            ),
        )
        assert (
            result["CHILD_RESULTS"]["score"][index] > 0 and len(read(result["sharpen:fused"])) == 4
        )
        with open(report) as page:
            assert index in page.read()


def test_batch_mode(pair, batch_dialog):
    dialog = batch_dialog("pansharpen")
    panel, methods = dialog.mainWidget(), ("gsa", "atwt")
    panel.addRow(len(methods) - panel.batchRowCount())
    panel.checkLoadLayersOnCompletion.setChecked(False)
    for row, method in enumerate(methods):
        for name, value in plain({"PAN": pair.pan, "MS": pair.ms, "METHOD": method}).items():
            panel.wrappers[row][panel.parameter_to_column[name]].setParameterValue(
                value, QgsProcessingContext()
            )
        panel.tblParameters.cellWidget(row + 1, panel.parameter_to_column["OUTPUT"]).setValue(
            str(pair.folder / f"{method}.tif")
        )
    dialog.runAlgorithm()
    wait_until((pair.folder / "atwt.tif").exists)
    for method in methods:
        expected = read(workflows.pansharpen(pair.pan, pair.ms, pair.out, method=method))
        assert (read(pair.folder / f"{method}.tif") == expected).all()


@pytest.mark.conda
def test_a_model_trained_in_the_toolbox_improves_unseen_ground(data, tmp_path):
    pan, (ms,) = scenes.delivered(data)["landsat8_pamplona"]
    upper, model, report = str(tmp_path / "upper.tif"), tmp_path / "mine.npz", tmp_path / "r.html"
    gdal.Translate(upper, str(ms), srcWin=[0, 0, 400, 232])
    run("train", PAN=[str(pan)], MS=[upper], STEPS=600, MODEL_FILE=model, REPORT=report)
    reduced, errors = dict(zip(("PAN", "MS"), scenes.one_scale_down(pan, ms, 2, tmp_path))), []
    for choice in ({}, {"MODEL_FILE": model}):
        fused = read(run("dccnp", **reduced, **choice, OUTPUT=tmp_path / "o.tif")["OUTPUT"])
        errors.append(ergas(read(ms)[:, 232:306], fused[:, 232:306]))
    assert errors[1] < 0.99 * errors[0] and "data:image/png" in report.read_text()


def test_warnings_reach_the_log_the_output_and_the_report(cube):
    cube.hsi_values[5] = 0
    hsi = write(cube.folder / "dead.tif", cube.hsi_values, grid(4))
    feedback, report = QgsProcessingFeedback(), cube.folder / "r.html"
    results = run("cnbtd", feedback, HSI=hsi, MSI=cube.msi, OUTPUT=cube.out, REPORT=report)
    (warning,) = results["WARNINGS"].splitlines()
    assert "6" in warning and "bad" in warning
    assert f'class="warning">Warning: {escape(warning)}' in report.read_text()
    line = next(line for line in feedback.htmlLog().split("<br/>") if warning[:20] in line)
    assert "color:" in line


def test_messages_use_each_interfaces_own_names(cube):
    layers = {"HSI": cube.hsi, "MSI": cube.msi, "OUTPUT": cube.out}
    assert "LAMBDA cannot be -1" in error_of("cnbtd", **layers, LAMBDA=-1)
    with pytest.raises(workflows.FusionError, match="`smoothness` cannot be -1"):
        workflows.CnbtdSettings(smoothness=-1)


@pytest.mark.parametrize("as_layer", [True, False])
def test_a_layers_open_options_are_honoured(pair, as_layer):
    """A world file puts the MS in its place, and the option says to prefer it."""
    ms = pair.other_ms(pair.ms_values, grid(4, right=9000))
    x, size, _, y, _, _ = grid(4)
    ms.with_suffix(".tfw").write_text(f"{size}\n0\n0\n{-size}\n{x + 2}\n{y - 2}\n")
    uri = f"{ms}|option:GEOREF_SOURCES=WORLDFILE,INTERNAL"
    run("pansharpen", PAN=pair.pan, MS=added(uri) if as_layer else uri, OUTPUT=pair.out)
    expected = workflows.pansharpen(pair.pan, pair.ms, pair.folder / "expected.tif")
    assert (read(pair.out) == read(expected)).all()


def test_a_temporary_further_output_is_returned_where_it_was_written(pair):
    outputs = dict.fromkeys(("OUTPUT", "DIAGNOSTICS"), "TEMPORARY_OUTPUT")
    results = run("pansharpen", PAN=pair.pan, MS=pair.ms, **outputs)
    assert read(results["DIAGNOSTICS"]).shape == (4, 48, 48)


def test_only_formats_that_we_write_are_offered(pair):
    provider = QgsApplication.processingRegistry().providerById("bandfusion")
    formats = provider.supportedOutputRasterLayerFormatAndExtensions()  # what QGIS 4 calls
    assert [
        extension for _, extension in formats
    ] == provider.supportedOutputRasterLayerExtensions()
    for driver, extension in formats:
        output = pair.out.with_suffix(f".{extension}")
        run("pansharpen", PAN=pair.pan, MS=pair.ms, OUTPUT=output)
        if extension == "bandfusion":
            assert read_document(output).header.shape == (192, 192)
        else:
            assert gdal.Open(str(output)).GetDriver().ShortName == driver


@pytest.mark.conda  # QGIS 3.22's batch dialog takes its rows only from its widgets
def test_ten_products_run_in_batch_mode_one_path_a_row(data, tmp_path, batch_dialog):
    dialog = batch_dialog("sharpen")
    folders = [data / f"pan/delivered/landsat{number}_marburg" for number in (7, 8)]
    paths = [*folders, *(next(folder.glob("*_MTL.txt")) for folder in folders)] * 3
    rows = [
        {"INPUT": [str(path)], "METHOD": "gsa", "OUTPUT": str(tmp_path / f"{row}.tif")}
        for row, path in enumerate(paths[:10])
    ]
    dialog.execute(rows)
    wait_until(lambda: os.path.exists(rows[-1]["OUTPUT"]))
    assert [len(read(row["OUTPUT"])) for row in rows] == [6, 8] * 5


def test_a_raw_pair_with_a_dem_and_diagnostics(data, tmp_path):
    folder = data / "pan/hard/pleiades_ventoux_raw"
    results = run(
        "sharpen",
        INPUT=[str(folder / "ms.tif"), str(folder / "pan.tif")],
        METHOD="gsa",
        ALIGN_TO="coarse",
        DEM=folder / "dem.tif",
        DIAGNOSTICS=tmp_path / "maps.tif",
        OUTPUT=tmp_path / "out.tif",
    )
    items = gdal.Open(results["OUTPUT"]).GetMetadata()
    assert '"dem": "dem.tif"' in items["BANDFUSION_PARAMETERS"]
    assert "coarse layer's positions" in items["BANDFUSION_MEASUREMENTS"]
    assert len(read(results["DIAGNOSTICS"])) == 4
