"""A chip on its way through the regression's stages."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...core.grid import Window
from ...core.image import Image
from ...core.pair import Chip
from .kernel_ridge import KernelRidge
from .preparation import Prepared
from .stripes import Stripes
from .subspace import Subspace

_LEADING_GUIDES = 3  # a window holds too few coarse pixels to fit more


@dataclass(frozen=True)
class Estimate:
    """A chip's components, as far as they are known.

    Attributes:
        prepared: The chip.
        guides: Its fine image's principal components, with unit noise.
        components: On the fine grid.
    """

    prepared: Prepared
    guides: np.ndarray
    components: np.ndarray

    @classmethod
    def of(cls, prepared: Prepared, ridge: KernelRidge) -> Estimate:
        guides = ridge.guides(prepared.chip.fine.data)
        return cls(prepared, guides, ridge(guides))

    @property
    def chip(self) -> Chip:
        return self.prepared.chip

    @cached_property
    def leading_guides(self) -> np.ndarray:
        """The few on which slopes can be fitted in a neighbourhood, reduced to the coarse grid."""
        return self.chip.resampler.down(self.guides[:_LEADING_GUIDES])

    @property
    def leading_detail(self) -> np.ndarray:
        """What the coarse grid lacks of them."""
        return np.asarray(
            self.guides[:_LEADING_GUIDES] - self.chip.resampler.up(self.leading_guides)
        )

    @cached_property
    def reduced(self) -> np.ndarray:
        return self.chip.resampler.down(self.components)

    @cached_property
    def misfit(self) -> np.ndarray:
        """What the reduced estimate misses of the components; as nearby, at gaps and doubts."""
        trusted = self.chip.trusted
        misfit = Image(self.chip.coarse.data - self.reduced, trusted)
        return np.asarray(misfit.filled() * trusted.any())

    def misfit_without(self, stripes: Stripes | None) -> np.ndarray:
        if stripes is None:
            return self.misfit
        return np.asarray(self.misfit - stripes.offsets(Image(self.misfit, self.chip.trusted)))

    def plus(self, added: np.ndarray) -> Estimate:
        """It takes over the memory of `added`."""
        return replace(self, components=np.add(added, self.components, out=added))

    def enlarged_where_disagreeing(self) -> Estimate:
        """With the coarse image's own components wherever the fine image shows something else."""
        disagreement, resampler = self.prepared.disagreement, self.chip.resampler
        if not disagreement.any():
            return self
        share = np.clip(resampler.cubic(disagreement), 0, 1)
        change = resampler.cubic(self.chip.coarse.data)
        change -= self.components
        change *= share
        return self.plus(change)

    def corrected(self, correction: np.ndarray, window: Window) -> np.ndarray:
        """The components on `window`, with a `correction` from the coarse grid."""
        resampler, source = self.chip.resampler, self.prepared.source
        components = resampler.up(correction, window)
        components += window.cut(self.components)
        if (doubtful := source.trusted & ~self.chip.trusted).any():
            # The coarse image holds there too. Deblurring would spread a cloud's edge as ripples.
            excess = (self.chip.coarse.data - self.reduced - self.misfit) * doubtful
            components += resampler.cubic(excess, window)
        return np.asarray(components)

    def residual(self, noise: np.ndarray, subspace: Subspace) -> np.ndarray:
        """What is left out of each coarse band: the components' `noise`, and all beyond them."""
        source = self.prepared.source
        kept = subspace.decode(self.chip.coarse.data - noise)
        residual = np.subtract(source.coarse.data, kept, out=kept)
        residual *= source.trusted
        return np.asarray(residual)
