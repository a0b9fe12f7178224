"""The model of a pair, which is measured once and which no method measures again.

    coarse = down(truth) + noise        guide = response(truth) + noise

The displacement, and the blur that all bands share, are in the chips' geometry. This is the rest.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.blas import matmul
from ..core.image import mix_bands, per_band, pixels_of
from ..core.pair import Chip
from ..core.sensors import HYPERSPECTRAL_BANDS
from ..estimation.noise import unexplained, white_noise
from ..estimation.ridge import canonical_pair, ridge
from ..estimation.sampling import (
    detail_of,
    first_chips,
    gathered,
    interior,
    local_energy,
    safe_divide,
    thinned,
)
from ..estimation.spectra import GRID, smoothing_response
from ..estimation.subspace import Subspace
from ..estimation.wiener import HighPass
from .band_matching import BandMatching
from .comparison import Agreement
from .registration import band_runs
from .transfer import Transfer

# Gaussians' widths, in coarse pixels.
DETAIL = 1.0
WINDOW = 1.8
WHITE_DETAIL = float(np.mean((1 - smoothing_response(DETAIL)) ** 2))  # of white noise's energy

_PIXELS = 80_000  # coarse
_CUBE_PIXELS = 12_000
_PIXELS_A_GUIDE = 12  # with so few for each further guide band, a match says nothing
_RIDGE = 0.003
_LEAST_NOISE = 0.003  # of a band's detail; less makes no difference, and none would divide by zero
_OWN_ERROR = 0.002  # of a resampled band's detail, at least
_OWN_SHARE = 0.6  # of what the other bands leave of one; the rest is their own errors
_EVEN_ERROR = 0.5  # the share of a vendor's errors that lies on flat ground too
_RINGING = 1.0  # sigma, coarse pixels; the caution is 1 there, and 0.1 at three quarters
_LEAST_AGREEING = 0.2  # of a chip; with less, it is the comparison that is in doubt
_GROUND_CORRELATION = 0.3  # of neighbours: what a sensor's blur gives to the roughest ground


@dataclass(frozen=True)
class Sensor:
    """What a pair shows of the two sensors that recorded it.

    Attributes:
        guide_noise: The deviation of each guide band's white noise.
        noise: That of each coarse band's.
        own_errors: The energy of each band's aliasing and resampling errors that no other shares.
        subspace: The components that rise above both. A few bands are their own components.
        matching: Each band's own blur and offset. A cube's bands have none.
        brightness: The mix of the guide's bands that the coarse bands reproduce best.
        transfer: Compares that mix with its copy from the coarse bands, frequency by frequency.
        sharpening: Gives what a vendor's sharpening added to a band, if it added anything.
        energy: The mean square of each coarse band's detail.
        guide_energy: That of the brightness, on the coarse grid.
        agreement: For a cube, compares the images' light and content, which are often of two dates.
    """

    guide_noise: np.ndarray
    noise: np.ndarray
    own_errors: np.ndarray
    subspace: Subspace
    matching: BandMatching | None
    brightness: np.ndarray
    transfer: Transfer
    sharpening: HighPass
    energy: np.ndarray
    guide_energy: float
    agreement: Agreement | None

    @classmethod
    def measure(
        cls,
        ground: Sequence[Chip],
        samples: Sequence[Chip] = (),
        response: np.ndarray | None = None,
    ) -> Sensor:
        """Measures a pair on chips that are lined up and have its blur.

        Args:
            ground: The chips without what only one image shows, such as its clouds.
            samples: The same chips whole, if they differ. A cube's subspace must hold that too.
            response: The (guide band, coarse band) spectral response, where it is known.
        """
        geometry, bands = ground[0].geometry, ground[0].coarse.band_count
        chips, agreement = first_chips(ground, _PIXELS), None
        guide_noise = white_noise([c.sharp for c in chips], [c.fine.valid for c in chips])
        if bands >= HYPERSPECTRAL_BANDS:
            chips = thinned(ground, _CUBE_PIXELS)
            agreement = Agreement.fit(chips, response)
            chips = [_reconciled(chip, agreement, to_learn=True) for chip in chips]
        masks = [chip.trusted for chip in chips]
        clear = [interior(mask) for mask in masks]
        coarse, reduced = zip(*(chip.level() for chip in chips))
        guides = gathered((detail_of(image, DETAIL) for image in reduced), clear)
        energy = np.square(gathered((detail_of(y, DETAIL) for y in coarse), clear)).mean(axis=1)
        guide_noise = _floored(guide_noise, np.square(guides).mean(axis=1))
        matching, runs = None, band_runs(bands)
        if bands < HYPERSPECTRAL_BANDS:
            matching = BandMatching.fit(list(map(np.vstack, zip(coarse, reduced))), masks, bands)
            coarse = tuple(map(matching, coarse))
        else:
            coarse = tuple(mix_bands(runs, image) for image in coarse)
        details = gathered((detail_of(image, DETAIL) for image in coarse), clear)
        if matching:
            slopes = ridge(matmul(guides, guides.T), matmul(guides, details.T), _RIDGE).T
            left = [own - mix_bands(slopes, seen) for own, seen in zip(coarse, reduced)]
            noise = _floored(white_noise(left, masks), energy)
            subspace = Subspace(gathered(coarse, masks).mean(axis=1), noise, np.eye(bands))
        else:
            subspace = Subspace.fit(pixels_of([chip.coarse for chip in samples or ground]))
        brightness = canonical_pair(details, guides)[1] if len(guides) > 1 else np.ones(1)
        stacks = [np.vstack([y, mix_bands(brightness[None], g)]) for y, g in zip(coarse, reduced)]
        grain = np.square(brightness * guide_noise).sum() / geometry.ratio**2
        white = np.append(runs**2 @ subspace.noise**2, grain)
        transfer = Transfer.fit(stacks, masks, geometry.sigma, white)
        if bands == 1:
            # Several guide bands can match a few pixels by chance, and no second band shows that.
            chance = (_PIXELS_A_GUIDE * (len(guides) - 1) / guides.shape[1]) ** 2
            transfer = replace(transfer, disagreement=transfer.disagreement + chance)
        # A response below the Gaussian's would have to be raised, and its errors with it.
        sharpening = HighPass.nearest(1 - 1 / np.maximum(transfer.gain(np.hypot(*GRID)), 1))
        sensor = cls(
            guide_noise,
            subspace.noise,
            np.zeros(bands),
            subspace,
            matching,
            brightness,
            replace(transfer, weights=transfer.weights @ runs),
            sharpening,
            energy,
            float(np.square(brightness @ guides).mean()),
            agreement,
        )
        sensor = sensor._with_own_errors(chips, clear, np.vstack([details, guides]))
        # Undoing a sharpening takes as much off the noise and the detail.
        raised = max(float(transfer.gain(np.array(0.9))), 1)
        return replace(
            sensor,
            noise=sensor.noise / raised,
            own_errors=sensor.own_errors / raised**2,
            energy=energy / raised**2,
        )

    def _with_own_errors(
        self, chips: Sequence[Chip], masks: Sequence[np.ndarray], details: np.ndarray
    ) -> Sensor:
        """`details` are the masked pixels' in the bands, if they are few, and in the guide."""
        if self.matching:
            # The band that the others explain best has little else of its own.
            count = details.shape[1]
            left = unexplained(matmul(details, details.T) / count, count)[: len(self.noise)]
            shares = safe_divide(left**2 - WHITE_DETAIL * self.noise**2, self.energy)
            # Real colour can pass for such errors, but the guide's bands would then show them too.
            least = _OWN_ERROR * self.transfer.roughness
            most = least + len(self.brightness) * self.transfer.shared_error
            share = np.clip(_OWN_SHARE * shares.min(), least, most)
            return replace(self, own_errors=share * self.energy)
        # What lies outside a cube's subspace is noise, unless it grows with the contrast.
        subspace = self.subspace
        outside = [
            (c.coarse.data - subspace.decode(subspace.encode(c.coarse.data))) / per_band(self.noise)
            for c in chips
        ]
        energy = gathered((np.square(image).mean(axis=0) for image in outside), masks)
        # Nor is it noise if it is blurred as ground is.
        likeness = [
            gathered(((x * np.roll(x, 1, axis)).mean(axis=0) for x in outside), masks).mean()
            for axis in (1, 2)
        ]
        white = np.clip(
            1 - safe_divide(min(likeness), energy.mean()) / _GROUND_CORRELATION, 0.02, 1
        )
        strength = gathered((self.error_strength(self.contrast(chip)) for chip in chips), masks)
        slope = safe_divide(np.cov(energy, strength)[0, 1], strength.var() * energy.mean())
        share = float(np.clip(slope, 0, 0.9))
        own = white * share * WHITE_DETAIL * self.noise**2
        return replace(self, noise=self.noise * np.sqrt(white * (1 - share)), own_errors=own)

    def evened(self, coarse: np.ndarray) -> np.ndarray:
        """The bands, or their components, as one Gaussian blur would have recorded them all."""
        matched = self.matching(coarse) if self.matching else coarse
        return np.asarray(matched - self.sharpening(matched))

    def contrast(self, chip: Chip) -> np.ndarray:
        """The energy of the reduced brightness's detail around each pixel, over its mean."""
        brightness = mix_bands(self.brightness[None], chip.reduced)[0]
        energy = local_energy(detail_of(brightness, DETAIL), WINDOW)
        return energy * np.float32(safe_divide(1, self.guide_energy))

    @staticmethod
    def error_strength(contrast: np.ndarray) -> np.ndarray:
        """Aliasing, jitter and resampling err most where the ground has most `contrast`."""
        return np.asarray(np.float32(1 - _EVEN_ERROR) * contrast + np.float32(_EVEN_ERROR))

    def error_variance(self, chip: Chip) -> np.ndarray:
        """That of each coarse value's aliasing, jitter and resampling errors."""
        # A cube's guide is another sensor's, so what it alone shows is no proof of an error.
        shared = 0 if self.agreement else self.transfer.shared_error
        errors = per_band(self.energy * shared + self.own_errors / WHITE_DETAIL)
        return np.asarray(errors * self.error_strength(self.contrast(chip)))

    def reconciled(self, chip: Chip, *, to_learn: bool = False) -> Chip:
        """The chip as the model takes it. To learn from, its doubtful ground is a gap."""
        # A resampled image's wide blur is undone with caution, or its edges would ring.
        caution = self.transfer.resampled * (self.transfer.sigma / _RINGING) ** 8
        if caution > chip.geometry.caution:
            chip = replace(chip, geometry=replace(chip.geometry, caution=caution))
        return _reconciled(chip, self.agreement, to_learn=to_learn)


def _reconciled(chip: Chip, agreement: Agreement | None, *, to_learn: bool) -> Chip:
    if agreement is None:
        return chip
    chip, doubtful = agreement.reconciled(chip)
    if to_learn and (chip.trusted & ~doubtful).mean() > _LEAST_AGREEING * chip.trusted.mean():
        return replace(chip, coarse=replace(chip.coarse, valid=chip.coarse.valid & ~doubtful))
    return chip


def _floored(noise: np.ndarray, energy: np.ndarray) -> np.ndarray:
    return np.where(energy > 0, np.maximum(noise, _LEAST_NOISE * np.sqrt(energy)), 1)
