"""A pair cut into small cells, each of which says how far the two images lie apart there.

Within a cell, a mix of the coarse bands is taken to be a mix of the fine ones, as the coarse sensor
would see it, times a gain and plus a level of the cell's own. So neither a difference in brightness
nor a reversed contrast matters. Positions are in coarse pixels throughout.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from ..core.displacement import Displacement
from ..core.image import erode, mix_bands
from ..core.pair import Chip
from ..core.splines import Spline

SIDE = 4  # coarse pixels
FEW = 400  # cells; enough to find whole pixels and offsets
REACH = 3  # whole pixels that `Cells.matches` compares, to each side
MIN_MISFIT = 0.01  # of a cell's energy: no cell is trusted beyond this, however well it fits

_MIN_PIXELS = 9  # of a cell; its level, gain and displacement take four
_MINOR = 0.02  # a ridge, relative to a band's energy, that keeps mixes from imitating a shift
_TINY = 1e-12  # mixes are scaled to details of about 1


@dataclass(frozen=True)
class Linearised:
    """The cells' residual after a further displacement d, as `residual - d . slopes`.

    `residual` is (pixel, cell) and `slopes` is (2, pixel, cell). `energy` is what each cell had to
    explain, and `freedom` how many of its pixels are not spent on its level and gain.
    """

    residual: np.ndarray
    slopes: np.ndarray
    energy: np.ndarray
    freedom: np.ndarray


@dataclass(frozen=True)
class Evidence:
    """Each cell's misfit after a further displacement d, in units of the cell's own noise:

        misfit - 2 pull . d + d . information . d

    `information` is (cell, 2, 2) and `pull` is (cell, 2). `freedom` is as in `Linearised`, and
    `likeness` is the squared correlation of the two images.
    """

    information: np.ndarray
    pull: np.ndarray
    misfit: np.ndarray
    freedom: np.ndarray
    likeness: np.ndarray


@dataclass(frozen=True)
class Match:
    """The best whole-pixel `offset`, and each of the `cells`' squared correlation there.

    `likeness` is their mean, and `distinctness` is by how many standard errors that beats every
    offset that is `REACH` pixels away.
    """

    offset: np.ndarray
    cells: np.ndarray
    likeness: float
    distinctness: float


@dataclass(frozen=True)
class Cells:
    """The cells of a sample. Arrays run over (..., pixel of a cell, cell).

    Attributes:
        coarse: The coarse bands.
        valid: Which of their pixels have data.
        brightness: Each cell's peak level, summed over both images, on no particular scale.
        positions: The pixels' rows and columns in the whole coarse image.
        fine: The fine bands as the coarse sensor sees them, with the chips one below the other.
        covered: Which nodes of `fine` see nothing but valid pixels.
        corners: (2, 1, cell): where the first node of a cell's chip lies in the coarse image.
        spans: (2, 2, 1, cell): the lowest and the highest position of that chip in `fine`.
    """

    coarse: np.ndarray
    valid: np.ndarray
    brightness: np.ndarray
    positions: np.ndarray
    fine: Spline
    covered: np.ndarray
    corners: np.ndarray
    spans: np.ndarray

    @classmethod
    def of(cls, chips: Sequence[Chip], displacement: Displacement) -> Cells:
        """Cuts chips into cells. `displacement` is what their geometry lacks, to about a pixel."""
        seen = [Spline.as_seen(chip.sharp, chip.geometry) for chip in chips]
        shapes = np.array([spline.coefficients.shape[1:] for spline in seen])
        tops = np.cumsum(shapes[:, 0]) - shapes[:, 0]
        covered = np.zeros((shapes[:, 0].sum(), shapes[:, 1].max()), bool)
        nodes = np.zeros((chips[0].fine.band_count, *covered.shape), np.float32)
        parts = []
        for chip, spline, top, (height, width) in zip(chips, seen, tops, shapes):
            nodes[:, top : top + height, :width] = spline.coefficients
            covered[top : top + height, :width] = _covered(chip, spline)
            valid = _cut(chip.coarse.valid)
            keep = valid.sum(axis=0) >= _MIN_PIXELS
            corner = np.reshape(chip.coarse_corner, (2, 1, 1))
            span = np.array([[top, 0], [top + height - 1, width - 1]]) * spline.spacing
            each = np.ones(keep.sum())
            parts.append(
                (
                    _cut(chip.coarse.data)[..., keep],
                    valid[:, keep],
                    _cut(np.indices(chip.coarse.shape), "edge")[..., keep] + corner,
                    (corner + np.reshape(spline.origin, (2, 1, 1))) * each,
                    span[..., None, None] * each,
                )
            )
        coarse, valid, *places = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts))
        positions, corners, spans = (array.astype(np.float32) for array in places)
        fine = Spline(nodes, (0, 0), 0.5)
        cells = cls(coarse, valid, np.zeros(0), positions, fine, covered, corners, spans)
        seen_there = nodes.reshape(len(nodes), -1)[:, cells._nodes(cells.places(displacement))]
        return replace(
            cells, brightness=_brightness(coarse, valid) + _brightness(seen_there, valid)
        )

    @property
    def count(self) -> int:
        return self.valid.shape[-1]

    @cached_property
    def centres(self) -> np.ndarray:
        """The cells' centres in the coarse image, as (2, cell)."""
        return np.asarray(self.positions.mean(axis=1))

    def thinned(self, count: int) -> Cells:
        """Keeps at most `count` of the cells, drawn at random with a fixed seed."""
        if self.count <= count:
            return self
        return self.only(np.sort(np.random.default_rng(0).choice(self.count, count, replace=False)))

    def strongest(self, count: int, displacement: Displacement) -> Cells:
        """Keeps the `count` cells with most contrast in both images."""
        coarse, fine = (_dot(x, x).sum(axis=0) for x in self.details(self.places(displacement)))
        return self.only(np.sort(np.argsort(-coarse.astype(float) * fine)[:count]))

    def brightness_at(self, likeness: np.ndarray, share: float) -> float:
        """Gives a quantile of the brightness, weighted by `likeness` so that water has no say."""
        order = np.argsort(self.brightness)
        votes = np.cumsum(np.square(likeness[order], dtype=float))
        return float(self.brightness[order[np.searchsorted(votes, share * votes[-1])]])

    def darker(self, likeness: np.ndarray, share: float) -> np.ndarray:
        """Marks the cells that are no brighter than `brightness_at`."""
        return self.brightness <= self.brightness_at(likeness, share)

    def only(self, keep: np.ndarray) -> Cells:
        """Keeps the cells that `keep` lists or marks."""
        names = ("coarse", "valid", "brightness", "positions", "corners", "spans")
        kept: dict[str, Any] = {name: getattr(self, name)[..., keep].copy() for name in names}
        return replace(self, **kept)

    def mixed(self, coarse: np.ndarray | None = None, fine: np.ndarray | None = None) -> Cells:
        """Replaces either image's bands by mixes of them, given as (mix, band)."""
        cells = self if coarse is None else replace(self, coarse=mix_bands(coarse, self.coarse))
        if fine is None:
            return cells
        nodes = mix_bands(fine, self.fine.coefficients)
        return replace(cells, fine=replace(self.fine, coefficients=nodes))

    def places(self, displacement: Displacement) -> np.ndarray:
        """Gives each pixel's position in `fine` under a displacement, without offsets."""
        return np.asarray(
            self.positions - self.corners + self.spans[0] + displacement.at(*self.positions)
        )

    def _nodes(self, places: np.ndarray) -> np.ndarray:
        """Gives the flat index of the nearest node. A chip's outermost nodes are never covered."""
        row, col = np.rint(np.clip(places, *self.spans) / self.fine.spacing).astype(np.intp)
        return np.asarray(row * self.covered.shape[1] + col)

    def _usable(self, places: np.ndarray) -> np.ndarray:
        usable = self.valid & self.covered.take(self._nodes(places))
        return np.asarray(usable & (usable.sum(axis=0) >= _MIN_PIXELS), np.float32)

    def match(self, displacement: Displacement) -> Match:
        """Matches the two images' mean bands around `displacement`, on a few of the cells."""
        few = self.thinned(FEW)
        return few.mixed(*few.plain_mixes()).matches(few.places(displacement))[0]

    def details(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gives the coarse bands and the fine ones at `places`, less each cell's level."""
        usable = self._usable(places)
        return _centred(self.coarse, usable), _centred(self.fine.at(*places), usable)

    def plain_mixes(self) -> tuple[np.ndarray, np.ndarray]:
        """Gives mixes that average each image's bands, for when the alignment is not yet known."""
        coarse = _inverse_spread(self.coarse[:, self.valid])
        fine = _inverse_spread(self.fine.coefficients[:, ::3, ::3][:, self.covered[::3, ::3]])
        return coarse[None], fine[None]

    def best_mixes(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Finds the mixes of the coarse bands and of the fine ones that are most alike at `places`:
        their first canonical pair, in which every cell counts about the same."""
        coarse, fine = self.details(places)
        both = np.concatenate([coarse, fine])
        sizes = np.abs(both).mean(axis=(1, 2))
        scales = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 0)
        both *= scales[:, None, None]
        both /= np.sqrt(np.square(both).mean(axis=(0, 1)) + 0.5)
        flat = both.reshape(len(both), -1)
        gram = (flat @ flat.T).astype(float)
        count = len(coarse)
        within = linalg.block_diag(gram[:count, :count], gram[count:, count:])
        ridge = np.diag(np.repeat([count, len(fine)], [count, len(fine)]) * gram.diagonal())
        best = linalg.eigh(gram - within, within + _MINOR * ridge + 1e-6 * np.eye(len(gram)))[1]
        weights = best[:, -1] * scales * np.sqrt(flat.shape[1])
        return weights[None, :count], weights[None, count:]

    def linearised(self, places: np.ndarray) -> Linearised:
        """Fits the first coarse band to the first fine one, in each cell."""
        usable = self._usable(places)
        coarse = _centred(self.coarse[0], usable)
        seen = _centred(self.fine.with_slopes(*places)[:, 0], usable)
        fine, slopes = seen[0], seen[1:]
        fine_energy = _dot(fine, fine) + _TINY
        gain = _dot(fine, coarse) / fine_energy
        # A change of gain must not pass for a displacement.
        slopes -= (_dot(slopes, fine) / fine_energy)[:, None] * fine
        freedom = np.maximum(usable.sum(axis=0) - 2, 0)
        return Linearised(
            coarse - gain * fine, gain * slopes, _dot(coarse, coarse) + _TINY, freedom
        )

    def evidence(self, places: np.ndarray, leniency: float = 0.0) -> Evidence:
        """Gives what the first band of each image says of a further displacement.

        A cell's noise is taken to be its misfit, plus `leniency` times its energy. Without any,
        the cells that already fit drown those that still have far to go.
        """
        fit = self.linearised(places)
        misfit = _dot(fit.residual, fit.residual)
        weights = fit.freedom / (misfit + (MIN_MISFIT + leniency) * fit.energy)
        information = np.einsum("ipc,jpc->cij", fit.slopes, fit.slopes) * weights[:, None, None]
        return Evidence(
            information.astype(float),
            (_dot(fit.slopes, fit.residual) * weights).T.astype(float),
            (misfit * weights).astype(float),
            fit.freedom,
            np.where(fit.freedom > 0, 1 - misfit / fit.energy, 0),
        )

    def matches(self, places: np.ndarray) -> list[Match]:
        """Finds, for each coarse band, the whole-pixel offset from `places` at which it is most
        like the first fine band."""
        usable = self._usable(places)
        fine = self.fine.coefficients[0]
        coarse = _centred(self.coarse, usable)
        coarse /= np.sqrt(_dot(coarse, coarse) + _TINY)[:, None]
        steps = np.arange(-REACH, REACH + 1)
        offsets = np.array(np.meshgrid(steps, steps, indexing="ij")).reshape(2, -1).T
        nodes = self._nodes(places)
        moves = offsets @ [fine.shape[1], 1] / self.fine.spacing
        seen = _centred(fine.take(nodes + moves.astype(int)[:, None, None], mode="clip"), usable)
        seen /= np.sqrt(_dot(seen, seen) + _TINY)[:, None]
        likeness = np.square(np.einsum("bpc,opc->boc", coarse, seen))
        return [_best(table, usable.any(axis=0), offsets) for table in likeness]


def _best(table: np.ndarray, usable: np.ndarray, offsets: np.ndarray) -> Match:
    """Picks the best offset from a `table` of squared correlations, (offset, cell)."""
    likeness = table[:, usable]
    if likeness.shape[1] < 2:
        return Match(np.zeros(2), np.zeros(len(usable)), 0, 0)
    means = likeness.mean(axis=1)
    # The slight preference for small offsets settles ties in periodic patterns.
    best = int(np.argmax(means - 0.005 * np.hypot(*offsets.T)))
    leads = likeness[best] - likeness[np.abs(offsets - offsets[best]).max(axis=1) >= REACH]
    errors = leads.std(axis=1, ddof=1) / np.sqrt(leads.shape[1]) + 1e-6
    distinctness = float((leads.mean(axis=1) / errors).min())
    return Match(offsets[best].astype(float), table[best], float(means[best]), distinctness)


def _covered(chip: Chip, seen: Spline) -> np.ndarray:
    """Marks the nodes whose coarse pixel lies wholly on valid fine ones."""
    geometry = chip.geometry
    rows, cols = (
        origin + (positions + 0.5) * step
        for origin, positions, step in zip(geometry.origin, seen.node_positions(), geometry.step)
    )
    indices, inside = [], []
    for places, side, step in zip((rows, cols), chip.fine.shape, geometry.step):
        indices.append(np.clip(places.astype(int), 0, side - 1))
        inside.append(np.abs(places - side / 2) <= (side - step) / 2)
    covered = np.outer(*inside)
    if chip.fine.valid.all():
        return covered
    return np.asarray(covered & erode(chip.fine.valid[np.ix_(*indices)], 2))


def _brightness(bands: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Gives each cell's peak brightness, with each band in units of its usual range."""
    if not valid.size:
        return np.zeros(0)
    pixels = bands[:, valid.argmax(axis=0), np.arange(valid.shape[1])][
        :, :: 1 + valid.shape[1] // FEW
    ]
    ranges = np.ptp(np.quantile(pixels, [0.1, 0.6], axis=1), axis=0)
    scales = np.divide(1 / len(ranges), ranges, out=np.zeros_like(ranges), where=ranges > 0)
    return np.asarray(
        np.where(valid, mix_bands(scales[None], bands)[0], -np.inf).max(axis=0), float
    )


def _cut(image: np.ndarray, mode: str = "constant") -> np.ndarray:
    """Reshapes (..., row, column) to (..., pixel of a cell, cell), padding the last cells."""
    *bands, height, width = image.shape
    padding = [(0, 0)] * len(bands) + [(0, -height % SIDE), (0, -width % SIDE)]
    padded = np.pad(image, padding, mode)  # type: ignore[call-overload]
    blocks = padded.reshape(*bands, -1, SIDE, padded.shape[-1] // SIDE, SIDE)
    return np.moveaxis(blocks, (-3, -1), (-4, -3)).reshape(*bands, SIDE * SIDE, -1)


def _centred(values: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Subtracts each cell's mean, and gives 0 where a pixel is not `usable`."""
    # Without its level first, a flat cell leaves no rounding noise that could pass for features.
    first = np.take_along_axis(
        values, usable.argmax(axis=0).reshape([1] * (values.ndim - 1) + [-1]), -2
    )
    centred = values - first
    centred -= (_dot(centred, usable) / np.maximum(usable.sum(axis=0), 1))[..., None, :]
    centred *= usable
    return np.asarray(centred)


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Gives the sum of products over each cell's pixels."""
    return np.asarray(np.einsum("...pc,...pc->...c", first, second))


def _inverse_spread(pixels: np.ndarray) -> np.ndarray:
    spread = pixels.std(axis=1, dtype=float) if pixels.size else np.zeros(len(pixels))
    return np.asarray(np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0))
