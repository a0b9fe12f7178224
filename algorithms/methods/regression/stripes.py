"""Removing the stripes that a line of unequal detectors leaves along rows or columns.

Averaged along the stripes, the ground keeps to a few spectral directions, while each detector errs
on its own. So a Wiener filter of those averages, direction by direction, tells them apart.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ...core.blas import matmul
from ...core.image import Image, mix_bands, per_band, pixels_of
from .ridge import principal_directions

ROWS, COLUMNS = -1, -2  # the axis that each runs along

_ACROSS_SIGMA = 2.0  # pixels; parts narrow stripes from broad ones, which the ground hides better
_EVIDENT = 3.0  # times the energy at right angles; fields and roads seldom favour one way so much
_BRIEF = 3  # times shorter is the mean against which steadiness is judged
_STEADY = 0.7
_MARGIN = 1.5  # for the error in each direction's measured energy
_STRONGEST = 0.3  # of a band's level; more is ground, or a band with no level to speak of
_FAINTEST = 1e-3  # of a band's level; fainter stripes do no harm


@dataclass(frozen=True)
class Stripes:
    """The stripes of one image.

    Attributes:
        axis: ROWS or COLUMNS.
        length: The sigma, in pixels, over which a stripe is taken to be steady.
        filters: Two (band, band) matrices, for the narrow stripes and the broad ones.
    """

    axis: int
    length: float
    filters: Sequence[np.ndarray]

    @classmethod
    def in_bands(cls, images: Sequence[Image], length: float) -> Stripes | None:
        """The stripes in which each band errs on its own, if the sample `images` show any."""
        pixels = pixels_of(images)
        level = np.sqrt(np.square(pixels, dtype=float).mean(axis=1)) + 1e-30
        if len(level) == 1:
            return None
        relative = [Image(image.data / per_band(level), image.valid) for image in images]
        weak = slice(len(level) // 2)
        for axis, directions, along, across in _energies(relative, length):
            if np.median(along[0, weak]) <= _EVIDENT * np.median(across[0, weak]) + _FAINTEST**2:
                continue
            stripes = np.median((along - across)[:, weak], axis=1).clip(0)
            if _steady(relative, length, axis)[weak].mean() < 0.5:
                continue
            gains = np.minimum(_MARGIN * stripes[:, None] / (along + 1e-30), 1)
            filters = [level[:, None] * (directions * g) @ directions.T / level for g in gains]
            return cls(axis, length, filters)
        return None

    @classmethod
    def in_difference(cls, differences: Sequence[Image], length: float) -> Stripes | None:
        """The stripes in one-band `differences` between two images of the same ground."""

        def usual(axis: int) -> float:
            """A median, since stripes are everywhere, and a river that runs their way is not."""
            parts = [_profiles(one, axis, length)[0][0, one.valid] for one in differences]
            return float(np.median(np.square(np.concatenate(parts))))

        if not any(one.valid.any() for one in differences):
            return None
        for axis, _, along, across in _energies(differences, length):
            if usual(axis) > _EVIDENT * usual(ROWS + COLUMNS - axis):
                gains = _striped_share(along, across) * _steady(differences, length, axis)
                return cls(axis, length, list(gains[:, None])) if gains.any() else None
        return None

    def left_in(self, misfits: Sequence[Image]) -> Stripes:
        """What is left of these stripes in the directions of the ground, as a misfit shows it."""
        _, directions, along, across = _energies_along(misfits, self.length, self.axis)
        gains = _striped_share(along, across) * _steady(misfits, self.length, self.axis)
        return replace(self, filters=[(directions * gain) @ directions.T for gain in gains])

    def offsets(self, striped: Image) -> np.ndarray:
        """What the stripes add to each pixel, on average along them."""
        narrow, broad = _profiles(striped, self.axis, self.length)
        return np.asarray(mix_bands(self.filters[0], narrow) + mix_bands(self.filters[1], broad))

    @property
    def lines(self) -> str:
        return "rows" if self.axis == ROWS else "columns"

    def as_gains(self, offsets: np.ndarray, ground: Image) -> np.ndarray:
        """The `offsets` as shares of the `ground`'s level along the stripes."""
        usual = _averaged(np.abs(ground.data), ground.valid, self.axis, self.length)
        return np.asarray(np.clip(offsets / (usual + 1e-30), -_STRONGEST, _STRONGEST))

    def removed_from(self, image: Image) -> Image:
        return replace(image, data=image.data / (1 + self.as_gains(self.offsets(image), image)))


def _steady(images: Sequence[Image], length: float, axis: int) -> np.ndarray:
    """For each direction, whether its narrow stripes stay as the mean along them gets longer.

    Furrows that lie a little askew fade, and so does a blur that differs between the two axes.
    """
    excess = []
    for one in (length, length / _BRIEF):
        _, _, along, across = _energies_along(images, one, axis)
        excess.append(along[0] - across[0])
    return np.asarray(excess[0] > _STEADY * excess[1])


def _striped_share(along: np.ndarray, across: np.ndarray) -> np.ndarray:
    """1 from twice the energy on, as broad stripes leave nearly half of theirs at right angles."""
    return np.asarray(np.clip(2 * (1 - across / (along + 1e-30)), 0, 1))


def _energies(
    images: Sequence[Image], length: float
) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
    """For each axis: spectral directions, weakest first, and the energy in each of the means along
    the axis and across it, as (narrow or broad, direction)."""
    energy = {axis: _profile_covariances(images, axis, length) for axis in (ROWS, COLUMNS)}
    for axis, other in ((COLUMNS, ROWS), (ROWS, COLUMNS)):
        directions = principal_directions(_steps(images, axis)).T
        along, across = (
            np.sum(directions * matmul(energy[a], directions), axis=1) for a in (axis, other)
        )
        yield axis, directions, along, across


def _energies_along(
    images: Sequence[Image], length: float, axis: int
) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    return next(one for one in _energies(images, length) if one[0] == axis)


def _averaged(data: np.ndarray, weight: np.ndarray, axis: int, sigma: float) -> np.ndarray:
    """A Gaussian mean along one axis, of the pixels that have any weight."""
    weight = weight.astype(np.float32)
    total, count = (
        ndimage.gaussian_filter1d(x, sigma, axis, truncate=2) for x in (data * weight, weight)
    )
    return np.asarray(total / (count + 1e-12))


def _profiles(image: Image, axis: int, length: float) -> tuple[np.ndarray, np.ndarray]:
    """The means along `axis`, split into their narrow and their broad part."""
    profile = _averaged(image.data, image.valid, axis, length)
    broad = _averaged(profile, image.valid, ROWS + COLUMNS - axis, _ACROSS_SIGMA)
    return profile - broad, broad


def _profile_covariances(images: Sequence[Image], axis: int, length: float) -> np.ndarray:
    """(narrow or broad, band, band), about zero."""
    parts = [np.stack(_profiles(image, axis, length))[..., image.valid] for image in images]
    pixels = np.concatenate(parts, axis=2).astype(float)
    return matmul(pixels, pixels.transpose(0, 2, 1)) / pixels.shape[2]


def _steps(images: Sequence[Image], axis: int) -> np.ndarray:
    """The differences along `axis`, in which stripes cancel and the ground does not."""
    steps = [
        np.diff(image.data, axis=axis)[:, np.diff(np.where(image.valid, 0, np.nan), axis=axis) == 0]
        for image in images
    ]
    return np.concatenate(steps, axis=1)
