"""Ranking the methods on the user's own pair, by Wald's protocol."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from itertools import cycle

import numpy as np

from ..core.degradation import Case, at_coarse_scale, simulate
from ..core.delivery import FORMS
from ..core.dependencies import require
from ..core.errors import FusionError
from ..core.grid import Geometry, Window, gain_for_sigma
from ..core.image import Image, scattered_windows
from ..core.pair import Chip, Pair
from ..core.progress import DEFAULT_PROGRESS, Progress
from ..core.sensors import HYPERSPECTRAL_BANDS, TYPICAL_PAN_GAIN
from ..core.settings import FusionOptions, PathLike
from ..core.tiling import on_one_core
from ..files.alignment import lower_label
from ..files.staging import Staging
from ..files.tables import write_table
from ..methods.base import Method
from ..methods.registry import METHODS, listed_methods
from ..pipeline.fitting import fit
from ..pipeline.measuring import measure
from ..pipeline.opening import open_layers
from ..pipeline.raster_pair import RasterPair
from ..pipeline.request import Layers
from ..pipeline.steps import plan_pair
from ..quality.artefacts import Artefacts, artefacts
from ..quality.reference import score

_WINDOWS = 4
_SMALLEST = 10  # pixels a side that a reduced image keeps
_FORMS = {"clean": None, **FORMS}
_NATIVE_SIDE = 384  # fine pixels
_SHOWN_FORM = "cubic"
_PLAIN = "cubic"
_OPTIONS = FusionOptions(align_to="coarse")  # the coarse image is the truth, and is not resampled


@dataclass(frozen=True)
class Ranking:
    """The methods' results. Each mapping is by method, best first.

    Args:
        scores: The indices one scale down, as means over all trials.
        forms: The ERGAS in each form of the reduced coarse image.
        artefacts: Those at native resolution, or None if the pair is too small to tell.
        seconds: The time for a million fine pixels on one core, without fitting and files.
    """

    scores: dict[str, dict[str, float]]
    forms: dict[str, dict[str, float]]
    artefacts: dict[str, Artefacts | None]
    seconds: dict[str, float]

    @property
    def best(self) -> str:
        """The method with the lowest ERGAS."""
        return next(iter(self.scores))

    def rows(self) -> list[list[object]]:
        """Lays out all the figures as one table, with its headings."""
        forms = [f"ERGAS {form}" for form in self.forms[self.best]]
        native = ["invented texture", "crushed share", "seconds a megapixel"]
        rows: list[list[object]] = [["rank", "method", *self.scores[self.best], *forms, *native]]
        for rank, (name, indices) in enumerate(self.scores.items(), 1):
            found = astuple(self.artefacts[name] or Artefacts(math.nan, math.nan))
            rows.append(
                [
                    rank,
                    name,
                    *indices.values(),
                    *self.forms[name].values(),
                    *found,
                    self.seconds[name],
                ]
            )
        return rows


def compare(
    coarse: Layers,
    fine: Layers,
    *,
    methods: str | Sequence[str] | None = None,
    table: PathLike | None = None,
    report: PathLike | None = None,
    nodata: float | None = None,
    progress: Progress = DEFAULT_PROGRESS,
) -> Ranking:
    """Ranks every method that applies to a pair.

    The pair is reduced, so that the coarse image is the truth, in a clean form and in three that
    vendors deliver. Each method also runs on a crop at native resolution, for its artefacts.

    The protocol is that of L. Wald, T. Ranchin and M. Mangolini, "Fusion of satellite images of
    different spatial resolutions: assessing the quality of resulting images", Photogrammetric
    Engineering and Remote Sensing 63(6), 1997.

    Args:
        coarse: The MS or HSI: one layer, or a list whose bands are stacked.
        fine: The PAN or MSI.
        methods: The slow published methods to run too, by name, or `all`.
        table: A CSV file to write, with every figure for every method.
        report: An HTML file to write.
        nodata: Marks missing pixels in both layers, besides their own tags.
        progress: The callbacks for progress, log lines, warnings and cancelling.

    Example:
        >>> ranking = compare("ms.tif", "pan.tif", table="ranking.csv")
        >>> ranking.scores[ranking.best]["ERGAS"] < 0.7 * ranking.scores["cubic"]["ERGAS"]
        True
    """
    if report:
        require("matplotlib")
    progress, warnings = progress.recording()
    further = listed_methods(methods, ["all", *METHODS])
    inputs = _open(coarse, fine, nodata, progress)
    with Staging(inputs.files, progress) as staging:
        table_path = staging.optional(table, "table")
        report_path = staging.optional(report, "report")
        inputs, sample, _, facts = measure(inputs, _OPTIONS, progress)
        windows, ratio = _reduced_windows(inputs, progress)
        chosen = {_PLAIN: None, **_methods(inputs, further, progress)}
        progress.log(
            f"Comparing {', '.join(chosen)} on {len(windows)} window(s), reduced {ratio:.3g} "
            f"times, in these forms: {', '.join(_FORMS)}."
        )
        # The forms take turns on the windows, so a large scene costs no more than one form would.
        cases = {
            form: simulate(fine_image, truth, Geometry((ratio, ratio)), delivery)
            for (form, delivery), (fine_image, truth) in zip(_FORMS.items(), cycle(windows))
        }
        native = _native_chip(inputs.sources, sample.inliers)
        outcomes = {}
        for number, (name, method) in enumerate(chosen.items()):
            progress.advance(number / len(chosen))
            outcomes[name] = _Performance.of(method, inputs, cases, native, progress.muted())
        ranked = dict(sorted(outcomes.items(), key=lambda item: item[1].means["ERGAS"]))
        ranking = Ranking(
            {name: outcome.means for name, outcome in ranked.items()},
            {name: outcome.ergas for name, outcome in ranked.items()},
            {name: artefacts(outcome.native.filled(), native) for name, outcome in ranked.items()},
            {name: outcome.seconds for name, outcome in ranked.items()},
        )
        _tell(ranking, progress)
        if table_path:
            write_table(table_path, ranking.rows())
        if report_path:
            from ..report.comparison import Pictures, comparison_page

            about = {
                "Coarse": inputs.coarse.name,
                "Fine": inputs.fine.name,
                **facts,
                "Reduced by": f"{ratio:.3g}",
                "Windows": str(len(windows)),
            }
            pictures = Pictures(
                inputs.holding(native).coarse.bands,
                cases[_SHOWN_FORM].truth,
                {name: outcome.shown for name, outcome in ranked.items()},
                native.fine,
                {name: outcome.native for name, outcome in ranked.items()},
            )
            page = comparison_page(about, ranking.rows(), pictures)
            page.warnings(warnings)
            page.save(report_path)
    return ranking


def _open(coarse: Layers, fine: Layers, nodata: float | None, progress: Progress) -> RasterPair:
    # One product given as both means its PAN and its other bands.
    sharp = open_layers(fine, "pan" if fine == coarse else "fine", progress, nodata)
    spectral = open_layers(coarse, "coarse", progress, nodata)
    inputs = RasterPair.align(sharp, spectral, _OPTIONS, progress)
    if 1 < len(sharp.usable) >= len(spectral.usable):
        raise spectral.refusal(
            f"has no more bands than {lower_label(sharp)}, so there is nothing to fuse; give the "
            "image with more bands as `coarse`"
        )
    return inputs


@dataclass(frozen=True)
class _Performance:
    """One method's indices in each form, and its pictures one scale down and at native scale."""

    scores: dict[str, dict[str, float]]
    shown: Image
    native: Image
    seconds: float

    @classmethod
    def of(
        cls,
        method: Method | None,
        inputs: RasterPair,
        cases: Mapping[str, Case],
        native: Chip,
        progress: Progress,
    ) -> _Performance:
        images = {
            form: _fused(method, inputs, case.chip, progress)[0] for form, case in cases.items()
        }
        scores = {
            form: found.overall
            for form, case in cases.items()
            if (found := score(case.truth, images[form], case.chip.geometry.ratio, progress))
        }
        image, seconds = _fused(method, inputs, native, progress)
        return cls(scores, images[_SHOWN_FORM], image, 1e6 * seconds / native.whole.area)

    @property
    def means(self) -> dict[str, float]:
        trials = list(self.scores.values())
        return {key: float(np.mean([trial[key] for trial in trials])) for key in trials[0]}

    @property
    def ergas(self) -> dict[str, float]:
        return {form: self.scores.get(form, {}).get("ERGAS", math.nan) for form in _FORMS}


