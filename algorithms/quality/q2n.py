"""Q2n (Garzelli and Nencini, 2009), with the conventions of Vivone's toolbox but without its
cast."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from scipy import sparse

from .windows import Blocks, ratio_or_one


@lru_cache(maxsize=4)
def _conjugate_product(bands: int) -> sparse.csr_matrix:
    """Maps the flattened outer product of x and y to the hypercomplex x * conj(y).

    Units i and j multiply to unit i xor j, up to a sign, so the product is linear in a covariance.
    """
    signs, conjugate = np.ones((1, 1)), np.ones(1)
    while len(signs) < bands:
        signs = np.block(
            [
                [signs, np.outer(conjugate, conjugate) * signs],
                [conjugate[:, None] * signs.T, -conjugate * signs.T],
            ]
        )
        conjugate = np.where(np.arange(len(signs)) == 0, 1.0, -1.0)
    first, second = np.indices((bands, bands))
    entries = (
        (signs * conjugate)[:bands, :bands].ravel(),
        ((first ^ second).ravel(), np.arange(bands**2)),
    )
    return sparse.csr_matrix(entries, shape=(len(signs), bands**2))


def q2n(reference: Blocks, other: Blocks) -> np.ndarray:
    """One value for each block. Both images are standardised by the reference's block."""
    bands = reference.mean.shape[1]
    product = _conjugate_product(bands)
    own, theirs = reference.variance(), other.variance()
    # A flat block has no deviation to divide by. A floor that scales with the data stands in.
    floor = 1e-6 * np.sqrt(reference.mean**2 + other.mean**2 + theirs) + 1e-40
    unit = 1 / np.maximum(np.sqrt(own), floor)
    covariance = reference.covariance(other) * unit[:, :, None] * unit[:, None]
    agreement = np.linalg.norm(product @ covariance.reshape(len(unit), -1).T, axis=0)
    size = product.shape[0]
    level = np.square((other.mean - reference.mean) * unit + 1).sum(axis=1) + size - bands
    contrast = ratio_or_one(2 * agreement, ((own + theirs) * unit**2).sum(axis=1), 1e-12)
    return np.asarray(contrast * 2 * np.sqrt(size * level) / (size + level))
