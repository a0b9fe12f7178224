"""Two baselines that fit both images in a spectral subspace, under a prior."""

from __future__ import annotations

import numpy as np

from ...core.image import mix_bands, per_band
from ...core.progress import Progress
from . import BaselineSettings
from .coupled import CoupledPair, Factorisation, vertex_components

_FUSE_COMPONENTS, _FUSE_WEIGHT = 15, 1e-4
_HYSURE_COMPONENTS, _HYSURE_WEIGHT = 10, 5e-4
_DRAWS = 20  # of the endmembers; those of the largest volume are kept
_ITERATIONS = 200
_STEP = 0.05  # the weight of the last iterate, as the paper's mu
_DIFFERENCE_NORM = 8  # bounds the squared norm of both differences together


def fuse(pair: CoupledPair, settings: BaselineSettings, _progress: Progress) -> Factorisation:
    """Solves in closed form, with a Gaussian prior around the enlarged HSI.

    Wei, Dobigeon and Tourneret (2015), "Fast fusion of multi-band images based on solving a
    Sylvester equation", IEEE TIP 24(11).
    """
    spectra = pair.principal_spectra(settings.components or _FUSE_COMPONENTS)
    scores = mix_bands(spectra.T, pair.hsi)
    # In units of each component's own strength, one weight serves them all.
    strength = np.sqrt(np.square(scores).mean(axis=(1, 2))) + 1e-12
    spectra, enlarged = spectra * strength, pair.resampler.cubic(scores / per_band(strength))
    return spectra, pair.nearest_maps(spectra, settings.regularisation or _FUSE_WEIGHT)(enlarged)


def hysure(pair: CoupledPair, settings: BaselineSettings, progress: Progress) -> Factorisation:
    """Minimises both misfits and the vector total variation of the endmembers' maps.

    Simoes, Bioucas-Dias, Almeida and Chanussot (2015), "A convex formulation for hyperspectral
    image superresolution via subspace-based regularization", IEEE TGRS 53(6). The problem is
    convex, so the primal-dual scheme of Chambolle and Pock (2011) reaches the same minimum as
    their ADMM, which needs circular edges.
    """
    rng, count = np.random.default_rng(settings.seed), settings.components or _HYSURE_COMPONENTS
    draws = (vertex_components(pair.pixels, count, rng) for _ in range(_DRAWS))
    spectra = max(draws, key=lambda one: np.linalg.slogdet(one.T @ one)[1])
    weight = np.float32(settings.regularisation or _HYSURE_WEIGHT)
    nearest = pair.nearest_maps(spectra, _STEP)
    maps = ahead = pair.resampler.cubic(mix_bands(np.linalg.pinv(spectra, 1e-6), pair.hsi))
    down, across = dual = np.zeros((2, *maps.shape), np.float32)
    for iteration in range(_ITERATIONS):
        progress.advance(iteration / _ITERATIONS)
        down[:, :-1] += np.float32(_STEP / _DIFFERENCE_NORM) * np.diff(ahead, axis=1)
        across[..., :-1] += np.float32(_STEP / _DIFFERENCE_NORM) * np.diff(ahead, axis=2)
        dual *= weight / np.maximum(np.sqrt(np.einsum("dtij,dtij->ij", dual, dual)), weight)
        divergence = down + across
        divergence[:, 1:] -= down[:, :-1]
        divergence[..., 1:] -= across[..., :-1]
        previous, maps = maps, nearest(maps + divergence / np.float32(_STEP))
        ahead = 2 * maps - previous
    return spectra, maps
