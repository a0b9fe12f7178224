"""GDAL's masks: alpha bands, mask bands and NODATA_VALUES."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from osgeo import gdal

from ..core.grid import Shape, Window
from ..core.image import scattered_windows

_OPAQUE_SHARE = 0.75  # of an alpha band's visible pixels; the rest may be feathered edges
_ALPHA_SAMPLE = 20_000  # visible pixels


def is_alpha(band: gdal.Band, read: Callable[[Window], np.ndarray], shape: Shape) -> bool:
    """Tells alpha from near infrared, which GDAL also calls alpha in a 4-band 8-bit GeoTIFF.

    Both can be zero almost everywhere, so the other pixels decide: alpha is opaque there.
    """
    if band.GetColorInterpretation() != gdal.GCI_AlphaBand:
        return False
    visible, count = [], 0
    for window in scattered_windows(Window.whole(shape), 64):
        values = read(window)
        visible.append(values[values > 0])
        count += visible[-1].size
        if count >= _ALPHA_SAMPLE:
            break
    values = np.concatenate(visible)
    if not values.size:
        return False
    opaque = values.max()
    return bool((opaque == 1 or opaque >= 255) and (values == opaque).mean() > _OPAQUE_SHARE)


def mask_bands(bands: Sequence[gdal.Band], *, nodata: bool) -> list[tuple[slice, gdal.Band]]:
    """Pairs each mask band with the bands that it masks. NODATA_VALUES is one if `nodata`."""
    flags = [band.GetMaskFlags() for band in bands]
    shared = [gdal.GMF_PER_DATASET, *([gdal.GMF_PER_DATASET | gdal.GMF_NODATA] if nodata else [])]
    own = [index for index, flag in enumerate(flags) if flag == 0]
    first_shared = [index for index, flag in enumerate(flags) if flag in shared][:1]
    return [(slice(index, index + 1), bands[index].GetMaskBand()) for index in own] + [
        (slice(None), bands[index].GetMaskBand()) for index in first_shared
    ]
