"""2D-CNBTD: a coupled non-negative block-term decomposition of both images.

Guo, Bao, Qu, Ma and Cao (2022), "Multispectral and Hyperspectral Image Fusion Based on Regularized
Coupled Non-Negative Block-Term Tensor Decomposition", Remote Sensing 14(21), 5306. "The paper" and
the equations' numbers in this package mean that one.

Ours measures the blur and the spectral response, which the paper takes as known. It solves a large
scene in patches, from the regression's result as the initial estimate. The image is the product of
the factors, which `refine` then corrects by what it leaves of both inputs.
docs/hyperspectral.md lists every departure.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from ...core.dependencies import require
from ...core.parameters import tr
from ..base import Method, Scene, with_any_bands
from ..estimator import for_a_cube
from .settings import CnbtdSettings

if TYPE_CHECKING:
    import numpy as np

    from ...core.pair import Pair
    from ...core.progress import Progress


def _check(settings: CnbtdSettings, pair: Pair) -> None:
    settings.check_sizes(pair.coarse.band_count, pair.overlap.shape)
    require("tensorly")


def _fit(
    scene: Scene, settings: CnbtdSettings, progress: Progress, library: np.ndarray | None = None
) -> object:
    from .fitting import fit

    return fit(scene, settings, progress, library)


METHOD = Method(
    "cnbtd",
    tr("2D-CNBTD"),
    _fit,
    CnbtdSettings,
    takes=with_any_bands,
    check=_check,
    # Unrefined, the result has to be the product of the factors.
    untouched=lambda settings: not settings.refine,
    on_trial=lambda fitted, scene, progress: for_a_cube(scene, 0, progress),
    bind=lambda fitted, pair: fitted.on(pair),
    tool="cnbtd",
    spectral=True,
    seconds_per_megapixel=2.5,
    own_timing=lambda fitted: fitted.seconds_per_megapixel,
)


def with_endmembers(spectra: np.ndarray) -> Method:
    """Gives the method with fixed (band, R) `spectra`, with a row for each of the layer's bands."""
    return replace(METHOD, fit=partial(_fit, library=spectra))
