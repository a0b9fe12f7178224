"""What a network gains on its linear estimate, on a sensor that its training left out.

Without arguments, the bundled networks are scored on WorldView, which none of them has seen. With
them, a file from `scripts.train --without WORD` is scored on the training pairs that it left out.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bandfusion.algorithms.core.delivery import FORMS
from bandfusion.algorithms.methods.network import MODELS
from bandfusion.algorithms.methods.network import checkpoint as checkpoints
from bandfusion.algorithms.methods.network.checkpoint import Checkpoint
from bandfusion.algorithms.methods.network.scoring import Trial
from bandfusion.algorithms.pipeline.opening import open_pan_and_ms
from bandfusion.algorithms.workflows import FusionOptions, Progress, pairs_in
from bandfusion.algorithms.workflows.learning import grounds_of
from scripts.checkout import data_folder

from . import scenes

QUIET = Progress().muted()
Pairs = Mapping[str, tuple[Path, Sequence[Path]]]


def worldview(data: Path) -> Pairs:
    cdif = data / "pan/test_reduced/worldview3_cdif"
    delivered = scenes.delivered(data)
    return {
        "worldview3_cdif": (cdif / "pan.tif", [cdif / "reference.tif"]),
        **{name: delivered[name] for name in ("worldview3_float", "spacenet6_rotterdam")},
    }


def rows(models: Mapping[str, Checkpoint], pairs: Pairs) -> Iterator[list[object]]:
    """The percentage of the estimator's ERGAS that the network removes, unguarded, at ratio 4."""
    yield ["Pair", "Network", *FORMS, "Mean"]
    for name, (pan, ms) in pairs.items():
        (ground,) = grounds_of(open_pan_and_ms(pan, list(ms), FusionOptions(), QUIET), 1, QUIET)
        ground = replace(ground, ratio=4.0)
        trials = [Trial.of([ground.plain_case(form)]) for form in FORMS.values()]
        for model, checkpoint in models.items():
            verdicts = [trial.judge(checkpoint, QUIET) for trial in trials if trial]
            gains = [100 * (1 - verdict.network / verdict.linear) for verdict in verdicts]
            yield [name, model, *(f"{gain:.1f}" for gain in (*gains, np.mean(gains)))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_file", nargs="?", type=Path)
    parser.add_argument("--without", nargs="+", default=[], help="such as quickbird, or pleiades")
    arguments = parser.parse_args()
    data = data_folder()
    if not arguments.model_file:
        scenes.print_table(rows({m: checkpoints.bundled(m) for m in MODELS}, worldview(data)))
        return
    pairs = {
        pan.parent.name: (pan, [ms])
        for pan, ms in pairs_in(data / "pan/train")
        if any(word in pan.parent.name for word in arguments.without)
    }
    scenes.print_table(
        rows({arguments.model_file.stem: checkpoints.load(arguments.model_file)}, pairs)
    )


if __name__ == "__main__":
    main()
