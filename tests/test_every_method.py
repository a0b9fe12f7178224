"""One whole run of every method, which the old libraries and Windows must also pass."""

import numpy as np
import pytest
from osgeo import gdal
from scipy import ndimage
from support import ergas, grid, ground, read, reduce, spectral_tags, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.methods.registry import METHODS

# Sentinel-2's bands at 10 m and at 20 m, in nanometres.
FINE, COARSE = [490, 560, 665, 842], [705, 740, 783, 865, 1610, 2190]


@pytest.fixture
def folder(tmp_path):
    """Its name is not in Windows's default code page."""
    (tmp_path / "снимок 1").mkdir()
    return tmp_path / "снимок 1"


@pytest.mark.parametrize("name", METHODS)
def test_a_method_beats_enlargement(name, pair, cube, folder):
    method, scene = METHODS[name], ground(128, 10)
    if method.spectral:
        coarse, guide, truth = cube.hsi, cube.msi, cube.truth
    elif method.takes([None], [None] * 4):
        coarse, guide, truth = pair.ms, pair.pan, pair.truth
    else:
        fine, truth = scene[[0, 1, 2, 6]], scene[[3, 4, 5, 7, 8, 9]]
        guide = write(folder / "10.tif", fine, grid(10), Metadata=spectral_tags(FINE))
        coarse = write(
            folder / "20.tif", reduce(truth, 2), grid(20), Metadata=spectral_tags(COARSE)
        )
    fused = read(workflows.sharpen(coarse, folder / "out.tif", guide=guide, method=name))
    values = read(coarse)
    ratio = truth.shape[1] // values.shape[1]
    enlarged = np.kron(values, np.ones((ratio, ratio)))
    assert ergas(truth, fused) < 0.8 * ergas(truth, ndimage.uniform_filter(enlarged, (1, 3, 3)))


def test_layers_far_apart_and_in_two_crss_are_lined_up(pair, folder):
    moved = pair.other_ms(pair.ms_values, grid(4, 30, -22))
    ms = folder / "ms.tif"
    gdal.Warp(str(ms), str(moved), dstSRS="EPSG:32632", resampleAlg="cubic", dstNodata=0)
    options = workflows.FusionOptions(extent=(500_040, 4_999_860, 500_140, 4_999_960))
    fused = read(workflows.pansharpen(pair.pan, ms, folder / "out.tif", options=options))
    truth = pair.truth[:, 40:140, 40:140]
    enlarged = np.kron(pair.ms_values, np.ones((4, 4)))[:, 40:140, 40:140]
    assert ergas(truth, fused) < 0.8 * ergas(truth, enlarged)


def test_the_reports(pair, cube, folder):
    reports = [folder / f"{name}.html" for name in ("quality", "qnr", "cnbtd")]
    fused = workflows.pansharpen(pair.pan, pair.ms, folder / "out.img")
    truth = write(folder / "truth.tif", pair.truth, grid(1))
    workflows.quality(truth, fused, 4, report=reports[0], table=folder / "scores.csv")
    workflows.qnr(fused, pair.ms, pair.pan, report=reports[1])
    workflows.cnbtd(cube.hsi, cube.msi, folder / "cube.tif", report=reports[2])
    assert all("data:image/png" in path.read_text(encoding="utf-8") for path in reports)
