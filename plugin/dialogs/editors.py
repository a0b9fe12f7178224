"""The widget for each kind of parameter."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from qgis.core import QgsMapLayerProxyModel
from qgis.gui import QgsDoubleSpinBox, QgsFileWidget
from qgis.PyQt.QtWidgets import QCheckBox, QComboBox, QLineEdit, QWidget

from ...algorithms.core import parameters as declared
from ..resources import tr
from .layer_lists import LayerBox, narrow

RASTER_OUTPUTS = "GeoTIFF (*.tif *.tiff);;ENVI (*.img *.dat *.bsq)"


@dataclass(frozen=True)
class Editor:
    """A widget, the signal that it sends on a change, and how to get and set its value."""

    widget: QWidget
    changed: Any
    get: Callable[[], Any]
    set: Callable[[Any], object]


def editor_for(parameter: declared.Parameter) -> Editor:
    if isinstance(parameter, declared.Choice):
        return _choice_editor(parameter)
    if isinstance(parameter, declared.Number):
        return _number_editor(parameter)
    if isinstance(parameter, declared.File):
        return file_editor(tr(parameter.filter), tr("Optional"), saving=False)
    if isinstance(parameter, declared.RasterOutput):
        return file_editor(RASTER_OUTPUTS, tr("Optional"), saving=True)
    if isinstance(parameter, declared.Text):
        line = QLineEdit(placeholderText=tr(parameter.example))
        return Editor(line, line.textChanged, lambda: line.text() or None, line.setText)
    if isinstance(parameter, declared.PolygonLayer):
        return layer_editor(optional=True, kind=QgsMapLayerProxyModel.Filter.PolygonLayer)
    if isinstance(parameter, declared.RasterLayer):
        return layer_editor(optional=True)
    box = QCheckBox()
    box.setChecked(bool(parameter.default))
    # Remembered settings come back as text.
    return Editor(box, box.toggled, box.isChecked, lambda on: box.setChecked(on in (True, "true")))


def _choice_editor(parameter: declared.Choice) -> Editor:
    box = narrow(QComboBox())
    for value, title in parameter.titles.items():
        box.addItem(tr(title), value)

    def choose(value: object) -> None:
        box.setCurrentIndex(max(box.findData(value), 0))

    choose(parameter.default)
    return Editor(box, box.currentIndexChanged, box.currentData, choose)


def _number_editor(parameter: declared.Number) -> Editor:
    box = QgsDoubleSpinBox()
    low, high = parameter.limits or (-1e9, 1e9)
    whole = parameter.is_whole
    smallest = min(abs(value) for value in (parameter.default, low, high, 1) if value)
    box.setDecimals(0 if whole else math.ceil(-math.log10(smallest)) + 1)
    box.setRange(low, high)
    if not whole:
        box.setStepType(QgsDoubleSpinBox.StepType.AdaptiveDecimalStepType)
    box.setClearValue(parameter.default, tr(parameter.lowest_means))
    box.setValue(parameter.default)  # noqa: QGS202
    box.setKeyboardTracking(False)
    return Editor(
        box,
        box.valueChanged,
        lambda: int(box.value()) if whole else box.value(),
        lambda value: box.setValue(float(value)),
    )


def file_editor(file_filter: str, placeholder: str, *, saving: bool) -> Editor:
    box = QgsFileWidget()
    modes = QgsFileWidget.StorageMode
    box.setStorageMode(modes.SaveFile if saving else modes.GetFile)
    box.setFilter(file_filter)
    box.lineEdit().setPlaceholderText(placeholder)
    return Editor(box, box.fileChanged, lambda: box.filePath() or None, box.setFilePath)


def layer_editor(*, optional: bool, kind: Any = QgsMapLayerProxyModel.Filter.RasterLayer) -> Editor:
    box = LayerBox()
    box.setFilters(kind)
    box.setExcludedProviders(["wms", "wcs", "arcgismapserver", "bandfusion"])
    if optional:
        box.setAllowEmptyLayer(True)
        box.setLayer(None)
    return Editor(box, box.layerChanged, box.currentLayer, box.setLayer)
