"""The scene's spectra: how many there are, which pixels hold them pure, and how they mix."""

from __future__ import annotations

import numpy as np
from scipy import linalg
from tensorly.solvers.nnls import hals_nnls

from ...core.blas import matmul
from ...core.image import mix_bands
from ...estimation.ridge import principal_directions

_MOST_TERMS = 12  # beyond these the spectra are variants of one another, and only cost time
# The share of the signal's energy that R spectra may leave out. A product has to hold all of the
# image (45 dB); endmembers are more useful when they stop at what tells materials apart (37 dB).
PRODUCT_TOLERANCE = 3e-5
MATERIAL_TOLERANCE = 2e-4
_NOISE_SHARE = 0.01  # of the noise's energy, which they may leave out in any case
_VERTEX_SWEEPS = 5
_PURE = 0.95  # of the highest share that a spectrum has in any pixel
# ADMM's penalties, as shares of each spectrum's energy. Low ones tell similar spectra apart, and
# high ones settle which abundances are 0.
_PENALTY_GROWTH = 10
_PENALTIES = 0.001 * _PENALTY_GROWTH ** np.arange(3)
_STEPS = 8  # for each penalty
_POLISHING_SWEEPS = 4
# How firmly shares are held to a sum of 1 before they are scaled to it, beside a spectrum's length.
# Firmer would read shade as the darkest material; with none, that material takes up any misfit.
_SUM_WEIGHT = 0.1
_WIDENING_ROUNDS = 50  # 15 score 0.5 dB lower on the training cubes
_WIDENING_PIXELS = 1500


def count_spectra(pixels: np.ndarray, noise: np.ndarray, tolerance: float) -> int:
    """Counts the spectra needed for denoised (band, count) `pixels` with each band's `noise`."""
    level = np.sqrt(np.square(pixels).mean(axis=1)) + noise  # so that dark bands count too
    relative = pixels / level[:, None]
    left_out = np.cumsum(linalg.eigvalsh(matmul(relative, relative.T) / pixels.shape[1]))
    usual_noise = np.median(noise / level) ** 2 * len(noise)
    enough = max(_NOISE_SHARE * usual_noise, tolerance * left_out[-1])
    return int(np.clip((left_out > enough).sum(), 1, _MOST_TERMS))


def vertices(pixels: np.ndarray, count: int) -> np.ndarray:
    """Finds the `count` pixels that span the largest simplex (N-FINDR), as (band, count)."""
    mean = pixels.mean(axis=1, keepdims=True)
    if count == 1:
        return np.asarray(mean)
    centred = pixels - mean
    scores = matmul(principal_directions(centred)[1][: count - 1], centred)
    points = np.vstack([scores / (np.abs(scores).max() + 1e-300), np.ones(pixels.shape[1])])
    # The initial estimate is by successive projection.
    remainder = points.copy()
    picked = []
    for _ in range(count):
        energy = np.square(remainder).sum(axis=0)
        picked.append(int(energy.argmax()))
        axis = remainder[:, picked[-1]] / np.sqrt(energy.max() + 1e-300)
        remainder -= np.outer(axis, axis @ remainder)
    for corner in list(range(count)) * _VERTEX_SWEEPS:
        # A pixel's barycentric coordinate is the factor by which it would change the volume.
        picked[corner] = int(np.abs(np.linalg.pinv(points[:, picked])[corner] @ points).argmax())
    return pixels[:, picked]


def purest(spectra: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Replaces each spectrum by the mean of the (band, count) `pixels` where it is nearly pure.

    A single extreme pixel is extreme in its noise and its lighting too.
    """
    parts = as_shares(abundances(spectra, pixels))
    pure = parts >= _PURE * parts.max(axis=1, keepdims=True)
    return np.asarray(matmul(pixels, pure.T) / pure.sum(axis=1))


def in_units_of(pixels: np.ndarray, spectra: np.ndarray) -> np.ndarray:
    """Scales the `spectra` by the power of ten that brings them nearest to the `pixels`.

    Libraries hold reflectance from 0 to 1 or in percent, and images often in ten-thousandths.
    """
    ratio = (pixels.mean() + 1e-30) / spectra.mean()
    return np.asarray(spectra * 10.0 ** np.round(np.log10(ratio)))


def abundances(spectra: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Unmixes (band, ...) pixels into non-negative abundances (R, ...) of the spectra."""
    peak = max(float(spectra.max()), 1e-30)
    return unmix(spectra / peak, mix_bands(spectra.T / peak**2, pixels))


def shares(spectra: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Unmixes as `abundances` does, into shares that sum to 1."""
    peak = max(float(spectra.max()), 1e-30)
    weight = _SUM_WEIGHT * float(np.linalg.norm(spectra / peak, axis=0).mean())
    extended = np.vstack([spectra / peak, np.full(spectra.shape[1], weight)])
    return as_shares(unmix(extended, mix_bands(spectra.T / peak**2, pixels) + weight**2))


def widened(spectra: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Moves the spectra outwards until their non-negative mixes hold nearly all the `pixels`."""
    pixels = pixels[:, :: pixels.shape[1] // _WIDENING_PIXELS + 1].copy()
    maps = unmix(spectra, matmul(spectra.T, pixels)).astype(float)
    for _ in range(_WIDENING_ROUNDS):
        rows = spectra.T.copy()
        spectra = hals_nnls(
            matmul(maps, pixels.T), matmul(maps, maps.T), rows, n_iter_max=4, tol=0
        ).T
        maps = hals_nnls(matmul(spectra.T, pixels), spectra.T @ spectra, maps, n_iter_max=2, tol=0)
    return np.asarray(spectra * np.maximum(maps.max(axis=1), 1e-3))


def unmix(spectra: np.ndarray, products: np.ndarray) -> np.ndarray:
    """Solves for non-negative abundances (R, ...), from the pixels' `products` with the spectra.

    Spectra are much alike, which makes HALS alone crawl. So ADMM comes first.
    """
    gram = spectra.T @ spectra
    gram = gram + np.eye(len(gram)) * (1e-9 * gram.diagonal().max() + 1e-30)
    flat = products.reshape(len(gram), -1).astype(np.float32)
    positive = np.zeros_like(flat)
    slack = np.zeros_like(flat)
    for share in _PENALTIES:
        penalty = share * np.diag(gram.diagonal())
        inverse = np.linalg.inv(gram + penalty)
        free = mix_bands(inverse, flat)
        for _ in range(_STEPS):
            total = mix_bands(inverse @ penalty, positive - slack) + free + slack
            positive = np.maximum(total, 0)
            slack = total - positive
        slack /= _PENALTY_GROWTH
    maps = hals_nnls(flat, gram.astype(np.float32), positive, n_iter_max=_POLISHING_SWEEPS, tol=0)
    return np.asarray(maps).reshape(products.shape)


def as_shares(maps: np.ndarray) -> np.ndarray:
    """Scales abundances (R, ...) to sum to 1, which divides out each pixel's brightness."""
    maps = maps + np.float32(1e-12)
    return np.asarray(maps / maps.sum(axis=0))
