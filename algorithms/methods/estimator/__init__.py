"""Our own estimator, with its presets for a PAN, for a few guide bands and for a cube.

- `linear` builds on Aiazzi, Alparone, Baronti, Garzelli and Selva (2006), "MTF-tailored
  multiscale fusion of high-resolution MS and Pan imagery", Photogramm. Eng. Remote Sens. 72(5).
  Its gains are regressed, over the scene and locally. High-pass modulation, which scales the
  detail by band over PAN, is only one term of them, and counts as far as the scene bears it out.
- `hypersharpening` follows Selva, Aiazzi, Butera, Chiarantini and Baronti (2015),
  "Hyper-sharpening: a first approach on SIM-GA data", IEEE JSTARS 8(6). It regresses detail
  instead of whole bands, with a ridge, and lets the slopes vary from place to place.
- `regression` is our own extension of that, with kernels on the guide's colours.

Unlike the published methods, all three measure the blur, denoise both images, deblur the coarse
one, and make the result agree with it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...core.parameters import Number, Settings, declared, tr
from ...core.settings import SEED
from ..base import Method, Scene, once_a_scene, with_any_bands

if TYPE_CHECKING:
    from ...core.progress import Progress
    from .estimator import Estimator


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


@dataclass(frozen=True)
class RegressionSettings(Settings):
    seed: int = declared(0, SEED)


def for_a_pan(scene: Scene, sharpness: float, progress: Progress) -> Estimator:
    """Fits `linear`, which also undoes the PAN's own softness as far as `sharpness` asks."""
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
    """Fits `regression`, in which kernels on the guide's colours bend the scene's slopes."""
    from .estimator import Estimator

    return Estimator.fit(scene.sample.inliers, scene.sensor, progress, kernel_seed=seed)


LINEAR = Method(
    "linear",
    tr("Linear (best without a network)"),
    lambda scene, settings, progress: for_a_pan(scene, settings.sharpness, progress),
    PansharpeningSettings,
    seconds_per_megapixel=0.05,
)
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
