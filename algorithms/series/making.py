"""Making one date's file. A job is plain, so that any executor can run it."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..core.errors import FusionError
from ..core.grid import Window
from ..core.image import Image
from ..core.progress import Progress, reading
from ..core.settings import PICTURE, Area, FusionOptions, PathLike
from ..files.masking import Mask
from ..files.staging import Staging
from ..pipeline.diagnostics import Diagnostics
from ..pipeline.output import fused_output, uncertainty_output, write_tiles
from ..pipeline.picture import stretched
from ..pipeline.provenance import provenance
from ..pipeline.request import Request
from ..report.display import Stretch
from .mosaic import Grid, footprint
from .record import DateResult, Record
from .reference import Reference
from .sharpened import Sharpened
from .survey import Survey

_LEAST_SHIFT = 0.1  # pixels; resampling for less would cost more sharpness than it gains
_RIM = 8  # pixels
_FITTING = 0.5  # of a date's progress


@dataclass(frozen=True)
class Job:
    """A date, how it is sharpened, where it is cut, the digest of that, and the file to write."""

    survey: Survey
    request: Request
    limits: Sequence[Area]
    recipe: str
    output: Path

    def fit(self, progress: Progress) -> Sharpened:
        date, options = self.survey.date, self.request.options
        errors, maps = (_for_date(p, date.name) for p in (options.uncertainty, options.diagnostics))
        request = replace(
            self.request, options=replace(options, uncertainty=errors, diagnostics=maps)
        )
        return Sharpened.fit(date.tiles, request, self.limits, progress)

    def run(self, reference: Reference, progress: Progress) -> DateResult:
        began, (progress, warnings) = time.perf_counter(), progress.recording()
        if not any(reference.grid.window_of(area).area for area in self.survey.footprints):
            raise FusionError(
                f"The scene does not overlap that of {reference.name}; give it a series of its own."
            )
        sharpened = self.fit(progress.stage(0, _FITTING))
        shift = reference.shift_of(sharpened.guides, progress)
        if shift is None:
            progress.warn(
                f"Too little clear ground matches {reference.name}, so the date is not aligned."
            )
        return self.write(sharpened, reference, shift, began, warnings, progress.stage(_FITTING, 1))

    def write(
        self,
        sharpened: Sharpened,
        reference: Reference,
        shift: tuple[float, float] | None,
        began: float,
        warnings: Sequence[str],
        progress: Progress,
    ) -> DateResult:
        """Writes the date, which lies `shift` off the reference, and whose work `began` earlier."""
        options, grid, first = self.request.options, reference.grid, sharpened.results[0]
        if not self.limits and any(_passes(footprint(one), grid) for one in sharpened.guides):
            progress.warn("The date reaches past the grid of the earlier ones, and is cut to it.")
        outline = replace(
            first.outline, area=grid.whole, georeference=grid.georeference, may_have_gaps=True
        )
        moved = grid.shifted(*applied(shift, options))
        source = sharpened.on(moved, progress, with_errors=bool(options.uncertainty))
        mask = Mask(options.mask, grid.georeference, grid.shape) if options.mask else None
        count = len(outline.bands)

        def render(window: Window) -> list[Image]:
            image = source.read(window)
            if mask:
                image = replace(image, valid=image.valid & mask.inside(window))
            if options.data_type == PICTURE:
                return [stretched(image, Stretch(range(count), *np.array(reference.stretch)))]
            starts = range(0, image.band_count, count)
            return [image.with_bands(range(start, start + count)) for start in starts]

        def record() -> Record:
            measured = self.survey.cloud_share, shift, sharpened.misfit
            seconds = time.perf_counter() - began
            return Record(
                self.recipe, reference.name, *measured, seconds, reference.stretch, warnings
            )

        def metadata() -> dict[str, str]:
            whole = replace(first, plan=replace(first.plan, request=self.request, given=given))
            taken = {"acquisition_time": f"{self.survey.date.time.isoformat()}Z"}
            return {**provenance(whole, warnings), **taken, **record().metadata}

        given = [raster for result in sharpened.results for raster in result.plan.given]
        inputs = [file for result in sharpened.results for file in result.plan.files]
        with Staging(inputs, progress) as staging, reading(progress), self.request.limited():
            file = fused_output(staging, self.output, outline, options)
            file.metadata = metadata
            files = [file, *filter(None, [uncertainty_output(staging, first.plan, outline)])]
            path, main = first.plan.request.options.diagnostics, first.plan.steps[first.plan.main]
            if diagnostics := Diagnostics.if_asked(staging, path, main.pair):
                diagnostics.write(first.main, progress.muted())
            write_tiles(files, grid.whole, first.tiling(), render, progress)
        return record().result(self.survey.date, "done", staging.saved_as(self.output))


def applied(shift: Sequence[float] | None, options: FusionOptions) -> tuple[float, float]:
    """Gives the part of a shift that is corrected. Near whole pixels, it needs no resampling."""
    if not (shift and options.coregister):
        return 0, 0
    rows, cols = shift
    is_whole = math.hypot(rows - round(rows), cols - round(cols)) < _LEAST_SHIFT
    return (round(rows), round(cols)) if is_whole else (rows, cols)


def further_outputs(options: FusionOptions, date: str) -> list[Path]:
    return [*filter(None, (_for_date(p, date) for p in (options.uncertainty, options.diagnostics)))]


def _for_date(path: PathLike | None, date: str) -> Path | None:
    return Path(path).with_name(f"{Path(path).stem}_{date}{Path(path).suffix}") if path else None


def _passes(area: Area, grid: Grid) -> bool:
    """Tells whether an area reaches past the grid by more than a shift would."""
    wide = grid.padded(_RIM + 1)
    found = wide.window_of(area)
    return found.intersect(Window(1, 1, wide.shape[0] - 2, wide.shape[1] - 2)) != found
