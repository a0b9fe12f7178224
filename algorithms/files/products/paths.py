"""Paths on disk, in memory, in archives and on servers, through GDAL's virtual file systems."""

from __future__ import annotations

import gzip
import os
import posixpath
import re
import threading
from contextlib import suppress
from itertools import takewhile
from urllib.parse import quote, unquote

from osgeo import gdal

from ...core.errors import FusionError
from .. import remote, urls
from ..calls import checked

ARCHIVES = {".zip": "/vsizip/", ".tar": "/vsitar/", ".tar.gz": "/vsitar/", ".tgz": "/vsitar/"}
_ARCHIVE_PREFIX = re.compile(r"(/vsi(zip|tar|gzip)/\{?)+")
_BRACED_ARCHIVE = re.compile(r"/vsi(?:zip|tar)/\{(.*)\}")
_MAX_REMOTE_ENTRIES = 2000  # a bucket can hold millions, and gives a thousand for each request
_VERSIONS: dict[str, tuple[int, int]] = {}  # the time and size of each file when it was last opened


def normalised(source: str) -> str:
    """Spells a source as the functions here do: with forward slashes, and absolute if on disk."""
    if os.path.exists(source):
        return os.path.abspath(source).replace(os.sep, "/")
    return urls.with_path(urls.as_virtual_file(source.replace(os.sep, "/")), str)


def name(path: str) -> str:
    """Returns the name of a file or folder, which never holds a URL's login or query."""
    if archive := _BRACED_ARCHIVE.fullmatch(path):
        return name(archive[1].removeprefix("/vsigzip/"))
    if urls.is_url(path):
        return unquote(posixpath.basename(urls.path_of(path)))
    return posixpath.basename(path)


def stem(path: str) -> str:
    return posixpath.splitext(name(path))[0]


def parent(path: str) -> str:
    """Returns the folder that holds `path`. A host, or a remote archive, is its own parent."""
    if urls.is_url(path):
        return urls.with_path(path, lambda own: own.rpartition("/")[0])
    return path if _BRACED_ARCHIVE.fullmatch(path) else posixpath.dirname(path)


def child(folder: str, relative: str) -> str:
    if urls.is_url(folder):
        return urls.with_path(folder, lambda own: f"{own.rstrip('/')}/{quote(relative)}")
    return posixpath.join(folder, relative)


def with_suffix(path: str, suffix: str) -> str:
    return child(parent(path), stem(path) + suffix)


def likeness(first: str, second: str) -> int:
    """Counts the characters that two files' names start with in common."""
    return len([*takewhile(bool, map(str.__eq__, name(first), name(second)))])


def on_disk(path: str) -> str | None:
    """Finds `path` on disk, or the archive that it lies in. A remote path gives None."""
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
    """Returns the folder that an archive is to GDAL, and any other path as it is."""
    for suffix, prefix in ARCHIVES.items():
        if name(path).lower().endswith(suffix) and is_file(path) and not is_entered(path):
            if os.path.isfile(path):
                return prefix + path
            # GDAL tells an archive's end, and its compression, by a suffix that a query would hide.
            return f"{prefix}{{{'/vsigzip/' * suffix.endswith('gz')}{path}}}"
    return path


def is_entered(path: str) -> bool:
    """Tells a folder in an archive, even the top of one that GDAL presents as its only file."""
    return bool(_ARCHIVE_PREFIX.match(path) and listing(path))


def is_container(path: str) -> bool:
    return inside(path) != path or is_folder(path)


def is_file(path: str) -> bool:
    status = _status(path)
    return status is not None and not status.IsDirectory()


def is_folder(path: str) -> bool:
    status = _status(path)
    return status is not None and bool(status.IsDirectory())


def _status(path: str) -> gdal.StatBuf | None:
    with suppress(FusionError), checked(FusionError):
        return gdal.VSIStatL(path)
    return None


def listing(folder: str) -> list[str]:
    """Returns the sorted paths in a folder, without hidden ones; none if it cannot be listed."""
    with suppress(FusionError), checked(FusionError):
        entries = gdal.ReadDir(folder, 0 if on_disk(folder) else _MAX_REMOTE_ENTRIES) or []
        names = sorted(entry for entry in entries if isinstance(entry, str) and entry[:1] != ".")
        # A web server's index has its names as links.
        return [child(folder, unquote(entry) if urls.is_url(folder) else entry) for entry in names]
    return []


def existing(path: str) -> str | None:
    """Finds the file at `path`, in any case of its name if its folder can be listed."""
    if remote.is_remote(path) and not _ARCHIVE_PREFIX.match(path) and remote.exists(path):
        return path
    alike = [entry for entry in listing(parent(path)) if entry.casefold() == path.casefold()]
    if alike:
        return path if path in alike else alike[0]
    return path if is_file(path) else None


def siblings(path: str, folders: str) -> list[str]:
    """Lists the files beside `path` and, in a bundle, those in its other folders.

    Args:
        path: A file.
        folders: A regular expression for the names of a bundle's folders.
    """
    own = parent(path)
    if not re.fullmatch(folders, name(own), re.I):
        return listing(own)
    bundle = [entry for entry in listing(parent(own)) if re.fullmatch(folders, name(entry), re.I)]
    return [entry for folder in bundle for entry in listing(folder)]
