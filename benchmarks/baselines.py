"""The published methods, beside the stored runs of their authors' code."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.grid import gain_for_sigma
from bandfusion.algorithms.workflows import FusionOptions
from scripts.checkout import data_folder

from .cubes import QUIET, SIGMA
from .timing import cpu_seconds

Rows = Iterator[list[object]]

BASELINES = ("cnmf", "hysure", "fuse", "scott", "stereo")
_STORED_SETTINGS = {
    "components": r"(?:p=|F=|x\d+x|^)(\d+)",
    "spatial_rank": r"ranks (\d+)",
    "regularisation": r"(?:lambda_phi=|prior )([\d.e-]+)",
}


def stored_runs(table: str, scene: str) -> list[dict[str, str]]:
    with (data_folder() / "expected" / table).open() as file:
        return [row for row in csv.DictReader(file) if row["scene"] == scene]


def with_true_operators(scene: Path, output: Path, method: str, **settings: object) -> Path:
    return workflows.sharpen(
        scene / "hsi.tif",
        output,
        guide=scene / "msi.tif",
        method=method,
        response_file=scene / "response.csv",
        options=FusionOptions(mtf=gain_for_sigma(SIGMA), coregister=False),
        progress=QUIET,
        **settings,
    )


def best_stored(scene: Path, method: str) -> tuple[dict[str, str], dict[str, object]]:
    """A method's best stored run, and its settings under our names."""
    runs = [
        row for row in stored_runs("peers_hsi.csv", scene.name) if row["method"].lower() == method
    ]
    best = max(runs, key=lambda row: float(row["PSNR"]))
    found = {
        name: re.search(pattern, best["settings"]) for name, pattern in _STORED_SETTINGS.items()
    }
    kinds = {"regularisation": float}
    return best, {name: kinds.get(name, int)(match[1]) for name, match in found.items() if match}


def hyperspectral_baselines(folder: Path) -> Rows:
    yield [
        "Scene",
        "Method",
        "Stored PSNR",
        "Ours, same settings",
        "Ours, defaults",
        "Stored seconds",
        "Our CPU seconds",
    ]
    output = folder / "o.tif"
    for scene in sorted((data_folder() / "hsi/simulated").iterdir()):
        for method in BASELINES:
            best, settings = best_stored(scene, method)
            scores = []
            for chosen in ({}, settings):
                seconds = cpu_seconds(partial(with_true_operators, scene, output, method, **chosen))
                scores.append(workflows.quality(scene / "reference.tif", output, 4).overall["PSNR"])
            psnrs = (f"{psnr:.2f}" for psnr in (float(best["PSNR"]), *scores[::-1]))
            yield [scene.name, method, *psnrs, best["seconds"], f"{seconds:.2f}"]


def pansharpening_baselines(folder: Path) -> Rows:
    """ERGAS over that of the toolbox's stored run, which for a network is its MTF-GLP-HPM."""
    peers = {"mtf_glp_hpm": "MTF_GLP_HPM", "gsa": "GSA"}
    methods = (*peers, "ikonos_quickbird", "pnn", "msdcnn")
    yield ["ERGAS over the toolbox's", *methods]
    for scene in sorted((data_folder() / "pan/test_reduced").iterdir()):
        stored = {row["method"]: row["ERGAS"] for row in stored_runs("peers_pan.csv", scene.name)}
        row: list[object] = [scene.name]
        for method in peers if "worldview" in scene.name else methods:
            layers = [scene / "ms.tif", scene / "pan.tif"]
            fused = workflows.sharpen(layers, folder / "o.tif", method=method, progress=QUIET)
            ours = workflows.quality(scene / "reference.tif", fused, 4).overall["ERGAS"]
            row.append(f"{ours / float(stored['toolbox_' + peers.get(method, 'MTF_GLP_HPM')]):.3f}")
        yield row + [""] * (len(methods) + 1 - len(row))
