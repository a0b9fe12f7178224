"""Sources that undo a displacement, by moving either image onto the other."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .displacement import Displacement, inverse
from .grid import Geometry, Shape, Window
from .image import Image, Source, mix_bands, per_band, without_ringing_negatives
from .pair import RIM, Chip, Pair
from .resample import Resampler, high_pass, smooth
from .sources import Derived
from .splines import Spline

_MARGIN = 8  # pixels that interpolation and the local gains reach
_SNAP = 8  # windows are rounded out to this, so that few sizes of matrix are needed
_EDGE = 1.5  # coarse pixels; nearer to an edge, the error is several times the usual
_GAIN_WINDOW = 1.5  # sigma, coarse pixels
_GAIN_PRIOR = 0.4  # in units of the scene's mean detail energy; from 0.05 to 0.6 scores the same
_GUIDE_RIDGE = 1e-3


def _around(rows: np.ndarray, cols: np.ndarray, shape: Shape) -> Window:
    """Gives the window that interpolation at these positions reads, clipped to the image."""
    edges = []
    for positions, side in zip((rows, cols), shape):
        low, high = np.clip([positions.min(), positions.max()], 0, side - 1)
        start = math.floor((low - _MARGIN) / _SNAP) * _SNAP
        edges.append((start, math.ceil((high + _MARGIN + 1) / _SNAP) * _SNAP))
    (top, bottom), (left, right) = edges
    return Window.between(top, left, bottom, right).intersect(Window.whole(shape))


def _inside(rows: np.ndarray, cols: np.ndarray, shape: Shape, rim: float) -> np.ndarray:
    """Tells whether positions lie on an image, or within `rim` pixels of its edge."""
    down, across = (
        np.abs(positions - (side - 1) / 2) <= side / 2 + rim
        for positions, side in zip((rows, cols), shape)
    )
    return np.asarray(down & across)


def _nearest(data: np.ndarray, at: Window, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Takes the values of `data`, which covers `at`, at the pixels nearest to the positions."""
    row = np.clip(np.rint(rows).astype(np.intp) - at.row, 0, at.height - 1)
    col = np.clip(np.rint(cols).astype(np.intp) - at.col, 0, at.width - 1)
    return data.reshape(*data.shape[:-2], -1).take(row * at.width + col, axis=-1)


def _indices(window: Window) -> tuple[np.ndarray, np.ndarray]:
    rows, cols = (np.arange(span.start, span.stop, dtype=np.float64) for span in window.slices)
    return rows, cols


def _placed(
    data: np.ndarray, image: Image, at: Window, positions: Sequence[np.ndarray], inside: np.ndarray
) -> Image:
    """Gives `data` the gaps that `image`, which covers `at`, has at the positions."""
    valid = inside if image.valid.all() else inside & _nearest(image.valid, at, *positions)
    gaps = {band: _nearest(gap, at, *positions) for band, gap in image.band_gaps.items()}
    return Image(data, valid, gaps)


def _empty(bands: int, window: Window) -> Image:
    return Image(np.zeros((bands, *window.shape), np.float32), np.zeros(window.shape, bool))


def resampled(source: Source, rows: np.ndarray, cols: np.ndarray, rim: float = 0) -> Image:
    """Interpolates `source` at the given pixel indices. Its edge is repeated for `rim` pixels."""
    at = _around(rows, cols, source.shape)
    image = source.read(at)
    filled = image.filled()
    data = Spline.of_image(filled).moved(at.row, at.col).at(rows, cols)
    inside = _inside(rows, cols, source.shape, rim)
    return _placed(without_ringing_negatives(data, filled), image, at, (rows, cols), inside)


