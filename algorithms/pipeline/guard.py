"""The guard of every method: no band may come out worse than a simpler result.

The method is fitted again to a sample one scale down, where the coarse image is the truth. If `d`
is what it adds to the simpler result and `e` what that lacks, the best share of `d` is e.d / d.d.
At a half, the two are equally good. A network is held against its linear estimate, and every method
against plain enlargement.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.degradation import Case
from ..core.grid import Window
from ..core.pair import Chip, Sample
from ..core.parameters import Settings
from ..core.progress import Progress
from ..core.resample import CUBIC_REACH
from ..estimation.ridge import best_share
from ..estimation.sampling import each, gathered
from ..methods.base import Fitted, FittedFunction, Method, Scene
from ..methods.network.network import Network
from ..methods.trial import one_scale_down

BREAK_EVEN = 0.5
# The benefit of the doubt is a prior, as a share of e.e. A network gets more, since it was trained
# for finer ground than the trial has; and so does a trial of few coarse pixels.
_DOUBT = 0.01
_NETWORK_DOUBT = 0.2
_FEW_PIXELS = 30
_TRUSTED = 0.7  # from this best share up, all is kept; good methods give 0.9 to 1.1


def _enlarged(chip: Chip, window: Window, _progress: Progress) -> np.ndarray:
    return chip.resampler.cubic(chip.coarse.filled(), window)


PLAIN = FittedFunction(_enlarged, reach=CUBIC_REACH, bytes_per_pixel=0)


@dataclass(frozen=True)
class Guarded:
    """A fitted method blended with a `simpler` one. `shares` are its weight in each band."""

    fitted: Fitted
    simpler: Fitted
    shares: np.ndarray

    @property
    def reach(self) -> float:
        return max(self.fitted.reach, self.simpler.reach)

    @property
    def bytes_per_pixel(self) -> float:
        return self.fitted.bytes_per_pixel + 4 * len(self.shares)

    def __call__(self, chip: Chip, window: Window, progress: Progress) -> np.ndarray:
        simpler = self.simpler(chip, window, progress)
        if not self.shares.any():
            return simpler
        fused = self.fitted(chip, window, progress)
        for band in np.flatnonzero(self.shares < 1):
            fused[band] += np.float32(1 - self.shares[band]) * (simpler[band] - fused[band])
        return fused


@dataclass(frozen=True)
class Verdict:
    """What the trial showed. Each array has a value for each band.

    Attributes:
        network: The share that is kept of what a network adds to its linear estimate.
        detail: The share that is kept of what the result adds to plain enlargement.
        errors: The root mean square error of the result, over that of plain enlargement.
    """

    network: np.ndarray
    detail: np.ndarray
    errors: np.ndarray

    def applied(self, whole: Fitted, method: Fitted) -> Fitted:
        """Holds back the `whole`, which is the fitted `method` or is built on it."""
        if isinstance(method, Network) and (self.network < 1).any():
            whole = Guarded(whole, method.linear, self.network)
        return Guarded(whole, PLAIN, self.detail) if (self.detail < 1).any() else whole


def judge(
    method: Method, settings: Settings, fitted: Fitted, scene: Scene, progress: Progress
) -> Verdict | None:
    """Tries the method one scale down. It gives None if too few unbroken inliers are left."""
    # A cloud in one image must not cost the clear ground its detail.
    own_way = fitted.channels.reduced if isinstance(fitted, Network) else None
    cases = one_scale_down(scene.sample.inliers, scene.sensor, progress, own_way)
    if not cases:
        return None
    chips = [case.chip for case in cases]
    trial = replace(scene, sample=Sample.of(chips), nominal_sigma=0)
    tried = (
        method.on_trial(fitted, trial, progress)
        if method.on_trial
        else method.fit(trial, settings, progress)
    )
    truth = gathered((case.truth.data for case in cases), (case.truth.valid for case in cases))
    result, plain = (_results(one, cases, progress) for one in (tried, PLAIN))
    network = np.ones(len(truth))
    if isinstance(tried, Network):
        simpler = _results(tried.linear, cases, progress)
        network = _shares(truth - simpler, result - simpler, cases, _NETWORK_DOUBT)
        result = simpler + network[:, None] * (result - simpler)
    detail = _shares(truth - plain, result - plain, cases, _DOUBT)
    result = plain + detail[:, None] * (result - plain)
    ours, theirs = (np.square(truth - one).sum(axis=1) + 1e-30 for one in (result, plain))
    return Verdict(network, detail, np.sqrt(ours / theirs))


def _results(fitted: Fitted, cases: Sequence[Case], progress: Progress) -> np.ndarray:
    images = each(lambda case: fitted(case.chip, case.chip.whole, progress), cases, progress)
    return gathered(images, (case.truth.valid for case in cases))


def _shares(
    wanted: np.ndarray, offered: np.ndarray, cases: Sequence[Case], doubt: float
) -> np.ndarray:
    """Gives the share of `offered` that each band keeps. A small trial favours the method."""
    lacking, agreement, energy = (
        np.einsum("bp,bp->b", *pair) for pair in ((wanted,) * 2, (wanted, offered), (offered,) * 2)
    )
    coarse_pixels = wanted.shape[1] / cases[0].chip.geometry.ratio ** 2
    doubt += _FEW_PIXELS / coarse_pixels
    best = best_share(agreement, energy, doubt * lacking, 1)
    return np.asarray(np.interp(best, [0, BREAK_EVEN, _TRUSTED], [0, BREAK_EVEN, 1]))
