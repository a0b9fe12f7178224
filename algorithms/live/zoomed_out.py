"""A result from afar: its inputs' overviews in its place, with no fusion."""

from __future__ import annotations

import math
import threading
from dataclasses import replace

import numpy as np

from ..core.grid import Geometry, Shape, Window
from ..core.image import Image, Source
from ..core.progress import Progress, reading
from ..core.sources import Rescaled
from ..files.alignment import align
from ..files.clouds import CLOUDY, Cloudless
from ..files.reader import Raster, open_raster
from ..pipeline.planning import open_rasters
from ..pipeline.request import with_layers
from ..pipeline.result import Result

_QUIET = Progress().muted()


class ZoomedOut:
    """Reads the output's bands with pixels of any whole number of the guide's."""

    def __init__(self, result: Result) -> None:
        self._result, self._plan = result, result.plan
        owners = [
            (n, band) for n, one in enumerate(self._plan.given) for band in range(len(one.bands))
        ]
        self._owners = [owners[place] for place in self._plan.written]
        dem = self._plan.request.options.dem
        self._dem = open_raster(dem, "dem", _QUIET) if dem else None
        self._opened = {1: list(self._plan.given)}
        self._placed: dict[tuple[int, int, bool], tuple[Source, Geometry]] = {}
        self._lock = threading.Lock()

    def read(self, window: Window, size: int, progress: Progress) -> Image:
        """Reads a window of the output's grid, after that is reduced `size` times."""
        area = self._result.outline.area
        whole = Window(
            area.row + size * window.row,
            area.col + size * window.col,
            *(size * n for n in window.shape),
        )
        numbers = list(dict.fromkeys(number for number, _ in self._owners))
        with reading(progress):
            images = [self._read(number, whole, window.shape, progress) for number in numbers]
            bands = [(n, band) for n, one in zip(numbers, images) for band in range(one.band_count)]
            image = Image.stacked(images, [bands.index(owner) for owner in self._owners])
            flagged = {id(one.clouds): n for n, one in enumerate(self._plan.given) if one.clouds}
            for number in flagged.values() if self._plan.masked_clouds else ():
                clouds = self._read(number, whole, window.shape, progress, clouds=True)
                image = Cloudless(image, clouds, CLOUDY).read(Window.whole(window.shape))
        if self._plan.mask:
            image = replace(image, valid=image.valid & self._plan.mask.inside(whole, window.shape))
        return image

    def _read(
        self, number: int, window: Window, shape: Shape, progress: Progress, *, clouds: bool = False
    ) -> Image:
        size = window.height // shape[0]
        with self._lock:
            ratio = self._place(number, 1, progress, clouds=clouds)[1].ratio
            factor = 2 ** max(math.floor(math.log2(size / ratio) + 1e-6), 0)
            source, grid = self._place(number, factor, progress, clouds=clouds)
        corner = (np.array([window.row, window.col]) - grid.origin) / grid.step
        averages = clouds or all(band.is_image for band in self._plan.given[number].bands)
        view = Rescaled(source, size / np.array(grid.step), corner, shape, averages)
        return view.read(Window.whole(shape))

    def _place(
        self, number: int, factor: int, progress: Progress, *, clouds: bool
    ) -> tuple[Source, Geometry]:
        """Opens a layer with larger pixels, and finds where the fit has put it on the guide."""
        if factor not in self._opened:
            request = with_layers(self._plan.request, lambda one: replace(one, reduction=factor))
            rasters, guides = open_rasters(request, progress.muted())
            self._opened[factor] = [*rasters, *guides]
        if (key := (number, factor, clouds)) not in self._placed:
            raster: Raster = self._opened[factor][number]
            aligned, grid = align(
                self._plan.guide, (clouds and raster.clouds) or raster, _QUIET, self._dem
            )
            self._placed[key] = aligned.source, grid.shifted(*self._shift(number))
        return self._placed[key]

    def _shift(self, number: int) -> tuple[float, float]:
        first = sum(len(raster.bands) for raster in self._plan.given[:number])
        steps = zip(self._plan.steps, self._result.steps)
        return next(
            (fitted.alignment.shift for step, fitted in steps if first in step.group.places), (0, 0)
        )
