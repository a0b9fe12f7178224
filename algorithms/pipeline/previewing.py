"""What a dialog shows before a run: a small piece of the result, and how long it all would take."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.grid import Window
from ..core.image import Image
from ..core.keeping import Kept, Store
from ..core.memory import release_freed_memory
from ..core.progress import Progress
from ..core.settings import LayerLike, PathLike
from ..core.tiling import on_one_core
from ..files.bands import RGB_BANDS, Band
from ..files.reader import open_raster
from ..files.staging import Staging
from ..report.display import Stretch, colour_bands
from .chain import Chain, Result
from .inputs import open_each
from .measuring import facts
from .output import fused_output
from .picture import scene_stretch
from .road import Fusion
from .running import output_outline
from .summary import Summary, summarise, work

# The options that say what is written, and so can change neither a measurement nor a fit.
_WRITING = ("extent", "mask", "bands", "data_type", "overviews", "cloud_optimized", "diagnostics")
_WARM_UP = 0.1  # seconds; a quicker tile is timed again, as it mostly built its filters

_States = dict[PathLike, tuple[int, int]]  # each file's time and size


@dataclass(frozen=True)
class Checked:
    """A fusion that could run. `layers` are its inputs, as they were given."""

    chain: Chain
    layers: object
    summary: Summary
    warnings: Sequence[str]


@dataclass(frozen=True)
class Preview:
    """The coarse image and the result on `window` of the fine grid.

    `shown` are the bands to show. `fitting` is the seconds that a run's fit takes, and `threads`
    how many tiles it fuses at once. `pace` is the seconds that this window took, for each that the
    benchmarks would predict.
    """

    window: Window
    before: Image
    after: Image
    bands: Sequence[Band]
    shown: Sequence[int]
    fusion: Fusion
    warnings: Sequence[str]
    fitting: float
    threads: int
    pace: float

    def seconds(self, summary: Summary, method: str = "") -> float:
        """How long a run would take here; by default, with the methods that were previewed."""
        fusing = summary.work[method] if method else summary.own_work
        return self.fitting + (self.pace * fusing + summary.writing) / self.threads

    @property
    def facts(self) -> dict[str, str]:
        """What was measured of the pair."""
        found = facts(self.fusion.inputs)
        if list(self.shown) != colour_bands(self.bands):
            names = (self.bands[index].name or str(index + 1) for index in self.shown)
            found["Shown"] = f"{', '.join(names)} as red, green and blue"
        return found

    def pictures(self, shown: Sequence[int] | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Both as RGBA bytes, under one stretch."""
        stretch = Stretch.of(self.after, shown or self.shown)
        return stretch.rgba(self.before), stretch.rgba(self.after)

    def spectra(self, row: int, col: int) -> list[list[tuple[float, float]]]:
        """A pixel's (wavelength or band number, value) points, after and before; none at a gap."""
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
    """One dialog's previews. Each keeps whatever of the last one its changes cannot alter."""

    def __init__(self) -> None:
        self._store = Store()
        self._opened: tuple[Store, _States] | None = None
        self._lock = threading.Lock()
        self._progress = Progress()
        # What a reader finds in the pixels, such as untagged fill, it says only once.
        self._reading_warnings: list[str] = []

    def check(
        self,
        plan: Callable[[Progress, Kept], Chain],
        layers: object,
        output: PathLike | None,
        progress: Progress,
    ) -> Checked:
        """Raises what a run would before it measures, and leaves nothing behind.

        Args:
            plan: Opens the layers.
            layers: Compares equal as long as `plan` opens the same ones in the same way.
            output: The path to write, if there is one yet.
            progress: Is only asked whether to cancel.
        """
        warnings: list[str] = []
        heard = warnings
        opened, self._opened = self._opened, None
        store = opened[0] if opened and opened[1] == _states(opened[1]) else Store()
        progress = replace(progress, warn=lambda line: heard.append(line))
        chain = plan(progress, Kept(store).then("layers", layers))
        heard = self._reading_warnings
        self._opened = store, _states(chain.files)
        if output:
            with Staging(chain.files) as staging:
                fused_output(staging, output, output_outline(chain.outline()))
                staging.abandon()
        return Checked(chain, layers, summarise(chain), warnings)

    def preview(
        self, checked: Checked, centre: tuple[float, float] | None, side: int, progress: Progress
    ) -> Preview:
        """The result on the window of `side` pixels nearest to `centre`, in the fine CRS."""
        with self._lock:
            # What is kept outlives this call, and must then obey the next one's cancel.
            self._progress = progress
            lasting = replace(progress, cancelled=lambda: self._progress.cancelled())
            lasting, warnings = lasting.recording()
            kept = Kept(self._store).then("layers", checked.layers, *_inputs_key(checked.chain))
            kept(lambda _: self._reading_warnings.clear(), lasting)
            began = self._store.clock()
            result = checked.chain.fit(lasting, kept)
            fitting = self._store.clock() - began
            window = _window(checked.chain, centre, side)
            after, seconds = _timed_tile(result, window)
            if seconds < _WARM_UP:
                after, seconds = _timed_tile(result, window)
            release_freed_memory()
            tiling, bands = result.tiling(), result.outline.coarse.bands
            return Preview(
                window,
                result.unsharpened().tile(window),
                after,
                bands,
                _telling_bands(checked.chain, bands),
                result.main,
                [*self._reading_warnings, *warnings],
                fitting,
                tiling.threads,
                _pace(result, window, seconds, tiling.side),
            )


