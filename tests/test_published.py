"""Other people's methods: what they compute, their limits, and their stored scores."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from support import CubeScene, Log, PanScene, ergas, grid, psnr, read, refusal, spectral_tags, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.grid import Geometry
from bandfusion.algorithms.core.image import Image, mix_bands
from bandfusion.algorithms.core.pair import Chip
from bandfusion.algorithms.core.resample import Resampler
from bandfusion.algorithms.core.tiling import Tiling
from bandfusion.algorithms.estimation.statistics import SceneStatistics
from bandfusion.algorithms.methods import published
from bandfusion.algorithms.methods.network import checkpoint as checkpoints
from bandfusion.algorithms.methods.network import forms
from bandfusion.algorithms.methods.network.direct import Normalisation
from bandfusion.algorithms.methods.published import BaselineSettings, tensors
from bandfusion.algorithms.methods.published.coupled import CoupledPair, vertex_components
from bandfusion.algorithms.methods.published.injection import Classical
from bandfusion.algorithms.workflows import FusionOptions, Progress
from benchmarks import baselines

BASELINES = [method.name for method in published.BASELINES]
NETWORKS = [method.name for method in published.NETWORKS]


def coupled(truth, response):
    resampler = Resampler(
        Geometry((2, 2)), truth.shape[1:], np.floor_divide(truth.shape[1:], 2).tolist()
    )
    return CoupledPair(resampler.down(truth), mix_bands(response, truth), response, resampler)


def test_mtf_glp_hpm_is_the_band_times_the_matched_pan_over_its_low_pass(pair):
    chip = Chip(Image.of(pair.pan_values), Image.of(pair.ms_values), Geometry((4, 4)))
    fused = Classical("mtf_glp_hpm", SceneStatistics.of([chip]))(chip, chip.whole, Progress())
    enlarge, reduced, band = chip.resampler.lanczos, chip.reduced[0], pair.ms_values[2]
    matched = (pair.pan_values - reduced.mean()) * band.std() / reduced.std() + band.mean()
    expected = enlarge(band) * matched / enlarge(chip.resampler.down(matched))
    np.testing.assert_allclose(fused[2], expected, rtol=1e-4)


def test_a_published_method_gets_none_of_our_stages(pair):
    log = Log()
    soft, crisp = (
        read(
            workflows.pansharpen(
                pair.pan, pair.ms, pair.out, method="gsa", sharpness=x, progress=log.progress
            )
        )
        for x in (0, 1)
    )
    assert (soft == crisp).all() and not log.find("Guard") and log.find("for a published method")
    # Gram-Schmidt adds one image to all the bands, in fixed proportions.
    added = soft - Resampler(Geometry((4, 4)), (192, 192), (48, 48)).lanczos(pair.ms_values)
    first, second = np.linalg.svd(added.reshape(4, -1), compute_uv=False)[:2]
    assert second < 1e-3 * first


def test_pansharpening_baselines_score_as_the_toolbox_does(data, tmp_path):
    for scene in (data / "pan/test_reduced").iterdir():
        stored = {
            r["method"]: float(r["ERGAS"])
            for r in baselines.stored_runs("peers_pan.csv", scene.name)
        }
        # The toolbox ran on worldview3_cdif's PAN where it lies, 0.3 pixel off.
        options = FusionOptions(coregister=False)
        for method in ("mtf_glp_hpm", "gsa"):
            fused = workflows.pansharpen(
                scene / "pan.tif",
                scene / "ms.tif",
                tmp_path / "o.tif",
                method=method,
                options=options,
            )
            ours = ergas(read(scene / "reference.tif"), read(fused))
            assert ours == pytest.approx(stored[f"toolbox_{method.upper()}"], rel=0.03), scene.name


@pytest.mark.parametrize("name", ["ikonos_sichuan_town", "quickbird_dgif_park"])
def test_dccnp_as_published_beats_the_toolbox_on_its_sensors(data, tmp_path, name):
    scene = data / "pan/test_reduced" / name
    stored = {r["method"]: float(r["ERGAS"]) for r in baselines.stored_runs("peers_pan.csv", name)}
    fused = workflows.dccnp(
        scene / "pan.tif", scene / "ms.tif", tmp_path / "o.tif", model="ikonos_quickbird"
    )
    assert ergas(read(scene / "reference.tif"), read(fused)) < stored["toolbox_MTF_GLP_HPM"]


def test_the_forms_have_their_papers_sizes():
    sizes = {
        name: sum(map(np.prod, x.parameter_shapes.values())) for name, x in forms.FORMS.items()
    }
    assert sizes["ikonos_quickbird"] == 91_931 and not forms.FORMS["ikonos_quickbird"].needs_torch
    assert sizes["pnn"] == 64 * (7 * 81 + 1) + 32 * (64 * 25 + 1) + 4 * (32 * 25 + 1)
    assert forms.FORMS["dccnp_no_bottlenecks"].layers[-1].inputs == 42 + 5 * 12


@pytest.mark.parametrize("model", NETWORKS)
def test_a_published_network_finds_its_bands_and_tiles_seamlessly(tmp_path, model):
    scene, order = PanScene(tmp_path, 96), [3, 0, 2, 1]
    fused = read(workflows.dccnp(scene.pan, scene.ms, scene.out, model=model))
    plain = Resampler(Geometry((4, 4)), (96, 96), (24, 24)).cubic(scene.ms_values)
    assert ergas(scene.truth, fused) < 0.6 * ergas(scene.truth, plain)
    tags = spectral_tags(np.array([480, 550, 660, 830])[order])
    shuffled = scene.other_ms(scene.ms_values[order], Metadata=tags)
    tiled = workflows.dccnp(scene.pan, shuffled, scene.out, model=model, tiling=Tiling(64, 2))
    np.testing.assert_allclose(read(tiled), fused[order], rtol=1e-3)


def test_pnn_sees_the_two_indices():
    levels = np.float32([1, 2, 3, 9])[:, None, None]
    chip = Chip(Image.of(np.ones((16, 16))), Image.of(levels * np.ones((4, 4))), Geometry((4, 4)))
    inputs = Normalisation(SceneStatistics.of([chip])).network_input(chip, chip.whole, 7)
    np.testing.assert_allclose(inputs[5:, 8, 8], [6 / 12, -7 / 11], rtol=1e-5)


def test_other_band_sets_are_refused_and_other_ratios_warned_of(tmp_path):
    scene, log = PanScene(tmp_path, 64, ratio=2), Log()
    infrared = scene.other_ms(
        scene.ms_values, name="swir.tif", Metadata=spectral_tags([550, 660, 830, 1600])
    )
    for ms in (scene.other_ms(scene.ms_values[:3]), infrared):
        run = partial(workflows.dccnp, scene.pan, ms, scene.out, model="ikonos_quickbird")
        assert refusal(run, "a blue, a green, a red and a near-infrared").parameter == "model"
    workflows.dccnp(scene.pan, scene.ms, scene.out, model="ikonos_quickbird", progress=log.progress)
    assert log.warned("learnt a ratio of 4")


@pytest.mark.conda
@pytest.mark.parametrize("form", forms.FORMS)
def test_train_makes_each_form(tmp_path, form):
    scene, path = PanScene(tmp_path, 192), tmp_path / "mine.npz"
    result = workflows.train(
        [(scene.pan, scene.ms)], path, model=form, from_scratch=True, steps=3, hold_out=False
    )
    trained = checkpoints.load(path, forms.TASK)
    assert trained.architecture == forms.FORMS[form] and np.isfinite(result.losses).all()
    assert trained.weights["last.weight"].any()
    small = FusionOptions(extent=(500_000, 4_999_970, 500_030, 5_000_000))
    fused = workflows.dccnp(
        scene.pan, scene.ms, scene.out, model="pnn", model_file=path, options=small
    )
    assert np.isfinite(read(fused)).all()
    refusal(
        lambda: workflows.dccnp(scene.pan, scene.ms, scene.out, model_file=path), "as published"
    )


def test_the_closed_form_is_the_least_squares_solution():
    rng = np.random.default_rng(0)
    pair = coupled(rng.random((5, 8, 6), "f"), rng.random((2, 5)))
    spectra, prior = rng.random((5, 3)), rng.random((3, 8, 6), "f")
    system = np.vstack(
        [
            np.kron(spectra, np.kron(*pair.blurs)),
            np.kron(pair.response @ spectra, np.eye(48)),
            0.5 * np.eye(144),
        ]
    )
    wanted = np.concatenate([pair.hsi.ravel(), pair.msi.ravel(), 0.5 * prior.ravel()])
    expected = np.linalg.lstsq(system, wanted, rcond=None)[0]
    np.testing.assert_allclose(pair.nearest_maps(spectra, 0.25)(prior).ravel(), expected, atol=1e-4)


def test_vertex_components_are_the_pure_pixels():
    rng = np.random.default_rng(0)
    pure = rng.random((20, 4))
    found = vertex_components(pure @ np.hstack([rng.dirichlet([2] * 4, 300).T, np.eye(4)]), 4, rng)
    np.testing.assert_allclose(
        found[:, np.argsort(found[0])], pure[:, np.argsort(pure[0])], atol=1e-6
    )


@pytest.mark.parametrize("method", [tensors.scott, tensors.stereo])
def test_a_cube_of_low_rank_is_recovered_exactly(method):
    rng = np.random.default_rng(0)
    truth = np.einsum("br,ir,jr->bij", *(rng.normal(size=(n, 3)) for n in (12, 20, 16))).astype("f")
    settings = BaselineSettings(components=3, spatial_rank=3)
    fused = mix_bands(*method(coupled(truth, rng.normal(size=(3, 12))), settings, Progress()))
    assert np.abs(fused - truth).max() < 0.01 * truth.std()


@pytest.mark.parametrize("method", BASELINES)
def test_a_baseline_beats_enlargement_and_keeps_gaps(tmp_path, method):
    cube = CubeScene(tmp_path)
    holed = cube.msi_values.copy()
    holed[:, :8, :8] = np.nan
    msi = write(tmp_path / "holed.tif", holed, grid(1))
    fused = read(
        workflows.sharpen(cube.hsi, cube.out, guide=msi, method=method, tiling=Tiling(32, 2))
    )
    assert (np.isnan(fused) == np.isnan(holed[0])).all()
    plain = Resampler(Geometry((4, 4)), (64, 64), (16, 16)).cubic(cube.hsi_values)
    ours, theirs = (psnr(cube.truth[:, 16:], one[:, 16:]) for one in (fused, plain))
    assert ours > theirs + 3


@pytest.mark.parametrize("method", BASELINES)
def test_a_baseline_scores_as_its_authors_code_does(data, tmp_path, method):
    scene = data / "hsi/simulated/jasper_ridge"
    stored, settings = baselines.best_stored(scene, method)
    fused = baselines.with_true_operators(scene, tmp_path / "o.tif", method, **settings)
    assert psnr(read(scene / "reference.tif"), read(fused)) > float(stored["PSNR"]) - 0.7


def test_a_whole_image_method_refuses_a_large_scene_before_measuring(tmp_path):
    fine = write(tmp_path / "fine.tif", np.ones((2, 1040, 1040), "uint8"), grid(1))
    coarse, log = write(tmp_path / "coarse.tif", np.ones((20, 130, 130), "uint8"), grid(8)), Log()
    run = partial(
        workflows.sharpen,
        coarse,
        tmp_path / "o.tif",
        guide=fine,
        method="hysure",
        progress=log.progress,
    )
    refusal(run, "1,048,576 fine pixels", "1040 x 1040")
    assert not log.find("Ratio")


def test_compare_runs_slow_methods_only_on_request(tmp_path, monkeypatch):
    cube, log = CubeScene(tmp_path, 96), Log()
    monkeypatch.delitem(workflows.comparing.METHODS, "cnbtd")
    ranking = workflows.compare(cube.hsi, cube.msi, methods="FUSE", progress=log.progress)
    assert set(BASELINES) & set(ranking.scores) == {"fuse"} and log.find("Left out.*cnmf, hysure")
    refusal(lambda: workflows.compare(cube.hsi, cube.msi, methods="pnn"), "pnn does not take")
    refusal(lambda: workflows.compare(cube.hsi, cube.msi, methods="mine"), "`methods` cannot be")


def test_cnbtds_parameters_act_on_the_refined_image(cube):
    def score(**changes):
        settings = replace(workflows.CnbtdSettings(), **changes)
        return psnr(
            cube.truth,
            read(workflows.cnbtd(cube.hsi, cube.msi, cube.out, settings=settings).output),
        )

    usual = score()
    assert (
        usual > psnr(cube.truth, read(workflows.sharpen(cube.hsi, cube.out, guide=cube.msi))) - 0.5
    )
    assert max(score(terms=1), score(rank=1), score(smoothness=100)) < usual - 0.2
