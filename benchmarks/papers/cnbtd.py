"""Guo et al. (2022): tables 1 to 3, figures 5 to 8, and what lambda does at another scale."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.image import mix_bands
from bandfusion.algorithms.estimation.sylvester import Normal
from bandfusion.algorithms.methods.cnbtd.admm import Block, Differences
from bandfusion.algorithms.methods.cnbtd.settings import DEFAULT_CNBTD, PAPER_CNBTD
from bandfusion.algorithms.methods.cnbtd.solver import Patch, solve
from scripts.checkout import data_folder

from ..baselines import BASELINES, with_true_operators
from ..cubes import QUIET, VNIR, Case, Cube, simulate, training_cubes
from ..population.imagery import pixels
from ..population.yardsticks import textbook_glp
from ..timing import cpu_seconds

Rows = Iterator[list[object]]

_PAVIA, _PINES = "pavia_university_crop", "indian_pines"
_SETTINGS = {_PAVIA: replace(PAPER_CNBTD, terms=25, rank=30), _PINES: PAPER_CNBTD}
# The paper's figures for the five baselines, BTD and 2D-CNBTD.
_PSNR = {
    _PAVIA: (36.56, 36.39, 31.29, 28.42, 39.40, 35.71, 40.86),
    _PINES: (27.55, 30.44, 31.24, 27.76, 26.47, 25.38, 32.42),
}
_RANDOM_ITERATIONS = 60


def _methods(name: str) -> dict[str, tuple[str, dict[str, object]]]:
    published = asdict(_SETTINGS[name])
    return {
        **{f"`{method}`": (method, {}) for method in BASELINES},
        "BTD (lambda = 0)": ("cnbtd", {**published, "smoothness": 0}),
        "2D-CNBTD as published": ("cnbtd", published),
        "`cnbtd` at our defaults": ("cnbtd", {}),
    }


def _scores(name: str, folder: Path, method: str, **settings: object) -> dict[str, float]:
    scene, output = data_folder() / "hsi/simulated" / name, folder / "o.tif"
    seconds = cpu_seconds(partial(with_true_operators, scene, output, method, **settings))
    return {
        **workflows.quality(scene / "reference.tif", output, 4, progress=QUIET).overall,
        "seconds": seconds,
    }


def _table(name: str, folder: Path) -> Rows:
    """In the paper's units: RMSE over the peak, and SAM in radians."""
    peak = float(pixels(data_folder() / "hsi/simulated" / name / "reference.tif").max())
    yield [
        name,
        "PSNR",
        "SSIM",
        "CC",
        "UIQI",
        "RMSE",
        "ERGAS",
        "SAM",
        "CPU seconds",
        "The paper's PSNR",
    ]
    for (title, (method, settings)), theirs in zip(_methods(name).items(), (*_PSNR[name], "")):
        found = _scores(name, folder, method, **settings)
        found.update(RMSE=found["RMSE"] / peak, SAM=float(np.radians(found["SAM"])))
        indices = (found[key] for key in ("PSNR", "SSIM", "CC", "UIQI", "RMSE", "ERGAS", "SAM"))
        yield [title, *indices, f"{found['seconds']:.1f}", theirs]


def pavia(folder: Path) -> Rows:
    return _table(_PAVIA, folder)


def indian_pines(folder: Path) -> Rows:
    return _table(_PINES, folder)


def sweeps(folder: Path) -> Rows:
    """One parameter changes, and the others are the paper's for that scene."""
    weights = (0.001, 0.01, 0.1, 1, 10)
    studies = [
        *(
            (_PAVIA, *one, weights)
            for one in (("lambda", "smoothness"), ("mu", "penalty"), ("beta", "proximal"))
        ),
        *(
            (name, *one, (5, 10, 20, 30, 40))
            for name in _SETTINGS
            for one in (("R", "terms"), ("L", "rank"))
        ),
    ]
    yield ["PSNR", "0.001, or 5", "0.01, or 10", "0.1, or 20", "1, or 30", "10, or 40"]
    for name, symbol, keyword, values in studies:
        runs = ({**asdict(_SETTINGS[name]), keyword: value} for value in values)
        yield [
            f"{name}, {symbol}",
            *(_scores(name, folder, "cnbtd", **run)["PSNR"] for run in runs),
        ]


