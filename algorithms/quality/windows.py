"""Wang and Bovik's index and SSIM, in sliding windows and in distinct blocks."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..core.blas import NUMPY_HAS_BLAS, matmul
from ..core.grid import Window

BLOCK = 32  # pixels a side, as in Vivone's toolbox
_ENOUGH_WHOLE = 0.2  # of the windows' weight; fewer whole ones would speak for too little ground
_ROUNDING = 1e-12  # a variance this small, relative to the mean square, is a flat window's
_VALUES_AT_ONCE = 2**18
_ROWS_AT_ONCE = 8 if NUMPY_HAS_BLAS else 32  # fewer skip more zeros, and take more calls


def ratio_or_one(top: np.ndarray, bottom: np.ndarray, floor: np.ndarray | float = 0) -> np.ndarray:
    """Divides, but gives 1 where `bottom` is not above `floor`, as two flat things agree."""
    return np.asarray(
        np.divide(top, bottom, out=np.ones(np.broadcast(top, bottom).shape), where=bottom > floor)
    )


class Moments(NamedTuple):
    """The statistics of two images, x and y, in each window. The indices overwrite them."""

    product: np.ndarray  # of their means
    level: np.ndarray  # the sum of their squared means
    covariance: np.ndarray
    variances: np.ndarray  # the sum of the two


Index = Callable[[Moments], np.ndarray]


def wang_bovik(moments: Moments) -> np.ndarray:
    """Computes the universal image quality index, UIQI or Q, in each window.

    Z. Wang and A. C. Bovik, "A universal image quality index", IEEE Signal Processing Letters,
    2002.

    Example:
        Here x has a mean and a variance of 1, and y = 2x. Brightness and contrast each agree to
        2 * 2 / (1 + 4).

        >>> moments = Moments(*np.array([[1 * 2], [1 + 4], [2], [1 + 4]], float))
        >>> wang_bovik(moments).round(3).tolist()
        [0.64]
    """
    product, level, covariance, variances = moments
    # Two flat windows agree in pattern, and two black ones in brightness.
    for top, bottom, floor in ((covariance, variances, _ROUNDING * level), (product, level, 0)):
        if (void := bottom <= floor).any():
            top[void] = 1
            bottom[void] = 2
    return _similarity(moments)


def ssim(moments: Moments, peak: float) -> np.ndarray:
    """Computes the structural similarity in each window, for values that range up to `peak`.

    Z. Wang, A. C. Bovik, H. R. Sheikh and E. P. Simoncelli, "Image quality assessment: from error
    visibility to structural similarity", IEEE Transactions on Image Processing, 2004.

    Example:
        Unlike UIQI, it forgives differences that are small beside the peak. With y = 2x as in
        `wang_bovik`, it is (4 + 1) / (5 + 1) * (4 + 9) / (5 + 9).

        >>> moments = Moments(*np.array([[1 * 2], [1 + 4], [2], [1 + 4]], float))
        >>> ssim(moments, peak=100).round(3).tolist()
        [0.774]
    """
    level, contrast = (0.01 * peak) ** 2, (0.03 * peak) ** 2
    for values, constant in zip(moments, (level / 2, level, contrast / 2, contrast)):
        values += constant
    return _similarity(moments)


def _similarity(moments: Moments) -> np.ndarray:
    product, level, covariance, variances = moments
    product *= covariance
    level *= variances
    product /= level
    product *= 4
    return product


def ssim_taps(size: int) -> np.ndarray:
    return np.asarray(np.exp(-0.5 * ((np.arange(size) - size // 2) / 1.5) ** 2))


def powers(x: np.ndarray, y: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Stacks x, y, xy and x^2 + y^2, which the windows then sum. All are 0 at gaps."""
    stack = np.empty((4, *x.shape))
    stack[0] = x
    stack[1] = y
    if not valid.all():
        stack[:2] *= valid
    np.multiply(stack[0], stack[1], out=stack[2])
    np.einsum("kij,kij->ij", stack[:2], stack[:2], out=stack[3])
    return stack


@lru_cache(maxsize=64)
def _sliding(count: int, taps: tuple[float, ...]) -> np.ndarray:
    """Builds the matrix that gives `count` weighted sums in a row."""
    size = count + len(taps) - 1
    return np.asarray(np.sum([tap * np.eye(count, size, n) for n, tap in enumerate(taps)], axis=0))


def _weighted_sums(stack: np.ndarray, taps: tuple[float, ...]) -> np.ndarray:
    """Sums every window, weighted by `taps` along both axes.

    The sums come out transposed, as BLAS is twice as quick down columns as along rows.
    """
    for _ in range(2):
        count, rows, cols = stack.shape
        sums = np.empty((count, rows - len(taps) + 1, cols))
        step = min(_ROWS_AT_ONCE, sums.shape[1])
        matrix = _sliding(step, taps)
        blocks = sliding_window_view(stack, matrix.shape[1], 1).swapaxes(2, 3)
        left = sums.shape[1] % step
        matmul(
            matrix,
            blocks[:, ::step],
            sums[:, : sums.shape[1] - left].reshape(count, -1, step, cols),
        )
        if left:
            matmul(matrix, blocks[:, -1], sums[:, -step:])
        stack = sums.swapaxes(1, 2)
    return sums


