"""From groups of bands to a chain: which are sharpened, by what, and with which guides."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..core.errors import FusionError
from ..core.grid import Window
from ..core.parameters import Settings
from ..core.progress import Progress
from ..core.sensors import HYPERSPECTRAL_BANDS
from ..core.settings import (
    MAX_RATIO,
    NO_TABLES,
    FusionOptions,
    Layer,
    PathLike,
    Polygons,
    SpectralTables,
)
from ..files.alignment import lower_label, on_grid_of
from ..files.bands import Role
from ..files.masking import Mask
from ..files.reader import Raster
from ..methods.base import Method
from ..methods.choosing import CAUTIOUS, automatic
from ..methods.registry import METHODS
from .chain import Chain, Step
from .grouping import Group, naming
from .inputs import Inputs
from .road import Plan

NO_IMAGE = "has only quality or ancillary bands; choose an image, or call them spectral in `roles`"


@dataclass(frozen=True)
class Request:
    """What a tool was asked, apart from its layers.

    Attributes:
        method: The method for every group that it takes, or None to choose for each.
        settings: Gives the settings of whichever method is used.
    """

    method: Method | None
    settings: Callable[[Method], Settings]
    options: FusionOptions
    tables: SpectralTables = NO_TABLES

    @classmethod
    def of(
        cls,
        method: Method,
        settings: Settings,
        options: FusionOptions,
        tables: SpectralTables = NO_TABLES,
    ) -> Request:
        """For a tool with one method. Any other, as for thermal bands, keeps its defaults."""
        return cls(method, lambda m: settings if m is method else m.settings(), options, tables)


def chain_of(
    guide: Raster,
    size: float,
    groups: Sequence[Group],
    helpers: Sequence[Group],
    written: Sequence[int],
    given: Sequence[Raster],
    request: Request,
    progress: Progress,
) -> Chain:
    """Plans a step for each group that is coarser than the guide.

    Args:
        guide: The sharpest bands.
        size: The guide's pixel size, in the groups' unit.
        groups: The bands that can be written.
        helpers: Groups that are sharpened only to guide others.
        written: The places of the output's bands.
        given: All the layers.
        request: The method and the options.
        progress: Hears of groups that are not sharpened.
    """
    maps = [group for group in groups if not group.is_image]
    images = [group for group in groups if group.is_image]
    if not images:
        raise maps[0].raster.refusal(NO_IMAGE)
    coarse = [group for group in images if group.is_coarser_than(size)]
    # With none that is plainly coarser, measuring the pair has the last word.
    coarse = coarse or [group for group in images if group.raster is not guide]
    kept = []
    for group in (group for group in images if not any(group is other for other in coarse)):
        if group.raster is not guide:
            Inputs.align(guide, group.raster, request.options, progress.muted())
            group = replace(group, raster=on_grid_of(guide, group.raster, progress))
        progress.log(f"{naming(group)}: as sharp as the guide, and passed through.")
        kept.append(group)
    largest = max(coarse, key=lambda group: len(group.places))
    steps: list[Step] = []
    for group in sorted([*coarse, *helpers], key=lambda g: (g.size, g.role is Role.THERMAL)):
        # A method that models spectra, and its settings, are meant for the image with most bands.
        is_minor = request.method and request.method.spectral and group is not largest
        asked = replace(request, method=None) if is_minor else request
        steps.append(_step(guide, size, group, steps, asked, progress))
    while len(steps) > 1 and set(steps[-1].group.places).isdisjoint(written):
        steps.pop()
    if request.method and not any(
        step.plan.method is request.method or step.group.role is Role.THERMAL for step in steps
    ):
        raise FusionError(
            f"`method` cannot be '{request.method.name}', which does not take these bands with "
            f"the {len(guide.usable)} of {lower_label(guide)}; set it to auto.",
            "method",
        )
    placed = []
    for group in maps:
        progress.log(f"{naming(group)}: in no fit, and carried along by nearest neighbour.")
        if group.is_coarser_than(size) and group.size <= MAX_RATIO * size:
            placed.append((group, Inputs.align(guide, group.raster, request.options, progress)))
        else:
            kept.append(replace(group, raster=on_grid_of(guide, group.raster, progress)))
    options = request.options
    files = [*(file for raster in given for file in raster.files), *vars(request.tables).values()]
    files.append(options.dem.source if isinstance(options.dem, Layer) else options.dem)
    names = list(dict.fromkeys(raster.name for raster in given))
    chain = Chain(guide, steps, kept, placed, written, files, names)
    return _masked(chain, options.mask) if options.mask else chain


def _masked(chain: Chain, mask: PathLike | Polygons) -> Chain:
    whole = replace(chain.outline(), area=Window.whole(chain.guide.shape))
    chain = replace(chain, mask=Mask(mask, whole.georeference, chain.guide.shape))
    if not chain.outline().area.area:
        raise FusionError(
            "The mask's polygons lie outside the area to fuse; choose others, and check their CRS.",
            "mask",
        )
    return chain


def _step(
    guide: Raster,
    size: float,
    group: Group,
    earlier: Sequence[Step],
    request: Request,
    progress: Progress,
) -> Step:
    alone = Inputs.align(guide, group.raster, request.options, progress)
    has_fewer_bands = 1 < len(guide.bands) >= len(group.raster.bands)
    if alone.geometry.same_grid and has_fewer_bands and not group.is_coarser_than(size):
        raise group.raster.refusal(
            f"is no coarser than {lower_label(guide)}, and has no more bands, so there is "
            "nothing to fuse; check that the two are not swapped"
        )
    guides = [
        number
        for number, step in enumerate(earlier)
        if group.is_coarser_than(step.group.size)
        and step.group.role is not Role.THERMAL
        and len(step.group.places) < HYPERSPECTRAL_BANDS
    ]
    bands = [*guide.bands, *(b for number in guides for b in earlier[number].group.raster.bands)]
    # A preset describes the guide's own bands, and not those that join it.
    options = replace(request.options, sensor="auto") if guides else request.options
    joined = replace(alone, fine=replace(guide, bands=bands), options=options)
    method = request.method
    if group.role is Role.THERMAL:
        method, reason = METHODS[CAUTIOUS], "they are thermal"
    elif method and method.takes(*joined.wavelengths):
        reason = ""
    elif method and method.takes(*alone.wavelengths):
        joined, guides, reason = alone, [], ""
    else:
        method, reason = automatic(*joined.wavelengths)
    table = None if guides else request.tables.response_file
    plan = Plan.of(joined, method, request.settings(method), table)
    plan = replace(plan, numbers=[place + 1 for place in group.places])
    return Step(plan, group, group.size / size, guides, reason)
