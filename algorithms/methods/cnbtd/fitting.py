"""2D-CNBTD, fitted to a scene."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...core.errors import FusionError
from ...core.image import Image, per_band, pixels_of
from ...core.progress import Progress, band_list
from ...estimation.sampling import gathered
from ...estimation.subspace import Subspace
from ...measurement.response import Response
from ..base import Scene, once_a_scene
from ..estimator import for_a_cube
from ..estimator.estimator import Estimator
from . import endmembers
from .decomposition import Decomposition, InitialEstimate
from .forms import Factors
from .initialisation import needed_rank
from .layout import PatchGrid
from .settings import MAX_COLUMNS, MAX_RANK, CnbtdSettings

_LEARNING_PATCHES = 4
_LEAST_LIKENESS = 0.15  # the correlation of neighbours; ground has over 0.5, and noise none
_SEARCHED_PIXELS = 20_000  # coarse pixels among which the pure ones are looked for


def fit(
    scene: Scene, settings: CnbtdSettings, progress: Progress, library: np.ndarray | None = None
) -> Factors:
    """Finds the spectra, with which any patch of the scene can then be solved.

    Args:
        scene: The measured pair.
        settings: R and L may be 0.
        progress: Receives what was chosen and found.
        library: The user's own spectra, with a row for each of the layer's bands.
    """
    _require_ground(scene)
    regression = for_a_cube(scene, settings.seed, progress)
    pixels, response = _spectra(scene, settings.seed, progress)
    if (unused := scene.guide_numbers[~response.related]).size:
        listed = band_list(unused - 1, scene.guide_names)
        progress.warn(f"MSI bands {listed} follow no part of the HSI, and are not used.")
    if library is None:
        tolerance = (
            endmembers.MATERIAL_TOLERANCE if settings.refine else endmembers.PRODUCT_TOLERANCE
        )
        noise = scene.sensor.noise
        terms = settings.terms or endmembers.count_spectra(pixels, noise, tolerance)
        terms = min(terms, MAX_COLUMNS // max(settings.rank, 1))
        pure = endmembers.purest(endmembers.vertices(pixels, terms), pixels)
    else:
        pure = endmembers.in_units_of(pixels, library[scene.numbers - 1])
    learner = _Learner(
        scene, regression, response, settings, pixels, pure, library is not None, progress
    )
    return learner.factors()


@dataclass(frozen=True)
class _Learner:
    """A fit under way, from denoised HSI `pixels` and `pure` endmembers, `given` or found."""

    scene: Scene
    regression: Estimator
    response: Response
    settings: CnbtdSettings
    pixels: np.ndarray
    pure: np.ndarray
    given: bool
    progress: Progress

    @property
    def subspace(self) -> Subspace:
        return self.scene.sensor.subspace

    def factors(self) -> Factors:
        pair, regression = self.scene.pair, self.regression
        start_of = partial(InitialEstimate.of, regression)
        is_whole = PatchGrid.over(pair.overlap).counts == (1, 1)
        if is_whole:
            starts = [start_of(pair.chip(pair.overlap)[0])]
        else:
            chips = sorted(
                self.scene.sample.inliers, key=lambda chip: -round(chip.trusted.mean(), 1)
            )
            starts = [start_of(chip).middle(MAX_RANK) for chip in chips[:_LEARNING_PATCHES]]
        # Fine pixels range wider than coarse ones, and the product must hold them too.
        fine = np.hstack([one.components.reshape(len(one.components), -1) for one in starts])
        fine = self._spectra_of(fine[:, :: fine.shape[1] // self.pixels.shape[1] // 3 + 1])
        decomposition, maps = self._decomposed(starts, np.hstack([self.pixels, fine]))
        return Factors(decomposition, regression, self.pure, maps[0] if is_whole else None)

    def _spectra_of(self, components: np.ndarray) -> np.ndarray:
        return np.maximum(self.subspace.decode(components[..., None])[..., 0], 0)

    def _decomposed(
        self, starts: Sequence[InitialEstimate], enclosed: np.ndarray
    ) -> tuple[Decomposition, list[np.ndarray]]:
        """Runs the solver, from spectra that are widened to hold the `enclosed` pixels."""
        terms = self.pure.shape[1]
        rank = self.settings.rank or min(self._rank(starts), MAX_COLUMNS // terms)
        origin = "given" if self.settings.terms or self.given else "chosen from the data"
        self.progress.log(
            f"R = {terms} ({origin}), "
            f"L = {rank} ({'given' if self.settings.rank else 'chosen from the data'})."
        )
        peak = max(float(self.pixels.max()), 1e-30)
        spectra = self.pure
        if not self.given:
            spectra = peak * endmembers.widened(spectra / peak, enclosed / peak)
        settings = replace(self.settings, terms=terms, rank=rank)
        first = Decomposition(
            settings, self.subspace, self.response, peak, spectra, self.scene.positions
        )
        decomposition, maps = first.learnt(starts, self.progress, hold_spectra=self.given)
        objective = decomposition.convergence.objective
        self.progress.log(
            f"The objective fell from {decomposition.convergence.start:.5g} to {objective[-1]:.5g} "
            f"in {decomposition.convergence.outcome}."
        )
        return decomposition, maps

    def _rank(self, starts: Sequence[InitialEstimate]) -> int:
        """Chooses L: the rank that the most detailed piece needs, scaled to a patch's side."""
        noise = per_band(self.scene.sensor.guide_noise)
        related = self.response.related
        if not related.any():
            return 1
        share = max(
            needed_rank((start.chip.fine.data / noise)[related]) / min(start.chip.fine.shape)
            for start in starts
        )
        return max(round(share * PatchGrid.over(self.scene.pair.overlap).side), 1)


def _require_ground(scene: Scene) -> None:
    fine, coarse = zip(*((chip.fine, chip.coarse) for chip in scene.sample.chips))
    if not _shows_ground(fine) and _shows_ground(coarse):
        raise FusionError(
            "No band of the sharp layer shows any ground, as each is flat or pure noise; choose "
            "another image as `msi`.",
            "msi",
        )


def _shows_ground(images: Sequence[Image]) -> bool:
    """Tells whether neighbouring pixels are alike in any band that varies."""
    variance = pixels_of(images).var(axis=1, dtype=float)
    steps = [Image(np.diff(one.data), one.valid[:, 1:] & one.valid[:, :-1]) for one in images]
    squares = np.square(pixels_of(steps), dtype=float)
    unlikeness = squares.sum(axis=1) / max(2 * squares.shape[1], 1)
    return bool((unlikeness < (1 - _LEAST_LIKENESS) * variance).any())


@once_a_scene
def _spectra(scene: Scene, _seed: int, _progress: Progress) -> tuple[np.ndarray, Response]:
    """Gives denoised, non-negative HSI pixels (band, count), and the sharp image's response.

    Both come from the inliers.
    """
    sensor = scene.sensor
    chips = [sensor.reconciled(chip, to_learn=True) for chip in scene.sample.inliers]
    masks = [chip.trusted for chip in chips]
    stride = sum(map(np.sum, masks)) // _SEARCHED_PIXELS + 1
    hsi, msi = (gathered(images, masks)[:, ::stride] for images in zip(*(c.level() for c in chips)))
    response = Response.fit(hsi, msi, scene.response)
    denoised = sensor.subspace.decode(sensor.subspace.encode(hsi[..., None]))[..., 0]
    return np.maximum(denoised, 0), response
