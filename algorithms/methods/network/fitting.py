"""Getting a network ready for one scene: its linear estimate, and adaptation."""

from __future__ import annotations

from dataclasses import replace

from ...core.progress import Progress
from ..base import Scene
from ..estimator import for_a_pan
from ..trial import one_scale_down
from .channels import pansharpening_network
from .checkpoint import Checkpoint
from .inference import is_quicker_on_gpu
from .network import Network
from .scoring import Trial

_CHANCE_GAIN = 0.01  # of ERGAS; an adaptation that gains less is dropped


def fit_network(
    checkpoint: Checkpoint, scene: Scene, progress: Progress, *, sharpness: float, adapt: bool
) -> Network:
    """Fits this scene's linear estimate, and puts the network on top of it.

    Args:
        checkpoint: A pansharpening network.
        scene: The measured pair.
        progress: Gets the adaptation's scores.
        sharpness: A value from 0 (natural) to 1 (crisp).
        adapt: Whether to try refitting the last layer to the scene.
    """
    if adapt and (trial := Trial.of(one_scale_down(scene.sample.inliers, scene.sensor, progress))):
        checkpoint = _adapted(checkpoint, trial, progress)
    linear = for_a_pan(scene, sharpness, progress)
    network = pansharpening_network(checkpoint, linear, scene.sample.inliers)
    return replace(network, on_gpu=is_quicker_on_gpu(checkpoint, scene.pair.overlap.area, progress))


def on_trial(fitted: Network, scene: Scene, progress: Progress) -> Network:
    """Puts the same weights on a reduced scene, whose PAN is as sharp as its truth already."""
    return pansharpening_network(
        fitted.checkpoint, for_a_pan(scene, 0, progress), scene.sample.inliers
    )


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
