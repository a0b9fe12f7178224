"""Pansharpening by detail injection.

`injection` cites the published methods, and `estimator` the source of `mtf_glp_hpm`.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from ...core.parameters import Number, Settings, declared, tr
from ..base import Fitted, Method, Scene
from ..estimator import for_a_pan

if TYPE_CHECKING:
    from ...core.progress import Progress

_OURS = "mtf_glp_hpm"
_TITLES = {
    _OURS: tr("MTF-GLP-HPM (best classical)"),
    "gsa": tr("Adaptive Gram-Schmidt"),
    "brovey": tr("Brovey, fitted weights"),
    "aihs": tr("Adaptive IHS"),
    "atwt": tr("À trous wavelets"),
}


@dataclass(frozen=True)
class PansharpeningSettings(Settings):
    sharpness: float = declared(
        0.5,
        Number(
            tr("Sharpness"),
            tr(
                "A matter of taste. At 0 the result is as soft as the PAN, at 0.5 the PAN's own "
                "blur is undone as far as its noise allows, and 1 is crisp, with slight halos."
            ),
            limits=(0, 1),
        ),
    )


def _fit(name: str, scene: Scene, settings: PansharpeningSettings, progress: Progress) -> Fitted:
    if name == _OURS:
        return for_a_pan(scene, settings.sharpness, progress)
    from .injection import Classical

    return Classical.fit(name, scene, settings.sharpness, progress)


METHODS = [
    Method(name, title, partial(_fit, name), PansharpeningSettings, agrees=name == _OURS)
    for name, title in _TITLES.items()
]
