"""The parts of measuring a pair, against a known truth or an independent calculation."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import ndimage
from support import ground, reduce

from bandfusion.algorithms.core.displacement import Displacement
from bandfusion.algorithms.core.errors import CancelledError
from bandfusion.algorithms.core.grid import Geometry, Window
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Chip, Pair
from bandfusion.algorithms.core.progress import Progress
from bandfusion.algorithms.measurement import (
    band_offsets,
    blur,
    comparison,
    consensus,
    enlargement,
    field,
    locating,
    measurement,
    parallax,
    registration,
    search,
    soft_bands,
)
from bandfusion.algorithms.measurement.cells import Cells
from bandfusion.algorithms.measurement.class_bands import find_class_bands
from bandfusion.algorithms.measurement.interpolation import (
    Interpolation,
    Original,
    _matrix,
    find_interpolations,
)
from bandfusion.algorithms.measurement.lattice import _Excess
from bandfusion.algorithms.measurement.response import Response, band_windows
from bandfusion.algorithms.measurement.texture import texture
from bandfusion.algorithms.measurement.transfer import RINGS, Transfer

TRUTH = ground(128)
PAN = TRUTH.mean(axis=0)
STILL = Displacement()


def rng(seed=0):
    return np.random.default_rng(seed)


def chip_of(fine, coarse, ratio=4):
    return Chip(Image.of(fine), Image.of(coarse), Geometry((ratio, ratio)))


def cells_at(rows, cols):
    """The coarse image looks so many of its pixels further on, with a reversed contrast."""
    coarse = 3000 - 2 * reduce(PAN[None], shift=(4 * rows, 4 * cols))
    return Cells.of([chip_of(PAN, coarse)], STILL)


def test_cells_tile_the_coarse_image_and_those_mostly_in_gaps_are_left_out():
    coarse = reduce(PAN[None])
    coarse[0, :2, :4] = np.nan  # eight of sixteen pixels
    coarse[0, 0, 4:8] = coarse[0, 1, 4:7] = np.nan  # seven
    cells = Cells.of([replace(chip_of(PAN, coarse), coarse_corner=(100, 200))], STILL)
    centres = [[101.5 + 4 * row, 201.5 + 4 * col] for row in range(8) for col in range(8)]
    assert cells.centres.T.tolist() == centres[1:]
    assert cells.evidence(cells.places(STILL)).freedom[[0, 20]].tolist() == [9 - 2, 16 - 2]


def test_the_evidence_of_cells_points_at_a_small_shift_and_predicts_the_misfit_there():
    cells = cells_at(0.1, -0.15)
    evidence = cells.evidence(cells.places(STILL))
    information, pull = evidence.information.sum(axis=0), evidence.pull.sum(axis=0)
    step = np.linalg.solve(information, pull)
    assert step == pytest.approx([0.1, -0.15], abs=0.015)
    assert pull @ step == pytest.approx(evidence.misfit.sum(), rel=0.1)


def test_a_cells_likeness_is_its_squared_correlation():
    cells = cells_at(0.5, 0.5)
    places = cells.places(STILL)
    coarse, fine = (image[0, :, 27] for image in cells.details(places))
    wanted = np.corrcoef(coarse, fine)[0, 1] ** 2
    assert cells.evidence(places).likeness[27] == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("shift", [(2, -1), (-3, 0)])
def test_cells_match_at_the_whole_pixel_shift(shift):
    match = cells_at(*shift).match(STILL)
    assert tuple(match.offset) == shift and match.likeness > 0.8 and match.distinctness > 8


def test_the_shift_that_is_fitted_to_cells_is_the_true_one():
    found = field.fit_shift(cells_at(0.6, -0.4), STILL, Progress())
    assert found.shift == pytest.approx((0.6, -0.4), abs=0.01)


def test_the_best_mixes_pick_the_band_that_both_images_have():
    others = ground(128, 2, seed=5)[0], ground(128, 2, seed=9)[0]
    chip = chip_of(np.array([others[0], PAN]), reduce(np.array([5 * PAN, others[1]])))
    cells = Cells.of([chip], STILL)
    (coarse,), (fine,) = cells.best_mixes(cells.places(STILL))
    assert np.r_[5 * coarse[0], coarse[1], fine] / fine[1] == pytest.approx([1, 0, 0, 1], abs=0.04)


def test_the_strongest_cells_have_contrast_and_the_darker_ones_are_dark():
    scene = np.hstack([PAN[:, :64] / 50, PAN[:, 64:] + 2000])
    cells = Cells.of([chip_of(scene, reduce(scene[None]))], STILL)
    assert (cells.strongest(20, STILL).centres[1] > 12).all()
    assert (cells.centres[1, cells.darker(np.ones(64), 0.3)] < 12).all()
    assert cells.darker(np.ones(64), 0.25).sum() == 16


@pytest.mark.parametrize("seed", range(3))
def test_the_steadiest_path_is_the_cheapest_of_all(seed):
    costs = rng(seed).uniform(0, 2, (6, 3))
    paths = product(range(3), repeat=6)
    best = min(paths, key=lambda p: costs[range(6), p].sum() + np.count_nonzero(np.diff(p)))
    assert tuple(band_offsets._steady(costs)) == best


def test_offsets_within_their_doubts_merge_into_a_weighted_mean():
    offsets = np.array([[0, 0], [0.2, 0], [1, 1.0], [1, 1.03], [1, 1.07]])
    centres, members = band_offsets._clustered(offsets, np.array([0.1, 0.2, 1e-3, 1e-3, 0.01]))
    assert members.tolist() == [2, 2, 0, 0, 1]
    assert centres == pytest.approx(np.array([[1, 1.015], [1, 1.07], [0.04, 0]]))


@pytest.mark.parametrize(("apart", "share"), [(0.4, 0), (0.75, 0.5), (1.1, 1)])
def test_offsets_fade_in_from_their_doubt_to_twice_that(apart, share):
    offsets = np.array([[0, 0], [0, apart]])
    assert band_offsets._support(offsets, np.array([0.3, 0.4])) == pytest.approx(share)


def test_the_commonest_offset_becomes_the_shift():
    offsets = np.array([[1, 0], [0.2, 0.4], [0.2, 0.4]])
    found = band_offsets._with_detectors(Displacement((1, 2)), offsets, 0.5)
    assert found.shift == pytest.approx((1.2, 2.4))
    assert found.offsets == pytest.approx(np.array([[0.4, -0.2], [0, 0], [0, 0]]))


@pytest.mark.parametrize(("doubt", "share"), [(6, 0), (4, 0.25), (2, 1)])
def test_a_shift_fades_in_from_its_doubt_to_twice_that(doubt, share):
    found = measurement._beyond_doubt(Displacement((3, -4)), doubt)
    assert found.shift == pytest.approx((3 * share, -4 * share))


GRID = field._Knots.over(Window(10, 20, 24, 32), 8)


def test_a_grid_of_nodes_holds_a_plane_out_to_the_areas_corners():
    rows, cols = GRID.displacement(np.zeros((GRID.size, 2))).field.node_positions()
    assert (rows[1], rows[-2], cols[1], cols[-2]) == (11.5, 31.5, 21.5, 49.5)
    values = np.array(list(product(0.1 * rows, -0.2 * cols)))
    plane = GRID.displacement(values)
    corners = np.array([10.0, 33]), np.array([20.0, 51])
    assert plane.at(*corners) == pytest.approx(np.array([[1, 3.3], [-4, -10.2]]), abs=1e-4)
    assert GRID.values_of(plane) == pytest.approx(values, abs=1e-4)


def test_the_bending_energy_is_that_of_a_thin_plate_under_slight_tension():
    plate = rng().normal(size=GRID.shape)

    def energy(down, across):
        return np.square(np.diff(np.diff(plate, down, 0), across, 1)).sum()

    wanted = energy(2, 0) + 2 * energy(1, 1) + energy(0, 2) + (energy(1, 0) + energy(0, 1)) / 100
    assert plate.ravel() @ GRID._bending @ plate.ravel() == pytest.approx(wanted)


def random_sums():
    slopes, residual = rng().normal(size=(GRID.size, 2, 5)), rng(1).normal(size=(GRID.size, 5))
    pull = np.einsum("nip,np->ni", slopes, residual)
    return (
        field._Sums(slopes @ slopes.swapaxes(1, 2), pull, np.square(residual).sum(1)),
        slopes,
        residual,
    )


def test_a_nodes_misfit_after_a_step_is_its_sum_of_squares():
    (sums, slopes, residual), step = random_sums(), rng(2).normal(size=(GRID.size, 2))
    left = residual - np.einsum("ni,nip->np", step, slopes)
    assert sums.misfit_after(step) == pytest.approx(np.square(left).sum(axis=1))
    assert sums.strength == pytest.approx(np.square(slopes).sum(axis=(1, 2)) / 2)


def test_a_step_balances_the_evidence_against_bending_and_the_stiffest_gives_a_constant():
    sums, values = random_sums()[0], rng(2).normal(size=(GRID.size, 2))
    step = GRID.step(values, sums, 3)
    force = sums.pull - np.einsum("nij,nj->ni", sums.information, step)
    stiffness = sums.strength.mean() * (0.3 * 1.5**3) ** 4  # a length of one node, to the fourth
    assert force == pytest.approx(stiffness * (GRID._bending @ (values + step)), abs=1e-5)
    assert GRID.step(values, sums, 14) == pytest.approx(sums.step_to_constant(values), abs=0.01)


def test_a_fitted_field_follows_a_stretch_and_states_its_size():
    places = np.indices((128, 128)) * np.reshape([1.03, 1], (2, 1, 1))
    stretched = ndimage.map_coordinates(PAN, places, mode="reflect")
    cells = Cells.of([chip_of(PAN, reduce(stretched[None]))], STILL)
    fit = field.fit_field(cells, STILL, Window(0, 0, 32, 32), 8, Progress())
    rows = np.array([6.0, 16, 26])
    wanted = np.array([0.03 * (rows + 0.375), 0 * rows])
    assert fit.displacement.at(rows, rows[::-1]) == pytest.approx(wanted, abs=0.03)
    assert fit.size == pytest.approx(0.03 * 32 / 12**0.5, rel=0.15) and fit.gain > 1


def flat_pair(side):
    def image(side):
        return Image(np.broadcast_to(np.float32(0), (1, side, side)), np.ones((1, 1), bool))

    return Pair(image(2 * side), image(side), Geometry((2, 2)))


def test_a_survey_covers_a_small_scene_and_spreads_evenly_over_a_large_one():
    assert sum(window.area for window in locating._survey(flat_pair(600))) == 600**2
    windows = locating._survey(flat_pair(5000))
    assert sum(window.area for window in windows) == pytest.approx(400_000, rel=0.05)
    rows = sorted({window.row for window in windows})
    assert (rows[0], windows[-1].bottom, windows[-1].right) == (0, 5000, 5000)
    assert np.ptp(np.diff(rows)) <= 1


def test_the_search_alone_finds_a_far_shift():
    chip = chip_of(PAN, reduce(np.roll(TRUTH, (-28, 20), (1, 2))))
    pair = Pair(chip.fine, chip.coarse, chip.geometry)
    assert search.search(pair, [chip], Progress()).shift == (7, -5)


def test_pieces_agree_on_a_rotation_despite_one_that_strays():
    centres = np.array(list(product((20.0, 60, 100), repeat=2)))
    turn = np.array([[0, 0.05], [-0.05, 0], [4, -2]])
    peaks = np.rint(np.c_[centres, np.ones(9)] @ turn).astype(int) + 10
    peaks[4] = 0, 20
    scores = np.zeros((9, 21, 21))
    scores[np.arange(9), peaks[:, 0], peaks[:, 1]] = 1
    found = search._best_turn(search._Pieces(centres, scores), np.zeros(2))
    assert found == pytest.approx(turn, abs=1e-6)
    shown = centres + np.c_[centres, np.ones(9)] @ turn
    back = search._as_displacement(found, Window(0, 0, 120, 120)).at(*shown.T)
    assert shown + back.T == pytest.approx(centres, abs=1e-3)


def test_a_weighted_quantile_is_that_of_the_repeated_values():
    values, counts = rng().normal(size=(1, 30)), rng().integers(1, 9, (1, 30))
    repeated = np.sort(np.repeat(values[0], counts[0]))
    for share in (0.21, 0.77):
        wanted = repeated[int(share * len(repeated))]
        assert comparison._weighted_quantile(values, counts, share) == [wanted]


def two_dates(change):
    cube = ground(128, 16)
    msi = 2 * cube.reshape(2, 8, 128, 128).mean(axis=1) + rng().normal(0, 2, (2, 128, 128))
    chip = chip_of(change(msi), reduce(cube))
    agreement = comparison.Agreement.fit([chip], np.kron(np.eye(2), np.ones(8)))
    return agreement, chip, msi


def test_a_smooth_difference_in_light_is_measured_and_undone():
    light = 1 + 0.15 * np.sin(np.arange(128) / 20)
    agreement, chip, msi = two_dates(lambda msi: msi * light)
    found = agreement.compare(chip)
    profile = found.light.mean(axis=0)
    assert profile / profile.mean() == pytest.approx(light[2::4] / light.mean(), abs=0.05)
    assert found.disagreement.max() < 0.5
    assert np.std(agreement.reconciled(chip)[0].fine.data / msi) < 0.3 * light.std()


def test_a_cloud_in_the_guide_is_marked_and_replaced_by_what_the_cube_shows():
    cloud = np.zeros((128, 128), "f")
    cloud[40:72, 60:92] = 3000
    agreement, chip, msi = two_dates(lambda msi: msi + cloud)
    assert agreement.response.gain == pytest.approx([2, 2], rel=0.02)
    assert agreement.exactness.min() > 0.9
    assert 8**2 / 32**2 <= agreement.share([chip]) <= 10**2 / 32**2
    mended, doubtful = agreement.reconciled(chip)
    assert doubtful[9:19, 14:24].all() and doubtful.mean() < 0.25
    assert mended.reduced[:, 10:18, 15:23] == pytest.approx(reduce(msi)[:, 10:18, 15:23], rel=0.04)


def test_a_bands_window_passes_half_at_its_stated_width():
    (window,) = band_windows([500], [40], np.arange(460.0, 541, 10))
    assert window == pytest.approx([0, 0, 0.5, 1, 1, 1, 0.5, 0, 0], abs=0.003)


def test_an_unknown_response_is_recovered_with_its_gain_and_offset():
    hsi, weights = rng().normal(100, 10, (6, 2000)), np.array([0, 0.25, 0.5, 0.25, 0, 0])
    response = Response.fit(hsi, 3 * weights[None] @ hsi + 40)
    assert response.matrix[0] == pytest.approx(weights, abs=0.01)
    assert (response.gain[0], response.correlation[0]) == pytest.approx((3, 1), rel=0.02)
    seen = response.to_hsi_units(response.to_msi(hsi[..., None]))
    assert seen[..., 0] == pytest.approx(weights[None] @ hsi, rel=0.005)


@pytest.mark.parametrize("kernel", ["bilinear", "cubic", "cubic spline", "Lanczos"])
def test_an_enlargement_keeps_a_ramp_and_is_undone_on_any_window(kernel):
    down, across = (_matrix(3, kernel, cut, np.arange(60 - cut), np.arange(20)) for cut in (1, 2))
    ramp = (np.arange(59) + 1.5) / 3 - 0.5
    assert (down @ np.arange(20))[12:-12] == pytest.approx(ramp[12:-12], abs=0.02)
    large = rng().normal(size=(20, 20))
    original = Original(Image.of(down @ large @ across.T), Interpolation(3, kernel, (1, 2)))
    assert original.shape == (20, 20)
    assert original.read(Window(9, 3, 2, 9)).data[0] == pytest.approx(large[9:11, 3:12], abs=0.005)


def test_a_sawtooth_is_recovered_with_its_phase_and_height():
    rows, cols = np.indices((64, 64))
    wave = (0.11 * rows + 0.17 * cols + 0.3) % 1 - 0.5
    slopes = rng().choice([-2.0, 2], (2, 64, 64)).astype("f")
    excess = _Excess((wave * slopes[1]).astype("f"), slopes, np.ones((64, 64), "f"))
    found, height = excess.sawtooth(1, -np.array([0.11, 0.17]))
    clear = (np.abs(wave) < 0.42) & (np.abs(rows - 32) < 12) & (np.abs(cols - 32) < 12)
    assert found[clear] == pytest.approx(wave[clear], abs=0.02)
    assert height[clear] == pytest.approx(1, abs=0.05)


def test_a_bands_lag_is_found_to_a_quarter_pixel_and_taken_out():
    pan = ndimage.gaussian_filter(rng().normal(0, 500, (160, 160)), 2).astype("f")
    in_place = reduce(pan[None])[0]
    chip = chip_of(pan, np.array([in_place, reduce(pan[None], shift=(-9, 6))[0]]))
    found = parallax.Parallax.fit([chip])
    assert {band: lag.tolist() for band, lag in found.lags.items()} == {1: [2.25, -1.5]}
    assert np.std((found(chip).coarse.data - in_place)[:, 6:-6, 6:-6]) < 0.05 * in_place.std()


def test_a_soft_band_is_found_with_its_blur_and_its_mix():
    sharp = rng().normal(size=(2, 96, 96)).astype("f")
    soft = ndimage.gaussian_filter(2 * sharp[0] - sharp[1], 2)
    (found,) = soft_bands.find_soft_bands([Image.of(np.array([*sharp, soft]))], range(3))
    assert (found.index, found.own_sigma) == pytest.approx((2, 2), abs=0.1)
    assert found.weights == pytest.approx([2, -1, 0], abs=0.15)


def test_blocks_of_nearest_neighbour_give_their_side():
    noise = rng().normal(size=(60, 60))
    blocks = np.kron(noise[:20, :20], np.ones((3, 3)))
    assert soft_bands._repeats(np.array([noise, blocks])) == pytest.approx([1, 3], rel=0.05)


def test_texture_tells_the_slope_of_the_spectrum():
    noise = rng().normal(size=(3, 128, 128))
    assert texture(noise) == pytest.approx(1, abs=0.15)
    blurred = ndimage.gaussian_filter(noise, (0, 0.8, 0.8))
    wanted = np.exp((0.8 * np.pi) ** 2 * (0.57**2 - 0.24**2))  # at the rings' median frequencies
    assert texture(blurred) == pytest.approx(wanted, rel=0.2)


@pytest.mark.parametrize(("step", "is_class"), [(5, True), (1, False), (5.5, False)])
def test_patches_of_few_levels_are_classes_only_if_they_are_whole_and_jump(step, is_class):
    patches = np.tile(np.arange(64) // 8 % 4 % 2 * step, (64, 1))
    image = Image.of(np.array([rng().integers(0, 200, (64, 64)), patches]))
    assert find_class_bands([image]).tolist() == [False, is_class]


def test_a_shrunk_pair_shows_a_ramp_at_its_larger_pixels_centres():
    ramp = Image.of(np.tile(np.arange(60.0) + 0.5, (36, 1)))
    pair = enlargement.shrunk(Pair(ramp, ramp, Geometry((1, 1))), 3)
    assert (pair.coarse.shape, pair.geometry.step) == ((12, 20), (3, 3))
    assert pair.coarse.read(Window(4, 5, 1, 2)).data.ravel() == pytest.approx([16.5, 19.5])


def test_inner_pixels_keep_clear_of_edges_and_gaps():
    coarse = np.ones((30, 30))
    coarse[15, 15] = np.nan
    inner = registration.inner_pixels(chip_of(np.ones((120, 120)), coarse))
    assert inner.sum() == inner[4:26, 4:26].sum() == 22**2 - 5**2


def test_a_fine_band_that_the_coarse_image_lacks_hardly_counts():
    unrelated = rng().normal(0, 100, PAN.shape)
    weights = registration.fine_weights([chip_of(np.array([PAN, unrelated]), reduce(PAN[None]))])
    assert weights * [PAN.std(), 100] == pytest.approx([1, 0], abs=0.03)


def test_a_transfer_function_states_its_blur_and_its_errors():
    disagreement = np.where(RINGS < 0.5, 0.05, 0.05 + 1.05 * 0.4)
    transfer = Transfer(0.5, np.ones(1), np.array([-0.3, 0, 0]), disagreement, np.full(10, 0.11))
    nyquist = np.array(1.0)
    assert transfer.blur == pytest.approx(np.sqrt(0.5**2 + 2 * 0.3 / np.pi**2))
    assert transfer.sharpening(nyquist) == 1
    assert (transfer.mismatch, transfer.likeness) == pytest.approx((0.05, 0.5))
    assert transfer.excess(nyquist) == pytest.approx(0.4)
    assert transfer.error(nyquist) == pytest.approx((0.4 - 0.05 - 0.11) / 2)
    assert transfer.error_share(nyquist) == pytest.approx(0.12 / 0.56)
    assert transfer.resampled == pytest.approx(0.5) and 0.9 < transfer.roughness < 0.95


def test_an_enlargements_blur_is_measured_at_a_shift_of_several_pixels():
    blurred = ndimage.gaussian_filter(np.roll(TRUTH, (8, -4), (1, 2)), (0, 2, 2))
    found = enlargement.enlargement_blur([chip_of(PAN, blurred, ratio=1)], Progress())
    assert found == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize(
    ("repeats", "sigma", "factor"), [(3, 2, 3), (1, 2, 4), (8, 2, 4), (1, 9, 8)]
)
def test_an_enlargement_is_told_by_its_repeats_unless_the_blur_contradicts_them(
    repeats, sigma, factor
):
    values = np.kron(rng().normal(size=(32, 32)), np.ones((repeats, repeats)))[:32, :32]
    chip = chip_of(values, values, ratio=1)
    pair = Pair(chip.fine, chip.coarse, chip.geometry)
    assert enlargement.enlargement_factor(pair, [chip], sigma) == factor


def test_an_enlarged_image_is_reduced_onto_whole_pixels_a_little_larger_than_its_own():
    reduced = enlargement.reduction(Image.of(np.ones((100, 60))), (2, 30))
    assert reduced.shape == (36, 4) and reduced.geometry.step == (100 / 36, 15)


def test_a_blur_that_is_given_is_taken_as_sure():
    chip = chip_of(PAN, reduce(TRUTH))
    pair = Pair(chip.fine, chip.coarse, Geometry((4, 4), sigma=0.7))
    given = measurement.measure_pair(pair, Progress(), blur_is_known=True)[0].blur
    assert (given.sigma, given.sure) == (0.7, 1)


@pytest.mark.parametrize(("slope", "found"), [(0.14, True), (0.16, False)])
def test_a_scaling_too_strong_for_pieces_to_match_is_not_believed(slope, found):
    centres = np.array(list(product((-50.0, 0, 50), repeat=2)))
    scores = np.zeros((9, 21, 21))
    scores[(np.arange(9), *np.rint(slope * centres.T + 10).astype(int))] = 1
    turn = search._best_turn(search._Pieces(centres, scores), np.zeros(2))
    assert (turn is not None) == found


@pytest.mark.parametrize(
    ("gain", "pixels", "size", "share"),
    [(0.15, 1e9, 1, 0.5), (0.25, 499, 1, 0.25), (9, 1e9, 0.035, 0.75), (0.05, 1e9, 1, 0)],
)
def test_a_field_fades_in_with_its_gain_its_evidence_and_its_size(gain, pixels, size, share):
    fit = field.FieldFit(STILL, gain, pixels, size)
    assert locating._support(fit) == pytest.approx(share, abs=1e-4)


def test_a_displaced_window_is_read_with_the_fine_pixels_that_it_truly_shows():
    image = Image.of(PAN)
    pair = Pair(image, Image.of(PAN[::2, ::2]), Geometry((2, 2)))
    (chip,) = locating._chips(pair, [Window(20, 20, 8, 8)], Displacement((10, -6)), Progress())
    assert np.add(chip.corner, np.divide(chip.fine.shape, 2)).tolist() == [68, 36]
    assert chip.fine.shape[0] > 16 and chip.coarse_corner == (20, 20)


@pytest.mark.parametrize(
    "work",
    [
        lambda pair, chip, p: list(locating._chips(pair, [chip.coarse_window], STILL, p)),
        lambda pair, chip, p: search.search(pair, [chip], p),
        lambda pair, chip, p: pair.sample(p, search=True),
        lambda pair, chip, p: registration.register([chip], p),
        lambda pair, chip, p: field.fit_shift(cells_at(0, 0), STILL, p),
        lambda pair, chip, p: field.fit_field(cells_at(0, 0), STILL, chip.coarse_window, 8, p),
        lambda pair, chip, p: band_offsets.with_offsets(Cells.of([chip], STILL), STILL, p),
        lambda pair, chip, p: blur.measure_blur([chip], 0.5, (0.3, 1), p),
        lambda pair, chip, p: find_interpolations(chip.fine, p),
    ],
)
def test_each_slow_part_of_measuring_can_be_cancelled(work):
    chip = chip_of(PAN, reduce(TRUTH))
    with pytest.raises(CancelledError):
        work(Pair(chip.fine, chip.coarse, chip.geometry), chip, Progress(cancelled=lambda: True))


@pytest.mark.parametrize(("brightness", "is_marked"), [(700, False), (1500, True)])
def test_a_glint_is_left_out_once_it_holds_a_good_share_of_the_energy(brightness, is_marked):
    glint = np.zeros(PAN.shape, "f")
    glint[60:68, 60:68] = brightness
    (marks,) = consensus.disagreements([chip_of(PAN + glint, reduce(TRUTH))], Progress())
    assert marks.any() == marks[16, 16] == is_marked


def test_a_gap_in_the_guide_does_not_hide_a_cloud_elsewhere():
    cloud = np.zeros((128, 128), "f")
    cloud[40:72, 60:92] = 300
    agreement, chip, _ = two_dates(lambda msi: msi + cloud)
    holed = chip.fine.data.copy()
    holed[:, :8, :8] = np.nan
    gapped = Chip(Image.of(holed), chip.coarse, chip.geometry)
    assert agreement.reconciled(gapped)[1][10:18, 15:23].all()
