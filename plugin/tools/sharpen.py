"""bandfusion:sharpen."""

from __future__ import annotations

from functools import partial

from ...algorithms.core.settings import Layer, SpectralTables
from ...algorithms.methods.registry import METHODS
from ..resources import tr
from . import parameters as declare
from .fusion_tool import FusionTool, Request
from .parameters import Parameter
from .values import Values


class SharpenTool(FusionTool):
    ID = "sharpen"
    ICON = "sharpen"
    COARSE = "INPUT"

    def displayName(self) -> str:
        return tr("Sharpen")

    def summary(self) -> str:
        return tr(
            "Gives every band the resolution of the sharpest. It takes a vendor's product, or "
            "layers at any mix of resolutions, groups the bands by their true resolution, and "
            "picks the best method for each group."
        )

    def declare(self) -> list[Parameter]:
        methods = declare.of(*(method.settings for method in METHODS.values()), SpectralTables)
        return [
            declare.rasters(
                "INPUT",
                tr("Layers or product"),
                tr(
                    "The bands to sharpen, at any mix of resolutions, also enlarged into one "
                    "stack. A product is its folder, archive or metadata file."
                ),
            ),
            declare.rasters(
                "GUIDE",
                tr("Sharper guide"),
                tr("The sharp layers, or a product. Leave it empty to use the finest input bands."),
                optional=True,
            ),
            declare.choice(
                "METHOD",
                tr("Method"),
                tr("With auto, the log says which method each group of bands gets, and why."),
                ["auto", *METHODS],
            ),
            *declare.advanced(*methods),
            *self.shared_parameters(),
        ]

    def fine_layer(self, values: Values) -> tuple[Layer, str] | None:
        name = "GUIDE" if values.layers("GUIDE") else "INPUT"
        return next(((layer, name.lower()) for layer in values.layers(name)), None)

    def request(self, values: Values) -> Request:
        from ...algorithms.pipeline.planning import plan_sharpening
        from ...algorithms.workflows.sharpening import sharpen, sharpening_request

        layers = values.layers("INPUT")
        guide = values.layers("GUIDE")
        method = values.choice("METHOD")
        options = self.options(values)
        tables = values.settings(SpectralTables)
        settings = {
            keyword: value
            for one in METHODS.values()
            for keyword, value in vars(values.settings(one.settings)).items()
        }
        request = sharpening_request(method, settings, options, tables)
        keywords = {**vars(tables), **settings}
        return Request(
            (layers, guide),
            partial(plan_sharpening, layers, guide, request),
            partial(sharpen, layers, guide=guide, method=method, options=options, **keywords),
        )
