"""Model (18) of the paper, by proximal alternating optimisation (21).

    minimise  |Y_H - sum_r (P1 A_r)(P2 B_r)' o c_r|^2 / 2  +  |Y_M - sum_r A_r B_r' o P_M c_r|^2 / 2
              + lambda (|D A|_1 + |D B|_1 + |D C|_1),        A, B, C >= 0

Several patches of a scene can share one C. No Khatri-Rao product is formed: its Gram matrix is a
Hadamard product of small ones, and right-hand sides contract the spectral mode first.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import tensorly

from ...core.blas import matmul
from ...core.image import mix_bands
from ...core.progress import Progress
from ...core.tiling import in_parallel
from ...estimation.sylvester import Normal
from .admm import Block, Differences
from .settings import CnbtdSettings

_TOLERANCE = 4e-3  # the objective's relative fall in one iteration
_PATIENCE = 3  # iterations over which that is averaged
_NEAR_ENOUGH = 1.2  # times the uncut misfit; the last fifth would take most of the iterations
# Terms are updated together up to this many columns; the time for that grows with their cube.
_JOINT_COLUMNS = 200


def _terms(factor: np.ndarray, count: int) -> np.ndarray:
    """Reshapes (size, R x L) to (R, size, L)."""
    return factor.reshape(len(factor), count, -1).transpose(1, 0, 2)


def side_by_side(terms: np.ndarray) -> np.ndarray:
    """Reshapes (R, size, L) to (size, R x L)."""
    return terms.transpose(1, 0, 2).reshape(terms.shape[1], -1)


def abundances(a: np.ndarray, b: np.ndarray, count: int) -> np.ndarray:
    """Gives the maps A_r B_r', as (R, row, column)."""
    return matmul(_terms(a, count), _terms(b, count).transpose(0, 2, 1))


