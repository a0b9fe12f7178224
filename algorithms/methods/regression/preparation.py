"""Bringing both images into the form that the regression works on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.image import Image, per_band, pixels_of
from ...core.pair import Chip, trusted_count
from ...core.progress import Progress, band_list
from ...core.sensors import HYPERSPECTRAL_BANDS
from ...measurement.agreement import Agreement
from ...measurement.measurement import MIN_PIXELS
from ..base import Scene
from .colour import CAMERA_BANDS, FalseColour
from .denoising import Denoiser
from .destriping import Destriping
from .sampling import each
from .subspace import Subspace

_COLOUR_CHIPS = 2
_NOTABLE = 0.02  # of the ground; real pairs of one date stay under it
_NEGLIGIBLE = 0.05  # a disagreement that is no reason to hold back any detail


@dataclass(frozen=True)
class Prepared:
    """A chip, ready for the regression.

    Attributes:
        source: The chip as it was read, less its stripes.
        chip: Its fine image denoised and lit as the coarse one is, and its coarse image as
            components. Both hold values everywhere; the doubtful ground is marked as a gap.
        disagreement: On the coarse grid, from 0 to 1.
    """

    source: Chip
    chip: Chip
    disagreement: np.ndarray


@dataclass(frozen=True)
class Preparation:
    """What is known of each image's faults, and of how the two agree.

    `disagreeing` is the share of the sampled ground that gets no detail.
    """

    destriping: Destriping
    agreement: Agreement
    subspace: Subspace
    denoiser: Denoiser
    false_colour: FalseColour | None
    disagreeing: float

    @classmethod
    def fit(cls, scene: Scene, chips: Sequence[Chip], progress: Progress) -> Preparation:
        """Learns from `chips` of the scene's ground.

        `progress` receives the noise, the stripes and the fine bands that are not used.
        """
        destriping = Destriping.of_bands(scene.ground)
        progress.check()
        ground = [destriping(chip) for chip in chips]
        agreement = Agreement.fit(ground, scene.response)
        progress.check()
        destriping = destriping.with_shared(ground, agreement)
        if destriping.shared:
            ground = [destriping(chip) for chip in chips]
            agreement = Agreement.fit(ground, scene.response)
        samples = each(destriping, scene.samples, progress)
        # The subspace must also hold what only the coarse image shows, such as its clouds.
        subspace = Subspace.fit(pixels_of([chip.coarse for chip in samples]))
        progress.check()
        agreeing = [agreement.agreeing(chip) for chip in ground]
        fine = [
            chip.fine for chip in (agreeing if trusted_count(agreeing) >= MIN_PIXELS else ground)
        ]
        progress.check()
        denoiser = Denoiser.fit(fine, agreement.response, scene.native)
        progress.check()
        false_colour = None
        if len(scene.guide_numbers) == CAMERA_BANDS:
            denoised = [Image(denoiser(one.filled()), one.valid) for one in fine[:_COLOUR_CHIPS]]
            false_colour = FalseColour.find(denoised, denoiser.noise)
        disagreeing = agreement.share(samples)
        preparation = cls(destriping, agreement, subspace, denoiser, false_colour, disagreeing)
        preparation._tell(scene, chips, progress)
        return preparation

    def __call__(self, chip: Chip) -> Prepared:
        source = self.destriping(chip)
        comparison = self.agreement.compare(source)
        offset = per_band(self.agreement.response.offset)
        fine = self.denoiser(source.sharp) - offset
        if self.false_colour:
            fine = self.false_colour.removed_from(fine)
        fine /= source.resampler.cubic(comparison.light)
        fine += offset
        components = Image(self.subspace.encode(source.coarse.data), source.coarse.valid).filled()
        chip = replace(
            source,
            fine=Image(fine, source.fine.valid),
            coarse=Image(components, source.coarse.valid & ~comparison.doubtful),
        )
        disagreement = np.maximum(comparison.disagreement - _NEGLIGIBLE, 0) / (1 - _NEGLIGIBLE)
        return Prepared(source, chip, disagreement)

    def disagreement(self, chip: Chip) -> np.ndarray:
        return self.agreement.disagreement(self.destriping(chip))

    def _tell(self, scene: Scene, chips: Sequence[Chip], progress: Progress) -> None:
        many = len(scene.numbers) >= HYPERSPECTRAL_BANDS
        fine, coarse = ("MSI", "HSI") if many else ("guide", "coarse image")
        if (unused := scene.guide_numbers[~self.agreement.response.related]).size:
            progress.warn(
                f"{fine[0].upper()}{fine[1:]} bands {band_list(unused - 1)} follow no part of the "
                f"{coarse}, and are not used."
            )
        for name, stripes in (
            (fine, self.destriping.fine),
            (coarse, self.destriping.of_coarse),
        ):
            if stripes:
                progress.log(
                    f"The {name} has stripes along its {stripes.lines}, which are removed."
                )
        if self.disagreeing >= _NOTABLE:
            progress.warn(
                f"The two images disagree on {self.disagreeing:.0%} of the sampled ground, as "
                "under a cloud, a shadow or a change; it gets no detail, and `diagnostics` maps it."
            )
        if many:
            hsi = _decibels([chip.coarse for chip in chips], self.subspace.noise)
            msi = _decibels([chip.fine for chip in chips], self.denoiser.noise)
            progress.log(f"Estimated SNR: {hsi:.0f} dB in the HSI and {msi:.0f} dB in the MSI.")


def _decibels(images: Sequence[Image], noise: np.ndarray) -> float:
    power = np.square(pixels_of(images), dtype=float).mean()
    return float(10 * np.log10(power / np.median(noise) ** 2 + 1))
