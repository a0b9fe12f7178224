"""Sentinel-2's 20 m bands, sharpened by a small network that corrects hypersharpening.

The network is our own. The estimate that it corrects follows Selva et al. (2015); see `estimator`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...core.parameters import Settings, tr
from ..base import Fitted, Method, Scene, Wavelengths
from .bands import Layout

if TYPE_CHECKING:
    from ...core.progress import Progress


def _takes(guide: Wavelengths, coarse: Wavelengths) -> bool:
    return Layout.of(guide, coarse) is not None


def _fit(scene: Scene, _settings: Settings, progress: Progress) -> Fitted:
    from .fitting import fit_sentinel2

    return fit_sentinel2(scene, progress)


METHOD = Method(
    "sentinel2",
    tr("Sentinel-2 network"),
    _fit,
    takes=_takes,
    bytes_per_thread=28e6,
    tool="sharpen",
    seconds_per_megapixel=0.7,
)
