"""The parameters of `compare`."""

from __future__ import annotations

from ..core.parameters import Text, tr
from .base import NODATA, Declaration, further_bands, layer, report, table

COMPARE = Declaration(
    "compare",
    tr("Find the best method for a scene"),
    tr(
        "Reduces your pair so that the coarse layer becomes the truth, in a clean form and as "
        "vendors deliver imagery, runs every method that applies, and ranks them by ERGAS. It "
        "also measures artefacts and speed at native resolution. A large scene is sampled."
    ),
    [
        layer("coarse", tr("Coarse layer"), tr("The multispectral or hyperspectral image.")),
        layer("fine", tr("Sharp layer"), tr("The panchromatic or multispectral image.")),
        further_bands("COARSE"),
        further_bands("FINE"),
        Text(
            tr("Further methods"),
            tr("Slow published methods to run too: their names with commas between, or all."),
            keyword="methods",
            advanced=True,
        ),
        NODATA,
        table("table", tr("Ranking"), tr("Every index for every method, best first.")),
        report(tr("The ranking, crops at both scales, error maps and spectra.")),
    ],
    results=lambda ranking: {"BEST": ranking.best},
    texts=[("BEST", tr("Best method"))],
    group="quality",
)
