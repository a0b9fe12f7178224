"""The networks, their files, the guard, adaptation and training."""

import json
import pickle
import sys
import zipfile
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from support import Log, PanScene, ergas, grid, ground, leftovers, read, reduce, refusal

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core import dependencies
from bandfusion.algorithms.core.delivery import FORMS
from bandfusion.algorithms.core.grid import Geometry
from bandfusion.algorithms.core.machine import limited
from bandfusion.algorithms.methods.network import MODELS, fitting, inference
from bandfusion.algorithms.methods.network import checkpoint as checkpoints
from bandfusion.algorithms.methods.network.architecture import ARCHITECTURES, UNFOLDED, plain
from bandfusion.algorithms.methods.network.numpy_network import NumpyInference
from bandfusion.algorithms.methods.network.training.examples import Example
from bandfusion.algorithms.methods.network.training.recipes import Recipe
from bandfusion.algorithms.workflows import Progress

STORED = Path(__file__).parent / "models"
both_models = pytest.mark.parametrize("model", MODELS)


def saved(checkpoint, path):
    with path.open("wb") as file:
        checkpoint.save(file)
    return path


def spoilt(model, folder):
    """A network whose last layer is noise."""
    good = checkpoints.bundled(model)
    noise = np.random.default_rng(0).normal(0, 20, good.weights["last.weight"].shape).astype("f")
    return saved(
        replace(good, weights={**good.weights, "last.weight": noise}), folder / "spoilt.npz"
    )


def delivered(folder, form="cubic", side=256, ratio=4):
    scene = PanScene(folder, side, ratio=ratio)
    values = FORMS[form](scene.truth, Geometry((ratio, ratio)), scene.ms_values.shape[1:])
    scene.ms = scene.other_ms(values)
    return scene


def gain_on_the_start(scene, **settings):
    """The share of the linear estimate's ERGAS that a network removes."""
    start = ergas(scene.truth, read(workflows.pansharpen(scene.pan, scene.ms, scene.out)))
    fused = read(workflows.dccnp(scene.pan, scene.ms, scene.out, **settings))
    return 1 - ergas(scene.truth, fused) / start


@pytest.mark.parametrize(("model", "least"), [("dccnp", 0.04), ("fast", 0.01)])
def test_the_network_improves_on_its_start(tmp_path, model, least):
    log = Log()
    found = gain_on_the_start(delivered(tmp_path), model=model, progress=log.progress)
    assert found > least and not log.warnings


def test_calm_ground_is_left_to_the_start(tmp_path):
    scene = PanScene(tmp_path)
    scene.truth = scene.truth.copy()
    scene.truth[:, :, 128:] = scene.truth.mean(axis=(1, 2), keepdims=True)
    pan = scene.other_pan(scene.truth.mean(axis=0))
    ms = scene.other_ms(FORMS["cubic"](scene.truth, Geometry((4, 4)), (48, 48)))
    start = read(workflows.pansharpen(pan, ms, scene.out))
    correction = read(workflows.dccnp(pan, ms, scene.out)) - start
    assert np.abs(correction[..., 150:]).mean() < 0.02 * np.abs(correction[..., :120]).mean()


def test_a_networks_result_agrees_with_an_exact_pair(pair):
    fused = read(workflows.dccnp(pair.pan, pair.ms, pair.out, model="fast"))
    misfit = (reduce(fused) - pair.ms_values)[:, 3:-3, 3:-3]
    assert misfit.std() < 0.01 * pair.ms_values.std()


def test_the_network_runs_at_a_large_ratio(tmp_path):
    truth = ndimage.zoom(ground(160), (1, 4, 4), order=1)
    scene, log = PanScene(tmp_path, 32), Log()
    scene.truth = truth
    scene.pan = scene.other_pan(truth.mean(axis=0))
    scene.ms = scene.other_ms(FORMS["cubic"](truth, Geometry((16, 16)), (40, 40)), grid(16))
    found = gain_on_the_start(scene, progress=log.progress)
    assert found > -0.01 and abs(found) > 1e-4
    assert log.find("Guard: on a reduced sample") and not log.warnings


def test_a_scene_too_small_for_a_trial_is_still_sharpened(tmp_path):
    scene, log = PanScene(tmp_path, 64), Log()
    pan = scene.other_pan(scene.pan_values[:32, :32])
    fused = read(workflows.dccnp(pan, scene.ms, scene.out, progress=log.progress))
    assert log.find("too little unbroken ground for a trial")
    assert ergas(scene.truth[:, :32, :32], fused) < 1.5


