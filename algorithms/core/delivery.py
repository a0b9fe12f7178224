"""How a sensor records a coarse image, and what its vendor does to it before delivery.

A real coarse image is no Gaussian blur of the truth. Each band has its own blur and lies slightly
apart from the others. The detectors sample along the orbit, not along the map's axes, and the
platform shakes. There is noise. The vendor may sharpen, and then resamples onto the map's grid.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from .grid import Geometry, Shape
from .image import per_band
from .resample import high_pass, smooth

REACH = 8  # coarse pixels to each side that a delivered pixel depends on, beyond the sensor's blur

_MARGIN = 5  # detector pixels around the map's grid, for the vendor's filters
_JITTER_WAVES = 6
_JITTER_WAVELENGTHS = (6, 60)  # coarse pixels
_SHARPEST = 0.25  # the narrowest blur that measuring a pair can give
_RESAMPLING_VARIANCES = {0: 1 / 12, 1: 1 / 6, 3: 0.0}
_SPLINE_VARIANCE = 1 / 3  # of the cubic B-spline, in squared pixels


@dataclass(frozen=True)
class Delivery:
    """A sensor and its vendor. Lengths are in coarse pixels.

    Args:
        turn: The angle between the detectors' grid and the map's, in degrees.
        pitch: The distance between detectors; above 1 for a view off nadir.
        blur_spread: The deviation of the logarithm of each band's blur.
        jitter: The deviation of a smooth displacement that all bands share.
        band_offset: The deviation of each band's own shift.
        stagger: How far the bands' detectors lie apart. The vendor corrects that, but each band
            keeps an aliasing of its own.
        noise: The deviation of shot noise, as a share of a band's mean.
        sharpening: How many times the vendor adds a band less its blurred copy.
        sharpening_sigma: The width of that blur.
        order: The vendor's resampling: 0 for nearest neighbour, 1 for bilinear, 3 for cubic.
        seed: Draws the bands' blurs and shifts, and the jitter.
    """

    turn: float = 11.0
    pitch: float = 1.0
    blur_spread: float = 0.05
    jitter: float = 0.05
    band_offset: float = 0.04
    stagger: float = 0.0
    noise: float = 0.01
    sharpening: float = 0.0
    sharpening_sigma: float = 0.7
    order: int = 3
    seed: int = 0

    @classmethod
    def random(cls, rng: np.random.Generator) -> Delivery:
        """Draws a sensor and a vendor at random, from flawless to rough."""
        is_sharpened = rng.random() < 0.35
        return cls(
            turn=rng.uniform(-45, 45) if rng.random() < 0.4 else rng.uniform(-14, 14),
            pitch=1.0 if rng.random() < 0.65 else rng.uniform(0.85, 1.25),
            blur_spread=rng.uniform(0, 0.1),
            jitter=rng.uniform(0, 0.1),
            band_offset=abs(rng.normal(0, 0.05)),
            stagger=float(rng.random() < 0.35),
            noise=rng.uniform(0, 0.16) ** 2,
            sharpening=rng.uniform(0.3, 1.5) * is_sharpened,
            sharpening_sigma=rng.uniform(0.5, 1.0),
            order=int(rng.choice([0, 1, 3], p=[0.3, 0.1, 0.6])),
            seed=int(rng.integers(2**31)),
        )

    def blur(self, sigma: float) -> float:
        """Gives the Gaussian that matches a delivered sensor of `sigma` at half Nyquist."""
        variance = (sigma**2 + _RESAMPLING_VARIANCES[self.order]) * self.pitch**2 + self.jitter**2
        scale = (math.pi / 2) ** 2 / 2
        kept = math.exp(-scale * (self.sharpening_sigma * self.pitch) ** 2)
        variance -= math.log(1 + self.sharpening * (1 - kept)) / scale
        return math.sqrt(max(variance, _SHARPEST**2))

    def __call__(
        self,
        truth: np.ndarray,
        geometry: Geometry,
        shape: Shape,
        *,
        sigmas: np.ndarray | None = None,
        levels: np.ndarray | None = None,
        corner: tuple[int, int] = (0, 0),
    ) -> np.ndarray:
        """Simulates the image that the vendor delivers.

        Args:
            truth: The ground, as (band, row, column) without gaps.
            geometry: Where the map's grid lies on `truth`, and the sensor's typical blur.
            shape: The size of the map's grid.
            sigmas: Each band's typical blur, if they differ.
            levels: Each band's mean over the scene, if `truth` is only a piece of it.
            corner: Where that piece lies on the scene's grid, so that pieces join up.
        """
        bands = len(truth)
        wanted = self._to_detectors(np.indices(shape) + np.reshape(corner, (2, 1, 1)))
        first = np.floor(wanted.min(axis=(1, 2), keepdims=True)) - _MARGIN
        extent = np.ceil((wanted - first).max(axis=(1, 2))).astype(int) + _MARGIN + 1
        ground = self._to_map(np.indices(tuple(extent)) + first)
        ground += self._jitter_at(ground) - np.reshape(corner, (2, 1, 1))
        rng = np.random.default_rng([self.seed, 0])
        draws = rng.standard_normal((bands, 3))
        phases = self.stagger * rng.uniform(-0.5, 0.5, (bands, 2, 1, 1))
        blurs = (geometry.sigma if sigmas is None else sigmas) * self.pitch
        blurs = blurs * np.exp(self.blur_spread * draws[:, 0])
        offsets = self.band_offset * draws[:, 1:, None, None] + [self._to_map(p) for p in phases]
        recorded = np.stack(
            [
                _record(band, geometry, ground + offset, blur)
                for band, offset, blur in zip(truth, offsets, blurs)
            ]
        )
        levels = np.abs(truth.mean(axis=(1, 2)) if levels is None else levels)
        rng = np.random.default_rng([self.seed, 1, *corner])
        deviation = self.noise * np.sqrt(np.abs(recorded) * per_band(levels))
        recorded += deviation * rng.standard_normal(recorded.shape, np.float32)
        if self.sharpening:
            recorded += np.float32(self.sharpening) * high_pass(recorded, self.sharpening_sigma)
        return np.stack(
            [
                ndimage.map_coordinates(band, wanted - first - phase, order=self.order)
                for band, phase in zip(recorded, phases)
            ]
        )

    @property
    def _rotation(self) -> np.ndarray:
        cos, sin = math.cos(math.radians(self.turn)), math.sin(math.radians(self.turn))
        return np.array([[cos, -sin], [sin, cos]])

    def _to_detectors(self, positions: np.ndarray) -> np.ndarray:
        return np.tensordot(self._rotation / self.pitch, positions, 1)

    def _to_map(self, positions: np.ndarray) -> np.ndarray:
        return np.tensordot(self._rotation.T * self.pitch, positions, 1)

    def _jitter_at(self, positions: np.ndarray) -> np.ndarray:
        """Gives the platform's shake as plane waves, which any piece of a scene can compute."""
        rng = np.random.default_rng([self.seed, 2])
        size = (2, _JITTER_WAVES)
        shortest, longest = np.log(_JITTER_WAVELENGTHS)
        numbers = 2 * np.pi / np.exp(rng.uniform(shortest, longest, size))
        headings, phases = rng.uniform(0, 2 * np.pi, (2, *size))
        vectors = np.stack([numbers * np.cos(headings), numbers * np.sin(headings)], axis=-1)
        angles = np.tensordot(vectors, positions, 1) + phases[..., None, None]
        waves = np.sin(angles.astype(np.float32)).sum(axis=1)
        return np.asarray(self.jitter * math.sqrt(2 / _JITTER_WAVES) * waves)


def _record(band: np.ndarray, geometry: Geometry, places: np.ndarray, blur: float) -> np.ndarray:
    """Samples one band by detectors whose centres are at `places` (coarse pixel indices)."""
    step, origin = (np.reshape(pair, (2, 1, 1)) for pair in (geometry.step, geometry.origin))
    # Interpolating with an unfiltered B-spline is fast, and supplies a part of the blur.
    variance = (blur * geometry.ratio) ** 2 - _SPLINE_VARIANCE
    blurred = smooth(band, round(math.sqrt(variance), 2)) if variance > 0 else band
    centres = origin + (places + 0.5) * step - 0.5
    return np.asarray(
        ndimage.map_coordinates(blurred, centres, order=3, mode="reflect", prefilter=variance <= 0)
    )


FORMS = {
    "cubic": Delivery(),
    "nearest": Delivery(order=0),
    "sharpened": Delivery(sharpening=1.0),
}


def named(name: str, seed: int) -> Delivery | None:
    """Gives the delivery that one of `settings.DELIVERIES` names; None for the clean one."""
    if name == "random":
        return Delivery.random(np.random.default_rng(seed))
    return replace(FORMS[name], seed=seed) if name in FORMS else None
