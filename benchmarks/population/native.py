"""Two tests with a truth at native scale, where a guide's noise and a band's softness show."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from bandfusion.algorithms.core.grid import Geometry, Window, sigma_for_gain
from bandfusion.algorithms.core.image import Image, per_band
from bandfusion.algorithms.core.pair import Chip
from bandfusion.algorithms.core.resample import Resampler, high_pass
from bandfusion.algorithms.pipeline.measuring import measure
from bandfusion.algorithms.pipeline.opening import open_pan_and_ms
from bandfusion.algorithms.workflows import FusionOptions
from scripts.checkout import data_folder

from .cases import Case
from .imagery import QUIET, pixels
from .yardsticks import textbook_glp

Rows = Iterator[list[object]]

_LEFT_OUT = Geometry((6, 6), sigma=sigma_for_gain(0.22))
_LARGEST = 540  # pixels a side
_PLANTED_EVERY = 24  # coarse pixels
_RED = np.array([-0.1, -0.1, 0.6, 0.1])  # of each band's mean


def left_out_case(scene: Path, band: int) -> Case:
    """One real 10 m band, reduced six times with 1% noise, under the other three."""
    bands = pixels(scene / "b10.tif")
    side = min(*bands.shape[1:], _LARGEST) // 6
    bands = bands[:, : 6 * side, : 6 * side]
    truth = bands[[band]]
    coarse = Resampler(_LEFT_OUT, truth.shape[1:], (side, side)).down(truth)
    coarse += np.random.default_rng(band).normal(0, 0.01 * truth.mean(), coarse.shape)
    return Case(Chip(Image.of(np.delete(bands, band, axis=0)), Image.of(coarse), _LEFT_OUT), truth)


def left_out_band(folder: Path) -> Rows:
    """The overshoot is how much stronger the result's detail is than would suit the truth best."""
    yield ["Left-out band", "Error over GLP's", "In the worst scene", "Overshoot, %"]
    for band, name in enumerate(("B2", "B3", "B4", "B8")):
        ratios, overshoots = [], []
        for scene in sorted((data_folder() / "sentinel2/train").iterdir()):
            case = left_out_case(scene, band)
            fused = case.sharpened(folder, QUIET)
            ratios.append(case.error(fused) / case.error(textbook_glp(case.chip)))
            ours, true = (high_pass(image, 2.0) for image in (fused, case.truth))
            overshoots.append(100 * (np.vdot(ours, ours) / np.vdot(ours, true) - 1))
        yield [name, float(np.exp(np.mean(np.log(ratios)))), max(ratios), np.median(overshoots)]


def real_chip(pair: Path, side: int = 128) -> Chip:
    """The middle of a real pair, lined up, on grids that share a corner."""
    options = FusionOptions(align_to="coarse")
    inputs = open_pan_and_ms(pair / "pan.tif", pair / "ms.tif", options, QUIET)
    lined_up = measure(inputs, options, QUIET, find_ratio=False).pair.sources
    row, col = ((length - side) // 2 for length in lined_up.coarse.shape)
    coarse = Window(row, col, side, side)
    chip = lined_up.cut(lined_up.geometry.fine_window(coarse, lined_up.fine.shape), coarse)
    return replace(chip, geometry=replace(chip.geometry, origin=(0.0, 0.0)))


def planted(chip: Chip) -> tuple[Chip, np.ndarray]:
    """The pair with red squares two coarse pixels wide, and what they add to the ground."""
    ratio = round(chip.geometry.ratio)
    squares = np.zeros(chip.fine.shape, np.float32)
    rng = np.random.default_rng(0)
    starts = [
        range(12 * ratio, side - 12 * ratio, _PLANTED_EVERY * ratio) for side in squares.shape
    ]
    for corner in np.stack(np.meshgrid(*starts), axis=-1).reshape(-1, 2):
        Window(*corner + rng.integers(ratio, size=2), 2 * ratio, 2 * ratio).cut(squares)[:] = 1
    coarse, reduced = chip.level()
    colour = _RED * coarse.mean(axis=(1, 2))
    details = [high_pass(image, 2.0).reshape(len(image), -1).T for image in (coarse, reduced)]
    weights = np.linalg.lstsq(*details, rcond=None)[0][:, 0]
    added = per_band(colour) * squares
    fine = Image.of(chip.sharp + np.float32(weights @ colour) * squares)
    return replace(chip, fine=fine, coarse=Image.of(coarse + chip.resampler.down(added))), added


def share_kept(plain: np.ndarray, with_squares: np.ndarray, added: np.ndarray) -> float:
    return float(np.vdot(with_squares - plain, added) / np.vdot(added, added))


def native_pairs() -> list[Path]:
    pairs = sorted((data_folder() / "pan/train").iterdir())
    return [pair for pair in pairs if not pair.name.endswith("_rr")]


def planted_objects(folder: Path) -> Rows:
    methods = ("dccnp", "fast", "linear")
    yield ["Share of the colour kept", *methods]
    for pair in native_pairs():
        chip = real_chip(pair)
        other, added = planted(chip)
        row: list[object] = [pair.name]
        for method in methods:
            results = (
                Case(c, added).sharpened(folder, QUIET, method=method) for c in (chip, other)
            )
            row.append(f"{share_kept(*results, added):.2f}")
        yield row
