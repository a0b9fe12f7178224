"""The methods' parts, against their published formulas or an independent calculation."""

import tracemalloc
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage, optimize
from support import ground, reduce, refusal
from test_values_stages import delivered, scene_of

from bandfusion.algorithms.core.degradation import Case
from bandfusion.algorithms.core.errors import CancelledError
from bandfusion.algorithms.core.grid import Geometry, Window
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Chip, Pair, Sample
from bandfusion.algorithms.core.progress import Progress
from bandfusion.algorithms.estimation.statistics import SceneStatistics
from bandfusion.algorithms.estimation.subspace import Subspace
from bandfusion.algorithms.measurement.sensor import Sensor
from bandfusion.algorithms.methods.cnbtd import endmembers, solver
from bandfusion.algorithms.methods.cnbtd.admm import Block, Differences, Normal
from bandfusion.algorithms.methods.cnbtd.decomposition import InitialEstimate, abundances_of
from bandfusion.algorithms.methods.cnbtd.layout import PatchGrid
from bandfusion.algorithms.methods.cnbtd.product import PatchMaps
from bandfusion.algorithms.methods.cnbtd.settings import CnbtdSettings
from bandfusion.algorithms.methods.estimator.estimator import Estimator
from bandfusion.algorithms.methods.network import channels, checkpoint
from bandfusion.algorithms.methods.network.architecture import Architecture, plain
from bandfusion.algorithms.methods.network.inference import Frame
from bandfusion.algorithms.methods.network.numpy_network import NumpyInference, fold
from bandfusion.algorithms.methods.network.scoring import Trial
from bandfusion.algorithms.methods.published.injection import Classical
from bandfusion.algorithms.methods.registry import METHODS


def rng(seed=0):
    return np.random.default_rng(seed)


def chip_of(truth, ratio=4):
    coarse = reduce(truth, ratio)
    return Chip(Image.of(truth.mean(axis=0)), Image.of(coarse), Geometry((ratio, ratio)))


def injected(name, chip):
    """What a classical method adds to plain enlargement, and that enlargement."""
    enlarged = chip.resampler.lanczos(chip.coarse.data)
    method = Classical(name, SceneStatistics.of([chip]))
    return method(chip, chip.whole, Progress()) - enlarged, enlarged


def test_aihs_adds_detail_only_at_the_pans_edges():
    truth = np.full((2, 64, 64), 100, "f")
    truth[:, :, 32:] = [[[300]], [[500]]]
    added, enlarged = injected("aihs", chip_of(truth))
    assert (added + enlarged)[:, :, 31:33] == pytest.approx(truth[:, :, 31:33], abs=1)
    assert np.abs(truth - enlarged)[:, :, 30].min() > 30
    assert np.abs(added[:, :, 30]).max() < 0.01


def test_brovey_keeps_each_pixels_colour_and_gives_it_the_pans_brightness():
    chip = chip_of(ground(64, 3))
    added, enlarged = injected("brovey", chip)
    assert added + enlarged == pytest.approx(enlarged * chip.sharp / enlarged.mean(axis=0), 0.005)


def test_atwt_adds_two_wavelet_planes_at_a_ratio_of_four():
    chip = chip_of(ground(64, 1))
    taps = np.convolve([1, 4, 6, 4, 1], [1, 0, 4, 0, 6, 0, 4, 0, 1]) / 256
    planes = chip.sharp[0] - ndimage.convolve(chip.sharp[0], np.outer(taps, taps))
    assert injected("atwt", chip)[0][0] == pytest.approx(planes, rel=0.01, abs=0.01)


def test_a_networks_channels_hold_all_of_eight_bands_and_the_first_follows_the_pan():
    texture = ndimage.gaussian_filter(rng().normal(0, 200, (8, 64, 64)), (0, 2, 2))
    statistics = SceneStatistics.of([chip_of((ground(64, 8) + texture).astype("f"))])
    encoder, decoder = channels._channels(statistics, 8)
    assert decoder @ encoder == pytest.approx(np.eye(8), abs=1e-6)
    assert (encoder @ statistics.gains)[1:] == pytest.approx(np.zeros(7), abs=1e-9)


SMALL = plain("small", 2, [(5, 3), (3, 1)], 1, conditions=2)


def test_a_network_in_numpy_is_a_chain_of_correlations():
    shapes = SMALL.parameter_shapes.items()
    weights = {n: rng(i).normal(size=shape).astype("f") for i, (n, shape) in enumerate(shapes)}
    conditions, image = np.float32([0.5, -1]), rng(9).normal(size=(2, 17, 11)).astype("f")
    scale, shift = np.split((weights["condition.weight"] @ conditions)[:, None, None], 2)
    maps = image
    for name in ("first", "middle0", "last"):
        sums = [sum(map(ndimage.correlate, maps, taps)) for taps in weights[f"{name}.weight"]]
        maps = sums + weights[f"{name}.bias"][:, None, None]
        maps = maps * (1 + scale) + shift if name == "first" else maps
        maps = maps if name == "last" else np.maximum(maps, 0)
    inference = NumpyInference(checkpoint.Checkpoint(SMALL, weights).conditioned(conditions))
    assert inference(image, Progress()) == pytest.approx(maps[:, 2:-2, 2:-2], abs=0.005)
    assert SMALL.flop_per_pixel == 2 * (9 * 2 * 5 + 5 * 3 + 9 * 3)


