"""How long a user waits for a preview, and after pressing Cancel."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.grid import Window
from bandfusion.algorithms.core.settings import NO_TABLES
from bandfusion.algorithms.methods.cnbtd.settings import PAPER_CNBTD
from bandfusion.algorithms.methods.registry import METHODS
from bandfusion.algorithms.pipeline.previewing import Previews
from bandfusion.algorithms.workflows import FusionOptions, Progress
from bandfusion.algorithms.workflows.sharpening import sharpening_request

from . import large

_QUIET = Progress().muted()
_HIGH = {"terms": 25, "rank": 30}


def _previewed(
    previews: Previews, files: Sequence[Path], method: str, **settings: object
) -> tuple[float, float]:
    """The seconds that a check and its preview take, and those that it foretells for a run."""
    request = sharpening_request(*files, method, settings, FusionOptions(), NO_TABLES)
    began = time.perf_counter()
    checked = previews.check(request, None, _QUIET)
    shown = previews.preview(checked, None, 160 if method == "cnbtd" else 256, _QUIET)
    return time.perf_counter() - began, shown.seconds(checked.summary)


def preview(folder: Path) -> Iterator[list[object]]:
    """Each row is a change from the one before, as in a dialog."""
    pair = large.pan_and_ms(folder, 4096)[::-1]
    cubes = large.cube_pair(folder, 1600)
    previews = Previews()
    yield ["Preview", "Seconds"]
    for title, files, method, settings in (
        ("dccnp, 4096 x 4096: the first", pair, "dccnp", {}),
        ("another method", pair, "fast", {}),
        ("cnbtd, 1600 x 1600 x 162: the first", cubes, "cnbtd", {}),
        ("another place or other bands", cubes, "cnbtd", {}),
        ("R = 5", cubes, "cnbtd", {"terms": 5}),
        ("lambda = 0.01", cubes, "cnbtd", {"smoothness": 0.01}),
        ("R = 25, L = 30", cubes, "cnbtd", _HIGH),
        ("as published", cubes, "cnbtd", vars(PAPER_CNBTD)),
        ("as published, R = 25, L = 30", cubes, "cnbtd", {**vars(PAPER_CNBTD), **_HIGH}),
    ):
        yield [title, _previewed(previews, files, method, **settings)[0]]


def estimates(folder: Path) -> Iterator[list[object]]:
    """The time that a dialog foretells, against the run's."""
    yield ["Run", "Side", "Foretold, seconds", "Taken", "Foretold over taken"]
    high = "R = 25, L = 30"
    for title, side, method, settings in (
        ("linear, 4 bands", 6144, "linear", {}),
        ("fast, 4 bands", 4096, "fast", {}),
        ("regression, 162 bands", 1024, "regression", {}),
        ("cnbtd", 1024, "cnbtd", {}),
        (f"cnbtd, {high}", 768, "cnbtd", _HIGH),
        (f"as published, {high}", 256, "cnbtd", {**vars(PAPER_CNBTD), **_HIGH}),
    ):
        is_cube = METHODS[method].spectral
        coarse, fine = (
            large.cube_pair(folder, side) if is_cube else large.pan_and_ms(folder, side)[::-1]
        )
        foretold = _previewed(Previews(), (coarse, fine), method, **settings)[1]
        began = time.perf_counter()
        workflows.sharpen(coarse, folder / "out.tif", guide=fine, method=method, **settings)
        taken = time.perf_counter() - began
        yield [title, side, foretold, taken, foretold / taken]


def _longest_wait(run: Callable[..., object]) -> float:
    """A cancel takes effect at a check, so the longest time between two checks bounds the wait.

    The time that a run then takes to wind down is added, from one real cancel halfway.
    """
    checks = [time.perf_counter()]
    run(progress=Progress(cancelled=lambda: bool(checks.append(time.perf_counter()))))
    gaps = np.diff(sorted([*checks, time.perf_counter()]))
    deadline = time.perf_counter() + gaps.sum() / 2
    try:
        run(progress=Progress(cancelled=lambda: time.perf_counter() > deadline))
    except workflows.CancelledError:
        return float(gaps.max() + time.perf_counter() - deadline)
    raise RuntimeError("the run ignored the cancel")


def cancel(folder: Path) -> Iterator[list[object]]:
    pair, cubes = large.pan_and_ms(folder, 4096), large.hsi_and_msi(folder, 316)
    first, second = folder / "a.tif", folder / "b.tif"
    workflows.pansharpen(*pair, first, method="gsa")
    corner = FusionOptions(extent=Window(0, 0, 2048, 2048))
    cog = FusionOptions(cloud_optimized=True)
    yield ["Cancel", "Longest wait, seconds"]
    for run in (
        partial(workflows.dccnp, *pair, folder / "d.tif", options=corner),
        partial(workflows.pansharpen, *pair, second, options=cog),
        partial(workflows.quality, first, second, 4),
        partial(workflows.qnr, first, *reversed(pair)),
        partial(workflows.compare, *reversed(pair)),
        partial(workflows.cnbtd, *cubes, folder / "c.tif"),
    ):
        yield [run.func.__name__, _longest_wait(run)]
