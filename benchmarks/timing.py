"""Clocks and meters for the speed benchmarks."""

from __future__ import annotations

import ctypes
import json
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bandfusion.algorithms.core.blas import matmul

# Python cannot see whether a thread holds the GIL without taking it, but a signal handler can.
_SAMPLER = """
#include <pthread.h>
#include <signal.h>
int PyGILState_Check(void);
_Atomic long counts[3];
static pthread_t caller;
static void tick(int number) {
    counts[PyGILState_Check() ? 0 : pthread_equal(pthread_self(), caller) ? 1 : 2]++;
}
void start(void) {
    caller = pthread_self();
    counts[0] = counts[1] = counts[2] = 0;
    signal(SIGPROF, tick);
}
"""


def seconds(
    work: Callable[[], object], repeats: int = 1, clock: Callable[[], float] = time.perf_counter
) -> float:
    times = []
    for _ in range(repeats):
        began = clock()
        work()
        times.append(clock() - began)
    return min(times)


def cpu_seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """Summed over all threads."""
    return seconds(work, repeats, time.process_time)


def both_times(work: Callable[[], object]) -> np.ndarray:
    """By the clock, and summed over all threads."""
    began = time.perf_counter()
    cpu = cpu_seconds(work)
    return np.array([time.perf_counter() - began, cpu])


def matmul_rate(clock: Callable[[], float] = time.perf_counter) -> float:
    """Float32 FLOP a second; with `time.process_time`, a second of one core."""
    matrix = np.random.default_rng(0).random((2048, 2048), np.float32)
    return 2 * len(matrix) ** 3 / seconds(lambda: matmul(matrix, matrix), 5, clock)


class Serial(NamedTuple):
    """Processor seconds: with the GIL held, on the calling thread without it, and in all."""

    gil: float
    caller: float
    total: float


@cache
def _sampler() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/sampler.so"
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
        subprocess.run(command, input=_SAMPLER.encode(), check=True)
        return ctypes.CDLL(library)


def serial_share(work: Callable[[], object]) -> Serial:
    """Samples the running thread at each tick of processor time. It needs Linux and `cc`."""
    _sampler().start()
    signal.setitimer(signal.ITIMER_PROF, 0.001, 0.001)
    total = cpu_seconds(work)
    signal.setitimer(signal.ITIMER_PROF, 0)
    counts = np.array((ctypes.c_long * 3).in_dll(_sampler(), "counts"))
    return Serial(*(total * counts[:2] / counts.sum()), total)


def in_qgis(tool: str, cores: int | None = None, **parameters: object) -> tuple[float, float]:
    """Seconds, and the peak memory in MB, of a QGIS process that runs one tool.

    With `cores`, it works as it would on a machine that has so many.
    """
    job = json.dumps([tool, cores, parameters], default=str)
    command = [sys.executable, "-m", "benchmarks.timing", job]
    elapsed, peak = json.loads(
        subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1]
    )
    return elapsed, peak


def _child(tool: str, cores: int | None, parameters: dict[str, object]) -> None:
    import os

    from scripts import headless

    if cores:
        os.sched_getaffinity = lambda _: set(range(cores))
    with headless.qgis():
        elapsed = seconds(lambda: headless.run(tool, quiet=True, **parameters))
        # Not getrusage, whose peak a child inherits from its parent.
        status = dict(
            line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines()
        )
        print(json.dumps([elapsed, int(status["VmHWM"].split()[0]) / 1024]), flush=True)


if __name__ == "__main__":
    _child(*json.loads(sys.argv[1]))
