"""`benchmark`, the functions on arrays, and a user's own method."""

import csv
import tracemalloc

import numpy as np
import pytest
from osgeo import gdal, gdal_array
from scipy import io
from support import Log, ergas, grid, ground, read, reduce, refusal, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.tiling import Tiling
from bandfusion.algorithms.files import array_files
from bandfusion.algorithms.methods.registry import METHODS

TRUTH = np.stack([ground(64, 4, seed) for seed in range(3)])
SET = {"gt": TRUTH, "ms": np.stack([*map(reduce, TRUTH)]), "pan": TRUTH.mean(axis=1, keepdims=True)}


def save_hdf5(path, arrays):
    """NetCDF 4 is HDF5, and GDAL can write that."""
    dataset = gdal.GetDriverByName("netCDF").CreateMultiDimensional(str(path))
    group = dataset.GetRootGroup()
    for name, values in arrays.items():
        axes = [
            group.CreateDimension(f"{name}{n}", None, None, size)
            for n, size in enumerate(values.shape)
        ]
        array = group.CreateMDArray(name, axes, gdal.ExtendedDataType.Create(gdal.GDT_Float64))
        array.WriteArray(np.ascontiguousarray(values, float))
    return path


def as_pancollection(folder):
    return save_hdf5(folder / "set.h5", {**SET, "lms": TRUTH})


def as_npz(folder):
    np.savez(folder / "set.npz", **{name: np.moveaxis(one, 1, -1) for name, one in SET.items()})
    return folder / "set.npz"


def scene_files(folder):
    (folder / "set").mkdir()
    for number, name in enumerate(("s1", "s2", "s10")):
        yield folder / "set" / name, {key: one[number] for key, one in SET.items()}


def as_matlab(folder):
    for path, arrays in scene_files(folder):
        names = {"gt": "I_GT", "ms": "I_MS_LR", "pan": "I_PAN"}
        stored = {names[key]: np.moveaxis(one, 0, -1).squeeze() for key, one in arrays.items()}
        io.savemat(f"{path}.mat", {**stored, "ratio": 4, "sensor": "QB"})
    return folder / "set"


def as_matlab_7_3(folder):
    for path, arrays in scene_files(folder):
        file = save_hdf5(path.with_suffix(".mat"), {k: x.swapaxes(1, 2) for k, x in arrays.items()})
        file.write_bytes(b"MATLAB 7.3 MAT-file".ljust(512) + file.read_bytes())
    return folder / "set"


def as_folders(folder, save=lambda path, values: np.save(path, values)):
    for path, arrays in scene_files(folder):
        path.mkdir()
        for name, values in arrays.items():
            save(path / name, values)
    return folder / "set"


def as_geotiffs(folder):
    return as_folders(folder, lambda path, x: write(f"{path}.tif", x, grid(64 / x.shape[-1])))


@pytest.mark.parametrize(
    "saved", [as_pancollection, as_npz, as_matlab, as_matlab_7_3, as_folders, as_geotiffs]
)
def test_every_layout_gives_the_same_scores(tmp_path, saved):
    found = workflows.benchmark(saved(tmp_path), methods=["cubic", "gsa"])
    fused = (
        workflows.sharpen_array(ms, pan, method="gsa") for ms, pan in zip(SET["ms"], SET["pan"])
    )
    assert list(found.scores) == ["gsa", "cubic"]
    np.testing.assert_allclose(found.scores["gsa"]["ERGAS"], [*map(ergas, TRUTH, fused)], rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "save"),
    [("a.npz", lambda path, arrays: np.savez(path, **arrays)), ("a.mat", io.savemat)],
)
def test_a_stack_that_is_read_whole_is_read_once_and_then_let_go(tmp_path, name, save):
    stack, path = np.arange(2e6).reshape(20, 10, 100, 100), tmp_path / name
    save(path, {"gt": stack})
    scenes = array_files.arrays_in(path)["gt"].scenes()
    tracemalloc.start()
    try:
        assert (scenes[0].read() == stack[0]).all()
        path.unlink()
        assert all((scene.read() == wanted).all() for scene, wanted in zip(scenes, stack))
        assert tracemalloc.get_traced_memory()[0] < stack.nbytes / 4
    finally:
        tracemalloc.stop()


