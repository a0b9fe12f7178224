"""Separable blur-and-decimate, and the interpolation that agrees with it.

Each is a pair of banded matrices, one for rows and one for columns, so any ratio and any sub-pixel
offset cost the same, and the work goes to BLAS.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy import linalg

from .blas import NUMPY_HAS_BLAS, matmul
from .grid import Geometry, Shape, Window

CUBIC_REACH = 3  # coarse pixels that a cubic enlargement needs around a window

_BLUR_REACH = 3.5  # sigmas
_INVERSE_REACH = 5  # coarse pixels
# Rows. Smaller blocks skip more zeros, but through SciPy each costs a call from Python.
_BLOCK = 16 if NUMPY_HAS_BLAS else 32


class _Run(NamedTuple):
    """Blocks of a matrix, (block, row, column), each `advance` columns right of the one above.

    The first one's corner is at `row` and `col`. A run is one call to NumPy.
    """

    row: int
    col: int
    advance: int
    blocks: np.ndarray


class Banded:
    """A matrix, stored and applied in blocks of rows that skip its zeros."""

    def __init__(self, matrix: np.ndarray, block: int = _BLOCK) -> None:
        self.shape = matrix.shape
        self._blocks = []
        for start in range(0, len(matrix), block):
            rows = matrix[start : start + block]
            used = np.flatnonzero(rows.any(axis=0))
            first, last = (int(used[0]), int(used[-1])) if used.size else (0, 0)
            self._blocks.append((start, first, np.array(rows[:, first : last + 1], np.float32)))

    def dense(self) -> np.ndarray:
        matrix = np.zeros(self.shape, np.float32)
        for start, first, rows in self._blocks:
            Window(start, first, *rows.shape).cut(matrix)[:] = rows
        return matrix

    def runs(self, keep: slice) -> list[_Run]:
        """Groups the rows in `keep` into runs, counted from its start."""
        groups: list[tuple[int, list[int], list[np.ndarray]]] = []
        for start, first, whole in self._blocks:
            rows = whole[max(keep.start - start, 0) : max(keep.stop - start, 0)]
            if not len(rows):
                continue
            _, firsts, blocks = groups[-1] if groups else (0, [], [])
            in_step = len(firsts) < 2 or first - firsts[-1] == firsts[1] - firsts[0]
            if blocks and in_step and rows.shape == blocks[0].shape:
                firsts.append(first)
                blocks.append(rows)
            else:
                groups.append((max(start - keep.start, 0), [first], [rows]))
        return [
            _Run(row, firsts[0], firsts[:2][-1] - firsts[0], np.array(blocks))
            for row, firsts, blocks in groups
        ]


class _Pass(NamedTuple):
    """Some of a matrix's rows, which give `size` pixels from those in `reads`.

    The runs count both from their start.
    """

    size: int
    reads: slice
    runs: list[_Run]

    def downward(self, data: np.ndarray) -> np.ndarray:
        """Applies the rows along the second last axis of contiguous data."""
        (height, width), dtype, item = data.shape[-2:], data.dtype, data.itemsize
        count, line = data.size // (height * width), width * item
        out = np.empty((*data.shape[:-2], self.size, width), dtype)
        for row, col, advance, blocks in self.runs:
            many, gives, reads = blocks.shape
            steps = (height * line, advance * line, line, item)
            source = np.ndarray((count, many, reads, width), dtype, data, col * line, steps)
            steps = (self.size * line, gives * line, line, item)
            target = np.ndarray((count, many, gives, width), dtype, out, row * line, steps)
            matmul(blocks, source, target)
        return out

    def across(self, data: np.ndarray) -> np.ndarray:
        """Applies the rows along the last axis of contiguous data."""
        width, dtype, item = data.shape[-1], data.dtype, data.itemsize
        lines = data.size // width
        out = np.empty((*data.shape[:-1], self.size), dtype)
        for row, col, advance, blocks in self.runs:
            many, gives, reads = blocks.shape
            steps = (advance * item, width * item, item)
            source = np.ndarray((many, lines, reads), dtype, data, col * item, steps)
            steps = (gives * item, self.size * item, item)
            target = np.ndarray((many, lines, gives), dtype, out, row * item, steps)
            matmul(source, blocks.swapaxes(1, 2), target)
        return out


@lru_cache(maxsize=512)
def _pass(matrix: Banded, start: int, stop: int) -> _Pass:
    runs = matrix.runs(slice(start, stop))
    first = min(run.col + min(run.advance, 0) * (len(run.blocks) - 1) for run in runs)
    last = max(
        run.col + max(run.advance, 0) * (len(run.blocks) - 1) + run.blocks.shape[2] for run in runs
    )
    if last - first > 0.75 * matrix.shape[1]:
        first, last = 0, matrix.shape[1]  # cutting the data would cost more than it saves
    return _Pass(stop - start, slice(first, last), [r._replace(col=r.col - first) for r in runs])


@dataclass(frozen=True)
class Separable:
    """A linear map of images: `rows @ image @ cols.T`."""

    rows: Banded
    cols: Banded

    def __call__(self, data: np.ndarray, window: Window | None = None) -> np.ndarray:
        """Maps `data` (..., row, column), computing only `window` of the result if one is given."""
        (height, old_height), (width, old_width) = self.rows.shape, self.cols.shape
        if data.shape[-2:] != (old_height, old_width):
            raise ValueError(f"an image of {data.shape} is not {old_height} x {old_width}")
        window = window or Window(0, 0, height, width)
        if not (data.size and window.area):
            return np.zeros((*data.shape[:-2], *window.shape), data.dtype)
        rows = _pass(self.rows, window.row, window.bottom)
        cols = _pass(self.cols, window.col, window.right)
        data = np.ascontiguousarray(data[..., rows.reads, cols.reads])
        # The pass along columns is the slower one, so it runs on the smaller image.
        if height < old_height:
            return cols.across(rows.downward(data))
        return rows.downward(cols.across(data))


def cubic_kernel(distance: np.ndarray) -> np.ndarray:
    """Evaluates Keys' cubic kernel with a = -0.5."""
    x = np.abs(distance)
    near = (1.5 * x - 2.5) * x * x + 1
    far = ((-0.5 * x + 2.5) * x - 4) * x + 2
    return np.where(x < 1, near, np.where(x < 2, far, 0.0))


