"""The stages of the classical start and of the networks, on training pairs one scale down."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from unittest import mock

import numpy as np

from bandfusion.algorithms.core.degradation import Case, at_coarse_scale, simulate
from bandfusion.algorithms.core.delivery import FORMS, Delivery
from bandfusion.algorithms.core.grid import Geometry, Window
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Chip
from bandfusion.algorithms.core.resample import smooth
from bandfusion.algorithms.measurement.lattice import Lattice
from bandfusion.algorithms.measurement.parallax import Parallax
from bandfusion.algorithms.methods.classical import deblurring, gains, injection
from bandfusion.algorithms.methods.classical.band_matching import BandMatching
from bandfusion.algorithms.methods.classical.denoising import ColourDenoising
from bandfusion.algorithms.methods.classical.haze import Haze
from bandfusion.algorithms.methods.classical.start import Start
from bandfusion.algorithms.methods.classical.transfer import Transfer
from bandfusion.algorithms.methods.network import sharpener
from bandfusion.algorithms.methods.network.numpy_network import NumpyInference
from bandfusion.algorithms.methods.registry import METHODS
from bandfusion.algorithms.pipeline.inputs import Inputs, open_pan_and_ms
from bandfusion.algorithms.pipeline.measuring import measure
from bandfusion.algorithms.pipeline.road import Plan
from bandfusion.algorithms.quality.artefacts import artefacts
from bandfusion.algorithms.workflows import FusionOptions, Progress
from scripts.checkout import data_folder

from .stage import Stage

PAIRS = ("pleiades_urban", "quickbird_msdcnn_sample", "unknown_halfmetre_china", "landsat8_gppnn_5")
DELIVERED = (*FORMS.values(), Delivery(stagger=1, noise=0.02, blur_spread=0.1))
QUIET = Progress().muted()


@cache
def _measured(name: str) -> tuple[Inputs, Chip]:
    folder = data_folder() / "pan/train" / name
    inputs = open_pan_and_ms(
        folder / "pan.tif", folder / "ms.tif", FusionOptions(align_to="coarse"), QUIET
    )
    inputs = measure(inputs, QUIET)
    return inputs, inputs.pair.chip(inputs.area)[0]


def _fused(method: str, inputs: Inputs, chip: Chip) -> np.ndarray:
    plan = Plan.of(inputs.holding(chip), METHODS[method], METHODS[method].settings())
    return plan.fit(QUIET).tile(chip.whole, QUIET).data


def _case(chip: Chip, delivery: Delivery | None) -> Case:
    pan, ms = (image.read(Window(0, 0, 192, 192)) for image in at_coarse_scale(chip))
    return simulate(pan, ms, Geometry((4, 4)), delivery)


def _ergas(method: str, deliveries: Sequence[Delivery | None], _folder: Path) -> float:
    scores = []
    for inputs, chip in map(_measured, PAIRS):
        for case in (_case(chip, delivery) for delivery in deliveries):
            truth = case.truth.pixels()
            error = _fused(method, inputs, case.chip)[:, case.truth.valid] - truth
            scores.append(
                25 * np.sqrt(np.mean(np.mean(error**2, axis=1) / truth.mean(axis=1) ** 2))
            )
    return float(np.mean(scores))


def _crushed(_folder: Path) -> float:
    """One more than the percentage of crushed pixels, at native resolution."""
    inputs, chip = _measured("spot6_cropland")
    found = artefacts(_fused("mtf_glp_hpm", inputs, chip), chip)
    assert found
    return 1 + 100 * found.crushed_share


def _texture(method: str, pair: str, _folder: Path) -> float:
    """The invented texture, at native resolution."""
    inputs, chip = _measured(pair)
    found = artefacts(_fused(method, inputs, chip), chip)
    assert found
    return found.invented_texture


def _under_cloud(_folder: Path) -> float:
    """The error in percent, if each band sees a bank of cloud a coarse pixel further on."""
    inputs, chip = _measured("landsat8_gppnn_5")
    case = _case(chip, FORMS["cubic"])
    truth, pair = case.truth.data, case.chip
    cloud = smooth(np.random.default_rng(0).standard_normal(truth.shape[1:], np.float32), 3)
    cloud = np.maximum(cloud, 0) * (3 * truth[0].std() / cloud.std())
    cloud *= np.clip(np.linspace(-5, 4, cloud.shape[1]), 0, 1)
    seen = np.stack([np.roll(cloud, 4 * band, axis=0) for band in range(len(truth))])
    fine, coarse = pair.sharp + cloud, pair.coarse.data + pair.resampler.down(seen)
    clouded = replace(pair, fine=Image.of(fine), coarse=Image.of(coarse))
    inputs = replace(inputs, options=FusionOptions())
    error = _fused("mtf_glp_hpm", inputs, clouded) - truth - cloud
    return float(100 * error.std() / truth.mean())


def _after(owner: object, name: str, change: Callable) -> Callable:
    """Passes what a class's constructor returns through `change`."""

    def off() -> object:
        original = getattr(owner, name)
        return mock.patch.object(owner, name, lambda *given: change(original(*given)))

    return off


