"""The `regression` method, fitted to a scene. docs/hyperspectral.md has its equations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Optional

import numpy as np

from ...core.grid import Window
from ...core.image import Image
from ...core.memory import release_freed_memory
from ...core.pair import Chip
from ...core.progress import Progress
from . import shadows
from .brightness import Modulation
from .estimate import Estimate
from .groundwork import Groundwork
from .kernel_ridge import KernelRidge
from .kriging import Kriging
from .local import LocalRegression
from .preparation import Preparation
from .remainder import Bands, Remainder
from .sampling import each
from .shadows import Shadows
from .stripes import Stripes

# A stage gives what to add to an estimate's components.
Stage = Callable[[Estimate], np.ndarray]
FitStage = Callable[[Sequence[Estimate]], Optional[Stage]]

# Coarse pixels; the filters' tails beyond them are under a hundredth of the noise.
_REACH = 7
_REACH_WITH_STRIPES = 10
_BANDS_AT_ONCE = 16  # of a tile; they stay in the processor's cache through the last stages
_LARGE_TILE = 2**25  # bytes; with smaller ones, a run stays under 1 GB in any case


@dataclass(frozen=True)
class Regression:
    """Predicts the coarse image's components from the fine one, and corrects them by the coarse.

    The fields are in the order in which they act.
    """

    preparation: Preparation
    ridge: KernelRidge
    stages: Sequence[Stage]
    stripes: Stripes | None
    kriging: Kriging
    remainder: Remainder
    shadows: Shadows

    @classmethod
    def fit(
        cls, groundwork: Groundwork, progress: Progress, further: Sequence[FitStage] = ()
    ) -> Regression:
        """Fits the stages that follow the kernel ridge.

        Args:
            groundwork: All that comes before them.
            progress: Is only asked whether to cancel.
            further: Each fits one more stage, or gives None. They come before the local one.
        """

        def improved(stage: Stage, estimates: Sequence[Estimate]) -> list[Estimate]:
            return each(lambda estimate: estimate.plus(stage(estimate)), estimates, progress)

        scene, preparation, ridge = groundwork.scene, groundwork.preparation, groundwork.ridge
        subspace = preparation.subspace
        estimates = each(lambda one: Estimate.of(one, ridge), groundwork.prepared, progress)
        stages = []
        fits: list[FitStage] = [partial(Modulation.fit, subspace), *further, LocalRegression.fit]
        for fit_stage in fits:
            if stage := fit_stage(estimates):
                stages.append(stage)
                estimates = improved(stage, estimates)
        stripes = preparation.destriping.of_coarse
        if stripes:
            stripes = stripes.left_in([Image(e.misfit, e.chip.trusted) for e in estimates])
        misfits = [one.misfit_without(stripes) * one.chip.trusted for one in estimates]
        kriging = Kriging.fit(misfits, scene.pair.geometry.sigma)
        progress.check()
        residuals = [
            Image(estimate.residual(kriging(misfit)[1], subspace), estimate.chip.trusted)
            for estimate, misfit in zip(estimates, misfits)
        ]
        remainder = Remainder.fit(residuals, subspace.noise, scene.positions, stripes)
        return cls(preparation, ridge, stages, stripes, kriging, remainder, groundwork.shadows)

    @property
    def reach(self) -> float:
        return _REACH_WITH_STRIPES if self.stripes or self.preparation.destriping.fine else _REACH

    @property
    def bytes_per_pixel(self) -> float:
        guide_bands, bands = self.preparation.agreement.response.matrix.shape
        return 150 + 12 * self.preparation.subspace.size + 5 * bands + 20 * guide_bands

    def __call__(self, chip: Chip, window: Window, progress: Progress) -> np.ndarray:
        subspace = self.preparation.subspace
        near, inner = chip.near(window, shadows.REACH)
        near = replace(near, coarse=replace(near.coarse, data=near.coarse.filled()))
        around = Window(*near.corner, *near.fine.shape)
        components, rare, faint = self._corrected(chip, around, progress)
        fused = np.empty((chip.coarse.band_count, *window.shape), np.float32)
        if fused.nbytes > _LARGE_TILE:
            release_freed_memory()
        for first in range(0, len(fused), _BANDS_AT_ONCE):
            progress.check()
            bands = slice(first, first + _BANDS_AT_ONCE)
            values = subspace.decode(components, bands)
            for part, enlarge in ((rare, chip.resampler.up), (faint, chip.resampler.cubic)):
                if given := [band for band in range(first, bands.stop) if band in part]:
                    added = enlarge(np.stack([part[band] for band in given]), around)
                    values[np.subtract(given, first)] += added
            self.shadows.lift(values, bands, near)
            fused[bands] = inner.cut(values)
        return fused

    def _corrected(
        self, chip: Chip, window: Window, progress: Progress
    ) -> tuple[np.ndarray, Bands, Bands]:
        """The final components on `window`, and the remainder's parts on the coarse grid."""
        estimate = self.estimate(chip)
        progress.check()
        correction, noise = self.kriged(estimate)
        residual = estimate.residual(noise, self.preparation.subspace)
        return estimate.corrected(correction, window), *self.remainder.parts(residual)

    def kriged(self, estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
        """The correction to an estimate, and the noise in the coarse image's components."""
        return self.kriging(estimate.misfit_without(self.stripes))

    def estimate(self, chip: Chip) -> Estimate:
        """The components as the fine image predicts them, wherever it can."""
        estimate = Estimate.of(self.preparation(chip), self.ridge)
        for stage in self.stages:
            estimate = estimate.plus(stage(estimate))
        return estimate.enlarged_where_disagreeing()
