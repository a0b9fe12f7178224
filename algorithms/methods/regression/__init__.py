"""Fusion by regression in the coarse image's signal subspace."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...core.parameters import Settings, declared, tr
from ...core.settings import SEED
from ..base import Fitted, Method, Scene, with_any_bands

if TYPE_CHECKING:
    from ...core.progress import Progress


@dataclass(frozen=True)
class RegressionSettings(Settings):
    seed: int = declared(0, SEED)


def _fit(scene: Scene, settings: RegressionSettings, progress: Progress) -> Fitted:
    from .fitting import Regression
    from .groundwork import Groundwork

    return Regression.fit(Groundwork.fit(scene, settings.seed, progress), progress)


METHOD = Method(
    "regression",
    tr("Subspace regression"),
    _fit,
    RegressionSettings,
    takes=with_any_bands,
    comparer=lambda fitted: fitted.preparation,
    tool="sharpen",
    spectral=True,
    seconds_per_megapixel=2.0,
)
