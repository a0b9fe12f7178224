"""Moving an input's further bands as its leading group was moved, so that they stay together."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..core.displacement import Displacement, inverse
from ..core.grid import Geometry
from ..core.image import Source
from ..core.progress import Progress
from ..core.warping import Moved
from .inputs import Inputs

_INTERPOLATION = 18  # pixels that `Moved` reads past the positions that it needs


def shifted_like_the_coarse(inputs: Inputs, lead: Inputs, progress: Progress) -> Inputs:
    """Another coarse group, with its grid shifted as the measured `lead`'s was.

    It is then measured for what remains. Alone, a thermal or 60 m band may show too little to
    match, and would be left behind.
    """
    move = _move(lead, "fine")
    if move is None:
        return inputs
    geometry, displacement = move
    rows, cols = np.multiply(displacement.shift, geometry.step).tolist()
    progress.log(
        f"They are first moved with the finer bands, by {rows:.2f} rows and {cols:.2f} columns."
    )
    return replace(inputs, geometry=inputs.geometry.shifted(rows, cols))


def moved_like_the_coarse(source: Source, lead: Inputs) -> Source:
    """Bands that already lie on the fine grid, moved as the coarse image of `lead` was."""
    move = _move(lead, "fine")
    if move is None:
        return source
    geometry, displacement = move
    (rows, cols), field = displacement.shift, displacement.field
    back = Displacement((-rows, -cols), inverse(field) if field else None)
    return Moved(source, geometry.shifted(rows * geometry.step[0], cols * geometry.step[1]), back)


def reach_of_moving(lead: Inputs) -> int:
    """The further fine pixels that are read around a window, where `lead` has moved the guide."""
    move = _move(lead, "coarse")
    return math.ceil(move[1].largest * max(move[0].step)) + _INTERPOLATION if move else 0


def _move(lead: Inputs, align_to: str) -> tuple[Geometry, Displacement] | None:
    """Where the coarse image lay, and its displacement, if that was corrected in this direction."""
    found, unmoved, options = lead.measurement, lead.unmoved, lead.options
    if not (found and unmoved and options.coregister and options.align_to == align_to):
        return None
    shared = replace(found.displacement, offsets=None)
    return None if shared.is_zero else (unmoved.geometry, shared)
