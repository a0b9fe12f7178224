"""A first look at each date: where it has data, and how much of that is clear."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from ..core.errors import FusionError
from ..core.image import scattered_windows
from ..core.progress import Progress, reading
from ..core.settings import Area, FusionOptions, Layer
from ..core.sources import BandSubset
from ..files.masking import Mask
from ..files.products.opening import open_clouds
from ..files.reader import Raster
from ..pipeline.opening import open_each
from .dates import Date
from .mosaic import Grid, footprint, mosaic

_SIDE, _WINDOWS = 128, 25  # of the sample


@dataclass(frozen=True)
class Survey:
    """What a date shows of the area.

    Attributes:
        date: With only the tiles that are needed.
        footprints: One for each of those.
        cloud_share: Of its valid pixels, if it has flags.
        clear: The square metres that are valid, and not flagged.
        brightness: Of its first band, which stands in for the flags where it has none.
    """

    date: Date
    footprints: Sequence[Area]
    cloud_share: float | None
    clear: float
    brightness: float


def survey(
    date: Date, limits: Sequence[Area], options: FusionOptions, progress: Progress
) -> Survey:
    """Reads the date's flags within the `limits`, and none of its images if it has flags."""
    seen = [(tile, *_telling_band(tile, limits, options, progress)) for tile in date.tiles]
    # By CRS, so that the same UTM zone leads on every date.
    seen.sort(key=lambda entry: entry[1].georeference.crs)
    seen = [entry for entry in seen if _grid([entry[1]], limits).whole.area]
    if not seen:
        raise FusionError("The scene lies outside the area; check `extent` and `mask`.", "extent")
    grid = _grid([raster for _, raster, _ in seen], limits)
    if seen[1:] and limits:
        alone = (
            one for one in seen if np.isfinite(_sample([one[1]], grid, options, progress)).all()
        )
        seen = list(islice(alone, 1)) or seen
    tiles, rasters, flagged = zip(*seen)
    values = _sample(rasters, grid, options, progress)
    valid = values[np.isfinite(values)]
    mean = float(valid.mean()) if valid.size else 0.0
    cloud_share = mean if all(flagged) and valid.size else None
    metres = rasters[0].pixel_metres
    ground = grid.whole.area * (1.0 if metres is None else float(metres.prod()))
    return Survey(
        replace(date, tiles=tiles),
        [footprint(raster) for raster in rasters],
        cloud_share,
        ground * valid.size / max(values.size, 1) * (1 - (cloud_share or 0)),
        0.0 if all(flagged) else mean,
    )


def clearest_first(surveys: Sequence[Survey]) -> list[Survey]:
    """Ranks by clear ground. Of equals, the darkest has least haze; then the earliest leads."""
    most = max((one.clear for one in surveys), default=0) or 1

    def rank(one: Survey) -> tuple[object, ...]:
        digits = 1 if one.cloud_share is None else 3
        return -round(one.clear / most, digits), one.brightness, one.date.time

    return sorted(surveys, key=rank)


def _telling_band(
    tile: Sequence[Layer], limits: Sequence[Area], options: FusionOptions, progress: Progress
) -> tuple[Raster, bool]:
    """Opens the tile's clouds, or else its first band, and tells whether it is the clouds."""
    layers, quiet = (
        [replace(one, within=limits[0] if limits else None) for one in tile],
        progress.muted(),
    )
    band = None if layers[1:] else open_clouds(layers[0], quiet)
    if band is None:
        first = open_each(layers, "input", quiet, options.nodata, whole=not layers[1:])[0]
        band = first.clouds or replace(
            first, source=BandSubset(first.source, first.usable[:1]), bands=first.bands[:1]
        )
        is_flags = first.clouds is not None
    else:
        is_flags = True
    if not band.georeference.transform:
        raise band.refusal("is on no map, so it has no place in a series; orthorectify it first")
    return band, is_flags


def _grid(rasters: Sequence[Raster], limits: Sequence[Area]) -> Grid:
    return Grid.holding(rasters[0].georeference, [*map(footprint, rasters)], limits)


def _sample(
    rasters: Sequence[Raster], grid: Grid, options: FusionOptions, progress: Progress
) -> np.ndarray:
    """Gives values from all over the grid's part of the mask, with NaN where there is no data."""
    source, values = mosaic(rasters, grid), []
    mask = Mask(options.mask, grid.georeference, grid.shape) if options.mask else None
    with reading(progress):
        for window in islice(scattered_windows(grid.whole, _SIDE), _WINDOWS):
            progress.check()
            image = source.read(window)
            found = np.where(image.valid, image.data[0], np.nan)
            values.append(found[mask.inside(window)] if mask else found.ravel())
    return np.concatenate(values)
