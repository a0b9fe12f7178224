"""Finding the scenes of a test set, and other people's results for them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Union

import numpy as np

from ..core.errors import FusionError
from ..core.grid import Window
from ..core.progress import Progress
from ..core.redaction import display_name
from .array_files import MAX_VALUES, SUFFIXES, StoredArray, arrays_in
from .memory import as_bands
from .reader import open_raster

Item = Union[Path, StoredArray]  # a raster that GDAL opens, or an array

MAX_SCENES = 10_000

_RASTERS = (".tif", ".tiff", ".vrt", ".hdr")
# The names that each image goes by, in order of preference.
_ROLES = {
    "reference": ("reference", "gt", "i_gt", "ref", "truth", "hrms", "hrhs", "hrhsi"),
    "coarse": ("ms", "i_ms_lr", "lrms", "hsi", "lrhs", "lrhsi", "hs"),
    "guide": ("pan", "i_pan", "msi", "hrmsi", "rgb"),
}
_RESULTS = ("sr", "output", "fused", "result")
_RATIO_TOLERANCE = 0.03


@dataclass(frozen=True)
class ScoredScene:
    """One scene of a test set. It has no `reference` if it is at full resolution."""

    name: str
    coarse: Item
    guide: Item
    reference: Item | None

    def inputs(self) -> tuple[Path | np.ndarray, Path | np.ndarray]:
        """Gives the coarse image and the guide, as paths or as (band, row, column)."""
        if isinstance(self.coarse, Path) and isinstance(self.guide, Path):
            return self.coarse, self.guide
        found = [
            (coarse, guide)
            for coarse, guide in product(_layouts(self.coarse), _layouts(self.guide))
            if _is_a_pair(coarse.shape, guide.shape)
        ]
        if not found:
            raise FusionError(
                f"In the scene '{self.name}', the guide is not the coarse image's size times one "
                "ratio, in any order of the axes; check that both show the same ground.",
                "test_set",
            )
        # Rows that are taken for bands can make a pair too, but with far more bands.
        return min(found, key=lambda pair: len(pair[1]))


def _is_a_pair(coarse: Sequence[int], guide: Sequence[int]) -> bool:
    down, across = np.divide(guide[1:], coarse[1:])
    return bool(down >= 1 and abs(across / down - 1) <= _RATIO_TOLERANCE)


def read_whole(path: Path) -> np.ndarray:
    """Reads a raster as (band, row, column), with NaN for gaps."""
    raster = open_raster(path, "test_set", Progress().muted(), zero_fill=False)
    if len(raster.bands) * Window.whole(raster.shape).area > MAX_VALUES:
        raise raster.refusal(f"has over {MAX_VALUES:,} values; score it with the quality tool")
    image = raster.source.read(Window.whole(raster.shape))
    return np.where(image.measured, image.data, np.float32("nan"))


def _layouts(item: Item) -> list[np.ndarray]:
    """Reads an image as (band, row, column), in each way that its axes may be meant."""
    if isinstance(item, Path):
        return [read_whole(item)]
    values = as_bands(item.read(), "test_set")
    if len(item.shape) == 2:
        return [values]
    return [values, np.moveaxis(values, -1, 0)][:: -1 if item.bands_last else 1]


def read_as(item: Item, shape: Sequence[int], parameter: str) -> np.ndarray:
    """Reads an image that must have this (band, row, column) shape."""
    layouts = _layouts(item)
    for values in layouts:
        if values.shape == tuple(shape):
            return values
    raise FusionError(
        f"'{display_name(path_of(item))}' has the shape {layouts[0].shape}, where its scene has "
        f"{shape[0]} bands of {shape[1]} rows and {shape[2]} columns; give all bands, uncropped.",
        parameter,
    )


def path_of(item: Item) -> Path:
    return item if isinstance(item, Path) else item.path


def scenes_in(path: Path) -> list[ScoredScene]:
    """Lists the scenes of a file, of a folder that is one scene, or of a folder of such."""
    if not path.exists():
        raise FusionError(
            f"The test set '{display_name(path)}' does not exist; check its path.", "test_set"
        )
    scenes = _scenes_of(path)
    if not scenes and path.is_dir():
        scenes = [scene for entry in _entries(path) for scene in _scenes_of(entry)]
    if not 0 < len(scenes) <= MAX_SCENES:
        raise FusionError(
            f"The test set '{display_name(path)}' has {len(scenes):,} scenes, and must have 1 to "
            f"{MAX_SCENES:,}; give each files or arrays called ms and pan, or hsi and msi, with "
            "reference or gt for the truth.",
            "test_set",
        )
    lacking = [scene.name for scene in scenes if scene.reference is None]
    if 0 < len(lacking) < len(scenes):
        raise FusionError(
            f"The scene '{lacking[0]}' has no reference, though others have; give one for every "
            "scene, or for none.",
            "test_set",
        )
    return scenes


def _entries(folder: Path) -> list[Path]:
    """Lists the subfolders and images, with 2 before 10."""
    found = (
        entry
        for entry in folder.iterdir()
        if entry.name[0] != "."
        and (entry.is_dir() or entry.suffix.lower() in (*SUFFIXES, *_RASTERS))
    )
    return sorted(found, key=lambda entry: re.sub(r"\d+", lambda n: n[0].zfill(9), entry.name))


def _image_in(path: Path, names: Iterable[str], parameter: str) -> Item:
    """Gives a file's only image, or else the one that has one of these names."""
    if path.suffix.lower() in _RASTERS:
        return path
    arrays = arrays_in(path)
    found = [*arrays.values()] if len(arrays) == 1 else [arrays[n] for n in names if n in arrays]
    if not found:
        raise FusionError(
            f"The file '{display_name(path)}' has {len(arrays)} images; save one alone, or call it "
            f"{next(iter(names))}.",
            parameter,
        )
    return found[0]


