"""Vendors' products: a folder, an archive or a metadata file, opened as groups of bands.

Dialogs import this while QGIS starts, so it loads a reader only to open a product.
"""

from __future__ import annotations

import os

from ...core.settings import PathLike
from . import paths
from .vendors import FILE_FILTER, find_metadata

__all__ = ["FILE_FILTER", "is_product"]


def is_product(path: PathLike) -> bool:
    """Tells whether `path` is a product's metadata file, or a folder or archive that holds one.

    It looks only at names, so the product may yet turn out to be incomplete. A compressed tar
    file is taken for one unseen, since listing it takes as long as unpacking it.
    """
    source = os.fspath(path)
    return paths.name(source).lower().endswith((".tar.gz", ".tgz")) or bool(find_metadata(source))
