"""Pansharpening by a small network that corrects the linear estimate.

`dccnp` is our adaptation of DCCNP (Huang et al. 2020), which `forms` has as published. The paper
trains one network for each sensor, from the enlarged MS and the PAN. Ours runs its dense blocks on
cells of 2 x 2 pixels, corrects `linear`, and sees mixes of the bands, so that it serves any sensor.
`fast` is our own, smaller network.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from ...core.parameters import File, Switch, declared, tr
from ...core.settings import PathLike
from ..base import Fitted, Method, Scene
from ..estimator import PansharpeningSettings

if TYPE_CHECKING:
    from ...core.progress import Progress
    from .checkpoint import Checkpoint
    from .network import Network

MODEL_FILE = File(
    tr("Trained model"),
    tr("A file from the training tool, used instead of the bundled network."),
    advanced=True,
    filter=tr("BandFusion models (*.npz)"),
)


@dataclass(frozen=True)
class NetworkSettings(PansharpeningSettings):
    adapt: bool = declared(
        False,
        Switch(
            tr("Adapt to this scene"),
            tr(
                "Refit the network's last layer to a sample of the scene, and keep that if it "
                "scores better on held-out windows."
            ),
        ),
    )
    model_file: PathLike | None = declared(None, MODEL_FILE)


def _load(model: str, settings: NetworkSettings, *_: object) -> Checkpoint:
    from .checkpoint import chosen

    return chosen(model, settings.model_file)


def _fit(model: str, scene: Scene, settings: NetworkSettings, progress: Progress) -> Fitted:
    from .fitting import fit_network

    checkpoint = _load(model, settings)
    return fit_network(
        checkpoint, scene, progress, sharpness=settings.sharpness, adapt=settings.adapt
    )


def _on_trial(fitted: Network, scene: Scene, progress: Progress) -> Fitted:
    from .fitting import on_trial

    return on_trial(fitted, scene, progress)


METHODS = [
    Method(
        name,
        title,
        partial(_fit, name),
        NetworkSettings,
        check=partial(_load, name),
        on_trial=_on_trial,
        bytes_per_thread=10e6,
        tool="dccnp",
        seconds_per_megapixel=seconds,
    )
    for name, title, seconds in (
        ("dccnp", tr("DCCNP, adapted to any sensor (best)"), 0.55),
        ("fast", tr("Fast network"), 0.19),
    )
]
MODELS = tuple(method.name for method in METHODS)
