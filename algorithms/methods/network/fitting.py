"""Getting a network ready for one scene: its start, adaptation and the guard."""

from __future__ import annotations

import numpy as np

from ...core.progress import Progress, band_list
from ..base import Scene
from ..classical.haze import Haze
from ..classical.injection import fit_start
from .checking import Trial
from .checkpoint import Checkpoint
from .encoding import Encoding
from .inference import choose_inference
from .sharpener import Sharpener

_CHANCE_GAIN = 0.01  # of ERGAS; an adaptation that gains less is dropped


def fit_network(
    checkpoint: Checkpoint, scene: Scene, progress: Progress, *, sharpness: float, adapt: bool
) -> Sharpener:
    """The network on this scene's start, trusted for each band as far as a trial shows.

    Args:
        checkpoint: A pansharpening network.
        scene: The measured pair.
        progress: Gets the guard's scores, and a warning if it falls back on the start.
        sharpness: From 0 (natural) to 1 (crisp).
        adapt: Whether to try refitting the last layer to the scene.
    """
    geometry = scene.pair.geometry
    start = fit_start(scene, sharpness)
    encoding = Encoding.of(start, geometry.ratio, checkpoint.architecture.outputs)
    trial = Trial.one_scale_down(scene.ground, progress)
    if trial is None:
        progress.warn(
            "The layers share too little unbroken ground to check the network on, so only its "
            "classical start is used."
        )
        trust = np.zeros(len(scene.numbers))
    else:
        if adapt:
            checkpoint = _adapted(checkpoint, trial, progress)
        trust = _guard(checkpoint, trial, scene.numbers, progress)
    inference = choose_inference(checkpoint.conditioned(encoding.conditions), progress)
    haze = Haze.fit(scene.samples)
    return Sharpener(
        start, haze, encoding, checkpoint.architecture, inference, trust, min(geometry.step)
    )


def _guard(
    checkpoint: Checkpoint, trial: Trial, numbers: np.ndarray, progress: Progress
) -> np.ndarray:
    verdict = trial.judge(checkpoint, progress)
    progress.log(
        f"Guard: on a sample reduced {trial.ratio:.3g} times, ERGAS is {verdict.network:.3f} for "
        f"the network and {verdict.classical:.3f} for its classical start."
    )
    if verdict.evidence.harmed.any():
        progress.warn(
            f"The network would harm bands {band_list(numbers[verdict.evidence.harmed] - 1)} "
            "of this scene, so they lean on the classical result."
        )
    return verdict.evidence.trust


def _adapted(checkpoint: Checkpoint, trial: Trial, progress: Progress) -> Checkpoint:
    fitting, held_out = trial.split()
    candidate = fitting.refit_last_layer(checkpoint, progress)
    before, after = (held_out.judge(model, progress).network for model in (checkpoint, candidate))
    is_better = after < (1 - _CHANCE_GAIN) * before
    progress.log(
        f"Adaptation: ERGAS on held-out windows goes from {before:.3f} to {after:.3f}, so it is "
        f"{'kept' if is_better else 'dropped'}."
    )
    return candidate if is_better else checkpoint
