import gc
import os
import sys
from contextlib import nullcontext
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings
from known_misses import KNOWN_MISSES

import scripts.checkout  # noqa: F401  (registers this checkout as `bandfusion`)

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

HAS_QGIS = find_spec("qgis") is not None


@pytest.fixture(scope="session", autouse=HAS_QGIS)
def datasets_close_before_qgis(qgis_app):
    """Caught errors hold datasets through their tracebacks, and closing one later would crash."""
    yield
    gc.collect()


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("BANDFUSION_DATA"):
        refuse = pytest.fail if os.environ.get("CI") else pytest.skip
        refuse("needs real imagery: set BANDFUSION_DATA")
    return Path(os.environ["BANDFUSION_DATA"])


@pytest.fixture(scope="session")
def plugin(qgis_app, qgis_processing):
    """The plugin as qgis_process loads it."""
    import bandfusion

    loaded = bandfusion.classFactory(None)
    loaded.initProcessing()
    yield loaded
    loaded.unload()


@pytest.fixture
def pair(tmp_path):
    from support import PanScene

    return PanScene(tmp_path)


@pytest.fixture
def cube(tmp_path):
    from support import CubeScene

    return CubeScene(tmp_path)


def pytest_collection_modifyitems(config, items):
    """Each environment runs the tests that it has the software for."""
    has_conda_qgis = HAS_QGIS and Path(sys.prefix, "conda-meta").is_dir()

    def can_run(item):
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        needs_torch = any(isinstance(one, str) and one in ("pnn", "msdcnn") for one in values)
        if needs_torch or item.get_closest_marker("conda"):
            return has_conda_qgis
        return HAS_QGIS or not {"plugin", "qgis_app"} & set(item.fixturenames)

    config.hook.pytest_deselected(items=[item for item in items if not can_run(item)])
    items[:] = filter(can_run, items)


def pytest_configure(config):
    config.addinivalue_line("markers", "conda: needs torch, qgis_process or the lint tools")


def pytest_addoption(parser):
    parser.addoption("--without", help="switch off this stage of benchmarks/ablation")
    parser.addoption("--repin", action="store_true", help="store the outputs of test_pins.py anew")


@pytest.fixture(scope="session", autouse=True)
def stage_switched_off(request):
    name = request.config.getoption("--without")
    with import_module("benchmarks.ablation").stages()[name].off() if name else nullcontext():
        yield


def pytest_itemcollected(item):
    if reason := KNOWN_MISSES.get(item.name):
        item.add_marker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))
