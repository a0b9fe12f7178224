"""What the reports and verdicts say and draw, by value."""

from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from support import ground, reduce

from bandfusion.algorithms.core.grid import Geometry
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Chip
from bandfusion.algorithms.files.bands import Band
from bandfusion.algorithms.methods.cnbtd.settings import CnbtdSettings
from bandfusion.algorithms.quality import verdict
from bandfusion.algorithms.quality.artefacts import Artefacts
from bandfusion.algorithms.quality.no_reference import pan_scale_for
from bandfusion.algorithms.report import decomposition, scores, training
from bandfusion.algorithms.report.comparison import Pictures, _add_native_crops, comparison_page
from bandfusion.algorithms.report.display import Stretch, colour_bands
from bandfusion.algorithms.report.page import Page


@pytest.fixture
def drawn(monkeypatch):
    """The axes of each figure by its description. They are not rendered, which is slow."""
    from matplotlib.figure import Figure

    figures = {}

    @contextmanager
    def figure(_page, description, height, rows=1, columns=1):
        sheet = Figure(figsize=(10.5, height), dpi=100)
        figures[description] = list(sheet.subplots(rows, columns, squeeze=False).ravel())
        yield figures[description]

    monkeypatch.setattr(Page, "figure", figure)
    return figures


def text_of(page, folder):
    page.save(folder / "page.html")
    return (folder / "page.html").read_text(encoding="utf-8")


def fit_of(*percents):
    level = np.full((len(percents), 1), 100.0)
    return decomposition.Reproduction(
        level, level + np.c_[list(percents)], np.arange(len(level)) + 1, {}
    )


POSITIONS = np.array([410.0, 400, 420, 460, 470, 495])
FINDINGS = decomposition.Findings(
    {}, 0.04, POSITIONS, True, True, fit_of(*[9] * 6), fit_of(9), ["a"], np.ones((6, 1)), None
)


def test_a_cubes_verdict_doubts_much_disagreement_and_poor_bands():
    assert decomposition._verdict(FINDINGS).startswith("The images agree")
    assert "disagree on 6%" in decomposition._verdict(replace(FINDINGS, disagreeing=0.06))
    poor = replace(FINDINGS, msi=fit_of(9, 11, 9))
    assert "misses bands 2 of the sharp image" in decomposition._verdict(poor)


def test_a_spectrum_is_drawn_by_wavelength_and_broken_at_dropped_bands():
    positions, values = FINDINGS.curve(np.arange(6.0))
    np.testing.assert_equal(positions, [400, 410, 420, np.nan, 460, 470, 495])
    np.testing.assert_equal(values, [1, 0, 2, np.nan, 3, 4, 5])


def test_wide_ranges_that_no_sharp_band_sees_are_listed():
    response = np.array([[0, 0, 0, 0.04, 1, 0.06, 0, 0, 0, 0, 0], [0] * 9 + [0.01, 0]])
    ranges = decomposition.uncovered(response[:, ::-1], np.arange(500.0, 399, -10))
    assert ranges == [(400, 430)]
    assert decomposition._coverage(FINDINGS, ranges).startswith("400 to 430 nm")
    assert decomposition._coverage(FINDINGS, []).startswith("none")
    unknown = replace(FINDINGS, response_is_known=False)
    assert decomposition._coverage(unknown, ranges).startswith("unknown")


def test_endmembers_and_their_maps_are_numbered_alike(drawn, tmp_path):
    maps = np.arange(5.0)[:, None, None] * np.ones((2, 2))
    page = Page("")
    findings = replace(FINDINGS, names=list("abcde"), endmembers=np.ones((6, 5)), maps=maps)
    decomposition._add_endmembers(page, findings, refined=True)
    assert [line.get_label() for line in drawn["Endmembers"][0].lines] == list("12345")
    shown = [(axis.get_title(), *axis.images[0].get_clim()) for axis in drawn["Abundances"][:5]]
    assert shown == [("1", 0, 1), ("2", 0, 1), ("3", 0, 2), ("4", 0, 3), ("5", 0, 4)]
    assert len(drawn["Abundances"]) == 8 and not any(one.axison for one in drawn["Abundances"])
    assert "1: a, 2: b" in text_of(page, tmp_path)


def test_the_pictures_show_each_results_errors_and_two_pixels_spectra(drawn):
    truth = np.arange(100.0).reshape(10, 10) + np.reshape([100, 0], (2, 1, 1))
    result = Image.of(truth + np.reshape([1, 7], (2, 1, 1)))
    bands = [Band(wavelength=800), Band(wavelength=500)]
    scores.add_pictures(Page(""), Image.of(truth), {"ours": result}, bands)
    assert [axis.get_title() for axis in drawn["Crops"]] == ["reference", "ours"]
    ((errors,),) = (axis.images for axis in drawn["Error maps"])
    assert errors.get_clim() == (0, 5) and (errors.get_array() == 5).all()
    dark, bright, rmse = (
        [line.get_xydata().tolist() for line in a.lines] for a in drawn["Spectra"]
    )
    assert dark == [[[500, 25], [800, 125]], [[500, 32], [800, 126]]]
    assert bright[0] == [[500, 90], [800, 190]] and rmse == [[[500, 7], [800, 1]]]
    assert drawn["Spectra"][2].get_xlabel() == "Wavelength (nm)"


