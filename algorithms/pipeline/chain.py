"""A whole fusion: groups of bands, each sharpened with all that is sharper, and put in order."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..core.completion import Completed
from ..core.grid import Window
from ..core.image import Image, Source
from ..core.keeping import NOTHING_KEPT, Kept
from ..core.progress import Progress
from ..core.settings import PathLike
from ..core.tiling import Tiling
from ..files.bands import Band
from ..files.masking import Mask
from ..files.reader import Raster
from ..files.writer import block_side
from .following import moved_like_the_coarse, reach_of_moving, shifted_like_the_coarse
from .grouping import Group, naming
from .inputs import Inputs
from .margins import SharedMargins
from .measuring import classes_moved_like_the_coarse, moved_like_the_fine
from .road import Fusion, Plan

_BYTES_PER_WRITTEN_BAND = 10  # to gather the groups' tiles with their margins, and to stack them


@dataclass(frozen=True)
class Step:
    """The fusion of one group. `guides` are the earlier steps whose results join the guide.

    `ratio` is its true pixel size over the guide's, and `reason` says why `auto` took its method.
    """

    plan: Plan
    group: Group
    ratio: float
    guides: Sequence[int]
    reason: str

    @property
    def label(self) -> str:
        return naming(self.group)


@dataclass(frozen=True)
class Chain:
    """A fusion that has passed every check that needs no more than a glance at the pixels.

    Attributes:
        guide: The sharpest bands, whose grid the result has.
        steps: The groups to sharpen, from the finest to the coarsest.
        kept: The groups that pass through, already on the guide's grid.
        classes: The groups that are enlarged by nearest neighbour, with where they lie.
        written: The places of the output's bands, in order.
        files: What no output may replace.
        names: Those of all the layers.
        mask: The polygons that the output is cut to.
        found: Every group of the layers, with those that are left out.
    """

    guide: Raster
    steps: Sequence[Step]
    kept: Sequence[Group]
    classes: Sequence[tuple[Group, Inputs]]
    written: Sequence[int]
    files: Sequence[PathLike | None]
    names: Sequence[str]
    mask: Mask | None = None
    found: Sequence[Group] = ()

    @property
    def main(self) -> int:
        """The step that gives the most bands of the output."""
        counts = [len(set(step.group.places) & set(self.written)) for step in self.steps]
        return counts.index(max(counts))

    @property
    def groups(self) -> list[Group]:
        """Those of `steps`, `kept` and `classes`, in that order."""
        return [*(s.group for s in self.steps), *self.kept, *(group for group, _ in self.classes)]

    def outline(self, pairs: Sequence[Inputs] = ()) -> Inputs:
        """The main pair, with the bands, type and area of the whole output.

        `pairs` are the steps' inputs once they are measured.
        """
        pairs = pairs or [step.plan.inputs for step in self.steps]
        rasters = [pair.coarse for pair in pairs] + [g.raster for g in self.groups[len(pairs) :]]
        bands: dict[int, Band] = {}
        used = []
        for group, raster in zip(self.groups, rasters):
            bands.update(zip(group.places, raster.bands))
            if self.writes(group):
                used.append(raster)
        main = pairs[self.main]
        coarse = replace(
            main.coarse,
            bands=[bands[place] for place in self.written],
            dtype=np.result_type(*(raster.dtype for raster in used)),
            nodata=next((raster.nodata for raster in used if raster.nodata is not None), None),
            may_have_gaps=bool(self.mask) or any(raster.may_have_gaps for raster in used),
        )
        areas = [pair.area for pair, step in zip(pairs, self.steps) if self.writes(step.group)]
        area = _around([main.area, *areas])
        return replace(
            main, coarse=coarse, area=area.intersect(self.mask.window) if self.mask else area
        )

    def writes(self, group: Group) -> bool:
        return not set(group.places).isdisjoint(self.written)

    @property
    def lead(self) -> int:
        """The step that lines the input up with the guide: the first of the input's own."""
        given = [step.group.raster.parameter for step in self.steps]
        return next(
            (n for n, parameter in enumerate(given) if parameter != self.guide.parameter), 0
        )

    def fit(self, progress: Progress, kept: Kept = NOTHING_KEPT) -> Result:
        guide: Source = _Remembered(self.guide.source) if self._is_compound else self.guide.source
        fusions: list[Fusion] = []
        sources: list[Source] = []
        guiding: list[Source] = []  # the same, moved along with the guide
        for number, step in enumerate(self.steps):
            line = f"{step.label}: sharpened {step.ratio:.3g} times by {step.plan.method.name}"
            progress.log(f"{line}, as {step.reason}." if step.reason else f"{line}.")
            fine = step.plan.inputs.fine
            parts = [guide, *(guiding[earlier] for earlier in step.guides)]
            joined = Completed(parts, fine.usable, "", progress.muted()) if step.guides else guide
            inputs = replace(step.plan.inputs, fine=replace(fine, source=joined))
            if number != self.lead:
                # The lead alone settles whose positions the result keeps.
                inputs = replace(inputs, options=replace(inputs.options, align_to="fine"))
            if number > self.lead and self._follows_the_lead(step.group):
                inputs = shifted_like_the_coarse(inputs, fusions[self.lead].inputs, progress)
            share = progress.stage(number / len(self.steps), (number + 1) / len(self.steps))
            # It also shows that the layers match, which a thermal or cirrus band cannot.
            must_match = number in (0, self.lead)
            fusion = replace(step.plan, inputs=inputs).fit(share, must_match=must_match, kept=kept)
            kept = kept.then("next", step.plan.method.name, step.plan.settings)
            fusions.append(fusion)
            guide, *guiding = (moved_like_the_fine(one, fusion.inputs) for one in (guide, *guiding))
            source = _Covering(step.plan.inputs, partial(fusion.tile, progress=progress))
            sources.append(_Remembered(source) if self._is_compound else source)
            guiding.append(sources[-1])
        lead = fusions[self.lead].inputs
        for group in self.kept:
            # A layer that was given as both input and guide lies where the guide does.
            is_apart = set(group.raster.files).isdisjoint(self.guide.files)
            follows = is_apart and self._follows_the_lead(group)
            move = moved_like_the_coarse if follows else moved_like_the_fine
            sources.append(guide if group.raster is self.guide else move(group.raster.source, lead))
        for _, inputs in self.classes:
            placed = self._placed_like_a_step(inputs, fusions, progress)
            sources.append(_Covering(inputs, placed.enlarged))
        return Result(self, fusions, sources)

    @property
    def _is_compound(self) -> bool:
        return len(self.groups) > 1

    def _follows_the_lead(self, group: Group) -> bool:
        """Whether it was given with the lead's bands, and apart from the guide."""
        return group.raster.parameter != self.guide.parameter

    def _placed_like_a_step(
        self, inputs: Inputs, fusions: Sequence[Fusion], progress: Progress
    ) -> Inputs:
        """A class band moves with the bands on its grid, or else with the lead."""
        for step, fusion in zip(self.steps, fusions):
            if (
                step.plan.inputs.geometry == inputs.geometry
                and fusion.inputs.geometry.step == inputs.geometry.step
            ):
                start = (fusion.inputs.unmoved or fusion.inputs).geometry
                return classes_moved_like_the_coarse(replace(inputs, geometry=start), fusion.inputs)
        if inputs.coarse.parameter == self.guide.parameter:
            return inputs
        return shifted_like_the_coarse(inputs, fusions[self.lead].inputs, progress.muted())


