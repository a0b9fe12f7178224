"""Getting the network ready for one scene, and checking it there against its linear start."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.grid import Window
from ...core.image import per_band
from ...core.pair import Chip, trusted_count
from ...core.progress import Progress
from ..base import Fitted, Scene
from ..multiband import METHOD as LINEAR
from ..network.architecture import Architecture
from ..network.checkpoint import Checkpoint, bundled
from ..network.evidence import Evidence
from ..network.inference import Frame, Inference, choose_inference
from ..network.numpy_network import NumpyInference
from .bands import Layout
from .encoding import RATIO, TASK, Encoding
from .reduction import Reduction

_RATIO_TOLERANCE = 0.25  # reprojection changes pixel sizes a little
_TRIAL_PIXELS = 60_000  # coarse
_TRIAL_SIDE = 16
_OWN_REACH = 1  # coarse pixels, beyond the start's; further ones move values by under 1e-4
_PIECE = 288  # fine pixels a side; larger ones outgrow the cache, and smaller ones are much halo


@dataclass(frozen=True)
class Sharpener:
    """The network, fitted to a scene.

    Attributes:
        encoding: The start, and the way between the scene's bands and the network's channels.
        architecture: The network's shape.
        inference: Runs the network, conditioned on this scene.
        trust: For each band, the share of the correction that is used.
    """

    encoding: Encoding
    architecture: Architecture
    inference: Inference
    trust: np.ndarray

    @property
    def reach(self) -> float:
        return self.encoding.start.reach + _OWN_REACH

    @property
    def bytes_per_pixel(self) -> float:
        return 40 + 4 * len(self.trust)

    def __call__(self, chip: Chip, window: Window, progress: Progress) -> np.ndarray:
        fused = np.empty((len(self.trust), *window.shape), np.float32)
        for place, around, inner in chip.pieces(window, self.reach, _PIECE):
            plain, correction = self.parts(around, inner, progress)
            result = per_band(self.trust) * correction
            result += plain
            self.encoding.start.haze.ease(result, around, inner)
            place.cut(fused)[:] = result
        return fused

    def parts(
        self, chip: Chip, window: Window, progress: Progress
    ) -> tuple[np.ndarray, np.ndarray]:
        """Hypersharpening's result on `window`, and what the local slopes and the network add."""
        frame = Frame.around(window, chip, self.architecture)
        view = self.encoding.view(chip, frame.known)
        inner = window.within(frame.known)
        correction = inner.cut(view.local)
        slots, units = self.encoding.layout.slots, per_band(self.encoding.output_units)
        for piece, result in frame.results(self.inference, frame.filled(view.channels), progress):
            piece.cut(correction)[:] += units * result[slots]
        return inner.cut(view.plain), correction


def fit_sentinel2(scene: Scene, progress: Progress) -> Fitted:
    """The bundled network on this scene's start, trusted for each band as far as a trial shows.

    Args:
        scene: The measured pair.
        progress: Gets the guard's scores, and a warning if it falls back on the start.
    """
    layout = Layout.of(scene.guide_positions.tolist(), scene.positions.tolist())
    if layout is None or abs(scene.pair.geometry.ratio - RATIO) > _RATIO_TOLERANCE:
        progress.log(
            "The Sentinel-2 network is for 20 m bands under the four 10 m ones, so these are "
            f"sharpened by {LINEAR.name}."
        )
        return LINEAR.fit(scene, LINEAR.settings(), progress)
    checkpoint = bundled("sentinel2", TASK)
    encoding = Encoding.fit(scene.ground, layout, progress)
    progress.log(encoding.start.prediction.summary(scene.numbers))
    trust = _guard(checkpoint, scene, layout, progress)
    inference = choose_inference(checkpoint.conditioned(encoding.conditions), progress)
    return Sharpener(encoding, checkpoint.architecture, inference, trust)


def _guard(checkpoint: Checkpoint, scene: Scene, layout: Layout, progress: Progress) -> np.ndarray:
    evidence = _trial(checkpoint, scene.ground, layout, progress)
    if evidence is None:
        progress.warn(
            "The layers share too little unbroken ground to check the network on, so only "
            f"{LINEAR.name} is used."
        )
        return np.zeros(len(scene.numbers))
    left = np.sqrt((evidence.remaining + 1e-30) / (evidence.error + 1e-30)).mean()
    progress.log(f"Guard: on a reduced sample, the network's error is {left:.2f} of its start's.")
    if evidence.harmed.any():
        progress.warn(
            f"The network would harm bands {', '.join(map(str, scene.numbers[evidence.harmed]))} "
            f"of this scene, so they lean on {LINEAR.name}."
        )
    return evidence.trust


def _trial(
    checkpoint: Checkpoint, chips: Sequence[Chip], layout: Layout, progress: Progress
) -> Evidence | None:
    """The whole method, fitted anew to a sample one scale down. None if that is too small."""
    chosen: list[Chip] = []
    for chip in chips:
        if min(chip.coarse.shape) >= _TRIAL_SIDE and trusted_count(chosen) < _TRIAL_PIXELS:
            chosen.append(chip)
    cases = [Reduction()(chip, layout) for chip in chosen]
    cases = [case for case in cases if case.chip.trusted.any() and case.truth.valid.any()]
    if not cases:
        return None
    encoding = Encoding.fit([case.chip for case in cases], layout, progress)
    inference = NumpyInference(checkpoint.conditioned(encoding.conditions))
    network = Sharpener(encoding, checkpoint.architecture, inference, np.ones(len(layout.slots)))
    corrections = []
    for case in cases:
        plain, offered = network.parts(case.chip, case.chip.whole, progress)
        valid = case.truth.valid
        corrections.append(((case.truth.data - plain)[:, valid], offered[:, valid]))
    return Evidence.of(corrections)
