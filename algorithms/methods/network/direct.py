"""A network as published: the enlarged bands and the PAN go in, and the bands come out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.grid import Window
from ...core.image import per_band
from ...core.pair import Chip
from ...core.progress import Progress
from ...core.resample import CUBIC_REACH
from ...estimation.sampling import safe_divide
from ...estimation.statistics import SceneStatistics
from .checkpoint import Checkpoint
from .forms import BANDS
from .inference import Frame, Inference, inference_for

_GREEN, _RED, _NIR = 1, 2, 3


@dataclass(frozen=True)
class Normalisation:
    """Gives each band, and the PAN, a mean of 0 and a deviation of 1 over the scene.

    The papers divide by one sensor's largest count, which a calibrated or stretched file lacks.

    Attributes:
        statistics: The scene's.
        order: The places of blue, green, red and near infrared among its bands.
    """

    statistics: SceneStatistics
    order: Sequence[int] = (0, 1, 2, 3)

    def __call__(self, bands: np.ndarray) -> np.ndarray:
        """Normalises the bands, and the PAN if it follows them, into the network's order."""
        at, statistics = [*self.order, BANDS][: len(bands)], self.statistics
        centred = bands[at] - per_band(statistics.mean[at])
        return np.asarray(centred * per_band(safe_divide(1, statistics.spread[at])))

    def undone(self, result: np.ndarray) -> np.ndarray:
        bands = result[np.argsort(self.order)] * per_band(self.statistics.spread[:BANDS])
        return np.asarray(bands + per_band(self.statistics.mean[:BANDS]))

    def network_input(self, chip: Chip, window: Window, channels: int) -> np.ndarray:
        """Gives the bands and the PAN on a window and, for two more `channels`, NDVI and NDWI."""
        enlarged = chip.resampler.cubic(chip.level(self.statistics.gains[:, None])[0], window)
        inputs = self(np.vstack([enlarged, window.cut(chip.sharp)]))
        if channels == len(inputs):
            return inputs
        green, red, nir = (enlarged[self.order[band]] for band in (_GREEN, _RED, _NIR))
        indices = [safe_divide(a - b, a + b).clip(-1, 1) for a, b in ((nir, red), (green, nir))]
        return np.vstack([inputs, indices]).astype(np.float32)


@dataclass(frozen=True)
class DirectNetwork:
    """One of the published `forms`, fitted to a scene."""

    checkpoint: Checkpoint
    normalisation: Normalisation
    reach: float
    on_gpu: bool = False

    @property
    def fewest_processes(self) -> float:
        """Each would load torch for itself."""
        return np.inf if self.on_gpu or self.checkpoint.architecture.needs_torch else 0

    @classmethod
    def of(
        cls, checkpoint: Checkpoint, chips: Sequence[Chip], order: Sequence[int] = (0, 1, 2, 3)
    ) -> DirectNetwork:
        reach = checkpoint.architecture.halo / min(chips[0].geometry.step) + CUBIC_REACH
        return cls(checkpoint, Normalisation(SceneStatistics.of(chips), order), reach)

    @cached_property
    def inference(self) -> Inference:
        return inference_for(self.checkpoint, self.on_gpu)

    @property
    def bytes_per_pixel(self) -> float:
        return 120

    def __call__(self, chip: Chip, window: Window, progress: Progress) -> np.ndarray:
        shape = self.checkpoint.architecture
        frame = Frame.around(window, chip, shape)
        channels = frame.filled(self.normalisation.network_input(chip, frame.known, shape.inputs))
        fused = np.empty((BANDS, *window.shape), np.float32)
        for piece, result in frame.results(self.inference, channels, progress):
            piece.cut(fused)[:] = self.normalisation.undone(result)
        return fused