def _split(item: Item) -> Sequence[Item]:
    return [item] if isinstance(item, Path) else item.scenes()


def _scenes_of(path: Path) -> list[ScoredScene]:
    named: Mapping[str, Item]
    if path.is_dir():
        named = {entry.stem.lower(): entry for entry in _entries(path) if entry.is_file()}
    else:
        named = {} if path.suffix.lower() in _RASTERS else arrays_in(path)
    images: dict[str, Sequence[Item]] = {}
    for role, names in _ROLES.items():
        if item := next((named[name] for name in names if name in named), None):
            images[role] = _split(
                _image_in(item, names, "test_set") if isinstance(item, Path) else item
            )
    if not {"coarse", "guide"} <= set(images):
        return []
    count, name = len(images["coarse"]), path.name if path.is_dir() else path.stem
    if any(len(listed) != count for listed in images.values()):
        counts = ", ".join(f"{len(listed)} {role}" for role, listed in images.items())
        raise FusionError(
            f"'{display_name(path)}' has unequal numbers of images ({counts}); give all of them "
            "four axes, with the scenes first.",
            "test_set",
        )
    references = images.get("reference", [None] * count)
    return [
        ScoredScene(f"{name} {number}" if count > 1 else name, *items)
        for number, items in enumerate(zip(images["coarse"], images["guide"], references), 1)
    ]


def results_in(folder: Path, scenes: Sequence[ScoredScene]) -> dict[str, Sequence[Item]]:
    """Gives each method's result for each scene. A method is a subfolder, or a single file."""
    entries = _entries(folder) if folder.is_dir() else []
    if not entries:
        raise FusionError(
            f"'{display_name(folder)}' is no folder of results; put a subfolder or a file in it "
            "for each method.",
            "results",
        )
    results: dict[str, Sequence[Item]] = {}
    for entry in entries:
        files = [one for one in _entries(entry) if one.is_file()] if entry.is_dir() else [entry]
        by_name = {file.stem: file for file in files}
        if all(scene.name in by_name for scene in scenes):
            files = [by_name[scene.name] for scene in scenes]
        elif len({re.sub(r"\d+", "", file.stem) for file in files}) > 1:
            raise FusionError(
                f"The results in '{display_name(entry)}' cannot be matched with the scenes; name "
                f"them as the scenes are, such as '{scenes[0].name}', or number them in order.",
                "results",
            )
        images = [one for file in files for one in _split(_image_in(file, _RESULTS, "results"))]
        if len(images) != len(scenes):
            raise FusionError(
                f"'{display_name(entry)}' has {len(images)} results for {len(scenes)} scenes; give "
                "one for each.",
                "results",
            )
        results[entry.name if entry.is_dir() else entry.stem] = images
    return results
