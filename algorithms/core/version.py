"""The release's number, which metadata.txt holds for QGIS."""

from __future__ import annotations

import configparser
from functools import cache
from pathlib import Path


@cache
def version() -> str:
    described = configparser.ConfigParser(interpolation=None)
    described.read(Path(__file__).resolve().parents[2] / "metadata.txt", encoding="utf-8")
    return described["general"]["version"]
