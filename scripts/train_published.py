"""Trains a network of the DCCNP paper on all four-band imagery, and then on IKONOS and QuickBird.

Run it again to resume.
"""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from bandfusion.algorithms.methods.network import forms
from bandfusion.algorithms.methods.network.checkpoint import load
from bandfusion.algorithms.methods.network.training.ground import Examples, Ground
from bandfusion.algorithms.methods.network.training.recipes import Recipe
from bandfusion.algorithms.methods.network.training.trainer import untrained

from .schedule import train_into
from .train import places_in, share_of

STEPS = 8000
PRETRAINING = Recipe(STEPS, 12, 44, 3e-3, weight_decay=0.02, pool=600, patches_per_example=48)
_FINISHING_SHARE = 0.15  # of the steps, and of the rate
_SENSORS = ("ikonos", "quickbird")


def four_band_places(data: Path) -> dict[str, list[Ground]]:
    places = places_in(data).items()
    return {name: grounds for name, grounds in places if grounds[0].ms.band_count == forms.BANDS}


def train(form: str, places: Mapping[str, list[Ground]], output: Path, steps: int = STEPS) -> None:
    shape, pretrained = forms.FORMS[form], output.with_name(f"{output.stem}_pretrained.npz")
    if not pretrained.exists():
        examples = Examples([*places.values()], [*map(share_of, places)], True, shape, seed=0)
        start = replace(untrained(shape, seed=0), task=forms.TASK)
        train_into(pretrained, start, examples, replace(PRETRAINING, steps=steps))
    own = [grounds for name, grounds in places.items() if any(word in name for word in _SENSORS)]
    rate, steps = _FINISHING_SHARE * PRETRAINING.rate, round(_FINISHING_SHARE * steps)
    examples = Examples(own, [1] * len(own), True, shape, seed=1)
    train_into(
        output, load(pretrained, forms.TASK), examples, replace(PRETRAINING, steps=steps, rate=rate)
    )
    pretrained.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds pan, sharp and sentinel2")
    parser.add_argument("form", choices=forms.FORMS)
    parser.add_argument("output", type=Path)
    parser.add_argument("--steps", type=int, default=STEPS)
    arguments = parser.parse_args()
    train(arguments.form, four_band_places(arguments.data), arguments.output, arguments.steps)


if __name__ == "__main__":
    main()
