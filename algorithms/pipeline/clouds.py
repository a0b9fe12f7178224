"""Keeping flagged cloud and shadow out of a fit."""

from __future__ import annotations

from dataclasses import replace

from ..core.progress import Progress
from ..core.sources import sampled_pixels
from ..files.clouds import Cloudless, clouds_on
from ..files.reader import Raster
from .raster_pair import RasterPair

_FEWEST_CLEAR = 12 * 12  # coarse pixels; a fit on fewer would be worse than one on cloud
_SAMPLED = 250_000  # pixels


def without_clouds(pair: RasterPair, label: str, progress: Progress) -> RasterPair:
    """Gives the pair with gaps where either image is flagged, unless next to nothing is left."""
    flagged = [raster.clouds for raster in (pair.fine, pair.coarse) if raster.clouds]
    if not flagged:
        return pair
    coarse, area = pair.coarse, pair.sources.coarse_overlap
    shares = [
        sampled_pixels(clouds_on(coarse, clouds).read, area, progress, _SAMPLED) > 0
        for clouds in {id(one): one for one in flagged}.values()
    ]
    share = max(float(cloudy.mean()) if cloudy.size else 0.0 for cloudy in shares)
    if share and (1 - share) * area.area < _FEWEST_CLEAR:
        progress.warn(
            f"{label}: next to no ground is clear, so the fit is on what is flagged as cloud."
        )
        return pair
    if share:
        progress.log(f"Flagged as cloud or shadow, and left out of the fit: {share:.1%}.")
    return replace(pair, fine=_cloudless(pair.fine), coarse=_cloudless(coarse))


def _cloudless(raster: Raster) -> Raster:
    if not raster.clouds:
        return raster
    return replace(raster, source=Cloudless(raster.source, clouds_on(raster, raster.clouds)))
