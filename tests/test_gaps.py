"""Gaps that differ by band, that only a mask declares, or that nothing declares."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from osgeo import gdal
from scipy import ndimage
from support import CubeScene, Log, ergas, grid, ground, read, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.completion import Completed
from bandfusion.algorithms.core.grid import Window
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.progress import band_list
from bandfusion.algorithms.files.products.opening import open_any
from bandfusion.algorithms.files.reader import open_raster
from bandfusion.algorithms.workflows import FusionOptions, Layer, Progress, Tiling


def enlarged(mask, ratio=4):
    return mask.repeat(ratio, -2).repeat(ratio, -1)


def as_read(layer, nodata=None):
    """What the reader makes of a layer, with NaN in every gap."""
    source = open_raster(layer, "ms", Progress().muted(), nodata).source
    image = source.read(Window.whole(source.shape))
    values = np.where(image.valid, image.data, np.nan)
    for band, gap in image.band_gaps.items():
        values[band, gap] = np.nan
    return values


def fuse_cube(scene, hsi, log=None):
    workflows.cnbtd(hsi, scene.msi, scene.out, progress=(Log() if log is None else log).progress)
    return read(scene.out)


@pytest.mark.parametrize(("columns", "nodata"), [(13, -9999), (11, 0)])
def test_every_value_of_a_cube_with_part_of_its_swir_is_fused(
    tmp_path, columns, nodata, assert_under
):
    scene, log = CubeScene(tmp_path, 96, 200), Log()
    clean = fuse_cube(scene, scene.hsi)
    gaps = np.zeros(scene.hsi_values.shape, bool)
    gaps[104:, :, :columns] = True
    values = np.where(gaps, nodata, scene.hsi_values).round().astype("int16")
    fused = fuse_cube(scene, write(tmp_path / "h.tif", values, grid(4), nodata=nodata), log)
    assert (np.isnan(fused) == enlarged(gaps)).all() and log.warned("105-200")
    whole_bands, gapped_bands = (
        ergas(scene.truth[part], fused[part]) / ergas(scene.truth[part], clean[part])
        for part in (np.s_[:104], np.s_[104:, :, 4 * columns :])
    )
    assert_under(max(whole_bands, gapped_bands), 1.1)


@pytest.mark.parametrize("form", ["one file", "band files", "flipped"])
def test_a_multispectral_band_that_covers_half_the_scene_costs_the_others_nothing(pair, form):
    clean = read(workflows.pansharpen(pair.pan, pair.ms, pair.out))
    values = pair.ms_values.copy()
    values[3, :, :25] = np.nan
    if form == "band files":
        ms = [pair.other_ms(band, name=f"{index}.tif") for index, band in enumerate(values)]
    elif form == "flipped":
        ms = pair.other_ms(values[:, ::-1], (grid(4)[0], 4, 0, grid(4)[3] - 192, 0, 4))
    else:
        ms = pair.other_ms(values)
    fused = read(workflows.pansharpen(pair.pan, ms, pair.out, tiling=Tiling(64, 1)))
    assert (np.isnan(fused) == enlarged(np.isnan(values))).all()
    for part in (np.s_[:3], np.s_[3:, :, 100:106]):
        assert ergas(pair.truth[part], fused[part]) < 1.15 * ergas(pair.truth[part], clean[part])


def test_degrade_keeps_a_bands_gap(pair):
    values = pair.truth.copy()
    values[1, :, :96] = np.nan
    reduced = read(workflows.degrade(write(pair.folder / "t.tif", values, grid(1)), pair.out, 4))
    assert (np.isnan(reduced) == np.isnan(values[:, ::4, ::4])).all()


def test_a_band_that_the_survey_finds_empty_keeps_what_it_has(tmp_path):
    values = np.ones((2, 8, 128 * 40), "f")
    values[1] = np.nan
    values[1, :, 130:140] = 5
    path = write(tmp_path / "a.tif", values)
    assert open_raster(path, "ms", Progress().muted()).bands[1].empty
    np.testing.assert_array_equal(as_read(path), values)


@given(st.integers(0, 30), st.integers(0, 30), st.integers(1, 18), st.integers(0, 3))
def test_estimates_are_close_and_do_not_depend_on_the_window(row, col, side, seed):
    truth = ground(48, 24, seed)
    missing = np.random.default_rng(seed).random(truth.shape) < 0.02
    missing[14:, :, 20:] = True
    part = Image(np.where(missing, 0, truth), np.ones((48, 48), bool), dict(enumerate(missing)))
    source = Completed([part], range(24), "It", Progress().muted())
    whole, window = source.read(Window.whole((48, 48))), Window(row, col, side, side)
    assert np.abs(whole.data - truth)[missing].mean() < 0.1 * truth.std(axis=(1, 2)).mean()
    assert (whole.data == truth)[~missing].all()
    np.testing.assert_allclose(source.read(window).data, window.cut(whole.data), atol=0.01)
    assert (source.read(window).measured == window.cut(whole.measured)).all()


def zero_fill(kind):
    rows, cols = np.indices((600, 600))
    offsets = np.arange(4)[:, None, None]
    return np.broadcast_to(
        {
            "staggered collar": cols < 20 + rows // 10 + 3 * offsets,
            "scan gaps": (rows + cols // 9 + offsets) % 32 < cols // 60,
            "scan gaps that never meet": (rows + 3 * offsets) % 32 < 2,
            "notch": (rows < 12) & (abs(cols - 80) < 15),
            "wide hole": (abs(rows - 330) < 200) & (abs(cols - 330) < 200),
            "small hole": (abs(rows - 510) < 10) & (abs(cols - 300) < 10),
        }[kind],
        (4, 600, 600),
    )


@pytest.mark.parametrize(
    "kind",
    [
        "staggered collar",
        "scan gaps",
        "scan gaps that never meet",
        "notch",
        "wide hole",
        "small hole",
    ],
)
def test_untagged_zero_fill_is_read_as_if_tagged(tmp_path, kind):
    values = np.tile(ground(200), (1, 3, 3)).astype("uint16") * ~zero_fill(kind)
    path = write(tmp_path / "a.tif", values)
    np.testing.assert_array_equal(as_read(path), as_read(path, nodata=0))


def test_a_staggered_collar_leaves_no_fringe(pair):
    gaps = np.indices((4, 48, 48))[2] < 6 + 2 * np.arange(4)[:, None, None]
    ms, log = pair.other_ms(pair.ms_values.astype("uint16") * ~gaps), Log()
    fused = read(workflows.pansharpen(pair.pan, ms, pair.out, progress=log.progress))
    assert (np.isnan(fused) == enlarged(gaps.any(axis=0))).all() and log.warned("untagged")
    tagged = workflows.pansharpen(pair.pan, ms, pair.out, options=FusionOptions(nodata=0))
    np.testing.assert_array_equal(fused, read(tagged))


def test_dark_water_and_shadows_are_no_fill_even_beside_a_collar(tmp_path):
    water = np.zeros((200, 200))
    water[:, :70] = water[120:126] = 1
    shadow = np.zeros((200, 200))
    shadow[:25, 150:180] = shadow[60:80, 100:130] = 1
    values = ground(200) / 8 * (1 - ndimage.gaussian_filter(shadow, 1))
    values[3] *= 1 - ndimage.gaussian_filter(water, 1)
    values = (values + np.random.default_rng(0).normal(-1, 1, values.shape)).clip(0, 255).round()
    values[:, :, :10] = 0
    found = as_read(write(tmp_path / "a.tif", values.astype("uint8")))
    assert np.isnan(found[:, :, :10]).all() and np.isfinite(found[:, :, 14:]).all()


def coast(shape, shore, bands=1):
    """Land left of the column `shore`, and a sea that dark-object subtraction has clipped to 0."""
    land = np.tile(ground(200)[:bands], (1, *(-(-side // 200) for side in shape)))
    rows, cols = np.indices(shape)
    share = ndimage.gaussian_filter((cols < shore + 9 * np.sin(rows / 17)).astype("f"), 0.8)
    return (land[:, : shape[0], : shape[1]] * share - 20).clip(0).astype("uint16")


@pytest.mark.parametrize("bands", [1, 4])
@pytest.mark.parametrize("width", [300, 1700])
def test_a_sea_that_was_clipped_to_zero_is_data_however_wide(tmp_path, bands, width):
    values = coast((200, width), 150, bands)
    np.testing.assert_array_equal(as_read(write(tmp_path / "a.tif", values)), values)


def test_a_collar_is_fill_however_wide_even_where_it_meets_such_a_sea(tmp_path):
    values = coast((1500, 600), 400)
    values[:, 300:] = 0
    found = as_read(write(tmp_path / "a.tif", values))
    assert np.isnan(found[:, 300:, :300]).all() and np.isfinite(found[:, :200]).all()


def test_an_angle_band_does_not_hide_a_collar(tmp_path):
    values = np.concatenate([ground(96), np.full((1, 96, 96), 35)]).astype("uint16")
    values[:4, :, :50] = 0
    path = write(tmp_path / "a.tif", values, Description=["", "", "", "", "sun_zenith"])
    (raster,) = open_any(path, "ms", Progress().muted(), None)
    assert (raster.source.read(Window.whole((96, 96))).valid == (values[0] > 0)).all()


def test_zero_is_reserved_only_once_a_gap_turns_up(pair):
    pair.truth[3, 30:70, 30:70] = 0
    pan = pair.other_pan(pair.pan_values.astype("uint16"))
    values = pair.ms_values.astype("uint16")
    values[3] = ndimage.gaussian_filter(np.where(pair.truth[3, ::4, ::4], values[3], 0), 1)
    clean = read(workflows.pansharpen(pan, pair.other_ms(values), pair.out, tiling=Tiling(96, 1)))
    assert clean.min() == 0 and np.isfinite(clean).all()
    values[:, 40:, 40:] = 0
    fused = read(workflows.pansharpen(pan, pair.other_ms(values), pair.out, tiling=Tiling(96, 1)))
    assert (np.isnan(fused) == enlarged(~values.any(axis=0))).all()


@pytest.mark.parametrize("water", [0, 3])
def test_near_infrared_over_water_is_no_alpha(tmp_path, water):
    values = (ground(200) / 8).astype("uint8")
    values[3, 12:] = water
    path = write(tmp_path / "a.tif", values)
    assert gdal.Info(str(path), format="json")["bands"][3]["colorInterpretation"] == "Alpha"
    np.testing.assert_array_equal(as_read(path), values)


def test_a_real_alpha_band_masks_however_little_it_shows(tmp_path):
    values = (ground(200) / 8).astype("uint8")
    values[3] = 0
    values[3, :12], values[3, 12] = 255, 90
    expected = np.where(values[3], values[:3], np.nan)
    np.testing.assert_array_equal(as_read(write(tmp_path / "a.tif", values)), expected)


def test_each_band_may_have_its_own_mask(pair):
    gaps = np.zeros((4, 48, 48), bool)
    gaps[1, :20] = gaps[2, :, :9] = True
    path = pair.other_ms(np.where(gaps, 9999, pair.ms_values))
    masks = write(f"{path}.msk", (~gaps * 255).astype("uint8"), options=["PHOTOMETRIC=MINISBLACK"])
    gdal.Open(masks, gdal.GA_Update).SetMetadata(
        {f"INTERNAL_MASK_FLAGS_{number}": "0" for number in (1, 2, 3, 4)}
    )
    np.testing.assert_array_equal(as_read(path), np.where(gaps, np.nan, pair.ms_values))


def test_nodata_values_mask_only_where_every_band_has_its_own(pair):
    values = pair.ms_values.astype("uint16")
    values[:, :10] = np.array([1, 2, 3, 4])[:, None, None]
    values[0, 20] = 1
    path = pair.other_ms(values)
    gdal.Open(str(path), gdal.GA_Update).SetMetadataItem("NODATA_VALUES", "1 2 3 4")
    assert (np.isnan(as_read(path)) == (np.arange(48) < 10)[:, None]).all()
    assert np.isfinite(as_read(Layer(str(path), use_file_nodata=False))).all()


def test_messages_name_runs_of_bands():
    assert band_list([9, 2, 104, 105, 106, 8]) == "3, 9-10, 105-107"
