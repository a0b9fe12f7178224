"""Every example in a docstring under algorithms/ runs, in a folder of tiny made-up scenes."""

import ast
import doctest
from importlib import import_module
from pathlib import Path

import pytest
from support import CubeScene, PanScene, grid, write

from scripts.checkout import ROOT

DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef)


def examples():
    """They are found in the text, as importing a module can need PyTorch."""
    for path in sorted((ROOT / "algorithms").rglob("*.py")):
        text = path.read_text(encoding="utf-8")
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for node in ast.walk(ast.parse(text)) if ">>>" in text else ():
            if isinstance(node, DOCUMENTED) and ">>>" in (ast.get_docstring(node) or ""):
                needs_torch = "\nimport torch" in text or "require('torch')" in ast.unparse(node)
                yield pytest.param(
                    module,
                    node,
                    id=f"{module}.{getattr(node, 'name', '__doc__')}",
                    marks=[pytest.mark.conda] * needs_torch,
                )


@pytest.fixture
def scenes(tmp_path, monkeypatch):
    """pan.tif, ms.tif and their truth.tif; hsi.tif, msi.tif and their cube.tif; scenes/farm."""
    monkeypatch.chdir(tmp_path)
    write("truth.tif", PanScene(tmp_path, 96).truth, grid(1))
    write("cube.tif", CubeScene(tmp_path).truth, grid(1))
    Path("scenes/farm").mkdir(parents=True)
    write("scenes/farm/reference.tif", PanScene(Path("scenes/farm")).truth, grid(1))


@pytest.mark.usefixtures("scenes")
@pytest.mark.parametrize(("module", "node"), list(examples()))
def test_an_example_prints_what_it_shows(module, node):
    loaded, report = import_module(f"bandfusion.{module}"), []
    example = doctest.DocTestParser().get_doctest(
        ast.get_docstring(node), vars(loaded), module, loaded.__file__, node.body[0].lineno - 1
    )
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    outcome = runner.run(example, out=report.append)
    assert outcome.attempted and not outcome.failed, "".join(report)


def test_every_public_function_has_an_example():
    workflows = import_module("bandfusion.algorithms.workflows")
    functions = [name for name in workflows.__all__ if name.islower()]
    assert functions and all(">>>" in getattr(workflows, name).__doc__ for name in functions)
