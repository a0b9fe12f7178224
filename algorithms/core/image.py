"""Pixels with a validity mask, and the interface of anything that supplies them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from scipy import ndimage

from .blas import matmul
from .grid import Shape, Window


class Source(Protocol):
    """An image that may be too large to hold. `read` may be called from any thread."""

    @property
    def shape(self) -> Shape: ...

    @property
    def band_count(self) -> int: ...

    def read(self, window: Window) -> Image: ...


@dataclass(frozen=True)
class Image:
    """Pixels in memory: finite float32 `data` (band, row, column), and `valid` (row, column).

    `band_gaps` gives, for some bands, the valid pixels at which that band was not measured and
    `data` is an estimate. Methods can ignore it; those values are written as nodata.
    """

    data: np.ndarray
    valid: np.ndarray
    band_gaps: Mapping[int, np.ndarray] = field(default_factory=dict)

    @classmethod
    def stacked(cls, images: Sequence[Image], order: Sequence[int] | None = None) -> Image:
        """Stacks the images' bands, valid where any image is. `Completed` fills what they lack.

        With `order`, it is `with_bands(order)` of that, for one copy less.
        """
        valid = np.logical_or.reduce([image.valid for image in images])
        gaps, first = {}, 0
        for image in images:
            absent = valid & ~image.valid
            if absent.any():
                gaps.update({first + band: absent for band in range(image.band_count)})
            gaps.update({first + band: gap | absent for band, gap in image.band_gaps.items()})
            first += image.band_count
        if order is None:
            return cls(np.concatenate([image.data for image in images]), valid, gaps)
        bands = [band for image in images for band in image.data]
        gaps = {new: gaps[old] for new, old in enumerate(order) if old in gaps}
        return cls(np.stack([bands[old] for old in order]), valid, gaps)

    @classmethod
    def pasted(cls, window: Window, bands: int, parts: Sequence[tuple[Window, Image]]) -> Image:
        """Pastes `parts`, each at its place, into a new image of `window`. The rest is invalid."""
        data, valid = np.zeros((bands, *window.shape), np.float32), np.zeros(window.shape, bool)
        gaps: dict[int, np.ndarray] = {}
        for place, image in parts:
            shared = place.intersect(window)
            target, part = shared.within(window), image.read(shared.within(place))
            target.cut(data)[:] = part.data
            target.cut(valid)[:] = part.valid
            for band, gap in part.band_gaps.items():
                target.cut(gaps.setdefault(band, np.zeros_like(valid)))[:] = gap
        return cls(data, valid, gaps)

    @classmethod
    def of(cls, array: np.ndarray) -> Image:
        """Wraps a 2-D or 3-D array, in which NaN marks missing pixels."""
        data = np.asarray(array, np.float32).reshape(-1, *array.shape[-2:])
        valid = np.asarray(np.isfinite(data).all(axis=0))
        return cls(np.where(valid, data, np.float32(0)), valid)

    @property
    def shape(self) -> Shape:
        return self.data.shape[1], self.data.shape[2]

    @property
    def band_count(self) -> int:
        return self.data.shape[0]

    def read(self, window: Window) -> Image:
        gaps = {band: window.cut(gap) for band, gap in self.band_gaps.items()}
        return Image(window.cut(self.data), window.cut(self.valid), gaps)

    def copy(self) -> Image:
        """Gives an image whose data the caller may overwrite."""
        return Image(self.data.copy(), self.valid, self.band_gaps)

    def with_bands(self, indices: Sequence[int]) -> Image:
        gaps = {
            new: self.band_gaps[old] for new, old in enumerate(indices) if old in self.band_gaps
        }
        return Image(self.data[list(indices)], self.valid, gaps)

    @property
    def measured(self) -> np.ndarray:
        """The valid pixels that lack no band."""
        if not self.band_gaps:
            return self.valid
        return np.asarray(self.valid & ~np.logical_or.reduce(list(self.band_gaps.values())))

    def pixels(self) -> np.ndarray:
        """Gives the valid pixels, as (band, count)."""
        if self.valid.all():
            return self.data.reshape(self.band_count, -1)
        return self.data[:, self.valid]

    def filled(self) -> np.ndarray:
        """Gives the data with each gap taking its nearest valid pixel, so filters see no edge."""
        if self.valid.all() or not self.valid.any():
            return self.data
        rows, cols = ndimage.distance_transform_edt(
            ~self.valid, return_distances=False, return_indices=True
        )
        return self.data[:, rows, cols]


def pixels_of(images: Sequence[Image]) -> np.ndarray:
    """Gives the valid pixels of all the images, as (band, count)."""
    return np.concatenate([image.pixels() for image in images], axis=1)


def mix_bands(matrix: np.ndarray, data: np.ndarray) -> np.ndarray:
    """Multiplies each pixel of `data` (band, ...) by `matrix` (out, band)."""
    mixed = matmul(matrix.astype(data.dtype, copy=False), data.reshape(len(data), -1))
    return mixed.reshape(len(matrix), *data.shape[1:])


def per_band(values: np.ndarray) -> np.ndarray:
    """Shapes one value for each band so that it broadcasts over pixels."""
    return np.asarray(values, np.float32)[:, None, None]


def erode(valid: np.ndarray, reach: int) -> np.ndarray:
    """Keeps the pixels with only valid neighbours within `reach`. The image's edge is no gap."""
    if valid.all():
        return valid
    return np.asarray(ndimage.minimum_filter(valid, 2 * reach + 1, mode="nearest"))


def scattered_windows(area: Window, size: int) -> Iterator[Window]:
    """Tiles `area` with near-equal windows, ordered so that any first few are spread over it."""
    down, across = (max(1, round(side / size)) for side in area.shape)
    count = down * across
    stride = round(count * 0.618) or 1  # the golden ratio spreads every prefix most evenly
    while np.gcd(stride, count) != 1:
        stride += 1
    for turn in range(count):
        row, col = divmod((down // 2 * across + across // 2 + turn * stride) % count, across)
        yield Window.between(
            area.row + row * area.height // down,
            area.col + col * area.width // across,
            area.row + (row + 1) * area.height // down,
            area.col + (col + 1) * area.width // across,
        )


def without_ringing_negatives(result: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Clips, in place, the bands of a resampled image whose source has no negative value."""
    for band in np.flatnonzero(source.min(axis=(1, 2)) >= 0):
        np.maximum(result[band], 0, out=result[band])
    return result
