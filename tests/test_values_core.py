"""Images, pairs, sources and the shared statistics, by value."""

import numpy as np
import pytest
from scipy import ndimage

from bandfusion.algorithms.core import degradation, resample, sources, warping
from bandfusion.algorithms.core.completion import Completed
from bandfusion.algorithms.core.displacement import Displacement
from bandfusion.algorithms.core.grid import Geometry, Window
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Chip, Pair, Sample, trusted_count
from bandfusion.algorithms.core.progress import Progress, band_list
from bandfusion.algorithms.core.sensors import SensorBand, common_band
from bandfusion.algorithms.core.splines import Spline
from bandfusion.algorithms.estimation import noise, sampling, spectra
from bandfusion.algorithms.estimation.denoising import Denoiser
from bandfusion.algorithms.estimation.kernels import Kernels


def rng(seed=0):
    return np.random.default_rng(seed)


def ones(side, bands=1):
    return Image.of(np.ones((bands, side, side)))


def test_a_reduced_pixel_ignores_gaps_until_they_are_most_of_it():
    values = np.full((16, 32), 7.0)
    values[:, :13] = np.nan  # a quarter of the fourth coarse pixel, and all before it
    reducing = resample.Resampler(Geometry((4, 4), sigma=0.3), (16, 32), (4, 8))
    reduced = degradation.reduce_image(Image.of(values), reducing)
    assert reduced.valid[1].tolist() == [0, 0, 0, 1, 1, 1, 1, 1]
    assert reduced.pixels() == pytest.approx(7)


@pytest.mark.parametrize("origin", [(0, 0), (-3, 5)])
def test_a_reduced_source_is_the_same_from_any_window(origin):
    geometry = Geometry((4, 3), origin, sigma=0.9)
    source = sources.Reduced(Image.of(rng().normal(size=(120, 120))), geometry, (30, 38))
    window = Window(12, 15, 3, 4)
    whole = source.read(Window.whole(source.shape))
    assert source.read(window).data == pytest.approx(window.cut(whole.data), abs=1e-6)


def test_a_rescaled_pixel_is_the_mean_of_the_valid_ones_in_it_or_the_one_at_its_centre():
    values = np.array([[1, 3, np.nan, 4, np.nan, np.nan], [5, 7, np.nan, 8, np.nan, 9]])
    grid = np.array([2, 2]), np.zeros(2), (1, 3)
    means, picks = (
        sources.Rescaled(Image.of(values), *grid, averages).read(Window(0, 0, 1, 3))
        for averages in (True, False)
    )
    assert means.pixels().tolist() == [[4, 6]] and picks.pixels().tolist() == [[7, 8, 9]]


def test_a_searched_sample_finds_a_small_island_and_leaves_out_the_sea():
    coarse = np.ones((288, 288))
    coarse[200:280, 10:90] += rng().random((80, 80))
    pair = Pair(Image.of(coarse), Image.of(coarse), Geometry((1, 1)))
    assert trusted_count(pair.sample(Progress())) == 288**2
    assert [c.coarse_window for c in pair.sample(Progress(), search=True)] == [
        Window(192, 0, 96, 96)
    ]


def test_gaps_in_a_chip_reach_the_fine_pixels_and_count_as_disagreement():
    chip, gaps = Chip(ones(40), ones(10), Geometry((4, 4))), np.zeros((10, 10), bool)
    gaps[:, :3] = True
    inliers = chip.with_gaps(gaps)
    assert inliers.fine.valid[:, 12:].all() and not inliers.fine.valid[:, :12].any()
    assert Sample([chip], [inliers]).disagreement == pytest.approx(0.3)


def test_a_moved_chip_keeps_only_the_coarse_pixels_on_the_fine_image():
    chip = Chip(ones(40), ones(10), Geometry((4, 4)), coarse_corner=(100, 200))
    moved = chip.adjusted((-9, -5), 0.7)
    assert moved.coarse_window == Window(102, 201, 8, 9)
    assert moved.geometry == Geometry((4, 4), (-1, -1), 0.7)


def test_a_gap_in_the_coarse_image_follows_the_fine_one():
    fine = rng().normal(size=(32, 32))
    reduced = Chip(Image.of(fine), ones(8), Geometry((4, 4))).reduced
    coarse = 5 + 3 * reduced
    coarse[:, 2:5, 2:5] = np.nan
    level, _ = Chip(Image.of(fine), Image.of(coarse), Geometry((4, 4))).level(np.array([[3]]))
    assert level == pytest.approx(5 + 3 * reduced, abs=1e-5)