def _only_equalised(response: np.ndarray, total: float, taps=deblurring._taps) -> np.ndarray:
    return taps(np.minimum(response, 1), total)


def _no_correction(self, channels, progress, infer=NumpyInference.__call__) -> np.ndarray:
    return 0 * infer(self, channels, progress)


_start = partial(_ergas, "mtf_glp_hpm", DELIVERED)
_START = "tests/test_start.py::test_"
STAGES = [
    Stage(f"pansharpening: {name}", off, error, test)
    for name, off, error, test in (
        (
            "band matching",
            partial(mock.patch.object, BandMatching, "__call__", lambda _, ms: ms),
            _start,
            _START + "a_bands_own_shift_and_blur_are_found_and_taken_out",
        ),
        (
            "transfer function",
            partial(mock.patch.object, Transfer, "gain", lambda _, f: np.ones_like(f)),
            _start,
            _START + "the_transfer_finds_a_vendors_sharpening",
        ),
        (
            "deblurring",
            partial(mock.patch.object, deblurring, "_taps", _only_equalised),
            _start,
            _START + "colour_is_deblurred",
        ),
        (
            "shared error",
            _after(
                deblurring.Deblurring,
                "design",
                lambda d: replace(d, intensity_error=0 * d.wiener, pan_error=0 * d.wiener),
            ),
            _start,
            _START + "a_delivered_form_costs_little",
        ),
        (
            "local gains",
            partial(mock.patch.object, gains, "_PRIOR", 1e9),
            _start,
            _START + "gains_follow_the_material",
        ),
        (
            "modulation",
            _after(gains.Gains, "fit", lambda g: replace(g, modulation=0 * g.modulation)),
            _start,
            _START + "gains_follow_brightness",
        ),
        (
            "colour denoising",
            partial(mock.patch.object, ColourDenoising, "error", lambda *_: 0),
            _start,
            _START + "calm_ground_gets_no_pattern",
        ),
        (
            "restraint",
            partial(mock.patch.object, injection, "restrained", lambda start, _: start),
            partial(_texture, "mtf_glp_hpm", "pleiades_melbourne_park"),
            _START + "deblurring_leaves_calm_ground_no_rougher_than_the_ms",
        ),
        (
            "undoing nearest neighbour",
            partial(mock.patch.object, Lattice, "fit", lambda _: None),
            partial(_ergas, "mtf_glp_hpm", (FORMS["nearest"],)),
            "tests/test_steadying.py::test_nearest_neighbour_costs_little_more_than_cubic",
        ),
        (
            "parallax",
            partial(mock.patch.object, Parallax, "fit", lambda _: None),
            _under_cloud,
            "tests/test_steadying.py::test_clouds_get_no_rims_and_the_ground_stays_sharp",
        ),
        (
            "PAN restoration",
            partial(mock.patch.object, injection, "softness", lambda *_: 0),
            partial(_ergas, "mtf_glp_hpm", (None, FORMS["cubic"])),
            _START + "a_soft_pan_is_restored",
        ),
        (
            "haze",
            partial(mock.patch.object, Haze, "ease", lambda *_: None),
            _crushed,
            _START + "shadows_beside_bright_roofs_are_not_crushed",
        ),
        (
            "network",
            partial(mock.patch.object, NumpyInference, "__call__", _no_correction),
            partial(_ergas, "dccnp", (FORMS["cubic"],)),
            "tests/test_networks.py::test_the_network_improves_on_its_start",
        ),
        (
            "fading on calm ground",
            partial(mock.patch.object, sharpener, "_CALM", 1e-12),
            partial(_texture, "dccnp", "spot6_cropland"),
            "tests/test_delivered.py::test_real_pairs_come_out_clean[pleiades_ventoux_raw]",
        ),
        (
            "back-projection",
            partial(mock.patch.object, Start, "exactness", 0),
            partial(_ergas, "fast", (None,)),
            "tests/test_networks.py::test_an_exact_pair_is_back_projected",
        ),
    )
]
