"""A network at work: the linear estimate, and the network's correction of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from ...core.degradation import Case
from ...core.grid import Window
from ...core.image import mix_bands
from ...core.pair import Chip
from ...core.progress import Progress
from ..estimator.estimator import Estimate, Estimator
from .checkpoint import Checkpoint
from .inference import Frame, Inference, inference_for


class Channels(Protocol):
    """The mapping between one scene's bands and a kind of network."""

    @property
    def conditions(self) -> np.ndarray:
        """The numbers about the pair that scale the network's first layer."""

    @property
    def decoder(self) -> np.ndarray:
        """The (band, channel) matrix that turns the network's result into a change of the bands."""

    @property
    def bytes_per_pixel(self) -> float:
        """The memory that the channels take, beyond the linear estimate's."""

    def network_input(self, estimate: Estimate, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Gives the linear estimate on a window, and the network's channels there."""

    def trust(self, estimate: Estimate, window: Window) -> np.ndarray | None:
        """Gives the share of the correction that each pixel gets, unless all get the whole."""

    def reduced(self, chips: Sequence[Chip]) -> list[Case]:
        """Reduces the chips by one scale, or gives none if the sensor cannot be imitated."""


@dataclass(frozen=True)
class Network:
    """A trained network, fitted to a scene.

    Attributes:
        checkpoint: The network, for any scene.
        linear: The estimate that it corrects.
        channels: What it sees of the scene.
        own_reach: The coarse pixels that it looks beyond the estimate's reach.
        strip: The fine rows that it takes at once. More outgrow the cache, and fewer are much halo.
        on_gpu: Whether it runs on a GPU, where there is one.
    """

    checkpoint: Checkpoint
    linear: Estimator
    channels: Channels
    own_reach: float
    strip: int
    on_gpu: bool = False

    @property
    def fewest_processes(self) -> float:
        """Each would load torch for itself."""
        return np.inf if self.on_gpu or self.checkpoint.architecture.needs_torch else 0

    @cached_property
    def inference(self) -> Inference:
        return inference_for(self.checkpoint.conditioned(self.channels.conditions), self.on_gpu)

    @property
    def reach(self) -> float:
        return self.linear.reach + self.own_reach

    @property
    def bytes_per_pixel(self) -> float:
        return self.linear.bytes_per_pixel + self.channels.bytes_per_pixel

    def __call__(self, chip: Chip, window: Window, progress: Progress) -> np.ndarray:
        estimate, decoder = self.linear.estimate(chip), self.channels.decoder
        fused = np.empty((len(decoder), *window.shape), np.float32)
        for strip in window.strips(self.strip):
            frame, linear, channels = self.view(estimate, strip)
            trust, part = self.channels.trust(estimate, strip), strip.within(window).cut(fused)
            for piece, result in frame.results(self.inference, channels, progress):
                change = mix_bands(decoder, result if trust is None else result * piece.cut(trust))
                np.add(piece.cut(linear), change, out=piece.cut(part))
        return fused

    def view(self, estimate: Estimate, window: Window) -> tuple[Frame, np.ndarray, np.ndarray]:
        """Gives what the network must see of a window, the linear estimate there, and its input."""
        frame = Frame.around(window, estimate.chip, self.checkpoint.architecture)
        linear, channels = self.channels.network_input(estimate, frame.known)
        return frame, window.within(frame.known).cut(linear), frame.filled(channels)
