"""Saving a result as a live layer, loading it again, and repairing it."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..core.errors import FusionError
from ..core.image import Image
from ..core.progress import Progress
from ..core.settings import PICTURE, WRITING, FusionOptions, Layer, PathLike
from ..core.sources import sampled_pixels
from ..files.encoding import Encoding
from ..files.remote import sizes_of
from ..files.staging import Staging
from ..methods.registry import METHODS
from ..pipeline.fitting import fit
from ..pipeline.output import as_written, check_data_types
from ..pipeline.plan import Plan
from ..pipeline.planning import plan
from ..pipeline.request import Request, sources_in, with_layers, with_paths
from ..pipeline.result import Result
from .document import (
    PERCENTILES,
    Document,
    Header,
    as_text,
    fingerprints_of,
    packed,
    read_document,
    refusal,
)

Unlock = Callable[[Layer], Layer]

_SAMPLED_VALUES = 400_000
_KEPT: ContextVar[list[Result]] = ContextVar("kept")


@contextmanager
def keeping() -> Iterator[list[Result]]:
    """Collects the results that are saved within. Unlike their files, they have their secrets."""
    token = _KEPT.set(kept := list[Result]())
    try:
        yield kept
    finally:
        _KEPT.reset(token)


def check_live(planned: Plan, abundances: PathLike | None = None) -> None:
    """Refuses what cannot be computed view by view."""
    if abundances:
        raise FusionError(
            "A live layer writes no `abundances`; end the output's name in .tif.", "abundances"
        )
    for step in planned.steps:
        if not step.method.in_tiles:
            raise FusionError(
                f"{step.method.name} solves the whole image at once, so it gives no live layer; "
                "write a GeoTIFF, or choose another `method`.",
                "method",
            )
    for name in ("uncertainty", "diagnostics"):
        if getattr(planned.request.options, name):
            raise FusionError(
                f"A live layer writes no `{name}`; ask for it when you save it as a GeoTIFF.",
                name,
            )


def without_side_files(planned: Plan) -> Request:
    """Gives a plan's request as a live layer takes it, for a form that also serves a full run."""
    options = replace(planned.request.options, uncertainty=None, diagnostics=None)
    check_live(replace(planned, request=replace(planned.request, options=options)))
    return replace(planned.request, options=options)


def fuse_live(request: Request, output: PathLike, progress: Progress) -> Path:
    """Plans and fits a fusion, and saves it without its pixels."""
    planned = plan(request, progress)
    check_live(planned)
    check_data_types(planned, progress)
    return save(fit(planned, progress), output, progress)


def save(result: Result, path: PathLike, progress: Progress) -> Path:
    """Writes a live layer's file.

    Example:
        >>> from bandfusion.algorithms.core.grid import Window
        >>> result = fit(plan(Request("any", ["ms.tif", "pan.tif"]), Progress()), Progress())
        >>> again = load(save(result, "sharp.bandfusion", Progress()), Progress())
        >>> window = Window(0, 0, 16, 16)
        >>> bool((again.read(window).data == result.read(window).data).all())
        True
    """
    planned, named = result.plan, sources_in(result.plan.request)
    document = Document(
        planned.request,
        _header(result, progress),
        fingerprints_of([*planned.files, *named]),
        _marks(planned),
        packed([step.fit for step in result.steps]),
    )
    with Staging([*planned.files, *named], progress) as staging:
        text = as_text(document, Path(path).resolve().parent)
        staging.reserve(path, "output").write_text(text, encoding="utf-8")
    _KEPT.get([]).append(result)
    return staging.saved_as(path)


def load(
    path: PathLike,
    progress: Progress,
    options: FusionOptions | None = None,
    unlock: Unlock = lambda layer: layer,
) -> Result:
    """Opens a live layer's inputs, unless they have changed, and gives them their fits.

    Args:
        path: The file.
        progress: The run's callbacks.
        options: Those of them that are set, and say what is written, replace the layer's own.
        unlock: Puts a layer's secret back into its source.
    """
    document = read_document(path)
    if problem := document.problem():
        raise refusal(path, problem)
    request = with_layers(document.request, unlock)
    if request.method_name not in ("auto", *METHODS):
        raise refusal(path, f"needs the method '{request.method_name}'", "register it first")
    planned = plan(request, progress)
    if _marks(planned) != document.marks:
        raise refusal(path, "was fitted to layers that have changed since")
    fits = document.fits
    result = Result.of(planned, lambda number, _: fits[number]) if fits else fit(planned, progress)
    return rewritten(result, options, progress) if options else result


def rewritten(result: Result, options: FusionOptions, progress: Progress) -> Result:
    """Gives the result under those of the `options` that are set, and say what is written."""
    given = {
        one.keyword for one in options.parameters() if getattr(options, one.keyword) != one.default
    }
    if fixed := sorted(given.difference(WRITING)):
        raise FusionError(
            f"A live layer is fitted already, so `{fixed[0]}` cannot change; sharpen again.",
            fixed[0],
        )
    request = result.plan.request
    changed = replace(request.options, **{name: getattr(options, name) for name in given})
    planned = plan(replace(request, options=changed), progress, whole_scene=True)
    if len(planned.steps) > len(result.steps):
        return fit(planned, progress)
    return Result.of(planned, lambda number, _: result.steps[number].fit)


def repair(
    path: PathLike, moved: Mapping[str, str], progress: Progress, unlock: Unlock = lambda one: one
) -> Path:
    """Points a live layer at its inputs' new places, and fits it again unless they are the same."""
    document = read_document(path)
    request = with_paths(document.request, lambda source: moved.get(source, source))
    planned, fits = plan(with_layers(request, unlock), progress), document.fits
    is_same = set(fingerprints_of(planned.files).values()) <= set(document.fingerprints.values())
    if fits and is_same and _marks(planned) == document.marks:
        return save(Result.of(planned, lambda number, _: fits[number]), path, progress)
    return save(fit(planned, progress), path, progress)


def _marks(planned: Plan) -> str:
    """Digests what the layers' headers and servers say, wherever the layers lie."""
    marks: list[object] = [sizes_of([file for one in planned.given for file in one.files[-1:]])]
    for raster in planned.given:
        place = np.round(raster.georeference.matrix, 9).tolist()
        marks += [raster.shape, place, [(band.scale, band.offset) for band in raster.bands]]
    return hashlib.sha256(repr(marks).encode()).hexdigest()[:16]


def _header(result: Result, progress: Progress) -> Header:
    outline, options = (
        as_written(result.outline, result.plan.request.options),
        result.plan.request.options,
    )
    encoding = Encoding.choose(outline.bands, outline.dtype, outline.nodata, gaps=True)
    read: Callable[..., Image] = partial(result.unsharpened().read, progress=progress)
    pixels = sampled_pixels(read, outline.area, progress, _SAMPLED_VALUES)
    percentiles = np.zeros((len(pixels), len(PERCENTILES)))
    if options.data_type == PICTURE:
        percentiles += np.where(np.array(PERCENTILES) < 50, 0, 255)  # it is stretched already
    elif pixels.size:
        percentiles = np.percentile(pixels, PERCENTILES, axis=1).T
    return Header(
        outline.area.shape,
        outline.georeference,
        outline.bands,
        encoding.dtype.name,
        float(encoding.nodata or 0),
        result.plan.sharpened,
        [[float(f"{value:.6g}") for value in band] for band in percentiles],
    )
