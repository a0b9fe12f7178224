"""Holding deblurring back where the PAN is calm.

There the PAN cannot confirm a band's own detail. If deblurring leaves such ground rougher than the
MS showed it, the bands keep more of their recorded colour there. Some of that detail is real: on
the training pairs that need this, it costs about 1% of ERGAS.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core.pair import Chip
from ...quality.artefacts import artefacts
from .start import Start

_CHIPS = 3
_CALM_SHARE = 0.35  # of the ground; at this quantile of the contrast, half as much is held back


def restrained(start: Start, chips: Sequence[Chip]) -> Start:
    """The start, held back just enough to invent no texture in a sample. An exact MS needs none."""
    chips = chips[:_CHIPS]
    free = _texture(start, chips)
    if free <= 1:
        return start
    contrast = np.concatenate([start.layers(chip).contrast[chip.trusted] for chip in chips])
    start = replace(start, calm=float(np.quantile(contrast, _CALM_SHARE)))
    held = _texture(replace(start, restraint=1.0), chips)
    needed = (free - 1) / max(free - held, free - 1)
    return replace(start, restraint=needed * start.transfer.roughness)


def _texture(start: Start, chips: Sequence[Chip]) -> float:
    found = (artefacts(start.layers(chip).inject(chip.whole)[0], chip) for chip in chips)
    return float(np.mean([one.invented_texture for one in found if one] or 0))
