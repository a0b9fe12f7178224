"""The fusion tools, which also style their results, and let a dialog preview them."""

from __future__ import annotations

from typing import Any

from ...algorithms.core.progress import Progress
from ...algorithms.core.settings import PICTURE, SpectralTables
from ...algorithms.methods.registry import METHODS
from ...algorithms.pipeline.request import Request
from ..styling import Look, Natural, Styler
from .base import Tool
from .values import Values


class FusionTool(Tool):
    """A tool whose result is loaded with the look of its input COARSE."""

    COARSE = "MS"
    _style: tuple[str, Look | None, Natural] | None = None

    def prepare_run(self, values: Values) -> None:
        super().prepare_run(values)
        keeps_bands = not values["BANDS"] and values["DATA_TYPE"] != PICTURE
        self._look = Look.of(values.project_layer(self.COARSE)) if keeps_bands else None

    def run_workflow(self, context: Any, progress: Progress) -> dict[str, Any]:
        from ...algorithms.pipeline.previewing import natural_look

        results = super().run_workflow(context, progress)
        self._style = results["OUTPUT"], self._look, natural_look(results["OUTPUT"])
        return results

    def postProcessAlgorithm(self, context: Any, _feedback: Any) -> dict[str, object]:
        if self._style and context.willLoadLayerOnCompletion(self._style[0]):
            context.layerToLoadOnCompletionDetails(self._style[0]).setPostProcessor(
                Styler(*self._style[1:])
            )
        return {}


class SharpenTool(FusionTool):
    COARSE = "INPUT"

    def request(self, values: Values) -> Request:
        from ...algorithms.workflows.sharpening import sharpening_request

        given = self.declaration.arguments(values)
        settings = {
            one.keyword: given[one.keyword]
            for method in METHODS.values()
            for one in method.settings.parameters()
        }
        tables = SpectralTables(given["response_file"], given["wavelength_file"])
        return sharpening_request(
            given["input"], given["guide"], given["method"], settings, given["options"], tables
        )


class CnbtdTool(FusionTool):
    ICON = "cnbtd"
    COARSE = "HSI"

    def request(self, values: Values) -> Request:
        given = self.declaration.arguments(values)
        return Request(
            "hyperspectral",
            given["hsi"],
            given["msi"],
            "cnbtd",
            [given["settings"]],
            given["options"],
            SpectralTables(given["response_file"], given["wavelength_file"]),
            given["endmember_file"],
        )
