"""What a dialog shows before a run: a small piece of the result, and how long it all would take."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..core.grid import Window
from ..core.image import Image, per_band
from ..core.machine import release_freed_memory
from ..core.progress import Progress
from ..core.settings import NO_PIXELS, WRITING, PathLike, is_live
from ..core.sources import sampled_pixels
from ..core.tiling import on_one_core
from ..files.bands import RGB_BANDS, Band
from ..files.finished import metadata_of
from ..files.naming import quality_names
from ..files.reader import open_raster
from ..files.staging import Staging
from ..report.display import Stretch, composites
from .expectation import expectation
from .fit import Fit, FittedStep
from .fitting import MeasuredStep, fit, fit_step, measure_step
from .output import fused_output, uncertainty_output
from .picture import stretch_of
from .plan import Plan, Step
from .planning import Opened, open_request, plan
from .preview_cache import Cache
from .raster_pair import RasterPair
from .request import Request
from .result import Result
from .summary import Summary, summarise, work
from .surroundings import are_remote, headers, surroundings, within

_WHITE_ERROR = 0.1
_WARM_UP = 0.1  # seconds; a quicker tile is timed again, as it mostly built its filters

_States = dict[PathLike, tuple[int, int]]  # each file's time and size


@dataclass(frozen=True)
class Checked:
    """A fusion that could run. If it `is_remote`, its plan has seen only the layers' headers."""

    plan: Plan
    summary: Summary
    warnings: Sequence[str]
    is_remote: bool = False


