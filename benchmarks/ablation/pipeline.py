"""The stages that every method shares, on a Sentinel-2 training scene one scale down."""

from __future__ import annotations

from pathlib import Path
from unittest.mock import patch

import numpy as np
from osgeo import gdal, gdal_array

from bandfusion.algorithms import workflows
from bandfusion.algorithms.pipeline import grouping
from scripts.checkout import data_folder

from .stage import Stage

_QUIET = workflows.Progress().muted()


def _reduced(folder: Path) -> tuple[Path, Path, np.ndarray]:
    """The guide, the coarse bands and their truth."""
    scene = data_folder() / "sentinel2/train/terramesh_denmark"
    guide, coarse = (
        workflows.degrade(scene / name, folder / name, 2, progress=_QUIET)
        for name in ("b10.tif", "b20.tif")
    )
    return guide, coarse, gdal_array.LoadFile(str(scene / "b20.tif")).astype(float)


def _error(fused: Path, truth: np.ndarray) -> float:
    bands = gdal_array.LoadFile(str(fused))[: len(truth)]
    return float(np.mean(np.std(bands - truth, axis=(1, 2)) / truth.mean(axis=(1, 2)))) * 100


def _enlarged(folder: Path) -> float:
    guide, coarse, truth = _reduced(folder)
    stack = str(folder / "stack.tif")
    gdal.Translate(stack, str(coarse), widthPct=200, heightPct=200, resampleAlg="cubic")
    return _error(workflows.sharpen(stack, folder / "o.tif", guide=guide, progress=_QUIET), truth)


def _with_classes(folder: Path) -> float:
    guide, coarse, truth = _reduced(folder)
    bands = gdal_array.LoadFile(str(coarse))
    classes = 4 + (bands[3] > 2 * bands[0])
    mixed = str(folder / "mixed.tif")
    gdal_array.SaveArray(np.vstack([bands, [classes]]).astype("f"), mixed)
    workflows.cnbtd(mixed, guide, folder / "o.tif", progress=_QUIET)
    fused = gdal_array.LoadFile(str(folder / "o.tif"))
    changed = np.mean(fused[-1] != np.kron(classes, np.ones((2, 2))))
    return _error(folder / "o.tif", truth) + 100 * float(changed)


STAGES = [
    Stage(
        "pipeline: undoing an enlargement",
        lambda: patch.object(
            grouping, "find_interpolations", lambda source, _: [None] * source.band_count
        ),
        _enlarged,
        "tests/test_sharpen.py::test_every_way_of_giving_the_bands_agrees[cubic]",
    ),
    Stage(
        "pipeline: finding class bands",
        lambda: patch.object(
            grouping, "find_class_bands", lambda images: np.zeros(images[0].band_count, bool)
        ),
        _with_classes,
        "tests/test_sharpen.py::test_a_class_band_enters_no_fit",
    ),
]
