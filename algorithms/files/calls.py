"""Calling GDAL without disturbing QGIS, which shares its settings and error handlers."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from osgeo import gdal

from ..core.errors import FusionError
from ..core.sharing import SharedContext

STALL_SECONDS = 15

# GDAL would leave a note of its size beside a gzipped input, and wait for ever for a silent server.
_OPTIONS = {
    "CPL_VSIL_GZIP_WRITE_PROPERTIES": "NO",
    "GDAL_HTTP_CONNECTTIMEOUT": str(STALL_SECONDS),
    "GDAL_HTTP_LOW_SPEED_TIME": str(STALL_SECONDS),
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
}
# GDAL starts a message with what follows the last slash of a source. If that is no file name, it
# can be a piece of a signature.
_SOURCE_TAIL = re.compile(r"^(?![\w.-]+\.\w{2,4}[,:])[^\s/]+(, band \d+)?: ")


@contextmanager
def _with_our_options() -> Iterator[None]:
    """Sets those of our options that the user has not.

    GDAL 3.3 cannot set an option for one thread from Python, so they hold for all until the last of
    our calls returns. They change nothing that QGIS reads.
    """
    unset = [key for key in _OPTIONS if gdal.GetConfigOption(key) is None]
    for key in unset:
        gdal.SetConfigOption(key, _OPTIONS[key])
    try:
        yield
    finally:
        for key in unset:
            gdal.SetConfigOption(key, None)


_WITH_OUR_OPTIONS = SharedContext(_with_our_options)


@contextmanager
def configured() -> Iterator[None]:
    """Runs GDAL calls whose failures do not matter, in silence, as messages can quote secrets."""
    with _WITH_OUR_OPTIONS, _handled_by(lambda *_: None):
        yield


@contextmanager
def _handled_by(handler: Callable[[int, int, str], None]) -> Iterator[None]:
    gdal.PushErrorHandler(handler)
    try:
        yield
    finally:
        gdal.PopErrorHandler()


@contextmanager
def checked(explain: Callable[[str], FusionError]) -> Iterator[None]:
    """Turns a GDAL failure into `explain(its message)`, whether or not GDAL raises exceptions."""
    failures: list[str] = []

    def collect(level: int, _number: int, message: str) -> None:
        # libjpeg only warns of a truncated file, and reads the rest as grey.
        # libtiff only warns of a header that is cut off, and goes on without its georeferencing.
        if level >= gdal.CE_Failure or message.startswith("libjpeg:") or "IO error" in message:
            failures.append(message)

    try:
        with _WITH_OUR_OPTIONS, _handled_by(collect):
            yield
    except RuntimeError as error:
        failures.append(str(error))
    except (AttributeError, TypeError, ValueError):
        # With exceptions off, a failed call returns None, and the next line trips over it.
        if not failures:
            raise
    if failures:
        # An exception lists the earlier errors after its own, so the first of them comes last.
        first = " ".join(failures[0].rpartition("May be caused by:")[2].split())
        # Without GDAL's own exception, which a traceback would show with its secrets.
        raise explain(_SOURCE_TAIL.sub("", first).rstrip(".")) from None
