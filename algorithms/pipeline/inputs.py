"""The first steps of every fusion: opening both inputs, and aligning them."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Union

import numpy as np

from ..core.errors import FusionError
from ..core.grid import Geometry, Window, sigma_for_gain
from ..core.image import Image
from ..core.pair import Chip, Pair
from ..core.progress import Progress
from ..core.sensors import nominal_gain
from ..core.settings import MAX_RATIO, FusionOptions, Layer, LayerLike
from ..core.sources import BandSubset
from ..files.alignment import align, lower_label, no_overlap, stack
from ..files.georeference import Georeference
from ..files.naming import identified
from ..files.products import is_product
from ..files.products.opening import open_any
from ..files.products.saturation import without_saturated
from ..files.reader import Raster, open_raster
from ..files.repeats import each_band_once, require_one_scene
from ..measurement.measurement import Measurement

Layers = Union[LayerLike, Sequence[LayerLike]]

_LISTS = ("input", "guide")  # the parameters that take their further bands themselves
_MIN_OVERLAP = 4  # coarse pixels a side


def listed(layers: Layers) -> list[LayerLike]:
    return [layers] if isinstance(layers, (str, os.PathLike, Layer)) else list(layers)


def open_layers(
    layers: Layers,
    parameter: str,
    progress: Progress,
    nodata: float | None = None,
    *,
    sensor: str = "auto",
) -> Raster:
    """One layer, or several as the bands of one."""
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
) -> list[Raster]:
    """One layer or several, each on its own grid. A product gives the bands that suit `parameter`.

    `sensor` is the preset for bands that nothing else identifies. Without `mixed`, a product's PAN
    and thermal bands never come with its reflective ones.
    """
    layers = listed(layers)
    if not layers:
        raise FusionError(f"No layer was given as `{parameter}`; choose one.", parameter)
    further = parameter if parameter in _LISTS else f"{parameter}_extra"
    roles = [parameter] + [further] * (len(layers) - 1)
    opened = [
        open_any(layer, role, progress, nodata, as_spectrum=True, mixed=mixed)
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
    return [without_saturated(raster, progress) for raster in rasters]


@dataclass(frozen=True)
class Inputs:
    """Two aligned rasters. `area` is the part of the fine one that the output covers.

    `samples` is empty until `measuring.measure` fills it. `ground` is the same chips without the
    clouds and glints on which the two images disagree.
    """

    fine: Raster
    coarse: Raster
    geometry: Geometry
    area: Window
    options: FusionOptions
    samples: Sequence[Chip] = ()
    ground: Sequence[Chip] = ()
    measurement: Measurement | None = None
    findings: Mapping[str, str] = field(default_factory=dict)  # of a fitted method's result
    unmoved: Inputs | None = None  # as they were measured, before either was moved

    @classmethod
    def align(
        cls, fine: Raster, coarse: Raster, options: FusionOptions, progress: Progress
    ) -> Inputs:
        dem = open_raster(options.dem, "dem", progress) if options.dem else None
        coarse, geometry = align(fine, coarse, progress, dem)
        geometry = replace(
            geometry, sigma=sigma_for_gain(options.mtf or nominal_gain(options.sensor))
        )
        pair = Pair(fine.source, coarse.source, geometry)
        if not pair.overlap.area:
            raise no_overlap(fine, coarse)
        if geometry.ratio < 0.95:
            raise fine.refusal(
                f"has larger pixels than {lower_label(coarse)}, so the two look swapped; "
                f"give the sharper image as `{fine.parameter}`"
            )
        if geometry.ratio > MAX_RATIO:
            raise coarse.refusal(
                f"has pixels {geometry.ratio:.0f} times as large as those of {lower_label(fine)}, "
                f"past the limit of {MAX_RATIO}; reduce the sharper image first"
            )
        if min(pair.coarse_overlap.shape) < _MIN_OVERLAP:
            raise coarse.refusal(
                f"overlaps {lower_label(fine)} by under {_MIN_OVERLAP} pixels; choose layers that "
                "share more ground"
            )
        area = pair.overlap
        if options.extent:
            extent = options.extent
            area = area.intersect(
                extent
                if isinstance(extent, Window)
                else fine.georeference.window_of(extent, fine.shape)
            )
            if not area.area:
                raise FusionError(
                    f"The extent lies outside the overlap of {lower_label(fine)} and "
                    f"{lower_label(coarse)}; move it, or leave it empty.",
                    "extent",
                )
        return cls(fine, coarse, geometry, area, options)

    @property
    def pair(self) -> Pair:
        """The usable bands of both."""
        fine, coarse = (
            BandSubset(raster.source, raster.usable) for raster in (self.fine, self.coarse)
        )
        return Pair(fine, coarse, self.geometry)

    @property
    def wavelengths(self) -> tuple[list[float | None], list[float | None]]:
        """Of the usable bands of the fine raster, and of the coarse one."""
        fine, coarse = (
            [band.wavelength for band in raster.bands if band.usable]
            for raster in (self.fine, self.coarse)
        )
        return fine, coarse

    @property
    def files(self) -> list[str]:
        return [*self.fine.files, *self.coarse.files]

    @property
    def georeference(self) -> Georeference:
        """Of the output. A fine image that has none borrows the coarse one's."""
        ours, theirs = self.fine.georeference, self.coarse.georeference
        if not ours.transform and (theirs.transform or (theirs.gcps and not ours.gcps)):
            step, origin = self.geometry.step, self.geometry.origin
            inverse = Geometry(
                (1 / step[0], 1 / step[1]), (-origin[0] / step[0], -origin[1] / step[1])
            )
            ours = replace(theirs.regridded(inverse), rpc=ours.rpc)
        elif ours.transform and not ours.crs and theirs.transform:
            ours = replace(ours, crs=theirs.crs)
        return ours.of_window(self.area)

    def metres(self, vectors: np.ndarray) -> np.ndarray | None:
        """The lengths of (..., 2) vectors in fine pixels, if either layer is georeferenced."""
        for raster, step in ((self.fine, (1, 1)), (self.coarse, self.geometry.step)):
            if (axes := raster.georeference.ground_axes(raster.shape)) is not None:
                return np.asarray(np.linalg.norm(vectors / step @ axes, axis=-1))
        return None

    def with_chips(self, change: Callable[[Chip], Chip]) -> Inputs:
        samples = [change(chip) for chip in self.samples]
        ground = samples if self.ground is self.samples else [change(c) for c in self.ground]
        return replace(self, samples=samples, ground=ground)

    def enlarged(self, window: Window) -> Image:
        """All coarse bands on a window of the fine image, by nearest neighbour."""
        chip, inner = Pair(self.fine.source, self.coarse.source, self.geometry).chip(window, 1)
        nearest = partial(chip.resampler.nearest, window=inner)
        gaps = {band: nearest(gap) for band, gap in chip.coarse.band_gaps.items()}
        return Image(nearest(chip.coarse.data), chip.valid(inner), gaps)

    def holding(self, chip: Chip) -> Inputs:
        """The same bands, with the pixels and grids of `chip` and nothing yet measured."""
        frame = Georeference((0, 2, 0, 0, 0, -2))
        fine, coarse = (
            replace(
                raster,
                source=image,
                georeference=georeference,
                bands=[replace(raster.bands[i], scale=1.0, offset=0.0) for i in raster.usable],
            )
            for raster, image, georeference in (
                (self.fine, chip.fine, frame),
                (self.coarse, chip.coarse, frame.regridded(chip.geometry)),
            )
        )
        return Inputs.align(fine, coarse, self.options, Progress().muted())


def open_pan_and_ms(
    pan: LayerLike, ms: Layers, options: FusionOptions, progress: Progress
) -> Inputs:
    fine = open_layers(pan, "pan", progress, options.nodata)
    coarse = open_layers(ms, "ms", progress, options.nodata, sensor=options.sensor)
    require_one_band(fine, len(coarse.bands))
    return Inputs.align(fine, coarse, options, progress)


def require_one_band(pan: Raster, coarse_bands: int) -> None:
    if len(pan.bands) > 1:
        remedy = (
            ", so the two look swapped; swap them"
            if coarse_bands == 1
            else "; choose the panchromatic image, or use the Sharpen tool, which takes any guide"
        )
        raise pan.refusal(f"has {len(pan.bands)} bands where a PAN has one{remedy}")
