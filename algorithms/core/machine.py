"""The cores and the memory that a run may use."""

from __future__ import annotations

import ctypes
import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

MB = 2**20

_FREE_SHARE = 0.25
_TWO_WORKERS = 650 * MB  # QGIS takes the rest of 1 GB
_EACH_WORKER = 750 * MB  # on more cores; larger tiles would hardly be quicker
_CGROUP = Path("/sys/fs/cgroup")  # where a container finds its own limits

_LIMITS: ContextVar[tuple[int, int]] = ContextVar("limits", default=(0, 0))


@contextmanager
def limited(workers: int = 0, memory: int = 0) -> Iterator[None]:
    """Sets the cores, and the memory in MB, for the work within. A 0 leaves that one as it is.

    Example:
        >>> with limited(workers=3, memory=2000):
        ...     core_count(), memory_budget() // MB
        (3, 2000)
    """
    outer = _LIMITS.get()
    token = _LIMITS.set((workers or outer[0], memory or outer[1]))
    try:
        yield
    finally:
        _LIMITS.reset(token)


def core_count() -> int:
    if workers := _LIMITS.get()[0]:
        return workers
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, (_CGROUP / "cpu.max").read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores


def memory_budget() -> float:
    """Gives the bytes that a run may add to those of QGIS."""
    if memory := _LIMITS.get()[1]:
        return memory * MB
    useful = _EACH_WORKER * cores if (cores := core_count()) > 2 else _TWO_WORKERS
    return min(useful, _FREE_SHARE * free_memory())


def free_memory() -> float:
    """Gives the bytes that programs could still take without swapping."""
    if sys.platform == "win32":
        # MEMORYSTATUSEX starts with its size, and its third word is the available memory.
        status = (ctypes.c_uint64 * 8)(64)
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return status[2]
    try:
        free = 1024 * _listed(Path("/proc/meminfo"), "MemAvailable")
    except (OSError, ValueError):
        # macOS keeps no such figure, as it compresses what is idle.
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2
    with suppress(OSError, ValueError):
        most = int((_CGROUP / "memory.max").read_text())
        return min(free, most - _listed(_CGROUP / "memory.stat", "anon"))
    return free


def _listed(table: Path, name: str) -> int:
    (value,) = re.findall(rf"^{name}:? +(\d+)", table.read_text(), re.MULTILINE)
    return int(value)


def release_freed_memory() -> None:
    """Trims the heap. glibc keeps what each thread has freed, so steps would add up their peaks."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)
