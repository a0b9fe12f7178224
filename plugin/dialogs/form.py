"""A form whose fields come from a tool's parameters, each with room for a problem under it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from qgis.core import (
    QgsSettings,
)
from qgis.gui import (
    QgsCollapsibleGroupBox,
)
from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtWidgets import (
    QCheckBox,
    QFormLayout,
    QLabel,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from ...algorithms.core import parameters as declared
from ...algorithms.files.products import FILE_FILTER
from ..resources import tr
from ..tools.parameters import Definition, help_of
from .editors import RASTER_OUTPUTS, Editor, editor_for, file_editor, layer_editor
from .layer_lists import FurtherBands

PROBLEM_COLOUR = "#d9362b"
WARNING_COLOUR = "#b86e00"


def text_label(colour: str = "") -> QLabel:
    """Makes a label for plain text, so that no layer's name is read as markup."""
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    if colour:
        label.setStyleSheet(f"color: {colour}")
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
        self._further: dict[str, FurtherBands] = {}
        self._groups: dict[str, QgsCollapsibleGroupBox] = {}

    def group(self, title: str, *, collapsed: bool = False) -> None:
        """Starts a group, into which the next fields go."""
        self._group = QgsCollapsibleGroupBox(title)
        self._group.setSaveCollapsedState(False)
        self._rows = QFormLayout(self._group)
        self._rows.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        self._column.insertWidget(self._column.count() - 1, self._group)
        self._group.setCollapsed(collapsed)

    def _place(self, name: str, label: str, tip: str, editor: Editor) -> None:
        cell, problem = QWidget(), text_label(PROBLEM_COLOUR)
        column = QVBoxLayout(cell)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(editor.widget)
        column.addWidget(problem)
        problem.hide()
        caption = QLabel(label)
        for part in (caption, editor.widget):
            part.setToolTip(f"<p>{escape(tip)}</p>")
        caption.setBuddy(editor.widget)
        if isinstance(editor.widget, QCheckBox):
            editor.widget.setText(label)
            self._rows.addRow(cell)
        else:
            self._rows.addRow(caption, cell)
        editor.changed.connect(self._emit_changed)
        self.fields[name] = Field(editor.widget, editor.get, editor.set, problem)
        self._groups[name] = self._group

    def _emit_changed(self, *_: object) -> None:
        self.changed.emit()

    def add(self, *parameters: declared.Parameter) -> None:
        """Adds a field for each parameter that has none yet."""
        for one in parameters:
            if one.name not in self.fields:
                self._place(one.name, tr(one.label), help_of(one), editor_for(one))

    def note(self, widget: QWidget) -> None:
        """Adds a line of text, or any other widget, across the group."""
        self._rows.addRow(widget)

    def layer(self, parameter: Definition, label: str = "", *, optional: bool = False) -> None:
        editor = layer_editor(optional=optional)
        self._place(parameter.name(), label or parameter.description(), parameter.help(), editor)
        editor.changed.connect(self._refresh_further_layers)

    def product(self, name: str, label: str, layers: Sequence[str]) -> None:
        """Adds a field for a product, which takes the place of the fields of these `layers`."""
        tip = tr(
            "A download as it came: its archive or its metadata file. You can also drop it here, "
            "or paste the address of a STAC item."
        )
        editor = file_editor(
            FILE_FILTER, tr("Browse, drop it here, or paste an address"), saving=False
        )
        self._place(name, label, tip, editor)

        def enable(path: str) -> None:
            for layer in layers:
                self.fields[layer].widget.setEnabled(not path)

        editor.changed.connect(enable)

    def further_layers(self, label: str, first: str, other: str) -> None:
        """Adds a checklist of further bands for the field `first`, without `other`'s layer."""
        box = FurtherBands(lambda: [self.fields[other].get()] if other in self.fields else [])
        self._further[first] = box
        tip = tr("More layers, as for products with one file for each band.")
        self._place(f"{first}_EXTRA", label, tip, Editor(box, box.changed, box.layers, box.tick))
        self._refresh_further_layers()

    def _refresh_further_layers(self, *_: object) -> None:
        for first, box in self._further.items():
            box.follow(self.fields[first].get())

    def output(self, parameter: Definition, label: str = "", placeholder: str = "") -> None:
        is_raster = parameter.type() == "rasterDestination"
        file_filter = RASTER_OUTPUTS if is_raster else parameter.fileFilter()
        editor = file_editor(file_filter, placeholder or tr("Optional"), saving=True)
        self._place(parameter.name(), label or parameter.description(), parameter.help(), editor)

    def values(self) -> dict[str, Any]:
        return {name: field.get() for name, field in self.fields.items()}

    def show_problem(self, name: str = "", text: str = "") -> bool:
        """Shows a problem under one field alone, and tells whether that field exists."""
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
