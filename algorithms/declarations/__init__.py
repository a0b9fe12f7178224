"""What each workflow takes and gives, for any interface that offers it as a tool.

QGIS reads this at start-up, so it imports neither SciPy nor GDAL, as the workflows themselves do.
"""

from __future__ import annotations

from .base import Declaration
from .benchmarking import BENCHMARK
from .comparing import COMPARE
from .degrading import DEGRADE
from .fusing import fusion_tools
from .learning import TRAIN
from .scoring import QNR, QUALITY


def all_tools() -> list[Declaration]:
    """Declares every tool, with the methods that are registered now."""
    return [*fusion_tools(), QUALITY, QNR, DEGRADE, COMPARE, BENCHMARK, TRAIN]
