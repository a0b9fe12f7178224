"""Thermal sharpening on real Landsat 8 scenes, beside the two usual methods.

The thermal band is recorded at 100 m and delivered at 30. So everything is first reduced to 120 m,
which is the truth, and the thermal band alone is then reduced further.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bandfusion.algorithms.core.degradation import simulate
from bandfusion.algorithms.core.grid import Geometry
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Chip
from bandfusion.algorithms.workflows import FusionOptions
from scripts.checkout import data_folder

from .population.cases import Case
from .population.imagery import QUIET, pixels
from .population.yardsticks import cubic

_RED, _NIR = 2, 3  # among the guide's bands, which run from blue to the second short-wave infrared
_TREES = 30


def thermal_cases() -> Iterator[Case]:
    data = data_folder()
    farms = data / "failing/thermal_speckle"
    scenes = {"farms": np.vstack([pixels(farms / "guide.tif"), pixels(farms / "thermal.tif")])}
    for path in (data / "pan/train_landsat/landsat8_elkton", data / "pan/hard/landsat8_cloudy"):
        scenes[path.name] = pixels(path / "ms.tif")[[1, 2, 3, 4, 5, 6, 8]]
    for name, bands in scenes.items():
        stack = simulate(*2 * [Image.of(bands)], Geometry((4, 4), sigma=0.4)).chip.coarse.data
        for ratio in (2, 3, 4):
            height, width = (side // ratio * ratio for side in stack.shape[1:])
            guide, truth = np.split(stack[:, :height, :width], [-1])
            chip = simulate(Image.of(guide), Image.of(truth), Geometry((ratio, ratio))).chip
            yield Case(chip, truth, f"{name}, ratio {ratio}")


def _with_residual(predicted: np.ndarray, chip: Chip) -> np.ndarray:
    return predicted + chip.resampler.cubic(chip.coarse.data - chip.resampler.down(predicted))


def tsharp(chip: Chip) -> np.ndarray:
    """A line in the vegetation's cover, and what it leaves (Agam et al. 2007)."""

    def cover(bands: np.ndarray) -> np.ndarray:
        ndvi = (bands[_NIR] - bands[_RED]) / (bands[_NIR] + bands[_RED])
        return 1 - np.maximum(1 - ndvi, 0) ** 0.625

    line = np.polyfit(cover(chip.reduced).ravel(), chip.coarse.data.ravel(), 1)
    return _with_residual(np.polyval(line, cover(chip.sharp))[None].astype(np.float32), chip)


def trees(chip: Chip) -> np.ndarray:
    """Bagged regression trees on the more uniform coarse pixels, and what they leave.

    This is the kind of the Data Mining Sharpener (Gao et al. 2012) and of pyDMS, not their code.
    """
    from sklearn.ensemble import BaggingRegressor
    from sklearn.tree import DecisionTreeRegressor

    means = chip.reduced
    spread = np.sqrt(np.maximum(chip.resampler.down(chip.sharp**2) - means**2, 0))
    variation = (spread / np.abs(means)).mean(axis=0)
    uniform = variation <= np.quantile(variation, 0.8)
    forest = BaggingRegressor(DecisionTreeRegressor(min_samples_leaf=5), _TREES, random_state=0)
    forest.fit(means[:, uniform].T, chip.coarse.data[0, uniform], 1 / variation[uniform])
    predicted = forest.predict(chip.sharp.reshape(len(means), -1).T)
    return _with_residual(predicted.reshape(1, *chip.fine.shape).astype(np.float32), chip)


def drift(fused: np.ndarray, chip: Chip) -> float:
    """How far the reduced result lies from the coarse band, as a share of that band's deviation."""
    return float(np.std(chip.resampler.down(fused) - chip.coarse.data) / chip.coarse.data.std())


def sharpened(case: Case, folder: Path) -> np.ndarray:
    """Our result at the thermal band's positions, where the truth and the other two results lie.

    Landsat's thermal camera sees clouds several pixels from where its other bands do.
    """
    options = FusionOptions(align_to="coarse")
    fused = case.sharpened(folder, QUIET, method="hypersharpening", options=options)
    return np.where(np.isnan(fused), cubic(case.chip), fused)


def thermal(folder: Path) -> Iterator[list[object]]:
    yield ["RMSE over cubic's", "TsHARP", "Trees", "BandFusion", "Its drift, %"]
    for case in thermal_cases():
        fused = sharpened(case, folder)
        results = (tsharp(case.chip), trees(case.chip), fused)
        shares = (case.error(result) / case.error(cubic(case.chip)) for result in results)
        yield [case.about, *(f"{x:.2f}" for x in shares), f"{100 * drift(fused, case.chip):.1f}"]
