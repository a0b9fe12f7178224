"""Remembering the stages of one preview for the next."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from ..core.progress import Progress

Value = TypeVar("Value")


class Cache:
    """The latest result of each stage. It serves one thread at a time."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[object, Any, Sequence[str], float]] = {}
        self._saved = 0.0

    def clock(self) -> float:
        """Reads a clock, in seconds, that also counts the time that cached stages would take."""
        return time.perf_counter() + self._saved

    def recalled(
        self, stage: Hashable, key: object, work: Callable[[Progress], Value], progress: Progress
    ) -> Value:
        """Gives the result of `work` with its warnings, running it only if `key` has changed."""
        value: Value
        if stage in self._entries and self._entries[stage][0] == key:
            _, value, warnings, seconds = self._entries[stage]
            self._saved += seconds
            for line in warnings:
                progress.warn(line)
            return value
        progress, warnings = progress.recording()
        began = time.perf_counter()
        value = work(progress)
        self._entries[stage] = key, value, warnings, time.perf_counter() - began
        return value
