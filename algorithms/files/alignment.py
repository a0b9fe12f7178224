"""Laying one raster's grid on another's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from osgeo import gdal, gdal_array

from ..core.completion import Completed
from ..core.errors import FusionError
from ..core.grid import Geometry, Shape, Window
from ..core.image import Image, without_ringing_negatives
from ..core.progress import Progress
from ..core.redaction import display_name
from .bands import band_names_of
from .calls import checked
from .georeference import Georeference, spatial_reference
from .reader import Raster
from .sensor_placement import MARGIN, are_placed_by_rpcs, placed_by_rpcs

_TOLERANCE = 0.02  # pixels, anywhere in the image


def lower_label(raster: Raster) -> str:
    """Returns the raster's label as it stands in the middle of a sentence."""
    return "t" + raster.label[1:]


def align(
    fine: Raster, coarse: Raster, progress: Progress, dem: Raster | None = None
) -> tuple[Raster, Geometry]:
    """Returns the coarse raster, warped if its axes are not the fine one's, and where it lies.

    `dem` gives the ground's height, for layers that are placed through their RPCs.
    """
    for swath, other in ((fine, coarse), (coarse, fine)):
        if swath.georeference.is_swath and other.georeference.transform and other.georeference.crs:
            raise swath.refusal(
                f"is a swath with geolocation arrays, and {lower_label(other)} is on a map; warp "
                "the swath to that map first (Raster > Projections > Warp, or gdalwarp -geoloc)"
            )
    if are_placed_by_rpcs(fine, coarse):
        if (found := placed_by_rpcs(fine, coarse, dem, progress)) is None:
            raise no_overlap(fine, coarse)
        return found
    if dem:
        progress.warn(f"{dem.label} is not used, as the layers are not placed through RPCs.")
    if not _both_georeferenced(fine, coarse):
        return coarse, _same_extent(fine, coarse, progress)
    ours, theirs = fine.georeference, coarse.georeference
    if bool(ours.crs) != bool(theirs.crs):
        bare, known = (coarse, fine) if ours.crs else (fine, coarse)
        progress.log(
            f"{bare.label} has no CRS, so it is taken to be in that of {lower_label(known)}."
        )
    elif not ours.crs:
        progress.log(
            "Neither layer has a CRS, so both geotransforms are taken to be in the same one."
        )
    height, width = coarse.shape
    points = _lattice(Window.whole(coarse.shape))
    with checked(lambda cause: coarse.refusal(f"cannot be reprojected ({cause}); check its CRS")):
        placed = theirs.project(points, ours, fine.shape)
        cell = theirs.project(
            np.array([[0, 0], [1, 0], [0, 1]]) + np.array([width, height]) // 2, ours, fine.shape
        )
    if not np.isfinite(cell).all():
        raise no_overlap(fine, coarse)
    step = (placed[-1] - placed[0]) / (width, height)
    if (step > 0).all() and np.abs(placed[0] + points * step - placed).max() < _TOLERANCE:
        # Rounding keeps a whole ratio whole, whatever the geotransforms' last digits say.
        step, origin = np.round(step, 9).tolist(), np.round(placed[0], 5).tolist()
        return coarse, Geometry((step[1], step[0]), (origin[1], origin[0]))
    progress.log(
        f"{coarse.label} is in another CRS or orientation, and is warped onto {lower_label(fine)}."
    )
    # The new grid keeps the old pixel size and shares a corner with it, so a flip loses nothing.
    step = np.linalg.norm(cell[1:] - cell[0], axis=0)
    low = np.maximum(np.nanmin(placed, axis=0), -MARGIN * step)
    high = np.minimum(np.nanmax(placed, axis=0), np.array(fine.shape[::-1]) + MARGIN * step)
    low = cell[0] + np.floor((low - cell[0]) / step + 1e-6) * step
    cols, rows = np.ceil((high - low) / step - 1e-6).astype(int).tolist()
    if min(rows, cols) < 1:
        raise no_overlap(fine, coarse)
    geometry = Geometry((float(step[1]), float(step[0])), (float(low[1]), float(low[0])))
    return warp(coarse, ours.regridded(geometry), (rows, cols)), geometry


def no_overlap(fine: Raster, coarse: Raster) -> FusionError:
    return coarse.refusal(
        f"does not overlap {lower_label(fine)}; choose layers of the same place, and check their "
        "CRSs"
    )


