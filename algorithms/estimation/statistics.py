"""The moments of a scene's bands and its PAN."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.blas import matmul
from ..core.pair import Chip
from .sampling import detail_of, gathered, interior, safe_divide


@dataclass(frozen=True)
class SceneStatistics:
    """Moments of the MS bands and, in the last place, the PAN reduced to their grid.

    `detail` is the covariance of the high-pass images.
    """

    mean: np.ndarray
    covariance: np.ndarray
    detail: np.ndarray

    @classmethod
    def of(cls, chips: Sequence[Chip]) -> SceneStatistics:
        """Measures the chips' trusted pixels."""
        return cls.of_stacks([np.concatenate(c.level()) for c in chips], [c.trusted for c in chips])

    @classmethod
    def of_stacks(
        cls, stacks: Sequence[np.ndarray], masks: Sequence[np.ndarray]
    ) -> SceneStatistics:
        """Measures the masked pixels of images whose last band is the reduced PAN."""
        pixels = gathered(stacks, masks)
        detail = gathered(map(detail_of, stacks), map(interior, masks))
        mean = pixels.mean(axis=1)
        covariance, detail = (matmul(x, x.T) / x.shape[1] for x in (pixels - mean[:, None], detail))
        # Reducing a flat PAN leaves rounding noise, which must not be mistaken for detail.
        flat = np.sqrt(covariance.diagonal()) <= 1e-6 * np.abs(mean)
        for moments in (covariance, detail):
            moments[flat] = moments[:, flat] = 0
        return cls(mean, covariance, detail)

    @property
    def spread(self) -> np.ndarray:
        return np.sqrt(self.covariance.diagonal())

    @property
    def detail_spread(self) -> np.ndarray:
        return np.sqrt(self.detail.diagonal())

    @property
    def gains(self) -> np.ndarray:
        """The slope of each band's detail on the PAN's."""
        return safe_divide(self.detail[:-1, -1], self.detail[-1, -1])
