"""The guard, agreement and the pipeline's bookkeeping, by value."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from support import Log, X, Y, grid, ground, reduce, refusal, write
from test_values_files import raster_of

from bandfusion.algorithms.core.degradation import Case
from bandfusion.algorithms.core.delivery import FORMS
from bandfusion.algorithms.core.displacement import Displacement
from bandfusion.algorithms.core.grid import Geometry, Window
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Chip, Pair, Sample
from bandfusion.algorithms.core.progress import Progress
from bandfusion.algorithms.core.settings import FusionOptions, Polygons
from bandfusion.algorithms.files.bands import Band, Role
from bandfusion.algorithms.measurement.blur import Blur
from bandfusion.algorithms.measurement.measurement import Measurement, Outcome
from bandfusion.algorithms.methods.base import FittedFunction, Scene
from bandfusion.algorithms.methods.registry import METHODS
from bandfusion.algorithms.pipeline import (
    agreement,
    facts,
    findings,
    grouping,
    guard,
    measuring,
    output,
    planning,
    previewing,
)
from bandfusion.algorithms.pipeline.alignment import Alignment
from bandfusion.algorithms.pipeline.fitting import fit
from bandfusion.algorithms.pipeline.local_registration import LocalRegistration
from bandfusion.algorithms.pipeline.overruling import overruled
from bandfusion.algorithms.pipeline.picture import stretch_of, stretched
from bandfusion.algorithms.pipeline.preview_cache import Cache
from bandfusion.algorithms.pipeline.previewing import Preview
from bandfusion.algorithms.pipeline.provenance import _values
from bandfusion.algorithms.pipeline.raster_pair import RasterPair
from bandfusion.algorithms.pipeline.request import Request
from bandfusion.algorithms.pipeline.selection import selected
from bandfusion.algorithms.pipeline.summary import Summary, summarise
from bandfusion.algorithms.report.display import composites

TRUTH = ground(192, 2)
CHIP = Chip(Image.of(TRUTH.mean(axis=0)), Image.of(reduce(TRUTH)), Geometry((4, 4)))


def scene_of(sample):
    chip, numbers = sample.chips[0], np.array([1, 2])
    pair = Pair(chip.fine, chip.coarse, chip.geometry)
    return Scene(pair, sample, 0.5, numbers, numbers[:1], numbers, numbers[:1], None)


def test_a_cloud_in_the_guide_does_not_sway_the_guard():
    cloud = np.zeros((192, 192), "f")
    cloud[16:80, 16:80] = 2e4 * ndimage.gaussian_filter(
        np.random.default_rng(0).random((64, 64)), 3
    )
    cloudy = replace(CHIP, fine=Image.of(CHIP.fine.data + cloud))
    marks = np.zeros((48, 48), bool)
    marks[:24, :24] = True
    scene, method = scene_of(Sample([cloudy], [cloudy.with_gaps(marks)])), METHODS["atwt"]
    fitted = method.fit(scene, method.settings(), Progress())
    verdict = guard.judge(method, method.settings(), fitted, scene, Progress())
    assert verdict.detail.tolist() == [1, 1] and verdict.errors.max() < 0.7


@pytest.mark.parametrize(("best", "kept"), [(-1, 0), (0.25, 0.25), (0.6, 0.75), (0.8, 1), (2, 1)])
def test_a_large_trial_keeps_the_best_share_of_a_poor_method_and_all_of_a_good_one(best, kept):
    offered = np.ones((1, 160_000))
    found = guard._shares(best * offered, offered, [Case(CHIP, CHIP.fine)], 0.01)
    assert found == pytest.approx([kept], abs=0.006)


def test_a_small_trial_gives_a_method_the_benefit_of_the_doubt():
    offered = np.resize([1.0, -1], (1, 16 * 30))  # unrelated to what is wanted, on 30 coarse pixels
    found = guard._shares(np.ones_like(offered), offered, [Case(CHIP, CHIP.fine)], 0.01)
    assert found == pytest.approx([0.5], abs=0.01)


def test_a_guarded_band_lies_between_the_method_and_the_simpler_one():
    def constant(value, reach):
        return FittedFunction(lambda *_: np.full((3, 1, 1), value, "f"), reach, 10)

    guarded = guard.Guarded(constant(10, 2), constant(2, 5), np.array([0, 0.25, 1]))
    assert guarded(CHIP, CHIP.whole, Progress()).ravel().tolist() == [2, 4, 10]
    assert guarded.reach == 5


def test_the_guard_warns_of_bands_that_came_out_worse_and_logs_those_held_back():
    log = Log()
    verdict = guard.Verdict(np.array([1, 0.5]), np.array([0.49, 1]), np.array([0.9, 0.7]))
    findings.tell_of_guard(verdict, scene_of(Sample.of([CHIP])), log.progress)
    assert len(log) == 3 and log.find("Band 2: .* network came out little better")
    assert len(log.warnings) == 1 and log.warned("Band 1: .* sharpening came out worse")


@pytest.mark.parametrize(("misfit", "given_back"), [(1.9, 0), (-4, -4 * (1 - 1 / 16))])
def test_only_a_misfit_beyond_the_limit_is_given_back(misfit, given_back):
    found = agreement._standing_out(np.full((1, 8, 8), misfit, "f"), np.float32(4), 1)
    assert found == pytest.approx(given_back, abs=1e-5)


def raster_pair(values=1.0, **band):
    fine = raster_of(np.ones((32, 32)), (500_000, 2, 0, 5e6, 0, -2))
    coarse = raster_of(np.resize(values, (8, 16)), bands=[Band(**band)])
    return RasterPair(fine, coarse, Geometry((4, 2)), Window(0, 0, 32, 32))


def found_with(displacement):
    return Measurement(Outcome.MATCHED, displacement, Blur(0.5))


def test_a_displacement_is_stated_in_fine_pixels_and_in_metres():
    pair, found = raster_pair(), found_with(Displacement((0.75, -2)))
    assert facts.largest_displacement(pair, found) == 5
    assert pair.metres(np.array([3, -4])) == pytest.approx(10, rel=0.005)
    apart = found_with(Displacement((0.75, -2), offsets=np.array([[0.75, -2]])))
    assert facts.largest_displacement(pair, apart) == 10
    assert "1 by 3.00 rows and -4.00 columns" in facts._offsets_text(pair, apart)


@pytest.mark.parametrize(("moves", "sign"), [("fine", 1), ("coarse", -1)])
def test_further_bands_move_with_the_image_that_was_moved(moves, sign):
    alignment = Alignment(found_with(Displacement((0.5, -1.5))), Geometry((4, 2)), moves)
    places = Image.of(np.indices((40, 40)))
    moved, still = (alignment.with_fine(places), alignment.with_coarse(places))[::sign]
    found = moved.read(Window(20, 20, 1, 1)).data.ravel()
    assert found == pytest.approx([20 + 2 * sign, 20 - 3 * sign]) and still is places
    assert alignment.shift == ((0, 0) if moves == "fine" else (2, -3))


def test_a_fine_layer_without_a_place_borrows_the_coarse_ones():
    fine, coarse = raster_of(np.ones((32, 32))), raster_of(np.ones((8, 16)), (100, 4, 0, 50, 0, -8))
    pair = RasterPair(fine, coarse, Geometry((4, 2), (1, 3)), Window(0, 0, 32, 32))
    assert pair.georeference.transform == (94, 2, 0, 52, 0, -2)


@pytest.mark.parametrize(("stored", "warned"), [(255.4, 0), (255.6, 1), (-0.4, 0), (-0.6, 1)])
def test_a_data_type_that_clips_a_few_stored_values_is_warned_of(stored, warned):
    log, values = Log(), 2 * np.array([stored, *[100] * 15]) + 7
    output.check_data_type(raster_pair(values, scale=2, offset=7), np.dtype("u1"), log.progress)
    assert len(log.warnings) == warned


def test_a_picture_spans_1_to_255_and_leaves_0_for_gaps():
    stretch = stretch_of(np.arange(101.0)[None])
    assert stretched(Image.of(np.array([[1, 50, 99]])), stretch).data.tolist() == [[[1, 128, 255]]]


def test_a_previews_spectra_run_over_the_usable_bands_and_its_time_is_shared_by_the_threads():
    bands = [Band(wavelength=500), Band(wavelength=600, bad=True), Band(wavelength=700)]
    before, after = (Image.of(np.reshape([1, 2, 3], (3, 1, 1)) * [k, np.nan]) for k in (1, 10))
    preview = Preview(
        None, before, after, None, "", bands, [], None, [], fitting=3, threads=4, pace=2
    )
    assert preview.spectra(0, 0) == [[(500, 10), (700, 30)], [(500, 1), (700, 3)]]
    assert preview.spectra(0, 1) == [[], []]
    assert replace(preview, bands=[Band(), *bands[1:]]).spectra(0, 0)[1] == [(1, 1), (3, 3)]
    summary = Summary(4, 3, 1, (1, 1), 10**9, "", "", [], {"other": 20}, own_work=10, settings=[])
    assert preview.seconds(summary) == pytest.approx(3 + (20 + summary.writing) / 4)
    assert preview.seconds(summary, "other") - preview.seconds(summary) == pytest.approx(5)


@pytest.mark.parametrize(
    ("guides", "under", "is_pan"),
    [
        ([Band()], 3, True),
        ([Band()], 2, False),
        ([Band(), Band()], 3, False),
        ([Band(wavelength=590, fwhm=170)], 3, True),
        ([Band(wavelength=840, fwhm=115)], 3, False),
        ([Band("LC08_B8")], 3, True),
        ([Band("B4")], 3, False),
        ([Band(role=Role.SPECTRAL)], 3, False),
    ],
)
def test_one_broad_or_unknown_band_over_a_multispectral_image_is_a_pan(guides, under, is_pan):
    sharpest = grouping.Group(raster_of(np.ones((8, 8)), bands=guides), [9], 1)
    others = grouping.Group(sharpest.raster, range(under), 4)
    assert planning._passes_for_a_pan(sharpest, [sharpest, others]) == is_pan


def test_a_band_that_was_blurred_to_twice_its_pixels_is_grouped_at_that_size():
    noise = np.random.default_rng(0).normal(size=(96, 96))
    raster = raster_of(np.array([noise, 2 * noise, ndimage.gaussian_filter(noise, 1.2)]))
    groups = grouping.grouped([raster], [], raster, Progress())
    assert [group.places for group in groups] == [[0, 1], [2]]
    assert groups[1].size == pytest.approx(2.4, rel=0.1)


def test_values_are_clustered_from_the_least_up():
    assert grouping._clusters([3, 1, 1.9, 2, 4], 2) == {1: [1, 2], 2: [0, 3], 4: [4]}


@pytest.mark.parametrize(
    ("choice", "keys"),
    [("3-1", [2, 1, 0]), ("3", [2]), ("0.5-0.6 um", [0, 1]), ("0.6", [1]), ("2000, 640", [2, 1])],
)
def test_bands_are_chosen_by_number_or_by_the_nearest_wavelength(choice, keys):
    bands = {index: Band(wavelength=centre) for index, centre in enumerate((500, 600, 2200))}
    assert selected(choice, bands, range(3)) == keys


def test_lengths_come_from_the_coarse_layer_if_only_that_is_placed():
    coarse = raster_of(np.ones((8, 16)), (500_000, 4, 0, 5e6, 0, -8))
    pair = RasterPair(raster_of(np.ones((32, 32))), coarse, Geometry((4, 2)), Window(0, 0, 32, 32))
    assert pair.metres(np.array([3, -4])) == pytest.approx(10, rel=0.005)


@pytest.mark.parametrize(
    ("size", "shape", "words"),
    [(0.94, (8, 8), "swapped"), (65, (8, 8), "65 times"), (1, (3, 8), "under 4 pixels")],
)
def test_layers_that_cannot_be_a_pair_are_refused(size, shape, words):
    def align(size, shape):
        fine, coarse = (
            raster_of(np.ones((300, 300)), grid(1)),
            raster_of(np.ones(shape), grid(size)),
        )
        return RasterPair.align(fine, coarse, FusionOptions(), Progress())

    assert [align(size, (4, 4)).geometry.ratio for size in (0.96, 64)] == [0.96, 64]
    refusal(lambda: align(size, shape), words)


def test_a_bad_band_stays_with_the_most_bands_and_a_map_keeps_its_own_group():
    noise = np.random.default_rng(0).normal(size=(6, 48, 48))
    noise[1:4] = np.kron(noise[1:4, :24, :24], np.ones((2, 2)))
    bands = [*[Band()] * 4, Band(bad=True), Band(role=Role.QUALITY, empty=True)]
    raster = raster_of(noise, grid(10), bands)
    groups = grouping.grouped([raster], [], raster, Progress())
    assert [(g.places, g.size) for g in groups] == [([0], 1), ([5], 1), ([1, 2, 3, 4], 2)]
    assert groups[2].metres == pytest.approx(20, rel=0.005) and groups[2].raster.shape == (24, 24)


def test_stated_resolutions_are_counted_in_stored_pixels():
    bands = [Band(resolution=metres) for metres in (None, 22, 60)]
    raster = raster_of(np.ones((3, 8, 8)), (500_000, 20, 0, 5e6, 0, -10), bands)
    assert grouping._stated_steps(raster) == [None, (2.2, 1.1), (6, 3)]
    (told,) = overruled([raster], "1=2 px; 2=thermal 30 m")
    assert told.bands[0].resolution == pytest.approx(2 * 200**0.5, rel=0.005)
    assert (told.bands[1].role, told.bands[1].resolution) == (Role.THERMAL, 30)


@pytest.mark.parametrize(("moves", "shift"), [("coarse", 5), ("fine", -3)])
def test_the_strip_that_a_moved_image_uncovers_is_measured(moves, shift):
    fine, coarse, log = raster_of(np.ones((128, 128))), raster_of(np.ones((32, 32))), Log()
    pair = RasterPair(fine, coarse, Geometry((4, 4)), Window(0, 0, 128, 128))
    alignment = Alignment(found_with(Displacement((0, shift))), pair.geometry, moves)
    measuring._warn_of_lost_ground(pair, alignment, log.progress)
    share = float(log.warned(r"about (\S+)%")[1])
    assert share == pytest.approx(100 * 2 / 32, abs=0.4)  # two coarse pixels beyond the rim


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """Two guides, and two coarser bands that have a gap."""
    folder, truth = tmp_path_factory.mktemp("result"), ground(64)
    coarse = reduce(truth[2:], 2)
    coarse[:, :4, :4] = np.nan
    layers = [write(folder / "a.tif", truth[:2], grid(1)), write(folder / "b.tif", coarse, grid(2))]
    return fit(planning.plan(Request("any", layers), Progress()), Progress())


def test_the_main_bands_of_a_tile_are_valid_only_where_both_are(result):
    window = Window(0, 0, 16, 16)
    tile = result.read(window)
    main = result.main_bands(window, replace(tile, valid=np.indices((16, 16))[0] < 12), Progress())
    assert main.valid.sum() == 12 * 16 - 8 * 8
    assert (main.data[:, main.valid] == tile.data[2:, main.valid]).all()


def test_a_summary_counts_the_outputs_bytes_and_lists_each_group(result):
    summary = summarise(result.plan)
    assert (summary.ratio, summary.bands, summary.overlap, summary.size) == (2, 4, 1, 4 * 4 * 64**2)
    rows = [(row.resolution, row.use, list(row.names)) for row in summary.groups]
    assert rows == [("1 m", "Guide, kept", [1, 2]), ("2 m", "Sharpened", [3, 4])]
    assert summary.own_work == summary.work["auto"] < summary.work["regression"]
    slower = summary.work["regression"] - summary.own_work
    times = [METHODS[name].seconds_per_megapixel for name in ("regression", "hypersharpening")]
    assert slower == pytest.approx(64**2 / 1e6 * (times[0] - times[1]))


@pytest.mark.parametrize(
    ("centre", "corner"), [(None, (22, 22)), ((30.5, -15.5), (5, 20)), ((60.5, -2.5), (0, 44))]
)
def test_a_preview_is_centred_on_the_chosen_place_as_far_as_the_overlap_allows(
    result, centre, corner
):
    place = centre and (X + centre[0], Y + centre[1])
    assert previewing._window(result.plan, place, 20) == Window(*corner, 20, 20)


def test_the_cache_repeats_warnings_and_works_again_only_for_a_new_key():
    cache, log, calls = Cache(), Log(), []

    def work(progress):
        progress.warn("once")
        calls.append(1)
        return len(calls)

    assert [cache.recalled("a", key, work, log.progress) for key in (1, 1, 2)] == [1, 1, 2]
    assert log.warnings == ["once"] * 3


def test_a_file_records_the_options_that_were_set_and_names_no_folder():
    found = _values(FusionOptions(mtf=0.2, dem="/secret/heights.tif", mask=Polygons((b"", b""))))
    assert (found["mtf"], found["dem"], found["mask"]) == (0.2, "heights.tif", "2 polygon(s)")
    assert "extent" not in found


@pytest.mark.parametrize(
    ("bands", "coregister", "stages"), [(15, True, 1), (16, True, 0), (4, False, 0)]
)
def test_local_registration_is_only_for_a_multispectral_image_that_may_be_moved(
    bands, coregister, stages
):
    coarse = FORMS["nearest"](TRUTH, CHIP.geometry, (48, 48))
    scene = scene_of(Sample.of([replace(CHIP, coarse=Image.of(coarse))]))
    options = FusionOptions(coregister=coregister)
    found = LocalRegistration.fit(replace(scene, numbers=np.arange(bands)), options, Progress())
    assert len(found.stages) == stages and found.reach == sum(one.reach for one in found.stages)


@pytest.mark.parametrize(
    ("sharp", "soft", "is_reduced"), [(1, 3, False), (2, 3, True), (1, 2, True)]
)
def test_soft_bands_are_reduced_at_once_unless_they_are_a_pans_image(sharp, soft, is_reduced):
    noise = np.random.default_rng(0).normal(size=(96, 96))
    bands = [noise] * sharp + [ndimage.gaussian_filter(noise, 1.2)] * soft
    raster = raster_of(np.array([(1 + index) * band for index, band in enumerate(bands)]))
    fine, coarse = grouping.grouped([raster], [], raster, Progress())
    assert (len(fine.places), len(coarse.places)) == (sharp, soft)
    assert (coarse.raster.shape != raster.shape) == is_reduced


def test_a_spectral_method_is_planned_for_the_group_with_most_bands(tmp_path):
    truth = ground(96, 30)
    images = {1: truth[::8], 2: reduce(truth[1:9:2], 2), 4: reduce(truth)}
    guide, *layers = (write(tmp_path / f"{n}.tif", one, grid(n)) for n, one in images.items())
    steps = planning.plan(Request("any", layers, guide, "cnbtd"), Progress()).steps
    planned = [(len(step.group.places), step.method.name == "cnbtd") for step in steps]
    assert planned == [(4, False), (30, True)]


def test_a_product_without_a_pan_is_refused_as_the_input(tmp_path):
    error = refusal(lambda: planning._say_why_there_is_no_pan(tmp_path / "absent.xml", Progress()))
    assert error.parameter == "input" and "input layer" in str(error)


def test_a_layer_of_nothing_but_classes_is_no_image():
    bands = [Band(role=Role.QUALITY), Band()]
    both = raster_of(np.arange(2.0)[:, None, None] * np.ones((8, 8)), bands=bands)
    assert planning._images_of(both).source.read(Window(0, 0, 1, 1)).data.tolist() == [[[1]]]
    refusal(lambda: planning._images_of(replace(both, bands=bands[:1] * 2)))


def test_the_first_composite_shows_sharpened_bands_if_natural_colour_only_passes_through():
    def shown(*centres):
        return next(iter(composites([Band(wavelength=one) for one in centres], [3, 4]).values()))

    assert shown(470, 550, 640, 1000, 1200) == [4, 4, 3]
    assert shown(470, 550, 900, 640, 800) == [3, 1, 0]


@pytest.mark.parametrize("empty", [0, 1])
def test_an_input_or_a_guide_of_nothing_but_classes_is_refused_by_name(empty):
    noise = np.random.default_rng(0).normal(size=(32, 32))
    layers = [raster_of(noise[::2, ::2], grid(2), name="a"), raster_of(noise, grid(1), name="b")]
    layers[empty] = replace(layers[empty], bands=[Band(role=Role.QUALITY)])
    groups = grouping.grouped(layers[:1], layers[1:], layers[1], Progress())
    opened, request = planning.Opened(layers[:1], layers[1:], groups), Request("any", "a", "b")
    refusal(lambda: planning.plan(request, Progress(), opened), layers[empty].label)


def test_the_logged_snr_is_the_signal_over_the_sensors_noise():
    scene, log = scene_of(Sample.of([CHIP])), Log()
    findings.checked(guard.PLAIN, scene, log.progress)
    levels = np.sqrt(np.square(CHIP.coarse.pixels()).mean(axis=1))
    decibels = 20 * np.log10(np.mean(levels / scene.sensor.noise))
    assert log.find(f"SNR: {decibels:.0f} dB")
