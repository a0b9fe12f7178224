"""Scoring a network on the user's own scene, one scale down, and fitting it to that scene."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...core.degradation import Case
from ...core.delivery import FORMS
from ...core.grid import Window
from ...core.image import Image
from ...core.pair import Chip
from ...core.progress import Progress
from ...core.tiling import in_parallel
from ..classical.start import Start
from .checkpoint import Checkpoint
from .encoding import Encoding
from .evidence import Evidence
from .numpy_network import NumpyInference, fold
from .sharpener import NetworkView
from .training.ground import Ground

_MIN_SIDE = 4  # pixels of the reduced MS
_GOOD_SIDE = 8  # the trial's ratio is lowered to leave this many
_MIN_RATIO = 2
_PIXELS = 100_000
_HELD_OUT_CELL = 16  # pixels
_RIDGE = 0.01
_PRIOR_PIXELS = 500  # small samples lean harder on the layer as it is


@dataclass(frozen=True)
class Verdict:
    """The ERGAS of the classical start and of the network, and what that says of each band."""

    classical: float
    network: float
    evidence: Evidence


@dataclass(frozen=True)
class Trial:
    """Cases of one ratio with a known truth, and the start fitted to them."""

    cases: Sequence[Case]
    start: Start

    @classmethod
    def of(cls, cases: Sequence[Case]) -> Trial | None:
        """None if the cases are too small or too broken up to say anything."""
        usable = [
            case
            for case in cases
            if min(case.chip.coarse.shape) >= _MIN_SIDE
            and case.chip.trusted.any()
            and case.truth.valid.any()
        ]
        if not usable:
            return None
        return cls(usable, Start.fit([case.chip for case in usable]))

    @classmethod
    def one_scale_down(cls, chips: Sequence[Chip], progress: Progress) -> Trial | None:
        """From a sample of a pair, whose MS is reduced as a typical vendor would deliver it."""
        largest = max(min(chip.coarse.shape) for chip in chips)
        ratio = max(min(chips[0].geometry.ratio, largest / _GOOD_SIDE), _MIN_RATIO)
        chosen, pixels = [], 0
        for chip in chips:
            if pixels < _PIXELS and min(chip.coarse.shape) >= _MIN_SIDE * ratio:
                chosen.append(chip)
                pixels += chip.trusted.size

        def reduced(chip: Chip) -> Case:
            return replace(Ground.of(chip), ratio=ratio).plain_case(FORMS["cubic"])

        return cls.of(list(in_parallel(reduced, chosen, progress.muted())))

    @property
    def ratio(self) -> float:
        return self.cases[0].chip.geometry.ratio

    def run(
        self, checkpoint: Checkpoint, case: Case, progress: Progress
    ) -> tuple[np.ndarray, np.ndarray]:
        """The start on one of the cases, and a network's correction of it."""
        encoding = self._encoding(checkpoint)
        inference = NumpyInference(checkpoint.conditioned(encoding.conditions))
        layers = self.start.layers(case.chip)
        view = NetworkView.on(layers, encoding, checkpoint.architecture, case.chip.whole)
        correction = np.zeros_like(view.fused)
        view.add_correction(correction, encoding.decoder, inference, progress)
        return view.fused, correction

    def judge(self, checkpoint: Checkpoint, progress: Progress) -> Verdict:
        """Scores a network against the start."""

        def corrections(case: Case) -> tuple[np.ndarray, np.ndarray]:
            fused, offered = self.run(checkpoint, case, progress)
            return (case.truth.data - fused)[:, case.truth.valid], offered[:, case.truth.valid]

        evidence = Evidence.of(in_parallel(corrections, self.cases, progress.muted()))
        weights = self._encoding(checkpoint).error_weights ** 2 / max(evidence.pixels, 1)
        classical, network = (
            float(100 / self.ratio * np.sqrt((squares * weights).mean()))
            for squares in (evidence.error, evidence.remaining)
        )
        return Verdict(classical, network, evidence)

    def _encoding(self, checkpoint: Checkpoint) -> Encoding:
        return Encoding.of(self.start, self.ratio, checkpoint.architecture.outputs)

    def split(self) -> tuple[Trial, Trial]:
        """Two thirds of the ground to fit on and one third to hold out, in interleaved windows."""

        def part(case: Case, *, held_out: bool) -> Case:
            rows, cols = np.indices(case.truth.shape) // _HELD_OUT_CELL
            chosen = ((rows + cols) % 3 == 0) == held_out
            return Case(case.chip, Image(case.truth.data, case.truth.valid & chosen))

        fitting, held = (
            replace(self, cases=[part(case, held_out=flag) for case in self.cases])
            for flag in (False, True)
        )
        return fitting, held

    def refit_last_layer(self, checkpoint: Checkpoint, progress: Progress) -> Checkpoint:
        """The ridge regression of the network's remaining error on what its last layer reads."""
        stride = checkpoint.architecture.stride
        encoding = self._encoding(checkpoint)
        inference = NumpyInference(checkpoint.conditioned(encoding.conditions))
        weight, bias = checkpoint.weights["last.weight"], checkpoint.weights["last.bias"]
        current = np.column_stack([weight.reshape(len(weight), -1), bias])

        def normal_equations(case: Case) -> np.ndarray:
            height, width = (side - side % stride for side in case.truth.shape)
            window = Window(0, 0, height, width)
            layers = self.start.layers(case.chip)
            view = NetworkView.on(layers, encoding, checkpoint.architecture, window)
            truth = case.truth.read(window)
            wanted = fold(encoding.encode(truth.data - view.fused), stride)
            valid = fold(truth.valid[None], stride).all(axis=0)
            patches = sliding_window_view(
                inference.features(view.channels, progress), (3, 3), (1, 2)
            )
            inputs = patches.transpose(1, 2, 0, 3, 4)[valid].reshape(-1, current.shape[1] - 1)
            inputs = np.column_stack([inputs, np.ones(len(inputs), np.float32)])
            errors = wanted[:, valid].T - inputs @ current.T
            return np.asarray(inputs.T @ np.column_stack([inputs, errors]), float)

        total = np.sum(list(in_parallel(normal_equations, self.cases, progress.muted())), axis=0)
        gram, products = total[:, : len(total)], total[:, len(total) :]
        strength = _RIDGE + _PRIOR_PIXELS / max(gram[-1, -1], 1)
        ridge = (strength * np.trace(gram[:-1, :-1]) / len(gram) + 1e-6) * np.eye(len(gram))
        fitted = (current + np.linalg.solve(gram + ridge, products).T).astype(np.float32)
        changed = {"last.weight": fitted[:, :-1].reshape(weight.shape), "last.bias": fitted[:, -1]}
        return replace(checkpoint, weights={**checkpoint.weights, **changed})
