"""The plugin object that QGIS loads."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from qgis.core import QgsApplication
from qgis.PyQt.QtCore import QCoreApplication, QTranslator
from qgis.PyQt.QtWidgets import QAction

from .live import registry
from .provider import Provider
from .resources import RESOURCES, icon, tr

if TYPE_CHECKING:
    from .dialogs.fusion_dialog import FusionDialog

_MENU = "&BandFusion"


class BandFusionPlugin:
    def __init__(self, iface: Any) -> None:  # noqa: QGS105
        """`iface` is None under qgis_process."""
        self.iface = iface
        self.actions: dict[str, QAction] = {}
        self.dialogs: dict[str, FusionDialog] = {}
        self._provider: Provider | None = None
        self._toolbar: Any = None
        self.live_menu: Any = None
        self._translator = QTranslator()
        if self._translator.load(f"bandfusion_{QgsApplication.locale()}", str(RESOURCES / "i18n")):
            QCoreApplication.installTranslator(self._translator)

    def initProcessing(self) -> None:
        if self._provider is None:
            registry.register()
            self._provider = Provider()
            QgsApplication.processingRegistry().addProvider(self._provider)  # noqa: QGS202
            self._provider.refreshAlgorithms()  # the models find their steps only now

    def initGui(self) -> None:
        self.initProcessing()
        self._toolbar = self.iface.addToolBar("BandFusion")
        self._toolbar.setObjectName("BandFusionToolbar")
        for name, text in (
            ("sharpen", tr("Sharpen…")),
            ("series", tr("Sharpen a Time Series…")),
            ("cnbtd", tr("Fuse Hyperspectral…")),
        ):
            action = QAction(icon(name), text, self.iface.mainWindow())
            action.triggered.connect(partial(self._show, name))
            self._toolbar.addAction(action)
            self.iface.addPluginToRasterMenu(_MENU, action)
            self.actions[name] = action
        if registry.IS_SUPPORTED:
            from .live.menu import LiveMenu

            self.live_menu = LiveMenu(self.iface)

    def _show(self, name: str, _checked: bool = False) -> None:
        if name == "series":
            from processing import execAlgorithmDialog

            execAlgorithmDialog("bandfusion:series")
            return
        from .dialogs.hyperspectral import CnbtdDialog
        from .dialogs.sharpening import SharpenDialog

        if name not in self.dialogs:
            self.dialogs[name] = (CnbtdDialog if name == "cnbtd" else SharpenDialog)(self.iface)
        self.dialogs[name].show()
        self.dialogs[name].raise_()
        self.dialogs[name].activateWindow()

    def unload(self) -> None:
        if self.live_menu is not None:
            self.live_menu.shut_down()
            self.live_menu = None
        for dialog in self.dialogs.values():
            dialog.shut_down()
        for action in self.actions.values():
            self.iface.removePluginRasterMenu(_MENU, action)
            action.deleteLater()
        if self._toolbar is not None:
            self.iface.mainWindow().removeToolBar(self._toolbar)
            self._toolbar.deleteLater()
        if self._provider is not None:
            QgsApplication.processingRegistry().removeProvider(self._provider)  # noqa: QGS202
        QCoreApplication.removeTranslator(self._translator)
        self.actions, self.dialogs, self._provider, self._toolbar = {}, {}, None, None
