"""Which method `auto` takes. docs/benchmarks.md has the measurements behind each choice."""

from __future__ import annotations

from ..core.sensors import HYPERSPECTRAL_BANDS
from .base import Method, Wavelengths
from .registry import METHODS

CAUTIOUS = "hypersharpening"


def automatic(guide: Wavelengths, coarse: Wavelengths) -> tuple[Method, str]:
    """Chooses the method for these bands, and says why, as the end of a sentence."""
    if len(coarse) >= HYPERSPECTRAL_BANDS:
        return METHODS["regression"], "they are hyperspectral"
    if METHODS["sentinel2"].takes(guide, coarse):
        return METHODS["sentinel2"], "they are Sentinel-2's 20 m bands"
    if len(guide) == 1:
        return METHODS["dccnp"], "the guide is one band"
    return METHODS[CAUTIOUS], "the guide has several bands"
