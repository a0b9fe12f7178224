"""The product's claims, on real imagery."""

import csv
import json

import numpy as np
import pytest
from support import Log, ergas, grid, read, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.workflows import CnbtdSettings, FusionOptions
from benchmarks import cubes, scenes

FOUR_BANDS = ("ikonos_sichuan_town", "quickbird_dgif_park", "spot6_vegetation")


def peers(data, scene):
    rows = csv.DictReader((data / "expected/peers_pan.csv").read_text().splitlines())
    return {
        row["method"]: (float(row["ERGAS"]), float(row["SAM"]))
        for row in rows
        if row["scene"] == scene
    }


@pytest.fixture(scope="module")
def results(data, tmp_path_factory):
    """(ERGAS, SAM) by scene and method."""
    out = tmp_path_factory.mktemp("real") / "out.tif"
    return {
        folder.name: {
            method: scenes.score(
                method, folder / "pan.tif", folder / "ms.tif", folder / "reference.tif", out, 4
            )
            for method in ("dccnp", "fast", "linear")
        }
        for folder in (data / "pan/test_reduced").iterdir()
    }


def test_dccnp_beats_every_peer(data, results):
    shares = {}
    for scene, ours in results.items():
        best_ergas, best_sam = np.min(list(peers(data, scene).values()), axis=0)
        assert (
            ours["dccnp"]["ERGAS"] < min(best_ergas, ours["linear"]["ERGAS"])
            and ours["dccnp"]["SAM"] < best_sam
        )
        shares[scene] = ours["dccnp"]["ERGAS"] / best_ergas
    assert np.mean([shares[scene] for scene in FOUR_BANDS]) <= 0.80
    gains = [ours["dccnp"]["ERGAS"] / ours["linear"]["ERGAS"] for ours in results.values()]
    assert np.mean(gains) < 0.97  # the start alone beats the peers too


def test_a_pan_that_lies_off_its_reference_can_be_moved_onto_it(data, tmp_path):
    folder = data / "pan/test_reduced/worldview3_cdif"
    options = FusionOptions(align_to="coarse")
    fused = workflows.dccnp(
        folder / "pan.tif", folder / "ms.tif", tmp_path / "o.tif", options=options
    )
    best = min(found for found, _ in peers(data, folder.name).values())
    assert workflows.quality(folder / "reference.tif", fused, 4).overall["ERGAS"] <= 0.90 * best


def test_fast_is_within_four_percent_on_clean_pairs_too(results):
    fast, dccnp = (
        np.mean([ours[model]["ERGAS"] for ours in results.values()]) for model in ("fast", "dccnp")
    )
    assert fast <= 1.04 * dccnp


def test_linear_is_as_good_as_the_toolboxs_mtf_glp_hpm(data, results):
    for scene, ours in results.items():
        assert ours["linear"]["ERGAS"] <= 1.02 * peers(data, scene)["toolbox_MTF_GLP_HPM"][0]


def test_other_band_sets_beat_the_classical_method(data, tmp_path):
    for name, *case in scenes.other_sensors(data, tmp_path):
        network, classical = (
            scenes.score(m, *case[:3], tmp_path / "o.tif", case[3])["ERGAS"]
            for m in ("dccnp", "linear")
        )
        assert network < classical, name


def test_indices_match_the_toolbox(data):
    names = {"UIQI": "Q", "Q2N": "Q2n", **{name: name for name in ("SAM", "ERGAS", "PSNR", "SSIM")}}
    for scene, expected in json.loads((data / "expected/indices.json").read_text())[
        "values"
    ].items():
        folder, sensor = data / "pan/test_reduced" / scene, scene.split("_")[0]
        found = workflows.quality(folder / "reference.tif", folder / "brovey.tif", 4).overall
        assert {theirs: found[ours] for ours, theirs in names.items()} == pytest.approx(
            expected["full_reference"], abs=1e-4
        )
        for preset, suffix in ((sensor, ""), ("auto", "_gain_0p3")):
            found = workflows.qnr(
                folder / "brovey.tif", folder / "ms.tif", folder / "pan.tif", sensor=preset
            )
            for name in ("D_lambda", "D_s", "QNR"):
                assert found[name.upper()] == pytest.approx(
                    expected["no_reference"][name], abs=1e-4
                )
            for name in ("D_lambda_Khan", "HQNR"):
                assert found[name.upper()] == pytest.approx(
                    expected["no_reference"][name + suffix], abs=0.02
                )


