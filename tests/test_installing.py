"""Each way to install, used from outside the checkout on a real pair."""

import configparser
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import threadpoolctl
from support import Log, read

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core import tiling
from bandfusion.algorithms.pipeline import output
from scripts import build_zip
from scripts.checkout import ROOT

# Loads the plugin as QGIS does, in a Python that sees only the packages of a stock QGIS.
IN_QGIS = """
import os, sys
from importlib.machinery import PathFinder
plugins, name, hidden, pan, ms, out = sys.argv[1:]

class Stock(PathFinder):
    @classmethod
    def find_spec(cls, module, path=None, target=None):
        if module in hidden.split():
            path = [entry for entry in sys.path if entry.startswith(plugins)]
        return super().find_spec(module, path, target)

sys.meta_path[sys.meta_path.index(PathFinder)] = Stock
from qgis import core, utils
application = core.QgsApplication([], False)
application.initQgis()
sys.path.insert(0, plugins)
utils.plugin_paths = [plugins]
utils.updateAvailablePlugins()
assert utils.loadPlugin(name) and utils.startProcessingPlugin(name)
utils.plugins[name].initProcessing()
assert not {"torch", "tensorly", "scipy", "matplotlib"} & set(sys.modules)
values = dict(PAN=pan, MS=ms, MSI=pan, HSI=ms, ITERATIONS=1)
context, feedback = core.QgsProcessingContext(), core.QgsProcessingFeedback()
for tool in ("dccnp", "cnbtd"):
    algorithm = application.processingRegistry().algorithmById("bandfusion:" + tool)
    algorithm.run({**values, "OUTPUT": f"{out}/{tool}.tif"}, context, feedback, {}, False)
print(sys.modules["tensorly"].__file__, "torch" in sys.modules, flush=True)
os._exit(0)
"""


