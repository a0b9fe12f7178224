"""Running any network on any window of a chip, so that every tiling gives one result."""

from __future__ import annotations

import ctypes
import math
import platform
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec

import numpy as np

from ...core.grid import Window
from ...core.machine import core_count
from ...core.pair import Chip
from ...core.progress import Progress
from .architecture import Architecture
from .checkpoint import Checkpoint, bundled
from .numpy_network import NumpyInference

Inference = Callable[[np.ndarray, Progress], np.ndarray]

_TILE = 576  # cells a side; it bounds the feature maps' memory
_TORCH_TILE = 320  # torch holds whole maps, and not a few rows of them
# What one core computes while a pixel passes through a GPU, and while torch and CUDA start.
_GPU_FLOP_PER_PIXEL = 15_000
_GPU_START_FLOP = 300e9


@dataclass(frozen=True)
class Frame:
    """The fine pixels that a network must see, to give its result on a window of a chip.

    Args:
        architecture: The network's shape.
        window: Where the result is wanted.
        wanted: That window, grown to whole cells and then by the halo.
        known: The part of `wanted` that lies in the chip.
    """

    architecture: Architecture
    window: Window
    wanted: Window
    known: Window

    @classmethod
    def around(cls, window: Window, chip: Chip, architecture: Architecture) -> Frame:
        stride, halo = architecture.stride, architecture.halo
        # Cells are anchored on the whole image, not on the chip.
        top = window.row - (chip.corner[0] + window.row) % stride
        left = window.col - (chip.corner[1] + window.col) % stride
        bottom = window.bottom + -(chip.corner[0] + window.bottom) % stride
        right = window.right + -(chip.corner[1] + window.right) % stride
        wanted = Window.between(top - halo, left - halo, bottom + halo, right + halo)
        return cls(architecture, window, wanted, wanted.intersect(chip.whole))

    def filled(self, channels: np.ndarray) -> np.ndarray:
        """Mirrors the input on `known` out to all of `wanted`."""
        known, wanted = self.known, self.wanted
        if known == wanted:
            return channels
        rows = (known.row - wanted.row, wanted.bottom - known.bottom)
        cols = (known.col - wanted.col, wanted.right - known.right)
        return np.pad(channels, ((0, 0), rows, cols), "symmetric")

    def results(
        self, inference: Inference, channels: np.ndarray, progress: Progress
    ) -> Iterator[tuple[Window, np.ndarray]]:
        """Yields pieces of the window, counted from its corner, with the network's result there.

        Args:
            inference: Runs the network.
            channels: The input on `wanted`.
            progress: Is only asked whether to cancel.
        """
        halo, stride = self.architecture.halo, self.architecture.stride
        shape = self.wanted.shape
        window = self.window.within(self.wanted)
        area = Window.whole(shape).padded(-halo, shape)
        cells = max(area.shape) / stride
        most = _TORCH_TILE if self.architecture.needs_torch else _TILE
        for tile in area.tiles(stride * math.ceil(cells / math.ceil(cells / most))):
            result = inference(tile.padded(halo, shape).cut(channels), progress)
            useful = tile.intersect(window)
            yield useful.within(window), useful.within(tile).cut(result)


def _may_have_gpu() -> bool:
    """Looks for a GPU's driver, as importing torch takes seconds and hundreds of megabytes."""
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


@cache
def usable_gpu() -> tuple[str | None, str]:
    """Gives the torch device of a GPU that works, if there is one, and a line for the log."""
    if not (_may_have_gpu() and find_spec("torch")):
        return None, ""
    try:
        from .torch_network import TorchInference, best_device

        if best_device() == "cpu":
            return None, ""
        checkpoint = bundled("fast")
        shape = checkpoint.architecture
        probe = np.zeros((shape.inputs, *[2 * shape.halo + shape.stride] * 2), np.float32)
        inference = TorchInference(
            checkpoint.conditioned(np.zeros(shape.conditions)), best_device()
        )
        inference(probe, Progress())  # an unsupported card fails here
    except (ImportError, OSError, RuntimeError) as error:
        return None, f"torch cannot use the GPU ({error}), so the network runs on the CPU."
    return best_device(), f"The network runs on the GPU ({best_device()})."


def is_quicker_on_gpu(checkpoint: Checkpoint, pixels: int, progress: Progress) -> bool:
    """Tells whether a GPU is there, and would beat the cores on a scene of so many pixels."""
    flop = checkpoint.architecture.flop_per_pixel / core_count()
    if flop < _GPU_FLOP_PER_PIXEL or flop * pixels < _GPU_START_FLOP:
        return False
    device, line = usable_gpu()
    if line:
        progress.log(line)
    return device is not None


def inference_for(checkpoint: Checkpoint, on_gpu: bool) -> Inference:
    """Runs a network that needs no conditions: on a GPU if asked and there, and else in NumPy."""
    device = usable_gpu()[0] if on_gpu else None
    if device or checkpoint.architecture.needs_torch:
        from .torch_network import TorchInference

        return TorchInference(checkpoint, device or "cpu")
    return NumpyInference(checkpoint)