@dataclass(frozen=True)
class Result:
    """A fitted chain. `sources` give the bands of its groups on the guide's grid."""

    chain: Chain
    fusions: Sequence[Fusion]
    sources: Sequence[Source]

    @property
    def main(self) -> Fusion:
        return self.fusions[self.chain.main]

    @property
    def outline(self) -> Inputs:
        return self.chain.outline([fusion.inputs for fusion in self.fusions])

    def tile(
        self, window: Window, shared: Sequence[tuple[_Remembered, SharedMargins]] = ()
    ) -> Image:
        """The output's bands on a window of the guide, for the caller to keep or change."""
        inside = self.chain.mask.inside(window) if self.chain.mask else None
        if inside is not None and not inside.any():
            for _, margins in shared:
                margins.skip(window)
            return Image(np.zeros((len(self.chain.written), *window.shape), np.float32), inside)
        for source, margins in shared:
            source.renew(partial(margins.read, window))
        image = self._assembled(window)
        return image if inside is None else replace(image, valid=image.valid & inside)

    def tiles(self, side: int) -> Callable[[Window], Image]:
        """`tile`, for a caller that asks once for each tile of the output, in order."""
        shared = [
            (source, SharedMargins(source.source, self.outline.area, side, margin))
            for source, margin in zip(self.sources, self._margins())
            if isinstance(source, _Remembered) and 0 < 2 * margin <= side
        ]
        return partial(self.tile, shared=shared)

    def _margins(self) -> list[int]:
        """For each step, the fine pixels around a tile that later steps read of it."""
        margins = [0] * len(self.fusions)
        for number, step in reversed(list(enumerate(self.chain.steps))):
            if margins[number] or self.chain.writes(step.group):
                for earlier in step.guides:
                    further = margins[number] + self.fusions[number].margin
                    if earlier < self.chain.lead <= number:
                        further += reach_of_moving(self.fusions[self.chain.lead].inputs)
                    margins[earlier] = max(margins[earlier], further)
        return margins

    def _assembled(self, window: Window) -> Image:
        written = list(self.chain.written)
        parts = list(zip(self.chain.groups, self.sources))
        if len(parts) == 1 and list(parts[0][0].places) == written:
            return self.sources[0].read(window)
        # Coarser groups read the finer ones with a margin, which then need no second pass.
        parts[: len(self.fusions)] = parts[: len(self.fusions)][::-1]
        wanted = [(g.places, source) for g, source in parts if self.chain.writes(g)]
        images = [source.read(window) for _, source in wanted]
        places = [place for own, _ in wanted for place in own]
        return Image.stacked(images, [places.index(place) for place in written])

    def unsharpened(self) -> Result:
        """The same bands in the same places, enlarged by nearest neighbour."""
        plain = [
            _Covering(step.plan.inputs, fusion.inputs.enlarged)
            for step, fusion in zip(self.chain.steps, self.fusions)
        ]
        return replace(self, sources=[*plain, *self.sources[len(plain) :]])

    def main_bands(self, window: Window, tile: Image) -> Image:
        """All the bands of the main step, on the window of a `tile` that was just made."""
        if len(self.sources) == 1 and list(self.chain.groups[0].places) == list(self.chain.written):
            return tile
        image = self.sources[self.chain.main].read(window)
        return replace(image, valid=image.valid & tile.valid)

    def tiling(self) -> Tiling:
        halo = max(one.applied.reach * one.inputs.geometry.ratio for one in self.fusions)
        memory = max(fusion.applied.bytes_per_pixel for fusion in self.fusions)
        bands = len(self.chain.written)
        if len(self.sources) > 1:
            memory += _BYTES_PER_WRITTEN_BAND * bands
        chips = [chip for fusion in self.fusions for chip in fusion.inputs.samples]
        held = sum(chip.fine.data.nbytes + chip.coarse.data.nbytes for chip in chips)
        buffers = max(step.plan.method.bytes_per_thread for step in self.chain.steps)
        return Tiling.plan(self.outline.area, memory, halo / 2, block_side(bands), held, buffers)