@pytest.mark.parametrize(
    ("scene", "shift"), list(zip(FOUR_BANDS, [(4.35, -0.99), (-3.1, -2.78), (0, 0)]))
)
def test_native_pairs_are_registered(data, tmp_path, scene, shift):
    folder, log = data / "pan/test_full" / scene, Log()
    workflows.pansharpen(
        folder / "pan.tif", folder / "ms.tif", tmp_path / "o.tif", progress=log.progress
    )
    assert log.shift() == pytest.approx(shift, abs=0.2)


@pytest.mark.parametrize("scene", FOUR_BANDS)
@pytest.mark.parametrize("tool", [workflows.dccnp, workflows.pansharpen])
def test_a_collar_or_a_shift_costs_under_three_percent(data, tmp_path, scene, tool):
    pan, ms, truth = (
        read(data / "pan/test_reduced" / scene / f"{name}.tif")
        for name in ("pan", "ms", "reference")
    )

    def run(pan, ms, ms_grid=None):
        return read(
            tool(
                write(tmp_path / "p.tif", pan, grid(1)),
                write(tmp_path / "m.tif", ms, ms_grid or grid(4)),
                tmp_path / "o.tif",
            )
        )

    clean, gap = run(pan, ms), np.add(*np.indices(ms.shape[1:])) < 20
    collared = run(pan * ~np.kron(gap, np.ones((4, 4), bool)), ms * ~gap)
    moved = np.pad(
        run(pan, ms, grid(4, 5.3, 6.8)), ((0, 0), (7, 0), (5, 0)), constant_values=np.nan
    )
    for fused in (collared, moved):
        assert ergas(truth, fused) < 1.03 * ergas(truth, np.where(np.isnan(fused), np.nan, clean))


@pytest.mark.parametrize("tool", [workflows.dccnp, workflows.pansharpen])
def test_delivered_files_keep_their_band_means(data, tmp_path, tool):
    delivered = scenes.delivered(data)
    assert len(delivered) == len(list((data / "pan/delivered").iterdir()))
    for name, (pan, ms) in delivered.items():
        fused, source = (
            read(tool(pan, ms, tmp_path / "o.tif")),
            np.concatenate([read(path) for path in ms]),
        )
        source[:, ~source.any(axis=0)] = np.nan
        assert np.nanmin(fused) >= 0, name
        if name == "spacenet6_rotterdam":
            # Correcting its shift moves bright land into a frame of dark water, and so its means.
            fused = read(tool(pan, ms, tmp_path / "o.tif", options=FusionOptions(coregister=False)))
            source = np.kron(source, np.ones((2, 2))) + 0 * fused
        assert np.nanmean(fused, axis=(1, 2)) == pytest.approx(
            np.nanmean(source, axis=(1, 2)), rel=0.005
        ), name


@pytest.mark.parametrize(
    ("scene", "psnr", "sam"),
    [
        ("indian_pines", 34.91, 1.87),
        ("pavia_university_crop", 40.42, 3.07),
        ("jasper_ridge", 40.02, 3.21),
    ],
)
def test_cnbtd_beats_hysure(data, tmp_path, scene, psnr, sam):
    folder = data / "hsi/simulated" / scene
    workflows.cnbtd(folder / "hsi.tif", folder / "msi.tif", tmp_path / "o.tif")
    found = workflows.quality(folder / "reference.tif", tmp_path / "o.tif", 4).overall
    assert found["PSNR"] >= psnr + 0.8 and found["SAM"] <= sam


