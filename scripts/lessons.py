"""What the bundled networks learn from, besides the training tool's examples."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from bandfusion.algorithms.core.degradation import Case
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.methods.network.checkpoint import Checkpoint
from bandfusion.algorithms.methods.network.torch_network import TorchNetwork
from bandfusion.algorithms.methods.network.training.examples import MAX_SIDE, Example
from bandfusion.algorithms.methods.network.training.ground import example_of
from bandfusion.algorithms.methods.network.training.recipes import Recipe
from benchmarks.population.cases import draw

_FIRST_SEED = 1_000_000  # far beyond the cases on which results are judged
_KINDS = {"four bands": 0.4, "real pair": 0.4, "Sentinel-2": 0.2}
_POPULATION_EVERY = 4  # examples
_TEACHER_SHARES = (0.85, 0.25)  # at the start and at the end


@dataclass(frozen=True)
class WithPopulation:
    """Replaces some of the examples by cases of the population that have a PAN."""

    examples: Callable[[int], Example]
    mixes: int
    patch: int

    def __call__(self, number: int) -> Example:
        if number % _POPULATION_EVERY:
            return self.examples(number)
        case = draw(_FIRST_SEED + number, _KINDS, {"PAN": 1.0})
        if min(case.truth.shape[1:]) < self.patch:
            return self.examples(number)
        whole = example_of(Case(case.chip, Image.of(case.truth)), self.mixes)
        planes = {
            name: getattr(whole, name)[..., :MAX_SIDE, :MAX_SIDE]
            for name in ("inputs", "wanted", "weights")
        }
        return replace(whole, **planes)


@dataclass(frozen=True)
class Taught:
    """Moves the targets towards what a larger network gives, less so as the `recipe` goes on.

    Most of a target is detail that no input shows. A teacher's result lacks that noise, so a short
    run learns about as much as a long one (Hinton, Vinyals and Dean 2015, "Distilling the
    Knowledge in a Neural Network").
    """

    examples: Callable[[int], Example]
    teacher: Checkpoint
    recipe: Recipe

    def __call__(self, number: int) -> Example:
        example = self.examples(number)
        inputs, conditions = (
            torch.tensor(x[None], dtype=torch.float32) for x in (example.inputs, example.conditions)
        )
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
            taught = TorchNetwork.of(self.teacher)(inputs, conditions)[0].float().numpy()
        count = self.recipe.steps * self.recipe.batch // self.recipe.patches_per_example
        share = np.float32(np.interp(number, [0, count], _TEACHER_SHARES))
        return replace(example, wanted=example.wanted + share * (taught - example.wanted))
