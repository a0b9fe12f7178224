"""Pansharpening on imagery as vendors deliver it: scores against peers, and artefacts."""

from __future__ import annotations

import csv
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from bandfusion.algorithms.core.delivery import FORMS
from bandfusion.algorithms.core.image import erode
from bandfusion.algorithms.core.pair import Chip
from bandfusion.algorithms.core.resample import smooth
from bandfusion.algorithms.methods.registry import METHODS
from bandfusion.algorithms.pipeline.fitting import fit
from bandfusion.algorithms.pipeline.opening import open_pan_and_ms
from bandfusion.algorithms.pipeline.steps import plan_pair
from bandfusion.algorithms.quality.artefacts import artefacts
from bandfusion.algorithms.workflows import FusionOptions, Progress
from scripts.checkout import data_folder

from . import scenes

Rows = Iterator[list[object]]

OURS = ("dccnp", "fast", "linear")
QUIET = Progress().muted()
# The red and the near-infrared band, from 0, where they are not the third and the fourth.
RED_AND_NIR = {
    "landsat8_marburg": (3, 4),
    "landsat8_cloudy": (3, 4),
    "landsat8_pamplona": (0, 3),
    "worldview3_float": (4, 6),
}


def best_classical(data: Path) -> dict[tuple[str, str], float]:
    """The lowest ERGAS of GDAL and of release 1.0's classical methods, by scene and form."""
    best: dict[tuple[str, str], float] = {}
    with (data / "expected/peers_delivered.csv").open() as file:
        for row in csv.DictReader(file):
            if not row["method"].endswith("dccnp"):
                case = (row["scene"], row["form"])
                best[case] = min(best.get(case, np.inf), float(row["ERGAS"]))
    return best


def ergas_of(method: str, data: Path, scene: str, form: str, folder: Path) -> float:
    given = data / "pan/test_delivered" / scene
    reference = data / "pan/test_reduced" / scene / "reference.tif"
    files = (given / "pan.tif", given / f"{form}.tif", reference, folder / "out.tif")
    return scenes.score(method, *files, 4)["ERGAS"]


def delivered_scores(data: Path, folder: Path, methods: Sequence[str] = OURS) -> Rows:
    yield ["Scene", "Form", "Best classical peer", *methods]
    shares = []
    for (scene, form), best in best_classical(data).items():
        scores = [ergas_of(method, data, scene, form, folder) for method in methods]
        shares.append(np.divide(scores, best))
        yield [scene, form, best, *scores]
    yield ["Mean share of the peer's", " ".join(FORMS), 1.0, *np.mean(shares, axis=0).tolist()]


def real_pairs(data: Path) -> dict[str, tuple[Path, list[Path]]]:
    """The PAN and the MS files of every pair that is at its native resolution."""
    folders = sorted([*(data / "pan/test_full").iterdir(), *(data / "pan/hard").iterdir()])
    return {**{f.name: (f / "pan.tif", [f / "ms.tif"]) for f in folders}, **scenes.delivered(data)}


def fused_in_memory(method: str, pan: Path, ms: Sequence[Path]) -> tuple[np.ndarray, Chip]:
    """A method's whole result, and the measured pair that it was made from."""
    options = FusionOptions()
    pair = open_pan_and_ms(pan, ms, options, QUIET)
    result = fit(plan_pair(pair, METHODS[method], options), QUIET)
    pair, area = result.main.pair, result.outline.area
    return result.read(area).with_bands(pair.coarse.usable).filled(), pair.sources.chip(area)[0]


def ndvi_shift(fused: np.ndarray, chip: Chip, red: int, nir: int) -> float:
    """The mean NDVI of a result less that of its MS."""

    def mean_ndvi(image: np.ndarray, valid: np.ndarray) -> float:
        low, high = image[red, valid], image[nir, valid]
        return float(np.mean((high - low) / np.maximum(high + low, 1e-12)))

    return mean_ndvi(fused, chip.valid(chip.whole)) - mean_ndvi(chip.coarse.data, chip.trusted)


def broad_misfit(fused: np.ndarray, chip: Chip) -> float:
    """How far the reduced result is from the MS at scales of four coarse pixels and more.

    It is the root mean square of the worst band, as a share of that band's deviation.
    """
    clear = erode(chip.trusted, 4)
    misfit = smooth((chip.resampler.down(fused) - chip.coarse.data) * chip.trusted, 2.0)[:, clear]
    return float((np.sqrt(np.mean(misfit**2, axis=1)) / chip.coarse.pixels().std(axis=1)).max())


def artefact_scores(data: Path, _folder: Path, methods: Sequence[str] = OURS) -> Rows:
    yield ["Pair", "Method", "Invented texture", "Crushed, %", "NDVI shift", "Broad misfit, %"]
    for name, (pan, ms) in real_pairs(data).items():
        for method in methods:
            fused, chip = fused_in_memory(method, pan, ms)
            found = artefacts(fused, chip)
            assert found
            shift = ndvi_shift(fused, chip, *RED_AND_NIR.get(name, (2, 3)))
            crushed, misfit = 100 * found.crushed_share, 100 * broad_misfit(fused, chip)
            yield [name, method, found.invented_texture, f"{crushed:.2f}", f"{shift:+.4f}", misfit]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for table in (delivered_scores, artefact_scores):
            scenes.print_table(table(data_folder(), Path(folder), sys.argv[1:] or OURS))


if __name__ == "__main__":
    main()
