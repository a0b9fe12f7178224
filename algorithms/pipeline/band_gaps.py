"""Fusing bands that cover only part of the scene.

A method is fitted to spectra whose gaps the reader has estimated. That serves the bands that are
there, on all the ground. But estimates teach it wrong things about the bands that are not, so
those come from a second fit, to the ground that has every band.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..core.grid import Window
from ..core.image import Image
from ..core.pair import Chip, trusted_count
from ..core.progress import Progress
from ..core.sources import Derived
from ..methods.base import Fitted, Scene

_HARMLESS_SHARE = 0.01  # of the sample; so few estimates are not worth twice the time
_ENOUGH_PIXELS = 200  # coarse; a fit to fewer is worse than one that includes estimates


def with_second_fit(first: Fitted, scene: Scene, fit: Callable[[Scene], Fitted]) -> Fitted:
    """`first` itself, unless the `scene` to which it was fitted holds estimates."""
    if not any(chip.coarse.band_gaps for chip in scene.samples):
        return first
    samples, ground = (
        [chip for chip in map(_measured_chip, chips) if chip.trusted.any()]
        for chips in (scene.samples, scene.ground)
    )
    estimated = 1 - trusted_count(samples) / trusted_count(scene.samples)
    if estimated < _HARMLESS_SHARE or trusted_count(ground) < _ENOUGH_PIXELS:
        return first
    pair = replace(scene.pair, coarse=_Measured(scene.pair.coarse))
    second = fit(
        replace(scene, pair=pair, samples=samples, ground=ground, kept=scene.kept.then("again"))
    )
    gapped = {
        band for chip in scene.samples for band, gap in chip.coarse.band_gaps.items() if gap.any()
    }
    return _TwoFits(first, second, sorted(gapped))


def _measured(image: Image) -> Image:
    return Image(image.data, image.measured)


def _measured_chip(chip: Chip) -> Chip:
    return replace(chip, coarse=_measured(chip.coarse))


class _Measured(Derived):
    def read(self, window: Window) -> Image:
        return _measured(self.source.read(window))


@dataclass(frozen=True)
class _TwoFits:
    """`second` gives the `gapped` bands wherever no band is missing, and `first` all the rest."""

    first: Fitted
    second: Fitted
    gapped: list[int]

    @property
    def reach(self) -> float:
        return max(self.first.reach, self.second.reach)

    @property
    def bytes_per_pixel(self) -> float:
        return self.first.bytes_per_pixel + self.second.bytes_per_pixel

    def __call__(self, chip: Chip, window: Window, progress: Progress) -> np.ndarray:
        fused = self.first(chip, window, progress)
        measured = _measured_chip(chip)
        complete = measured.valid(window)
        if complete.any():
            better = self.second(measured, window, progress)
            for band in self.gapped:
                np.copyto(fused[band], better[band], where=complete)
        return fused
