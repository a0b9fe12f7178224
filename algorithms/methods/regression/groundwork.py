"""The costly first part of the fit, which no setting but the seed can change."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from ...core.image import pixels_of
from ...core.pair import trusted_count
from ...core.progress import Progress
from ...measurement.measurement import MIN_PIXELS
from ..base import Scene
from .kernel_ridge import KernelRidge
from .preparation import Preparation, Prepared
from .sampling import each, thinned
from .shadows import Shadows


@dataclass(frozen=True)
class Groundwork:
    """`prepared` is the ground that every stage learns from."""

    scene: Scene
    preparation: Preparation
    prepared: Sequence[Prepared]
    ridge: KernelRidge
    shadows: Shadows

    @classmethod
    def fit(cls, scene: Scene, seed: int, progress: Progress) -> Groundwork:
        """`seed` picks the kernels' centres, and `progress` receives what was found."""
        preparation, prepared, shadows = scene.kept.then("preparation")(
            partial(_prepared, scene), progress
        )
        chips = [one.chip for one in prepared]
        fit_ridge = partial(KernelRidge.fit, chips, preparation.denoiser.noise, seed)
        ridge = scene.kept.then("ridge", seed)(fit_ridge, progress)
        return cls(scene, preparation, prepared, ridge, shadows)


def _prepared(scene: Scene, progress: Progress) -> tuple[Preparation, list[Prepared], Shadows]:
    ground = thinned(scene.ground)
    preparation = Preparation.fit(scene, ground, progress)
    prepared = each(preparation, ground, progress)
    shadows = Shadows.fit(pixels_of([chip.coarse for chip in scene.samples]))
    return preparation, _fit_for_learning(prepared), shadows


def _fit_for_learning(prepared: Sequence[Prepared]) -> list[Prepared]:
    """The chips with any agreeing ground. If there is next to none, doubtful ground must do."""
    if trusted_count([one.chip for one in prepared]) >= MIN_PIXELS:
        return [one for one in prepared if one.chip.trusted.any()]
    return [
        replace(
            one,
            chip=replace(one.chip, coarse=replace(one.chip.coarse, valid=one.source.coarse.valid)),
        )
        for one in prepared
    ]
