"""Scoring methods, and other people's results, over a test set."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from ..core.dependencies import require
from ..core.errors import FusionError
from ..core.grid import Geometry, Window
from ..core.image import Image
from ..core.progress import DEFAULT_PROGRESS, Progress
from ..core.resample import Resampler
from ..core.settings import DEFAULT_OPTIONS, FusionOptions, PathLike
from ..files.scene_sets import (
    Item,
    ScoredScene,
    path_of,
    read_as,
    read_whole,
    results_in,
    scenes_in,
)
from ..files.staging import Staging
from ..files.tables import write_table
from ..methods.registry import METHODS, listed_methods
from ..report.benchmark import add_scene, benchmark_page, latex_table
from .arrays import qnr_of_arrays, quality_of_arrays, sharpen_array

_PLAIN = "cubic"
_TRUTH = ""  # a name that no method has
_CROP = 160  # pixels a side of the pictures
_PICTURED = 3  # scenes
_OTHER_UNITS = 2  # a result whose level is so many times off is no poor result, but scaled


@dataclass(frozen=True)
class Benchmark:
    """The indices of each method, best first, with a value for each of the `scenes`."""

    scenes: list[str]
    scores: dict[str, dict[str, list[float]]]

    @property
    def best(self) -> str:
        """The method with the lowest mean ERGAS or, without references, the highest HQNR."""
        return next(iter(self.scores))

    @property
    def means(self) -> dict[str, dict[str, float]]:
        return {
            method: {index: float(np.mean(values)) for index, values in row.items()}
            for method, row in self.scores.items()
        }

    @property
    def deviations(self) -> dict[str, dict[str, float]]:
        """The scenes' sample standard deviations, or 0 for a single scene."""
        lost = min(len(self.scenes) - 1, 1)
        return {
            method: {index: float(np.std(values, ddof=lost)) for index, values in row.items()}
            for method, row in self.scores.items()
        }

    def rows(self) -> list[list[object]]:
        """Lays the means and deviations out as one table, with its headings."""
        means, deviations = self.means, self.deviations
        indices = list(means[self.best])
        return [
            ["method", *(f"{index} {part}" for index in indices for part in ("mean", "deviation"))],
            *(
                [
                    method,
                    *(part[method][index] for index in indices for part in (means, deviations)),
                ]
                for method in means
            ),
        ]


def benchmark(
    test_set: PathLike,
    *,
    methods: str | Sequence[str] | None = None,
    results: PathLike | None = None,
    table: PathLike | None = None,
    latex: PathLike | None = None,
    report: PathLike | None = None,
    options: FusionOptions = DEFAULT_OPTIONS,
    progress: Progress = DEFAULT_PROGRESS,
) -> Benchmark:
    """Runs methods over a test set, and scores other people's results beside them.

    Args:
        test_set: A folder of scenes, or an HDF5, MATLAB or NumPy file.
        methods: Names, as a list or with commas between. By default, `auto` and `cubic`.
        results: A folder with a subfolder or a file for each further method.
        table: A CSV file to write, with each index's mean and deviation.
        latex: The same as a LaTeX table.
        report: An HTML file to write, with crops and error maps.
        options: What all fusion tools share.
        progress: The callbacks for progress, log lines, warnings and cancelling.

    Example:
        >>> found = benchmark("scenes", methods="linear, cubic", latex="table.tex")
        >>> found.scenes, found.best
        (['farm'], 'linear')
    """
    progress, warnings = progress.recording()
    names = listed_methods(methods, ["auto", _PLAIN, *METHODS]) or ["auto", _PLAIN]
    if report:
        require("matplotlib")
    scenes = scenes_in(Path(test_set))
    theirs = results_in(Path(results), scenes) if results else {}
    theirs = {f"{name} (given)" if name in names else name: one for name, one in theirs.items()}
    items = chain(*((x.coarse, x.guide, x.reference) for x in scenes), *theirs.values())
    with Staging(sorted({path_of(item) for item in items if item}), progress) as staging:
        table_path, latex_path = staging.optional(table, "table"), staging.optional(latex, "latex")
        report_path = staging.optional(report, "report")
        scores: dict[str, dict[str, list[float]]] = {name: {} for name in (*names, *theirs)}
        crops: dict[str, dict[str, Image]] = {}
        for number, scene in enumerate(scenes):
            progress.advance(number / len(scenes))
            given = {name: one[number] for name, one in theirs.items()}
            for name, image, found in _scored(scene, names, given, options, progress):
                for index, value in found.items():
                    scores[name].setdefault(index, []).append(value)
                if report_path and number < _PICTURED:
                    crops.setdefault(scene.name, {})[name] = _middle(image)
        ranked = dict(sorted(scores.items(), key=lambda item: _badness(item[1])))
        outcome = Benchmark([scene.name for scene in scenes], ranked)
        progress.log(f"Over {len(scenes)} scene(s), from the best: {', '.join(ranked)}.")
        if table_path:
            write_table(table_path, outcome.rows())
        if latex_path:
            latex_path.write_text(latex_table(outcome.means, outcome.deviations), encoding="utf-8")
        if report_path:
            facts = {"Test set": Path(test_set).name, "Scenes": str(len(scenes))}
            page = benchmark_page(facts, outcome.means, outcome.deviations)
            for name, images in crops.items():
                add_scene(page, name, images.get(_TRUTH), {one: images[one] for one in ranked})
            page.warnings(warnings)
            page.save(report_path)
    return outcome


