"""What a dialog says of a fusion before it runs."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ..core.grid import Window
from ..core.parameters import tr
from ..files.bands import Role
from ..files.reader import Raster
from ..methods.base import Method
from ..methods.choosing import automatic
from ..methods.registry import METHODS
from .grouping import Group, naming
from .output import as_written
from .plan import Plan, Step

# Core-seconds, from the benchmarks: what each band adds to a million fused pixels, and what it
# takes to compress a million bytes.
_SECONDS_PER_MEGAVALUE = 0.02
_SECONDS_PER_MEGABYTE = 0.012


@dataclass(frozen=True)
class GroupRow:
    """A row in the dialog's table of bands. `role` and the keys of `names` are as `roles` takes."""

    bands: str
    resolution: str
    role: str
    use: str
    names: Mapping[int, str]


@dataclass(frozen=True)
class Summary:
    """A fusion's size, its groups of bands, and the work that each method would take.

    Attributes:
        overlap: The share of the fine image that the coarse one covers.
        size: The output's bytes, before compression.
        response: Where the spectral response comes from, if one is used.
        crs: The output's, as WKT.
        work: Core-seconds on the benchmarks' machine, for `auto` and each method that applies.
        own_work: The same for the methods that were planned.
        settings: The names of the parameters that those take.
    """

    ratio: float
    bands: int
    overlap: float
    shape: tuple[int, int]
    size: int
    response: str
    crs: str
    groups: Sequence[GroupRow]
    work: dict[str, float]
    own_work: float
    settings: Collection[str]

    @property
    def writing(self) -> float:
        """Core-seconds to write the result."""
        return _SECONDS_PER_MEGABYTE * self.size / 1e6


def summarise(plan: Plan) -> Summary:
    outline, main = as_written(plan.outline(), plan.request.options), plan.steps[plan.main]
    pair, response = main.pair, main.response
    bands, pixels = len(outline.bands), outline.area.area
    choices = {"auto": [automatic(*step.pair.wavelengths)[0] for step in plan.steps]}
    for name, method in METHODS.items():
        takes = [_takes(method, step, plan.guide) for step in plan.steps]
        if any(takes):
            choices[name] = [method if yes else other for yes, other in zip(takes, choices["auto"])]
    return Summary(
        pair.geometry.ratio,
        bands,
        pair.sources.overlap.area / Window.whole(pair.fine.shape).area,
        outline.area.shape,
        pixels * bands * outline.dtype.itemsize,
        response.origin if response else "",
        outline.georeference.crs,
        group_rows(plan.found, plan),
        {name: work(methods, pixels, bands) for name, methods in choices.items()},
        work([step.method for step in plan.steps], pixels, bands),
        {one.name for step in plan.steps for one in step.method.settings.parameters()},
    )


def work(methods: Sequence[Method], pixels: int, bands: int) -> float:
    """Predicts the core-seconds that the methods take on the benchmarks' machine."""
    fusing = sum(method.seconds_per_megapixel for method in methods)
    return pixels / 1e6 * (fusing + _SECONDS_PER_MEGAVALUE * bands)


def _takes(method: Method, step: Step, guide: Raster) -> bool:
    joined, coarse = step.pair.wavelengths
    return method.takes(joined, coarse) or method.takes(joined[: len(guide.usable)], coarse)


def group_rows(groups: Sequence[Group], plan: Plan | None = None) -> list[GroupRow]:
    """Makes a row for each group. Without a `plan`, as after a refusal, none has a use."""
    rows = []
    for group in sorted(groups, key=lambda group: not group.is_image):
        bands = group.raster.bands
        unnamed = len(bands) == 1 and not bands[0].name
        rows.append(
            GroupRow(
                group.raster.name if unnamed else naming(group).partition(" ")[2],
                # A third digit would show the projection's scale, and not the sensor's.
                f"{float(f'{group.metres:.2g}'):g} m" if group.metres else f"{group.size:.3g} px",
                (group.role or Role.SPECTRAL).value,
                _use(group, plan) if plan else "",
                {place + 1: band.name for place, band in zip(group.places, bands)},
            )
        )
    return rows


def _use(group: Group, plan: Plan) -> str:
    is_written = plan.writes(group)
    if group.raster is plan.guide:
        return tr("Guide, kept") if is_written else tr("Guide")
    for number, step in enumerate(plan.steps):
        if step.group.places == group.places and is_written:
            return tr("Sharpened")
        if step.group.places == group.places and any(number in one.guides for one in plan.steps):
            return tr("Guide")
    return tr("Kept") if is_written else tr("Left out")
