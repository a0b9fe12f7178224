"""The Processing provider."""

from __future__ import annotations

from pathlib import Path

from qgis.core import QgsApplication, QgsProcessingModelAlgorithm, QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from ..algorithms.declarations import all_tools
from .live.registry import IS_SUPPORTED
from .resources import RESOURCES, icon
from .tools.base import Tool
from .tools.fusion import CnbtdTool, FusionTool, SharpenTool
from .tools.series import SeriesTool
from .tools.sources import RasterSource

_FUSION_TOOLS = {
    "sharpen": SharpenTool,
    "series": SeriesTool,
    "dccnp": FusionTool,
    "pansharpen": FusionTool,
    "cnbtd": CnbtdTool,
}


class _ExampleModel(QgsProcessingModelAlgorithm):
    """A saved model, whose raster inputs also take products."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self.is_read = self.fromFile(str(path))
        for saved in [one.toVariantMap() for one in self.parameterDefinitions()]:
            if saved["parameter_type"] == RasterSource.typeName():
                source = RasterSource(saved["name"])
                source.fromVariantMap(saved)
                self.updateModelParameter(source)

    def createInstance(self) -> _ExampleModel:
        return _ExampleModel(self._path)

    def displayName(self) -> str:
        """Spells out the model's name, which has no spaces because it is also its id."""
        return str(self.name()).replace("_", " ").capitalize()


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "bandfusion"

    def name(self) -> str:
        return "BandFusion"

    def icon(self) -> QIcon:
        return icon("bandfusion")

    def svgIconPath(self) -> str:
        return str(RESOURCES / "icons" / "bandfusion.svg")

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return [extension for _, extension in self.supportedOutputRasterLayerFormatAndExtensions()]

    def supportedOutputRasterLayerFormatAndExtensions(self) -> list[tuple[str, str]]:
        """QGIS 4 asks for the formats by this name."""
        return [
            ("GTiff", "tif"),
            ("GTiff", "tiff"),
            *(("ENVI", end) for end in ("img", "dat", "bsq")),
            *[("BandFusion", "bandfusion")] * IS_SUPPORTED,
        ]

    def loadAlgorithms(self) -> None:
        for declaration in all_tools():
            self.addAlgorithm(_FUSION_TOOLS.get(declaration.name, Tool)(declaration))
        if QgsApplication.processingRegistry().providerById(self.id()) is not None:
            for path in sorted((RESOURCES / "models").glob("*.model3")):
                if (model := _ExampleModel(path)).is_read:
                    self.addAlgorithm(model)
