"""2D-CNBTD, fitted to a scene."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...core.errors import FusionError
from ...core.grid import Window
from ...core.image import Image, mix_bands, per_band, pixels_of
from ...core.pair import Chip
from ...core.progress import Progress
from ..base import Scene
from ..regression.estimate import Estimate
from ..regression.fitting import Regression
from ..regression.groundwork import Groundwork
from ..regression.preparation import Preparation
from ..regression.sampling import each
from . import endmembers
from .decomposition import Decomposition, Start
from .initialisation import needed_rank
from .layout import Layout
from .materials import Materials
from .product import PatchMaps
from .settings import MAX_COLUMNS, MAX_RANK, CnbtdSettings

_LEARNING_PATCHES = 4
_LEAST_LIKENESS = 0.15  # the correlation of neighbours; ground has over 0.5, and noise none
_SEARCHED_PIXELS = 20_000  # coarse pixels among which the pure ones are looked for


@dataclass(frozen=True)
class Refined:
    """The regression, differing by the decomposition's materials where that pays.

    `endmembers` are the scene's purest spectra, or the user's, as (band, R) in the HSI's units.
    """

    decomposition: Decomposition
    regression: Regression
    endmembers: np.ndarray
    materials: Materials | None
    seconds_per_megapixel: float = 0  # a preview's window tells it

    @property
    def reach(self) -> float:
        return self.regression.reach

    @property
    def bytes_per_pixel(self) -> float:
        return self.regression.bytes_per_pixel

    def __call__(self, chip: Chip, window: Window, progress: Progress) -> np.ndarray:
        return self.regression(chip, window, progress)

    def abundances(self, fused: np.ndarray, _window: Window, _progress: Progress) -> np.ndarray:
        """Of the `fused` bands."""
        return endmembers.abundances(self.endmembers, fused)

    def shares(self, fused: np.ndarray, _window: Window, _progress: Progress) -> np.ndarray:
        """Abundances that sum to 1."""
        return endmembers.shares(self.endmembers, fused)

    @property
    def what_materials_add(self) -> str:
        """The end of a sentence, for the log and the report."""
        if self.materials is None:
            return "add nothing on held-out coarse pixels, so the image is the regression's alone"
        share = self.materials.explained
        return f"explain {share:.0%} of the detail that the regression missed on held-out pixels"


@dataclass(frozen=True)
class Plain:
    """The product of the factors. `maps` gives the abundances on any window of the fine image."""

    decomposition: Decomposition
    regression: Regression
    maps: PatchMaps
    reach: float = 0
    what_materials_add: str = ""

    @property
    def endmembers(self) -> np.ndarray:
        return self.decomposition.spectra

    @property
    def seconds_per_megapixel(self) -> float:
        return self.maps.seconds_per_megapixel

    @property
    def bytes_per_pixel(self) -> float:
        return self.regression.bytes_per_pixel

    def __call__(self, chip: Chip, window: Window, progress: Progress) -> np.ndarray:
        placed = Window(window.row + chip.corner[0], window.col + chip.corner[1], *window.shape)
        return mix_bands(self.endmembers, self.maps(placed, progress))

    def abundances(self, _fused: np.ndarray, window: Window, progress: Progress) -> np.ndarray:
        """On a `window` of the fine image."""
        return self.maps(window, progress)

    def shares(self, _fused: np.ndarray, window: Window, progress: Progress) -> np.ndarray:
        """Abundances that sum to 1."""
        return endmembers.as_shares(self.maps(window, progress))


def fit(
    scene: Scene, settings: CnbtdSettings, progress: Progress, library: np.ndarray | None = None
) -> Refined | Plain:
    """Finds the spectra, and whatever else the chosen form of the method needs.

    Args:
        scene: The measured pair.
        settings: R and L may be 0.
        progress: Receives what was chosen and found.
        library: The user's own spectra, with a row for each of the layer's bands.
    """
    scene.kept.then("check")(lambda _: _require_ground(scene), progress)
    groundwork = Groundwork.fit(scene, settings.seed, progress)
    preparation = groundwork.preparation
    pixels = scene.kept.then("pixels")(partial(_denoised_pixels, scene, preparation), progress)
    if library is None:
        tolerance = (
            endmembers.MATERIAL_TOLERANCE if settings.refine else endmembers.PRODUCT_TOLERANCE
        )
        noise = preparation.subspace.noise
        terms = settings.terms or endmembers.count_spectra(pixels, noise, tolerance)
        terms = min(terms, MAX_COLUMNS // max(settings.rank, 1))
        pure = endmembers.purest(endmembers.vertices(pixels, terms), pixels)
    else:
        pure = endmembers.in_units_of(pixels, library[scene.numbers - 1])
    learner = _Learner(groundwork, settings, pixels, pure, library is not None, progress)
    return learner.refined() if settings.refine else learner.plain()


@dataclass(frozen=True)
class _Learner:
    """`pixels` are the HSI's, denoised. `pure` are the endmembers, and `given` if the user's."""

    groundwork: Groundwork
    settings: CnbtdSettings
    pixels: np.ndarray
    pure: np.ndarray
    given: bool
    progress: Progress

    @property
    def scene(self) -> Scene:
        return self.groundwork.scene

    @property
    def preparation(self) -> Preparation:
        return self.groundwork.preparation

    def refined(self) -> Refined:
        learnt: list[tuple[Decomposition, Materials | None]] = []

        def by_material(estimates: Sequence[Estimate]) -> Materials | None:
            # Only the spectra are wanted, and they start near their end: one patch is enough.
            best = max(estimates, key=lambda estimate: int(estimate.chip.trusted.sum()))
            start = Start(best.chip, best.corrected(best.misfit, best.chip.whole))
            decomposition, _ = self._decomposed([start.middle(MAX_RANK)], self.pixels)
            materials = Materials.fit(decomposition.spectra, self.preparation.subspace, estimates)
            learnt.append((decomposition, materials))
            return materials

        regression = Regression.fit(self.groundwork, self.progress, [by_material])
        ((decomposition, materials),) = learnt
        refined = Refined(decomposition, regression, self.pure, materials)
        self.progress.log(f"The materials {refined.what_materials_add}.")
        return refined

    def plain(self) -> Plain:
        pair, kept = self.scene.pair, self.scene.kept.then("regression", self.settings.seed)
        regression = kept(partial(Regression.fit, self.groundwork), self.progress)
        start_of = partial(_start, regression)
        is_whole = Layout.over(pair.overlap).counts == (1, 1)
        if is_whole:
            starts = [start_of(pair.chip(pair.overlap)[0])]
        else:
            chips = sorted(self.scene.ground, key=lambda chip: -round(chip.trusted.mean(), 1))
            starts = [start_of(chip).middle(MAX_RANK) for chip in chips[:_LEARNING_PATCHES]]
        # Fine pixels range wider than coarse ones, and the product must hold them too.
        fine = np.hstack([one.components.reshape(len(one.components), -1) for one in starts])
        fine = self._spectra_of(fine[:, :: fine.shape[1] // self.pixels.shape[1] // 3 + 1])
        decomposition, maps = self._decomposed(starts, np.hstack([self.pixels, fine]))

        def solved(chip: Chip, progress: Progress) -> np.ndarray:
            if is_whole and chip.fine.shape == maps[0].shape[1:]:
                return maps[0]
            return decomposition.abundances(start_of(chip), progress)

        return Plain(decomposition, regression, PatchMaps(pair, len(maps[0]), solved))

    def _spectra_of(self, components: np.ndarray) -> np.ndarray:
        return np.maximum(self.preparation.subspace.decode(components[..., None])[..., 0], 0)

    def _decomposed(
        self, starts: Sequence[Start], enclosed: np.ndarray
    ) -> tuple[Decomposition, list[np.ndarray]]:
        """The spectra start out wide enough for the `enclosed` pixels."""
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
        first = Decomposition(settings, self.preparation, peak, spectra, self.scene.positions)
        decomposition, maps = first.learnt(starts, self.progress, hold_spectra=self.given)
        objective = decomposition.convergence.objective
        self.progress.log(
            f"The objective fell from {decomposition.convergence.start:.5g} to {objective[-1]:.5g} "
            f"in {decomposition.convergence.outcome}."
        )
        return decomposition, maps

    def _rank(self, starts: Sequence[Start]) -> int:
        """The share of its side that the sample's most detailed piece needs, of a patch's side."""
        noise = per_band(self.preparation.denoiser.noise)
        related = self.preparation.agreement.response.related
        if not related.any():
            return 1
        share = max(
            needed_rank((start.chip.fine.data / noise)[related]) / min(start.chip.fine.shape)
            for start in starts
        )
        return max(round(share * Layout.over(self.scene.pair.overlap).side), 1)


def _require_ground(scene: Scene) -> None:
    fine, coarse = zip(*((chip.fine, chip.coarse) for chip in scene.samples))
    if not _shows_ground(fine) and _shows_ground(coarse):
        raise FusionError(
            "No band of the sharp layer shows any ground, as each is flat or pure noise; choose "
            "another image as `msi`.",
            "msi",
        )


def _shows_ground(images: Sequence[Image]) -> bool:
    """Whether neighbouring pixels are alike in any band that varies."""
    variance = pixels_of(images).var(axis=1, dtype=float)
    steps = [Image(np.diff(one.data), one.valid[:, 1:] & one.valid[:, :-1]) for one in images]
    squares = np.square(pixels_of(steps), dtype=float)
    unlikeness = squares.sum(axis=1) / max(2 * squares.shape[1], 1)
    return bool((unlikeness < (1 - _LEAST_LIKENESS) * variance).any())


def _start(regression: Regression, chip: Chip) -> Start:
    estimate = regression.estimate(chip)
    correction, noise = regression.kriged(estimate)
    denoised = replace(
        chip,
        fine=estimate.chip.fine,
        coarse=replace(estimate.chip.coarse, data=estimate.chip.coarse.data - noise),
    )
    return Start(denoised, estimate.corrected(correction, chip.whole))


def _denoised_pixels(scene: Scene, preparation: Preparation, progress: Progress) -> np.ndarray:
    """(band, count), of the HSI's agreeing ground, and never negative."""
    chips = each(preparation.destriping, scene.ground, progress)
    pixels = pixels_of([preparation.agreement.agreeing(chip).coarse for chip in chips])
    if not pixels.size:
        pixels = pixels_of([chip.coarse for chip in chips])
    pixels = pixels[:, :: pixels.shape[1] // _SEARCHED_PIXELS + 1, None]
    subspace = preparation.subspace
    return np.maximum(subspace.decode(subspace.encode(pixels))[..., 0], 0).astype(float)
