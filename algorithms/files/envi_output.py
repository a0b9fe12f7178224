"""Completes an ENVI output's header with what GDAL's driver leaves out."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from osgeo import gdal

from .bands import Band

SUFFIXES = (".img", ".dat", ".bsq")
# The header is named after the whole file, so it can never replace that of another file.
OPTIONS = ["INTERLEAVE=BSQ", "SUFFIX=ADD"]
HEADER = ".hdr"

_KEYS = {"platform": "sensor_type"}  # the other acquisition items have ENVI's own names
_NO_SYNTAX = str.maketrans({"{": "(", "}": ")", "=": ":", "\n": " ", "\r": " "})


def named_for_envi(bands: Sequence[Band]) -> list[Band]:
    """Takes a header's syntax out of the bands' names, since ENVI has no way to escape it."""
    return [replace(b, name=b.name.translate(_NO_SYNTAX).replace(",", ";")) for b in bands]


def describe(
    dataset: gdal.Dataset, bands: Sequence[Band], shown: Sequence[int], items: Mapping[str, str]
) -> None:
    """Adds gains, `items` and the `shown` red, green and blue bands (from 0) to the header."""
    lists = {"default_bands": [str(index + 1) for index in shown]} if shown else {}
    if any((band.scale, band.offset) != (1, 0) for band in bands):
        lists["data_gain_values"] = [repr(band.scale) for band in bands]
        lists["data_offset_values"] = [repr(band.offset) for band in bands]
    for key, values in lists.items():
        dataset.SetMetadataItem(key, "{" + ", ".join(values) + "}", "ENVI")
    for key, text in items.items():
        dataset.SetMetadataItem(_KEYS.get(key, key.lower()), text.translate(_NO_SYNTAX), "ENVI")


def finish(path: Path) -> bool:
    """Takes our hidden file's path out of a header, and tells whether the header is complete."""
    header = Path(f"{path}{HEADER}")
    text = header.read_bytes()
    header.write_bytes(re.sub(rb"description = \{.*?\}\r?\n", b"", text, count=1, flags=re.S))
    return text.endswith(b"\n") and b"band names" in text
