"""The layers import one way, checked on the graph of every import statement that ships."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest

from scripts.checkout import ROOT

# A layer may import only those before it.
LAYERS = [
    "algorithms.core",
    "algorithms.estimation",
    "algorithms.measurement",
    "algorithms.quality",
    "algorithms.methods",
    "algorithms.declarations",
    "algorithms.files",
    "algorithms.report",
    "algorithms.pipeline",
    "algorithms.series",
    "algorithms.live",
    "algorithms.workflows",
    "cli",
    "plugin",
]


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


FILES = {
    module_name(path): path
    for folder in ("algorithms", "cli", "plugin")
    for path in (ROOT / folder).rglob("*.py")
}


def imports(path, nodes=ast.walk):
    package = ".".join(("bandfusion", *path.relative_to(ROOT).parent.parts))
    for node in nodes(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            base = base.removeprefix("bandfusion.")
            for alias in node.names:
                yield f"{base}.{alias.name}" if f"{base}.{alias.name}" in FILES else base


GRAPH = {name: set(imports(path)) for name, path in FILES.items() if name != "algorithms"}


def layer_of(module):
    return next(rank for rank, layer in enumerate(LAYERS) if f"{module}.".startswith(f"{layer}."))


def test_every_module_is_in_a_layer_and_imports_only_from_below():
    edges = [(name, other) for name in GRAPH for other in GRAPH[name] if other in GRAPH]
    assert ("plugin.provider", "plugin.tools.fusion") in edges
    assert {layer_of(name) for name in GRAPH} == set(range(len(LAYERS)))
    assert not [edge for edge in edges if layer_of(edge[1]) > layer_of(edge[0])]


def test_no_modules_load_one_another():
    loading = {name: set(imports(FILES[name], ast.iter_child_nodes)) for name in GRAPH}
    order = list(TopologicalSorter(loading).static_order())
    assert order.index("algorithms.core.grid") < order.index("algorithms.pipeline.fitting")


@pytest.mark.parametrize(
    ("package", "home"),
    [
        ("qgis", "plugin."),
        ("osgeo", "algorithms.files."),
        ("torch", "algorithms.methods."),
        ("tensorly", "algorithms.methods."),
        ("matplotlib", "algorithms.report."),
    ],
)
def test_each_heavy_package_has_one_home(package, home):
    importers = [name for name in GRAPH if package in {x.split(".")[0] for x in GRAPH[name]}]
    assert importers and not [name for name in importers if not name.startswith(home)]


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in FILES.values())
    nodes = (node for tree in trees for node in ast.walk(tree))
    counts = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []
