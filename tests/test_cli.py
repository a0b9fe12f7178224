"""The command `bandfusion`."""

import os
import re
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from support import X, Y, leftovers, read

from bandfusion.algorithms import workflows
from bandfusion.algorithms.declarations import all_tools
from bandfusion.cli.main import main
from bandfusion.cli.parsing import flag_of, parsed
from scripts.checkout import ROOT


def run(*arguments):
    return main([str(one) for one in arguments])


@pytest.mark.parametrize("tool", all_tools(), ids=lambda tool: tool.name)
def test_each_tools_help_lists_its_parameters(tool, capsys):
    with pytest.raises(SystemExit) as ended:
        run(tool.name, "--help")
    text = capsys.readouterr().out
    assert ended.value.code == 0 and all(flag_of(one) in text for one in tool.parameters)


def test_it_gives_what_python_does_and_prints_its_results(pair, capsys):
    given = (
        "--input",
        pair.ms,
        pair.pan,
        "--method",
        "linear",
        "--no-coregister",
        "--bands",
        "2,1",
    )
    assert run("sharpen", *given, "--extent", X, Y - 50, X + 60, Y, "--output", pair.out) == 0
    assert capsys.readouterr().out == f"OUTPUT: {pair.out}\n"
    options = workflows.FusionOptions(coregister=False, bands="2,1", extent=(X, Y - 50, X + 60, Y))
    other = workflows.sharpen(
        [pair.ms, pair.pan], pair.folder / "o.tif", method="linear", options=options
    )
    assert np.array_equal(read(pair.out), read(other))
    assert run("quality", "--reference", other, "--fused", pair.out, "--ratio", 4, "-q") == 0
    shown = capsys.readouterr()
    assert "ERGAS: 0\n" in shown.out and not shown.err


@pytest.mark.parametrize(
    "extent", ["-75.8,37.5,-75.7,37.6 EPSG:4326", "-75.8 37.5 -75.7 37.6 EPSG:4326"]
)
def test_an_extent_west_of_greenwich(extent):
    values = parsed(["series", "--extent", *extent.split(), "--output", "x"], all_tools())
    assert vars(values)["EXTENT"] == workflows.Area((-75.8, 37.5, -75.7, 37.6), "EPSG:4326")


def test_exit_codes(pair, capsys):
    assert run("sharpen", "--input", pair.ms, pair.pan, "--bands", "9", "--output", pair.out) == 1
    assert "Error: --bands cannot include '9'" in capsys.readouterr().err
    with pytest.raises(SystemExit) as ended:
        run("sharpen", "--input", pair.ms)
    assert ended.value.code == 2 and "--output" in capsys.readouterr().err
    for day, names in (("2024-05-01", ("ms.tif", "pan.tif")), ("2024-06-01", ("ms.tif",))):
        (pair.folder / "in" / day).mkdir(parents=True)
        for name in names:
            os.link(pair.folder / name, pair.folder / "in" / day / name)
    assert run("series", "--input", pair.folder / "in", "--output", pair.folder / "out") == 3


def test_a_bar_on_a_terminal_and_a_clean_stop_on_ctrl_c(pair, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert run("dccnp", "--pan", pair.pan, "--ms", pair.ms, "--output", pair.out) == 0
    assert re.search(r"\[#*-*\] +\d+%", capsys.readouterr().err)
    pair.out.unlink()
    threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    assert run("dccnp", "--pan", pair.pan, "--ms", pair.ms, "--output", pair.out) == 130
    assert not pair.out.exists() and not leftovers(pair.folder)


def test_without_gdal_it_has_a_version_and_says_how_to_get_it(tmp_path):
    (tmp_path / "bandfusion").symlink_to(ROOT)
    (tmp_path / "osgeo.py").write_text("raise ImportError('no osgeo')")

    def command(*arguments):
        line = [sys.executable, "-m", "bandfusion", *arguments]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)

    assert re.fullmatch(r"bandfusion \d\.\d\.\d\n", command("--version").stdout)
    ended = command("sharpen", "--input", "a.tif", "--output", "b.tif")
    assert ended.returncode == 4 and "conda install" in ended.stderr
