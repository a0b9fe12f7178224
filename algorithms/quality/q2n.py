"""Q2n, which is Wang and Bovik's index for all bands at once.

A. Garzelli and F. Nencini, "Hypercomplex quality assessment of multi/hyper-spectral images", IEEE
Geoscience and Remote Sensing Letters 6(4), 2009. The conventions are those of Vivone's toolbox,
without its cast to integers.
"""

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
    """Computes Q2n in each block. Both images are standardised by the reference's block.

    Example:
        Doubling the contrast about the same mean gives 2 * 2 / (1 + 4).

        >>> image, valid = np.random.default_rng(0).normal(size=(4, 8, 8)), np.ones((8, 8), bool)
        >>> doubled = 2 * image - image.mean(axis=(1, 2), keepdims=True)
        >>> q2n(Blocks.of(image, valid, 8), Blocks.of(doubled, valid, 8)).round(3).tolist()
        [0.8]
    """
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
