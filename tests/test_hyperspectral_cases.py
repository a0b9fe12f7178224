"""What an imaging spectroscopist asks of a fusion, on made-up ground with a known truth."""

import numpy as np
import pytest
from osgeo import gdal
from scipy import ndimage
from support import CubeScene, Log, grid, ground, psnr, read, reduce, refusal, spectral_tags, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.grid import Geometry
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Chip, Pair, Sample
from bandfusion.algorithms.measurement.sensor import Sensor
from bandfusion.algorithms.methods.base import Scene
from bandfusion.algorithms.methods.registry import METHODS
from bandfusion.algorithms.pipeline.agreement import Agreeing
from bandfusion.algorithms.report.decomposition import uncovered
from bandfusion.algorithms.workflows import CnbtdSettings, Progress
from benchmarks.population.cases import Case, draw
from benchmarks.population.yardsticks import textbook_glp

SIDE = 128
TRUTH = ground(SIDE, 64)
WAVELENGTHS = np.linspace(400, 2400, 64)
ROWS, COLS = np.indices((SIDE, SIDE))
QUIET = Progress().muted()


def noisy(image, deviation, seed):
    return Image.of(image + np.random.default_rng(seed).normal(0, deviation, image.shape))


def seen(truth, count=4):
    return truth.reshape(count, -1, *truth.shape[1:]).mean(axis=1)


def chip_of(hsi, msi, noise=8):
    return Chip(noisy(msi, noise, 1), noisy(hsi, noise, 2), Geometry((4, 4)))


def fitted(chip, method="regression", progress=QUIET, **settings):
    numbers, guides = (np.arange(image.band_count) + 1 for image in (chip.coarse, chip.fine))
    scene = Scene(
        pair=Pair(chip.fine, chip.coarse, chip.geometry),
        sample=Sample.of([chip]),
        nominal_sigma=chip.geometry.sigma,
        numbers=numbers,
        guide_numbers=guides,
        positions=numbers.astype(float),
        guide_positions=guides.astype(float),
        response=None,
    )
    entry = METHODS[method]
    return entry.bind(entry.fit(scene, entry.settings(**settings), progress), scene.pair)


def fuse(chip, *arguments, **keywords):
    return fitted(chip, *arguments, **keywords)(chip, chip.whole, QUIET)


def through_files(chip, folder, log=None):
    """With all that a run adds to the method: measuring, the guard, agreement and floors."""
    return Case(chip, TRUTH).sharpened(folder, QUIET if log is None else log.progress)


def cubic(chip):
    return chip.resampler.cubic(chip.coarse.data)


def decibels(truth, fused, mask=np.s_[:]):
    return -10 * np.log10(np.square(truth - fused)[:, mask].mean())


@pytest.fixture(scope="module")
def clean():
    return fuse(chip_of(reduce(TRUTH), seen(TRUTH)))


@pytest.mark.parametrize("in_sample", [True, False])
@pytest.mark.parametrize("centre", [800, 1730, 2200])
def test_a_rare_absorption_keeps_its_depth(centre, in_sample, assert_under):
    depth = 0.15 * np.exp(-0.5 * ((WAVELENGTHS - centre) / 30) ** 2)
    truth = TRUTH.copy()
    truth[:, 60:72, 40:52] *= (1 - depth[:, None, None]).astype("f")
    usual, rare = (chip_of(reduce(one), seen(one)) for one in (TRUTH, truth))
    method = fitted(rare if in_sample else usual)
    fused = Agreeing(method, method.sensor)(rare, rare.whole, QUIET)
    patch = np.s_[depth.argmax(), 15:18, 10:13]
    ours, theirs = ((reduce(TRUTH) - one)[patch].mean() for one in (reduce(fused), reduce(truth)))
    assert_under(abs(ours / theirs - 1), 0.1)


