"""The scene-free form in which a network sees the linear estimate.

A network never sees bands. It sees a few mixes of them, worked out from the scene: the direction in
which the bands follow the PAN, and the main colour directions across it. So band count, band
order, units and bit depth mean nothing to it. Two more channels hold the PAN's detail and the MS's
error, and a few numbers say what kind of pair this is.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.blas import matmul
from ...core.degradation import Case
from ...core.grid import Window
from ...core.image import mix_bands, per_band
from ...core.pair import Chip
from ...core.resample import smooth
from ...estimation.sampling import first_chips, safe_divide
from ...estimation.spectra import GRID
from ...estimation.statistics import SceneStatistics
from ...estimation.wiener import HighPass
from ...measurement.sensor import Sensor
from ..estimator.estimator import Estimate, Estimator
from .architecture import OTHER_INPUTS
from .checkpoint import Checkpoint
from .network import Network

# Trained weights depend on every number in this module.
_UNIT = 0.55  # of the deblurred bands' detail
_INPUT_SCALES = np.array([0.5, 2.0, 2.0, 2.0, 4.0, 4.0, 4.0, 4.0])
# Broad brightness and colour would drown the edges, so the network sees only a trace of them.
_BROAD_SHARES = 1 / np.array([8, 16, 16, 16, 16, 16, 16, 16])
_REGULARISATION = 0.02
_DETAIL_SCALE = 0.5
_ERROR_SCALE = 1.0
_MAX_CONDITION = 1.5  # about the range that training covers

# Where the PAN has this share of its mean contrast, half of the correction is used. On flat ground
# a network only guesses at colour texture; leaving it out costs the training pairs 0.3% ERGAS.
_LOW_CONTRAST = 0.15
_STRIP_HALOS = 56  # a strip's height; it bounds the memory, and its halo adds 4% to the work


def pansharpening_network(
    checkpoint: Checkpoint, linear: Estimator, chips: Sequence[Chip]
) -> Network:
    """Puts the network on top of a linear estimate that was fitted to these chips."""
    checkpoint = checkpoint.for_bands(chips[0].coarse.band_count)
    shape = checkpoint.architecture
    reach = (shape.halo + shape.stride) / min(chips[0].geometry.step)
    channels = PanChannels.of(chips, linear.sensor, shape.outputs)
    return Network(checkpoint, linear, channels, reach, _STRIP_HALOS * shape.halo)


@dataclass(frozen=True)
class PanChannels:
    """The mapping between one scene's bands and a network's channels.

    Args:
        statistics: The moments of the bands and the PAN, deblurred on the coarse grid.
        encoder: (channel, band).
        decoder: (band, channel).
        conditions: The pair's ratio, blur, errors and mismatch, each about 0 for a typical pair.
    """

    statistics: SceneStatistics
    encoder: np.ndarray
    decoder: np.ndarray
    conditions: np.ndarray

    @classmethod
    def of(cls, chips: Sequence[Chip], sensor: Sensor, mixes: int) -> PanChannels:
        """Derives the channels from a sample of a pair, for a network of so many `mixes`."""
        transfer, ratio, chips = (
            sensor.transfer,
            chips[0].geometry.ratio,
            first_chips(chips, 50_000),
        )
        frequency = np.hypot(*GRID)
        response = np.exp(-0.5 * (np.pi * transfer.sigma * frequency) ** 2)
        error = response**2 * transfer.excess(frequency) + _REGULARISATION * frequency**2
        deblurring = HighPass.nearest(response / (response**2 + error) - 1)
        stacks = [np.vstack([sensor.evened(chip.level()[0]), chip.reduced]) for chip in chips]
        statistics = SceneStatistics.of_stacks(
            [stack + deblurring(stack) for stack in stacks], [chip.trusted for chip in chips]
        )
        middle, top = transfer.excess(np.array([0.45, 0.8]))
        conditions = [
            math.log2(ratio / 4),
            3 * (transfer.blur - 0.5),
            transfer.roughness - 0.5,
            math.log10(middle + 0.003) + 1.6,
            math.log10(top + 0.01) + 0.8,
            math.log10(transfer.mismatch + 0.001) + 2.3,
        ]
        limited = np.clip(conditions, -_MAX_CONDITION, _MAX_CONDITION).astype(np.float32)
        return cls(statistics, *_channels(statistics, mixes), limited)

    def network_input(self, estimate: Estimate, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Gives the linear estimate on a window, and the network's channels there."""
        statistics, resampler = self.statistics, estimate.chip.resampler
        detail = estimate.detail(window)
        fused = estimate.bands(window, detail)
        count = len(self.encoder)
        encoder = (_INPUT_SCALES[:count, None] * self.encoder).astype(np.float32)
        shares = _BROAD_SHARES[:count]
        broad = smooth(mix_bands(encoder, estimate.subspace.decode(estimate.base)), 1.0) * per_band(
            1 - shares
        )
        broad += per_band(shares * (encoder @ statistics.mean[:-1]))
        channels = np.empty((count + OTHER_INPUTS, *window.shape), np.float32)
        matmul(encoder, fused.reshape(len(fused), -1), out=channels[:count].reshape(count, -1))
        for channel, level in zip(channels, broad[: len(fused)]):
            channel -= resampler.cubic(level, window)
        scale = safe_divide(1, _UNIT * statistics.detail_spread[-1])
        error = resampler.up(estimate.error, window)
        np.multiply(detail[0] - error, np.float32(_DETAIL_SCALE * scale), out=channels[-2])
        np.multiply(error, np.float32(_ERROR_SCALE * scale), out=channels[-1])
        return fused, channels

    def trust(self, estimate: Estimate, window: Window) -> np.ndarray:
        contrast = np.maximum(estimate.contrast, 0)
        shares = contrast / (contrast + np.float32(_LOW_CONTRAST))
        return estimate.chip.resampler.cubic(shares, window)

    def reduced(self, _chips: Sequence[Chip]) -> list[Case]:
        return []

    @property
    def bytes_per_pixel(self) -> float:
        return 16 + 4 * len(self.encoder) + 3 * len(self.decoder)

    def encode(self, correction: np.ndarray) -> np.ndarray:
        """Expresses a change to the bands as the network would give it."""
        return mix_bands(self.encoder, correction)

    @property
    def error_weights(self) -> np.ndarray:
        """One over each band's level, as in ERGAS, but finite for a band whose mean is 0."""
        statistics = self.statistics
        return safe_divide(1, np.maximum(np.abs(statistics.mean), statistics.spread)[:-1])


def _channels(statistics: SceneStatistics, mixes: int) -> tuple[np.ndarray, np.ndarray]:
    """Gives the encoder and the decoder. Mixes beyond the number of bands are empty."""
    spread = statistics.detail_spread[:-1]
    count = len(spread)
    unit = safe_divide(1, spread)
    axes = np.zeros((mixes, count))
    following = statistics.gains * unit
    if following.any():
        axes[0] = following / np.linalg.norm(following)
        across = np.eye(count) - np.outer(axes[0], axes[0])
        correlation = statistics.detail[:-1, :-1] * np.outer(unit, unit)
        energy, vectors = np.linalg.eigh(across @ correlation @ across)
        colours = vectors[:, energy > 1e-8].T[::-1][: mixes - 1]
        # The band that stands apart from the others, mostly the near infrared, counts positive.
        leaning = (colours**3).sum(axis=1) + 1e-3 * colours @ (statistics.spread[:-1] * unit)
        axes[1 : 1 + len(colours)] = colours * np.where(leaning < 0, -1, 1)[:, None]
    size = _UNIT * np.sqrt(max(int(np.count_nonzero(spread)), 1))
    return axes * unit / size, (axes * spread * size).T
