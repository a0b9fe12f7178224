"""The classical start: `mtf_glp_hpm`, and what `gsa` and the networks build on.

With U for Lanczos enlargement, each band is

    U(ms) + U(gain) * (PAN - U(low))

where `ms` is the MS deblurred as far as the pair supports, and `low` is the PAN as that MS shows
it. `low` carries the errors that the bands share, so the injected detail cancels them. All but the
last line is worked out on the MS's own grid.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.grid import Window
from ...core.image import Image
from ...core.pair import Chip
from ...core.resample import Resampler
from .band_matching import BandMatching
from .deblurring import Deblurring
from .denoising import ColourDenoising, local_energy
from .gains import Gains, detail_of
from .restoration import restored
from .statistics import SceneStatistics, safe_divide
from .transfer import Transfer

REACH = 13  # coarse pixels to each side; further ones change a result by under 1e-4 of its range
PROJECTION_REACH = 8


@dataclass(frozen=True)
class Layers:
    """The terms of the start for one chip, on its coarse grid.

    Args:
        chip: The chip with its PAN restored.
        ms: The deblurred bands.
        low: The PAN as they show it.
        error: The part of `low` that is not in the PAN.
        gains: Each band's share of the PAN's detail.
        contrast: The energy of the detail of `low` around each pixel, over the scene's mean.
        held: The share of the bands' own deblurring that was held back.
    """

    chip: Chip
    ms: np.ndarray
    low: np.ndarray
    error: np.ndarray
    gains: np.ndarray
    contrast: np.ndarray
    held: np.ndarray

    def inject(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The sharpened bands on a window of the chip, and the PAN's detail there."""
        resampler = self.chip.resampler
        detail = window.cut(self.chip.sharp[0]) - resampler.lanczos(self.low, window)
        fused = resampler.lanczos(self.ms, window)
        for band, gains in zip(fused, self.gains):
            injected = resampler.cubic(gains, window)
            injected *= detail
            band += injected
        return fused, detail


@dataclass(frozen=True)
class _Filters:
    """`slopes` are the bands' gains before any filter, with which gaps are filled."""

    slopes: np.ndarray
    matching: BandMatching
    deblurring: Deblurring

    def __call__(self, ms: np.ndarray, pan: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The deblurred bands with `low` in the last place, and their shared error."""
        layers = self.deblurring(self.matching(ms), pan)
        layers[-2] += layers[-1]
        return layers[:-1], layers[-1]


@dataclass(frozen=True)
class Start:
    """The start, fitted to one scene.

    `softness` is the variance that is taken out of its PAN. `restraint` is the share of the bands'
    own deblurring that is held back on ground whose contrast is well under `calm`.
    """

    softness: float
    transfer: Transfer
    filters: _Filters
    gains: Gains
    denoising: ColourDenoising
    restraint: float = 0.0
    calm: float = 1.0

    @classmethod
    def fit(cls, chips: Sequence[Chip], softness: float = 0.0) -> Start:
        """From a sample of the pair.

        Args:
            chips: The sample, with the pair's measured blur.
            softness: The variance of the blur to take out of the PAN, in its squared pixels.
        """
        chips = [restored(chip, softness) for chip in chips]
        masks = [chip.trusted for chip in chips]
        given = SceneStatistics.of(chips)
        slopes = given.gains[:, None]
        levels = [chip.level(slopes) for chip in chips]
        matching = BandMatching.fit([np.concatenate(level) for level in levels], masks)
        matched = [np.concatenate([matching(ms), pan]) for ms, pan in levels]
        transfer = Transfer.fit(matched, masks, chips[0].geometry.sigma)
        filters = _Filters(slopes, matching, Deblurring.design(transfer))
        stacks = [filters(*level)[0] for level in levels]
        # Deblurring rings below the haze, so that is read from the MS as it was given.
        statistics = replace(SceneStatistics.of_stacks(stacks, masks), dark=given.dark)
        gains = Gains.fit(statistics, stacks, masks)
        denoising = ColourDenoising.fit(gains, transfer.roughness, stacks, masks)
        return cls(softness, transfer, filters, gains, denoising)

    @property
    def statistics(self) -> SceneStatistics:
        """Of the deblurred bands and `low`."""
        return self.gains.statistics

    def layers(self, chip: Chip) -> Layers:
        """The terms for any chip of the scene."""
        chip = restored(chip, self.softness)
        given, pan = self._level(chip)
        stack, error = self.filters(given, pan)
        detail = detail_of(stack)
        gains = self.gains(stack, detail, chip.trusted)
        contrast = local_energy(detail[-1])
        ms = stack[:-1] - self.denoising.error(detail, gains, contrast)
        contrast *= np.float32(safe_divide(1, self.gains.energy[-1]))
        busy = np.square(contrast / np.float32(self.calm + 1e-6))
        held = np.float32(self.restraint) / (1 + busy * busy)
        if self.restraint:
            ms -= held * (stack[:-1] - given - gains * (stack[-1] - pan))
        return Layers(chip, ms, stack[-1], error, gains, contrast, held)

    def _level(self, chip: Chip) -> tuple[np.ndarray, np.ndarray]:
        """`Chip.level`, with each gap following the PAN by the local gains at its rim."""
        ms, pan = chip.level(self.filters.slopes)
        if chip.trusted.all() or not chip.trusted.any():
            return ms, pan
        stack = np.concatenate([ms, pan])
        gains = self.gains(stack, detail_of(stack), chip.trusted)
        rim = Image(np.concatenate([ms - gains * pan, gains]), chip.trusted).filled()
        offsets, gains = np.split(rim, 2)
        return offsets + gains * pan, pan

    @property
    def exactness(self) -> float:
        """From 1 for an MS that is an exact reduction of the ground, to 0 for any real product."""
        return max(1 - 2 * self.transfer.roughness, 0)

    def back_projection(self, fused: np.ndarray, chip: Chip, window: Window) -> np.ndarray:
        """What a result on `window` lacks to reduce to the MS; it reaches `PROJECTION_REACH`.

        That would put a rough MS's errors back, so it is scaled by `exactness`.
        """
        coarse = chip.geometry.coarse_window(window, chip.coarse.shape)
        resampler = Resampler(chip.geometry.between(window, coarse), window.shape, coarse.shape)
        reduced = resampler.down(fused)
        ms = coarse.cut(self.filters.matching(chip.level(self.filters.slopes)[0]))
        misfit = self.filters.deblurring.misfit(
            np.where(coarse.cut(chip.trusted), ms, reduced), reduced
        )
        return resampler.lanczos(misfit * np.float32(self.exactness))
