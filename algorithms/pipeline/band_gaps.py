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
from ..core.pair import Chip, Pair, Sample, trusted_count
from ..core.progress import Progress
from ..core.sources import Derived
from ..methods.base import Fitted, Method, Scene

_HARMLESS_SHARE = 0.01  # of the sample; so few estimates are not worth twice the time
_ENOUGH_PIXELS = 200  # coarse; a fit to fewer is worse than one that includes estimates


@dataclass(frozen=True)
class SecondFit:
    """A method fitted to the ground that has every band, and the `gapped` bands that it gives."""

    fitted: Fitted
    gapped: list[int]

    @classmethod
    def fit(cls, scene: Scene, fit: Callable[[Scene], Fitted]) -> SecondFit | None:
        """Fits again without estimated values; None if they are few, or too few pixels are left."""
        given = scene.sample
        gaps = [item for chip in given.chips for item in chip.coarse.band_gaps.items()]
        if not gaps:
            return None
        chips, inliers = (
            [chip for chip in map(_measured_chip, each) if chip.trusted.any()]
            for each in (given.chips, given.inliers)
        )
        estimated = 1 - trusted_count(chips) / trusted_count(given.chips)
        if estimated < _HARMLESS_SHARE or trusted_count(inliers) < _ENOUGH_PIXELS:
            return None
        scene = replace(scene, pair=_measured_pair(scene.pair), sample=Sample(chips, inliers))
        return cls(fit(scene), sorted({band for band, gap in gaps if gap.any()}))

    def beside(self, first: Fitted, method: Method, pair: Pair) -> Fitted:
        """Joins this fit and the `first` into one method for the pair."""
        return _TwoFits(first, method.bind(self.fitted, _measured_pair(pair)), self.gapped)


def _measured_pair(pair: Pair) -> Pair:
    return replace(pair, coarse=_WithoutEstimates(pair.coarse))


def _measured(image: Image) -> Image:
    return Image(image.data, image.measured)


def _measured_chip(chip: Chip) -> Chip:
    return replace(chip, coarse=_measured(chip.coarse))


class _WithoutEstimates(Derived):
    def read(self, window: Window) -> Image:
        return _measured(self.source.read(window))


@dataclass(frozen=True)
class _TwoFits:
    """Two fits: `second` gives the `gapped` bands where no band is missing, `first` the rest."""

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
