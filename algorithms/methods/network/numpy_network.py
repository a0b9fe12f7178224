"""Inference in NumPy.

The image streams through all layers a few rows at a time, so the feature maps stay small however
tall it is. Maps are (row, channel, column), and every layer is a few matrix products on them.
Pixels that wrap around a row's end spoil only the halo.

Down the columns, a 3 x 3 layer is Winograd's minimal filter F(6, 3), which gives six rows for the
products of eight instead of eighteen (Lavin and Gray, "Fast Algorithms for Convolutional Neural
Networks", 2016).
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import takewhile

import numpy as np

from ...core.blas import prepared
from ...core.progress import Progress
from .architecture import Convolution
from .checkpoint import Checkpoint

_ROWS = 6  # of one step
_READ = _ROWS + 2
_NODES = (0, 1, -1, 2, -2, 0.5, -0.5)  # and infinity; these keep rounding errors near 1e-6


def _powers(count: int) -> np.ndarray:
    """Maps a polynomial's `count` coefficients to its values at the nodes."""
    return np.vstack([np.vander(_NODES, count, increasing=True), np.eye(count)[-1]])


# Filtering is the transpose of multiplying polynomials, which is done at the nodes.
_TAPS_TO_NODES = _powers(3)
_ROWS_TO_NODES = np.ascontiguousarray(np.linalg.inv(_powers(_READ)).T, np.float32)
# It also sums the three column offsets, and adds the bias from a last row.
_NODES_TO_ROWS = np.ascontiguousarray(
    np.c_[_powers(_ROWS).T.repeat(3, axis=1), np.ones(_ROWS)], np.float32
)


def fold(channels: np.ndarray, stride: int) -> np.ndarray:
    """Folds each cell of `stride` pixels a side into channels, as torch's pixel_unshuffle does."""
    cells = _as_cells(channels, stride)
    return np.moveaxis(cells, 0, 3).reshape(-1, len(cells), cells.shape[-1])


