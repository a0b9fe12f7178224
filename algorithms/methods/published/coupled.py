"""The problem that the hyperspectral baselines share, and their results.

    hsi = rows @ cube @ cols.T          msi = response @ cube

The papers of HySure and FUSE blur by a circular convolution, which wraps the image's edges around.
We give all the methods the same two banded matrices instead.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg

from ...core.blas import matmul
from ...core.errors import FusionError
from ...core.grid import Window
from ...core.image import mix_bands
from ...core.pair import Chip
from ...core.progress import Progress
from ...core.resample import Resampler
from ...estimation.ridge import principal_directions
from ...estimation.sampling import gathered
from ...estimation.sylvester import Normal
from ...measurement.response import Response
from ..base import Scene

if TYPE_CHECKING:
    from . import BaselineSettings

Factorisation = tuple[np.ndarray, np.ndarray]  # (band, term) spectra and (term, row, column) maps


@dataclass(frozen=True)
class CoupledPair:
    """Both whole images, without gaps and in units of the HSI's peak, and their operators."""

    hsi: np.ndarray
    msi: np.ndarray
    response: np.ndarray
    resampler: Resampler

    @cached_property
    def blurs(self) -> tuple[np.ndarray, np.ndarray]:
        """The matrices that blur and decimate the rows and the columns."""
        return self.resampler.down.rows.dense(), self.resampler.down.cols.dense()

    @property
    def pixels(self) -> np.ndarray:
        """The HSI as (band, pixel)."""
        return self.hsi.reshape(len(self.hsi), -1)

    def principal_spectra(self, count: int) -> np.ndarray:
        """Gives the HSI's leading left singular vectors."""
        return leading_vectors(self.pixels, count)

    def nearest_maps(
        self, spectra: np.ndarray, weight: float
    ) -> Callable[[np.ndarray], np.ndarray]:
        """Gives the function that maps a `prior` to the X that minimises

            |hsi - spectra X blurred|^2 + |msi - response spectra X|^2 + weight |X - prior|^2

        That is a Sylvester equation, which the operators' eigenvectors make diagonal.
        """
        seen = self.response @ spectra
        coupled, plain = (one.T.astype(float) @ one for one in (spectra, seen))
        gains, turn = linalg.eigh(coupled, plain + weight * np.eye(len(plain)))
        down, across = map(Normal.of, self.blurs)
        rows, cols, energies = (
            down.vectors.T,
            across.vectors.T,
            np.outer(down.values, across.values),
        )
        change = (1 / (1 + gains[:, None, None] * energies) - 1).astype("f")
        data = matmul(
            matmul(self.blurs[0].T, mix_bands((spectra @ turn).T, self.hsi)), self.blurs[1]
        )
        data += mix_bands((seen @ turn).T, self.msi)

        def solve(prior: np.ndarray) -> np.ndarray:
            turned = data + mix_bands(weight * turn.T, prior)
            turned += matmul(rows.T, matmul(change * matmul(matmul(rows, turned), cols.T), cols))
            return mix_bands(turn, turned)

        return solve


def leading_vectors(matrix: np.ndarray, count: int) -> np.ndarray:
    """Gives at most `count` leading left singular vectors of a wide matrix."""
    vectors = principal_directions(matrix.astype(float))[1][:count].T
    # Each LAPACK chooses its own signs, and a seed must draw the same endmembers on all.
    return np.asarray(vectors * np.where((vectors**3).sum(axis=0) < 0, -1, 1))


def vertex_components(pixels: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Picks `count` extreme (band, pixel) spectra, denoised by projection onto as many components.

    Nascimento and Bioucas-Dias (2005), "Vertex component analysis: a fast algorithm to unmix
    hyperspectral data", IEEE TGRS 43(4). This is its form for noisy data. The other divides each
    pixel by its brightness, and then picks the noise of dark water.
    """
    mean = pixels.mean(axis=1, keepdims=True)
    basis = leading_vectors(pixels - mean, count)[:, : min(count, len(pixels)) - 1]
    scores = matmul(basis.T, pixels - mean)
    height = np.linalg.norm(scores, axis=0).max() + 1e-30
    points = np.vstack([scores, np.full(scores.shape[1], height)])
    picked: list[int] = []
    for _ in range(len(points)):
        direction = rng.standard_normal(len(points))
        if picked:
            direction -= points[:, picked] @ (np.linalg.pinv(points[:, picked]) @ direction)
        picked.append(int(np.abs(direction @ points).argmax()))
    return np.asarray(mean + basis @ scores[:, picked])


@dataclass(frozen=True)
class Solved:
    """A whole result, as spectra in the HSI's units and their maps on `area` of the guide."""

    spectra: np.ndarray
    maps: np.ndarray
    area: Window
    reach: float = 0

    @property
    def bytes_per_pixel(self) -> float:
        return 5 * len(self.spectra) + 8 * len(self.maps)

    def __call__(self, chip: Chip, window: Window, progress: Progress) -> np.ndarray:
        rows, cols = (
            np.clip(np.arange(span.start, span.stop) + corner - start, 0, size - 1)
            for span, corner, start, size in zip(
                window.slices, chip.corner, (self.area.row, self.area.col), self.area.shape
            )
        )
        return mix_bands(self.spectra, self.maps[:, rows[:, None], cols])


def solved(
    method: Callable[[CoupledPair, BaselineSettings, Progress], Factorisation],
    scene: Scene,
    settings: BaselineSettings,
    progress: Progress,
) -> Solved:
    """Runs a method on all that the two images share."""
    area = scene.pair.overlap
    chip = scene.pair.chip(area)[0]
    coarse, reduced = chip.level()
    hsi, msi = (gathered([image], [chip.trusted]) for image in (coarse, reduced))
    response = Response.fit(hsi, msi, scene.response)
    if not (seen := response.gain > 0).any():
        raise FusionError(
            "No sharp band is a mix of the coarse ones, as this method requires; set `method` to "
            "auto.",
            "method",
        )
    peak = np.float32(max(np.abs(coarse).max(), 1e-30))
    msi = response.to_hsi_units(chip.sharp)[seen] / peak
    pair = CoupledPair(coarse / peak, msi, response.matrix[seen], chip.resampler)
    spectra, maps = method(pair, settings, progress)
    return Solved(spectra * peak, maps.astype(np.float32), area)
