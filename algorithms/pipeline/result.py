"""A fitted fusion, which gives any window of its output on demand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ..core.completion import Completed
from ..core.grid import Window
from ..core.image import Image, Source
from ..core.progress import Progress, reading
from ..core.sources import Crop, Rendered
from ..core.tiling import Tiling
from ..files.clouds import CLOUDY, Cloudless, clouds_on
from ..files.writer import block_side
from .fit import Fit, FittedStep
from .margins import Remembered, SharedMargins
from .plan import Outline, Plan
from .raster_pair import RasterPair

_BYTES_PER_WRITTEN_BAND = 10  # to gather the groups' tiles with their margins, and to stack them
_QUIET = Progress().muted()


@dataclass(frozen=True)
class Result:
    """A plan with its fits. It keeps no sample, and any thread may read it.

    Attributes:
        plan: What was fitted.
        steps: One for each of the plan's.
        sources: The bands of each of the plan's groups, on the guide's grid.
        guide: The guide's bands, where the result has them.
    """

    plan: Plan
    steps: Sequence[FittedStep]
    sources: Sequence[Source]
    guide: Source

    @classmethod
    def of(cls, plan: Plan, fit_of: Callable[[int, RasterPair], Fit]) -> Result:
        """Joins the steps up. `fit_of` gets a step's number and pair, and gives its fit."""
        remembered: Callable[[Source], Source] = Remembered if plan.groups[1:] else lambda one: one
        guide = remembered(plan.guide.source)
        steps: list[FittedStep] = []
        sources: list[Source] = []
        guiding: list[Source] = []  # the same, moved along with the guide
        for number, step in enumerate(plan.steps):
            fine, parts = step.pair.fine, [guide, *(guiding[earlier] for earlier in step.guides)]
            joined = Completed(parts, fine.usable, "", _QUIET) if step.guides else guide
            pair = replace(step.pair, fine=replace(fine, source=joined))
            if number > plan.lead and plan.follows(step.group):
                # Alone, a thermal or 60 m band may show too little to match, and be left behind.
                pair = steps[plan.lead].alignment.shifted(pair)
            steps.append(FittedStep.of(step, fit_of(number, pair), pair))
            guide, *guiding = map(steps[-1].alignment.with_fine, (guide, *guiding))
            sources.append(remembered(_on_guide(step.pair, steps[-1].tile)))
            guiding.append(sources[-1])
        lead = steps[plan.lead].alignment
        for group in plan.passed:
            # A layer that was given as both input and guide lies where the guide does.
            is_apart = set(group.raster.files).isdisjoint(plan.guide.files)
            move = lead.with_coarse if is_apart and plan.follows(group) else lead.with_fine
            sources.append(guide if group.raster is plan.guide else move(group.raster.source))
        for _, pair in plan.classes:
            sources.append(_on_guide(pair, _placed_like_a_step(pair, plan, steps).enlarged))
        return cls(plan, steps, sources, guide)

    @property
    def main(self) -> FittedStep:
        return self.steps[self.plan.main]

    @cached_property
    def outline(self) -> Outline:
        return self.plan.outline([step.pair for step in self.steps])

    def read(self, window: Window, progress: Progress = _QUIET) -> Image:
        """Computes the output's bands on a window of the guide, as arrays that the caller owns."""
        inside = self.plan.mask.inside(window) if self.plan.mask else None
        if inside is not None and not inside.any():
            return Image(np.zeros((len(self.plan.written), *window.shape), np.float32), inside)
        with reading(progress):
            image = self._stacked(window)
            for clouds in self._masked_clouds:
                image = Cloudless(image, Crop(clouds, window), CLOUDY).read(
                    Window.whole(window.shape)
                )
        return image if inside is None else replace(image, valid=image.valid & inside)

    @cached_property
    def _masked_clouds(self) -> list[Source]:
        """The clouds on the guide's grid, moved with the layers that flag them."""
        lead, guide = self.steps[self.plan.lead].alignment, self.plan.guide
        return [
            (lead.with_fine if flags.parameter == guide.parameter else lead.with_coarse)(
                clouds_on(guide, flags)
            )
            for flags in self.plan.masked_clouds
        ]

    def unsharpened(self) -> Result:
        """Gives the same bands in the same places, enlarged by nearest neighbour."""
        plain = [
            _on_guide(planned.pair, step.pair.enlarged)
            for planned, step in zip(self.plan.steps, self.steps)
        ]
        return replace(self, sources=[*plain, *self.sources[len(plain) :]])

    def uncertainty(self, window: Window, tile: Image, progress: Progress = _QUIET) -> Image:
        """Gives the standard error of each value of a `tile` that was just read on the window.

        It is 0 in a band that passes through.
        """
        data = np.zeros_like(tile.data)
        with reading(progress):
            for planned, step in zip(self.plan.steps, self.steps):
                if tile.valid.any() and self.plan.writes(planned.group):
                    errors = _on_guide(planned.pair, step.errors).read(window).data
                    own = dict(zip(planned.group.places, errors))
                    for out, place in zip(data, self.plan.written):
                        if place in own:
                            out[:] = own[place]
        return replace(tile, data=data)

    def main_bands(self, window: Window, tile: Image, progress: Progress) -> Image:
        """Gives all the bands of the main step, on the window of a `tile` that was just read."""
        if self._is_one_step:
            return tile
        with reading(progress):
            image = self.sources[self.plan.main].read(window)
        return replace(image, valid=image.valid & tile.valid)

    def tiling(self) -> Tiling:
        """Gives the tiles and threads in which the whole output fits the memory budget."""
        halo = max(step.sharpen.reach * step.pair.geometry.ratio for step in self.steps)
        memory = max(step.sharpen.bytes_per_pixel for step in self.steps)
        bands = len(self.plan.written)
        if len(self.sources) > 1:
            memory += _BYTES_PER_WRITTEN_BAND * bands
        buffers = max(step.method.bytes_per_thread for step in self.plan.steps)
        with self.plan.request.limited():
            return Tiling.plan(self.outline.area, memory, halo / 2, block_side(bands), buffers)

    def tile_reader(self, side: int, progress: Progress) -> Callable[[Window], Image]:
        """Gives a quicker `read`, for a caller that asks once for each tile, in order."""
        shared = [
            (source, SharedMargins(source.source, self.outline.area, side, margin))
            for source, margin in zip(self.sources, self._margins())
            if isinstance(source, Remembered) and 0 < 2 * margin <= side
        ]

        def read(window: Window) -> Image:
            is_wanted = not (shared and self.plan.mask) or self.plan.mask.inside(window).any()
            with reading(progress):
                for source, margins in shared:
                    if is_wanted:
                        source.renew(partial(margins.read, window))
                    else:
                        margins.skip(window)
            return self.read(window, progress)

        return read

    def _margins(self) -> list[int]:
        """Gives the fine pixels around a tile that later steps read of each step."""
        margins, lead = [0] * len(self.steps), self.plan.lead
        for number, step in reversed(list(enumerate(self.plan.steps))):
            if margins[number] or self.plan.writes(step.group):
                for earlier in step.guides:
                    further = margins[number] + self.steps[number].margin
                    if earlier < lead <= number:
                        further += self.steps[lead].alignment.reach
                    margins[earlier] = max(margins[earlier], further)
        return margins

    @property
    def _is_one_step(self) -> bool:
        groups = self.plan.groups
        return len(groups) == 1 and list(groups[0].places) == list(self.plan.written)

    def _stacked(self, window: Window) -> Image:
        if self._is_one_step:
            return self.sources[0].read(window)
        parts, count = list(zip(self.plan.groups, self.sources)), len(self.steps)
        # Coarser groups read the finer ones with a margin, which then need no second pass.
        parts[:count] = parts[:count][::-1]
        wanted = [(group.places, source) for group, source in parts if self.plan.writes(group)]
        places = [place for own, _ in wanted for place in own]
        images = [source.read(window) for _, source in wanted]
        return Image.stacked(images, [places.index(place) for place in self.plan.written])


def _on_guide(pair: RasterPair, render: Callable[[Window], Image]) -> Source:
    return Rendered(pair.fine.shape, len(pair.coarse.bands), pair.sources.overlap, render)


def _placed_like_a_step(classes: RasterPair, plan: Plan, steps: Sequence[FittedStep]) -> RasterPair:
    """Moves a class band with the bands on its grid, or else with the lead step."""
    for planned, step in zip(plan.steps, steps):
        if planned.pair.geometry == classes.geometry and step.alignment.found.enlargement == 1:
            return step.alignment.with_classes(classes)
    is_apart = classes.coarse.parameter != plan.guide.parameter
    return steps[plan.lead].alignment.shifted(classes) if is_apart else classes
