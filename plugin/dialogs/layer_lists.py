"""Lists of layers, whose long names stay apart: products' names differ only at their ends."""

from __future__ import annotations

import re
from collections.abc import Callable
from html import escape
from itertools import takewhile
from typing import Any

from qgis.core import QgsProject
from qgis.gui import QgsCheckableComboBox, QgsMapLayerComboBox
from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtWidgets import QComboBox, QStyle, QStyleOptionComboBox, QStylePainter

from ..resources import tr
from .guessing import further_band_candidates, siblings

_DECORATION = 54  # pixels that a combo box's icon, arrow and frame take


def narrow(box: Any) -> Any:
    """Keeps a combo box's long entries from widening the dialog."""
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMinimumContentsLength(14)
    box.view().setTextElideMode(Qt.TextElideMode.ElideMiddle)
    return box


class LayerBox(QgsMapLayerComboBox):
    def __init__(self) -> None:
        super().__init__()
        narrow(self)
        self.setShowCrs(False)

    def shown_text(self) -> str:
        room = self.width() - _DECORATION
        return str(
            self.fontMetrics().elidedText(self.currentText(), Qt.TextElideMode.ElideMiddle, room)
        )

    def paintEvent(self, _event: Any) -> None:
        option = QStyleOptionComboBox()
        self.initStyleOption(option)
        option.currentText = self.shown_text()
        painter = QStylePainter(self)
        painter.drawComplexControl(QStyle.ComplexControl.CC_ComboBox, option)
        painter.drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option)


class FurtherBands(QgsCheckableComboBox):
    """The layers that can add bands to one, its owner. A band file's siblings start ticked.

    Ticks belong to the owner, so two scenes' bands never mix. `taken` gives the layers that have
    another part in the fusion.
    """

    changed = pyqtSignal()

    def __init__(self, taken: Callable[[], list[Any]]) -> None:
        super().__init__()
        narrow(self).setDefaultText(tr("None"))
        self._taken = taken
        self._owner = ""
        self._ticks_by_owner: dict[str, list[str]] = {}
        QgsProject.instance().layersAdded.connect(self.refresh)
        QgsProject.instance().layersRemoved.connect(self.refresh)
        self.checkedItemsChanged.connect(self._remember)

    def follow(self, owner: Any) -> None:
        self._owner = owner.id() if owner else ""
        self.refresh()

    def layers(self) -> list[Any]:
        project = QgsProject.instance()
        return [layer for key in self.checkedItemsData() if (layer := project.mapLayer(key))]

    def tick(self, layers: list[Any]) -> None:
        self._ticks_by_owner[self._owner] = [layer.id() for layer in layers]
        self.refresh()

    def refresh(self, *_: object) -> None:
        owner = QgsProject.instance().mapLayer(self._owner)
        offered = further_band_candidates(owner, self._taken()) if owner else []
        ticked = self._ticks_by_owner.get(self._owner)
        if ticked is None:
            ticked = [layer.id() for layer in siblings(owner, offered)] if owner else []
        before = self.checkedItemsData()
        self.blockSignals(True)
        self.clear()
        for index, layer in enumerate(offered):
            self.addItem(_short_name(layer, owner), layer.id())
            self.setItemData(index, escape(layer.name()), Qt.ItemDataRole.ToolTipRole)
            state = Qt.CheckState.Checked if layer.id() in ticked else Qt.CheckState.Unchecked
            self.setItemCheckState(index, state)
        self.blockSignals(False)
        self.setEditText(", ".join(self.checkedItems()) or self.defaultText())
        if self.checkedItemsData() != before:
            self.changed.emit()

    def _remember(self, _names: object) -> None:
        self._ticks_by_owner[self._owner] = self.checkedItemsData()
        self.changed.emit()


def _short_name(layer: Any, owner: Any) -> str:
    """Drops the first words of a sibling's name, which it shares with the owner's."""
    words, owners = (re.findall(r"[^\W_]+[\W_]*", one.name()) for one in (layer, owner))
    shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(words, owners)))
    return "".join(words[shared:]) * bool(siblings(owner, [layer])) or str(layer.name())