@dataclass(frozen=True)
class Moved(Derived):
    """A fine image, moved to the positions of the coarse one that `geometry` places on it."""

    geometry: Geometry
    displacement: Displacement

    def read(self, window: Window) -> Image:
        if not window.area:
            return _empty(self.band_count, window)
        step, origin = self.geometry.step, self.geometry.origin
        rows, cols = _indices(window)
        if self.displacement.field is None:
            return self._shifted(window, *np.multiply(self.displacement.shift, step))
        down, across = self.displacement.on_grid(
            (rows + 0.5 - origin[0]) / step[0] - 0.5, (cols + 0.5 - origin[1]) / step[1] - 0.5
        )
        return resampled(
            self.source, rows[:, None] + down * step[0], cols + across * step[1], self._rim
        )

    @property
    def _rim(self) -> float:
        """The pixels for which the edge is repeated: one coarse pixel, as more show as streaks."""
        return self.geometry.ratio

    def _shifted(self, window: Window, down: float, across: float) -> Image:
        """Reads under a constant shift, which is separable and so ten times as quick."""
        rows, cols = _indices(window)
        positions = (rows[:, None] + down, cols + across)
        at = _around(*positions, self.shape)
        image = self.source.read(at)
        origin = (at.row - window.row - down, at.col - window.col - across)
        data = Resampler(Geometry((1, 1), origin), window.shape, at.shape).lanczos(image.filled())
        return _placed(data, image, at, positions, _inside(*positions, self.shape, self._rim))