def _around(windows: Sequence[Window]) -> Window:
    return Window.between(
        min(window.row for window in windows),
        min(window.col for window in windows),
        max(window.bottom for window in windows),
        max(window.right for window in windows),
    )


@dataclass(frozen=True)
class _Covering:
    """A pair's coarse bands on the whole fine grid. `render` is asked only within the overlap."""

    inputs: Inputs
    render: Callable[[Window], Image]

    @property
    def shape(self) -> tuple[int, int]:
        return self.inputs.fine.shape

    @property
    def band_count(self) -> int:
        return len(self.inputs.coarse.bands)

    def read(self, window: Window) -> Image:
        covered = window.intersect(self.inputs.pair.overlap)
        if covered == window and window.area:
            return self.render(window)
        parts = [(covered, self.render(covered))] if covered.area else []
        return Image.pasted(window, self.band_count, parts)


class _Remembered:
    """A source that keeps each thread's last read, for the windows within it."""

    def __init__(self, source: Source) -> None:
        self.shape = source.shape
        self.band_count = source.band_count
        self.source = source
        self._local = threading.local()

    def read(self, window: Window) -> Image:
        last = getattr(self._local, "last", None)
        if last is None or window.intersect(last[0]) != window:
            del last
            last = self.renew(lambda: (window, self.source.read(window)))
        image: Image = last[1]
        return image.read(window.within(last[0]))

    def renew(self, read: Callable[[], tuple[Window, Image]]) -> tuple[Window, Image]:
        self._local.last = None  # so that the old pixels are freed first
        last = self._local.last = read()
        return last
