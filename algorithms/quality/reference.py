"""Indices that compare an image with a reference on the same grid.

ERGAS: L. Wald, "Quality of high resolution synthesised images: is there a simple criterion?",
    Fusion of Earth Data, 2000.
SAM: R. H. Yuhas, A. F. H. Goetz and J. W. Boardman, "Discrimination among semi-arid landscape
    endmembers using the spectral angle mapper (SAM) algorithm", JPL Airborne Geoscience Workshop,
    1992.
SCC: J. Zhou, D. L. Civco and J. A. Silander, "A wavelet transform method to merge Landsat TM and
    SPOT panchromatic data", International Journal of Remote Sensing 19(4), 1998.

PSNR, RMSE and Pearson's CC have their textbook forms. `windows` cites UIQI and SSIM, and `q2n` Q2n.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..core.grid import Window
from ..core.image import Image, Source, erode
from ..core.progress import Progress
from ..core.tiling import Tiling, in_parallel
from .q2n import q2n
from .windows import (
    BLOCK,
    Blocks,
    Index,
    SlidingWindows,
    block_groups,
    powers,
    ratio_or_one,
    ssim,
    ssim_taps,
    wang_bovik,
    weighted_mean,
    weights_for,
)

Sums = dict[str, np.ndarray]

MAX_PSNR = 200.0  # dB; identical bands score this, which a model can compare and JSON can hold
_SSIM_SIDE = 11  # with the sigma and constants in `windows`, as Wang and others (2004) chose
_PIECE = 256  # pixels a side whose sums stay in the processor's cache


@dataclass(frozen=True)
class Scores:
    """An image's indices: `overall` has all, and `per_band` those that a single band can have.

    `pixels` were compared. At `unscored` more, the reference has data, but an image lacks a band
    or the result all of them.
    """

    overall: dict[str, float]
    per_band: dict[str, np.ndarray]
    pixels: int
    unscored: int = 0


def total(parts: Iterable[Sums]) -> Sums:
    sums: Sums = defaultdict(lambda: np.zeros(()))
    for part in parts:
        for key, value in part.items():
            sums[key] = sums[key] + value
    return sums


def rms_errors(reference: np.ndarray, fused: np.ndarray) -> np.ndarray:
    """Computes each pixel's root mean square error over its bands."""
    squares = sum(np.square(np.subtract(x, y, dtype=float)) for x, y in zip(reference, fused))
    return np.asarray(np.sqrt(squares / len(reference)))