@dataclass(frozen=True)
class Guide:
    """How the detail of each coarse band follows the fine image's, over a scene.

    `slopes` is (coarse band, fine band). `energy` is the mean square of the detail they predict.
    """

    slopes: np.ndarray
    energy: np.ndarray

    @classmethod
    def fit(cls, chips: Sequence[Chip]) -> Guide:
        coarse, fine = (
            np.concatenate(details, axis=1).astype(float)
            for details in zip(*([high_pass(x)[:, c.trusted] for x in c.level()] for c in chips))
        )
        gram = fine @ fine.T
        ridge = np.diag(_GUIDE_RIDGE * gram.diagonal() + 1e-300)
        slopes = np.linalg.solve(gram + ridge, fine @ coarse.T).T
        return cls(slopes, ((slopes @ gram) * slopes).sum(axis=1) / fine.shape[1])

    def of_bands(self, indices: np.ndarray) -> Guide:
        return Guide(self.slopes[indices], self.energy[indices])

    def local_gains(self, coarse: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Gives the local gain of each band's detail over the predicted detail. It is about 1."""
        expected = high_pass(predicted)
        evidence = smooth(high_pass(coarse - predicted) * expected, _GAIN_WINDOW)
        prior = per_band(_GAIN_PRIOR * self.energy + 1e-30)
        evidence /= smooth(expected * expected, _GAIN_WINDOW) + prior
        evidence += 1
        return evidence


@dataclass(frozen=True)
class Realigned:
    """The coarse image of `pair`, as its sensor would have recorded it without a field or offsets.

    A coarse image is aliased, so interpolating it misplaces its finest detail. The fine image shows
    by how much: it is reduced both where the coarse pixels truly lie and where they should, and
    what interpolation gets wrong of it is added to each band, in proportion to `guide`.

    The pair's geometry already holds the shift. The image grows by the displacement's `padding`.
    Without a guide it is only interpolated, and with `nearest` its values are kept, for classes.
    """

    pair: Pair
    displacement: Displacement
    guide: Guide | None = None
    nearest: bool = False

    @property
    def shape(self) -> Shape:
        height, width = self.pair.coarse.shape
        return height + 2 * self.displacement.padding, width + 2 * self.displacement.padding

    @property
    def band_count(self) -> int:
        return self.pair.coarse.band_count

    @property
    def geometry(self) -> Geometry:
        geometry = self.pair.geometry
        return geometry.shifted(*(-self.displacement.padding * step for step in geometry.step))

    @cached_property
    def _forward(self) -> Displacement:
        return Displacement(field=self.displacement.field)

    @cached_property
    def _back(self) -> Displacement:
        field = self.displacement.field
        return Displacement(field=inverse(field) if field else None)

    @cached_property
    def _detectors(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each offset, and the bands that have it."""
        offsets = self.displacement.offsets
        offsets = np.zeros((self.band_count, 2)) if offsets is None else offsets
        return [
            (offset, np.flatnonzero((offsets == offset).all(axis=1)))
            for offset in np.unique(offsets, axis=0)
        ]

    def _located(self, window: Window) -> tuple[Window, np.ndarray]:
        """Gives the unpadded window, and where to read for it as (detector, 2, row, column)."""
        padding = self.displacement.padding
        target = replace(window, row=window.row - padding, col=window.col - padding)
        return target, np.array([_displaced(target, self._back, -o) for o, _ in self._detectors])

    def at_an_edge(self, window: Window) -> np.ndarray:
        """Marks the pixels that are partly guessed, as either image ends beside them."""
        sources = self._located(window)[1]
        inside = _inside(sources[:, 0], sources[:, 1], self.pair.coarse.shape, -_EDGE).all(axis=0)
        rows, cols = (
            origin + (indices + 0.5) * step - 0.5
            for origin, indices, step in zip(
                self.geometry.origin, _indices(window), self.geometry.step
            )
        )
        guided = _inside(rows[:, None], cols, self.pair.fine.shape, -_EDGE * self.geometry.ratio)
        return np.asarray(~(inside & guided))

    def read(self, window: Window) -> Image:
        if not window.area:
            return _empty(self.band_count, window)
        target, sources = self._located(window)
        at = _around(sources[:, 0], sources[:, 1], self.pair.coarse.shape)
        image = self.pair.coarse.read(at)
        seen = self._seen(at, target) if self.guide and image.valid.any() else None
        data = np.empty((self.band_count, *window.shape), np.float32)
        valid = np.ones(window.shape, bool)
        gaps = {}
        for (offset, bands), positions in zip(self._detectors, sources):
            own = image.with_bands(bands.tolist())
            if self.nearest or (self.displacement.field is None and not offset.any()):
                moved = _nearest(own.data, at, *positions)
            elif seen and self.guide:
                views = (
                    seen.at(*_displaced(at, self._forward, 0, offset)),
                    seen.on_grid(*_indices(target)),
                )
                moved = _guided(own, at, positions, self.guide.of_bands(bands), *views)
            else:
                moved = Spline.of_image(own.filled()).moved(at.row, at.col).at(*positions)
            inside = _inside(positions[0], positions[1], self.pair.coarse.shape, RIM)
            placed = _placed(without_ringing_negatives(moved, own.data), own, at, positions, inside)
            data[bands] = placed.data
            valid &= placed.valid
            gaps.update({int(bands[band]): gap for band, gap in placed.band_gaps.items()})
        return Image(data, valid, gaps)

    def _seen(self, at: Window, target: Window) -> Spline:
        """Gives the fine image as coarse pixels see it, over all that the two windows need."""
        geometry, fine = self.pair.geometry, self.pair.fine
        reach = _MARGIN + math.ceil(3 * geometry.sigma)
        rows, cols = (
            origin + step * np.array([span.start - reach, span.stop + reach])
            for origin, step, span in zip(geometry.origin, geometry.step, target.slices)
        )
        window = _around(rows, cols, fine.shape)
        return Spline.as_seen(
            fine.read(window).filled(), geometry.shifted(-window.row, -window.col)
        )


def _displaced(
    window: Window, field: Displacement, before: np.ndarray | float, after: np.ndarray | float = 0
) -> np.ndarray:
    """Moves the indices of `window` by `before`, `field` and `after`, as (2, row, column)."""
    rows, cols = (index + move for index, move in zip(_indices(window), before + np.zeros(2)))
    down, across = field.on_grid(rows, cols) + (after + np.zeros(2))[:, None, None]
    return np.array([rows[:, None] + down, cols + across])


def _guided(
    image: Image,
    at: Window,
    positions: np.ndarray,
    guide: Guide,
    as_recorded: np.ndarray,
    as_wanted: np.ndarray,
) -> np.ndarray:
    """Interpolates `image` at `positions`, and adds what the guide shows that to miss. The last two
    arguments are the fine image, reduced to the pixels of `image` and of the result."""
    predicted = mix_bands(guide.slopes, as_recorded)
    coarse = image.data
    if not image.valid.all():
        coarse = Image(coarse - predicted, image.valid).filled() + predicted
    both = Spline.of_image(np.concatenate([coarse, as_recorded])).moved(at.row, at.col)
    moved, interpolated = np.split(both.at(*positions), [len(coarse)])
    missed = mix_bands(guide.slopes, as_wanted - interpolated)
    missed *= _nearest(guide.local_gains(coarse, predicted), at, *positions)
    return np.asarray(moved + missed)


def at_fine_positions(
    pair: Pair, displacement: Displacement, guide: Guide | None = None, *, nearest: bool = False
) -> Pair:
    """Lines a pair up by moving its coarse image; see `Realigned`."""
    geometry = pair.geometry.shifted(*np.multiply(displacement.shift, pair.geometry.step).tolist())
    shifted = replace(pair, geometry=geometry)
    if displacement.is_shift:
        return shifted
    coarse = Realigned(shifted, displacement, guide, nearest)
    return Pair(pair.fine, coarse, coarse.geometry)
