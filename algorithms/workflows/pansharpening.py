"""Pansharpening, file to file."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..core.progress import DEFAULT_PROGRESS, Progress
from ..core.settings import DEFAULT_OPTIONS, FusionOptions, LayerLike, PathLike
from ..core.tiling import Tiling
from ..methods import registry
from ..pipeline.request import Layers, Request
from ..pipeline.writing import fuse


def dccnp(
    pan: LayerLike,
    ms: Layers,
    output: PathLike,
    *,
    model: str = "dccnp",
    options: FusionOptions = DEFAULT_OPTIONS,
    progress: Progress = DEFAULT_PROGRESS,
    tiling: Tiling | None = None,
    **settings: Any,
) -> Path:
    """Sharpens a multispectral image with a network.

    Args:
        pan: The sharp image, with one band.
        ms: The image to sharpen: one layer, or a list whose bands are stacked.
        output: The GeoTIFF to write.
        model: The bundled network, `dccnp` or `fast`.
        options: What all fusion tools share.
        progress: The callbacks for progress, log lines, warnings and cancelling.
        tiling: Overrides the tile size and thread count, which never change the result.
        **settings: The network's parameters, such as `adapt` and `model_file`.

    Returns:
        The output's path.

    Example:
        >>> dccnp("pan.tif", "ms.tif", "sharp.tif", model="fast", sharpness=0.4).name
        'sharp.tif'
    """
    method = registry.chosen("dccnp", "model", model)
    request = Request("pansharpening", ms, pan, model, [method.settings(**settings)], options)
    return fuse(request, output, progress, tiling)


def pansharpen(
    pan: LayerLike,
    ms: Layers,
    output: PathLike,
    *,
    method: str = "mtf_glp_hpm",
    options: FusionOptions = DEFAULT_OPTIONS,
    progress: Progress = DEFAULT_PROGRESS,
    tiling: Tiling | None = None,
    **settings: Any,
) -> Path:
    """Sharpens a multispectral image with a classical method.

    Args:
        pan: The sharp image, with one band.
        ms: The image to sharpen: one layer, or a list whose bands are stacked.
        output: The GeoTIFF to write.
        method: `mtf_glp_hpm`, `gsa`, `brovey`, `aihs` or `atwt`.
        options: What all fusion tools share.
        progress: The callbacks for progress, log lines, warnings and cancelling.
        tiling: Overrides the tile size and thread count, which never change the result.
        **settings: The method's own parameters.

    Returns:
        The output's path.

    Example:
        >>> options = FusionOptions(bands="3, 2, 1", data_type="uint16")
        >>> pansharpen("pan.tif", "ms.tif", "sharp.tif", method="gsa", options=options).name
        'sharp.tif'
    """
    entry = registry.chosen("pansharpen", "method", method)
    request = Request("pansharpening", ms, pan, method, [entry.settings(**settings)], options)
    return fuse(request, output, progress, tiling)
