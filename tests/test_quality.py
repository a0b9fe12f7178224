"""The indices, degradation and the comparison."""

import csv
import html
import re
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
from osgeo import gdal
from scipy import ndimage
from support import (
    CubeScene,
    Log,
    PanScene,
    ergas,
    grid,
    ground,
    psnr,
    read,
    reduce,
    refusal,
    write,
)

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.files.reader import open_raster
from bandfusion.algorithms.quality.no_reference import pan_scale_for
from bandfusion.algorithms.quality.reference import score
from bandfusion.algorithms.workflows import Progress, Tiling, comparing


def scores(reference, fused, tiling=None):
    return score(Image.of(reference), Image.of(fused), 4, Progress(), tiling=tiling).overall


def noisy(image):
    return image + np.random.default_rng(0).normal(0, 20, image.shape).astype("f")


def test_indices_agree_with_their_plain_definitions():
    x = ground(70).astype(float)
    y = noisy(x).astype("f").astype(float)
    edges = [
        ndimage.convolve(image, 9 * np.pad([[[1]]], ((0, 0), (1, 1), (1, 1))) - 1.0)[:, 1:-1, 1:-1]
        for image in (x, y)
    ]
    a, b = (
        np.lib.stride_tricks.sliding_window_view(image, (32, 32), (1, 2)).reshape(-1, 1024)
        for image in (x, y)
    )
    covariance = (a * b).mean(axis=1) - a.mean(axis=1) * b.mean(axis=1)
    expected = {
        "PSNR": psnr(x, y),
        "ERGAS": ergas(x, y),
        "RMSE": np.sqrt(np.mean((x - y) ** 2)),
        "CC": np.mean([np.corrcoef(p.ravel(), q.ravel())[0, 1] for p, q in zip(x, y)]),
        "SCC": np.mean([np.corrcoef(p.ravel(), q.ravel())[0, 1] for p, q in zip(*edges)]),
        "SAM": np.degrees(
            np.arccos((x * y).sum(axis=0) / np.linalg.norm(x, axis=0) / np.linalg.norm(y, axis=0))
        ).mean(),
        "UIQI": np.mean(
            4
            * covariance
            * a.mean(1)
            * b.mean(1)
            / (a.var(1) + b.var(1))
            / (a.mean(1) ** 2 + b.mean(1) ** 2)
        ),
    }
    found = scores(x, y)
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-8)


def test_ssim_agrees_with_its_plain_definition():
    x = ground(40).astype(float)
    y = noisy(x).astype("f").astype(float)

    def mean(image):
        return ndimage.gaussian_filter(image, (0, 1.5, 1.5), truncate=5 / 1.5)[:, 5:-5, 5:-5]

    a, b, (c1, c2) = mean(x), mean(y), (np.array([0.01, 0.03]) * x.max()) ** 2
    brightness = (2 * a * b + c1) / (a * a + b * b + c1)
    pattern = (2 * (mean(x * y) - a * b) + c2) / (mean(x * x + y * y) - a * a - b * b + c2)
    assert scores(x, y)["SSIM"] == pytest.approx(np.mean(brightness * pattern), rel=1e-8)


def test_independent_noise_scores_near_zero():
    found = scores(*np.random.default_rng(0).normal(1000, 50, (2, 4, 128, 128)))
    assert max(abs(found[name]) for name in ("CC", "UIQI", "SCC")) < 0.02


def test_units_change_nothing_but_rmse():
    x = ground(100)
    x[:, :40, :40] = 300
    plain, small = scores(x, noisy(x)), scores(x / 10_000, noisy(x) / 10_000)
    assert small == pytest.approx({**plain, "RMSE": plain["RMSE"] / 10_000}, rel=1e-5)


