"""Classical pansharpening. Each method adds PAN detail to the enlarged MS, in its own way."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage, optimize

from ...core.grid import Window
from ...core.image import mix_bands, per_band
from ...core.pair import Chip
from ...core.progress import Progress
from ...estimation.sampling import safe_divide
from ...estimation.statistics import SceneStatistics

_LARGEST_RATIO = 10  # of the PAN over its low-pass copy, which may be 0 on black ground


@dataclass(frozen=True)
class Classical:
    """A classical method, fitted to a scene. The MS is enlarged by a Lanczos kernel.

    Args:
        method: Its name in the registry.
        statistics: The moments of the bands and of the reduced PAN.
    """

    method: str
    statistics: SceneStatistics
    reach: float = 8

    @property
    def bytes_per_pixel(self) -> float:
        return 12 + 8 * len(self.statistics.gains)

    def __call__(self, chip: Chip, window: Window, progress: Progress) -> np.ndarray:
        enlarged = chip.resampler.lanczos(chip.level(self.statistics.gains[:, None])[0], window)
        if self.statistics.spread[-1] == 0:
            return enlarged
        sharpen: Callable[..., np.ndarray] = getattr(self, f"_{self.method}")
        return sharpen(chip, window, enlarged)

    def _mtf_glp_hpm(self, chip: Chip, window: Window, fused: np.ndarray) -> np.ndarray:
        """Multiplies each band by the PAN over its copy at the MS's resolution.

        Aiazzi, Alparone, Baronti, Garzelli and Selva (2006), "MTF-tailored multiscale fusion of
        high-resolution MS and Pan imagery", Photogramm. Eng. Remote Sens. 72(5), with the
        modulation of Vivone, Restaino, Dalla Mura, Licciardi and Chanussot (2014), IEEE GRSL 11(5).
        The PAN first gets the band's mean and deviation.
        """
        mean, spread = self.statistics.mean, self.statistics.spread
        low = chip.resampler.lanczos(chip.reduced[0], window)
        detail = window.cut(chip.sharp[0]) - low
        for band, level, gain in zip(fused, mean, spread / spread[-1]):
            matched = np.float32(gain) * low + np.float32(level - gain * mean[-1])
            ratio = 1 + safe_divide(np.float32(gain) * detail, matched)
            band *= ratio.clip(0, _LARGEST_RATIO)
        return fused

    def _gsa(self, chip: Chip, window: Window, fused: np.ndarray) -> np.ndarray:
        """Replaces the PAN's least-squares estimate from the bands by the PAN itself.

        Aiazzi, Baronti and Selva (2007), "Improving component substitution pansharpening through
        multivariate regression of MS+Pan data", IEEE TGRS 45(10).
        """
        weights = self._weights(non_negative=False)
        covariance = self.statistics.covariance[:-1, :-1] @ weights
        excess = self._matched_pan(chip, window, weights) - mix_bands(weights[None], fused)
        fused += per_band(safe_divide(covariance, covariance @ weights)) * excess
        return fused

    def _brovey(self, chip: Chip, window: Window, fused: np.ndarray) -> np.ndarray:
        """Multiplies the bands by the PAN over their intensity.

        Gillespie, Kahle and Walker (1987), "Color enhancement of highly correlated images. II",
        Remote Sens. Environ. 22(3). Our intensity is no plain sum: it has fitted weights and an
        offset, and the ratio is limited.
        """
        weights = self._weights(non_negative=True)
        intensity = mix_bands(weights[None], fused)
        excess = self._matched_pan(chip, window, weights) - intensity
        # What the bands do not cover of the PAN is brightness too; without it the ratio overshoots.
        intensity += max(self._uncovered(weights), np.float32(0))
        # The floor keeps the ratio finite over black ground.
        floor = np.float32(0.05 * self.statistics.spread[-1])
        fused[self.statistics.spread[:-1] > 0] *= np.clip(
            1 + excess / np.maximum(intensity, floor), 0, _LARGEST_RATIO
        )
        return fused

    def _aihs(self, chip: Chip, window: Window, fused: np.ndarray) -> np.ndarray:
        """Adds the PAN's excess over a fitted intensity, but only at the PAN's edges.

        Rahmani, Strait, Merkurjev, Moeller and Wittman (2010), "An adaptive IHS pan-sharpening
        method", IEEE GRSL 7(4). Ours fits the weights on the coarse grid, and scales each band's
        detail by its deviation.
        """
        weights, spread = self._weights(non_negative=True), self.statistics.spread
        excess = self._matched_pan(chip, window, weights) - mix_bands(weights[None], fused)
        # The method's constants are for images in 0..1, which six deviations stand for here.
        slopes = np.gradient(chip.sharp[0] / np.float32(6 * spread[-1]))
        steepness = window.cut(slopes[0] ** 2 + slopes[1] ** 2) ** 2
        excess *= np.exp(-1e-9 / (steepness + 1e-10))
        fused += per_band(spread[:-1] / spread[-1]) * excess
        return fused

    def _atwt(self, chip: Chip, window: Window, fused: np.ndarray) -> np.ndarray:
        """Adds the PAN's a trous wavelet planes, scaled to each band's deviation.

        Nunez, Otazu, Fors, Prades, Pala and Arbiol (1999), "Multiresolution-based image fusion with
        additive wavelet decomposition", IEEE TGRS 37(3). Ours adds the planes to each band, and
        matches deviations instead of histograms.
        """
        low, spread = chip.sharp[0], self.statistics.spread
        for level in range(max(1, round(math.log2(chip.geometry.ratio)))):
            spline = np.zeros(4 * 2**level + 1)
            spline[:: 2**level] = np.array([1, 4, 6, 4, 1]) / 16
            low = ndimage.correlate1d(ndimage.correlate1d(low, spline, 0), spline, 1)
        fused += per_band(spread[:-1] / spread[-1]) * window.cut(chip.sharp[0] - low)
        return fused

    @cached_property
    def _least_squares(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A square system whose solution, times the third array, predicts the PAN from the
        bands."""
        unit = safe_divide(1, self.statistics.spread)
        correlation = self.statistics.covariance * np.outer(unit, unit)
        root = np.linalg.cholesky(correlation[:-1, :-1] + 1e-6 * np.eye(len(unit) - 1))
        return root.T, np.linalg.solve(root, correlation[:-1, -1]), unit[:-1] / unit[-1]

    def _weights(self, *, non_negative: bool) -> np.ndarray:
        matrix, target, scale = self._least_squares
        solution = (
            optimize.nnls(matrix, target)[0] if non_negative else np.linalg.solve(matrix, target)
        )
        return np.asarray(solution * scale)

    def _matched_pan(self, chip: Chip, window: Window, weights: np.ndarray) -> np.ndarray:
        """Offsets the PAN so that it has the mean of the weighted bands."""
        return np.asarray(window.cut(chip.sharp) - self._uncovered(weights))

    def _uncovered(self, weights: np.ndarray) -> np.float32:
        """Tells how far the PAN's mean lies above that of the weighted bands."""
        mean = self.statistics.mean
        return np.float32(mean[-1] - weights @ mean[:-1])
