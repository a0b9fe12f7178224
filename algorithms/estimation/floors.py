"""Keeping dark ground from going black, and a band from going negative where its source does not.

No ground is much darker than a band's haze, the light that the air itself sends. Injected detail
does not know that. So values below the darkest coarse pixels are bent onto an exponential tail, and
what that adds is taken from the pixels around, since raising alone would brighten dark water.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..core.extremes import nearby
from ..core.grid import Shape, Window
from ..core.image import pixels_of
from ..core.pair import Chip
from ..core.resample import smooth
from .sampling import first_chips, gathered, safe_divide

REACH = 12  # fine pixels: two blurs of _SIGMA

_SIGMA = 1.8
_CELL = 16
_CROWDED = 0.4  # of the cells; the boxes around so many take longer than the whole band
_SIDE_BY_SIDE = ndimage.generate_binary_structure(2, 1)
_PIXELS = 20_000
_MOST_LOWERED = (0.25, 0.85)  # of the darkest coarse pixels' level, without trust and with it
_DEPTH = 0.15  # of the way from the haze up to the mean; 0.1 to 0.5 score alike in training
_MAX_DEPTH = 0.2  # of the haze itself, so that band ratios stay meaningful
_SLACK = 0.1  # a coarse pixel that is darker by less than this share needs no room of its own


def darkest(pixels: np.ndarray) -> np.ndarray:
    """Estimates each band's haze as the 0.1th percentile of (band, pixel) values."""
    return np.asarray(np.quantile(pixels[:, :: pixels.shape[1] // 25_000 + 1], 0.001, axis=1))


@dataclass(frozen=True)
class Floors:
    """The lower limits of a result's bands. Each array has a value for each band.

    Attributes:
        offsets: The value that a stored 0 stands for. A band stays above it and above 0.
        haze: The level at which the tail begins.
        depth: How far the tail reaches below that.
    """

    offsets: np.ndarray
    haze: np.ndarray
    depth: np.ndarray

    @classmethod
    def at_zero(cls, offsets: np.ndarray) -> Floors:
        """Makes floors that only keep the bands from going negative."""
        return cls(offsets, np.full(len(offsets), -np.inf), np.zeros(len(offsets)))

    def with_haze(self, bands: list[int], chips: Sequence[Chip], trust: float = 0) -> Floors:
        """Adds a tail for these `bands`, which are the coarse bands of the chips.

        Fine pixels reach lower than coarse ones, and the guide shows by how much. `trust`, from
        0 to 1, is how far the guide sees these very bands, and not only their brightness.
        """
        pixels = pixels_of([chip.coarse for chip in chips])
        chips = first_chips(chips, _PIXELS)
        fine = darkest(pixels_of([chip.fine for chip in chips]))
        reduced = gathered((chip.reduced for chip in chips), (chip.trusted for chip in chips))
        level = darkest(reduced)
        lower = np.median(safe_divide(level - fine, reduced.mean(axis=1) - level)).clip(0)
        haze, depth = self.haze.copy(), self.depth.copy()
        haze[bands] = darkest(pixels)
        span = np.maximum(pixels.mean(axis=1, dtype=float) - haze[bands], 0)
        most = float(np.interp(trust, (0, 1), _MOST_LOWERED))
        haze[bands] -= np.minimum(lower * span, most * np.abs(haze[bands]))
        depth[bands] = _DEPTH * span
        return Floors(self.offsets, haze, depth)

    def lift(self, fused: np.ndarray, chip: Chip, window: Window) -> None:
        """Raises the bands on a `window` of the chip, in place."""
        zeros = np.maximum(self.offsets, 0)
        levels = np.maximum(self.haze, zeros).astype(np.float32)
        low = np.flatnonzero(fused.min(axis=(1, 2)) < levels)
        if not low.size:
            return
        valid = np.ascontiguousarray(chip.valid(window))
        around = nearby(np.minimum, np.where(chip.coarse.valid, chip.coarse.data[low], np.inf), 1)
        cells = chip.resampler.nearest(np.arange(around[0].size).reshape(around[0].shape), window)
        for band, least in zip(low, around):
            places = np.flatnonzero(fused[band] < levels[band])
            places = places[valid.take(places)]
            # Ground that is darker than the sample's has a lower floor, and negative ground none.
            least = least.take(cells.take(places))
            zero = np.where(least >= zeros[band], zeros[band], min(self.offsets[band], 0))
            knee = np.maximum(np.minimum(self.haze[band], least + _SLACK * (least - zero)), zero)
            values = fused[band].take(places)
            bent = (values < knee) & (least >= zero)
            places, values, knee, zero = (x[bent] for x in (places, values, knee, zero))
            depth = np.minimum(self.depth[band], _MAX_DEPTH * (knee - zero)) + 1e-30
            raised = knee + depth * np.expm1((values - knee) / depth)
            if places.size:
                _raise(fused[band], places, np.maximum(raised, zero), levels[band], valid)


def _raise(
    band: np.ndarray, places: np.ndarray, raised: np.ndarray, level: float, valid: np.ndarray
) -> None:
    """Sets the flattened band's `places`, at the cost of the pixels nearby that exceed `level`."""
    rows, cols = np.divmod(places, band.shape[1])
    for box, own in _clusters(rows, cols, band.shape):
        part, at = box.cut(band), (rows[own] - box.row, cols[own] - box.col)
        spare = np.subtract(part, level)
        np.maximum(spare, 0, out=spare)
        if not (clear := box.cut(valid)).all():
            spare *= clear
        deficit = raised[own] - part[at]
        asked = np.zeros_like(spare)
        asked[at] = deficit / (np.maximum(smooth(spare, _SIGMA)[at], 1e-3 * deficit) + 1e-30)
        share = smooth(asked, _SIGMA)
        spare *= np.minimum(share, 1, out=share)
        part -= spare
        part[at] = raised[own]


def _clusters(
    rows: np.ndarray, cols: np.ndarray, shape: Shape
) -> Iterator[tuple[Window, np.ndarray]]:
    """Yields a roomy box around each group of pixels, with the indices of its members."""
    cells = np.zeros([side // _CELL + 1 for side in shape], bool)
    cells[rows // _CELL, cols // _CELL] = True
    cells = nearby(np.logical_or, cells, 1)
    if cells.mean() > _CROWDED:
        yield Window.whole(shape), np.arange(len(rows))
        return
    labels, _ = ndimage.label(cells, _SIDE_BY_SIDE)
    groups = labels[rows // _CELL, cols // _CELL]
    for label, (down, across) in enumerate(ndimage.find_objects(labels), 1):
        box = Window.between(
            *(_CELL * edge for edge in (down.start, across.start, down.stop, across.stop))
        )
        yield box.intersect(Window.whole(shape)), np.flatnonzero(groups == label)
