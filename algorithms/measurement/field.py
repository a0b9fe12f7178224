"""Fitting a smooth displacement field to the cells' evidence.

The field is a thin-plate spline on a grid of nodes, found by Gauss-Newton steps as in the
Lucas-Kanade method. Its stiffness is the one that best predicts held-out cells. Where the
cells say nothing, as on water, stiffness carries the field over from around, but never beyond the
range that was measured.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import linalg, sparse

from ..core.displacement import Displacement
from ..core.grid import Window
from ..core.progress import Progress
from ..core.splines import Spline
from .cells import SIDE, Cells, Evidence

_SHORTEST = 0.3  # smoothing length, in nodes; a shorter one no longer smooths
_LENGTH_STEP = 1.5  # between the smoothing lengths that are tried
_FIRST_RUNG = 2  # about one node
_STEPS = 12
_FREE_STEPS = 3  # before any validation, which would see little of a field that is still far off
_CONVERGED = 0.01  # coarse pixels, as a root mean square
_LENIENCY = 0.5  # at the first step, and a third as much at each next; see `Cells.evidence`
_EVIDENCE = 0.1  # of the nodes' mean
_PROMISING = 0.01  # a field with less gain is not pursued

# Clouds lie apart by parallax. A cell counts half if it is brighter than the usual one by this many
# times what that is brighter than a dark one; less starts to cost sunlit ground.
_CLOUD = 4.0


@dataclass(frozen=True)
class FieldFit:
    """A fitted field of displacement, and the evidence for it.

    Attributes:
        displacement: The field, with its mean where there is evidence as the shift.
        gain: The mean log of the misfit on held-out cells without the field, over that with it.
        pixels: How many coarse pixels that was measured on.
        size: The field's root mean square where there is evidence, in coarse pixels.
    """

    displacement: Displacement
    gain: float
    pixels: float
    size: float


@dataclass(frozen=True)
class _Sums:
    """The evidence summed at each node: (node, 2, 2), (node, 2) and (node,). See `Evidence`."""

    information: np.ndarray
    pull: np.ndarray
    misfit: np.ndarray

    @property
    def strength(self) -> np.ndarray:
        return np.asarray(np.trace(self.information, axis1=1, axis2=2) / 2 + 1e-9)

    def misfit_after(self, step: np.ndarray) -> np.ndarray:
        """Gives the misfit at each node after a `step` there."""
        curved = np.einsum("ni,nij,nj->n", step, self.information, step)
        return np.asarray(self.misfit + curved - 2 * (self.pull * step).sum(axis=1))

    def step_to_constant(self, values: np.ndarray) -> np.ndarray:
        pull = self.pull.sum(axis=0) + np.einsum("nij,nj->i", self.information, values)
        best = np.linalg.solve(self.information.sum(axis=0) + 1e-9 * np.eye(2), pull)
        return np.asarray(best - values)


@dataclass(frozen=True)
class _Knots:
    """Nodes over an area, with one more beyond each edge."""

    origin: tuple[float, float]
    spacing: float
    shape: tuple[int, int]

    @classmethod
    def over(cls, area: Window, nodes: int) -> _Knots:
        spacing = SIDE * math.ceil(max(area.shape) / nodes / SIDE)
        rows, cols = (math.ceil(side / spacing) + 2 for side in area.shape)
        first = -(spacing + 1) / 2
        return cls((area.row + first, area.col + first), spacing, (rows, cols))

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def top_rung(self) -> int:
        """The stiffest rung. It smooths over half the area, which leaves little but a constant."""
        return math.ceil(math.log(max(self.shape) / 2 / _SHORTEST, _LENGTH_STEP))

    def values_of(self, displacement: Displacement) -> np.ndarray:
        """Samples a displacement as (node, 2), continuing it in straight lines past the area."""
        rows, cols = (
            start + self.spacing * np.arange(1, count - 1)
            for start, count in zip(self.origin, self.shape)
        )
        inner = displacement.on_grid(rows, cols).astype(float)
        whole = np.pad(inner, ((0, 0), (1, 1), (1, 1)), "reflect", reflect_type="odd")
        return whole.reshape(2, -1).T

    def displacement(self, values: np.ndarray) -> Displacement:
        coefficients = np.ascontiguousarray(values.T.reshape(2, *self.shape), np.float32)
        return Displacement(field=Spline(coefficients, self.origin, self.spacing))

    def bounded(self, values: np.ndarray, strength: np.ndarray) -> np.ndarray:
        """Keeps the values within their range on the nodes that have evidence.

        A thin plate runs on in a straight line, and far out at sea reaches any size. The nodes past
        the area's edge still continue it.
        """
        inner = values.reshape(*self.shape, 2)[1:-1, 1:-1]
        strength = strength.reshape(self.shape)[1:-1, 1:-1]
        known = inner[strength >= _EVIDENCE * strength.mean()]
        cut = inner.clip(known.min(axis=0), known.max(axis=0)) - inner
        return np.asarray(values + np.pad(cut, ((1, 1), (1, 1), (0, 0)), "edge").reshape(-1, 2))

    def summed(self, cells: Cells, evidence: Evidence, weights: np.ndarray) -> _Sums:
        """Adds each cell's weighted evidence to its nearest node."""
        nearest = np.rint((cells.centres.T - self.origin) / self.spacing).astype(int)
        nodes = np.ravel_multi_index(tuple(nearest.T), self.shape, mode="clip")
        columns = np.column_stack(
            [evidence.information.reshape(-1, 4), evidence.pull, evidence.misfit]
        )
        sums = np.transpose([np.bincount(nodes, weights * x, self.size) for x in columns.T])
        return _Sums(sums[:, :4].reshape(-1, 2, 2), sums[:, 4:6], sums[:, 6])

    @cached_property
    def _bending(self) -> sparse.csr_matrix:
        """The energy of a thin plate. Slight tension levels a field far from any evidence."""

        def squared(*orders: int) -> sparse.csr_matrix:
            differences = (np.diff(np.eye(n), k, axis=0) for n, k in zip(self.shape, orders))
            return sparse.kron(*(sparse.csr_matrix(d.T @ d) for d in differences), format="csr")

        tension = (squared(1, 0) + squared(0, 1)) / max(self.shape) ** 2
        return squared(2, 0) + 2 * squared(1, 1) + squared(0, 2) + tension

    @cached_property
    def _bending_bands(self) -> np.ndarray:
        """The bending matrix for both components, interleaved, in LAPACK's lower banded form."""
        lower = sparse.tril(self._bending)
        bands = np.zeros((4 * self.shape[1] + 1, 2 * self.size), order="F")
        for component in (0, 1):
            bands[2 * (lower.row - lower.col), 2 * lower.col + component] = lower.data
        return bands

    def step(self, values: np.ndarray, sums: _Sums, rung: int) -> np.ndarray:
        """Gives the step that minimises misfit plus bending, at a rung of stiffness."""
        stiffness = sums.strength.mean() * (_SHORTEST * _LENGTH_STEP**rung) ** 4
        bands = stiffness * self._bending_bands
        bands[0] += sums.information[:, [0, 1], [0, 1]].ravel() + 1e-9 * (1 + stiffness)
        bands[1, ::2] += sums.information[:, 0, 1]
        force = (sums.pull - stiffness * (self._bending @ values)).ravel()
        step = linalg.solveh_banded(bands, force, overwrite_ab=True, lower=True, check_finite=False)
        return np.asarray(step).reshape(-1, 2)


