"""What a file records of how it was made. It names no folder, as files get passed on."""

from __future__ import annotations

import json
from collections.abc import Sequence

from ..core.parameters import Settings
from ..core.redaction import display_name
from ..core.settings import LIMITS, Layer, Polygons
from ..core.version import version
from .expectation import expectation
from .result import Result


def provenance(result: Result, warnings: Sequence[str]) -> dict[str, str]:
    """Gives the metadata to write: the source's acquisition, and our own items as JSON."""
    steps = result.plan.steps
    parameters = _values(result.plan.request.options)
    for step in steps:
        parameters.update(_values(step.settings))
    ours = {
        "METHODS": {step.label: step.method.name for step in steps},
        "PARAMETERS": parameters,
        "INPUTS": list(dict.fromkeys(raster.name for raster in result.plan.given)),
        "SHARPENED": [index + 1 for index in result.plan.sharpened],
        "MEASUREMENTS": {s.label: f.fit.facts for s, f in zip(steps, result.steps)},
        "EXPECTATION": expectation(result),
        "WARNINGS": warnings,
    }
    return {
        **result.main.pair.coarse.acquisition,
        "BANDFUSION_VERSION": version(),
        **{f"BANDFUSION_{key}": json.dumps(value, default=str) for key, value in ours.items()},
    }


def _values(settings: Settings) -> dict[str, object]:
    values = {}
    for parameter in settings.parameters():
        value = getattr(settings, parameter.keyword)
        if isinstance(value, Polygons):
            value = f"{len(value.shapes)} polygon(s)"
        elif value and parameter.names_a_file:
            value = display_name(value.source if isinstance(value, Layer) else value)
        if value is not None and parameter.keyword not in LIMITS:
            values[parameter.keyword] = value
    return values
