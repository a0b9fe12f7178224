"""The plan of tiles and threads."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from bandfusion.algorithms.core.grid import Geometry, Window
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.machine import limited
from bandfusion.algorithms.core.pair import Pair, trusted_count
from bandfusion.algorithms.core.progress import Progress
from bandfusion.algorithms.core.tiling import Tiling
from scripts.checkout import ROOT

SCENE = Window(0, 0, 16384, 16384)


@pytest.mark.parametrize("memory", [300, 650, 2000, 9000])
@pytest.mark.parametrize(("bytes_per_pixel", "buffers"), [(56, 0), (154, 10e6), (1200, 0)])
def test_tiles_fit_the_memory_and_more_cores_never_lose_work(memory, bytes_per_pixel, buffers):
    rates = []
    for cores in (1, 2, 4, 5, 6, 8, 16, 128):
        with limited(cores, memory):
            plan = Tiling.plan(SCENE, bytes_per_pixel, 40, 256, buffers)
        each = buffers + bytes_per_pixel * (plan.side + 80) ** 2 + 100e6 * (plan.threads >= 6)
        assert plan.threads <= cores and plan.threads * each < memory * 2**20
        assert plan.threads >= 0.8 * cores or memory < 9000 or cores > 16
        rates.append(plan.threads * plan.side**2 / ((plan.side + 80) ** 2 + 200**2))
    assert rates == sorted(rates)


def test_a_sample_of_many_guides_is_smaller_unless_it_is_the_whole_scene():
    def sampled(guides, side):
        fine, coarse = np.zeros((guides, 6 * side, 6 * side), "f"), np.zeros((2, side, side), "f")
        images = (Image(data, np.ones(data.shape[1:], bool)) for data in (fine, coarse))
        return trusted_count(Pair(*images, Geometry((6, 6))).sample(Progress()))

    assert sampled(10, 240) == 240**2
    assert 30_000 < sampled(10, 300) < 40_000
    assert sampled(4, 300) == 300**2


# Two runs overlap, and the one that began first ends first. Prints the threads of each BLAS
# library as the callers see them before and after, and as their workers do.
OVERLAPPING_RUNS = """
import json, scripts, scipy.linalg, threadpoolctl
from concurrent.futures import ThreadPoolExecutor
from bandfusion.algorithms.core.progress import Progress
from bandfusion.algorithms.core.tiling import in_parallel

def threads(_=None):
    libraries = threadpoolctl.threadpool_info()
    return [one["num_threads"] for one in libraries if one["user_api"] == "blas"]

callers = [ThreadPoolExecutor(1), ThreadPoolExecutor(1)]
runs = [in_parallel(threads, [0], Progress(), 1) for _ in callers]
before = [caller.submit(threads).result() for caller in callers]
during = [caller.submit(next, run).result() for caller, run in zip(callers, runs)]
for caller, run in zip(callers, runs):
    caller.submit(run.close).result()
print(json.dumps([before, during, [caller.submit(threads).result() for caller in callers]]))
"""


def test_overlapping_runs_give_blas_its_threads_back():
    environment = {**os.environ, "OMP_NUM_THREADS": "2"}
    command = [sys.executable, "-c", OVERLAPPING_RUNS]
    before, during, after = json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))
    assert np.all(np.equal(during, 1)) and after == before


# Limits BLAS again and again, while GDAL throws C++ exceptions in a thread that holds the GIL.
BESIDE_GDAL = """
import itertools, threading, scripts
from osgeo import osr
from bandfusion.algorithms.core import tiling

def parse():
    for number in itertools.count():
        osr.SpatialReference().ImportFromWkt(f'LOCAL_CS["{number}"]')
        if done.wait(1e-4):
            return

done = threading.Event()
threading.Thread(target=parse).start()
try:
    for _ in range(10):
        tiling._blas.cache_clear()
        tiling.on_one_core(int)
finally:
    done.set()
"""


def test_limiting_blas_does_not_deadlock_with_another_thread():
    command = [sys.executable, "-c", BESIDE_GDAL]
    assert subprocess.run(command, cwd=ROOT, timeout=120, check=False).returncode == 0
