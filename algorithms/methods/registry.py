"""The methods that the tools, `compare` and the dialogs offer. Each tool's first is its default."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from ..core.errors import require_choice
from ..core.parameters import Settings
from . import cnbtd, estimator, network, published, sentinel2
from .base import Method

METHODS: dict[str, Method] = {
    method.name: method
    for method in (
        *network.METHODS,
        estimator.LINEAR,
        estimator.HYPERSHARPENING,
        sentinel2.METHOD,
        estimator.REGRESSION,
        cnbtd.METHOD,
        *published.CLASSICAL,
        *published.NETWORKS,
        *published.BASELINES,
    )
}


def offered_by(tool: str) -> dict[str, Method]:
    return {name: method for name, method in METHODS.items() if method.tool == tool}


def listed_methods(names: str | Sequence[str] | None, allowed: Sequence[str]) -> list[str]:
    """Reads the `methods` that a user listed, in any case and with any separator."""
    text = names if isinstance(names, str) else " ".join(names or ())
    known = {name.lower(): name for name in allowed}
    found = [known.get(word.lower(), word) for word in re.findall(r"[^\s,;]+", text)]
    for name in found:
        require_choice("methods", name, allowed)
    return list(dict.fromkeys(found))


def settings_for(given: dict[str, Any], methods: Iterable[Method]) -> list[Settings]:
    """Hands each of the `given` settings to those of the methods that have it."""
    keywords = {one.settings: {x.keyword for x in one.settings.parameters()} for one in methods}
    if unknown := set(given).difference(*keywords.values()):
        raise TypeError(f"no method has the parameter '{min(unknown)}'")
    return [kind(**{key: given[key] for key in own & set(given)}) for kind, own in keywords.items()]
