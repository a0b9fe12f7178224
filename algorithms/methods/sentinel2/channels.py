"""What the network sees of a scene: four kinds of detail, and a few numbers.

Every channel is detail in units of its band's own, and the network has no biases. So neither a
band's scale nor its offset matters, and flat ground stays flat.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.degradation import Case
from ...core.grid import Window
from ...core.image import per_band
from ...core.pair import Chip
from ...core.resample import Resampler, high_pass
from ...estimation.sampling import detail_of, first_chips, gathered, safe_divide
from ...measurement.sensor import Sensor
from ..estimator.estimator import Estimate
from .bands import BANDS, GUIDES, RATIO, RED_EDGE, SWIR, Layout
from .reduction import Reduction, with_measured_blur

TASK = "Sentinel-2"
INPUTS = len(GUIDES) + 3 * len(BANDS)
CONDITIONS = 6

# Changing any of these needs a new network.
_DETAIL_SIGMA = 1.0  # coarse pixels
_MARGIN = 8  # fine pixels that the channels' filters reach
_UNIT = 2.5  # mean absolute details; a channel's deviation is then about 1
_RESIDUAL_GAIN = 3.0  # these two are the weakest channels
_MISFIT_GAIN = 8.0
_OUTPUT_UNIT = 0.25
# The middle of each measured condition in training, and its unit.
_TYPICAL = np.array([0.44, 0.03, -3.4, -3.5])
_SPREAD = np.array([0.04, 0.025, 1.0, 1.0])
_CONDITION_LIMIT = 4  # units; the network has seen nothing beyond


@dataclass(frozen=True)
class Sentinel2Channels:
    """The mapping between one scene's bands and the network's channels.

    Attributes:
        layout: Which band is which.
        guide_units: The strength of each guide's detail.
        band_units: The same for the coarse bands.
        conditions: The numbers that scale the network's first layer.
    """

    layout: Layout
    guide_units: np.ndarray
    band_units: np.ndarray
    conditions: np.ndarray

    @classmethod
    def of(cls, chips: Sequence[Chip], sensor: Sensor, layout: Layout) -> Sentinel2Channels:
        """Measures the units on a sample, as mean absolute details, which resist clouds."""
        chips = first_chips(chips, 80_000)
        bands, guides = (
            np.abs(gathered(map(detail_of, images), (chip.trusted for chip in chips))).mean(axis=1)
            for images in zip(*(chip.level() for chip in chips))
        )
        return cls(layout, _UNIT * guides, _UNIT * bands, _conditions(sensor, layout))

    @property
    def output_units(self) -> np.ndarray:
        """The change of each coarse band that 1 in its channel of the result stands for."""
        return _OUTPUT_UNIT * self.band_units

    @property
    def decoder(self) -> np.ndarray:
        return np.asarray(self.output_units[:, None] * np.eye(len(BANDS))[self.layout.slots])

    @property
    def bytes_per_pixel(self) -> float:
        return 0  # it works in strips, whose memory is negligible

    def trust(self, _estimate: Estimate, _window: Window) -> None:
        return None

    def reduced(self, chips: Sequence[Chip]) -> list[Case]:
        """Reduces the chips as real products are made, which the network must cope with."""
        cases = [Reduction()(chip, self.layout) for chip in chips]
        cases = [case for case in cases if case.chip.trusted.any()]
        measured = with_measured_blur([case.chip for case in cases]) if cases else []
        return [replace(case, chip=chip) for case, chip in zip(cases, measured)]

    def network_input(self, estimate: Estimate, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Gives the linear estimate on a window, and the network's channels there."""
        chip, guides, sources = estimate.chip, self.layout.guides, self.layout.sources
        wide = window.padded(_MARGIN, chip.fine.shape)
        inner, linear = window.within(wide), estimate.bands(wide)
        guide_scales = per_band(safe_divide(1, self.guide_units[guides]))
        scales = per_band(safe_divide(1, self.band_units[sources]))
        channels = np.empty((INPUTS, *window.shape), np.float32)
        of_guides, of_bands, enlarged = np.split(channels, [len(guides), INPUTS - 2 * len(BANDS)])
        for image, bands, scale, out in (
            (wide.cut(chip.sharp), guides, guide_scales, of_guides),
            (linear, sources, scales, of_bands),
        ):
            detail = high_pass(image, _DETAIL_SIGMA * RATIO)
            for band, factor, channel in zip(bands, scale, out):
                np.multiply(inner.cut(detail[band]), factor, out=channel)
        coarse = chip.coarse_under(wide)
        resampler = Resampler(chip.geometry.between(wide, coarse), wide.shape, coarse.shape)
        residual = high_pass(coarse.cut(estimate.residual), _DETAIL_SIGMA)
        residual *= per_band(estimate.subspace.noise)
        # A network cannot work the misfit out, as it does not know where the coarse pixels lie. It
        # learns how much of it is error and how much is noise.
        misfit = (coarse.cut(chip.coarse.data) - resampler.down(linear)) * coarse.cut(chip.trusted)
        parts = [
            residual[sources] * (_RESIDUAL_GAIN * scales),
            misfit[sources] * (_MISFIT_GAIN * scales),
        ]
        enlarged[:] = resampler.cubic(np.concatenate(parts), inner)
        return inner.cut(linear), channels


def _conditions(sensor: Sensor, layout: Layout) -> np.ndarray:
    """Describes only how the pair was made, as its content would let training memorise scenes."""
    transfer, sources = sensor.transfer, np.array(layout.sources)
    blurs = sensor.matching.amounts[2] if sensor.matching else np.zeros(len(layout.slots))
    measured = [
        transfer.sigma,
        blurs[sources[RED_EDGE]].mean() - blurs[sources[SWIR]].mean(),
        # These two tell a delivered image, with its aliasing and noise, from a clean reduction.
        np.log(transfer.excess(np.array(0.8)) + 0.01),
        np.log(transfer.disagreement[:5].mean() + 0.01),
    ]
    scaled = np.clip((measured - _TYPICAL) / _SPREAD, -_CONDITION_LIMIT, _CONDITION_LIMIT)
    absent = [2.0 * (not layout.has_any(group)) for group in (RED_EDGE, SWIR)]
    return np.concatenate([scaled, absent])
