"""The table of the bands that were found, in which the user can give any of them another role."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING

from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QComboBox, QHeaderView, QTreeWidget, QTreeWidgetItem

from ...algorithms.core.progress import band_list
from ...algorithms.core.settings import ROLES
from ..resources import tr

if TYPE_CHECKING:
    from ...algorithms.pipeline.summary import GroupRow

ROLE_COLUMN = 2


class BandTable(QTreeWidget):
    """A row for each group, which opens to its bands. It emits `overruled` with a new role."""

    overruled = pyqtSignal(str)

    def __init__(self) -> None:
        super().__init__()
        self._rows: Sequence[GroupRow] = ()
        self.setHeaderLabels([tr("Bands found"), tr("Size"), tr("Role"), tr("Use")])
        self.setIndentation(self.fontMetrics().height())
        self.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)
        self.header().setStretchLastSection(False)
        self.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.setFixedHeight(self.fontMetrics().height() * 10)
        self.itemExpanded.connect(self._list_bands)

    def show_rows(self, rows: Sequence[GroupRow]) -> None:
        self._rows = rows
        self.clear()
        for row in rows:
            item = QTreeWidgetItem(self, [row.bands, row.resolution, "", tr(row.use)])
            self._offer_roles(item, row.role, row.names)
            if len(row.names) > 1:
                item.setChildIndicatorPolicy(QTreeWidgetItem.ChildIndicatorPolicy.ShowIndicator)

    def _list_bands(self, item: QTreeWidgetItem) -> None:
        """Adds a group's bands only once it is opened, as a cube needs hundreds of widgets."""
        row = self._rows[self.indexOfTopLevelItem(item)]
        for number, name in {} if item.childCount() else row.names.items():
            self._offer_roles(QTreeWidgetItem(item, [f"{number}  {name}"]), row.role, [number])

    def _offer_roles(self, item: QTreeWidgetItem, role: str, numbers: Iterable[int]) -> None:
        item.setToolTip(0, f"<p>{escape(item.text(0))}</p>")
        box = QComboBox()
        for value, title in ROLES.items():
            box.addItem(tr(title), value)
        box.setCurrentIndex(box.findData(role))
        box.setToolTip(
            tr("<p>Ancillary bands are kept, but enter no fit. Quality bands are left out.</p>")
        )
        bands = band_list(number - 1 for number in numbers)
        box.currentIndexChanged.connect(lambda: self.overruled.emit(f"{bands}={box.currentData()}"))
        self.setItemWidget(item, ROLE_COLUMN, box)
