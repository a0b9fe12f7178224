"""Model files of earlier formats, brought to the present one."""

from __future__ import annotations

from typing import Any

import numpy as np

from .architecture import CONDITION, CONDITIONS, UNFOLDED

_FORMAT_1_INPUTS = 5
_FORMAT_1_SHAPES = {
    "dccnp": {
        "stages": [[layer.name for layer in stage] for stage in UNFOLDED.stages],
        "stride": 1,
    },
    "fast": {"stages": [["first"], ["middle0"], ["last"]], "stride": 2},
}


def from_format_1(
    description: dict[str, Any], weights: dict[str, np.ndarray]
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Upgrades format 1, which named one of two fixed shapes. Its networks saw neither the MS's
    error nor the conditions, so they get zero weights for both, and compute as before."""
    shape = _FORMAT_1_SHAPES[description["architecture"]]
    upgraded = {**description, **shape, "task": "pansharpening"}
    first = weights["first.weight"]
    added = first.shape[1] // _FORMAT_1_INPUTS  # one channel, folded into cells
    return upgraded, {
        **weights,
        "first.weight": np.pad(first, ((0, 0), (0, added), (0, 0), (0, 0))),
        CONDITION: np.zeros((2 * len(first), CONDITIONS), np.float32),
    }
