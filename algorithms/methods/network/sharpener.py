"""One pass of pansharpening: the linear estimate, and the network's correction of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.grid import Window
from ...core.image import mix_bands
from ...core.pair import Chip
from ...core.progress import Progress
from ..estimator.estimator import Estimator, Layers
from .checkpoint import Checkpoint
from .encoding import Encoding
from .inference import Frame, Inference
from .numpy_network import NumpyInference

# Where the PAN has this share of its mean contrast, half of the correction is used. On calm ground
# a network only guesses at colour texture; leaving it out costs the training pairs 0.3% ERGAS.
_CALM = 0.15
_STRIP_HALOS = 48  # a strip's height; it bounds the memory, and its halo adds 4% to the work


@dataclass(frozen=True)
class Sharpener:
    """A network fitted to a scene.

    Args:
        checkpoint: The network, for any scene.
        linear: The estimate that it corrects.
        encoding: The way between the scene's bands and the network's channels.
        inference: Runs the network, conditioned on this scene.
        step: A coarse pixel's shorter side, in fine pixels.
    """

    checkpoint: Checkpoint
    linear: Estimator
    encoding: Encoding
    inference: Inference
    step: float

    @classmethod
    def of(
        cls,
        checkpoint: Checkpoint,
        linear: Estimator,
        chips: Sequence[Chip],
        runner: Callable[[Checkpoint], Inference] = NumpyInference,
    ) -> Sharpener:
        """For an estimate that was fitted to these `chips`."""
        encoding = Encoding.of(chips, linear.sensor, checkpoint.architecture.outputs)
        inference = runner(checkpoint.conditioned(encoding.conditions))
        return cls(checkpoint, linear, encoding, inference, min(chips[0].geometry.step))

    @property
    def reach(self) -> float:
        architecture = self.checkpoint.architecture
        return self.linear.reach + (architecture.halo + architecture.stride) / self.step

    @property
    def bytes_per_pixel(self) -> float:
        return 90 + 16 * len(self.encoding.decoder)

    def __call__(self, chip: Chip, window: Window, progress: Progress) -> np.ndarray:
        layers = self.linear.layers(chip)
        contrast = np.maximum(layers.contrast, 0)
        shares = contrast / (contrast + np.float32(_CALM))
        fused = np.empty((len(self.encoding.decoder), *window.shape), np.float32)
        for strip in window.strips(_STRIP_HALOS * self.checkpoint.architecture.halo):
            frame, linear, channels = self.view(layers, strip)
            share = chip.resampler.cubic(shares, strip)
            for piece, result in frame.results(self.inference, channels, progress):
                piece.cut(linear)[:] += mix_bands(self.encoding.decoder, result * piece.cut(share))
            strip.within(window).cut(fused)[:] = linear
        return fused

    def view(self, layers: Layers, window: Window) -> tuple[Frame, np.ndarray, np.ndarray]:
        """What the network must see of a window, the linear estimate there, and its input."""
        frame = Frame.around(window, layers.chip, self.checkpoint.architecture)
        linear, channels = self.encoding.network_input(layers, frame.known)
        return frame, window.within(frame.known).cut(linear), frame.filled(channels)