def noise(_folder: Path) -> Rows:
    """The response is estimated here."""
    cube = Cube.read(data_folder() / "hsi/simulated" / _PAVIA / "reference.tif")
    cases = {snr: simulate(cube, VNIR, snr=snr) for snr in (15, 20, 30, 40)}
    yield [f"{_PAVIA}, PSNR", *(f"SNR {snr} dB" for snr in cases)]
    for title, (method, settings) in _methods(_PAVIA).items():
        yield [title, *(case.psnr(case.fused(method, **settings)) for case in cases.values())]


def _from_a_random_start(case: Case, smoothness: float, peak: float) -> np.ndarray:
    """The solver alone: with the true operators, on the raw images scaled to this `peak`."""
    settings = replace(PAPER_CNBTD, smoothness=smoothness, iterations=_RANDOM_ITERATIONS)
    chip, rng = case.chip, np.random.default_rng(0)
    scale, down, columns = (
        peak / chip.coarse.data.max(),
        chip.resampler.down,
        settings.terms * settings.rank,
    )
    size = (4 * peak / columns) ** (1 / 3)  # so that the product is about as bright as the data
    factors = [size * rng.random((side, columns)) for side in chip.fine.shape]
    patch = Patch(
        scale * chip.coarse.data,
        scale * chip.fine.data,
        (down.rows.dense(), down.cols.dense()),
        factors,
    )
    spectra = size * rng.random((len(case.truth), settings.terms))
    block = Block(spectra, Normal.of(case.response), Differences.spectral(case.cube.wavelengths))
    solve([patch], block, settings, QUIET)
    return mix_bands(block.value, patch.maps(settings.terms)[1]) / scale


def scale(_folder: Path) -> Rows:
    """The mean PSNR over three cubes that the paper does not use, at R = 10 and L = 20."""
    published = asdict(PAPER_CNBTD)
    ways = {
        "Textbook GLP": lambda case: textbook_glp(case.chip),
        **{
            f"Our start, lambda = {value}": partial(
                Case.fused, method="cnbtd", **{**published, "smoothness": value}
            )
            for value in (0, DEFAULT_CNBTD.smoothness, 0.01, 0.1)
        },
        **{
            f"Random start, peak {peak}, lambda = {value}": partial(
                _from_a_random_start, smoothness=value, peak=peak
            )
            for peak, value in ((1, 0), (1, 0.01), (1, 0.1), (255, 0.1))
        },
    }
    cases = {
        snr: [simulate(one, snr=snr) for one in training_cubes().values()] for snr in (35, 25, 15)
    }
    yield ["PSNR on other cubes", *(f"SNR {snr} dB" for snr in cases)]
    for title, way in ways.items():
        yield [title, *(float(np.mean([c.psnr(way(c)) for c in one])) for one in cases.values())]


def parameters_act(_folder: Path) -> Rows:
    cases = {name: simulate(cube) for name, cube in training_cubes().items()}
    yield ["PSNR with REFINE", *cases]
    yield ["`regression`", *(case.psnr(case.fused()) for case in cases.values())]
    changes = {
        "Defaults": {},
        "R = 1": {"terms": 1},
        "L = 1": {"rank": 1},
        "lambda = 100": {"smoothness": 100},
    }
    for title, change in changes.items():
        yield [title, *(case.psnr(case.fused("cnbtd", **change)) for case in cases.values())]


TABLES = (pavia, indian_pines, sweeps, noise, scale, parameters_act)
