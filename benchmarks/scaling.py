"""How the tools grow with the scene and with the cores: memory, and the serial share."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from bandfusion.algorithms.core.grid import Window
from bandfusion.algorithms.workflows import FusionOptions

from . import large
from .jobs import TOOLS, Job
from .timing import in_qgis, serial_share

Rows = Iterator[list[object]]

_SIDE = 16384
# The slow tools write only a corner, which still has several tiles for each thread.
_CORNER_SIDES = {"fast": 4096, "dccnp": 3072, "sharpen": 3072}
_SERIAL_SIDES = {
    "mtf_glp_hpm": 8192,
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


def serial(folder: Path) -> Rows:
    """Measuring and fitting are taken as wholly serial, and the tiles by Amdahl's law.

    The projection is for a scene of 16384 pixels a side, and ignores memory's bandwidth.
    """
    speed_ups = ("Projected speed-up on 8 cores", "On 16")
    yield ["Tool", "Side", "Fixed CPU s", "CPU s of tiles", "GIL", "Writer", "Serial", *speed_ups]
    for name, side in _SERIAL_SIDES.items():
        job, fixed = Job.of(name, folder, side), np.zeros(3)
        if name != "degrade":
            corner = partial(job.run, options=FusionOptions(extent=Window(0, 0, 16, 16)))
            corner()  # imports and caches
            fixed = np.array(serial_share(corner))
        gil, writer, tiles = serial_share(job.run) - fixed
        share, scene = (gil + writer) / tiles, tiles * (_SIDE / side) ** 2
        times = [fixed[-1] + scene * (share + (1 - share) / cores) for cores in (1, 8, 16)]
        shares = (f"{x:.1%}" for x in (gil / tiles, writer / tiles, share))
        yield [name, side, fixed[-1], tiles, *shares, *(f"{times[0] / t:.1f}" for t in times[1:])]
