import gc
import os
import sys
import threading
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import known_misses
import pytest
from hypothesis import settings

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
def gui(plugin, qgis_iface, qgis_new_project, monkeypatch):
    """The plugin with its menu and toolbar."""
    from qgis.core import QgsSettings

    import bandfusion
    from bandfusion.plugin.dialogs import fusion_dialog

    menu = []
    monkeypatch.setattr(
        qgis_iface, "addPluginToRasterMenu", lambda _, action: menu.append(action), raising=False
    )
    monkeypatch.setattr(
        qgis_iface, "removePluginRasterMenu", lambda _, action: menu.remove(action), raising=False
    )
    for name in (
        *(
            "addCustomActionForLayerType",
            "addCustomActionForLayer",
            "removeCustomActionForLayerType",
        ),
        *("registerCustomDropHandler", "unregisterCustomDropHandler"),
    ):
        monkeypatch.setattr(qgis_iface, name, lambda *_: None, raising=False)
    monkeypatch.setattr(fusion_dialog, "_SETTLE", 5)  # nobody is typing
    QgsSettings().remove("bandfusion")
    plugin.unload()
    loaded = bandfusion.classFactory(qgis_iface)
    loaded.initGui()
    assert len(menu) == 3
    yield loaded
    loaded.unload()
    assert not menu and not [
        thread for thread in threading.enumerate() if thread.name.startswith("bandfusion")
    ]
    plugin.initProcessing()


@pytest.fixture
def batch_dialog(plugin, qgis_iface, monkeypatch):
    """Opens a tool's batch dialog, whose rows then run in the main thread, as on QGIS 3.22.

    QGIS 3.44 now and then drops the task of the next row, whatever the tool (qgis/QGIS#53806).
    """
    from qgis.core import QgsApplication, QgsProcessingAlgorithm
    from qgis.gui import QgsLayerTreeView
    from support import wait_until

    from bandfusion.plugin.tools.base import Tool

    monkeypatch.setattr(qgis_iface, "layerTreeView", QgsLayerTreeView, raising=False)
    unthreaded = QgsProcessingAlgorithm.FlagNoThreading
    monkeypatch.setattr(Tool, "flags", lambda tool: super(Tool, tool).flags() | unthreaded)

    def opened(name):
        from processing.gui.BatchAlgorithmDialog import BatchAlgorithmDialog

        registry = QgsApplication.processingRegistry()
        return BatchAlgorithmDialog(registry.createAlgorithmById(f"bandfusion:{name}"))

    yield opened
    # The batch's progress task ends through the event loop, and QGIS cannot exit before it has.
    wait_until(lambda: not QgsApplication.taskManager().countActiveTasks())
    gc.collect()  # or a later test's worker thread may be the one to destroy the dialog


@pytest.fixture
def gate(monkeypatch):
    """Holds every fusion at its first tile while it is closed, so that tests can act mid-run."""
    from bandfusion.algorithms.core.progress import reader_progress
    from bandfusion.algorithms.pipeline.fit import FittedStep

    is_open, reached, tile = threading.Event(), threading.Event(), FittedStep.tile

    def held(step, window):
        assert is_open.is_set() or threading.current_thread() is not threading.main_thread()
        reached.set()
        while not is_open.wait(0.01):
            reader_progress().check()
        return tile(step, window)

    is_open.set()
    is_open.reached = reached
    monkeypatch.setattr(FittedStep, "tile", held)
    yield is_open
    is_open.set()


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


@pytest.fixture
def assert_under(request):
    return partial(known_misses.check, request.node.name)
