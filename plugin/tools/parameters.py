"""Making Processing's parameters from the declared ones."""

from __future__ import annotations

from qgis.core import (
    QgsProcessing,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterString,
)
from qgis.core import QgsProcessingParameterDefinition as Definition

from ...algorithms.core import parameters as declared
from ..resources import tr
from .sources import RasterSource, RasterSources


def definition_of(parameter: declared.Parameter) -> Definition:
    """Makes Processing's parameter, with its help and flags."""
    made, text = _of_its_kind(parameter), help_of(parameter)
    if isinstance(parameter, declared.Choice):
        text += " " + tr("Give one of these names: {}.").format(", ".join(parameter.titles))
    made.setHelp(text)
    # QGIS 3.22 calls a saved model invalid if it lacks a required parameter, even with a default.
    if not parameter.required:
        made.setFlags(made.flags() | Definition.Flag.FlagOptional)
    if parameter.advanced:
        made.setFlags(made.flags() | Definition.Flag.FlagAdvanced)
    return made


def _of_its_kind(parameter: declared.Parameter) -> Definition:
    names, default = (parameter.name, tr(parameter.label)), parameter.default
    if isinstance(parameter, declared.Switch):
        return QgsProcessingParameterBoolean(*names, default)
    if isinstance(parameter, declared.Number):
        # Ranges are left to the workflows, whose refusals state them; QGIS's would not.
        kinds = QgsProcessingParameterNumber.Type
        kind = kinds.Integer if parameter.is_whole else kinds.Double
        return QgsProcessingParameterNumber(*names, kind, default)
    if isinstance(parameter, declared.Choice):
        return QgsProcessingParameterEnum(
            *names, list(parameter.titles), defaultValue=default, usesStaticStrings=True
        )
    if isinstance(parameter, declared.Text):
        return QgsProcessingParameterString(*names)
    if isinstance(parameter, declared.Folder):
        return QgsProcessingParameterFile(*names, QgsProcessingParameterFile.Behavior.Folder)
    if isinstance(parameter, declared.File):
        return QgsProcessingParameterFile(*names, fileFilter=tr(parameter.filter))
    if isinstance(parameter, declared.RasterLayer):
        return RasterSource(*names)
    if isinstance(parameter, declared.RasterLayers):
        return RasterSources(*names)
    if isinstance(parameter, declared.PolygonLayer):
        polygons = QgsProcessing.SourceType.TypeVectorPolygon
        return QgsProcessingParameterFeatureSource(*names, [polygons])
    if isinstance(parameter, declared.RasterOutput):
        return QgsProcessingParameterRasterDestination(*names, createByDefault=parameter.required)
    if isinstance(parameter, declared.FolderOutput):
        return QgsProcessingParameterFolderDestination(*names)
    if isinstance(parameter, declared.FileOutput):
        return QgsProcessingParameterFileDestination(
            *names, tr(parameter.filter), createByDefault=parameter.suggested
        )
    return QgsProcessingParameterExtent(*names)


def help_of(parameter: declared.Parameter) -> str:
    """Translates a parameter's help, and adds a number's range."""
    if isinstance(parameter, declared.Number) and parameter.limits:
        return tr(parameter.help) + " " + tr("From {:.10g} to {:.10g}.").format(*parameter.limits)
    return tr(parameter.help)
