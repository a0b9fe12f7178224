"""A scene one scale down, where its coarse image is the truth."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..core.degradation import Case, simulate
from ..core.delivery import FORMS
from ..core.grid import Geometry
from ..core.image import Image, per_band
from ..core.pair import Chip
from ..core.progress import Progress
from ..estimation.noise import grain_of
from ..estimation.sampling import each, first_chips, safe_divide
from ..measurement.sensor import Sensor

_VALUES = 400_000  # of the coarse image; enough to judge by, and 0.2 s of the slowest network
_PIXELS = 60_000
# Pixels a side of a reduced chip: the ratio is lowered to leave the first, but never below 2.
_GOOD_SIDE = 12
_LEAST_SIDE = 6


def one_scale_down(
    chips: Sequence[Chip],
    sensor: Sensor,
    progress: Progress,
    own_way: Callable[[Sequence[Chip]], list[Case]] | None = None,
) -> list[Case]:
    """Makes cases as the pair was made: as blurred, as noisy, and resampled if it is. A method that
    knows its sensor better may have its `own_way`.

    There are none if the sample is too small or too broken up to say anything.
    """
    largest = max(min(chip.coarse.shape) for chip in chips)
    ratio = max(min(chips[0].geometry.ratio, largest / _GOOD_SIDE), 2)
    geometry = Geometry((ratio, ratio), sigma=max(chips[0].geometry.sigma, 0.3))
    delivery = replace(FORMS["cubic"], noise=0) if sensor.transfer.resampled > 0.5 else None

    def reduced(chip: Chip) -> Case:
        # Reduction averages away the guide's noise, which is what does harm at full scale. The
        # guide's own grain stands in for it, since speckle is far from even.
        rows, cols = (
            np.linspace(0, fine - 1, coarse, dtype=int)
            for fine, coarse in zip(chip.fine.shape, chip.coarse.shape)
        )
        grain = grain_of(chip.sharp)[:, rows[:, None], cols]
        grain *= per_band(safe_divide(sensor.guide_noise, grain.std(axis=(1, 2))))
        guide, truth = (Image(x, chip.trusted) for x in (chip.reduced + grain, chip.coarse.data))
        case = simulate(guide, truth, geometry, delivery)
        coarse = case.chip.coarse
        noise = np.random.default_rng(0).standard_normal(coarse.data.shape, np.float32)
        coarse = Image(coarse.data + per_band(sensor.noise) * noise, coarse.valid)
        return replace(case, chip=replace(case.chip, coarse=coarse))

    large = [chip for chip in chips if min(chip.coarse.shape) >= _LEAST_SIDE * ratio]
    chosen = first_chips(large, min(_PIXELS, _VALUES / len(sensor.noise)))
    cases = (own_way(chosen) if own_way else []) or each(reduced, chosen, progress)
    return [case for case in cases if case.chip.trusted.sum() >= _LEAST_SIDE**2 / 2]