def test_where_the_guide_sees_a_cubes_wavelengths_the_result_is_as_sharp_as_by_glp(data, tmp_path):
    case = draw(17)
    assert "111 bands under RGB" in case.about
    covered = [
        np.corrcoef(case.truth.reshape(111, -1), g.ravel())[-1, :-1].argmax()
        for g in case.chip.sharp
    ]
    ours, theirs = case.sharpened(tmp_path, QUIET), textbook_glp(case.chip)
    assert decibels(case.truth[covered], ours[covered]) > decibels(
        case.truth[covered], theirs[covered]
    )


def changed(kind):
    """The ground with a cloud, a shadow or another field, and where that is."""
    opacity = np.clip((22 - np.hypot(ROWS - 50, COLS - 70)) / 4, 0, 1).astype("f")
    other = {"cloud": 4000, "shadow": 0.4 * TRUTH, "field": np.roll(TRUTH, (31, 47), (1, 2))}[kind]
    return TRUTH + opacity * (other - TRUTH), opacity > 0


@pytest.mark.parametrize("layer", ["hsi", "msi"])
@pytest.mark.parametrize("kind", ["cloud", "shadow", "field"])
def test_what_only_one_image_shows_gets_no_detail_and_spoils_nothing(
    kind, layer, tmp_path, assert_under
):
    other, inside = changed(kind)
    truth = other if layer == "hsi" else TRUTH
    chip, log = chip_of(reduce(truth), seen(TRUTH if layer == "hsi" else other)), Log()
    fused = through_files(chip, tmp_path, log)
    clean = through_files(chip_of(reduce(TRUTH), seen(TRUTH)), tmp_path)
    clear = ndimage.distance_transform_edt(~inside) > 8
    assert decibels(truth, fused, inside) > decibels(truth, cubic(chip), inside)
    assert log.warned(r"disagree on \d+% of the sampled ground")
    assert_under(decibels(TRUTH, clean, clear) - decibels(truth, fused, clear), 1)


def test_the_disagreement_maps_a_shadow_and_nothing_else():
    other, inside = changed("shadow")
    chip = chip_of(reduce(TRUTH), seen(other))
    found = Sensor.measure(Sample.of([chip])).agreement.disagreement(chip)
    cover = reduce(inside[None].astype("f"))[0]
    assert found[cover > 0.9].min() > 0.5 and found[cover < 0.001].max() < 0.1


def test_a_changed_field_is_not_read_as_blur(tmp_path):
    other, inside = changed("field")
    clear, scores = ndimage.distance_transform_edt(~inside) > 8, []
    for ground_seen in (TRUTH, other):
        chip = chip_of(reduce(TRUTH), seen(ground_seen))
        hsi = write(tmp_path / "h.tif", chip.coarse.data, grid(4))
        msi = write(tmp_path / "m.tif", chip.fine.data, grid(1))
        workflows.cnbtd(hsi, msi, tmp_path / "o.tif")
        scores.append(decibels(TRUTH, read(tmp_path / "o.tif"), clear))
    assert scores[1] > scores[0] - 1


def test_light_that_differs_smoothly_costs_little(clean):
    light = 1 + 0.15 * np.sin(COLS / 30 + 0.5) * np.cos(ROWS / 40)
    fused = fuse(chip_of(reduce(TRUTH), seen(TRUTH) * light))
    assert decibels(TRUTH, fused) > decibels(TRUTH, clean) - 1


@pytest.mark.parametrize("shape", [(64, 1, 128), (1, 1, 128)])
def test_stripes_in_the_hsi_are_not_amplified(shape):
    gains = np.random.default_rng(0).normal(1, 0.02, shape)
    gains /= gains.mean(axis=(1, 2), keepdims=True)  # a band's own calibration is no stripe
    truth = np.tile(np.dstack([TRUTH, TRUTH[..., ::-1]]), 2)
    fused = fuse(chip_of(reduce(truth) * gains, seen(truth)))
    assert np.std(fused - truth) < np.std(reduce(truth) * (gains - 1))


