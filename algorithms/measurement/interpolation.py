"""Recognising bands that were enlarged by a whole factor, and getting their own pixels back.

An enlarged row is `E @ row` for a tall matrix E, so it lies in a subspace that depends on the
factor, the kernel, and where the large pixels begin. Real detail lies in none of these. Least
squares then gives the original row, up to rounding.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import islice, product

import numpy as np
from scipy import linalg, sparse

from ..core.blas import matmul
from ..core.grid import Geometry, Shape, Window
from ..core.image import Image, Source, scattered_windows
from ..core.progress import Progress
from ..core.sources import Derived

_FACTORS = (2, 3, 4, 5, 6, 8)
_PERIOD = 120  # their least common multiple: windows this far apart share all phases
_LENGTH = 72  # pixels of a row that are tested
_SHORTEST = 24  # in a shorter row, or one of under nine large pixels, anything fits
_BORDER = 18  # pixels at an image's edge, where programs bend their kernels
_WINDOWS = 6
# The misfit at the right phase over that at the worst. Real bands give over 0.5, and enlarged ones
# under 0.05 unless rounding is most of their texture.
_MAX_MISFIT = 0.15
_EDGE = 8  # pixels
# A bilinear edge meets three conditions and a cubic one two, so rounding gives it 1.5 times the
# misfit.
_EDGE_MARGIN = 2.5
_MARGIN = 8  # large pixels around a window that are solved with it


def _keys(x: np.ndarray) -> np.ndarray:
    near = (1.5 * x - 2.5) * x * x + 1
    return np.where(x < 1, near, (((2.5 - 0.5 * x) * x - 4) * x + 2) * (x < 2))


# GDAL's kernels, as functions of the distance in large pixels.
_KERNELS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "nearest neighbour": lambda x: (x < 0.5).astype(float),
    "bilinear": lambda x: np.maximum(1 - x, 0),
    "cubic": _keys,
    "cubic spline": lambda x: (np.maximum(2 - x, 0) ** 3 - 4 * np.maximum(1 - x, 0) ** 3) / 6,
    "Lanczos": lambda x: np.sinc(x) * np.sinc(x / 3) * (x < 3),
}


@dataclass(frozen=True)
class Interpolation:
    """How a band was enlarged. `cut` is how many (rows, columns) of the first large pixel are
    missing."""

    factor: int
    kernel: str
    cut: tuple[int, int]

    @property
    def geometry(self) -> Geometry:
        """The place of the large pixels on the small ones."""
        return Geometry((self.factor, self.factor), (-self.cut[0], -self.cut[1]))


def _matrix(factor: int, kernel: str, cut: int, small: np.ndarray, large: np.ndarray) -> np.ndarray:
    """Builds the enlargement E, for these indices of small and large pixels."""
    weights = _KERNELS[kernel](np.abs((small[:, None] + cut + 0.5) / factor - 0.5 - large))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


@cache
def _complement(factor: int, kernel: str, cut: int, length: int) -> np.ndarray:
    """Gives an orthonormal basis of what no enlarged row of `length` pixels contains."""
    matrix = _matrix(factor, kernel, cut, np.arange(length), np.arange(-4, length // factor + 5))
    return np.asarray(linalg.null_space(matrix.T))


def find_interpolations(source: Source, progress: Progress) -> list[Interpolation | None]:
    """Finds how each band was enlarged, or None where its pixels are its own."""
    found: list[Interpolation | None] = [None] * source.band_count
    starts = [min(_BORDER, side // 6) for side in source.shape]
    length = min(_LENGTH, *(side - 2 * start for side, start in zip(source.shape, starts)))
    grams = _grams(source, starts, length, progress)
    for factor in (factor for factor in _FACTORS if max(9 * factor, _SHORTEST) <= length):
        # (kernel, cut, axis, band)
        misfits = np.zeros((len(_KERNELS), factor, 2, source.band_count))
        for (number, kernel), cut in product(enumerate(_KERNELS), range(factor)):
            basis = _complement(factor, kernel, cut, length)
            misfits[number, cut] = np.tensordot(grams, basis @ basis.T, 2) / basis.shape[1]
        best = misfits.min(axis=1)
        fits = (best < _MAX_MISFIT * misfits.max(axis=1)).all(axis=1)
        if factor == 2:
            # Doubled, a bilinear row is also a cubic one, of slightly softer pixels. Only the
            # image's edge can tell, and where that was cut off the softer reading is the safer.
            bilinear, cubic = (list(_KERNELS).index(name) for name in ("bilinear", "cubic"))
            is_uncut = misfits[bilinear, :, 1].argmin(axis=0) == starts[1] % 2
            fits[bilinear] &= is_uncut & _has_bilinear_edge(source)
            fits[cubic] &= ~fits[bilinear]
        for band in np.flatnonzero(fits.any(axis=0)):
            number = int(np.where(fits[:, band], best[..., band].sum(axis=1), np.inf).argmin())
            rows, cols = ((misfits[number, ..., band].argmin(axis=0) - starts) % factor).tolist()
            # Six times is also two and three times, so the last factor that fits is the true one.
            found[band] = Interpolation(factor, list(_KERNELS)[number], (rows, cols))
    return found


def _has_bilinear_edge(source: Source) -> np.ndarray:
    """Tells whether each band's rows begin as doubled bilinear ones do, up to rounding."""
    image = source.read(Window(0, 0, min(source.shape[0], 1024), _EDGE))
    rows = image.data[:, image.valid.all(axis=1)].astype(float)
    small, large = np.arange(_EDGE), np.arange(_EDGE // 2 + 2)
    bilinear, cubic = (
        np.square(rows @ linalg.null_space(_matrix(2, kernel, 0, small, large).T)).sum(axis=(1, 2))
        for kernel in ("bilinear", "cubic")
    )
    return np.asarray(bilinear < _EDGE_MARGIN * cubic)


def _grams(source: Source, starts: list[int], length: int, progress: Progress) -> np.ndarray:
    """Sums the products of whole columns, and of whole rows, as (axis, band, length, length)."""
    grams = np.zeros((2, source.band_count, length, length))
    down, across = ((side - 2 * s - length) // _PERIOD + 1 for side, s in zip(source.shape, starts))
    images = (
        source.read(
            Window(starts[0] + _PERIOD * cell.row, starts[1] + _PERIOD * cell.col, length, length)
        )
        for cell in islice(scattered_windows(Window(0, 0, down, across), 1), 10 * _WINDOWS)
    )
    for image in islice((image for image in images if image.valid.mean() > 0.3), _WINDOWS):
        progress.check()
        for axis, gram in enumerate(grams):
            lines = np.moveaxis(image.data, axis + 1, 1)[..., image.measured.all(axis=axis)]
            lines = lines.astype(float) - lines[:, :1]
            if lines.size:
                # The few lines through one bright square must not outweigh all the others.
                energy = np.square(np.diff(lines, axis=1)).sum(axis=1, keepdims=True)
                usual = np.quantile(energy, 0.25, axis=2, keepdims=True)
                lines *= np.sqrt(usual / np.maximum(energy, usual + 1e-300))
                gram += matmul(lines, lines.transpose(0, 2, 1))
    return grams


@dataclass(frozen=True)
class Original(Derived):
    """The large pixels from which `source` was enlarged."""

    interpolation: Interpolation

    @property
    def shape(self) -> Shape:
        factor, cut = self.interpolation.factor, self.interpolation.cut
        rows, cols = (math.ceil((side + c) / factor) for side, c in zip(self.source.shape, cut))
        return rows, cols

    def read(self, window: Window) -> Image:
        if not window.area:
            return self.source.read(Window(0, 0, *window.shape))
        factor, cut = self.interpolation.factor, self.interpolation.cut
        solved = window.padded(_MARGIN, self.shape)
        small = Window(
            solved.row * factor - cut[0],
            solved.col * factor - cut[1],
            solved.height * factor,
            solved.width * factor,
        ).intersect(Window.whole(self.source.shape))
        image = self.source.read(small)
        data = image.filled()
        centres = []
        for axis, (span, wanted) in enumerate(zip(small.slices, window.slices)):
            data = self._solve(data, axis, span, wanted)
            middles = np.arange(wanted.start, wanted.stop) * factor + factor // 2 - cut[axis]
            centres.append(np.clip(middles, span.start, span.stop - 1) - span.start)
        at = np.ix_(*centres)
        gaps = {band: gap[at] for band, gap in image.band_gaps.items()}
        return Image(np.ascontiguousarray(data), image.valid[at], gaps)

    def _solve(self, data: np.ndarray, axis: int, span: slice, wanted: slice) -> np.ndarray:
        factor, cut = self.interpolation.factor, self.interpolation.cut[axis]
        first = max((span.start + cut) // factor - 3, 0)
        large = np.arange(first, min((span.stop + cut) // factor + 4, self.shape[axis]))
        small = np.arange(span.start, span.stop)
        matrix = sparse.csr_matrix(_matrix(factor, self.interpolation.kernel, cut, small, large))
        # Pixels that the window barely shows follow their neighbours.
        steps = sparse.diags([-1.0, 1.0], [0, 1], (len(large) - 1, len(large)))
        normal = (matrix.T @ matrix + 1e-6 * steps.T @ steps).toarray()
        inverse = linalg.inv(normal)[wanted.start - first : wanted.stop - first].astype(np.float32)
        lines = np.moveaxis(data, axis + 1, 0)
        products = matrix.T.astype(np.float32) @ lines.reshape(len(lines), -1)
        return np.moveaxis((inverse @ products).reshape(-1, *lines.shape[1:]), 0, axis + 1)
