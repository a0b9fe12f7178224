"""A chain on its way to a file."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ..core.grid import Window
from ..core.image import Image
from ..core.progress import Progress
from ..core.settings import PICTURE, PathLike
from ..core.tiling import Tiling
from ..files.staging import Staging
from ..files.writer import RasterFile
from ..report.display import colour_bands
from .chain import Chain, Result
from .diagnostics import Diagnostics
from .inputs import Inputs
from .output import check_data_type, fused_output, write_tiles
from .picture import as_picture, picture_stretch, stretched
from .provenance import provenance

# Fitting takes about as long as fusing this many fine pixels, which sets its share of the progress.
_FITTING_PIXELS = 200**2


@dataclass(frozen=True)
class Companion:
    """A further raster on the output's grid. `derive` makes its tile from the main step's."""

    file: RasterFile
    derive: Callable[[Image, Window], Image]


def output_outline(outline: Inputs) -> Inputs:
    """What the file holds of a chain's outline."""
    return as_picture(outline) if outline.options.data_type == PICTURE else outline


class Run:
    """A workflow can reserve further outputs in `staging`.

    `warnings` is the list that gathers the run's warnings, which the file records.
    """

    def __init__(
        self,
        chain: Chain,
        output: PathLike,
        staging: Staging,
        progress: Progress,
        warnings: Sequence[str],
    ) -> None:
        self.staging = staging
        outline = chain.outline()
        self.outline = output_outline(outline)
        self._chain = chain
        self._progress = progress
        self._warnings = warnings
        self._is_picture = outline.options.data_type == PICTURE
        self._file = fused_output(staging, output, self.outline)
        self._diagnostics = Diagnostics.if_asked(staging, chain.steps[chain.main].plan.inputs)
        self._fitting_share = min(0.8, 0.02 + _FITTING_PIXELS / self.outline.area.area)

    def fit(self) -> Result:
        result = self._chain.fit(self._progress.stage(0, self._fitting_share))
        bands = output_outline(result.outline).coarse.bands
        self._file.encoding = replace(self._file.encoding, bands=bands)
        self._file.shown = colour_bands(bands) if any(band.usable for band in bands) else ()
        self._file.metadata = partial(provenance, result, self._warnings)
        for step, fusion in zip(self._chain.steps, result.fusions):
            if self._chain.writes(step.group) and not self._is_picture:
                check_data_type(fusion.inputs, self._file.encoding, self._progress)
        return result

    def write(
        self, result: Result, tiling: Tiling | None, companions: Sequence[Companion] = ()
    ) -> None:
        stretch = picture_stretch(result, self._progress) if self._is_picture else None
        tiling = tiling or result.tiling()
        tile_on = result.tiles(tiling.side)

        def render(window: Window) -> list[Image]:
            tile = tile_on(window)
            derived = [one.derive(result.main_bands(window, tile), window) for one in companions]
            return [stretched(tile, stretch) if stretch else tile, *derived]

        if self._diagnostics:
            self._diagnostics.write(result.main, self._progress.muted())
        self._progress.advance(self._fitting_share)
        write_tiles(
            [self._file, *(companion.file for companion in companions)],
            self.outline.area,
            tiling,
            render,
            self._progress.stage(self._fitting_share, 1),
        )


@contextmanager
def running(
    chain: Chain, output: PathLike, progress: Progress, warnings: Sequence[str]
) -> Iterator[Run]:
    """The outputs appear when the block ends well."""
    with Staging(chain.files, progress) as staging:
        yield Run(chain, output, staging, progress, warnings)


def fuse(
    plan: Callable[[Progress], Chain], output: PathLike, progress: Progress, tiling: Tiling | None
) -> Path:
    """The whole road, for a workflow with no further outputs."""
    progress, warnings = progress.recording()
    with running(plan(progress), output, progress, warnings) as run:
        run.write(run.fit(), tiling)
    return run.staging.saved_as(output)
