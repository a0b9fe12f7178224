"""Properties of the grid, resampling and mask code."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from bandfusion.algorithms.core.grid import Geometry, Window, gain_for_sigma, sigma_for_gain
from bandfusion.algorithms.core.image import Image, scattered_windows
from bandfusion.algorithms.core.resample import Resampler, filtered, smooth
from bandfusion.algorithms.files.bands import Band
from bandfusion.algorithms.files.encoding import Encoding
from bandfusion.algorithms.files.zero_fill import ZeroFill

sides, seeds = st.integers(1, 300), st.integers(0, 1000)
windows = st.builds(Window, st.integers(0, 50), st.integers(0, 50), sides, sides)
steps, origins = st.floats(1, 9), st.floats(-3, 3)
geometries = st.builds(Geometry, st.tuples(steps, steps), st.tuples(origins, origins))


def resampler_for(geometry, coarse=(30, 26)):
    return Resampler(
        geometry, tuple(int(n * step) for n, step in zip(coarse, geometry.step)), coarse
    )


@given(windows, st.integers(7, 120))
def test_tiles_and_sample_windows_cover_each_pixel_once(window, size):
    for pieces in (window.tiles(size), scattered_windows(window, size)):
        count = np.zeros((window.bottom, window.right), int)
        for piece in pieces:
            piece.cut(count)[:] += 1
        assert (window.cut(count) == 1).all() and count.sum() == window.area


@given(windows, windows)
def test_intersection_is_the_shared_pixels(first, second):
    masks = np.zeros((3, 400, 400), bool)
    for mask, window in zip(masks, (first, second, first.intersect(second))):
        window.cut(mask)[:] = True
    assert ((masks[0] & masks[1]) == masks[2]).all()


@given(geometries, windows)
def test_coarse_window_holds_the_pixels_centred_in_the_fine_one(geometry, fine):
    rows = geometry.coarse_window(fine, (500, 500)).slices[0]
    centres = geometry.origin[0] + (np.arange(500) + 0.5) * geometry.step[0]
    chosen = np.isin(np.arange(500), np.arange(500)[rows])
    distance = np.abs(centres - fine.row - fine.height / 2) - fine.height / 2
    assert (distance[chosen] < 1e-4).all() and (distance[~chosen] > 0).all()


@given(geometries)
def test_a_ramp_lands_where_the_geometry_says(geometry):
    resampler = resampler_for(geometry)
    fine = np.broadcast_to(
        np.arange(resampler.fine_shape[0], dtype="f")[:, None] + 0.5, resampler.fine_shape
    )
    centres = geometry.origin[0] + (np.arange(30) + 0.5) * geometry.step[0]
    reduced = resampler.down(np.ascontiguousarray(fine))
    assert np.abs(reduced[6:-6, 3] - centres[6:-6]).max() < 0.02
    inside = slice(int(12 * geometry.step[0]), int(18 * geometry.step[0]))
    assert np.abs(resampler.cubic(reduced) - fine)[inside].max() < 0.02


@given(geometries, seeds)
def test_reduction_passes_the_adjoint_test(geometry, seed):
    resampler, random = resampler_for(geometry), np.random.default_rng(seed)
    x, y = random.normal(size=resampler.fine_shape), random.normal(size=resampler.coarse_shape)
    adjoint = resampler.down.rows.dense().T @ y @ resampler.down.cols.dense()
    assert np.isclose(np.vdot(resampler.down(x), y), np.vdot(x, adjoint), atol=1e-6)


@given(st.floats(2, 9), seeds)
def test_upsampling_reduces_to_its_input_and_keeps_constants(ratio, seed):
    resampler = resampler_for(Geometry((ratio, ratio)))
    coarse = resampler.down(
        smooth(np.random.default_rng(seed).normal(size=resampler.fine_shape), ratio / 2)
    )
    assert (resampler.down(resampler.up(coarse)) - coarse).std() < 0.03 * coarse.std()
    assert np.allclose(resampler.up(np.ones(coarse.shape)), 1, atol=1e-5)


def test_the_blur_has_the_stated_gain_at_nyquist():
    resampler = Resampler(Geometry((4, 4), sigma=sigma_for_gain(0.3)), (160, 16), (40, 4))
    wave = np.sin(np.pi * (np.arange(160) + 0.5) / 4)[:, None] * np.ones(16)
    assert np.allclose(np.abs(resampler.down(wave)[5:-5]), 0.3, atol=0.002)
    assert np.isclose(gain_for_sigma(sigma_for_gain(0.3)), 0.3)


@given(seeds)
def test_filling_keeps_valid_pixels_and_uses_no_others(seed):
    random = np.random.default_rng(seed)
    valid = ndimage.gaussian_filter(random.normal(size=(20, 30)), 2) > 0
    data = np.where(valid, random.uniform(1, 2, (2, 20, 30)), -99).astype("f")
    filled = Image(data, valid).filled()
    assert (filled[:, valid] == data[:, valid]).all() and (filled.min() >= 1 or not valid.any())


@given(
    seeds,
    st.builds(
        Window, st.integers(0, 500), st.integers(0, 500), st.integers(1, 200), st.integers(1, 200)
    ),
)
def test_a_collar_is_the_same_from_any_window_and_spares_dark_spots(seed, window):
    rows, cols = np.indices((700, 700))
    fill = rows + np.random.default_rng(seed).uniform(0.5, 2) * cols < 400
    zeros = fill | ((abs(rows - 520) < 9) & (abs(cols - 512) < 9))
    collar = ZeroFill(lambda part: part.cut(~zeros[None] * 100.0), (700, 700))
    assert (collar.within(window, window.cut(zeros)) == window.cut(fill)).all()


@given(
    st.sampled_from(["uint8", "uint16", "int16", "uint32", "int32", "float32"]),
    st.sampled_from([None, 0, 255, -99]),
    seeds,
)
def test_encoding_never_wraps_and_never_makes_nodata(dtype, nodata, seed):
    random = np.random.default_rng(seed)
    values = np.sort(
        np.r_[random.normal(size=50) * 10.0 ** random.integers(0, 12, 50), 0, 255, -99]
    )
    valid = random.random((1, values.size)) < 0.8
    encoding = Encoding.choose([Band()], np.dtype(dtype), nodata, gaps=True)
    stored = encoding.encode(Image(values.astype("f")[None, None], valid))[0].astype(float)
    assert ((np.isnan(stored) | (stored == encoding.nodata)) == ~valid).all()
    assert (np.diff(stored[valid]) >= 0).all()


def test_a_banded_map_equals_its_matrices_on_any_window():
    random = np.random.default_rng(0)
    for step in (1, 2, 3, 4, 2.67):
        geometry = Geometry((step, step), tuple(random.uniform(-2, 2, 2)))
        resampler = Resampler(geometry, (round(70 * step), round(90 * step)), (70, 90))
        for banded in (resampler.down, resampler.cubic, resampler.lanczos):
            rows, cols = banded.rows.dense(), banded.cols.dense()
            data = random.random((2, rows.shape[1], cols.shape[1] + 5), np.float32)[..., 5:]
            window = Window(
                *random.integers(0, 20, 2).tolist(), *random.integers(1, 50, 2).tolist()
            )
            whole = rows @ data @ cols.T
            np.testing.assert_allclose(banded(data), whole, atol=1e-5)
            np.testing.assert_allclose(banded(data, window), window.cut(whole), atol=1e-5)


@pytest.mark.parametrize("shape", [(40, 75), (2, 3)])
def test_a_separable_filter_mirrors_the_edges(shape):
    data = np.random.default_rng(0).random(shape, np.float32)
    taps = np.outer([1, 2, 1], [4, -3, 2, 5, 2, -3, 4])
    expected = ndimage.correlate(data, taps, mode="reflect")
    np.testing.assert_allclose(filtered(data, (2, 1), (5, 2, -3, 4)), expected, atol=1e-4)