@both_models
def test_a_file_of_format_1_loads_whole_and_does_no_harm(tmp_path, model):
    path = STORED / f"format_1_{model}.npz"
    stored, checkpoint = dict(np.load(path)), checkpoints.load(path)
    description = json.loads(str(stored.pop("description")))
    assert description["format_version"] == 1 and checkpoint.training == description["training"]
    conditioned = checkpoint.conditioned(np.ones(6))
    for name, old in stored.items():
        new = conditioned.weights[name]
        assert (new[tuple(map(slice, old.shape))] == old).all()
        assert np.count_nonzero(new) == np.count_nonzero(old)
    assert gain_on_the_start(delivered(tmp_path, "nearest", 192), model_file=path) > 0


def test_any_shape_is_read_from_its_file(tmp_path):
    shape = plain("mine", 7, [(10, 3), (20, 1), (12, 3)], 3, stride=3, conditions=2)
    rng = np.random.default_rng(0)
    weights = {n: rng.normal(0, 0.2, s).astype("f") for n, s in shape.parameter_shapes.items()}
    path = saved(checkpoints.Checkpoint(shape, weights, task="other"), tmp_path / "m.npz")
    loaded = checkpoints.load(path, "other")
    assert loaded.architecture == shape and (shape.inputs, shape.outputs, shape.halo) == (7, 3, 9)
    channels, conditions = rng.normal(size=(7, 48, 36)).astype("f"), np.float32([0.5, -1])
    ours = NumpyInference(loaded.conditioned(conditions))(channels, Progress())
    assert ours.shape == (3, 30, 18)
    if find_spec("torch"):
        import torch

        from bandfusion.algorithms.methods.network.torch_network import TorchNetwork

        theirs = TorchNetwork.of(loaded)(
            torch.tensor(channels[None]), torch.tensor(conditions[None])
        )
        np.testing.assert_allclose(ours, theirs.detach()[0, :, 9:-9, 9:-9], atol=1e-4)


def test_a_file_of_format_2_loads_whole_and_still_gains(tmp_path):
    path = STORED / "format_2_dccnp.npz"
    stored, checkpoint = dict(np.load(path)), checkpoints.load(path)
    assert json.loads(str(stored.pop("description")))["format_version"] == 2
    assert all((checkpoint.weights[name] == old).all() for name, old in stored.items())
    assert checkpoint.architecture == UNFOLDED
    assert gain_on_the_start(delivered(tmp_path), model_file=path) > 0.04


def test_dccnp_takes_under_a_quarter_of_the_papers_operations():
    architecture = checkpoints.bundled("dccnp").architecture
    assert architecture == ARCHITECTURES["dccnp"]
    assert [round(one.flop_per_pixel / 1000) for one in (architecture, UNFOLDED)] == [42, 186]


def test_dropping_the_empty_mixes_changes_nothing():
    whole = checkpoints.bundled("dccnp")
    channels = np.random.default_rng(0).normal(size=(10, 64, 56)).astype("f")
    channels[3:8] = 0
    full, few = (
        NumpyInference(network.conditioned(np.ones(6)))(inputs, Progress())
        for network, inputs in ((whole, channels), (whole.for_bands(3), channels[[0, 1, 2, 8, 9]]))
    )
    np.testing.assert_allclose(few, full[:3], atol=1e-4)


@pytest.mark.conda
@both_models
def test_numpy_and_torch_agree(model):
    from bandfusion.algorithms.methods.network.torch_network import TorchInference

    checkpoint = checkpoints.bundled(model).conditioned(np.full(6, 0.3))
    channels = (
        np.random.default_rng(0).normal(size=(checkpoint.architecture.inputs, 132, 96)).astype("f")
    )
    ours, theirs = (
        run(channels, Progress())
        for run in (NumpyInference(checkpoint), TorchInference(checkpoint, "cpu"))
    )
    assert np.ptp(theirs) > 0.1
    np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.ptp(theirs))


@pytest.mark.conda
def test_a_whole_run_through_torch_equals_numpys(pair, monkeypatch):
    ours = read(workflows.dccnp(pair.pan, pair.ms, pair.out))
    monkeypatch.setattr(inference, "usable_gpu", lambda: ("cpu", ""))
    monkeypatch.setattr(fitting, "is_quicker_on_gpu", lambda *_: True)
    np.testing.assert_allclose(
        read(workflows.dccnp(pair.pan, pair.ms, pair.out)), ours, atol=1e-4 * np.ptp(ours)
    )


