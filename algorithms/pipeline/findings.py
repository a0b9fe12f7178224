"""Telling the user what checking a fitted result found."""

from __future__ import annotations

import numpy as np

from ..core.grid import Window
from ..core.pair import Chip, Sample
from ..core.progress import Progress
from ..estimation.sampling import gathered
from ..measurement.sensor import Sensor
from ..methods.base import Fitted, Scene
from ..methods.estimator.guide import noise_shares
from .agreement import Consistency
from .guard import BREAK_EVEN, Verdict

_CHIPS = 4
_MISFIT_SIDE = 40  # coarse pixels
_NOTABLE_DISAGREEMENT = 0.02  # of the ground; real pairs of one date stay under it
_MOSTLY_NOISE = 1.0  # see `noise_shares`


def tell_of_guard(verdict: Verdict | None, scene: Scene, progress: Progress) -> None:
    if verdict is None:
        progress.log("Guard: the layers share too little unbroken ground for a trial.")
        return
    error = verdict.errors.mean()
    progress.log(f"Guard: on a reduced sample, the error is {error:.2f} of plain enlargement's.")
    for shares, subject, simpler in (
        (verdict.network, "the network", "its linear estimate"),
        (verdict.detail, "sharpening", "plain enlargement"),
    ):
        for found, tell, outcome in (
            (
                shares < BREAK_EVEN,
                progress.warn,
                f"worse than {simpler}, so the result leans on that",
            ),
            (
                (shares >= BREAK_EVEN) & (shares < 1),
                progress.log,
                f"little better than {simpler}, so it is held back",
            ),
        ):
            if found.any():
                tell(f"{scene.naming(found)}: on a reduced sample, {subject} came out {outcome}.")


def disagreeing(sample: Sample, sensor: Sensor) -> float:
    """Gives the share of the sampled ground on which the images show different things."""
    return sensor.agreement.share(sample.chips) if sensor.agreement else sample.disagreement


def checked(guarded: Fitted, scene: Scene, progress: Progress) -> tuple[dict[str, str], float]:
    """Reports how well the images agree with one another and with the result, by label. The number
    is the worst band's misfit."""
    chips = scene.sample.chips[:_CHIPS]
    values = gathered((chip.coarse.data for chip in chips), (chip.trusted for chip in chips))
    _tell_of_noise(values, scene, progress)
    share = disagreeing(scene.sample, scene.sensor)
    if scene.sensor.agreement and share >= _NOTABLE_DISAGREEMENT:
        progress.warn(
            f"The two images disagree on {share:.0%} of the sampled ground, as under a cloud, a "
            "shadow or a change; it gets no detail, and `diagnostics` maps it."
        )
    chip = _middle(max(scene.sample.inliers, key=lambda chip: int(chip.trusted.sum())))
    fused = guarded(chip, chip.whole, progress)
    misfit = Consistency.of(fused, chip, scene.sensor, values.std(axis=1))
    findings = {"Disagreement": f"{share:.1%} of the sampled ground", "Misfit": str(misfit)}
    for label, text in findings.items():
        progress.log(f"{label}: {text}.")
    return findings, float(misfit.found.max())


def _tell_of_noise(coarse: np.ndarray, scene: Scene, progress: Progress) -> None:
    if noise_shares(scene.sample.inliers, scene.sensor).min() > _MOSTLY_NOISE:
        progress.warn(
            "The guide's finest detail is mostly noise or speckle, so little of it is used, and "
            "the result is not as sharp as its pixels."
        )
    ratio = np.median(np.sqrt(np.square(coarse).mean(axis=1)) / scene.sensor.noise)
    progress.log(f"Estimated SNR: {20 * np.log10(max(ratio, 1)):.0f} dB in the coarse bands.")


def _middle(chip: Chip) -> Chip:
    """Cuts out a piece around the middle of the chip's trusted pixels."""
    row, col = np.argwhere(chip.trusted)[chip.trusted.sum() // 2] - _MISFIT_SIDE // 2
    middle = Window(max(int(row), 0), max(int(col), 0), _MISFIT_SIDE, _MISFIT_SIDE)
    return chip.near(chip.geometry.fine_window(middle, chip.fine.shape))[0]
