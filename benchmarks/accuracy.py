"""Scores on the test scenes, beside other tools'. Name sections to run only those."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bandfusion.algorithms import workflows
from scripts.checkout import data_folder

from . import scenes
from .ablation import ablation
from .baselines import hyperspectral_baselines, pansharpening_baselines, stored_runs
from .cubes import faults, unmixing, with_a_pan
from .delivered import artefact_scores, delivered_scores
from .population.error_bars import error_bars
from .population.judging import population
from .population.native import left_out_band, planted_objects
from .sentinel2 import SECTIONS as SENTINEL2_SECTIONS
from .thermal import thermal

Rows = Iterator[list[object]]


def _reduced_scenes() -> Iterator[tuple[str, tuple[Path, Path, Path]]]:
    for scene in sorted((data_folder() / "pan/test_reduced").iterdir()):
        yield scene.name, (scene / "pan.tif", scene / "ms.tif", scene / "reference.tif")


def peers(folder: Path) -> Rows:
    methods = ("dccnp", "fast", "linear")
    yield [
        "ERGAS / SAM",
        "Best peer",
        *methods,
        "Toolbox HPM",
        "Toolbox GSA",
        "dccnp over best peer",
    ]
    cases = [(name, files, "fine") for name, files in _reduced_scenes()]
    # This scene's PAN lies off its reference, and the peers had it so.
    cases += [(name, files, "coarse") for name, files, _ in cases if name == "worldview3_cdif"]
    for name, files, align_to in cases:
        theirs = {
            row["method"]: (float(row["ERGAS"]), float(row["SAM"]))
            for row in stored_runs("peers_pan.csv", name)
        }
        found = [scenes.score(method, *files, folder / "o.tif", 4, align_to) for method in methods]
        best = np.min(list(theirs.values()), axis=0)
        pairs = [
            best,
            *((s["ERGAS"], s["SAM"]) for s in found),
            theirs["toolbox_MTF_GLP_HPM"],
            theirs["toolbox_GSA"],
        ]
        yield [
            name + ", ALIGN_TO=coarse" * (align_to == "coarse"),
            *(f"{ergas:.3f} / {sam:.2f}" for ergas, sam in pairs),
            f"{found[0]['ERGAS'] / best[0]:.3f}",
        ]


def delivered(folder: Path) -> Rows:
    return delivered_scores(data_folder(), folder)


def artefacts(folder: Path) -> Rows:
    return artefact_scores(data_folder(), folder)


def sensors(folder: Path) -> Rows:
    methods = ("dccnp", "fast", "linear")
    yield ["ERGAS", *methods]
    for name, pan, ms, reference, ratio in scenes.other_sensors(data_folder(), folder):
        yield [
            name,
            *(
                scenes.score(m, pan, ms, reference, folder / "o.tif", ratio, "coarse")["ERGAS"]
                for m in methods
            ),
        ]


def hyperspectral(folder: Path) -> Rows:
    folders = sorted((data_folder() / "hsi/simulated").iterdir())
    yield ["PSNR / SAM", *(scene.name for scene in folders)]
    for title, settings in (
        ("`sharpen`", {}),
        ("`cnbtd`", {"method": "cnbtd"}),
        ("`cnbtd`, REFINE off", {"method": "cnbtd", "refine": False}),
    ):
        found = [_scores(scene, folder, **settings) for scene in folders]
        yield [title, *(f"{scores['PSNR']:.2f} / {scores['SAM']:.2f}" for scores in found)]
    tables = [stored_runs("peers_hsi.csv", scene.name) for scene in folders]
    for method in dict.fromkeys(row["method"] for row in tables[0]):
        best = [
            max((r for r in rows if r["method"] == method), key=lambda r: float(r["PSNR"]))
            for rows in tables
        ]
        yield [method, *(f"{float(row['PSNR']):.2f} / {float(row['SAM']):.2f}" for row in best)]


def _scores(scene: Path, folder: Path, **settings: object) -> dict[str, float]:
    workflows.sharpen(scene / "hsi.tif", folder / "o.tif", guide=scene / "msi.tif", **settings)
    return workflows.quality(scene / "reference.tif", folder / "o.tif", 4).overall


def pairs(folder: Path) -> Rows:
    yield ["Reduced again", "PSNR", "Cubic's PSNR", "RMSE over cubic's"]
    for name, (hsi, msi) in scenes.hyperspectral_pairs(data_folder()).items():
        ours, cubic = scenes.consistency(hsi, msi, folder / "o.tif")
        yield [name, ours["PSNR"], cubic["PSNR"], f"{ours['RMSE'] / cubic['RMSE']:.2f}"]


def main(names: list[str]) -> None:
    sections = {
        s.__name__: s
        for s in (
            population,
            left_out_band,
            planted_objects,
            error_bars,
            thermal,
            delivered,
            artefacts,
            peers,
            sensors,
            hyperspectral,
            pansharpening_baselines,
            hyperspectral_baselines,
            pairs,
            *SENTINEL2_SECTIONS,
            faults,
            with_a_pan,
            unmixing,
            ablation,
        )
    }
    for name in names or sections:
        with tempfile.TemporaryDirectory() as folder:
            scenes.print_table(sections[name](Path(folder)))


if __name__ == "__main__":
    main(sys.argv[1:])
