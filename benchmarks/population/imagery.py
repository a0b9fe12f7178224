"""The training imagery from which the population's truths are cut. No test scene is among it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from bandfusion.algorithms.core.degradation import at_coarse_scale
from bandfusion.algorithms.core.grid import Geometry, Window
from bandfusion.algorithms.core.resample import Resampler
from bandfusion.algorithms.pipeline.measuring import measure
from bandfusion.algorithms.pipeline.opening import open_layers, open_pan_and_ms
from bandfusion.algorithms.workflows import FusionOptions, Progress
from scripts.checkout import data_folder

from ..cubes import Cube

QUIET = Progress().muted()
_FOUR_BANDS = (480, 555, 660, 830)
_LANDSAT = (*_FOUR_BANDS, 1650, 2200)
_SENTINEL2 = (490, 560, 665, 842, 705, 740, 783, 865, 1610, 2190)
_PAN_GAIN = 0.2
_RIM = 6  # pixels; lining a real pair up leaves gaps this near its edges
_POTSDAM = Window(32, 0, 64, 128)  # the largest part without gaps


@dataclass(frozen=True)
class Scene:
    """Bands with their wavelengths in nm, and the real PAN on their grid if there is one."""

    name: str
    bands: np.ndarray
    wavelengths: np.ndarray
    pan: np.ndarray | None = None


def draw_scene(kind: str, rng: np.random.Generator) -> Scene:
    """Every place is equally likely, however many files show it."""
    patterns, read = _KINDS[kind]
    places: dict[str, list[Path]] = {}
    for path in sorted(path for pattern in patterns for path in data_folder().glob(pattern)):
        places.setdefault(re.sub(r"(_\d+)+$", "", path.stem), []).append(path)
    paths = list(places.values())[rng.integers(len(places))]
    return read(paths[rng.integers(len(paths))])


def pixels(path: Path) -> np.ndarray:
    source = open_layers(path, "image", QUIET).source
    return source.read(Window.whole(source.shape)).filled()


@cache
def _four_bands(path: Path) -> Scene:
    return Scene(path.stem, pixels(path), np.array(_FOUR_BANDS))


@cache
def _real_pair(folder: Path) -> Scene:
    options = FusionOptions(align_to="coarse")
    inputs = open_pan_and_ms(folder / "pan.tif", folder / "ms.tif", options, QUIET)
    pair = measure(inputs, options, QUIET, find_ratio=False).pair.sources
    images = at_coarse_scale(pair.chip(pair.overlap)[0], _PAN_GAIN)
    pan, bands = (image.filled()[:, _RIM:-_RIM, _RIM:-_RIM] for image in images)
    return Scene(folder.name, bands, np.array(_LANDSAT[: len(bands)]), pan)


@cache
def _sentinel2(folder: Path) -> Scene:
    """All ten bands at 20 m."""
    fine, coarse = (pixels(folder / name) for name in ("b10.tif", "b20.tif"))
    resampler = Resampler(Geometry((2, 2), sigma=0.45), fine.shape[1:], coarse.shape[1:])
    return Scene(folder.name, np.vstack([resampler.down(fine), coarse]), np.array(_SENTINEL2))


@cache
def _cube(folder: Path) -> Scene:
    cube = Cube.read(folder / "cube.tif", _POTSDAM if "potsdam" in folder.name else None)
    # A band that is dark throughout would decide a relative error.
    levels = cube.values.mean(axis=(1, 2))
    bright = levels > 0.1 * np.median(levels)
    return Scene(folder.name, cube.values[bright], cube.wavelengths[bright])


_KINDS = {
    "four bands": (["sharp/*.tif"], _four_bands),
    "real pair": (["pan/train/*", "pan/train_landsat/landsat7*"], _real_pair),
    "Sentinel-2": (["sentinel2/train/*"], _sentinel2),
    "cube": (["hsi/cubes/*", "hsi/enmap_potsdam"], _cube),
}
