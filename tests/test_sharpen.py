"""The one-step tool: bands at any mix of resolutions, of any kind."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from osgeo import gdal, gdal_array
from scipy import ndimage
from support import Log, ergas, grid, ground, read, reduce, refusal, spectral_tags, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.grid import Window
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.sensors import short_name
from bandfusion.algorithms.measurement.class_bands import find_class_bands
from bandfusion.algorithms.measurement.interpolation import Original, find_interpolations
from bandfusion.algorithms.methods.base import FittedFunction
from bandfusion.algorithms.methods.registry import METHODS
from bandfusion.algorithms.workflows import FusionOptions, Progress, Tiling

NAMES = {10: "B02 B03 B04 B08", 20: "B05 B06 B07 B8A B11 B12", 60: "B01 B09"}
CENTRES = {10: (492, 560, 665, 833), 20: (704, 740, 783, 865, 1614, 2202), 60: (443, 945)}


def enlarged(values, factor, kernel):
    height, width = (side * factor for side in values.shape[1:])
    return gdal.Translate(
        "",
        gdal_array.OpenArray(values),
        format="MEM",
        width=width,
        height=height,
        resampleAlg=kernel,
    ).ReadAsArray()


class Tile:
    """Twelve bands of one ground, in three stacks as Sentinel-2 has them."""

    def __init__(self, folder, side=216):
        self.folder, self.out = folder, folder / "out.tif"
        order = np.argsort(np.argsort(np.concatenate(list(CENTRES.values()))))
        self.truth = ground(side, 12)[order]
        self.values, self.stacks = {}, []
        random = np.random.default_rng(0)
        for size, truth in zip(NAMES, np.split(self.truth, [4, 10])):
            values = truth if size == 10 else reduce(truth, size // 10)
            self.values[size] = (values + random.normal(0, 2, values.shape)).round().astype("u2")
            self.stacks.append(self.save(f"b{size}", self.values[size], size, [size]))

    def save(self, name, values, size, groups):
        return write(
            self.folder / f"{name}.tif",
            values,
            grid(size),
            Description=[band for group in groups for band in NAMES[group].split()],
            Metadata=spectral_tags([centre for group in groups for centre in CENTRES[group]]),
        )

    def errors(self, path):
        fused = read(path)
        return ergas(self.truth[4:10], fused[4:10], 2), ergas(self.truth[10:], fused[10:], 6)


@pytest.fixture
def tile(tmp_path):
    return Tile(tmp_path)


def names(path):
    return [band.get("description") for band in gdal.Info(str(path), format="json")["bands"]]


@given(
    st.sampled_from([2, 3, 4, 6]),
    st.sampled_from(["near", "cubic", "cubicspline", "lanczos"]),
    st.tuples(st.integers(0, 5), st.integers(0, 5)),
)
def test_an_enlargement_is_recognised_and_undone(factor, kernel, cut):
    values = np.random.default_rng(0).uniform(500, 1500, (2, 40, 44)).astype("f")
    image = Image.of(enlarged(values, factor, kernel)[:, cut[0] :, cut[1] :].round())
    found, same = find_interpolations(image, Progress())
    assert found == same and (found.factor, found.cut) == (factor, tuple(c % factor for c in cut))
    original = Original(image, found)
    whole = original.read(Window.whole(original.shape)).data
    expected = values[:, cut[0] // factor :, cut[1] // factor :]
    inner = Window(6, 6, 20, 20)
    assert np.abs(inner.cut(whole - expected)).max() < 25
    np.testing.assert_allclose(original.read(inner).data, inner.cut(whole), atol=3)


@pytest.mark.parametrize("blur", [0, 1, 3])
def test_a_band_with_its_own_pixels_is_no_enlargement_however_smooth(blur):
    image = Image.of(ndimage.gaussian_filter(ground(), (0, blur, blur)).round())
    assert find_interpolations(image, Progress()) == [None] * 4


def test_a_saturated_square_is_no_enlargement():
    values = reduce(ground())
    values[:, 9:15, 30:36] = 5000
    assert find_interpolations(Image.of(values), Progress()) == [None] * 4


def test_class_bands_are_told_from_dark_and_flat_ones():
    truth = ground(96)[0]
    dark = np.random.default_rng(0).poisson(truth / 300)
    bands = np.stack([truth.round(), dark, truth * 0, truth // 300, truth > 600])
    assert find_class_bands([Image.of(bands)]).tolist() == [False, False, False, True, True]


def test_three_stacks_give_twelve_named_bands_and_the_finest_bit_for_bit(tile):
    log = Log()
    workflows.sharpen(tile.stacks, tile.out, progress=log.progress)
    cubic = np.concatenate([enlarged(tile.values[size], size // 10, "cubic") for size in NAMES])
    errors = tile.errors(tile.out)
    assert errors[0] < 0.3 * ergas(tile.truth[4:10], cubic[4:10], 2)
    assert errors[1] < 0.3 * ergas(tile.truth[10:], cubic[10:], 6)
    assert (read(tile.out)[:4] == tile.values[10]).all()
    # This ground is exactly linear in the guides, which leaves the network nothing to gain.
    assert all(
        "the network came out worse than its linear estimate" in warning for warning in log.warnings
    )
    assert names(tile.out) == " ".join(NAMES.values()).split()
    assert log.find(r"B01, B09: sharpened 6 times by \w+, as ")


@pytest.mark.parametrize("form", ["files", "near", "bilinear", "cubic"])
def test_every_way_of_giving_the_bands_agrees(tile, form):
    expected = tile.errors(workflows.sharpen(tile.stacks, tile.folder / "expected.tif"))
    if form == "files":
        layers = [
            write(tile.folder / f"{name}.tif", band, grid(size), Metadata=spectral_tags([centre]))
            for size, values in tile.values.items()
            for name, centre, band in zip(NAMES[size].split(), CENTRES[size], values)
        ]
    else:
        values = [enlarged(tile.values[size], size // 10, form) for size in NAMES]
        layers = tile.save("stack", np.concatenate(values), 10, NAMES)
    workflows.sharpen(layers, tile.out)
    assert tile.errors(tile.out) == pytest.approx(expected, rel=0.05)
    assert (read(tile.out)[:4] == tile.values[10]).all()
    assert [*map(short_name, names(tile.out))] == [
        *map(short_name, " ".join(NAMES.values()).split())
    ]


def test_tiles_threads_and_extent_do_not_matter(tile):
    floats = FusionOptions(data_type="float32")
    whole = read(workflows.sharpen(tile.stacks, tile.out, options=floats))
    window = Window(50, 70, 130, 140)
    options = replace(floats, extent=window)
    part = workflows.sharpen(tile.stacks, tile.out, options=options, tiling=Tiling(64, 2))
    np.testing.assert_allclose(read(part), window.cut(whole), atol=1)


def test_a_guide_is_not_written_and_its_coarser_bands_help(tile):
    log = Log()
    # This ground is exactly linear in the guides, which leaves the network nothing to gain.
    workflows.sharpen(
        tile.stacks[2],
        tile.out,
        guide=tile.stacks[:2],
        method="hypersharpening",
        progress=log.progress,
    )
    assert names(tile.out) == ["B01", "B09"] and log.find("B05.*sharpened 2 times")
    assert ergas(tile.truth[10:], read(tile.out), 6) < 0.5


def test_each_group_keeps_its_own_ground(tile):
    half = tile.save("half", tile.values[60][:, :18], 60, [60])
    fused = read(workflows.sharpen([*tile.stacks[:2], half], tile.out))
    assert np.isfinite(fused[:10]).all() and np.isfinite(fused[10:, :108]).all()
    assert np.isnan(fused[10:, 108:]).all()


def test_a_pan_is_found_in_any_place_and_left_out(pair):
    expected = read(workflows.dccnp(pair.pan, pair.ms, pair.folder / "expected.tif"))
    for layers, guide in (([pair.ms, pair.pan], None), (pair.ms, pair.pan)):
        assert (read(workflows.sharpen(layers, pair.out, guide=guide)) == expected).all()


def test_what_cannot_be_sharpened_is_refused(pair, tile):
    refusal(lambda: workflows.sharpen(pair.ms, pair.out), "no band that is sharper", "`guide`")
    refusal(lambda: workflows.sharpen(pair.pan, pair.out, guide=pair.ms), "swapped")
    refusal(lambda: workflows.sharpen(tile.stacks, tile.out, method="gsa"), "'gsa'", "auto")
    with pytest.raises(TypeError, match="sharpnes"):
        workflows.sharpen(tile.stacks, tile.out, sharpnes=1)


def test_a_class_band_enters_no_fit(tile):
    classes = 4 + tile.values[20][:1] // 400
    mixed = write(tile.folder / "mixed.tif", np.vstack([tile.values[20], classes]), grid(20))
    plain = write(tile.folder / "plain.tif", tile.values[20], grid(20))
    log = Log()
    fused = read(workflows.sharpen([tile.stacks[0], mixed], tile.out, progress=log.progress))
    assert (fused[:10] == read(workflows.sharpen([tile.stacks[0], plain], tile.out))).all()
    assert (fused[10] == enlarged(classes, 2, "near")).all()
    assert log.warned("'mixed.tif' seems to hold classes in band 7.*`roles`")
    workflows.cnbtd(mixed, tile.stacks[0], tile.out)
    assert (read(tile.out)[6] == enlarged(classes, 2, "near")).all()


@pytest.mark.parametrize("size", [20, 60])
def test_fewer_coarse_bands_than_guide_bands(tile, size):
    few = write(tile.folder / "few.tif", tile.values[size][-2:], grid(size))
    truth = tile.truth[8:10] if size == 20 else tile.truth[10:]
    cubic = enlarged(tile.values[size][-2:], size // 10, "cubic")
    workflows.sharpen(few, tile.out, guide=tile.stacks[0])
    assert ergas(truth, read(tile.out)) < 0.5 * ergas(truth, cubic)
    workflows.cnbtd(few, tile.stacks[0], tile.out)
    assert ergas(truth, read(tile.out)) < ergas(truth, cubic)


@pytest.mark.parametrize("workflow", [workflows.sharpen, workflows.dccnp, workflows.pansharpen])
def test_a_thermal_band_keeps_its_range(tmp_path, workflow):
    """Recorded at 100 m, delivered at 30 m, and only loosely related to a 15 m PAN."""
    pan = ground(400).mean(axis=0)
    heat = ndimage.gaussian_filter(ground(400, seed=3)[0] + 0.5 * pan, 5)
    heat = 25 + 10 * (heat - heat.min()) / np.ptp(heat)
    recorded = write(tmp_path / "100.tif", reduce(heat[None], 100 / 15), grid(100))
    thermal = tmp_path / "thermal.tif"
    gdal.Translate(str(thermal), str(recorded), xRes=30, yRes=30, resampleAlg="cubic")
    layers = write(tmp_path / "pan.tif", pan, grid(15)), thermal
    arguments = [layers] if workflow is workflows.sharpen else layers
    fused = read(workflow(*arguments, tmp_path / "out.tif"))
    assert np.nanmin(fused) > 24 and np.nanmax(fused) < 36


def test_a_band_that_loses_to_plain_enlargement_leans_on_it(pair, monkeypatch):
    def fuse(chip, window, _progress):
        coarse, reduced = chip.level()
        detail = window.cut(chip.sharp) - chip.resampler.cubic(reduced, window)
        return chip.resampler.cubic(coarse, window) + detail * np.float32([[[1]], [[-2]]] * 2)

    wrong = replace(METHODS["linear"], fit=lambda *_: FittedFunction(fuse, 6, 50))
    monkeypatch.setitem(METHODS, "linear", wrong)
    log = Log()
    fused = read(workflows.pansharpen(pair.pan, pair.ms, pair.out, progress=log.progress))
    errors, plain = (
        np.std(image - pair.truth, axis=(1, 2))
        for image in (fused, enlarged(pair.ms_values, 4, "cubic"))
    )
    assert (errors[::2] < 0.6 * plain[::2]).all() and (errors[1::2] < 1.02 * plain[1::2]).all()
    assert log.warned("Bands 2, 4: .*worse than plain enlargement")


def test_landsat_level_2_says_that_it_has_no_pan(data, tmp_path):
    product = data / "products/landsat8_c2_l2"
    error = refusal(lambda: workflows.sharpen(product, tmp_path / "out.tif"), "Level 2", "panchrom")
    assert error.parameter == "input"


def test_a_drones_mosaic_with_its_rgb_one_from_another_flight(tmp_path):
    truth = ground(288, 5)
    rgb = write(tmp_path / "rgb.tif", (truth[2::-1] / 7).astype("u1"), grid(0.03))
    coarse = reduce(truth, 3, shift=(7, -5)) / 3000
    mosaic = write(tmp_path / "mosaic.tif", coarse, grid(0.09))
    fused = read(workflows.sharpen(mosaic, tmp_path / "out.tif", guide=rgb)) * 3000
    cubic = enlarged(reduce(truth, 3), 3, "cubic")
    inner = np.s_[:, 16:-16, 16:-16]
    assert ergas(truth[inner], fused[inner]) < 0.5 * ergas(truth[inner], cubic[inner])
