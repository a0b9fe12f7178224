"""Bands that cover only part of a scene."""

from __future__ import annotations

import os
from pathlib import Path
from unittest.mock import patch

import numpy as np
from osgeo import gdal, gdal_array

from bandfusion.algorithms import workflows
from bandfusion.algorithms.pipeline.band_gaps import SecondFit

from .stage import Stage

_RATIO = 4
_GUIDE_BANDS = 6


def _error(folder: Path) -> float:
    """ERGAS of a HyMap cube, simulated, whose longer wavelengths are missing on its left half."""
    cube = Path(os.environ["BANDFUSION_DATA"], "hsi/cubes/hymap_berlin/cube.tif")
    truth, hsi, msi, fused = (folder / f"{name}.tif" for name in ("truth", "hsi", "msi", "fused"))
    gdal.Translate(str(truth), str(cube), outputType=gdal.GDT_Float32)
    groups = np.array_split(gdal_array.LoadFile(str(truth)), _GUIDE_BANDS)
    guide = np.stack([group.mean(axis=0) for group in groups])
    gdal_array.SaveArray(guide, str(msi), prototype=str(truth))
    coarse = gdal.Open(str(workflows.degrade(truth, hsi, _RATIO)), gdal.GA_Update)
    gap = np.full((coarse.RasterYSize, coarse.RasterXSize // 2), np.nan)
    for index in range(coarse.RasterCount // 2, coarse.RasterCount):
        coarse.GetRasterBand(index + 1).WriteArray(gap)
    del coarse
    quiet = workflows.Progress().muted()
    workflows.cnbtd(hsi, msi, fused, progress=quiet)
    return workflows.quality(truth, fused, _RATIO, progress=quiet).overall["ERGAS"]


STAGES = [
    Stage(
        "band gaps: second fit",
        lambda: patch.object(SecondFit, "fit", lambda *_: None),
        _error,
        "tests/test_gaps.py::test_every_value_of_a_cube_with_part_of_its_swir_is_fused",
    )
]