def test_the_limit_holds_for_what_is_read_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(array_files, "MAX_VALUES", TRUTH[0].size)
    assert len(workflows.benchmark(as_pancollection(tmp_path), methods="cubic").scenes) == 3
    refusal(lambda: workflows.benchmark(as_npz(tmp_path), methods="cubic"), "as .h5 or .npy")


def test_other_peoples_results_are_scored_and_their_names_stay_text(tmp_path):
    results, hostile = tmp_path / "results", "=a_b $x^{ & 5%"
    (results / hostile).mkdir(parents=True)
    for number, truth in zip((0, 2, 10), TRUTH):
        io.savemat(
            results / hostile / f"out_{number}.mat", {"sr": np.moveaxis(truth, 0, -1) + 1 + number}
        )
    np.save(results / "cubic.npy", TRUTH + 2)
    outputs = {
        key: tmp_path / f"o.{end}"
        for key, end in (("table", "csv"), ("latex", "tex"), ("report", "html"))
    }
    found = workflows.benchmark(
        as_pancollection(tmp_path), methods="cubic", results=results, **outputs
    )
    assert list(found.scores) == ["cubic (given)", hostile, "cubic"]
    np.testing.assert_allclose(found.scores[hostile]["RMSE"], [1, 3, 11], rtol=1e-4)
    row = list(csv.DictReader(outputs["table"].read_text().splitlines()))[1]
    assert row["method"] == f"'{hostile}"
    assert [float(row[f"RMSE {x}"]) for x in ("mean", "deviation")] == pytest.approx(
        [5, 28**0.5], 1e-4
    )
    latex, page = (outputs[key].read_text(encoding="utf-8") for key in ("latex", "report"))
    assert (
        r"=a\_b \$x\textasciicircum{}\{ \& 5\% &" in latex
        and r"$\mathbf{2.000} \pm 0.000$" in latex
    )
    assert "&amp; 5%" in page and page.count('alt="Error maps"') == 3


def test_a_set_without_references_gets_qnr(tmp_path):
    np.savez(tmp_path / "full.npz", ms=SET["ms"][0], pan=SET["pan"][0, 0])
    found = workflows.benchmark(
        tmp_path / "full.npz", methods="cubic; Linear", report=tmp_path / "o.html"
    )
    assert found.best == "linear" and found.deviations["linear"]["HQNR"] == 0


@pytest.mark.parametrize(
    ("stored", "words"),
    [(TRUTH[:2], "2 results for 3 scenes"), (TRUTH / 2047, "units"), (TRUTH[..., 2:], "uncropped")],
)
def test_results_that_do_not_fit_are_refused(tmp_path, stored, words):
    (tmp_path / "results").mkdir()
    np.save(tmp_path / "results/theirs.npy", stored)
    refusal(
        lambda: workflows.benchmark(
            as_npz(tmp_path), methods="cubic", results=tmp_path / "results"
        ),
        words,
    )


def test_bad_sets_are_refused_by_their_cause(tmp_path):
    path = as_npz(tmp_path)
    refusal(lambda: workflows.benchmark(path, table=path), "input")
    refusal(lambda: workflows.benchmark(tmp_path / "none"), "does not exist")
    refusal(
        lambda: workflows.benchmark(path, methods="sentinel2"), "sentinel2 on the scene 'set 1'"
    )
    refusal(lambda: workflows.sharpen(path, tmp_path / "o.tif"), "NumPy file", "benchmark")
    refusal(lambda: workflows.sharpen(as_pancollection(tmp_path), tmp_path / "o.tif"), "test set")
    for arrays, words in (
        ({"a": TRUTH}, "0 scenes"),
        ({**SET, "pan": SET["pan"][:2]}, "unequal numbers"),
        ({**SET, "pan": SET["pan"][..., :40]}, "one ratio"),
        ({**SET, "ms": SET["ms"].astype(object)}, "plain arrays"),
    ):
        np.savez(path, **arrays)
        refusal(lambda: workflows.benchmark(path), words)
    for name in ("set.npz", "set.h5", "set.mat", "set.npy"):
        (tmp_path / name).write_bytes(path.read_bytes()[:100])
        refusal(lambda name=name: workflows.benchmark(tmp_path / name), "cannot be read")


