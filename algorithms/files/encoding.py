"""Turns physical values into the type, scale and nodata of an output file."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.image import Image
from .bands import Band, Role

_MANTISSA = 23  # bits of a float32


@dataclass(frozen=True)
class Encoding:
    """Turns physical values into those that a file stores.

    If it is `provisional`, no gap is expected, and `nodata` is reserved only if one turns up.
    With `digits`, float32 values are rounded to so many binary digits after the first.
    """

    bands: Sequence[Band]
    dtype: np.dtype
    nodata: float | None
    provisional: bool = False
    digits: int | None = None

    @classmethod
    def choose(
        cls, bands: Sequence[Band], dtype: np.dtype, nodata: float | None, *, gaps: bool
    ) -> Encoding:
        """Makes an encoding that keeps `nodata` if the type can hold it, and else picks a value.

        Without declared `gaps`, only untagged zeros can make one, so zero stands by.
        """
        # GDAL before 3.7 has no signed bytes, and before 3.5 no 64-bit integers.
        widened = {"int8": "int16", "int64": "float64", "uint64": "float64", "float16": "float32"}
        dtype = np.dtype(widened.get(dtype.name, dtype.name))
        if dtype.kind == "f":
            fits = nodata is not None and abs(nodata) <= float(np.finfo(dtype).max)
            fallback = math.nan
        else:
            limits = np.iinfo(dtype)
            fits = nodata is not None and limits.min <= nodata <= limits.max and nodata % 1 == 0
            fallback = limits.max if dtype.kind == "u" and dtype.itemsize > 1 else limits.min
        if fits or gaps:
            return cls(bands, dtype, nodata if fits else fallback)
        return cls(bands, dtype, math.nan if dtype.kind == "f" else 0, provisional=True)

    def needs_nodata(self, image: Image) -> bool:
        return not self.provisional or bool(image.band_gaps) or not image.valid.all()

    def encode(self, image: Image) -> np.ndarray:
        """Rounds and clips the image's values, and overwrites its data in doing so.

        No valid pixel gets the nodata value, except in a band of flags, where the next value would
        be another flag.
        """
        if not self.needs_nodata(image):
            return Encoding(self.bands, self.dtype, None).encode(image)
        in_place = self.dtype == image.data.dtype
        stored = image.data if in_place else np.empty(image.data.shape, self.dtype)
        gaps = None if image.valid.all() else ~image.valid
        for index, (band, values, out) in enumerate(zip(self.bands, image.data, stored)):
            if (band.scale, band.offset) != (1, 0):
                values -= np.float32(band.offset)
                values /= np.float32(band.scale)
            if self.dtype.kind != "f":
                np.clip(values, *self._range(band), out=values)
                np.rint(values, out=out, casting="unsafe")
            elif not in_place:
                out[:] = values
            if self.digits:
                bits, dropped = out.view(np.uint32), _MANTISSA - self.digits
                bits += np.uint32(1 << (dropped - 1))
                bits &= np.uint32(2**32 - (1 << dropped))
            if self.nodata is not None:
                if band.role is not Role.QUALITY:
                    self._avoid_nodata(out)
                if index in image.band_gaps:
                    out[image.band_gaps[index]] = self.nodata
                elif band.empty:
                    out[:] = self.nodata
                if gaps is not None:
                    out[gaps] = self.nodata
        return stored

    def _range(self, band: Band) -> tuple[np.float32, np.float32]:
        limits = np.iinfo(self.dtype)
        nodata = None if band.role is Role.QUALITY else self.nodata
        low, high = (
            limits.min + (nodata == limits.min),
            limits.max - (nodata == limits.max),
        )
        # As float32, the largest 32-bit integers round up, and would wrap.
        margin = 256 if self.dtype.itemsize > 2 else 0
        return np.float32(low + margin * (low < 0)), np.float32(high - margin)

    def _avoid_nodata(self, stored: np.ndarray) -> None:
        nodata = self.nodata or 0
        if self.dtype.kind == "f":
            if abs(nodata) < 1e30:
                # GDAL compares floats with a tolerance of a few last digits.
                step = max(abs(nodata) * 2e-6, 1e-20)
                stored[np.abs(stored - nodata) < step] = nodata + step
        elif np.iinfo(self.dtype).min < nodata < np.iinfo(self.dtype).max:
            stored[stored == nodata] = nodata + 1
