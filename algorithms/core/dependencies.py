"""Importing what a QGIS may lack, with an error that says how to get it."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path
from types import ModuleType

from .errors import FusionError

_VENDOR = Path(__file__).resolve().parents[2] / "vendor"
_PIP_ARGUMENTS = {"torch": "torch --index-url https://download.pytorch.org/whl/cpu"}


def require(package: str) -> ModuleType:
    """Imports a package. The ZIP's own copies come last, so they never shadow the user's."""
    if _VENDOR.is_dir() and str(_VENDOR) not in sys.path:
        sys.path.append(str(_VENDOR))
    try:
        return importlib.import_module(package)
    except (ImportError, OSError) as error:  # torch raises OSError inside QGIS on Windows
        raise FusionError(
            f"This needs the Python package {package}, which cannot be loaded ({error}); "
            f"{install_advice(package)}, then restart QGIS."
        ) from error


def require_bundled(module: str) -> ModuleType:
    """Imports the ZIP's copy of a module, if any, under a name that shadows nothing."""
    if (_VENDOR / f"{module}.py").is_file():
        return importlib.import_module(f"...vendor.{module}", __package__)
    return require(module)


def python_executable() -> str:
    """Finds the interpreter of this Python. Inside QGIS, `sys.executable` can be QGIS itself."""
    prefix, program = Path(sys.prefix), Path(sys.executable)
    candidates = [
        prefix / "bin" / "python{}.{}".format(*sys.version_info),
        prefix / "pythonw.exe",  # python.exe would open a window
        # The two layouts of QGIS's macOS bundle.
        program.parent / "bin" / "python3",
        program.with_name("pythonw.exe" if sys.platform == "win32" else "python"),
    ]
    return str(next((path for path in candidates if path.is_file()), "python3"))


def install_advice(package: str) -> str:
    arguments = _PIP_ARGUMENTS.get(package, package)
    if Path(sys.prefix, "conda-meta").is_dir():
        name = "pytorch-cpu" if package == "torch" else package
        return f'run `conda install -p "{sys.prefix}" -c conda-forge {name}`'
    if sys.platform == "win32":
        return f"run `python -m pip install {arguments}` in the OSGeo4W Shell"
    if sys.platform == "darwin":
        return f'run `"{python_executable()}" -m pip install --user {package}` in Terminal'
    if sys.prefix != sys.base_prefix:
        return f"run `{sys.prefix}/bin/python -m pip install {arguments}`"
    return (
        f"run `sudo apt install python3-{package}` or "
        f"`python3 -m pip install --user --break-system-packages {arguments}`"
    )
