"""What the `cnbtd` tool adds to a plan: the user's own spectra."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..core.errors import FusionError
from ..files.bands import Band
from ..files.library import read_library
from ..methods.cnbtd import with_endmembers
from ..methods.cnbtd.settings import MAX_COLUMNS, MAX_TERMS, CnbtdSettings
from .plan import Plan


def for_decomposition(plan: Plan, bands: Sequence[Band]) -> Plan:
    """Checks that the main step is the decomposition. A table has a row for each of `bands`."""
    step, path = plan.steps[plan.main], plan.request.endmember_file
    settings, coarse = step.settings, step.pair.coarse
    if not isinstance(settings, CnbtdSettings):
        raise coarse.refusal("holds mostly thermal bands; use the Sharpen tool")
    if not path:
        return plan
    most = min(MAX_TERMS, MAX_COLUMNS // max(settings.rank, 1), len(coarse.usable))
    library = read_library(path, replace(coarse, bands=bands), most)
    if settings.terms not in (0, len(library.names)):
        raise FusionError(
            f"`terms` cannot be {settings.terms}, as `endmember_file` holds {len(library.names)} "
            "spectra; set it to 0.",
            "terms",
        )
    steps = list(plan.steps)
    steps[plan.main] = replace(step, method=with_endmembers(library.spectra))
    return replace(plan, steps=steps, files=[*plan.files, path], endmember_names=library.names)
