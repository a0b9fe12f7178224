"""Ridge regression over a whole sample, with its strength chosen on held-out ground."""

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


def ridge(gram: np.ndarray, products: np.ndarray, share: float) -> np.ndarray:
    """The weights (input, ...) when each input's energy is raised by a `share` of itself."""
    energy = gram.diagonal()
    return np.asarray(
        np.linalg.solve(gram + np.diag(np.where(energy > 0, share * energy, 1)), products)
    )


def principal_directions(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean squares and (direction, band) axes of (band, count) `pixels`, strongest first."""
    energy, axes = linalg.eigh(matmul(pixels, pixels.T) / max(pixels.shape[1], 1))
    return np.maximum(energy[::-1], 0), axes.T[::-1]


def folds_of(detail: np.ndarray, width: float = 8) -> np.ndarray:
    """The fold of each pixel of an image, from its (band, row, column) `detail`.

    Neighbours share their errors, most of all along stripes and crop rows. So folds are strips,
    so many pixels wide, that run with the image's grain, and what is held out is not also fitted a
    few pixels further on.
    """
    step = max(_STEPS, key=lambda step: _likeness(detail, *step))
    rows, cols = np.indices(detail.shape[1:])
    width = min(width, max(rows.shape) / _FOLDS)
    return np.asarray((rows * step[1] - cols * step[0]) / np.hypot(*step) // width % _FOLDS)


def _likeness(detail: np.ndarray, down: int, across: int) -> float:
    """The autocorrelation at one offset."""
    whole = Window.whole(detail.shape[1:])
    moved = Window(down, across, *whole.shape)
    shared = whole.intersect(moved)
    return float(np.vdot(shared.cut(detail), shared.within(moved).cut(detail)))


def validated_ridge(inputs: np.ndarray, targets: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """The (target, input) weights, with a strength for each target. Chance gets next to none.

    Args:
        inputs: (input, pixel).
        targets: (target, pixel).
        folds: Each pixel's, from `folds_of`.
    """
    strengths = (np.square(inputs).sum() + 1e-12) * _STRENGTHS
    parts = [(inputs[:, folds == fold], targets[:, folds == fold]) for fold in range(_FOLDS)]
    grams = np.stack([matmul(x, x.T) for x, _ in parts])
    products = np.stack([matmul(y, x.T) for x, y in parts])

    def paths(keep: np.ndarray) -> np.ndarray:
        """(strength, target, input), fitted to the folds in `keep`."""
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
    """The mix of each of two sets of (band, count) pixels at which they correlate best.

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
    """How much of an offered correction leaves the least error, if little evidence means `usual`.

    Args:
        agreement: The sum of the offered correction times the wanted one.
        energy: The sum of the offered one's squares.
        prior: The energy at which the evidence counts half.
        usual: The share that is expected beforehand.
    """
    return np.asarray(usual + safe_divide(agreement - usual * energy, energy + prior))
