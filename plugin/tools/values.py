"""Reading parameter values into plain ones, which outlive their layers and are safe in any
thread."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsFeatureRequest,
    QgsMapLayer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProcessingUtils,
    QgsProperty,
    QgsProviderRegistry,
    QgsRasterLayer,
)

from ...algorithms.core import parameters as declared
from ...algorithms.core.errors import FusionError, require_choice
from ...algorithms.core.redaction import layer_name
from ...algorithms.core.settings import Layer, Polygons
from ...algorithms.files.opening import SERVICE_REFUSAL

SomeSettings = TypeVar("SomeSettings", bound=declared.Settings)


def _from_uri(uri: str, name: str = "") -> Layer:
    """QGIS appends options and credentials to a source; GDAL would take them for its name."""
    registry = QgsProviderRegistry.instance()
    parts = registry.decodeUri("gdal", uri)
    options = tuple(parts.pop("openOptions", ()))
    credentials = parts.pop("credentialOptions", None)
    source = registry.encodeUri("gdal", parts) if options or credentials else uri
    return Layer(source, name, open_options=options)


def plain_layer(layer: QgsRasterLayer, parameter: str) -> Layer:
    name = layer_name(layer.name(), layer.source())
    if layer.providerType() != "gdal":
        raise FusionError(f"The {parameter} layer '{name}' {SERVICE_REFUSAL}.", parameter)
    provider = layer.dataProvider()
    plain = _from_uri(layer.source(), name)
    if provider is None or not layer.isValid():
        return plain
    bands = range(1, layer.bandCount() + 1)
    ranges = tuple(
        (
            band - 1,
            -math.inf if math.isnan(r.min()) else r.min(),
            math.inf if math.isnan(r.max()) else r.max(),
        )
        for band in bands
        for r in provider.userNoDataValues(band)
    )
    tagged = [band for band in bands if provider.sourceHasNoDataValue(band)]
    use_tags = not tagged or any(provider.useSourceNoDataValue(band) for band in tagged)
    overridden = layer.crs().isValid() and layer.crs() != provider.crs()
    crs = layer.crs().toWkt() if overridden else ""
    return replace(plain, nodata=ranges, use_file_nodata=use_tags, crs=crs)


class Values:
    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: Mapping[str, Any],
        context: QgsProcessingContext,
    ) -> None:
        self._algorithm, self._parameters, self._context = algorithm, dict(parameters), context

    def _as(self, kind: str, name: str, *extra: object) -> Any:
        return getattr(self._algorithm, f"parameterAs{kind}")(
            self._parameters, name, self._context, *extra
        )

    def _raw(self, name: str) -> Any:
        value = self._parameters.get(name)
        return (
            value.value(self._context.expressionContext())[0]
            if isinstance(value, QgsProperty)
            else value
        )

    def _given(self, name: str) -> bool:
        value = self._raw(name)
        # A NULL QVariant equals None without being it.
        return not (
            value is None or (not isinstance(value, QgsMapLayer) and value in (None, "", []))
        )

    def _resolved(self, value: Any) -> Any:
        """A layer of the project or the model, or else the path. Having QGIS load a path would
        leave statistics files beside the input."""
        if isinstance(value, str):
            return QgsProcessingUtils.mapLayerFromString(value, self._context, False) or value
        return value

    def _plain(self, value: Any, name: str) -> Layer:
        value = self._resolved(value)
        if isinstance(value, QgsRasterLayer):
            return plain_layer(value, name)
        if isinstance(value, (str, os.PathLike)):
            return _from_uri(os.fspath(value))
        raise FusionError(f"No raster layer was given as {name}; choose one.", name)

    def project_layer(self, name: str) -> QgsRasterLayer | None:
        """The layer of the project, or the first of several, that was given as `name`."""
        value = self._raw(name)
        value = self._resolved(value[0] if isinstance(value, list) and value else value)
        return value if isinstance(value, QgsRasterLayer) else None

    def layer(self, name: str) -> Layer:
        value = self._raw(name) if self._given(name) else None
        if value is not None and not isinstance(value, (str, os.PathLike, QgsRasterLayer)):
            value = self._as("RasterLayer", name)
        return self._plain(value, name)

    def optional_layer(self, name: str) -> Layer | None:
        return self.layer(name) if self._given(name) else None

    def layers(self, name: str) -> list[Layer]:
        value = self._raw(name) if self._given(name) else []
        return [
            self._plain(item, name)
            for item in (value if isinstance(value, (list, tuple)) else [value])
        ]

    def stacked(self, name: str) -> list[Layer]:
        """A layer and its further bands."""
        return [self.layer(name), *self.layers(f"{name}_EXTRA")]

    def choice(self, name: str) -> str:
        # parameterAsEnumString would swap an unknown name for the default.
        definition = self._algorithm.parameterDefinition(name)
        value = str(self._raw(name) if self._given(name) else definition.defaultValue())
        require_choice(name, value, definition.options())
        return value

    def switch(self, name: str) -> bool:
        return bool(self._as("Boolean", name))

    def whole(self, name: str) -> int:
        return int(self._as("Int", name))

    def number(self, name: str) -> float:
        return float(self._as("Double", name))

    def optional_number(self, name: str) -> float | None:
        return self.number(name) if self._given(name) else None

    def file(self, name: str) -> str | None:
        return self._as("File", name) or None

    def raster_output(self, name: str) -> str:
        return str(self._as("OutputLayer", name))

    def file_output(self, name: str) -> str:
        return str(self._as("FileOutput", name))

    def settings(
        self, declaration: type[SomeSettings], fine: tuple[Layer, str] | None = None
    ) -> SomeSettings:
        """The values of all that a class declares. An extent is in the CRS of the layer `fine`."""
        return declaration(
            **{one.keyword: self._declared(one, fine) for one in declaration.parameters()}
        )

    def _declared(self, parameter: declared.Parameter, fine: tuple[Layer, str] | None) -> object:
        name = parameter.name
        if not self._given(name):
            return parameter.default
        if isinstance(parameter, declared.Switch):
            return self.switch(name)
        if isinstance(parameter, declared.Number):
            return self.whole(name) if isinstance(parameter.default, int) else self.number(name)
        if isinstance(parameter, declared.Choice):
            return self.choice(name)
        if isinstance(parameter, declared.File):
            return self.file(name)
        if isinstance(parameter, declared.Text):
            value = self._raw(name)
            return value if isinstance(value, (list, tuple)) else str(value)
        if isinstance(parameter, declared.PolygonLayer):
            return self.polygons(name)
        if isinstance(parameter, declared.RasterLayer):
            return self.layer(name)
        if isinstance(parameter, declared.RasterOutput):
            return self.raster_output(name) or None
        return self.extent(name, fine)

    def polygons(self, name: str) -> Polygons:
        source = self._as("Source", name)
        if source is None:
            raise FusionError(f"The {name} layer cannot be read; choose a polygon layer.", name)
        # An invalid polygon, such as one that crosses itself, still has an inside.
        unchecked = QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks
        features = source.getFeatures(QgsFeatureRequest().setNoAttributes(), unchecked)
        shapes = tuple(bytes(one.geometry().asWkb()) for one in features if one.hasGeometry())
        return Polygons(shapes, source.sourceCrs().toWkt())

    def extent(
        self, name: str, fine: tuple[Layer, str] | None
    ) -> tuple[float, float, float, float]:
        """In the CRS of `fine`, a layer with its keyword."""
        from ...algorithms.pipeline.previewing import crs_of

        box = self._as("Extent", name, QgsCoordinateReferenceSystem(crs_of(*fine) if fine else ""))
        return box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()
