"""The Sylvester equation of a factor that two images share, one of them through an operator."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ..core.blas import NUMPY_HAS_BLAS, matmul


@dataclass(frozen=True)
class Normal:
    """H = operator' operator, as its non-zero eigenvalues and their vectors."""

    operator: np.ndarray
    values: np.ndarray
    vectors: np.ndarray

    @classmethod
    def of(cls, operator: np.ndarray) -> Normal:
        _, singular, rows = linalg.svd(operator, full_matrices=False)
        return cls(operator, singular**2, rows.T)


class Sylvester:
    """Solves H X G + X K = T exactly, for a positive definite K, by two eigendecompositions."""

    def __init__(self, normal: Normal, coupled: np.ndarray, plain: np.ndarray) -> None:
        self._left = normal.vectors
        values, self._right = _generalised_eigh(coupled, plain)
        self._change = 1 / (1 + np.outer(normal.values, np.maximum(values, 0))) - 1

    def __call__(self, target: np.ndarray) -> np.ndarray:
        turned = matmul(target, self._right)
        turned += matmul(self._left, self._change * matmul(self._left.T, turned))
        return matmul(turned, self._right.T)


def _generalised_eigh(coupled: np.ndarray, plain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Solves a generalised eigenproblem, in NumPy if it has LAPACK, as SciPy holds the GIL."""
    if not NUMPY_HAS_BLAS:
        values, vectors = linalg.eigh(coupled, plain)
        return values, vectors
    whitening = np.linalg.inv(np.linalg.cholesky(plain))
    values, vectors = np.linalg.eigh(whitening @ coupled @ whitening.T)
    return values, whitening.T @ vectors
