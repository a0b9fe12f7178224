"""Scoring a network on the user's own scene, one scale down, and fitting it to that scene."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...core.degradation import Case
from ...core.grid import Window
from ...core.image import Image
from ...core.pair import Chip, Sample
from ...core.progress import Progress
from ...core.tiling import in_parallel
from ...estimation.sampling import gathered
from ...measurement.sensor import Sensor
from ..base import Fitted
from ..estimator.estimator import Estimator
from . import forms
from .channels import PanChannels, pansharpening_network
from .checkpoint import Checkpoint
from .direct import DirectNetwork
from .numpy_network import NumpyInference, fold

_MIN_SIDE = 4  # pixels of the reduced MS
_HELD_OUT_CELL = 16  # pixels
_RIDGE = 0.01
_PRIOR_PIXELS = 500  # small samples lean harder on the layer as it is


@dataclass(frozen=True)
class Errors:
    """The ERGAS of the linear estimate and of the network."""

    linear: float
    network: float


@dataclass(frozen=True)
class Trial:
    """Cases of one ratio with a known truth, and the linear estimate fitted to them."""

    cases: Sequence[Case]
    linear: Estimator

    @classmethod
    def of(cls, cases: Sequence[Case]) -> Trial | None:
        """Fits the linear estimate to the cases; None if they are too small or too broken up."""
        usable = [
            case
            for case in cases
            if min(case.chip.coarse.shape) >= _MIN_SIDE
            and case.chip.trusted.any()
            and case.truth.valid.any()
        ]
        if not usable:
            return None
        chips = [case.chip for case in usable]
        return cls(usable, Estimator.fit(chips, Sensor.measure(Sample.of(chips))))

    @property
    def _chips(self) -> list[Chip]:
        return [case.chip for case in self.cases]

    def network(self, checkpoint: Checkpoint) -> Fitted:
        if checkpoint.task == forms.TASK:
            return DirectNetwork.of(checkpoint, self._chips)
        return pansharpening_network(checkpoint, self.linear, self._chips)

    def judge(self, checkpoint: Checkpoint, progress: Progress) -> Errors:
        """Scores a network against the linear estimate."""
        weights = PanChannels.of(self._chips, self.linear.sensor, 1).error_weights

        def ergas(fitted: Fitted) -> float:
            def error(case: Case) -> np.ndarray:
                return np.asarray(fitted(case.chip, case.chip.whole, progress) - case.truth.data)

            errors = in_parallel(error, self.cases, progress.muted())
            pixels = gathered(errors, (case.truth.valid for case in self.cases))
            squares = np.square(pixels * weights[:, None])
            mean = squares.sum() / max(squares.size, 1)
            return float(100 / self.cases[0].chip.geometry.ratio * np.sqrt(mean))

        return Errors(ergas(self.linear), ergas(self.network(checkpoint)))

    def split(self) -> tuple[Trial, Trial]:
        """Splits the pixels into interleaved windows: two thirds to fit on, and one to hold out."""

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
        """Refits the last layer, by a ridge regression of the remaining error on its inputs."""
        network = pansharpening_network(checkpoint, self.linear, self._chips)
        checkpoint, stride = network.checkpoint, checkpoint.architecture.stride
        inference = NumpyInference(checkpoint.conditioned(network.channels.conditions))
        weight, bias = checkpoint.weights["last.weight"], checkpoint.weights["last.bias"]
        current = np.column_stack([weight.reshape(len(weight), -1), bias])

        def normal_equations(case: Case) -> np.ndarray:
            height, width = (side - side % stride for side in case.truth.shape)
            window = Window(0, 0, height, width)
            _, linear, channels = network.view(self.linear.estimate(case.chip), window)
            truth = case.truth.read(window)
            wanted = fold(cast("PanChannels", network.channels).encode(truth.data - linear), stride)
            valid = fold(truth.valid[None], stride).all(axis=0)
            patches = sliding_window_view(inference.features(channels, progress), (3, 3), (1, 2))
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
