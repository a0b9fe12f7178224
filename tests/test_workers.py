"""Worker processes, and the limits on cores and memory."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import wait
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal, ogr
from support import Log, X, Y, grid, leftovers, read, refusal, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core import machine, processes, worker
from bandfusion.algorithms.core.grid import Window
from bandfusion.algorithms.core.machine import MB
from bandfusion.algorithms.core.settings import Polygons
from bandfusion.algorithms.methods.cnbtd.forms import Unrefined
from bandfusion.algorithms.methods.cnbtd.settings import CnbtdSettings
from bandfusion.algorithms.workflows import CancelledError, FusionOptions, Progress, Tiling
from scripts import farm
from scripts.checkout import ROOT

TILING = Tiling(64, 2)
SCENE = Window(0, 0, 16384, 16384)
MOVED = "2 worker processes share the rest"


@pytest.fixture
def eager(monkeypatch):
    """Makes any job a long one, and has it wait for its workers."""
    call = processes.Workers.__call__

    def wait_and_call(workers, item):
        # The first tiles are the threads'.
        if item.row:
            wait(workers._starts, 120)
        return call(workers, item)

    monkeypatch.setattr(processes.Workers, "__call__", wait_and_call)
    monkeypatch.setattr(processes, "_LONG_JOB", 0)
    monkeypatch.setattr(processes, "FEWEST_PROCESSES", 2)
    yield
    assert not multiprocessing.active_children()


def both_ways(run, *paths):
    """Runs on one thread, and then in processes, and compares the files."""
    run(tiling=Tiling(TILING.side, 1))
    wanted, log = [read(path) for path in paths], Log()
    run(tiling=TILING, progress=log.progress)
    assert log.find(MOVED)
    for path, one in zip(paths, wanted):
        np.testing.assert_allclose(read(path), one, atol=1e-3 * np.nanmax(one))


def test_a_masked_network_with_error_bars_reads_a_file_in_memory(eager, pair):
    ring = f"{X} {Y},{X + 190} {Y - 20},{X + 150} {Y - 190},{X} {Y}"
    mask = Polygons((bytes(ogr.CreateGeometryFromWkt(f"POLYGON(({ring}))").ExportToWkb()),))
    bands = read(pair.ms)
    bands[2, 30, 40] = -1
    ms = write("/vsimem/lent.tif", bands, grid(4), nodata=-1)
    options = FusionOptions(mask=mask, uncertainty=pair.folder / "errors.tif")

    def run(**further):
        workflows.dccnp(pair.pan, ms, pair.out, options=options, **further)

    both_ways(run, pair.out, options.uncertainty)
    gdal.Unlink(str(ms))


def test_a_product_in_several_steps_with_masked_clouds(eager, tmp_path):
    item = farm.write_scene(tmp_path, date(2024, 5, 1), *farm.observed(farm.made_up_ground(192)))
    out, options = tmp_path / "out.tif", FusionOptions(clouds="mask")
    both_ways(lambda **further: workflows.sharpen(item, out, options=options, **further), out)


def test_a_decomposition_with_its_abundances(eager, cube, monkeypatch):
    monkeypatch.setitem(globals(), "TILING", Tiling(24, 2))
    monkeypatch.setattr(Unrefined, "fewest_processes", 2)
    maps, settings = cube.folder / "maps.tif", CnbtdSettings(terms=4, iterations=2)

    def run(**further):
        workflows.cnbtd(cube.hsi, cube.msi, cube.out, settings=settings, abundances=maps, **further)

    both_ways(run, cube.out, maps)


def when_moved(act):
    return lambda line: MOVED in line and act()


def test_a_crash_is_a_clear_error_and_the_earlier_output_stays(eager, pair):
    pair.out.write_bytes(earlier := pair.pan.read_bytes())
    progress = Progress(log=when_moved(lambda: multiprocessing.active_children()[0].kill()))
    refusal(
        lambda: workflows.pansharpen(pair.pan, pair.ms, pair.out, tiling=TILING, progress=progress),
        "worker process ended unexpectedly",
    )
    assert pair.out.read_bytes() == earlier and not leftovers(pair.folder)


def test_cancelling_ends_them(eager, pair):
    asked = []
    progress = Progress(log=when_moved(lambda: asked.append(1)), cancelled=lambda: bool(asked))
    with pytest.raises(CancelledError):
        workflows.pansharpen(pair.pan, pair.ms, pair.out, tiling=TILING, progress=progress)
    assert asked and not pair.out.exists()


def test_without_a_python_the_threads_finish(eager, pair, monkeypatch):
    # On Windows, a program that is missing raises. Elsewhere its process just ends.
    monkeypatch.setattr(worker, "python_executable", lambda: str(pair.folder / "absent"))
    if sys.platform != "win32":
        multiprocessing.resource_tracker.ensure_running()
    log = Log()
    workflows.pansharpen(pair.pan, pair.ms, pair.out, tiling=TILING, progress=log.progress)
    assert log.find("stays on threads") and np.isfinite(read(pair.out)).all()


def test_a_short_job_starts_none(pair, monkeypatch):
    monkeypatch.setattr(processes, "Worker", None)
    log = Log()
    workflows.pansharpen(pair.pan, pair.ms, pair.out, tiling=Tiling(64, 8), progress=log.progress)
    assert pair.out.exists() and not log.find("threads|worker")


# It has no guard around its top level, and its executable is not Python, as in QGIS.
SCRIPT = """
import multiprocessing, os, sys, time
print("began", flush=True)
sys.path.insert(0, sys.argv.pop())
sys.executable = os.path.join(sys.prefix, "bin", "qgis")
import scripts.checkout
from bandfusion.algorithms import workflows
from bandfusion.algorithms.core import processes
processes._LONG_JOB, processes.FEWEST_PROCESSES = 0, 2

