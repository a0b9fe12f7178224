"""How the tools grow with the scene and with the cores: memory, time, and the serial share."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from bandfusion.algorithms.core.grid import Window
from bandfusion.algorithms.core.machine import core_count
from bandfusion.algorithms.core.tiling import FEWEST_PROCESSES
from bandfusion.algorithms.workflows import FusionOptions

from . import large
from .jobs import CUBE_TOOLS, SCORING_TOOLS, TOOLS, Job
from .timing import in_qgis, seconds, serial_share

Rows = Iterator[list[object]]

_SIDE = 16384
# The slow tools write only a corner, which still has several tiles for each thread.
_CORNER_SIDES = {"fast": 4096, "dccnp": 4096, "sharpen": 4096, "regression": 1024, "cnbtd": 1024}
_WHOLE_SCENES = {"fast": _SIDE, "dccnp": _SIDE, "sharpen": 10980, "regression": 3200}


def memory(folder: Path) -> Rows:
    """The peak of a whole QGIS process, with two workers."""
    yield ["In QGIS", "Side", "Side written", "Peak MB"]
    for name in (*TOOLS, *CUBE_TOOLS, *SCORING_TOOLS):
        whole = 3200 if name in CUBE_TOOLS else 4096 if name in SCORING_TOOLS else _SIDE
        job, side, extent = Job.of(name, folder, whole), _CORNER_SIDES.get(name, whole), {}
        if side < whole:
            (left, top), span = large.CORNER, side * (10 if name == "sharpen" else 1)
            extent = {"EXTENT": f"{left},{left + span},{top - span},{top}"}
        yield [name, whole, side, round(in_qgis(job.tool, 2, **job.parameters, **extent)[1])]


def cores(folder: Path) -> Rows:
    """Whole scenes on 2, 4, 8 and more cores, as far as the machine has them."""
    counts = [2**n for n in range(1, core_count().bit_length())]
    yield ["Seconds", "Side", *(f"{count} cores" for count in counts)]
    for name, side in _WHOLE_SCENES.items():
        run = Job.of(name, folder, side).run
        yield [
            name,
            side,
            *(seconds(partial(run, options=FusionOptions(workers=n))) for n in counts),
        ]


def serial(folder: Path) -> Rows:
    """What more cores cannot share, in a run with worker processes.

    The fit is the seconds that a run on a few pixels takes. The rest is the main process's time
    with the GIL held, and that of its thread which writes.
    """
    yield ["Share of the CPU time", "Side", "CPU seconds", "Fit", "GIL", "Writer"]
    for name, side in _WHOLE_SCENES.items():
        run = Job.of(name, folder, side).run
        corner = partial(run, options=FusionOptions(extent=Window(0, 0, 16, 16)))
        fit, fixed = seconds(corner, 2), np.array(serial_share(corner))
        before = sum(os.times()[2:4])
        found = serial_share(partial(run, options=FusionOptions(workers=FEWEST_PROCESSES)))
        total = found.total + sum(os.times()[2:4]) - before
        yield [name, side, total, *(f"{x / total:.1%}" for x in (fit, *(found - fixed)[:2]))]