@pytest.mark.parametrize(
    ("scene", "scott"), [("jasper_ridge", 38.23), ("pavia_university_crop", 39.11)]
)
def test_the_plain_decomposition_beats_the_tensor_peers(data, tmp_path, scene, scott):
    folder, out = data / "hsi/simulated" / scene, tmp_path / "o.tif"
    workflows.cnbtd(
        folder / "hsi.tif", folder / "msi.tif", out, settings=CnbtdSettings(refine=False)
    )
    assert workflows.quality(folder / "reference.tif", out, 4).overall["PSNR"] >= scott


def test_jasper_ridges_materials_are_found(data, tmp_path):
    angle, error = cubes.unmixing_errors(tmp_path)
    assert angle <= 5 and error <= 0.085


def test_a_real_pair_is_not_crushed(data, tmp_path, assert_under):
    hsi, msi = scenes.hyperspectral_pairs(data)["neon_osbs_1"]
    workflows.cnbtd(hsi, msi, tmp_path / "o.tif")
    darkest = np.quantile(read(hsi), 0.001, axis=(1, 2), keepdims=True)
    assert_under((read(tmp_path / "o.tif") < darkest / 2).any(axis=0).mean(), 0.01)


def test_with_a_pan_cnbtd_is_no_worse_than_pansharpening(data, tmp_path):
    case = cubes.simulate(cubes.scored_cubes()["jasper_ridge"], cubes.PAN, 6)
    ours, theirs = (case.psnr(case.through_files(tmp_path, m)) for m in ("cnbtd", "linear"))
    assert ours >= theirs


def test_the_plain_decomposition_reaches_the_papers_psnr(data, tmp_path):
    folder = data / "hsi/simulated/indian_pines"
    workflows.cnbtd(
        folder / "hsi.tif",
        folder / "msi.tif",
        tmp_path / "o.tif",
        settings=CnbtdSettings(10, 20, refine=False),
    )
    assert (
        workflows.quality(folder / "reference.tif", tmp_path / "o.tif", 4).overall["PSNR"] >= 32.42
    )


@pytest.mark.parametrize(
    "name", ["berlin_simenmap_hymap", "neon_harv", "neon_osbs_1", "paris_hyperion_ali_pan"]
)
def test_real_hyperspectral_pairs_reduce_to_their_hsi(data, tmp_path, name):
    ours, cubic = scenes.consistency(*scenes.hyperspectral_pairs(data)[name], tmp_path / "o.tif")
    assert ours["RMSE"] <= cubic["RMSE"] and ours["PSNR"] >= cubic["PSNR"]


def test_at_ratio_one_the_hsi_changes_by_less_than_its_noise(data, tmp_path):
    """Cubic upsampling is no yardstick here, since it returns the HSI itself."""
    hsi, msi = scenes.hyperspectral_pairs(data)["paris_hyperion_ali_ms"]
    workflows.cnbtd(hsi, msi, tmp_path / "o.tif", options=FusionOptions(align_to="coarse"))
    cube = read(hsi)
    # A band's noise is what a regression on all the others leaves of it.
    noise = 1 / np.linalg.inv(np.cov(cube.reshape(len(cube), -1))).diagonal()
    assert np.square(read(tmp_path / "o.tif") - cube).mean() < noise.mean()


def test_a_makers_response_table_with_a_pan_column(data, tmp_path):
    folder, log = data / "hsi/simulated/pavia_university_crop", Log()
    workflows.cnbtd(
        folder / "hsi.tif",
        folder / "msi.tif",
        tmp_path / "o.tif",
        response_file=data / "response/quickbird.csv",
        progress=log.progress,
    )
    assert (
        log.find("quickbird.csv")
        and workflows.quality(folder / "reference.tif", tmp_path / "o.tif", 4).overall["PSNR"] > 41
    )
