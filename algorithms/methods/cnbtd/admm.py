"""One block of the alternating scheme: equations (22) to (30), with a split for non-negativity.

    minimise  <X, H X G + X K> / 2 - <X, T> + lambda |D X|_1 + beta |X - X_previous|^2,  X >= 0

For A and B, H is P'P, and G and K are the Gram matrices of the HSI's and the MSI's terms. For C,
H is P_M'P_M, and the two Gram matrices change places.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from tensorly.tenalg.proximal import soft_thresholding

from ...core.blas import matmul
from ...estimation.sylvester import Normal, Sylvester
from .settings import CnbtdSettings

_DIFFERENCE_NORM = 4  # bounds the eigenvalues of D'D
_POSITIVE_PENALTY = 0.1  # of a column's curvature
_INNER_STEPS = 6  # the multipliers carry over, so each block need not converge on its own
_STEP_SHARES = (1, 0.5, 0.2)
_GAP = 1.8  # times the usual spacing of bands; a dropped band leaves twice that


@dataclass(frozen=True)
class Differences:
    """First differences between the rows `lower` and `upper`; D in the paper."""

    lower: np.ndarray
    upper: np.ndarray
    size: int

    @classmethod
    def along(cls, size: int) -> Differences:
        return cls(np.arange(size - 1), np.arange(1, size), size)

    @classmethod
    def spectral(cls, positions: np.ndarray) -> Differences:
        """Links the bands in order of wavelength, but not across a gap of dropped bands."""
        order = np.argsort(positions, kind="stable")
        steps = np.diff(positions[order])
        near = steps <= _GAP * np.quantile(steps, 0.75) if steps.size else np.zeros(0, bool)
        return cls(order[:-1][near], order[1:][near], len(positions))

    def __call__(self, factor: np.ndarray) -> np.ndarray:
        return np.asarray(factor[self.upper] - factor[self.lower])

    def adjoint(self, steps: np.ndarray) -> np.ndarray:
        factor = np.zeros((self.size, steps.shape[1]), steps.dtype)
        factor[self.upper] = steps
        factor[self.lower] -= steps
        return factor


@dataclass
class Block:
    """A factor, with the multipliers that carry over from one outer iteration to the next."""

    value: np.ndarray
    normal: Normal
    differences: Differences

    def __post_init__(self) -> None:
        self._slack = np.zeros_like(self.value)
        self._step_slack = np.zeros_like(self.differences(self.value))

    def variation(self) -> float:
        return float(np.abs(self.differences(self.value)).sum())

    def update(
        self,
        coupled: np.ndarray,
        plain: np.ndarray,
        target: np.ndarray,
        settings: CnbtdSettings,
        columns: slice = slice(None),
    ) -> None:
        """Lowers the objective in some `columns`, with the others held.

        Args:
            coupled: Those columns of G.
            plain: Those columns of K.
            target: Those columns of T.
            settings: Gives lambda, mu and beta.
            columns: By default, all.
        """
        operator, previous = self.normal.operator, self.value[:, columns]
        held = self.value.copy()
        held[:, columns] = 0
        target = target - matmul(operator.T, matmul(matmul(operator, held), coupled))
        target -= matmul(held, plain)
        coupled, plain = coupled[columns], plain[columns]
        proposed = self._admm(coupled, plain, target, settings, columns)

        def cost(value: np.ndarray) -> float:
            seen = matmul(operator, value)
            quadratic = (seen * matmul(seen, coupled)).sum()
            quadratic += (value * (matmul(value, plain) - 2 * target)).sum()
            variation = np.abs(self.differences(value)).sum()
            return float(quadratic / 2 + settings.smoothness * variation)

        # A few ADMM steps need not descend, so step back until they do.
        before = cost(previous)
        for share in _STEP_SHARES:
            candidate = previous + share * (proposed - previous)
            if cost(candidate) <= before:
                held[:, columns] = candidate
                self.value = held
                break

    def _admm(
        self,
        coupled: np.ndarray,
        plain: np.ndarray,
        target: np.ndarray,
        settings: CnbtdSettings,
        columns: slice,
    ) -> np.ndarray:
        differences, previous = self.differences, self.value[:, columns]
        mu = 2 * settings.penalty
        beta = 2 * settings.proximal
        # The term in D is linearised, which leaves an equation that needs no conjugate gradients.
        stiffness = _DIFFERENCE_NORM if settings.smoothness else 0
        # The split for non-negativity converges only with a penalty on each column's own scale.
        scale = plain.diagonal() + self.normal.values[0] * coupled.diagonal()
        nu = _POSITIVE_PENALTY * scale + 1e-9
        solve = Sylvester(self.normal, coupled, plain + np.diag(beta + mu * stiffness + nu))
        slack, step_slack = self._slack[:, columns], self._step_slack[:, columns]
        fixed = target + beta * previous
        factor = positive = previous
        split = differences(previous)
        for _ in range(_INNER_STEPS):
            pull = fixed + nu * (positive + slack)
            if stiffness:
                excess = differences(factor) - split - step_slack
                pull += mu * (stiffness * factor - differences.adjoint(excess))
            factor = solve(pull)
            positive = np.maximum(factor - slack, 0)
            slack -= factor - positive
            if stiffness:
                change = differences(factor) - step_slack
                split = soft_thresholding(change, settings.smoothness / mu)  # (29)
                step_slack[:] = split - change  # (30)
        return positive
