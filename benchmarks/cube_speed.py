"""The speed and memory of hyperspectral fusion and of scoring, as ratios within one run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from osgeo import gdal

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.grid import Window
from bandfusion.algorithms.workflows import FusionOptions

from . import large
from .timing import both_times, in_qgis, seconds, serial_share

Rows = Iterator[list[object]]

_LIKE_OURS = ["TILED=YES", "COMPRESS=DEFLATE", "ZLEVEL=1", "PREDICTOR=2", "INTERLEAVE=BAND"]


def _fusions(hsi: Path, msi: Path, output: Path) -> dict[str, Callable[..., object]]:
    return {
        "regression": partial(workflows.sharpen, hsi, output, guide=msi),
        "cnbtd": partial(workflows.cnbtd, hsi, msi, output),
    }


def cubes(folder: Path) -> Rows:
    """File to file, against GDAL copying the output with like settings."""
    output = folder / "out.tif"
    for warm_up in _fusions(*large.cube_pair(folder, 128), output).values():
        warm_up()
    runs = _fusions(*large.cube_pair(folder, 1600), output)
    times = {name: both_times(run) for name, run in runs.items()}
    options = [*_LIKE_OURS, "NUM_THREADS=ALL_CPUS"]
    copy = both_times(
        partial(gdal.Translate, str(folder / "copy.tif"), str(output), creationOptions=options)
    )
    yield ["1600 x 1600 x 162", "Seconds", "Over the copy's", "CPU seconds", "Over the copy's"]
    for name, both in {"gdal_translate": copy, **times}.items():
        yield [name, *np.column_stack([both, both / copy]).ravel()]


def scoring(folder: Path) -> Rows:
    """Against making the image that is scored."""
    from .speed import gdal_brovey  # which lists this section

    pan, ms = large.pan_and_ms(folder, 8192)
    ours, theirs = folder / "ours.tif", folder / "theirs.tif"
    runs = {
        "gdal_pansharpen": partial(gdal_brovey, pan, ms, theirs),
        "pansharpen": partial(workflows.pansharpen, pan, ms, ours),
        "quality": partial(workflows.quality, theirs, ours, 4),
        "qnr": partial(workflows.qnr, ours, ms, pan),
    }
    times = {name: both_times(run) for name, run in runs.items()}
    over = ("Over pansharpen's", "Over GDAL's")
    yield ["8192 x 8192 x 4", "Seconds", *over, "CPU seconds", *over]
    for name, both in times.items():
        ratios = both / times["pansharpen"], both / times["gdal_pansharpen"]
        yield [name, *np.column_stack([both, *ratios]).ravel()]


def scoring_peer(folder: Path) -> Rows:
    import torch
    from torchmetrics.functional import image

    pan, ms = large.pan_and_ms(folder, 1024)
    paths = [
        workflows.pansharpen(pan, ms, folder / f"{method}.tif", method=method)
        for method in ("gsa", "atwt")
    ]

    def theirs() -> None:
        x, y = (
            torch.tensor(gdal.Open(str(path)).ReadAsArray().astype("f")[None]) for path in paths
        )
        image.peak_signal_noise_ratio(x, y, data_range=float(y.max()))
        for index in (
            image.structural_similarity_index_measure,
            image.universal_image_quality_index,
            image.error_relative_global_dimensionless_synthesis,
            image.spectral_angle_mapper,
            image.spatial_correlation_coefficient,
        ):
            index(x, y)

    yield ["1024 x 1024 x 4", "Seconds"]
    yield ["quality, nine indices", seconds(lambda: workflows.quality(*paths, 4), 3)]
    yield ["torchmetrics, six of them", seconds(theirs, 3)]


def cube_memory(folder: Path) -> Rows:
    """With the tiles and threads of a machine of 16 cores. Only a corner of the cube is written."""
    yield ["In QGIS, as on 16 cores", "Peak MB"]
    hsi, msi = large.hsi_and_msi(folder, 1000)
    cube, corner = folder / "out.tif", "500000,500768,4999232,5000000"
    fusion = {"OUTPUT": cube, "EXTENT": corner}
    extras = {"ABUNDANCES": folder / "maps.tif", "REPORT": folder / "report.html"}
    (folder / "pan").mkdir()
    pan, ms = large.pan_and_ms(folder / "pan", 4096)
    fused = workflows.pansharpen(pan, ms, folder / "fused.tif")
    for title, tool, parameters in (
        ("regression, 3000 x 3000 x 200", "sharpen", {"INPUT": [hsi], "GUIDE": [msi], **fusion}),
        (
            "cnbtd, with abundances and report",
            "cnbtd",
            {"HSI": hsi, "MSI": msi, **fusion, **extras},
        ),
        ("quality, 768 x 768 x 200", "quality", {"REFERENCE": cube, "FUSED": cube, "RATIO": 3}),
        ("quality, 4096 x 4096 x 4", "quality", {"REFERENCE": fused, "FUSED": fused, "RATIO": 4}),
        ("qnr, 4096 x 4096 x 4", "qnr", {"FUSED": fused, "MS": ms, "PAN": pan}),
    ):
        yield [title, round(in_qgis(tool, 16, **parameters)[1])]


def cube_serial(folder: Path) -> Rows:
    """The shares of the tiles' time with the GIL held, and on the thread that gathers them."""
    yield ["Tool", "Fixed CPU s", "CPU s of tiles", "GIL", "Writer", "Serial"]

    def row(name: str, whole: Callable[[], object], corner: Callable[[], object]) -> list[object]:
        corner()  # imports and caches
        fixed = np.array(serial_share(corner))
        gil, writer, tiles = serial_share(whole) - fixed
        return [name, fixed[-1], tiles, *(f"{x / tiles:.1%}" for x in (gil, writer, gil + writer))]

    least = FusionOptions(extent=Window(0, 0, 16, 16))
    for name, run in _fusions(*large.cube_pair(folder, 1280), folder / "out.tif").items():
        yield row(name, run, partial(run, options=least))
    pan, ms = large.pan_and_ms(folder, 4096)
    files = [
        workflows.pansharpen(pan, ms, folder / "whole.tif"),
        workflows.pansharpen(pan, ms, folder / "corner.tif", options=least),
    ]
    yield row("quality", *(partial(workflows.quality, file, file, 4) for file in files))
    yield row("qnr", *(partial(workflows.qnr, file, ms, pan) for file in files))
