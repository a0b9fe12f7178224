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
from ..core.progress import Progress
from ..core.sensors import HYPERSPECTRAL_BANDS, nominal_gain
from ..core.settings import PathLike
from ..core.tiling import on_one_core
from ..files.alignment import lower_label
from ..files.bands import band_names
from ..files.reader import Raster
from ..files.spectral import KnownResponse, known_response, wavelengths_of
from ..methods.base import Comparer, Fitted, Method, Scene
from .bad_bands import without_constant_bands, without_junk_bands
from .band_gaps import with_second_fit
from .changed_ground import with_blur_of_agreeing_ground
from .guard import BREAK_EVEN, Guarded, detail_shares
from .inputs import Inputs
from .measuring import facts, measure, with_equally_sharp_bands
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
        inputs, native = kept(partial(self._measured, must_match=must_match), progress)
        inputs = replace(inputs, area=given.area, options=given.options)
        scene = _scene(inputs, self.response, self.numbers, native, progress)
        kept = kept.then("scene", None if scene.response is None else scene.response.tolist())
        scene = replace(scene, kept=kept)
        fit = partial(self._fitted, scene, inputs.coarse)
        release_freed_memory()
        fitted, applied = kept.then("fit", self.method.name, self.settings)(fit, progress)
        release_freed_memory()
        comparer = self.method.comparer(fitted)
        if comparer and inputs.measurement:
            found = replace(inputs.measurement, disagreement=comparer.disagreeing)
            inputs = replace(inputs, measurement=found)
        progress.log(f"Disagreement: {facts(inputs)['Disagreement']}.")
        return Fusion(inputs, scene, fitted, applied, comparer)

    def _measured(self, progress: Progress, *, must_match: bool) -> tuple[Inputs, np.ndarray]:
        """The pair lined up, and which fine bands are as recorded."""
        if not self.method.spectral:
            inputs = measure(self.inputs, progress, must_match=must_match)
            _require_sharper(inputs)
            return inputs, np.ones(len(inputs.fine.usable), bool)
        inputs, native = with_equally_sharp_bands(self.inputs, progress)
        inputs = without_junk_bands(inputs, self.numbers, progress)
        inputs = measure(inputs, progress, must_match=must_match)
        inputs = without_constant_bands(inputs, self.numbers, progress)
        return with_blur_of_agreeing_ground(inputs, progress), native

    def _fitted(self, scene: Scene, coarse: Raster, progress: Progress) -> tuple[Fitted, Fitted]:
        """The method as it was fitted, and as it is applied."""
        steadying = on_one_core(lambda: Steadying.fit(scene, self.inputs.options, progress))
        scene = on_one_core(lambda: steadying.of_scene(scene))
        fitted = on_one_core(lambda: self.method.fit(scene, self.settings, progress))
        quiet = progress.muted()

        def again(part: Scene) -> Fitted:
            return self.method.fit(
                replace(part, kept=part.kept.then("again")), self.settings, quiet
            )

        applied = on_one_core(lambda: with_second_fit(fitted, scene, again))
        if tried := self.method.on_trial(fitted):
            shares = on_one_core(lambda: detail_shares(tried, scene, quiet))
            if (shares < 1).any():
                _tell_of_guard(shares, coarse, scene.numbers, progress)
                applied = Guarded(applied, shares)
        return fitted, steadying.before(applied)


@dataclass(frozen=True)
class Fusion:
    """A method fitted to a measured pair. It gives any window of the result.

    `applied` is `fitted`, behind the guard and the steadying, and with a second fit if some bands
    cover only part of the scene.
    """

    inputs: Inputs
    scene: Scene
    fitted: Fitted
    applied: Fitted
    comparer: Comparer | None

    @property
    def margin(self) -> int:
        """The fine pixels around a window that `tile` reads."""
        geometry = self.inputs.geometry
        return math.ceil(tile_reach(self.applied.reach, geometry) * max(geometry.step))

    def tile(self, window: Window, progress: Progress) -> Image:
        """All coarse bands, on a window of the fine image."""
        fuse = partial(self.applied, progress=progress)
        return fused_tile(self.inputs, window, self.applied.reach, fuse)


def _tell_of_guard(
    shares: np.ndarray, coarse: Raster, numbers: np.ndarray, progress: Progress
) -> None:
    bands = [coarse.bands[index] for index in coarse.usable]
    worse = np.flatnonzero(shares < BREAK_EVEN).tolist()
    weak = np.flatnonzero((shares >= BREAK_EVEN) & (shares < 1)).tolist()
    for found, tell, verdict in (
        (worse, progress.warn, "worse than plain enlargement, so the result leans on that"),
        (weak, progress.log, "little better than plain enlargement, so it is held back"),
    ):
        if found:
            named = band_names([bands[index] for index in found], numbers[found] - 1)
            tell(f"{named}: on a reduced sample, sharpening came out {verdict}.")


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
    native: np.ndarray,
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
                f"Sharp bands {', '.join(map(str, outside))} lie outside the coarse image's "
                "wavelengths, so their response is estimated."
            )
    return Scene(
        pair=inputs.pair,
        samples=inputs.samples,
        ground=inputs.ground,
        nominal_sigma=sigma_for_gain(nominal_gain(inputs.options.sensor)),
        numbers=np.array(numbers)[coarse.usable],
        guide_numbers=guide_numbers,
        positions=_positions(coarse),
        guide_positions=_positions(fine),
        response=response,
        native=native,
    )


def _positions(raster: Raster) -> np.ndarray:
    wavelengths = wavelengths_of(raster)
    return np.add(raster.usable, 1.0) if wavelengths is None else wavelengths[raster.usable]
