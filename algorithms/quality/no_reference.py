"""QNR and HQNR, which judge a pansharpened image by its own inputs.

D_lambda, D_s and QNR: L. Alparone, B. Aiazzi, S. Baronti, A. Garzelli, F. Nencini and M. Selva,
    "Multispectral and panchromatic data fusion assessment without reference", Photogrammetric
    Engineering and Remote Sensing 74(2), 2008.
Khan's D_lambda: M. M. Khan, L. Alparone and J. Chanussot, "Pansharpening quality assessment using
    the modulation transfer functions of instruments", IEEE Transactions on Geoscience and Remote
    Sensing 47(11), 2009.
HQNR: B. Aiazzi, L. Alparone, S. Baronti, R. Carla, A. Garzelli and L. Santurri, "Full scale
    assessment of pansharpening methods and data products", SPIE Remote Sensing, 2014.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.grid import Window, sigma_for_gain
from ..core.image import Image, Source
from ..core.pair import Pair
from ..core.progress import Progress
from ..core.resample import smooth
from ..core.sources import Crop
from ..core.tiling import Tiling, in_parallel
from .q2n import q2n
from .reference import Sums, total
from .windows import BLOCK, Blocks, block_groups, weighted_mean, weights_for

_REACH = 6  # coarse pixels: a cubic reduction and enlargement, or the widest MTF
# A sensor's PAN and MS have levels within the first factor of each other when they share units
# (0.88 to 1.22 in our IKONOS, QuickBird, SPOT and WorldView-3 pairs). Past the second, they do not.
_SAME_UNITS, _OTHER_UNITS = 1.3, 2.0


def pan_scale_for(ms_level: float, pan_level: float) -> float:
    """Finds the factor that brings a PAN to the MS's units, since Q compares brightness too.

    It is 1 for like levels, as in the literature, and turns gradually into their ratio.
    """
    if not ms_level or not pan_level:
        return 1.0
    ratio = ms_level / pan_level
    return float(
        ratio ** np.interp(abs(np.log(ratio)), np.log([_SAME_UNITS, _OTHER_UNITS]), [0, 1])
    )


def score_without_reference(
    fused: Source,
    pair: Pair,
    gains: Sequence[float],
    pan_scale: float,
    progress: Progress,
    tiling: Tiling | None = None,
) -> tuple[dict[str, float], float] | None:
    """Scores a pansharpened image by the pair that it was made from.

    Args:
        fused: The result, on the grid of the pair's PAN.
        pair: The PAN and the MS.
        gains: Each MS band's MTF at the Nyquist frequency.
        pan_scale: The factor that brings the PAN to the MS's units.
        progress: The run's callbacks.
        tiling: Overrides the tiles' size and the number of threads.

    Returns:
        The indices by name, and the share of the inputs' ground that they leave out for lack of
        data. It is None if no pixel is valid in all three images.

    Example:
        All three images are flat, but the result has one band twice as bright as it should be.
        Q between that band and any other is then 2 * 2 / (1 + 4) = 0.8, where it was 1.

        >>> from bandfusion.algorithms.core.grid import Geometry
        >>> pan, ms = Image.of(np.ones((32, 32))), Image.of(np.ones((2, 8, 8)))
        >>> fused = Image.of(np.ones((2, 32, 32)) * [[[1]], [[2]]])
        >>> pair = Pair(pan, ms, Geometry((4, 4)))
        >>> scores, _ = score_without_reference(fused, pair, [0.3, 0.3], 1, Progress())
        >>> [round(scores[name], 3) for name in ("D_LAMBDA", "D_S", "QNR")]
        [0.2, 0.1, 0.72]
    """
    side = min(BLOCK, *fused.shape)
    area = Window(0, 0, *(size // side * side for size in fused.shape))
    pair = replace(pair, fine=Crop(pair.fine, area))
    sigmas = [sigma_for_gain(gain) * pair.geometry.ratio for gain in gains]
    plan = tiling or Tiling.plan(area, 60 + 30 * len(gains), _REACH * pair.geometry.ratio, 64)

    def tile_sums(window: Window) -> Sums:
        chip, inner = pair.chip(window, _REACH)
        result = fused.read(Window(*chip.corner, *chip.fine.shape))
        ground = chip.valid(inner)
        valid = ground & inner.cut(result.measured)
        if chip.coarse.band_gaps:
            valid &= chip.resampler.nearest(chip.coarse.measured, inner)
        counts = {"ground": ground.sum(), "scored": valid.sum()}
        if not valid.any():
            return counts
        resampler, pan, sharp = chip.resampler, chip.sharp * np.float32(pan_scale), result.filled()
        enlarged = resampler.cubic(
            np.concatenate([chip.coarse.filled(), resampler.cubic_down(pan)]), inner
        )
        images = [
            np.concatenate([inner.cut(sharp), inner.cut(pan)]),
            enlarged,
            np.stack([inner.cut(smooth(band, sigma)) for band, sigma in zip(sharp, sigmas)]),
        ]
        groups = block_groups(Window.whole(inner.shape), side, len(gains))
        parts = ([Image(data, valid).read(group) for data in images] for group in groups)
        return total([counts, *(_block_sums(part, side) for part in parts)])

    tiles = area.tiles(plan.side // side * side)
    sums = total(in_parallel(tile_sums, tiles, progress, plan.threads))
    if not sums["scored"]:
        return None
    drift = np.abs(weighted_mean(sums["drift"], sums["weight"]))
    between_bands = drift[:-1, :-1][np.triu_indices(len(gains), 1)]
    spectral, spatial = (
        float(between_bands.sum() / max(between_bands.size, 1)),
        float(drift[-1, :-1].mean()),
    )
    khan = 1 - float(weighted_mean(sums["q2n"], sums["weight"]))
    scores = {
        "D_LAMBDA": spectral,
        "D_S": spatial,
        "QNR": (1 - spectral) * (1 - spatial),
        "D_LAMBDA_KHAN": khan,
        "HQNR": (1 - khan) * (1 - spatial),
    }
    return scores, float(1 - sums["scored"] / sums["ground"])


def _block_sums(images: Sequence[Image], side: int) -> Sums:
    sharp, enlarged, blurred = (Blocks.of(image.data, image.valid, side) for image in images)
    ms = Blocks(enlarged.centred[:, :-1], enlarged.mean[:, :-1], enlarged.count)
    weights = weights_for(sharp.cover)
    return {
        "drift": np.tensordot(weights, sharp.pairwise_index() - enlarged.pairwise_index(), 1),
        "q2n": weights @ q2n(ms, blurred),
        "weight": weights.sum(axis=1),
    }
