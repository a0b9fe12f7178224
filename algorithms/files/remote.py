"""Reading from a server, which may be slow, busy, or break off in the middle of a reply."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from osgeo import gdal

from ..core.errors import FusionError
from ..core.progress import DEFAULT_PROGRESS, Progress, reader_progress
from ..core.redaction import display_name
from .calls import checked, configured

Item = TypeVar("Item")
Value = TypeVar("Value")

WAITS: Sequence[float] = (0.25, 0.5, 1, 2, 4)  # seconds before each further try
_PATIENCE = 45  # seconds after which no further try begins
_CONNECTIONS = 16

_REMOTE = re.compile(r"/vsi(curl|s3|gs|az|adls|oss|swift)(_streaming)?[/?]|^(https?|ftp)://")
_STATUS = re.compile(r"(?:response.code|HTTP error code|HTTP Error)\D{0,3}(\d{3})\b", re.I)
_ABSENT = (404, 410)
_REFUSED = (400, 401, 403, 409)
_NO_CREDENTIALS = re.compile(r"SECRET_ACCESS_KEY|valid \w+ credentials|Access ?Denied", re.I)


class RemoteError(FusionError):
    """A server did not give a file. It `is_final` if the file is absent, or not for this user."""

    is_final = False


class FailedTryError(FusionError):
    """One try has failed. The text is the cause, in GDAL's or the system's words."""

    retry_after = 0.0


def is_remote(source: str) -> bool:
    """Tells whether reading a GDAL source takes requests, even through an archive or a VRT."""
    return bool(_REMOTE.search(source))


def read_from(
    files: Sequence[str],
    work: Callable[[], Value],
    explain: Callable[[str], FusionError],
    progress: Progress = DEFAULT_PROGRESS,
) -> Value:
    """Runs GDAL calls that read `files`. If all are local, a failure is `explain(its cause)`."""
    if remote := [file for file in files if is_remote(file)]:
        return persistently(work, remote, progress)
    with checked(explain):
        return work()


def persistently(work: Callable[[], Value], files: Sequence[str], progress: Progress) -> Value:
    """Runs GDAL calls that read remote `files`, and tries them again while that may help.

    GDAL's own retries miss a reply that is cut off, and cannot be cancelled.
    """
    deadline, cause = time.monotonic() + _PATIENCE, ""
    for wait in (*WAITS, None):
        try:
            with checked(FailedTryError):
                return work()
        except FailedTryError as failure:
            cause, asked = str(failure), failure.retry_after
        _forget(files)
        if wait is None or _is_final(cause) or time.monotonic() + asked > deadline:
            break
        _pause(max(wait, asked), reader_progress(progress))
    # A failed block says only that it came short, so the server is asked why.
    if not _STATUS.search(cause) and _STATUS.search(reason := _why_not(files[0])):
        cause = reason
    raise _explained(files[0], cause)


def exists(path: str) -> bool:
    """Tells whether a server has a file for this user. One that cannot say raises an error."""
    try:
        persistently(lambda: gdal.VSIFCloseL(opened(path)), [path], DEFAULT_PROGRESS)
    except RemoteError as error:
        if not error.is_final:
            raise
        return False
    return True


def opened(path: str) -> object:
    """Opens a file, so that a failure is reported with the server's answer."""
    gdal.VSIErrorReset()
    if (file := gdal.VSIFOpenExL(path, "rb", 1)) is None:
        raise FailedTryError(gdal.VSIGetLastErrorMsg() or "HTTP response code: 404")
    return file


def side_by_side(work: Callable[[Item], Value], items: Sequence[Item]) -> list[Value]:
    """Does work that mostly waits for a server, for all the items at once."""
    with ThreadPoolExecutor(_CONNECTIONS, "bandfusion") as pool:
        futures = [pool.submit(copy_context().run, work, item) for item in items]
        try:
            return [future.result() for future in futures]
        finally:
            for future in futures:
                future.cancel()


def _forget(files: Sequence[str]) -> None:
    """GDAL would otherwise answer from its cache, with the same failure or the same half."""
    with configured():
        for path in files:
            if found := _REMOTE.search(path):
                gdal.VSICurlPartialClearCache(path[found.start() :].partition("}")[0])


def _pause(seconds: float, progress: Progress) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        progress.check()
        time.sleep(min(left, 0.05))


def _why_not(path: str) -> str:
    try:
        with checked(FailedTryError):
            if path.startswith("/vsi"):
                gdal.VSIFCloseL(opened(path))
    except FailedTryError as failure:
        _forget([path])
        return str(failure)
    return ""


def _status(cause: str) -> int:
    found = _STATUS.search(cause)
    return int(found[1]) if found else 0


def _is_final(cause: str) -> bool:
    is_absent = "does not exist" in cause or "No such file" in cause
    return _status(cause) in (*_ABSENT, *_REFUSED) or is_absent or _is_refused(cause)


def _is_refused(cause: str) -> bool:
    return _status(cause) in _REFUSED or bool(_NO_CREDENTIALS.search(cause))


def _explained(path: str, cause: str) -> RemoteError:
    answer = f"HTTP {status}" if (status := _status(cause)) else cause
    if _is_refused(cause):
        rest = (
            f"is refused by its server ({answer}); check the address and the login, or get a new "
            "address if its signature has expired"
        )
    elif _is_final(cause):
        rest = f"is not on its server ({answer}); check its address"
    else:
        rest = (
            f"did not come whole from its server in several tries ({answer}); check the "
            "connection and the file, and run again"
        )
    error = RemoteError(f"'{display_name(path)}' {rest}.")
    error.is_final = _is_final(cause)
    return error
