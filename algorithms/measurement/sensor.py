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
from ..core.pair import Chip, Sample
from ..core.sensors import HYPERSPECTRAL_BANDS
from ..estimation.noise import grain_of, white_noise, white_power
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
_RIDGE = 0.003
_RESAMPLED_NOISE = 0.4  # resampling damps the finest grain, from which a guide's noise is measured
_LEAST_NOISE = 0.003  # of a band's detail; less makes no difference, and none would divide by zero
# A share of a band's detail. A cube's guide is another sensor's, and what it alone shows must not
# take the result further from the cube than plain enlargement lies.
_MOST_CUBE_ERROR = 0.08
_DETAIL_FREQUENCY = 0.7  # of Nyquist; the errors' share there stands for that of all detail
_EVEN_ERROR = 0.1  # the share of a vendor's errors that lies on flat ground too
_RINGING = 1.0  # sigma, coarse pixels; the regularisation is 1 there, and 0.1 at three quarters
_LEAST_AGREEING = 0.2  # of a chip; fewer inliers put the comparison itself in doubt


@dataclass(frozen=True)
class Sensor:
    """The measured model of the two sensors that recorded a pair.

    Attributes:
        guide_noise: The deviation of each guide band's white noise.
        noise: The deviation of each coarse band's white noise.
        errors: The variance of each band's aliasing, jitter and resampling errors, on ground of
            the mean contrast.
        subspace: The components that rise above the noise. A few bands are their own components.
        matching: Each band's own blur and offset. A cube's bands have none.
        brightness: The mix of the guide's bands that the coarse bands reproduce best.
        transfer: Compares that mix with its copy from the coarse bands, frequency by frequency.
        sharpening: Gives what a vendor's sharpening added to a band, if it added anything.
        guide_energy: The mean square of the brightness's detail, on the coarse grid.
        agreement: Compares a cube's light and content with its guide's, often of another date.
    """

    guide_noise: np.ndarray
    noise: np.ndarray
    errors: np.ndarray
    subspace: Subspace
    matching: BandMatching | None
    brightness: np.ndarray
    transfer: Transfer
    sharpening: HighPass
    guide_energy: float
    agreement: Agreement | None

    @classmethod
    def measure(cls, sample: Sample, response: np.ndarray | None = None) -> Sensor:
        """Measures a pair on a sample that is lined up and has its blur.

        Args:
            sample: Only its inliers count, but for a cube's subspace, which must hold clouds too.
            response: The (guide band, coarse band) spectral response, where it is known.

        Example:
            >>> from bandfusion.algorithms.core.degradation import simulate
            >>> from bandfusion.algorithms.core.grid import Geometry
            >>> from bandfusion.algorithms.core.image import Image
            >>> from bandfusion.algorithms.core.resample import smooth
            >>> rng = np.random.default_rng(0)
            >>> truth = smooth(rng.normal(500, 400, (2, 192, 192)), 3)
            >>> pan = 0.3 * truth[0] + 0.7 * truth[1] + rng.normal(0, 2, (192, 192))
            >>> chip = simulate(Image.of(pan), Image.of(truth), Geometry((4, 4))).chip
            >>> sensor = Sensor.measure(Sample.of([chip]))
            >>> sensor.guide_noise.round().tolist(), sensor.transfer.weights.round(1).tolist()
            ([2.0], [0.3, 0.7])
        """
        inliers = sample.inliers
        geometry, bands = inliers[0].geometry, inliers[0].coarse.band_count
        chips, agreement = first_chips(inliers, _PIXELS), None
        guide_noise = white_noise([c.sharp for c in chips], [c.fine.valid for c in chips])
        if bands >= HYPERSPECTRAL_BANDS:
            chips = thinned(inliers, _CUBE_PIXELS)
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
            # Taking out what the guide explains leaves less ground, but adds the guide's noise.
            both = (white_noise(one, masks) for one in (coarse, _left(coarse, reduced, clear)))
            noise = _floored(np.minimum(*both), energy)
            subspace = Subspace(gathered(coarse, masks).mean(axis=1), noise, np.eye(bands))
        else:
            subspace = Subspace.fit(pixels_of([chip.coarse for chip in sample.chips]))
        brightness = canonical_pair(details, guides)[1] if len(guides) > 1 else np.ones(1)
        stacks = [np.vstack([y, mix_bands(brightness[None], g)]) for y, g in zip(coarse, reduced)]
        grain = np.square(brightness * guide_noise).sum() / geometry.ratio**2
        transfer = Transfer.fit(stacks, masks, geometry.sigma, grain)
        sensor = cls(
            guide_noise * (1 + _RESAMPLED_NOISE * transfer.resampled),
            subspace.noise,
            np.zeros(bands),
            subspace,
            matching,
            brightness,
            replace(transfer, weights=transfer.weights @ runs),
            HighPass.nearest(1 - 1 / transfer.sharpening(np.hypot(*GRID))),
            float(np.square(brightness @ guides).mean()),
            agreement,
        )
        return sensor._with_errors(chips, energy)

    def _with_errors(self, chips: Sequence[Chip], energy: np.ndarray) -> Sensor:
        """Tells the noise from the other errors. `energy` is that of each band's detail."""
        subspace, transfer, masks = self.subspace, self.transfer, [chip.trusted for chip in chips]
        # Undoing a sharpening takes as much off the noise.
        noise = subspace.noise / transfer.sharpening(np.array(0.9))
        if self.agreement:
            noise = noise * _white_share(subspace, chips) ** 0.5
        components = [self.evened(subspace.encode(chip.level()[0])) for chip in chips]
        left = _left(components, [chip.reduced for chip in chips], list(map(interior, masks)))
        errors = white_power(subspace.spectra, components, left, masks, transfer.sigma)
        errors -= noise**2 * np.square(subspace.basis).sum(axis=1)
        strength = gathered((self.error_strength(self.contrast(c)) for c in chips), masks).mean()
        # Under an unlike guide the blur is unsure, and what seems white may be sharp ground.
        errors = np.maximum(errors, 0) * transfer.likeness
        if self.agreement:
            errors = np.minimum(errors, _MOST_CUBE_ERROR * energy)
        elif len(errors) > 1:
            # Jitter is not white, but the guide shows it. A lone band may simply differ from that.
            errors = np.maximum(errors, transfer.error(np.array(_DETAIL_FREQUENCY)) * energy)
        return replace(self, noise=noise, errors=errors / strength)

    def evened(self, coarse: np.ndarray) -> np.ndarray:
        """Gives the bands, or their components, as one Gaussian blur would record them all."""
        matched = self.matching(coarse) if self.matching else coarse
        return matched - self.sharpening(matched) if self.sharpening.weights.any() else matched

    def contrast(self, chip: Chip) -> np.ndarray:
        """Gives the energy of the reduced brightness's detail around each pixel, over its mean."""
        brightness = mix_bands(self.brightness[None], chip.reduced)[0]
        energy = local_energy(detail_of(brightness, DETAIL), WINDOW)
        return energy * np.float32(safe_divide(1, self.guide_energy))

    @staticmethod
    def error_strength(contrast: np.ndarray) -> np.ndarray:
        """Gives the errors' local strength, which grows with the `contrast`."""
        return np.asarray(np.float32(1 - _EVEN_ERROR) * contrast + np.float32(_EVEN_ERROR))

    def error_variance(self, chip: Chip) -> np.ndarray:
        """Gives the variance of each coarse value's aliasing, jitter and resampling errors."""
        return np.asarray(per_band(self.errors) * self.error_strength(self.contrast(chip)))

    def reconciled(self, chip: Chip, *, to_learn: bool = False) -> Chip:
        """Makes a chip fit the model. With `to_learn`, its doubtful pixels become gaps."""
        # A resampled image's wide blur is undone with regularisation, or its edges would ring.
        regularisation = self.transfer.resampled * (self.transfer.sigma / _RINGING) ** 8
        if regularisation > chip.geometry.regularisation:
            chip = replace(chip, geometry=replace(chip.geometry, regularisation=regularisation))
        return _reconciled(chip, self.agreement, to_learn=to_learn)