def _taps(centres: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Gives the pixel indices around each centre, and their distances from it."""
    half = int(np.ceil(reach))
    index = np.floor(centres).astype(int)[:, None] + np.arange(-half, half + 2)
    return index, index - centres[:, None]


def _assemble(index: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """Builds a matrix whose rows sum to 1. Taps past the edge fall on the edge pixel."""
    matrix = np.zeros((len(index), size))
    shares = weights / weights.sum(axis=1, keepdims=True)
    np.add.at(matrix, (np.arange(len(index))[:, None], np.clip(index, 0, size - 1)), shares)
    return matrix


def blur_matrix(centres: np.ndarray, size: int, sigma: float) -> np.ndarray:
    """Builds Gaussians of `sigma` pixels at `centres` (indices), renormalised at the borders."""
    centres = np.clip(centres, -0.5, size - 0.5)
    if sigma < 0.6:
        # A sampled Gaussian this narrow is off centre, so blur the cubic interpolant instead.
        index, distance = _taps(centres, 2 + 2.4 * sigma)
        nodes, shares = np.polynomial.hermite_e.hermegauss(4)
        return _assemble(index, cubic_kernel(distance[..., None] - sigma * nodes) @ shares, size)
    index, distance = _taps(centres, _BLUR_REACH * sigma)
    inside = (index >= 0) & (index < size) & (np.abs(distance) <= _BLUR_REACH * sigma + 0.5)
    return _assemble(index, np.exp(-0.5 * (distance / sigma) ** 2) * inside, size)


def cubic_matrix(centres: np.ndarray, size: int, stretch: float = 1.0) -> np.ndarray:
    """Builds a cubic interpolation with mirrored edges. `stretch` above 1 antialiases it."""
    index, distance = _taps(centres, 2 * stretch)
    mirrored = np.where(index < 0, -1 - index, np.minimum(index, 2 * size - 1 - index))
    return _assemble(mirrored, cubic_kernel(distance / stretch), size)


def lanczos_matrix(centres: np.ndarray, size: int, lobes: int = 3) -> np.ndarray:
    """Builds a Lanczos interpolation at `centres` (indices), with the edge pixels repeated."""
    index, distance = _taps(np.clip(centres, -0.5, size - 0.5), lobes)
    weights = np.sinc(distance) * np.sinc(distance / lobes) * (np.abs(distance) < lobes)
    return _assemble(index, weights, size)


@dataclass(frozen=True)
class Axis:
    """One axis of a fine and a coarse image."""

    fine: int
    coarse: int
    step: float
    origin: float
    sigma: float
    regularisation: float

    @property
    def coarse_centres(self) -> np.ndarray:
        """The coarse pixels' centres, as fine pixel indices."""
        return self.origin + (np.arange(self.coarse) + 0.5) * self.step - 0.5

    @property
    def fine_centres(self) -> np.ndarray:
        """The fine pixels' centres, as coarse pixel indices."""
        return (np.arange(self.fine) + 0.5 - self.origin) / self.step - 0.5

    def down(self) -> np.ndarray:
        return blur_matrix(self.coarse_centres, self.fine, self.sigma * self.step)

    def cubic(self) -> np.ndarray:
        return cubic_matrix(np.clip(self.fine_centres, -1, self.coarse), self.coarse)

    def lanczos(self) -> np.ndarray:
        return lanczos_matrix(self.fine_centres, self.coarse)

    def cubic_down(self) -> np.ndarray:
        return cubic_matrix(self.coarse_centres, self.fine, self.step)

    def up(self) -> np.ndarray:
        """Builds an interpolation, prefiltered so that reducing its result gives the input back.

        At frequencies where regularisation prevails, the filter's gain tends to 1.
        """
        interpolate = self.lanczos()
        round_trip = matmul(self.down(), interpolate)
        differences = np.diff(np.eye(self.coarse), axis=0)
        penalty = self.regularisation * matmul(differences.T, differences)
        inverse = linalg.solve(matmul(round_trip.T, round_trip) + penalty, round_trip.T + penalty)
        inverse = np.triu(np.tril(inverse, _INVERSE_REACH), -_INVERSE_REACH)
        inverse[np.diag_indices(self.coarse)] += 1 - inverse.sum(axis=1)
        return matmul(interpolate, inverse)


@lru_cache(maxsize=512)
def _banded(axis: Axis, kind: str) -> Banded:
    matrix = getattr(axis, kind)()
    if len(matrix) < matrix.shape[1]:
        return Banded(matrix, 16)
    # Blocks form runs only if each spans whole coarse pixels. Otherwise, fewer are faster.
    return Banded(matrix, _BLOCK if _BLOCK % axis.step == 0 else 48)


@dataclass(frozen=True)
class Resampler:
    """The maps between a fine and a coarse image of given shapes."""

    geometry: Geometry
    fine_shape: Shape
    coarse_shape: Shape

    @cached_property
    def axes(self) -> tuple[Axis, Axis]:
        geometry = self.geometry
        rows, cols = (
            Axis(fine, coarse, step, round(origin, 7), geometry.sigma, geometry.regularisation)
            for fine, coarse, step, origin in zip(
                self.fine_shape, self.coarse_shape, geometry.step, geometry.origin
            )
        )
        return rows, cols

    def _map(self, kind: str) -> Separable:
        return Separable(_banded(self.axes[0], kind), _banded(self.axes[1], kind))

    @property
    def down(self) -> Separable:
        """What the coarse sensor would record."""
        return self._map("down")

    @property
    def up(self) -> Separable:
        """A regularised right inverse of `down`. It reaches 8 coarse pixels."""
        return self._map("up")

    @property
    def cubic(self) -> Separable:
        return self._map("cubic")

    @property
    def lanczos(self) -> Separable:
        return self._map("lanczos")

    @property
    def cubic_down(self) -> Separable:
        return self._map("cubic_down")

    def nearest(self, coarse: np.ndarray, window: Window) -> np.ndarray:
        """Enlarges `coarse` onto a fine `window` by nearest neighbour."""
        rows, cols = (
            np.clip(np.floor(axis.fine_centres[keep] + 0.5), 0, axis.coarse - 1).astype(int)
            for axis, keep in zip(self.axes, window.slices)
        )
        return coarse.take(cols, axis=-1).take(rows, axis=-2)


@lru_cache(maxsize=128)
def _smoothing(size: int, sigma: float) -> Banded:
    return Banded(blur_matrix(np.arange(size, dtype=float), size, sigma))


def smooth(data: np.ndarray, sigma: float) -> np.ndarray:
    """Blurs the last two axes by a Gaussian, several times faster than scipy.ndimage."""
    return Separable(_smoothing(data.shape[-2], sigma), _smoothing(data.shape[-1], sigma))(data)


@lru_cache(maxsize=256)
def _filtering(size: int, taps: tuple[float, ...]) -> Banded:
    places = np.pad(np.arange(size), len(taps) - 1, "symmetric")
    matrix = np.zeros((size, size), np.float32)
    for offset, tap in enumerate((*taps[:0:-1], *taps)):
        matrix[np.arange(size), places[offset : offset + size]] += tap
    return Banded(matrix)


def filtered(data: np.ndarray, down: Sequence[float], across: Sequence[float]) -> np.ndarray:
    """Applies a symmetric separable filter to the last two axes, with mirrored edges.

    Args:
        data: (..., row, column).
        down: The taps along the rows' axis, from the centre on.
        across: The taps along the columns' axis.
    """
    rows, cols = (_filtering(n, tuple(taps)) for n, taps in zip(data.shape[-2:], (down, across)))
    return Separable(rows, cols)(data)


def high_pass(data: np.ndarray, sigma: float = 0.7) -> np.ndarray:
    """Subtracts a Gaussian blur, which leaves the finest octave or so of an image."""
    blurred = smooth(data, sigma)
    return np.subtract(data, blurred, out=blurred)
