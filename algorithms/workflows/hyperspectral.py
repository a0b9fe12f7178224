"""Hyperspectral fusion, file to file."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from ..core.dependencies import require
from ..core.grid import Window
from ..core.image import Image
from ..core.progress import DEFAULT_PROGRESS, Progress
from ..core.settings import DEFAULT_OPTIONS, FusionOptions, PathLike, SpectralTables, is_live
from ..core.tiling import Tiling
from ..files.bands import Band
from ..files.encoding import Encoding
from ..files.reader import Raster
from ..files.spectral import wavelengths_of
from ..files.staging import Staging
from ..files.tables import write_table
from ..files.writer import RasterFile
from ..live.saving import check_live, save
from ..measurement.consensus import sample_of
from ..methods.cnbtd.settings import DEFAULT_CNBTD, CnbtdSettings
from ..pipeline.findings import disagreeing
from ..pipeline.fitting import fit, scene_of
from ..pipeline.planning import plan
from ..pipeline.request import Layers, Request
from ..pipeline.result import Result
from ..pipeline.writing import Companion, ResultWriter, shares_of
from ..report.decomposition import Findings, Reproduction, decomposition_page
from ..report.page import Page

if TYPE_CHECKING:
    from ..methods.cnbtd.forms import Unrefined

_SAMPLE_SIDE = 192  # fine pixels; the report's window, if that holds enough coarse ones
_SAMPLE_COARSE_SIDE = 12


@dataclass(frozen=True)
class CnbtdResult:
    """A run of `cnbtd`, with the R and L used, and the `objective` after each iteration."""

    terms: int
    rank: int
    objective: Sequence[float]
    converged: bool
    output: Path


def cnbtd(
    hsi: Layers,
    msi: Layers,
    output: PathLike,
    *,
    settings: CnbtdSettings = DEFAULT_CNBTD,
    response_file: PathLike | None = None,
    wavelength_file: PathLike | None = None,
    endmember_file: PathLike | None = None,
    sum_to_one: bool = False,
    endmembers: PathLike | None = None,
    abundances: PathLike | None = None,
    report: PathLike | None = None,
    options: FusionOptions = DEFAULT_OPTIONS,
    progress: Progress = DEFAULT_PROGRESS,
    tiling: Tiling | None = None,
) -> CnbtdResult:
    """Fuses a hyperspectral image with a sharper one by 2D-CNBTD.

    Args:
        hsi: The image with many bands: one layer, or a list whose bands are stacked.
        msi: The sharper image, in the same form.
        output: The GeoTIFF to write.
        settings: The decomposition's parameters.
        response_file: A table of the sharper image's spectral response.
        wavelength_file: A table of the hyperspectral bands' wavelengths.
        endmember_file: A table of spectra to use as the endmembers.
        sum_to_one: Whether the abundances are written as shares of each pixel.
        endmembers: A CSV table to write the spectra to.
        abundances: A GeoTIFF to write their maps to.
        report: An HTML page to write.
        options: What all fusion tools share.
        progress: The callbacks for progress, log lines, warnings and cancelling.
        tiling: Overrides the tile size and thread count, which never change the result.

    Example:
        >>> settings = CnbtdSettings(terms=4, rank=8, iterations=3)
        >>> result = cnbtd("hsi.tif", "msi.tif", "fused.tif", settings=settings, endmembers="e.csv")
        >>> result.terms, result.rank, result.output.name
        (4, 8, 'fused.tif')
    """
    progress, warnings = progress.recording()
    tables = SpectralTables(response_file, wavelength_file)
    request = Request(
        "hyperspectral", hsi, msi, "cnbtd", [settings], options, tables, endmember_file
    )
    planned = plan(request, progress)
    if report:
        require("matplotlib")
    fitting, writing = shares_of(planned, progress)
    with Staging(planned.files, progress) as staging:
        writer = maps_file = None
        if is_live(output):
            check_live(planned, abundances=abundances)
        else:
            writer = ResultWriter.reserve(planned, output, staging, progress)
        if abundances:
            outline, floats = planned.outline(), Encoding([], np.dtype(np.float32), np.nan)
            maps_file = RasterFile(
                staging, abundances, "abundances", outline.area.shape, outline.georeference, floats
            )
        table_path = staging.optional(endmembers, "endmembers")
        report_path = staging.optional(report, "report")
        result = fit(planned, fitting)
        fitted = cast("Unrefined", result.main.method)
        decomposition = fitted.decomposition
        numbered = [f"endmember_{n + 1}" for n in range(decomposition.settings.terms)]
        names = planned.endmember_names or numbered

        companions = []
        if maps_file:
            maps_file.encoding = replace(maps_file.encoding, bands=[Band(name) for name in names])
            companions.append(Companion(maps_file, partial(_maps, sum_to_one)))
        if writer:
            writer.write(result, warnings, writing, tiling, companions)
        if table_path:
            _write_endmembers(table_path, result.main.pair.coarse, names, fitted.endmembers)
        if report_path:
            page = _report(
                result, names, partial(_unmixed, sum_to_one, result, progress=progress), progress
            )
            page.warnings(warnings)
            page.save(report_path)
        live = None if writer else save(result, output, writing)
    chosen, convergence = decomposition.settings, decomposition.convergence
    return CnbtdResult(
        chosen.terms,
        chosen.rank,
        convergence.objective,
        convergence.converged,
        live or staging.saved_as(output),
    )


def _unmixed(
    sum_to_one: bool, result: Result, bands: np.ndarray, window: Window, progress: Progress
) -> np.ndarray:
    fitted = cast("Unrefined", result.main.method)
    return (fitted.shares if sum_to_one else fitted.abundances)(bands, window, progress)


def _maps(
    sum_to_one: bool, result: Result, fused: Image, window: Window, progress: Progress
) -> Image:
    bands = fused.data[result.main.pair.coarse.usable]
    return Image(_unmixed(sum_to_one, result, bands, window, progress), fused.valid)


def _write_endmembers(path: Path, cube: Raster, names: Sequence[str], spectra: np.ndarray) -> None:
    values = dict(zip(cube.usable, spectra.tolist()))
    rows = [
        [index + 1, band.wavelength or "", *values.get(index, [""] * len(names))]
        for index, band in enumerate(cube.bands)
    ]
    write_table(path, [["band", "wavelength_nm", *names], *rows])


def _report(
    result: Result,
    names: Sequence[str],
    unmixed: Callable[[np.ndarray, Window], np.ndarray],
    progress: Progress,
) -> Page:
    planned, step = result.plan.steps[result.plan.main], result.main
    pair, fitted = step.pair, cast("Unrefined", step.method)
    scene = scene_of(planned, pair, sample_of(pair.sources.sample(progress), progress))
    side = max(_SAMPLE_SIDE, int(_SAMPLE_COARSE_SIDE * pair.geometry.ratio))
    best = max(scene.sample.inliers, key=lambda chip: float(chip.trusted.mean()))
    chip, _ = scene.pair.chip(Window(*best.corner, side, side).intersect(scene.pair.overlap))
    fused = step.sharpen(chip, chip.whole, progress)
    reduced = chip.resampler.down(fused)
    seen = fitted.decomposition.response.to_msi(fused)
    valid = chip.valid(chip.whole)
    facts = {"HSI": pair.coarse.name, "Sharp image": pair.fine.name, **step.fit.facts}
    if planned.response:
        facts["Spectral response"] = planned.response.origin
    findings = Findings(
        facts=facts,
        disagreeing=disagreeing(scene.sample, step.fit.sensor),
        positions=scene.positions,
        in_nanometres=wavelengths_of(pair.coarse) is not None,
        response_is_known=scene.response is not None,
        hsi=Reproduction(
            chip.coarse.data[:, chip.trusted], reduced[:, chip.trusted], scene.numbers, scene.names
        ),
        msi=Reproduction(
            chip.fine.data[:, valid], seen[:, valid], scene.guide_numbers, scene.guide_names
        ),
        names=names,
        endmembers=fitted.endmembers,
        maps=unmixed(fused, Window(*chip.corner, *chip.fine.shape)),
    )
    return decomposition_page(fitted.decomposition, findings)
