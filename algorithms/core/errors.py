"""The two ways in which a run ends early."""

from __future__ import annotations

from collections.abc import Collection

from .redaction import redacted


class FusionError(Exception):
    """A problem that the user can mend, in one sentence: the layer, the cause and the remedy.

    `parameter` is the keyword of the argument at fault, so that a dialog can point at its field.
    Messages quote keywords in backticks, which each interface replaces with its own names.
    It `is_final` unless the same run could succeed later, as when a server is busy.
    """

    is_final = True

    def __init__(self, message: str, parameter: str = "") -> None:
        super().__init__(redacted(message))
        self.parameter = parameter


class CancelledError(Exception):
    """The user cancelled the run."""


def require_choice(parameter: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise FusionError(
            f"`{parameter}` cannot be '{value}'; choose one of {', '.join(choices)}.", parameter
        )


def require_range(parameter: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise FusionError(
            f"`{parameter}` cannot be {value:g}; give a value from {low:.10g} to {high:.10g}.",
            parameter,
        )
