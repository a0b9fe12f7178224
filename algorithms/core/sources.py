"""Sources made from other sources."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from .degradation import reduce_image
from .grid import Geometry, Shape, Window
from .image import Image, Source, scattered_windows
from .progress import Progress
from .resample import Resampler

_SAMPLE_SIDE = 128
_SAMPLE_WINDOWS = 200  # that are tried, where most have no data
_PIECE = 1024  # pixels a side that `Rescaled` reads at once


def mostly_valid(source: Source, windows: Iterable[Window], progress: Progress) -> Iterator[Image]:
    """Yields the windows of `source` that have data on most of their pixels, reading lazily."""
    for window in windows:
        progress.check()
        image = source.read(window)
        if image.valid.mean() > 0.5:
            yield image


def sampled_pixels(
    read: Callable[[Window], Image], area: Window, progress: Progress, values: int = 1_500_000
) -> np.ndarray:
    """Reads about so many measured `values` from all over an area, as (band, pixel)."""
    pixels = []
    for window in islice(scattered_windows(area, _SAMPLE_SIDE), _SAMPLE_WINDOWS):
        progress.check()
        image = read(window)
        pixels.append(image.data[:, image.measured])
        if sum(part.size for part in pixels) > values:
            break
    return np.concatenate(pixels, axis=1)


@dataclass(frozen=True)
class Derived:
    """A source with the shape and band count of the one that it reads, unless it says otherwise."""

    source: Source

    @property
    def shape(self) -> Shape:
        return self.source.shape

    @property
    def band_count(self) -> int:
        return self.source.band_count


@dataclass(frozen=True)
class BandSubset(Derived):
    indices: Sequence[int]

    @property
    def band_count(self) -> int:
        return len(self.indices)

    def read(self, window: Window) -> Image:
        image = self.source.read(window)
        if list(self.indices) == list(range(image.band_count)):
            return image
        return image.with_bands(self.indices)


@dataclass(frozen=True)
class Crop(Derived):
    window: Window

    @property
    def shape(self) -> Shape:
        return self.window.shape

    def read(self, window: Window) -> Image:
        return self.source.read(
            Window(window.row + self.window.row, window.col + self.window.col, *window.shape)
        )


@dataclass(frozen=True)
class Reduced:
    """A source as a coarser sensor would see it."""

    source: Source
    geometry: Geometry
    shape: Shape

    @property
    def band_count(self) -> int:
        return self.source.band_count

    def footprint(self, window: Window) -> tuple[Image, Resampler]:
        """Gives the source's pixels that `window` depends on, and the map from them to it."""
        reach = math.ceil(3.5 * self.geometry.sigma * max(self.geometry.step)) + 3
        reach += math.ceil(4 * self.geometry.ratio) * any(
            self.geometry.origin
        )  # a shift past the edge
        fine = self.geometry.fine_window(window, self.source.shape).padded(reach, self.source.shape)
        return self.source.read(fine), Resampler(
            self.geometry.between(fine, window), fine.shape, window.shape
        )

    def read(self, window: Window) -> Image:
        return reduce_image(*self.footprint(window))


@dataclass(frozen=True)
class Rendered:
    """An image that `render` gives within an `area`, and that has no data around it."""

    shape: Shape
    band_count: int
    area: Window
    render: Callable[[Window], Image]

    def read(self, window: Window) -> Image:
        covered = window.intersect(self.area)
        if covered == window and window.area:
            return self.render(window)
        parts = [(covered, self.render(covered))] if covered.area else []
        return Image.pasted(window, self.band_count, parts)


@dataclass(frozen=True)
class Rescaled:
    """A source on a grid of other pixels, as a map view needs it.

    Attributes:
        source: Is read in pieces of bounded size.
        step: A new pixel's (height, width), in the source's pixels.
        origin: The new grid's corner there.
        shape: Its size.
        averages: Whether a pixel is the mean of those centred in it, and not the one at its centre.
    """

    source: Source
    step: np.ndarray
    origin: np.ndarray
    shape: Shape
    averages: bool = True

    @property
    def band_count(self) -> int:
        return self.source.band_count

    def read(self, window: Window) -> Image:
        pieces = window.tiles(max(int(_PIECE / self.step.max()), 1))
        return Image.pasted(window, self.band_count, [(one, self._piece(one)) for one in pieces])

    def _piece(self, window: Window) -> Image:
        (rows, bottom), (cols, right) = (self._starts(axis, window.slices[axis]) for axis in (0, 1))
        wanted = Window.between(int(rows[0]), int(cols[0]), bottom, right)
        known = wanted.intersect(Window.whole(self.source.shape))
        parts = [(known, self.source.read(known))] if known.area else []
        image = Image.pasted(wanted, self.band_count, parts)

        def summed(values: np.ndarray) -> np.ndarray:
            for axis, starts in ((0, rows - rows[0]), (1, cols - cols[0])):
                if self._sums(axis):
                    values = np.add.reduceat(values, starts, axis - 2, np.float32)
                else:
                    values = values.take(starts, axis - 2).astype(np.float32)
            return values

        counts = summed(image.valid)
        gaps = {b: 2 * summed(gap & image.valid) > counts for b, gap in image.band_gaps.items()}
        valid = 2 * counts >= summed(np.ones_like(image.valid))
        return Image(summed(image.data * image.valid) / np.maximum(counts, 1), valid, gaps)

    def _sums(self, axis: int) -> bool:
        return self.averages and self.step[axis] > 1

    def _starts(self, axis: int, span: slice) -> tuple[np.ndarray, int]:
        """Gives each new pixel's first source pixel on an axis, and the last one's end."""
        edges = self.origin[axis] + self.step[axis] * np.arange(span.start, span.stop + 1)
        if self._sums(axis):
            starts = np.ceil(edges - 0.5).astype(int)
            return starts[:-1], int(starts[-1])
        centres = np.floor(edges[:-1] + self.step[axis] / 2).astype(int)
        return centres, int(centres[-1]) + 1
