"""Coupled non-negative matrix factorisation.

Yokoya, Yairi and Iwasaki (2012), "Coupled nonnegative matrix factorization unmixing for
hyperspectral and multispectral data fusion", IEEE TGRS 50(2).
"""

from __future__ import annotations

import numpy as np

from ...core.blas import matmul
from ...core.progress import Progress
from . import BaselineSettings
from .coupled import CoupledPair, Factorisation, vertex_components

_ENDMEMBERS = 30
_ITERATIONS = 200
_SUM_WEIGHT = 0.01  # of the further band that asks the abundances to sum to 1
_TINY = np.float32(1e-9)


def cnmf(pair: CoupledPair, settings: BaselineSettings, progress: Progress) -> Factorisation:
    """Unmixes the two images in turn. Each passes on what it shows best: spectra, or maps."""
    rng = np.random.default_rng(settings.seed)
    hsi, msi = (np.maximum(x.reshape(len(x), -1), 0) for x in (pair.hsi, pair.msi))
    count = min(settings.components or _ENDMEMBERS, hsi.shape[1])
    spectra = np.maximum(vertex_components(hsi, count, rng), _TINY).astype(np.float32)
    count, response = spectra.shape[1], pair.response.astype(np.float32)
    coarse = np.full((count, hsi.shape[1]), 1 / count, np.float32)
    _factorise(hsi, spectra, coarse, progress, hold="spectra")
    maps = pair.resampler.cubic(coarse.reshape(count, *pair.hsi.shape[1:])).clip(_TINY)
    _factorise(msi, response @ spectra, maps.reshape(count, -1), progress, hold="spectra")
    coarse = pair.resampler.down(maps).reshape(count, -1).clip(_TINY)
    _factorise(hsi, spectra, coarse, progress, hold="maps", then_both=False)
    return spectra, maps


def _factorise(
    data: np.ndarray,
    spectra: np.ndarray,
    maps: np.ndarray,
    progress: Progress,
    *,
    hold: str,
    then_both: bool = True,
) -> None:
    """Updates one factor in place by Lee and Seung's multiplicative rule, and then both."""
    sums = np.float32(_SUM_WEIGHT**2 * len(data))
    for held in (hold, "")[: 1 + then_both]:
        for _ in range(_ITERATIONS):
            progress.check()
            if held != "spectra":
                spectra *= matmul(data, maps.T) / (spectra @ matmul(maps, maps.T) + _TINY) + _TINY
            if held != "maps":
                ratio = matmul(spectra.T, data) + sums
                ratio /= matmul(spectra.T @ spectra + sums, maps)
                # The floor keeps subnormal numbers, which are slow, out of the maps.
                np.maximum(maps * ratio, _TINY, out=maps)
