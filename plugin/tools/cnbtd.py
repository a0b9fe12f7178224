"""bandfusion:cnbtd."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...algorithms.core.keeping import Kept
from ...algorithms.core.progress import Progress
from ...algorithms.core.settings import SpectralTables
from ...algorithms.methods.cnbtd import METHOD
from ...algorithms.methods.cnbtd.settings import CnbtdSettings, Unmixing
from ..resources import tr
from . import parameters as declare
from .fusion_tool import FusionTool, Request
from .parameters import Parameter
from .values import Values

if TYPE_CHECKING:
    from ...algorithms.pipeline.chain import Chain


class CnbtdTool(FusionTool):
    ID = ICON = "cnbtd"
    FINE = "MSI"
    COARSE = "HSI"

    def displayName(self) -> str:
        return tr("Fuse hyperspectral (2D-CNBTD)")

    def summary(self) -> str:
        return tr(
            "Gives a hyperspectral image the resolution of a sharper multispectral or "
            "panchromatic one. It needs only the two layers: blur, noise and spectral response "
            "are worked out from them."
        )

    def declare(self) -> list[Parameter]:
        return [
            declare.raster("HSI", tr("Hyperspectral layer"), tr("The image with many bands.")),
            declare.raster(
                "MSI",
                tr("Sharp layer"),
                tr("The multispectral, colour or panchromatic image of the same ground."),
            ),
            declare.extra_bands("MSI_EXTRA"),
            *declare.advanced(declare.extra_bands("HSI_EXTRA")),
            *declare.of(CnbtdSettings, Unmixing, SpectralTables),
            *self.shared_parameters(),
            declare.table_output(
                "ENDMEMBERS", tr("Endmembers"), tr("The R spectra, one row for each band.")
            ),
            declare.raster_output(
                "ABUNDANCES",
                tr("Abundances"),
                tr("One band for each spectrum: how much of it a pixel holds."),
                optional=True,
            ),
            declare.report_output(
                tr("A verdict on the pair, each band's misfit, the spectra and their maps."),
                made=False,
            ),
        ]

    def request(self, values: Values) -> Request:
        from ...algorithms.pipeline import chaining
        from ...algorithms.workflows.hyperspectral import cnbtd, plan_cnbtd

        settings = values.settings(CnbtdSettings)
        unmixing = values.settings(Unmixing)
        tables = values.settings(SpectralTables)
        options = self.options(values)
        hsi = values.stacked("HSI")
        msi = values.stacked("MSI")
        request = chaining.Request.of(METHOD, settings, options, tables)

        def plan(progress: Progress, kept: Kept) -> Chain:
            return plan_cnbtd(hsi, msi, request, unmixing.endmember_file, progress, kept)[0]

        def fuse(output: str, **keywords: Any) -> Path:
            keywords.update(**vars(tables), **vars(unmixing))
            return cnbtd(hsi, msi, output, settings=settings, options=options, **keywords).output

        return Request((hsi, msi), plan, fuse)

    def further_outputs(self, values: Values) -> dict[str, str]:
        files = {name: values.file_output(name) for name in ("ENDMEMBERS", "REPORT")}
        return {**files, "ABUNDANCES": values.raster_output("ABUNDANCES")}
