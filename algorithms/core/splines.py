"""Images that can be read between their pixels, at any positions.

They are quadratic B-splines. SciPy's `map_coordinates` does the same a band at a time and without
slopes, and takes several times as long.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import ndimage

from .grid import Geometry
from .resample import Banded, Resampler, Separable, lanczos_matrix

_LOBES = 6  # of the kernel that doubles an image; it passes 95% at 0.8 of Nyquist
_NEGLIGIBLE = 1e-5  # where the prefilter's endless tail is cut
_AT_ONCE = 8192  # positions; their taps and weights still fit a core's cache


@dataclass(frozen=True)
class Spline:
    """A smooth function of (row, column), with a value for each band.

    Attributes:
        coefficients: (band, row, column) float32, at least 3 nodes a side.
        origin: The position of the first node.
        spacing: The distance between nodes. Past the last but one, the function stays level.
    """

    coefficients: np.ndarray
    origin: tuple[float, float]
    spacing: float

    @classmethod
    def through(cls, values: np.ndarray, origin: tuple[float, float], spacing: float) -> Spline:
        """Fits the spline that takes `values` (band, row, column) at its nodes."""
        prefilter = Separable(*(_prefilter(side) for side in values.shape[1:]))
        return cls(prefilter(values.astype(np.float32, copy=False)), origin, spacing)

    @classmethod
    def of_image(cls, data: np.ndarray) -> Spline:
        """Interpolates an image by pixel index, keeping nearly all its detail up to Nyquist."""
        return cls(Separable(*(_doubling(side) for side in data.shape[1:]))(data), (-1, -1), 0.5)

    @classmethod
    def as_seen(cls, fine: np.ndarray, geometry: Geometry) -> Spline:
        """Gives what a coarse pixel would record of `fine`, by coarse pixel index."""
        step, origin = np.array(geometry.step), np.array(geometry.origin)
        # Nodes lie on the coarse pixels' centres and halfway, and pass the fine image's edges.
        first = np.floor(-2 * origin / step) / 2 - 1
        corner = origin + (first + 0.25) * step
        rows, cols = (math.ceil(side) + 4 for side in 2 * np.array(fine.shape[1:]) / step)
        nodes = Geometry(_pair(step / 2), _pair(corner), 2 * geometry.sigma)
        return cls.through(
            Resampler(nodes, fine.shape[1:], (rows, cols)).down(fine), _pair(first), 0.5
        )

    def moved(self, rows: float, cols: float) -> Spline:
        """Moves the function that much further down and right."""
        return replace(self, origin=(self.origin[0] + rows, self.origin[1] + cols))

    def node_positions(self) -> tuple[np.ndarray, np.ndarray]:
        """Gives the positions of the rows of nodes, and of the columns of nodes."""
        rows, cols = (
            start + self.spacing * np.arange(count)
            for start, count in zip(self.origin, self.coefficients.shape[1:])
        )
        return rows, cols

    def at(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """Evaluates the spline as (band, ...), at positions of any one shape."""
        return np.asarray(self._sampled(rows, cols, [(0, 0)])[0])

    def with_slopes(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """Gives the values and their derivatives down and across, as (3, band, ...)."""
        return self._sampled(rows, cols, [(0, 0), (1, 0), (0, 1)])

    def on_grid(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """Evaluates it as (band, row, column), at each crossing of the given rows and columns."""
        matrices = []
        for axis, positions in enumerate((rows, cols)):
            nearest, rest = self._located(positions, axis)
            matrix = np.zeros((len(positions), self.coefficients.shape[1 + axis]), np.float32)
            taps = nearest + np.arange(-1, 2)[:, None]
            matrix[np.arange(len(positions)), taps] = self._weights(rest, 0)
            matrices.append(Banded(matrix, 64))
        return Separable(*matrices)(self.coefficients)

    def _located(self, positions: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
        """Gives the nearest nodes, and the distances from them in units of the spacing."""
        last = self.coefficients.shape[1 + axis] - 1
        nodes = np.clip((positions - self.origin[axis]) / self.spacing, 0.51, last - 0.51)
        nearest = np.rint(nodes)
        return nearest.astype(np.intp), (nodes - nearest).astype(np.float32, copy=False)

    def _weights(self, rest: np.ndarray, derivative: int) -> np.ndarray:
        if derivative:
            return np.array([rest - 0.5, -2 * rest, rest + 0.5]) / np.float32(self.spacing)
        return np.array([0.5 * (rest - 0.5) ** 2, 0.75 - rest * rest, 0.5 * (rest + 0.5) ** 2])

    def _sampled(
        self, rows: np.ndarray, cols: np.ndarray, derivatives: list[tuple[int, int]]
    ) -> np.ndarray:
        bands, _, width = self.coefficients.shape
        flat = self.coefficients.reshape(bands, -1)
        around = np.add.outer(np.arange(-1, 2) * width, np.arange(-1, 2))[..., None]
        out = np.empty((len(derivatives), bands, rows.size), np.float32)
        all_rows, all_cols = rows.ravel(), cols.ravel()
        for start in range(0, rows.size, _AT_ONCE):
            part = slice(start, start + _AT_ONCE)
            row, down = self._located(all_rows[part], 0)
            col, across = self._located(all_cols[part], 1)
            taps = around + (row * width + col)
            weights = [(self._weights(down, y), self._weights(across, x)) for y, x in derivatives]
            for band, values in enumerate(flat):
                near = values.take(taps, mode="clip")
                for result, (vertical, horizontal) in zip(out, weights):
                    lines = np.einsum("ijn,jn->in", near, horizontal)
                    np.einsum("in,in->n", lines, vertical, out=result[band, part])
        return out.reshape(len(derivatives), bands, *rows.shape)


def _pair(values: np.ndarray) -> tuple[float, float]:
    return float(values[0]), float(values[1])


def _prefiltered(matrix: np.ndarray) -> Banded:
    """Follows `matrix` with the filter that turns values at nodes into coefficients."""
    filtered = ndimage.spline_filter1d(matrix, 2, axis=0, mode="nearest")
    filtered[np.abs(filtered) < _NEGLIGIBLE] = 0
    return Banded(filtered / filtered.sum(axis=1, keepdims=True))


@lru_cache(maxsize=128)
def _prefilter(size: int) -> Banded:
    return _prefiltered(np.eye(size))


@lru_cache(maxsize=128)
def _doubling(size: int) -> Banded:
    return _prefiltered(lanczos_matrix(np.arange(-2, 2 * size + 1) / 2, size, _LOBES))
