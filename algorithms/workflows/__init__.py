"""File in, file out: what the plugin, the benchmarks and Python users call."""

from ..errors import CancelledError, FusionError
from ..progress import Progress
from ..settings import CnbtdSettings, FusionOptions, Layer
from .learning import pairs_in, train
from .sharpening import dccnp, pansharpen