@pytest.mark.parametrize(
    ("model", "side", "cores", "is_used"),
    [
        ("dccnp", 8192, 2, True),
        ("dccnp", 1024, 2, False),
        ("dccnp", 8192, 16, False),
        ("fast", 40_000, 1, False),
    ],
)
def test_a_gpu_gets_only_what_it_would_do_sooner(monkeypatch, model, side, cores, is_used):
    monkeypatch.setattr(inference, "usable_gpu", lambda: ("cuda", ""))
    with limited(cores):
        assert (
            inference.is_quicker_on_gpu(checkpoints.bundled(model), side**2, Progress()) == is_used
        )


@both_models
def test_the_guard_falls_back_from_a_bad_network(pair, model):
    log = Log()
    fused = read(
        workflows.dccnp(
            pair.pan,
            pair.ms,
            pair.out,
            model_file=spoilt(model, pair.folder),
            progress=log.progress,
        )
    )
    assert log.warned("Bands 1-4: .* the network came out worse than its linear estimate")
    assert ergas(pair.truth, fused) < 1.01 * ergas(
        pair.truth, read(workflows.pansharpen(pair.pan, pair.ms, pair.out))
    )


@both_models
def test_adaptation_mends_a_bad_last_layer(tmp_path, model):
    scene, log = PanScene(tmp_path, 384), Log()
    workflows.dccnp(
        scene.pan,
        scene.ms,
        scene.out,
        model_file=spoilt(model, tmp_path),
        adapt=True,
        progress=log.progress,
    )
    before, after = map(float, log.find(r"from (\S+) to (\S+), so it is kept").groups())
    assert after < 0.7 * before


def test_adaptation_that_scores_worse_is_dropped(pair, monkeypatch):
    bundled, log = read(workflows.dccnp(pair.pan, pair.ms, pair.out, model="fast")), Log()
    monkeypatch.setattr(
        fitting.Trial, "refit_last_layer", lambda *_: checkpoints.load(spoilt("fast", pair.folder))
    )
    adapted = read(
        workflows.dccnp(
            pair.pan, pair.ms, pair.out, model="fast", adapt=True, progress=log.progress
        )
    )
    assert log.find("dropped") and (adapted == bundled).all()


def test_a_checkpoint_survives_saving(tmp_path):
    original = checkpoints.bundled("fast")
    again = checkpoints.load(saved(original, tmp_path / "copy.npz"))
    assert again.training == original.training
    assert all((again.weights[name] == values).all() for name, values in original.weights.items())


def bad_checkpoint(kind, path):
    good = checkpoints.bundled("fast")
    description = json.loads(str(np.load(saved(good, path))["description"]))
    description.update({"newer": {"format_version": 3}, "task": {"task": "other"}}.get(kind, {}))
    arrays = {**good.weights, "description": json.dumps(description)}
    changes = {
        "objects": np.array([{}], object),
        "layers": np.zeros(3),
        "nan": good.weights["last.bias"] * np.nan,
        "bomb": np.zeros(2**23),
    }
    if kind in changes:
        arrays["last.bias"] = changes[kind]
    np.savez_compressed(path, **arrays)
    if kind == "torch":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("model/data.pkl", pickle.dumps({}))
    contents = {
        "truncated": path.read_bytes()[:5000],
        "pickle": pickle.dumps(good.weights),
        "large": bytes(2**25),
        "empty": b"",
    }
    if kind in contents:
        path.write_bytes(contents[kind])
    return path


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        *[(kind, "truncated") for kind in ("truncated", "empty")],
        *[(kind, "pickled") for kind in ("pickle", "objects", "torch")],
        *[(kind, "oversized") for kind in ("large", "bomb")],
        ("newer", "newer format"),
        ("task", "is for other"),
        ("layers", "does not hold the layers"),
        ("nan", "not numbers"),
    ],
)
def test_a_bad_checkpoint_is_refused_by_name(pair, kind, cause):
    path = bad_checkpoint(kind, pair.folder / "mine.npz")
    refusal(
        lambda: workflows.dccnp(pair.pan, pair.ms, pair.out, model_file=path), "mine.npz", cause
    )
    assert not pair.out.exists()


