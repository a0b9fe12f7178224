"""Finding the coarse bands that nobody flagged, and that would spoil every fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.image import Image, pixels_of, scattered_windows
from ..core.pair import Sample
from ..core.progress import Progress
from ..core.sensors import HYPERSPECTRAL_BANDS
from ..core.tiling import on_one_core
from ..estimation.noise import junk_bands
from ..files.bands import band_names
from .raster_pair import RasterPair

_WINDOW = 32  # coarse pixels a side
_PIXELS = 8000  # twenty for each band of the widest sensors
_MOST_WINDOWS = 200
_LEAST_PIXELS = 100


def find_junk_bands(pair: RasterPair, places: Sequence[int], progress: Progress) -> list[int]:
    """Finds the bands that are mostly noise. It comes before measuring, which they would mislead.

    Args:
        pair: The opened layers.
        places: Each coarse band's index among all the user's bands.
        progress: Is warned of the bands.
    """
    sources = pair.sources
    if sources.coarse.band_count < HYPERSPECTRAL_BANDS:
        return []
    images: list[Image] = []
    count = 0
    for window in scattered_windows(sources.coarse_overlap, _WINDOW):
        progress.check()
        images.append(sources.coarse.read(window))
        count += int(images[-1].valid.sum())
        if count >= _PIXELS or len(images) == _MOST_WINDOWS:
            break
    if count < _LEAST_PIXELS:
        return []
    junk = on_one_core(lambda: junk_bands(pixels_of(images)))
    reason = "mostly noise, as where water vapour absorbs all light"
    return _told(pair, junk, places, reason, progress)


def find_constant_bands(
    pair: RasterPair, sample: Sample, places: Sequence[int], progress: Progress
) -> list[int]:
    """Finds the bands that a sensor left uncalibrated."""
    constant = np.ptp(pixels_of([chip.coarse for chip in sample.chips]), axis=1) == 0
    return [] if constant.all() else _told(pair, constant, places, "constant", progress)


def flagged(pair: RasterPair, indices: Sequence[int]) -> RasterPair:
    """Marks these coarse bands of the pair as bad."""
    bands = [
        replace(band, bad=True) if index in indices else band
        for index, band in enumerate(pair.coarse.bands)
    ]
    return replace(pair, coarse=replace(pair.coarse, bands=bands))


def _told(
    pair: RasterPair, marked: np.ndarray, places: Sequence[int], reason: str, progress: Progress
) -> list[int]:
    """Warns of the usable bands that are `marked`, and gives their indices among all."""
    indices: list[int] = np.array(pair.coarse.usable)[marked].tolist()
    if indices:
        named = band_names([pair.coarse.bands[i] for i in indices], (places[i] for i in indices))
        subject = f"{named} {'are' if indices[1:] else 'is'}"
        progress.warn(f"{subject} {reason}, and so flagged as bad, in no fit, and only enlarged.")
    return indices
