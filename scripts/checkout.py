"""Makes this checkout importable as `bandfusion`, whatever its folder is called."""

from __future__ import annotations

import importlib.util
import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def data_folder() -> Path:
    if not os.environ.get("BANDFUSION_DATA"):
        sys.exit("Set BANDFUSION_DATA to the folder of training and test imagery.")
    return Path(os.environ["BANDFUSION_DATA"])


def _register() -> None:
    spec = importlib.util.spec_from_file_location("bandfusion", ROOT / "__init__.py")
    if spec and spec.loader and "bandfusion" not in sys.modules:
        sys.modules["bandfusion"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["bandfusion"])


_register()