def fit_shift(cells: Cells, start: Displacement, progress: Progress) -> Displacement:
    """Refines the shift of `start` to suit the first band of each image."""
    for number in range(_STEPS):
        progress.check()
        evidence = cells.evidence(cells.places(start), _LENIENCY / 3**number)
        weights = _cloud_weights(cells, evidence)
        information = np.tensordot(weights, evidence.information, 1) + np.eye(2)
        step = np.linalg.solve(information, weights @ evidence.pull)
        start = start.shifted(*step)
        if np.hypot(*step) < 2 * _CONVERGED:
            break
    return start


def fit_field(
    cells: Cells, start: Displacement, area: Window, nodes: int, progress: Progress
) -> FieldFit:
    """Fits the field that suits the first band of each image best.

    Args:
        cells: The evidence.
        start: The first estimate, which must be right to about a pixel somewhere.
        area: The part of the coarse image that the field covers.
        nodes: The most nodes along a side.
        progress: Is only asked whether to cancel.
    """
    grid = _Knots.over(area, nodes)
    values = grid.values_of(start)
    rung = _FIRST_RUNG
    for number in range(_STEPS):
        progress.check()
        evidence = cells.evidence(cells.places(grid.displacement(values)), _LENIENCY / 3**number)
        judged = number >= _FREE_STEPS
        if judged:
            rung, gain, pixels = _validated(grid, values, cells, evidence, rung)
        sums = grid.summed(cells, evidence, _cloud_weights(cells, evidence))
        step = grid.step(values, sums, rung)
        values = values + step
        if judged and (gain < _PROMISING or _rms(step, sums.strength) < _CONVERGED):
            break
    values = grid.bounded(values, sums.strength)
    mean = np.average(values, axis=0, weights=sums.strength)
    displacement = grid.displacement(values - mean).shifted(*mean)
    return FieldFit(displacement, gain, pixels, _rms(values - mean, sums.strength))


