"""Writing a result, with the files that go beside it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ..core.grid import Window
from ..core.image import Image
from ..core.progress import Progress
from ..core.settings import PICTURE, PathLike
from ..core.tiling import Tiling
from ..files.staging import Staging
from ..files.writer import RasterFile, Tile, TileEncoder
from ..report.display import Stretch, colour_bands
from .diagnostics import Diagnostics
from .fitting import fit
from .lending import lent
from .output import (
    as_written,
    check_data_types,
    encoding,
    fused_output,
    uncertainty_output,
    write_tiles,
)
from .picture import picture_stretch, stretched
from .plan import Plan
from .planning import plan
from .provenance import provenance
from .request import Request
from .result import Result

Derive = Callable[[Result, Image, Window, Progress], Image]

# Fitting takes about as long as fusing this many fine pixels, which sets its share of the progress.
_FITTING_PIXELS = 200**2


def fuse(request: Request, output: PathLike, progress: Progress, tiling: Tiling | None) -> Path:
    """Plans, fits and writes a fusion with no further outputs. The file appears only on success."""
    progress, warnings = progress.recording()
    planned = plan(request, progress)
    fitting, writing = shares_of(planned, progress)
    with Staging(planned.files, progress) as staging:
        writer = ResultWriter.reserve(planned, output, staging, progress)
        writer.write(fit(planned, fitting), warnings, writing, tiling)
    return staging.saved_as(output)


def write(
    result: Result, output: PathLike, progress: Progress, tiling: Tiling | None = None
) -> Path:
    """Writes a result that is fitted already."""
    progress, warnings = progress.recording()
    with Staging(result.plan.files, progress) as staging:
        writer = ResultWriter.reserve(result.plan, output, staging, progress)
        writer.write(result, warnings, progress, tiling)
    return staging.saved_as(output)


def shares_of(planned: Plan, progress: Progress) -> tuple[Progress, Progress]:
    """Splits a run's progress between fitting and writing."""
    share = min(0.8, 0.02 + _FITTING_PIXELS / planned.outline().area.area)
    return progress.stage(0, share), progress.stage(share, 1)


@dataclass(frozen=True)
class Companion:
    """A further raster on the output's grid. `derive` makes its tile from the main step's, and
    can be pickled."""

    file: RasterFile
    derive: Derive


@dataclass(frozen=True)
class ResultWriter:
    """The files of a fusion. They are reserved before the fit, so that a bad path costs no time."""

    file: RasterFile
    diagnostics: Diagnostics | None
    uncertainty: RasterFile | None

    @classmethod
    def reserve(
        cls, planned: Plan, output: PathLike, staging: Staging, progress: Progress
    ) -> ResultWriter:
        options = planned.request.options
        file = fused_output(staging, output, planned.outline(), options)
        check_data_types(planned, progress)
        main = planned.steps[planned.main].pair
        diagnostics = Diagnostics.if_asked(staging, options.diagnostics, main)
        return cls(file, diagnostics, uncertainty_output(staging, planned))

    def write(
        self,
        result: Result,
        warnings: Sequence[str],
        progress: Progress,
        tiling: Tiling | None = None,
        companions: Sequence[Companion] = (),
    ) -> None:
        """Writes the files, which record the `warnings` that the list holds after the last tile."""
        options, file = result.plan.request.options, self.file
        bands = as_written(result.outline, options).bands
        file.encoding = replace(file.encoding, bands=bands)
        file.shown = colour_bands(bands) if any(band.usable for band in bands) else ()
        file.metadata = partial(provenance, result, warnings)
        stretch = picture_stretch(result, progress) if options.data_type == PICTURE else None
        files = [file, *(companion.file for companion in companions)]
        files += filter(None, [self.uncertainty])
        images = _Images(stretch, [one.derive for one in companions], bool(self.uncertainty))
        with result.plan.request.limited():
            if self.diagnostics:
                self.diagnostics.write(result.main, progress.muted())
            progress.advance(0)
            tiling = tiling or result.tiling()
            render = partial(images, result, result.tile_reader(tiling.side, progress), progress)
            in_worker = partial(_in_worker, images, [file.encoder for file in files])
            job = lent(result, tiling.threads, in_worker, progress)
            write_tiles(files, result.outline.area, tiling, render, progress, job)


@dataclass(frozen=True)
class _Images:
    """Makes a window's image for each file of a fusion."""

    stretch: Stretch | None
    derived: Sequence[Derive]
    has_errors: bool

    def __call__(
        self, result: Result, read: Callable[[Window], Image], progress: Progress, window: Window
    ) -> list[Image]:
        tile = read(window)
        further = [
            derive(result, result.main_bands(window, tile, progress), window, progress)
            for derive in self.derived
        ]
        if self.has_errors:
            further.append(result.uncertainty(window, tile, progress))
        return [stretched(tile, self.stretch) if self.stretch else tile, *further]


def _in_worker(
    images: _Images, encoders: Sequence[TileEncoder], result: Result, progress: Progress
) -> Callable[[Window], list[Tile]]:
    render = partial(images, result, partial(result.read, progress=progress), progress)
    return encoding(encoders, result.outline.area, render)