def _both_georeferenced(first: Raster, second: Raster) -> bool:
    def pixel_counts_only(raster: Raster) -> bool:
        reference = raster.georeference
        return not reference.crs and np.array_equal(np.abs(reference.matrix[:2, :2]), np.eye(2))

    if first.shape != second.shape and pixel_counts_only(first) and pixel_counts_only(second):
        return False
    return bool(first.georeference.transform and second.georeference.transform)


def _same_extent(fine: Raster, coarse: Raster, progress: Progress) -> Geometry:
    rows, cols = (ours / theirs for ours, theirs in zip(fine.shape, coarse.shape))
    if abs(math.log(rows / cols)) > max(0.01, 1.2 / min(*coarse.shape, *fine.shape)):
        raise coarse.refusal(
            f"({coarse.shape[1]} x {coarse.shape[0]} pixels) and {lower_label(fine)} "
            f"({fine.shape[1]} x {fine.shape[0]}) are not both georeferenced, and their shapes "
            "cannot cover one extent; georeference both, or cut them to the same ground"
        )
    progress.log(
        "The layers do not both have a geotransform, so they are taken to cover one extent."
    )
    return Geometry((rows, cols))


def _lattice(window: Window) -> np.ndarray:
    """Spreads (column, row) points over a window, from its top left corner to its bottom right."""
    cols, rows = np.meshgrid(
        np.linspace(window.col, window.right, 9), np.linspace(window.row, window.bottom, 9)
    )
    return np.column_stack([cols.ravel(), rows.ravel()])


def warp(raster: Raster, target: Georeference, shape: Shape) -> Raster:
    source = _Warped(raster, target, shape)
    return replace(raster, source=source, georeference=target, may_have_gaps=True)


