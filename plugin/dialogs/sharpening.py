"""The Sharpen dialog."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...algorithms.core.parameters import Choice
from ...algorithms.core.settings import ROLES, SpectralTables
from ...algorithms.methods.registry import METHODS
from ..live.registry import IS_SUPPORTED
from ..resources import icon, tr
from .band_table import BandTable
from .fusion_dialog import FusionDialog, duration
from .guessing import is_pan, likely_pair, raster_layers, siblings

if TYPE_CHECKING:
    from ...algorithms.pipeline.previewing import Preview
    from ...algorithms.pipeline.summary import Summary


class SharpenDialog(FusionDialog):
    TOOL = "sharpen"
    FINE, COARSE = "GUIDE", "INPUT"
    PRODUCTS = ("GUIDE_PRODUCT", "PRODUCT")
    SETTINGS = "bandfusion/sharpen"
    IS_LIVE = IS_SUPPORTED
    REMEMBERED = ("METHOD", "ADAPT", "DATA_TYPE", "COREGISTER", "COG")

    def fill_form(self) -> None:
        self.setWindowTitle(tr("Sharpen"))
        self.setWindowIcon(icon("sharpen"))
        self.setAcceptDrops(True)
        self._add_sources()
        form = self.form
        form.group(tr("Method"))
        self._titles = {"auto": tr("Automatic"), **{m.name: tr(m.title) for m in METHODS.values()}}
        tip = tr("Automatic picks the best for each group of bands. Times are for this computer.")
        form.add(Choice(tr("Method"), tip, "METHOD", titles=self._titles))
        self._own = [one for method in METHODS.values() for one in method.settings.parameters()]
        form.add(*(one for one in self._own if one.keyword == "sharpness"))
        form.group(tr("Advanced"), collapsed=True)
        form.further_layers(tr("Further guide bands"), "GUIDE", "INPUT")
        # The decomposition's parameters have a dialog of their own.
        shown = [method for method in METHODS.values() if method.tool != "cnbtd"]
        form.add(*(one for method in shown for one in method.settings.parameters()))
        form.add(*SpectralTables.parameters())
        self.add_options()
        form.changed.connect(self._enable_fields)
        self._enable_fields()
        self._layers_of_roles: list[list[str]] = []
        form.changed.connect(self._forget_roles)

    def _add_sources(self) -> None:
        form, parameter = self.form, self.tool(self.TOOL).parameterDefinition
        form.group(tr("Product or layers"))
        form.product("PRODUCT", tr("Product"), ("INPUT", "INPUT_EXTRA"))
        form.fields["PRODUCT"].widget.fileChanged.connect(self._product_changed)
        form.layer(parameter("INPUT"), tr("Layer"))
        form.further_layers(tr("Further bands"), "INPUT", "GUIDE")
        form.layer(parameter("GUIDE"), optional=True)
        form.product("GUIDE_PRODUCT", tr("Or a product"), ("GUIDE", "GUIDE_EXTRA"))
        self.bands = BandTable()
        self.bands.overruled.connect(self._overrule)
        form.note(self.bands)

    @property
    def _product(self) -> str | None:
        product: str | None = self.form.fields["PRODUCT"].get()
        return product

    def dragEnterEvent(self, event: Any) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: Any) -> None:
        url = next(url for url in event.mimeData().urls() if url.isLocalFile())
        guide = self.form.fields["GUIDE_PRODUCT"]
        place = event.position().toPoint() if hasattr(event, "position") else event.pos()
        is_guide = guide.widget.rect().contains(guide.widget.mapFrom(self, place))
        (guide if is_guide else self.form.fields["PRODUCT"]).set(url.toLocalFile())

    def _product_changed(self, path: str) -> None:
        """Clears the guide for a product, as it was picked for a layer."""
        if path:
            self.form.fields["GUIDE"].set(None)
        else:
            self.preselect()

    def preselect(self) -> None:
        if self._product:
            return
        fields = self.form.fields
        guide, layer = likely_pair(hyperspectral=False) or (None, fields["INPUT"].get())
        if guide and not is_pan(guide) and layer in siblings(guide, raster_layers()):
            guide = None  # the finest of a set of band files are bands too, and are written
        fields["GUIDE"].set(guide)
        fields["INPUT"].set(layer)

    def _enable_fields(self) -> None:
        fields = self.form.fields
        method = METHODS.get(fields["METHOD"].get())
        taken = {one.name for one in (method.settings.parameters() if method else self._own)}
        # With auto, or a method that takes only some of the bands, the plan has the last word.
        taken = set(self.summary.settings) if self.summary else taken
        for name in {one.name for one in self._own} & set(fields):
            fields[name].widget.setEnabled(name in taken)

    def chosen(self) -> tuple[str, dict[str, Any]]:
        values = self.form.values()
        for name in ("INPUT", "GUIDE"):
            values[name] = [values[name], *values[f"{name}_EXTRA"]] if values[name] else []
        if self._product:
            values["INPUT"] = [self._product]
        if values["GUIDE_PRODUCT"]:
            values["GUIDE"] = [values["GUIDE_PRODUCT"]]
        return self.TOOL, values

    def show_summary(self, summary: Summary | None) -> None:
        super().show_summary(summary)
        self._enable_fields()
        if summary:
            self.bands.show_rows(summary.groups)

    def check_failed(self, error: Exception) -> None:
        """Shows the error, and keeps the band table, as a wrong role may be the cause."""
        super().check_failed(error)
        rows = []
        if groups := getattr(error, "groups", ()):
            from ...algorithms.pipeline.summary import group_rows

            rows = group_rows(groups)
        self.bands.show_rows(rows)

    def _overrule(self, entry: str) -> None:
        field, bands = self.form.fields["ROLES"], entry.partition("=")[0]
        replaced = {f"{bands}={role}" for role in ROLES}
        earlier = [part.strip() for part in (field.get() or "").split(";")]
        field.set("; ".join([*(part for part in earlier if part and part not in replaced), entry]))

    def _forget_roles(self) -> None:
        """Clears the roles when the layers change, as their numbers then mean other bands."""
        values = self.chosen()[1]
        layers = [
            [one if isinstance(one, str) else one.id() for one in values[name]]
            for name in ("INPUT", "GUIDE")
        ]
        if layers != self._layers_of_roles:
            self._layers_of_roles = layers
            self.form.fields["ROLES"].set("")

    def show_preview(self, preview: Preview | None) -> None:
        super().show_preview(preview)
        box = self.form.fields["METHOD"].widget
        for index in range(box.count()):
            name = box.itemData(index)
            title, takes = self._titles[name], True
            if preview and self.summary:
                takes = name in self.summary.work
                if takes:
                    title += f": {duration(preview.seconds(self.summary, name))}"
            box.setItemText(index, title)
            box.model().item(index).setEnabled(takes)
