"""Hyperspectral fusion, file to file."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from ..core.dependencies import require
from ..core.errors import FusionError
from ..core.grid import Window
from ..core.image import Image
from ..core.keeping import NOTHING_KEPT, Kept
from ..core.progress import DEFAULT_PROGRESS, Progress
from ..core.settings import DEFAULT_OPTIONS, FusionOptions, PathLike, SpectralTables
from ..core.tiling import Tiling
from ..files.bands import Band
from ..files.encoding import Encoding
from ..files.library import read_library
from ..files.spectral import wavelengths_of
from ..files.tables import write_table
from ..files.writer import RasterFile
from ..methods.cnbtd import METHOD, with_endmembers
from ..methods.cnbtd.settings import DEFAULT_CNBTD, MAX_COLUMNS, MAX_TERMS, CnbtdSettings
from ..pipeline.chain import Chain
from ..pipeline.chaining import Request
from ..pipeline.findings import disagreeing
from ..pipeline.inputs import Inputs, Layers
from ..pipeline.measuring import facts as measured_facts
from ..pipeline.planning import plan_hyperspectral
from ..pipeline.road import Fusion, Plan
from ..pipeline.running import Companion, running
from ..report.decomposition import Findings, Fit, decomposition_page
from ..report.page import Page

if TYPE_CHECKING:
    from ..methods.cnbtd.fitting import Plain, Refined

_SAMPLE_SIDE = 192  # fine pixels; the report's window, if that holds enough coarse ones
_SAMPLE_COARSE_SIDE = 12


@dataclass(frozen=True)
class CnbtdResult:
    """`terms` and `rank` are the R and L used; `objective` has a value for each iteration."""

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
    request = Request.of(METHOD, settings, options, SpectralTables(response_file, wavelength_file))
    chain, names = plan_cnbtd(hsi, msi, request, endmember_file, progress)
    if report:
        require("matplotlib")
    with running(chain, output, progress, warnings) as run:
        maps_file = None
        if abundances:
            floats = Encoding([], np.dtype(np.float32), np.nan)
            shape = run.outline.area.shape
            maps_file = RasterFile(
                run.staging, abundances, "abundances", shape, run.outline.georeference, floats
            )
        table_path = run.staging.optional(endmembers, "endmembers")
        report_path = run.staging.optional(report, "report")
        result = run.fit()
        fusion = result.main
        fitted = cast("Refined | Plain", fusion.fitted)
        decomposition = fitted.decomposition
        names = names or [f"endmember_{n + 1}" for n in range(decomposition.settings.terms)]

        def unmixed(bands: np.ndarray, window: Window) -> np.ndarray:
            if sum_to_one:
                return fitted.shares(bands, window, progress)
            return fitted.abundances(bands, window, progress)

        def maps(fused: Image, window: Window) -> Image:
            return Image(unmixed(fused.data[fusion.inputs.coarse.usable], window), fused.valid)

        if maps_file:
            maps_file.encoding = replace(maps_file.encoding, bands=[Band(name) for name in names])
        run.write(result, tiling, [Companion(maps_file, maps)] if maps_file else [])
        if table_path:
            _write_endmembers(table_path, fusion.inputs, names, fitted.endmembers)
        if report_path:
            page = _report(chain.steps[chain.main].plan, fusion, names, unmixed, progress)
            page.warnings(warnings)
            page.save(report_path)
    chosen, convergence = decomposition.settings, decomposition.convergence
    return CnbtdResult(
        chosen.terms,
        chosen.rank,
        convergence.objective,
        convergence.converged,
        run.staging.saved_as(output),
    )


def plan_cnbtd(
    hsi: Layers,
    msi: Layers,
    request: Request,
    endmember_file: PathLike | None,
    progress: Progress,
    kept: Kept = NOTHING_KEPT,
) -> tuple[Chain, Sequence[str]]:
    """The checked fusion, and the names of the user's own endmembers if there are any."""
    chain = plan_hyperspectral(hsi, msi, request, progress, kept)
    step = chain.steps[chain.main]
    if step.plan.method is not METHOD:
        raise step.plan.inputs.coarse.refusal("holds mostly thermal bands; use the Sharpen tool")
    if not endmember_file:
        return chain, []
    settings = cast("CnbtdSettings", step.plan.settings)
    most = min(MAX_TERMS, MAX_COLUMNS // max(settings.rank, 1), len(step.plan.inputs.coarse.usable))
    library = read_library(endmember_file, chain.outline().coarse, most)
    if settings.terms not in (0, len(library.names)):
        raise FusionError(
            f"`terms` cannot be {settings.terms}, as `endmember_file` holds {len(library.names)} "
            "spectra; set it to 0.",
            "terms",
        )
    steps = list(chain.steps)
    steps[chain.main] = replace(
        step, plan=replace(step.plan, method=with_endmembers(library.spectra))
    )
    return replace(chain, steps=steps, files=[*chain.files, endmember_file]), library.names


def _write_endmembers(
    path: Path, inputs: Inputs, names: Sequence[str], spectra: np.ndarray
) -> None:
    values = dict(zip(inputs.coarse.usable, spectra.tolist()))
    rows = [
        [index + 1, band.wavelength or "", *values.get(index, [""] * len(names))]
        for index, band in enumerate(inputs.coarse.bands)
    ]
    write_table(path, [["band", "wavelength_nm", *names], *rows])


def _report(
    plan: Plan,
    fusion: Fusion,
    names: Sequence[str],
    unmixed: Callable[[np.ndarray, Window], np.ndarray],
    progress: Progress,
) -> Page:
    inputs, scene = fusion.inputs, fusion.scene
    fitted = cast("Refined | Plain", fusion.fitted)
    side = max(_SAMPLE_SIDE, int(_SAMPLE_COARSE_SIDE * scene.pair.geometry.ratio))
    sample = max(scene.ground, key=lambda chip: float(chip.trusted.mean()))
    chip, _ = scene.pair.chip(Window(*sample.corner, side, side).intersect(scene.pair.overlap))
    fused = fusion.applied(chip, chip.whole, progress)
    reduced = chip.resampler.down(fused)
    seen = fitted.decomposition.response.to_msi(fused)
    valid = chip.valid(chip.whole)
    facts = {"HSI": inputs.coarse.name, "Sharp image": inputs.fine.name, **measured_facts(inputs)}
    if plan.response:
        facts["Spectral response"] = plan.response.origin
    findings = Findings(
        facts=facts,
        disagreeing=disagreeing(scene),
        positions=scene.positions,
        in_nanometres=wavelengths_of(inputs.coarse) is not None,
        response_is_known=scene.response is not None,
        hsi=Fit(
            chip.coarse.data[:, chip.trusted], reduced[:, chip.trusted], scene.numbers, scene.names
        ),
        msi=Fit(chip.fine.data[:, valid], seen[:, valid], scene.guide_numbers, scene.guide_names),
        names=names,
        endmembers=fitted.endmembers,
        maps=unmixed(fused, Window(*chip.corner, *chip.fine.shape)),
    )
    return decomposition_page(fitted.decomposition, findings)
