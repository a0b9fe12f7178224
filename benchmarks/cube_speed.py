"""The speed of hyperspectral fusion and of scoring, as ratios within one run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from osgeo import gdal
from scipy.interpolate import interp1d

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.grid import Geometry
from bandfusion.algorithms.core.resample import Resampler
from scripts.checkout import data_folder

from . import large
from .timing import both_times, cpu_seconds, seconds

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


def bands(folder: Path) -> Rows:
    """The Indian Pines cube, with bands interpolated between its own, under six broad ones."""
    cube = gdal.Open(str(data_folder() / "hsi/simulated/indian_pines/reference.tif")).ReadAsArray()
    spectra = interp1d(np.linspace(0, 1, len(cube)), cube[:, :144, :144], axis=0)
    yield ["Bands at 144 x 144", "CPU seconds", "For 100 bands"]
    for count in (200, 1000, 2048):
        truth = spectra(np.linspace(0, 1, count)).astype("f")
        guide = np.stack([part.mean(axis=0) for part in np.array_split(truth, 6)])
        coarse = Resampler(Geometry((4, 4)), (144, 144), (36, 36)).down(truth)
        coarse += np.random.default_rng(0).normal(0, 20, coarse.shape)
        taken = cpu_seconds(partial(workflows.sharpen_array, coarse, guide), 2)
        yield [count, taken, 100 * taken / count]
