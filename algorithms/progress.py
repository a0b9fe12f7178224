"""The one channel for progress, log lines and cancelling."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

from .errors import CancelledError


@dataclass(frozen=True)
class Progress:
    """`report` receives the finished share, 0 to 1. `cancelled` is polled from any thread."""

    report: Callable[[float], object] = lambda share: None
    log: Callable[[str], object] = logging.getLogger("bandfusion").info
    cancelled: Callable[[], bool] = lambda: False

    def check(self) -> None:
        if self.cancelled():
            raise CancelledError

    def advance(self, share: float) -> None:
        self.check()
        self.report(share)

    def stage(self, start: float, end: float) -> Progress:
        """The same channel for a step that spans `start` to `end` of this one."""
        return replace(self, report=lambda share: self.report(start + share * (end - start)))

    def muted(self) -> Progress:
        """A channel that only cancels, for inner runs."""
        return Progress(log=lambda line: None, cancelled=self.cancelled)


DEFAULT_PROGRESS = Progress()
