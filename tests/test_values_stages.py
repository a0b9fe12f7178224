"""What each stage gives on a made-up scene, far more closely than test_pins.py can see it.

A pin says that a stage is unchanged, not that it is right. After a change that is meant, judge it
by the benchmarks, and run `pytest tests/test_values_stages.py --repin`. If the pin is of a
network's channels, the bundled weights no longer suit them, and must be trained again.
"""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import scipy
from scipy import ndimage
from support import ground, reduce

from bandfusion.algorithms.core.completion import Completed
from bandfusion.algorithms.core.delivery import FORMS, Delivery
from bandfusion.algorithms.core.displacement import Displacement
from bandfusion.algorithms.core.grid import Geometry, Window
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Chip, Pair, Sample
from bandfusion.algorithms.core.progress import Progress
from bandfusion.algorithms.estimation.floors import Floors
from bandfusion.algorithms.estimation.noise import white_noise
from bandfusion.algorithms.measurement import consensus, field, motion, search
from bandfusion.algorithms.measurement.cells import Cells
from bandfusion.algorithms.measurement.comparison import Agreement
from bandfusion.algorithms.measurement.lattice import Lattice
from bandfusion.algorithms.measurement.measurement import measure_pair
from bandfusion.algorithms.measurement.parallax import Parallax
from bandfusion.algorithms.measurement.registration import register
from bandfusion.algorithms.measurement.soft_bands import find_soft_bands
from bandfusion.algorithms.methods import estimator
from bandfusion.algorithms.methods.base import Scene
from bandfusion.algorithms.methods.cnbtd.settings import CnbtdSettings
from bandfusion.algorithms.methods.network import checkpoint
from bandfusion.algorithms.methods.network.architecture import ARCHITECTURES
from bandfusion.algorithms.methods.network.channels import PanChannels, pansharpening_network
from bandfusion.algorithms.methods.network.scoring import Trial
from bandfusion.algorithms.methods.network.training import ground as training
from bandfusion.algorithms.methods.registry import METHODS
from bandfusion.algorithms.methods.sentinel2 import examples as sentinel2
from bandfusion.algorithms.methods.sentinel2.bands import Layout
from bandfusion.algorithms.methods.sentinel2.reduction import Reduction
from bandfusion.algorithms.methods.trial import one_scale_down
from bandfusion.algorithms.pipeline.agreement import Agreeing, Consistency
from bandfusion.algorithms.pipeline.guard import PLAIN
from bandfusion.algorithms.quality.artefacts import artefacts

PINS = Path(__file__).with_name("stage_pins.json")
TOLERANCE = 0.002  # of each quantity's root mean square; another BLAS changes far less
# The guide's denoiser is part of these, and rounding moves their pixels more.
DENOISED = (
    "estimating_under_six_guides",
    "a_trial_and_an_adaptation",
    "the_channels_of_eight_bands",
    "a_training_example",
)
SIDE, QUIET = 128, Progress().muted()
ROWS, COLS = np.indices((SIDE, SIDE))
STAGES = {}


def stage(work):
    STAGES[work.__name__] = work
    return work


def noise(shape, deviation, seed, blur=0):
    values = np.random.RandomState(seed).normal(0, deviation, shape)
    return ndimage.gaussian_filter(values, (0, blur, blur)).astype("f")


@cache
def truth(bands=4):
    """Fields, with shading and with a texture of each band's own."""
    shading = 1 + noise((1, SIDE, SIDE), 0.3, 0, blur=1)
    return ground(SIDE, bands) * shading + noise((bands, SIDE, SIDE), 150 / bands**0.5, 1, blur=2)


def cloud(row, col):
    return (4000 * np.exp(-((np.hypot(ROWS - row, COLS - col) / 11) ** 4))).astype("f")


def displaced(image, down, across):
    places = [ROWS + down, COLS + across]
    return np.array([ndimage.map_coordinates(b, places, order=1, mode="reflect") for b in image])


def chip_of(fine, coarse, ratio=4, grain=4):
    fine, coarse = fine + noise(fine.shape, grain, 2), coarse + noise(coarse.shape, 3, 3)
    return Chip(Image.of(fine), Image.of(coarse), Geometry((ratio, ratio)))


def under_a_pan(coarse, bands=4, extra=0):
    return chip_of(truth(bands).mean(axis=0, keepdims=True) + extra, coarse)


def delivered(form, bands=4):
    delivery = replace(FORMS[form], noise=0)
    return under_a_pan(delivery(truth(bands), Geometry((4, 4), sigma=0.55), (32, 32)), bands)


