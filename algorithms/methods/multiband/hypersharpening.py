"""Adding to each enlarged band the detail that the guides predict for it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.grid import Window
from ...core.image import Image
from ...core.pair import Chip
from ...core.progress import Progress
from ...core.resample import high_pass, smooth
from ..classical.haze import Haze
from .prediction import Prediction
from .wiener import Wiener, noise_levels

# Chosen on training scenes, where errors depend little on the three that shape the gain.
_GAIN_WINDOW = 1.5  # sigma, coarse pixels
_GAIN_PRIOR = 0.3  # the weight of a window's misfit against its evidence
_GAIN_LIMITS = (0, 2)
_OWN_BLUR_POWER = 3  # half of a band's extra blur is undone where the guides explain 79% of it
_REACH = 5.5  # coarse pixels beyond the blur; the filters' tails then move values by under 1e-4
_PIECE_HALOS = 30  # a piece's side; it bounds the memory, and its halo adds 14% to the work
_MIN_SOFTENING = 0.1  # fine pixels; less changes nothing


@dataclass(frozen=True)
class Injection:
    """The sharpened bands before their darkest values are eased, and what they leave unexplained.

    Attributes:
        fused: On a window of the fine grid.
        remainder: The coarse bands less their prediction, on the chip's coarse grid.
        missed: The remainder's detail, less what the local gains account for.
    """

    fused: np.ndarray
    remainder: np.ndarray
    missed: np.ndarray


@dataclass(frozen=True)
class Hypersharpening:
    """The method, fitted to a scene. For a band y with prediction P, the result is

        E(y) + gain * (soften(P) - E(reduce(P))),

    where E is a Wiener filter and cubic enlargement, and the gain follows the band locally.

    Attributes:
        prediction: Gives P, and reduces it with the band's own blur.
        undone: How much of each band's blur the result is free of, as a sigma in coarse pixels.
            `soften` leaves it the rest.
        wiener: The filter in E.
        haze: Keeps water and shadows from being pushed to black.
    """

    prediction: Prediction
    undone: np.ndarray
    wiener: Wiener
    haze: Haze

    @classmethod
    def fit(
        cls, chips: Sequence[Chip], nominal_sigma: float, progress: Progress
    ) -> Hypersharpening:
        """Fits every part.

        Args:
            chips: A sample of the pair, with its measured blur.
            nominal_sigma: The blur that the sensor should have, in coarse pixels.
            progress: Is only asked whether to cancel.
        """
        prediction = Prediction.fit(chips, progress)
        undone = _undone(prediction, chips[0].geometry.sigma, nominal_sigma)
        noise = noise_levels([_remainder(chip, prediction(chip)[1]) for chip in chips], undone)
        wiener = Wiener.design(undone, noise, prediction.explained)
        return cls(prediction, undone, wiener, Haze.fit(chips))

    @property
    def reach(self) -> float:
        return float(_REACH + 3 * self.prediction.sigmas.max())

    @property
    def bytes_per_pixel(self) -> float:
        bands, guides = self.prediction.slopes.shape
        return float(18 * bands + 4 * guides)

    def __call__(self, chip: Chip, window: Window, progress: Progress) -> np.ndarray:
        fused = np.empty((len(self.undone), *window.shape), np.float32)
        side = math.ceil(_PIECE_HALOS * self.reach * chip.geometry.ratio)
        for place, around, inner in chip.pieces(window, self.reach, side):
            progress.check()
            piece = self.inject(around, inner).fused
            self.haze.ease(piece, around, inner)
            place.cut(fused)[:] = piece
        return fused

    def inject(self, chip: Chip, window: Window) -> Injection:
        """The class's equation, on `window` of `chip`."""
        predicted, seen = self.prediction(chip)
        remainder = _remainder(chip, seen)
        kept = np.sqrt(self.prediction.sigmas**2 - self.undone**2) * chip.geometry.ratio
        for band in np.flatnonzero(kept > _MIN_SOFTENING):
            predicted[band] = smooth(predicted[band], round(kept[band], 2))
        enlarge = chip.resampler.cubic
        offered, missed = high_pass(seen), high_pass(remainder)
        gains = _local_gains(offered, missed)
        fused = window.cut(predicted) - enlarge(self.wiener(seen), window)
        fused *= enlarge(gains, window)
        fused += enlarge(self.wiener(seen + remainder), window)
        return Injection(fused, remainder, missed - (gains - 1) * offered)


def _undone(prediction: Prediction, measured: float, nominal: float) -> np.ndarray:
    """A band seems blurrier than its sensor should be if it is, but also if it follows the guides
    only at broad scales. So its extra blur is undone only as far as they explain it."""
    sigmas, explained = prediction.sigmas, prediction.explained
    extra = np.maximum(sigmas - min(measured, nominal), 0)
    own = sigmas - extra * (1 - explained**_OWN_BLUR_POWER)
    # The best explained band shows how soft the sensor is, for all of its bands.
    shared = min(own[explained.argmax()], measured)
    return np.asarray(np.clip(shared, own, sigmas))


def _remainder(chip: Chip, seen: np.ndarray) -> np.ndarray:
    """What the prediction misses of the coarse bands. It is level across gaps, so that they get
    no halo."""
    known = chip.trusted if chip.trusted.any() else chip.coarse.valid
    return Image(chip.coarse.data - seen, known).filled()


def _local_gains(offered: np.ndarray, missed: np.ndarray) -> np.ndarray:
    """How much of the `offered` detail each band has around each coarse pixel.

    It is a regression in a Gaussian window, which stays near 1 where the fit there is poor.
    """
    energy = smooth(offered * offered, _GAIN_WINDOW) + np.float32(1e-30)
    evidence = smooth(offered * missed, _GAIN_WINDOW)
    misfit = smooth(missed * missed, _GAIN_WINDOW) - evidence * (evidence / energy)
    gains = 1 + evidence / (energy + np.float32(_GAIN_PRIOR) * np.abs(misfit))
    return np.asarray(np.clip(gains, *_GAIN_LIMITS))
