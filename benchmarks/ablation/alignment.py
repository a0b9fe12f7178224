"""The stages that line a pair up, on training scenes one scale down."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy import ndimage

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.displacement import Displacement
from bandfusion.algorithms.core.grid import Geometry
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Pair
from bandfusion.algorithms.core.warping import Guide
from bandfusion.algorithms.measurement import consensus, field, locating, measurement, search
from scripts.checkout import data_folder

from ..alignment import (
    BAND_OFFSETS,
    QUIET,
    Field,
    centres,
    ergas,
    field_error,
    fuse,
    load,
    our_field,
    seen,
    shift,
    turn,
    warp,
)
from .stage import Stage

_TESTS = "tests/test_alignment.py::test_"


@cache
def _scene(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """The PAN and the truth, 256 pixels a side."""
    scene = data_folder() / "pan/train/pleiades_melbourne_park"
    pan = workflows.degrade(
        scene / "pan.tif", folder / "pan.tif", 4, grid=scene / "ms.tif", progress=QUIET
    )
    return load(pan), load(scene / "ms.tif")


def _result_error(fault: Field | None, offsets: np.ndarray | None, folder: Path) -> float:
    """ERGAS."""
    pan, truth = _scene(folder)
    return ergas(truth, fuse(folder, pan, seen(truth, fault, offsets), "fast"), (64, 64))


def _field_error(fault: Field, side: int, folder: Path) -> float:
    """In fine pixels, on the scene mirrored to `side`."""
    pan, truth = (np.pad(x, [(0, 0), *[(0, side - 256)] * 2], "symmetric") for x in _scene(folder))
    wanted = np.array(fault(*centres(truth.shape)))
    return field_error(our_field(pan, seen(truth, fault)), wanted)


def _cloudy(folder: Path, fault: Field | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The PAN and the MS under clouds that lie 4 pixels apart, and the ground clear of them."""
    pan, truth = _scene(folder)
    cloud = ndimage.gaussian_filter(np.random.default_rng(2).normal(size=(256, 256)), 9)
    light = 5 * truth.mean() * np.clip(3 * (cloud / cloud.std() - 1), 0, 2).astype("f")
    clear = ndimage.distance_transform_edt(light == 0) > 16
    return pan + np.roll(light, 4, axis=0), seen(truth + light, fault), clear


def _field_under_clouds(folder: Path) -> float:
    fault = warp(2, 300)
    pan, ms, _ = _cloudy(folder, fault)
    return field_error(our_field(pan, ms), np.array(fault(*centres(pan.shape))))


def _ground_between_clouds(folder: Path) -> float:
    pan, ms, clear = _cloudy(folder, None)
    error = fuse(folder, pan, ms, "linear") - _scene(folder)[1]
    return float(np.sqrt(np.square(error[:, clear]).mean()))


def _island(folder: Path) -> float:
    """The field's error for a little land in open water."""
    pan, truth = (
        np.pad(x[:, :64, :64], [(0, 0), (224, 224), (224, 224)], constant_values=x.min())
        for x in _scene(folder)
    )
    random, fault = np.random.default_rng(0), shift(5, -3)
    pan, ms = (x + random.normal(0, 2, x.shape) for x in (pan, seen(truth, fault)))
    return field_error(our_field(pan, ms), np.array(fault(*centres(truth.shape))))


def _displacement(fine: np.ndarray, coarse: np.ndarray, ratio: int) -> Displacement:
    pair = Pair(Image.of(fine), Image.of(coarse), Geometry((ratio, ratio)))
    return measurement.measure_pair(pair, QUIET)[0].displacement


def _offset_error(folder: Path) -> float:
    """The worst band's, in fine pixels."""
    pan, truth = _scene(folder)
    offsets = np.array([[0, 0], [1, 1], [-3, 1], [1, -5.0]])
    found = _displacement(pan, seen(truth, None, offsets), 4)
    return float(np.hypot(*(4 * (found.offsets + found.shift) - offsets).T).max())