@pytest.mark.parametrize(
    ("changes", "stride"),
    [
        ({"middle0.weight": (3, 4, 1, 1)}, 1),
        ({"middle0.weight": (3, 5, 5, 5)}, 1),
        ({"first.weight": (5, 2, 5, 5)}, 1),
        ({"last.bias": (2,)}, 1),
        ({}, 2),
        ({}, 0),
    ],
)
def test_layers_that_do_not_fit_together_make_no_network(changes, stride):
    stages, shapes = [["first"], ["middle0"], ["last"]], SMALL.parameter_shapes
    assert Architecture.of_shapes("small", stages, 1, shapes) == SMALL
    assert Architecture.of_shapes("small", stages, stride, {**shapes, **changes}) is None


def test_a_frames_cells_are_anchored_on_the_whole_image():
    chip = replace(chip_of(ground(64, 1)), corner=(1, 2))
    frame = Frame.around(Window(3, 20, 4, 5), chip, plain("x", 1, [(2, 3)], 1, stride=3))
    assert (frame.wanted, frame.known) == (Window(-4, 13, 18, 18), Window(0, 13, 14, 18))


@pytest.mark.parametrize("smoothness", [0, 0.5])
def test_a_block_converges_to_the_constrained_minimum(smoothness):
    operator, target = rng().uniform(0, 1, (2, 6)), rng(1).normal(1, 2, (6, 1))
    coupled, uncoupled = np.array([[2.0]]), np.array([[1.5]])
    block = Block(np.ones((6, 1)), Normal.of(operator), Differences.along(6))
    for _ in range(60):
        block.update(coupled, uncoupled, target, CnbtdSettings(smoothness=smoothness, penalty=0.3))

    def objective(both):  # the factor, and a bound on each of its differences
        x, bounds = both[:6], both[6:]
        quadratic = 2 * np.square(operator @ x).sum() + 1.5 * x @ x
        return quadratic / 2 - x @ target[:, 0] + smoothness * bounds.sum()

    limits = {
        "type": "ineq",
        "fun": lambda v: np.r_[v, v[6:] - np.diff(v[:6]), v[6:] + np.diff(v[:6])],
    }
    best = optimize.minimize(objective, np.arange(11.0), constraints=limits, tol=1e-10).x[:6]
    assert block.value[:, 0] == pytest.approx(best, abs=0.003) and best.min() < 1e-6


@pytest.mark.parametrize(("fall", "levelled"), [(0.003, True), (0.005, False)])
def test_the_solver_stops_once_the_objective_hardly_falls(fall, levelled):
    history = [9, *(1 + fall * np.arange(4))[::-1]]
    assert solver._has_levelled_off(history) == levelled
    assert not solver._has_levelled_off(history[:4])


def test_patches_fit_the_highest_rank_and_their_weights_sum_to_one():
    grid = PatchGrid.over(Window(3, 5, 128, 300))
    total = np.zeros((131, 305))
    patches = [grid.patch(cell) for cell in grid.cells_under(grid.area)]
    for window, weights in patches:
        window.cut(total)[:] += weights
    assert grid.area.cut(total) == pytest.approx(1) and total.sum() == pytest.approx(128 * 300)
    assert grid.side == max(window.width for window, _ in patches) <= 128
    for col in range(5, 305):
        pixel = Window(9, col, 1, 1)
        under = [(0, n) for n, (window, _) in enumerate(patches) if window.intersect(pixel).area]
        assert grid.cells_under(pixel) == under


def test_a_patch_is_solved_once_and_again_only_after_a_failure():
    ramp, corners = np.tile(np.arange(200.0), (16, 1)), []

    def solve(chip, _progress):
        corners.append(chip.corner)
        if len(corners) == 1:
            raise MemoryError
        return chip.fine.data

    pair = Pair(Image.of(ramp), Image.of(ramp[::2, ::2]), Geometry((2, 2)))
    maps = PatchMaps(pair, 1, solve)
    with pytest.raises(MemoryError):
        maps(Window(0, 0, 4, 200), Progress())
    found = maps(Window(14, 90, 4, 112), Progress())
    assert found[0] == pytest.approx(np.tile(np.arange(90, 202).clip(max=199), (4, 1)))
    assert corners == [(0, 0), (0, 92), (0, 0)]


SPECTRA = rng().uniform(100, 900, (12, 3))
SHARES = np.c_[np.eye(3), rng(1).dirichlet(np.ones(3) * 3, 40).T]


