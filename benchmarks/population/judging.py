"""Running the population through the one-step tool, and listing its worst cases."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from matplotlib import image as images

from bandfusion.algorithms.core.machine import core_count
from bandfusion.algorithms.workflows import FusionError
from scripts.checkout import ROOT

from .cases import Case, draw
from .imagery import QUIET
from .yardsticks import cubic, textbook_glp

CASES = 500
OVER_CUBIC = 1.02  # a case fails beyond either of these
OVER_GLP = 1.25
_LISTED = 20
_PICTURES = ROOT / "build/population"
_ZOOM = 3
_PICTURE_SIDE = 112  # pixels, before the zoom


@dataclass(frozen=True)
class Outcome:
    """A case's ERGAS over each yardstick's. Both are infinite if it has a `fault`."""

    seed: int
    about: str
    over_cubic: float = np.inf
    over_glp: float = np.inf
    fault: str = ""

    @property
    def badness(self) -> float:
        """Above 1 for a case that fails."""
        return max(self.over_cubic / OVER_CUBIC, self.over_glp / OVER_GLP)

    @property
    def over_better(self) -> float:
        return max(self.over_cubic, self.over_glp)


def judge(seed: int, picture: Path | None = None) -> Outcome:
    case = draw(seed)
    with tempfile.TemporaryDirectory() as folder:
        try:
            fused = case.sharpened(Path(folder), QUIET)
        except FusionError as error:
            return Outcome(seed, case.about, fault=f"refused: {error}")
    if fused.shape != case.truth.shape or np.isnan(fused).any():
        return Outcome(seed, case.about, fault="lost data")
    results = (fused, cubic(case.chip), textbook_glp(case.chip))
    ours, *theirs = map(case.error, results)
    if picture:
        _save_picture(picture, case, results)
    return Outcome(seed, case.about, ours / theirs[0], ours / theirs[1])


def _save_picture(path: Path, case: Case, results: Sequence[np.ndarray]) -> None:
    """The guide, the truth, our result, cubic and GLP, side by side around our worst error."""
    errors = np.square(results[0] - case.truth).sum(axis=0)
    centre = [np.convolve(errors.sum(axis), np.ones(16), "same").argmax() for axis in (1, 0)]
    corner = np.minimum(centre, np.subtract(errors.shape, _PICTURE_SIDE // 2)) - _PICTURE_SIDE // 2
    rows, cols = (slice(start, start + _PICTURE_SIDE) for start in corner.clip(0))

    def shown(image: np.ndarray, like: np.ndarray) -> np.ndarray:
        bands = np.linspace(len(image) - 1, 0, 3).round().astype(int)
        low, high = np.quantile(like[bands, rows, cols], [0.01, 0.99], axis=(1, 2))
        colours = (image[bands, rows, cols].transpose(1, 2, 0) - low) / (high - low + 1e-12)
        return np.pad(colours.clip(0, 1), ((0, 0), (0, 1), (0, 0)), constant_values=1)

    guide = case.chip.fine.data
    panels = [shown(guide, guide), *(shown(one, case.truth) for one in (case.truth, *results))]
    images.imsave(path, np.hstack(panels).repeat(_ZOOM, axis=0).repeat(_ZOOM, axis=1))


def summary(outcomes: Sequence[Outcome]) -> Iterator[list[object]]:
    yield [
        "Guide",
        "Cases",
        "Refused, or lost data",
        "Over 2% worse than cubic",
        "Over 25% worse than GLP",
        "Geometric mean over the better",
        "Worst over cubic",
        "Worst over GLP",
    ]
    for guide in ("under real PAN", "under PAN", "under RGB", "under bands", ""):
        group = [one for one in outcomes if guide in one.about]
        scored = [one for one in group if not one.fault]
        yield [
            guide.removeprefix("under ") or "all",
            len(group),
            len(group) - len(scored),
            sum(one.over_cubic > OVER_CUBIC for one in scored),
            sum(one.over_glp > OVER_GLP for one in scored),
            float(np.exp(np.mean([np.log(one.over_better) for one in scored]))),
            max(one.over_cubic for one in scored),
            max(one.over_glp for one in scored),
        ]


def population(_folder: Path) -> Iterator[list[object]]:
    """The worst cases follow the summary, and their pictures go to build/population."""
    with ProcessPoolExecutor(core_count(), get_context("spawn")) as pool:
        outcomes = list(pool.map(judge, range(CASES), chunksize=10))
    yield from summary(outcomes)
    _PICTURES.mkdir(parents=True, exist_ok=True)
    for rank, one in enumerate(sorted(outcomes, key=lambda one: -one.badness)[:_LISTED], 1):
        judge(one.seed, _PICTURES / f"worst_{rank:02}.png")
        yield [f"Seed {one.seed}: {one.about}", "", one.fault, "", "", "", *_ratios(one)]


def _ratios(outcome: Outcome) -> list[object]:
    return ["", ""] if outcome.fault else [outcome.over_cubic, outcome.over_glp]
