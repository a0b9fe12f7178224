"""Running a Processing algorithm as a background task, on the record."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsMessageLog,
    QgsProcessingAlgorithm,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProject,
    QgsRasterLayer,
)
from qgis.gui import QgsGui
from qgis.PyQt.QtCore import QObject, pyqtSignal

from ..replacing import layers_of


class _Feedback(QgsProcessingFeedback):
    def __init__(self) -> None:
        super().__init__()
        self.errors: list[str] = []
        self.warnings: list[str] = []

    def pushInfo(self, info: str) -> None:
        QgsMessageLog.logMessage(info, "BandFusion", Qgis.MessageLevel.Info, notifyUser=False)

    def pushWarning(self, warning: str) -> None:
        self.warnings.append(warning)
        QgsMessageLog.logMessage(warning, "BandFusion", Qgis.MessageLevel.Warning, notifyUser=False)

    def reportError(self, error: str, fatalError: bool = False) -> None:
        self.errors.append(error)
        super().reportError(error, fatalError)


class BackgroundRun(QObject):
    """A tool that runs as a task, and then loads its result.

    It emits `ended` with the loaded layer or None, the error if any, and the warnings.
    """

    ended = pyqtSignal(object, str, list)

    # A task uses its context and feedback to the end, even if its dialog is gone by then.
    _running: set[BackgroundRun] = set()  # noqa: RUF012

    def __init__(
        self, algorithm: QgsProcessingAlgorithm, parameters: dict[str, Any], name: str
    ) -> None:
        super().__init__()
        self.feedback = _Feedback()
        self._name = name
        self._context = QgsProcessingContext()
        self._context.setProject(QgsProject.instance())
        _record(algorithm, parameters, self._context)
        self._task = QgsProcessingAlgRunnerTask(algorithm, parameters, self._context, self.feedback)
        self._task.executed.connect(self._finish)
        self._running.add(self)
        QgsApplication.taskManager().addTask(self._task)

    def cancel(self) -> None:
        if self in self._running:
            self._task.cancel()

    def wait(self) -> None:
        if self in self._running:
            self._task.waitForFinished()

    def _finish(self, _successful: bool, results: dict[str, Any]) -> None:
        layer = None
        if path := results.get("OUTPUT"):
            loaded = layers_of(Path(path))
            layer = loaded[0] if loaded else QgsRasterLayer(path, self._name)
            styler = self._context.layerToLoadOnCompletionDetails(path).postProcessor()
            if styler is not None:
                styler.postProcessLayer(layer, self._context, self.feedback)
            QgsProject.instance().addMapLayer(layer)  # noqa: QGS201
        error = "" if self.feedback.isCanceled() else " ".join(self.feedback.errors)
        self.ended.emit(layer, error, self.feedback.warnings)
        self._running.discard(self)


def _record(
    algorithm: QgsProcessingAlgorithm, parameters: dict[str, Any], context: QgsProcessingContext
) -> None:
    command = algorithm.asPythonCommand(parameters, context)
    if hasattr(QgsGui, "historyProviderRegistry"):
        entry = {
            "python_command": command,
            "algorithm_id": algorithm.id(),
            "parameters": algorithm.asMap(parameters, context),
        }
        QgsGui.historyProviderRegistry().addEntry("processing", entry)  # noqa: QGS202
    else:  # QGIS 3.22
        from processing.core.ProcessingLog import ProcessingLog

        ProcessingLog.addToLog(command)