@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 33, 47), (4, 20, 70), (200, 40, 40)])
@pytest.mark.parametrize("kind", ["ground", "flat", "zeros", "zero band", "stripes"])
def test_awkward_images_have_defined_scores(shape, kind):
    x = ground(70, shape[0])[:, : shape[1], : shape[2]]
    part, value = {
        "flat": (np.s_[:], 5.3),
        "zeros": (np.s_[:], 0),
        "zero band": (0, 0),
        "stripes": (np.s_[:, ::2], np.nan),
    }.get(kind, (np.s_[:0], 0))
    x[part] = value
    perfect = {
        "PSNR": 200,
        "RMSE": 0,
        "ERGAS": 0,
        "SAM": 0,
        **dict.fromkeys(("SSIM", "CC", "UIQI", "Q2N", "SCC"), 1),
    }
    assert scores(x, x) == pytest.approx(perfect, abs=1e-5)
    for found in (scores(x, noisy(x)), scores(noisy(x), x)):
        assert np.isfinite(list(found.values())).all() and found["Q2N"] < 1


def test_a_collar_moves_only_the_blocks_of_q2n():
    x = ground(100)
    plain = scores(x, noisy(x))
    collared = scores(
        *(
            np.pad(image, ((0, 0), (13, 40), (7, 9)), constant_values=np.nan)
            for image in (x, noisy(x))
        )
    )
    assert collared.pop("Q2N") == pytest.approx(plain.pop("Q2N"), abs=0.005)
    assert collared == pytest.approx(plain, rel=1e-7)


def test_tiled_equals_whole(pair):
    x = ground(197)[:, :, :131]
    x[:, 60:70, 50:90] = np.nan
    assert scores(x, noisy(x), Tiling(64, 2)) == pytest.approx(
        scores(x, noisy(x), Tiling(512, 1)), rel=1e-9
    )
    fused = write(pair.out, noisy(pair.truth), grid(1))
    whole, tiled = (
        workflows.qnr(fused, pair.ms, pair.pan, tiling=tiling)
        for tiling in (Tiling(512, 1), Tiling(64, 2))
    )
    assert tiled == pytest.approx(whole, abs=1e-5)


@pytest.mark.parametrize("shape", [(257, 290), (290, 258)])
def test_pieces_and_slivers_of_a_tile_change_nothing(shape):
    x = ground(290)[:2, : shape[0], : shape[1]]
    assert scores(x, noisy(x), Tiling(256, 1)) == pytest.approx(
        scores(x, noisy(x), Tiling(512, 1)), rel=1e-9
    )
    assert scores(x, noisy(x), Tiling(256, 1)) == pytest.approx(
        scores(x, noisy(x), Tiling(160, 1)), rel=1e-9
    )


def test_ground_that_the_result_lacks_sets_no_peak():
    x = ground(128)
    y = noisy(x)
    y[:, 64:, 64:] = np.nan
    bright = x.copy()
    bright[:, 100, 100] = 1e6
    assert scores(bright, y, Tiling(64, 1)) == pytest.approx(scores(x, y), rel=1e-7)


def test_qnr_prefers_the_truth_in_any_units(pair):
    good, bad = (
        workflows.qnr(write(pair.out, image, grid(1)), pair.ms, pair.pan)
        for image in (pair.truth, pair.truth[::-1])
    )
    assert good["HQNR"] > 0.9 > bad["HQNR"]
    small = write(pair.out, pair.truth / 10_000, grid(1)), pair.other_ms(pair.ms_values / 10_000)
    assert workflows.qnr(*small, pair.other_pan(pair.pan_values / 10_000)) == pytest.approx(
        good, abs=1e-5
    )
    assert workflows.qnr(*small, pair.pan) == pytest.approx(good, abs=0.002)


def test_hqnr_is_made_of_d_s_and_of_khans_index_under_the_sensors_blur(tmp_path):
    scene = PanScene(tmp_path, 96)
    sigmas = np.sqrt(-2 * np.log([0.34, 0.32, 0.30, 0.22])) / np.pi  # QuickBird's gains
    bands = [reduce(band[None], sigma=sigma)[0] for band, sigma in zip(scene.truth, sigmas)]
    layers = write(scene.out, scene.truth, grid(1)), scene.other_ms(np.array(bands)), scene.pan
    own, typical = (workflows.qnr(*layers, sensor=name) for name in ("quickbird", "auto"))
    assert own["HQNR"] == pytest.approx((1 - own["D_LAMBDA_KHAN"]) * (1 - own["D_S"]), abs=1e-12)
    assert own["D_S"] == typical["D_S"] and own["D_LAMBDA_KHAN"] < typical["D_LAMBDA_KHAN"]


