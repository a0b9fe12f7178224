"""Giving a result its input's look."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from qgis.core import (
    QgsContrastEnhancement,
    QgsMultiBandColorRenderer,
    QgsProcessingLayerPostProcessorInterface,
    QgsRasterLayer,
    QgsSingleBandGrayRenderer,
)

from ..algorithms.report.display import NATURAL
from .resources import tr

RESULT_PROPERTY = "bandfusion/result"
_CHANNELS = ("Red", "Green", "Blue")

# Composites by title, and a stretch for every band.
Natural = tuple[dict[str, list[int]], list[tuple[float, float]]]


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

    def overrules(self, composites: Mapping[str, Sequence[int]]) -> bool:
        """Tells whether the user chose these bands. QGIS picks natural colour by itself."""
        return self.chosen and self.bands != list(composites[NATURAL])


def apply_look(layer: QgsRasterLayer, look: Look | None, natural: Natural) -> None:
    """Gives a layer its input's look if the user chose that, and else the first composite. The
    others go into the layer's menu of styles."""
    layer.setCustomProperty(RESULT_PROPERTY, True)
    composites, ranges = natural
    provider, styles = layer.dataProvider(), layer.styleManager()
    if layer.bandCount() < 3:
        grey = QgsSingleBandGrayRenderer(provider, 1)
        grey.setContrastEnhancement(_stretch(provider.dataType(1), *ranges[0]))
        layer.setRenderer(grey)
        return
    title, first = next(iter(composites.items()))
    is_own = look and max(look.bands) < layer.bandCount() and look.overrules(composites)
    for other, bands in composites.items() if len(composites) > 1 else ():
        if is_own or other != title:
            layer.setRenderer(_renderer(provider, Look(bands, [None] * 3, chosen=False), ranges))
            styles.addStyleFromLayer(tr(other))  # noqa: QGS202
    if look is None or not (is_own or look.bands == first):
        look = Look(first, [None] * 3, chosen=False)
    if len(composites) > 1 and not is_own:
        styles.renameStyle(styles.currentStyle(), tr(title))  # noqa: QGS202
    layer.setRenderer(_renderer(provider, look, ranges))
    layer.triggerRepaint()


def _renderer(provider: Any, look: Look, ranges: list[tuple[float, float]]) -> Any:
    renderer = QgsMultiBandColorRenderer(provider, *(band + 1 for band in look.bands))
    for channel, band, limits in zip(_CHANNELS, look.bands, look.ranges):
        low, high = ranges[band]
        # The input's stretch may be in counts, where the result has the product's scale.
        if limits and limits[0] < high and limits[1] > low:
            low, high = limits
        stretch = _stretch(provider.dataType(band + 1), low, high)
        getattr(renderer, f"set{channel}ContrastEnhancement")(stretch)
    return renderer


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