def test_the_tool_runs_in_processing(plugin, tmp_path):
    import processing

    values = {
        "FOLDER": str(as_matlab(tmp_path)),
        "METHODS": "gsa, cubic",
        "LATEX": str(tmp_path / "o.tex"),
    }
    assert processing.run("bandfusion:benchmark", values)["BEST"] == "gsa"
    assert (tmp_path / "o.tex").read_text().startswith(r"\begin{tabular}")


def test_arrays_give_what_files_give(pair):
    before = gdal.ReadDirRecursive("/vsimem/")
    fused = workflows.sharpen_array(pair.ms_values, pair.pan_values, method="linear")
    path = workflows.pansharpen(pair.pan, pair.ms, pair.out)
    np.testing.assert_allclose(fused, read(path), rtol=1e-5)
    on_arrays = workflows.qnr_of_arrays(fused, pair.ms_values, pair.pan_values)
    assert on_arrays == pytest.approx(workflows.qnr(path, pair.ms, pair.pan), abs=1e-4)
    scores = workflows.quality_of_arrays(pair.truth, fused, 4)
    assert scores.overall["ERGAS"] == pytest.approx(ergas(pair.truth, fused), rel=1e-4)
    assert gdal.ReadDirRecursive("/vsimem/") == before


def test_an_arrays_masked_pixels_are_gaps_and_its_zeros_are_data(pair):
    pan, ms = np.ma.masked_array(pair.pan_values.copy()), pair.ms_values.copy()
    pan[:20], pan[:, -40:], ms[..., -10:] = np.ma.masked, 0, 0
    fused = workflows.sharpen_array(ms, pan, method="linear")
    assert (np.isnan(fused) == pan.mask).all()


def test_an_arrays_wavelengths_are_used_and_bad_arrays_refused(pair):
    def run(ms=pair.ms_values, **more):
        return workflows.sharpen_array(ms, pair.pan_values, method="ikonos_quickbird", **more)

    refusal(lambda: run(wavelengths=[400, 900, 1600, 2200]), "near-infrared")
    refusal(lambda: run(wavelengths=[400]), "1 `wavelengths` for the 4 bands")
    refusal(lambda: run(np.moveaxis(pair.ms_values, 0, -1)), "(band, row, column)")
    refusal(lambda: run(SET["ms"]), "(3, 4, 16, 16)")


@pytest.fixture
def registered():
    yield
    METHODS.pop("mine", None)


@pytest.mark.usefixtures("registered")
def test_a_users_function_is_a_method(pair):
    def mine(bands, pan):
        return np.broadcast_to(np.roll(pan, 5, axis=2), bands.shape)

    workflows.register_method("mine", mine, margin=5)
    log = Log()
    fused = workflows.sharpen(
        [pair.ms, pair.pan], pair.out, method="mine", tiling=Tiling(64, 2), progress=log.progress
    )
    assert (gdal_array.LoadFile(str(fused))[3, :, 5:] == pair.pan_values[:, :-5]).all()
    assert "mine" in workflows.benchmark(as_npz(pair.folder), methods="mine").scores
    for broken, words in (
        (lambda b, _: b[0], "for bands of the shape (4, "),
        (lambda b, _: b * np.nan, "not numbers"),
    ):
        workflows.register_method("mine", broken)
        refusal(
            lambda: workflows.sharpen_array(pair.ms_values, pair.pan_values, method="mine"), words
        )
    refusal(lambda: workflows.register_method("gsa", mine), "no name of ours")
