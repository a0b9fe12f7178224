"""Planning the steps: which groups of bands are sharpened, by what, and with which guides."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..core.errors import FusionError
from ..core.progress import Progress
from ..core.sensors import HYPERSPECTRAL_BANDS
from ..core.settings import MAX_RATIO, FusionOptions, Layer, PathLike, Polygons
from ..files.alignment import lower_label, on_grid_of
from ..files.bands import Role
from ..files.masking import Mask
from ..files.reader import Raster
from ..files.spectral import known_response
from ..methods.base import Method
from ..methods.choosing import CAUTIOUS, automatic
from ..methods.registry import METHODS
from .grouping import Group, naming
from .plan import Plan, Step
from .raster_pair import RasterPair
from .request import Request

NO_IMAGE = "has only quality or ancillary bands; choose an image, or call them spectral in `roles`"


def plan_steps(
    guide: Raster,
    size: float,
    groups: Sequence[Group],
    helpers: Sequence[Group],
    written: Sequence[int],
    given: Sequence[Raster],
    request: Request,
    progress: Progress,
) -> Plan:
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
    passed = []
    for group in (group for group in images if not any(group is other for other in coarse)):
        if group.raster is not guide:
            RasterPair.align(guide, group.raster, request.options, progress.muted())
            group = replace(group, raster=on_grid_of(guide, group.raster, progress))
        progress.log(f"{naming(group)}: as sharp as the guide, and passed through.")
        passed.append(group)
    largest = max(coarse, key=lambda group: len(group.places))
    steps: list[Step] = []
    for group in sorted([*coarse, *helpers], key=lambda g: (g.size, g.role is Role.THERMAL)):
        # A method that models spectra, and its settings, are meant for the image with most bands.
        is_minor = request.method and request.method.spectral and group is not largest
        asked = replace(request, method_name="auto") if is_minor else request
        steps.append(_step(guide, size, group, steps, asked, progress))
    while len(steps) > 1 and set(steps[-1].group.places).isdisjoint(written):
        steps.pop()
    if request.method and not any(
        step.method is request.method or step.group.role is Role.THERMAL for step in steps
    ):
        if request.method.needs:
            keyword, other = ("method", "auto") if request.kind == "any" else ("model", "dccnp")
            raise FusionError(
                f"`{keyword}` cannot be '{request.method.name}', which takes only "
                f"{request.method.needs}; set it to {other}.",
                keyword,
            )
        raise FusionError(
            f"`method` cannot be '{request.method.name}', which does not take these bands with "
            f"the {len(guide.usable)} of {lower_label(guide)}; set it to auto.",
            "method",
        )
    placed = []
    for group in maps:
        progress.log(f"{naming(group)}: in no fit, and carried along by nearest neighbour.")
        if group.is_coarser_than(size) and group.size <= MAX_RATIO * size:
            placed.append((group, RasterPair.align(guide, group.raster, request.options, progress)))
        else:
            passed.append(replace(group, raster=on_grid_of(guide, group.raster, progress)))
    options = request.options
    files = [*(file for raster in given for file in raster.files), *vars(request.tables).values()]
    files.append(options.dem.source if isinstance(options.dem, Layer) else options.dem)
    plan = _with_lead(Plan(request, guide, steps, written, passed, placed, files, given))
    if options.clouds == "mask" and not plan.masked_clouds:
        raise given[0].refusal(
            "has no flags of cloud, such as SCL or QA_PIXEL; add that band, or set `clouds` to keep"
        )
    return _masked(plan, options.mask) if options.mask else plan


def plan_pair(pair: RasterPair, method: Method, options: FusionOptions) -> Plan:
    """Plans to sharpen all the coarse bands of a pair, by a method at its defaults."""
    request = Request("any", (), (), method.name, options=options)
    group = Group(pair.coarse, range(len(pair.coarse.bands)), pair.geometry.ratio)
    step = Step(group, pair, [], method, method.settings(), options, ratio=group.size)
    return Plan(request, pair.fine, [_checked(step, None)], group.places)


def _with_lead(plan: Plan) -> Plan:
    """Lets the lead step alone settle whose positions the result keeps.

    It also shows that the layers match, which a thermal or cirrus band cannot.
    """
    steps = [
        step
        if number == plan.lead
        else replace(step, options=replace(step.options, align_to="fine"), must_match=not number)
        for number, step in enumerate(plan.steps)
    ]
    return replace(plan, steps=steps)


def _masked(plan: Plan, mask: PathLike | Polygons) -> Plan:
    georeference = plan.steps[plan.main].pair.georeference
    plan = replace(plan, mask=Mask(mask, georeference, plan.guide.shape))
    if not plan.outline().area.area:
        raise FusionError(
            "The mask's polygons lie outside the area to fuse; choose others, and check their CRS.",
            "mask",
        )
    return plan


def _step(
    guide: Raster,
    size: float,
    group: Group,
    earlier: Sequence[Step],
    request: Request,
    progress: Progress,
) -> Step:
    alone = RasterPair.align(guide, group.raster, request.options, progress)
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
    joined = replace(alone, fine=replace(guide, bands=bands))
    method = request.method
    if group.role is Role.THERMAL:
        method, reason = METHODS[CAUTIOUS], "they are thermal"
    elif method and method.takes(*joined.wavelengths):
        reason = ""
    elif method and method.takes(*alone.wavelengths):
        joined, guides, reason = alone, [], ""
    else:
        method, reason = automatic(*joined.wavelengths)
    # A preset or a table describes the guide's own bands, and not those that join it.
    options = replace(request.options, sensor="auto") if guides else request.options
    step = Step(group, joined, guides, method, request.settings_of(method), options)
    step = replace(step, ratio=group.size / size, reason=reason)
    return _checked(step, None if guides else request.tables.response_file)


def _checked(step: Step, response_file: PathLike | None) -> Step:
    """Refuses settings that do not suit the step, and adds its spectral response."""
    fine, coarse = step.pair.fine, step.pair.coarse
    step.method.check(step.settings, step.pair.sources)
    # A few coarse bands are no spectrum to weigh, and may lie anywhere beside the guide's.
    if step.method.spectral and (response_file or len(coarse.bands) >= HYPERSPECTRAL_BANDS):
        response = known_response(coarse, fine, response_file, step.options.sensor)
        return replace(step, response=response)
    return step
