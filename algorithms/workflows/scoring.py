"""Scoring a fused image, with a reference or without."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from ..core.dependencies import require
from ..core.errors import FusionError
from ..core.grid import SAME_GRID_RATIO, Window
from ..core.image import Image
from ..core.pair import Pair
from ..core.progress import DEFAULT_PROGRESS, Progress, band_list
from ..core.sensors import TYPICAL_GAIN
from ..core.settings import DEFAULT_OPTIONS, FusionOptions, LayerLike, PathLike
from ..core.sources import BandSubset, Crop
from ..core.tiling import Tiling
from ..declarations.scoring import RATIO
from ..files.alignment import align, lower_label, shared_windows
from ..files.bands import Band
from ..files.encoding import Encoding
from ..files.naming import band_gains
from ..files.reader import Raster, open_raster
from ..files.staging import Staging
from ..files.tables import write_table
from ..files.units import holds_stored_values_of
from ..files.writer import RasterFile
from ..pipeline.measuring import measure
from ..pipeline.opening import open_layers, open_pan_and_ms
from ..pipeline.request import Layers
from ..quality.no_reference import pan_scale_for, score_without_reference
from ..quality.reference import Scores, score
from ..quality.verdict import sample_pieces, verdict

# Fine pixels. Below it the MS is scored as it lies, so that values equal those of other programs.
_HARMLESS_DISPLACEMENT = 0.5


def _open_result(
    layer: LayerLike, other: Raster, progress: Progress, nodata: float | None
) -> Raster:
    """Opens a result to score. Its untagged zeros count as errors, and not as fill."""
    result = open_raster(layer, "fused", progress, nodata, zero_fill=False)
    if not result.usable:
        raise result.refusal("has no valid pixels; check its nodata value and bad-band list")
    if not holds_stored_values_of(result, other):
        return result
    progress.log(f"{result.label} has no scale tags, and takes those of {lower_label(other)}.")

    def scaled(bands: Sequence[Band]) -> list[Band]:
        return [replace(a, scale=b.scale, offset=b.offset) for a, b in zip(bands, other.bands)]

    return open_raster(layer, "fused", progress.muted(), nodata, zero_fill=False, describe=scaled)


def _warn_of_unscored(share: float, result: Raster, other: Raster, progress: Progress) -> None:
    if share:
        progress.warn(
            f"{100 * share:.3g}% of the ground in {lower_label(other)} is not scored, as "
            f"{lower_label(result)} has no data there, or one of them lacks some bands."
        )


def _shared_bands(fused: Raster, other: Raster, progress: Progress) -> list[int]:
    if len(fused.bands) != len(other.bands):
        raise fused.refusal(
            f"has {len(fused.bands)} bands, but {lower_label(other)} has {len(other.bands)}; "
            "choose layers with the same bands"
        )
    shared = sorted(set(fused.usable) & set(other.usable))
    if not shared:
        raise fused.refusal(
            f"has no usable band in common with {lower_label(other)}; check their bad-band lists"
        )
    if len(shared) < len(fused.bands):
        left_out = band_list(set(range(len(fused.bands))) - set(shared), fused.names)
        progress.warn(f"Bands {left_out} are empty or flagged as bad, and are not scored.")
    return shared


def _refuse_an_input_as_reference(truth: Raster, result: Raster, progress: Progress) -> None:
    try:
        ratio = align(result, truth, progress.muted())[1].ratio
    except FusionError:
        return  # the check of the grids says more
    if ratio >= SAME_GRID_RATIO:
        raise truth.refusal(
            f"has pixels {ratio:.3g} times as large as those of {lower_label(result)}, like an "
            "input and not a true image on its grid; to judge a result by its inputs use the qnr "
            "tool, and to rank methods on them the compare tool"
        )


def _nothing_valid(fused: Raster, other: Raster) -> Exception:
    return fused.refusal(
        f"has no valid pixels where {lower_label(other)} has any; check both layers' nodata values"
    )


def quality(
    reference: Layers,
    fused: LayerLike,
    ratio: float,
    *,
    table: PathLike | None = None,
    error_map: PathLike | None = None,
    report: PathLike | None = None,
    nodata: float | None = None,
    progress: Progress = DEFAULT_PROGRESS,
    tiling: Tiling | None = None,
) -> Scores:
    """Scores a result against the truth.

    Args:
        reference: The truth: one layer, or a list whose bands are stacked.
        fused: The result, on the reference's grid or a part of it.
        ratio: The coarse input's pixel size over the result's; only ERGAS uses it.
        table: A CSV file for the indices of each band.
        error_map: A GeoTIFF for each pixel's RMS error and spectral angle.
        report: An HTML file for the indices, pictures and warnings.
        nodata: A value that marks gaps in both layers, besides their own tags.
        progress: The run's callbacks.
        tiling: Overrides the tiles' size and the number of threads.

    Example:
        >>> from bandfusion.algorithms.workflows import pansharpen
        >>> scores = quality("truth.tif", pansharpen("pan.tif", "ms.tif", "sharp.tif"), ratio=4)
        >>> scores.overall["ERGAS"] < 1.5, len(scores.per_band["PSNR"])
        (True, 4)
    """
    progress, warnings = progress.recording()
    RATIO.check(ratio)
    if report:
        require("matplotlib")
    truth = open_layers(reference, "reference", progress, nodata)
    result = _open_result(fused, truth, progress, nodata)
    _refuse_an_input_as_reference(truth, result, progress)
    bands = _shared_bands(result, truth, progress)
    windows = shared_windows(truth, result, progress)
    x, y = (
        Crop(BandSubset(raster.source, bands), window)
        for raster, window in zip((truth, result), windows)
    )
    with Staging([*truth.files, *result.files], progress) as staging, ExitStack() as stack:
        table_path = staging.optional(table, "table")
        report_path = staging.optional(report, "report")
        write_errors = None
        if error_map:
            encoding = Encoding([Band("RMSE"), Band("SAM (degrees)")], np.dtype(np.float32), np.nan)
            file = RasterFile(
                staging,
                error_map,
                "error_map",
                x.shape,
                truth.georeference.of_window(windows[0]),
                encoding,
            )
            stack.enter_context(file.opened(progress.stage(0.95, 1)))

            def write_errors(window: Window, errors: Image) -> None:
                file.write(window, encoding.encode(errors))

        scores = score(x, y, ratio, progress.stage(0, 0.95), tiling=tiling, error_map=write_errors)
        if scores is None:
            raise _nothing_valid(result, truth)
        unscored = scores.unscored / (scores.pixels + scores.unscored)
        _warn_of_unscored(unscored, result, truth, progress)
        progress.log(", ".join(f"{name} {value:.5g}" for name, value in scores.overall.items()))
        rows: list[list[object]] = [
            ["band", "name", *scores.overall],
            ["all", "", *scores.overall.values()],
        ]
        for row, index in enumerate(bands):
            values = (
                float(scores.per_band[name][row]) if name in scores.per_band else ""
                for name in scores.overall
            )
            rows.append([index + 1, truth.bands[index].name or result.bands[index].name, *values])
        if table_path:
            write_table(table_path, rows)
        if report_path:
            from ..report.scores import quality_page

            facts = {
                "Reference": truth.name,
                "Result": result.name,
                "Ratio": f"{ratio:g}",
                "Pixels compared": f"{scores.pixels:,}",
            }
            quality_page(
                facts, warnings, scores.overall, rows, x, y, [truth.bands[index] for index in bands]
            ).save(report_path)
    return scores


def qnr(
    fused: LayerLike,
    ms: Layers,
    pan: LayerLike,
    *,
    report: PathLike | None = None,
    sensor: str = DEFAULT_OPTIONS.sensor,
    coregister: bool = DEFAULT_OPTIONS.coregister,
    nodata: float | None = None,
    progress: Progress = DEFAULT_PROGRESS,
    tiling: Tiling | None = None,
) -> dict[str, float]:
    """Scores a pansharpened image by its inputs: D_LAMBDA, D_S, QNR, D_LAMBDA_KHAN and HQNR.

    Args:
        fused: The result, on the PAN's grid or a part of it.
        ms: What was sharpened: one layer, or a list whose bands are stacked.
        pan: The panchromatic layer, in any units.
        report: An HTML file for the indices and warnings.
        sensor: The preset that gives the MTF for Khan's index.
        coregister: Whether to measure the MS's displacement, and allow for it.
        nodata: A value that marks gaps in all three layers, besides their own tags.
        progress: The run's callbacks.
        tiling: Overrides the tiles' size and the number of threads.

    Example:
        >>> from bandfusion.algorithms.workflows import pansharpen
        >>> scores = qnr(pansharpen("pan.tif", "ms.tif", "sharp.tif"), "ms.tif", "pan.tif")
        >>> scores["HQNR"] > 0.85
        True
    """
    progress, warnings = progress.recording()
    options = FusionOptions(sensor, nodata=nodata, coregister=coregister)
    inputs = open_pan_and_ms(pan, ms, options, progress)
    result = _open_result(fused, inputs.coarse, progress, nodata)
    bands = _shared_bands(result, inputs.coarse, progress)
    gains = band_gains(inputs.coarse, sensor) if inputs.coarse.bands[1:] else [TYPICAL_GAIN]
    on_pan, on_result = shared_windows(inputs.fine, result, progress)
    with Staging([*inputs.files, *result.files], progress) as staging:
        report_path = staging.optional(report, "report")
        overlap = inputs.area.intersect(on_pan)
        if not overlap.area:
            raise _nothing_valid(result, inputs.coarse)
        inputs, sample, *_ = measure(inputs, options, progress, harmless=_HARMLESS_DISPLACEMENT)
        ms_level, pan_level = np.mean(
            [[np.abs(x[:, c.trusted]).mean() for x in c.level()] for c in sample.chips], axis=0
        )
        scale = pan_scale_for(ms_level, pan_level)
        if scale != 1:
            progress.log(f"The PAN's level is not the MS's, so it is multiplied by {scale:.3g}.")
        geometry = inputs.geometry.shifted(-overlap.row, -overlap.col)
        pair = Pair(
            Crop(inputs.fine.source, overlap), BandSubset(inputs.coarse.source, bands), geometry
        )
        shared = replace(
            overlap,
            row=overlap.row - on_pan.row + on_result.row,
            col=overlap.col - on_pan.col + on_result.col,
        )
        source = Crop(BandSubset(result.source, bands), shared)
        found = score_without_reference(
            source, pair, [gains[index] for index in bands], scale, progress, tiling
        )
        if found is None:
            raise _nothing_valid(result, inputs.coarse)
        scores, unscored = found
        _warn_of_unscored(unscored, result, inputs.coarse, progress)
        progress.log(", ".join(f"{name} {value:.4f}" for name, value in scores.items()))
        pieces = sample_pieces(source, pair, progress)
        sentence = verdict(pieces)
        progress.log(sentence)
        if report_path:
            from ..report.scores import qnr_page

            facts = {"Result": result.name, "MS": inputs.coarse.name, "PAN": inputs.fine.name}
            shown = [inputs.coarse.bands[index] for index in bands]
            qnr_page(facts, warnings, scores, sentence, pieces, shown).save(report_path)
    return scores
