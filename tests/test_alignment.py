"""Any two images of one ground line up, or the user is told why not."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from osgeo import gdal
from scipy import ndimage
from support import (
    CubeScene,
    Log,
    PanScene,
    ergas,
    grid,
    ground,
    read,
    reduce,
    refusal,
    write,
)

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.displacement import Displacement, inverse
from bandfusion.algorithms.core.grid import Geometry, Window
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Pair
from bandfusion.algorithms.core.splines import Spline
from bandfusion.algorithms.core.warping import Guide, at_fine_positions
from bandfusion.algorithms.measurement.measurement import Outcome, measure_pair
from bandfusion.algorithms.workflows import CnbtdSettings, FusionOptions, Progress, Tiling

SIDE = 192
TRUTH = ground(SIDE)
PAN = TRUTH.mean(axis=0)
INNER = np.s_[:, 16:-16, 16:-16]
OFFSETS = np.array([[0, 0], [3, -2], [-1, 3], [0, 0.0]])


def still(rows, cols):
    return 0 * rows, 0 * cols


def warp(rows, cols):
    return 2 * np.sin(cols / 25 + 1) * np.cos(rows / 50), 2 * np.cos(rows / 25) * np.cos(cols / 50)


def turn(rows, cols):
    return (cols - SIDE / 2) / 16, (SIDE / 2 - rows) / 16


def centres(image):
    return np.meshgrid(*(np.arange(side // 4) * 4 + 1.5 for side in image.shape[1:]), indexing="ij")


def seen(image, field=still, offsets=None, sigma=0.494):
    """Reduced by 4, with each pixel looking `field` and its band's offset further on."""
    places = np.add(centres(image), field(*centres(image)))
    offsets = np.zeros((len(image), 2)) if offsets is None else offsets
    blurred = ndimage.gaussian_filter(image, (0, 4 * sigma, 4 * sigma))
    bands = [
        ndimage.map_coordinates(band, places + offset[:, None, None], mode="reflect")
        for band, offset in zip(blurred, offsets)
    ]
    return np.array(bands, np.float32)


def pair_of(fine, coarse):
    return Pair(Image.of(fine), Image.of(coarse), Geometry((4, 4)))


def measured(fine, coarse):
    return measure_pair(pair_of(fine, coarse), Progress())[0]


