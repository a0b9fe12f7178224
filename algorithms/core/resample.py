"""Separable blur-and-decimate, and the interpolation that agrees with it.

Each is a pair of banded matrices, one for rows and one for columns, so any ratio and any sub-pixel
offset cost the same, and the work goes to BLAS.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from .blas import matmul
from .grid import Geometry, Shape, Window

_BLUR_REACH = 3.5  # sigmas
_INVERSE_REACH = 5  # coarse pixels


class Banded:
    """A matrix, stored and applied in blocks of rows that skip its zeros."""

    def __init__(self, matrix: np.ndarray, block: int = 32) -> None:
        self.shape = matrix.shape
        self._blocks = []
        for start in range(0, len(matrix), block):
            rows = matrix[start : start + block]
            used = np.flatnonzero(rows.any(axis=0))
            span = slice(used[0], used[-1] + 1) if used.size else slice(0, 1)
            self._blocks.append((start, span, np.array(rows[:, span], np.float32)))

    def dense(self) -> np.ndarray:
        matrix = np.zeros(self.shape, np.float32)
        for start, span, rows in self._blocks:
            matrix[start : start + len(rows), span] = rows
        return matrix

    def parts(self, keep: slice) -> list[tuple[slice, slice, np.ndarray]]:
        """(output span, input span, matrix) for the rows in `keep`, which count from its start."""
        parts = []
        for start, span, rows in self._blocks:
            low, high = max(start, keep.start), min(start + len(rows), keep.stop)
            if low < high:
                target = slice(low - keep.start, high - keep.start)
                parts.append((target, span, rows[low - start : high - start]))
        return parts


@dataclass(frozen=True)
class Separable:
    """A linear map of images: `rows @ image @ cols.T`."""

    rows: Banded
    cols: Banded

    def __call__(self, data: np.ndarray, window: Window | None = None) -> np.ndarray:
        """The map of `data` (..., row, column); only `window` of it, if one is given."""
        window = window or Window(0, 0, self.rows.shape[0], self.cols.shape[0])
        rows, cols = window.slices
        # The pass along columns is the slower one, so it runs on the smaller image.
        if self.rows.shape[0] < self.rows.shape[1]:
            return self._across(self._downward(data, rows), cols)
        return self._downward(self._across(data, cols), rows)

    def _downward(self, data: np.ndarray, keep: slice) -> np.ndarray:
        out = np.empty((*data.shape[:-2], keep.stop - keep.start, data.shape[-1]), data.dtype)
        for target, span, matrix in self.rows.parts(keep):
            matmul(matrix, data[..., span, :], out=out[..., target, :])
        return out

    def _across(self, data: np.ndarray, keep: slice) -> np.ndarray:
        flat = data.reshape(-1, data.shape[-1])
        out = np.empty((len(flat), keep.stop - keep.start), data.dtype)
        for target, span, matrix in self.cols.parts(keep):
            matmul(flat[:, span], matrix.T, out=out[:, target])
        return out.reshape(*data.shape[:-1], -1)


def cubic_kernel(distance: np.ndarray) -> np.ndarray:
    """Keys' kernel with a = -0.5."""
    x = np.abs(distance)
    near = (1.5 * x - 2.5) * x * x + 1
    far = ((-0.5 * x + 2.5) * x - 4) * x + 2
    return np.where(x < 1, near, np.where(x < 2, far, 0.0))


def _taps(centres: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """For each centre, the pixel indices around it and their distances from it."""
    half = int(np.ceil(reach))
    index = np.floor(centres).astype(int)[:, None] + np.arange(-half, half + 2)
    return index, index - centres[:, None]


def _assemble(index: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """Rows of unit sum. Taps past the edge fall on the edge pixel."""
    matrix = np.zeros((len(index), size))
    shares = weights / weights.sum(axis=1, keepdims=True)
    np.add.at(matrix, (np.arange(len(index))[:, None], np.clip(index, 0, size - 1)), shares)
    return matrix


def blur_matrix(centres: np.ndarray, size: int, sigma: float) -> np.ndarray:
    """Gaussians of `sigma` pixels at `centres` (pixel indices), renormalised at the borders."""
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
    """Cubic interpolation with mirrored edges; `stretch` above 1 antialiases a reduction."""
    index, distance = _taps(centres, 2 * stretch)
    mirrored = np.where(index < 0, -1 - index, np.minimum(index, 2 * size - 1 - index))
    return _assemble(mirrored, cubic_kernel(distance / stretch), size)


def lanczos_matrix(centres: np.ndarray, size: int, lobes: int = 3) -> np.ndarray:
    """Lanczos interpolation at `centres` (pixel indices), with the edge pixels repeated."""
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
    caution: float

    @property
    def coarse_centres(self) -> np.ndarray:
        """As fine pixel indices."""
        return self.origin + (np.arange(self.coarse) + 0.5) * self.step - 0.5

    @property
    def fine_centres(self) -> np.ndarray:
        """As coarse pixel indices."""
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
        """Interpolation after a short filter that makes reducing the result give the input back.

        At frequencies where caution prevails, the filter's gain tends to 1.
        """
        interpolate = self.lanczos()
        round_trip = self.down() @ interpolate
        differences = np.diff(np.eye(self.coarse), axis=0)
        penalty = self.caution * differences.T @ differences
        inverse = np.linalg.solve(round_trip.T @ round_trip + penalty, round_trip.T + penalty)
        inverse = np.triu(np.tril(inverse, _INVERSE_REACH), -_INVERSE_REACH)
        inverse[np.diag_indices(self.coarse)] += 1 - inverse.sum(axis=1)
        return np.asarray(interpolate @ inverse)


@lru_cache(maxsize=512)
def _banded(axis: Axis, kind: str) -> Banded:
    matrix = getattr(axis, kind)()
    return Banded(matrix, 16 if len(matrix) < matrix.shape[1] else 48)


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
            Axis(fine, coarse, step, round(origin, 7), geometry.sigma, geometry.caution)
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
        """For each fine pixel of `window`, the coarse pixel that holds it."""
        rows, cols = (
            np.clip(np.floor(axis.fine_centres[keep] + 0.5), 0, axis.coarse - 1).astype(int)
            for axis, keep in zip(self.axes, window.slices)
        )
        return coarse.take(cols, axis=-1).take(rows, axis=-2)


@lru_cache(maxsize=128)
def _smoothing(size: int, sigma: float) -> Banded:
    return Banded(blur_matrix(np.arange(size, dtype=float), size, sigma))


def smooth(data: np.ndarray, sigma: float) -> np.ndarray:
    """Gaussian blur of the last two axes; several times faster than scipy.ndimage's."""
    return Separable(_smoothing(data.shape[-2], sigma), _smoothing(data.shape[-1], sigma))(data)


def high_pass(data: np.ndarray, sigma: float = 0.7) -> np.ndarray:
    """The finest octave or so of an image."""
    return np.asarray(data - smooth(data, sigma))
