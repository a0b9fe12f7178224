"""Asking where a live layer's inputs are now."""

from __future__ import annotations

from collections.abc import Sequence

from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QDialog, QDialogButtonBox, QFormLayout, QWidget

from ...algorithms.core.redaction import display_name
from ..dialogs.editors import file_editor
from ..dialogs.form import text_label
from ..resources import tr


class RepairDialog(QDialog):
    def __init__(self, sources: Sequence[str], parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle(tr("Repair the Live Layer"))
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        rows, advice = QFormLayout(self), text_label()
        advice.setText(
            tr(
                "Give each input's place, or its address with a new signature. If an input has "
                "changed, the layer is fitted again."
            )
        )
        rows.addRow(advice)
        self.editors = {source: file_editor("", "", saving=False) for source in sources}
        for source, editor in self.editors.items():
            editor.set(source)
            name = text_label()
            name.setText(display_name(source))
            rows.addRow(name)
            rows.addRow(editor.widget)
        kinds = QDialogButtonBox.StandardButton
        buttons = QDialogButtonBox(kinds.Ok | kinds.Cancel)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        rows.addRow(buttons)
        self.resize(620, self.sizeHint().height())

    @property
    def moved(self) -> dict[str, str]:
        return {source: editor.get() or source for source, editor in self.editors.items()}
