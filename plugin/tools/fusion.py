"""The fusion tools, which also style their results, and let a dialog preview them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from ...algorithms.core.keeping import Kept
from ...algorithms.core.progress import Progress
from ...algorithms.core.settings import PICTURE, SpectralTables
from ...algorithms.methods.registry import METHODS
from ..styling import Look, Natural, Styler
from .base import Tool
from .values import Values

if TYPE_CHECKING:
    from ...algorithms.pipeline.chain import Chain


@dataclass(frozen=True)
class Draft:
    """A fusion that a dialog can check and preview. Its `plan` opens and checks the `layers`."""

    layers: tuple[object, ...]
    plan: Callable[[Progress, Kept], Chain]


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


class PansharpeningTool(FusionTool):
    FINE = ("PAN",)


class SharpenTool(FusionTool):
    FINE = ("GUIDE", "INPUT")
    COARSE = "INPUT"

    def draft(self, values: Values) -> Draft:
        from ...algorithms.pipeline.planning import plan_sharpening
        from ...algorithms.workflows.sharpening import sharpening_request

        given = self.declaration.arguments(values)
        layers, guide = given["input"], given["guide"]
        settings = {
            one.keyword: given[one.keyword]
            for method in METHODS.values()
            for one in method.settings.parameters()
        }
        tables = SpectralTables(given["response_file"], given["wavelength_file"])
        request = sharpening_request(given["method"], settings, given["options"], tables)
        return Draft((layers, guide), partial(plan_sharpening, layers, guide, request))


class CnbtdTool(FusionTool):
    ICON = "cnbtd"
    FINE = ("MSI",)
    COARSE = "HSI"

    def draft(self, values: Values) -> Draft:
        from ...algorithms.pipeline import chaining
        from ...algorithms.workflows.hyperspectral import plan_cnbtd

        given = self.declaration.arguments(values)
        hsi, msi = given["hsi"], given["msi"]
        tables = SpectralTables(given["response_file"], given["wavelength_file"])
        request = chaining.Request.of(METHODS["cnbtd"], given["settings"], given["options"], tables)

        def plan(progress: Progress, kept: Kept) -> Chain:
            return plan_cnbtd(hsi, msi, request, given["endmember_file"], progress, kept)[0]

        return Draft((hsi, msi), plan)