@pytest.mark.parametrize("axis", [1, 2])
def test_fields_in_strips_are_not_taken_for_stripes(axis, tmp_path):
    truth = np.broadcast_to(TRUTH.take([40], axis), TRUTH.shape) * 0.9 + 0.1 * TRUTH
    chip = chip_of(reduce(truth), seen(truth), noise=2)
    fused = through_files(chip, tmp_path)
    assert np.std(reduce(fused) - chip.coarse.data) < 1.2 * 2
    assert decibels(truth, fused) > decibels(truth, cubic(chip)) + 10


def test_land_in_a_cube_that_is_mostly_water_scores_as_it_does_alone(tmp_path):
    truth = TRUTH.copy()
    truth[:, :, 32:] = np.linspace(300, 20, 64)[:, None, None]
    scores, log = [], Log()
    for width in (SIDE, 32):
        part = truth[..., :width]
        fused = through_files(chip_of(reduce(part), seen(part), noise=2), tmp_path, log)
        scores.append(decibels(truth[..., :24], fused[..., :24]))
    assert scores[0] > scores[1] - 0.5 and not log.warned("disagree")


@pytest.mark.parametrize("seed", range(3))
def test_striped_water_is_no_worse_than_cubic(seed):
    random = np.random.default_rng(seed)
    stripes = random.normal(size=(64, 2 * SIDE)) * random.uniform(5, 40, (64, 1))
    plumes = ndimage.gaussian_filter(random.normal(size=(SIDE, SIDE)), 12) > 0
    truth = 300 + stripes[:, np.round(COLS + 0.2 * ROWS).astype(int)] + 30 * plumes
    chip = chip_of(reduce(truth), seen(truth), noise=1)
    assert np.std(fuse(chip) - truth) < 1.02 * np.std(cubic(chip) - truth)


def test_ground_that_the_subspace_cannot_hold_is_kept(tmp_path):
    """Each band has a texture of its own, which is blurred as ground is and as noise is not."""
    own = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 150, TRUTH.shape), (0, 2, 2))
    chip = chip_of(reduce(TRUTH + own), seen(TRUTH), noise=1)
    assert np.std(reduce(through_files(chip, tmp_path)) - chip.coarse.data) < 0.35 * np.std(
        reduce(own)
    )


def test_shadows_under_trees_are_not_crushed(tmp_path):
    """A camera gives dark trees as much contrast as the bright sand beside them."""
    random = np.random.default_rng(0)
    trees = ndimage.gaussian_filter(random.normal(size=(SIDE, SIDE)), 6) > 0
    shade = np.exp(1.2 * ndimage.gaussian_filter(random.normal(size=(SIDE, SIDE)), 0.8))
    red = np.linspace(60, 900, 32)[:, None, None]
    truth = np.where(trees, red, 1500) * shade
    camera = np.stack([np.where(trees, level, 180) + 60 * np.log(shade) for level in (70, 110)])
    chip = chip_of(reduce(truth), camera, noise=1)
    fused = through_files(chip, tmp_path)
    darkest = np.quantile(chip.coarse.data, 0.001, axis=(1, 2), keepdims=True)
    assert (fused < darkest / 2).any(axis=0).mean() <= 0.01
    inner = ndimage.binary_erosion(trees, iterations=6)
    assert fused[0, inner].mean() == pytest.approx(truth[0, inner].mean(), rel=0.15)


def test_with_a_pan_shade_scales_each_band_by_its_own_brightness():
    """Two covers are equally bright in the PAN, and far from it in the last bands."""
    random = np.random.default_rng(0)
    cover = np.kron(random.random((16, 16)) > 0.5, np.ones((8, 8)))
    shade = 500 * np.exp(6 * ndimage.gaussian_filter(random.normal(size=(SIDE, SIDE)), 2))
    levels = np.stack([np.ones_like(cover)] * 8 + [0.2 + 1.6 * cover] * 8)

    def strength(truth):
        shading = fitted(chip_of(reduce(truth), truth[:1], noise=2)).local.shading
        return shading.strength[1]

    assert strength(shade * levels) > 0.8 and strength(shade + 500 * levels) < 0.1


