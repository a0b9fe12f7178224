"""Sentinel-2 one scale down, where the 20 m bands are the truth, for training."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...core.degradation import Case, reduce_image, simulate
from ...core.delivery import Delivery
from ...core.grid import Geometry
from ...core.image import Image
from ...core.pair import Chip
from ...core.progress import Progress
from ...measurement.blur import measure_blur
from .bands import RATIO, Layout

# The blur of each of `BANDS` over that of the red edge, from the instrument's MTFs.
OWN_BLURS = np.array([0.97, 1.02, 1.0, 1.03, 1.21, 1.16])

# With these, a reduced scene's blurs, explained shares and noise measure as a native one's do. Each
# band has detectors of its own, and so its own aliasing, which resampling to the map then hides.
REAL_DELIVERY = Delivery(stagger=1, jitter=0.09, band_offset=0.05, blur_spread=0.03, noise=0.004)
REAL_SIGMA = 0.38
REAL_GUIDE_SIGMA = 0.43
_SIGMAS = (0.25, 0.9)  # the blurs that are tried, in coarse pixels


@dataclass(frozen=True)
class Reduction:
    """A way to make both groups of bands twice as coarse. Sigmas are in the new pixels.

    Attributes:
        guide_sigma: The blur of the 10 m bands.
        sigmas: The blur of each of `BANDS`.
        delivery: The flaws of the 20 m bands; None leaves them exactly a blur of the truth.
    """

    guide_sigma: float = REAL_GUIDE_SIGMA
    sigmas: np.ndarray = field(default_factory=lambda: REAL_SIGMA * OWN_BLURS)
    delivery: Delivery | None = REAL_DELIVERY

    def __call__(self, chip: Chip, layout: Layout) -> Case:
        """Makes the case whose truth is the chip's coarse image."""
        return self.case(self.guides(chip), chip.coarse, layout)

    def guides(self, chip: Chip) -> Image:
        """Reduces the chip's guides to its coarse grid."""
        return reduce_image(chip.fine, chip.with_blur(self.guide_sigma).resampler)

    def case(self, guides: Image, bands: Image, layout: Layout) -> Case:
        """Makes the case whose truth is `bands`, which share a grid with the `guides`."""
        case = simulate(guides, bands, Geometry((RATIO, RATIO)))
        sigmas, truth, reduced = self.sigmas[layout.slots], bands.filled(), case.chip
        if self.delivery:
            data = self.delivery(truth, reduced.geometry, reduced.coarse.shape, sigmas=sigmas)
        else:
            maps = [reduced.with_blur(round(sigma, 2)).resampler.down for sigma in sigmas]
            data = np.stack([down(band) for down, band in zip(maps, truth)])
        return replace(case, chip=replace(reduced, coarse=Image(data, reduced.coarse.valid)))


def with_measured_blur(chips: Sequence[Chip]) -> list[Chip]:
    """Gives reduced chips the blur that a run would measure in them."""
    sigma = round(measure_blur(chips, chips[0].geometry.sigma, _SIGMAS, Progress()).sigma, 2)
    return [chip.with_blur(sigma) for chip in chips]
