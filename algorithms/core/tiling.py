"""Running tiles on all cores, in order and in bounded memory."""

from __future__ import annotations

import math
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from .dependencies import require, require_bundled
from .grid import Window
from .machine import MB, core_count, memory_budget
from .progress import Progress
from .sharing import SharedContext

Item = TypeVar("Item")
Result = TypeVar("Result")

FEWEST_PROCESSES = 6  # fewer threads lose less to the GIL than processes cost

_BESIDE_TILES = 250 * MB  # the libraries, the fit and the caches
_PROCESS = 130 * MB  # a worker's own Python and libraries
_CHIP = 120 * MB  # for the work on one chip of a sample
_SLACK = 8 * MB  # what the allocator keeps for each thread
LARGEST_SIDE = 1024
_TILE_COST = 200**2  # pixels that take as long as the calls that any tile makes


@dataclass(frozen=True)
class Tiling:
    """A tile's side in pixels, and the number of threads. Neither changes the result.

    Example:
        >>> tiling = Tiling(side=256, threads=2)
        >>> [tile.shape for tile in Window(0, 0, 200, 600).tiles(tiling.side)]
        [(200, 256), (200, 256), (200, 88)]
    """

    side: int
    threads: int

    @classmethod
    def plan(
        cls,
        area: Window,
        bytes_per_pixel: float,
        halo: float = 0,
        smallest: int = 256,
        buffers: float = 0,
    ) -> Tiling:
        """Chooses the tiles and threads that finish soonest within the memory budget.

        Args:
            area: What is to be tiled.
            bytes_per_pixel: The peak memory of a tile's work, for each pixel with its halo.
            halo: The pixels to each side that a tile works on too.
            smallest: The least side.
            buffers: The bytes that a thread needs for a tile of any size.
        """
        budget = memory_budget()
        budget -= min(_BESIDE_TILES, budget / 2)

        def outcome(side: int) -> tuple[bool, float, int, int]:
            """Gives whether a tile is too large, the time in pixels, the side and the threads."""
            memory = _SLACK + buffers + bytes_per_pixel * (side + 2 * halo) ** 2
            fitting = max(min(budget / memory, FEWEST_PROCESSES - 1), budget / (memory + _PROCESS))
            threads = max(1, min(core_count(), int(fitting)))
            down, across = (max(math.ceil(length / side), 1) for length in area.shape)
            count, busy = down * across, min(threads, down * across)
            work = (area.height + 2 * halo * down) * (area.width + 2 * halo * across)
            tile = work / count + _TILE_COST
            # At the end, all threads but one wait for half a tile on average.
            time = tile * (count / busy + (count > busy > 1) / 2)
            return side > smallest and memory > budget, time, side, threads

        sides = [smallest << n for n in range(max(LARGEST_SIDE // smallest, 1).bit_length())]
        return cls(*min(map(outcome, sides))[2:])


@cache
def _blas() -> Any:
    require("scipy.linalg")  # SciPy may bring a BLAS of its own
    # A copy older than 3.7 can deadlock with any other thread, as it searches Linux's libraries.
    return require_bundled("threadpoolctl").ThreadpoolController().select(user_api="blas")


def _limit_blas() -> Any:
    """Each worker calls this too, as MKL's limit is per thread."""
    return _blas().limit(limits=1)


@contextmanager
def _blas_on_one_thread() -> Iterator[None]:
    """Sets the limits that are the whole process's, such as OpenBLAS's.

    threadpoolctl lets only the thread that set such a limit lift it. The last run to end need not
    be the first that began, so a thread of our own does both.
    """
    limited = ExitStack()
    with ThreadPoolExecutor(1, "bandfusion") as owner:
        owner.submit(lambda: limited.enter_context(_limit_blas())).result()
        try:
            yield
        finally:
            owner.submit(limited.close).result()


_BLAS_ON_ONE_THREAD = SharedContext(_blas_on_one_thread)


@cache
def blas_names() -> list[str]:
    """Gives the tuned BLAS libraries that are loaded."""
    names = [f"{info['internal_api']} {info['version']}" for info in _blas().info()]
    # Every Mac has Accelerate, which threadpoolctl does not see.
    return names or (["Accelerate"] if sys.platform == "darwin" else [])


def in_parallel(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    progress: Progress,
    threads: int | None = None,
) -> Generator[Result, None, None]:
    """Yields the results in the order of `items`, with at most 1.5 times `threads` pending."""
    threads = threads or core_count()
    ahead = threads + threads // 2
    pending: deque[Future[Result]] = deque()
    with _BLAS_ON_ONE_THREAD, ThreadPoolExecutor(threads, "bandfusion", _limit_blas) as pool:
        try:
            for done in range(len(items)):
                upcoming = items[done + len(pending) : done + ahead]
                pending.extend(pool.submit(copy_context().run, work, item) for item in upcoming)
                result = pending.popleft().result()
                progress.advance((done + 1) / len(items))
                yield result
        finally:
            for future in pending:
                future.cancel()


def sample_threads() -> int:
    """Gives the threads for a fit's chips. Those are small, so more would only wait for the GIL."""
    return max(1, min(core_count(), FEWEST_PROCESSES - 1, int(memory_budget() / _CHIP)))


def on_one_core(work: Callable[[], Result]) -> Result:
    """Runs `work` with one BLAS thread. More make small matrices slower and less repeatable."""
    (result,) = in_parallel(lambda _: work(), [None], Progress(), 1)
    return result
