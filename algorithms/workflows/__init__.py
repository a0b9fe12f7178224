"""File in, file out: what the plugin, the benchmarks and Python users call."""

from ..dependencies import require

require("scipy")  # conda-forge's QGIS comes without it

from ..errors import CancelledError, FusionError
from ..progress import Progress
from ..settings import CnbtdSettings, FusionOptions, Layer
from ..tiling import Tiling
from .comparing import compare
from .degrading import degrade
from .hyperspectral import cnbtd
from .learning import pairs_in, train
from .scoring import qnr, quality
from .sharpening import dccnp, pansharpen

__all__ = [
    "CancelledError",
    "CnbtdSettings",
    "FusionError",
    "FusionOptions",
    "Layer",
    "Progress",
    "Tiling",
    "cnbtd",
    "compare",
    "dccnp",
    "degrade",
    "pairs_in",
    "pansharpen",
    "qnr",
    "quality",
    "train",
]
