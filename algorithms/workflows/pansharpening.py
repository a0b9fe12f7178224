"""Pansharpening, file to file."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..core.errors import require_choice
from ..core.parameters import Settings
from ..core.progress import DEFAULT_PROGRESS, Progress
from ..core.settings import DEFAULT_OPTIONS, FusionOptions, LayerLike, PathLike
from ..core.tiling import Tiling
from ..methods.registry import offered_by, settings_for
from ..pipeline.request import Layers, Request
from .outputs import deliver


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
        model: Our `dccnp` or `fast`, or the published `ikonos_quickbird`, `pnn` or `msdcnn`.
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
    chosen = _settings("dccnp", "model", model, settings)
    return deliver(
        Request("pansharpening", ms, pan, model, chosen, options), output, progress, tiling
    )


def pansharpen(
    pan: LayerLike,
    ms: Layers,
    output: PathLike,
    *,
    method: str = "linear",
    options: FusionOptions = DEFAULT_OPTIONS,
    progress: Progress = DEFAULT_PROGRESS,
    tiling: Tiling | None = None,
    **settings: Any,
) -> Path:
    """Sharpens a multispectral image without a network.

    Args:
        pan: The sharp image, with one band.
        ms: The image to sharpen: one layer, or a list whose bands are stacked.
        output: The GeoTIFF to write.
        method: our `linear`, or the published `mtf_glp_hpm`, `gsa`, `brovey`, `aihs` or `atwt`.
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
    chosen = _settings("pansharpen", "method", method, settings)
    return deliver(
        Request("pansharpening", ms, pan, method, chosen, options), output, progress, tiling
    )


def _settings(tool: str, keyword: str, name: str, given: dict[str, Any]) -> list[Settings]:
    """Refuses a method that the tool does not offer, and sorts the settings by method."""
    require_choice(keyword, name, offered_by(tool))
    return settings_for(given, offered_by(tool).values())
