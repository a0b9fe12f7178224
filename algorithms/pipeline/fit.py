"""All that is learnt for one step, as plain numbers, and the tiles that it gives."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.completion import with_specks_as_gaps
from ..core.grid import Window
from ..core.image import Image
from ..core.pair import Pair
from ..core.progress import reader_progress
from ..estimation import floors
from ..estimation.floors import Floors
from ..estimation.sampling import detail_of, local_energy
from ..measurement.sensor import Sensor
from ..measurement.soft_bands import SoftBand
from ..methods.base import Fitted
from .agreement import Agreeing
from .alignment import Alignment
from .bad_bands import flagged
from .band_gaps import SecondFit
from .guard import Verdict
from .local_registration import LocalRegistration
from .plan import Step
from .raster_pair import RasterPair
from .soft_guides import with_soft_bands_sharpened
from .uncertainty import REACH, ErrorModel


@dataclass(frozen=True)
class Preparation:
    """What is done to a step's pair before its method sees it, in this order.

    Attributes:
        soft_bands: The guide's bands that are coarser than their pixels.
        junk_bands: The coarse bands that are mostly noise.
        alignment: Lines the two images up.
        constant_bands: The coarse bands that hold one value.
    """

    soft_bands: Sequence[SoftBand]
    junk_bands: Sequence[int]
    alignment: Alignment
    constant_bands: Sequence[int]

    def __call__(self, pair: RasterPair) -> RasterPair:
        pair = flagged(with_soft_bands_sharpened(pair, self.soft_bands), self.junk_bands)
        return flagged(self.alignment.lined_up(pair), self.constant_bands)


@dataclass(frozen=True)
class Fit:
    """One step's numbers. It holds no pixels, files or callbacks, so it can be saved.

    Attributes:
        preparation: Gives the pair that the method takes.
        registration: Mends each chip of that pair.
        sensor: The model of the pair.
        fitted: The method.
        second: The method again, for bands that cover only part of the scene.
        verdict: The guard's, if the scene had room for a trial.
        errors: Gives the standard errors, unless the method runs as published.
        floors: Keep the result's dark ground from going black, unless it does.
        facts: What was measured and checked, as label and text.
        misfit: The worst band's distance from the coarse image, as a share of its deviation.
    """

    preparation: Preparation
    registration: LocalRegistration
    sensor: Sensor
    fitted: Fitted
    second: SecondFit | None
    verdict: Verdict | None
    errors: ErrorModel | None
    floors: Floors | None
    facts: Mapping[str, str]
    misfit: float = 0.0

    def guarded(self, step: Step, fitted: Fitted, pair: Pair) -> Fitted:
        """Wraps the `fitted` method in the second fit, the guard and the agreement."""
        whole = self.second.beside(fitted, step.method, pair) if self.second else fitted
        if self.verdict:
            whole = self.verdict.applied(whole, fitted)
        if step.is_ours:
            whole = Agreeing(whole, self.sensor)
        return whole


@dataclass(frozen=True)
class FittedStep:
    """A fit at work on its pair.

    Attributes:
        fit: The numbers.
        pair: Prepared by them.
        method: The fitted method alone.
        sharpen: The method with all that surrounds it, but for the floors.
    """

    fit: Fit
    pair: RasterPair
    method: Fitted
    sharpen: Fitted

    @classmethod
    def of(cls, step: Step, fit: Fit, unprepared: RasterPair) -> FittedStep:
        pair = fit.preparation(unprepared)
        method = step.method.bind(fit.fitted, pair.sources)
        sharpen = fit.registration.before(fit.guarded(step, method, pair.sources))
        return cls(fit, pair, method, sharpen)

    @property
    def alignment(self) -> Alignment:
        return self.fit.preparation.alignment

    @property
    def margin(self) -> int:
        """The fine pixels around a window that `tile` reads."""
        return math.ceil(self._reach * max(self.pair.geometry.step))

    @property
    def _reach(self) -> float:
        return self.sharpen.reach + floors.REACH / self.pair.geometry.ratio

    def tile(self, window: Window) -> Image:
        """Sharpens all the step's bands, on a window of the guide that lies within the overlap."""
        coarse, progress = self.pair.coarse, reader_progress()
        chip, inner = replace(self.pair.sources, coarse=coarse.source).chip(window, self._reach)
        progress.check()
        wide = inner.padded(floors.REACH, chip.fine.shape)
        valid = chip.valid(wide)
        if not valid.any():
            fused = np.zeros((len(coarse.bands), *wide.shape), np.float32)
        elif len(coarse.usable) == len(coarse.bands):
            fused = self.sharpen(chip, wide, progress)
        else:
            # Bad bands are only enlarged, so that they neither spoil the others nor leave holes.
            bad = [index for index, band in enumerate(coarse.bands) if not band.usable]
            fused = np.empty((len(coarse.bands), *wide.shape), np.float32)
            fused[coarse.usable] = self.sharpen(chip.with_bands(coarse.usable), wide, progress)
            fused[bad] = chip.resampler.cubic(_filled_by_band(chip.coarse.with_bands(bad)), wide)
        if self.fit.floors:
            self.fit.floors.lift(fused, chip, wide)
        gaps = {
            band: chip.resampler.nearest(gap, wide)
            for band, gap in chip.coarse.band_gaps.items()
            if gap.size
        }
        return Image(fused, valid, gaps).read(inner.within(wide))

    def errors(self, window: Window) -> Image:
        """Gives the standard error of each value of `tile`, as if no band had gaps of its own."""
        coarse, model = self.pair.coarse, self.fit.errors
        fine = window.padded(math.ceil(REACH * max(self.pair.geometry.step)), self.pair.fine.shape)
        pair = replace(self.pair.sources, coarse=coarse.source)
        under = pair.coarse_under(fine)
        # The guide is read as usual, since its last read is kept for the result's next tile.
        with with_specks_as_gaps():
            pixels = coarse.source.read(under)
        chip, inner = pair.cut(fine, under, pixels), window.within(fine)
        valid = chip.valid(inner)
        if not (model and valid.any()):
            return Image(np.zeros((len(coarse.bands), *window.shape), np.float32), valid & False)
        if len(coarse.usable) == len(coarse.bands):
            variance = model.variance(chip, inner, model.weights)
        else:
            # All the detail of a bad band may be error.
            energy = local_energy(detail_of(_filled_by_band(chip.coarse)))
            variance = np.abs(chip.resampler.cubic(energy, inner))
            usable = chip.with_bands(coarse.usable)
            variance[coarse.usable] = model.variance(usable, inner, model.weights)
        return Image(np.sqrt(variance, out=variance), valid)


def _filled_by_band(image: Image) -> np.ndarray:
    """Fills each bad band's gaps with its nearest value. The reader fills only usable bands."""
    filled = image.filled().copy()
    for band in image.band_gaps:
        filled[band] = Image(image.data[[band]], image.valid & ~image.band_gaps[band]).filled()[0]
    return filled
