"""The networks in torch, for training and for GPUs. Import this only where torch is wanted."""

from __future__ import annotations

import threading

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ...core.progress import Progress
from .architecture import Architecture
from .checkpoint import Checkpoint
from .forms import SCALES


def best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


class TorchNetwork(nn.ModuleDict):
    """Maps (batch, channel, row, column) to a result of the same size."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        if architecture.conditions:
            width = 2 * architecture.layers[0].outputs
            self["condition"] = nn.Linear(architecture.conditions, width, bias=False)
        for x in architecture.layers:
            self[x.name] = nn.Conv2d(x.inputs, x.outputs, x.side, padding=x.side // 2)
        for x in architecture.normalised:
            self[f"{x.name}_norm"] = nn.BatchNorm2d(x.inputs)
        self.architecture = architecture

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> TorchNetwork:
        network = cls(checkpoint.architecture)
        weights = {name: torch.tensor(value) for name, value in checkpoint.weights.items()}
        network.load_state_dict({**network.state_dict(), **weights})
        return network

    def weights(self) -> dict[str, np.ndarray]:
        state, names = self.state_dict(), self.architecture.parameter_shapes
        return {name: np.array(state[name].cpu().numpy(), order="C") for name in names}

    def forward(self, x: torch.Tensor, conditions: torch.Tensor | None = None) -> torch.Tensor:
        """Runs the network. `conditions` is (batch, number), for an architecture that takes any."""
        x = functional.pixel_unshuffle(x, self.architecture.stride)
        x = x.contiguous(memory_format=torch.channels_last)
        if self.architecture.wiring == "multiscale":
            return self._multiscale(x)
        x = self["first"](x)
        if self.architecture.conditions:
            scale, shift = self["condition"](conditions)[..., None, None].chunk(2, dim=1)
            x = torch.addcmul(shift, x, 1 + scale)
        if self.architecture.wiring == "batch norm":
            return self._with_batch_norm(x)
        # Every reader of a feature map starts with a ReLU, so it is applied once, at the source.
        x = x.relu_()
        for stage in self.architecture.stages[1:-1]:
            result = x
            for layer in stage:
                result = self[layer.name](result).relu_()
            x = torch.cat([x, result], dim=1) if len(stage) == 2 else result
        return functional.pixel_shuffle(self["last"](x), self.architecture.stride)

    def _with_batch_norm(self, x: torch.Tensor) -> torch.Tensor:
        """Runs all but the first layer. Each reader normalises the maps before its ReLU."""
        for stage in self.architecture.stages[1:]:
            result = x
            for layer in stage:
                result = self[f"{layer.name}_norm"](result) if len(stage) == 2 else result
                result = self[layer.name](result.relu())
            x = torch.cat([x, result], dim=1) if len(stage) == 2 else result
        return x

    def _multiscale(self, x: torch.Tensor) -> torch.Tensor:
        """Adds a deep branch, with two residual blocks of three kernel sizes, to a shallow one."""
        deep = x
        for entry, block in (("first", "wide"), ("narrowing", "narrow")):
            deep = self[entry](deep).relu()
            deep = deep + torch.cat([self[f"{block}{side}"](deep) for side in SCALES], dim=1).relu()
        shallow = self["shallow1"](self["shallow0"](x).relu()).relu()
        return torch.add(self["last"](deep), self["shallow2"](shallow))


class TorchInference:
    """The counterpart of `NumpyInference` on a torch device."""

    def __init__(self, checkpoint: Checkpoint, device: str) -> None:
        self._network = TorchNetwork.of(checkpoint).to(device).eval()
        self._device = device
        self._one_at_a_time = threading.Lock()  # bounds the device's memory

    def __call__(self, channels: np.ndarray, progress: Progress) -> np.ndarray:
        halo = self._network.architecture.halo
        with self._one_at_a_time, torch.inference_mode():
            progress.check()
            result = self._network(torch.tensor(channels[None], device=self._device))
            return np.asarray(result[0, :, halo:-halo, halo:-halo].cpu().numpy())
