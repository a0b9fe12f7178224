"""Ridge regression over a whole sample, with its strength chosen on held-out pixels."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from ..core.blas import matmul
from ..core.grid import Window
from .sampling import safe_divide

_FOLDS = 4
# The directions that a fold can take, as offsets of rows and columns.
_STEPS = [*((6, col) for col in range(-6, 6)), *((row, 6) for row in range(-5, 7))]
_STRENGTHS = 10.0 ** np.arange(-6, 3.1, 0.5)  # shares of the inputs' energy
_MINOR = 0.02  # of a band's energy, for each band of its set
_LARGE = 512  # bands
_ITERATIONS = 5  # only axes that barely rise above the noise would need more


def ridge(gram: np.ndarray, products: np.ndarray, share: float) -> np.ndarray:
    """Solves for weights (input, ...), with each input's energy raised by a `share` of itself.

    Example:
        >>> inputs, target = np.array([[1.0, 1, 0], [0, 0, 2]]), np.array([3.0, 3, 8])
        >>> for share in (0, 1):
        ...     print(ridge(inputs @ inputs.T, inputs @ target, share).round(3))
        [3. 4.]
        [1.5 2. ]
    """
    energy = gram.diagonal()
    return np.asarray(
        np.linalg.solve(gram + np.diag(np.where(energy > 0, share * energy, 1)), products)
    )


def principal_directions(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives the mean squares and (direction, band) axes of `pixels`, strongest first."""
    energy, axes = linalg.eigh(matmul(pixels, pixels.T) / max(pixels.shape[1], 1))
    return np.maximum(energy[::-1], 0), axes.T[::-1]


def folds_of(detail: np.ndarray, width: float = 8) -> np.ndarray:
    """Assigns each pixel to a fold for cross-validation, by the image's (band, ...) `detail`.

    Neighbours share their errors, most of all along stripes and crop rows. So folds are strips,
    so many pixels wide, that run with the image's grain, and what is held out is not also fitted a
    few pixels further on.
    """
    step = max(_STEPS, key=lambda step: _likeness(detail, *step))
    rows, cols = np.indices(detail.shape[1:])
    width = min(width, max(rows.shape) / _FOLDS)
    return np.asarray((rows * step[1] - cols * step[0]) / np.hypot(*step) // width % _FOLDS)


def _likeness(detail: np.ndarray, down: int, across: int) -> float:
    """Gives the autocorrelation at one offset."""
    whole = Window.whole(detail.shape[1:])
    moved = Window(down, across, *whole.shape)
    shared = whole.intersect(moved)
    return float(np.vdot(shared.cut(detail), shared.within(moved).cut(detail)))


def validated_ridge(inputs: np.ndarray, targets: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Fits (target, input) weights, with each target's ridge chosen by cross-validation.

    Args:
        inputs: (input, pixel).
        targets: (target, pixel).
        folds: Each pixel's, from `folds_of`.

    Example:
        >>> first, second, unrelated = np.random.default_rng(0).normal(size=(3, 4000))
        >>> inputs, targets = np.array([first, second]), np.array([2 * first + second, unrelated])
        >>> np.abs(validated_ridge(inputs, targets, np.arange(4000) % 4)).round(1).tolist()
        [[2.0, 1.0], [0.0, 0.0]]
    """
    strengths = (np.square(inputs).sum() + 1e-12) * _STRENGTHS
    parts = [(inputs[:, folds == fold], targets[:, folds == fold]) for fold in range(_FOLDS)]
    grams = np.stack([matmul(x, x.T) for x, _ in parts])
    products = np.stack([matmul(y, x.T) for x, y in parts])

    def paths(keep: np.ndarray) -> np.ndarray:
        """Fits the folds in `keep` at every strength, as (strength, target, input)."""
        energy, vectors = np.linalg.eigh(grams[keep].sum(axis=0))
        scores = products[keep].sum(axis=0) @ vectors
        return matmul(scores / (energy + strengths[:, None, None]), vectors.T)

    # (fold, strength, target): how much of the held-out targets' energy is explained.
    gains = np.empty((_FOLDS, len(strengths), len(targets)))
    for fold in range(_FOLDS):
        fitted = paths(np.arange(_FOLDS) != fold)
        gains[fold] = (fitted * (2 * products[fold] - matmul(fitted, grams[fold]))).sum(axis=2)
    each, total = np.arange(len(targets)), gains.sum(axis=0)
    # The strongest ridge that the folds cannot tell from the best one.
    losses = gains[:, total.argmax(axis=0), each][:, None] - gains
    alike = losses.mean(axis=0) <= losses.std(axis=0) / np.sqrt(_FOLDS * (_FOLDS - 1))
    best = len(strengths) - 1 - alike[::-1].argmax(axis=0)
    return np.asarray(paths(np.arange(_FOLDS))[best, each])


def canonical_pair(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Finds the mixes of two sets of (band, count) pixels that correlate best.

    A ridge keeps slight differences between bands, such as their offsets, from deciding it.
    """
    both = np.concatenate([first, second])
    gram = matmul(both, both.T).astype(float)
    unit = safe_divide(1, np.sqrt(gram.diagonal()))
    gram *= np.outer(unit, unit)
    counts = [len(first), len(second)]
    within = linalg.block_diag(gram[: counts[0], : counts[0]], gram[counts[0] :, counts[0] :])
    best = linalg.eigh(gram - within, within + np.diag(_MINOR * np.repeat(counts, counts)))[1]
    weights = best[:, -1] * unit * np.sqrt(both.shape[1])
    return weights[: counts[0]], weights[counts[0] :]


def best_share(
    agreement: np.ndarray, energy: np.ndarray, prior: np.ndarray, usual: float
) -> np.ndarray:
    """Gives the share of a correction that leaves least error, shrunk towards `usual`.

    Args:
        agreement: The sum of the offered correction times the wanted one.
        energy: The sum of the offered one's squares.
        prior: The energy at which the evidence counts half.
        usual: The share that is expected beforehand.
    """
    return np.asarray(usual + safe_divide(agreement - usual * energy, energy + prior))


def leading_axes(covariance: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Gives the largest eigenvalues, the greatest first, and their vectors as columns."""
    size = len(covariance)
    if size > _LARGE:
        # A full solution takes the cube of the size. Subspace iteration takes its square.
        span = np.random.default_rng(0).normal(size=(size, 3 * count))
        for _ in range(_ITERATIONS):
            span = linalg.qr(matmul(covariance, span), mode="economic")[0]
        energy, axes = linalg.eigh(matmul(span.T, matmul(covariance, span)), driver="evd")
        axes = matmul(span, axes)
    else:
        # SciPy 1.10's quicker driver fails on a single band.
        energy, axes = linalg.eigh(covariance, driver="evd" if size > 1 else None)
    return np.maximum(energy[::-1][:count], 0), axes[:, ::-1][:, :count]