@dataclass(frozen=True)
class _Warped:
    """Warps each window of a raster as it is read, so that every kind of gap is honoured."""

    raster: Raster
    target: Georeference
    shape: Shape

    @property
    def band_count(self) -> int:
        return self.raster.source.band_count

    def read(self, window: Window) -> Image:
        data = np.zeros((self.band_count, *window.shape), np.float32)
        masks = np.zeros((1, *window.shape), np.uint8)
        gapped: list[int] = []
        with checked(
            lambda cause: self.raster.refusal(f"cannot be warped ({cause}); check its CRS")
        ):
            points = self.target.project(
                _lattice(window), self.raster.georeference, self.raster.shape
            )
            points = np.clip(np.nan_to_num(points), -10, 10 + max(self.raster.shape)).astype(int)
            (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
            needed = Window.between(top, left, bottom, right).padded(8, self.raster.shape)
            if needed.area and window.area:
                image = self.raster.source.read(needed)
                filled = image.filled()
                are_images = np.array([band.is_image for band in self.raster.bands])
                for bands, kernel in ((are_images, "lanczos"), (~are_images, "near")):
                    if bands.any():
                        part = data[bands]
                        self._resample(filled[bands], needed, part, window, kernel)
                        data[bands] = part
                gapped = list(image.band_gaps)
                masks = np.zeros((1 + len(gapped), *window.shape), np.uint8)
                theirs = np.array([image.valid, *image.band_gaps.values()], np.uint8)
                self._resample(theirs, needed, masks, window, "near")
                without_ringing_negatives(data, filled)
        return Image(data, masks[0] > 0, dict(zip(gapped, masks[1:] > 0)))

    def _resample(
        self, source: np.ndarray, at: Window, out: np.ndarray, window: Window, kernel: str
    ) -> None:
        ours, theirs = self.target.of_window(window), self.raster.georeference.of_window(at)
        datasets = gdal_array.OpenArray(out), gdal_array.OpenArray(np.ascontiguousarray(source))
        for dataset, reference in zip(datasets, (ours, theirs)):
            Georeference(
                reference.matrix[:2, [2, 0, 1]].ravel().tolist(),
                "" if ours.same_crs(theirs) else reference.crs,
            ).write(dataset)
        # An exact transformer and a fixed kernel width make the result independent of the window.
        gdal.Warp(
            *datasets, resampleAlg=kernel, errorThreshold=0, warpOptions=["XSCALE=1", "YSCALE=1"]
        )
        datasets[0].FlushCache()


def stack(rasters: Sequence[Raster], progress: Progress) -> Raster:
    """Joins the rasters' bands in the order given, on the finest of their grids."""
    first = rasters[0]
    if len(rasters) == 1:
        return first
    ratios = [align(first, raster, progress.muted())[1].ratio for raster in rasters]
    finest = rasters[int(np.argmin(np.round(ratios, 3)))]
    parts = [on_grid_of(finest, raster, progress) for raster in rasters]
    bands = [
        replace(band, name=band.name or _lone_band_name(part))
        for part in parts
        for band in part.bands
    ]
    usable = [index for index, band in enumerate(bands) if band.usable]
    label = f"{first.label}, with its further bands,"
    return replace(
        first,
        source=Completed(
            [part.source for part in parts], usable, label, progress, band_names_of(bands)
        ),
        georeference=finest.georeference,
        bands=bands,
        dtype=np.result_type(*(part.dtype for part in parts)),
        nodata=next((part.nodata for part in parts if part.nodata is not None), None),
        may_have_gaps=any(part.may_have_gaps for part in parts),
        files=[file for part in parts for file in part.files],
    )


def _lone_band_name(raster: Raster) -> str:
    return Path(display_name(raster.files[0])).stem if len(raster.bands) == 1 else ""


def grid_offset(geometry: Geometry, shape: Shape) -> float:
    """Returns how far, in pixels, a grid of `shape` strays from the one that it lies on."""
    ends = [
        origin + side * (step - 1)
        for origin, side, step in zip(geometry.origin, shape, geometry.step)
    ]
    return max(abs(value) for value in (*geometry.origin, *ends))


def on_grid_of(target: Raster, raster: Raster, progress: Progress) -> Raster:
    aligned, geometry = align(target, raster, progress.muted())
    if aligned.shape == target.shape and grid_offset(geometry, target.shape) < _TOLERANCE:
        return aligned
    if not geometry.fine_window(Window.whole(aligned.shape), target.shape).area:
        raise no_overlap(target, raster)
    progress.log(f"{raster.label} is resampled onto the grid of {lower_label(target)}.")
    if _both_georeferenced(target, raster):
        return warp(raster, target.georeference, target.shape)
    frame = Georeference((0, 1, 0, 0, 0, -1))
    return warp(replace(aligned, georeference=frame.regridded(geometry)), frame, target.shape)


def shared_windows(first: Raster, second: Raster, progress: Progress) -> tuple[Window, Window]:
    """Finds the window of each raster that both cover, and refuses rasters on different grids."""

    def differs(how: str) -> FusionError:
        return second.refusal(
            f"is not on the grid of {lower_label(first)}, as {how}; choose layers on one grid, or "
            "warp one to the other"
        )

    wholes = Window.whole(first.shape), Window.whole(second.shape)
    sizes = (
        f"{second.shape[1]} x {second.shape[0]} pixels against {first.shape[1]} x {first.shape[0]}"
    )
    ours, theirs = first.georeference, second.georeference
    if not (ours.transform and theirs.transform):
        if first.shape != second.shape:
            raise differs(f"it has {sizes}")
        return wholes
    if not ours.same_crs(theirs):
        raise differs(
            f"its CRS is {spatial_reference(theirs.crs).GetName()} against "
            f"{spatial_reference(ours.crs).GetName()}"
        )
    placed = np.linalg.solve(ours.matrix, theirs.matrix)
    if np.abs(placed[:2, :2] - np.eye(2)).max() * max(second.shape) > 5 * _TOLERANCE:
        (x, y), (own_x, own_y) = (np.diag(reference.matrix)[:2] for reference in (theirs, ours))
        raise differs(
            f"its pixel size or orientation is ({x:.6g}, {y:.6g}) against ({own_x:.6g}, "
            f"{own_y:.6g}), with {sizes}"
        )
    left, top = placed[:2, 2].tolist()
    window = Window(round(top), round(left), *second.shape)
    shared = window.intersect(wholes[0])
    if max(abs(top - window.row), abs(left - window.col)) > 5 * _TOLERANCE or shared not in (
        window,
        wholes[0],
    ):
        raise differs(f"its origin is {left:.3g} columns and {top:.3g} rows away, with {sizes}")
    if first.shape != second.shape:
        progress.log(
            f"{second.label} differs in extent from {lower_label(first)}, with {sizes}; only what "
            "they share is scored."
        )
    return shared, shared.within(window)