def score(
    reference: Source,
    fused: Source,
    ratio: float,
    progress: Progress,
    *,
    tiling: Tiling | None = None,
    error_map: Callable[[Window, Image], None] | None = None,
) -> Scores | None:
    """Computes PSNR, SSIM, CC, UIQI, RMSE, ERGAS, SAM, Q2N and SCC, tile by tile.

    Args:
        reference: The true image.
        fused: The result, with the same bands on the same grid.
        ratio: The coarse input's pixel size over the result's; only ERGAS uses it.
        progress: The run's callbacks.
        tiling: Overrides the tiles' size and the number of threads.
        error_map: Receives each tile's window, and its pixels' RMS errors and spectral angles.

    Returns:
        The scores, or None if no pixel is valid in both images.

    Example:
        A result that is 10% too bright has the right colours and the right pattern.

        >>> truth = 100 + 10 * np.tile([-1, 1], (3, 32, 16))
        >>> found = score(Image.of(truth), Image.of(1.1 * truth), 4, Progress()).overall
        >>> {name: round(value, 2) for name, value in found.items()}
        {'PSNR': 20.78, 'SSIM': 0.99, 'CC': 1.0, 'UIQI': 0.99, 'RMSE': 10.05, 'ERGAS': 2.51,
         'SAM': 0.0, 'Q2N': 0.84, 'SCC': 1.0}
    """
    whole, bands = Window.whole(reference.shape), reference.band_count
    plan = tiling or Tiling.plan(whole, 100 + 14 * bands, BLOCK, 256 if bands <= 256 else 64)
    windows = whole.tiles(plan.side)
    centres, peak = _survey(reference, fused, windows, progress.stage(0, 0.1), plan.threads)

    def tile_sums(window: Window) -> tuple[Sums, np.ndarray, Image | None]:
        around = _with_margin(window, whole)
        x, y = reference.read(around), fused.read(around)
        tile = _ScoredTile(x.data, y.data, x.measured & y.measured, window.within(around))
        valid = tile.inner.cut(tile.valid)
        angles = np.zeros(tile.valid.shape, np.float32)
        parts = [{"unscored": tile.inner.cut(x.valid).sum() - valid.sum()}]
        for piece in tile.inner.tiles(_PIECE):
            sums, piece.cut(angles)[:] = tile.piece(piece).sums(centres, peak, progress)
            parts.append(sums)
        errors = None
        if error_map:
            maps = (
                rms_errors(tile.inner.cut(x.data), tile.inner.cut(y.data)),
                tile.inner.cut(angles),
            )
            errors = Image(np.stack(maps).astype(np.float32), valid)
        return total(parts), _extremes(tile.inner.cut(x.data), valid), errors

    sums: Sums = {}
    tops = np.full((2, bands), -np.inf)
    with closing(in_parallel(tile_sums, windows, progress.stage(0.1, 1), plan.threads)) as results:
        for window, (part, extremes, errors) in zip(windows, results):
            sums = total([sums, part])
            tops = np.maximum(tops, extremes)
            if error_map and errors:
                error_map(window, errors)
    if not np.isfinite(tops).all():
        return None
    peaks = np.where(tops[0] > 0, *tops)
    return _finish(sums, np.where(peaks > 0, peaks, peak), ratio)