def test_abundances_keep_a_pixels_brightness_and_shares_do_not():
    assert endmembers.abundances(SPECTRA, SPECTRA @ SHARES / 2) == pytest.approx(
        SHARES / 2, abs=1e-3
    )
    assert endmembers.shares(SPECTRA, SPECTRA @ SHARES) == pytest.approx(SHARES, abs=1e-3)
    subspace = Subspace(SPECTRA.mean(axis=1), np.arange(1.0, 13), np.eye(12))
    components = subspace.encode((SPECTRA @ SHARES)[..., None])
    assert abundances_of(components, SPECTRA, subspace)[..., 0] == pytest.approx(SHARES, abs=1e-3)


def test_an_endmember_is_the_mean_of_its_pure_pixels_in_the_images_units():
    pixels = np.c_[SPECTRA @ SHARES, 0.5 * SPECTRA]
    assert endmembers.purest(SPECTRA, pixels) == pytest.approx(0.75 * SPECTRA)
    assert endmembers.in_units_of(2 * pixels, SPECTRA / 1e4) == pytest.approx(SPECTRA)


def test_the_middle_of_an_initial_estimate_keeps_its_pixels_together():
    truth = ground(60, 1)
    middle = InitialEstimate(chip_of(truth), truth).middle(20)
    assert middle.components.shape == (1, 20, 20) and middle.chip.corner[0] == 20
    assert (middle.components == middle.chip.fine.data).all()


def test_a_model_file_with_a_pickle_among_its_members_is_refused_as_pickled(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.npz", "w") as archive:
        archive.writestr("version", "3")
        archive.writestr("data.pkl", "")
    refusal(lambda: checkpoint.load(tmp_path / "model.npz"), "is pickled")


def test_the_simplex_of_the_vertices_cannot_be_widened_by_any_other_pixel():
    pixels = rng(3).normal(size=(3, 60))
    corners = endmembers.vertices(pixels, 4)
    weights = np.linalg.solve(np.r_[corners, np.ones((1, 4))], np.r_[pixels, np.ones((1, 60))])
    assert np.abs(weights).max() == pytest.approx(1)
    assert endmembers.vertices(pixels, 1)[:, 0] == pytest.approx(pixels.mean(axis=1))


@pytest.mark.parametrize("model", ["fast", "dccnp"])
def test_a_networks_reach_covers_all_that_it_looks_at(model):
    chip = chip_of(ground(64))
    linear = Estimator.fit([chip], Sensor.measure(Sample.of([chip])))
    network = channels.pansharpening_network(checkpoint.bundled(model), linear, [chip])
    seen = Frame.around(Window(32, 30, 1, 1), chip, network.checkpoint.architecture).wanted
    assert 4 * (network.reach - linear.reach) >= max(32 - seen.row, seen.right - 31)


def test_a_refitted_last_layer_solves_the_ridge_regression_of_what_is_left():
    truth, start = (
        ground(96) * rng().normal(1, 0.02, (96, 96)).astype("f"),
        checkpoint.bundled("fast"),
    )
    chip = Chip(Image.of(truth.mean(axis=0)), Image.of(reduce(truth)), Geometry((4, 4)))
    trial, quiet = Trial.of([Case(chip, Image.of(truth))]), Progress().muted()
    network = trial.network(start)
    _, linear, seen = network.view(trial.linear.estimate(chip), chip.whole)
    features = NumpyInference(start.conditioned(network.channels.conditions)).features(seen, quiet)
    side = features.shape[1] - 2
    taps = [one[r : r + side, c : c + side] for one in features for r, c in np.ndindex(3, 3)]
    inputs = np.reshape([*taps, np.ones((side, side))], (-1, side**2)).astype(float)
    wanted = fold(network.channels.encode(truth - linear), start.architecture.stride)
    before, after = (
        np.c_[one["last.weight"].reshape(len(wanted), -1), one["last.bias"]]
        for one in (start.weights, trial.refit_last_layer(start, quiet).weights)
    )
    # At the minimum, the misfit pulls on each weight as hard as the penalty holds it back.
    pull = (wanted.reshape(-1, side**2) - after @ inputs) @ inputs.T
    penalty = (0.01 + 500 / side**2) * np.square(inputs[:-1]).sum() / len(inputs)
    assert np.linalg.norm(pull - penalty * (after - before)) < 0.01 * np.linalg.norm(pull)


@pytest.mark.parametrize("bands", [4, 8])
def test_a_classical_method_takes_about_the_memory_that_it_states(bands):
    method, small, quiet = METHODS["gsa"], delivered("cubic", bands), Progress().muted()
    fitted = method.fit(scene_of(small), method.settings(), quiet)
    images = (Image.of(np.tile(one.data, (1, 2, 2))) for one in (small.fine, small.coarse))
    chip = Chip(*images, small.geometry)
    tracemalloc.start()
    try:
        fitted(chip, chip.whole, quiet)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak / chip.whole.area == pytest.approx(fitted.bytes_per_pixel, rel=0.25)


@pytest.mark.parametrize("name", ["regression", "dccnp"])
def test_a_fitted_method_stops_when_it_is_cancelled(name):
    chip, method = delivered("cubic"), METHODS[name]
    fitted = method.fit(scene_of(chip), method.settings(), Progress().muted())
    with pytest.raises(CancelledError):
        fitted(chip, chip.whole, Progress(cancelled=lambda: True))
