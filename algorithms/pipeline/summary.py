"""What a dialog says of a fusion before it runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.grid import Window
from ..core.parameters import tr
from ..files.bands import Role, band_names
from ..files.georeference import spatial_reference
from ..files.reader import Raster
from ..methods.base import Method
from ..methods.choosing import automatic
from ..methods.registry import METHODS
from .chain import Chain, Step
from .running import output_outline

# Core-seconds, from the benchmarks: what each band adds to a million fused pixels, and what it
# takes to compress a million bytes.
_SECONDS_PER_MEGAVALUE = 0.02
_SECONDS_PER_MEGABYTE = 0.012


@dataclass(frozen=True)
class GroupRow:
    bands: str
    resolution: str
    role: str


@dataclass(frozen=True)
class Summary:
    """A fusion's size, its groups of bands, and the work that each method would take.

    Attributes:
        overlap: The share of the fine image that the coarse one covers.
        size: In bytes, before compression.
        response: Where the spectral response comes from, if one is used.
        crs: The output's, as WKT.
        work: Core-seconds on the benchmarks' machine, for `auto` and each method that applies.
        own_work: The same for the methods that were planned.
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

    @property
    def writing(self) -> float:
        """Core-seconds to write the result."""
        return _SECONDS_PER_MEGABYTE * self.size / 1e6


def summarise(chain: Chain) -> Summary:
    inputs = output_outline(chain.outline())
    response = chain.steps[chain.main].plan.response
    bands, pixels = len(inputs.coarse.bands), inputs.area.area
    data_type = inputs.options.data_type
    dtype = inputs.coarse.dtype if data_type == "same" else np.dtype(data_type)
    choices = {"auto": [automatic(*step.plan.inputs.wavelengths)[0] for step in chain.steps]}
    for name, method in METHODS.items():
        takes = [_takes(method, step, chain.guide) for step in chain.steps]
        if any(takes):
            choices[name] = [method if yes else other for yes, other in zip(takes, choices["auto"])]
    return Summary(
        inputs.geometry.ratio,
        bands,
        inputs.pair.overlap.area / Window.whole(inputs.fine.shape).area,
        inputs.area.shape,
        pixels * bands * dtype.itemsize,
        response.origin if response else "",
        inputs.georeference.crs,
        list(_rows(chain)),
        {name: work(methods, pixels, bands) for name, methods in choices.items()},
        work([step.plan.method for step in chain.steps], pixels, bands),
    )


def work(methods: Sequence[Method], pixels: int, bands: int) -> float:
    """Core-seconds on the benchmarks' machine."""
    fusing = sum(method.seconds_per_megapixel for method in methods)
    return pixels / 1e6 * (fusing + _SECONDS_PER_MEGAVALUE * bands)


def _takes(method: Method, step: Step, guide: Raster) -> bool:
    joined, coarse = step.plan.inputs.wavelengths
    return method.takes(joined, coarse) or method.takes(joined[: len(guide.usable)], coarse)


def _rows(chain: Chain) -> Iterator[GroupRow]:
    def row(raster: Raster, places: Sequence[int], ratio: float, role: str) -> GroupRow:
        unnamed = len(raster.bands) == 1 and not raster.bands[0].name
        names = raster.name if unnamed else band_names(raster.bands, places).partition(" ")[2]
        return GroupRow(names, _resolution(chain.guide, ratio), role)

    if not any(group.raster is chain.guide for group in chain.kept):
        yield row(chain.guide, range(len(chain.guide.bands)), 1, tr("Guide"))
    for group in chain.kept:
        role = tr("Guide, and kept") if group.raster is chain.guide else tr("Kept")
        yield row(group.raster, group.places, 1, role)
    for step in chain.steps:
        role = tr("Thermal") if step.group.role is Role.THERMAL else tr("Sharpened")
        role = role if chain.writes(step.group) else tr("Further guide")
        yield row(step.group.raster, step.group.places, step.ratio, role)
    for group, inputs in chain.classes:
        yield row(group.raster, group.places, inputs.geometry.ratio, tr("Classes"))


def _resolution(guide: Raster, ratio: float) -> str:
    """In metres where the CRS has them, and else in the guide's pixels."""
    grid = guide.georeference
    if not (grid.transform and grid.crs and spatial_reference(grid.crs).IsProjected()):
        return f"{ratio:.3g} px"
    side = abs(np.linalg.det(grid.matrix)) ** 0.5 * spatial_reference(grid.crs).GetLinearUnits()
    return f"{ratio * side:.3g} m"
