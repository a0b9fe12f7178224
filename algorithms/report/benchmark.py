"""The outputs of `benchmark`: its LaTeX table and its report."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from ..core.image import Image
from ..files.bands import Band
from .display import Stretch, colour_bands
from .page import Page
from .scores import MEANINGS, add_pictures, panels

Figures = Mapping[str, Mapping[str, float]]  # by method, then by index

_SPECIAL = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_SPECIAL |= {
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
}
_COLUMNS = 3


def _escaped(text: str) -> str:
    line = " ".join(text.split())
    return re.sub(
        r"[\\~^<>|[*&%$#_{}]", lambda found: _SPECIAL.get(found[0], "\\" + found[0]), line
    )


def _best(means: Figures, index: str) -> float:
    pick = min if MEANINGS[index][0] == "0" else max
    return pick(row[index] for row in means.values())


def _digits(mean: float) -> int:
    """Gives the decimals that show four significant digits, but at most four."""
    return next((4 - power for power in range(4) if abs(mean) < 10**power), 0)


def latex_table(means: Figures, deviations: Figures) -> str:
    """Makes a tabular that needs no package, with the best mean of each index in bold."""
    indices = list(next(iter(means.values())))

    def cell(method: str, index: str) -> str:
        mean, digits = means[method][index], _digits(_best(means, index))
        text = f"{mean:.{digits}f}"
        text = rf"\mathbf{{{text}}}" if mean == _best(means, index) else text
        return rf"${text} \pm {deviations[method][index]:.{digits}f}$"

    head = " & ".join(map(_escaped, ["Method", *indices]))
    rows = [" & ".join([_escaped(one), *(cell(one, index) for index in indices)]) for one in means]
    lines = [rf"\begin{{tabular}}{{l{'r' * len(indices)}}}", r"\hline", rf"{head} \\", r"\hline"]
    return "\n".join([*lines, *(rf"{row} \\" for row in rows), r"\hline", r"\end{tabular}", ""])


def benchmark_page(facts: Mapping[str, str], means: Figures, deviations: Figures) -> Page:
    indices = list(next(iter(means.values())))

    def cell(method: str, index: str) -> str:
        digits = _digits(_best(means, index))
        return f"{means[method][index]:.{digits}f} ± {deviations[method][index]:.{digits}f}"

    page = Page(f"The best method on this test set is {next(iter(means))}", facts)
    page.section("Scores", "The mean over the scenes, and their standard deviation.")
    page.table([["Method", *indices], *([one, *(cell(one, x) for x in indices)] for one in means)])
    page.table([["Index", "Best", "What it means"], *([x, *MEANINGS[x]] for x in indices)])
    return page


def add_scene(page: Page, name: str, truth: Image | None, results: Mapping[str, Image]) -> None:
    """Adds crops of one scene, with error maps if it has a truth."""
    page.section(f"The scene {name}")
    first = next(iter(results.values()))
    bands: Sequence[Band] = [Band()] * first.band_count
    if truth:
        add_pictures(page, truth, results, bands)
        return
    stretch, lines = Stretch.of(first, colour_bands(bands)), -(-len(results) // _COLUMNS)
    with page.figure("Crops", lines * 10.5 / _COLUMNS, lines, _COLUMNS) as axes:
        panels(axes, {method: stretch.rgba(image) for method, image in results.items()})
