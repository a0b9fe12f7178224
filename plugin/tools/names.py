"""Processing's names for the workflows' keywords."""

from __future__ import annotations

from functools import lru_cache

from ...algorithms.core.parameters import renamed
from ...algorithms.core.settings import FusionOptions
from ...algorithms.methods.registry import METHODS


def in_processing_terms(message: str) -> str:
    """Replaces each keyword in backticks by its Processing parameter's name."""
    return renamed(message, _names(tuple(METHODS)))


@lru_cache(maxsize=1)
def _names(methods: tuple[str, ...]) -> dict[str, str]:
    declarations = [METHODS[name].settings for name in methods]
    declarations.append(FusionOptions)
    return {one.keyword: one.name for settings in declarations for one in settings.parameters()}


def processing_name(keyword: str) -> str:
    return in_processing_terms(f"`{keyword}`") if keyword else ""