def test_the_training_loss_is_drawn_as_means_at_the_last_step_of_each(drawn):
    training.training_page("", list(range(120)), {0: 3.0, 100: 2.0}, 100)
    loss, held_out = drawn["Loss and held-out ERGAS"]
    assert loss.lines[0].get_xydata()[[0, -1]].tolist() == [[2, 0.5], [120, 118.5]]
    curve, kept = held_out.lines
    assert curve.get_xydata().tolist() == [[0, 3], [100, 2]] and kept.get_xdata()[0] == 100
    assert loss.get_xlabel() == held_out.get_xlabel() == "Step"


def test_a_page_has_its_warnings_under_the_title_and_numbers_to_four_digits(tmp_path):
    page = Page("T", {"a": "<b>"})
    page.table([["x", "y"], [12, 1234.4], [3, 0.5]])
    page.warnings(["w"])
    lines = text_of(page, tmp_path).partition("<body>\n")[2].splitlines()
    assert lines[:2] == ["<h1>T</h1>", '<p class="warning">Warning: w</p>']
    assert "&lt;b&gt;" in lines[2]
    assert '<td>12</td><td class="number">1234</td>' in lines[3] and ">0.5000<" in lines[3]


@pytest.mark.parametrize(
    ("count", "shown"),
    [(1, [0] * 3), (2, [0, 1, 1]), (3, [0, 1, 2]), (16, [2, 1, 0]), (7, [3, 2, 1]), (8, [4, 2, 1])],
)
def test_bands_without_metadata_are_shown_in_the_usual_order(count, shown):
    assert colour_bands([Band()] * count) == shown


def test_natural_colour_is_picked_by_wavelength_or_in_a_usual_cubes_visible_range():
    assert colour_bands([Band(wavelength=w) for w in (842, 490, 665, 560, 1610)]) == [2, 3, 1]
    assert colour_bands([Band()] * 100) == [20, 12, 4]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda truth, _: 1.02 * truth, "has the PAN's detail and the MS's colours"),
        (lambda truth, _: 1.04 * truth, "The result departs from the MS's colours by 4%."),
        (lambda _, enlarged: enlarged, "lacks much of the PAN's detail"),
        (lambda truth, _: truth * (np.arange(96) != 48), "1.6% of its pixels crushed"),
    ],
)
def test_a_verdict_names_the_fault_that_a_result_has(change, words):
    truth = ground(96, 1)
    chip = Chip(Image.of(truth), Image.of(reduce(truth)), Geometry((4, 4)))
    fused = Image.of(change(truth, chip.resampler.cubic(chip.coarse.data)))
    assert words in verdict.verdict([verdict.Piece(chip, fused)])


def test_either_artefact_alone_is_visible():
    found = [Artefacts(*both).are_visible for both in ((1.05, 0.004), (1.15, 0), (1, 0.006))]
    assert found == [False, True, True]


def test_a_pan_is_scaled_only_as_far_as_its_units_seem_to_differ():
    assert [pan_scale_for(level, 100) for level in (80, 125, 250, 10)] == [1, 1, 2.5, 0.1]
    assert pan_scale_for(2.6**0.5, 1) == pytest.approx(2.6**0.25)


def test_a_comparison_has_a_table_for_each_kind_of_figure_and_a_crop_of_each_result(
    drawn, tmp_path
):
    image = Image.of(ground(48, 3))
    results = {"ours": image, "cubic": Image.of(image.data + 50)}
    rows = [["rank", "method", "ERGAS", "ERGAS clean", "texture", "crushed", "seconds"]]
    rows += [[1, "ours", 11, 12, 13, 14, 15], [2, "cubic", 21, 22, 23, 24, 25]]
    page = comparison_page({}, rows, Pictures([Band()] * 3, image, results, image, results))
    text = text_of(page, tmp_path)
    assert "this scene is ours" in text and text.count("<h2>") == 8
    for cells in ([1, "ours", 11], ["cubic", 22], ["ours", 13, 14, 15]):
        assert f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>" in text
    assert scores.MEANINGS["ERGAS"][1][:20] in text
    crops = drawn["Crops at native resolution"]
    assert [axis.get_title() for axis in crops] == ["sharp layer", "ours", "cubic"]
    ours, cubic = (axis.images[0].get_array()[..., :3].mean() for axis in crops[1:])
    assert cubic > ours + 5  # they share one stretch