def _validated(
    grid: _Knots, values: np.ndarray, cells: Cells, evidence: Evidence, rung: int
) -> tuple[int, float, float]:
    """Climbs from `rung` to the best stiffness, and adds `gain` and `pixels` as in `FieldFit`.

    There are four folds: every other row of cells, the rest, and the same for columns. Only the
    darker half of the ground judges, so that a field is not made to follow clouds.
    """
    weights = _cloud_weights(cells, evidence)
    judges = cells.darker(evidence.likeness, 0.5)
    odd = (cells.centres // SIDE).astype(int) % 2 == 1
    folds = [
        (grid.summed(cells, evidence, weights * ~held), grid.summed(cells, evidence, judges & held))
        for held in (odd[0], ~odd[0], odd[1], ~odd[1])
    ]
    constant = grid.summed(cells, evidence, judges).step_to_constant(values)

    @cache
    def removed(rung: int) -> float:
        totals = []
        for kept, held in folds:
            steps = (constant, grid.step(values, kept, rung))
            before, after = (np.maximum(held.misfit_after(step), 0) + 1 for step in steps)
            # On a log scale, so that a few cells that lie far off do not decide.
            totals.append(held.misfit @ np.log(before / after))
        # A detector's stripes run through one kind of fold, and a field can fit them there.
        return float(np.reshape(totals, (2, 2)).sum(axis=1).min())

    for direction in (-1, 1):
        while 0 <= rung + direction <= grid.top_rung and removed(rung + direction) > removed(rung):
            rung += direction
    gain = removed(rung) / (evidence.misfit[judges].sum() + 1e-9)
    return rung, float(gain), float(evidence.freedom[judges].sum())


def _cloud_weights(cells: Cells, evidence: Evidence) -> np.ndarray:
    dark, usual = (cells.brightness_at(evidence.likeness, share) for share in (0.1, 0.5))
    excess = (cells.brightness - usual) / (_CLOUD * (usual - dark) + 1e-30)
    return np.asarray(1 / (1 + np.clip(excess, 0, 5) ** 4))


def _rms(vectors: np.ndarray, weights: np.ndarray) -> float:
    return math.sqrt(np.average(np.square(vectors).sum(axis=1), weights=weights))