@dataclass(frozen=True)
class Preview:
    """The coarse image and the result on `window` of the fine grid.

    `errors` are the result's standard errors, if its methods have them, and `expectation` says how
    good it should be. `composites` are the bands to show, and `step` is the main one. `fitting` is
    the seconds that a run's fit takes, and `threads` how many tiles it fuses at once. `pace` is the
    seconds that this window took, for each that the benchmarks would predict.
    """

    window: Window
    before: Image
    after: Image
    errors: Image | None
    expectation: str
    bands: Sequence[Band]
    composites: Mapping[str, Sequence[int]]
    step: FittedStep
    warnings: Sequence[str]
    fitting: float
    threads: int
    pace: float

    def seconds(self, summary: Summary, method: str = "") -> float:
        """Predicts how long a run takes here; by default, with the previewed methods."""
        fusing = summary.work[method] if method else summary.own_work
        return self.fitting + (self.pace * fusing + summary.writing) / self.threads

    @property
    def facts(self) -> dict[str, str]:
        """What was measured of the pair."""
        return dict(self.step.fit.facts)

    @property
    def shown(self) -> Sequence[int]:
        return next(iter(self.composites.values()))

    def pictures(self, shown: Sequence[int] | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Renders the window before and after fusion as RGBA bytes, under one stretch."""
        stretch = Stretch.of(self.after, shown or self.shown)
        return stretch.rgba(self.before), stretch.rgba(self.after)

    def error_picture(self, shown: Sequence[int] | None = None) -> np.ndarray | None:
        """Renders the shown bands' standard errors: white is a tenth of their stretch or more."""
        if self.errors is None:
            return None
        stretch = Stretch.of(self.after, shown or self.shown)
        shares = self.errors.data[list(stretch.bands)] / per_band(stretch.high - stretch.low)
        grey = replace(self.errors, data=shares.mean(axis=0, keepdims=True))
        return Stretch([0] * 3, np.zeros(3), np.full(3, _WHITE_ERROR)).rgba(grey)

    def spectra(self, row: int, col: int) -> list[list[tuple[float, float]]]:
        """Gives a pixel's (wavelength or number, value) points, after and before; none at a gap."""
        known = all(band.wavelength for band in self.bands)
        return [
            [
                ((known and band.wavelength) or index + 1, float(image.data[index, row, col]))
                for index, band in enumerate(self.bands)
                if band.usable and image.valid[row, col]
            ]
            for image in (self.after, self.before)
        ]


class Previews:
    """One dialog's previews. Each reuses whatever of the last one its changes cannot alter."""

    def __init__(self) -> None:
        self._fits = Cache()
        self._opened: tuple[Cache, _States] | None = None
        self._lock = threading.Lock()
        # What a reader finds in the pixels, such as untagged fill, it says only once.
        self._reading_warnings: list[str] = []

    def check(self, request: Request, output: PathLike | None, progress: Progress) -> Checked:
        """Raises what a run would before it measures, and leaves nothing behind.

        Args:
            request: The fusion.
            output: The path to write, if there is one yet.
            progress: Is only asked whether to cancel.
        """
        warnings: list[str] = []
        heard = warnings
        last, self._opened = self._opened, None
        cache = last[0] if last and last[1] == _states(last[1]) else Cache()
        progress = replace(progress, warn=lambda line: heard.append(line))
        options = request.options
        named = quality_names(str(options.bands or ""))
        key = _layers(request), options.nodata, options.sensor, options.roles, request.tables, named
        opened = cache.recalled("layers", key, partial(_opened, request), progress)
        planned = plan(request, progress, opened)
        heard = self._reading_warnings
        self._opened = cache, _states(planned.files)
        with Staging(planned.files) as staging:
            if output and not is_live(output):
                fused_output(staging, output, planned.outline(), options)
            uncertainty_output(staging, planned)
            staging.abandon()
        is_remote = are_remote([*opened.rasters, *opened.guides])
        return Checked(planned, summarise(planned), warnings, is_remote)

    def preview(
        self, checked: Checked, centre: tuple[float, float] | None, side: int, progress: Progress
    ) -> Preview:
        """Gives the result on the window of `side` pixels nearest to `centre`, in the fine CRS."""
        with self._lock:
            progress, warnings = progress.recording()
            began = self._fits.clock()
            planned = checked.plan
            if checked.is_remote:
                planned = _around(_window(planned, centre, side), planned, progress)
            result = self._fitted(planned, progress)
            fitting = self._fits.clock() - began
            window = _window(planned, centre, side)
            after, seconds = _timed_tile(result, window, progress)
            if seconds < _WARM_UP:
                after, seconds = _timed_tile(result, window, progress)
            release_freed_memory()
            tiling, bands = result.tiling(), result.outline.bands
            return Preview(
                window,
                result.unsharpened().read(window, progress),
                after,
                None if result.plan.published else result.uncertainty(window, after, progress),
                expectation(result),
                bands,
                composites(bands, planned.sharpened),
                result.main,
                [*self._reading_warnings, *warnings],
                fitting,
                tiling.threads,
                _pace(result, window, seconds, tiling.side),
            )

    def fitted(self, request: Request, progress: Progress) -> Result:
        """Fits all of a request, unless a preview has."""
        with self._lock:
            # Its files are opened anew, as they outlive the dialog and its cancelled checks.
            return self._fitted(plan(request, progress), progress)

    def _fitted(self, planned: Plan, progress: Progress) -> Result:
        """Fits through the cache. A stage's key holds its inputs, after those of earlier stages."""
        request, cache = planned.request, self._fits
        rasters = [planned.guide, *(group.raster for group in planned.groups)]
        states = _states(path for raster in rasters for path in raster.files)
        options = {key: one for key, one in vars(request.options).items() if key not in WRITING}
        keys: list[object] = [_layers(request), states, options]
        cache.recalled("layers", keys[:], lambda _: self._reading_warnings.clear(), progress)

        def measuring(step: Step, pair: RasterPair, progress: Progress) -> MeasuredStep:
            known = step.response.matrix if step.response else None
            bands = pair.fine.bands, pair.coarse.bands, list(step.group.places)
            keys.append((bands, step.method.spectral, known is not None and known.tolist()))
            return cache.recalled(len(keys), keys[:], partial(measure_step, step, pair), progress)

        def fitting(step: Step, measured: MeasuredStep, progress: Progress) -> Fit:
            keys.append((step.method.name, step.settings, request.endmember_file))
            return cache.recalled(len(keys), keys[:], partial(fit_step, step, measured), progress)

        return fit(planned, progress, measuring, fitting)


def _opened(request: Request, progress: Progress) -> Opened:
    """Opens a remote scene without its pixels, as a dialog must not download it unasked."""
    is_remote = are_remote(headers(request, progress))
    return open_request(within(request, NO_PIXELS) if is_remote else request, progress)


def _around(window: Window, planned: Plan, progress: Progress) -> Plan:
    """Plans again, on the ground around a window of the guide."""
    request, ratio = planned.request, max(step.ratio for step in planned.steps)
    request = replace(request, options=replace(request.options, extent=None, mask=None))
    if planned.guide.georeference.transform:
        request = within(request, surroundings(window, planned.guide, ratio))
    return plan(request, progress)


def _layers(request: Request) -> tuple[object, ...]:
    return request.kind, request.input, request.guide


def _states(paths: Iterable[PathLike | None]) -> _States:
    found = {path: os.stat(path) for path in paths if path and os.path.exists(path)}
    return {path: (state.st_mtime_ns, state.st_size) for path, state in found.items()}


def _window(planned: Plan, centre: tuple[float, float] | None, side: int) -> Window:
    pair = planned.steps[planned.main].pair
    area = planned.outline().area if planned.mask else pair.sources.overlap
    fine = pair.fine
    spot = fine.georeference.window_of((*centre, *centre), fine.shape) if centre else area
    if not (area.row < spot.bottom <= area.bottom - 1 and area.col < spot.right <= area.right - 1):
        spot = area
    top, left = (
        max(min((middle.start + middle.stop - side) // 2, limit.stop - side), limit.start)
        for middle, limit in zip(spot.slices, area.slices)
    )
    return Window(top, left, side, side).intersect(area)


def _timed_tile(result: Result, window: Window, progress: Progress) -> tuple[Image, float]:
    began = time.perf_counter()
    return on_one_core(lambda: result.read(window, progress)), time.perf_counter() - began


def _pace(result: Result, window: Window, seconds: float, side: int) -> float:
    """Gives a preview's `pace` for tiles of `side`, from the `seconds` that `window` took."""
    planned, main = result.plan, result.main
    # The methods do about half their work on a tile's margin too.
    margin = round(main.sharpen.reach * main.pair.geometry.ratio / 2)
    pixels = window.padded(margin, main.pair.fine.shape).area / (1 + 2 * margin / side) ** 2
    measured = planned.steps[planned.main].method.own_timing(main.method) or seconds / pixels * 1e6
    methods = [step.method for step in planned.steps]
    return measured / work(methods, 1_000_000, len(planned.written))


def natural_look(path: str) -> tuple[dict[str, list[int]], list[tuple[float, float]]]:
    """Gives a result's composites, the best first, and a stretch for every band.

    QGIS's own statistics fail on integers with a scale as small as a reflectance's.
    """
    quiet = Progress().muted()
    raster = open_raster(path, "output", quiet, zero_fill=False)
    numbers = json.loads((metadata_of(path) or {}).get("BANDFUSION_SHARPENED", "[]"))
    shown = composites(raster.bands, [number - 1 for number in numbers])
    if raster.dtype == np.uint8 and raster.bands == RGB_BANDS:
        return shown, [(0, 255)] * 3  # a picture is stretched already
    stretch = stretch_of(sampled_pixels(raster.source.read, Window.whole(raster.shape), quiet))
    return shown, list(zip(stretch.low.tolist(), stretch.high.tolist()))
