"""Letting the regression differ by material.

Two materials can look alike to the sharp image and still differ in the other bands. The slope of
those bands on the sharp image's detail then depends on the material, which the HSI tells.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.image import erode, mix_bands, per_band
from ...core.resample import high_pass, smooth
from ..regression.estimate import Estimate
from ..regression.ridge import folds_of, validated_ridge
from ..regression.subspace import Subspace
from .decomposition import abundances_of
from .endmembers import as_shares

_DETAIL_SIGMA = 1.0  # coarse pixels
_SUPPORT = 30  # coarse pixels for each slope; with fewer, held-out gains are mostly chance
_WORTHWHILE = 0.01  # of the misfit's energy, 0.04 dB


@dataclass(frozen=True)
class Materials:
    """A slope for each material and guide.

    Attributes:
        spectra: (band, R).
        subspace: In which the HSI is given.
        usual: Each material's mean share.
        slopes: (component, material and guide).
        explained: The share of the misfit's detail that they explain on held-out coarse pixels.
    """

    spectra: np.ndarray
    subspace: Subspace
    usual: np.ndarray
    slopes: np.ndarray
    explained: float

    @classmethod
    def fit(
        cls, spectra: np.ndarray, subspace: Subspace, estimates: Sequence[Estimate]
    ) -> Materials | None:
        """None unless they explain a worthwhile part of what the `estimates` miss."""
        masks = [erode(estimate.chip.trusted, 1) for estimate in estimates]
        guide_count = len(estimates[0].leading_guides)
        if sum(map(np.sum, masks)) < _SUPPORT * spectra.shape[1] * guide_count:
            return None

        def pixels(images: Sequence[np.ndarray]) -> np.ndarray:
            return np.concatenate([x[:, mask] for x, mask in zip(images, masks)], axis=1)

        shares = pixels([_shares(estimate, spectra, subspace) for estimate in estimates])
        usual = shares.mean(axis=1)
        guides = pixels([high_pass(one.leading_guides, _DETAIL_SIGMA) for one in estimates])
        # Half-whitened, so that minor colours count without their noise taking over.
        scale = (guides.std(axis=1, dtype=float) + 1e-6) ** -0.5
        inputs = (shares - usual[:, None])[:, None] * (guides * scale[:, None])
        misses = pixels([high_pass(estimate.misfit, _DETAIL_SIGMA) for estimate in estimates])
        folds = [folds_of(one.chip)[mask[one.chip.trusted]] for one, mask in zip(estimates, masks)]
        found = validated_ridge(
            inputs.reshape(-1, inputs.shape[-1]), misses.astype(float), np.concatenate(folds)
        )
        if found.explained < _WORTHWHILE:
            return None
        slopes = found.weights * np.tile(scale, len(usual))
        return cls(spectra, subspace, usual, slopes, found.explained)

    def __call__(self, estimate: Estimate) -> np.ndarray:
        """What to add to the components on the fine grid."""
        shares = _shares(estimate, self.spectra, self.subspace)
        shares = estimate.chip.resampler.cubic(shares - per_band(self.usual))
        detail = estimate.leading_detail
        return mix_bands(self.slopes, (shares[:, None] * detail).reshape(-1, *detail.shape[1:]))


def _shares(estimate: Estimate, spectra: np.ndarray, subspace: Subspace) -> np.ndarray:
    """On the coarse grid; smoothed, so that they do not hold the detail that is to be predicted."""
    smoothed = smooth(estimate.chip.coarse.data, _DETAIL_SIGMA)
    return as_shares(abundances_of(smoothed, spectra, subspace))