def test_a_missing_band_is_estimated_from_the_others_and_stays_listed():
    truth = (
        100 + np.tensordot(rng().uniform(1, 9, (20, 2)), rng(1).random((2, 32, 32)), 1)
    ).astype("f")
    patch, speck = np.zeros((2, 32, 32), bool)
    patch[4:14, 4:14] = speck[20, 20] = True
    data = truth.copy()
    data[3, patch] = data[5, speck] = 0
    image = Image(data, np.ones((32, 32), bool), {3: patch, 5: speck})
    found = Completed([image], range(20), "", Progress().muted()).read(Window(0, 0, 32, 32))
    assert np.abs(found.data - truth).max() < 0.02
    assert list(found.band_gaps) == [3] and found.band_gaps[3][5:13, 5:13].all()


@pytest.mark.parametrize("sigma", [0.3, 0.55, 0.7, 2])
def test_a_blur_has_its_centre_and_its_variance_between_pixels(sigma):
    (taps,), places = resample.blur_matrix(np.array([15.3]), 32, sigma), np.arange(32) - 15.3
    assert taps @ places == pytest.approx(0, abs=2e-3)
    assert taps @ places**2 == pytest.approx(sigma**2, rel=0.01)


def test_a_field_moves_the_fine_image_in_coarse_pixels():
    field = Spline(np.float32([1, -2])[:, None, None] * np.ones((3, 3), "f"), (0, 0), 10)
    displacement = Displacement((0.5, 0), field, np.array([[0, 0], [0.3, 0.4]]))
    assert (displacement.largest, displacement.padding) == pytest.approx((1 + 5**0.5, 2))
    moved = warping.Moved(Image.of(np.indices((48, 48))), Geometry((4, 2)), displacement)
    assert moved.read(Window(20, 20, 1, 1)).data.ravel() == pytest.approx([26, 16], abs=0.01)
    assert moved.read(Window(0, 0, 48, 48)).valid.sum() == 45 * 47  # a rim of 2.8 is repeated
    assert displacement.with_field_times(0.5).at(*np.zeros((2, 1))).ravel().tolist() == [1, -1]


def test_a_guide_has_each_bands_slope_and_finds_where_it_doubles():
    fine = Image.of(rng().normal(size=(128, 128)))
    reduced = Chip(fine, ones(32), Geometry((4, 4))).reduced
    guide = warping.Guide.fit([Chip(fine, Image.of(3 * reduced), Geometry((4, 4)))])
    assert guide.slopes.item() == pytest.approx(3, rel=0.002)
    assert guide.energy.item() == pytest.approx(resample.high_pass(3 * reduced).var(), rel=0.01)
    assert 1.6 < guide.local_gains(6 * reduced, 3 * reduced).mean() < 1.8


def test_bands_are_listed_by_name_or_in_runs():
    assert band_list([4, 0, 1, 2, 6], {0: "a"}) == "1-3, 5, 7"
    assert band_list([1, 0], {0: "a", 1: "b"}) == "a, b"


@pytest.mark.parametrize("count", [60, 2000])
def test_what_a_regression_leaves_is_the_noise_however_few_the_pixels(count):
    pixels = rng().normal(0, 2, (30, count)) + 50 * rng(1).normal(size=count)
    assert noise.unexplained(np.cov(pixels), count).mean() == pytest.approx(2.05, rel=0.06)


def test_white_errors_are_measured_beside_blurred_ground():
    ground = ndimage.gaussian_filter(rng().normal(0, 50, (1, 96, 96)), (0, 2, 2))
    image = (ground + rng(1).normal(0, 3, (2, 96, 96))).astype("f")
    mixes, masks = np.array([[1, 0], [1, -1]]), [np.ones((96, 96), bool)]
    assert noise.white_power(mixes, [image], [image], masks, 0.8) == pytest.approx([9, 18], rel=0.1)


def test_spectra_have_the_blurs_response_and_white_noises_variance():
    wanted = np.exp(-0.5 * (1.5 * np.pi * np.hypot(*spectra.GRID)) ** 2)
    assert spectra.smoothing_response(1.5) == pytest.approx(wanted, abs=1e-3)
    white = rng().normal(0, 3, (64, 64))
    assert spectra.power_spectrum(white)[1:].mean() == pytest.approx(9, rel=0.05)
    folded = spectra.sampled_power([np.ones(1), np.zeros(1)], 0.5, 2)  # Nyquist meets its alias
    assert folded == pytest.approx(2 * np.exp(-((np.pi / 2) ** 2)), rel=1e-3)


def test_an_outlier_weighs_in_inverse_proportion_to_its_misfit():
    misfit = np.ones((1, 8, 40), "f")
    misfit[..., 30:] = 100
    (weights,) = sampling.inlier_weights([misfit], [np.ones((8, 40), bool)])
    assert weights[0, [0, -1]] == pytest.approx([3**-0.5, 0.01], rel=1e-3)


