"""The report of a hyperspectral fusion."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..core.progress import band_list
from .page import Page

if TYPE_CHECKING:
    from ..measurement.response import Response
    from ..methods.cnbtd.decomposition import Decomposition

_MAPS_SHOWN = 12
_MAPS_ACROSS = 4
_GAP = 3  # times the usual spacing of bands; a wider step breaks a curve
_SEEN = 0.05  # of a sharp band's peak response
_NARROWEST_GAP = 4  # bands; fewer, between two sharp bands, follow those closely enough
_POOR_MISFIT = 10  # percent
_MUCH_DISAGREEMENT = 0.05  # of the ground


@dataclass(frozen=True)
class Reproduction:
    """An input's (band, count) pixels, what the result predicts for them, and its band numbers."""

    observed: np.ndarray
    predicted: np.ndarray
    numbers: np.ndarray
    names: Mapping[int, str]

    @property
    def percent(self) -> np.ndarray:
        """Each band's root mean square misfit, as a percentage of its level."""
        error = np.square(self.observed - self.predicted, dtype=float).sum(axis=1)
        level = np.square(self.observed, dtype=float).sum(axis=1)
        return np.asarray(100 * np.sqrt(error / np.maximum(level, 1e-300)))

    @property
    def summary(self) -> str:
        worst = int(self.percent.argmax())
        return (
            f"{np.median(self.percent):.1f}% in the median band, and at most "
            f"{self.percent[worst]:.1f}%, "
            f"in band {band_list([self.numbers[worst] - 1], self.names)}"
        )


