"""Opening a tool's layers and products."""

from __future__ import annotations

from dataclasses import replace

from ..core.errors import FusionError
from ..core.progress import Progress
from ..core.settings import FusionOptions, Layer, LayerLike
from ..files.alignment import stack
from ..files.clouds import clouds_among
from ..files.naming import identified
from ..files.products import is_product
from ..files.products.opening import open_any
from ..files.products.saturation import without_saturated
from ..files.reader import Raster
from ..files.repeats import each_band_once, require_one_scene
from .raster_pair import RasterPair
from .request import Layers, listed

_LISTS = ("input", "guide")  # the parameters that take their further bands themselves


def open_layers(
    layers: Layers,
    parameter: str,
    progress: Progress,
    nodata: float | None = None,
    *,
    sensor: str = "auto",
) -> Raster:
    """Opens one layer, or several as the bands of one."""
    return stack(
        open_each(layers, parameter, progress, nodata, sensor=sensor, mixed=False), progress
    )


def open_each(
    layers: Layers,
    parameter: str,
    progress: Progress,
    nodata: float | None = None,
    *,
    sensor: str = "auto",
    mixed: bool = True,
    named: str = "",
    whole: bool = False,
) -> list[Raster]:
    """Opens each layer on its own grid. A product gives the bands that suit `parameter`.

    `sensor` is the preset for bands that nothing else identifies. Without `mixed`, a product's PAN
    and thermal bands never come with its reflective ones. `named` and `whole` are `open_any`'s.
    """
    layers = listed(layers)
    if not layers:
        raise FusionError(f"No layer was given as `{parameter}`; choose one.", parameter)
    further = parameter if parameter in _LISTS else f"{parameter}_extra"
    roles = [parameter] + [further] * (len(layers) - 1)
    opened = [
        open_any(
            layer, role, progress, nodata, as_spectrum=True, mixed=mixed, named=named, whole=whole
        )
        for layer, role in zip(layers, roles)
    ]
    sources = (layer.source if isinstance(layer, Layer) else layer for layer in layers)
    rasters = each_band_once(opened, [*map(is_product, sources)], progress)
    for raster in rasters:
        if not raster.usable and (len(rasters) == 1 or raster.bands[0].empty):
            raise raster.refusal("has no valid pixels; check its nodata value and bad-band list")
        if raster.georeference.is_swath:
            kept = "only control points are" if raster.georeference.gcps else "nothing is"
            progress.warn(
                f"{raster.label} is placed by geolocation arrays, of which {kept} kept; for exact "
                "positions, warp it to a map first (gdalwarp -geoloc)."
            )
    rasters = identified(rasters, sensor)
    require_one_scene(rasters, progress)
    if clouds := clouds_among(rasters):
        rasters = [replace(raster, clouds=raster.clouds or clouds) for raster in rasters]
    return [without_saturated(raster, progress) for raster in rasters]


def open_pan_and_ms(
    pan: LayerLike, ms: Layers, options: FusionOptions, progress: Progress
) -> RasterPair:
    fine = open_layers(pan, "pan", progress, options.nodata)
    coarse = open_layers(ms, "ms", progress, options.nodata, sensor=options.sensor)
    require_one_band(fine, len(coarse.bands))
    return RasterPair.align(fine, coarse, options, progress)


def require_one_band(pan: Raster, coarse_bands: int) -> None:
    if len(pan.bands) > 1:
        remedy = (
            ", so the two look swapped; swap them"
            if coarse_bands == 1
            else "; choose the panchromatic image, or use the Sharpen tool, which takes any guide"
        )
        raise pan.refusal(f"has {len(pan.bands)} bands where a PAN has one{remedy}")
