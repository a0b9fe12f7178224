"""BandFusion: pansharpening and hyperspectral fusion for QGIS."""

from __future__ import annotations


def classFactory(iface: object) -> object:
    """QGIS's entry point. Nothing is imported earlier, so the package also works without QGIS."""
    from .plugin.main import BandFusionPlugin

    return BandFusionPlugin(iface)
