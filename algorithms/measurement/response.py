"""The MSI's spectral response, which 2D-CNBTD (Guo et al. 2022) calls P_M."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

from ..core.blas import matmul
from ..core.image import mix_bands, per_band

_MIN_CORRELATION = 0.2  # a band that follows the HSI less than this is over 96% something else
_COMPONENTS = 10
_MOST_BANDS = 256
_CHANCE_MARGIN = 3  # times what that many components explain of pure noise
_EVIDENCE_ALONE = 2  # for a band that no response fits; smooth noise can reach 1
_SMOOTHNESS = 0.01  # the weight of differences between neighbouring bands, beside a band's variance
_ROUNDING = 1e-12  # of the leading component's energy
_WINDOW_TAIL = 0.02  # of a band's peak response; less counts as none


def band_windows(
    centres: Sequence[float], widths: Sequence[float], wavelengths: np.ndarray
) -> np.ndarray:
    """Gives flat-topped (MSI band, HSI band) responses. `widths` are FWHMs, in nm."""
    spacing = float(np.median(np.diff(np.unique(wavelengths)))) if np.ptp(wavelengths) else 1.0
    distance = (
        2 * (wavelengths - np.array(centres)[:, None]) / np.maximum(widths, 1.5 * spacing)[:, None]
    )
    windows = np.exp2(-np.minimum(distance**8, 100))
    return np.asarray(windows * (windows > _WINDOW_TAIL))


@dataclass(frozen=True)
class Response:
    """The MSI as a function of the HSI: `msi = gain * (matrix @ hsi) + offset`.

    Attributes:
        matrix: Each row sums to 1, or is all zero for a band that no such mix fits.
        gain: Each MSI band's factor; 0 where its row is zero.
        offset: Each MSI band's constant term.
        correlation: How well each band fits.
        related: Whether a band follows the HSI in any way, such as from other wavelengths.
    """

    matrix: np.ndarray
    gain: np.ndarray
    offset: np.ndarray
    correlation: np.ndarray
    related: np.ndarray

    @classmethod
    def fit(cls, hsi: np.ndarray, msi: np.ndarray, known: np.ndarray | None = None) -> Response:
        """Fits (band, count) pixels on one grid. Rows that are zero in `known` are estimated."""
        hsi_mean = hsi.mean(axis=1, dtype=float)
        msi_mean = msi.mean(axis=1, dtype=float)
        hsi = hsi - hsi_mean[:, None]
        msi = msi - msi_mean[:, None]
        matrix = np.zeros((len(msi), len(hsi))) if known is None else np.maximum(known, 0.0)
        unknown = ~matrix.any(axis=1)
        # A response is smooth, and its cost grows with the cube of the bands that it is fitted to.
        run = math.ceil(len(hsi) / _MOST_BANDS)
        sums = np.add.reduceat(hsi, np.arange(0, len(hsi), run)) if run > 1 else hsi
        gram = matmul(sums, sums.T)
        products = matmul(msi, sums.T)
        if unknown.any():
            matrix[unknown] = _estimate(gram, products[unknown]).repeat(run, 1)[:, : len(hsi)]
        matrix /= np.maximum(matrix.sum(axis=1, keepdims=True), 1e-300)
        mixed = matmul(matrix, hsi)
        shared = (mixed * msi).sum(axis=1)
        energy = np.square(mixed).sum(axis=1) + 1e-300
        own = np.square(msi).sum(axis=1)
        correlation = shared / np.sqrt(energy * own + 1e-300)
        evidence = _evidence(gram, products / np.sqrt(own + 1e-300)[:, None], hsi.shape[1])
        covered = (evidence > 1) & (correlation > _MIN_CORRELATION)
        related = covered | (evidence > _EVIDENCE_ALONE)
        matrix[~covered] = 0
        gain = np.where(covered, shared / energy, 0)
        return cls(matrix, gain, msi_mean - gain * (matrix @ hsi_mean), correlation, related)

    def to_msi(self, hsi: np.ndarray) -> np.ndarray:
        return np.asarray(mix_bands(self.gain[:, None] * self.matrix, hsi) + per_band(self.offset))

    def to_hsi_units(self, msi: np.ndarray) -> np.ndarray:
        factor = np.divide(1, self.gain, out=np.zeros_like(self.gain), where=self.gain > 0)
        return np.asarray((msi - per_band(self.offset)) * per_band(factor))


def _evidence(gram: np.ndarray, products: np.ndarray, count: int) -> np.ndarray:
    """Tells how much of each band the HSI's main components explain, over what chance might.

    A response with a weight for every HSI band can fit even noise, on a small scene.

    Args:
        gram: The HSI's bands' products, summed over the pixels.
        products: The products of the MSI's bands, scaled to unit norm, with the HSI's.
        count: The pixels.
    """
    size = max(1, min(_COMPONENTS, len(gram), count // 8))
    energy, axes = linalg.eigh(gram, subset_by_index=(len(gram) - size, len(gram) - 1))
    energy = np.maximum(energy, _ROUNDING * energy[-1] + 1e-300)
    explained = (np.square(products @ axes) / energy).sum(axis=1)
    return np.asarray(explained / (_MIN_CORRELATION**2 + _CHANCE_MARGIN * size / count))


def _estimate(gram: np.ndarray, products: np.ndarray) -> np.ndarray:
    """Solves non-negative least squares, smooth from band to band."""
    level = float(np.median(gram.diagonal())) or 1.0
    differences = np.diff(np.eye(len(gram)), axis=0)
    penalty = _SMOOTHNESS * matmul(differences.T, differences) + 1e-6 * np.eye(len(gram))
    root = linalg.cholesky(gram / level + penalty, lower=True)
    targets = linalg.solve_triangular(root, products.T / level, lower=True).T
    scales = np.maximum(np.linalg.norm(targets, axis=1), 1e-300)
    return np.stack(
        [optimize.nnls(root.T, t / s, maxiter=50 * len(gram))[0] for t, s in zip(targets, scales)]
    )
