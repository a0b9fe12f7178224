"""How soon a live layer and its views appear in QGIS, beside GDAL's pansharpened VRT."""

from __future__ import annotations

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from . import large
from .timing import seconds

_VIEW = 1600, 900
_ROWS = (
    "The layer appears",
    "A new view, median",
    "The slowest",
    "A view seen before",
    "Zoomed out",
)


def live(folder: Path) -> Iterator[list[object]]:
    """At defaults. Each layer is made in a new QGIS process, so its time includes the imports."""
    columns = []
    for side, kind in ((8192, "ours"), (16384, "ours"), (8192, "gdal")):
        large.pan_and_ms(folder, side)
        command = [sys.executable, "-m", "benchmarks.live", str(folder), kind, str(side)]
        columns.append(json.loads(subprocess.check_output(command).splitlines()[-1]))
    (*small, writing), (*larger, _), (*gdal, _) = columns
    yield ["Seconds", "8192", f"Share of writing it ({writing:.1f} s)", "16384", "GDAL's VRT, 8192"]
    for title, ours, *others in zip(_ROWS, small, larger, gdal):
        yield [title, ours, f"{ours / writing:.1%}", *others]


def _draw(layer: Any, box: Any) -> None:
    from qgis.core import QgsMapRendererParallelJob, QgsMapSettings
    from qgis.PyQt.QtCore import QSize

    settings = QgsMapSettings()
    settings.setLayers([layer])
    settings.setDestinationCrs(layer.crs())
    settings.setOutputSize(QSize(*_VIEW))
    settings.setExtent(box)
    job = QgsMapRendererParallelJob(settings)
    job.start()
    job.waitForFinished()
    if job.errors() or not layer.isValid():
        raise RuntimeError("the layer was not drawn")


def _child(folder: Path, kind: str, side: int) -> list[float]:
    from osgeo_utils.gdal_pansharpen import gdal_pansharpen
    from qgis.core import QgsRasterLayer, QgsRectangle

    from bandfusion.plugin.live.registry import live_layer
    from scripts import headless

    pan, ms, began = str(folder / "pan.tif"), str(folder / "ms.tif"), time.perf_counter()
    sharpen: Callable[..., Any] = partial(headless.run, "sharpen", quiet=True, INPUT=[ms, pan])
    if kind == "ours":
        layer = live_layer(sharpen(OUTPUT=folder / "a.bandfusion")["OUTPUT"], "live")
    else:
        gdal_pansharpen(
            pan_name=pan,
            spectral_names=[ms],
            dst_filename=str(folder / "a.vrt"),
            num_threads="ALL_CPUS",
            progress_callback=None,
        )
        layer = QgsRasterLayer(str(folder / "a.vrt"))
    appears, (left, top) = time.perf_counter() - began, large.CORNER
    corners = [(left + 100 + 1500 * n, top - 100 - 1400 * n) for n in range(5)]
    boxes = [QgsRectangle(x, y - _VIEW[1], x + _VIEW[0], y) for x, y in corners]
    new, seen = ([seconds(partial(_draw, layer, box)) for box in boxes] for _ in range(2))
    far = seconds(partial(_draw, layer, layer.extent()))
    writing = (
        seconds(partial(sharpen, OUTPUT=folder / "a.tif")) if (kind, side) == ("ours", 8192) else 0
    )
    return [appears, np.median(new), max(new), max(seen), far, writing]


if __name__ == "__main__":
    from scripts.headless import qgis

    with qgis():
        print(json.dumps(_child(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))), flush=True)
