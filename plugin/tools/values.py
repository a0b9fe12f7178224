"""Reading Processing's values into plain ones, which outlive their layers and suit any thread."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from qgis.core import (
    QgsApplication,
    QgsFeatureRequest,
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProcessingUtils,
    QgsProperty,
    QgsProviderRegistry,
    QgsRasterLayer,
)

from ...algorithms.core import parameters as declared
from ...algorithms.core.errors import FusionError
from ...algorithms.core.redaction import display_name, layer_name
from ...algorithms.core.settings import Area, Layer, Polygons, is_live
from ...algorithms.files.opening import SERVICE_REFUSAL
from ...algorithms.files.urls import as_virtual_file

_AUTHENTICATION = re.compile(r" authcfg='(\w+)'")


def authenticated(uri: str) -> str:
    """Puts the login or the signature that QGIS keeps for a source in place of its id."""
    if not (found := _AUTHENTICATION.search(uri)):
        return uri
    manager, bare = QgsApplication.authManager(), _AUTHENTICATION.sub("", uri)
    done, (expanded, *_) = manager.updateDataSourceUriItems(
        [as_virtual_file(bare)], found[1], "gdal"
    )
    if not done:
        raise FusionError(
            f"'{display_name(bare)}' needs the authentication '{found[1]}', which QGIS did not "
            "give; check it under Settings > Options > Authentication."
        )
    return str(expanded)


def unlocked(layer: Layer) -> Layer:
    """Gives a layer that was stored without its secret the one that QGIS keeps for it."""
    if not layer.login:
        return layer
    return replace(layer, source=authenticated(f"{layer.source} authcfg='{layer.login}'"))


def _from_uri(uri: str, name: str = "") -> Layer:
    """Splits off the options and credentials that QGIS appends, and GDAL would take for a name."""
    registry = QgsProviderRegistry.instance()
    login = _AUTHENTICATION.search(uri)
    uri = authenticated(uri)
    parts = registry.decodeUri("gdal", uri)
    options = tuple(parts.pop("openOptions", ()))
    credentials = parts.pop("credentialOptions", None)
    source = registry.encodeUri("gdal", parts) if options or credentials else uri
    return Layer(source, name, open_options=options, login=login[1] if login else "")


def plain_layer(layer: QgsRasterLayer, parameter: str) -> Layer:
    name = layer_name(layer.name(), layer.source())
    if is_live(layer.source()):
        return Layer(layer.source(), name)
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


class Values(Mapping[str, Any]):
    """A tool's values, by their parameters' names."""

    def __init__(
        self, tool: Any, parameters: Mapping[str, Any], context: QgsProcessingContext
    ) -> None:
        self._tool, self._parameters, self._context = tool, dict(parameters), context
        self._declared = {one.name: one for one in tool.declaration.parameters}
        # Each is read once, as a temporary output would get another path every time.
        self._known: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._known:
            self._known[name] = self._read(self._declared[name])
        return self._known[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._declared)

    def __len__(self) -> int:
        return len(self._declared)

    def project_layer(self, name: str) -> QgsRasterLayer | None:
        """Finds the layer of the project, or the first of several, that was given as `name`."""
        value = self._raw(name)
        value = self._resolved(value[0] if isinstance(value, list) and value else value)
        return value if isinstance(value, QgsRasterLayer) else None

    def _read(self, parameter: declared.Parameter) -> object:
        name = parameter.name
        if isinstance(parameter, declared.RasterLayers):
            value = self._raw(name) if self._given(name) else []
            listed = value if isinstance(value, (list, tuple)) else [value]
            return [self._plain(item, name) for item in listed]
        if isinstance(parameter, declared.RasterLayer) and parameter.required:
            return self._layer(name)
        if isinstance(parameter, (declared.RasterOutput, declared.FileOutput)):
            kind = "OutputLayer" if isinstance(parameter, declared.RasterOutput) else "FileOutput"
            # A preview needs no output, so it is for the workflow to refuse an empty path.
            return self._as(kind, name) or ("" if parameter.required else None)
        if not self._given(name):
            return parameter.default
        if isinstance(parameter, declared.Switch):
            return bool(self._as("Boolean", name))
        if isinstance(parameter, declared.Number):
            return self._as("Int" if parameter.is_whole else "Double", name)
        if isinstance(parameter, declared.Choice):
            # parameterAsEnumString would swap an unknown name for the default.
            return str(self._raw(name))
        if isinstance(parameter, declared.Text):
            value = self._raw(name)
            return value if isinstance(value, (list, tuple)) else str(value)
        if isinstance(parameter, declared.File):
            return self._as("File", name) or None
        if isinstance(parameter, declared.RasterLayer):
            return self._layer(name)
        if isinstance(parameter, declared.PolygonLayer):
            return self._polygons(name)
        return self._extent(name)

    def _as(self, kind: str, name: str, *extra: object) -> Any:
        return getattr(self._tool, f"parameterAs{kind}")(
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
        """Finds a layer of the project or the model, or else keeps the path.

        Having QGIS load a path would leave statistics files beside the input.
        """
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

    def _layer(self, name: str) -> Layer:
        value = self._raw(name) if self._given(name) else None
        if value is not None and not isinstance(value, (str, os.PathLike, QgsRasterLayer)):
            value = self._as("RasterLayer", name)
        return self._plain(value, name)

    def _polygons(self, name: str) -> Polygons:
        source = self._as("Source", name)
        if source is None:
            raise FusionError(f"The {name} layer cannot be read; choose a polygon layer.", name)
        # An invalid polygon, such as one that crosses itself, still has an inside.
        unchecked = QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks
        features = source.getFeatures(QgsFeatureRequest().setNoAttributes(), unchecked)
        shapes = tuple(bytes(one.geometry().asWkb()) for one in features if one.hasGeometry())
        return Polygons(shapes, source.sourceCrs().toWkt())

    def _extent(self, name: str) -> Area:
        box, crs = self._as("Extent", name), self._as("ExtentCrs", name)
        bounds = box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()
        return Area(bounds, crs.toWkt() if crs.isValid() else "")
