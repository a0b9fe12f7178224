"""Trains the Sentinel-2 network. Run it again to resume."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from bandfusion.algorithms.core.grid import Geometry, Window
from bandfusion.algorithms.core.pair import Pair
from bandfusion.algorithms.methods.network.architecture import plain
from bandfusion.algorithms.methods.network.checkpoint import load
from bandfusion.algorithms.methods.network.training.examples import Example
from bandfusion.algorithms.methods.network.training.recipes import Recipe
from bandfusion.algorithms.methods.network.training.trainer import untrained
from bandfusion.algorithms.methods.sentinel2.bands import BANDS, RATIO
from bandfusion.algorithms.methods.sentinel2.channels import CONDITIONS, INPUTS, TASK
from bandfusion.algorithms.methods.sentinel2.examples import Sentinel2Examples
from bandfusion.algorithms.pipeline.opening import open_layers
from bandfusion.algorithms.workflows import Progress
from benchmarks.population import grounds

from .lessons import Taught
from .schedule import train_into

_shape = partial(plain, "sentinel2", INPUTS, outputs=len(BANDS), conditions=CONDITIONS)
_recipe = partial(Recipe, patch=40, rate=3e-3, weight_decay=0.03, offsets=False, pool=2000)
MODELS = {
    # For a GPU, with 15 cores that make examples.
    "teacher": (_shape([(32, 3), (20, 3)]), _recipe(40_000, 64, patches_per_example=200)),
    # For one core, with a teacher.
    "sentinel2": (
        _shape([(48, 1), (24, 3), (24, 3)], stride=2),
        _recipe(80_000, 32, patches_per_example=300),
    ),
}
PAINTERS = (grounds.water, grounds.snow, grounds.desert, grounds.cloud)


def scene_in(folder: Path) -> Pair:
    """Both files, in memory."""
    sources = (
        open_layers(folder / name, "input", Progress()).source for name in ("b10.tif", "b20.tif")
    )
    fine, coarse = (source.read(Window.whole(source.shape)) for source in sources)
    return Pair(fine, coarse, Geometry((RATIO, RATIO)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds b10.tif and b20.tif in each subfolder")
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("output", type=Path)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--teacher", type=Path, help="a model file whose results to learn from")
    parser.add_argument("--without", nargs="+", default=[], help="words in scenes to hold out")
    arguments = parser.parse_args()
    scenes = [
        scene_in(folder)
        for folder in sorted(arguments.folder.iterdir())
        if not any(word in folder.name for word in arguments.without)
    ]
    shape, recipe = MODELS[arguments.model]
    recipe = replace(recipe, steps=arguments.steps or recipe.steps)
    examples: Callable[[int], Example] = Sentinel2Examples(scenes, PAINTERS)
    if arguments.teacher:
        examples = Taught(examples, load(arguments.teacher, TASK), recipe)
    train_into(arguments.output, replace(untrained(shape, seed=0), task=TASK), examples, recipe)


if __name__ == "__main__":
    main()
