"""Mending, before any method sees them, the displacements that change from pixel to pixel.

They are too abrupt for a field, and only a PAN shows them clearly enough.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.grid import Window
from ..core.pair import Chip
from ..core.progress import Progress
from ..core.sensors import HYPERSPECTRAL_BANDS
from ..core.settings import FusionOptions
from ..measurement.lattice import Lattice
from ..measurement.parallax import Parallax
from ..methods.base import Fitted, Scene


@dataclass(frozen=True)
class LocalRegistration:
    """The `stages` that a scene needs, which look `reach` coarse pixels to each side in all."""

    stages: Sequence[Callable[[Chip], Chip]] = ()
    reach: float = 0.0

    @classmethod
    def fit(cls, scene: Scene, options: FusionOptions, progress: Progress) -> LocalRegistration:
        """Finds the stages that the scene needs, and logs them."""
        has_pan = len(scene.guide_numbers) == 1 and not scene.pair.geometry.same_grid
        if not (has_pan and options.coregister and len(scene.numbers) < HYPERSPECTRAL_BANDS):
            return cls()
        lattice = Lattice.fit(scene.sample.inliers)
        if lattice:
            progress.log("The coarse layer was resampled by nearest neighbour, which is undone.")
        parallax = Parallax.fit(scene.sample.chips) if options.align_to == "fine" else None
        if parallax:
            progress.log(
                f"{scene.naming(list(parallax.lags))}: clouds or other high things lie elsewhere, "
                "and are moved to where the PAN sees them."
            )
        stages = [stage for stage in (lattice, parallax) if stage]
        return cls(stages, sum(stage.reach for stage in stages))

    def __call__(self, chip: Chip) -> Chip:
        for stage in self.stages:
            chip = stage(chip)
        return chip

    def before(self, fitted: Fitted) -> Fitted:
        """Puts these stages before a method that was fitted to the registered sample."""
        return _Registered(self, fitted) if self.stages else fitted


@dataclass(frozen=True)
class _Registered:
    registration: LocalRegistration
    fitted: Fitted

    @property
    def reach(self) -> float:
        return self.registration.reach + self.fitted.reach

    @property
    def bytes_per_pixel(self) -> float:
        return self.fitted.bytes_per_pixel

    def __call__(self, chip: Chip, window: Window, progress: Progress) -> np.ndarray:
        near, inner = self.registration(chip).near(window, self.fitted.reach)
        # A network's cells are anchored on the whole image.
        corner = (chip.corner[0] + near.corner[0], chip.corner[1] + near.corner[1])
        return self.fitted(replace(near, corner=corner), inner, progress)
