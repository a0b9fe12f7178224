"""A product is no layer to QGIS, and its path must still get through each part of Processing."""

import gc
import shutil

import pytest
from qgis.core import (
    QgsApplication,
    QgsProcessingContext,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProcessingModelParameter,
    QgsProcessingParameterFile,
    QgsProject,
    QgsRasterLayer,
)
from qgis.gui import QgsLayerTreeView
from support import ground, read, wait_until
from test_scenes import maxar, sentinel2

pytestmark = pytest.mark.usefixtures("plugin", "qgis_new_project", "main_window")
Source = QgsProcessingModelChildParameterSource


@pytest.fixture
def main_window(qgis_iface, monkeypatch):
    """The parts of it that Processing's dialogs ask for, and pytest-qgis lacks."""
    monkeypatch.setattr(qgis_iface, "layerTreeView", QgsLayerTreeView, raising=False)
    monkeypatch.setattr(qgis_iface, "browserModel", lambda: None, raising=False)
    yield
    gc.collect()  # or a later test's worker thread may be the one to destroy these dialogs


@pytest.fixture
def paths(tmp_path):
    """One product's folder, metadata file and archive."""
    folder = sentinel2(tmp_path / "product")
    archive = shutil.make_archive(str(tmp_path / "download"), "tar", folder)
    return [str(folder), str(folder / "MTD_MSIL1C.xml"), archive]


def sharpen():
    return QgsApplication.processingRegistry().createAlgorithmById("bandfusion:sharpen")


def model_with(source, output, parameter=None):
    """Saved and opened again. It has one step, whose `INPUT` comes from `source`."""
    model = QgsProcessingModelAlgorithm("mine")
    if parameter:
        model.addModelParameter(parameter, QgsProcessingModelParameter(parameter.name()))
    step = QgsProcessingModelChildAlgorithm("bandfusion:sharpen")
    step.setChildId("step")
    step.addParameterSources("INPUT", [source])
    step.addParameterSources("OUTPUT", [Source.fromStaticValue(str(output))])
    model.addChildAlgorithm(step)
    saved, opened = str(output.with_suffix(".model3")), QgsProcessingModelAlgorithm()
    assert model.toFile(saved) and opened.fromFile(saved)
    opened.setProvider(QgsApplication.processingRegistry().providerById("model"))
    return opened


def shown_again(algorithm, parameters):
    """As the history does it: the values go into the tool's dialog, and are read from there."""
    from processing.gui.AlgorithmDialog import AlgorithmDialog

    dialog = AlgorithmDialog(algorithm)
    dialog.setParameters(parameters)
    return {name: dialog.mainWidget().wrappers[name].parameterValue() for name in parameters}


def test_a_batch_row_keeps_it(paths, tmp_path, batch_dialog):
    dialog = batch_dialog("sharpen")
    panel, outputs = dialog.mainWidget(), [tmp_path / f"{row}.tif" for row in range(3)]
    panel.addRow(3 - panel.batchRowCount())
    panel.checkLoadLayersOnCompletion.setChecked(False)
    columns = panel.parameter_to_column
    for row, (path, output) in enumerate(zip(paths, outputs)):
        filler = panel.tblParameters.cellWidget(0, columns["INPUT"])
        filler.setRowValue(row, path, QgsProcessingContext())
        panel.tblParameters.cellWidget(row + 1, columns["OUTPUT"]).setValue(str(output))
        assert panel.wrappers[row][columns["INPUT"]].parameterValue() == [path]
    dialog.runAlgorithm()
    wait_until(outputs[-1].exists)
    assert [len(read(output)) for output in outputs] == [10] * 3


def test_the_history_keeps_it_beside_layers(paths, pair):
    layer = QgsProject.instance().addMapLayer(QgsRasterLayer(str(pair.ms), "ms"))
    context = QgsProcessingContext()
    context.setProject(QgsProject.instance())
    given = {"INPUT": [paths[2], layer.id(), str(pair.pan)], "GUIDE": [paths[0]]}
    command = sharpen().asPythonCommand(given, context)
    recorded = eval(command.replace("processing.run", ""))[1]
    if hasattr(sharpen(), "asMap"):  # after QGIS 3.22, the history keeps these too
        assert sharpen().asMap(given, context)["inputs"] == recorded
    shown = shown_again(sharpen(), recorded)
    assert shown["GUIDE"] == [paths[0]] and shown["INPUT"][::2] == given["INPUT"][::2]
    assert shown["INPUT"][1] in (layer.id(), layer.source())


def edited(model):
    """The source of the step's `INPUT`, after its dialog has been opened and accepted."""
    from processing.modeler.ModelerParametersDialog import ModelerParametersDialog

    dialog = ModelerParametersDialog(sharpen(), model, "step")
    (source,) = dialog.createAlgorithm().parameterSources()["INPUT"]
    return source


def test_a_models_file_input_takes_it(paths, tmp_path):
    import processing

    output = tmp_path / "out.tif"
    parameter = QgsProcessingParameterFile("SCENE")
    model = model_with(Source.fromModelParameter("SCENE"), output, parameter)
    assert edited(model).parameterName() == "SCENE"
    processing.run(model, shown_again(model.create(), {"SCENE": paths[2]}))
    assert len(read(output)) == 10


def test_a_models_step_keeps_it_when_edited(paths, tmp_path):
    model = model_with(Source.fromStaticValue([paths[2]]), tmp_path / "out.tif")
    assert edited(model).staticValue() in (paths[2], [paths[2]])


def test_the_example_model_takes_it(tmp_path):
    import processing

    maxar(tmp_path, ["18OCT01022604"] * 2, ground(96))
    files = {"PAN": tmp_path, "MS": tmp_path, "sharpen:fused": tmp_path / "out.tif"}
    files["score:report"] = tmp_path / "report.html"
    processing.run("bandfusion:sharpen_then_score", {key: str(files[key]) for key in files})
    assert read(tmp_path / "out.tif").shape == (4, 96, 96)
