"""Speed and memory, as ratios within one run. Name sections to run only those."""

from __future__ import annotations

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from osgeo import gdal

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.machine import core_count
from bandfusion.algorithms.core.tiling import blas_names
from bandfusion.algorithms.files.overviews import factors
from bandfusion.algorithms.methods.network.checkpoint import bundled
from bandfusion.algorithms.methods.network.network import Network
from bandfusion.algorithms.workflows import FusionOptions, Progress

from . import large
from .catalogue import catalogue, catalogue_quality, series_memory
from .conditions import cubes_small, large_inputs, no_blas, readers, small
from .cube_speed import bands, cubes, scoring, scoring_peer
from .live import live
from .scaling import cores, memory, serial
from .scenes import print_table
from .sentinel2 import sentinel2_speed
from .timing import both_times, matmul_rate, seconds
from .waiting import cancel, estimates, preview

Rows = Iterator[list[object]]

# What BandFusion writes, asked of the other tools too.
_LIKE_OURS = {
    "tiled": "YES",
    "compress": "DEFLATE",
    "zlevel": "1",
    "predictor": "2",
    "interleave": "BAND",
    "num_threads": "ALL_CPUS",
}


def orthority(pan: Path, ms: Path, output: Path, *, overviews: bool = False) -> None:
    from orthority.pan_sharp import PanSharpen

    PanSharpen(pan, ms).process(
        output, creation_options=_LIKE_OURS, build_ovw=overviews, write_mask=False, overwrite=True
    )


def gdal_brovey(pan: Path, ms: Path, output: Path, *, overviews: bool = False) -> None:
    from osgeo_utils.gdal_pansharpen import gdal_pansharpen

    options = [f"{key}={value}" for key, value in _LIKE_OURS.items()]
    gdal_pansharpen(
        pan_name=str(pan),
        spectral_names=[str(ms)],
        dst_filename=str(output),
        creation_options=options,
        num_threads="ALL_CPUS",
        progress_callback=None,
    )
    if overviews:
        with gdal.config_options({"GDAL_NUM_THREADS": "ALL_CPUS", "ZLEVEL_OVERVIEW": "1"}):
            dataset = gdal.Open(str(output), gdal.GA_Update)
            dataset.BuildOverviews("AVERAGE", factors((dataset.RasterYSize, dataset.RasterXSize)))


def network(folder: Path) -> Rows:
    import torch

    from bandfusion.algorithms.methods.network.torch_network import TorchInference

    files = (*large.pan_and_ms(folder, 4096), folder / "out.tif")
    flop = 4096**2 * bundled("dccnp").architecture.flop_per_pixel
    rate = matmul_rate(time.process_time)
    wall, cpu = both_times(partial(workflows.dccnp, *files))
    yield ["4096 x 4096", "Seconds", "Share of the matrix-product rate", "The same, by CPU time"]
    yield ["dccnp", wall, f"{flop / wall / rate / core_count():.0%}", f"{flop / cpu / rate:.0%}"]

    def plain_torch(checkpoint: object, _on_gpu: bool) -> Callable[..., np.ndarray]:
        def infer(channels: np.ndarray, progress: Progress) -> np.ndarray:
            torch.set_num_threads(core_count())
            return inference(channels, progress)

        inference = TorchInference(checkpoint, "cpu")
        return infer

    with mock.patch(f"{Network.__module__}.inference_for", plain_torch):
        yield ["The same tiles through torch", seconds(partial(workflows.dccnp, *files)), "", ""]


def methods(folder: Path, *, overviews: bool = False) -> Rows:
    files = (*large.pan_and_ms(folder, 8192), folder / "out.tif")
    options = FusionOptions(overviews=overviews)
    tools = {
        "gdal_pansharpen": (partial(gdal_brovey, *files, overviews=overviews), 3),
        "linear": (partial(workflows.pansharpen, *files, options=options), 3),
        "fast": (partial(workflows.dccnp, *files, model="fast", options=options), 2),
        "dccnp": (partial(workflows.dccnp, *files, options=options), 1),
        "orthority": (partial(orthority, *files, overviews=overviews), 1),
    }
    title = f"8192 x 8192, with{'' if overviews else 'out'} overviews"
    yield [title, "Seconds", "Over GDAL's", "CPU seconds", "Over GDAL's"]
    times = []
    for name, (work, repeats) in tools.items():
        times.append(np.min([both_times(work) for _ in range(repeats)], axis=0))
        yield [name, *np.column_stack([times[-1], times[-1] / times[0]]).ravel()]


def methods_with_overviews(folder: Path) -> Rows:
    return methods(folder, overviews=True)


def fit(folder: Path) -> Rows:
    files = (*large.pan_and_ms(folder, 8192), folder / "out.tif")
    yield ["8192 x 8192, seconds", "Fit and guard", "With ADAPT"]
    for model in ("dccnp", "fast"):
        run = partial(workflows.dccnp, *files, model=model)
        yield [model, *(_fitting_time(partial(run, adapt=adapt)) for adapt in (False, True))]


def _fitting_time(run: Callable[..., object]) -> float:
    """From the last log line of the measuring to the guard's, which ends the run."""
    stamps: dict[str, float] = {}
    progress = Progress(
        log=lambda line: stamps.setdefault(line[:5], time.perf_counter()),
        cancelled=lambda: "Guard" in stamps,
    )
    try:
        run(progress=progress)
    except workflows.CancelledError:
        return stamps["Guard"] - stamps["Ratio"]
    raise RuntimeError("the guard did not report")


SECTIONS = (
    *(network, methods, methods_with_overviews, fit, sentinel2_speed),
    *(readers, no_blas, small, cubes_small, large_inputs, memory, cores, serial),
    *(cubes, scoring, bands, scoring_peer),
    *(live, preview, estimates, cancel),
    *(catalogue, catalogue_quality, series_memory),
)


def main(names: list[str]) -> None:
    sections = {section.__name__: section for section in SECTIONS}
    print(
        f"{core_count()} cores, {', '.join(blas_names())}, {matmul_rate() / 1e9:.0f} GFLOP/s in "
        "float32\n"
    )
    for name in names or sections:
        with tempfile.TemporaryDirectory() as folder:
            print_table(sections[name](Path(folder)))


if __name__ == "__main__":
    main(sys.argv[1:])
