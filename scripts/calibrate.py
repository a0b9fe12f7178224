"""Fits the weights of `UNCERTAINTY` to half of the population's places, and writes their file."""

from __future__ import annotations

import json
import tempfile
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from bandfusion.algorithms.pipeline.fitting import fit
from bandfusion.algorithms.pipeline.planning import plan
from bandfusion.algorithms.pipeline.request import Request
from bandfusion.algorithms.pipeline.uncertainty import CALIBRATION, TERMS
from bandfusion.algorithms.workflows import FusionError, Progress
from benchmarks.population.cases import Case, draw
from benchmarks.population.error_bars import NINETY, is_held_out, left_out_cases, local_error

SEEDS = range(2000, 2700)  # the judged cases have other seeds
QUIET = Progress().muted()
_BANDS, _PIXELS = 8, 400  # of each case, at most
_SHRINKAGE = 1e-3
_DEGREES = 5  # of Student's t, whose tails are as heavy as the errors'


@dataclass(frozen=True)
class Observed:
    """Some pixels of one case. Arrays run over bands, then pixels, in units of a band's detail."""

    conditions: np.ndarray
    terms: np.ndarray
    error: np.ndarray
    local: np.ndarray


def observe(case: Case, folder: Path) -> Observed | None:
    """Runs a case, unless it is refused or its bands are not sharpened as one group."""
    try:
        result = fit(plan(Request("any", *case.files(folder)), QUIET), QUIET)
    except FusionError:
        return None
    model, area = result.main.fit.errors, result.outline.area
    if not model or (len(model.energy), *area.shape) != case.truth.shape:
        return None
    fused, (chip, window) = result.read(area).data, result.main.pair.sources.chip(area)
    error = fused - case.nearer_truth(fused)
    units = np.eye(TERMS)[..., None] * np.ones(len(fused))
    terms = np.stack([model.variance(chip, window, weights) for weights in units], axis=-1)
    bands = np.unique(np.linspace(0, len(fused) - 1, _BANDS).astype(int))
    rows, cols = np.random.default_rng(0).integers(area.shape, size=(_PIXELS, 2)).T
    at, energy = (bands[:, None], rows, cols), model.energy[bands, None]
    return Observed(
        model.conditions[bands],
        terms[at] / energy[..., None],
        error[at] / np.sqrt(energy),
        local_error(error)[at] / energy,
    )


def log_weights(cases: list[Observed]) -> np.ndarray:
    """Maximises the errors' likelihood, while following their pattern within each band."""
    conditions, terms, error, local = (
        torch.tensor(np.concatenate([getattr(case, name) for case in cases]), dtype=torch.float32)
        for name in ("conditions", "terms", "error", "local")
    )
    shares = torch.cat([torch.full([len(c.error)], 1 / len(c.error) / len(cases)) for c in cases])
    # Each condition mostly scales all terms alike.
    shared = torch.zeros((conditions.shape[1], 1), requires_grad=True)
    own = torch.zeros((conditions.shape[1], TERMS), requires_grad=True)
    optimiser = torch.optim.LBFGS([shared, own], max_iter=300, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        variance = (terms @ (conditions @ (shared + own)).exp()[..., None])[..., 0] + 1e-8
        tails = (_DEGREES + 1) / 2 * torch.log1p(error**2 / variance / _DEGREES)
        pattern = (variance.log() - local.clamp(1e-6).log()).var(dim=1) / 2
        value = ((variance.log() / 2 + tails).mean(dim=1) + pattern) @ shares
        value += _SHRINKAGE * (own[1:].square().sum() + shared[1:].square().sum())
        value.backward()
        return value

    optimiser.step(loss)
    table = (shared + own).detach().numpy().astype(float)
    # The median case's 90% interval is then made to hold 90%.
    deviations = (np.sqrt(c.terms @ np.exp(c.conditions @ table)[..., None])[..., 0] for c in cases)
    widths = [np.quantile(np.abs(c.error) / one, 0.9) for c, one in zip(cases, deviations)]
    table[0] += 2 * np.log(np.median(widths) / NINETY)
    return np.asarray(table)


def main() -> None:
    drawn = (case for case in chain(map(draw, SEEDS), left_out_cases()) if not is_held_out(case))
    with tempfile.TemporaryDirectory() as folder:
        cases = [found for case in drawn if (found := observe(case, Path(folder)))]
    limits = np.quantile(np.concatenate([case.conditions for case in cases]), (0.01, 0.99), axis=0)
    stored = {
        "range": limits.round(3).tolist(),
        "log_weights": log_weights(cases).round(3).tolist(),
    }
    CALIBRATION.write_text(json.dumps(stored).replace("], ", "],\n") + "\n", encoding="utf-8")
    print(f"Calibrated on {len(cases)} cases.")


if __name__ == "__main__":
    main()
