"""The linear method for any bands: what it estimates, and what it injects."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from support import Log, ergas, grid, ground, read, reduce, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.grid import Geometry, Window
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Chip, Sample
from bandfusion.algorithms.core.progress import Progress
from bandfusion.algorithms.core.resample import high_pass
from bandfusion.algorithms.core.settings import FusionOptions
from bandfusion.algorithms.core.tiling import Tiling
from bandfusion.algorithms.measurement.sensor import Sensor
from bandfusion.algorithms.methods.estimator.estimator import Estimator
from benchmarks.population.cases import Case

GUIDES, BANDS = np.split(ground(192, 7)[[0, 2, 4, 6, 1, 3, 5]], [4])


def chip_of(guides, coarse):
    ratio = guides.shape[-1] / coarse.shape[-1]
    return Chip(Image.of(guides), Image.of(coarse), Geometry((ratio, ratio)))


def fitted(chip):
    return Estimator.fit([chip], Sensor.measure(Sample.of([chip])))


def sharpened(chip):
    return fitted(chip)(chip, chip.whole, Progress())


def over_cubic(chip, truth, part=np.s_[8:-8, 8:-8]):
    """Each band's error, over that of cubic enlargement."""
    ours, cubic = (
        np.sqrt(np.square(image - truth)[(slice(None), *part)].mean(axis=(1, 2)))
        for image in (sharpened(chip), chip.resampler.cubic(chip.coarse.data))
    )
    return ours / cubic


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize("ratio", [2, 3, 6])
def test_bands_that_the_guides_explain_are_recovered(ratio):
    assert over_cubic(chip_of(GUIDES, reduce(BANDS, ratio)), BANDS).max() < 0.15


def test_each_bands_mix_is_found_though_their_blurs_differ():
    guides = np.concatenate([ground(192, 1, seed) for seed in range(3)])
    slopes, sigmas = np.array([[1, 0, -0.5], [0.2, 2, 0], [0, 0, 1]]), [0.45, 0.5, 0.55]
    truth = np.tensordot(slopes, guides, 1)
    coarse = np.concatenate([reduce(band[None], 3, sigma=s) for band, s in zip(truth, sigmas)])
    chip = chip_of(guides, coarse)
    found = fitted(chip)
    mixes = found.sensor.subspace.spectra @ found.prediction.slopes @ found.prediction.rotation
    assert mixes == pytest.approx(slopes, abs=0.05)
    assert over_cubic(chip, truth).max() < 0.15


@pytest.mark.parametrize("softness", [0, 1, 4])
@pytest.mark.parametrize("side", [48, 192])
def test_an_unrelated_band_gets_no_detail_and_is_no_worse_than_cubic(side, softness):
    guides = np.concatenate([ground(side, 1, seed) for seed in range(10)])
    truth = 300 + 50 * ndimage.gaussian_filter(noise((1, side, side)), (0, softness, softness))
    chip = chip_of(guides, reduce(truth, 4))
    assert over_cubic(chip, truth)[0] < 1.02


def test_chance_likeness_on_a_small_scene_is_not_injected():
    guides = np.concatenate([ground(48, 1, seed) for seed in range(10)])
    chip = chip_of(guides, noise((15, 12, 12)))
    found = fitted(chip)
    mixes = found.sensor.subspace.spectra @ found.prediction.slopes @ found.prediction.rotation
    seen = np.tensordot(mixes.astype("f"), chip.reduced, 1)
    # Least squares would predict about 0.3 of the noise's detail from ten guides.
    assert high_pass(seen).std() < 0.15 * high_pass(chip.coarse.data).std()


def test_a_band_that_follows_the_guides_only_at_broad_scales_stays_soft(assert_under):
    own = ndimage.gaussian_filter(ground(192, 1, seed=3), (0, 1.5, 1.5))
    thermal = ndimage.gaussian_filter(BANDS[:1], (0, 1.5, 1.5)) + 0.8 * own
    assert_under(over_cubic(chip_of(GUIDES, reduce(thermal, 2)), thermal)[0], 0.8)


def test_local_slopes_follow_a_mix_that_changes():
    guides = np.concatenate([ground(128, 1, seed) for seed in range(3)])
    share = np.linspace(0, 1, 128, dtype=np.float32)
    truth = (share * guides[0] + (1 - share) * guides[1])[None]
    assert over_cubic(chip_of(guides, reduce(truth, 2)), truth)[0] < 0.3


