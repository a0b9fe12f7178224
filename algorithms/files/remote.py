"""Reading from a server, which may be slow, busy, or break off in the middle of a reply."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures import wait as wait_for
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TypeVar

from osgeo import gdal

from ..core.errors import FusionError
from ..core.progress import DEFAULT_PROGRESS, Progress, reader_progress
from ..core.redaction import display_name
from .calls import checked, configured
from .urls import as_virtual_file

Item = TypeVar("Item")
Value = TypeVar("Value")

WAITS: Sequence[float] = (0.25, 0.5, 1, 2, 4)  # seconds before each further try
_PATIENCE = 45  # seconds after which no further try begins
_CONNECTIONS = 32
_DEPTH = ContextVar("depth", default=0)
_EXISTS_OR_WHY = 0b1001  # asked for the size too, GDAL 3.6 would not say why

_REMOTE = re.compile(r"/vsi(curl|s3|gs|az|adls|oss|swift)(_streaming)?[/?]|^(https?|ftp)://")
_STATUS = re.compile(r"(?:response.code|HTTP error code|HTTP Error)\D{0,3}(\d{3})\b", re.I)
_ABSENT = (404, 410)
_REFUSED = (400, 401, 403, 409)
_NO_CREDENTIALS = re.compile(r"SECRET_ACCESS_KEY|valid \w+ credentials|Access ?Denied", re.I)


class RemoteError(FusionError):
    """A server did not give a file. It `is_final` if the file is absent, or not for this user."""

    cause = ""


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
    """Runs GDAL calls that read `files`. A failure is `explain(its cause)`, unless the server is
    to blame."""
    # The text of a VRT is no file.
    remote = [file for file in files if is_remote(file) and not file.startswith("<")]
    if not remote:
        with checked(explain):
            return work()
    try:
        return persistently(work, remote, progress, asks_why=True)
    except RemoteError as error:
        if _status(error.cause) not in (0, *_ABSENT) or _NO_CREDENTIALS.search(error.cause):
            raise
        failure = explain(error.cause)
        failure.is_final = error.is_final
    raise failure


def persistently(
    work: Callable[[], Value], files: Sequence[str], progress: Progress, *, asks_why: bool = False
) -> Value:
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
        # A failed block says only that it came short, so the server is asked why.
        # A refusal can also be of a sidecar that GDAL looked for.
        trouble = _trouble(as_virtual_file(files[0])) if asks_why else cause
        if _status(trouble):
            cause = trouble
        elif not trouble and _status(cause) in (*_ABSENT, *_REFUSED):
            cause = "GDAL does not know its format"
        if wait is None or _is_final(cause) or time.monotonic() + asked > deadline:
            break
        _pause(max(wait, asked) if trouble else wait / 20, reader_progress(progress))
    raise _explained(files[0], cause)


def exists(path: str) -> bool:
    """Tells whether a server has a file for this user. One that cannot say raises an error."""
    try:
        persistently(lambda: _size(path), [path], DEFAULT_PROGRESS)
    except RemoteError as error:
        if not error.is_final:
            raise
        return False
    return True


def sizes_of(files: Sequence[str]) -> list[int]:
    """Gives the sizes of those of the files that are on a server."""

    def size(path: str) -> int:
        return persistently(lambda: _size(path), [path], DEFAULT_PROGRESS)

    remote = [as_virtual_file(file) for file in files if is_remote(file)]
    return side_by_side(size, [file for file in remote if file.startswith("/vsi")])


def first_bytes(path: str, most: int) -> bytes:
    """Reads the start of any file, as one try."""
    size = _size(path) if is_remote(path) else 0
    if (file := gdal.VSIFOpenL(path, "rb")) is None:
        raise FailedTryError("it cannot be opened")
    try:
        content = bytes(gdal.VSIFReadL(1, most, file) or b"")
    finally:
        gdal.VSIFCloseL(file)
    if len(content) < min(size, most):
        raise FailedTryError("the reply was cut off")
    return content


def side_by_side(work: Callable[[Item], Value], items: Sequence[Item]) -> list[Value]:
    """Does work that mostly waits for a server, for all the items at once."""
    depth = _DEPTH.get()

    def nested(item: Item) -> Value:
        _DEPTH.set(depth + 1)
        return work(item)

    if len(items) < 2:
        return [*map(work, items)]
    futures = [_pool(os.getpid(), depth).submit(copy_context().run, nested, one) for one in items]
    try:
        return [future.result() for future in futures]
    finally:
        wait_for([future for future in futures if not future.cancel()])


@cache
def _pool(_process: int, _depth: int) -> ThreadPoolExecutor:
    """The threads stay, since each keeps its connections. Nested work has threads of its own."""
    return ThreadPoolExecutor(_CONNECTIONS, "remote")


def _forget(files: Sequence[str]) -> None:
    """GDAL would otherwise answer from its cache, with the same failure or the same half."""
    with suppress(RuntimeError), configured():
        for path in files:
            if found := _REMOTE.search(path):
                gdal.VSICurlPartialClearCache(path[found.start() :].partition("}")[0])


def _pause(seconds: float, progress: Progress) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        progress.check()
        time.sleep(min(left, 0.05))


def _size(path: str) -> int:
    """Asks for a file's size, so that a failure is reported with the server's answer."""
    for _ in range(2):
        gdal.VSIErrorReset()
        if gdal.VSIStatL(path, _EXISTS_OR_WHY) and (status := gdal.VSIStatL(path)):
            return int(status.size)
        if cause := gdal.VSIGetLastErrorMsg():
            raise FailedTryError(cause)
        _forget([path])  # an answer from the cache gives no cause
    raise FailedTryError("HTTP response code: 404")


def _trouble(path: str) -> str:
    """Says why the server does not give a file's first byte now. It is empty if it does."""
    if not path.startswith("/vsi"):
        return "unknown"  # a subdataset's name
    try:
        with checked(FailedTryError):
            first_bytes(path, 1)
    except FailedTryError as failure:
        _forget([path])
        return str(failure)
    return ""


def _status(cause: str) -> int:
    found = _STATUS.search(cause)
    return int(found[1]) if found else 0


def says_absent(cause: str) -> bool:
    return _status(cause) in _ABSENT or "does not exist" in cause or "No such file" in cause


def _is_final(cause: str) -> bool:
    return says_absent(cause) or _is_refused(cause)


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
    error.cause, error.is_final = cause, _is_final(cause)
    return error