def _fused(
    method: Method | None, inputs: RasterPair, chip: Chip, progress: Progress
) -> tuple[Image, float]:
    """Fuses a chip, or only enlarges it, and times that without the fitting."""
    result = method and fit(plan_pair(inputs.holding(chip), method, _OPTIONS), progress)

    def run() -> tuple[Image, float]:
        began = time.thread_time()
        if result:
            image = result.read(chip.whole, progress)
        else:
            image = Image(chip.resampler.cubic(chip.coarse.filled()), chip.valid(chip.whole))
        return image, time.thread_time() - began

    return on_one_core(run)


def _tell(ranking: Ranking, progress: Progress) -> None:
    scores = (f"{name} {indices['ERGAS']:.3f}" for name, indices in ranking.scores.items())
    progress.log(f"ERGAS: {', '.join(scores)}")
    found = ranking.artefacts[ranking.best]
    if found and found.are_visible:
        progress.warn(
            f"{ranking.best} scores best one scale down, but at native resolution it has an "
            f"invented texture of {found.invented_texture:.2f} and crushes "
            f"{found.crushed_share:.1%} of the pixels; look at its crop in the report."
        )


def _methods(inputs: RasterPair, further: Sequence[str], progress: Progress) -> dict[str, Method]:
    """Picks the methods that apply. A PAN and a few bands leave no spectra to relate."""
    fine, coarse = inputs.wavelengths
    has_spectra = len(fine) > 1 or len(coarse) >= HYPERSPECTRAL_BANDS
    apply = {
        name: method
        for name, method in METHODS.items()
        if method.takes(fine, coarse) and (has_spectra or not method.spectral or name in further)
    }
    if unfit := [name for name in further if name not in ("all", *apply)]:
        raise FusionError(
            f"{unfit[0]} does not take these bands; take it out of `methods`.", "methods"
        )
    left = [name for name, one in apply.items() if one.slow and not {name, "all"} & set(further)]
    if left:
        progress.log(f"Left out for speed, unless named in `methods`: {', '.join(left)}.")
    return {name: method for name, method in apply.items() if name not in left}