def _reconciled(chip: Chip, agreement: Agreement | None, *, to_learn: bool) -> Chip:
    if agreement is None:
        return chip
    chip, doubtful = agreement.reconciled(chip)
    if to_learn and (chip.trusted & ~doubtful).mean() > _LEAST_AGREEING * chip.trusted.mean():
        return replace(chip, coarse=replace(chip.coarse, valid=chip.coarse.valid & ~doubtful))
    return chip


def _left(
    images: Sequence[np.ndarray], guides: Sequence[np.ndarray], masks: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Subtracts from the images what a regression of their detail on the guides' predicts."""
    y, x = (gathered((detail_of(one, DETAIL) for one in each), masks) for each in (images, guides))
    slopes = ridge(matmul(x, x.T), matmul(x, y.T), _RIDGE).T
    return [image - mix_bands(slopes, guide) for image, guide in zip(images, guides)]


def _white_share(subspace: Subspace, chips: Sequence[Chip]) -> float:
    """How much of what lies outside a cube's subspace is noise, and not blurred as ground is."""
    images = [chip.level()[0] for chip in chips[:2]]
    outside = [(x - subspace.decode(subspace.encode(x))) / per_band(subspace.noise) for x in images]
    finest, whole = (sum(np.vdot(x, x) for x in each) for each in (map(grain_of, outside), outside))
    # Resampling halves the finest grain of noise too.
    return float(np.clip(safe_divide(2 * finest, whole), 0.02, 1))


def _floored(noise: np.ndarray, energy: np.ndarray) -> np.ndarray:
    return np.where(energy > 0, np.maximum(noise, _LEAST_NOISE * np.sqrt(energy)), 1)
