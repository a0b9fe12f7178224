"""What users wrote and saved with earlier releases still works."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsProcessingModelAlgorithm
from support import CubeScene, Log, PanScene, X, Y, ergas, grid, ground, read, reduce, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.methods.network import checkpoint as checkpoints

TESTS = Path(__file__).parent
LANDSAT = "LC09_L1TP_112081_20220209_20220209_02_T1"


@pytest.fixture
def pair(tmp_path):
    return PanScene(tmp_path, 128)


def run_program(page):
    """Runs a page's first Python example, and returns what it printed."""
    printed = []
    text = (TESTS / page).read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", text, re.S)[1], {"print": printed.append})
    return printed


def run_model(name, values):
    import processing

    model = QgsProcessingModelAlgorithm()
    assert model.fromFile(str(TESTS / f"{name}.model3")) and model.validate() == (True, [])
    return processing.run(model, {key: str(value) for key, value in values.items()})


@pytest.mark.parametrize("folder", ["release_1_0", "release_1_1", "../docs"])
def test_the_docs_python_example_runs(folder, pair, cube, monkeypatch):
    write(cube.folder / "cube.tif", cube.truth, grid(1))
    monkeypatch.chdir(pair.folder)
    hqnr, psnr = (value for value in run_program(f"{folder}/python.md") if isinstance(value, float))
    assert hqnr > 0.85 and psnr > 40 and ergas(pair.truth, read("sharp.tif")) < 1.5


def landsat_archive(truth):
    Path(LANDSAT).mkdir()
    bands = {**dict(zip((2, 3, 4), reduce(truth, 2))), 8: truth.mean(axis=0)}
    files = {number: f"{LANDSAT}_B{number}.TIF" for number in bands}
    for number, values in bands.items():
        write(Path(LANDSAT, files[number]), values.astype("u2"), grid(15 if number == 8 else 30))
    listed = "".join(f'FILE_NAME_BAND_{number} = "{name}"\n' for number, name in files.items())
    metadata = f"GROUP = PRODUCT_CONTENTS\n{listed}END_GROUP = PRODUCT_CONTENTS\n"
    Path(LANDSAT, f"{LANDSAT}_MTL.txt").write_text(metadata)
    shutil.make_archive(LANDSAT, "tar", LANDSAT)


def enmap_folder(scene):
    Path("enmap_folder").mkdir()
    name = "enmap_folder/ENMAP01-____L2A-DT1"
    cube = write(Path(f"{name}-SPECTRAL_IMAGE.TIF"), scene.hsi_values.astype("i2"), grid(30))
    bands = "".join(
        f'<bandID number="{number}"><wavelengthCenterOfBand>{centre}</wavelengthCenterOfBand>'
        "<FWHMOfBand>20</FWHMOfBand><GainOfBand>1e-4</GainOfBand><OffsetOfBand>0</OffsetOfBand>"
        "</bandID>"
        for number, centre in enumerate(scene.wavelengths, 1)
    )
    Path(f"{name}-METADATA.XML").write_text(
        f"<a><product><image><merge><name>{cube.name}</name></merge></image></product><specific>"
        f"<backgroundValue>-32768</backgroundValue><bandCharacterisation>{bands}"
        "</bandCharacterisation></specific></a>"
    )


def sentinel2_archive(scene):
    Path("safe").mkdir()
    listed = ""
    for band, centre in {"02": 490, "03": 560, "04": 665, "08": 842}.items():
        values = scene.truth[np.abs(scene.wavelengths - centre) < 25].mean(axis=0)
        write(f"safe/T33_B{band}_10m.jp2", values.astype("u2"), grid(10))
        listed += f"<IMAGE_FILE>T33_B{band}_10m</IMAGE_FILE>"
    Path("safe/MTD_MSIL2A.xml").write_text(
        f"<a><Granule>{listed}</Granule><QUANTIFICATION_VALUE>10000</QUANTIFICATION_VALUE></a>"
    )
    shutil.make_archive("S2A_MSIL2A_20230821T221941", "zip", "safe")


