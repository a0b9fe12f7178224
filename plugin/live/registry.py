"""Making the provider known to QGIS, and making layers with it."""

from __future__ import annotations

import os
import re
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsProject,
    QgsProviderMetadata,
    QgsProviderRegistry,
    QgsRasterLayer,
)
from qgis.PyQt.QtCore import QObject, pyqtSignal

from ...algorithms.core.settings import LIVE_SUFFIX, PathLike, is_live
from ..styling import Look, apply_look

if TYPE_CHECKING:
    from ...algorithms.pipeline.result import Result

KEY = "bandfusion"
# Earlier releases cannot have a raster provider in Python, or lack the names that ours uses.
IS_SUPPORTED = hasattr(Qgis, "RasterInterfaceCapability")

# The results that were just saved, by path, until their layers take them.
FRESH: dict[str, Result] = {}


class _Trouble(QObject):
    found = pyqtSignal(str, str)  # a layer's path and a message, from any thread


TROUBLE = _Trouble()


def register() -> None:
    """QGIS cannot forget a provider, so after a reload the first one must find the new code."""

    def create(*arguments: Any) -> Any:
        try:
            return import_module(".provider", __package__).create(*arguments)
        except ImportError:  # the plugin has been removed
            return None

    registry = QgsProviderRegistry.instance()
    if IS_SUPPORTED and registry.providerMetadata(KEY) is None:
        metadata = QgsProviderMetadata(KEY, "BandFusion live layer", create)
        registry.registerProvider(metadata)  # noqa: QGS201


def is_live_layer(layer: object) -> bool:
    return isinstance(layer, QgsRasterLayer) and layer.providerType() == KEY


def live_layer(
    path: PathLike, name: str, result: Result | None = None, look: Look | None = None
) -> QgsRasterLayer:
    """Opens a layer in its usual colours. With the `result` at hand, no input is opened again."""
    from ...algorithms.report.display import composites

    source = os.fspath(path)
    if result:
        FRESH[source] = result
    layer = QgsRasterLayer(source, name, KEY)
    FRESH.pop(source, None)
    if layer.isValid():
        header = layer.dataProvider().live.header
        ranges = [header.range_of(band, 1, 99) for band in range(len(header.bands))]
        apply_look(layer, look, (composites(header.bands, header.sharpened), ranges))
    return layer


def live_path(output: str | None, name: str) -> Path:
    """Names a layer's file after the output, or else gives it a new name in a folder that lasts."""
    if output and is_live(output):
        return Path(output)
    home = QgsProject.instance().homePath()
    folder = (
        Path(home)
        if home and os.access(home, os.W_OK)
        else Path(QgsApplication.qgisSettingsDirPath(), KEY)
    )
    folder, stem = (
        (Path(output).parent, Path(output).stem)
        if output
        else (folder, re.sub(r"[^\w.-]+", "_", name)[:80])
    )
    if not output:
        folder.mkdir(parents=True, exist_ok=True)
    names = (f"{stem}{f'_{number}' * (number > 1)}{LIVE_SUFFIX}" for number in count(1))
    return next(folder / one for one in names if not (folder / one).exists())
