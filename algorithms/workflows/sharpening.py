"""Sharpening anything with anything sharper, file to file."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..core.errors import require_choice
from ..core.progress import DEFAULT_PROGRESS, Progress
from ..core.settings import DEFAULT_OPTIONS, FusionOptions, PathLike, SpectralTables
from ..core.tiling import Tiling
from ..methods.registry import METHODS, settings_for
from ..pipeline.request import Layers, Request
from .outputs import deliver


def sharpen(
    input: Layers,
    output: PathLike,
    *,
    guide: Layers | None = None,
    method: str = "auto",
    response_file: PathLike | None = None,
    wavelength_file: PathLike | None = None,
    options: FusionOptions = DEFAULT_OPTIONS,
    progress: Progress = DEFAULT_PROGRESS,
    tiling: Tiling | None = None,
    **settings: Any,
) -> Path:
    """Groups bands by their true resolution, and sharpens each group with all that is sharper.

    Args:
        input: A product, a layer, or a list of layers at any mix of resolutions.
        output: The GeoTIFF to write: all but the PAN and quality bands of `input`, on
            the guide's grid. A name that ends in .bandfusion gives a live layer, and that as the
            `input` gives its GeoTIFF.
        guide: The sharp layers, or a product. By default, the finest bands of `input`.
        method: `auto`, or any method that takes the bands.
        response_file: A table of the guide's spectral response, for hyperspectral fusion.
        wavelength_file: A table of the wavelengths of all the bands of `input`.
        options: What all fusion tools share.
        progress: The callbacks for progress, log lines, warnings and cancelling.
        tiling: Overrides the tile size and thread count, which never change the result.
        **settings: Any method's own parameters, such as `sharpness` or `terms`. Each goes to the
            methods that have it.

    Returns:
        The output's path.

    Example:
        >>> sharpen(["ms.tif", "pan.tif"], "sharp.tif").name
        'sharp.tif'
        >>> sharpen("hsi.tif", "fused.tif", guide="msi.tif", method="regression").name
        'fused.tif'
    """
    tables = SpectralTables(response_file, wavelength_file)
    request = sharpening_request(input, guide, method, settings, options, tables)
    return deliver(request, output, progress, tiling)


def sharpening_request(
    input: Layers,
    guide: Layers | None,
    method: str,
    settings: dict[str, Any],
    options: FusionOptions,
    tables: SpectralTables,
) -> Request:
    """Hands each of the `settings` to the methods that have it."""
    require_choice("method", method, ["auto", *METHODS])
    chosen = settings_for(settings, METHODS.values())
    return Request("any", input, guide or (), method, chosen, options, tables)