def scene_of(chip):
    numbers, guides = (np.arange(image.band_count) + 1 for image in (chip.coarse, chip.fine))
    pair = Pair(chip.fine, chip.coarse, chip.geometry)
    return Scene(pair, Sample.of([chip]), 0.54, numbers, guides, numbers, guides, None)


def measured(chip):
    found, sample = measure_pair(scene_of(chip).pair, QUIET)
    displacement, places = found.displacement, np.arange(0.0, 32, 4)
    offsets = 0 if displacement.offsets is None else displacement.offsets
    moves = displacement.on_grid(places, places)
    return moves, offsets, found.blur.sigma, 1 - found.blur.sure, sample.disagreement


def warped():
    return reduce(displaced(truth(), 2 * np.sin(COLS / 25), 1 + 2 * np.cos(ROWS / 30)))


def apart():
    shifts = [(0, 0), (2, -1), (0.2, 0), (-1, 1.5)]
    return np.vstack([reduce(truth()[[band]], shift=shift) for band, shift in enumerate(shifts)])


@stage
def a_slight_shift_under_a_cloud():
    return measured(under_a_pan(reduce(truth(), shift=(0.08, 0.06)), extra=cloud(40, 80)))


@stage
def a_field():
    return measured(under_a_pan(warped()))


@stage
def band_offsets():
    return measured(under_a_pan(apart()))


@stage
def an_enlarged_image():
    enlarged = ndimage.zoom(reduce(truth()), (1, 4, 4), mode="nearest", grid_mode=True)
    return measured(chip_of(truth().mean(axis=0, keepdims=True), enlarged, ratio=1))


@stage
def a_turn_and_a_far_shift():
    turned = displaced(truth(), 18 + (COLS - 64) / 16, (64 - ROWS) / 16 - 14)
    return measured(under_a_pan(reduce(turned)))


@stage
def a_cubes_two_detectors():
    halves = [reduce(half, shift=s) for half, s in zip(np.split(truth(32), 2), [(0, 0), (2, -1)])]
    return measured(under_a_pan(np.vstack(halves), 32))


@stage
def guides_that_lie_apart():
    guides = np.vstack([displaced(truth()[[band]], band, 0) for band in range(3)])
    chip = chip_of(guides, reduce(truth(), shift=(3, 0)))
    return motion.fine_band_spread([chip], QUIET), *measured(chip)


@stage
def soft_bands():
    blurs = zip(truth(), (0, 0, 1.5, 3))
    bands = np.array([ndimage.gaussian_filter(band, sigma) for band, sigma in blurs])
    found = find_soft_bands([Image.of(bands)], range(4))
    return [value for band in found for value in (band.index, band.sigma, band.weights)]


@stage
def filling_bands():
    gaps = {band: np.hypot(ROWS - 60, COLS - 9 * band) < 9 for band in (2, 3, 9)}
    image = Image(truth(16), np.ones((SIDE, SIDE), bool), gaps)
    filled = Completed([image], range(16), "", QUIET).read(Window(0, 0, SIDE, SIDE))
    return filled.data - image.data, *filled.band_gaps.values()


@stage
def cells():
    chip, still = under_a_pan(warped() + reduce(cloud(90, 30)[None])), Displacement()
    cells = Cells.of([chip], still)
    match, alike = cells.match(still), cells.mixed(*cells.best_mixes(cells.places(still)))
    fit = field.fit_field(alike, still, Window(0, 0, 32, 32), 16, QUIET)
    shift = field.fit_shift(alike, still, QUIET).shift
    return cells.brightness, match.cells, match.distinctness, fit.gain, fit.pixels, fit.size, shift


@stage
def searching():
    chip = under_a_pan(reduce(displaced(truth(), 20, -12)))
    found = search._correlated(scene_of(chip).pair, chip, np.ones(1), 11, 1)
    return [part for piece in found for part in piece]


@stage
def registration():
    chip = under_a_pan(apart(), extra=noise((1, SIDE, SIDE), 300, 4, blur=2))
    found = register([chip], QUIET)
    in_line = motion.share_in_line([chip], Displacement((0.3, 0.3)))
    return found.shift, found.sigma, 1 - found.explained, found.error, in_line


@stage
def inliers():
    chip = under_a_pan(reduce(truth() + cloud(50, 70)), extra=cloud(40, 80))
    misfits = consensus._local_misfits(consensus._Levelled([chip]), np.array([0, 0, 0.5]))
    return *misfits, *consensus.disagreements([chip], QUIET)


@stage
def nearest_neighbour():
    chip = delivered("nearest")
    return [Lattice.fit([chip])(chip).coarse.data - chip.coarse.data]


