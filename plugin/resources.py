"""Icons and translations."""

from __future__ import annotations

from pathlib import Path

from qgis.PyQt.QtCore import QCoreApplication
from qgis.PyQt.QtGui import QIcon

RESOURCES = Path(__file__).resolve().parents[1] / "resources"


def icon(name: str) -> QIcon:
    return QIcon(str(RESOURCES / "icons" / f"{name}.svg"))


def tr(text: str) -> str:
    # pylupdate files a call of a plain function named tr under this context.
    return str(QCoreApplication.translate("@default", text))
