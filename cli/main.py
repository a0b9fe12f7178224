"""Running one tool, and turning how it ends into an exit code."""

from __future__ import annotations

import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from ..algorithms.core.errors import CancelledError, FusionError
from ..algorithms.core.parameters import renamed
from ..algorithms.core.progress import Progress
from ..algorithms.declarations import all_tools
from .parsing import flag_of, parsed
from .terminal import Terminal

DONE, REFUSED, SOME_FAILED, MISSING, CANCELLED = 0, 1, 3, 4, 130

_GET_GDAL = """GDAL's Python bindings are missing or broken ({}). Get them in one of these ways:
  conda install -c conda-forge gdal
  sudo apt install python3-gdal    (then make the venv with --system-site-packages)
  pip install gdal==$(gdal-config --version)    (where GDAL itself is installed)
On Windows, you can also install BandFusion in QGIS's OSGeo4W Shell."""


def main(arguments: Sequence[str] | None = None) -> int:
    values = vars(parsed(sys.argv[1:] if arguments is None else arguments, all_tools()))
    tool, terminal = values.pop("tool"), Terminal(quiet=values.pop("quiet"))
    flags = {one.keyword or one.name.lower(): flag_of(one) for one in tool.parameters}
    warnings.filterwarnings("ignore", "Neither .*UseExceptions", FutureWarning)
    try:
        import_module("osgeo.gdal_array")
    except ImportError as error:
        print(_GET_GDAL.format(error), file=sys.stderr)
        return MISSING
    try:
        workflow = getattr(import_module("..algorithms.workflows", __package__), tool.name)
    except FusionError as error:
        terminal.tell(str(error))
        return MISSING
    # A signal only asks the run to stop, so that it removes its unfinished files.
    stops: list[int] = []
    before = {
        number: signal.signal(number, lambda number, _: stops.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    progress = Progress(
        terminal.report,
        lambda line: terminal.log(renamed(line, flags)),
        lambda: bool(stops),
        lambda line: terminal.tell(f"Warning: {renamed(line, flags)}"),
    )
    try:
        results = tool.results(workflow(**tool.arguments(values), progress=progress))
    except CancelledError:
        terminal.tell("Cancelled.")
        return CANCELLED
    except (FusionError, MemoryError) as error:
        terminal.tell(f"Error: {renamed(str(error), flags) or 'The computer ran out of memory.'}")
        return REFUSED
    finally:
        terminal.close()
        for number, handler in before.items():
            signal.signal(number, handler)
    for name, value in results.items():
        print(f"{name}: {value:.6g}" if isinstance(value, float) else f"{name}: {value}")
    return SOME_FAILED if results.get("FAILED") else DONE
