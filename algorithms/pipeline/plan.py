"""A fusion that has passed every quick check: which bands are sharpened by which, and how."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.grid import Window
from ..core.parameters import Settings
from ..core.settings import FusionOptions, PathLike
from ..files.bands import Band
from ..files.georeference import Georeference
from ..files.masking import Mask
from ..files.reader import Raster
from ..files.spectral import KnownResponse
from ..methods.base import Method
from .grouping import Group, naming
from .raster_pair import RasterPair
from .request import Request


@dataclass(frozen=True)
class Step:
    """How one group of bands is to be sharpened.

    Attributes:
        group: The bands.
        pair: The group under its guide, as their georeferencing places them.
        guides: The earlier steps whose results join that guide. `pair` lists their bands too.
        method: What sharpens it.
        settings: The method's.
        options: The request's, as they apply to this step.
        response: The guide's spectral response, where it is known.
        ratio: The group's true pixel size over the guide's.
        reason: Why `auto` took the method, as the end of a sentence.
        must_match: Whether the step is refused if its two images show different ground.
    """

    group: Group
    pair: RasterPair
    guides: Sequence[int]
    method: Method
    settings: Settings
    options: FusionOptions
    response: KnownResponse | None = None
    ratio: float = 1.0
    reason: str = ""
    must_match: bool = True

    @property
    def label(self) -> str:
        return naming(self.group)

    @property
    def is_ours(self) -> bool:
        """Whether its result is made to agree with the coarse image, and has error bars."""
        return not self.method.untouched(self.settings)


@dataclass(frozen=True)
class Outline:
    """A raster without its pixels. `area` is the part of the guide that it covers."""

    area: Window
    georeference: Georeference
    bands: Sequence[Band]
    dtype: np.dtype
    nodata: float | None
    may_have_gaps: bool


@dataclass(frozen=True)
class Plan:
    """A whole fusion, before anything is measured.

    Attributes:
        request: What it was made from.
        guide: The sharpest bands, whose grid the result has.
        steps: One for each group to sharpen, from the finest to the coarsest.
        written: The places of the output's bands, in order.
        passed: The groups that pass through, already on the guide's grid.
        classes: The groups that are enlarged by nearest neighbour, with where they lie.
        files: What no output may replace.
        given: All the layers, through whose bands the places count.
        mask: The polygons that the output is cut to.
        found: Every group of the layers, with those that are left out.
        endmember_names: The names in the request's table of spectra.
    """

    request: Request
    guide: Raster
    steps: Sequence[Step]
    written: Sequence[int]
    passed: Sequence[Group] = ()
    classes: Sequence[tuple[Group, RasterPair]] = ()
    files: Sequence[PathLike | None] = ()
    given: Sequence[Raster] = ()
    mask: Mask | None = None
    found: Sequence[Group] = ()
    endmember_names: Sequence[str] = ()

    @property
    def sharpened(self) -> list[int]:
        """The output's bands, counted from 0, that do not merely pass through."""
        places = {place for step in self.steps for place in step.group.places}
        return [index for index, place in enumerate(self.written) if place in places]

    @property
    def main(self) -> int:
        """The number of the step that gives the most bands of the output."""
        counts = [len(set(step.group.places) & set(self.written)) for step in self.steps]
        return counts.index(max(counts))

    @property
    def lead(self) -> int:
        """The number of the step that lines the input up with the guide: the input's first."""
        return next((n for n, step in enumerate(self.steps) if self.follows(step.group)), 0)

    @property
    def groups(self) -> list[Group]:
        """Those of `steps`, `passed` and `classes`, in that order."""
        return [*(s.group for s in self.steps), *self.passed, *(g for g, _ in self.classes)]

    @property
    def published(self) -> list[Step]:
        """The written steps that run as published, and so have no error bars."""
        return [step for step in self.steps if self.writes(step.group) and not step.is_ours]

    @property
    def masked_clouds(self) -> list[Raster]:
        """The flags of the clouds that become nodata."""
        rasters = [self.guide, *(group.raster for group in self.groups)]
        found = {id(raster.clouds): raster.clouds for raster in rasters if raster.clouds}
        return list(found.values()) if self.request.options.clouds == "mask" else []

    def writes(self, group: Group) -> bool:
        return not set(group.places).isdisjoint(self.written)

    def follows(self, group: Group) -> bool:
        """Tells whether a group was given apart from the guide, and so moves with the lead."""
        return group.raster.parameter != self.guide.parameter

    def outline(self, pairs: Sequence[RasterPair] = ()) -> Outline:
        """Describes the output. Measured `pairs` of the steps add the bands found to be bad."""
        pairs = pairs or [step.pair for step in self.steps]
        rasters = [pair.coarse for pair in pairs] + [g.raster for g in self.groups[len(pairs) :]]
        bands = {
            place: band
            for group, raster in zip(self.groups, rasters)
            for place, band in zip(group.places, raster.bands)
        }
        used = [raster for group, raster in zip(self.groups, rasters) if self.writes(group)]
        main = self.steps[self.main].pair
        area = Window.around(
            [main.area, *(s.pair.area for s in self.steps if self.writes(s.group))]
        )
        area = area.intersect(self.mask.window) if self.mask else area
        return Outline(
            area,
            main.georeference.of_window(area),
            [bands[place] for place in self.written],
            np.result_type(*(raster.dtype for raster in used)),
            next((raster.nodata for raster in used if raster.nodata is not None), None),
            bool(self.mask or self.masked_clouds)
            or any(raster.may_have_gaps for raster in (*used, self.guide)),
        )
