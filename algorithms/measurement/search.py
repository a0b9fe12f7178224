"""Finding two images on one another when they lie many pixels apart.

Pieces of the fine image, reduced, are each correlated with a wide area of the coarse one. The shift
or the slight rotation and scaling that most pieces agree on is then the first estimate.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import fft, ndimage

from ..core.displacement import Displacement
from ..core.grid import Window
from ..core.image import erode, mix_bands, scattered_windows
from ..core.pair import Chip, Pair
from ..core.progress import Progress
from ..core.resample import smooth
from ..core.splines import Spline
from .registration import detail_of, fine_weights, in_few_bands

MAX_REACH = 72  # coarse pixels
_REACH_SHARE = 1 / 3  # of the overlap's longer side

_PIECE = 32  # coarse pixels; a turn of 3 degrees moves its edges by under a pixel
_PIECES = 32
_COMPONENTS = 3
_MINOR = 0.05  # of the leading component's energy; weaker ones are mostly noise, and are damped
_MAX_SLOPE = 0.15  # of a rotation or scaling; pieces no longer match beyond it
_AGREEING = 2.0  # coarse pixels
_TURN_LEAD = 1.2  # how much better than any shift a rotation must match


def reach_for(pair: Pair) -> int:
    """Tells how many coarse pixels the search covers to each side."""
    return min(MAX_REACH, math.ceil(_REACH_SHARE * max(pair.coarse_overlap.shape)))


@dataclass(frozen=True)
class _Pieces:
    """Pieces of the fine image. `centres` are (piece, 2) coarse positions. `scores` (piece, row,
    column) say how well each matches at every offset, counted from the middle."""

    centres: np.ndarray
    scores: np.ndarray

    @property
    def reach(self) -> int:
        return self.scores.shape[1] // 2

    def peak_of(self, scores: np.ndarray) -> np.ndarray:
        return np.array(np.unravel_index(scores.argmax(), scores.shape), float) - self.reach


def search(pair: Pair, samples: Sequence[Chip], progress: Progress) -> Displacement:
    """Finds the likeliest displacement, to about a pixel, without judging whether it is true."""
    reach = reach_for(pair)
    weights = fine_weights(samples)
    quota = math.ceil(_PIECES / len(samples))
    found: list[tuple[np.ndarray, np.ndarray]] = []
    for chip in samples[:_PIECES]:
        progress.check()
        found += _correlated(pair, chip, weights, reach, quota)
    if not found:
        return Displacement()
    pieces = _Pieces(*(np.array(arrays) for arrays in zip(*found)))
    shift = pieces.peak_of(pieces.scores.sum(axis=0))
    turn = _best_turn(pieces, shift)
    if turn is None:
        return Displacement().shifted(*-shift)
    return _as_displacement(turn, pair.coarse_overlap)


def _levelled(details: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Makes the detail equally strong everywhere, so that no one bright feature decides a match."""
    details = details * valid
    energy = smooth(np.square(details).sum(axis=0), 2.0)
    return np.asarray(details / np.sqrt(energy + 0.3 * np.median(energy[valid]) + 1e-30))


