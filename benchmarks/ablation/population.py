"""The parts of the estimator, and the stages that rewrite its input, over the population."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from bandfusion.algorithms.estimation.floors import Floors
from bandfusion.algorithms.measurement.band_matching import BandMatching
from bandfusion.algorithms.measurement.lattice import Lattice
from bandfusion.algorithms.measurement.parallax import Parallax
from bandfusion.algorithms.measurement.transfer import Transfer
from bandfusion.algorithms.methods.estimator import guide, local_slopes, prediction
from bandfusion.algorithms.methods.estimator.errors import ErrorFilter
from bandfusion.algorithms.pipeline import agreement, fitting

from ..population.judging import judge
from .stage import Stage

_CASES = 150


def _error(_folder: Path) -> float:
    """The geometric mean of ERGAS over the better of cubic and GLP."""
    return float(np.exp(np.mean([np.log(judge(seed).over_better) for seed in range(_CASES)])))


def _no_slopes(inputs: np.ndarray, targets: np.ndarray, *_: object) -> np.ndarray:
    return np.zeros((len(inputs), *targets.shape), np.float32)


STAGES = [
    Stage(f"population: {name}", partial(patch.object, *off), _error, f"tests/test_{test}")
    for name, off, test in (
        (
            "nearest neighbour undone",
            (Lattice, "fit", lambda _: None),
            "local_registration.py::test_nearest_neighbour_costs_little_more_than_cubic",
        ),
        (
            "parallax undone",
            (Parallax, "fit", lambda _: None),
            "local_registration.py::test_clouds_get_no_rims_and_the_ground_stays_sharp",
        ),
        (
            "band matching",
            (BandMatching, "__call__", lambda _, bands: bands),
            "sensor.py::test_a_bands_own_shift_and_blur_are_found_and_taken_out",
        ),
        (
            "a vendor's sharpening undone",
            (Transfer, "gain", lambda _, frequency: np.ones_like(frequency)),
            "sensor.py::test_the_transfer_finds_a_vendors_sharpening",
        ),
        (
            "guide denoised",
            (guide, "_NOTABLE_NOISE", np.inf),
            "estimator.py::test_a_noisy_pan_is_denoised",
        ),
        (
            "kernels",
            (prediction, "_TRANSFER", 0),
            "estimation.py::test_kernel_ridge_goes_part_way_from_a_line_to_a_curve",
        ),
        (
            "local slopes",
            (local_slopes, "windowed_ridge", _no_slopes),
            "estimator.py::test_gains_follow_the_material",
        ),
        (
            "shared error",
            (Transfer, "error_share", lambda _, frequency: 0 * frequency),
            "estimator.py::test_a_delivered_form_costs_little",
        ),
        (
            "Wiener filter",
            (ErrorFilter, "__call__", lambda _, residual, __: 0 * residual),
            "estimator.py::test_noise_in_the_ms_is_filtered_out",
        ),
        (
            "agreement",
            (agreement, "_standing_out", lambda misfit, *_: 0 * misfit),
            "hyperspectral_cases.py::test_a_rare_absorption_keeps_its_depth",
        ),
        (
            "haze",
            (Floors, "with_haze", lambda floors, *_: floors),
            "estimator.py::test_shadows_beside_bright_roofs_are_not_crushed",
        ),
        (
            "guard",
            (fitting, "judge", lambda *_: None),
            "sharpen.py::test_a_band_that_loses_to_plain_enlargement_leans_on_it",
        ),
    )
]
