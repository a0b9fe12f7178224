"""What the desktop adds to live layers: saving, repairing, and opening a dropped file."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsCoordinateTransform,
    QgsProject,
    QgsRasterLayer,
    QgsTask,
)
from qgis.gui import QgsCustomDropHandler
from qgis.PyQt.QtCore import QObject, Qt, pyqtSlot
from qgis.PyQt.QtWidgets import QAction, QFileDialog, QPushButton

from ...algorithms.core.errors import CancelledError, FusionError
from ...algorithms.core.progress import Progress
from ...algorithms.core.settings import Area, FusionOptions, is_live
from ..replacing import Replacer, layers_of, reopen
from ..resources import tr
from ..styling import RESULT_PROPERTY
from ..tools.names import in_processing_terms
from ..tools.values import unlocked
from .registry import FRESH, TROUBLE, is_live_layer, live_layer


class _Work(QgsTask):
    """Runs `work` in the background, and then hands its result or its error to `ended`."""

    def __init__(
        self, title: str, work: Callable[[Progress], Any], ended: Callable[[Any], object]
    ) -> None:
        super().__init__(title)
        self._work, self._ended, self._replacer = work, ended, Replacer()
        self._outcome: object = CancelledError()

    def run(self) -> bool:
        progress = Progress(
            lambda share: self.setProgress(100 * share),
            cancelled=self.isCanceled,
            replace_file=self._replacer,
        )
        try:
            self._outcome = self._work(progress)
        except Exception as error:  # it is shown in the message bar
            self._outcome = error
        self._replacer.restore()
        return not isinstance(self._outcome, Exception)

    def finished(self, _successful: bool) -> None:
        self._ended(self._outcome)


class _Dropping(QgsCustomDropHandler):
    def handleFileDrop(self, file: str) -> bool:
        if is_live(file):
            QgsProject.instance().addMapLayer(live_layer(file, Path(file).stem))  # noqa: QGS201
        return is_live(file)


class LiveMenu(QObject):
    """Gives each live layer of the project its menu, and tells the user of its troubles."""

    def __init__(self, iface: Any) -> None:  # noqa: QGS105
        super().__init__()
        self._iface, self._dropping = iface, _Dropping()
        self.tasks: set[_Work] = set()
        self._told: dict[str, Any] = {}
        self.actions: list[QAction] = []
        for text, slot in (
            (tr("Save as GeoTIFF…"), partial(self._ask_to_save, view=False)),
            (tr("Save the Map View as GeoTIFF…"), partial(self._ask_to_save, view=True)),
            (tr("Repair…"), lambda: self.ask_to_repair(iface.activeLayer().source())),
        ):
            self.actions.append(QAction(text, self))
            self.actions[-1].triggered.connect(lambda _, slot=slot: slot())
            iface.addCustomActionForLayerType(self.actions[-1], "", Qgis.LayerType.Raster, False)
        iface.registerCustomDropHandler(self._dropping)
        TROUBLE.found.connect(self._tell, Qt.ConnectionType.QueuedConnection)
        QgsProject.instance().layerWasAdded.connect(self._adopt)
        # After a reload of the plugin, the layers that are there still run its old code.
        for layer in filter(is_live_layer, QgsProject.instance().mapLayers().values()):
            reopen(layer, layer.source(), layer.providerType())
            self._adopt(layer)

    def shut_down(self) -> None:
        QgsProject.instance().layerWasAdded.disconnect(self._adopt)
        TROUBLE.found.disconnect(self._tell)
        self._iface.unregisterCustomDropHandler(self._dropping)
        for action in self.actions:
            self._iface.removeCustomActionForLayerType(action)
        for task in list(self.tasks):
            task.cancel()
            task.waitForFinished()
        self.deleteLater()

    def _adopt(self, layer: Any) -> None:
        if is_live_layer(layer):
            for action in self.actions:
                self._iface.addCustomActionForLayer(action, layer)
            layer.rendererChanged.connect(self._note_bands)
            _note_bands(layer)

    @pyqtSlot()
    def _note_bands(self) -> None:
        _note_bands(self.sender())

    @pyqtSlot(str, str)
    def _tell(self, path: str, message: str) -> None:
        """Shows a layer's trouble once, although each of its bands meets it."""
        bar = self._iface.messageBar()
        if self._told.get(path) not in bar.items():
            item = self._told[path] = bar.createMessage(
                "BandFusion", escape(in_processing_terms(message))
            )
            button = QPushButton(tr("Repair…"), item)
            button.clicked.connect(lambda: self.ask_to_repair(path))
            item.layout().addWidget(button)
            bar.pushWidget(item, Qgis.MessageLevel.Warning, 0)

    def _ask_to_save(self, *, view: bool) -> None:
        layer, window = self._iface.activeLayer(), self._iface.mainWindow()
        start = str(
            Path(
                QgsProject.instance().homePath() or Path.home(), f"{Path(layer.source()).stem}.tif"
            )
        )
        path, _ = QFileDialog.getSaveFileName(
            window, tr("Save as GeoTIFF"), start, "GeoTIFF (*.tif *.tiff)"
        )
        if path:
            self.save(layer, path if Path(path).suffix else f"{path}.tif", view=view)

    def save(self, layer: QgsRasterLayer, path: str, *, view: bool) -> None:
        """Writes the layer, or its part in the map's view, and adds the file in the same style."""
        if not layer.isValid():
            self.ask_to_repair(layer.source())
            return
        live, renderer, area = layer.dataProvider().live, layer.renderer().clone(), None
        if view:
            canvas = self._iface.mapCanvas()
            back = QgsCoordinateTransform(
                canvas.mapSettings().destinationCrs(), layer.crs(), QgsProject.instance()
            )
            box = back.transformBoundingBox(canvas.extent()).intersect(layer.extent())
            area = Area((box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()))

        def write(progress: Progress) -> Path:
            from ...algorithms.live.saving import rewritten
            from ...algorithms.pipeline.writing import write

            result = live.views(progress).result
            if area:
                result = rewritten(result, FusionOptions(extent=area), progress)
            return write(result, path, progress)

        def add(saved: Path) -> None:
            if not layers_of(saved):
                written = QgsRasterLayer(str(saved), saved.stem)
                written.setRenderer(renderer)
                written.setCustomProperty(RESULT_PROPERTY, True)
                QgsProject.instance().addMapLayer(written)  # noqa: QGS201

        self._start(tr("Saving {}").format(Path(path).name), write, add)

    def ask_to_repair(self, path: str) -> None:
        from ...algorithms.live.document import read_document
        from ...algorithms.pipeline.request import sources_in
        from .repair_dialog import RepairDialog

        try:
            dialog = RepairDialog(sources_in(read_document(path).request), self._iface.mainWindow())
        except FusionError as error:
            self._iface.messageBar().pushWarning("BandFusion", escape(str(error)))
            return
        dialog.accepted.connect(lambda: self.repair(path, dialog.moved))
        dialog.open()

    def repair(self, path: str, moved: dict[str, str]) -> None:
        def work(progress: Progress) -> Any:
            from ...algorithms.live.saving import keeping, repair

            with keeping() as kept:
                repair(
                    path, moved, Progress(progress.report, cancelled=progress.cancelled), unlocked
                )
            return kept[0]

        def show(result: Any) -> None:
            if (item := self._told.pop(path, None)) in self._iface.messageBar().items():
                self._iface.messageBar().popWidget(item)
            for layer in layers_of(Path(path)):
                FRESH[layer.source()] = result
                reopen(layer, layer.source(), layer.providerType())

        self._start(tr("Repairing {}").format(Path(path).name), work, show)

    def _start(
        self, title: str, work: Callable[[Progress], Any], done: Callable[[Any], object]
    ) -> None:
        def ended(outcome: object) -> None:
            self.tasks.discard(task)
            if not isinstance(outcome, Exception):
                done(outcome)
            elif not isinstance(outcome, CancelledError):
                message = escape(in_processing_terms(str(outcome)))
                self._iface.messageBar().pushWarning("BandFusion", message)

        self.tasks.add(task := _Work(title, work, ended))
        QgsApplication.taskManager().addTask(task)


def _note_bands(layer: Any) -> None:
    """Tells the layer which bands are drawn, so that one fusion of a cube gives all of them."""
    if layer.isValid() and layer.renderer():
        layer.dataProvider().live.shown = [
            band - 1 for band in layer.renderer().usesBands() if 0 < band <= layer.bandCount()
        ]
