"""Giving a result its input's look."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from qgis.core import (
    QgsContrastEnhancement,
    QgsMultiBandColorRenderer,
    QgsProcessingLayerPostProcessorInterface,
    QgsRasterLayer,
    QgsSingleBandGrayRenderer,
)

RESULT_PROPERTY = "bandfusion/result"
_CHANNELS = ("Red", "Green", "Blue")

# The bands of natural colour, and a stretch for every band.
Natural = tuple[list[int], list[tuple[float, float]]]


@dataclass(frozen=True)
class Look:
    """A layer's red, green and blue bands, counted from 0, and their stretches.

    `chosen` is false if the bands are QGIS's default ones.
    """

    bands: list[int]
    ranges: list[tuple[float, float] | None]
    chosen: bool

    @classmethod
    def of(cls, layer: QgsRasterLayer | None) -> Look | None:
        renderer = layer.renderer() if layer is not None else None
        if not isinstance(renderer, QgsMultiBandColorRenderer):
            return None
        bands = [getattr(renderer, f"{channel.lower()}Band")() - 1 for channel in _CHANNELS]
        stretches = [
            getattr(renderer, f"{channel.lower()}ContrastEnhancement")() for channel in _CHANNELS
        ]
        ranges = [
            (s.minimumValue(), s.maximumValue())
            if s and s.minimumValue() < s.maximumValue()
            else None
            for s in stretches
        ]
        return cls(bands, ranges, bands != [0, 1, 2]) if min(bands) >= 0 else None


def apply_look(layer: QgsRasterLayer, look: Look | None, natural: Natural) -> None:
    """Gives a layer its input's look if the user chose that, and natural colour otherwise."""
    layer.setCustomProperty(RESULT_PROPERTY, True)
    colours, ranges = natural
    provider = layer.dataProvider()
    if layer.bandCount() < 3:
        grey = QgsSingleBandGrayRenderer(provider, 1)
        grey.setContrastEnhancement(_stretch(provider.dataType(1), *ranges[0]))
        layer.setRenderer(grey)
        return
    if (
        look is None
        or max(look.bands) >= layer.bandCount()
        or not (look.chosen or look.bands == colours)
    ):
        look = Look(colours, [None] * 3, chosen=False)
    renderer = QgsMultiBandColorRenderer(provider, *(band + 1 for band in look.bands))
    for channel, band, limits in zip(_CHANNELS, look.bands, look.ranges):
        low, high = ranges[band]
        # The input's stretch may be in counts, where the result has the product's scale.
        if limits and limits[0] < high and limits[1] > low:
            low, high = limits
        stretch = _stretch(provider.dataType(band + 1), low, high)
        getattr(renderer, f"set{channel}ContrastEnhancement")(stretch)
    layer.setRenderer(renderer)
    layer.triggerRepaint()


def _stretch(data_type: Any, low: float, high: float) -> QgsContrastEnhancement:
    stretch = QgsContrastEnhancement(data_type)
    stretch.setContrastEnhancementAlgorithm(
        QgsContrastEnhancement.ContrastEnhancementAlgorithm.StretchToMinimumMaximum
    )
    stretch.setMinimumValue(low)
    stretch.setMaximumValue(high)
    return stretch


class Styler(QgsProcessingLayerPostProcessorInterface):
    """Styles a result when Processing loads it."""

    # QGIS owns a post-processor's C++ half only; without a reference the Python half is collected.
    _waiting: set[Styler] = set()  # noqa: RUF012

    def __init__(self, look: Look | None, natural: Natural) -> None:
        super().__init__()
        self._look, self._natural = look, natural
        self._waiting.add(self)

    def postProcessLayer(self, layer: Any, _context: Any, _feedback: Any) -> None:
        if isinstance(layer, QgsRasterLayer) and layer.isValid():
            apply_look(layer, self._look, self._natural)
        self._waiting.discard(self)
