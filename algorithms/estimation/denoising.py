"""Denoising the guide, whose noise would otherwise spread into every band of the result.

Its 3 x 3 patches, with all their bands, are modelled as a mixture of Gaussians learnt from the
scene itself. Each patch is Wiener-filtered by its likeliest Gaussian, and overlaps are averaged.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg

from ..core.blas import matmul
from ..core.image import Image, erode, per_band

_SIDE = 3
_CLUSTERS = 16
_ROUNDS = 5
_VIEW = 16  # directions in which patches are assigned to clusters; 24 score no higher
_PATCHES = 24_000  # sampled for the fit
_MAX_BANDS = 24  # a covariance of wider patches needs more than the sample holds
# Patches for each value of one, that a new cluster and a kept cluster need.
_CLUSTER_SUPPORT = 8
_LEAST_SUPPORT = 2
_PIECE = 8192  # patches that fit the processor's cache


def _sampled_patches(image: Image, stride: int) -> np.ndarray:
    """Takes the wholly valid patches at every `stride` pixels, as (patch, 3 x 3 x band)."""
    windows = sliding_window_view(image.data, (_SIDE, _SIDE), (1, 2)).transpose(1, 2, 3, 4, 0)
    whole = erode(image.valid, 1)[1:-1:stride, 1:-1:stride]
    return windows[::stride, ::stride][whole].reshape(-1, _SIDE**2 * image.band_count)


def _covariance(patches: np.ndarray) -> np.ndarray:
    centred = patches - patches.mean(axis=0, dtype=float)
    return matmul(centred.T, centred) / (len(patches) - 1)


@dataclass(frozen=True)
class _Gaussian:
    """A cluster of patches. `axes` (value, axis) hold its signal; `shrink` is their Wiener gain."""

    mean: np.ndarray
    axes: np.ndarray
    shrink: np.ndarray
    count: int

    @classmethod
    def fit(cls, patches: np.ndarray) -> _Gaussian:
        mean = patches.mean(axis=0, dtype=float)
        energy, axes = linalg.eigh(_covariance(patches), driver="evd")
        # A sample's eigenvalues spread out and its axes stray (the spiked covariance model).
        aspect = patches.shape[1] / len(patches)
        # Speckle grows with the brightness, so a cluster's weakest direction can show more noise.
        energy /= max(energy[0] / (1 + np.sqrt(aspect)) ** 2, 1)
        keep = energy > (1 + np.sqrt(aspect)) ** 2
        excess = energy[keep] - 1 - aspect
        signal = (excess + np.sqrt(np.maximum(excess**2 - 4 * aspect, 0))) / 2
        signal = np.maximum((signal**2 - aspect) / (signal + aspect), 0)
        shrink = signal / (signal + 1)
        return cls(mean.astype("f"), axes[:, keep].astype("f"), shrink.astype("f"), len(patches))

    @cached_property
    def noise_filter(self) -> np.ndarray:
        """The matrix that turns a patch, less the mean, into its noise."""
        return np.eye(len(self.mean), dtype="f") - matmul(self.axes * self.shrink, self.axes.T)


@dataclass(frozen=True)
class _Mixture:
    """A mixture that assigns patches by the scene's main directions alone, which is far quicker.

    Attributes:
        gaussians: The clusters.
        view: (direction, value).
        whitening: (Gaussian and direction, direction and 1): a patch's deviations from each mean.
        priors: (Gaussian, 1): what each adds to minus twice the log-likelihood.
    """

    gaussians: Sequence[_Gaussian]
    view: np.ndarray
    whitening: np.ndarray
    priors: np.ndarray

    @classmethod
    def of(cls, gaussians: Sequence[_Gaussian], view: np.ndarray) -> _Mixture:
        whitening = []
        priors = []
        for one in gaussians:
            axes = view @ one.axes * np.sqrt(one.shrink / (1 - one.shrink + 1e-7), dtype=float)
            root = np.linalg.cholesky(axes @ axes.T + np.eye(len(view)))
            whitening.append(np.linalg.solve(root, np.c_[np.eye(len(view)), -view @ one.mean]))
            priors.append([2 * np.log(root.diagonal()).sum() - 2 * np.log(one.count)])
        return cls(gaussians, view, np.vstack(whitening).astype("f"), np.array(priors, "f"))

    def likeliest(self, patches: np.ndarray) -> np.ndarray:
        """Gives the index of each patch's likeliest Gaussian."""
        seen = np.ones((len(self.view) + 1, len(patches)), np.float32)
        matmul(self.view, patches.T, seen[:-1])
        scores = matmul(self.whitening, seen).reshape(len(self.gaussians), -1, len(patches))
        surprises = np.einsum("gip,gip->gp", scores, scores)
        surprises += self.priors
        return np.asarray(surprises.argmin(axis=0), np.uint8)

    def noise_in(self, patches: np.ndarray) -> np.ndarray:
        labels = self.likeliest(patches)
        order = np.argsort(labels, kind="stable")
        edges = np.cumsum([0, *np.bincount(labels, minlength=len(self.gaussians))]).tolist()
        grouped = patches.take(order, axis=0)
        noise = np.empty_like(grouped)
        for gaussian, start, stop in zip(self.gaussians, edges, edges[1:]):
            grouped[start:stop] -= gaussian.mean
            matmul(grouped[start:stop], gaussian.noise_filter, noise[start:stop])
        # More than noise could explain is ground that the sample did not show.
        excess = np.einsum("pi,pi->p", noise, noise) / (2 * noise.shape[1])
        unusual = np.flatnonzero(excess > 1)
        noise[unusual] /= excess[unusual, None]
        grouped[order] = noise
        return grouped