def call(*command, cwd, **environment):
    ended = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        check=False,
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("zip") / "bandfusion.zip"
    build_zip.build(path)
    return path


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit."""
    folder = tmp_path_factory.mktemp("repository") / "source"
    shutil.copytree(
        ROOT,
        folder,
        ignore=shutil.ignore_patterns(".*", "build", "dist", "__pycache__", "*.egg-info"),
    )
    for arguments in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Copy"],
    ):
        call("git", *arguments, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def scene(data, tmp_path_factory):
    """A real PAN and MS, and a check that a file is their result."""
    layers = [
        data / "pan/test_reduced/ikonos_sichuan_town" / name for name in ("pan.tif", "ms.tif")
    ]
    expected = read(workflows.dccnp(*layers, tmp_path_factory.mktemp("expected") / "o.tif"))
    return *layers, lambda path: np.allclose(read(path), expected, atol=0.05)


def test_the_zip_meets_the_repositorys_rules(archive):
    with zipfile.ZipFile(archive) as packed:
        names, metadata = packed.namelist(), configparser.ConfigParser()
        metadata.read_string(packed.read("bandfusion/metadata.txt").decode())
    general = metadata["general"]
    assert archive.stat().st_size < 25 * 2**20 and "bandfusion/LICENSE" in names
    assert {os.path.splitext(name)[1] for name in names} <= {
        "",
        ".py",
        ".txt",
        ".md",
        ".json",
        ".svg",
        ".png",
        ".npz",
        ".model3",
        ".ts",
        ".qm",
    }
    assert {"name", "description", "about", "author", "email", "repository", "tracker"} <= set(
        general
    )
    assert (general["qgisMinimumVersion"], general["qgisMaximumVersion"]) == ("3.22", "4.99")
    assert general["changelog"].startswith(general["version"])
    assert f"## {general['version']}" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    assert f'version = "{general["version"]}"' in (ROOT / "pyproject.toml").read_text()


@pytest.mark.conda
def test_bandit_finds_nothing_in_the_zip(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    report = json.loads(
        call(
            sys.executable,
            "-m",
            "bandit",
            "-q",
            "-r",
            "bandfusion",
            "--ignore-nosec",
            "-f",
            "json",
            cwd=tmp_path,
        )
    )
    assert not report["results"] and report["metrics"]["_totals"]["loc"] > 10_000


def test_the_zip_runs_without_torch_and_with_its_own_packages(archive, scene, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    printed = call(
        sys.executable,
        "-c",
        IN_QGIS,
        tmp_path,
        "bandfusion",
        "torch tensorly threadpoolctl",
        *scene[:2],
        tmp_path,
        cwd="/",
    )
    assert printed.split()[-2:] == [
        str(tmp_path / "bandfusion/vendor/tensorly/__init__.py"),
        "False",
    ] and scene[2](tmp_path / "dccnp.tif")


def test_the_zip_does_not_shadow_the_users_packages(archive, scene, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    assert "vendor" not in call(
        sys.executable, "-c", IN_QGIS, tmp_path, "bandfusion", "", *scene[:2], tmp_path, cwd="/"
    )


def test_the_zip_never_uses_the_users_threadpoolctl(archive, scene, tmp_path):
    """An old one can deadlock. This one has no functions, so any use would fail."""
    shutil.unpack_archive(archive, tmp_path)
    (tmp_path / "threadpoolctl.py").write_text("__version__ = '2.1.0'")
    call(sys.executable, "-c", IN_QGIS, tmp_path, "bandfusion", "", *scene[:2], tmp_path, cwd="/")
    assert scene[2](tmp_path / "dccnp.tif")


def test_a_clone_under_another_name(repository, scene, tmp_path):
    call("git", "clone", repository, "band-fusion", cwd=tmp_path)
    call(sys.executable, "-c", IN_QGIS, tmp_path, "band-fusion", "", *scene[:2], tmp_path, cwd="/")
    assert scene[2](tmp_path / "dccnp.tif")


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_pip(repository, scene, tmp_path, route):
    source = f"git+file://{repository}"
    if route == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", repository, cwd=tmp_path)
        source = next(tmp_path.glob("*.whl"))
    call(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--target",
        "site",
        source,
        cwd=tmp_path,
    )
    code = (
        "import sys; from bandfusion.algorithms import workflows; "
        "workflows.dccnp(*sys.argv[1:]); assert 'qgis' not in sys.modules"
    )
    call(
        sys.executable,
        "-c",
        code,
        *scene[:2],
        "o.tif",
        cwd=tmp_path,
        PYTHONPATH=str(tmp_path / "site"),
    )
    assert scene[2](tmp_path / "o.tif")


@pytest.mark.conda
def test_qgis_process_runs_tools_and_both_models_from_an_empty_profile(
    archive, scene, data, tmp_path
):
    shutil.unpack_archive(archive, tmp_path / "profiles/default/python/plugins")

    def qgis_process(*arguments):
        return call("qgis_process", *arguments, cwd=tmp_path, QGIS_CUSTOM_CONFIG_PATH=str(tmp_path))

    layers = [f"PAN={scene[0]}", f"MS={scene[1]}"]
    qgis_process("plugins", "enable", "bandfusion")
    qgis_process("run", "bandfusion:dccnp", "--", *layers, "MODEL=dccnp", "OUTPUT=o.tif")
    assert scene[2](tmp_path / "o.tif")
    for model, index in (("sharpen_then_score", "HQNR"), ("degrade_fuse_then_score", "ERGAS")):
        qgis_process(
            "run",
            f"bandfusion:{model}",
            "--",
            *layers,
            "RATIO=4",
            "sharpen:fused=m.tif",
            "score:report=r.html",
        )
        assert index in (tmp_path / "r.html").read_text()
    # Only QGIS's own programs make torch call the BLAS that they link to.
    pair = [f"{key}={data}/pan/train/spot6_cropland/{key.lower()}.tif" for key in ("PAN", "MS")]
    qgis_process("run", "bandfusion:train", "--", *pair, "STEPS=2", "MODEL_FILE=mine.npz")
    qgis_process("run", "bandfusion:dccnp", "--", *layers, "MODEL_FILE=mine.npz", "OUTPUT=t.tif")
    assert read(tmp_path / "t.tif").shape == read(tmp_path / "o.tif").shape


@pytest.mark.conda
def test_the_conda_environment_borrows_only_the_c_library_from_the_host():
    code = (
        "import qgis.analysis, qgis.gui, osgeo.gdal, scipy.linalg, torch, matplotlib.figure; "
        "print(open('/proc/self/maps').read())"
    )
    loaded = call(sys.executable, "-c", code, cwd="/")
    (program,) = Path(sys.prefix).glob("bin/qgis_process")
    linked = call("ldd", program.resolve(), cwd="/")
    libraries = {Path(path).resolve() for path in re.findall(r"/\S+\.so\S*", loaded + linked)}
    borrowed = {path.name for path in libraries if Path(sys.prefix).resolve() not in path.parents}
    c_library = r"(ld-linux\S*|lib(c|m|mvec|dl|rt|pthread|resolv|util))[.-]"
    assert "libqgis_analysis" in linked and "not found" not in linked
    assert borrowed and not [name for name in borrowed if not re.match(c_library, name)]


@pytest.mark.parametrize(("platform", "is_told"), [("darwin", False), ("linux", True)])
def test_only_a_missing_blas_is_called_slow(pair, monkeypatch, platform, is_told):
    """threadpoolctl sees no BLAS with Apple's Accelerate, as it sees none with the reference."""
    no_library = threadpoolctl.ThreadpoolController().select(user_api=[])
    monkeypatch.setattr(tiling, "_blas", lambda: no_library)
    monkeypatch.setattr(output, "blas_names", tiling.blas_names.__wrapped__)
    monkeypatch.setattr(tiling, "sys", SimpleNamespace(platform=platform))
    log = Log()
    workflows.pansharpen(pair.pan, pair.ms, pair.out, progress=log.progress)
    assert bool(log.find("times slower")) == is_told
