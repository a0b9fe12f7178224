"""What the fusion tools share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...algorithms.core.keeping import Kept
from ...algorithms.core.progress import Progress
from ...algorithms.core.settings import PICTURE, FusionOptions, Layer
from ..resources import tr
from ..styling import Look, Natural, Styler
from . import parameters as declare
from .base import Job, Tool
from .parameters import Parameter
from .values import Values

if TYPE_CHECKING:
    from ...algorithms.pipeline.chain import Chain


@dataclass(frozen=True)
class Request:
    """A fusion with everything but its outputs, so that a dialog can check and preview it.

    `plan` opens and checks the `layers`. `fuse` takes the output's path, `progress` and the further
    outputs' keywords, and returns the path that it wrote.
    """

    layers: tuple[object, ...]
    plan: Callable[[Progress, Kept], Chain]
    fuse: Callable[..., Path]


class FusionTool(Tool):
    GROUP = "fusion"
    FINE = "PAN"
    COARSE = "MS"
    _style: tuple[str, Look | None, Natural] | None = None

    def request(self, values: Values) -> Request:
        raise NotImplementedError

    def further_outputs(self, _values: Values) -> dict[str, str]:
        return {}

    def shared_parameters(self) -> list[Parameter]:
        output = declare.raster_output(
            "OUTPUT",
            tr("Fused"),
            tr("A GeoTIFF or ENVI file on the fine layer's grid, in the coarse layer's units."),
        )
        return [*declare.of(FusionOptions), output]

    def fine_layer(self, values: Values) -> tuple[Layer, str] | None:
        """A layer in the output's CRS, and its keyword."""
        return values.layer(self.FINE), self.FINE.lower()

    def options(self, values: Values) -> FusionOptions:
        return values.settings(FusionOptions, self.fine_layer(values))

    def job(self, values: Values) -> Job:
        from ...algorithms.pipeline.previewing import natural_look

        request = self.request(values)
        output = values.raster_output("OUTPUT")
        further = self.further_outputs(values)
        options = self.options(values)
        keeps_bands = not options.bands and options.data_type != PICTURE
        look = Look.of(values.project_layer(self.COARSE)) if keeps_bands else None

        def run(progress: Progress) -> Mapping[str, object]:
            keywords = {name.lower(): path or None for name, path in further.items()}
            saved = request.fuse(output, progress=progress, **keywords)
            # QGIS knows a layer to load by the very string that it gave, which `Path` respells.
            loaded = output if saved == Path(output) else str(saved)
            self._style = loaded, look, natural_look(str(saved))
            return {"OUTPUT": output, "DIAGNOSTICS": options.diagnostics or "", **further}

        return run

    def postProcessAlgorithm(self, context: Any, _feedback: Any) -> dict[str, object]:
        if self._style and context.willLoadLayerOnCompletion(self._style[0]):
            context.layerToLoadOnCompletionDetails(self._style[0]).setPostProcessor(
                Styler(*self._style[1:])
            )
        return {}
