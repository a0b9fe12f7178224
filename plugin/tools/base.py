"""A declared tool as a Processing algorithm: its help, errors, progress and cancel."""

from __future__ import annotations

import traceback
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingException,
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
)
from qgis.PyQt.QtGui import QIcon

from ...algorithms.core.errors import CancelledError, FusionError
from ...algorithms.core.progress import Progress
from ...algorithms.declarations import Declaration
from ..replacing import Replacer
from ..resources import icon, tr
from .names import in_processing_terms
from .parameters import definition_of
from .values import Values


class Tool(QgsProcessingAlgorithm):
    """Offers a declaration's parameters, and calls its workflow with their values."""

    ICON = ""

    def __init__(self, declaration: Declaration) -> None:
        super().__init__()
        self.declaration = declaration

    def createInstance(self) -> Tool:
        return type(self)(self.declaration)

    def name(self) -> str:
        return self.declaration.name

    def displayName(self) -> str:
        return tr(self.declaration.title)

    def icon(self) -> QIcon:
        return icon(self.ICON or {"fusion": "sharpen", "quality": "quality"}[self.groupId()])

    def groupId(self) -> str:
        return self.declaration.group

    def group(self) -> str:
        return {"fusion": tr("Fusion"), "quality": tr("Quality")}[self.groupId()]

    def tags(self) -> list[str]:
        return tr("pansharpening,fusion,sharpen,hyperspectral,multispectral,panchromatic").split(
            ","
        )

    def shortHelpString(self) -> str:
        entries = (
            f"<b>{escape(p.description())}</b>: {escape(p.help())}"
            for p in self.parameterDefinitions()
        )
        return "\n".join([escape(tr(self.declaration.summary)), *entries])

    def initAlgorithm(self, _configuration: object = None) -> None:
        for name, label in self.declaration.texts:
            self.addOutput(QgsProcessingOutputString(name, tr(label)))  # noqa: QGS201
        for parameter in self.declaration.parameters:
            self.addParameter(definition_of(parameter))  # noqa: QGS201
        self.addOutput(QgsProcessingOutputString("WARNINGS", tr("Warnings")))  # noqa: QGS201
        for name in self.declaration.numbers:
            self.addOutput(QgsProcessingOutputNumber(name, name))  # noqa: QGS201

    def validateInputCrs(self, _parameters: Any, _context: Any) -> bool:
        return True  # layers in different CRSs are warped

    def prepareAlgorithm(self, parameters: Any, context: Any, _feedback: Any) -> bool:
        # Processing would replace an error raised here with a vague one, so it waits for the run.
        self._refusal: FusionError | None = None
        try:
            self.prepare_run(Values(self, parameters, context))
        except FusionError as error:
            self._refusal = error
        self._replacer = Replacer()
        self._to_load = context.layersToLoadOnCompletion()
        return True

    def prepare_run(self, values: Values) -> None:
        """Reads all that the run needs of the project, on QGIS's main thread."""
        from ...algorithms import workflows  # only now, so that the plugin loads quickly

        self._workflow = getattr(workflows, self.name())
        self._arguments = self.declaration.arguments(values)
        names = (output.name() for output in self.destinationParameterDefinitions())
        self._files = {name: values[name] for name in names if values[name]}

    def processAlgorithm(self, _parameters: Any, context: Any, feedback: Any) -> dict[str, object]:
        # A background run gets a new context, whose layers to load replace the first one's.
        for path, details in self._to_load.items():
            if not context.willLoadLayerOnCompletion(path):
                context.addLayerToLoadOnCompletion(path, details)
        progress = Progress()
        if feedback is not None:
            progress = Progress(
                lambda share: feedback.setProgress(100 * share),
                lambda line: feedback.pushInfo(in_processing_terms(line)),
                feedback.isCanceled,
                lambda line: feedback.pushWarning(in_processing_terms(line)),
            )
        progress, warnings = replace(progress, replace_file=self._replacer).recording()
        try:
            if self._refusal:
                raise self._refusal
            results = self.run_workflow(context, progress)
            return {**results, "WARNINGS": in_processing_terms("\n".join(warnings))}
        except (CancelledError, FusionError, MemoryError) as error:
            # The frames would hold tiles and open files until the next garbage collection.
            traceback.clear_frames(error.__traceback__)
            if isinstance(error, CancelledError):
                return {}
            message = (
                tr("The computer ran out of memory; close other programs and run again.")
                if isinstance(error, MemoryError)
                else in_processing_terms(str(error))
            )
        finally:
            self._replacer.restore()
        # Raised out here, so that QGIS shows the sentence without a traceback.
        raise QgsProcessingException(message)

    def run_workflow(self, context: Any, progress: Progress) -> dict[str, Any]:
        """Runs the tool, which may be in the background, and returns its outputs by name.

        An output whose file was held open is returned, and loaded, under the name that it took.
        """
        self.outcome = self._workflow(**self._arguments, progress=progress)
        results = dict(self.declaration.results(self.outcome))
        to_load = context.layersToLoadOnCompletion()
        for name, asked in self._files.items():
            saved = results.get(name) or self._replacer.moved.get(Path(asked).resolve())
            # QGIS knows a layer to load by the very string that it gave, which `Path` respells.
            results[name] = asked if saved in (None, Path(asked)) else str(saved)
            if results[name] != asked and asked in to_load:
                to_load[results[name]] = to_load.pop(asked)
                context.setLayersToLoadOnCompletion(to_load)
        return results
