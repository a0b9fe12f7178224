"""The simulated cases that the networks learn from, and the optimiser, by value."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from support import ground, reduce

from bandfusion.algorithms.core.grid import Geometry
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Chip
from bandfusion.algorithms.methods.network.architecture import plain
from bandfusion.algorithms.methods.network.training import ground as cases
from bandfusion.algorithms.methods.network.training.collage import collage
from bandfusion.algorithms.methods.network.training.examples import Example
from bandfusion.algorithms.methods.network.training.recipes import RECIPES, Recipe
from bandfusion.algorithms.methods.sentinel2 import examples as sentinel2
from bandfusion.algorithms.methods.sentinel2.bands import Layout
from bandfusion.algorithms.methods.sentinel2.reduction import Reduction
from scripts.checkout import ROOT

BANDS = ground(48)
MIX = np.float32([0.1, 0.2, 0.3, 0.4])
PAN, MS = Image.of(np.tensordot(MIX, BANDS, 1)), Image.of(BANDS)


def rng(seed=0):
    return np.random.default_rng(seed)


def test_a_collage_changes_half_of_the_scene_and_its_pan_is_still_the_bands_mix():
    shares = []
    for seed in range(8):
        pan, ms = collage(PAN, MS, rng(seed))
        assert pan.data[0] == pytest.approx(np.tensordot(MIX, ms.data, 1), rel=1e-3)
        shares.append(np.mean(np.abs(pan.data - PAN.data) > 3))
    assert 0.4 < np.mean(shares) < 0.75


def test_harsher_ground_keeps_its_haze_and_colours_and_gains_most_where_it_is_bright():
    pan, ms = cases._harsher(PAN, MS, rng())
    before, after = np.vstack([PAN.data, MS.data]), np.vstack([pan.data, ms.data])
    haze = before[:, ::4, ::4].min(axis=(1, 2))[:, None]
    lit = PAN.data[0] > PAN.data.min() + 200
    gains = (after[:, lit] - haze) / (before[:, lit] - haze)
    assert np.median(gains.std(axis=0)) < 0.01
    assert np.corrcoef(gains[0], PAN.data[0, lit])[0, 1] > 0.95


def test_a_pan_is_made_as_sharp_as_its_bands():
    soft = Image.of(ndimage.gaussian_filter(PAN.data[0], 0.6))
    error = np.std(cases._as_sharp_as(soft, MS).data - PAN.data)
    assert error < 0.4 * np.std(soft.data - PAN.data)


def test_a_gain_on_the_pans_detail_is_not_left_for_the_network_to_learn():
    detail, own = rng().normal(size=(2, 64, 64)).astype("f")
    wanted = np.stack([own + 3 * detail, -2 * (detail - ndimage.gaussian_filter(detail, 0.7))])
    left = cases._beyond_scene_gains(wanted, detail)
    assert np.std(left[0] - own) < 0.05 and np.std(left[1]) < 0.05


def test_errors_weigh_most_where_the_pan_is_smooth():
    detail = np.zeros((8, 200), "f")
    detail[:, 100:] = 7  # an energy of twice the mean
    weights = cases._visibility(detail)
    assert weights.mean() == pytest.approx(1)
    assert weights[0, 0] / weights[0, -1] == pytest.approx((2.1 / 0.1) ** 0.25, rel=1e-3)


def test_a_crop_is_one_window_of_both_images():
    rows = np.add.outer(1000.0 * np.arange(258), np.arange(20))
    whole = cases.Ground(Image.of(rows), Image.of(2 * rows))
    crops = [whole.cropped(rng(seed)) for seed in range(20)]
    assert all((2 * one.pan.data == one.ms.data).all() for one in crops)
    assert {(one.ms.shape, one.pan.data[0, 0, 0]) for one in crops} == {
        ((256, 20), first) for first in (0, 1000, 2000)
    }


def test_shrinking_shows_the_same_ramp_in_larger_pixels():
    ramp = Image.of(np.tile(np.arange(256.0), (256, 1)))
    pan, ms = cases._shrunk(ramp, ramp, rng())
    step = float(np.diff(pan.data[0, 9, 5:-5]).mean())
    assert 1.2 < step < 2 and ms.shape == (int(256 / step),) * 2


def test_an_examples_gaps_have_no_weight_and_its_typical_error_lies_below_the_knee():
    bands = BANDS.copy()
    bands[:, :, :8] = np.nan
    example = cases.example_of(cases.Ground(PAN, Image.of(bands)).plain_case(None), 4)
    assert not example.weights[:, :8].any() and example.weights[:, 8:].all()
    costs = np.square(np.tensordot(example.metric, example.wanted, 1)).sum(axis=0)
    assert np.sqrt(costs[:, 8:].mean()) == pytest.approx(1 / cases._KNEE, rel=0.05)


def test_a_clean_reduction_blurs_each_band_by_its_own_sigma():
    chip = Chip(Image.of(ground(96)), Image.of(BANDS[:2]), Geometry((2, 2)))
    sigmas = np.array([0, 0.7, 0, 0, 0.5, 0])
    case = Reduction(0.6, sigmas, None)(chip, Layout([0, 1, 2, 3], [4, 1]))
    inner = np.s_[:, 3:-3, 3:-3]
    wanted = np.vstack([reduce(BANDS[[b]], 2, sigma=s) for b, s in enumerate((0.5, 0.7))])
    assert case.chip.coarse.data[inner] == pytest.approx(wanted[inner], rel=0.005)
    guides = reduce(ground(96), 2, sigma=0.6)
    assert case.chip.fine.data[inner] == pytest.approx(guides[inner], rel=0.005)


def test_softening_blurs_only_the_short_wave_infrared():
    bands = ground(48, 6)
    chip = Chip(PAN, Image.of(bands), Geometry((1, 1)))
    found = sentinel2._softened(chip, 1).coarse.data
    blurred = ndimage.gaussian_filter(bands[4:], (0, 0.7, 0.7))
    assert (found[:4] == bands[:4]).all()
    assert found[4:, 3:-3, 3:-3] == pytest.approx(blurred[:, 3:-3, 3:-3], rel=1e-3)


SHAPE = plain("tiny", 2, [(4, 3)], 1, conditions=1)
RECIPE = Recipe(steps=10, batch=2, patch=12, rate=0.01, pool=8)


def constant_example(_number):
    ones = np.ones((1, 12, 12), "f")
    inputs = rng().normal(size=(2, 12, 12)).astype("f")
    return Example(inputs, 3 * ones, ones[0] / 2, np.float32([[2]]), np.ones(1, "f"))


def trainer_for(**changes):
    from bandfusion.algorithms.methods.network.training.trainer import Trainer, untrained

    return Trainer(untrained(SHAPE, 0), constant_example, replace(RECIPE, **changes), 0)


@pytest.mark.conda
@pytest.mark.parametrize(("squared", "loss"), [(True, 9), (False, np.sqrt(10) - 1)])
def test_the_first_loss_is_that_of_the_weighted_target(squared, loss):
    assert float(trainer_for(squared_loss=squared).advance(0)) == pytest.approx(loss, rel=1e-3)


@pytest.mark.conda
@pytest.mark.parametrize(
    ("changes", "share", "rate"),
    [
        ({"anneal": False}, 0.9, 0.01),
        ({"anneal": False, "final_share": 0.1}, 0, 0.001),
        ({}, 0, 0.01 / 50),
        ({}, 0.993, 0.01 / 100),
    ],
)
def test_adams_first_step_is_the_scheduled_rate(changes, share, rate):
    trainer = trainer_for(**changes)
    trainer.advance(share)
    assert trainer.checkpoint().weights["last.bias"] == pytest.approx([rate], rel=1e-3)


@pytest.mark.conda
def test_without_offsets_only_weights_and_scales_learn():
    trainer = trainer_for(offsets=False, anneal=False)
    losses = [float(trainer.advance(0)) for _ in range(4)]
    weights = trainer.checkpoint().weights
    scales, shifts = np.split(weights["condition.weight"], 2)
    assert losses[-1] < losses[0] and scales.all()
    assert not (shifts.any() or weights["first.bias"].any() or weights["last.bias"].any())


@pytest.mark.conda
@pytest.mark.parametrize("shape", [(4, 25), (25, 4)])
def test_muon_steps_equally_far_in_strong_and_weak_directions(shape):
    import torch

    from bandfusion.algorithms.methods.network.training.muon import Muon

    left, _, right = np.linalg.svd(rng().normal(size=shape), full_matrices=False)
    weight = torch.ones(shape, dtype=torch.double)
    weight.grad = torch.tensor(left * [100, 30, 10, 3] @ right)
    Muon([weight], torch.tensor(0.1), weight_decay=2).step()
    step = left.T @ (0.8 - weight.numpy()) @ right.T / 0.1
    assert np.diag(step) == pytest.approx(np.ones(4), abs=0.33)
    assert step - np.diag(np.diag(step)) == pytest.approx(0 * step, abs=1e-5)


def test_the_papers_recipe_is_the_one_in_the_docs():
    text = (ROOT / "docs/pansharpening.md").read_text(encoding="utf-8")
    row = re.search(r"^\| `paper` \|.*", text, re.M)[0].replace(",", "")
    stated = [float(number) for number in re.findall(r"\d[\de-]*", row)]
    paper = RECIPES["paper"]
    rates = [paper.rate, paper.rate * paper.final_share]
    assert stated == pytest.approx([paper.steps, paper.batch, paper.patch, paper.patch, *rates])
