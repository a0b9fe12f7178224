"""Paths on disk and in archives alike, through GDAL's virtual file systems."""

from __future__ import annotations

import gzip
import os
import posixpath
import re
import threading
from contextlib import suppress
from itertools import takewhile

from osgeo import gdal

from ...core.errors import FusionError
from ..calls import checked

ARCHIVES = {".zip": "/vsizip/", ".tar": "/vsitar/", ".tar.gz": "/vsitar/", ".tgz": "/vsitar/"}
_ARCHIVE_PREFIX = re.compile(r"(/vsi(zip|tar)/\{?)+")
_VERSIONS: dict[str, tuple[int, int]] = {}  # the time and size of each file when it was last opened


def normalised(source: str) -> str:
    """With forward slashes, which GDAL takes on every system, and absolute if it is on disk."""
    return (os.path.abspath(source) if os.path.exists(source) else source).replace(os.sep, "/")


def name(path: str) -> str:
    return posixpath.basename(path)


def stem(path: str) -> str:
    return posixpath.splitext(name(path))[0]


def parent(path: str) -> str:
    return posixpath.dirname(path)


def likeness(first: str, second: str) -> int:
    """How many characters the two files' names start with in common."""
    return len([*takewhile(bool, map(str.__eq__, name(first), name(second)))])


def on_disk(path: str) -> str | None:
    """The file or folder that `path` is, or the archive that it lies in; None if it is remote."""
    prefix = _ARCHIVE_PREFIX.match(path)
    if not prefix:
        return path if os.path.exists(path) else None
    path = path[prefix.end() :].partition("}")[0] if "{" in prefix[0] else path[prefix.end() :]
    while not os.path.isfile(path):
        if parent(path) == path:
            return None
        path = parent(path)
    return path


def forget_if_changed(path: str) -> None:
    """Makes GDAL read a gzipped file afresh if it has been replaced, as by a second download.

    GDAL remembers the length and the index of the last one by its name alone, until it opens
    another. That is worth keeping otherwise, as it takes a whole unpacking to make.
    """
    file = on_disk(normalised(path))
    if not file or not os.path.isfile(file):
        return
    status = os.stat(file)
    version = status.st_mtime_ns, status.st_size
    if _VERSIONS.get(file) != version:
        _VERSIONS[file] = version
        other = f"/vsimem/bandfusion-{threading.get_ident()}.gz"
        with suppress(FusionError), checked(FusionError):
            gdal.FileFromMemBuffer(other, gzip.compress(b"-"))
            gdal.VSIFCloseL(gdal.VSIFOpenL(f"/vsigzip/{other}", "rb"))
            gdal.Unlink(other)


def inside(path: str) -> str:
    """The folder that an archive is to GDAL. Any other path is returned as it is."""
    for suffix, prefix in ARCHIVES.items():
        if path.lower().endswith(suffix) and os.path.isfile(path):
            return prefix + path
    return path


def is_container(path: str) -> bool:
    return inside(path) != path or is_folder(path)


def is_folder(path: str) -> bool:
    with suppress(FusionError), checked(FusionError):
        status = gdal.VSIStatL(path)
        return status is not None and bool(status.IsDirectory())
    return False


def listing(folder: str) -> list[str]:
    """The paths in a folder, sorted, without hidden ones; none if it cannot be read."""
    with suppress(FusionError), checked(FusionError):
        names = [entry for entry in gdal.ReadDir(folder) or [] if isinstance(entry, str)]
        return [posixpath.join(folder, entry) for entry in sorted(names) if entry[:1] != "."]
    return []


def existing(path: str) -> str | None:
    """The file at `path`, in whatever case it is spelled."""
    alike = [entry for entry in listing(parent(path)) if entry.casefold() == path.casefold()]
    return path if path in alike else next(iter(alike), None)


def siblings(path: str, folders: str) -> list[str]:
    """The files beside `path` and, in a bundle, those in its other folders.

    Args:
        path: A file.
        folders: A regular expression for the names of a bundle's folders.
    """
    own = parent(path)
    if not re.fullmatch(folders, name(own), re.I):
        return listing(own)
    bundle = [entry for entry in listing(parent(own)) if re.fullmatch(folders, name(entry), re.I)]
    return [entry for folder in bundle for entry in listing(folder)]