class Patch:
    """A piece of both images, scaled to a peak of 1, with its factors A and B.

    `uncut` are the abundances that the factors stand for, before their rank was limited.
    """

    def __init__(
        self,
        hsi: np.ndarray,
        msi: np.ndarray,
        blurs: Sequence[np.ndarray],
        factors: Sequence[np.ndarray],
        uncut: np.ndarray | None = None,
    ) -> None:
        self.hsi, self.msi = hsi.astype(float), msi.astype(float)
        self.uncut = uncut
        self.a, self.b = (
            Block(
                factor.astype(float), Normal.of(blur.astype(float)), Differences.along(len(factor))
            )
            for factor, blur in zip(factors, blurs)
        )

    def maps(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Gives the abundances on the HSI's grid and on the MSI's."""
        fine = abundances(self.a.value, self.b.value, count)
        return self.reduced(fine), fine

    def reduced(self, maps: np.ndarray) -> np.ndarray:
        return matmul(matmul(self.a.normal.operator, maps), self.b.normal.operator.T)

    def misfit(self, maps: np.ndarray, spectra: np.ndarray, seen: np.ndarray) -> float:
        """Gives the data terms of the objective, for C = `spectra` and P_M C = `seen`."""
        hsi = tensorly.norm(self.hsi - mix_bands(spectra, self.reduced(maps)))
        msi = tensorly.norm(self.msi - mix_bands(seen, maps))
        return float(hsi**2 + msi**2) / 2

    def update(
        self, spectra: np.ndarray, seen: np.ndarray, settings: CnbtdSettings, progress: Progress
    ) -> None:
        """Updates A and then B, for C = `spectra` and P_M C = `seen`."""
        count = spectra.shape[1]
        rank = self.a.value.shape[1] // count
        term_of = np.arange(count * rank) // rank
        hsi_gram, msi_gram = spectra.T @ spectra, seen.T @ seen
        hsi, msi = mix_bands(spectra.T, self.hsi), mix_bands(seen.T, self.msi)
        width = rank * max(_JOINT_COLUMNS // rank, 1)
        for block, other in ((self.a, self.b), (self.b, self.a)):
            blurred = matmul(other.normal.operator, other.value)
            target = matmul(
                block.normal.operator.T, side_by_side(matmul(hsi, _terms(blurred, count)))
            )
            target += side_by_side(matmul(msi, _terms(other.value, count)))
            for start in range(0, count * rank, width):
                columns = slice(start, start + width)
                progress.check()
                coupled = hsi_gram[:, term_of[columns]][term_of] * matmul(
                    blurred.T, blurred[:, columns]
                )
                plain = msi_gram[:, term_of[columns]][term_of] * matmul(
                    other.value.T, other.value[:, columns]
                )
                block.update(coupled, plain, target[:, columns], settings, columns)
            hsi, msi = hsi.transpose(0, 2, 1), msi.transpose(0, 2, 1)


@dataclass(frozen=True)
class Convergence:
    """The objective at the start and after each iteration, and whether more would be of no use."""

    start: float = 0.0
    objective: Sequence[float] = ()
    converged: bool = False

    @property
    def outcome(self) -> str:
        count = len(self.objective)
        ended = "converged" if self.converged else "had not converged"
        return f"{count} iteration{'s' * (count != 1)}, and {ended}"


def solve(
    patches: Sequence[Patch],
    c: Block,
    settings: CnbtdSettings,
    progress: Progress,
    *,
    learn_spectra: bool = True,
) -> Convergence:
    """Updates the patches' factors and, with `learn_spectra`, `c`. Its operator is P_M.

    It stops when the objective hardly falls, or when the factors fit both images about as well as
    the uncut abundances did: from there on, it would only fit their noise.
    """
    response, count = c.normal.operator, c.value.shape[1]

    def misfit(maps: Sequence[np.ndarray]) -> float:
        return sum(p.misfit(one, c.value, response @ c.value) for p, one in zip(patches, maps))

    def penalty() -> float:
        variation = sum(patch.a.variation() + patch.b.variation() for patch in patches)
        return settings.smoothness * (c.variation() + variation)

    def update(patch: Patch) -> tuple[np.ndarray, np.ndarray]:
        patch.update(c.value, response @ c.value, settings, progress)
        return patch.maps(count)

    enough = _NEAR_ENOUGH * misfit([patch.uncut for patch in patches if patch.uncut is not None])
    start = misfit([patch.maps(count)[1] for patch in patches]) + penalty()
    history: list[float] = []
    for iteration in range(settings.iterations):
        progress.advance(iteration / settings.iterations)
        # A lone patch may already be one of several tiles' work.
        several = len(patches) > 1
        maps = list(
            in_parallel(update, patches, progress.muted()) if several else map(update, patches)
        )
        if learn_spectra:
            _update_spectra(c, patches, maps, settings)
        left = misfit([fine for _, fine in maps])
        history.append(left + penalty())
        if left <= enough or _has_levelled_off(history):
            return Convergence(start, history, converged=True)
    return Convergence(start, history, converged=False)


def _update_spectra(
    c: Block,
    patches: Sequence[Patch],
    maps: Sequence[tuple[np.ndarray, np.ndarray]],
    settings: CnbtdSettings,
) -> None:
    def unfolded(tensors: Iterable[np.ndarray]) -> np.ndarray:
        return np.hstack([tensorly.unfold(tensor, 0) for tensor in tensors])

    coarse, fine = map(unfolded, zip(*maps))
    target = matmul(unfolded(patch.hsi for patch in patches), coarse.T)
    target += c.normal.operator.T @ matmul(unfolded(patch.msi for patch in patches), fine.T)
    c.update(matmul(fine, fine.T), matmul(coarse, coarse.T), target, settings)


def _has_levelled_off(history: Sequence[float]) -> bool:
    if len(history) <= _PATIENCE:
        return False
    return history[-1 - _PATIENCE] - history[-1] <= _PATIENCE * _TOLERANCE * abs(history[-1])