@dataclass(frozen=True)
class Findings:
    """What the report of a hyperspectral fusion shows.

    Attributes:
        facts: What was measured of the pair, as label and text.
        disagreeing: The share of the sampled ground that gets no detail.
        positions: The HSI's wavelengths in nm, or else its bands' numbers.
        in_nanometres: Whether `positions` are wavelengths.
        response_is_known: If not, it was estimated, and its weights may lie at any wavelength.
        hsi: The fit to the HSI, in a sample window.
        msi: The same for the sharp image.
        names: The endmembers' names.
        endmembers: Their spectra, as (band, R).
        maps: Their abundances in that window.
    """

    facts: Mapping[str, str]
    disagreeing: float
    positions: np.ndarray
    in_nanometres: bool
    response_is_known: bool
    hsi: Reproduction
    msi: Reproduction
    names: Sequence[str]
    endmembers: np.ndarray
    maps: np.ndarray

    @property
    def axis_label(self) -> str:
        return "Wavelength (nm)" if self.in_nanometres else "Band"

    def curve(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sorts the bands' values by wavelength, with a NaN where bands were dropped."""
        order = np.argsort(self.positions)
        steps = np.diff(self.positions[order], prepend=self.positions.min())
        gaps = np.flatnonzero(steps > _GAP * np.median(steps))
        return np.insert(self.positions[order], gaps, np.nan), np.insert(
            values[order], gaps, np.nan
        )


def uncovered(response: np.ndarray, positions: np.ndarray) -> list[tuple[float, float]]:
    """Finds the ranges of `positions` that no row of the (sharp band, band) `response` sees."""
    order = np.argsort(positions)
    seen = (response > _SEEN * response.max(axis=1, keepdims=True)).any(axis=0)[order]
    edges = np.flatnonzero(np.diff(np.r_[1, seen, 1])).reshape(-1, 2)
    return [
        (float(positions[order[start]]), float(positions[order[stop - 1]]))
        for start, stop in edges
        if stop - start >= _NARROWEST_GAP
    ]


def decomposition_page(decomposition: Decomposition, findings: Findings) -> Page:
    response = decomposition.response
    ranges = uncovered(response.matrix, findings.positions) if findings.response_is_known else []
    page = Page(
        "2D-CNBTD fusion",
        {
            "Verdict": _verdict(findings),
            **findings.facts,
            "Disagreement": f"{findings.disagreeing:.1%} of the sample, which gets no detail",
            "Not covered by the sharp image": _coverage(findings, ranges),
            "Misfit to the HSI": findings.hsi.summary,
            "Misfit to the sharp image": findings.msi.summary,
            "R, L": f"{decomposition.settings.terms}, {decomposition.settings.rank}",
        },
    )
    _add_misfits(page, findings, ranges)
    _add_endmembers(page, findings, refined=decomposition.settings.refine)
    _add_solver(page, decomposition)
    _add_bands(page, response, findings)
    return page


def _coverage(findings: Findings, ranges: Sequence[tuple[float, float]]) -> str:
    inferred = "detail there is inferred from the other bands, not seen"
    if not findings.response_is_known:
        return f"unknown without both layers' wavelengths, a sensor or a response table; {inferred}"
    if not ranges:
        return "none of the HSI's range"
    listed = ", ".join(f"{low:.0f} to {high:.0f}" for low, high in ranges)
    return f"{listed} nm; {inferred}" if findings.in_nanometres else f"bands {listed}; {inferred}"


def _verdict(findings: Findings) -> str:
    doubts = []
    if findings.disagreeing > _MUCH_DISAGREEMENT:
        doubts.append(f"the images disagree on {findings.disagreeing:.0%} of the ground")
    for name, fit in (("HSI", findings.hsi), ("sharp image", findings.msi)):
        if (poor := fit.numbers[fit.percent > _POOR_MISFIT]).size:
            doubts.append(
                f"it misses bands {band_list(poor - 1, fit.names)} "
                f"of the {name} by over {_POOR_MISFIT}%"
            )
    if doubts:
        return f"Use the result with care: {'; '.join(doubts)}."
    return f"The images agree, and the result fits every band of both within {_POOR_MISFIT}%."


def _add_misfits(page: Page, findings: Findings, ranges: Sequence[tuple[float, float]]) -> None:
    page.section(
        "Each band's misfit",
        "What is left when the result is reduced to each input, in a sample window. It includes "
        "that input's own noise. Any shaded wavelengths lie outside the sharp image's bands.",
    )
    with page.figure("Each band's misfit", 3.2, 1, 2) as (hsi, msi):
        hsi.plot(*findings.curve(findings.hsi.percent))
        for low, high in ranges:
            hsi.axvspan(low, high, color="0.92", zorder=0)
        hsi.set(title="Misfit to the HSI (%)", xlabel=findings.axis_label, ylim=(0, None))
        msi.bar(findings.msi.numbers, findings.msi.percent)
        msi.set(title="Misfit to the sharp image (%)", xlabel="Band")
        msi.locator_params(axis="x", integer=True, min_n_ticks=1)


def _add_endmembers(page: Page, findings: Findings, *, refined: bool) -> None:
    meaning = (
        "The spectra that the fused pixels are unmixed into, in the HSI's units."
        if refined
        else "The spectra C of the product, in the HSI's units. They need not be pure materials."
    )
    named = ", ".join(f"{number}: {name}" for number, name in enumerate(findings.names, 1))
    is_numbered = all(name.startswith("endmember_") for name in findings.names)
    page.section("Endmembers", meaning if is_numbered else f"{meaning} They are {named}.")
    with page.figure("Endmembers", 3.8) as (axis,):
        for number, spectrum in enumerate(findings.endmembers.T, 1):
            style = "-" if number <= 10 else "--"  # matplotlib has ten colours
            axis.plot(*findings.curve(spectrum), style, linewidth=1.2, label=str(number))
        axis.set_xlabel(findings.axis_label)
        columns = 1 + len(findings.names) // 14
        axis.legend(ncol=columns, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
    page.section("Abundances", "How much of each spectrum the pixels of the sample window hold.")
    shown = findings.maps[:_MAPS_SHOWN]
    lines = -(-len(shown) // _MAPS_ACROSS)
    with page.figure("Abundances", 2.7 * lines, lines, _MAPS_ACROSS) as axes:
        for axis in axes:
            axis.set_axis_off()
        for number, (axis, image) in enumerate(zip(axes, shown), 1):
            top = float(np.percentile(image, 99.5)) or 1
            axis.imshow(image, cmap="viridis", vmin=0, vmax=top, interpolation="nearest")
            axis.set_title(str(number), fontsize=10)


def _add_solver(page: Page, decomposition: Decomposition) -> None:
    settings, convergence = decomposition.settings, decomposition.convergence
    form = "The image is the regression's" if settings.refine else "It is not refined"
    page.section(
        "The decomposition",
        f"R = {settings.terms}, L = {settings.rank}, lambda = {settings.smoothness:g}, mu = "
        f"{settings.penalty:g}, beta = {settings.proximal:g}. The solver ran "
        f"{convergence.outcome}. {form}.",
    )
    with page.figure("Objective", 2.4) as (axis,):
        axis.plot([convergence.start, *convergence.objective], ".-")
        axis.set(ylabel="Objective", xlabel="Iteration")
        axis.locator_params(axis="x", integer=True)


def _add_bands(page: Page, response: Response, findings: Findings) -> None:
    hsi, msi = findings.hsi, findings.msi
    page.section(
        "Bands", "A sharp band is its gain times the HSI's matching bands, plus its offset."
    )
    columns = msi.numbers, response.gain, response.offset, response.correlation, msi.percent
    rows = zip(*(column.tolist() for column in columns))
    page.table([["Sharp band", "Gain", "Offset", "Correlation with the HSI", "Misfit (%)"], *rows])
    wavelengths = [f"{one:.0f}" if findings.in_nanometres else "" for one in findings.positions]
    lines = zip(hsi.numbers.tolist(), wavelengths, hsi.percent.tolist())
    page.table([["HSI band", "Wavelength (nm)", "Misfit (%)"], *lines])