def test_qnr_of_a_strip_narrower_than_a_block(pair):
    strip = write(pair.out, pair.truth[:, :22], grid(1))
    assert workflows.qnr(strip, pair.ms, pair.pan)["HQNR"] > 0.9


def test_qnr_of_flat_images_and_of_a_part_with_gaps(pair):
    part = pair.truth[:, 20:170, 31:]
    part[:, :50, :50] = np.nan
    assert workflows.qnr(write(pair.out, part, grid(1, 31, 20)), pair.ms, pair.pan)["HQNR"] > 0.9
    flat = (
        write(pair.out, np.full((4, 192, 192), 7.3, "f"), grid(1)),
        pair.other_ms(np.full((4, 48, 48), 7.3, "f")),
    )
    assert workflows.qnr(*flat, pair.other_pan(np.full((192, 192), 9.0)))["QNR"] == pytest.approx(
        1, abs=1e-3
    )


def test_scale_tags_empty_bands_and_the_error_map(pair):
    fused, table = noisy(pair.truth), pair.folder / "t.csv"
    expected = scores(pair.truth[1:], fused[1:])
    fused[0] = np.nan
    reference = write(
        pair.folder / "r.tif", pair.truth * 4 - 8, grid(1), Scale=[0.25] * 4, Offset=[2] * 4
    )
    found = workflows.quality(
        reference, write(pair.out, fused, grid(1)), 4, error_map=pair.folder / "e.tif", table=table
    )
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert [row["band"] for row in rows] == ["all", "2", "3", "4"]
    assert float(rows[3]["RMSE"]) == pytest.approx((fused - pair.truth)[3].std(), rel=1e-3)
    errors = read(pair.folder / "e.tif")
    assert found.overall == pytest.approx(expected, rel=1e-5) and len(found.per_band["PSNR"]) == 3
    assert (np.sqrt(np.mean(errors[0] ** 2)), errors[1].mean()) == pytest.approx(
        (expected["RMSE"], expected["SAM"]), rel=1e-5
    )


def test_differing_layers_are_told_apart(pair):
    reference = write(pair.folder / "r.tif", pair.truth, grid(1))

    def scoring(values, transform, **settings):
        return lambda: workflows.quality(
            reference, write(pair.out, values, transform, **settings), 4
        )

    refusal(scoring(pair.truth[:3], grid(1)), "has 3 bands", "has 4")
    refusal(scoring(pair.ms_values, grid(4)), "pixel size", "(4, -4) against (1, -1)", "48 x 48")
    refusal(scoring(pair.truth, grid(1, 0.5)), "0.5 columns")
    refusal(scoring(pair.truth, grid(1, 0, 9)), "9 rows")
    refusal(scoring(pair.truth, grid(1), crs=32634), "CRS", "34N")
    refusal(scoring(pair.truth[:, 1:], None), "192 x 191 pixels against 192 x 192")
    assert scoring(pair.truth[:, 10:50, 20:], grid(1, 20, 10))().overall["RMSE"] == 0


def test_users_text_stays_text(pair):
    names = ["<script>alert(1)</script>", "=1+1", "$\\bad$", "-2"]
    reference = write(pair.folder / "<img src=x>.tif", pair.truth, grid(1), Description=names)
    table, report = pair.folder / "t.csv", pair.folder / "r.html"
    workflows.quality(
        reference, write(pair.out, noisy(pair.truth), grid(1)), 4, table=table, report=report
    )
    assert [row[1] for row in csv.reader(table.read_text().splitlines())][2:] == [
        names[0],
        "'=1+1",
        names[2],
        "'-2",
    ]
    page = report.read_text()
    assert "<script" not in page and "<img src=x" not in page and "&lt;script&gt;" in page


