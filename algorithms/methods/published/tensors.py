"""Two baselines that give the sharp cube a low tensor rank."""

from __future__ import annotations

import numpy as np
from scipy import linalg
from tensorly import unfold
from tensorly.tenalg import multi_mode_dot

from ...core.blas import matmul
from ...core.progress import Progress
from ...estimation.sylvester import Normal, Sylvester
from . import BaselineSettings
from .coupled import CoupledPair, Factorisation, leading_vectors

_SCOTT_COMPONENTS = 4
_STEREO_RANK = 100
_START_ITERATIONS, _ITERATIONS = 300, 10
_RIDGE = 1e-9  # of a Gram matrix's mean diagonal


def scott(pair: CoupledPair, settings: BaselineSettings, _progress: Progress) -> Factorisation:
    """Fits a Tucker core between the MSI's spatial singular vectors and the HSI's spectral ones.

    Prevost, Usevich, Comon and Brie (2020), "Hyperspectral super-resolution with coupled Tucker
    approximation: recoverability and SVD-based algorithms", IEEE TSP 68.
    """
    # With more spectra than sharp bands, only a low spatial rank leaves one solution.
    count = settings.components or min(_SCOTT_COMPONENTS, len(pair.msi))
    rank = settings.spatial_rank or max((pair.hsi if count > len(pair.msi) else pair.msi).shape[1:])
    spatial = [leading_vectors(unfold(pair.msi, mode), rank) for mode in (1, 2)]
    factors, energies = [], []
    for factor, operator in zip(
        (pair.principal_spectra(count), *spatial), (pair.response, *pair.blurs)
    ):
        # In these bases the core's normal equations are diagonal.
        energy, turn = linalg.eigh((operator @ factor).T @ (operator @ factor))
        factors.append(factor @ turn)
        energies.append(np.maximum(energy, 0))
    spectra, rows, cols = factors
    blurred = [blur @ factor for blur, factor in zip(pair.blurs, (rows, cols))]
    core = multi_mode_dot(pair.hsi, [spectra, *blurred], transpose=True)
    core += multi_mode_dot(pair.msi, [pair.response @ spectra, rows, cols], transpose=True)
    core /= energies[0][:, None, None] + np.outer(*energies[1:]) + _RIDGE
    return spectra, multi_mode_dot(core, [rows, cols], modes=[1, 2])


def stereo(pair: CoupledPair, settings: BaselineSettings, progress: Progress) -> Factorisation:
    """Fits one canonical polyadic decomposition to both images, by alternating least squares.

    Kanatsoulis, Fu, Sidiropoulos and Ma (2018), "Hyperspectral super-resolution: a coupled tensor
    factorization approach", IEEE TSP 66(24). It starts from the decomposition of the MSI alone.
    """
    rank = min(settings.components or _STEREO_RANK, pair.pixels.shape[1])
    rng = np.random.default_rng(settings.seed)
    hsi, msi = pair.hsi.astype(float), pair.msi.astype(float)
    sharp = [rng.standard_normal((size, rank)) for size in msi.shape]
    for _ in range(_START_ITERATIONS):
        progress.check()
        for mode in (1, 2, 0):
            sharp[mode] = _least_squares(*_normal_equations(msi, sharp, mode))
    normals = [Normal.of(np.asarray(one, float)) for one in (pair.response, *pair.blurs)]
    blurred = [np.zeros(0), *(normals[mode].operator @ sharp[mode] for mode in (1, 2))]
    blurred[0] = _least_squares(*_normal_equations(hsi, blurred, 0))
    sharp[0] = pair.response @ blurred[0]
    for iteration in range(_ITERATIONS):
        progress.advance(iteration / _ITERATIONS)
        for mode, normal in enumerate(normals):
            # The spectra are seen whole in the HSI, and the other two factors in the MSI.
            whole, reduced = [(msi, sharp), (hsi, blurred)][:: 1 if mode else -1]
            (plain, own), (coupled, other) = (_normal_equations(*x, mode) for x in (whole, reduced))
            whole[1][mode] = Sylvester(normal, coupled, plain)(own + normal.operator.T @ other)
            reduced[1][mode] = normal.operator @ whole[1][mode]
    # The terms outnumber the spectra that they span.
    basis = leading_vectors(blurred[0], rank)
    maps = [matmul(sharp[1] * weights, sharp[2].T).astype("f") for weights in basis.T @ blurred[0]]
    return basis, np.array(maps)


def _normal_equations(
    tensor: np.ndarray, factors: list[np.ndarray], mode: int
) -> tuple[np.ndarray, np.ndarray]:
    """Gives the Gram matrix and the right-hand side for one factor, with the others held."""
    first, second = (factor for other, factor in enumerate(factors) if other != mode)
    gram = matmul(first.T, first) * matmul(second.T, second)
    gram += (_RIDGE * gram.diagonal().mean() + 1e-30) * np.eye(len(gram))
    # Contracting a spatial mode first spares the Khatri-Rao product, which is many times larger.
    partial = matmul(tensor.swapaxes(1, 2) if mode == 2 else tensor, second)
    return gram, np.einsum("bir,ir->br" if mode == 0 else "bir,br->ir", partial, first)


def _least_squares(gram: np.ndarray, products: np.ndarray) -> np.ndarray:
    return np.asarray(linalg.cho_solve(linalg.cho_factor(gram), products.T).T)
