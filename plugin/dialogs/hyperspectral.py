"""The 2D-CNBTD dialog."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from qgis.core import QgsProject, QgsRasterLayer
from qgis.PyQt.QtWidgets import QHBoxLayout

from ...algorithms.core.parameters import Choice
from ...algorithms.core.settings import SpectralTables
from ...algorithms.methods.cnbtd.settings import (
    DEFAULT_CNBTD,
    PAPER_CNBTD,
    CnbtdSettings,
    Unmixing,
)
from ..replacing import layers_of
from ..resources import icon, tr
from .form import text_label
from .fusion_dialog import FusionDialog
from .plot import Plot

if TYPE_CHECKING:
    from ...algorithms.pipeline.previewing import Preview

_MODEL = [
    CnbtdSettings.parameter(keyword)
    for keyword in ("terms", "rank", "smoothness", "penalty", "proximal")
]
_PRESETS = {"automatic": DEFAULT_CNBTD, "refined": DEFAULT_CNBTD, "paper": PAPER_CNBTD}


def _explanation(preset: str) -> str:
    return {
        "automatic": tr(
            "Everything is chosen from the data. R, L, lambda, mu and beta are not yours to set."
        ),
        "refined": tr(
            "The image is the product of the factors, corrected by what it leaves of both layers. "
            "R limits its spectra and L its detail, and lambda smooths both."
        ),
        "paper": tr(
            "The image is the product of the factors. R limits its spectra and L its detail, "
            "lambda smooths both, and mu and beta set the solver's pace."
        ),
    }[preset]


class CnbtdDialog(FusionDialog):
    TOOL = "cnbtd"
    FINE, COARSE = "MSI", "HSI"
    PRODUCTS = ("MSI_PRODUCT", "HSI_PRODUCT")
    SETTINGS = "bandfusion/cnbtd"
    # The preset comes first, as choosing one resets the model's fields.
    REMEMBERED = (
        "PRESET",
        *(one.name for one in _MODEL),
        *("ITERATIONS", "SUM_TO_ONE", "DATA_TYPE", "COREGISTER", "COG"),
    )
    PREVIEW_SIDE = 160
    _abundances: str | None = None

    def fill_form(self) -> None:
        self.setWindowTitle(tr("Fuse Hyperspectral (2D-CNBTD)"))
        self.setWindowIcon(icon("cnbtd"))
        form, parameter = self.form, self.tool("cnbtd").parameterDefinition
        form.group(tr("Layers"))
        form.layer(parameter("HSI"))
        form.product("HSI_PRODUCT", tr("Or a product"), ["HSI"])
        form.layer(parameter("MSI"))
        form.product("MSI_PRODUCT", tr("Or a product"), ["MSI", "MSI_EXTRA"])
        form.further_layers(tr("Further bands"), "MSI", "HSI")
        form.group(tr("Model"))
        titles = {
            "automatic": tr("Automatic"),
            "refined": tr("2D-CNBTD, refined"),
            "paper": tr("2D-CNBTD, as published"),
        }
        tip = tr("Automatic suits most scenes. The published form is for reproducing the paper.")
        form.add(Choice(tr("Method"), tip, "PRESET", titles=titles))
        self.explanation = text_label()
        form.note(self.explanation)
        form.add(*_MODEL)
        form.group(tr("Advanced"), collapsed=True)
        form.add(*(one for one in CnbtdSettings.parameters() if one.keyword != "refine"))
        form.add(*SpectralTables.parameters())
        self.add_options()
        form.output(parameter("REPORT"))
        form.group(tr("Endmembers and abundances"), collapsed=True)
        form.output(parameter("ENDMEMBERS"))
        form.output(parameter("ABUNDANCES"))
        form.add(*Unmixing.parameters())
        form.fields["PRESET"].widget.currentIndexChanged.connect(self._apply_preset)
        self._apply_preset()

        self.convergence, self.spectrum = Plot(tr("Objective")), Plot(tr("Spectrum (grey: before)"))
        plots = QHBoxLayout()
        plots.addWidget(self.convergence)
        plots.addWidget(self.spectrum)
        self.preview_column.addLayout(plots)
        self.swipe.hovered.connect(self._show_spectrum)

    def showEvent(self, event: Any) -> None:
        # Values that an earlier version remembered must not stay in fields that are locked.
        if self.form.fields["PRESET"].get() == "automatic":
            self._apply_preset()
        super().showEvent(event)

    def _apply_preset(self) -> None:
        preset = self.form.fields["PRESET"].get()
        self.explanation.setText(_explanation(preset))
        for one in _MODEL:
            field = self.form.fields[one.name]
            field.set(getattr(_PRESETS[preset], one.keyword))
            field.widget.setEnabled(preset != "automatic")

    def chosen(self) -> tuple[str, dict[str, Any]]:
        values = self.form.values()
        preset = _PRESETS[values["PRESET"]]
        for name in ("HSI", "MSI"):
            if values[f"{name}_PRODUCT"]:
                values.update({name: values[f"{name}_PRODUCT"], f"{name}_EXTRA": []})
        return "cnbtd", {**values, "REFINE": preset.refine}

    def waiting_notice(self) -> str:
        if self.form.fields["PRESET"].get() != "paper":
            return super().waiting_notice()
        return tr(
            "Solving the decomposition for the preview…\n"
            "With a high R and L, that can take a minute.\n"
            "You can press Run meanwhile."
        )

    def _start(self) -> None:
        self._abundances = self.form.fields["ABUNDANCES"].get()
        super()._start()

    def _ended(self, layer: Any, error: str, warnings: list[str]) -> None:
        if layer is not None and self._abundances and not layers_of(Path(self._abundances)):
            maps = QgsRasterLayer(self._abundances, tr("{} abundances").format(layer.name()))
            if maps.isValid():
                QgsProject.instance().addMapLayer(maps)  # noqa: QGS201
        super()._ended(layer, error, warnings)

    def show_preview(self, preview: Preview | None) -> None:
        super().show_preview(preview)
        if preview is None:
            self.convergence.show_curves()
            self.spectrum.show_curves()
            return
        fitted: Any = preview.step.method
        chosen = fitted.decomposition.settings
        self.convergence.title = tr("Objective (R = {}, L = {})").format(chosen.terms, chosen.rank)
        solved = fitted.decomposition.convergence
        self.convergence.show_curves(list(enumerate([solved.start, *solved.objective])))
        self._show_spectrum(preview.window.height // 2, preview.window.width // 2)

    def _show_spectrum(self, row: int, col: int) -> None:
        if self.preview is not None:
            self.spectrum.show_curves(*self.preview.spectra(row, col))
