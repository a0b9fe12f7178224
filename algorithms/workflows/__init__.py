"""File in, file out: what the plugin, the benchmarks and Python users call."""

from ..core.dependencies import require

require("scipy")  # conda-forge's QGIS comes without it

from ..core.errors import CancelledError, FusionError
from ..core.progress import Progress
from ..core.settings import Area, FusionOptions, Layer
from ..core.tiling import Tiling
from ..methods.cnbtd.settings import CnbtdSettings
from ..methods.own import register_method
from .arrays import qnr_of_arrays, quality_of_arrays, sharpen_array
from .benchmarking import benchmark
from .comparing import compare
from .degrading import degrade
from .hyperspectral import cnbtd
from .learning import pairs_in, train
from .pansharpening import dccnp, pansharpen
from .scoring import qnr, quality
from .sharpening import sharpen
from .time_series import series

__all__ = [
    "Area",
    "CancelledError",
    "CnbtdSettings",
    "FusionError",
    "FusionOptions",
    "Layer",
    "Progress",
    "Tiling",
    "benchmark",
    "cnbtd",
    "compare",
    "dccnp",
    "degrade",
    "pairs_in",
    "pansharpen",
    "qnr",
    "qnr_of_arrays",
    "quality",
    "quality_of_arrays",
    "register_method",
    "series",
    "sharpen",
    "sharpen_array",
    "train",
]
