"""The raster provider that computes what the map asks for."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

import numpy as np
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsError,
    QgsRasterBlock,
    QgsRasterDataProvider,
    QgsRasterIdentifyResult,
    QgsRectangle,
)
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QByteArray

from ...algorithms.core.errors import CancelledError, FusionError
from ...algorithms.core.grid import Window
from ...algorithms.core.progress import Progress
from ...algorithms.live.layer import LiveLayer
from ..resources import tr
from ..tools.values import unlocked
from .registry import FRESH, KEY, TROUBLE

_TYPES = {
    "uint8": "Byte",
    **{f"{sign}int{bits}": f"{sign.upper()}Int{bits}" for sign in ("", "u") for bits in (16, 32)},
    **{f"float{bits}": f"Float{bits}" for bits in (32, 64)},
}


def create(uri: str, options: Any, flags: Any) -> LiveProvider:
    try:
        return LiveProvider(uri, options, flags, LiveLayer(uri, FRESH.pop(uri, None), unlocked))
    except FusionError as error:
        TROUBLE.found.emit(uri, str(error))
        provider = LiveProvider(uri, options, flags, None)
        provider.setError(QgsError(str(error), "BandFusion"))
        return provider


class LiveProvider(QgsRasterDataProvider):
    """Presents a live layer as GDAL's provider would its GeoTIFF. Each drawing gets a clone."""

    def __init__(self, uri: str, options: Any, flags: Any, live: LiveLayer | None) -> None:
        super().__init__(uri, options, flags)
        # QGIS deletes a provider, and this keeps its Python half alive until then, and no longer.
        sip.transferto(self, self)
        self.live, self._arguments = live, (uri, options, flags)
        self._extent, self._crs = QgsRectangle(), QgsCoordinateReferenceSystem()
        self._bands = live.header.bands if live else []
        self._shape = live.header.shape if live else (0, 0)
        self._is_scaled = any((band.scale, band.offset) != (1, 0) for band in self._bands)
        self._dtype, self._nodata = np.dtype("float32"), math.nan
        if live:
            area = live.header.georeference.area_of(Window.whole(self._shape))
            self._extent, self._crs = (
                QgsRectangle(*area.bounds),
                QgsCoordinateReferenceSystem(area.crs),
            )
            if not self._is_scaled:
                self._dtype, self._nodata = np.dtype(live.header.dtype), live.header.nodata

    def clone(self) -> LiveProvider:
        other = LiveProvider(*self._arguments, self.live)
        for band in range(1, self.bandCount() + 1):
            other.setUserNoDataValue(band, self.userNoDataValues(band))
        return other

    def name(self) -> str:
        return KEY

    def description(self) -> str:
        return tr("BandFusion live layer")

    def isValid(self) -> bool:
        return self.live is not None

    def crs(self) -> QgsCoordinateReferenceSystem:
        return self._crs

    def extent(self) -> QgsRectangle:
        return self._extent

    def xSize(self) -> int:
        return self._shape[1]

    def ySize(self) -> int:
        return self._shape[0]

    def xBlockSize(self) -> int:
        return 1024

    def yBlockSize(self) -> int:
        return 1024

    def bandCount(self) -> int:
        return len(self._bands)

    def generateBandName(self, band: int) -> str:
        name = self._bands[band - 1].name if 0 < band <= len(self._bands) else ""
        return str(super().generateBandName(band)) + (f": {name}" if name else "")

    def colorInterpretation(self, band: int) -> Any:
        colour = self._bands[band - 1].colour if 0 < band <= len(self._bands) else 0
        return Qgis.RasterColorInterpretation(colour)

    def dataType(self, _band: int) -> Any:
        return getattr(Qgis.DataType, _TYPES[self._dtype.name])

    def sourceDataType(self, band: int) -> Any:
        return self.dataType(band)

    def sourceHasNoDataValue(self, _band: int) -> bool:
        return True

    def useSourceNoDataValue(self, _band: int) -> bool:
        return True

    def sourceNoDataValue(self, _band: int) -> float:
        return self._nodata

    def capabilities(self) -> Any:
        kinds = Qgis.RasterInterfaceCapability
        return Qgis.RasterInterfaceCapabilities(kinds.Size | kinds.Identify | kinds.IdentifyValue)

    def renderInPreview(self, _context: Any) -> bool:
        """The canvas would otherwise have the eight views around its own computed."""
        return False

    def htmlMetadata(self) -> str:
        return ""

    def lastErrorTitle(self) -> str:
        return "BandFusion"

    def lastError(self) -> str:
        return str(self.error().summary())

    def cumulativeCut(
        self, band: int, low: float, high: float, extent: Any = None, size: int = 0
    ) -> Any:
        """Stretches the whole layer by the sample that its file has, and reads nothing."""
        is_whole = extent is None or extent.isEmpty() or extent == self._extent
        if self.live and is_whole and size:
            return self.live.header.range_of(band - 1, 100 * low, 100 * high)
        return super().cumulativeCut(band, low, high, extent or QgsRectangle(), size)

    def block(
        self, band: int, extent: Any, width: int, height: int, feedback: Any = None
    ) -> QgsRasterBlock:
        block = QgsRasterBlock(self.dataType(band), width, height)
        block.setNoDataValue(self._nodata)
        values = None
        if self.live and 0 < band <= len(self._bands) and width * height and not extent.isEmpty():
            bounds = extent.xMinimum(), extent.yMinimum(), extent.xMaximum(), extent.yMaximum()
            values = self._view(self.live, band - 1, bounds, (height, width), feedback)
        if values is None:
            block.setIsNoData()  # noqa: QGS201
        else:
            block.setData(QByteArray(self._physical(band - 1, values).tobytes()))
            block.applyNoDataValues(self.userNoDataValues(band))
        return block

    def identify(self, point: Any, kind: Any, *_: Any, **__: Any) -> QgsRasterIdentifyResult:
        if kind != Qgis.RasterIdentifyFormat.Value or not self.live:
            return QgsRasterIdentifyResult(QgsError(tr("Format not supported"), "BandFusion"))
        try:
            stored = self.live.views(Progress()).at(point.x(), point.y(), Progress())
        except FusionError as error:
            return QgsRasterIdentifyResult(QgsError(str(error), "BandFusion"))
        values: dict[int, float | None] = dict.fromkeys(range(1, len(self._bands) + 1))
        for index in range(len(self._bands)) if stored is not None else ():
            value = float(self._physical(index, stored[index : index + 1])[0])  # type: ignore[index]
            ranges = self.userNoDataValues(index + 1)
            if not (
                math.isnan(value) or value == self._nodata or any(r.contains(value) for r in ranges)
            ):
                values[index + 1] = value
        return QgsRasterIdentifyResult(kind, values)

    def sample(self, point: Any, band: int, *_: Any, **__: Any) -> tuple[float, bool]:
        value = self.identify(point, Qgis.RasterIdentifyFormat.Value).results().get(band)
        return (value, True) if isinstance(value, float) else (math.nan, False)

    def _view(
        self, live: LiveLayer, band: int, bounds: Any, shape: tuple[int, int], feedback: Any
    ) -> np.ndarray | None:
        progress = Progress(cancelled=feedback.isCanceled) if feedback is not None else Progress()
        is_watched = feedback is not None and feedback.renderPartialOutput()
        arguments = band, bounds, shape, progress, live.shown
        try:
            with suppress(CancelledError):
                views = live.views(progress)
                if feedback is not None and feedback.isPreviewOnly():
                    return views.draft(*arguments)
                # QGIS answers by drawing a preview, for which it asks this provider again.
                return views.read(*arguments, feedback.onNewData if is_watched else None)
        except (FusionError, MemoryError) as error:
            message = str(error) or tr("The computer ran out of memory.")
            # The canvas's own message would hide ours, which has the button to repair.
            if feedback is not None and not is_watched:
                feedback.appendError(message)
            TROUBLE.found.emit(live.path, message)
        return None

    def _physical(self, index: int, stored: np.ndarray) -> np.ndarray:
        if not (self._is_scaled and self.live):
            return stored
        band = self._bands[index]
        values = (stored * band.scale + band.offset).astype(np.float32)
        values[stored == self.live.header.nodata] = np.nan
        return values
