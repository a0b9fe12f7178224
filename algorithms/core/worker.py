"""One worker process, and both ends of the conversation with it."""

from __future__ import annotations

import multiprocessing
import os
import runpy
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing import connection, spawn
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from .dependencies import python_executable
from .errors import FusionError
from .machine import limited
from .plain import decoded, encoded
from .progress import Progress

Ask = Callable[[Any], Any]

_POLL = 0.2  # seconds between a worker's questions whether to go on
_PIECE = 2**17  # bytes; the pipe copies them with the GIL held, which is quick while in the cache
_SPAWNING = threading.Lock()


class Assignment(NamedTuple):
    """Work that another process can take over. Its items, results and questions are plain values.

    Attributes:
        setup: Can be pickled. In a worker, it takes a way to ask and a progress, and gives the
            function to call for each item.
        answer: Serves what a worker asks, in this process.
    """

    setup: Callable[[Ask, Progress], Callable[[Any], Any]]
    answer: Ask


@contextmanager
def _spawning_plain_python() -> Iterator[None]:
    """Keeps `multiprocessing` from starting QGIS, and from running the user's script again."""
    with _SPAWNING:
        executable, main = spawn.get_executable(), sys.modules["__main__"]
        spawn.set_executable(python_executable())
        sys.modules["__main__"] = ModuleType("__main__")
        try:
            yield
        finally:
            sys.modules["__main__"] = main
            spawn.set_executable(executable)


class Worker:
    """A process that serves one thread at a time. It ends when its pipe closes, as with QGIS."""

    def __init__(self, answer: Ask, progress: Progress) -> None:
        self._answer, self._progress = answer, progress
        self._pipe, theirs = multiprocessing.Pipe()
        script = str(Path(__file__).with_name("worker_start.py"))
        self._process = multiprocessing.get_context("spawn").Process(
            target=runpy.run_path,
            args=(script, {"arguments": (__name__, theirs)}, "worker"),
            daemon=True,
        )
        with theirs, _spawning_plain_python():
            self._process.start()

    def begin(self, setup: object) -> None:
        self._reply()  # until it listens, a large message could block for ever
        self._pipe.send(setup)
        self._reply()

    def call(self, item: object) -> Any:
        try:
            with self._talking():
                _send(self._pipe, "item", item)
            return self._reply()
        except BaseException:
            self.kill()  # it would take the next item for an answer
            raise

    def _reply(self) -> Any:
        """Answers the worker's questions until it gives a result."""
        while True:
            with self._talking():
                if self._pipe not in connection.wait([self._pipe, self._process.sentinel]):
                    raise EOFError
                kind, value = _receive(self._pipe)
            if kind == "result":
                return value
            if kind == "error":
                raise value
            self._progress.check()
            answer = self._answer(value) if kind == "question" else None
            with self._talking():
                _send(self._pipe, "answer", answer)

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError):
            self._progress.check()
            error = FusionError(
                "A worker process ended unexpectedly, perhaps for lack of memory; run again with "
                "a lower `memory`, or with `workers` set to 4.",
                "workers",
            )
            error.is_final = False
            raise error from None

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self._pipe.close()
        self._process.join()


def _pieces(array: np.ndarray) -> Iterator[memoryview]:
    values = array.reshape(-1).view(np.uint8).data
    return (values[start : start + _PIECE] for start in range(0, len(values), _PIECE))


def _send(pipe: Any, kind: str, value: object) -> None:
    arrays: list[np.ndarray] = []
    tree = value if kind == "error" else encoded(value, arrays)
    pipe.send((kind, tree, [(array.shape, array.dtype) for array in arrays]))
    for array in arrays:
        for piece in _pieces(np.ascontiguousarray(array)):
            pipe.send_bytes(piece)


def _receive(pipe: Any) -> tuple[str, Any]:
    kind, tree, forms = pipe.recv()
    arrays = [np.empty(*form) for form in forms]
    for array in arrays:
        for piece in _pieces(array):
            pipe.recv_bytes_into(piece)
    return kind, decoded(tree, arrays)


def serve(pipe: Any) -> None:
    """Runs in a worker."""
    lock, polled = threading.Lock(), time.monotonic()

    def exchange(kind: str, value: object, receive: Callable[[Any], Any] = _receive) -> Any:
        with lock:
            try:
                _send(pipe, kind, value)
                return receive(pipe)[1]
            except (OSError, EOFError):
                os._exit(0)  # the parent is gone

    def cancelled() -> bool:
        nonlocal polled
        if time.monotonic() > polled + _POLL:
            exchange("poll", None)  # the parent ends this process instead of saying yes
            polled = time.monotonic()
        return False

    try:
        with limited(workers=1):
            setup = exchange("result", None, lambda pipe: ("setup", pipe.recv()))
            progress = Progress(cancelled=cancelled).muted()
            work = setup(lambda question: exchange("question", question), progress)
            item = exchange("result", None)
            while True:
                item = exchange("result", work(item))
    except Exception as error:
        exchange("error", error)
