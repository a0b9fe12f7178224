"""A resumable training run, for the scripts that make the bundled networks."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

from bandfusion.algorithms.core.machine import core_count
from bandfusion.algorithms.methods.network.checkpoint import Checkpoint
from bandfusion.algorithms.methods.network.training.examples import Example
from bandfusion.algorithms.methods.network.training.recipes import Recipe
from bandfusion.algorithms.methods.network.training.trainer import Trainer

_SAVE_EVERY = 500  # steps


def train_into(
    output: Path, start: Checkpoint, examples: Callable[[int], Example], recipe: Recipe
) -> None:
    """Writes the model file. All cores but one make examples."""
    state = output.with_suffix(".state")
    trainer = Trainer(start, examples, recipe, seed=0, workers=core_count() - 1)
    if state.exists():
        trainer.load_state(state)
    losses = []
    with closing(trainer), threadpool_limits(1):
        while trainer.step < recipe.steps:
            losses.append(trainer.advance(trainer.step / recipe.steps))
            if trainer.step % _SAVE_EVERY == 0:
                trainer.save_state(state)
                print(f"Step {trainer.step}: loss {torch.stack(losses).mean():.5f}", flush=True)
                losses.clear()
    with output.open("wb") as file:
        replace(trainer.checkpoint(), training=asdict(recipe)).save(file)
    state.unlink(missing_ok=True)
