"""Each method's output on small made-up scenes, so that no change to it goes unnoticed.

A pin says that a result is unchanged, not that it is right. After a change that is meant, judge it
by the benchmarks, and run `pytest tests/test_pins.py --repin`.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from support import CubeScene, grid, ground, read, reduce, spectral_tags, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.delivery import FORMS
from bandfusion.algorithms.core.grid import Geometry
from bandfusion.algorithms.methods.registry import METHODS

PINS = Path(__file__).with_name("pins.json")
TEN, TWENTY = [490, 560, 665, 842], [705, 740, 783, 865, 1610, 2190]
TOLERANCE = 0.01  # of the result's error; another BLAS or SciPy changes far less
# Rounding moves the denoiser's clusters and the solver's path, though hardly the size of the error.
UNSTEADY = dict.fromkeys(["fast, nearest", "fast, sharpened", "cnbtd, unrefined"], 0.25)


def noise(shape, deviation, seed):
    return np.random.default_rng(seed).normal(0, deviation, shape).astype("f")


def under_a_pan(folder, form=None):
    """The ground has texture and shading that the bands do not resolve."""
    truth = ground(128) * (1 + ndimage.gaussian_filter(noise((128, 128), 0.2, 0), 1))
    truth[3] += 0.3 * ground(128, 1, seed=4)[0]
    coarse = reduce(truth)
    if form:
        coarse = replace(FORMS[form], noise=0)(truth, Geometry((4, 4)), coarse.shape[1:])
    pan = np.tensordot([0.1, 0.3, 0.3, 0.3], truth, 1) + noise((128, 128), 12 if form else 2, 1)
    layer = write(folder / "ms.tif", coarse + noise(coarse.shape, 2, 2), grid(4))
    return layer, write(folder / "pan.tif", pan.astype("f"), grid(1)), truth


def sentinel2(folder):
    guides, truth = np.split(ground(96, 10)[[0, 1, 2, 6, 3, 4, 5, 7, 8, 9]], [4])
    truth[4:] += 0.3 * ground(96, 2, seed=7)
    coarse = reduce(truth, 2) + noise((6, 48, 48), 2, 0)
    guides = guides + noise(guides.shape, 2, 1)
    layer = write(folder / "20.tif", coarse, grid(20), Metadata=spectral_tags(TWENTY))
    return layer, write(folder / "10.tif", guides, grid(10), Metadata=spectral_tags(TEN)), truth


def a_cube(folder):
    scene = CubeScene(folder)
    return scene.hsi, scene.msi, scene.truth


def scene_for(method):
    if method.spectral:
        return a_cube
    return under_a_pan if method.takes([None], [None] * 4) else sentinel2


CASES = {name: (name, scene_for(method), {}) for name, method in METHODS.items()}
CASES["hypersharpening, four guides"] = ("hypersharpening", sentinel2, {})
CASES["cnbtd, unrefined"] = ("cnbtd", a_cube, {"refine": False, "terms": 4, "iterations": 4})
CASES["linear, crisp"] = ("linear", under_a_pan, {"sharpness": 1})
for form in ("nearest", "sharpened"):
    CASES[f"fast, {form}"] = ("fast", lambda folder, form=form: under_a_pan(folder, form), {})


@pytest.mark.parametrize("case", CASES)
def test_a_methods_output_is_as_pinned(case, tmp_path, request):
    method, scene, settings = CASES[case]
    coarse, guide, truth = scene(tmp_path)
    out = workflows.sharpen(coarse, tmp_path / "out.tif", guide=guide, method=method, **settings)
    errors = (read(out) - truth).ravel()
    # Random projections are few numbers, and each changes by the root mean square of any change.
    signs = np.random.RandomState(0).choice([-1, 1], (6, errors.size))
    found = [np.sqrt(np.mean(errors**2)), *(signs @ errors / np.sqrt(errors.size))]
    pins = json.loads(PINS.read_text())
    if request.config.getoption("--repin"):
        pins[case] = [round(float(value), 3) for value in found]
        lines = (f"{json.dumps(name)}: {pins[name]}" for name in sorted(pins) if name in CASES)
        PINS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    assert found[0] == pytest.approx(pins[case][0], rel=TOLERANCE / 5)
    assert found == pytest.approx(pins[case], abs=UNSTEADY.get(case, TOLERANCE) * pins[case][0])