def test_masked_detail_ignores_what_lies_in_the_gaps():
    mask = rng().random((16, 16)) > 0.3
    detail = sampling.masked_detail(np.where(mask, 5, 999).astype("f"), mask, 1)
    assert detail[mask] == pytest.approx(0, abs=1e-3)
    assert (sampling.interior(mask) == mask).all()


def test_kernels_fall_off_with_distance_and_whiten_to_their_own_norm():
    kernels = Kernels.among(rng().normal(size=(3, 500)), np.ones(3), 0)
    colours = np.linalg.solve(kernels.rotation, kernels.centres) + kernels.mean[:, None]
    gram = kernels(colours[..., None].astype("f"))[..., 0]
    distances = np.linalg.norm(kernels.centres[:, None] - kernels.centres[..., None], axis=0)
    assert gram[distances > 2] == pytest.approx(np.exp(-distances[distances > 2] / 2), rel=0.01)
    assert np.diag(kernels.whitening @ gram @ kernels.whitening.T)[-20:] == pytest.approx(1, 0.01)


@pytest.mark.parametrize(("bands", "ratio"), [(1, 1), (300, 1), (6, 8)])
def test_a_sample_of_a_huge_pair_is_bounded_and_spread_over_it(bands, ratio):
    def blank(side, bands):
        def render(window):
            data = np.broadcast_to(np.float32(1), (bands, *window.shape))
            return Image(data, np.ones(window.shape, bool))

        return sources.Rendered((side, side), bands, Window(0, 0, side, side), render)

    pair = Pair(blank(9600 * ratio, 1), blank(9600, bands), Geometry((ratio, ratio)))
    chips = pair.sample(Progress())
    values = sum(chip.fine.data.size + chip.coarse.data.size for chip in chips)
    assert 12 <= len(chips) <= 21 and 300_000 < values < 10_000_000
    assert np.ptp([chip.coarse_corner for chip in chips], axis=0).min() > 6000


def test_a_ragged_edge_is_cut_back_only_near_the_edge():
    valid, lacking = np.zeros((2, 8, 80), bool)
    valid[:, 4:] = lacking[:, 4:44] = True
    image = Image(np.ones((2, 8, 80), "f"), valid, {1: lacking})
    found = Completed([image], range(2), "", Progress().muted()).read(Window(0, 0, 8, 80))
    assert np.flatnonzero(found.valid[0]).tolist() == list(range(20, 80))
    assert np.flatnonzero(found.band_gaps[1][0]).tolist() == list(range(20, 44))


@pytest.mark.parametrize(
    ("name", "inside", "outside"),
    [
        ("coastal", 443, 455),
        ("blue", 497, 510),
        ("green", 545, 580),
        ("red", 680, 690),
        ("rededge1", 710, 717),
        ("rededge2", 745, 750),
        ("rededge3", 780, 790),
        ("nir", 865, 900),
        ("nir08", 833, 915),
        ("nir09", 910, 1000),
        ("cirrus", 1360, 1400),
        ("swir16", 1650, 1700),
        ("swir1", 1570, 1550),
        ("swir22", 2215, 2260),
        ("swir2", 2165, 2130),
    ],
)
def test_a_common_name_means_a_band_in_its_part_of_the_spectrum(name, inside, outside):
    assert common_band(name, [outside, inside]) == 1 and common_band(name, [outside]) is None


def test_a_presets_band_covers_its_width_and_at_least_the_spread_between_tables():
    narrow, wide = SensorBand("a", 700, 10), SensorBand("b", 700, 100)
    assert [narrow.covers(nm) for nm in (680, 721)] == [True, False]
    assert [wide.covers(nm) for nm in (650, 751)] == [True, False]


def test_a_denoiser_learns_past_a_sliver_and_leaves_a_wide_cube_alone():
    noisy = rng().normal(5, 1, (25, 48, 48)).astype("f")
    band, sliver = Image.of(noisy[:1]), Image.of(noisy[:1, :2])
    denoised = Denoiser.fit([band, sliver], np.ones(1, "f"))(band.data)
    assert np.std(denoised) < 0.6 and np.mean(denoised) == pytest.approx(5, abs=0.1)
    assert (Denoiser.fit([Image.of(noisy)], np.ones(25, "f"))(noisy) == noisy).all()


def test_a_bands_gaps_follow_it_when_images_are_stacked_in_another_order():
    whole, holed = Image.of(np.ones((2, 1, 2))), Image.of(np.array([[7, np.nan]]))
    stacked = Image.stacked([whole, holed], [2, 0])
    assert stacked.data[:, 0, 0].tolist() == [7, 1] and stacked.valid.all()
    assert {band: gap.tolist() for band, gap in stacked.band_gaps.items()} == {0: [[0, 1]]}
