"""The one channel for progress, log lines, warnings and cancelling."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import count, groupby
from pathlib import Path

from .errors import CancelledError
from .redaction import redacted

_LOGGER = logging.getLogger("bandfusion")


@dataclass(frozen=True)
class _Redacting:
    tell: Callable[[str], object]

    def __call__(self, line: str) -> object:
        return self.tell(redacted(line))


@dataclass(frozen=True)
class Progress:
    """A run's callbacks. The lines that they receive hold no query string, password or key.

    Args:
        report: Receives the finished share, from 0 to 1.
        log: Receives each line of information.
        cancelled: Is polled from any thread; the run stops when it returns true.
        warn: Receives a sentence whenever data is dropped, or the result is poorer than its user
            would assume.
        replace_file: Moves a finished hidden file to an output's path. An interface that holds
            files open can release them here. If it raises `OSError`, another name is tried.

    Example:
        >>> progress = Progress(report=print, warn=print)
        >>> progress.stage(0.5, 1).advance(0.5)
        0.75
        >>> progress.warn("https://example.org/ms.tif?sig=secret has gaps.")
        https://example.org/ms.tif has gaps.
    """

    report: Callable[[float], object] = lambda share: None
    log: Callable[[str], object] = _LOGGER.info
    cancelled: Callable[[], bool] = lambda: False
    warn: Callable[[str], object] = _LOGGER.warning
    replace_file: Callable[[Path, Path], object] = lambda partial, path: os.replace(partial, path)

    def __post_init__(self) -> None:
        for name in ("log", "warn"):
            if not isinstance(tell := getattr(self, name), _Redacting):
                object.__setattr__(self, name, _Redacting(tell))

    def check(self) -> None:
        if self.cancelled():
            raise CancelledError

    def advance(self, share: float) -> None:
        self.check()
        self.report(share)

    def stage(self, start: float, end: float) -> Progress:
        """Gives the progress of a step that spans `start` to `end` of this one."""
        return replace(self, report=lambda share: self.report(start + share * (end - start)))

    def muted(self) -> Progress:
        """Gives a progress that only checks for cancelling, for inner runs."""
        return replace(
            self, report=lambda share: None, log=lambda line: None, warn=lambda line: None
        )

    def recording(self) -> tuple[Progress, list[str]]:
        """Gives a progress that passes each warning on once, and a list that gathers them."""
        warnings: list[str] = []

        def warn(line: str) -> None:
            if line not in warnings:
                warnings.append(line)
                self.warn(line)

        return replace(self, warn=warn), warnings


DEFAULT_PROGRESS = Progress()

_READER: ContextVar[Progress] = ContextVar("reader")


@contextmanager
def reading(progress: Progress) -> Iterator[None]:
    """Lets `progress` cancel the sources that are read within, whoever opened or fitted them."""
    token = _READER.set(progress)
    try:
        yield
    finally:
        _READER.reset(token)


def reader_progress(otherwise: Progress = DEFAULT_PROGRESS) -> Progress:
    """Gives the progress of whoever is `reading` on this thread."""
    return _READER.get(otherwise)


def once(tell: Callable[[str], object]) -> Callable[[str], object]:
    """Passes on only the first line, for what is found again in tile after tile."""
    calls = count()
    return lambda line: None if next(calls) else tell(line)


_NAMES_LISTED = 12


def band_list(indices: Iterable[int], names: Mapping[int, str] | None = None) -> str:
    """Names bands, given from 0, for a message: "B6, B9", or "3, 105-198" if they are many or
    `names` lacks one."""
    indices = sorted(indices)
    if names and len(indices) <= _NAMES_LISTED and all(map(names.get, indices)):
        return ", ".join(names[index] for index in indices)
    numbered = enumerate(index + 1 for index in indices)
    runs = [[number for _, number in run] for _, run in groupby(numbered, lambda n: n[1] - n[0])]
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