@pytest.mark.parametrize("ratio", [2, 4, 2.5])
def test_degrade_matches_an_independent_reduction(pair, ratio):
    reduced = read(
        workflows.degrade(write(pair.folder / "t.tif", pair.truth, grid(1)), pair.out, ratio)
    )
    assert gdal.Open(str(pair.out)).GetGeoTransform() == grid(ratio)
    np.testing.assert_allclose(
        reduced[:, 3:-3, 3:-3], reduce(pair.truth, ratio)[:, 3:-3, 3:-3], atol=3
    )


def test_degrade_takes_each_bands_mtf_from_the_sensor(pair):
    wave = 100 + 10 * np.sin(np.pi * (np.arange(192) + 0.5) / 4) * np.ones((4, 192, 1))
    reduced = read(
        workflows.degrade(
            write(pair.folder / "t.tif", wave, grid(1)), pair.out, 4, sensor="quickbird"
        )
    )
    assert np.abs(reduced[:, 9, 9] - 100) / 10 == pytest.approx([0.34, 0.32, 0.30, 0.22], abs=0.003)


@pytest.mark.parametrize(
    ("settings", "sigma"), [({"sigma": 3, "gain": 0.5}, 3), ({"blur": "gaussian"}, 4 / 2.355)]
)
def test_degrade_takes_a_gaussian_in_input_pixels(pair, settings, sigma):
    reduced = read(workflows.degrade(pair.pan, pair.out, 4, **settings))
    expected = reduce(pair.pan_values[None], sigma=sigma / 4)
    np.testing.assert_allclose(reduced[:, 4:-4, 4:-4], expected[:, 4:-4, 4:-4], atol=1)


def test_a_mixed_band_has_the_centre_and_the_width_of_its_response(cube):
    np.savetxt(cube.folder / "r.csv", cube.response, delimiter=",")
    workflows.degrade(cube.hsi, cube.out, 1, response_file=cube.folder / "r.csv")
    bands = open_raster(cube.out, "output", Progress()).bands
    assert [band.wavelength for band in bands] == pytest.approx([470, 630, 790, 950])
    assert [band.fwhm for band in bands] == pytest.approx([8 * 20] * 4, rel=0.01)


def test_degrade_mixes_bands_and_adds_seeded_noise(cube):
    table, source = cube.folder / "r.csv", write(cube.folder / "t.tif", cube.truth, grid(1))
    np.savetxt(table, cube.response, delimiter=",")
    clean, first, again, other = (
        read(workflows.degrade(source, cube.out, 1, response_file=table, **noise))
        for noise in ({}, {"snr": 30}, {"snr": 30}, {"snr": 30, "seed": 1})
    )
    np.testing.assert_allclose(clean, np.tensordot(cube.response, cube.truth, 1), rtol=1e-5)
    assert 10 * np.log10(np.mean(clean**2) / np.var(first - clean)) == pytest.approx(30, abs=0.2)
    assert (first == again).all() and (first != other).any()


def test_degrade_onto_another_layers_grid_registers_to_it(pair):
    ms = reduce(pair.truth, shift=(3, -2))
    reduced = read(workflows.degrade(pair.pan, pair.out, 4, grid=pair.other_ms(ms), gain=0.3))
    assert np.abs(reduced[0] - ms.mean(axis=0))[3:-3, 3:-3].mean() < 1


def test_compare_ranks_pansharpening_methods(tmp_path):
    scene, table, report = PanScene(tmp_path), tmp_path / "t.csv", tmp_path / "r.html"
    comparison = workflows.compare(scene.ms, scene.pan, table=table, report=report)
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert [row["method"] for row in rows] == list(comparison.scores)
    assert {"dccnp", "fast", "gsa", "hypersharpening"} < set(comparison.scores)
    assert (
        rows[-1]["method"] == "cubic" and sorted(rows, key=lambda row: float(row["ERGAS"])) == rows
    )
    sources = re.findall(r'(?:src|href)="(.{10})', report.read_text())
    assert sources == ["data:image"] * 4


