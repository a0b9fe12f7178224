"""Finding the coarse bands that nobody flagged, and that would spoil every fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.image import Image, pixels_of, scattered_windows
from ..core.progress import Progress
from ..core.sensors import HYPERSPECTRAL_BANDS
from ..core.tiling import on_one_core
from ..estimation.noise import junk_bands
from ..files.bands import band_names
from .inputs import Inputs

_WINDOW = 32  # coarse pixels a side
_PIXELS = 8000  # twenty for each band of the widest sensors
_MOST_WINDOWS = 200
_LEAST_PIXELS = 100


def without_junk_bands(inputs: Inputs, numbers: Sequence[int], progress: Progress) -> Inputs:
    """Flags the bands that are mostly noise. It comes before measuring, which they would mislead.

    Args:
        inputs: The opened layers.
        numbers: The user's number for each coarse band.
        progress: Is warned of the bands.
    """
    pair = inputs.pair
    if pair.coarse.band_count < HYPERSPECTRAL_BANDS:
        return inputs
    images: list[Image] = []
    count = 0
    for window in scattered_windows(pair.coarse_overlap, _WINDOW):
        progress.check()
        images.append(pair.coarse.read(window))
        count += int(images[-1].valid.sum())
        if count >= _PIXELS or len(images) == _MOST_WINDOWS:
            break
    if count < _LEAST_PIXELS:
        return inputs
    junk = on_one_core(lambda: junk_bands(pixels_of(images)))
    reason = "mostly noise, as where water vapour absorbs all light"
    return _flagged(inputs, junk, numbers, reason, progress)


def without_constant_bands(inputs: Inputs, numbers: Sequence[int], progress: Progress) -> Inputs:
    """Flags the bands that a sensor left uncalibrated, by the samples of measured `inputs`."""
    constant = np.ptp(pixels_of([chip.coarse for chip in inputs.samples]), axis=1) == 0
    if constant.all() or not constant.any():
        return inputs
    inputs = inputs.with_chips(lambda chip: chip.with_bands(np.flatnonzero(~constant).tolist()))
    return _flagged(inputs, constant, numbers, "constant", progress)


def _flagged(
    inputs: Inputs, marked: np.ndarray, numbers: Sequence[int], reason: str, progress: Progress
) -> Inputs:
    """`marked` has a value for each usable band."""
    indices = set(np.array(inputs.coarse.usable)[marked].tolist())
    if not indices:
        return inputs
    flagged = sorted(indices)
    named = band_names([inputs.coarse.bands[i] for i in flagged], (numbers[i] - 1 for i in flagged))
    subject = f"{named} {'are' if flagged[1:] else 'is'}"
    progress.warn(f"{subject} {reason}, and so flagged as bad, in no fit, and only enlarged.")
    bands = [
        replace(band, bad=band.bad or index in indices)
        for index, band in enumerate(inputs.coarse.bands)
    ]
    return replace(inputs, coarse=replace(inputs.coarse, bands=bands))
