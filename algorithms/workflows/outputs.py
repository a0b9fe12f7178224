"""Giving a fusion the form that its output's name asks for."""

from __future__ import annotations

from pathlib import Path

from ..core.progress import Progress
from ..core.settings import Layer, PathLike, is_live
from ..core.tiling import Tiling
from ..live.saving import fuse_live, load
from ..pipeline.request import Request, listed
from ..pipeline.writing import fuse, write


def deliver(request: Request, output: PathLike, progress: Progress, tiling: Tiling | None) -> Path:
    """Writes a raster or a live layer. A live layer as the one input is written as it is fitted."""
    if is_live(output):
        return fuse_live(request, output, progress)
    if request.is_one_layer and is_live(given := listed(request.input)[0]):
        path = given.source if isinstance(given, Layer) else given
        return write(load(path, progress, request.options), output, progress, tiling)
    return fuse(request, output, progress, tiling)
