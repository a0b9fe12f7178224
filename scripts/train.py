"""Trains a bundled network on the data folder's imagery. Run it again to resume."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from bandfusion.algorithms.core.grid import Window
from bandfusion.algorithms.core.image import scattered_windows
from bandfusion.algorithms.methods.network.architecture import ARCHITECTURES, UNFOLDED, Architecture
from bandfusion.algorithms.methods.network.checkpoint import load
from bandfusion.algorithms.methods.network.training.examples import Example
from bandfusion.algorithms.methods.network.training.ground import Examples, Ground
from bandfusion.algorithms.methods.network.training.recipes import Recipe
from bandfusion.algorithms.methods.network.training.trainer import untrained
from bandfusion.algorithms.pipeline.opening import open_layers, open_pan_and_ms
from bandfusion.algorithms.workflows import FusionOptions, Progress, pairs_in
from bandfusion.algorithms.workflows.learning import grounds_of

from .lessons import Taught, WithPopulation
from .schedule import train_into

# How often a place is drawn. Landsat and aerial imagery would otherwise outnumber the rest.
SHARES = {
    "pan/train/landsat": 0.5,
    "pan/train/": 1.0,
    "pan/train_landsat/": 0.15,
    "sharp/": 0.5,
    "sentinel2/": 0.15,
}
WINDOW = 320
QUIET = Progress().muted()
SHAPES = {**ARCHITECTURES, "teacher": UNFOLDED}
RECIPES = {
    # For a GPU, with 15 cores that make examples.
    "teacher": Recipe(50_000, 64, 64, 3e-3, weight_decay=0.08, pool=1000, patches_per_example=48),
    "fast": Recipe(51_946, 64, 60, 4e-3, weight_decay=0.02, pool=1000, patches_per_example=240),
    # For one core, with a teacher.
    "dccnp": Recipe(72_000, 16, 64, 2e-3, weight_decay=0.04, pool=1000, patches_per_example=128),
}
# For one core, from a network that was trained already.
FURTHER = Recipe(20_000, 16, 60, 8e-4, weight_decay=0.02, pool=800, patches_per_example=96)


def places_in(data: Path) -> dict[str, list[Ground]]:
    """The windows of each pair, and of each place that has only images without a PAN."""
    places: dict[str, list[Ground]] = {}
    for folder in ("pan/train", "pan/train_landsat"):
        for pan, ms in pairs_in(data / folder):
            inputs = open_pan_and_ms(pan, ms, FusionOptions(), QUIET)
            places[f"{folder}/{pan.parent.name}"] = grounds_of(inputs, 4, QUIET)
    named = {
        path: "sharp/" + re.sub(r"(_\d+)+$", "", path.stem) for path in data.glob("sharp/*.tif")
    }
    for path in data.glob("sentinel2/train/*/b10.tif"):
        named[path] = f"sentinel2/{path.parent.name}"
    for path, place in sorted(named.items()):
        source = open_layers(path, "image", QUIET).source
        windows = scattered_windows(Window.whole(source.shape), WINDOW)
        places.setdefault(place, []).extend(Ground(None, source.read(w)) for w in windows)
    return places


def share_of(place: str) -> float:
    return next(share for start, share in SHARES.items() if place.startswith(start))


def examples_in(data: Path, shape: Architecture, without: Sequence[str]) -> Examples:
    """From all places but those whose name holds a word of `without`."""
    places = {
        name: grounds
        for name, grounds in places_in(data).items()
        if not any(word in name for word in without)
    }
    shares = [*map(share_of, places)]
    return Examples(list(places.values()), shares, any_sensor=True, shape=shape, seed=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds pan, sharp and sentinel2")
    parser.add_argument("model", choices=RECIPES)
    parser.add_argument("output", type=Path)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--without", nargs="+", default=[], help="words in places to hold out")
    parser.add_argument("--start", type=Path, help="a model file to train further")
    parser.add_argument("--teacher", type=Path, help="a model file whose results to learn from")
    arguments = parser.parse_args()
    shape = SHAPES[arguments.model]
    start = load(arguments.start) if arguments.start else untrained(shape, seed=0)
    recipe = FURTHER if arguments.start else RECIPES[arguments.model]
    recipe = replace(recipe, steps=arguments.steps or recipe.steps)
    mixes = start.architecture.outputs
    examples: Callable[[int], Example] = examples_in(
        arguments.data, start.architecture, arguments.without
    )
    if not arguments.without:  # the population is drawn from all places
        examples = WithPopulation(examples, mixes, recipe.patch)
    if arguments.teacher:
        examples = Taught(examples, load(arguments.teacher), recipe)
    train_into(arguments.output, start, examples, recipe)


if __name__ == "__main__":
    main()