def _native_chip(pair: Pair, chips: Sequence[Chip]) -> Chip:
    """Cuts a crop of the pair as it is, around the most varied chip of its sample."""
    side = max(math.ceil(_NATIVE_SIDE / pair.geometry.ratio), 2 * _SMALLEST)
    if pair.coarse.band_count >= HYPERSPECTRAL_BANDS:
        side = max(side // 2, 2 * _SMALLEST)
    sample = max(chips, key=lambda chip: chip.trusted.sum() * chip.fine.pixels().std())
    overlap, span = pair.overlap, math.ceil(side * pair.geometry.ratio)
    rows, cols = np.nonzero(sample.valid(sample.whole))
    centre = sample.corner[0] + int(np.median(rows)), sample.corner[1] + int(np.median(cols))
    top = max(min(centre[0] - span // 2, overlap.bottom - span), overlap.row)
    left = max(min(centre[1] - span // 2, overlap.right - span), overlap.col)
    return pair.chip(Window(top, left, span, span).intersect(overlap))[0]


def _reduced_windows(
    inputs: RasterPair, progress: Progress
) -> tuple[list[tuple[Image, Image]], float]:
    """Brings pieces of both images to the coarse grid, and picks a ratio to reduce them by."""
    pair = inputs.sources
    side = min(
        128 if pair.coarse.band_count >= HYPERSPECTRAL_BANDS else 256,
        max(32, int(2048 / pair.geometry.ratio)),
    )
    windows = scattered_windows(pair.coarse_overlap, side)
    # A PAN gets the literature's blur. An MSI gets the HSI's own, since the two are then equals.
    gain = TYPICAL_PAN_GAIN if pair.fine.band_count == 1 else gain_for_sigma(pair.geometry.sigma)
    found: list[tuple[Image, Image]] = []
    ratio = max(
        2.0, min(pair.geometry.ratio, min(0.75 * side, *pair.coarse_overlap.shape) // _SMALLEST)
    )
    for window in windows:
        progress.check()
        if min(window.shape) < 8 * ratio or pair.coarse.read(window).valid.mean() < 0.1:
            continue
        chip, _ = pair.chip(pair.geometry.fine_window(window, pair.fine.shape))
        # Whole reduced pixels only, so that the result covers all of the truth.
        used = Window(0, 0, *(int(int(size / ratio) * ratio) for size in chip.coarse.shape))
        fine, truth = (image.read(used) for image in at_coarse_scale(chip, gain))
        case = simulate(fine, truth, Geometry((ratio, ratio)))
        if case.truth.valid.mean() > 0.05 and min(case.chip.coarse.shape) >= 8:
            found.append((fine, truth))
        if len(found) == _WINDOWS:
            break
    if not found:
        raise inputs.coarse.refusal(
            "has too little valid ground to reduce again; use a pair that shares at least 20 x "
            "20 coarse pixels"
        )
    return found, ratio
