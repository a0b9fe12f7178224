"""The parameters of `train`."""

from __future__ import annotations

from dataclasses import dataclass

from ..core.errors import FusionError
from ..core.parameters import (
    Choice,
    File,
    FileOutput,
    Number,
    RasterLayers,
    Settings,
    Switch,
    declared,
    tr,
)
from ..core.settings import RECIPE_NAMES, SEED, PathLike
from ..methods.network import MODELS
from ..methods.network.forms import FORMS
from .base import Arguments, Declaration, report

_MODEL_FILES = tr("BandFusion models (*.npz)")


@dataclass(frozen=True)
class TrainingSettings(Settings):
    """Which network `train` starts from, and how long it trains."""

    model: str = declared(
        "dccnp",
        Choice(
            tr("Starting model"),
            tr(
                "The bundled network to start from. The paper's variants with batch norm and "
                "without bottlenecks always start from random weights."
            ),
            required=True,
            titles={name: name for name in (*MODELS, *FORMS)},
        ),
    )
    minutes: float | None = declared(
        10.0,
        Number(
            tr("Time budget (minutes)"),
            tr("Training ends when this or the steps are spent."),
            required=True,
            limits=(0.01, 100_000),
        ),
    )
    start_file: PathLike | None = declared(
        None,
        File(
            tr("Starting model file"),
            tr("Continue from a model that you trained before."),
            advanced=True,
            filter=_MODEL_FILES,
        ),
    )
    from_scratch: bool = declared(
        False,
        Switch(
            tr("Train from scratch"),
            tr("Start from random weights. It needs many pairs and much time."),
            advanced=True,
            required=True,
        ),
    )
    recipe: str = declared(
        "standard",
        Choice(
            tr("Recipe"),
            tr(
                "The schedule: standard, or the paper's (squared error, Adam at 1e-4, 45,100 steps "
                "of 128 patches)."
            ),
            advanced=True,
            required=True,
            titles={name: name for name in RECIPE_NAMES},
        ),
    )
    steps: int | None = declared(
        None,
        Number(
            tr("Steps"),
            tr("Leave it empty for the recipe's own number."),
            advanced=True,
            limits=(1, 10**7),
            whole=True,
        ),
    )
    seed: int = declared(0, SEED)


def _paired(arguments: Arguments) -> Arguments:
    pans, mss = arguments.pop("pan"), arguments.pop("ms")
    if len(pans) != len(mss):
        raise FusionError(
            f"There are {len(pans)} PAN layers but {len(mss)} MS layers; give one of each for "
            "every pair.",
            "ms",
        )
    return {"pairs": list(zip(pans, mss)), **arguments}


TRAIN = Declaration(
    "train",
    tr("Train a pansharpening network"),
    tr(
        "Fine-tunes or trains a network on your own pairs, and saves the one that scores best on "
        "held-out ground, also when you cancel. Training needs PyTorch; using the model does not."
    ),
    [
        RasterLayers(
            tr("Panchromatic layers"), tr("One for each pair."), keyword="pan", required=True
        ),
        RasterLayers(
            tr("Multispectral layers"),
            tr("One for each pair, in the same order."),
            keyword="ms",
            required=True,
        ),
        *TrainingSettings.parameters(),
        FileOutput(
            tr("Trained model"),
            tr("Give it to the DCCNP tool as its trained model."),
            keyword="model_file",
            required=True,
            filter=_MODEL_FILES,
            suggested=True,
        ),
        report(tr("Plots of the loss and of the held-out score.")),
    ],
    results=lambda _: {},
    regroup=_paired,
)
