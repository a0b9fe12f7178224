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
from bandfusion.algorithms.core.tiling import blas_names, core_count
from bandfusion.algorithms.methods.network import fitting
from bandfusion.algorithms.methods.network.architecture import ARCHITECTURES
from bandfusion.algorithms.workflows import FusionOptions, Progress
from scripts.checkout import data_folder

from . import large
from .scenes import print_table
from .timing import in_qgis, matmul_rate, seconds
from .waiting import cancel, preview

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
_NO_OVERVIEWS = FusionOptions(overviews=False)


def orthority(pan: Path, ms: Path, output: Path, *, overviews: bool = False) -> None:
    from orthority.pan_sharp import PanSharpen

    PanSharpen(pan, ms).process(
        output, creation_options=_LIKE_OURS, build_ovw=overviews, write_mask=False, overwrite=True
    )


def gdal_brovey(pan: Path, ms: Path, output: Path) -> None:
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


def network(folder: Path) -> Rows:
    import torch

    from bandfusion.algorithms.methods.network.torch_network import TorchInference

    files = (*large.pan_and_ms(folder, 4096), folder / "out.tif")
    ours = seconds(partial(workflows.dccnp, *files), 2)
    share = 4096**2 * ARCHITECTURES["dccnp"].flop_per_pixel / ours / matmul_rate()
    yield ["4096 x 4096", "Seconds", "Note"]
    yield ["dccnp", ours, f"{share:.0%} of the matrix-product rate"]

    def plain_torch(checkpoint: object, _progress: Progress) -> Callable[..., np.ndarray]:
        def infer(channels: np.ndarray, progress: Progress) -> np.ndarray:
            torch.set_num_threads(core_count())
            return inference(channels, progress)

        inference = TorchInference(checkpoint, "cpu")
        return infer

    with mock.patch.object(fitting, "choose_inference", plain_torch):
        yield ["The same tiles through torch", seconds(partial(workflows.dccnp, *files)), ""]
    yield ["orthority", seconds(partial(orthority, *files)), ""]
    yield ["gdal_pansharpen", seconds(partial(gdal_brovey, *files)), ""]


def methods(folder: Path) -> Rows:
    files = (*large.pan_and_ms(folder, 8192), folder / "out.tif")
    yield ["8192 x 8192", "Seconds", "With overviews", "Fit and guard", "With ADAPT"]
    for model in ("dccnp", "fast"):
        run = partial(workflows.dccnp, *files, model=model)
        plain = seconds(partial(run, options=_NO_OVERVIEWS), 1 + (model == "fast"))
        yield [
            model,
            plain,
            seconds(run) if model == "fast" else "",
            *(_fitting_time(partial(run, adapt=adapt)) for adapt in (False, True)),
        ]
    classical = partial(workflows.pansharpen, *files)
    yield [
        "mtf_glp_hpm",
        seconds(partial(classical, options=_NO_OVERVIEWS), 2),
        seconds(classical, 2),
        "",
        "",
    ]
    yield [
        "orthority",
        seconds(partial(orthority, *files), 2),
        seconds(partial(orthority, *files, overviews=True)),
        "",
        "",
    ]
    yield ["gdal_pansharpen", seconds(partial(gdal_brovey, *files)), "", "", ""]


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


def memory(folder: Path) -> Rows:
    yield ["Tool", "Side", "Seconds", "Seconds a megapixel", "Peak MB"]
    for side in (4096, 16384):
        pan, ms = large.pan_and_ms(folder, side)
        first, second = folder / "a.tif", folder / "b.tif"
        for name, tool, parameters in (
            ("dccnp", "dccnp", {"PAN": pan, "MS": ms, "OUTPUT": first}),
            ("mtf_glp_hpm", "pansharpen", {"PAN": pan, "MS": ms, "OUTPUT": second}),
            ("quality", "quality", {"REFERENCE": first, "FUSED": second, "RATIO": 4}),
        ):
            elapsed, peak = in_qgis(tool, **parameters)
            yield [name, side, elapsed, elapsed / side**2 * 1e6, round(peak)]


def quality(folder: Path) -> Rows:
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


def cnbtd(folder: Path) -> Rows:
    scene = data_folder() / "hsi/simulated/indian_pines"
    yield ["Indian Pines", "Seconds"]
    yield [
        "cnbtd",
        seconds(
            partial(workflows.cnbtd, scene / "hsi.tif", scene / "msi.tif", folder / "out.tif"), 3
        ),
    ]
    yield ["600 GFLOP of matrix product", 600e9 / matmul_rate()]


def scale(folder: Path) -> Rows:
    yield [
        "HSI side",
        "Seconds",
        "Seconds a megapixel",
        "Peak MB",
        "RMSE at tile borders / centres",
    ]
    for side in (316, 1000):
        hsi, msi = large.hsi_and_msi(folder, side)
        elapsed, peak = in_qgis("cnbtd", HSI=hsi, MSI=msi, OUTPUT=folder / "out.tif")
        yield [side, elapsed, elapsed / (3 * side) ** 2 * 1e6, round(peak), _border_error(folder)]


def _border_error(folder: Path) -> float:
    cube, fused = (
        gdal.Open(str(folder / "cube.tif")).ReadAsArray(),
        gdal.Open(str(folder / "out.tif")),
    )
    places = np.pad(np.arange(144), (0, fused.RasterXSize), "symmetric")[: fused.RasterXSize]
    squares = sum(
        (fused.GetRasterBand(n + 1).ReadAsArray() - cube[n][np.ix_(places, places)]) ** 2
        for n in range(0, 200, 10)
    )
    profile = (np.mean(squares, axis=0) + np.mean(squares, axis=1))[8:-8]
    distance = np.abs((np.arange(len(places))[8:-8] + 128.5) % 256 - 128)
    return float(np.sqrt(profile[distance < 4].mean() / profile[distance > 64].mean()))


def main(names: list[str]) -> None:
    sections = {
        section.__name__: section
        for section in (network, methods, quality, cnbtd, memory, scale, preview, cancel)
    }
    print(
        f"{core_count()} cores, {', '.join(blas_names())}, {matmul_rate() / 1e9:.0f} GFLOP/s in "
        "float32\n"
    )
    for name in names or sections:
        with tempfile.TemporaryDirectory() as folder:
            print_table(sections[name](Path(folder)))


if __name__ == "__main__":
    main(sys.argv[1:])
