"""A user's function as a method."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable

import numpy as np

from ..core.errors import FusionError
from ..core.grid import Window
from ..core.pair import Chip
from ..core.progress import Progress
from ..core.resample import CUBIC_REACH
from .base import FittedFunction, Method, Scene, as_published, with_any_bands
from .registry import METHODS

Function = Callable[[np.ndarray, np.ndarray], np.ndarray]

_RESERVED = {*METHODS, "auto", "cubic", "all"}


def register_method(name: str, function: Function, *, margin: int = 32) -> None:
    """Adds a method for `sharpen`, `compare` and `benchmark`, or replaces one that was added.

    It gets our reading, alignment, nodata and writing, and its result is otherwise left as it is.

    Args:
        name: What to give as `method`: letters, digits and underscores.
        function: Takes the coarse bands, enlarged by a cubic kernel, and the guide. Both are
            float32 (band, row, column) on one grid, in the layers' units and without gaps. It
            gives the sharpened bands. It is called for one tile at a time.
        margin: The fine pixels to each side that a result's pixel depends on.

    Example:
        >>> from bandfusion.algorithms.workflows import sharpen
        >>> register_method("ratio", lambda bands, pan: bands * pan / bands.mean(axis=0))
        >>> sharpen(["ms.tif", "pan.tif"], "sharp.tif", method="ratio").name
        'sharp.tif'
        >>> del METHODS["ratio"]
    """
    if name in _RESERVED or not re.fullmatch(r"\w+", name):
        raise FusionError(
            f"`name` cannot be '{name}'; use letters, digits and underscores, and no name of ours.",
            "name",
        )
    one_at_a_time = threading.Lock()

    def fuse(chip: Chip, window: Window, _progress: Progress) -> np.ndarray:
        wide = window.padded(margin, chip.fine.shape)
        enlarged = chip.resampler.cubic(chip.level()[0], wide)
        with one_at_a_time:
            fused = np.array(function(enlarged, wide.cut(chip.sharp).copy()), np.float32)
        if fused.shape != enlarged.shape or not np.isfinite(fused).all():
            found = "values that are not numbers" if fused.shape == enlarged.shape else fused.shape
            raise FusionError(
                f"The method {name} gave {found} for bands of the shape {enlarged.shape}; make it "
                "return finite values of that shape.",
                "method",
            )
        return window.within(wide).cut(fused)

    def fit(scene: Scene, *_: object) -> FittedFunction:
        reach = margin / min(scene.pair.geometry.step) + CUBIC_REACH
        return FittedFunction(fuse, reach, bytes_per_pixel=50 + 12 * len(scene.numbers))

    METHODS[name] = Method(
        name, name, fit, takes=with_any_bands, untouched=as_published, tool="sharpen"
    )