def _block_sums(stack: np.ndarray) -> np.ndarray:
    """Sums every window of a block's size, by adding shifted copies at doubling distances.

    A running sum would carry bright ground's rounding errors into flat windows.
    """
    count, rows, cols = stack.shape
    sums = stack.reshape(count, -1)
    buffers = itertools.cycle(np.empty((2, *sums.shape)))
    for unit, reach in itertools.product((cols, 1), 2 ** np.arange(BLOCK.bit_length() - 1)):
        buffer, step = next(buffers), unit * reach
        sums = np.add(sums[:, :-step], sums[:, step:], out=buffer[:, : sums.shape[1] - step])
    return buffer.reshape(stack.shape)[:, : rows - BLOCK + 1, : cols - BLOCK + 1]


class SlidingWindows:
    """The square windows that lie wholly within `valid`'s shape, and their valid pixels.

    `weights` are their totals, as `weights_for` has them.
    """

    def __init__(self, index: Index, taps: np.ndarray, valid: np.ndarray) -> None:
        self._index = index
        self._area = Window.whole(valid.shape)
        is_block = len(taps) == BLOCK and (taps == 1).all()
        self._sums = _block_sums if is_block else partial(_weighted_sums, taps=tuple(taps))
        whole = float(taps.sum()) ** 2
        self._scale: np.ndarray | float = 1 / whole
        self._each: np.ndarray | None = None
        self.weights = np.full(2, math.prod(side - len(taps) + 1 for side in valid.shape))
        if not valid.all():
            (weight,) = self._sums(valid[None].astype(float))
            self._scale = np.divide(1, weight, out=np.zeros(weight.shape), where=weight > 0)
            self._each = weights_for(weight / whole)
            self.weights = self._each.sum(axis=1)

    def totals(self, stack: np.ndarray) -> np.ndarray:
        """Sums the index under both weightings, from `powers` that start at the same corner."""
        x, y, covariance, variances = np.multiply(
            self._sums(self._area.cut(stack)), self._scale, order="C"
        )
        product = x * y
        covariance -= product
        level = np.square(x, out=x)
        level += np.square(y, out=y)
        variances -= level
        values = self._index(Moments(product, level, covariance, variances)).ravel()
        return np.full(2, values.sum()) if self._each is None else self._each @ values


def weights_for(cover: np.ndarray) -> np.ndarray:
    """Weighs windows in two ways, as (2, window): whole ones only, or all by their cover."""
    return np.stack([cover.ravel() > 1 - 1e-9, cover.ravel() ** 2])


def weighted_mean(totals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Averages an index over the whole windows, or over all if gaps leave too few whole.

    Both arguments hold sums for the two ways of `weights_for`, along their first axis.
    """
    way = 0 if weights[0] > _ENOUGH_WHOLE * weights[1] else 1
    return np.asarray(totals[way] / weights[way])


@dataclass(frozen=True)
class Blocks:
    """An image cut into square blocks that do not overlap.

    `centred` is (block, band, pixel), and 0 at gaps. `mean` is (block, band), and `count` is each
    block's number of valid pixels.
    """

    centred: np.ndarray
    mean: np.ndarray
    count: np.ndarray

    @classmethod
    def of(cls, data: np.ndarray, valid: np.ndarray, side: int) -> Blocks:
        def cut(image: np.ndarray, dtype: type) -> np.ndarray:
            cells = image.reshape(len(image), image.shape[1] // side, side, -1, side)
            blocks: np.ndarray = cells.transpose(1, 3, 0, 2, 4).astype(dtype, order="C")
            return blocks.reshape(-1, len(image), side * side)

        values = cut(data, float)
        mask = None if valid.all() else cut(valid[None], bool)
        count = np.full(len(values), side * side)
        if mask is not None:
            count = mask.sum(axis=(1, 2))
            values *= mask
        mean = values.sum(axis=2) / np.maximum(count, 1)[:, None]
        values -= mean[..., None]
        if mask is not None:
            values *= mask
        return cls(values, mean, count)

    @property
    def cover(self) -> np.ndarray:
        return np.asarray(self.count / self.centred.shape[2])

    def covariance(self, other: Blocks) -> np.ndarray:
        """Computes the covariances as (block, band, other's band), with the divisor N - 1."""
        products = matmul(self.centred, other.centred.transpose(0, 2, 1))
        return np.asarray(products / np.maximum(self.count - 1, 1)[:, None, None])

    def variance(self) -> np.ndarray:
        return np.asarray(
            np.einsum("ijk,ijk->ij", self.centred, self.centred)
            / np.maximum(self.count - 1, 1)[:, None]
        )

    def pairwise_index(self) -> np.ndarray:
        """Computes Wang and Bovik's index between all bands, as (block, band, band)."""
        covariance = self.covariance(self)
        variance = covariance.diagonal(axis1=1, axis2=2)
        x, y = self.mean[:, :, None], self.mean[:, None]
        return wang_bovik(
            Moments(x * y, x * x + y * y, covariance, variance[:, :, None] + variance[:, None])
        )


def block_groups(area: Window, side: int, bands: int) -> list[Window]:
    """Splits `area` into squares of blocks, each small enough for the processor's cache."""
    return area.tiles(side * max(math.isqrt(_VALUES_AT_ONCE // bands) // side, 1))
