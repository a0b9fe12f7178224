"""Moving the rest of a long job to worker processes, where the GIL cannot hold it back."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Generic, TypeVar, cast

from .machine import release_freed_memory
from .progress import Progress
from .tiling import FEWEST_PROCESSES
from .worker import Assignment, Worker

Item = TypeVar("Item")
Result = TypeVar("Result")

_LONG_JOB = 3.0  # seconds still to go; starting the workers costs about one


class Workers(Generic[Item, Result]):
    """A function for `count` threads to call. It runs `work` itself until the job proves long and
    as many processes have started, so a short job pays nothing for them.

    Args:
        work: What is done for each item.
        job: Gives the same work for a process, if it can be moved.
        count: The threads that call.
        items: How many calls there will be.
        progress: Cancels the workers.
    """

    def __init__(
        self,
        work: Callable[[Item], Result],
        job: Callable[[], Assignment] | None,
        count: int,
        items: int,
        progress: Progress,
    ) -> None:
        self._work, self._count, self._items, self._progress = work, count, items, progress
        self._job = job if count >= FEWEST_PROCESSES else None
        self._began, self._done, self._lock = time.monotonic(), 0, threading.Lock()
        self._processes: list[Worker] = []
        self._starting: list[Future[None]] = []
        self._starter = ThreadPoolExecutor(count, "bandfusion")
        self._idle: SimpleQueue[Worker] = SimpleQueue()
        self._are_ready = False

    def __call__(self, item: Item) -> Result:
        if self._are_ready:
            process = self._idle.get()
            try:
                return cast(Result, process.call(item))
            finally:
                self._idle.put(process)
        result = self._work(item)
        with self._lock:
            self._done += 1
            self._review()
        return result

    def close(self) -> None:
        self._starting = []
        for process in self._processes:
            process.kill()
        self._starter.shutdown()
        while self._processes:
            self._processes.pop().close()

    def _review(self) -> None:
        left = (time.monotonic() - self._began) * (self._items / self._done - 1)
        try:
            if self._job and self._done >= self._count and left > _LONG_JOB:
                make, self._job = self._job, None
                self._start(make())
            elif self._starting and all(start.done() for start in self._starting):
                starts, self._starting = self._starting, []
                for start, process in zip(starts, self._processes):
                    start.result()
                    self._idle.put(process)
                self._are_ready = True
                self._progress.log(f"{self._count} worker processes share the rest.")
                release_freed_memory()
        except Exception as error:
            # Threads give the same result, only more slowly.
            self.close()
            self._progress.check()
            self._progress.log(f"The run stays on threads, as no worker starts: {error}")

    def _start(self, job: Assignment) -> None:
        for _ in range(self._count):
            self._processes.append(Worker(job.answer, self._progress))
        self._starting = [self._starter.submit(one.begin, job.setup) for one in self._processes]
