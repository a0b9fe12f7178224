"""Whether `UNCERTAINTY` tells the truth, on places that its calibration has not seen."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import stats

from bandfusion.algorithms.core.progress import Progress
from bandfusion.algorithms.estimation.sampling import local_energy
from bandfusion.algorithms.workflows import FusionError, FusionOptions
from scripts.checkout import data_folder

from ..thermal import thermal_cases
from .cases import Case, draw, read
from .judging import CASES
from .native import left_out_case
from .yardsticks import cubic

NINETY = 1.645  # standard errors to each side, for an interval that holds 90%
_LOCAL = 1.5  # sigma, pixels, of the mean that gives the local error


def is_held_out(case: Case) -> bool:
    """Half of the places are, with all their files and cases."""
    place = re.sub(r"(_\d+)+$", "", case.about.partition(",")[0])
    return bool(zlib.crc32(place.encode()) % 2)


def left_out_cases() -> Iterator[Case]:
    for scene in sorted((data_folder() / "sentinel2/train").iterdir()):
        for band in range(4):
            yield replace(left_out_case(scene, band), about=scene.name)


def local_error(error: np.ndarray) -> np.ndarray:
    return local_energy(error, _LOCAL)


def scores(case: Case, folder: Path, **options: object) -> tuple[float, float, float]:
    """The 90% interval's coverage, the bands' mean rank correlation with the local error, and the
    true error over enlargement's as a multiple of the one that the run expects."""
    lines: list[str] = []
    path = folder / "uncertainty.tif"
    progress = replace(Progress().muted(), log=lines.append)
    fused = case.sharpened(folder, progress, options=FusionOptions(uncertainty=path, **options))
    stated, truth = read(path), case.nearer_truth(fused)
    known = np.isfinite(fused).all(axis=0)
    error = np.nan_to_num(fused - truth)
    bands = np.unique(np.linspace(0, len(fused) - 1, 8).astype(int))
    ranks = [stats.spearmanr(stated[b, known], local_error(error[b])[known])[0] for b in bands]
    squares = [np.square(x[:, known]).mean(axis=1) for x in (error, cubic(case.chip) - truth)]
    gain = re.search(r"about (\d+)% less error", "\n".join(lines))
    expected = 1 - int(gain[1]) / 100 if gain else np.nan
    return (
        float((np.abs(error) <= NINETY * stated)[:, known].mean()),
        float(np.mean(ranks)),
        float(np.sqrt(np.divide(*squares)).mean() / expected),
    )


def _row(name: str, cases: Iterable[Case], folder: Path, **options: object) -> list[object]:
    found = []
    for case in cases:
        try:
            found.append(scores(case, folder, **options))
        except FusionError:  # the population's own table counts these
            continue
    cover, ranks, gains = np.transpose(found)
    return [
        name,
        len(found),
        f"{np.median(cover):.1%}",
        f"{((cover >= 0.75) & (cover <= 0.99)).mean():.0%}",
        f"{np.median(ranks):.2f}",
        "{:.2f} ({:.2f} to {:.2f})".format(*np.nanquantile(gains, (0.5, 0.1, 0.9))),
    ]


def error_bars(folder: Path) -> Iterator[list[object]]:
    yield [
        "Held-out places",
        "Cases",
        "Median coverage",
        "Cases at 75 to 99%",
        "Median rank correlation",
        "True over expected error (middle 80%)",
    ]
    yield _row("Population", filter(is_held_out, map(draw, range(CASES))), folder)
    yield _row("Left-out band", filter(is_held_out, left_out_cases()), folder)
    yield _row("Thermal", thermal_cases(), folder, align_to="coarse")
