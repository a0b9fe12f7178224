"""The Muon optimiser, for convolutions. Import this only where torch is wanted.

It steps along the momentum with all its singular values set to about 1, so that a layer's weak
directions learn as fast as its strong ones. torch's own takes only matrices, in bfloat16, which
most processors lack.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import torch

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Jordan et al. 2024
_ITERATIONS = 5
_ADAM_STEP = 0.2  # the typical size of Adam's steps over its rate; one rate then serves both


class Muon(torch.optim.Optimizer):
    def __init__(
        self, weights: Iterable[torch.Tensor], rate: torch.Tensor, weight_decay: float
    ) -> None:
        super().__init__(weights, {"lr": rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, _closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            kept = 1 - group["lr"] * group["weight_decay"]
            for weight in group["params"]:
                state = self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(weight)
                state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
                ahead = weight.grad.lerp(state["momentum"], _MOMENTUM).reshape(len(weight), -1)
                size = _ADAM_STEP * math.sqrt(max(ahead.shape))
                direction = _orthogonalised(ahead).reshape(weight.shape)
                weight.mul_(kept).sub_(direction * (size * group["lr"]))


def _orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