def test_compare_gives_the_seconds_for_a_megapixel(tmp_path, monkeypatch):
    scene = PanScene(tmp_path, 100)
    monkeypatch.setattr(comparing, "METHODS", {})
    monkeypatch.setattr(comparing, "time", SimpleNamespace(thread_time=count().__next__))
    assert workflows.compare(scene.ms, scene.pan).seconds == {"cubic": 100}


def test_compare_samples_a_large_hyperspectral_scene_with_gaps(tmp_path):
    scene, log = CubeScene(tmp_path, 640, 16, 2), Log()
    scene.hsi_values[:, :, :150] = np.nan
    comparison = workflows.compare(
        write(scene.hsi, scene.hsi_values[:, :150], grid(2)), scene.msi, progress=log.progress
    )
    *methods, last = comparison.scores
    assert {"cnbtd", "regression"} <= set(methods) and last == "cubic" and log.find("on 1 window")


def test_zeros_in_a_result_are_errors(pair):
    reference, half = write(pair.folder / "r.tif", pair.truth, grid(1)), pair.truth.copy()
    half[:, :, :96] = 0
    found = workflows.quality(reference, write(pair.out, half, grid(1)), 4)
    assert (found.pixels, found.unscored) == (192 * 192, 0)
    assert found.overall["ERGAS"] == pytest.approx(ergas(pair.truth.astype(float), half), rel=1e-5)
    assert found.overall["SAM"] == pytest.approx(45, abs=1e-4)
    assert workflows.qnr(pair.out, pair.ms, pair.pan)["HQNR"] < 0.5


@pytest.mark.parametrize("bands", [np.s_[:], np.s_[2]])
def test_unscored_ground_is_reported(pair, bands):
    reference, part = write(pair.folder / "r.tif", pair.truth, grid(1)), pair.truth.copy()
    part[bands, :, :48] = np.nan
    fused, report = write(pair.out, part, grid(1)), pair.folder / "r.html"
    for tool, layers in (
        (workflows.quality, (reference, fused, 4)),
        (workflows.qnr, (fused, pair.ms, pair.pan)),
    ):
        log = Log()
        tool(*layers, report=report, progress=log.progress)
        assert log.warned("25% of the ground") and "25% of the ground" in report.read_text()
    assert workflows.quality(reference, fused, 4).overall["RMSE"] == 0


def test_qnr_does_not_jump_with_the_pans_units(pair):
    fused = write(pair.out, noisy(pair.truth), grid(1))
    found = {
        factor: workflows.qnr(fused, pair.ms, pair.other_pan(pair.pan_values * factor))["HQNR"]
        for factor in (1, 4, 6, 0.01)
    }
    assert found == pytest.approx(dict.fromkeys(found, found[1]), abs=1e-4)
    levels = np.geomspace(0.1, 10, 1001)
    scaled = np.log([level * pan_scale_for(1, level) for level in levels])
    assert np.abs(np.diff(scaled)).max() < 0.01 and np.abs(scaled).max() < np.log(1.35)


def test_qnr_ends_with_a_verdict_and_a_picture(pair):
    def verdict(values):
        log, report = Log(), pair.folder / "r.html"
        fused = write(pair.out, values.astype("f"), grid(1))
        workflows.qnr(fused, pair.ms, pair.pan, report=report, progress=log.progress)
        assert html.escape(log[-1]) in report.read_text() and "data:image/png" in report.read_text()
        return log[-1]

    noise = np.random.default_rng(0).normal(0, 1, pair.truth.shape)
    assert "has the PAN's detail" in verdict(
        read(workflows.pansharpen(pair.pan, pair.ms, pair.out))
    )
    assert "lacks much" in verdict(ndimage.gaussian_filter(pair.truth, (0, 2, 2)))
    assert "colours by 9%" in verdict(pair.truth * 1.09)
    assert "texture" in verdict(pair.truth + 60 * noise)
    assert "crushed" in verdict(pair.truth * (noise[0] < 2))


def test_the_original_ms_as_a_reference_points_to_other_tools(pair):
    fused = write(pair.out, pair.truth, grid(1))
    refusal(lambda: workflows.quality(pair.ms, fused, 4), "4 times", "qnr", "compare")
