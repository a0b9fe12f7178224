"""The training loop, for any architecture. Import this only where torch is wanted."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..architecture import CONDITION, Architecture
from ..checkpoint import Checkpoint
from ..torch_network import TorchNetwork, best_device
from .examples import Example
from .muon import Muon
from .pool import Pool
from .recipes import Recipe

_RIM = 3  # pixels of a patch that see too much padding to be scored
_WARM_UP = 50  # steps
_EAGER_STEPS = 3  # on CUDA, before a step is recorded; they create the optimisers' state
_DECAY_SHARE = 0.7  # of the schedule, over which the rate falls to 0


def untrained(architecture: Architecture, seed: int) -> Checkpoint:
    """Draws Gaussian weights and a zero last layer, so training starts at the linear estimate."""
    rng = np.random.default_rng(seed)
    weights = {
        name: np.zeros(shape, np.float32) for name, shape in architecture.parameter_shapes.items()
    }
    for layer in architecture.layers[:-1]:
        weight = weights[f"{layer.name}.weight"]
        weight[:] = rng.normal(0, math.prod(weight.shape[1:]) ** -0.5, weight.shape)
    for layer in architecture.normalised:
        for part in ("weight", "running_var"):
            weights[f"{layer.name}_norm.{part}"][:] = 1
    return Checkpoint(architecture, weights)


def _has_bfloat16(device: str) -> bool:
    """Tells whether the hardware has bfloat16, which about doubles the speed."""
    if device == "cuda":
        return torch.cuda.get_device_capability()[0] >= 8
    return device == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


class _Replayed:
    """A step that is recorded once as a CUDA graph.

    It has about a thousand kernels, most of which take longer to launch than to run.
    """

    def __init__(self, step: Callable[[], torch.Tensor]) -> None:
        self._step = step
        self._calls = 0
        self._graph = torch.cuda.CUDAGraph()
        self._stream = torch.cuda.Stream()  # the default one cannot be recorded

    def __call__(self) -> torch.Tensor:
        self._calls += 1
        if self._calls <= _EAGER_STEPS:
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                loss = self._step()
            torch.cuda.synchronize()
            return loss
        if self._calls == _EAGER_STEPS + 1:
            with torch.cuda.graph(
                self._graph, stream=self._stream, capture_error_mode="thread_local"
            ):
                self._loss = self._step()
        self._graph.replay()
        return self._loss.clone()


class Trainer:
    """Trains a network one step at a time.

    Args:
        start: The network to begin with.
        examples: Gives the example of any number, the same each time. None is smaller than a patch.
        recipe: The schedule.
        seed: Draws the patches.
        workers: How many further processes make examples. Within QGIS there must be none.
    """

    def __init__(
        self,
        start: Checkpoint,
        examples: Callable[[int], Example],
        recipe: Recipe,
        seed: int,
        workers: int = 0,
    ) -> None:
        self.device = best_device()
        self.step = 0
        self._start = start
        self._recipe = recipe
        self._pool = Pool(examples, start.architecture, recipe, seed, self.device, workers)
        self._network = TorchNetwork.of(start).to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._optimisers = self._make_optimisers()
        self._learn = _Replayed(self._one_step) if self.device == "cuda" else self._one_step
        self._half = _has_bfloat16(self.device)

    def _rate(self) -> Any:
        """Makes a learning rate as a tensor, which a recorded step reads from the device."""
        return torch.zeros((), device="cuda" if self.device == "cuda" else "cpu")

    def _make_optimisers(self) -> list[torch.optim.Optimizer]:
        recipe = self._recipe
        named = dict(self._network.named_parameters())
        names = [layer.name for layer in self._start.architecture.layers]
        optimisers: list[torch.optim.Optimizer] = []
        if recipe.muon:
            hidden = [named.pop(f"{name}.weight") for name in names[:-1]]
            optimisers.append(Muon(hidden, self._rate(), recipe.weight_decay))
        final = [named.pop(key) for key in list(named) if key.split(".")[0] in names[-2:]]
        groups: list[dict[str, Any]] = [
            {"params": list(named.values()), "lr": self._rate()},
            {"params": final, "lr": self._rate(), "share": recipe.final_share},
        ]
        on_cuda = self.device == "cuda"
        adam = torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, capturable=on_cuda)
        return [*optimisers, adam]

    def advance(self, share: float) -> torch.Tensor:
        """Takes one step, `share` of the way through the schedule, and gives the loss."""
        rate = self._recipe.rate
        if self._recipe.anneal:
            rate *= min(1, (self.step + 1) / _WARM_UP, (1 - share) / _DECAY_SHARE)
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"].fill_(rate * group.get("share", 1))
        self._pool.draw(self.step)
        self.step += 1
        return self._learn()

    def _one_step(self) -> torch.Tensor:
        inputs, wanted, weights, metrics, conditions = self._pool.batch()
        kind = "cuda" if self.device == "cuda" else "cpu"
        with torch.autocast(kind, torch.bfloat16, enabled=self._half, cache_enabled=False):
            predicted = self._network(inputs, conditions)
        error = ((predicted.float() - wanted) * weights)[..., _RIM:-_RIM, _RIM:-_RIM].flatten(2)
        # Not a batched matrix product: conda's QGIS sends that to OpenBLAS, which crashes on it.
        squares = (metrics[..., None] * error[:, None]).sum(dim=2).square().sum(dim=1)
        loss = squares.mean() if self._recipe.squared_loss else (squares + 1).sqrt().mean() - 1
        self._network.zero_grad()
        loss.backward()
        if not self._recipe.offsets:
            self._hold_offsets()
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), 1.0, foreach=True)
        for optimiser in self._optimisers:
            optimiser.step()
        return loss.detach()

    def _hold_offsets(self) -> None:
        for name, parameter in self._network.named_parameters():
            if name.endswith(".bias"):
                parameter.grad.zero_()
            elif name == CONDITION:
                parameter.grad[len(parameter) // 2 :] = 0

    def close(self) -> None:
        """Stops the processes that make examples."""
        self._pool.close()

    def checkpoint(self) -> Checkpoint:
        """Gives the network as it is now."""
        return replace(self._start, weights=self._network.weights(), training={})

    def save_state(self, path: Path) -> None:
        """Saves all that a run needs to resume."""
        state = {
            "network": self._network.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self._optimisers],
            "step": self.step,
        }
        partial = path.with_suffix(".part")
        torch.save(state, partial)
        partial.replace(path)

    def load_state(self, path: Path) -> None:
        """Resumes from a file of `save_state`."""
        state = torch.load(path, map_location=self.device, weights_only=True)
        self._network.load_state_dict(state["network"])
        for optimiser, saved in zip(self._optimisers, state["optimisers"]):
            # The groups' settings suit this device, which may not be the one that saved them.
            optimiser.load_state_dict({**optimiser.state_dict(), "state": saved["state"]})
        self.step = state["step"]