def _components(details: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Gives the leading principal components, with the stronger ones scaled to equal variance."""
    pixels = details[:, valid].astype(float)
    norms = np.linalg.norm(pixels, axis=1)
    norms[norms == 0] = np.inf
    energy, vectors = np.linalg.eigh(pixels @ pixels.T / np.outer(norms, norms))
    mixes = (vectors / np.sqrt(np.abs(energy) + _MINOR * energy[-1] + 1e-30)).T / norms
    return mix_bands(mixes[-_COMPONENTS:], details)


def _correlated(
    pair: Pair, chip: Chip, weights: np.ndarray, reach: int, quota: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the centre and the scores of up to `quota` pieces of the chip."""
    own = chip.coarse_window
    wide = Window(own.row - reach, own.col - reach, own.height + 2 * reach, own.width + 2 * reach)
    known = wide.intersect(Window.whole(pair.coarse.shape))
    image = in_few_bands(pair.coarse.read(known))
    clear = erode(image.valid, 1)
    seen = erode(chip.resampler.down(chip.fine.valid.astype(np.float32)) > 0.9, 1)
    if not (clear.any() and seen.any()):
        return
    details = _levelled(_components(detail_of(image.filled()), clear), clear)
    coarse = np.zeros((len(details) + 1, *wide.shape), np.float32)
    known.within(wide).cut(coarse)[:] = [*details, np.square(details).sum(axis=0)]
    fine = _levelled(detail_of(mix_bands(weights[None], chip.level()[1])), seen)[0]
    windows = list(scattered_windows(Window.whole(own.shape), _PIECE))
    windows.sort(key=lambda window: -np.square(window.cut(fine)).sum())
    for window in windows[:quota]:
        around = Window(window.row, window.col, window.height + 2 * reach, window.width + 2 * reach)
        centre = np.add(chip.coarse_corner, [(s.start + s.stop - 1) / 2 for s in window.slices])
        yield centre, _scores(window.cut(fine), around.cut(coarse), reach)


def _scores(piece: np.ndarray, area: np.ndarray, reach: int) -> np.ndarray:
    """Gives the squared correlation with all components, over what chance gives; on a log scale, so
    that no one piece decides. The last band of `area` is the energy of the others."""
    shape = [fft.next_fast_len(side, True) for side in area.shape[1:]]
    kernels = fft.rfft2(np.array([piece, piece * piece]), shape).conj()
    spectra = fft.rfft2(area, shape)
    spectra[:-1] *= kernels[0]
    spectra[-1] *= kernels[1]
    sums = fft.irfft2(spectra, shape)[:, : 2 * reach + 1, : 2 * reach + 1]
    chance = np.abs(sums[-1]) + 0.05 * np.abs(sums[-1]).max() + 1e-30
    scores = np.log1p(np.square(sums[:-1]).sum(axis=0) / chance / 10)
    # The slight preference for small shifts settles ties in periodic patterns.
    distance = np.hypot(*np.ogrid[-reach : reach + 1, -reach : reach + 1])
    return np.asarray(scores * (1 - 0.1 * distance / reach))


def _best_turn(pieces: _Pieces, shift: np.ndarray) -> np.ndarray | None:
    """Fits a rotation that beats `shift`, if any, as a (3, 2) map of (row, column, 1) to offset."""
    count = len(pieces.centres)
    if count < 4:
        return None
    peaks = np.array([pieces.peak_of(scores) for scores in pieces.scores])
    near = ndimage.maximum_filter(pieces.scores, (1, 3, 3))

    def support(offsets: np.ndarray) -> float:
        """Sums the pieces' scores but for the two best, as any two define a rotation."""
        row, col = np.clip(np.rint(offsets.T).astype(int) + pieces.reach, 0, 2 * pieces.reach)
        return float(np.sort(near[np.arange(count), row, col])[:-2].sum())

    # As complex numbers, a rotation with scaling is one factor.
    places, moves = pieces.centres @ [1, 1j], peaks @ [1, 1j]
    candidates = []
    for first, second in combinations(range(count), 2):
        slope = (moves[second] - moves[first]) / (places[second] - places[first])
        if abs(slope) < _MAX_SLOPE:
            offsets = moves[first] + slope * (places - places[first])
            candidates.append(np.column_stack([offsets.real, offsets.imag]))
    best = max(candidates, key=support, default=None)
    if best is None or support(best) < _TURN_LEAD * support(np.tile(shift, (count, 1))):
        return None
    agreeing = np.hypot(*(peaks - best).T) < _AGREEING
    terms = np.column_stack([pieces.centres, np.ones(count)])
    return np.asarray(np.linalg.lstsq(terms, np.where(agreeing[:, None], peaks, best), None)[0])


def _as_displacement(turn: np.ndarray, area: Window) -> Displacement:
    """Inverts the map by which the ground at p shows in the coarse image at p + offset(p)."""
    spacing = 2 * max(area.shape)
    origin = (area.row + area.height / 2 - spacing, area.col + area.width / 2 - spacing)
    nodes = np.moveaxis(np.indices((3, 3)), 0, -1) * spacing + origin
    back = (nodes - turn[2]) @ np.linalg.inv(np.eye(2) + turn[:2]) - nodes
    field = np.ascontiguousarray(np.moveaxis(back - back[1, 1], -1, 0), np.float32)
    return Displacement(field=Spline(field, origin, spacing)).shifted(*back[1, 1])