@dataclass(frozen=True)
class Denoiser:
    """A patch denoiser. `noise` is each band's deviation; without `mixture` it does nothing."""

    noise: np.ndarray
    mixture: _Mixture | None = None

    @classmethod
    def fit(cls, images: Sequence[Image], noise: np.ndarray) -> Denoiser:
        """Learns the mixture from a sample of an image whose bands have this positive `noise`."""
        bands = images[0].band_count
        stride = int(np.sqrt(sum(image.valid.size for image in images) / _PATCHES)) or 1
        pieces = [
            _sampled_patches(image, stride)
            for image in images
            if bands <= _MAX_BANDS and min(image.shape) >= _SIDE
        ]
        width = bands * _SIDE**2
        if sum(map(len, pieces)) < _CLUSTER_SUPPORT * width:
            return cls(noise)
        patches = np.concatenate(pieces)
        patches /= np.tile(noise, _SIDE**2).astype(np.float32)
        texture = patches.reshape(len(patches), -1, bands).var(axis=1).sum(axis=1)
        clusters = min(_CLUSTERS, len(patches) // (_CLUSTER_SUPPORT * width))
        labels = np.argsort(np.argsort(texture)) * clusters // len(patches)
        view = linalg.eigh(_covariance(patches))[1][:, -_VIEW:].T.astype(np.float32)
        for _ in range(_ROUNDS):
            groups = [patches[labels == label] for label in range(clusters)]
            gaussians = [_Gaussian.fit(one) for one in groups if len(one) > _LEAST_SUPPORT * width]
            mixture = _Mixture.of(gaussians, view)
            labels = mixture.likeliest(patches)
        return cls(noise, mixture)

    def __call__(self, data: np.ndarray) -> np.ndarray:
        if not self.mixture:
            return data
        rim = _SIDE - 1
        padded = np.pad(data / per_band(self.noise), ((0, 0), (rim, rim), (rim, rim)), "reflect")
        bands, height, width = padded.shape
        # With the rows laid end to end, a patch is three runs of values. Those that wrap around
        # lie wholly in the rim.
        values = padded.transpose(1, 2, 0).ravel()
        runs = sliding_window_view(values, _SIDE * bands)[::bands]
        patches = sliding_window_view(runs, rim * width + 1, 0)[..., ::width].transpose(0, 2, 1)
        total = np.zeros((bands, height * width), np.float32)
        for start in range(0, len(patches), _PIECE):
            piece = patches[start : start + _PIECE].reshape(-1, _SIDE**2 * bands)
            noise = self.mixture.noise_in(piece).T.reshape(_SIDE, _SIDE, bands, -1)
            for row, col in np.ndindex(_SIDE, _SIDE):
                total[:, start + row * width + col :][:, : len(piece)] += noise[row, col]
        total = total.reshape(padded.shape)[:, rim:-rim, rim:-rim]
        return np.asarray(data - total * per_band(self.noise / _SIDE**2))