def test_the_products_example_of_1_1_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    truth, scene = ground(48, 3), CubeScene(tmp_path, 48, ratio=3)
    landsat_archive(truth)
    enmap_folder(scene)
    sentinel2_archive(scene)
    run_program("release_1_1/products.md")
    assert ergas(truth, read("sharp.tif")) < 0.5 and ergas(scene.truth, read("fused.tif")) < 0.5


@pytest.mark.usefixtures("plugin")
@pytest.mark.parametrize(
    ("name", "index"), [("sharpen_then_score", "HQNR"), ("degrade_fuse_then_score", "ERGAS")]
)
def test_a_graphical_model_of_1_0_runs(pair, name, index):
    report = pair.folder / "report.html"
    files = {"PAN": pair.pan, "MS": pair.ms, "sharpen:fused": pair.out, "score:report": report}
    run_model(f"release_1_0/{name}", {"RATIO": 4, **files})
    assert len(read(pair.out)) == 4 and index in report.read_text()


@pytest.mark.usefixtures("plugin")
def test_a_graphical_model_with_what_1_1_added_runs(pair, cube):
    """It degrades, sharpens bands 4, 1 and 2 in a mask, makes a picture, and unmixes a cube."""
    folder = pair.folder
    corners = [(X + x, Y - y) for x, y in ((8, 8), (72, 8), (72, 40), (8, 40), (8, 8))]
    crs = {"type": "name", "properties": {"name": "EPSG:32633"}}
    polygon = {"type": "Polygon", "coordinates": [corners], "crs": crs}
    (folder / "mask.geojson").write_text(json.dumps(polygon))
    np.savetxt(folder / "spectra.csv", cube.truth[:, 20, ::25], delimiter=",")
    inputs = {
        "TRUTH": write(folder / "truth.tif", pair.truth, grid(1)),
        "PAN": pair.pan,
        "DEM": write(folder / "dem.tif", np.ones((16, 16), "f"), grid(8)),
        "MASK": folder / "mask.geojson",
        "HSI": write(folder / "vnir.tif", cube.hsi_values[:20], grid(4)),
        "HSI_EXTRA": write(folder / "swir.tif", cube.hsi_values[20:], grid(4)),
        "MSI": cube.msi,
        "SPECTRA": folder / "spectra.csv",
    }
    names = "sharpen:fused", "sharpen:maps", "picture:picture", "unmix:cube", "unmix:shares"
    outputs = {name: folder / f"output_{number}.tif" for number, name in enumerate(names)}
    results = run_model("release_1_1/new_in_1_1", {**inputs, **outputs})
    fused, maps, picture, fused_cube, shares = map(read, outputs.values())
    assert ergas(pair.truth[[3, 0, 1], 8:40, 8:72], fused) < 1.5 and len(maps) == 4
    assert picture.shape == (3, 128, 128) and picture.max() == 255
    assert ergas(cube.truth, fused_cube) < 0.5
    assert len(shares) == 3 and shares.sum(axis=0) == pytest.approx(1, abs=1e-4)
    assert results["CHILD_RESULTS"]["picture"]["WARNINGS"] == ""


def test_a_model_file_of_1_1_loads_whole_and_improves_on_the_linear_estimate(tmp_path):
    path, scene, log = TESTS / "models/format_2_fast.npz", PanScene(tmp_path), Log()
    stored, weights = dict(np.load(path)), checkpoints.load(path).weights
    assert json.loads(str(stored.pop("description")))["format_version"] == 2
    assert set(stored) == set(weights) and all((stored[n] == weights[n]).all() for n in stored)
    truth = write(tmp_path / "truth.tif", scene.truth, grid(1))
    layers = scene.pan, workflows.degrade(truth, scene.ms, 4, delivery="cubic"), scene.out
    linear = ergas(scene.truth, read(workflows.pansharpen(*layers)))
    fused = read(workflows.dccnp(*layers, model_file=path, progress=log.progress))
    assert ergas(scene.truth, fused) < 0.99 * linear and not log.warnings
