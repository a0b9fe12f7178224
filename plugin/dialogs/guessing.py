"""Picking the likeliest layers among a project's."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import permutations
from pathlib import PurePath

from qgis.core import QgsProject, QgsRasterLayer

from ...algorithms.core.grid import SAME_GRID_RATIO
from ...algorithms.core.sensors import HYPERSPECTRAL_BANDS
from ...algorithms.files.urls import as_virtual_file, path_of
from ..styling import RESULT_PROPERTY

# As in LC08_..._B4.TIF, LE07_..._B6_VCID_1.TIF and T32UMU_..._B8A_20m.jp2.
_BAND_FILE = re.compile(r"(?<![a-z0-9])(b|band_?)\d{1,2}a?(_vcid_\d)?(_\d\dm)?(?=\.\w+$)", re.I)


def raster_layers() -> list[QgsRasterLayer]:
    """Lists the project's rasters that are files, sorted by name."""
    layers = QgsProject.instance().mapLayers().values()
    files = [
        layer
        for layer in layers
        if isinstance(layer, QgsRasterLayer) and layer.providerType() == "gdal"
    ]
    return sorted(files, key=lambda layer: _natural_order(layer.name()))


def _natural_order(name: str) -> str:
    """Pads a name's numbers, so that B2 sorts before B10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold())


def _family(layer: QgsRasterLayer) -> str | None:
    """Returns a band file's path without its band, which is the same for its siblings."""
    # Each address can have its own signature, and QGIS may append the id of a login.
    source = as_virtual_file(layer.source().partition(" authcfg=")[0])
    path = PurePath(path_of(source) or source)
    name, found = _BAND_FILE.subn("*", path.name)
    # Sentinel-2 keeps each resolution in a folder of its own.
    folder = path.parent.parent if re.fullmatch(r"R\d\dm", path.parent.name) else path.parent
    return str(folder / name) if found and layer.bandCount() == 1 else None


def siblings(layer: QgsRasterLayer, others: Sequence[QgsRasterLayer]) -> list[QgsRasterLayer]:
    """Finds the other band files of the same product."""
    family = _family(layer)
    return [other for other in others if family and other != layer and _family(other) == family]


def is_pan(layer: QgsRasterLayer) -> bool:
    """Tells whether a layer is one band, and finer than each of its siblings."""
    others = siblings(layer, raster_layers())
    return layer.bandCount() == 1 and all(_ratio(layer, one) > SAME_GRID_RATIO for one in others)


def further_band_candidates(
    owner: QgsRasterLayer, taken: Sequence[QgsRasterLayer]
) -> list[QgsRasterLayer]:
    """Lists the layers that could add bands to `owner`: none that is `taken`, a result or a PAN."""
    return [
        layer
        for layer in _sources()
        if layer not in (owner, *taken)
        and not (_ratio(layer, owner) > SAME_GRID_RATIO and is_pan(layer))
    ]


def _sources() -> list[QgsRasterLayer]:
    layers = raster_layers()
    return [one for one in layers if one.isValid() and not one.customProperty(RESULT_PROPERTY)]


def _in_one_crs(first: QgsRasterLayer, second: QgsRasterLayer) -> bool:
    return bool(first.crs().isValid() and first.crs() == second.crs())


def _ratio(fine: QgsRasterLayer, coarse: QgsRasterLayer) -> float:
    if _in_one_crs(fine, coarse):
        return float(coarse.rasterUnitsPerPixelX() / fine.rasterUnitsPerPixelX())
    return float(fine.width() / max(coarse.width(), 1))


def likely_pair(*, hyperspectral: bool) -> tuple[QgsRasterLayer, QgsRasterLayer] | None:
    """Guesses the fine layer and the coarse one. Earlier results are not candidates."""

    def merit(pair: tuple[QgsRasterLayer, QgsRasterLayer]) -> tuple[float, ...]:
        fine, coarse = pair
        shared = 0.5
        if _in_one_crs(fine, coarse):
            shared = fine.extent().intersect(coarse.extent()).area() / max(
                fine.extent().area(), coarse.extent().area()
            )
        is_finer = _ratio(fine, coarse) > SAME_GRID_RATIO
        suits = coarse.bandCount() >= HYPERSPECTRAL_BANDS if hyperspectral else is_finer
        more_bands = coarse.bandCount() > fine.bandCount()
        return (
            shared > 0,
            suits,
            is_finer,
            more_bands,
            round(shared, 1),
            # Sharpen prefers a PAN as its guide, and a cube as many bands as it can get.
            fine.bandCount() * (1 if hyperspectral else -1),
            -fine.rasterUnitsPerPixelX(),
            -coarse.bandCount() * (not hyperspectral),
        )

    return max(permutations(_sources(), 2), key=merit, default=None)
