"""The one estimator behind all of our own methods.

With D for the coarse sensor, U for the enlargement that undoes it, and g for the cleaned guide:

    z = the coarse bands, or a cube's leading components, less their estimated errors
    x = U(z) + slopes * (g - U(D(g)))

The slopes are the scene's, plus a part that varies from place to place. For a cube, kernel terms
bend the scene's part. This is the detail injection of MTF-GLP (Aiazzi et al. 2006), and with
several guide bands that of hypersharpening (Selva et al. 2015). The package's docstring has the
references, and how ours departs from them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.grid import Window
from ...core.image import Image, mix_bands, per_band
from ...core.pair import Chip
from ...core.progress import Progress
from ...core.resample import high_pass, smooth
from ...estimation.kernels import Kernels
from ...estimation.sampling import each, first_chips, gathered, safe_divide, thinned
from ...estimation.spectra import GRID
from ...estimation.subspace import Subspace
from ...estimation.wiener import HighPass
from ...measurement.sensor import Sensor
from .errors import ErrorFilter
from .guide import Cleaning
from .local_slopes import LEADING, Level, LocalSlopes
from .prediction import Prediction

REACH = 13  # coarse pixels to each side; further ones change a result by under 1e-4 of its range

_PIXELS = 50_000  # coarse, that a fit learns from
# Kernels cost time for each fine pixel, and gain from each coarse one. On a mosaic of the training
# cubes, five times as many score from 0.1 dB higher to 0.4 dB lower.
_KERNEL_FINE_PIXELS = 250_000
_KERNEL_PIXELS = (6000, 16_000)  # coarse: the fewest and the most
_LOCAL_SCALE = 1.7  # sigma, coarse pixels; local slopes say nothing of broader patterns
_BROAD = 2.0  # sigma, coarse pixels; the coarse image's own broader patterns are kept
_QUIET = Progress().muted()


@dataclass(frozen=True)
class Estimate:
    """The terms of the estimate for one chip. All but `bent` are on its coarse grid.

    Attributes:
        chip: The chip with its guide cleaned.
        subspace: Turns components into bands.
        prediction: The map from the guide that was fitted to the whole scene.
        base: The components less their errors.
        residual: What the scene's prediction misses of the components.
        slopes: (leading guide component, coarse component, row, column), the scene's included.
        bent: What the kernels add to the components, on the fine grid.
        error: The error that all bands shared, as the guide's brightness would show it.
        contrast: The guide's local contrast; see `Sensor.contrast`.
    """

    chip: Chip
    subspace: Subspace
    prediction: Prediction
    base: np.ndarray
    residual: np.ndarray
    slopes: np.ndarray
    bent: np.ndarray | None
    error: np.ndarray
    contrast: np.ndarray

    def detail(self, window: Window) -> np.ndarray:
        """Gives what the guide's bands have on a window that the coarse grid lacks."""
        detail = self.chip.resampler.up(self.chip.reduced, window)
        return np.asarray(np.subtract(window.cut(self.chip.fine.data), detail, out=detail))

    def bands(self, window: Window, detail: np.ndarray | None = None) -> np.ndarray:
        """Gives the sharpened bands on a window, whose `detail` the caller may have already."""
        return self.subspace.decode(self.components(window, detail))

    def components(self, window: Window, detail: np.ndarray | None = None) -> np.ndarray:
        """Gives the sharpened components on a window, before they are decoded into bands."""
        resampler, prediction = self.chip.resampler, self.prediction
        detail = self.detail(window) if detail is None else detail
        detail = mix_bands(prediction.rotation, detail)
        if self.bent is None:
            fused = resampler.up(self.base, window)
        else:
            fused = resampler.up(self.base - resampler.down(self.bent), window)
            fused += window.cut(self.bent)
        if len(detail) > LEADING:
            fused += mix_bands(prediction.slopes[:, LEADING:], detail[LEADING:])
        for component, slopes in zip(fused, self.slopes.swapaxes(0, 1)):
            component += np.einsum("gij,gij->ij", resampler.cubic(slopes, window), detail[:LEADING])
        return fused


