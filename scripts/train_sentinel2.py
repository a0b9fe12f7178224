"""Trains the Sentinel-2 network. Run it again to resume."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from bandfusion.algorithms.core.grid import Geometry, Window
from bandfusion.algorithms.core.pair import Pair
from bandfusion.algorithms.methods.network.architecture import plain
from bandfusion.algorithms.methods.network.checkpoint import load
from bandfusion.algorithms.methods.network.training.recipes import Recipe
from bandfusion.algorithms.methods.network.training.trainer import untrained
from bandfusion.algorithms.methods.sentinel2.bands import BANDS, RATIO
from bandfusion.algorithms.methods.sentinel2.channels import CONDITIONS, INPUTS, TASK
from bandfusion.algorithms.methods.sentinel2.examples import Sentinel2Examples
from bandfusion.algorithms.pipeline.opening import open_layers
from bandfusion.algorithms.workflows import Progress

from .schedule import train_into

ARCHITECTURE = plain("sentinel2", INPUTS, [(32, 3), (20, 3)], len(BANDS), conditions=CONDITIONS)
RECIPE = Recipe(
    steps=40_000,
    batch=64,
    patch=40,
    rate=3e-3,
    weight_decay=0.03,
    offsets=False,
    pool=2000,
    patches_per_example=200,
)
# For one core, from a network that was trained already.
FURTHER = replace(RECIPE, steps=14_000, batch=16, rate=1.5e-3, pool=1000, patches_per_example=56)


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
    parser.add_argument("output", type=Path)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--start", type=Path, help="a model file to train further")
    parser.add_argument("--without", nargs="+", default=[], help="words in scenes to hold out")
    arguments = parser.parse_args()
    scenes = [
        scene_in(folder)
        for folder in sorted(arguments.folder.iterdir())
        if not any(word in folder.name for word in arguments.without)
    ]
    start, recipe = replace(untrained(ARCHITECTURE, seed=0), task=TASK), RECIPE
    if arguments.start:
        start, recipe = load(arguments.start, TASK), FURTHER
    recipe = replace(recipe, steps=arguments.steps or recipe.steps)
    train_into(arguments.output, start, Sentinel2Examples(scenes), recipe)


if __name__ == "__main__":
    main()