def _inputs_key(chain: Chain) -> tuple[object, ...]:
    """What a measurement depends on, besides the layers: their files' state, and some options."""
    options = chain.steps[0].plan.inputs.options
    rasters = [chain.guide, *(group.raster for group in chain.groups)]
    states = _states(path for raster in rasters for path in raster.files)
    return states, {key: value for key, value in vars(options).items() if key not in _WRITING}


def _states(paths: Iterable[PathLike | None]) -> _States:
    found = {path: os.stat(path) for path in paths if path and os.path.exists(path)}
    return {path: (state.st_mtime_ns, state.st_size) for path, state in found.items()}


def _window(chain: Chain, centre: tuple[float, float] | None, side: int) -> Window:
    inputs = chain.outline()
    area = inputs.area if chain.mask else inputs.pair.overlap
    spot = (
        inputs.fine.georeference.window_of((*centre, *centre), inputs.fine.shape)
        if centre
        else area
    )
    if not (area.row < spot.bottom <= area.bottom - 1 and area.col < spot.right <= area.right - 1):
        spot = area
    top, left = (
        max(min((middle.start + middle.stop - side) // 2, limit.stop - side), limit.start)
        for middle, limit in zip(spot.slices, area.slices)
    )
    return Window(top, left, side, side).intersect(area)


def _timed_tile(result: Result, window: Window) -> tuple[Image, float]:
    began = time.perf_counter()
    return on_one_core(lambda: result.tile(window)), time.perf_counter() - began


def _pace(result: Result, window: Window, seconds: float, side: int) -> float:
    """From the `seconds` that `window` took, for a run in tiles of `side` pixels."""
    chain, main = result.chain, result.main
    # The methods do about half their work on a tile's margin too.
    margin = round(main.applied.reach * main.inputs.geometry.ratio / 2)
    pixels = window.padded(margin, main.inputs.fine.shape).area / (1 + 2 * margin / side) ** 2
    measured = chain.steps[chain.main].plan.method.own_timing(main.fitted) or seconds / pixels * 1e6
    methods = [step.plan.method for step in chain.steps]
    return measured / work(methods, 1_000_000, len(chain.written))


def _telling_bands(chain: Chain, bands: Sequence[Band]) -> list[int]:
    """Natural colour; or, if that only passes through, three bands that are sharpened."""
    natural = colour_bands(bands)
    places = {place for step in chain.steps for place in step.group.places}
    if any(chain.written[index] in places for index in natural):
        return natural
    main = chain.steps[chain.main].group.places
    own = [index for index, place in enumerate(chain.written) if place in main]
    return [own[-1], own[len(own) // 2], own[0]] if own else natural


def crs_of(layer: LayerLike, parameter: str) -> str:
    """The CRS in which an extent on this layer is given, or an empty string."""
    reference = open_each(layer, parameter, Progress().muted())[0].georeference
    return reference.crs or ("EPSG:4326" if reference.rpc and not reference.transform else "")


def natural_look(path: str) -> tuple[list[int], list[tuple[float, float]]]:
    """A result's bands for red, green and blue, counted from 0, and a stretch for every band.

    QGIS's own statistics fail on integers with a scale as small as a reflectance's.
    """
    quiet = Progress().muted()
    raster = open_raster(path, "output", quiet, zero_fill=False)
    shown = colour_bands(raster.bands) if raster.usable else [0] * 3
    if raster.dtype == np.uint8 and raster.bands == RGB_BANDS:
        return shown, [(0, 255)] * 3  # a picture is stretched already
    stretch = scene_stretch(raster.source.read, Window.whole(raster.shape), quiet)
    return shown, list(zip(stretch.low.tolist(), stretch.high.tolist()))
