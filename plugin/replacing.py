"""Replacing an output that the project has loaded. Windows refuses while GDAL holds the file."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent import futures
from pathlib import Path

from qgis.core import QgsDataProvider, QgsProject, QgsRasterLayer
from qgis.PyQt.QtCore import QCoreApplication, QObject, pyqtSignal, pyqtSlot

_PATIENCE = 10  # seconds; the main thread may itself be waiting for this run


def layers_of(path: Path) -> list[QgsRasterLayer]:
    """Finds the project's layers that show this file."""
    return [
        layer
        for layer in QgsProject.instance().mapLayers().values()
        if isinstance(layer, QgsRasterLayer)
        and layer.providerType() in ("gdal", "bandfusion")
        and os.path.realpath(layer.source()) == os.path.realpath(path)
    ]


def reopen(layer: QgsRasterLayer, source: str, provider: str) -> None:
    layer.setDataSource(source, layer.name(), provider, QgsDataProvider.ProviderOptions())
    layer.triggerRepaint()


class Replacer(QObject):
    """Moves a finished file into place, once the layers that show the old one let go of it.

    It serves as a run's `Progress.replace_file`. `moved` maps an output that could not be replaced
    to the name that it took instead.
    """

    _asked = pyqtSignal(object)

    def __init__(self) -> None:
        super().__init__()
        self.moved: dict[Path, Path] = {}
        self._intended: dict[Path, Path] = {}
        self._released: list[tuple[str, str, str]] = []  # layers' ids, sources and providers
        self.moveToThread(QCoreApplication.instance().thread())
        self._asked.connect(self._answer)

    def __call__(self, partial: Path, path: Path) -> None:
        intended = self._intended.setdefault(partial, path)
        if path.exists():
            self._on_main_thread(lambda: self._release(path))
        os.replace(partial, path)
        if path != intended:
            self.moved[intended] = path

    def restore(self) -> None:
        """Has the layers read their files anew, once the run has removed the old sidecars."""
        if self._released:
            self._on_main_thread(self._reopen, cancellable=False)

    def _release(self, path: Path) -> None:
        for layer in layers_of(path):
            self._released.append((layer.id(), layer.source(), layer.providerType()))
            layer.setDataSource("", layer.name(), "gdal", QgsDataProvider.ProviderOptions())

    def _reopen(self) -> None:
        for key, source, provider in self._released:
            if layer := QgsProject.instance().mapLayer(key):
                reopen(layer, source, provider)

    def _on_main_thread(self, work: Callable[[], None], *, cancellable: bool = True) -> None:
        done: futures.Future[None] = futures.Future()
        self._asked.emit((work, done))
        futures.wait([done], _PATIENCE)
        if cancellable:
            done.cancel()

    @pyqtSlot(object)
    def _answer(self, request: tuple[Callable[[], None], futures.Future[None]]) -> None:
        work, done = request
        if done.set_running_or_notify_cancel():
            work()
            done.set_result(None)
