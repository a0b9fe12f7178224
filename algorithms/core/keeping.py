"""Keeping the steps of one preview for the next."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from .progress import Progress

Value = TypeVar("Value")


@dataclass(frozen=True)
class _Entry:
    keys: tuple[object, ...]
    value: Any
    warnings: Sequence[str]
    seconds: float


@dataclass
class Store:
    """The latest result of each step. It serves one thread at a time."""

    entries: dict[tuple[str, ...], _Entry] = field(default_factory=dict)
    saved: float = 0.0

    def clock(self) -> float:
        """Seconds that pass as if every step were done again."""
        return time.perf_counter() + self.saved


@dataclass(frozen=True)
class Kept:
    """A step's place in a store, with the `keys` that its result depends on.

    Without a store, as in a run, nothing is kept.
    """

    store: Store | None = None
    names: tuple[str, ...] = ()
    keys: tuple[object, ...] = ()

    def then(self, name: str, *key: object) -> Kept:
        """A step that depends on this one, and on the values in `key`."""
        return Kept(self.store, (*self.names, name), (*self.keys, key))

    def __call__(self, work: Callable[[Progress], Value], progress: Progress) -> Value:
        """The result of `work`, with its warnings. It is done again only if a key has changed."""
        if self.store is None:
            return work(progress)
        entry = self.store.entries.get(self.names)
        if entry and entry.keys == self.keys:
            self.store.saved += entry.seconds
            for line in entry.warnings:
                progress.warn(line)
        else:
            progress, warnings = progress.recording()
            began = self.store.clock()
            value = work(progress)
            entry = _Entry(self.keys, value, warnings, self.store.clock() - began)
            self.store.entries[self.names] = entry
        kept: Value = entry.value
        return kept


NOTHING_KEPT = Kept()
