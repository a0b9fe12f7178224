"""The two forms of the image: the product of the factors, alone or corrected."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...core.grid import Window
from ...core.image import mix_bands, per_band
from ...core.pair import Chip, Pair
from ...core.progress import Progress
from ..estimator.estimator import Estimator
from . import endmembers
from .decomposition import Decomposition, InitialEstimate
from .product import PatchMaps

_CORRECTION_REACH = 8  # coarse pixels of the product around a window


@dataclass(frozen=True)
class Factors:
    """A decomposition that is fitted to a scene.

    Attributes:
        decomposition: The spectra, and what gives the maps.
        regression: Cleans both images, and gives each patch its initial estimate.
        pure: The scene's purest spectra, or the user's, as (band, R) in the HSI's units.
        abundances: The maps, if the scene is a single patch.
    """

    decomposition: Decomposition
    regression: Estimator
    pure: np.ndarray
    abundances: np.ndarray | None

    def on(self, pair: Pair) -> Unrefined:
        """Binds the factors to a pair, from whose pixels patches are solved on demand."""

        def solved(chip: Chip, progress: Progress) -> np.ndarray:
            if self.abundances is not None and chip.fine.shape == self.abundances.shape[1:]:
                return self.abundances
            return self.decomposition.abundances(
                InitialEstimate.of(self.regression, chip), progress
            )

        settings = self.decomposition.settings
        form = Refined if settings.refine else Unrefined
        return form(self, PatchMaps(pair, settings.terms, solved))


@dataclass(frozen=True)
class Unrefined:
    """The product of the factors. `maps` gives the abundances on any window of the fine image."""

    factors: Factors
    maps: PatchMaps
    # Threads share the patches at their tiles' edges. Processes solve about twice as many.
    fewest_processes: ClassVar[int] = 12

    @property
    def decomposition(self) -> Decomposition:
        return self.factors.decomposition

    @property
    def endmembers(self) -> np.ndarray:
        return self.decomposition.spectra

    @property
    def reach(self) -> float:
        return 0

    @property
    def seconds_per_megapixel(self) -> float:
        return self.maps.seconds_per_megapixel

    @property
    def bytes_per_pixel(self) -> float:
        return self.factors.regression.bytes_per_pixel

    def __call__(self, chip: Chip, window: Window, progress: Progress) -> np.ndarray:
        return mix_bands(self.decomposition.spectra, self._maps_on(chip, window, progress))

    def _maps_on(self, chip: Chip, window: Window, progress: Progress) -> np.ndarray:
        placed = Window(window.row + chip.corner[0], window.col + chip.corner[1], *window.shape)
        return self.maps(placed, progress)

    def abundances(self, _fused: np.ndarray, window: Window, progress: Progress) -> np.ndarray:
        """Gives the abundances on a `window` of the fine image."""
        return self.maps(window, progress)

    def shares(self, _fused: np.ndarray, window: Window, progress: Progress) -> np.ndarray:
        """Gives abundances that sum to 1."""
        return endmembers.as_shares(self.maps(window, progress))


class Refined(Unrefined):
    """The product, corrected by what it leaves of both images.

    R spectra cannot hold a rare one, nor rank L all the detail. What the reduced product misses of
    the HSI is enlarged and added, and what it misses of the sharp image is fed back by a Kalman
    gain. The endmembers are the pure spectra, into which that image is unmixed.
    """

    @property
    def endmembers(self) -> np.ndarray:
        return self.factors.pure

    @property
    def reach(self) -> float:
        return self.factors.regression.reach

    def __call__(self, chip: Chip, window: Window, progress: Progress) -> np.ndarray:
        estimate, response = self.factors.regression.estimate(chip), self.decomposition.response
        prediction = estimate.prediction
        subspace, spectra, whole = estimate.subspace, self.decomposition.spectra, estimate.chip
        wide = window.padded(round(_CORRECTION_REACH * chip.geometry.ratio), chip.fine.shape)
        near, inner, maps = (
            whole.near(wide)[0],
            window.within(wide),
            self._maps_on(chip, wide, progress),
        )
        down, up = near.resampler.down, near.resampler.up
        encoder = subspace.basis.T / subspace.noise
        product = mix_bands(encoder @ spectra, maps) - per_band(encoder @ subspace.mean)
        seen = response.gain[:, None] * response.matrix @ spectra
        missed = near.sharp * per_band(response.gain > 0) - mix_bands(seen, maps)
        product += mix_bands(prediction.feedback @ prediction.rotation, missed)
        left = whole.coarse_under(wide).cut(estimate.base) - down(product)
        return subspace.decode(inner.cut(product) + up(left, inner))

    def abundances(self, fused: np.ndarray, _window: Window, _progress: Progress) -> np.ndarray:
        return endmembers.abundances(self.endmembers, fused)

    def shares(self, fused: np.ndarray, _window: Window, _progress: Progress) -> np.ndarray:
        return endmembers.shares(self.endmembers, fused)