def _badness(indices: Mapping[str, list[float]]) -> float:
    return float(np.mean(indices["ERGAS"]) if "ERGAS" in indices else -np.mean(indices["HQNR"]))


def _scored(
    scene: ScoredScene,
    methods: Sequence[str],
    given: Mapping[str, Item],
    options: FusionOptions,
    progress: Progress,
) -> Iterator[tuple[str, np.ndarray, dict[str, float]]]:
    """Yields each result with its indices, after the truth, which has none."""
    inputs = scene.inputs()
    coarse, guide = (read_whole(one) if isinstance(one, Path) else one for one in inputs)
    shape, ratio = (len(coarse), *guide.shape[1:]), guide.shape[1] / coarse.shape[1]
    truth = None if scene.reference is None else read_as(scene.reference, shape, "test_set")
    if truth is not None:
        yield _TRUTH, truth, {}
    for name in (*methods, *given):
        about = f"{name} on the scene '{scene.name}'"
        quiet = replace(progress.muted(), warn=partial(_warn, progress, about))
        try:
            if name in given:
                fused = read_as(given[name], shape, "results")
                _require_same_units(fused, coarse)
            elif name == _PLAIN:
                fused = _enlarged(coarse, guide)
            else:
                fused = sharpen_array(*inputs, method=name, options=options, progress=quiet)
            if truth is None:
                found = qnr_of_arrays(fused, coarse, guide, progress=quiet, sensor=options.sensor)
            else:
                found = quality_of_arrays(truth, fused, ratio, progress=quiet).overall
        except FusionError as error:
            parameter = "results" if name in given else "methods"
            raise FusionError(f"{about}: {error}", parameter) from error
        yield name, fused, found


def _warn(progress: Progress, about: str, line: str) -> None:
    progress.warn(f"{about}: {line}")


def _enlarged(coarse: np.ndarray, guide: np.ndarray) -> np.ndarray:
    (rows, cols), image = np.divide(guide.shape[1:], coarse.shape[1:]), Image.of(coarse)
    resampler = Resampler(Geometry((rows, cols)), guide.shape[1:], image.shape)
    valid = resampler.nearest(image.valid, Window.whole(guide.shape[1:]))
    return np.where(valid, resampler.cubic(image.filled()), np.float32("nan"))


def _require_same_units(fused: np.ndarray, coarse: np.ndarray) -> None:
    level, wanted = (float(np.abs(np.nan_to_num(one)).mean()) for one in (fused, coarse))
    if not wanted / _OTHER_UNITS <= level <= wanted * _OTHER_UNITS:
        raise FusionError(
            f"its mean is {level:.4g}, where the coarse image has {wanted:.4g}; save it in the "
            "test set's units."
        )


def _middle(bands: np.ndarray) -> Image:
    row, col = (max(side - _CROP, 0) // 2 for side in bands.shape[1:])
    return Image.of(bands[:, row : row + _CROP, col : col + _CROP])
