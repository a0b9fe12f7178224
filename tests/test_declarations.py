"""The tools' declarations, used as a command line would use them: without QGIS."""

import inspect
import subprocess
import sys

import pytest
from support import read, refusal

from bandfusion.algorithms import workflows
from bandfusion.algorithms.declarations import all_tools
from scripts.checkout import ROOT

TOOLS = {tool.name: tool for tool in all_tools()}


def test_they_load_without_the_heavy_packages():
    code = (
        "import sys, scripts.checkout, bandfusion.algorithms.declarations; "
        "print(*{'qgis', 'osgeo', 'scipy', 'torch', 'matplotlib'} & set(sys.modules))"
    )
    assert not subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).strip()


@pytest.mark.parametrize("name", TOOLS)
def test_a_declaration_fits_its_workflow_and_has_its_defaults(name):
    tool, signature = TOOLS[name], inspect.signature(getattr(workflows, name))
    needed = {one.name: ["a"] for one in tool.parameters if one.required and one.default is None}
    arguments = tool.arguments({**needed, "RATIO": 4, "FOLDER": "a"})
    differing = {
        keyword
        for keyword, value in signature.bind(**arguments).arguments.items()
        if signature.parameters[keyword].default not in (value, inspect.Parameter.empty)
    }
    assert differing == {"degrade": {"ratio"}, "train": {"minutes"}}.get(name, set())


def test_a_tool_runs_from_values_by_name(pair):
    tool = TOOLS["pansharpen"]
    values = {"PAN": pair.pan, "MS": pair.ms, "METHOD": "gsa", "BANDS": "2", "OUTPUT": pair.out}
    assert tool.results(workflows.pansharpen(**tool.arguments(values))) == {"OUTPUT": pair.out}
    assert read(pair.out).shape == (1, 192, 192)
    refusal(lambda: tool.arguments({**values, "MS": None}), "`ms` is missing")
    refusal(lambda: tool.arguments({**values, "METHOD": "fast"}), "`method` cannot be 'fast'")


@pytest.mark.parametrize(
    ("name", "keyword", "value", "allowed"),
    [
        ("degrade", "ratio", 0.5, "1 to 64"),
        ("degrade", "gain", 1, "0.01 to 0.99"),
        ("degrade", "response_sensor", "mine", "auto"),
        ("quality", "ratio", 65, "1 to 64"),
        ("train", "minutes", 0, "0.01 to 100000"),
        ("train", "steps", 0, "1 to 10000000"),
        ("train", "recipe", "mine", "standard, paper"),
    ],
)
def test_a_workflow_refuses_what_its_declaration_rules_out(name, keyword, value, allowed):
    keywords = {**({} if name == "train" else {"ratio": 4}), keyword: value}
    error = refusal(lambda: getattr(workflows, name)("a", "b", **keywords), allowed)
    assert error.parameter == keyword