def _extremes(data: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Finds each band's highest valid value, and its lowest, which it negates."""
    pixels = data if valid.all() else data[:, valid, None]
    return np.stack([pixels.max((1, 2), initial=-np.inf), -pixels.min((1, 2), initial=np.inf)])


def _survey(
    reference: Source, fused: Source, windows: Sequence[Window], progress: Progress, threads: int
) -> tuple[np.ndarray, float]:
    """Finds a value in each band about which to take sums, and the range of values for SSIM."""

    def extremes(window: Window) -> np.ndarray:
        x = reference.read(window)
        return _extremes(x.data, x.measured)

    tops = np.array(list(in_parallel(extremes, windows, progress, threads)), float)
    highs = tops[:, 0].max(axis=1)
    # The result can lack the brightest ground, but only the brightest tiles need show that.
    peak = 0.0
    for index in np.argsort(-highs):
        if highs[index] <= peak:
            break
        progress.check()
        x, y = (source.read(windows[index]) for source in (reference, fused))
        peak = max(peak, float(_extremes(x.data, x.measured & y.measured)[0].max()))
    return tops[:, 0].max(axis=0), peak or max(float(tops[:, 1].max()), 0) or 1.0


def _with_margin(window: Window, whole: Window) -> Window:
    """Widens a window by what sliding windows reach, and to a whole block at the image's edge."""
    top, left = min(window.row, whole.height - BLOCK), min(window.col, whole.width - BLOCK)
    return Window.between(top, left, window.bottom + BLOCK, window.right + BLOCK).intersect(whole)


@dataclass(frozen=True)
class _ScoredTile:
    """A part of the reference `x` and the result `y`. The arrays hold a margin around `inner`."""

    x: np.ndarray
    y: np.ndarray
    valid: np.ndarray
    inner: Window

    @property
    def whole(self) -> Window:
        return Window.whole(self.valid.shape)

    def piece(self, inner: Window) -> _ScoredTile:
        around = _with_margin(inner, self.whole)
        x, y, valid = map(around.cut, (self.x, self.y, self.valid))
        return _ScoredTile(x, y, valid, inner.within(around))

    def sums(self, centres: np.ndarray, peak: float, progress: Progress) -> tuple[Sums, np.ndarray]:
        """Returns the sums of all indices, and each pixel's spectral angle in degrees."""
        if not self.valid.any():
            return {}, np.zeros(self.inner.shape)
        span, valid = self._span(BLOCK), self.inner.cut(self.valid)
        inner, count = self.inner.within(span), int(valid.sum())
        sliding = self._sliding(peak)
        spectra = np.zeros((3, *inner.shape))
        bands: dict[str, list[np.ndarray]] = defaultdict(list)
        for x, y, centre in zip(span.cut(self.x), span.cut(self.y), centres):
            progress.check()
            stack = powers(x, y, span.cut(self.valid))
            for name, windows in sliding.items():
                bands[name].append(windows.totals(stack))
            both = np.ascontiguousarray(inner.cut(stack[:2]))
            spectra[0] += inner.cut(stack[2])
            spectra[1:] += np.square(both)
            error = both[0] - both[1]
            bands["error"].append(np.array(np.vdot(error, error)))
            both -= centre if count == inner.area else centre * valid
            bands["pixel"].append(_moments(both, count))
        sums = {name: np.array(values).T for name, values in bands.items()}
        sums.update({f"{name} weight": windows.weights for name, windows in sliding.items()})
        angles = _angles(*spectra)
        sums["angle"] = np.array([angles.sum(), np.count_nonzero(spectra[1])])
        sums["centre"] = centres * count
        sums["edge"] = self._edges()
        return total([sums, *self._blocks()]), angles

    def _sliding(self, peak: float) -> dict[str, SlidingWindows]:
        """Sets up each windowed index that has room. Windows shrink to a smaller image."""
        side = min(BLOCK, *self.valid.shape)
        kinds: dict[str, tuple[np.ndarray, Index]] = {
            "UIQI": (np.ones(side), wang_bovik),
            "SSIM": (ssim_taps(min(_SSIM_SIDE, side - 1 + side % 2)), partial(ssim, peak=peak)),
        }
        return {
            name: SlidingWindows(index, taps, self._span(len(taps)).cut(self.valid))
            for name, (taps, index) in kinds.items()
            if min(self._span(len(taps)).shape) >= len(taps)
        }

    def _edges(self) -> np.ndarray:
        """Takes the sums for the correlation of each band's Laplacians, as (moment, band)."""
        span = self._span(3)
        clear = np.zeros(span.shape, bool)
        clear[1:-1, 1:-1] = erode(span.cut(self.valid), 1)[1:-1, 1:-1]
        if not (count := int(clear.sum())):
            return np.zeros((6, len(self.x)))
        bands = zip(span.cut(self.x), span.cut(self.y))
        return np.array([_moments(_laplacians(x, y, clear), count) for x, y in bands]).T

    def _span(self, side: int) -> Window:
        """Finds what is covered by the windows whose top left corner lies in the tile."""
        height, width = (length + side - 1 for length in self.inner.shape)
        return Window(self.inner.row, self.inner.col, height, width).intersect(self.whole)

    def _blocks(self) -> Iterable[Sums]:
        """Yields the sums of Q2n. The image's last blocks are completed by mirroring."""
        height, width = (-(-side // BLOCK) * BLOCK for side in self.inner.shape)
        area = Window(self.inner.row, self.inner.col, height, width)
        short = [
            (0, max(span.stop - limit, 0)) for span, limit in zip(area.slices, self.valid.shape)
        ]
        x, y, valid = self.x, self.y, self.valid[None]
        if np.any(short):
            x, y, valid = (np.pad(array, [(0, 0), *short], "symmetric") for array in (x, y, valid))
        for group in block_groups(area, BLOCK, len(x)):
            first, second = (
                Blocks.of(group.cut(data), group.cut(valid[0]), BLOCK) for data in (x, y)
            )
            weights = weights_for(first.cover)
            yield {"Q2N": weights @ q2n(first, second), "Q2N weight": weights.sum(axis=1)}


def _angles(product: np.ndarray, own: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Turns sums over the bands into spectral angles in degrees.

    The angle is 0 where the reference is zero, and 90 where only the result is.
    """
    lengths = np.sqrt(own * theirs)
    cosine = np.divide(product, lengths, out=(own == 0).astype(float), where=lengths > 0)
    return np.asarray(np.arccos(np.clip(cosine, -1, 1, out=cosine)) * (180 / np.pi))


def _laplacians(x: np.ndarray, y: np.ndarray, clear: np.ndarray) -> np.ndarray:
    """Applies Zhou's 3 x 3 filter to both bands, as (2, pixel), with 0 outside `clear`."""
    # With the rows laid end to end, every step is one run through memory.
    both, cols = np.concatenate([x, y], dtype=float).reshape(2, -1), x.shape[1]
    columns = both[:, : -2 * cols] + both[:, 2 * cols :]
    columns += both[:, cols:-cols]
    edges = 9 * both[:, cols + 1 : -cols - 1]
    for part in (np.s_[:-2], np.s_[1:-1], np.s_[2:]):
        edges -= columns[:, part]
    edges[:, np.flatnonzero(~clear.ravel()[cols + 1 : -cols - 1])] = 0
    return edges


def _moments(both: np.ndarray, count: int) -> np.ndarray:
    """Takes the sums for a correlation. All but `count` of the pixels are gaps, and are 0."""
    x, y = both
    # Unlike `@`, np.vdot releases the interpreter lock.
    return np.array([count, x.sum(), y.sum(), np.vdot(x, x), np.vdot(y, y), np.vdot(x, y)])


def _correlation(moments: np.ndarray) -> np.ndarray:
    """Computes Pearson's correlation. It is 1 for two flat bands, and 0 if only one is flat."""
    x, y, xx, yy, xy = moments[1:] / np.maximum(moments[0], 1)
    own, theirs = (
        np.where(square - mean**2 > 1e-12 * square, square - mean**2, 0)
        for mean, square in ((x, xx), (y, yy))
    )
    return np.asarray(
        np.clip(ratio_or_one(xy - x * y, np.sqrt(own * theirs)), -1, 1)
        * ((own > 0) == (theirs > 0))
    )


def _finish(sums: Sums, peaks: np.ndarray, ratio: float) -> Scores:
    pixels = sums["pixel"][0, 0]
    mean, squares = (sums["pixel"][1] + sums["centre"]) / pixels, sums["error"] / pixels
    has_level = np.abs(mean) > 1e-9 * peaks
    relative = np.where(has_level, ratio_or_one(squares, mean**2), 0)
    per_band = {
        "PSNR": -10 * np.log10(np.maximum(squares / peaks**2, 10 ** (-MAX_PSNR / 10))),
        "SSIM": weighted_mean(sums["SSIM"], sums["SSIM weight"]),
        "CC": _correlation(sums["pixel"]),
        "UIQI": weighted_mean(sums["UIQI"], sums["UIQI weight"]),
        "RMSE": np.sqrt(squares),
        "ERGAS": 100 / ratio * np.sqrt(relative),
        "SCC": _correlation(sums["edge"]),
    }
    overall = {name: float(values.mean()) for name, values in per_band.items()}
    overall["RMSE"] = float(np.sqrt(squares.mean()))
    overall["ERGAS"] = float(100 / ratio * np.sqrt(relative.sum() / max(has_level.sum(), 1)))
    overall["SAM"] = float(sums["angle"][0] / max(sums["angle"][1], 1))
    overall["Q2N"] = float(weighted_mean(sums["Q2N"], sums["Q2N weight"]))
    overall["SCC"] = overall.pop("SCC")
    return Scores(overall, per_band, int(pixels), int(sums["unscored"]))