def test_a_cameras_zips_are_damped():
    """The band is of other wavelengths, and so does not vouch for the camera's colours."""
    camera, truth = seen(TRUTH[:48], 3), TRUTH[-1:] + ground(SIDE, 1, seed=3)
    zips = np.array([10, -20, 10])[:, None, None] * (-1) ** (ROWS + COLS)
    plain, zipped = (fuse(chip_of(reduce(truth), camera + z, noise=1)) for z in (0, zips))
    assert np.abs(np.mean((zipped - plain) * (-1) ** (ROWS + COLS), axis=(1, 2))).max() < 5


@pytest.mark.parametrize(("bands", "guides"), [(1, 1), (2, 4), (5, 3), (3, 12)])
def test_any_band_counts(bands, guides):
    spectrum = ground(SIDE, bands + guides)
    truth, log = spectrum[guides:], Log()
    chip = chip_of(reduce(truth), spectrum[:guides], noise=2)
    fused = fuse(chip, progress=log.progress)
    assert decibels(truth, fused) > decibels(truth, cubic(chip)) + 6
    assert not log.find("HSI|MSI") and not log.warnings


def test_the_refined_image_is_near_the_regressions(clean):
    refined = fuse(chip_of(reduce(TRUTH), seen(TRUTH)), "cnbtd")
    assert decibels(TRUTH, refined) > decibels(TRUTH, clean) - 0.5 and (refined != clean).any()


def test_the_plain_product_beats_a_product_of_pure_spectra():
    """Mixes of the scene's purest pixels cannot reach the colours of its finest detail."""
    chip = chip_of(reduce(TRUTH), seen(TRUTH))
    pure = fitted(chip, "cnbtd", terms=4)
    mixed = np.tensordot(pure.endmembers, pure.abundances(pure(chip, chip.whole, QUIET), 0, 0), 1)
    plain = fuse(chip, "cnbtd", terms=4, refine=False)
    assert decibels(TRUTH, plain) > decibels(TRUTH, mixed) + 1


def test_the_solver_recovers_what_a_low_rank_cuts():
    chip = chip_of(reduce(TRUTH), seen(TRUTH))
    once, often = (fuse(chip, "cnbtd", rank=20, iterations=n, refine=False) for n in (1, 10))
    assert decibels(TRUTH, often) > decibels(TRUTH, once) + 0.5


def test_r_and_l_follow_the_data(assert_under):
    def chosen(materials, smoothness):
        random = np.random.default_rng(0)
        maps = ndimage.gaussian_filter(
            random.normal(size=(materials, 64, 64)), (0, *[smoothness] * 2)
        )
        spectra = 300 + 2000 * np.abs(
            ndimage.gaussian_filter1d(random.normal(size=(32, materials)), 1, 0)
        )
        truth = np.tensordot(spectra, np.exp(maps / maps.std()), 1)
        settings = fitted(chip_of(reduce(truth), seen(truth), 1), "cnbtd").decomposition.settings
        return settings.terms, settings.rank

    (few, low), (many, high) = chosen(3, 8), chosen(7, 1)
    assert (few, many) == (3, 7)
    assert_under(low / high, 0.75)


def test_water_vapour_bands_are_flagged_and_enter_no_fit(cube):
    values, log, table = cube.hsi_values.copy(), Log(), cube.folder / "e.csv"
    saturated = np.random.default_rng(0).random((16, 16)) > 0.6
    values[12:15] = np.where(
        saturated, 15000, np.random.default_rng(1).uniform(0, 900, (3, 16, 16))
    )
    hsi = write(
        cube.folder / "h.tif", values, grid(4), Metadata=spectral_tags(cube.wavelengths, 20)
    )
    workflows.cnbtd(cube.hsi, cube.msi, cube.out)
    good = np.r_[:12, 15:32]
    before = psnr(cube.truth[good], read(cube.out)[good])
    workflows.cnbtd(hsi, cube.msi, cube.out, endmembers=table, progress=log.progress)
    dataset = gdal.Open(str(cube.out))
    flags = [dataset.GetRasterBand(n + 1).GetMetadataItem("bbl") for n in range(32)]
    assert flags == ["0" if 12 <= n < 15 else "1" for n in range(32)]
    assert log.warned("Bands 13-15 are mostly noise")
    assert np.isnan(np.genfromtxt(table, delimiter=",", skip_header=1)[12:15, 2:]).all()
    assert psnr(cube.truth[good], read(cube.out)[good]) > before - 0.5


