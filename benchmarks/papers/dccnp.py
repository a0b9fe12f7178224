"""Huang et al. (2020): tables 2 to 5, and the times of section 4.2.4."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from bandfusion.algorithms import workflows
from scripts.checkout import data_folder
from scripts.train_published import four_band_places, train

from ..cubes import QUIET
from ..timing import cpu_seconds

Rows = Iterator[list[object]]

_METHODS = ("aihs", "atwt", "pnn", "msdcnn", "ikonos_quickbird", "mtf_glp_hpm", "linear", "dccnp")
_SCENES = ("ikonos_sichuan_town", "quickbird_dgif_park")
# The paper's figures for the first five methods.
_ERGAS = ((3.1983, 2.4858, 1.6384, 1.5794, 1.4223), (4.5807, 4.3198, 2.4660, 2.3835, 1.6355))
_QNR = (0.8354, 0.8321, 0.8592, 0.8614, 0.8792)
_VARIANT_STEPS = 700


def _fused(scene: Path, folder: Path, method: str, **settings: object) -> Path:
    layers = [scene / "ms.tif", scene / "pan.tif"]
    return workflows.sharpen(layers, folder / "o.tif", method=method, progress=QUIET, **settings)


def _indices(scene: Path, fused: Path) -> list[float]:
    found = workflows.quality(scene / "reference.tif", fused, 4, progress=QUIET).overall
    return [
        found["CC"],
        found["RMSE"],
        found["ERGAS"],
        float(np.radians(found["SAM"])),
        found["Q2N"],
    ]


def _reduced(which: int, folder: Path) -> Rows:
    scene = data_folder() / "pan/test_reduced" / _SCENES[which]
    yield [scene.name, "CC", "RMSE", "ERGAS", "SAM", "Q4", "CPU seconds", "The paper's ERGAS"]
    _fused(scene, folder, "pnn")  # so that no time includes loading PyTorch
    for method, theirs in zip(_METHODS, (*_ERGAS[which], "", "", "")):
        seconds = cpu_seconds(partial(_fused, scene, folder, method))
        yield [f"`{method}`", *_indices(scene, folder / "o.tif"), f"{seconds:.2f}", theirs]


def ikonos(folder: Path) -> Rows:
    return _reduced(0, folder)


def quickbird(folder: Path) -> Rows:
    return _reduced(1, folder)


def full_resolution(folder: Path) -> Rows:
    scene = data_folder() / "pan/test_full" / _SCENES[1]
    yield [scene.name, "D_lambda", "D_s", "QNR", "The paper's QNR"]
    for method, theirs in zip(_METHODS, (*_QNR, "", "", "")):
        fused = _fused(scene, folder, method)
        found = workflows.qnr(fused, scene / "ms.tif", scene / "pan.tif", progress=QUIET)
        yield [f"`{method}`", found["D_LAMBDA"], found["D_S"], found["QNR"], theirs]


def variants(folder: Path) -> Rows:
    """Each is trained as the bundled network is, but for fewer steps."""
    places, rows = four_band_places(data_folder()), []
    scenes = [data_folder() / "pan/test_reduced" / name for name in _SCENES]
    for form in ("ikonos_quickbird", "dccnp_batch_norm", "dccnp_no_bottlenecks"):
        train(form, places, folder / "model.npz", _VARIANT_STEPS)
        run = partial(
            _fused, folder=folder, method="ikonos_quickbird", model_file=folder / "model.npz"
        )
        rows.append([f"`{form}`", *(x for s in scenes for x in _indices(s, run(s))[2:])])
    names = (
        f"{sensor} {index}"
        for sensor in ("IKONOS", "QuickBird")
        for index in ("ERGAS", "SAM", "Q4")
    )
    yield [f"After {_VARIANT_STEPS} steps", *names]
    yield from rows


TABLES = (ikonos, quickbird, full_resolution, variants)
