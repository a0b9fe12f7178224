"""Kinds of ground that the training imagery lacks, painted into it.

Each function takes (band, row, column) values and the bands' wavelengths in nm. It gives the ground
as the coarse sensor saw it, which is the truth, and as the guide's sensor did.
"""

from __future__ import annotations

import numpy as np
from scipy import fft, ndimage

Views = tuple[np.ndarray, np.ndarray]
Rng = np.random.Generator


def _fractal(shape: tuple[int, ...], slope: float, rng: Rng) -> np.ndarray:
    """Noise of unit deviation whose amplitude falls as the frequency to the power of `slope`."""
    frequency = np.hypot(*np.indices(shape)) + 2
    field = fft.idctn(rng.standard_normal(shape) * frequency**-slope)
    return (field - field.mean()) / field.std()


def _patches(shape: tuple[int, ...], share: float, rng: Rng) -> np.ndarray:
    """The cover, from 0 to 1, of something with a ragged shore that takes up `share` of a scene."""
    field = _fractal(shape, 2.2, rng)
    return ndimage.gaussian_filter((field < np.quantile(field, share)).astype(float), 0.6)


def _spectrum(ground: np.ndarray, wavelengths: np.ndarray, levels: list[float]) -> np.ndarray:
    """`levels` at 450, 650, 850 and 1600 nm, as multiples of each band's mean."""
    shares = np.interp(wavelengths, [450, 650, 850, 1600], levels)
    return (shares * ground.mean(axis=(1, 2)))[:, None, None]


def _relative(ground: np.ndarray) -> np.ndarray:
    return ground / ground.mean(axis=(1, 2), keepdims=True) - 1


def _same(ground: np.ndarray) -> Views:
    return ground, ground


def plain(ground: np.ndarray, _wavelengths: np.ndarray, _rng: Rng) -> Views:
    return _same(ground)


def water(ground: np.ndarray, wavelengths: np.ndarray, rng: Rng) -> Views:
    shape = ground.shape[1:]
    plumes = _spectrum(ground, wavelengths, [0.04, 0.05, 0.005, 0]) * _fractal(shape, 2, rng)
    waves = rng.uniform(0, 0.01) * _spectrum(ground, wavelengths, [1] * 4) * _fractal(shape, 0, rng)
    sea = _spectrum(ground, wavelengths, [0.75, 0.45, 0.15, 0.07]) + plumes + waves
    return _same(ground + _patches(shape, rng.uniform(0.6, 0.9), rng) * (sea - ground))


def snow(ground: np.ndarray, wavelengths: np.ndarray, rng: Rng) -> Views:
    shading = 1 + 0.12 * _relative(ground).mean(axis=0)
    white = _spectrum(ground, wavelengths, [4, 4.5, 2.3, 0.4]) * shading
    return _same(
        ground + _patches(ground.shape[1:], rng.uniform(0.6, 0.95), rng) * (white - ground)
    )


def desert(ground: np.ndarray, wavelengths: np.ndarray, rng: Rng) -> Views:
    relative = _relative(ground)
    relief = 0.1 * relative.mean(axis=0) + 0.02 * _fractal(ground.shape[1:], 1.5, rng)
    return _same(
        _spectrum(ground, wavelengths, [1.3, 2.2, 1.4, 2]) * (1 + relief + 0.04 * relative)
    )


def cloud(ground: np.ndarray, wavelengths: np.ndarray, rng: Rng) -> Views:
    """Both sensors see it, half of the time from slightly different angles."""
    field = _fractal(ground.shape[1:], 1.8, rng)
    opacity = np.clip(1.5 * (field - np.quantile(field, rng.uniform(0.5, 0.9))), 0, 1)
    white = _spectrum(ground, wavelengths, [4, 4.5, 2.5, 2.5]) * (1 + 0.05 * field)
    moved = ndimage.shift(opacity, rng.normal(0, 2, 2) * rng.integers(2), order=1, mode="nearest")
    return ground + opacity * (white - ground), ground + moved * (white - ground)


def _across(shape: tuple[int, ...], rng: Rng) -> np.ndarray:
    """Each pixel's distance across lines that mostly run with the grid."""
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)], p=[0.35, 0.35, 0.3])
    rows, cols = np.indices(shape)
    return rows * np.sin(angle) + cols * np.cos(angle)


def _sampled(ground: np.ndarray, count: int, rng: Rng) -> np.ndarray:
    flat = ground.reshape(len(ground), -1)
    return flat[:, rng.integers(flat.shape[1], size=count)]


def strips(ground: np.ndarray, _wavelengths: np.ndarray, rng: Rng) -> Views:
    across = _across(ground.shape[1:], rng)
    edges = across.min() + np.cumsum(rng.uniform(2, rng.uniform(6, 24), 400))
    fields = _sampled(ground, len(edges) + 1, rng)[:, np.searchsorted(edges, across)]
    return _same(0.8 * ndimage.gaussian_filter(fields, (0, 0.6, 0.6)) + 0.2 * ground)


def rows(ground: np.ndarray, _wavelengths: np.ndarray, rng: Rng) -> Views:
    shape = ground.shape[1:]
    crop, soil = _sampled(ground, 2, rng).T[..., None, None]
    cover = 0.5 + 0.5 * np.sin(2 * np.pi * _across(shape, rng) / rng.uniform(3, 12))
    planted = 0.7 * (soil + cover * (crop - soil)) + 0.3 * ground
    return _same(ground + _patches(shape, rng.uniform(0.4, 0.9), rng) * (planted - ground))


def two_dates(ground: np.ndarray, _wavelengths: np.ndarray, rng: Rng) -> Views:
    """Some of the ground has changed, and so have the light and the air."""
    shape = ground.shape[1:]
    changed = ground + _patches(shape, rng.uniform(0.05, 0.35), rng) * (ground[:, ::-1] - ground)
    light = 1 + rng.uniform(0, 0.1) * _fractal(shape, 3, rng)
    return ground, changed * light * rng.normal(1, 0.05, (len(ground), 1, 1))


def mosaic(ground: np.ndarray, _wavelengths: np.ndarray, rng: Rng) -> Views:
    """Beyond a seam, each sensor's bands were balanced differently."""
    across = _across(ground.shape[1:], rng)
    beyond = across > np.quantile(across, rng.uniform(0.3, 0.7))
    truth = np.where(beyond, ground[:, ::-1] * rng.uniform(0.7, 1.4, (len(ground), 1, 1)), ground)
    return truth, truth * np.where(beyond, rng.uniform(0.8, 1.25), 1)


GROUNDS = (plain, plain, plain, water, snow, desert, cloud, strips, rows, two_dates, mosaic)