def log(line):
    if "share the rest" in line:
        print(*(one.pid for one in multiprocessing.active_children()), flush=True)
        time.sleep(60)

progress = workflows.Progress(log=log, report=lambda share: time.sleep(0.02))
workflows.pansharpen(*sys.argv[1:], tiling=workflows.Tiling(8, 2), progress=progress)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="looks in /proc")
def test_they_run_no_script_again_and_die_with_their_parent(pair):
    (script := pair.folder / "script.py").write_text(SCRIPT)
    command = [sys.executable, script, pair.pan, pair.ms, pair.out, ROOT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as parent:
        assert parent.stdout.readline() == "began\n"
        pids = [int(pid) for pid in parent.stdout.readline().split()]
        os.kill(parent.pid, signal.SIGKILL)

    def is_running(pid):
        try:
            return "zombie" not in Path(f"/proc/{pid}/status").read_text()
        except OSError:
            return False

    assert len(pids) == 2
    deadline = time.monotonic() + 60
    while any(map(is_running, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("free", [500, 2000, 8000, 128_000])
def test_the_default_memory_follows_the_machine(monkeypatch, free):
    monkeypatch.setattr(machine, "free_memory", lambda: free * MB)
    budgets = []
    for cores in (2, 4, 16):
        with machine.limited(workers=cores):
            budgets.append(machine.memory_budget() / MB)
    assert budgets == sorted(budgets) and budgets[0] <= 700 and budgets[-1] <= free / 4
    assert budgets[-1] >= min(free / 4, 8000)


def test_the_free_memory_is_read():
    assert 100 * MB < machine.free_memory() < 2**46


def test_the_limits_reach_the_tiles_and_no_file(pair, monkeypatch):
    plans, plan = [], Tiling.plan
    monkeypatch.setattr(Tiling, "plan", lambda *a: plans.append(plan(SCENE, *a[1:])) or plans[-1])
    for workers, memory in ((1, 0), (12, 8000), (12, 100)):
        options = FusionOptions(workers=workers, memory=memory)
        workflows.pansharpen(pair.pan, pair.ms, pair.out, options=options)
    assert [one.threads for one in plans[:2]] == [1, 12] and plans[2].threads < 6
    live = workflows.pansharpen(pair.pan, pair.ms, pair.folder / "a.bandfusion", options=options)
    assert "workers" not in live.read_text() + str(gdal.Open(str(pair.out)).GetMetadata())