@stage
def parallax():
    clouds = [cloud(40 + lag, 80) + cloud(90 + lag, 30) for lag in (0, 9, -7, 0)]
    chip = under_a_pan(reduce(truth() + clouds), extra=clouds[0])
    return [Parallax.fit([chip])(chip).coarse.data - chip.coarse.data]


@stage
def vendors():
    rngs, bands = map(np.random.default_rng, range(12)), truth()[:2, :48, :48]
    deliveries = [*FORMS.values(), *map(Delivery.random, rngs)]
    images = [one(bands, Geometry((4, 4)), (12, 12)) - reduce(bands) for one in deliveries]
    return images, [one.blur(0.4) for one in deliveries]


def fused(scene, fitted, sharp):
    """The sensor, the estimate's error, and that of plain enlargement once it is made to agree."""
    (chip,), sensor, transfer = scene.sample.chips, scene.sensor, scene.sensor.transfer
    result = fitted(chip, chip.whole, QUIET)
    agreed = Agreeing(PLAIN, sensor)(chip, chip.whole, QUIET)
    misfit = Consistency.of(agreed, chip, sensor, np.ones(len(sharp)))
    noises = sensor.guide_noise, sensor.noise, np.sqrt(sensor.errors + sensor.noise**2)
    shape = transfer.disagreement, transfer.blur, transfer.roughness
    # Rounding moves a few patches to another cluster of the denoiser, so only the size is pinned.
    return *noises, *shape, np.std(result - sharp), agreed - sharp, misfit.found, misfit.expected


@stage
def estimating_under_a_pan():
    scene = scene_of(delivered("sharpened"))
    return fused(scene, estimator.for_a_pan(scene, 0.7, QUIET), truth())


@stage
def estimating_under_a_soft_pan():
    soft = ndimage.gaussian_filter(truth().mean(axis=0, keepdims=True), (0, 0.5, 0.5))
    scene = scene_of(chip_of(soft, delivered("cubic").coarse.data))
    return fused(scene, estimator.for_a_pan(scene, 0.5, QUIET), truth())


@stage
def estimating_under_six_guides():
    guides, sharp = np.split(truth(8)[:, :64, :64], [6])
    scene = scene_of(chip_of(guides, reduce(sharp, 2), ratio=2, grain=15))
    return fused(scene, estimator.for_few_bands(scene, None, QUIET), sharp)


def two_dates():
    guides = truth(16).reshape(4, 4, SIDE, SIDE).mean(axis=1) * (1 + 0.03 * np.sin(COLS / 20))
    guides[3] += noise((1, SIDE, SIDE), 100, 5, blur=2)[0]
    return chip_of(guides + cloud(40, 80), reduce(truth(16)))


@stage
def comparing_two_dates():
    chip = two_dates()
    usual = Agreement.fit([chip])
    found, mended = usual.compare(chip), usual.reconciled(chip)[0].fine.data
    tolerances = usual.floor, usual.growth, usual.exactness, usual.light_share
    return *tolerances, found.light - 1, found.doubtful, found.disagreement, mended


@stage
def estimating_a_cube():
    scene = scene_of(two_dates().near(Window(0, 48, 80, 80))[0])
    return fused(scene, estimator.for_a_cube(scene, 0, QUIET), truth(16)[:, :80, 48:])


@stage
def decomposing():
    cube = ground(48, 16)
    scene = scene_of(chip_of(cube.reshape(4, 4, 48, 48).mean(axis=1), reduce(cube)))
    found = METHODS["cnbtd"].fit(scene, CnbtdSettings(rank=6, iterations=3), QUIET)
    convergence = found.decomposition.convergence
    return np.sort(found.pure), convergence.start, convergence.objective


@stage
def floors_and_artefacts():
    chip, sharp = under_a_pan(reduce(truth())), 1.5 * truth() - 0.5 * truth().mean()
    floors, lifted = Floors.at_zero(np.zeros(4)).with_haze([0, 1, 2, 3], [chip]), sharp.copy()
    floors.lift(lifted, chip, chip.whole)
    return floors.haze, floors.depth, lifted - sharp, *vars(artefacts(sharp, chip)).values()


@stage
def a_trial_and_an_adaptation():
    scene, network = scene_of(delivered("nearest")), checkpoint.bundled("fast")
    (case,) = one_scale_down(scene.sample.chips, scene.sensor, QUIET)
    fitting, held_out = Trial.of([case]).split()
    refitted = fitting.refit_last_layer(network, QUIET)
    change = refitted.weights["last.weight"] - network.weights["last.weight"]
    images = (image.data - image.data.mean() for image in (case.chip.fine, case.chip.coarse))
    return *images, change, *vars(held_out.judge(refitted, QUIET)).values()


