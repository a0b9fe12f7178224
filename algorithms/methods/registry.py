"""The methods that the tools, `compare` and the dialogs offer. Each tool's first is its default."""

from __future__ import annotations

from ..core.errors import require_choice
from . import classical, cnbtd, estimator, network, sentinel2
from .base import Method

METHODS: dict[str, Method] = {
    method.name: method
    for method in (
        *network.METHODS,
        *classical.METHODS,
        estimator.HYPERSHARPENING,
        sentinel2.METHOD,
        estimator.REGRESSION,
        cnbtd.METHOD,
    )
}


def offered_by(tool: str) -> dict[str, Method]:
    return {name: method for name, method in METHODS.items() if method.tool == tool}


def chosen(tool: str, keyword: str, name: str) -> Method:
    """Gives the method that a user gave to `tool` as `keyword`."""
    require_choice(keyword, name, offered_by(tool))
    return METHODS[name]
