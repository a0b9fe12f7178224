"""Moving a long job to worker processes, where the GIL cannot hold it back."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import Generic, TypeVar, cast

from .machine import release_freed_memory
from .progress import Progress
from .tiling import FEWEST_PROCESSES
from .worker import Assignment, Worker

Item = TypeVar("Item")
Result = TypeVar("Result")

_LONG_JOB = 2.0  # seconds; starting the workers costs about one


def is_worth_processes(core_seconds: float, workers: int) -> bool:
    return workers >= FEWEST_PROCESSES and core_seconds / workers > _LONG_JOB


class Workers(Generic[Item, Result]):
    """A function for `count` threads to call. It runs `work` itself until as many processes have
    started, and for good if they cannot.

    Args:
        work: What is done for each item.
        job: The same work for a process, if it is to be moved.
        count: The threads that call.
        progress: Cancels the workers.
    """

    def __init__(
        self, work: Callable[[Item], Result], job: Assignment | None, count: int, progress: Progress
    ) -> None:
        self._work, self._progress, self._lock = work, progress, threading.Lock()
        self._processes: list[Worker] = []
        self._starter = ThreadPoolExecutor(count, "bandfusion")
        self._idle: SimpleQueue[Worker] = SimpleQueue()
        self._are_ready = self._is_closed = False
        self._starts = [self._starter.submit(self._start, job) for _ in range(count) if job]

    def __call__(self, item: Item) -> Result:
        self._progress.check()
        with self._lock:
            if self._starts and all(start.done() for start in self._starts):
                self._take_over()
        if not self._are_ready:
            return self._work(item)
        process = self._idle.get()
        try:
            return cast(Result, process.call(item))
        finally:
            self._idle.put(process)

    def close(self) -> None:
        self._is_closed = True
        for process in self._processes:
            process.kill()
        self._starter.shutdown(cancel_futures=True)
        while self._processes:
            self._processes.pop().close()

    def _start(self, job: Assignment) -> None:
        self._processes.append(process := Worker(job.answer, self._progress))
        if self._is_closed:
            process.kill()
        else:
            process.begin(job.setup)

    def _take_over(self) -> None:
        starts, self._starts = self._starts, []
        if error := next(filter(None, (start.exception() for start in starts)), None):
            # Threads give the same result, only more slowly.
            self.close()
            self._progress.check()
            self._progress.log(f"The run stays on threads, as its workers do not start: {error}")
            return
        for process in self._processes:
            self._idle.put(process)
        self._are_ready = True
        self._progress.log(f"{len(starts)} worker processes share the rest.")
        release_freed_memory()
