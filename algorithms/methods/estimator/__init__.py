"""Our own estimator, with its presets for a few guide bands and for a cube.

Its preset for a PAN is among the `classical` methods.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...core.parameters import Settings, declared, tr
from ...core.settings import SEED
from ..base import Method, Scene, once_a_scene, with_any_bands

if TYPE_CHECKING:
    from ...core.progress import Progress
    from .estimator import Estimator


@dataclass(frozen=True)
class RegressionSettings(Settings):
    seed: int = declared(0, SEED)


def for_a_pan(scene: Scene, sharpness: float, progress: Progress) -> Estimator:
    """The PAN is restored as far as it needs, and as `sharpness` asks."""
    from .estimator import Estimator
    from .guide import softness, to_taste

    variance = to_taste(
        softness(scene.sample.inliers, scene.sensor, scene.nominal_sigma), sharpness
    )
    return Estimator.fit(scene.sample.inliers, scene.sensor, progress, softness=variance)


def for_few_bands(scene: Scene, _settings: object, progress: Progress) -> Estimator:
    from .estimator import Estimator

    return Estimator.fit(scene.sample.inliers, scene.sensor, progress)


@once_a_scene
def for_a_cube(scene: Scene, seed: int, progress: Progress) -> Estimator:
    """Kernels bend the scene's slopes."""
    from .estimator import Estimator

    return Estimator.fit(scene.sample.inliers, scene.sensor, progress, kernel_seed=seed)


HYPERSHARPENING = Method(
    "hypersharpening",
    tr("Hypersharpening (quick, any bands)"),
    for_few_bands,
    takes=with_any_bands,
    tool="sharpen",
    seconds_per_megapixel=0.15,
)
REGRESSION = Method(
    "regression",
    tr("Subspace regression"),
    lambda scene, settings, progress: for_a_cube(scene, settings.seed, progress),
    RegressionSettings,
    takes=with_any_bands,
    tool="sharpen",
    spectral=True,
    seconds_per_megapixel=2.0,
)
