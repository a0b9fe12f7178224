"""The decomposition of pieces of a scene: one set of spectra, and abundances for each piece."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...core.grid import Window
from ...core.image import Image, mix_bands, per_band
from ...core.pair import Chip
from ...core.progress import Progress
from ...estimation.subspace import Subspace
from ...estimation.sylvester import Normal
from ...measurement.response import Response
from ..estimator.estimator import Estimator
from .admm import Block, Differences
from .endmembers import unmix
from .initialisation import factorise
from .settings import CnbtdSettings
from .solver import Convergence, Patch, solve

_FIXED_SPECTRA_SHARE = 8  # a patch with given spectra gets this many times fewer iterations
_UNUSED = 1e-6  # the highest abundance of a term that has died out


@dataclass(frozen=True)
class InitialEstimate:
    """A piece of ground, and the regression's result for it.

    Attributes:
        chip: The prepared pair: the sharp image denoised, and the HSI as components.
        components: The result's components, on the fine grid.
    """

    chip: Chip
    components: np.ndarray

    @classmethod
    def of(cls, regression: Estimator, chip: Chip) -> InitialEstimate:
        estimate = regression.estimate(chip)
        prepared = replace(estimate.chip, coarse=Image(estimate.base, chip.coarse.valid))
        return cls(prepared, estimate.components(chip.whole))

    def middle(self, side: int) -> InitialEstimate:
        """Cuts out at most `side` pixels a side, around the middle of the trusted pixels."""
        chip = self.chip
        trusted = np.argwhere(chip.resampler.nearest(chip.trusted, chip.whole))
        centre = trusted[len(trusted) // 2] if len(trusted) else np.zeros(2, int)
        corner = np.minimum(centre - side // 2, np.array(chip.fine.shape) - side).clip(0)
        window = Window(int(corner[0]), int(corner[1]), side, side).intersect(chip.whole)
        part, _ = chip.near(window)
        return InitialEstimate(part, window.cut(self.components))


def abundances_of(components: np.ndarray, spectra: np.ndarray, subspace: Subspace) -> np.ndarray:
    """Gives the non-negative mix of the (band, R) `spectra` that is nearest to each pixel."""
    peak = max(float(spectra.max()), 1e-30)
    seen = spectra.T / peak**2
    products = mix_bands(seen @ subspace.spectra, components)
    return unmix(spectra / peak, products + per_band(seen @ subspace.mean))


@dataclass(frozen=True)
class Decomposition:
    """The spectra C, and what is needed to find A and B for any piece of ground.

    Attributes:
        settings: The settings, with the R and L that are used.
        subspace: The space in which the HSI is given.
        response: The sharp image's spectral response.
        peak: The HSI's highest value, by which the solver's data are divided.
        spectra: (band, R), in the HSI's units.
        positions: The bands' wavelengths, or else their numbers.
        convergence: The history of the run that found the spectra.
    """

    settings: CnbtdSettings
    subspace: Subspace
    response: Response
    peak: float
    spectra: np.ndarray
    positions: np.ndarray
    convergence: Convergence = field(default_factory=Convergence)

    def learnt(
        self, starts: Sequence[InitialEstimate], progress: Progress, *, hold_spectra: bool
    ) -> tuple[Decomposition, list[np.ndarray]]:
        """Learns the spectra from initial estimates, and gives them with each one's abundances."""
        c = self._spectra_block()
        patches = [self._patch(start) for start in starts]
        convergence = solve(patches, c, self.settings, progress, learn_spectra=not hold_spectra)
        maps = [patch.maps(self.settings.terms)[1].astype(np.float32) for patch in patches]
        spectra = self.spectra if hold_spectra else c.value * self.peak
        if not hold_spectra:
            tops = np.max([one.max(axis=(1, 2)) for one in maps], axis=0)
            tops = np.where(tops > _UNUSED, tops, 1)
            spectra = spectra * tops
            maps = [one / per_band(tops) for one in maps]
        return replace(self, spectra=spectra, convergence=convergence), maps

    def abundances(self, start: InitialEstimate, progress: Progress) -> np.ndarray:
        """Gives the maps A_r B_r' for these spectra, as (R, row, column)."""
        iterations = math.ceil(self.settings.iterations / _FIXED_SPECTRA_SHARE)
        brief = replace(self, settings=replace(self.settings, iterations=iterations))
        return brief.learnt([start], progress, hold_spectra=True)[1][0]

    def _spectra_block(self) -> Block:
        response = Normal.of(self.response.matrix)
        return Block(self.spectra / self.peak, response, Differences.spectral(self.positions))

    def _patch(self, start: InitialEstimate) -> Patch:
        chip, subspace = start.chip, self.subspace
        response, down = self.response, chip.resampler.down
        hsi, msi = chip.coarse.data, response.to_hsi_units(chip.fine.data)
        if not chip.trusted.all():
            # Outside the inliers both images take the initial estimate's values, and so agree.
            hsi = np.where(chip.trusted, hsi, down(start.components))
            seen = mix_bands(response.matrix @ subspace.spectra, start.components)
            seen += per_band(response.matrix @ subspace.mean)
            msi = np.where(chip.resampler.nearest(chip.trusted, chip.whole), msi, seen)
        maps = abundances_of(start.components, self.spectra, subspace)
        blurs = down.rows.dense(), down.cols.dense()
        factors = factorise(maps, self.settings.rank)
        return Patch(subspace.decode(hsi) / self.peak, msi / self.peak, blurs, factors, maps)