def test_features_that_only_the_guides_have_are_not_injected():
    guides = GUIDES.copy()
    guides[:, 64:128, 64:128] = ground(64, 4, seed=5)
    truth = BANDS.copy()
    truth[:, 64:128, 64:128] = 600
    fused = sharpened(chip_of(guides, reduce(truth, 2)))
    assert np.abs(fused - truth)[:, 76:116, 76:116].max() < 1


def test_a_small_bright_cloud_does_not_decide_the_slopes():
    cloud = np.zeros((1, 192, 192), np.float32)
    cloud[:, 8:40, 8:40] = 3000 * np.abs(noise((32, 32)))
    chip = chip_of(GUIDES + cloud, reduce(BANDS - cloud, 2))
    assert over_cubic(chip, BANDS, np.s_[64:-8, 64:-8]).max() < 0.3


def test_what_the_guides_miss_is_deblurred():
    truth = ndimage.gaussian_filter(ground(192, 2, seed=3), (0, 1, 1))
    assert over_cubic(chip_of(GUIDES, reduce(truth, 3)), truth).max() < 0.85


def test_noise_is_not_amplified():
    added = 20 * noise((3, 64, 64))
    assert (sharpened(chip_of(GUIDES, reduce(BANDS, 3) + added)) - BANDS).std() < 0.8 * 20


def test_water_beside_bright_land_is_not_crushed(tmp_path):
    land = np.ones((1, 192, 192), np.float32)
    land[:, 50:120, 61:131] = 0
    truth = 40 + 4 * land * ground(192, 1, seed=3)
    case, options = Case(chip_of(GUIDES, reduce(truth, 2)), truth), FusionOptions(coregister=False)
    fused = case.sharpened(tmp_path, Progress().muted(), options=options)
    assert fused.min() > 20


@settings(max_examples=10)
@given(st.integers(-4, 4), st.floats(-3, 3), st.integers(0, 2))
def test_units_do_not_matter(power, offset, side):
    guides, coarse = GUIDES[:, :48, :48], reduce(BANDS[:, :48, :48], 2) + 3 * noise((3, 24, 24))
    factors = [10.0**power if side != other else 1 for other in (0, 1)]
    moved = [(x + 1000 * offset) * f for x, f in zip((guides, coarse), factors)]
    back = sharpened(chip_of(*moved)) / factors[1] - 1000 * offset
    plain = sharpened(chip_of(guides, coarse))
    assert back == pytest.approx(plain, abs=0.1)


@pytest.mark.parametrize("side", [4, 16])
def test_flat_and_repeated_bands_and_tiny_images_do_no_harm(side):
    guides = GUIDES[[0, 0, 1, 2, 3], : 2 * side, : 2 * side].copy()
    guides[2] = 7
    coarse = reduce(BANDS[:, : 2 * side, : 2 * side], 2)
    coarse[0] = 1234
    fused = sharpened(chip_of(guides, coarse))
    assert np.isfinite(fused).all()
    assert fused[0] == pytest.approx(1234, abs=0.01)


def test_tiles_threads_extent_and_gaps_do_not_change_the_result(tmp_path):
    coarse = reduce(BANDS, 2) + 2 * noise((3, 96, 96))
    coarse[:, 30:50, 20:45] = np.nan
    files = write(tmp_path / "f.tif", GUIDES, grid(1)), write(tmp_path / "c.tif", coarse, grid(2))
    log = Log()

    def run(tiling=None, **options):
        output = workflows.sharpen(
            files[1],
            tmp_path / "out.tif",
            guide=files[0],
            options=FusionOptions(**options),
            progress=log.progress,
            tiling=tiling,
        )
        return read(output)

    whole = run()
    assert log.find(r"Misfit: reduced again, the result is within \d")
    np.testing.assert_allclose(run(Tiling(50, 2)), whole, atol=0.02)
    np.testing.assert_allclose(
        run(extent=Window(41, 63, 70, 50)), whole[:, 41:111, 63:113], atol=0.02
    )
    assert np.isnan(whole[:, 60:100, 40:90]).all()
    assert np.nanmax(np.abs(whole - BANDS)[:, 50:110, 30:100]) < 20


def test_guide_bands_that_repeat_others_on_the_coarse_grid_do_no_harm(data, tmp_path):
    """The 20 m results join the guide, and differ from mixes of its bands only by their errors."""
    folder = data / "mended/s2_60m_bands"
    fused = workflows.cnbtd(folder / "stack20m.tif", folder / "b10m.tif", tmp_path / "o.tif").output
    truth = read(folder / "truth.tif")
    assert ergas(truth[6:], read(fused)[6:]) < ergas(truth[:6], read(fused)[:6])
