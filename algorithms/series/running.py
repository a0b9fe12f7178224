"""A series from start to end: which dates are kept, which one leads, and how the rest are run."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..core.errors import CancelledError, FusionError
from ..core.grid import Window
from ..core.progress import Progress
from ..core.redaction import redacted
from ..core.settings import NO_PIXELS, PICTURE, Area, Layer
from ..files.masking import area_around
from ..files.opening import MAX_SIDE
from ..files.reader import open_raster
from ..files.staging import write_failure
from ..pipeline.picture import picture_stretch
from ..pipeline.request import Request
from .dates import Date
from .making import Job, applied, further_outputs
from .mosaic import Grid, footprint
from .record import DateResult, Record, recipe_of, record_of
from .reference import Reference
from .survey import Survey, clearest_first, survey

_SURVEYS_AT_ONCE = 8
# A small area mostly waits for its server, and fits on one core.
_SMALL_AT_ONCE, _SMALL_VALUES = 3, 16 * 1024**2
_SURVEYING = 0.05  # of the progress
_QUIET = Progress().muted()


class Series:
    """One run over the dates.

    Args:
        dates: In order.
        request: How each is sharpened. Its `input` is not used.
        folder: Where their files go.
        executor: Runs the dates, if not this process.
        progress: Hears of each date as it ends.
    """

    def __init__(
        self,
        dates: Sequence[Date],
        request: Request,
        folder: Path,
        executor: Executor | None,
        progress: Progress,
    ) -> None:
        self._dates, self._request, self._folder = dates, request, folder
        self._executor, self._progress = executor, progress
        self._limits = _limits(request)
        self._results: dict[str, DateResult] = {}
        self._kept: dict[str, Record] = {}
        self._shares: dict[str, float] = {}
        self.reference = ""

    def run(self) -> list[DateResult]:
        self._keep_what_is_made()
        due = [date for date in self._dates if date.name not in self._results]
        self._shares = dict.fromkeys((date.name for date in due), 0.0)
        if surveys := clearest_first(self._surveyed(due)):
            try:
                # Beside the outputs, since that is a folder which every worker can reach.
                scratch = tempfile.TemporaryDirectory(prefix=".bandfusion-", dir=self._folder)
            except OSError as error:
                raise write_failure(self._folder, error) from error
            with scratch:
                self._make(surveys, Path(scratch.name, "reference.tif"))
        return [self._results[date.name] for date in self._dates]

    def _output(self, date: Date) -> Path:
        return self._folder / f"{date.name}.tif"

    def _job(self, found: Survey) -> Job:
        recipe = recipe_of(self._request, found.date)
        return Job(found, self._request, self._limits, recipe, self._output(found.date))

    def _keep_what_is_made(self) -> None:
        for date in self._dates:
            self._progress.check()
            record = _attempt(date, partial(record_of, self._output(date)))
            if isinstance(record, DateResult):
                self._ended(record)
            elif (
                record
                and record.recipe == recipe_of(self._request, date)
                and self.reference in ("", record.reference)
                and all(path.exists() for path in further_outputs(self._request.options, date.name))
            ):
                self._kept[date.name], self.reference = record, record.reference
                self._results[date.name] = record.result(date, "kept", self._output(date))
        if self._kept:
            self._progress.log(f"{len(self._kept)} date(s) were made with these settings before.")

    def _surveyed(self, dates: Sequence[Date]) -> list[Survey]:
        options, surveys = self._request.options, []
        works = [(date, partial(survey, date, self._limits, options)) for date in dates]
        for count, found in enumerate(self._each(works, _SURVEYS_AT_ONCE), 1):
            if isinstance(found, DateResult):
                self._ended(found)
            else:
                surveys.append(found)
            self._progress.advance(_SURVEYING * count / len(dates))
        return surveys

    def _make(self, surveys: Sequence[Survey], guide: Path) -> None:
        reference, values = self._from_kept(guide) or self._from_clearest(surveys, guide)
        if reference is None:
            return
        self.reference = reference.name
        due = [one for one in surveys if one.date.name not in self._results]
        due.sort(key=lambda one: one.date.time)
        works = [(one.date, partial(self._job(one).run, reference)) for one in due]
        for result in self._each(works, _SMALL_AT_ONCE if values <= _SMALL_VALUES else 1):
            self._ended(result)

    def _from_kept(self, guide: Path) -> tuple[Reference, int] | None:
        """Aligns to a date that is kept, so that new dates fit those that are there."""
        aligned = [date for date in self._dates if date.name in self._kept]
        aligned = [date for date in aligned if self._kept[date.name].shift]
        aligned.sort(
            key=lambda one: (one.name != self.reference, self._kept[one.name].cloud_share or 0)
        )
        quiet, options = self._progress.muted(), self._request.options
        for date in aligned:
            record = self._kept[date.name]
            try:
                made = open_raster(
                    Layer(str(self._output(date)), within=NO_PIXELS), "output", quiet
                )
                grid = Grid(made.georeference, made.shape)
                sharpened = self._job(survey(date, self._limits, options, quiet)).fit(quiet)
                reference = Reference(record.reference, grid, guide, record.stretch)
                reference.keep(sharpened.guides, applied(record.shift, options), quiet)
            except FusionError as error:
                self._progress.log(f"{date.name} cannot be the reference again: {error}")
            else:
                return reference, grid.whole.area * len(made.bands)
        return None

    def _from_clearest(
        self, surveys: Sequence[Survey], guide: Path
    ) -> tuple[Reference | None, int]:
        """Makes the clearest date that can be made, and gives it with its number of values."""
        for found in surveys:
            outcome = _attempt(found.date, partial(self._lead, found, surveys, guide))
            if not isinstance(outcome, DateResult):
                return outcome
            self._ended(outcome)
        return None, 0

    def _lead(self, found: Survey, surveys: Sequence[Survey], guide: Path) -> tuple[Reference, int]:
        began, job, name = time.perf_counter(), self._job(found), found.date.name
        progress, warnings = self._progress_of(name).recording()
        sharpened = job.fit(progress.stage(0, 0.5))
        first, guides = sharpened.results[0], sharpened.guides
        own = Grid.holding(guides[0].georeference, [*map(footprint, guides)], self._limits)
        # A scene of some other place must not blow the grid up.
        near = [s for s in surveys if any(own.window_of(area).area for area in s.footprints)]
        others = [area for one in near if one is not found for area in one.footprints]
        grid = Grid.holding(own.georeference, [own.area, *others], self._limits)
        if not 0 < min(grid.shape) <= max(grid.shape) <= MAX_SIDE:
            raise FusionError(
                f"The series would be {grid.shape[1]:,} x {grid.shape[0]:,} pixels; give an "
                f"`extent` of 1 to {MAX_SIDE:,} pixels a side.",
                "extent",
            )
        reference = Reference(name, grid, guide)
        if self._request.options.data_type == PICTURE:
            stretch = picture_stretch(first, progress)
            reference = replace(reference, stretch=[stretch.low.tolist(), stretch.high.tolist()])
        reference.keep(guides, (0, 0), progress.muted())
        result = job.write(sharpened, reference, (0, 0), began, warnings, progress.stage(0.5, 1))
        if self._kept:
            self._progress.warn(
                f"The dates that were kept could not be read again, so the new ones are aligned to "
                f"{name}, on its grid."
            )
        self._progress.log(f"The dates are aligned to {name}, which is the clearest.")
        self._ended(result)
        return reference, grid.whole.area * len(first.plan.written)

    def _each(
        self, works: Sequence[tuple[Date, Callable[[Progress], Any]]], at_once: int
    ) -> Iterator[Any]:
        """Yields what each work gives as it ends, or else its date's failure."""
        with ExitStack() as stack:
            stopped: list[bool] = []
            executor = self._executor or stack.enter_context(
                ThreadPoolExecutor(
                    min(at_once, self._request.options.workers or at_once), "bandfusion"
                )
            )
            pending = {}
            try:
                for date, work in works:
                    progress = None if self._executor else self._progress_of(date.name, stopped)
                    pending[executor.submit(_with_progress, date, work, progress)] = date
                while pending:
                    self._progress.check()
                    for future in wait(pending, 0.1, FIRST_COMPLETED).done:
                        yield _attempt(pending.pop(future), future.result)
            finally:
                stopped.append(True)
                for future in pending:
                    future.cancel()

    def _progress_of(self, date: str, stopped: Sequence[bool] = ()) -> Progress:
        def report(share: float) -> None:
            self._shares[date] = share
            done = sum(self._shares.values()) / len(self._shares)
            self._progress.report(_SURVEYING + (1 - _SURVEYING) * done)

        def cancelled() -> bool:
            return bool(stopped) or self._progress.cancelled()

        return replace(self._progress.muted(), report=report, cancelled=cancelled)

    def _ended(self, result: DateResult) -> None:
        self._results[result.date] = result
        if result.status == "done":
            self._progress.log(f"{result.date}: done in {result.seconds:.1f} s.")
        for line in result.warnings:
            self._progress.warn(f"{result.date}{' failed' * (result.status == 'failed')}: {line}")
        if result.date in self._shares:
            self._progress_of(result.date).advance(1)


def _limits(request: Request) -> list[Area]:
    extent, mask = request.options.extent, request.options.mask
    if isinstance(extent, Window):
        raise FusionError(
            "`extent` cannot be a window of pixels, as each date has its own; give coordinates.",
            "extent",
        )
    limits = [extent if isinstance(extent, Area) else Area(extent)] if extent else []
    return [area_around(mask), *limits] if mask else limits


def _with_progress(date: Date, work: Callable[[Progress], Any], progress: Progress | None) -> Any:
    """Runs in a worker. Errors come back as text, which any executor can carry."""
    return _attempt(date, partial(work, progress or _QUIET))


def _attempt(date: Date, work: Callable[[], Any]) -> Any:
    began = time.perf_counter()
    try:
        return work()
    except CancelledError:
        raise
    except Exception as error:  # whatever it is, the other dates must go on
        kind = "" if isinstance(error, FusionError) else f"{type(error).__name__}: "
        seconds = time.perf_counter() - began
        warnings = [redacted(f"{kind}{error}")]
        return DateResult(date.name, date.time, "failed", warnings=warnings, seconds=seconds)
