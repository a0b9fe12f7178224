"""A form whose fields come from a tool's parameters, each with room for a problem under it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from html import escape
from typing import Any

from qgis.core import (
    QgsMapLayerProxyModel,
    QgsProject,
    QgsSettings,
)
from qgis.gui import (
    QgsCheckableComboBox,
    QgsCollapsibleGroupBox,
    QgsDoubleSpinBox,
    QgsFileWidget,
    QgsMapLayerComboBox,
)
from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFormLayout,
    QLabel,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from ..resources import tr
from ..tools.parameters import Parameter
from .guessing import raster_layers


def text_label(text: str = "", *, problem: bool = False) -> QLabel:
    """Plain text, so that no layer's name is read as markup."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    if problem:
        label.setStyleSheet("color: #d9362b")
    return label


@dataclass(frozen=True)
class Field:
    widget: QWidget
    get: Callable[[], Any]
    set: Callable[[Any], object]
    problem: QLabel


class Form(QWidget):
    changed = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self.fields: dict[str, Field] = {}
        self._column = QVBoxLayout(self)
        self._column.setContentsMargins(0, 0, 6, 0)
        self._column.addStretch()
        self._rows = QFormLayout()
        self._groups: dict[str, QgsCollapsibleGroupBox] = {}

    def group(self, title: str, *, collapsed: bool = False) -> None:
        """Later fields go into this group."""
        self._group = QgsCollapsibleGroupBox(title)
        self._group.setSaveCollapsedState(False)
        self._rows = QFormLayout(self._group)
        self._rows.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        self._column.insertWidget(self._column.count() - 1, self._group)
        self._group.setCollapsed(collapsed)

    def _add(
        self,
        name: str,
        label: str,
        tip: str,
        widget: QWidget,
        signal: Any,
        get: Callable[[], Any],
        put: Callable[[Any], object],
    ) -> None:
        cell, problem = QWidget(), text_label(problem=True)
        column = QVBoxLayout(cell)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(widget)
        column.addWidget(problem)
        problem.hide()
        caption = QLabel(label)
        for part in (caption, widget):
            part.setToolTip(f"<p>{escape(tip)}</p>")
        caption.setBuddy(widget)
        self._rows.addRow(caption, cell) if label else self._rows.addRow(cell)
        signal.connect(self._emit_changed)
        self.fields[name] = Field(widget, get, put, problem)
        self._groups[name] = self._group

    def _emit_changed(self, *_: object) -> None:
        self.changed.emit()

    def layer(self, parameter: Parameter) -> None:
        box = _narrow(QgsMapLayerComboBox())
        box.setFilters(QgsMapLayerProxyModel.Filter.RasterLayer)
        box.setExcludedProviders(["wms", "wcs", "arcgismapserver"])
        self._add(
            parameter.name(),
            parameter.description(),
            parameter.help(),
            box,
            box.layerChanged,
            box.currentLayer,
            box.setLayer,
        )

    def layers(self, parameter: Parameter) -> None:
        box = _LayerChecklist()
        self._add(
            parameter.name(),
            parameter.description(),
            parameter.help(),
            box,
            box.checkedItemsChanged,
            box.layers,
            box.refill,
        )

    def choice(self, name: str, label: str, tip: str, titles: Mapping[str, str]) -> None:
        box = _narrow(QComboBox())
        for value, title in titles.items():
            box.addItem(title, value)
        self._add(
            name,
            label,
            tip,
            box,
            box.currentIndexChanged,
            box.currentData,
            lambda value: box.setCurrentIndex(max(box.findData(value), 0)),
        )

    def switch(self, name: str, label: str, tip: str, *, default: bool) -> None:
        box = QCheckBox(label)
        box.setChecked(default)
        self._add(
            name,
            "",
            tip,
            box,
            box.toggled,
            box.isChecked,
            lambda value: box.setChecked(value in (True, "true")),
        )

    def option(self, parameter: Parameter) -> None:
        self.switch(
            parameter.name(),
            parameter.description(),
            parameter.help(),
            default=bool(parameter.defaultValue()),
        )

    def number(
        self,
        parameter: Parameter,
        low: float,
        high: float,
        decimals: int = 0,
        lowest_means: str = "",
    ) -> None:
        box = QgsDoubleSpinBox()
        box.setDecimals(decimals)
        box.setRange(low, high)
        if decimals:
            box.setStepType(QgsDoubleSpinBox.StepType.AdaptiveDecimalStepType)
        box.setClearValue(parameter.defaultValue(), lowest_means)
        box.setValue(parameter.defaultValue())  # noqa: QGS202
        box.setKeyboardTracking(False)
        self._add(
            parameter.name(),
            parameter.description(),
            parameter.help(),
            box,
            box.valueChanged,
            lambda: box.value() if decimals else int(box.value()),
            lambda value: box.setValue(float(value)),
        )

    def file(self, parameter: Parameter, *, saving: bool = False) -> None:
        box = QgsFileWidget()
        box.setStorageMode(
            QgsFileWidget.StorageMode.SaveFile if saving else QgsFileWidget.StorageMode.GetFile
        )
        box.setFilter(tr("GeoTIFF (*.tif *.tiff)") if saving else parameter.fileFilter())
        box.lineEdit().setPlaceholderText(tr("Temporary file") if saving else tr("Optional"))
        label = tr("Save as") if saving else parameter.description()
        self._add(
            parameter.name(),
            label,
            parameter.help(),
            box,
            box.fileChanged,
            lambda: box.filePath() or None,
            box.setFilePath,
        )

    def values(self) -> dict[str, Any]:
        return {name: field.get() for name, field in self.fields.items()}

    def show_problem(self, name: str = "", text: str = "") -> bool:
        """Clears the others. False if there is no such field."""
        for key, field in self.fields.items():
            field.problem.setText(text if key == name else "")
            field.problem.setVisible(key == name)
        if name in self._groups:
            self._groups[name].setCollapsed(False)
        return name in self.fields

    def remember(self, prefix: str, names: tuple[str, ...]) -> None:
        for name in names:
            QgsSettings().setValue(f"{prefix}/{name}", self.fields[name].get())  # noqa: QGS202

    def recall(self, prefix: str, names: tuple[str, ...]) -> None:
        for name in names:
            if QgsSettings().contains(f"{prefix}/{name}"):
                self.fields[name].set(QgsSettings().value(f"{prefix}/{name}"))


