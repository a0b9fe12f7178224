"""Raster parameters that take any path.

QGIS's own refuse what it cannot load as a layer, without saying why: a product, an ENVI header or a
corrupt file.
"""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterRasterLayer,
    QgsProcessingUtils,
)


class RasterSource(QgsProcessingParameterRasterLayer):
    """One layer or product."""

    def checkValueIsAcceptable(self, value: Any, context: Any = None) -> bool:
        return _is_source(value) or bool(super().checkValueIsAcceptable(value, context))


class RasterSources(QgsProcessingParameterMultipleLayers):
    """Several layers or products. Even the history must not try a product's path as a layer."""

    def __init__(self, name: str, description: str) -> None:
        super().__init__(name, description, QgsProcessing.SourceType.TypeRaster)
        # By name, so that only a dialog imports it.
        widget = f"{__package__}.layer_list_widget.LayerListWidget"
        self.setMetadata({"widget_wrapper": {"class": widget}})

    def checkValueIsAcceptable(self, value: Any, context: Any = None) -> bool:
        return _are_sources(value) or bool(super().checkValueIsAcceptable(value, context))

    def valueAsPythonString(self, value: Any, context: Any) -> str:
        usual = super().valueAsPythonString
        if not (isinstance(value, list) and value):
            return repr(value) if is_path(value, context) else str(usual(value, context))
        items = (repr(v) if is_path(v, context) else usual([v], context).strip("[]") for v in value)
        return f"[{','.join(items)}]"

    def valueAsJsonObject(self, value: Any, context: Any) -> Any:
        usual = super().valueAsJsonObject
        if not (isinstance(value, list) and value):
            return value if is_path(value, context) else usual(value, context)
        return [v if is_path(v, context) else usual(v, context) for v in value]


def _is_source(value: object) -> bool:
    return isinstance(value, str) and bool(value)


def _are_sources(value: object) -> bool:
    return all(map(_is_source, value if isinstance(value, list) and value else [value]))


def is_path(value: object, context: QgsProcessingContext) -> bool:
    """Tells whether a value is a source that names no loaded layer."""
    return _is_source(value) and not QgsProcessingUtils.mapLayerFromString(value, context, False)
