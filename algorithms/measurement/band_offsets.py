"""Finding the bands, or the detectors of a hyperspectral sensor, that lie apart from the others."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..core.displacement import Displacement
from ..core.progress import Progress
from .cells import MIN_MISFIT, Cells
from .registration import MAX_RUNS, band_runs

# Bands show shadows differently, so those of aligned training scenes seem up to this many coarse
# pixels apart. Offsets are ignored below their doubt, and count in full from twice that.
APPARENT = 0.1

_SAME = 0.04  # coarse pixels; bands this close share an offset
_MIN_DISTINCTNESS = 3.0  # standard errors; see `Match`
_ERRORS = 3.0  # standard errors in an offset's doubt
# A share of one pixel's standard error. A band unlike the rest is biased by up to half of it.
_BIAS = 0.25
_SHADING = 2.5  # over sunlit trees, a false offset is this many times what it differs by in shade
_CHANGE = 1.0  # the cost of a change of detector, as the log of a ratio of misfits
_STEPS = 8
_CONVERGED = 0.01  # coarse pixels
_RIDGE = 0.003  # of a band's energy; no mix of bands is trusted beyond this


def with_offsets(cells: Cells, displacement: Displacement, progress: Progress) -> Displacement:
    """Adds an offset for each band to `displacement`, if the bands lie apart.

    Multispectral bands are measured one by one, and one that shows too little of the fine image
    stays with the most. Hyperspectral ones are measured in runs, which are then parted where the
    detector changes.
    """
    count = len(cells.coarse)
    if count == 1:
        return displacement
    scales, fine_mean = cells.plain_mixes()
    runs = band_runs(count) * scales
    places = cells.places(displacement)
    matches = cells.mixed(runs, fine_mean).matches(places)
    clear = [index for index, one in enumerate(matches) if one.distinctness > _MIN_DISTINCTNESS]
    if len(clear) < 2:
        return displacement
    measured = cells.mixed(runs[clear])
    starts = np.array([matches[index].offset for index in clear])
    offsets, errors = _refined(measured, places, starts, progress)
    if not _support(offsets, errors):
        return displacement
    # A real offset is the same on dark and on bright ground, unlike shadows and clouds' parallax.
    darker = cells.darker(np.mean([matches[index].cells for index in clear], axis=0), 0.5)
    dark, bright = (
        _refined(measured.only(half), places[..., half], offsets, progress)[0]
        for half in (darker, ~darker)
    )
    difference = np.linalg.norm(dark - bright - np.median(dark - bright, axis=0), axis=1)
    detectors, members = _clustered(offsets, np.hypot(errors, difference))
    # A detector has many bands. One run that stands alone is water vapour, or noise.
    large = np.bincount(members) >= (1 if count <= MAX_RUNS else 2)
    kept = large[members]
    support = _support(offsets[kept], np.hypot(errors, _SHADING * difference)[kept])
    if not support:
        return displacement
    if count <= MAX_RUNS:
        owners = np.full(count, np.bincount(members).argmax())
        owners[clear] = members
    else:
        detectors = detectors[large]
        owners = _owners(cells, places, detectors)
    return _with_detectors(displacement, detectors[owners], support)


def with_better_offsets(
    cells: Cells, displacement: Displacement, progress: Progress
) -> Displacement:
    """Refines the offsets of `displacement`, from `cells` that were already corrected by it.

    Bands that lie far apart are sampled at different places, and tell little of one another.
    """
    if displacement.offsets is None:
        return displacement
    detectors, owners = np.unique(displacement.offsets, axis=0, return_inverse=True)
    owners = owners.ravel()
    means = (owners == np.arange(len(detectors))[:, None]) * cells.plain_mixes()[0]
    rest = _refined(cells.mixed(means), cells.places(Displacement()), 0 * detectors, progress)[0]
    return _with_detectors(displacement, (detectors + rest)[owners], 1)


def _with_detectors(displacement: Displacement, offsets: np.ndarray, share: float) -> Displacement:
    """Sets the offsets. The commonest joins the shift, so that its bands need no resampling."""
    distances = np.linalg.norm(offsets[:, None] - offsets, axis=-1)
    if share * distances.max() < _SAME:
        return displacement
    common = offsets[np.argmax((distances == 0).sum(axis=1) - 1e-3 * distances.mean(axis=1))]
    return replace(displacement.shifted(*common), offsets=share * (offsets - common))


def _support(offsets: np.ndarray, doubts: np.ndarray) -> float:
    """Gives the share of the offsets that is corrected, from 0 to 1."""
    distances = np.linalg.norm(offsets[:, None] - offsets, axis=-1)
    least = np.maximum(np.hypot(doubts[:, None], doubts), APPARENT)
    return float(np.clip((distances / least).max(initial=0) - 1, 0, 1))


def _refined(
    cells: Cells, places: np.ndarray, starts: np.ndarray, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """Refines the offset of each coarse band, and gives how far noise and colour could move it.

    What the fine image leaves of one band is mostly colour, which the other bands share. So all
    are fitted together, by generalised least squares, and colour does not pass for an offset.
    """
    count = len(starts)
    offsets = starts.astype(np.float32)
    bands = [cells.mixed(unit[None]) for unit in np.eye(count)]
    bands = [b.mixed(*b.best_mixes(places + o[:, None, None])) for b, o in zip(bands, offsets)]
    for _ in range(_STEPS):
        progress.check()
        fits = [b.linearised(places + o[:, None, None]) for b, o in zip(bands, offsets)]
        energies = np.array([fit.energy for fit in fits], float)
        residuals = np.array([fit.residual for fit in fits])
        noise = (np.square(residuals).sum(axis=1) + MIN_MISFIT * energies).mean(axis=0)
        residuals = (residuals / np.sqrt(noise)).reshape(count, -1)
        slopes = (np.array([fit.slopes for fit in fits]) / np.sqrt(noise)).reshape(2 * count, -1)
        ridge = np.diag(_RIDGE * (energies / noise).sum(axis=1) + 1e-30)
        precision = np.linalg.inv(residuals @ residuals.T + ridge) * fits[0].freedom.sum()
        curvature = np.kron(precision, np.ones((2, 2))) * (slopes @ slopes.T)
        covariance = np.linalg.inv(curvature + np.eye(2 * count))
        pull = (np.repeat(precision, 2, axis=0) * (slopes @ residuals.T)).sum(axis=1)
        step = (covariance @ pull).reshape(count, 2)
        offsets += np.clip(step, -0.5, 0.5)
        if np.abs(step).max() < _CONVERGED:
            break
    errors = np.sqrt(covariance.diagonal().reshape(count, 2).max(axis=1))
    return offsets.astype(float), errors * np.sqrt(_ERRORS**2 + _BIAS**2 * fits[0].freedom.sum())


def _clustered(offsets: np.ndarray, doubts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merges offsets that are alike, and gives the distinct ones and each given one's index."""
    distances = np.linalg.norm(offsets[:, None] - offsets, axis=-1)
    alike = distances < np.maximum(np.hypot(doubts[:, None], doubts), _SAME)
    members = np.full(len(offsets), -1)
    centres: list[np.ndarray] = []
    while (left := members < 0).any():
        joining = alike[np.argmin(np.where(left, doubts, np.inf))] & left
        members[joining] = len(centres)
        centres.append(np.average(offsets[joining], axis=0, weights=doubts[joining] ** -2))
    return np.array(centres), members


def _owners(cells: Cells, places: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Assigns each band the offset at which the guide best explains it and its neighbours."""
    misfits = []
    for offset in offsets:
        coarse, fine = (
            details.reshape(len(details), -1).astype(float)
            for details in cells.details(places + offset[:, None, None])
        )
        residual = coarse - np.linalg.lstsq(fine.T, coarse.T, 1e-4)[0].T @ fine
        left, whole = (np.square(values).sum(axis=1) + 1e-30 for values in (residual, coarse))
        misfits.append(np.log(left / whole + MIN_MISFIT))
    return _steady(np.transpose(misfits))


def _steady(costs: np.ndarray) -> np.ndarray:
    """Finds the cheapest path through (band, choice) costs, if a change costs too (Viterbi)."""
    changes = _CHANGE * (1 - np.eye(costs.shape[1]))
    total = costs[0]
    origins = []
    for row in costs[1:]:
        origins.append((total + changes).argmin(axis=1))
        total = row + (total + changes).min(axis=1)
    path = [int(total.argmin())]
    for origin in origins[::-1]:
        path.append(int(origin[path[-1]]))
    return np.array(path[::-1])
