"""The road that each group of bands takes: plan, measure, fit, guard, apply."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..core.grid import Window, sigma_for_gain
from ..core.image import Image
from ..core.keeping import NOTHING_KEPT, Kept
from ..core.memory import release_freed_memory
from ..core.parameters import Settings
from ..core.progress import Progress, band_list
from ..core.sensors import HYPERSPECTRAL_BANDS, nominal_gain
from ..core.settings import PathLike
from ..core.tiling import on_one_core
from ..estimation.floors import Floors
from ..files.alignment import lower_label
from ..files.reader import Raster
from ..files.spectral import KnownResponse, known_response, wavelengths_of
from ..methods.base import Fitted, Method, Scene
from .agreement import Agreeing
from .bad_bands import without_constant_bands, without_junk_bands
from .band_gaps import with_second_fit
from .findings import checked, tell_of_guard
from .guard import judge
from .inputs import Inputs
from .measuring import measure, with_equally_sharp_bands
from .output import fused_tile, tile_reach
from .steadying import Steadying


@dataclass(frozen=True)
class Plan:
    """A fusion that has passed every check that needs no pixels."""

    inputs: Inputs
    method: Method
    settings: Settings
    response: KnownResponse | None
    numbers: Sequence[int]  # the user's, of all the coarse bands

    @classmethod
    def of(
        cls,
        inputs: Inputs,
        method: Method,
        settings: Settings,
        response_file: PathLike | None = None,
    ) -> Plan:
        method.check(settings, inputs.pair)
        response = None
        # A few coarse bands are no spectrum to weigh, and may lie anywhere beside the guide's.
        if method.spectral and (response_file or len(inputs.coarse.bands) >= HYPERSPECTRAL_BANDS):
            sensor = inputs.options.sensor
            response = known_response(inputs.coarse, inputs.fine, response_file, sensor)
        return cls(inputs, method, settings, response, range(1, len(inputs.coarse.bands) + 1))

    def fit(
        self, progress: Progress, *, must_match: bool = True, kept: Kept = NOTHING_KEPT
    ) -> Fusion:
        """`must_match` refuses a pair that does not match."""
        given = self.inputs
        bands = given.fine.bands, given.coarse.bands, self.numbers
        kept = kept.then("measurement", bands, self.method.spectral)
        release_freed_memory()
        inputs = kept(partial(self._measured, must_match=must_match), progress)
        inputs = replace(inputs, area=given.area, options=given.options)
        scene = _scene(inputs, self.response, self.numbers, progress)
        kept = kept.then("scene", None if scene.response is None else scene.response.tolist())
        steadying, scene = kept(partial(self._steadied, replace(scene, kept=kept)), progress)
        release_freed_memory()
        fit = partial(self._fitted, scene)
        fitted, applied, findings = kept.then("fit", self.method.name, self.settings)(fit, progress)
        release_freed_memory()
        floors = Floors.at_zero(np.array([band.offset for band in inputs.coarse.bands]))
        if not self.method.untouched(self.settings):
            floors = floors.with_haze(inputs.coarse.usable, scene.samples)
        inputs = replace(inputs, findings=findings)
        return Fusion(inputs, scene, fitted, steadying.before(applied), floors)

    def _measured(self, progress: Progress, *, must_match: bool) -> Inputs:
        """The pair lined up."""
        inputs = self.inputs
        if self.method.spectral:
            inputs = with_equally_sharp_bands(inputs, progress)
            inputs = without_junk_bands(inputs, self.numbers, progress)
        inputs = measure(inputs, progress, must_match=must_match)
        if self.method.spectral:
            return without_constant_bands(inputs, self.numbers, progress)
        _require_sharper(inputs)
        return inputs

    def _steadied(self, scene: Scene, progress: Progress) -> tuple[Steadying, Scene]:
        steadying = on_one_core(lambda: Steadying.fit(scene, self.inputs.options, progress))
        return steadying, on_one_core(lambda: steadying.of_scene(scene))

    def _fitted(self, scene: Scene, progress: Progress) -> tuple[Fitted, Fitted, dict[str, str]]:
        """The method as it was fitted and as it is applied, and what checking it found."""
        method, settings, quiet = self.method, self.settings, progress.muted()

        def fit() -> tuple[Fitted, Fitted, dict[str, str]]:
            fitted = method.fit(scene, settings, progress)
            applied = with_second_fit(fitted, scene, lambda part: method.fit(part, settings, quiet))
            if not method.untouched(settings):
                verdict = judge(method, settings, fitted, scene, quiet)
                tell_of_guard(verdict, scene, progress)
                applied = verdict.applied(applied, method.linear(fitted)) if verdict else applied
                applied = Agreeing(applied, scene.sensor) if method.agrees else applied
            return fitted, applied, checked(applied, scene, progress)

        return on_one_core(fit)


@dataclass(frozen=True)
class Fusion:
    """A method fitted to a measured pair. It gives any window of the result.

    `applied` is `fitted`, after the steadying and before the guard and the agreement, and with a
    second fit if some bands cover only part of the scene.
    """

    inputs: Inputs
    scene: Scene
    fitted: Fitted
    applied: Fitted
    floors: Floors

    @property
    def margin(self) -> int:
        """The fine pixels around a window that `tile` reads."""
        geometry = self.inputs.geometry
        return math.ceil(tile_reach(self.applied.reach, geometry) * max(geometry.step))

    def tile(self, window: Window, progress: Progress) -> Image:
        """All coarse bands, on a window of the fine image."""
        fuse = partial(self.applied, progress=progress)
        return fused_tile(self.inputs, window, self.applied.reach, fuse, self.floors)


def _require_sharper(inputs: Inputs) -> None:
    if inputs.geometry.same_grid:
        raise inputs.fine.refusal(
            f"has the same pixel size as {lower_label(inputs.coarse)} and shows no finer detail; "
            "choose the sensor's panchromatic band"
        )


def _scene(
    inputs: Inputs,
    known: KnownResponse | None,
    numbers: Sequence[int],
    progress: Progress,
) -> Scene:
    fine, coarse = inputs.fine, inputs.coarse
    guide_numbers = np.array(fine.usable) + 1
    response = None
    if known:
        progress.log(
            f"Spectral response: {known.origin}, with a fitted gain and offset for each sharp band."
        )
    if known and known.matrix is not None:
        response = known.matrix[np.ix_(fine.usable, coarse.usable)]
        if (outside := guide_numbers[~response.any(axis=1)]).size:
            progress.log(
                f"Sharp bands {band_list(outside - 1, fine.names)} lie outside the coarse image's "
                "wavelengths, so their response is estimated."
            )
    return Scene(
        pair=inputs.pair,
        samples=inputs.samples,
        ground=inputs.ground,
        nominal_sigma=sigma_for_gain(inputs.options.mtf or nominal_gain(inputs.options.sensor)),
        numbers=np.array(numbers)[coarse.usable],
        guide_numbers=guide_numbers,
        positions=_positions(coarse),
        guide_positions=_positions(fine),
        response=response,
        names={n - 1: band.name for n, band in zip(numbers, coarse.bands)},
        guide_names=fine.names,
    )


def _positions(raster: Raster) -> np.ndarray:
    wavelengths = wavelengths_of(raster)
    return np.add(raster.usable, 1.0) if wavelengths is None else wavelengths[raster.usable]
