"""Fitting a plan: each step is measured, fitted and checked on a bounded sample."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.grid import sigma_for_gain
from ..core.machine import release_freed_memory
from ..core.pair import Sample
from ..core.progress import Progress, band_list, reading
from ..core.sensors import nominal_gain
from ..core.tiling import on_one_core
from ..estimation.floors import Floors
from ..files.alignment import lower_label
from ..files.reader import Raster
from ..files.spectral import wavelengths_of
from ..measurement.soft_bands import SoftBand
from ..methods.base import Scene
from .bad_bands import find_constant_bands, find_junk_bands, flagged
from .band_gaps import SecondFit
from .clouds import without_clouds
from .expectation import expectation
from .findings import checked, tell_of_guard
from .fit import Fit, Preparation
from .guard import judge
from .local_registration import LocalRegistration
from .measuring import measure
from .plan import Plan, Step
from .raster_pair import RasterPair
from .result import Result
from .soft_guides import find_soft_guides, with_soft_bands_sharpened
from .uncertainty import ErrorModel


@dataclass(frozen=True)
class MeasuredStep:
    """What a step's pair shows, whichever method and settings then sharpen it."""

    preparation: Preparation
    registration: LocalRegistration
    scene: Scene
    facts: Mapping[str, str]


def measure_step(step: Step, pair: RasterPair, progress: Progress) -> MeasuredStep:
    """Measures a step's pair, whose guide now has the results of the earlier steps."""
    release_freed_memory()
    soft: Sequence[SoftBand] = []
    junk: Sequence[int] = []
    constant: Sequence[int] = []
    whole, pair = pair, without_clouds(pair, step.label, progress)
    if step.method.spectral:
        soft = find_soft_guides(pair, progress)
        pair = with_soft_bands_sharpened(pair, soft)
        junk = find_junk_bands(pair, step.group.places, progress)
    pair, sample, alignment, facts = measure(
        flagged(pair, junk), step.options, progress, must_match=step.must_match
    )
    if step.method.spectral:
        constant = find_constant_bands(pair, sample, step.group.places, progress)
        varying = [n for n, index in enumerate(pair.coarse.usable) if index not in constant]
        if constant:
            sample = sample.mapped(lambda chip: chip.with_bands(varying))
    elif pair.geometry.same_grid:
        raise pair.fine.refusal(
            f"has the same pixel size as {lower_label(pair.coarse)} and shows no finer detail; "
            "choose the sensor's panchromatic band"
        )
    preparation = Preparation(soft, junk, alignment, constant)
    # Some published methods solve for all of the image while they fit, so they need all of it.
    scene = scene_of(step, flagged(pair, constant) if step.is_ours else preparation(whole), sample)
    _tell_of_response(step, scene, progress)
    registration = on_one_core(lambda: LocalRegistration.fit(scene, step.options, progress))
    scene = replace(scene, sample=on_one_core(lambda: sample.mapped(registration)))
    return MeasuredStep(preparation, registration, scene, facts)


def fit_step(step: Step, measured: MeasuredStep, progress: Progress) -> Fit:
    """Fits the step's method, puts it on trial, and checks what it then gives."""
    method, settings, scene, quiet = step.method, step.settings, measured.scene, progress.muted()

    def work() -> Fit:
        fitted = method.fit(scene, settings, progress)
        second = SecondFit.fit(scene, lambda part: method.fit(part, settings, quiet))
        sensor, verdict, errors, floors = scene.sensor, None, None, None
        if step.is_ours:
            verdict = judge(method, settings, fitted, scene, quiet)
            tell_of_guard(verdict, scene, progress)
            usable = [step.group.places.index(number - 1) for number in scene.numbers]
            # A PAN says little of any one band, and a camera's three are seldom linear in the dark.
            trust = sensor.transfer.likeness if len(scene.guide_numbers) > 3 else 0
            floors = Floors.at_zero(np.array([band.offset for band in step.pair.coarse.bands]))
            floors = floors.with_haze(usable, scene.sample.chips, trust)
            trial = verdict.errors if verdict else None
            errors = ErrorModel.fit(scene.sample.inliers, sensor, trial)
        preparation, registration = measured.preparation, measured.registration
        fit = Fit(preparation, registration, sensor, fitted, second, verdict, errors, floors, {})
        guarded = fit.guarded(step, method.bind(fitted, scene.pair), scene.pair)
        findings, misfit = checked(guarded, scene, progress)
        return replace(fit, facts={**measured.facts, **findings}, misfit=misfit)

    release_freed_memory()
    return on_one_core(work)


def fit(
    plan: Plan,
    progress: Progress,
    measuring: Callable[[Step, RasterPair, Progress], MeasuredStep] = measure_step,
    fitting: Callable[[Step, MeasuredStep, Progress], Fit] = fit_step,
) -> Result:
    """Measures and fits each step in turn. A preview passes functions that remember their results.

    Example:
        >>> from bandfusion.algorithms.core.grid import Window
        >>> from bandfusion.algorithms.pipeline.planning import plan
        >>> from bandfusion.algorithms.pipeline.request import Request
        >>> result = fit(plan(Request("any", ["ms.tif", "pan.tif"]), Progress()), Progress())
        >>> result.read(Window(8, 8, 20, 30)).data.shape
        (4, 20, 30)
    """

    def fit_of(number: int, pair: RasterPair) -> Fit:
        step, count = plan.steps[number], len(plan.steps)
        line = f"{step.label}: sharpened {step.ratio:.3g} times by {step.method.name}"
        progress.log(f"{line}, as {step.reason}." if step.reason else f"{line}.")
        if any(shift := np.subtract(pair.geometry.origin, step.pair.geometry.origin)):
            progress.log(
                f"They are first moved with the finer bands, by {shift[0]:.2f} rows and "
                f"{shift[1]:.2f} columns."
            )
        share = progress.stage(number / count, (number + 1) / count)
        return fitting(step, measuring(step, pair, share), share)

    with reading(progress), plan.request.limited():
        result = Result.of(plan, fit_of)
    release_freed_memory()
    progress.log(expectation(result))
    return result


def scene_of(step: Step, pair: RasterPair, sample: Sample) -> Scene:
    """Gathers what a method is told of a step, whose `pair` is prepared."""
    fine, coarse, places = pair.fine, pair.coarse, step.group.places
    known = step.response.matrix if step.response else None
    return Scene(
        pair=pair.sources,
        sample=sample,
        nominal_sigma=sigma_for_gain(step.options.mtf or nominal_gain(step.options.sensor)),
        numbers=np.array(places)[coarse.usable] + 1,
        guide_numbers=np.array(fine.usable) + 1,
        positions=_positions(coarse),
        guide_positions=_positions(fine),
        response=None if known is None else known[np.ix_(fine.usable, coarse.usable)],
        names={place: band.name for place, band in zip(places, coarse.bands)},
        guide_names=fine.names,
    )


def _positions(raster: Raster) -> np.ndarray:
    wavelengths = wavelengths_of(raster)
    return np.add(raster.usable, 1.0) if wavelengths is None else wavelengths[raster.usable]


def _tell_of_response(step: Step, scene: Scene, progress: Progress) -> None:
    if step.response:
        progress.log(
            f"Spectral response: {step.response.origin}, with a fitted gain and offset for each "
            "sharp band."
        )
    if scene.response is not None and not (inside := scene.response.any(axis=1)).all():
        progress.log(
            f"Sharp bands {band_list(scene.guide_numbers[~inside] - 1, scene.guide_names)} lie "
            "outside the coarse image's wavelengths, so their response is estimated."
        )