def test_saturated_bands_without_wavelengths_are_not_taken_for_classes(tmp_path):
    chip, log = chip_of(reduce(TRUTH), seen(TRUTH)), Log()
    values = chip.coarse.data.round()
    values[30] = 50 + 15000 * (
        ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(32, 32)), 2) > 0
    )
    hsi = write(tmp_path / "h.tif", values, grid(4))
    msi = write(tmp_path / "m.tif", chip.fine.data, grid(1))
    workflows.cnbtd(hsi, msi, tmp_path / "o.tif", progress=log.progress)
    assert log.warned("Band 31 is mostly noise")


class Mixture:
    """Three materials whose shares sum to 1, under shade."""

    def __init__(self, folder):
        random = np.random.default_rng(0)
        self.wavelengths = 400 + 20.0 * np.arange(32)
        self.spectra = self.at(self.wavelengths)
        fields = np.exp(40 * ndimage.gaussian_filter(random.normal(size=(3, 96, 96)), (0, 4, 4)))
        self.shares = fields / fields.sum(axis=0)
        shade = 1 + 0.5 * ndimage.gaussian_filter(random.normal(size=(96, 96)), 1.5)
        truth = 10_000 * np.tensordot(self.spectra, self.shares * shade, 1)
        chip, tags = chip_of(reduce(truth), seen(truth)), spectral_tags(self.wavelengths, 20)
        self.hsi = write(folder / "hsi.tif", chip.coarse.data, grid(4), Metadata=tags)
        self.msi = write(folder / "msi.tif", chip.fine.data, grid(1))
        self.table, self.maps, self.out = folder / "e.csv", folder / "a.tif", folder / "o.tif"
        self.library = folder / "library.csv"

    @staticmethod
    def at(wavelengths):
        return 0.3 + 0.2 * np.sin(wavelengths[:, None] / [90, 140, 230] + [0, 2, 4])

    def unmix(self, **keywords):
        outputs = {"endmembers": self.table, "abundances": self.maps}
        workflows.cnbtd(self.hsi, self.msi, self.out, **outputs, **keywords)
        return np.loadtxt(self.table, delimiter=",", skiprows=1)[:, 2:], read(self.maps)


@pytest.fixture
def mixture(tmp_path):
    return Mixture(tmp_path)


def test_endmembers_are_the_materials_and_shares_sum_to_one(mixture):
    spectra, shares = mixture.unmix(sum_to_one=True)
    unit, truth = (one / np.linalg.norm(one, axis=0) for one in (spectra, mixture.spectra))
    order = (truth.T @ unit).argmax(axis=1)
    assert (
        spectra.shape[1] == 3 and np.degrees(np.arccos((truth * unit[:, order]).sum(0))).max() < 2
    )
    np.testing.assert_allclose(shares.sum(axis=0), 1, atol=1e-5)
    assert np.sqrt(np.square(shares[order] - mixture.shares).mean()) < 0.03


@pytest.mark.parametrize("refine", [True, False])
def test_endmembers_from_the_users_own_table(mixture, refine):
    microns = np.arange(0.35, 1.1, 0.003)
    rows = np.c_[microns, mixture.at(1000 * microns)]
    np.savetxt(mixture.library, rows, "%.5f", ",", header="wavelength,oak,sand,tar", comments="")
    settings = CnbtdSettings(refine=refine)
    spectra, shares = mixture.unmix(
        endmember_file=mixture.library, sum_to_one=True, settings=settings
    )
    np.testing.assert_allclose(spectra, 10_000 * mixture.spectra, rtol=0.01)
    assert np.sqrt(np.square(shares - mixture.shares).mean()) < 0.02
    dataset = gdal.Open(str(mixture.maps))
    assert [dataset.GetRasterBand(n).GetDescription() for n in (1, 2, 3)] == ["oak", "sand", "tar"]


