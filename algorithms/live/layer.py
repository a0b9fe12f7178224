"""A live layer that is open: its header at once, its pixels on demand, and never a stale fit."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import TYPE_CHECKING

from ..core.progress import Progress
from ..core.settings import Layer
from .document import read_document, refusal

if TYPE_CHECKING:
    from ..pipeline.result import Result
    from .views import Views

_RECHECK = 0.5  # seconds


class LiveLayer:
    """What all of a map layer's threads share. Making one raises if an input has moved or changed.

    Args:
        path: The layer's file.
        result: The fit that was just saved there, if it is at hand.
        unlock: Puts a layer's secret back into its source.
    """

    def __init__(
        self,
        path: str,
        result: Result | None = None,
        unlock: Callable[[Layer], Layer] = lambda one: one,
    ) -> None:
        self.path, self._result, self._unlock = path, result, unlock
        self.document = read_document(path)
        self.header = self.document.header
        self.shown: Collection[int] = ()
        self._views: Views | None = None
        self._lock = threading.Lock()
        self._checked, self._states = 0.0, list[object]()
        self._check()

    def views(self, progress: Progress) -> Views:
        """Opens the inputs if need be, which can take a while."""
        from .saving import load
        from .views import Views

        while not self._lock.acquire(timeout=0.05):
            progress.check()
        try:
            if time.monotonic() > self._checked + _RECHECK:
                self._check()
            if self._views is None:
                # The readers keep this progress, and it must not stay cancelled for them.
                is_opening = [True]
                opening = Progress(
                    cancelled=lambda: bool(is_opening) and progress.cancelled()
                ).muted()
                try:
                    result = self._result or load(self.path, opening, unlock=self._unlock)
                    self._views, self._result = Views(result, self.header, opening), None
                finally:
                    is_opening.clear()
            return self._views
        finally:
            self._lock.release()

    def _check(self) -> None:
        states: list[object] = []
        for file in self.document.fingerprints:
            with suppress(OSError):
                states.append(((state := os.stat(file)).st_size, state.st_mtime_ns))
        if (states != self._states or not states) and (problem := self.document.problem()):
            self._views = self._result = None
            raise refusal(self.path, problem)
        self._checked, self._states = time.monotonic(), states
