"""Estimating the bands that a pixel lacks, so that a method sees whole spectra and one mask."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy import ndimage

from .grid import Shape, Window
from .image import Image, Source, scattered_windows
from .progress import Progress, band_list, once
from .resample import smooth
from .sensors import HYPERSPECTRAL_BANDS

_COMPONENTS = 12  # they hold all but the noise of most hyperspectral scenes
_SAMPLE_PIXELS = 8192
_SAMPLE_WINDOWS = 256
_PIXELS_AT_ONCE = 8192
_SIGMA = 1.0  # pixels, of the neighbourhood whose whole spectra an estimate starts from
_FRINGE = 16  # pixels; the bands of one scene end within about this distance of one another
_SPECK_SHARE = 0.1  # of a pixel's bands

_KEEPS_SPECKS: ContextVar[bool] = ContextVar("keeps_specks", default=False)


@contextmanager
def with_specks_as_gaps() -> Iterator[None]:
    """Makes the sources that are read within list all their estimates in `Image.band_gaps`."""
    token = _KEEPS_SPECKS.set(True)
    try:
        yield
    finally:
        _KEEPS_SPECKS.reset(token)


def are_specks_gaps() -> bool:
    return _KEEPS_SPECKS.get()


class Completed:
    """The bands of `parts` side by side, valid where any part is, unless only in unusable bands.

    What a pixel lacks is estimated, and stays listed in `Image.band_gaps`, with two exceptions. A
    speck that lacks few bands, such as a dead detector leaves, is mended for good. And the ragged
    edge of a multispectral image is cut back to where every band has data.

    Args:
        parts: Sources on one grid. Their values need not mean anything in their `band_gaps`.
        usable: The bands that are neither bad nor empty, counted through all the parts.
        label: Names the image in warnings.
        progress: Is warned, once, when a read first meets such pixels.
        names: The bands', for those warnings.
        mends: Whether specks are mended for good.
    """

    def __init__(
        self,
        parts: Sequence[Source],
        usable: Sequence[int],
        label: str,
        progress: Progress,
        names: Mapping[int, str] | None = None,
        *,
        mends: bool = True,
    ) -> None:
        self._mends = mends
        self._parts = parts
        self._usable = list(usable)
        firsts = np.cumsum([0, *(part.band_count for part in parts)]).tolist()
        self._are_usable = [set(range(a, b)) <= set(usable) for a, b in zip(firsts, firsts[1:])]
        self._label, self._names = label, names
        self._warn_of_gaps = once(progress.warn)
        self._warn_of_fringe = once(progress.warn)
        self._lock = threading.Lock()
        self._model: _SpectralModel | None = None

    @property
    def shape(self) -> Shape:
        return self._parts[0].shape

    @property
    def band_count(self) -> int:
        return sum(part.band_count for part in self._parts)

    def read(self, window: Window) -> Image:
        image = self._read_parts(window)
        if not any(band in image.band_gaps for band in self._usable):
            return image
        around = window.padded(_FRINGE, self.shape)
        if around != window:
            image = self._read_parts(around)
        return self._complete(image, window.within(around))

    def _read_parts(self, window: Window) -> Image:
        """Stacks the parts. `band_gaps` lie within `valid`, and omit usable bands without gaps."""
        images = [part.read(window) for part in self._parts]
        image = images[0] if len(images) == 1 else Image.stacked(images)
        if not image.band_gaps:
            return image
        valid = image.valid
        if self._usable and all(band in image.band_gaps for band in self._usable):
            # A part can vouch for a pixel that all its bands lack, such as a saturated one.
            vouched = [one.valid for one, whole in zip(images, self._are_usable) if whole]
            valid = valid & np.logical_or.reduce([~self._missing(image).all(axis=0), *vouched])
        gaps = {band: gap & valid for band, gap in image.band_gaps.items()}
        usable = set(self._usable)
        gaps = {band: gap for band, gap in gaps.items() if band not in usable or gap.any()}
        return Image(image.data, valid, gaps)

    def _missing(self, image: Image) -> np.ndarray:
        none = np.zeros(image.shape, bool)
        return np.stack([image.band_gaps.get(band, none) for band in self._usable])

    def _complete(self, image: Image, inner: Window) -> Image:
        missing = self._missing(image)
        lacking = missing.sum(axis=0)
        whole = image.valid & (lacking == 0)
        valid = image.valid
        if len(self._usable) < HYPERSPECTRAL_BANDS:
            # Only what adjoins the edge is ragged; a saturated pixel near it is not.
            valid = ~ndimage.binary_dilation(~valid, np.ones((3, 3), bool), _FRINGE, ~whole)
            if inner.cut(valid != image.valid).any():
                self._warn_of_fringe(
                    f"{self._label} has bands that end at different places; its edges are cut "
                    "back to where all of them have data."
                )
        wanted = np.zeros_like(valid)
        inner.cut(wanted)[:] = inner.cut(valid & ~whole)
        support = smooth(whole.astype(np.float32), _SIGMA)
        data = image.data
        if wanted.any():
            data = data.copy()
            data[self._usable] = self._fitted().fill(
                data[self._usable], missing, whole, support, wanted
            )
        speck = self._mends & (support > 0.5) & (lacking <= _SPECK_SHARE * len(self._usable))
        left = missing & (wanted & ~speck)
        gapped = {band: gap for band, gap in zip(self._usable, left) if gap.any()}
        if gapped:
            self._warn_of_gaps(
                f"{self._label} has gaps in only some of its bands, such as "
                f"{band_list(gapped, self._names)}; the others are still used there."
            )
        if _KEEPS_SPECKS.get():
            gapped = {band: gap for band, gap in zip(self._usable, missing & wanted) if gap.any()}
        unusable = {band: gap for band, gap in image.band_gaps.items() if band not in self._usable}
        return Image(data, valid, {**unusable, **gapped}).read(inner)

    def _fitted(self) -> _SpectralModel:
        with self._lock:
            if self._model is None:
                self._model = _SpectralModel.fit(*self._sample())
            return self._model

    def _sample(self) -> tuple[np.ndarray, np.ndarray]:
        """Samples the most complete spectra, and what they lack, as (band, pixel)."""
        values = np.zeros((len(self._usable), 0), np.float32)
        missing = np.zeros(values.shape, bool)
        for window in islice(scattered_windows(Window.whole(self.shape), 32), _SAMPLE_WINDOWS):
            image = self._read_parts(window)
            values = np.hstack([values, image.pixels()[self._usable]])
            missing = np.hstack([missing, self._missing(image)[:, image.valid]])
            lacking = missing.sum(axis=0)
            if lacking.size:
                enough = min(lacking.size, 4 * _COMPONENTS**2)
                best = np.flatnonzero(lacking <= np.sort(lacking)[enough - 1])[:_SAMPLE_PIXELS]
                values, missing = values[:, best], missing[:, best]
            if values.shape[1] == _SAMPLE_PIXELS and not missing.any():
                break
        return values, missing


@dataclass(frozen=True)
class _SpectralModel:
    """Probabilistic PCA (Tipping and Bishop, 1999) of the bands, each in units of its `scale`.

    `floor` keeps the estimates of a band that has no negative value from being negative.
    """

    mean: np.ndarray
    scale: np.ndarray
    loadings: np.ndarray
    noise: float
    floor: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, missing: np.ndarray) -> _SpectralModel:
        counts = np.maximum((~missing).sum(axis=1), 1)
        mean = np.where(missing, 0, values).sum(axis=1, dtype=float) / counts
        centred = np.where(missing, 0, values - mean[:, None])
        scale = np.sqrt(np.square(centred).sum(axis=1) / counts)
        scale[scale == 0] = 1
        centred /= scale[:, None]
        variances, axes = np.linalg.eigh(centred @ centred.T / max(centred.shape[1], 1))
        rest = max(len(values) - _COMPONENTS, 1)
        # The floor, 3% of a band's deviation, keeps noise-free data from being fitted wildly.
        noise = max(float(variances[:rest].mean()), 1e-3)
        loadings = axes[:, rest:] * np.sqrt(np.maximum(variances[rest:] - noise, 0))
        floor = np.where(missing, 0, values).min(axis=1, initial=0)
        return cls(mean, scale, loadings, noise, floor)

    def fill(
        self,
        data: np.ndarray,
        missing: np.ndarray,
        whole: np.ndarray,
        support: np.ndarray,
        wanted: np.ndarray,
    ) -> np.ndarray:
        """Estimates the `missing` values of the `wanted` pixels of `data`, in place.

        An estimate starts from the `whole` spectra nearby, whose blurred mask is `support`, and
        follows the pixel's own bands from there. So it joins the data without a step.
        """
        mean, scale = self.mean[:, None], self.scale[:, None]
        nearby = smooth(data * whole, _SIGMA)
        prior = 1e-2  # the scene's mean takes over about two pixels from the last whole one
        pixels = np.flatnonzero(wanted)
        for first in range(0, len(pixels), _PIXELS_AT_ONCE):
            rows, cols = np.divmod(pixels[first : first + _PIXELS_AT_ONCE], wanted.shape[1])
            start = (nearby[:, rows, cols] + prior * mean) / (support[rows, cols] + prior)
            values, gaps = data[:, rows, cols], missing[:, rows, cols]
            change = self._expected(np.where(gaps, 0, values - start) / scale, gaps)
            estimate = np.maximum(start + scale * change, self.floor[:, None])
            data[:, rows, cols] = np.where(gaps, estimate, values)
        return data

    def _expected(self, known: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """Gives the mean of all bands given the `known` ones, which are zero in the `gaps`."""
        bands, size = self.loadings.shape
        packed = np.ascontiguousarray(np.packbits(gaps, axis=0).T)
        _, examples, pattern = np.unique(
            packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True
        )
        outer = (self.loadings[:, :, None] * self.loadings[:, None]).reshape(bands, -1)
        grams = (~gaps[:, examples].T @ outer).reshape(len(examples), size, size)
        inverses = np.linalg.inv(grams + self.noise * np.eye(size))
        factors = np.einsum("pij,jp->ip", inverses[pattern], self.loadings.T @ known)
        return np.asarray(self.loadings @ factors)