def _narrow(box: Any) -> Any:
    """Long entries must not widen the dialog."""
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMinimumContentsLength(14)
    return box


class _LayerChecklist(QgsCheckableComboBox):
    """The project's rasters, in the order of their names."""

    def __init__(self) -> None:
        super().__init__()
        _narrow(self).setDefaultText(tr("None"))
        QgsProject.instance().layersAdded.connect(self._follow_project)
        QgsProject.instance().layersRemoved.connect(self._follow_project)
        self.refill([])

    def layers(self) -> list[Any]:
        return [
            layer
            for key in self.checkedItemsData()
            if (layer := QgsProject.instance().mapLayer(key))
        ]

    def _follow_project(self, _layers: object) -> None:
        self.refill(self.layers())

    def refill(self, checked: list[Any]) -> None:
        before = self.checkedItemsData()
        self.blockSignals(True)
        self.clear()
        for index, layer in enumerate(raster_layers()):
            self.addItem(layer.name(), layer.id())
            self.setItemCheckState(
                index, Qt.CheckState.Checked if layer in checked else Qt.CheckState.Unchecked
            )
        self.blockSignals(False)
        self.setEditText(", ".join(self.checkedItems()) or self.defaultText())
        if self.checkedItemsData() != before:
            self.checkedItemsChanged.emit(self.checkedItems())
