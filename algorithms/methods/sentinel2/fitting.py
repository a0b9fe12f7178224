"""Getting the network ready for one scene."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.degradation import Case
from ...core.grid import Window
from ...core.image import per_band
from ...core.pair import Chip
from ...core.progress import Progress
from ..base import Fitted, Scene
from ..estimator import HYPERSHARPENING, for_few_bands
from ..estimator.estimator import Estimator
from ..network.architecture import Architecture
from ..network.checkpoint import bundled
from ..network.inference import Frame, Inference, choose_inference
from .bands import Layout
from .encoding import RATIO, TASK, Encoding
from .reduction import Reduction, with_measured_blur

_RATIO_TOLERANCE = 0.25  # reprojection changes pixel sizes a little
_OWN_REACH = 1  # coarse pixels, beyond the estimate's; further ones move values by under 1e-4
_STRIP = 144  # fine rows; more outgrow the cache, and fewer are much halo


@dataclass(frozen=True)
class Sharpener:
    """The network, fitted to a scene.

    Attributes:
        linear: The estimate that it corrects.
        encoding: The way between the scene's bands and the network's channels.
        architecture: The network's shape.
        inference: Runs the network, conditioned on this scene.
    """

    linear: Estimator
    encoding: Encoding
    architecture: Architecture
    inference: Inference

    @property
    def reach(self) -> float:
        return self.linear.reach + _OWN_REACH

    @property
    def bytes_per_pixel(self) -> float:
        return self.linear.bytes_per_pixel

    def __call__(self, chip: Chip, window: Window, progress: Progress) -> np.ndarray:
        slots, units = self.encoding.layout.slots, per_band(self.encoding.output_units)
        layers = self.linear.layers(chip)
        fused = np.empty((len(slots), *window.shape), np.float32)
        for strip in window.strips(_STRIP):
            frame = Frame.around(strip, chip, self.architecture)
            linear, channels = self.encoding.network_input(layers, frame.known)
            part = strip.within(window).cut(fused)
            part[:] = strip.within(frame.known).cut(linear)
            for piece, result in frame.results(self.inference, frame.filled(channels), progress):
                piece.cut(part)[:] += units * result[slots]
        return fused


def trial_cases(fitted: Fitted, chips: Sequence[Chip]) -> list[Case]:
    """The chips reduced as real products are made, which is what the network has to cope with."""
    if not isinstance(fitted, Sharpener):
        return []
    cases = [Reduction()(chip, fitted.encoding.layout) for chip in chips]
    cases = [case for case in cases if case.chip.trusted.any()]
    measured = with_measured_blur([case.chip for case in cases]) if cases else []
    return [replace(case, chip=chip) for case, chip in zip(cases, measured)]


def fit_sentinel2(scene: Scene, progress: Progress) -> Fitted:
    """The bundled network on this scene's linear estimate; or that alone, for other pixel sizes."""
    linear = for_few_bands(scene, None, progress)
    layout = Layout.of(scene.guide_positions.tolist(), scene.positions.tolist())
    if layout is None or abs(scene.pair.geometry.ratio - RATIO) > _RATIO_TOLERANCE:
        progress.log(
            "The Sentinel-2 network is for 20 m bands under the four 10 m ones, so these are "
            f"sharpened by {HYPERSHARPENING.name}."
        )
        return linear
    checkpoint = bundled("sentinel2", TASK)
    encoding = Encoding.of(scene.ground, scene.sensor, layout)
    inference = choose_inference(checkpoint.conditioned(encoding.conditions), progress)
    return Sharpener(linear, encoding, checkpoint.architecture, inference)