def test_a_cubes_misfits_are_drawn_with_the_unseen_wavelengths_shaded(drawn):
    decomposition._add_misfits(Page(""), replace(FINDINGS, msi=fit_of(2, 3)), [(400, 430)])
    cube, sharp = drawn["Each band's misfit"]
    assert np.nanmean(cube.lines[0].get_ydata()) == pytest.approx(9) and len(cube.patches) == 1
    assert [bar.get_height() for bar in sharp.patches] == pytest.approx([2, 3])
    assert (cube.get_xlabel(), sharp.get_xlabel()) == ("Wavelength (nm)", "Band")
    assert cube.get_ylim()[0] == 0


def test_a_report_without_a_reference_shows_its_inputs_its_result_and_its_indices(drawn, tmp_path):
    truth = ground(48, 1)
    chip = Chip(Image.of(truth), Image.of(reduce(truth)), Geometry((4, 4)))
    pieces = [verdict.Piece(chip, chip.fine)]
    page = scores.qnr_page({}, ["Mind"], {"QNR": 0.5}, "Fine.", pieces, [Band()])
    assert [axis.get_title() for axis in next(iter(drawn.values()))] == ["MS", "Result", "PAN"]
    text = text_of(page, tmp_path)
    assert all(part in text for part in ("Mind", "<p>Fine.", "<h2>Indices", ">0.5000<"))


def draw_native(image, count):
    results = dict.fromkeys(["cubic", *"abcdefg"][: count - 1], image)
    _add_native_crops(Page(""), Pictures([Band()] * 3, image, {}, image, results))


def draw_reduced(image, count):
    results = dict.fromkeys("abcdefg"[: count - 1], image)
    scores.add_pictures(Page(""), image, results, [Band()] * 3)


def draw_held_out(image, count):
    training.add_crops(Page(""), dict.fromkeys("abcdefg"[:count], image), [Band()] * 3)


@pytest.mark.parametrize(
    ("draw", "count"), [(draw_native, 4), (draw_reduced, 4), (draw_held_out, 3)]
)
def test_crops_are_magnified_about_three_times_in_cells_that_they_fill(drawn, draw, count):
    draw(Image.of(np.indices((3, 336, 336))[1]), count)
    axes = next(iter(drawn.values()))
    assert sum(len(axis.images) for axis in axes) == count > len(axes) - 3
    lines, columns = axes[0].get_gridspec().get_geometry()
    width, height = axes[0].figure.bbox.size / (columns, lines)
    assert width / axes[0].images[0].get_array().shape[1] == pytest.approx(3, abs=0.3)
    assert height == pytest.approx(width, rel=0.15)


@pytest.mark.parametrize("draw", [draw_native, draw_reduced])
def test_the_crop_that_is_shown_has_contrast_and_no_gap(drawn, draw):
    data = np.ones((3, 112, 448), "f")
    data[:, ::2, 224:] = 2
    data[:, :, 336:] = np.nan
    draw(Image.of(data), 2)
    picture = next(iter(drawn.values()))[1].images[0].get_array()
    assert np.ptp(picture[..., 0]) == 255 and (picture[..., 3] == 255).all()


def test_a_stretch_clips_a_hundredth_at_each_end_and_shows_a_flat_band_black():
    ramp = np.arange(101.0)[None]
    image = Image.of(np.array([ramp, 0 * ramp, 300 - 2 * ramp]))
    stretch = Stretch.of(image, [2, 0, 1])
    assert np.c_[stretch.low, stretch.high][:2].tolist() == [[102, 298], [1, 99]]
    expected = np.array([[255, 0, 0, 255], [127.5, 127.5, 0, 255], [0, 255, 0, 255]])
    assert stretch.rgba(image)[0, ::50] == pytest.approx(expected, abs=0.5)


def test_iterations_and_bands_are_marked_by_whole_numbers(drawn):
    run = SimpleNamespace(start=9.0, objective=[5.0, 4.0], outcome="2 iterations")
    decomposition._add_solver(Page(""), SimpleNamespace(settings=CnbtdSettings(), convergence=run))
    decomposition._add_misfits(Page(""), replace(FINDINGS, msi=fit_of(2, 3)), [])
    (objective,), (_, sharp) = drawn.values()
    assert objective.lines[0].get_xydata().tolist() == [[0, 9], [1, 5], [2, 4]]
    assert (objective.get_xlabel(), objective.get_ylabel()) == ("Iteration", "Objective")
    assert all(tick % 1 == 0 for axis in (objective, sharp) for tick in axis.get_xticks())


def test_a_cubes_tables_list_each_bands_fit_and_its_summary_names_the_worst(tmp_path):
    page, findings = Page(""), replace(FINDINGS, hsi=fit_of(1, 2, 9, 3, 4, 5))
    response = SimpleNamespace(gain=np.r_[2], offset=np.r_[3], correlation=np.r_[1])
    decomposition._add_bands(page, response, findings)
    text = text_of(page, tmp_path)
    assert "<td>1</td><td>2</td><td>3</td><td>1</td>" in text
    assert '<td>3</td><td>420</td><td class="number">9.000<' in text
    assert findings.hsi.summary == "3.5% in the median band, and at most 9.0%, in band 3"