def _as_cells(channels: np.ndarray, stride: int) -> np.ndarray:
    """Views it as (row of cells, channel, row in cell, column in cell, column of cells)."""
    count, height, width = channels.shape
    cells = channels.reshape(count, height // stride, stride, width // stride, stride)
    return cells.transpose(1, 0, 2, 4, 3)


class NumpyInference:
    """Maps (channel, row, column), halo included, to the result for what lies inside the halo.

    Args:
        checkpoint: A network that takes no conditions, or has been `conditioned`.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._architecture = checkpoint.architecture
        self._weights = {}
        for layer in checkpoint.architecture.layers:
            weight, bias = (checkpoint.weights[f"{layer.name}.{x}"] for x in ("weight", "bias"))
            if layer.side == 1:
                matrix = np.c_[bias, weight[:, :, 0, 0]]
            else:
                # For each node, rows are (column offset, output).
                matrix = np.einsum("nr,oirc->ncoi", _TAPS_TO_NODES, weight)
                matrix = matrix.reshape(_READ, -1, layer.inputs)
            self._weights[layer.name] = np.ascontiguousarray(matrix, np.float32), bias

    def __call__(self, channels: np.ndarray, progress: Progress) -> np.ndarray:
        stride = self._architecture.stride
        return self._run(self._architecture.stages, channels, stride, progress)

    def features(self, channels: np.ndarray, progress: Progress) -> np.ndarray:
        """Gives what the last layer reads: the result's grid, one cell wider on each side."""
        return self._run(self._architecture.stages[:-1], channels, 1, progress)

    def _run(
        self,
        stages: Sequence[Sequence[Convolution]],
        channels: np.ndarray,
        side: int,
        progress: Progress,
    ) -> np.ndarray:
        """Gives the stages' result, with each cell unfolded into pixels, `side` to a side."""
        stride = self._architecture.stride
        cells = _as_cells(channels, stride)
        height, width = len(cells), cells.shape[-1]
        stream = _Stream(stages, self._weights, width)
        halo = sum(stage[-1].side // 2 for stage in stages)
        inlet = stream.inlet[..., :width].reshape(_ROWS, -1, stride, stride, width)
        outlet = stream.outlet[..., halo : width - halo]
        outlet = outlet.reshape(_ROWS, -1, side, side, width - 2 * halo)
        shape = (outlet.shape[1], side * (height + _ROWS), side * outlet.shape[-1])
        result = np.empty(shape, np.float32)
        # One column of each cell at a time, or NumPy's inner loop would run over that short axis.
        columns = list(zip(np.moveaxis(_as_cells(result, side), 3, 0), np.moveaxis(outlet, 3, 0)))
        for top in range(0, height, _ROWS):
            progress.check()
            inlet[: height - top] = cells[top : top + _ROWS]
            stream.step()
            for target, source in columns:
                target[top : top + _ROWS] = source
        return result[:, 2 * halo * side : height * side]


class _Stream:
    """The layers as a stream. Each `step` takes new rows from `inlet`, and fills `outlet`.

    Every 3 x 3 layer makes those lag by one row.
    """

    def __init__(
        self,
        stages: Sequence[Sequence[Convolution]],
        weights: Mapping[str, tuple[np.ndarray, np.ndarray]],
        width: int,
    ) -> None:
        self._weights = weights
        # Rows a power of two apart would evict one another from the cache.
        self._width = (width + 7) // 16 * 16 + 8
        self._work: list[Callable[[], object]] = []
        self._carried: list[tuple[np.ndarray, np.ndarray]] = []
        layers = [layer for stage in stages for layer in stage]
        inputs = max(layer.inputs for layer in layers if layer.side == 3)
        self._at_nodes = np.zeros(_READ * inputs * self._width, np.float32)
        self._zeros = np.zeros((max(layer.outputs for layer in layers), self._width), np.float32)

        maps = self._maps(layers[0].inputs, stages)
        self.inlet = maps[-_ROWS:, 1:]
        for done, (*bottleneck, layer) in enumerate(stages, 1):
            if bottleneck:
                maps = self._add_dense_unit(bottleneck[0], layer, maps)
            else:
                source, maps = maps, self._maps(layer.outputs, stages[done:])
                self._add(layer, source, maps[-_ROWS:, 1 : 1 + layer.outputs])
        self.outlet = maps[-_ROWS:, 1:]

    def step(self) -> None:
        for work in self._work:
            work()
        for old, new in self._carried:
            old[...] = new

    def _maps(self, channels: int, readers: Sequence[Sequence[Convolution]]) -> np.ndarray:
        """Allocates feature maps under a channel of ones, which carries the 1 x 1 layers' biases.

        They have room for what the dense units among their `readers` append and, above the new
        rows, for the old ones that are still needed.
        """
        units = list(takewhile(lambda stage: len(stage) == 2, readers))
        channels += sum(second.outputs for _, second in units)
        old = len(units) + sum(stage[0].side - 1 for stage in readers[len(units) :][:1])
        maps = np.zeros((old + _ROWS, 1 + channels, self._width), np.float32)
        maps[:, 0] = 1
        self._carried.append((maps[:old], maps[_ROWS:]))
        return maps

    def _add_dense_unit(
        self, first: Convolution, second: Convolution, maps: np.ndarray
    ) -> np.ndarray:
        """Returns the maps as far as the unit has filled them, which is one row short."""
        narrow = self._maps(first.outputs, [[second]])
        self._add(first, maps, narrow[-_ROWS:, 1:])
        filled, start = maps[:-1], 1 + first.inputs
        self._add(second, narrow, filled[-_ROWS:, start : start + second.outputs])
        return filled

    def _add(self, layer: Convolution, maps: np.ndarray, out: np.ndarray) -> None:
        matrix, bias = self._weights[layer.name]
        if layer.side == 1:
            self._work.append(prepared(matrix, maps[-_ROWS:, : 1 + layer.inputs], out))
        else:
            self._add_convolution(matrix, bias, maps[-_READ:, 1:], out)
        if layer.name != "last":
            # NumPy's loop for two arrays is vectorised; the one for an array and a scalar is not.
            self._work.append(partial(np.maximum, out, self._zeros[: layer.outputs], out=out))

    def _add_convolution(
        self, matrices: np.ndarray, bias: np.ndarray, rows: np.ndarray, out: np.ndarray
    ) -> None:
        at_nodes = self._at_nodes[: rows.size].reshape(rows.shape)
        size = out[0].size
        # The three column offsets line up when read in rows one longer than they were written.
        terms = np.zeros((3 * _READ + 1, size + 1), np.float32)
        terms[-1, :size] = bias.repeat(self._width)
        products = terms[:-1].reshape(_READ, -1)[:, 1:-2].reshape(_READ, -1, self._width)
        self._work += [
            prepared(_ROWS_TO_NODES, rows.reshape(_READ, -1), at_nodes.reshape(_READ, -1)),
            prepared(matrices, at_nodes, products),
            prepared(_NODES_TO_ROWS, terms[:, :size], out.reshape(_ROWS, size)),
        ]
