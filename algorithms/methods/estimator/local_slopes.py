"""Letting the slopes on the guide change from place to place, as they do with land cover."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.image import mix_bands, per_band
from ...core.resample import high_pass, smooth
from ...core.sensors import HYPERSPECTRAL_BANDS
from ...estimation.floors import darkest
from ...estimation.ridge import best_share, folds_of
from ...estimation.sampling import gathered, inlier_weights
from ...estimation.subspace import Subspace
from ...estimation.windowed import windowed_ridge

LEADING = 4  # guide components; a window holds too few coarse pixels to fit more

# Lengths are in coarse pixels.
_DETAIL = 0.6
_WINDOW = 1.4
_FOLD = 3
_RIDGE = 0.2  # of the mean energy of the guide's detail
_HARMFUL = 2.0  # times the energy of the coarse image's detail
_CHANCE_PIXELS = 3  # a share is judged by how far it beats the misfit of so few
_SHADE_MARGIN = 0.4  # the brightness of the darkest ground, over that of the mean above it
_SHADE_RIDGE = 0.002  # for bands that hardly differ from the guide, and have nothing to fit


@dataclass(frozen=True)
class Level:
    """A chip on its coarse grid.

    Attributes:
        components: The coarse image's, without gaps.
        guides: The leading components of the reduced guide.
        residual: What the scene's prediction misses of the components.
        trusted: The pixels that both images show.
    """

    components: np.ndarray
    guides: np.ndarray
    residual: np.ndarray
    trusted: np.ndarray

    def details(self) -> tuple[np.ndarray, np.ndarray]:
        """Gives the guides' detail and the residual's, on which local slopes are fitted."""
        return high_pass(self.guides, _DETAIL) * self.trusted, high_pass(self.residual, _DETAIL)


@dataclass(frozen=True)
class Shading:
    """Slopes that follow each band's brightness above the haze, as in high-pass modulation.

    One guide band cannot tell a change of material from a change of light. Where it is light, every
    band varies in proportion to its own level.

    Attributes:
        black: The level that counts as no light, in each component and last in the guide.
        span: The distance from there up to their means.
        strength: How far each component follows that rule.
    """

    black: np.ndarray
    span: np.ndarray
    strength: np.ndarray

    @classmethod
    def fit(cls, levels: Sequence[Level], subspace: Subspace) -> Shading | None:
        """Fits how far each component follows the rule, or gives None for a flat guide."""
        masks = [level.trusted for level in levels]
        known = gathered((np.vstack([one.components, one.guides]) for one in levels), masks)
        known = known[:, :: known.shape[1] // 20_000 + 1, None].astype(np.float32)
        values = np.vstack([subspace.decode(known[:-1]), known[-1:]])[..., 0]
        mean = values.mean(axis=1, dtype=float)
        # The floor serves scenes that are mostly one dark value, such as open water.
        span = (1 + _SHADE_MARGIN) * np.maximum(mean - darkest(values), 0.3 * values.std(axis=1))
        if not span[-1] > 0:
            return None
        black = np.append(subspace.encode(per_band((mean - span)[:-1])), mean[-1] - span[-1])
        full = cls(black, known.mean(axis=(1, 2)) - black, np.ones(len(black) - 1))
        guides, residuals = zip(*(level.details() for level in levels))
        weights = gathered(inlier_weights(residuals, masks), masks)
        offered = gathered((full(level) * g for level, g in zip(levels, guides)), masks) * weights
        agreement = (offered * gathered(residuals, masks) * weights).sum(axis=1)
        ridge = _SHADE_RIDGE * np.square(gathered(guides, masks) * weights).sum()
        prior = ridge * np.square(full.span[:-1] / span[-1])
        return replace(
            full, strength=best_share(agreement, np.square(offered).sum(axis=1), prior, 0)
        )

    def __call__(self, level: Level) -> np.ndarray:
        """Gives each component's brightness over the guide's, less what that is at their means."""
        above = smooth(np.vstack([level.components, level.guides]), 0.5) - per_band(self.black)
        least = np.float32(self.span[-1] * _SHADE_MARGIN / (1 + _SHADE_MARGIN))
        slopes = above[:-1] / np.maximum(above[-1], least) - per_band(
            self.span[:-1] / self.span[-1]
        )
        return np.asarray(slopes * per_band(self.strength))


@dataclass(frozen=True)
class LocalSlopes:
    """A ridge regression in a sliding window, trusted as far as held-out pixels bear it out.

    Attributes:
        shading: The slopes that follow the light, if the guide has one band.
        ridge: The regularisation, in the guides' squared units.
        shares: How much of each component's local slopes is used; all where the scene's do harm.
        scales: Make the components count alike.
    """

    shading: Shading | None
    ridge: float
    shares: np.ndarray
    scales: np.ndarray

    @classmethod
    def fit(cls, levels: Sequence[Level], subspace: Subspace, scales: np.ndarray) -> LocalSlopes:
        masks = [level.trusted for level in levels]
        shading = Shading.fit(levels, subspace) if len(levels[0].guides) == 1 else None
        guides, residuals, _ = zip(*(_unshaded(level, shading) for level in levels))
        ridge = _RIDGE * np.square(gathered(guides, masks)[0]).mean() + 1e-12
        scaled = [residual * per_band(scales) for residual in residuals]
        weights = gathered(inlier_weights(scaled, masks), masks)
        offered = gathered((_held_out(*pair, ridge) for pair in zip(guides, residuals)), masks)
        offered, wanted = offered * weights, gathered(residuals, masks) * weights
        chance = _CHANCE_PIXELS * np.square(wanted).mean(axis=1)
        agreement, energy = (np.einsum("cp,cp->c", offered, other) for other in (wanted, offered))
        return cls(shading, ridge, best_share(agreement, energy, chance, 0.5).clip(0, 1), scales)

    def __call__(self, level: Level) -> np.ndarray:
        """Gives the change of the slopes, as (guide component, coarse component, row, column)."""
        guides, residual, shaded = _unshaded(level, self.shading)
        # Where the prediction misses more than there is, the guide shows something else.
        left, whole = (
            smooth(mix_bands(self.scales[None] ** 2, detail * detail)[0], _WINDOW)
            for detail in (residual, high_pass(level.components, _DETAIL))
        )
        harm = np.clip(1 - np.float32(_HARMFUL) * whole / (np.abs(left) + np.float32(1e-30)), 0, 1)
        slopes = windowed_ridge(guides, residual, np.float32(self.ridge) * (1.0001 - harm), _WINDOW)
        slopes *= per_band(self.shares) + per_band(1 - self.shares) * harm
        slopes[0] += shaded
        return slopes


def _unshaded(level: Level, shading: Shading | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gives the guides' detail, the residual's beyond shading, and the shading's slopes."""
    guides, residual = level.details()
    slopes = shading(level) if shading else np.zeros((), np.float32)
    return guides, residual - slopes * guides[0] if shading else residual, slopes


def _held_out(guides: np.ndarray, residual: np.ndarray, ridge: float) -> np.ndarray:
    """Predicts the residual on every other strip, by slopes from the strips between."""
    even = folds_of(residual[:HYPERSPECTRAL_BANDS], _FOLD) % 2 == 0
    slopes = (windowed_ridge(guides * fold, residual, ridge / 2, _WINDOW) for fold in (~even, even))
    return np.einsum("gcij,gij->cij", np.where(even, *slopes), guides)
