"""Vendors' products: a folder, an archive or a metadata file, opened as groups of bands.

Dialogs import this while QGIS starts, so it loads a reader only to open a product.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ...core.settings import PathLike
from . import paths
from .vendors import FILE_FILTER, find_metadata

if TYPE_CHECKING:
    from ...core.progress import Progress
    from ...core.settings import LayerLike
    from ..reader import Raster

__all__ = ["FILE_FILTER", "is_product", "open_rasters"]


def is_product(path: PathLike) -> bool:
    """Whether `path` is a product's metadata file, or a folder or an archive that holds one.

    It looks only at names, so the product may yet turn out to be incomplete. A compressed tar
    file is taken for one unseen, since listing it takes as long as unpacking it.
    """
    source = os.fspath(path)
    return paths.name(source).lower().endswith((".tar.gz", ".tgz")) or bool(find_metadata(source))


def open_rasters(
    layer: LayerLike, parameter: str, progress: Progress, nodata: float | None = None
) -> list[Raster]:
    """A product's groups of bands, or a plain layer with all that can be told of its bands.

    Args:
        layer: A product, or anything that GDAL opens.
        parameter: The keyword of the argument that gave the layer. It decides which of a
            product's bands are opened: "input" and "guide" take all; "pan" takes the PAN; "msi",
            "fine" and "grid" the reflective bands that are sharp enough to guide; and any other
            the reflective bands.
        progress: The run's callbacks.
        nodata: A further stored value that marks gaps.

    Returns:
        One raster for each group of bands that share a grid and a role, the finest first.
    """
    from ..naming import identified
    from .opening import open_any
    from .saturation import without_saturated

    rasters = identified(open_any(layer, parameter, progress, nodata))
    return [without_saturated(raster, progress) for raster in rasters]