@dataclass(frozen=True)
class Estimator:
    """The estimator, fitted to one scene. The fields are in the order in which they act.

    `shared` gives the error that all bands share from the difference of the two images' brightness,
    and `along` is how the guide's components follow that brightness.
    """

    sensor: Sensor
    cleaning: Cleaning
    prediction: Prediction
    local: LocalSlopes
    shared: HighPass
    along: np.ndarray
    errors: ErrorFilter | None = None

    @classmethod
    def fit(
        cls,
        chips: Sequence[Chip],
        sensor: Sensor,
        progress: Progress = _QUIET,
        *,
        softness: float = 0.0,
        kernel_seed: int | None = None,
    ) -> Estimator:
        """Learns from a sample of a pair.

        Args:
            chips: The sample, lined up and with the pair's blur.
            sensor: Measured on it.
            progress: Is only asked whether to cancel.
            softness: The variance of the blur to take out of the guide, in its squared pixels.
            kernel_seed: Picks the kernels' centres. Without it the scene's slopes are linear.
        """
        if kernel_seed is None:
            chips = first_chips(chips, _PIXELS)
        else:
            wanted = _KERNEL_FINE_PIXELS / chips[0].geometry.ratio ** 2
            chips = thinned(chips, np.clip(wanted, *_KERNEL_PIXELS))
        cleaning = Cleaning.fit(chips, sensor, softness)
        chips = each(lambda chip: sensor.reconciled(cleaning(chip), to_learn=True), chips, progress)
        masks, kernels = [chip.trusted for chip in chips], None
        if kernel_seed is not None:
            colours = gathered((c.fine.data for c in chips), (c.fine.valid for c in chips))
            kernels = Kernels.among(colours, sensor.guide_noise, kernel_seed)
        encoded = [sensor.evened(sensor.subspace.encode(chip.level()[0])) for chip in chips]
        pairs = [replace(c, coarse=Image(z, c.coarse.valid)) for c, z in zip(chips, encoded)]
        prediction = Prediction.fit(pairs, kernels, progress)
        levels = each(lambda chip: _level(chip, sensor, prediction)[0], chips, progress)
        local = LocalSlopes.fit(levels, sensor.subspace, prediction.scales)
        details = gathered((high_pass(chip.reduced) for chip in chips), masks)
        brightness = sensor.brightness @ details
        along = prediction.rotation @ details @ brightness * safe_divide(1, brightness @ brightness)
        shared = HighPass.nearest(sensor.transfer.error_share(np.hypot(*GRID)))
        fitted = cls(sensor, cleaning, prediction, local, shared, along)
        progress.check()
        residuals = [fitted._corrected(*pair)[1] for pair in zip(chips, levels)]
        contrasts = [sensor.contrast(chip) for chip in chips]
        components = [level.components for level in levels]
        errors = ErrorFilter.fit(components, residuals, contrasts, masks, sensor)
        return replace(fitted, errors=errors)

    @property
    def reach(self) -> float:
        return REACH

    @property
    def bytes_per_pixel(self) -> float:
        (components, guides), bands = self.prediction.slopes.shape, len(self.sensor.noise)
        return 20 + 8 * components + 5 * bands + 20 * guides

    def __call__(self, chip: Chip, window: Window, progress: Progress) -> np.ndarray:
        estimate = self.estimate(chip)
        progress.check()
        return estimate.bands(window)

    def estimate(self, chip: Chip) -> Estimate:
        """Computes the terms of the estimate for any chip of the scene."""
        chip = self.sensor.reconciled(self.cleaning(chip))
        level, bent = _level(chip, self.sensor, self.prediction)
        base, residual, slopes, error = self._corrected(chip, level)
        contrast = self.sensor.contrast(chip)
        if self.errors:
            base -= self.errors(residual, contrast)
        # Filters that vary with the detail leave a mean, which is no error.
        base += smooth(level.components - base, _BROAD)
        return Estimate(
            chip,
            self.sensor.subspace,
            self.prediction,
            base,
            level.residual,
            slopes,
            bent,
            error,
            contrast,
        )

    def _corrected(self, chip: Chip, level: Level) -> tuple[np.ndarray, ...]:
        """Gives the components less their shared error, what the slopes leave of them, those
        slopes, and that error."""
        sensor, slopes = self.sensor, self.local(level)
        if self.prediction.free is not None:
            slopes = np.stack([mix_bands(self.prediction.free, one) for one in slopes])
        weights = sensor.transfer.weights @ sensor.subspace.spectra
        difference = mix_bands(weights[None], level.components)
        difference -= mix_bands(
            sensor.brightness[None], chip.reduced - per_band(self.prediction.mean)
        )
        error = self.shared(difference)[0]
        explained = np.einsum("gcij,gij->cij", slopes, high_pass(level.guides, _LOCAL_SCALE))
        slopes += self.prediction.slopes.T[:LEADING, :, None, None].astype(np.float32)
        moved = mix_bands(self.along[None, :LEADING], slopes)[0]
        moved += per_band(self.prediction.slopes[:, LEADING:] @ self.along[LEADING:])
        moved *= error
        return level.components - moved, level.residual - explained - moved, slopes, error


def _level(chip: Chip, sensor: Sensor, prediction: Prediction) -> tuple[Level, np.ndarray | None]:
    """Gives a cleaned chip on its coarse grid, and what the kernels add on its fine one."""
    guides = prediction.guides(chip.reduced)
    predicted, bent = mix_bands(prediction.slopes, guides), prediction.bent(chip.fine.data)
    if bent is not None:
        predicted += chip.resampler.down(bent)
    # Gaps follow the prediction, so that both images tell one story and no halo forms.
    known = chip.trusted if chip.trusted.any() else chip.coarse.valid
    residual = Image(sensor.subspace.encode(chip.coarse.data) - predicted, known).filled()
    components = sensor.evened(residual + predicted)
    level = Level(components, guides[:LEADING], components - predicted, chip.trusted)
    return level, bent