def test_written_endmembers_can_be_given_again(mixture):
    spectra, maps = mixture.unmix()
    mixture.table.rename(mixture.library)
    again = mixture.unmix(endmember_file=mixture.library)
    np.testing.assert_allclose(again[0], spectra, rtol=1e-6)
    # Given spectra are held fixed, so the image that is unmixed differs a little.
    assert np.sqrt(np.square(again[1] - maps).mean()) < 0.01
    few = mixture.unmix(
        endmember_file=mixture.library, options=workflows.FusionOptions(bands="3-5")
    )
    np.testing.assert_allclose(few[1], again[1], atol=1e-4)


def test_unusable_endmember_tables_are_refused(mixture):
    whole = "wavelength,oak\n400,1\n700,2\n1020,3\n"
    for text, keywords, words in (
        ("wavelength,oak\n400,1\n500,2\n600,3\n", {}, ("400 to 1020 nm", "'oak'")),
        ("oak,tar\n1,2\n5,4\n3,9\n", {}, ("3 rows", "32 bands")),
        ("wavelength,oak\n400,0.0\n700,0.0\n1020,0.0\n", {}, ("no positive value", "'oak'")),
        (whole, {"settings": CnbtdSettings(3)}, ("`terms` cannot be 3",)),
    ):
        mixture.library.write_text(text)
        refusal(lambda k=keywords: mixture.unmix(endmember_file=mixture.library, **k), *words)
    mixture.table.write_text(whole)
    refusal(lambda: mixture.unmix(endmember_file=mixture.table), "e.csv")
    assert mixture.table.read_text() == whole and not mixture.out.exists()


def test_the_report_opens_with_a_verdict(tmp_path):
    scene = CubeScene(tmp_path, SIDE)
    shadowed = np.where(changed("shadow")[1], 0.4, 1) * scene.msi_values[:2]
    tags = spectral_tags([470, 630], 160)
    msi = write(tmp_path / "m.tif", shadowed.astype("f"), grid(1), Metadata=tags)
    log, options = Log(), workflows.FusionOptions(diagnostics=tmp_path / "d.tif")
    report = tmp_path / "r.html"
    workflows.cnbtd(
        scene.hsi, msi, scene.out, report=report, options=options, progress=log.progress
    )
    opening = (tmp_path / "r.html").read_text().split("<h2>")[0]
    for words in ("with care: the images disagree", "Displacement", "Blur", "to 1020 nm", "Misfit"):
        assert words in opening
    share = log.find(r"Disagreement: ([\d.]+)%")[1]
    assert f"{share}% of the sample" in opening
    mapped = 100 * np.mean(read(tmp_path / "d.tif")[3] > 0.5)
    assert mapped == pytest.approx(float(share), abs=0.1)


def test_the_uncovered_wavelengths():
    response = np.zeros((2, 20))
    response[0, 5:8] = response[1, 10:13] = 1
    assert uncovered(response, 400 + 10 * np.arange(20)) == [(400, 440), (530, 590)]


def test_a_sharp_image_of_pure_noise_is_refused(cube):
    noise = np.random.default_rng(0).normal(500, 50, (3, 64, 64)).astype("f")
    msi = write(cube.folder / "m.tif", noise, grid(1))
    options = workflows.FusionOptions(coregister=False)
    refusal(lambda: workflows.cnbtd(cube.hsi, msi, cube.out, options=options), "No band")


def test_a_table_of_spectra_keeps_its_names_beside_a_column_of_row_numbers(mixture):
    nanometres = np.arange(350, 1100, 3.0)
    rows = np.c_[np.arange(len(nanometres)), nanometres, mixture.at(nanometres)]
    np.savetxt(mixture.library, rows, "%.5g", ",", header=",wavelength,oak,sand,tar", comments="")
    mixture.unmix(endmember_file=mixture.library)
    assert mixture.table.read_text().splitlines()[0].endswith("wavelength_nm,oak,sand,tar")
