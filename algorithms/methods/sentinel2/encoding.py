"""What the network sees of a scene: its linear start, four kinds of detail, and a few numbers.

Every channel is detail in units of its band's own, and the network has no biases. So neither a
band's scale nor its offset matters, and flat ground stays flat.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.grid import Window
from ...core.image import per_band
from ...core.pair import Chip
from ...core.progress import Progress
from ...core.resample import high_pass
from ..classical.statistics import safe_divide
from ..multiband.hypersharpening import Hypersharpening
from ..multiband.prediction import detail_of, with_blur
from .bands import BANDS, GUIDES, RED_EDGE, SWIR, Layout
from .local_slopes import LocalSlopes

TASK = "Sentinel-2"
RATIO = 2
INPUTS = len(GUIDES) + 3 * len(BANDS)
CONDITIONS = 6

# Changing any of these needs a new network.
_SIGMA = 0.4  # coarse pixels: the blur to expect of a band, before its own is measured
_DETAIL_SIGMA = 1.0  # coarse pixels
_UNIT = 2.5  # mean absolute details; a channel's deviation is then about 1
_REMAINDER_GAIN = 3.0  # these two are the weakest channels
_MISFIT_GAIN = 8.0
_OUTPUT_UNIT = 0.25
# The middle of each measured condition in training, and its unit.
_TYPICAL = np.array([0.44, 0.44, -3.1, -0.2])
_SPREAD = np.array([0.03, 0.025, 0.5, 0.35])
_CONDITION_LIMIT = 5  # units; the network has seen nothing beyond


@dataclass(frozen=True)
class View:
    """A window of a scene.

    Attributes:
        plain: Hypersharpening's result.
        local: What the local slopes add to it.
        channels: The network's input.
    """

    plain: np.ndarray
    local: np.ndarray
    channels: np.ndarray


@dataclass(frozen=True)
class Encoding:
    """The way between one scene's bands and the network's channels.

    Attributes:
        layout: Which band is which.
        start: The linear method.
        slopes: Its refinement.
        guide_units: The strength of each guide's detail.
        band_units: The same for the coarse bands.
        conditions: The numbers that scale the network's first layer.
    """

    layout: Layout
    start: Hypersharpening
    slopes: LocalSlopes
    guide_units: np.ndarray
    band_units: np.ndarray
    conditions: np.ndarray

    @classmethod
    def fit(cls, chips: Sequence[Chip], layout: Layout, progress: Progress) -> Encoding:
        """Fits the start to a sample of a pair, and measures the rest.

        Args:
            chips: The sample. Its measured blur is not used, so training needs no measurement.
            layout: Which band is which.
            progress: Is only asked whether to cancel.
        """
        chips = [with_blur(chip, _SIGMA) for chip in chips]
        start = Hypersharpening.fit(chips, _SIGMA, progress)
        trusted = [chip.trusted for chip in chips]
        bands, guides = (
            _strength([detail_of(image) for image in images], trusted)
            for images in zip(*(chip.level() for chip in chips))
        )
        conditions = _conditions(start, layout)
        return cls(layout, start, LocalSlopes.fit(chips), _UNIT * guides, _UNIT * bands, conditions)

    @property
    def output_units(self) -> np.ndarray:
        """For each coarse band, what 1 in its channel of the network's result stands for."""
        return _OUTPUT_UNIT * self.band_units

    def view(self, chip: Chip, window: Window) -> View:
        """The start on `window` of `chip`, and the network's input there."""
        chip = with_blur(chip, _SIGMA)
        injection = self.start.inject(chip, chip.whole)
        local = self.slopes.correction(chip, chip.whole, injection.missed)
        start = injection.fused + local
        guides, sources = self.layout.guides, self.layout.sources
        guide_scales = per_band(safe_divide(1, self.guide_units[guides]))
        scales = per_band(safe_divide(1, self.band_units[sources]))
        channels = np.empty((INPUTS, *window.shape), np.float32)
        of_guides, of_bands, enlarged = np.split(channels, [len(guides), INPUTS - 2 * len(BANDS)])
        for image, bands, scale, out in (
            (chip.sharp, guides, guide_scales, of_guides),
            (start, sources, scales, of_bands),
        ):
            detail = high_pass(image, _DETAIL_SIGMA * RATIO)
            for band, factor, channel in zip(bands, scale, out):
                np.multiply(window.cut(detail[band]), factor, out=channel)
        remainder = high_pass(injection.remainder, _DETAIL_SIGMA)[sources] * (
            _REMAINDER_GAIN * scales
        )
        misfit = self._misfit(chip, start)[sources] * (_MISFIT_GAIN * scales)
        enlarged[:] = chip.resampler.cubic(np.concatenate([remainder, misfit]), window)
        return View(window.cut(injection.fused), window.cut(local), channels)

    def _misfit(self, chip: Chip, start: np.ndarray) -> np.ndarray:
        """The coarse bands less the reduced start. A network cannot work that out, as it does not
        know where the coarse pixels lie. It learns how much of it is error and how much is noise.
        """
        sigma = self.start.prediction.sigmas[self.layout.sources[RED_EDGE]].mean()
        reduced = with_blur(chip, round(sigma, 2)).resampler.down(start)
        return np.where(chip.trusted, chip.coarse.data - reduced, np.float32(0))


def _strength(details: Sequence[np.ndarray], masks: Sequence[np.ndarray]) -> np.ndarray:
    """Each band's mean absolute value, which a few clouds sway less than its deviation."""
    pixels = np.hstack([detail[:, mask] for detail, mask in zip(details, masks)])
    return np.asarray(np.abs(pixels).mean(axis=1, dtype=float))


def _conditions(start: Hypersharpening, layout: Layout) -> np.ndarray:
    """Only how the pair was made. Numbers about its content let training learn scenes by heart."""
    red_edge, swir = layout.sources[RED_EDGE], layout.sources[SWIR]
    prediction = start.prediction
    measured = [
        prediction.sigmas[red_edge].mean(),
        start.undone[swir].mean(),
        # These two tell a delivered image, with its aliasing and noise, from a clean reduction.
        np.log(1.01 - prediction.explained[red_edge].max()),
        np.arcsinh(start.wiener.first + start.wiener.second)[red_edge].mean(),
    ]
    scaled = np.clip((measured - _TYPICAL) / _SPREAD, -_CONDITION_LIMIT, _CONDITION_LIMIT)
    absent = [2.0 * (not layout.has_any(group)) for group in (RED_EDGE, SWIR)]
    return np.concatenate([scaled, absent])
