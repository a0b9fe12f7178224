"""A date's fitted tiles, as rasters that can be laid on the series' grid."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..core.grid import Window
from ..core.image import Image, Source
from ..core.progress import Progress
from ..core.settings import Area, Layer
from ..core.sources import BandSubset, Rendered
from ..files.clouds import Cloudless, clouds_on
from ..files.reader import Raster
from ..pipeline.fitting import fit
from ..pipeline.output import check_data_types
from ..pipeline.planning import plan
from ..pipeline.request import Request
from ..pipeline.result import Result
from ..pipeline.surroundings import finest, headers, surroundings, within
from .mosaic import Grid, mosaic


@dataclass(frozen=True)
class Sharpened:
    """The results of a date's tiles, which have the same bands."""

    results: Sequence[Result]

    @classmethod
    def fit(
        cls,
        tiles: Sequence[Sequence[Layer]],
        request: Request,
        limits: Sequence[Area],
        progress: Progress,
    ) -> Sharpened:
        """Fits each tile on the ground in and around the `limits`."""
        results: list[Result] = []
        for number, layers in enumerate(tiles):
            planned = plan(_for_tile(request, layers, limits, progress), progress)
            first = results[0].plan if results else planned
            if len(planned.written) != len(first.written):
                progress.warn(
                    f"{planned.guide.label} has other bands than the first tile, and is left out."
                )
                continue
            check_data_types(planned, progress)
            results.append(
                fit(planned, progress.stage(number / len(tiles), (number + 1) / len(tiles)))
            )
        return cls(results)

    @property
    def misfit(self) -> float:
        return max(step.fit.misfit for result in self.results for step in result.steps)

    @property
    def guides(self) -> list[Raster]:
        """The sharpest bands of each tile, with gaps for its clouds."""
        return [*map(_clear_guide, self.results)]

    def on(self, grid: Grid, progress: Progress, *, with_errors: bool = False) -> Source:
        """Gives the output's bands, and after them their standard errors if asked."""

        def tile(result: Result) -> Raster:
            def read(window: Window) -> Image:
                image = result.read(window, progress)
                if not with_errors:
                    return image
                return Image.stacked([image, result.uncertainty(window, image, progress)])

            return _as_raster(result, 1 + with_errors, read)

        return mosaic([*map(tile, self.results)], grid)


def _for_tile(
    request: Request, layers: Sequence[Layer], limits: Sequence[Area], progress: Progress
) -> Request:
    """The extent and the mask are left to the series' grid, since the date has yet to be moved."""
    request = replace(
        request, input=layers, options=replace(request.options, extent=None, mask=None)
    )
    if not limits:
        return request
    fine, ratio = finest(headers(request, progress))
    window = Window.whole(fine.shape)
    for area in limits:
        window = window.intersect(fine.georeference.window_of(area, fine.shape))
    return within(request, surroundings(window, fine, ratio))


def _as_raster(result: Result, copies: int, read: Callable[[Window], Image]) -> Raster:
    guide, outline = result.plan.guide, result.outline
    bands = list(outline.bands) * copies
    return replace(guide, source=Rendered(guide.shape, len(bands), outline.area, read), bands=bands)


def _clear_guide(result: Result) -> Raster:
    guide, source = result.plan.guide, result.guide
    if guide.clouds:
        source = Cloudless(source, clouds_on(guide, guide.clouds))
    bands = [guide.bands[index] for index in guide.usable]
    return replace(guide, source=BandSubset(source, guide.usable), bands=bands)
