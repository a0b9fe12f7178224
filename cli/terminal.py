"""A run's progress bar and messages, on standard error."""

from __future__ import annotations

import sys
import threading
import time

_WIDTH = 30
_REDRAW = 0.1  # seconds


class Terminal:
    """Keeps a bar under the lines. A file or a pipe gets only the lines."""

    def __init__(self, *, quiet: bool) -> None:
        self._quiet, self._has_bar = quiet, sys.stderr.isatty() and not quiet
        self._began = self._drawn = time.monotonic()
        self._bar = ""
        self._lock = threading.Lock()

    def report(self, share: float) -> None:
        now = time.monotonic()
        if self._has_bar and (not self._bar or now - self._drawn > _REDRAW):
            self._drawn, filled = now, round(share * _WIDTH)
            self._show(f"[{'#' * filled:-<{_WIDTH}}] {share:4.0%}  {now - self._began:.0f} s")

    def log(self, line: str) -> None:
        if not self._quiet:
            self.tell(line)

    def tell(self, line: str) -> None:
        # A name from a file or a catalogue must not steer the terminal.
        self._show(self._bar, "".join(c if c.isprintable() else " " for c in line) + "\n")

    def close(self) -> None:
        self._show("")

    def _show(self, bar: str, line: str = "") -> None:
        with self._lock:
            erased = f"\r{' ' * len(self._bar)}\r" if self._bar else ""
            self._bar = bar
            print(erased + line + bar, end="", file=sys.stderr, flush=True)