def errors(found, field, image=TRUTH):
    """Of the displacement at each coarse pixel, in fine pixels."""
    indices = [np.arange(side // 4) for side in image.shape[1:]]
    return np.hypot(*(4 * found.displacement.on_grid(*indices) - field(*centres(image))))


def fused(scene, ms, log=None, tiling=None, **options):
    return read(
        workflows.pansharpen(
            scene.pan,
            scene.other_ms(ms),
            scene.out,
            options=FusionOptions(**options),
            progress=(Log() if log is None else log).progress,
            tiling=tiling,
        )
    )


@given(st.integers(0, 99))
def test_a_spline_agrees_with_scipy(seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=(2, 9, 12)).astype("f")
    places = random.uniform((1, 1), (7, 10), (30, 2)).T
    wanted = [ndimage.map_coordinates(band, places, order=2, prefilter=False) for band in values]
    spline = Spline(values, (-3, 5), 2)
    rows, cols = 2 * places + [[-3], [5]]
    assert np.allclose(spline.at(rows, cols), wanted, atol=1e-5)
    assert np.allclose(spline.on_grid(rows, cols).diagonal(axis1=1, axis2=2), wanted, atol=1e-5)
    slope = (spline.at(rows + 0.01, cols) - spline.at(rows - 0.01, cols)) / 0.02
    assert np.allclose(spline.with_slopes(rows, cols)[1], slope, atol=0.01)


def test_the_inverse_of_a_field_leads_back():
    field = Spline(np.array(warp(*np.indices((20, 20)) * 12.0), "f") / 2, (-8, -8), 4)
    start = np.indices((40, 40)) + 5.0
    there = start + field.at(*start)
    assert np.abs(there + inverse(field).at(*there) - start).max() < 0.01


def test_an_aligned_pair_stays_untouched():
    found = measured(PAN, seen(TRUTH))
    assert found.outcome is Outcome.MATCHED and found.displacement.is_zero and not found.guide


@pytest.mark.parametrize(("side", "shift"), [(192, (46, -21.5)), (1024, (-250.5, 256))])
def test_a_far_shift_is_found(side, shift):
    truth = ground(side)[:2]
    found = measured(truth.mean(axis=0), reduce(truth, shift=shift))
    assert found.displacement.is_shift
    assert 4 * np.array(found.displacement.shift) == pytest.approx(shift, abs=0.1)


def test_a_turn_of_many_pixels_is_found_with_a_far_shift():
    def field(rows, cols):
        return (cols - 512) / 25 + 40, (512 - rows) / 25 - 30

    truth = ground(1024)[:2]
    found = measured(truth.mean(axis=0), seen(truth, field))
    assert errors(found, field, truth)[24:-24, 24:-24].max() < 0.5


@pytest.mark.parametrize("field", [warp, turn])
def test_a_field_is_followed_and_not_read_as_blur(field):
    found = measured(PAN, seen(TRUTH, field, sigma=0.55))
    assert errors(found, field)[4:-4, 4:-4].mean() < 0.12
    assert found.blur.sigma == pytest.approx(0.55, abs=0.025)


def test_a_quick_warp_is_followed_on_a_larger_scene():
    truth = ground(1024)[:2, :640, :640]
    found = measured(truth.mean(axis=0), seen(truth, warp))
    assert errors(found, warp, truth)[4:-4, 4:-4].mean() < 0.12


def test_the_guide_restores_what_interpolation_misplaces():
    pair = pair_of(PAN, seen(TRUTH, warp))
    found, _ = measure_pair(pair, Progress())
    wanted = seen(TRUTH, lambda *_: 4 * np.reshape(found.displacement.shift, (2, 1, 1)))
    plain, guided = (
        at_fine_positions(pair, found.displacement, guide).coarse.read(Window(0, 0, 48, 48)).data
        for guide in (None, found.guide)
    )
    assert (guided - wanted)[:, 4:-4, 4:-4].std() < 0.5 * (plain - wanted)[:, 4:-4, 4:-4].std()


def test_the_guide_follows_a_contrast_that_reverses():
    band = np.where(np.arange(SIDE) < 140, PAN, 2000 - PAN)[None]
    chip = pair_of(PAN, seen(band)).chip(Window(0, 0, SIDE, SIDE))[0]
    apart = Displacement(offsets=np.array([[0.5, 0]]))
    pair = pair_of(PAN, seen(band, offsets=4 * apart.offsets))
    plain, guided = (
        at_fine_positions(pair, apart, guide).coarse.read(Window(4, 39, 40, 6)).data
        - chip.coarse.data[:, 4:44, 39:45]
        for guide in (None, Guide.fit([chip]))
    )
    assert guided.std() < plain.std()


def test_bands_that_lie_apart_get_offsets_of_their_own():
    found = measured(PAN, seen(TRUTH, offsets=OFFSETS)).displacement
    assert found.field is None and not found.offsets[[0, 3]].any()
    assert 4 * (found.offsets + found.shift) == pytest.approx(OFFSETS, abs=0.06)


def test_offsets_of_part_of_a_pixel_are_exact_though_the_bands_are_aliased():
    offsets = np.array([[0, 0], [1, 1], [-3, 1], [1, -5.0]])
    found = measured(PAN, seen(TRUTH, offsets=offsets)).displacement
    assert np.hypot(*(4 * (found.offsets + found.shift) - offsets).T).max() < 0.05


def test_a_hyperspectral_detector_is_parted_at_its_first_band(tmp_path):
    scene = CubeScene(tmp_path, 128, 48)
    offsets = np.outer(np.arange(48) >= 31, [1.2, 0])
    found = measured(scene.msi_values, seen(scene.truth, offsets=offsets)).displacement
    assert 4 * (found.offsets + found.shift) == pytest.approx(offsets, abs=0.1)


@pytest.mark.parametrize("field", [still, warp])
def test_cloud_water_and_gaps_take_the_field_from_around(field):
    random = np.random.default_rng(0)
    truth, cloud = ground(256).copy(), np.zeros((256, 256), "f")
    truth[:, 40:72, 40:72] = 200
    cloud[150:200, 60:110] = 1
    cloud = ndimage.gaussian_filter(cloud, 2)
    light = 6000 + 9000 * ndimage.gaussian_filter(random.normal(size=cloud.shape), 2)
    pan = truth.mean(axis=0) + np.roll(cloud * light, 4, axis=0)
    ms = seen(truth + cloud * light, field) + random.normal(0, 1, (4, 64, 64))
    ms[:, 10:18, 44:52] = np.nan
    wrong = errors(measured(pan, ms), field, truth)
    assert wrong[40:48, 17:25].mean() < 1.2  # the cloud itself lies 4 pixels off
    assert wrong[10:18, 10:18].mean() < 0.4 and wrong[10:18, 44:52].mean() < 0.4


@pytest.mark.parametrize("seed", range(3))
def test_no_displacement_is_invented_on_striped_water(seed):
    random = np.random.default_rng(seed)
    swirls = ndimage.gaussian_filter(random.normal(size=(2, 128, 128)), (0, 10, 10))
    truth = 1000 + np.tensordot(random.uniform(0, 2000, (60, 2)), swirls, 1)
    msi = truth[::15] + random.normal(0, 3, (4, 128, 128))
    hsi = seen(truth) * (1 + random.normal(0, 0.02, (60, 1, 32)))
    assert measured(msi, hsi).displacement.is_zero


def test_the_motion_of_clouds_between_bands_is_no_displacement():
    def at(seconds):
        return np.array([ndimage.shift(PAN, (1.2 * time, 0), mode="reflect") for time in seconds])

    late = reduce(at([1.8, 2.1]), 2)
    moving, resting = (
        measure_pair(Pair(Image.of(fine), Image.of(late), Geometry((2, 2))), Progress())[0]
        for fine in (at([0, 0.5, 1]), at([0.5, 0.5, 0.5]))
    )
    assert moving.displacement.is_zero and resting.displacement.largest > 0.7


def test_ground_under_mostly_cloud_is_not_moved_by_the_clouds_parallax():
    ms = seen(TRUTH, offsets=np.outer([1, 2, 3, 4], [1.2, -0.5]))
    ms[:, 38:] = seen(TRUTH)[:, 38:]
    assert measured(PAN, ms).displacement.is_zero


@pytest.mark.parametrize("seed", range(8, 14))
def test_no_field_bends_unrelated_images_into_a_match(seed):
    assert measured(PAN, seen(ground(SIDE, seed=seed))).outcome is Outcome.MISMATCHED


def test_a_little_land_in_open_water_is_enough():
    random = np.random.default_rng(0)
    truth = np.full((4, 512, 512), 300, "f")
    truth[:, 200:280, 200:280] = TRUTH[:, :80, :80]
    ms = reduce(truth, shift=(5, -3)) + random.normal(0, 2, (4, 128, 128))
    found = measured(truth.mean(axis=0) + random.normal(0, 2, (512, 512)), ms)
    assert 4 * np.array(found.displacement.shift) == pytest.approx((5, -3), abs=0.2)


@pytest.mark.parametrize("case", [(warp, None), (turn, None), (still, OFFSETS), (warp, OFFSETS)])
def test_the_result_is_nearly_as_good_as_the_aligned_pairs(pair, case):
    aligned = ergas(TRUTH[INNER], fused(pair, seen(TRUTH))[INNER])
    result = fused(pair, seen(TRUTH, *case))
    assert np.isfinite(result).all()
    assert ergas(TRUTH[INNER], result[INNER]) < 1.1 * aligned


def test_no_score_jumps_as_a_shift_grows(pair):
    scores = [
        ergas(TRUTH[INNER], fused(pair, reduce(TRUTH, shift=(shift, 0)))[INNER])
        for shift in (0, 0.08, 0.2, 0.4, 0.6)
    ]
    assert max(scores) < 1.03 * scores[0]


@pytest.mark.parametrize("field", [warp, lambda rows, cols: (0 * rows + 2.5, 0 * cols - 1)])
def test_the_result_keeps_the_coarse_positions_on_request(pair, field):
    places = np.indices(PAN.shape, float)
    moved = np.array([ndimage.map_coordinates(b, places + field(*places)) for b in TRUTH])
    aligned = ergas(TRUTH[INNER], fused(pair, seen(TRUTH))[INNER])
    result = fused(pair, seen(TRUTH, field), align_to="coarse")
    assert ergas(moved[INNER], result[INNER]) < 1.15 * aligned


def test_a_class_band_moves_through_the_field_and_keeps_its_values(pair):
    rows, cols = np.add(centres(TRUTH), turn(*centres(TRUTH)))
    classes = np.where(rows < 96, 4, 6).astype("f") + (cols < 96)
    ms = pair.other_ms(np.vstack([seen(TRUTH, turn), classes[None]]), Description=[*"abcd", "SCL"])
    result = read(workflows.pansharpen(pair.pan, ms, pair.out))[4]
    rows, cols = np.indices(PAN.shape)
    assert set(np.unique(result)) == {4, 5, 6, 7}
    # Left where they lay, the borders would be up to 6 pixels off.
    clear = (np.abs(rows - 95.5) > 4) & (np.abs(cols - 95.5) > 4)
    assert np.array_equal(result[clear], (np.where(rows < 96, 4, 6) + (cols < 96))[clear])


def test_the_guides_own_bands_move_to_the_coarse_positions_too(pair):
    sharp = write(pair.folder / "sharp.tif", TRUTH[:2], grid(1))
    layers = [sharp, pair.other_ms(reduce(TRUTH[2:], shift=(0, 7)))]
    result = read(workflows.sharpen(layers, pair.out, options=FusionOptions(align_to="coarse")))
    wanted = np.roll(TRUTH, -7, axis=2)
    assert np.abs(result / wanted - 1)[INNER].mean(axis=(1, 2)).max() < 0.02


def test_tiles_and_extents_agree_under_a_field(pair):
    ms = seen(TRUTH, warp, OFFSETS)
    whole = fused(pair, ms)
    assert np.abs(fused(pair, ms, tiling=Tiling(80, 2)) - whole).max() < 0.001 * whole.max()
    part = Window(70, 33, 50, 61)
    assert np.abs(fused(pair, ms, extent=part) - part.cut(whole)).max() < 0.001 * whole.max()


def test_ground_that_a_far_shift_uncovers_is_nodata_and_warned_of(pair):
    log = Log()
    result = fused(
        pair, reduce(TRUTH, shift=(0, -40)), log, Tiling(16, 1), extent=Window(0, 96, 16, 96)
    )
    assert np.isfinite(result[..., :68]).all() and np.isnan(result[..., 68:]).all()
    assert log.warned("no longer covers about 29")


def test_the_displacement_is_logged_and_mapped(pair):
    log, path = Log(), pair.folder / "map.tif"
    pan, ms = pair.other_pan(PAN, grid(0.5)), pair.other_ms(seen(TRUTH, warp), grid(2))
    options = FusionOptions(diagnostics=path)
    workflows.pansharpen(pan, ms, pair.out, options=options, progress=log.progress)
    wanted = np.array(warp(*centres(TRUTH)))
    distance = np.hypot(*wanted)
    line = r"(\S+) fine pixels on average \((\S+) to (\S+)\), or (\S+) m on average"
    mapped = np.hypot(*read(path)[:2])
    figures = distance.mean(), mapped.min(), mapped.max(), distance.mean() / 2
    assert list(map(float, log.find(line).groups())) == pytest.approx(figures, abs=0.05)
    assert gdal.Open(str(path)).GetGeoTransform() == grid(2) and not log.warnings
    assert np.abs(read(path)[:3] - [*wanted, distance / 2]).mean() < 0.1


def test_the_map_shows_a_cloud_where_the_coarse_layer_has_it(pair):
    ms, path = (
        seen(TRUTH, lambda rows, cols: (0 * rows + 20, warp(rows, cols)[1])),
        pair.folder / "map.tif",
    )
    ms[:, 10:16, 30:36] += np.random.default_rng(0).uniform(2000, 4000, (6, 6))
    fused(pair, ms, diagnostics=path)
    disagreement = read(path)[3]
    assert disagreement[11:15, 31:35].min() > 0.5 and np.isnan(disagreement[45:]).all()
    assert np.mean(disagreement[22:38, 4:-4] > 0.5) == 0


def test_textured_layers_that_do_not_match_are_refused(pair):
    other, log = seen(ground(SIDE, seed=7)), Log()
    error = refusal(lambda: fused(pair, other), "does not match", "CRSs", "`coregister`")
    assert error.parameter == "ms" and not pair.out.exists()
    assert np.isfinite(fused(pair, other, log, coregister=False)).all()
    assert log.warned("does not match")


@pytest.mark.conda
def test_training_refuses_layers_that_do_not_match(pair):
    pairs = [(pair.pan, pair.other_ms(seen(ground(SIDE, seed=7))))]
    refusal(lambda: workflows.train(pairs, pair.folder / "model.npz"), "does not match")


def test_with_nothing_to_match_the_run_goes_on_with_a_warning(pair):
    log = Log()
    fused(pair, np.random.default_rng(0).normal(100, 1, (4, 48, 48)), log)
    assert log.warned("too few features")


def test_an_uncorrected_displacement_is_warned_of(pair):
    log = Log()
    fused(pair, reduce(TRUTH, shift=(3, 0)), log, coregister=False)
    assert log.warned("lies up to 3.0 fine pixels off")


def test_an_enlarged_image_is_found_at_a_far_shift():
    ms = ndimage.zoom(reduce(TRUTH, shift=(24, -20)), (1, 4, 4), mode="reflect", grid_mode=True)
    found, _ = measure_pair(Pair(Image.of(PAN), Image.of(ms), Geometry((1, 1))), Progress())
    assert found.enlargement == 4
    assert 4 * np.array(found.displacement.shift) == pytest.approx((24, -20), abs=0.2)


def test_band_gaps_move_with_the_image():
    gap = np.zeros((48, 48), bool)
    gap[:, 20:30] = True
    coarse = Image(seen(TRUTH), np.ones(gap.shape, bool), {1: gap})
    offsets = np.array([[0, 0], [0, 2.0], [0, 0], [0, 0]])
    pair = Pair(Image.of(PAN), coarse, Geometry((4, 4)))
    moved = at_fine_positions(pair, Displacement(offsets=offsets)).coarse.read(Window(0, 0, 48, 48))
    assert list(moved.band_gaps) == [1] and np.array_equal(moved.band_gaps[1], np.roll(gap, 2, 1))


def test_the_plain_decomposition_fills_the_last_columns_whatever_the_tiles(tmp_path):
    scene = CubeScene(tmp_path, 258, 8)
    hsi = write(tmp_path / "moved.tif", reduce(scene.truth, shift=(0, -14)), grid(4))
    settings = CnbtdSettings(3, 6, iterations=2, refine=False)
    options = FusionOptions(extent=Window(0, 192, 16, 66))
    results = []
    for side in (60, 256):
        workflows.cnbtd(
            hsi, scene.msi, scene.out, settings=settings, options=options, tiling=Tiling(side, 1)
        )
        results.append(read(scene.out))
    assert np.allclose(*results, rtol=0.002, equal_nan=True)
    assert results[0][..., :62].min() > 0.3 * scene.truth.min()


@pytest.mark.parametrize("in_degrees", ["pan", "ms"])
def test_layers_across_the_antimeridian_lose_nothing(tmp_path, in_degrees):
    scene = PanScene(tmp_path)
    files = {}
    for name, values, size in (("pan", scene.pan_values, 10), ("ms", scene.ms_values, 40)):
        # 180 degrees runs through the middle.
        transform = (818_430, size, 0, 8_119_000, 0, -size)
        files[name] = write(tmp_path / f"utm_{name}.tif", values, transform, crs=32760, nodata=0)
    warped = str(tmp_path / "degrees.tif")
    crs = "+proj=longlat +datum=WGS84 +lon_wrap=180"
    gdal.Warp(warped, str(files[in_degrees]), dstSRS=crs, resampleAlg="cubic").FlushCache()
    files[in_degrees] = tmp_path / "plain_degrees.tif"
    left = gdal.Translate(str(files[in_degrees]), warped, outputSRS="EPSG:4326").GetGeoTransform()[
        0
    ]
    assert 179.98 < left < 179.999
    result = read(workflows.pansharpen(files["pan"], files["ms"], scene.out))
    assert np.isfinite(result[0]).sum() > 0.93 * PAN.size


def rpcs(pixels_per_degree, centre, *, slant=0.0, skew=0.0):
    """Rows run south and columns east. A metre of height moves a point by `slant` rows."""
    rows, cols, one = np.zeros((3, 20))
    rows[[1, 2, 3]] = skew, -1, slant * 500 / (0.01 * pixels_per_degree)
    cols[[1, 2]] = 1, skew
    one[0] = 1
    scale = 0.01 * pixels_per_degree
    numbers = {
        "LINE_OFF": centre[0] - 0.5,
        "SAMP_OFF": centre[1] - 0.5,
        "LINE_SCALE": scale,
        "SAMP_SCALE": scale,
        "LAT_SCALE": 0.01,
        "LONG_SCALE": 0.01,
        "LAT_OFF": 0,
        "LONG_OFF": 15,
        "HEIGHT_OFF": 100,
        "HEIGHT_SCALE": 500,
    }
    terms = {"LINE_NUM": rows, "SAMP_NUM": cols, "LINE_DEN": one, "SAMP_DEN": one}
    return {
        **{key: str(value) for key, value in numbers.items()},
        **{f"{key}_COEFF": " ".join(map(str, values)) for key, values in terms.items()},
    }


def raw(path, values, metadata):
    gdal.Open(str(write(path, values)), gdal.GA_Update).SetMetadata(metadata, "RPC")
    return path


def placed(scene, ms, metadata, log=None, **options):
    """Fused by the RPCs alone."""
    pan = raw(scene.folder / "raw_pan.tif", PAN, rpcs(1e5, (96, 96)))
    ms = raw(scene.folder / "raw_ms.tif", ms, metadata)
    options = FusionOptions(coregister=False, **options)
    progress = (Log() if log is None else log).progress
    return read(workflows.pansharpen(pan, ms, scene.out, options=options, progress=progress))


def test_raw_layers_of_unequal_extent_are_placed_by_their_rpcs(pair):
    aligned = fused(pair, seen(TRUTH))[:, 8:176, 16:184]
    result = placed(pair, seen(TRUTH)[:, 2:44, 4:46], rpcs(2.5e4, (22, 20)))
    assert ergas(aligned[INNER], result[INNER]) < 0.1
    assert float(gdal.Open(str(pair.out)).GetMetadata("RPC")["SAMP_OFF"]) == 95.5 - 16


def test_raw_layers_that_are_turned_are_warped(pair):
    def field(rows, cols):
        inverted = np.linalg.inv([[1, 0.1], [-0.1, 1]]) - np.eye(2)
        return np.tensordot(inverted, [rows - 95.5, cols - 95.5], 1)

    aligned = ergas(TRUTH[INNER], fused(pair, seen(TRUTH))[INNER])
    result = placed(pair, seen(TRUTH, field), rpcs(2.5e4, (24, 24), skew=0.1))
    assert ergas(TRUTH[INNER], result[INNER]) < 1.5 * aligned


def test_a_dem_removes_the_parallax_between_raw_layers(pair):
    def height(cols):
        return 100 + 300 * np.sin(cols / 40)

    ms = seen(TRUTH, lambda rows, cols: (-0.02 * (height(cols) - 100), 0 * cols))
    metadata = rpcs(2.5e4, (24, 24), slant=0.005)
    heights = np.tile(height(np.arange(-64, 256, 4) + 1.5), (80, 1))
    transform = (15 - 160e-5, 4e-5, 0, 160e-5, 0, -4e-5)
    dem = write(pair.folder / "dem.tif", heights, transform, crs=4326)
    aligned, flat, hilly = (
        ergas(TRUTH[INNER], result[INNER])
        for result in (
            fused(pair, seen(TRUTH)),
            placed(pair, ms, metadata),
            placed(pair, ms, metadata, dem=dem),
        )
    )
    assert hilly < 1.5 * aligned and flat > 2 * aligned
    log = Log()
    fused(pair, ms, log, dem=dem)
    assert log.warned("'dem.tif' is not used")
    elsewhere = write(pair.folder / "far.tif", heights, (16, *transform[1:]), crs=4326)
    assert (
        refusal(lambda: placed(pair, ms, metadata, dem=elsewhere), "elsewhere").parameter == "dem"
    )
    pair.out = dem
    refusal(lambda: placed(pair, ms, metadata, dem=dem), "dem.tif")


def test_a_field_does_not_run_on_over_open_water():
    def steep(rows, cols):
        return cols / 32 - 2, 0 * cols

    coast = TRUTH.copy()
    coast[..., 128:] = 300
    found = measured(coast.mean(axis=0), seen(coast, steep)).displacement
    field = 4 * found.on_grid(np.arange(48.0), np.arange(48.0))[0]
    assert field[:, 26].mean() - field[:, 2].mean() == pytest.approx(3, abs=0.5)
    assert field.max() < 2.7
