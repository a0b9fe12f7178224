"""Inference in NumPy.

Feature maps are flat, (channel, pixel), so that a spatial shift is an offset and every convolution
is a matrix product. Pixels that wrap around a row's end spoil only the halo. Each layer runs in
pieces that stay in the cache, over a span that shrinks as the halo is used up.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...core.blas import matmul
from ...core.progress import Progress
from .architecture import Layer
from .checkpoint import Checkpoint

_PIECE = 2048  # pixels


def _pieces(start: int, stop: int) -> Iterator[tuple[int, int]]:
    return ((low, min(low + _PIECE, stop)) for low in range(start, stop, _PIECE))


def _maps(channels: int, pixels: int) -> np.ndarray:
    """Zeroed feature maps under a row of ones, which carries the biases through the products."""
    # Rows a power of two apart would evict one another from the cache.
    maps = np.zeros((channels + 1, pixels // 32 * 32 + 48), np.float32)[:, :pixels]
    maps[0] = 1
    return maps


def _relu(maps: np.ndarray, out: np.ndarray) -> None:
    # NumPy's loop for two arrays is vectorised; the one for an array and a scalar is not.
    np.maximum(maps, _ZEROS[: maps.shape[1]], out=out)


_ZEROS = np.zeros(_PIECE + 2, np.float32)


def fold(channels: np.ndarray, stride: int) -> np.ndarray:
    """torch's pixel_unshuffle."""
    count, height, width = channels.shape
    cells = channels.reshape(count, height // stride, stride, width // stride, stride)
    return cells.transpose(0, 2, 4, 1, 3).reshape(-1, height // stride, width // stride)


def _unfold(cells: np.ndarray, stride: int) -> np.ndarray:
    if stride == 1:
        return cells
    count, height, width = cells.shape
    phases = stride**2
    image = np.empty((count // phases, stride * height, stride * width), np.float32)
    for phase in range(phases):
        image[:, phase // stride :: stride, phase % stride :: stride] = cells[phase::phases]
    return image


class NumpyInference:
    """Maps (channel, row, column), halo included, to the result for what lies inside the halo.

    Args:
        checkpoint: A network that takes no conditions, or has been `conditioned`.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._architecture = checkpoint.architecture
        self._matrices = {}
        for stage in checkpoint.architecture.stages:
            for layer in stage:
                weight = checkpoint.weights[f"{layer.name}.weight"]
                if len(stage) == 2 or layer.side == 1:
                    # Rows are (row offset, column offset, output).
                    taps = weight.transpose(2, 3, 0, 1).reshape(-1, layer.inputs)
                else:
                    # Rows are (column offset, output); columns are (row offset, input).
                    taps = weight.transpose(3, 0, 2, 1).reshape(-1, 3 * layer.inputs)
                bias = np.pad(
                    checkpoint.weights[f"{layer.name}.bias"], (0, len(taps) - len(weight))
                )
                self._matrices[layer.name] = np.ascontiguousarray(np.c_[bias, taps], np.float32)

    def __call__(self, channels: np.ndarray, progress: Progress) -> np.ndarray:
        maps, width, margin = self._body(channels, progress)
        out = np.empty((self._architecture.layers[-1].outputs, maps.shape[1]), np.float32)
        self._convolve("last", maps, out, width, margin + 1, relu=False)
        inner = slice(margin + 1, -margin - 1)
        return _unfold(out.reshape(len(out), -1, width)[:, inner, inner], self._architecture.stride)

    def features(self, channels: np.ndarray, progress: Progress) -> np.ndarray:
        """What the last layer reads: the result's grid, one cell wider on each side."""
        maps, width, margin = self._body(channels, progress)
        return maps.reshape(len(maps), -1, width)[:, margin:-margin, margin:-margin]

    def _body(self, channels: np.ndarray, progress: Progress) -> tuple[np.ndarray, int, int]:
        """The last feature maps, their width, and the margin that is no longer valid."""
        architecture = self._architecture
        cells = fold(channels, architecture.stride)
        width, source = cells.shape[2], cells.reshape(len(cells), -1)
        widest = max(stage[0].inputs for stage in architecture.stages[1:])
        maps, spare = (_maps(widest, source.shape[1]) for _ in range(2))
        margin = 0
        for stage, following in zip(architecture.stages, architecture.stages[1:]):
            progress.check()
            layer = stage[0]
            if len(stage) == 2:
                self._grow(layer, stage[1], maps, width, margin)
            else:
                if layer.side == 1:
                    self._mix(layer.name, maps, spare, margin * width)
                else:
                    self._convolve(
                        layer.name, source, spare[1 : layer.outputs + 1], width, margin + 1
                    )
                maps, spare = spare, maps
            margin += stage[-1].side // 2
            source = maps[1 : following[0].inputs + 1]
        return source, width, margin

    def _convolve(
        self,
        name: str,
        source: np.ndarray,
        out: np.ndarray,
        width: int,
        margin: int,
        relu: bool = True,
    ) -> None:
        """A 3 x 3 layer: three rows stacked, one product, and three columns summed."""
        inputs, outputs = len(source), len(out)
        stacked, products = _maps(3 * inputs, _PIECE + 2), _maps(3 * outputs, _PIECE + 2)[1:]
        edge = margin * width + 1
        for low, high in _pieces(edge, source.shape[1] - edge):
            size = high - low
            for row in range(3):
                start = low - 1 + (row - 1) * width
                rows = slice(1 + row * inputs, 1 + (row + 1) * inputs)
                stacked[rows, : size + 2] = source[:, start : start + size + 2]
            matmul(self._matrices[name], stacked[:, : size + 2], out=products[:, : size + 2])
            total = products[:outputs, :size]
            total += products[outputs : 2 * outputs, 1 : size + 1]
            if relu:
                total += products[2 * outputs :, 2 : size + 2]
                _relu(total, out[:, low:high])
            else:
                np.add(total, products[2 * outputs :, 2 : size + 2], out=out[:, low:high])

    def _grow(self, first: Layer, second: Layer, maps: np.ndarray, width: int, margin: int) -> None:
        """One dense unit. Its 3 x 3 layer is one product, whose nine parts are added where due."""
        bottleneck, grow = self._matrices[first.name], self._matrices[second.name]
        count = first.inputs
        narrow, products = _maps(len(bottleneck), _PIECE), _maps(len(grow), _PIECE)[1:]
        taps = products.reshape(3, 3, second.outputs, _PIECE)
        out = maps[count + 1 : count + 1 + second.outputs]
        out[:] = 0
        edge = margin * width
        for low, high in _pieces(edge + 1, maps.shape[1] - edge - 1):
            size = high - low
            matmul(bottleneck, maps[: count + 1, low:high], out=narrow[1:, :size])
            _relu(narrow[1:, :size], narrow[1:, :size])
            matmul(grow, narrow[:, :size], out=products[:, :size])
            for row in range(3):
                for col in range(3):
                    start = low - (row - 1) * width - (col - 1)
                    out[:, start : start + size] += taps[row, col, :, :size]
        for low, high in _pieces(0, maps.shape[1]):
            _relu(out[:, low:high], out[:, low:high])

    def _mix(self, name: str, maps: np.ndarray, out: np.ndarray, edge: int) -> None:
        """A 1 x 1 layer."""
        matrix = self._matrices[name]
        for low, high in _pieces(edge, maps.shape[1] - edge):
            piece = out[1 : len(matrix) + 1, low:high]
            matmul(matrix, maps[: matrix.shape[1], low:high], out=piece)
            _relu(piece, piece)