@stage
def the_channels_of_eight_bands():
    scene = scene_of(delivered("cubic", 8))
    (chip,), linear = scene.sample.chips, estimator.for_a_pan(scene, 0.5, QUIET)
    network = pansharpening_network(checkpoint.bundled("dccnp"), linear, [chip])
    window = Window(40, 40, 24, 24)
    _, estimate, channels = network.view(linear.estimate(chip), window)
    return *channels, network.channels.conditions, network(chip, window, QUIET) - estimate


@stage
def the_conditions_of_an_odd_pair():
    chip = chip_of(noise((1, SIDE, SIDE), 300, 7, blur=2), reduce(truth(), 8), ratio=8)
    return PanChannels.of([chip], scene_of(chip).sensor, 4).conditions


@stage
def noise_under_rough_ground_and_speckle():
    contrast = (COLS / 16).astype("f")
    images = [contrast * noise((1, SIDE, SIDE), 30, 8, blur) for blur in (0, 0.5, 0.7, 2)]
    images = [image + noise((1, SIDE, SIDE), 5, 9) for image in images]
    return [white_noise([image], [ROWS >= 0]) for image in images]


@stage
def training_cases():
    pan, ms = (Image.of(image[:, :40, :40]) for image in (truth().mean(axis=0)[None], truth()))
    grounds = [training.Ground(pan if seed % 3 else None, ms) for seed in range(40)]
    cases = [one.varied_case(np.random.default_rng(seed)) for seed, one in enumerate(grounds)]
    images = zip(*((case.chip.fine, case.chip.coarse, case.truth) for case in cases))
    pixels = [np.hstack([np.diff(image.data).ravel() for image in kind]) for kind in images]
    return *pixels, [(case.chip.geometry.sigma, *case.chip.geometry.origin) for case in cases]


@stage
def a_training_example():
    place = training.Ground.of(delivered("cubic"))
    example = training.Examples(
        [[place]], [1], any_sensor=False, shape=ARCHITECTURES["fast"], seed=0
    )(1)
    costs = np.square(np.tensordot(example.metric, example.wanted, 1)).sum(axis=0)
    return place.pan.data - place.pan.data.mean(), example.inputs, example.weights, costs


@stage
def sentinel2_examples():
    drawn = [sentinel2._reduction(np.random.default_rng(seed)) for seed in range(300)]
    layouts = [sentinel2._layout(np.random.default_rng(seed)).slots for seed in range(200)]
    flaws = [list(vars(one.delivery).values())[:-1] for one in drawn if one.delivery]
    guides, bands = np.split(ground(192, 10) + noise((10, 192, 192), 60, 6, blur=2), [4])
    pair = scene_of(chip_of(guides, reduce(bands, 2), ratio=2)).pair
    example = sentinel2.Sentinel2Examples([pair])(0)
    blurs = [[one.guide_sigma, *one.sigmas] for one in drawn]
    piece = pair.chip(Window(0, 0, 96, 96))[0].with_bands([0, 4])
    real = Reduction()(piece, Layout([0, 1, 2, 3], [0, 4])).chip
    real = np.diff(real.fine.data), np.diff(real.coarse.data)
    return blurs, *np.transpose(flaws), np.hstack(layouts), *vars(example).values(), *real


def summary(quantity):
    """Gives its root mean square, and two random projections, which any change moves as much."""
    values = np.ravel(quantity).astype(float)
    signs = np.random.RandomState(0).choice([-1, 1], (2, values.size))
    return [np.sqrt(np.mean(values**2)), *(signs @ values / np.sqrt(values.size))]


@pytest.mark.skipif(scipy.__version__.startswith("1.5."), reason="its splines make other scenes")
@pytest.mark.parametrize("name", STAGES)
def test_a_stage_is_as_pinned(name, request):
    found, pins = [summary(one) for one in STAGES[name]()], json.loads(PINS.read_text())
    if request.config.getoption("--repin"):
        pins[name] = [[float(f"{value:.6g}") for value in one] for one in found]
        listed = {key: ",\n  ".join(map(str, pins[key])) for key in STAGES if key in pins}
        blocks = (f'"{key}": [\n  {lines}]' for key, lines in listed.items())
        PINS.write_text("{\n" + ",\n".join(blocks) + "\n}\n")
    tolerance = TOLERANCE * (5 if name in DENOISED else 1)
    assert found == [pytest.approx(one, abs=tolerance * one[0] + 1e-9) for one in pins[name]]