def test_training_without_torch_says_how_to_install_it(pair, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    refusal(
        lambda: workflows.train([(pair.pan, pair.ms)], pair.folder / "m.npz"),
        "torch",
        "install",
        "restart QGIS",
    )


@pytest.mark.parametrize(
    ("platform", "words"),
    [("win32", "OSGeo4W Shell"), ("darwin", "Terminal"), ("linux", "apt install")],
)
def test_install_advice_suits_the_platform(monkeypatch, tmp_path, platform, words):
    for name, value in (
        ("platform", platform),
        ("prefix", str(tmp_path)),
        ("base_prefix", str(tmp_path)),
    ):
        monkeypatch.setattr(sys, name, value)
    assert words in dependencies.install_advice("torch")


def stop_at(share):
    seen = [0.0]
    return Progress(report=seen.append, cancelled=lambda: seen[-1] >= share)


@pytest.mark.conda
def test_a_resumed_run_equals_an_unbroken_one(pair):
    def train(name, **settings):
        path = pair.folder / name
        result = workflows.train(
            [(pair.pan, pair.ms)], path, model="fast", steps=12, hold_out=False, **settings
        )
        return result, checkpoints.load(path).weights

    state = pair.folder / "run.state"
    first, _ = train("a.npz", state_file=state, progress=stop_at(0.5))
    second, resumed = train("a.npz", state_file=state)
    _, unbroken = train("b.npz")
    assert first.cancelled and 0 < len(second.losses) == 12 - len(first.losses) < 12
    assert all(np.allclose(resumed[name], unbroken[name], atol=1e-6) for name in unbroken)


@pytest.mark.conda
def test_a_cancel_keeps_the_best_model_so_far(tmp_path):
    scene, path = PanScene(tmp_path, 384), tmp_path / "m.npz"
    result = workflows.train(
        [(scene.pan, scene.ms)],
        path,
        model="fast",
        from_scratch=True,
        steps=400,
        report=tmp_path / "r.html",
        progress=stop_at(0.4),
    )
    report = (tmp_path / "r.html").read_text()
    assert "lower than the starting model" in result.verdict and "lower than the start" in report
    assert report.count("data:image") == 2
    assert result.cancelled and len(result.losses) < 200 and not leftovers(tmp_path)
    assert result.scores[result.kept_step] == min(result.scores.values()) < result.scores[0]
    assert checkpoints.load(path).training["steps"] == result.kept_step


@pytest.mark.conda
def test_the_papers_recipe_trains_dccnp(pair):
    path = pair.folder / "m.npz"
    result = workflows.train([(pair.pan, pair.ms)], path, recipe="paper", steps=1, hold_out=False)
    trained = checkpoints.load(path)
    change = np.abs(
        trained.weights["last.bias"] - checkpoints.bundled("dccnp").weights["last.bias"]
    )
    assert np.isfinite(result.losses).all() and trained.training["batch"] == 128
    assert change.max() == pytest.approx(1e-5, rel=0.05)  # Adam's first step is its learning rate


@pytest.mark.conda
def test_patches_are_squares_of_the_examples_in_all_eight_orientations():
    from bandfusion.algorithms.methods.network.training.pool import Pool

    def example(number):
        places = np.indices((20 + number % 3, 31), dtype="f")
        inputs = np.stack([*places, np.ones_like(places[0])])
        return Example(inputs, 2 * places[:1], places[1], np.eye(1), np.float32([number]))

    recipe = Recipe(steps=9, batch=64, patch=8, rate=1, pool=10, patches_per_example=16)
    pool = Pool(example, plain("any", 3, [(4, 3)], 1, conditions=1), recipe, 0, "cpu", 0)
    pool.draw(0)
    pool.draw(3)
    inputs, wanted, weights, metrics, numbers = (part.numpy() for part in pool.batch())
    scales = inputs[:, 2:]
    assert set(numbers.ravel()) <= set(range(10, 20)) and np.ptp(scales) > 0.5
    np.testing.assert_allclose(metrics * scales[:, :, 0, :1], 1, rtol=1e-5)
    np.testing.assert_allclose(wanted, 2 * inputs[:, :1], rtol=1e-5)
    places = np.rint(inputs[:, :2] / scales)
    assert (places[:, 1:] == weights).all()
    down, across = (np.diff(places, axis=axis)[..., :7, :7] for axis in (2, 3))
    steps = np.concatenate([down, across], axis=1).reshape(64, 4, -1)
    assert not np.ptp(steps, axis=2).any() and (np.abs(steps).sum(axis=1) == 2).all()
    assert len(np.unique(steps[..., 0], axis=0)) == 8


@pytest.mark.conda
def test_untrained_layers_keep_the_size_of_their_input():
    from bandfusion.algorithms.methods.network.training.trainer import untrained

    weight = untrained(ARCHITECTURES["dccnp"], seed=0).weights["first.weight"]
    assert np.square(weight).sum(axis=(1, 2, 3)).mean() == pytest.approx(1, rel=0.05)
