"""Training a network on pairs of files."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.delivery import FORMS
from ..core.dependencies import require
from ..core.errors import CancelledError, FusionError
from ..core.grid import Window
from ..core.image import Image, scattered_windows
from ..core.progress import DEFAULT_PROGRESS, Progress
from ..core.settings import DEFAULT_OPTIONS, FusionOptions, LayerLike, PathLike
from ..core.sources import BandSubset
from ..declarations.learning import TrainingSettings
from ..files.staging import Staging
from ..methods.network import checkpoint as checkpoints
from ..methods.network import forms
from ..methods.network.architecture import ARCHITECTURES
from ..methods.network.checkpoint import Checkpoint
from ..methods.network.scoring import Trial
from ..methods.network.training.ground import Examples, Ground
from ..methods.network.training.recipes import RECIPES, Recipe
from ..methods.registry import METHODS
from ..pipeline.measuring import measure
from ..pipeline.opening import open_pan_and_ms
from ..pipeline.raster_pair import RasterPair
from ..pipeline.request import Layers

if TYPE_CHECKING:
    from ..methods.network.training.trainer import Trainer

_WINDOW = 320  # MS pixels
_WINDOWS = 96  # over all pairs
_MIN_SIDE = 40
_HELD_OUT_SHARE = 0.22
_CHECKS = 20


@dataclass
class TrainingResult:
    """How a training run went.

    `losses` has a value for each step, and `scores` maps some steps to the ERGAS on held-out
    ground. `kept_step` is the step whose model was saved.
    """

    losses: list[float] = field(default_factory=list)
    scores: dict[int, float] = field(default_factory=dict)
    kept_step: int = 0
    cancelled: bool = False

    @property
    def verdict(self) -> str:
        """What the run achieved, in a sentence."""
        if not self.scores:
            return f"The model of step {self.kept_step} is saved, with no held-out check."
        first, kept = self.scores[min(self.scores)], self.scores[self.kept_step]
        if kept >= first:
            return "No step beat the starting model on held-out ground, so that one is saved."
        return (
            f"The model of step {self.kept_step} is saved. On held-out ground its ERGAS is "
            f"{kept:.4g}, which is {1 - kept / first:.1%} lower than the starting model's."
        )


def pairs_in(folder: PathLike) -> list[tuple[Path, Path]]:
    """Lists the `pan.tif` and `ms.tif` of each subfolder, as the pairs for `train`.

    Example:
        >>> [(pan.as_posix(), ms.as_posix()) for pan, ms in pairs_in("scenes")]
        [('scenes/farm/pan.tif', 'scenes/farm/ms.tif')]
    """
    return [(pan, pan.with_name("ms.tif")) for pan in sorted(Path(folder).glob("*/pan.tif"))]


def train(
    pairs: Sequence[tuple[LayerLike, Layers]],
    model_file: PathLike,
    *,
    minutes: float | None = None,
    any_sensor: bool = False,
    hold_out: bool = True,
    state_file: PathLike | None = None,
    report: PathLike | None = None,
    progress: Progress = DEFAULT_PROGRESS,
    **settings: Any,
) -> TrainingResult:
    """Trains on (PAN, MS) pairs until the `steps` or the `minutes` are spent.

    Args:
        pairs: A PAN and its MS, for each scene.
        model_file: The .npz file to write.
        minutes: The most time to spend. Unlike the tool, the function sets no limit by itself.
        any_sensor: Whether examples imitate other band sets and ratios too.
        hold_out: Keeps a strip of every window aside. The model that scores best there is saved,
            also after a cancel.
        state_file: Is written as training goes on, and a later run resumes from it.
        report: An HTML file to write.
        progress: The callbacks for progress, log lines, warnings and cancelling.
        **settings: The tool's other parameters, such as `model`, `start_file` and `steps`.
            `TrainingSettings` declares them.

    Example:
        >>> result = train(pairs_in("scenes"), "mine.npz", model="fast", steps=2)
        >>> len(result.losses), list(result.scores)
        (2, [0, 1, 2])
    """
    progress, warnings = progress.recording()
    chosen = TrainingSettings(minutes=minutes, **settings)
    if not pairs:
        raise FusionError("No pair was given; choose a PAN and an MS layer for each.", "pan")
    require("torch")
    from ..methods.network.training.trainer import Trainer

    start, schedule = _initial_model(chosen), _schedule(chosen)
    if report:
        require("matplotlib")
    opened = [open_pan_and_ms(pan, ms, DEFAULT_OPTIONS, progress) for pan, ms in pairs]
    if start.task == forms.TASK:
        opened = [_in_colour_order(pair, chosen.model) for pair in opened]
    with Staging(
        [chosen.start_file, *(file for inputs in opened for file in inputs.files)], progress
    ) as staging:
        model_path, report_path = (
            staging.reserve(model_file, "model_file"),
            staging.optional(report, "report"),
        )
        groups = [
            grounds_of(inputs, max(1, _WINDOWS // len(opened)), progress) for inputs in opened
        ]
        held_out = [_held_out(scenes) for scenes in groups if hold_out]
        trials = [trial for trial in held_out if trial]
        if hold_out:
            groups = [[_strip(scene, held_out=False) for scene in group] for group in groups]
        scenes = [scene for group in groups for scene in group]
        schedule = replace(schedule, patch=min(schedule.patch, *(min(s.ms.shape) for s in scenes)))
        shares = [len(group) for group in groups]
        examples = Examples(groups, shares, any_sensor, start.architecture, chosen.seed)
        trainer = Trainer(start, examples, schedule, chosen.seed)
        state = Path(state_file) if state_file else None
        if state and state.exists():
            trainer.load_state(state)
        progress.log(
            f"Training on {len(scenes)} windows of {len(opened)} pairs, on the {trainer.device}."
        )
        best, result = _run(
            trainer, trials, schedule.steps, (minutes or math.inf) * 60, state, progress
        )
        record = {
            **asdict(schedule),
            "recipe": chosen.recipe,
            "steps": result.kept_step,
            "pairs": len(opened),
            "seed": chosen.seed,
            "any_sensor": any_sensor,
            "from_scratch": _is_from_scratch(chosen),
        }
        with model_path.open("wb") as file:
            replace(best, training=record).save(file)
        if report_path:
            from ..report.training import add_crops, training_page

            page = training_page(result.verdict, result.losses, result.scores, result.kept_step)
            if trials:
                first = next(pair.coarse for pair, trial in zip(opened, held_out) if trial)
                bands = [first.bands[index] for index in first.usable]
                add_crops(page, _crops(trials[0], start, best), bands)
            page.warnings(warnings)
            page.save(report_path)
    progress.log(result.verdict)
    return result


def _initial_model(settings: TrainingSettings) -> Checkpoint:
    from ..methods.network.training.trainer import untrained

    task = forms.TASK if settings.model in forms.FORMS else checkpoints.PANSHARPENING
    own = checkpoints.load(Path(settings.start_file), task) if settings.start_file else None
    if _is_from_scratch(settings):
        shape = own.architecture if own else {**ARCHITECTURES, **forms.FORMS}[settings.model]
        return replace(untrained(shape, settings.seed), task=task)
    return own or checkpoints.bundled(settings.model, task)


def _is_from_scratch(settings: TrainingSettings) -> bool:
    return settings.from_scratch or not (settings.start_file or settings.model in METHODS)


def _in_colour_order(pair: RasterPair, model: str) -> RasterPair:
    """Gives a published network its blue, green, red and near infrared."""
    coarse = pair.coarse
    if not (order := forms.colour_order(pair.wavelengths[1])):
        raise coarse.refusal(f"does not suit {model}, which takes only {forms.NEEDS}; train dccnp")
    indices = [coarse.usable[place] for place in order]
    bands = [coarse.bands[index] for index in indices]
    return replace(
        pair, coarse=replace(coarse, source=BandSubset(coarse.source, indices), bands=bands)
    )


def _schedule(settings: TrainingSettings) -> Recipe:
    recipe = RECIPES[settings.recipe]
    return replace(recipe, steps=settings.steps or recipe.steps)


def _crops(trial: Trial, before: Checkpoint, after: Checkpoint) -> dict[str, Image]:
    """Returns a held-out window, and what each model makes of it one scale down."""
    case = trial.cases[0]
    crops = {"truth": case.truth}
    for name, checkpoint in (("before", before), ("after", after)):
        fused = trial.network(checkpoint)(case.chip, case.chip.whole, Progress())
        crops[name] = Image(fused, case.truth.valid)
    return crops


def grounds_of(inputs: RasterPair, limit: int, progress: Progress) -> list[Ground]:
    """Cuts up to `limit` windows to train on, spread over a pair."""
    # The MS is the truth one scale down, so it stays as it was recorded.
    pair = measure(inputs, FusionOptions(align_to="coarse"), progress).pair.sources
    scenes = []
    for window in scattered_windows(pair.coarse_overlap, _WINDOW):
        progress.check()
        chip, _ = pair.chip(pair.geometry.fine_window(window, pair.fine.shape))
        if (
            min(chip.coarse.shape) >= max(_MIN_SIDE, 6 * pair.geometry.ratio)
            and chip.trusted.mean() > 0.5
        ):
            scenes.append(Ground.of(chip))
        if len(scenes) == limit:
            break
    if not scenes:
        raise inputs.coarse.refusal(
            f"has too little valid ground to train on; use a pair of at least {_MIN_SIDE} x "
            f"{_MIN_SIDE} MS pixels"
        )
    return scenes


def _strip(scene: Ground, *, held_out: bool) -> Ground:
    height, width = scene.ms.shape
    edge = height - max(math.ceil(4 * scene.ratio), round(height * _HELD_OUT_SHARE))
    edge = max(edge, height // 2)
    window = Window.between(edge, 0, height, width) if held_out else Window(0, 0, edge, width)
    return replace(scene, pan=scene.pan and scene.pan.read(window), ms=scene.ms.read(window))


def _held_out(scenes: Sequence[Ground]) -> Trial | None:
    return Trial.of(
        [_strip(scene, held_out=True).plain_case(FORMS["cubic"]) for scene in scenes[:8]]
    )


def _run(
    trainer: Trainer,
    trials: Sequence[Trial],
    steps: int,
    seconds: float,
    state: Path | None,
    progress: Progress,
) -> tuple[Checkpoint, TrainingResult]:
    result, best, began = TrainingResult(), trainer.checkpoint(), time.monotonic()

    def take_stock() -> None:
        nonlocal best
        current = trainer.checkpoint()
        if trials:
            score = float(np.mean([trial.judge(current, Progress()).network for trial in trials]))
            progress.log(f"Step {trainer.step}: ERGAS {score:.4f} on held-out ground.")
            result.scores[trainer.step] = score
        if not trials or result.scores[trainer.step] <= np.nanmin(list(result.scores.values())):
            best, result.kept_step = current, trainer.step
        if state:
            trainer.save_state(state)

    checks = -1
    with suppress(CancelledError):
        while (share := max(trainer.step / steps, (time.monotonic() - began) / seconds)) < 1:
            if int(share * _CHECKS) > checks:
                checks = int(share * _CHECKS)
                take_stock()
            progress.advance(share)
            result.losses.append(float(trainer.advance(share)))
    result.cancelled = progress.cancelled()
    take_stock()
    return best, result
