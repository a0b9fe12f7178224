"""A plain verdict on a pansharpened image, from a few windows of it and its inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from ..core.image import Image, Source, erode, scattered_windows
from ..core.pair import Chip, Pair
from ..core.progress import Progress
from ..core.resample import high_pass, smooth
from .artefacts import artefacts

_SIDE = 64  # coarse pixels
_WINDOWS = 4
_COLOUR_SIGMA = 2  # coarse pixels; finer differences are the MS's own noise and resampling
_VISIBLE_DRIFT = 0.03  # of a band's level; about what the eye sees between two flat areas
_SHARP = 0.75  # correlation; fused images give 0.95 or more, and enlarged ones 0.6 or less
_VISIBLE_TEXTURE = 1.4  # a true image with sharp edges of colour alone reaches 1.3
_VISIBLE_CRUSHING = 0.005  # see artefacts.py


@dataclass(frozen=True)
class Piece:
    """A window of the inputs, and of the result."""

    chip: Chip
    fused: Image


def sample_pieces(fused: Source, pair: Pair, progress: Progress) -> list[Piece]:
    """Reads a few windows, spread over the ground that all three images show."""
    pieces = []
    windows = scattered_windows(pair.overlap, round(_SIDE * pair.geometry.ratio))
    for window in islice(windows, 10 * _WINDOWS):
        progress.check()
        chip, _ = pair.chip(window)
        image = fused.read(window)
        if (valid := image.valid & chip.valid(chip.whole)).mean() > 0.25:
            chip = replace(chip, fine=Image(chip.fine.data, valid))
            pieces.append(Piece(chip, Image(image.data, valid)))
        if len(pieces) == _WINDOWS:
            break
    return pieces


def verdict(pieces: Sequence[Piece]) -> str:
    """Judges the result's detail, colour and artefacts in one sentence."""
    if not pieces:
        return "There is too little valid ground for a verdict."
    detail, drift = np.mean([(_detail(piece), _drift(piece)) for piece in pieces], axis=0)
    found = [one for piece in pieces if (one := artefacts(piece.fused.filled(), piece.chip))]
    texture = np.mean([one.invented_texture for one in found] or [0])
    crushed = np.mean([one.crushed_share for one in found] or [0])
    faults = {
        f"lacks much of the PAN's detail (correlation {detail:.2f})": detail < _SHARP,
        f"departs from the MS's colours by {drift:.0%}": drift > _VISIBLE_DRIFT,
        f"has texture that neither input has ({texture:.1f} times the MS's)": (
            texture > _VISIBLE_TEXTURE
        ),
        f"has {crushed:.1%} of its pixels crushed to black": crushed > _VISIBLE_CRUSHING,
    }
    if any(faults.values()):
        return f"The result {', and '.join(text for text, holds in faults.items() if holds)}."
    return "The result has the PAN's detail and the MS's colours, with no artefact that shows."


def _detail(piece: Piece) -> float:
    """Measures how well the best band follows the PAN at scales that the MS does not have."""
    sigma = piece.chip.geometry.ratio / 4
    inside = erode(piece.fused.valid, 2)
    pan = high_pass(piece.chip.sharp[0], sigma)[inside].astype(float)
    bands = high_pass(piece.fused.filled(), sigma)[:, inside].astype(float)
    lengths = np.linalg.norm(bands, axis=1) * np.linalg.norm(pan)
    return float((bands @ pan / np.maximum(lengths, 1e-300)).max())


def _drift(piece: Piece) -> float:
    chip = piece.chip
    difference = (chip.resampler.down(piece.fused.filled()) - chip.coarse.data) * chip.trusted
    error = np.square(smooth(difference, _COLOUR_SIGMA)[:, chip.trusted], dtype=float).sum()
    level = np.square(chip.coarse.data[:, chip.trusted], dtype=float).sum()
    return float(np.sqrt(error / max(level, 1e-300)))
