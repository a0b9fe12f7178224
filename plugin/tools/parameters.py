"""Declaring Processing parameters, each with its help."""

from __future__ import annotations

from collections.abc import Sequence

from qgis.core import (
    QgsProcessing,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterString,
)
from qgis.core import QgsProcessingParameterDefinition as Parameter

from ...algorithms.core import parameters as declared
from ...algorithms.core.sensors import SENSOR_CHOICES
from ...algorithms.core.settings import FusionOptions, SpectralTables
from ...algorithms.methods.estimator import RegressionSettings
from ..resources import tr
from .sources import RasterSource, RasterSources


def described(parameter: Parameter, text: str) -> Parameter:
    parameter.setHelp(text)
    return parameter


def advanced(*parameters: Parameter) -> list[Parameter]:
    for parameter in parameters:
        parameter.setFlags(parameter.flags() | Parameter.Flag.FlagAdvanced)
    return list(parameters)


def omissible(parameter: Parameter) -> Parameter:
    """QGIS 3.22 calls a saved model invalid if it lacks a parameter, even one with a default."""
    parameter.setFlags(parameter.flags() | Parameter.Flag.FlagOptional)
    return parameter


def raster(name: str, label: str, text: str, *, optional: bool = False) -> Parameter:
    return described(RasterSource(name, label, optional=optional), text)


def rasters(name: str, label: str, text: str, *, optional: bool = False) -> Parameter:
    return described(RasterSources(name, label, optional=optional), text)


def extra_bands(name: str) -> Parameter:
    text = tr(
        "More layers, appended as bands in the order given: for products with one file for each "
        "band. They may differ in resolution."
    )
    return rasters(name, tr("Further bands"), text, optional=True)


def choice(
    name: str, label: str, text: str, options: Sequence[str], default: str = ""
) -> Parameter:
    """Without a `default`, it is the first option."""
    parameter = QgsProcessingParameterEnum(
        name, label, list(options), defaultValue=default or options[0], usesStaticStrings=True
    )
    return described(
        parameter, text + " " + tr("Give one of these names: {}.").format(", ".join(options))
    )


def switch(name: str, label: str, text: str, *, default: bool) -> Parameter:
    return described(QgsProcessingParameterBoolean(name, label, default), text)


def number(
    name: str,
    label: str,
    text: str,
    default: float | None = None,
    *,
    whole: bool = False,
    required: bool = False,
) -> Parameter:
    """Ranges are left to the workflows, whose refusals state them; QGIS's would not."""
    kind = (
        QgsProcessingParameterNumber.Type.Integer
        if whole
        else QgsProcessingParameterNumber.Type.Double
    )
    return described(
        QgsProcessingParameterNumber(name, label, kind, default, default is None and not required),
        text,
    )


def file(name: str, label: str, text: str, file_filter: str) -> Parameter:
    return described(
        QgsProcessingParameterFile(name, label, optional=True, fileFilter=file_filter), text
    )


def raster_output(name: str, label: str, text: str, *, optional: bool = False) -> Parameter:
    return described(
        QgsProcessingParameterRasterDestination(name, label, None, optional, not optional), text
    )


def file_output(
    name: str, label: str, text: str, file_filter: str, *, optional: bool = True, made: bool = False
) -> Parameter:
    return described(
        QgsProcessingParameterFileDestination(name, label, file_filter, None, optional, made), text
    )


def table_output(name: str, label: str, text: str) -> Parameter:
    return file_output(name, label, text, tr("CSV files (*.csv)"))


def report_output(text: str, *, made: bool = True) -> Parameter:
    # Processing shows a file in its results viewer only if the filter has exactly this wording.
    return file_output("REPORT", tr("Report"), text, "HTML files (*.html)", made=made)


def of(*settings: type[declared.Settings]) -> list[Parameter]:
    """The parameters that these classes declare. One that several share comes once."""
    by_name = {one.name: one for declaration in settings for one in declaration.parameters()}
    return [translated(one) for one in by_name.values()]


def translated(parameter: declared.Parameter) -> Parameter:
    texts = parameter.name, tr(parameter.label), help_of(parameter)
    default = parameter.default
    if isinstance(parameter, declared.Switch):
        made = switch(*texts, default=default)
    elif isinstance(parameter, declared.Number):
        made = number(*texts, default, whole=isinstance(default, int))
    elif isinstance(parameter, declared.Choice):
        made = choice(*texts, list(parameter.titles), default)
    elif isinstance(parameter, declared.File):
        made = file(*texts, tr(parameter.filter))
    elif isinstance(parameter, declared.Text):
        made = described(QgsProcessingParameterString(*texts[:2], optional=True), texts[2])
    elif isinstance(parameter, declared.PolygonLayer):
        kinds = [QgsProcessing.SourceType.TypeVectorPolygon]
        made = described(
            QgsProcessingParameterFeatureSource(*texts[:2], kinds, None, True), texts[2]
        )
    elif isinstance(parameter, declared.RasterLayer):
        made = raster(*texts, optional=True)
    elif isinstance(parameter, declared.RasterOutput):
        made = raster_output(*texts, optional=True)
    else:
        made = described(QgsProcessingParameterExtent(*texts[:2], optional=True), texts[2])
    return omissible(advanced(made)[0] if parameter.advanced else made)


def help_of(parameter: declared.Parameter) -> str:
    if isinstance(parameter, declared.Number) and parameter.limits:
        return tr(parameter.help) + " " + tr("From {:.10g} to {:.10g}.").format(*parameter.limits)
    return tr(parameter.help)


def nodata() -> Parameter:
    return translated(FusionOptions.parameter("nodata"))


def coregister() -> Parameter:
    return translated(FusionOptions.parameter("coregister"))


def sensor(text: str) -> Parameter:
    return choice("SENSOR", tr("Sensor"), text, SENSOR_CHOICES)


def seed() -> Parameter:
    return translated(RegressionSettings.parameter("seed"))


def response_file(text: str) -> Parameter:
    form = tr(
        "A CSV table: a column of wavelengths and one curve for each band, or a matrix of bands "
        "by hyperspectral bands."
    )
    return described(translated(SpectralTables.parameter("response_file")), f"{text} {form}")


def wavelength_file() -> Parameter:
    return translated(SpectralTables.parameter("wavelength_file"))
