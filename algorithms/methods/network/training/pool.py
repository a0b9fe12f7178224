"""The examples in use, held on the training device, and the patches that are cut from them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from ..architecture import Architecture
from .examples import MAX_SIDE, Example
from .recipes import Recipe

_FIRST_EXAMPLES = 8  # the pool grows from these, so that a short run starts at once
_CONTRAST_SPREAD = 0.25  # the deviation of the log of a patch's random scale
_LARGEST = 1000.0  # far beyond any ground, and within half precision


@dataclass(frozen=True)
class _Packed(Dataset):
    """Each example's planes as one (row, column, channel) array, its metric and its conditions."""

    examples: Callable[[int], Example]

    def __getitem__(self, number: int) -> list[torch.Tensor]:
        example = self.examples(number)
        planes = torch.tensor(np.concatenate([example.inputs, example.wanted, [example.weights]]))
        packed = planes.clamp_(-_LARGEST, _LARGEST).half().permute(1, 2, 0).contiguous()
        return [packed, torch.tensor(example.metric), torch.tensor(example.conditions)]


class Pool:
    """The examples in use. Patches depend on the seed and step alone, so a run can be resumed.

    Args:
        examples: Gives the example of any number, the same each time.
        architecture: The shape of the network that they are for.
        recipe: Sets the batches, and how fast examples are replaced.
        seed: Draws the patches.
        device: Where the examples are held.
        workers: How many further processes make examples.
    """

    def __init__(
        self,
        examples: Callable[[int], Example],
        architecture: Architecture,
        recipe: Recipe,
        seed: int,
        device: str,
        workers: int,
    ) -> None:
        self._source = _Packed(examples)
        self._recipe = recipe
        self._seed = seed
        self._workers = workers
        self._side = recipe.patch // architecture.stride * architecture.stride
        self._widths = [architecture.inputs, architecture.outputs, 1]
        self._stream: Iterator[list[torch.Tensor]] | None = None
        self._made = 0
        self._shapes = np.zeros((recipe.pool, 2), int)
        outputs, size = architecture.outputs, recipe.pool
        self._pixels = torch.empty(
            (size * MAX_SIDE**2, sum(self._widths)), dtype=torch.half, device=device
        )
        self._metrics = torch.zeros((size, outputs, outputs), device=device)
        self._conditions = torch.zeros((size, architecture.conditions), device=device)
        self._places = torch.zeros((4, recipe.batch), dtype=torch.long, device=device)
        self._scales = torch.ones(recipe.batch, device=device)

    def draw(self, step: int) -> None:
        """Chooses the patches of a step: random squares, flipped, turned and scaled."""
        recipe = self._recipe
        stop = _FIRST_EXAMPLES + step * recipe.batch // recipe.patches_per_example
        start = max(stop - recipe.pool, 0)
        self._fill(start, stop)
        rng = np.random.default_rng([self._seed, 0, step])
        slots = rng.integers(start, stop, recipe.batch) % recipe.pool
        heights, widths = self._shapes[slots].T
        corners = rng.integers(heights - self._side + 1) * widths
        corners += rng.integers(widths - self._side + 1) + slots * MAX_SIDE**2
        # A patch is a walk through the pixels, by one stride down and another across.
        strides = rng.permuted(np.stack([widths, np.ones_like(widths)]), axis=0)
        backwards = rng.random(strides.shape) < 0.5
        corners += (self._side - 1) * (strides * backwards).sum(axis=0)
        places = np.vstack([slots, corners, np.where(backwards, -strides, strides)])
        scales = np.exp(rng.normal(0, _CONTRAST_SPREAD, recipe.batch))
        self._places.copy_(torch.tensor(places), non_blocking=True)
        self._scales.copy_(torch.tensor(scales, dtype=torch.float32), non_blocking=True)

    def batch(self) -> list[torch.Tensor]:
        """Stacks the fields of `Example` for the patches last drawn, on the device."""
        slots, (corners, down, across) = self._places[0], self._places[1:, :, None, None]
        steps = torch.arange(self._side, device=slots.device)
        patches = self._pixels[corners + down * steps[:, None] + across * steps]
        inputs, wanted, weights = patches.float().permute(0, 3, 1, 2).split(self._widths, dim=1)
        scales = self._scales[:, None, None]
        return [
            inputs * scales[:, None],
            wanted * scales[:, None],
            weights,
            self._metrics[slots] / scales,
            self._conditions[slots],
        ]

    def close(self) -> None:
        """Stops the workers. Left running beside a GPU, they keep Python from exiting."""
        self._stream = None

    def _fill(self, start: int, stop: int) -> None:
        if self._stream is None:
            self._made = start
            loader = DataLoader(
                self._source,
                batch_size=None,
                sampler=range(start, sys.maxsize),
                num_workers=self._workers,
                pin_memory=self._pixels.is_cuda,
            )
            self._stream = iter(loader)
        for number in range(self._made, stop):
            planes, metric, conditions = next(self._stream)
            slot, pixels = number % self._recipe.pool, planes.flatten(0, 1)
            self._shapes[slot] = planes.shape[:2]
            self._pixels[slot * MAX_SIDE**2 :][: len(pixels)].copy_(pixels, non_blocking=True)
            self._metrics[slot].copy_(metric, non_blocking=True)
            self._conditions[slot].copy_(conditions, non_blocking=True)
        self._made = stop
