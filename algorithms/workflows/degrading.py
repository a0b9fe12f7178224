"""Simulating a coarser sensor, file to file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ..core import delivery as deliveries
from ..core.degradation import reduce_image
from ..core.delivery import Delivery
from ..core.errors import FusionError
from ..core.grid import Geometry, Shape, Window, sigma_for_gain
from ..core.image import Image, Source, mix_bands, scattered_windows, without_ringing_negatives
from ..core.progress import DEFAULT_PROGRESS, Progress
from ..core.sensors import SENSORS
from ..core.settings import FusionOptions, PathLike
from ..core.sources import Reduced
from ..core.tiling import Tiling
from ..declarations.degrading import DegradeSettings
from ..files.bands import Band
from ..files.encoding import Encoding
from ..files.georeference import Georeference
from ..files.naming import band_gains
from ..files.reader import Raster
from ..files.spectral import (
    KnownResponse,
    preset_response,
    table_response,
    wavelengths_of,
    with_wavelengths,
)
from ..files.staging import Staging
from ..files.writer import RasterFile, block_side
from ..pipeline.measuring import measure
from ..pipeline.opening import open_layers
from ..pipeline.output import write_tiles
from ..pipeline.raster_pair import RasterPair
from ..pipeline.request import Layers

_PIECE_VALUES = 4 * 1024**2  # of the input, read at once
_BYTES_PER_VALUE = 12  # of such a piece, while it is reduced
_ONE_PIXEL_WIDE = 0.4247  # the sigma of the hyperspectral literature's Gaussian
_SAME_SIZE = 1.001  # a ratio below this keeps the pixels, and so their blur


def degrade(
    layer: Layers,
    output: PathLike,
    ratio: float | None = None,
    *,
    progress: Progress = DEFAULT_PROGRESS,
    **settings: Any,
) -> Path:
    """Simulates a coarser sensor: blurs and decimates, mixes bands, and adds noise.

    Args:
        layer: The image: one layer, or a list whose bands are stacked.
        output: The float32 GeoTIFF to write.
        ratio: How many times larger the pixels become. With `grid` it is not needed.
        progress: The callbacks for progress, log lines, warnings and cancelling.
        **settings: The tool's other parameters, such as `sensor`, `grid`, `delivery` and `snr`.
            `DegradeSettings` declares them.

    Returns:
        The output's path.

    Example:
        Wald's protocol degrades both images, so that the original MS is their true result.

        >>> degrade("ms.tif", "reduced_ms.tif", 4, sensor="quickbird").name
        'reduced_ms.tif'
        >>> degrade("pan.tif", "reduced_pan.tif", grid="ms.tif").name
        'reduced_pan.tif'
    """
    chosen = DegradeSettings(ratio, **settings)
    grid, nodata, seed, snr = chosen.grid, chosen.nodata, chosen.seed, chosen.snr
    raster = with_wavelengths(open_layers(layer, "input", progress, nodata), chosen.wavelength_file)
    target = open_layers(grid, "grid", progress, nodata) if grid else None
    if target:
        raster, geometry, shape, georeference = _onto(raster, target, progress)
        progress.log(f"The grid's pixels are {geometry.ratio:.4g} times as large as the input's.")
    else:
        geometry, shape, georeference = _own_grid(raster, ratio or 1)
    sigmas = _sigmas(raster, geometry.ratio, chosen)
    known = None
    if chosen.response_file:
        known = table_response(chosen.response_file, raster)
    elif chosen.response_sensor in SENSORS:
        known = preset_response(chosen.response_sensor, raster)
    bands, matrix = (
        _mixed_bands(raster, known, progress)
        if known
        else ([replace(b, scale=1.0, offset=0.0) for b in raster.bands], None)
    )
    source = _Degraded(raster.source, geometry, shape, sigmas, matrix)
    if vendor := deliveries.named(chosen.delivery, seed):
        levels = _sample(replace(source, matrix=None), progress).mean(axis=1, dtype=float)
        source = replace(source, delivery=vendor, levels=levels)
    tables = chosen.response_file, chosen.wavelength_file
    with Staging([*raster.files, *(target.files if target else []), *tables], progress) as staging:
        encoding = Encoding(bands, np.dtype(np.float32), np.nan)
        file = RasterFile(staging, output, "output", shape, georeference, encoding)
        deviation = (
            0.0 if snr is None else _signal_level(source, bands, progress) * 10 ** (-snr / 20)
        )

        def render(window: Window) -> list[Image]:
            image = source.read(window, progress)
            if deviation:
                rng = np.random.default_rng([seed, window.row, window.col])
                image.data[:] += deviation * rng.standard_normal(image.data.shape, np.float32)
            return [image]

        # Tiles of one fixed size, since each draws its own noise.
        side, area = block_side(len(bands)), Window.whole(shape)
        read = min(side, source.piece_side) * geometry.ratio / side
        memory = len(raster.bands) * (12 + _BYTES_PER_VALUE * read**2)
        threads = Tiling.plan(Window(0, 0, side, side), memory, 0, side).threads
        write_tiles([file], area, Tiling(side, threads), render, progress)
    return staging.saved_as(output)


def _sigmas(raster: Raster, ratio: float, settings: DegradeSettings) -> list[float]:
    """Chooses each band's blur, as a Gaussian's sigma in the new pixels."""
    count = len(raster.bands)
    if settings.sigma is not None:
        return [settings.sigma / ratio] * count
    if ratio < _SAME_SIZE and settings.gain is None:
        return [0.0] * count
    if settings.blur == "gaussian":
        return [_ONE_PIXEL_WIDE] * count
    gains = [settings.gain] * count if settings.gain else band_gains(raster, settings.sensor)
    return [sigma_for_gain(gain) for gain in gains]


def _own_grid(raster: Raster, ratio: float) -> tuple[Geometry, Shape, Georeference]:
    height, width = (int(side / ratio + 1e-6) for side in raster.shape)
    if not height or not width:
        raise FusionError(
            f"`ratio` cannot be {ratio:g}, as no pixel would be left; give a value from 1 to "
            f"{min(raster.shape)}.",
            "ratio",
        )
    # An image without a geotransform is read as covering the whole extent, so it must.
    step = (
        (ratio, ratio)
        if raster.georeference.transform
        else (raster.shape[0] / height, raster.shape[1] / width)
    )
    return Geometry(step), (height, width), raster.georeference.regridded(Geometry(step))


def _onto(
    raster: Raster, target: Raster, progress: Progress
) -> tuple[Raster, Geometry, Shape, Georeference]:
    options = FusionOptions(align_to="coarse")
    inputs = RasterPair.align(raster, target, options, progress)
    area = inputs.sources.coarse_overlap
    inputs = measure(inputs, options, progress, find_ratio=False, must_match=False).pair
    geometry = inputs.geometry.between(Window.whole(raster.shape), area)
    return inputs.fine, geometry, area.shape, inputs.coarse.georeference.of_window(area)


def _mixed_bands(
    raster: Raster, known: KnownResponse, progress: Progress
) -> tuple[list[Band], np.ndarray]:
    matrix = np.asarray(known.matrix) * [band.usable for band in raster.bands]
    covered = matrix.any(axis=1)
    if not covered.all():
        progress.log(
            f"{(~covered).sum()} bands of {known.origin} lie outside the input's wavelengths, and "
            "are left out."
        )
    matrix = matrix[covered] / matrix[covered].sum(axis=1, keepdims=True)
    bands, wavelengths = (
        [Band(name) for name, kept in zip(known.names, covered) if kept],
        wavelengths_of(raster),
    )
    if wavelengths is not None:
        centres = matrix @ wavelengths
        # The width of the flat window that has the same variance.
        widths = np.sqrt(12 * (matrix * (wavelengths - centres[:, None]) ** 2).sum(axis=1))
        bands = [
            replace(b, wavelength=float(c), fwhm=float(w) or None)
            for b, c, w in zip(bands, centres, widths)
        ]
    return bands, matrix


@dataclass(frozen=True)
class _Degraded:
    source: Source
    geometry: Geometry
    shape: Shape
    sigmas: Sequence[float]
    matrix: np.ndarray | None
    delivery: Delivery | None = None
    levels: np.ndarray | None = None  # each band's mean, which sets the delivery's noise

    @property
    def piece_side(self) -> int:
        """The side, in new pixels, of the part of the result that is made at once."""
        side = (_PIECE_VALUES / max(self.source.band_count, 4)) ** 0.5
        return max(4, int(side / self.geometry.ratio))

    def read(self, window: Window, progress: Progress) -> Image:
        data = np.empty((self.source.band_count, *window.shape), np.float32)
        valid = np.ones(window.shape, bool)
        estimated = np.zeros_like(data)  # each value's share that comes from its band's gaps
        widest = Reduced(self.source, replace(self.geometry, sigma=max(self.sigmas)), self.shape)
        for piece in window.tiles(self.piece_side):
            progress.check()
            image, resampler = widest.footprint(piece)
            place = piece.within(window)
            for sigma in set(self.sigmas):
                chosen = np.flatnonzero(np.equal(self.sigmas, sigma)).tolist()
                blurred = replace(resampler, geometry=replace(resampler.geometry, sigma=sigma))
                reduced = reduce_image(image.with_bands(chosen), blurred)
                place.cut(data)[chosen] = reduced.data
                place.cut(valid)[:] &= reduced.valid
                for band, gap in reduced.band_gaps.items():
                    place.cut(estimated)[chosen[band]] = gap
            if self.delivery:
                place.cut(data)[:] = self._delivered(self.delivery, widest, piece)
        if self.matrix is not None:
            data, estimated = mix_bands(self.matrix, data), mix_bands(self.matrix, estimated)
        gaps = {band: share > 0.5 for band, share in enumerate(estimated) if share.any()}
        return Image(data, valid, gaps)

    def _delivered(self, delivery: Delivery, widest: Reduced, piece: Window) -> np.ndarray:
        around = piece.padded(deliveries.REACH, self.shape)
        image, resampler = widest.footprint(around)
        truth = image.filled()
        data = delivery(
            truth,
            resampler.geometry,
            around.shape,
            sigmas=np.array(self.sigmas),
            levels=self.levels,
            corner=(around.row, around.col),
        )
        return without_ringing_negatives(piece.within(around).cut(data), truth)


def _sample(source: _Degraded, progress: Progress) -> np.ndarray:
    """Reads a bounded sample of valid pixels as (band, pixel), or one zero if there are none."""
    windows = scattered_windows(Window.whole(source.shape), 64)
    images = (source.read(window, progress) for window in windows)
    pixels = [image.pixels() for image in islice((i for i in images if i.valid.any()), 32)]
    bands = source.source.band_count if source.matrix is None else len(source.matrix)
    return np.concatenate(pixels, axis=1) if pixels else np.zeros((bands, 1))


def _signal_level(source: _Degraded, bands: Sequence[Band], progress: Progress) -> float:
    """Estimates the root mean square over all usable bands."""
    pixels = _sample(source, progress)[[band.usable for band in bands]]
    return float(np.sqrt(np.einsum("bp,bp->", pixels, pixels, dtype=float) / pixels.size))
