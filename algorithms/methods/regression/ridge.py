"""Ridge regression whose strength is chosen on held-out coarse pixels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ...core.blas import matmul
from ...core.grid import Window
from ...core.pair import Chip
from ...core.resample import high_pass

_FOLDS = 4
_FOLD_WIDTH = 8  # coarse pixels
# The directions that a fold can take, as offsets of rows and columns.
_STEPS = [*((6, col) for col in range(-6, 6)), *((row, 6) for row in range(-5, 7))]
_STRENGTHS = 10.0 ** np.arange(-5, 1.1, 0.5)  # shares of the inputs' energy
# What holds between coarse pixels holds only in part between fine ones. On the training cubes,
# this share of the fitted weights scores higher than all or none.
_TRANSFER = 0.4
_FULL_SLOPE = 0.6  # a real relation reaches this on small scenes, with a quarter held out
_LEAST_GAIN = 0.02  # of a target's energy; the best of so many strengths gains this by chance


@dataclass(frozen=True)
class Validated:
    """(target, input) `weights`, and the share of the held-out energy that they explain."""

    weights: np.ndarray
    explained: float


def folds_of(chip: Chip) -> np.ndarray:
    """The fold of each trusted coarse pixel.

    Neighbours share their errors, most of all along stripes and crop rows. So folds are strips that
    run with the image's grain, and what is held out is not also fitted a few pixels further on.
    """
    detail = high_pass(chip.coarse.data) * chip.trusted
    step = max(_STEPS, key=lambda step: _likeness(detail, *step))
    rows, cols = np.indices(chip.coarse.shape)
    width = min(_FOLD_WIDTH, max(chip.coarse.shape) / _FOLDS)
    strips = (rows * step[1] - cols * step[0]) / np.hypot(*step) // width
    return np.asarray(strips[chip.trusted] % _FOLDS)


def _likeness(detail: np.ndarray, down: int, across: int) -> float:
    """The autocorrelation at one offset."""
    whole = Window.whole(detail.shape[1:])
    moved = Window(down, across, *whole.shape)
    shared = whole.intersect(moved)
    return float(np.vdot(shared.cut(detail), shared.within(moved).cut(detail)))


def principal_directions(pixels: np.ndarray) -> np.ndarray:
    """(direction, band) of (band, count) `pixels` about zero, the weakest first."""
    pixels = pixels.astype(float, copy=False)
    return np.asarray(linalg.eigh(matmul(pixels, pixels.T))[1].T)


def held_out_shrinkage(
    inputs: np.ndarray, targets: np.ndarray, folds: np.ndarray, ridge: np.ndarray
) -> np.ndarray:
    """A (target, target) matrix that scales a ridge regression's prediction to what holds up.

    For each principal direction of the targets, that is the slope of the held-out truth on its
    prediction, over `_FULL_SLOPE`. It is 1 for a real relation, and 0 for a chance one.
    """
    directions = principal_directions(targets)
    truth = matmul(directions, targets)
    predicted = np.zeros_like(truth)
    for fold in range(_FOLDS):
        x, y = inputs[:, folds != fold], truth[:, folds != fold]
        weights = np.linalg.solve(matmul(x, x.T) + ridge, matmul(x, y.T)).T
        predicted[:, folds == fold] = matmul(weights, inputs[:, folds == fold])
    slopes = (truth * predicted).sum(axis=1) / (np.square(predicted).sum(axis=1) + 1e-300)
    return np.asarray(directions.T * np.clip(slopes / _FULL_SLOPE, 0, 1) @ directions)


def validated_ridge(inputs: np.ndarray, targets: np.ndarray, folds: np.ndarray) -> Validated:
    """Ridge regression, with a strength for each principal direction of the targets.

    Args:
        inputs: (input, pixel).
        targets: (target, pixel).
        folds: From `folds_of`.
    """
    directions = principal_directions(targets)
    targets = matmul(directions, targets)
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
    # One step stronger than the best: fine pixels range wider than the coarse ones tested here.
    best = np.minimum(gains.sum(axis=0).argmax(axis=0) + 1, len(strengths) - 1)
    each = np.arange(len(targets))
    gain = gains.sum(axis=0)[best, each]
    useful = gains.sum(axis=0).max(axis=0) > _LEAST_GAIN * np.square(targets).sum(axis=1)
    shares = _TRANSFER * useful
    weights = directions.T @ (paths(np.arange(_FOLDS))[best, each] * shares[:, None])
    return Validated(weights, float(useful @ gain / (np.square(targets).sum() + 1e-300)))
