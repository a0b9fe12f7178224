"""One pass of pansharpening: the classical start, and the network's correction of it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ...core.grid import Window
from ...core.image import mix_bands
from ...core.pair import Chip
from ...core.progress import Progress
from ..classical import start as classical
from ..classical.haze import Haze
from ..classical.start import Layers, Start
from .architecture import Architecture
from .encoding import Encoding
from .inference import Frame, Inference

# Where the PAN has this share of its mean contrast, half of the correction is used. On calm ground
# a network only guesses at colour texture; leaving it out costs the training pairs 0.3% ERGAS.
_CALM = 0.15
_STRIP_HALOS = 48  # a strip's height; it bounds the memory, and its halo adds 4% to the work


@dataclass(frozen=True)
class NetworkView:
    """The start on a window, the `share` of a correction that each pixel gets, and the network's
    input around them."""

    fused: np.ndarray
    share: np.ndarray
    channels: np.ndarray
    frame: Frame

    @classmethod
    def on(
        cls, layers: Layers, encoding: Encoding, architecture: Architecture, window: Window
    ) -> NetworkView:
        """From the start's terms for a chip, which several windows can share."""
        chip = layers.chip
        frame = Frame.around(window, chip, architecture)
        fused, detail = layers.inject(frame.known)
        channels = frame.filled(encoding.network_input(layers, frame.known, fused, detail))
        contrast = np.maximum(layers.contrast, 0)
        share = (1 - layers.held) * contrast / (contrast + np.float32(_CALM))
        share = chip.resampler.cubic(share, window)
        return cls(window.within(frame.known).cut(fused), share, channels, frame)

    def add_correction(
        self, image: np.ndarray, decoder: np.ndarray, inference: Inference, progress: Progress
    ) -> None:
        """Adds the network's result, mixed into bands by `decoder`, to an image of the window."""
        for piece, result in self.frame.results(inference, self.channels, progress):
            piece.cut(image)[:] += mix_bands(decoder, result * piece.cut(self.share))


@dataclass(frozen=True)
class Sharpener:
    """A network fitted to a scene.

    Args:
        start: The classical result.
        haze: The scene's.
        encoding: The way between the scene's bands and the network's channels.
        architecture: The network's shape.
        inference: Runs the network, conditioned on this scene.
        trust: For each band, the share of the network's correction that is used.
        step: A coarse pixel's shorter side, in fine pixels.
    """

    start: Start
    haze: Haze
    encoding: Encoding
    architecture: Architecture
    inference: Inference
    trust: np.ndarray
    step: float

    @property
    def reach(self) -> float:
        network = (self.architecture.halo + self.architecture.stride) / self.step
        return classical.REACH + network + self._projection_reach

    @property
    def _projection_reach(self) -> int:
        return classical.PROJECTION_REACH if self.start.exactness else 0

    @property
    def bytes_per_pixel(self) -> float:
        return 90 + 16 * len(self.trust)

    def __call__(self, chip: Chip, window: Window, progress: Progress) -> np.ndarray:
        margin = math.ceil(self._projection_reach * max(chip.geometry.step))
        wide = window.padded(margin, chip.fine.shape)
        fused = self._corrected(chip, wide, progress)
        if margin:
            fused += self.start.back_projection(fused, chip, wide)
            fused = np.ascontiguousarray(window.within(wide).cut(fused))
        self.haze.ease(fused, chip, window)
        return fused

    def _corrected(self, chip: Chip, window: Window, progress: Progress) -> np.ndarray:
        layers, decoder = self.start.layers(chip), self.trust[:, None] * self.encoding.decoder
        fused = np.empty((len(self.trust), *window.shape), np.float32)
        for strip in window.strips(_STRIP_HALOS * self.architecture.halo):
            view = NetworkView.on(layers, self.encoding, self.architecture, strip)
            if self.trust.any():
                view.add_correction(view.fused, decoder, self.inference, progress)
            strip.within(window).cut(fused)[:] = view.fused
        return fused
