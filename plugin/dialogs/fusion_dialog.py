"""What both dialogs share: checking, previewing and running."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from html import escape
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsFileUtils,
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
    QgsReferencedRectangle,
)
from qgis.gui import QgsCollapsibleGroupBox
from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFrame,
    QHBoxLayout,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QTextBrowser,
    QVBoxLayout,
)

from ...algorithms.core.errors import FusionError
from ...algorithms.core.parameters import Switch
from ...algorithms.core.progress import Progress
from ...algorithms.core.redaction import display_name, layer_name
from ...algorithms.core.settings import PICTURE, FusionOptions, is_live
from ..live.registry import live_layer, live_path
from ..replacing import layers_of
from ..resources import tr
from ..styling import Look
from ..tools.names import in_processing_terms, processing_name
from ..tools.values import Values
from .background import Latest
from .form import WARNING_COLOUR, Form, text_label
from .guessing import likely_pair
from .running import BackgroundRun
from .swipe import Swipe

if TYPE_CHECKING:
    from ...algorithms.pipeline.previewing import Checked, Preview, Previews
    from ...algorithms.pipeline.summary import Summary

_SETTLE = 250  # ms without a change before the preview starts
# The fields that cannot alter a preview.
_WRITING = {
    "OUTPUT",
    "OVERVIEWS",
    "COG",
    "WORKERS",
    "MEMORY",
    "DIAGNOSTICS",
    "UNCERTAINTY",
    "REPORT",
    "ENDMEMBERS",
    "ABUNDANCES",
    "SUM_TO_ONE",
}
_SEPARATOR = "  ·  "


def _described(summary: Summary) -> str:
    size = QgsFileUtils.representFileSize(summary.size)
    parts = [
        tr("Ratio {:.3g}").format(summary.ratio),
        tr("{} bands").format(summary.bands),
        tr("{:.0%} overlap").format(summary.overlap),
        *([tr("response: {}").format(summary.response)] if summary.response else []),
        tr("{} x {} pixels, up to {}").format(*summary.shape[::-1], size),
    ]
    return _SEPARATOR.join(parts)


def duration(seconds: float) -> str:
    if seconds > 90:
        return tr("about {:.0f} min").format(seconds / 60)
    return tr("about {:.0f} s").format(max(seconds, 1))


class FusionDialog(QDialog):
    """A form beside a live preview. A subclass fills the form, and names the tool to run."""

    TOOL = FINE = COARSE = SETTINGS = ""
    PRODUCTS = ("", "")  # the fields that take a product in place of the fine and the coarse layer
    REMEMBERED: tuple[str, ...] = ()
    PREVIEW_SIDE = 256
    IS_LIVE = False

    def __init__(self, iface: Any) -> None:  # noqa: QGS105
        super().__init__(iface.mainWindow())
        self._iface = iface
        self.preview: Preview | None = None
        self.summary: Summary | None = None
        self.run: BackgroundRun | None = None
        self.form = Form()
        self.swipe = Swipe()
        self.found = text_label()
        self.expected = text_label()
        self.shows_errors = QCheckBox(tr("Show the uncertainty"), enabled=False)
        self.shows_errors.setToolTip(
            tr("The standard error of each pixel. White is a tenth of the picture's range or more.")
        )
        self.shows_errors.toggled.connect(self._draw)
        self.composite = QComboBox(toolTip=tr("The bands to show. The result loads with these."))
        self.composite.activated.connect(self._draw)
        self.measured = text_label()
        self.warnings = text_label(WARNING_COLOUR)
        self.status = text_label()
        self.checker = Latest(self)
        self.previewer = Latest(self)
        self._loader = Latest(self)
        self.shower = Latest(self)
        self.shower.done.connect(self._shown)
        self.shower.failed.connect(
            lambda error: self._ended(None, in_processing_terms(str(error)), [])
        )
        self._last_checked: Checked | None = None
        self._previews: Previews | None = None
        self._previewed: dict[str, Any] | None = None  # the values of the picture, or of the next
        self._timer = QTimer(self, singleShot=True, interval=_SETTLE)
        self._lay_out()
        self.fill_form()
        self.form.recall(self.SETTINGS, self.REMEMBERED)
        self.form.changed.connect(self._changed)
        self._timer.timeout.connect(self._check)
        self._loader.done.connect(self._loaded)
        self._loader.failed.connect(self._refused)
        self.checker.done.connect(self._checked)
        self.checker.failed.connect(self.check_failed)
        self.previewer.done.connect(self.show_preview)
        self.previewer.failed.connect(self._preview_failed)
        self._offered: dict[str, list[int]] = {}
        self._picked: tuple[str, ...] = ()
        self._valid = self._is_asked = False
        self.failed = False
        self._opening_warnings: Sequence[str] = ()

    def fill_form(self) -> None:
        raise NotImplementedError

    def chosen(self) -> tuple[str, dict[str, Any]]:
        """Returns the tool's name, and the form's values as its parameters."""
        raise NotImplementedError

    def preselect(self) -> None:
        for name, layer in zip((self.FINE, self.COARSE), likely_pair(hyperspectral=True) or ()):
            self.form.fields[name].set(layer)

    def coarse_layer(self) -> Any:
        fields = self.form.fields
        return None if fields[self.PRODUCTS[1]].get() else fields[self.COARSE].get()

    def source_name(self) -> str:
        if layer := self.coarse_layer():
            return layer_name(layer.name(), layer.source())
        return Path(display_name(self.form.fields[self.PRODUCTS[1]].get())).stem

    def field_of(self, parameter: str) -> str:
        """Names the field under which to show a problem with a workflow's parameter."""
        name = processing_name(parameter)
        product = dict(zip((self.FINE, self.COARSE), self.PRODUCTS)).get(name)
        return product if product and self.form.fields[product].get() else name

    def waiting_notice(self) -> str:
        return tr("Preparing the preview…")

    @staticmethod
    def tool(name: str) -> Any:
        return QgsApplication.processingRegistry().algorithmById(f"bandfusion:{name}")

    def add_options(self) -> None:
        """Adds the options that all tools share, and then a group for the output."""
        # A layer's own properties hold its nodata, and overviews are always wanted on a map.
        elsewhere = ("extent", "nodata", "overviews")
        self.form.add(*(one for one in FusionOptions.parameters() if one.keyword not in elsewhere))
        self.form.group(tr("Output"))
        view = tr("Only the current map view")
        self.form.add(Switch(view, FusionOptions.parameter("extent").help, "EXTENT"))
        output = self.tool(self.TOOL).parameterDefinition("OUTPUT")
        self.form.output(output, tr("Save as"), tr("Temporary file"))

    def _lay_out(self) -> None:
        scroll = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        scroll.setWidget(self.form)
        scroll.setMinimumWidth(self.fontMetrics().averageCharWidth() * 58)
        self.preview_column = QVBoxLayout()
        self.preview_column.addWidget(self.swipe, 1)
        details = QgsCollapsibleGroupBox(tr("Measurements"))
        details.setSaveCollapsedState(False)
        QVBoxLayout(details).addWidget(self.measured)
        details.setCollapsed(True)
        self.expected.setStyleSheet("font-weight: bold")
        showing = QHBoxLayout()
        showing.addWidget(self.composite, 1)
        showing.addWidget(self.shows_errors)
        for widget in (self.expected, self.warnings):
            self.preview_column.addWidget(widget)
        self.preview_column.addLayout(showing)
        self.preview_column.addWidget(details)
        columns = QHBoxLayout()
        columns.addWidget(scroll, 4)
        columns.addLayout(self.preview_column, 5)
        self.progress = QProgressBar(visible=False)
        buttons = QDialogButtonBox(
            QDialogButtonBox.StandardButton.Close | QDialogButtonBox.StandardButton.Help
        )
        buttons.helpRequested.connect(self._show_help)
        self.preview_button, self.show_button, self.run_button, self.cancel_button = map(
            QPushButton, (tr("Preview at Map Centre"), tr("Show on Map"), tr("Run"), tr("Cancel"))
        )
        self.show_button.setToolTip(tr("Add a layer that is sharpened as you pan and zoom."))
        for button, action in (
            (self.preview_button, self._preview_again),
            (self.show_button, self._show_on_map),
            (self.run_button, self._start),
            (self.cancel_button, self._cancel),
        ):
            buttons.addButton(button, QDialogButtonBox.ButtonRole.ActionRole)
            button.clicked.connect(action)
        for button in buttons.buttons():
            button.setAutoDefault(False)  # Enter in a field must only confirm that field
        buttons.rejected.connect(self.reject)
        self.cancel_button.setEnabled(False)
        self.show_button.setVisible(self.IS_LIVE)
        page = QVBoxLayout(self)
        page.addLayout(columns, 1)
        for widget in (self.found, self.status, self.progress, buttons):
            page.addWidget(widget)
        self.resize(980, 680)

    def _show_help(self) -> None:
        page = QTextBrowser(self)
        page.setWindowFlags(Qt.WindowType.Window)
        page.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        page.setWindowTitle(tr("{}: help").format(self.windowTitle()))
        lines = self.tool(self.TOOL).shortHelpString().splitlines()
        page.setHtml("".join(f"<p>{line}</p>" for line in lines))  # noqa: QGS202
        page.resize(620, 560)
        page.show()

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        if event.spontaneous():
            return
        self.status.clear()
        if self._layer_ids() != self._picked:
            self.preselect()
        self._changed()

    def hideEvent(self, event: Any) -> None:
        """A run goes on after the dialog closes; a preview does not."""
        if not event.spontaneous():
            self._stop_checking()
            self._drop_preview()
            self._previews = self._last_checked = None
            self.form.remember(self.SETTINGS, self.REMEMBERED)
            self._picked = self._layer_ids() if self._valid else ()
        super().hideEvent(event)

    def _layer_ids(self) -> tuple[str, ...]:
        return tuple(
            layer.id() if (layer := self.form.fields[name].get()) else ""
            for name in (self.FINE, self.COARSE)
        )

    @property
    def busy(self) -> bool:
        """Whether a check or a preview is still to come."""
        workers = self._loader, self.checker, self.previewer
        return self._timer.isActive() or any(worker.busy for worker in workers)

    def _stop_checking(self) -> None:
        self._timer.stop()
        self._loader.cancel()
        self.checker.cancel()

    def _drop_preview(self) -> None:
        self.previewer.cancel()
        self._previewed = None

    def _picture_values(self) -> dict[str, Any]:
        """Returns the values that a preview depends on."""
        values = {key: value for key, value in self._parameters()[1].items() if key not in _WRITING}
        return {**values, "DATA_TYPE": values["DATA_TYPE"] == PICTURE}

    def _changed(self) -> None:
        self.failed = False
        self._stop_checking()
        self._set_valid(False)
        if self._picture_values() != self._previewed:
            self._drop_preview()
            self.swipe.show_notice(self.waiting_notice())
        if self.isVisible():
            self._timer.start()

    def _preview_again(self) -> None:
        self._is_asked = True
        self._drop_preview()
        self._changed()

    def _set_valid(self, valid: bool) -> None:
        self._valid = valid
        for button in (self.run_button, self.show_button):
            button.setEnabled(valid and self.run is None and not self.shower.busy)

    def _parameters(self) -> tuple[Any, dict[str, Any]]:
        name, values = self.chosen()
        canvas, tool = self._iface.mapCanvas(), self.tool(name)
        view = QgsReferencedRectangle(canvas.extent(), canvas.mapSettings().destinationCrs())
        values["EXTENT"] = view if values["EXTENT"] else None
        return tool, {
            key: value
            for key, value in values.items()
            if tool.parameterDefinition(key) and value not in (None, [])
        }

    def _map_centre(self, wkt: str) -> tuple[float, float] | None:
        canvas, crs = self._iface.mapCanvas(), QgsCoordinateReferenceSystem(wkt)
        with suppress(QgsCsException):
            point = QgsCoordinateTransform(
                canvas.mapSettings().destinationCrs(), crs, QgsProject.instance()
            ).transform(canvas.center())
            return point.x(), point.y()
        return None

    def _loaded(self, module: Any) -> None:
        self._previews = module.Previews()
        self._check()

    def _check(self) -> None:
        if self._previews is None:
            # Importing SciPy takes long enough to freeze the window.
            self._loader.start(
                lambda _: import_module("...algorithms.pipeline.previewing", __package__)
            )
            return
        tool, parameters = self._parameters()
        context = QgsProcessingContext()
        context.setProject(QgsProject.instance())
        try:
            request = tool.request(Values(tool, parameters, context))
        except FusionError as error:
            self.check_failed(error)
            return
        output = parameters.get("OUTPUT")
        self.checker.start(partial(self._previews.check, request, output))

    def _checked(self, checked: Checked) -> None:
        self._last_checked, self._opening_warnings = checked, checked.warnings
        self._show_warnings(checked.warnings)
        self.show_summary(checked.summary)
        self.form.show_problem()
        self._set_valid(True)
        is_asked, self._is_asked = self._is_asked, False
        if self._previewed is None and checked.is_remote and not is_asked:
            self.show_preview(None)
            self.swipe.show_notice(
                tr("The scene is on a server.\nPreview at Map Centre downloads a piece of it.")
            )
        elif self._previewed is None and self._previews:
            self._previewed = self._picture_values()
            centre = self._map_centre(checked.summary.crs)
            self.previewer.start(
                partial(self._previews.preview, checked, centre, self.PREVIEW_SIDE)
            )
        elif not self.previewer.busy:
            self.show_preview(self.preview)

    def show_summary(self, summary: Summary | None) -> None:
        self.summary = summary
        self.found.setText(_described(summary) if summary else "")

    def _refused(self, error: Exception) -> None:
        self.failed = True
        message = in_processing_terms(str(error))
        field = self.field_of(getattr(error, "parameter", ""))
        self.show_summary(None)
        beside_field = self.form.show_problem(field, message)
        self.found.setText("" if beside_field else message)
        self._set_valid(False)
        if field not in _WRITING or self._previewed is None:
            self._drop_preview()
            self.show_preview(None)
            self.swipe.show_notice(tr("No preview"))

    def check_failed(self, error: Exception) -> None:
        self._refused(error)

    def _preview_failed(self, error: Exception) -> None:
        self._stop_checking()
        self._refused(error)

    def show_preview(self, preview: Preview | None) -> None:
        self.preview = preview
        self.expected.setText(preview.expectation if preview else "")
        self.shows_errors.setEnabled(bool(preview and preview.errors))
        facts = preview.facts if preview else {}
        self.measured.setText(
            "\n".join(f"{label}: {text}" for label, text in facts.items() if label != "Ratio")
        )
        self._show_warnings([*self._opening_warnings, *preview.warnings] if preview else [])
        if preview and self.summary:
            time = duration(preview.seconds(self.summary))
            self.found.setText(f"{_described(self.summary)}{_SEPARATOR}{time}")
        self._offer_composites()
        self._draw()

    def _look(self) -> Look | None:
        values = self.form.values()
        keeps_bands = not values["BANDS"] and values["DATA_TYPE"] != PICTURE
        return Look.of(self.coarse_layer()) if keeps_bands else None

    def _offer_composites(self) -> None:
        """Lists the usual composites, after the input layer's own if the user chose one."""
        self.composite.setEnabled(self.preview is not None)
        if self.preview is None:
            return
        look, bands = self._look(), self.preview.bands
        offered = {tr(title): list(one) for title, one in self.preview.composites.items()}
        if look and look.overrules(self.preview.composites) and max(look.bands) < len(bands):
            offered = {tr("As the input layer"): look.bands, **offered}
        if offered != self._offered:
            self._offered = offered
            self.composite.clear()
            for title, shown in offered.items():
                names = ", ".join(bands[index].name or str(index + 1) for index in shown)
                self.composite.addItem(f"{title} ({names})", title)

    def _draw(self) -> None:
        if self.preview is None:
            self.swipe.show_pictures()
            return
        shown = self._offered.get(self.composite.currentData())
        before, after = self.preview.pictures(shown)
        errors = self.preview.error_picture(shown) if self.shows_errors.isChecked() else None
        if errors is None:
            self.swipe.show_pictures(before, after)
        else:
            self.swipe.show_pictures(errors, after, left=tr("Uncertainty"))

    def _show_warnings(self, lines: Sequence[str]) -> None:
        texts = (tr("Warning: {}").format(in_processing_terms(one)) for one in dict.fromkeys(lines))
        self.warnings.setText("\n".join(texts))
        self.warnings.setVisible(bool(lines))

    def _start(self) -> None:
        self.run_button.setFocus()  # confirms a number that is still being typed
        if self.IS_LIVE and is_live(self.form.values()["OUTPUT"]):
            self._show_on_map()
            return
        self._set_valid(True)
        self._stop_checking()
        if self.previewer.busy or self._previewed is None:
            self.swipe.show_notice(tr("No preview"))
            self._drop_preview()
        self.form.remember(self.SETTINGS, self.REMEMBERED)
        tool, parameters = self._parameters()
        path = parameters.get("OUTPUT", QgsProcessing.TEMPORARY_OUTPUT)
        parameters["OUTPUT"] = QgsProcessingOutputLayerDefinition(path, QgsProject.instance())
        self.run = BackgroundRun(tool, parameters, tr("{} (fused)").format(self.source_name()))
        self.run.feedback.progressChanged.connect(self._advance)
        self.run.ended.connect(self._ended)
        self._show_running(running=True)
        self.status.setText("")

    def _show_on_map(self) -> None:
        """Saves the preview's own fit as a live layer, and adds that."""
        previews, checked = self._previews, self._last_checked
        if not (previews and checked):
            return
        self.form.remember(self.SETTINGS, self.REMEMBERED)
        path = live_path(self.form.values()["OUTPUT"], self.source_name())
        name, look = tr("{} (live)").format(self.source_name()), self._look()

        def work(progress: Progress) -> tuple[Any, ...]:
            from ...algorithms.live.saving import save, without_side_files

            progress, warnings = progress.recording()
            result = previews.fitted(without_side_files(checked.plan), progress)
            return save(result, path, progress), name, result, look, warnings

        self.shower.start(work)
        self._show_running(running=True)
        self.progress.setRange(0, 0)
        self.status.setText("")

    def _shown(self, saved: tuple[Any, ...]) -> None:
        path, name, result, look, warnings = saved
        QgsProject.instance().removeMapLayers([layer.id() for layer in layers_of(path)])
        layer = live_layer(path, name, result, look)
        QgsProject.instance().addMapLayer(layer)  # noqa: QGS201
        self._ended(layer, "", warnings)

    def _advance(self, percent: float) -> None:
        self.progress.setValue(int(percent))  # noqa: QGS202

    def _show_running(self, *, running: bool) -> None:
        self.progress.setRange(0, 100)
        self.progress.setValue(0)  # noqa: QGS202
        self.progress.setVisible(running)
        self.cancel_button.setEnabled(running)
        self._set_valid(self._valid)

    def _cancel(self) -> None:
        if self.run is not None:
            self.run.cancel()
        elif self.shower.busy:
            self.shower.cancel()
            self._ended(None, "", [])

    def _ended(self, layer: Any, error: str, warnings: list[str]) -> None:
        self.run = None
        self._show_running(running=False)
        text = (
            tr("Added the layer '{}'.").format(layer.name())
            if layer is not None
            else error or tr("Cancelled.")
        )
        self.status.setText(text)
        if layer is not None and (title := self.composite.currentData()):
            layer.styleManager().setCurrentStyle(title)  # noqa: QGS202
        self._show_warnings(warnings)
        if not self.isVisible():
            for line in filter(None, [error, *warnings]):
                self._iface.messageBar().pushWarning("BandFusion", escape(line))

    def shut_down(self) -> None:
        """Ends all work, as no thread may run the plugin's code once it is unloaded."""
        self.close()
        self.form.changed.disconnect()
        self._stop_checking()
        self._drop_preview()
        if self.run is not None:
            self.run.ended.disconnect(self._ended)
            self.run.cancel()
            self.run.wait()
        for worker in (self._loader, self.checker, self.previewer, self.shower):
            worker.join()
        self.deleteLater()
