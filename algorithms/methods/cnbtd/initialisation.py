"""Initial estimates of A and B, and the choice of L."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from ...core.blas import matmul
from .solver import side_by_side

# The share of the noise's energy that the rank may cut from the denoised sharp image. It is small,
# as non-negative factors lose far more than the singular values say.
_LOST_NOISE = 3e-4
_SWEEPS = 5
_SMALLEST = 1e-7  # keeps a column from dying out


def needed_rank(bands: np.ndarray) -> int:
    """Gives the lowest rank that holds denoised `bands`, given in units of their noise."""
    energy = np.square([linalg.svdvals(band) for band in bands]).mean(axis=0)
    lost = np.cumsum(energy[::-1]) / bands[0].size
    return max(int((lost > _LOST_NOISE).sum()), 1)


def factorise(maps: np.ndarray, rank: int) -> list[np.ndarray]:
    """Finds non-negative A and B whose terms come near the (R, row, column) `maps`.

    Each A_r starts as its map's most independent columns, and B_r interpolates between them. That
    is exact at full rank, where HALS from a random start is still 10 dB short.
    """
    count, height, width = maps.shape
    if height < width:
        return factorise(maps.transpose(0, 2, 1), rank)[::-1]
    rank = min(rank, width)
    a = np.empty((count, rank, height), np.float32)
    b = np.empty((count, rank, width), np.float32)
    for term, image in enumerate(maps):
        chosen = np.sort(linalg.qr(image, mode="r", pivoting=True)[1][:rank])
        a[term] = image[:, chosen].T + _SMALLEST
        places = np.interp(np.arange(width), chosen, np.arange(rank))
        b[term] = np.maximum(1 - np.abs(places - np.arange(rank)[:, None]), 0)
    for _ in range(_SWEEPS if rank < width else 0):
        _sweep(b, a, maps)
        _sweep(a, b, maps.transpose(0, 2, 1))
    lengths = [np.linalg.norm(factor, axis=2, keepdims=True) for factor in (a, b)]
    balance = np.sqrt(lengths[1] / lengths[0])
    return [side_by_side(factor.transpose(0, 2, 1)) for factor in (a * balance, b / balance)]


def _sweep(factor: np.ndarray, other: np.ndarray, maps: np.ndarray) -> None:
    """Does a round of HALS in place, on all maps at once. tensorly's takes them one by one."""
    gram = matmul(other, other.transpose(0, 2, 1))
    scale = 1 / (np.einsum("rii->ri", gram)[..., None] + np.float32(1e-12))
    gram *= scale
    products = matmul(other, maps) * scale
    for row in range(factor.shape[1]):
        factor[:, row] += products[:, row] - matmul(gram[:, row, None], factor)[:, 0]
        np.maximum(factor[:, row], _SMALLEST, out=factor[:, row])
