"""Lending a result to worker processes.

A worker gets the plan and the fits, and asks this process for the inputs' pixels. So a file is
still decoded or downloaded once, and any source works, such as one in memory or behind a login.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import fields, replace
from functools import partial
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from ..core.completion import are_specks_gaps, with_specks_as_gaps
from ..core.grid import Shape, Window
from ..core.plain import decoded, encoded
from ..core.processes import is_worth_processes
from ..core.progress import Progress, reading
from ..core.worker import Ask, Assignment
from ..files.masking import Mask
from ..files.reader import Raster
from ..methods.base import Method
from ..methods.registry import METHODS
from .fit import Fit
from .grouping import Group
from .plan import Plan, Step
from .raster_pair import RasterPair
from .result import Result
from .summary import work


def _pays(result: Result, workers: int) -> bool:
    """Tells whether the job is long, and processes can do it without repeating too much.

    A fitted method may say in `fewest_processes` how many make up for that.
    """
    methods = [step.method for step in result.plan.steps]
    seconds = work(methods, result.outline.area.area, len(result.plan.written))
    return (
        is_worth_processes(seconds, workers)
        and all(method.in_tiles for method in methods)
        and all(workers >= getattr(step.method, "fewest_processes", 0) for step in result.steps)
    )


def lent(
    result: Result, workers: int, make: Callable[[Result, Progress], Any], progress: Progress
) -> Assignment | None:
    """Gives work for which each worker can `make` a function from its own copy of the result.

    It gives None if threads should do the work, or if a fit is not plain numbers.
    """
    if not _pays(result, workers):
        return None
    arrays: list[np.ndarray] = []
    try:
        # The copies leave the fits' caches behind.
        fits = decoded(encoded([step.fit for step in result.steps], arrays), arrays)
    except TypeError:
        return None
    readers: list[Callable[[Window], object]] = []

    def held_back(value: object) -> object:
        if isinstance(value, Method):
            return _Loan(partial(_method, value.name))
        if isinstance(value, Mask):
            readers.append(value.inside)
            return _Loan(partial(_mask, len(readers) - 1, value.window))
        if isinstance(value, Raster):
            readers.append(value.source.read)
            source = _Loan(partial(_source, len(readers) - 1, value.shape, value.source.band_count))
            return replace(value, source=cast(Any, source))
        return value

    def answer(question: tuple[int, Window, bool]) -> object:
        number, window, specks = question
        with reading(progress), with_specks_as_gaps() if specks else nullcontext():
            return readers[number](window)

    plan = _mapped(result.plan, held_back, {})
    return Assignment(partial(_setup, plan, fits, make), answer)


def _setup(plan: Plan, fits: list[Fit], make: Any, ask: Ask, progress: Progress) -> Any:
    plan = _mapped(plan, lambda one: one.redeem(ask) if isinstance(one, _Loan) else one, {})
    return make(Result.of(plan, lambda number, _: fits[number]), progress)


class _Loan:
    """Stands for what cannot be sent. In a worker, `redeem` makes the stand-in that asks for it."""

    def __init__(self, redeem: Callable[[Ask], object]) -> None:
        self.redeem = redeem


def _method(name: str, _ask: Ask) -> Method:
    return METHODS[name]


def _mask(number: int, window: Window, ask: Ask) -> object:
    return SimpleNamespace(window=window, inside=lambda part: ask((number, part, False)))


def _source(number: int, shape: Shape, band_count: int, ask: Ask) -> object:
    def read(window: Window) -> Any:
        return ask((number, window, are_specks_gaps()))

    return SimpleNamespace(shape=shape, band_count=band_count, read=read)


def _mapped(value: Any, change: Callable[[Any], Any], done: dict[int, Any]) -> Any:
    """Applies `change` all through a plan. What was one object stays one."""
    if id(value) not in done:
        new = change(value)
        if type(new) in (list, tuple):
            new = type(new)(_mapped(item, change, done) for item in new)
        elif isinstance(new, (Plan, Step, RasterPair, Group, Raster)):
            names = [field.name for field in fields(new)]
            new = replace(new, **{n: _mapped(getattr(new, n), change, done) for n in names})
        done[id(value)] = value, new
    return done[id(value)][1]
