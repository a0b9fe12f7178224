"""A raster that maps what was measured, on the coarse image's own grid."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..core.grid import Window
from ..core.image import Image
from ..core.pair import Pair
from ..core.progress import Progress
from ..core.settings import PathLike
from ..core.tiling import Tiling, on_one_core
from ..files.bands import Band
from ..files.encoding import Encoding
from ..files.staging import Staging
from ..files.writer import RasterFile
from ..measurement.comparison import REACH, Agreement
from ..measurement.consensus import sample_of
from .fit import FittedStep
from .output import write_tiles
from .raster_pair import RasterPair

_BANDS = ("row_shift_pixels", "column_shift_pixels", "distance_metres", "disagreement")
_BYTES_PER_PIXEL = 100
_PIECE = 768  # fine pixels a side that are compared at once


@dataclass(frozen=True)
class Diagnostics:
    """A file for the coarse pixels in `window`. Shifts are in fine pixels."""

    file: RasterFile
    window: Window

    @classmethod
    def if_asked(
        cls, staging: Staging, path: PathLike | None, pair: RasterPair
    ) -> Diagnostics | None:
        """Checks the path, before any work."""
        if not path:
            return None
        window = pair.sources.coarse_under(pair.area)
        georeference = pair.coarse.georeference.of_window(window)
        encoding = Encoding([Band(name) for name in _BANDS], np.dtype(np.float32), np.nan)
        return cls(
            RasterFile(staging, path, "diagnostics", window.shape, georeference, encoding), window
        )

    def write(self, step: FittedStep, progress: Progress) -> None:
        agreement = step.fit.sensor.agreement or on_one_core(
            lambda: Agreement.fit(sample_of(step.pair.sources.sample(progress), progress).inliers)
        )
        tiling = Tiling.plan(self.window, _BYTES_PER_PIXEL)
        write_tiles(
            [self.file], self.window, tiling, lambda w: [_maps(step, agreement, w)], progress
        )


def _maps(step: FittedStep, agreement: Agreement, window: Window) -> Image:
    found, pair = step.alignment.found, step.pair
    # An image that was delivered enlarged was measured at its true pixel size.
    rows, cols = (
        (np.arange(span.start, span.stop) + 0.5) / found.enlargement - 0.5 for span in window.slices
    )
    moves = found.displacement.on_grid(rows, cols)
    vectors = np.moveaxis(moves, 0, -1) * pair.geometry.step
    metres = pair.metres(vectors)
    places = np.array(np.meshgrid(rows, cols, indexing="ij"))
    if step.alignment.moves == "coarse":
        # The images are compared where the coarse pixels were moved to.
        shift = np.reshape(found.displacement.shift, (2, 1, 1))
        places += moves - shift + found.displacement.padding
    data = np.empty((len(_BANDS), *window.shape), np.float32)
    data[:2] = np.moveaxis(vectors, -1, 0)
    data[2] = np.nan if metres is None else metres
    side = math.ceil(_PIECE / pair.geometry.ratio) * found.enlargement
    for piece in Window.whole(window.shape).tiles(side):
        piece.cut(data)[3] = _disagreement(pair.sources, agreement, piece.cut(places))
    return Image(data, np.ones(window.shape, bool))


def _disagreement(pair: Pair, agreement: Agreement, places: np.ndarray) -> np.ndarray | float:
    """Gives the disagreement nearest to (2, ...) coarse `places`; NaN where data is missing."""
    rows, cols = np.rint(places).astype(int)
    needed = Window.between(*map(int, (rows.min(), cols.min(), rows.max() + 1, cols.max() + 1)))
    coarse = needed.padded(REACH, pair.coarse.shape).intersect(pair.coarse_overlap)
    fine = pair.geometry.fine_window(coarse, pair.fine.shape)
    if not (coarse.area and fine.area):
        return np.nan
    chip = pair.cut(fine, coarse)
    values = np.where(chip.trusted, agreement.disagreement(chip), np.nan)
    indices = [rows - coarse.row, cols - coarse.col]
    return np.asarray(ndimage.map_coordinates(values, indices, order=0, cval=np.nan))
