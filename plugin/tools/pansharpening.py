"""bandfusion:dccnp and bandfusion:pansharpen."""

from __future__ import annotations

from dataclasses import asdict
from functools import partial

from ...algorithms.methods import registry
from ..resources import tr
from . import parameters as declare
from .fusion_tool import FusionTool, Request
from .parameters import Parameter
from .values import Values


class _PansharpeningTool(FusionTool):
    """It offers the registered methods that name it as their tool, under the parameter CHOICE."""

    ICON = "sharpen"
    CHOICE = ""

    def choice_texts(self) -> tuple[str, str]:
        """The label and the help of CHOICE."""
        raise NotImplementedError

    def declare(self) -> list[Parameter]:
        methods = registry.offered_by(self.ID)
        return [
            declare.raster("PAN", tr("Panchromatic layer"), tr("The sharp image, with one band.")),
            declare.raster(
                "MS",
                tr("Multispectral layer"),
                tr("The image to sharpen, with any number of bands in any order."),
            ),
            declare.extra_bands("MS_EXTRA"),
            declare.choice(self.CHOICE, *self.choice_texts(), list(methods)),
            *declare.of(*(method.settings for method in methods.values())),
            *self.shared_parameters(),
        ]

    def request(self, values: Values) -> Request:
        from ...algorithms import workflows
        from ...algorithms.pipeline import chaining, planning

        method = registry.METHODS[values.choice(self.CHOICE)]
        settings = values.settings(method.settings)
        options = self.options(values)
        pan = values.layer("PAN")
        ms = values.stacked("MS")

        request = chaining.Request.of(method, settings, options)
        plan = partial(planning.plan_pansharpening, pan, ms, request)
        keywords = {self.CHOICE.lower(): method.name, **asdict(settings)}
        workflow = getattr(workflows, self.ID)
        return Request((pan, ms), plan, partial(workflow, pan, ms, options=options, **keywords))


class DccnpTool(_PansharpeningTool):
    ID = "dccnp"
    CHOICE = "MODEL"

    def displayName(self) -> str:
        return tr("Pansharpen (DCCNP network)")

    def summary(self) -> str:
        return tr(
            "Sharpens a multispectral image of any sensor with a panchromatic one. A small "
            "neural network corrects a classical result, and is checked against it on your scene "
            "in every run."
        )

    def choice_texts(self) -> tuple[str, str]:
        return tr("Model"), tr(
            "The bundled network: dccnp, or fast, which is nearly as good and several times "
            "quicker."
        )


class PansharpenTool(_PansharpeningTool):
    ID = "pansharpen"
    CHOICE = "METHOD"

    def displayName(self) -> str:
        return tr("Pansharpen (classical methods)")

    def summary(self) -> str:
        return tr(
            "Sharpens a multispectral image with a panchromatic one by detail injection, for any "
            "band count and ratio."
        )

    def choice_texts(self) -> tuple[str, str]:
        return tr("Method"), tr(
            "MTF-GLP-HPM is usually the most accurate. GSA is adaptive Gram-Schmidt, and Brovey "
            "fits its band weights. AIHS and ATWT are older baselines."
        )