def _over_sea(_folder: Path) -> float:
    """One plus the displacement that is found between the bands of one Sentinel-2 product."""
    scene = data_folder() / "sentinel2/hard/sea_clouds_38l"
    return 1 + _displacement(load(scene / "b10.tif"), load(scene / "b20.tif"), 2).largest


def _overcast(_folder: Path) -> float:
    """The same for Landsat's visible bands. They start half a PAN pixel further in."""
    scene = data_folder() / "pan/hard/landsat8_cloudy"
    fine, coarse = Image.of(load(scene / "pan.tif")), Image.of(load(scene / "ms.tif")[1:4])
    pair = Pair(fine, coarse, Geometry((2, 2), (0.5, 0.5)))
    return 1 + measurement.measure_pair(pair, QUIET)[0].displacement.largest


def _unguided(chips: object, fit: object = Guide.fit) -> Guide:
    guide = fit(chips)
    return replace(guide, slopes=0 * guide.slopes)


def _unchanged(_first: object, displacement: Displacement, *_: object) -> Displacement:
    return displacement


_WARPED = partial(_result_error, warp(2, 200), None)
_APART = partial(_result_error, None, BAND_OFFSETS)

STAGES = [
    Stage(f"alignment: {name}", partial(patch.object, *off), error, test)
    for name, off, error, test in (
        (
            "wide search",
            (locating, "search", lambda *_: Displacement()),
            partial(_field_error, shift(-40, 30), 256),
            f"{_TESTS}a_far_shift_is_found",
        ),
        (
            "turn in the search",
            (search, "_best_turn", lambda *_: None),
            partial(_field_error, turn(32, 1024), 1024),
            f"{_TESTS}a_turn_of_many_pixels_is_found_with_a_far_shift",
        ),
        (
            "strongest cells",
            (locating, "_STRONG_SHARE", 0),
            _island,
            f"{_TESTS}a_little_land_in_open_water_is_enough",
        ),
        (
            "field",
            (locating, "_support", lambda _: 0),
            _WARPED,
            f"{_TESTS}a_field_is_followed_and_not_read_as_blur",
        ),
        (
            "survey",
            (locating, "_with_surveyed_field", _unchanged),
            partial(_field_error, warp(2, 160), 640),
            f"{_TESTS}a_quick_warp_is_followed_on_a_larger_scene",
        ),
        (
            "cloud weights",
            (field, "_cloud_weights", lambda cells, _: np.ones(cells.count)),
            _field_under_clouds,
            f"{_TESTS}cloud_water_and_gaps_take_the_field_from_around",
        ),
        (
            "band offsets",
            (locating, "with_offsets", _unchanged),
            _APART,
            f"{_TESTS}bands_that_lie_apart_get_offsets_of_their_own",
        ),
        (
            "offsets measured again",
            (measurement, "with_better_offsets", _unchanged),
            _offset_error,
            f"{_TESTS}offsets_of_part_of_a_pixel_are_exact_though_the_bands_are_aliased",
        ),
        (
            "ground under cloud",
            (measurement, "share_in_line", lambda *_: 0),
            _overcast,
            f"{_TESTS}ground_under_mostly_cloud_is_not_moved_by_the_clouds_parallax",
        ),
        (
            "guide",
            (Guide, "fit", _unguided),
            _WARPED,
            f"{_TESTS}the_guide_restores_what_interpolation_misplaces",
        ),
        (
            "the guide's local gains",
            (Guide, "local_gains", lambda _, coarse, __: np.ones_like(coarse)),
            _APART,
            f"{_TESTS}the_guide_follows_a_contrast_that_reverses",
        ),
        (
            "motion of clouds",
            (measurement, "fine_band_spread", lambda *_: 0),
            _over_sea,
            f"{_TESTS}the_motion_of_clouds_between_bands_is_no_displacement",
        ),
        (
            "consensus",
            (consensus, "disagreements", lambda chips, _: [np.False_] * len(chips)),
            _ground_between_clouds,
            "tests/test_measurement.py::test_a_measurement_leaves_the_cloud_out_of_its_inliers_and_its_blur",
        ),
    )
]
