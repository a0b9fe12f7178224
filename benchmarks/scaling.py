"""How the tools grow with the scene and with the cores: memory, and the serial share."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

from bandfusion.algorithms.core import tiling
from bandfusion.algorithms.core.grid import Window
from bandfusion.algorithms.core.machine import core_count
from bandfusion.algorithms.core.tiling import Tiling
from bandfusion.algorithms.workflows import FusionOptions

from . import large
from .jobs import TOOLS, Job
from .timing import in_qgis, serial_share

Rows = Iterator[list[object]]

_SIDE = 16384
# The slow tools write only a corner, which still has several tiles for each thread.
_CORNER_SIDES = {"fast": 4096, "dccnp": 3072, "sharpen": 3072}
_SERIAL_SIDES = {
    "linear": 8192,
    "fast": 8192,
    "dccnp": 2048,
    "sharpen": 4104,
    "degrade": 16384,
}


def memory(folder: Path, cores: int | None = None) -> Rows:
    yield [f"{_SIDE} x {_SIDE} in QGIS, {cores or 'all'} cores", "Side written", "Peak MB"]
    for name in TOOLS:
        job, side, extent = Job.of(name, folder, _SIDE), _CORNER_SIDES.get(name, _SIDE), {}
        if side < _SIDE:
            (left, top), span = large.CORNER, side * (10 if name == "sharpen" else 1)
            extent = {"EXTENT": f"{left},{left + span},{top - span},{top}"}
        yield [name, side, round(in_qgis(job.tool, cores, **job.parameters, **extent)[1])]


def memory_16_cores(folder: Path) -> Rows:
    """With the tiles and threads of such a machine."""
    return memory(folder, 16)


def _plan_for(cores: int, bytes_per_pixel: float, halo: float, *further: int) -> tuple[int, float]:
    """The threads on so many cores, and the work for each pixel with its share of the halo."""
    with mock.patch.object(tiling, "core_count", lambda: cores):
        plan = Tiling.plan(Window(0, 0, _SIDE, _SIDE), bytes_per_pixel, halo, *further)
    return plan.threads, (1 + 2 * halo / plan.side) ** 2


def serial(folder: Path) -> Rows:
    """Measuring and fitting are taken as wholly serial, and the tiles by Amdahl's law.

    The projection is for a scene of 16384 pixels a side. It counts the threads and the halos of
    the tiles that fit the memory budget on so many cores, and ignores memory's bandwidth.
    """
    speed_ups = ("Projected speed-up on 8 cores", "On 16")
    yield ["Tool", "Side", "Fixed CPU s", "CPU s of tiles", "GIL", "Writer", "Serial", *speed_ups]
    for name, side in _SERIAL_SIDES.items():
        job, fixed = Job.of(name, folder, side), np.zeros(3)
        if name != "degrade":
            corner = partial(job.run, options=FusionOptions(extent=Window(0, 0, 16, 16)))
            corner()  # imports and caches
            fixed = np.array(serial_share(corner))
        with mock.patch.object(Tiling, "plan", wraps=Tiling.plan) as plan:
            gil, writer, tiles = serial_share(job.run) - fixed
        share, scene = (gil + writer) / tiles, tiles * (_SIDE / side) ** 2
        needs = plan.call_args.args[1:]
        times = []
        for cores in (1, 8, 16):
            threads, work = _plan_for(cores, *needs)
            work *= scene / _plan_for(core_count(), *needs)[1]
            times.append(fixed[-1] + work * (share + (1 - share) / threads))
        shares = (f"{x:.1%}" for x in (gil / tiles, writer / tiles, share))
        yield [name, side, fixed[-1], tiles, *shares, *(f"{times[0] / t:.1f}" for t in times[1:])]
