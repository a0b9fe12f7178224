"""An 8-bit, stretched, natural-colour output for maps and the web."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ..core.image import Image, per_band
from ..core.progress import Progress
from ..core.sources import sampled_pixels
from ..report.display import Stretch
from .result import Result


def picture_stretch(result: Result, progress: Progress) -> Stretch:
    """Samples the whole overlap, so that a part of a scene comes out as it would in the whole."""
    plain = replace(result, plan=replace(result.plan, mask=None)).unsharpened()
    read = partial(plain.read, progress=progress)
    return stretch_of(sampled_pixels(read, result.main.pair.sources.overlap, progress))


def stretch_of(pixels: np.ndarray) -> Stretch:
    """Gives a stretch for every band of (band, count) pixels."""
    return Stretch.of(Image.of(pixels[:, None]), range(len(pixels)))


def stretched(image: Image, stretch: Stretch) -> Image:
    shares = (image.data - per_band(stretch.low)) / per_band(stretch.high - stretch.low)
    return Image(1 + 254 * shares, image.measured)
