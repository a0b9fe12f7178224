"""The script that a worker process starts with. It imports the package as its parent did."""

from __future__ import annotations

import importlib.util
import os
import signal
import sys
from pathlib import Path


def start(module: str, pipe: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C ends
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    package, root = module.rsplit(".", 3)[0], Path(__file__).parents[2]
    if spec := importlib.util.spec_from_file_location(package, root / "__init__.py"):
        sys.modules[package] = importlib.util.module_from_spec(spec)
        importlib.import_module(module).serve(pipe)


if __name__ == "worker":
    start(*globals()["arguments"])
