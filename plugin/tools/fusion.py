"""The fusion tools, which also style their results, and let a dialog preview them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...algorithms.core.progress import Progress
from ...algorithms.core.settings import PICTURE, SpectralTables
from ...algorithms.methods.registry import METHODS
from ...algorithms.pipeline.request import Request
from ..live.registry import IS_SUPPORTED, live_layer
from ..styling import Look, Natural, Styler
from .base import Tool
from .values import Values


class FusionTool(Tool):
    """A tool whose result is loaded with the look of its input COARSE."""

    COARSE = "MS"
    _path = ""
    _live: Sequence[Any] = ()
    _natural: Natural | None = None

    def prepare_run(self, values: Values) -> None:
        super().prepare_run(values)
        keeps_bands = not values["BANDS"] and values["DATA_TYPE"] != PICTURE
        self._look = Look.of(values.project_layer(self.COARSE)) if keeps_bands else None

    def run_workflow(self, context: Any, progress: Progress) -> dict[str, Any]:
        from ...algorithms.live.saving import keeping
        from ...algorithms.pipeline.previewing import natural_look

        with keeping() as self._live:
            results = super().run_workflow(context, progress)
        self._path = results["OUTPUT"]
        self._natural = None if self._live else natural_look(self._path)
        return results

    def postProcessAlgorithm(self, context: Any, _feedback: Any) -> dict[str, object]:
        live, self._live = self._live, []
        if not (self._path and context.willLoadLayerOnCompletion(self._path)):
            return {}
        if self._natural:
            styler = Styler(self._look, self._natural)
            context.layerToLoadOnCompletionDetails(self._path).setPostProcessor(styler)
        elif live and IS_SUPPORTED:
            # Processing would try GDAL, unless it finds the layer here.
            layer = live_layer(self._path, Path(self._path).stem, live[0], self._look)
            context.temporaryLayerStore().addMapLayer(layer)  # noqa: QGS202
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
