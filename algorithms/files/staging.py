"""Makes a run's outputs appear only when all of them are complete."""

from __future__ import annotations

import errno
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from types import TracebackType

from osgeo import gdal

from ..core.errors import FusionError
from ..core.progress import DEFAULT_PROGRESS, Progress
from ..core.settings import PathLike
from .calls import checked
from .envi import data_file, header_beside
from .envi_output import HEADER

METADATA_SIDECAR = ".aux.xml"  # where GDAL puts what a GeoTIFF cannot hold, such as some CRSs

_WRITTEN_SIDECARS = (METADATA_SIDECAR, HEADER)
_SIDECARS = (*_WRITTEN_SIDECARS, ".ovr", ".ovr.aux.xml", ".msk", ".msk.ovr")
_ABANDONED_AFTER = 24 * 3600  # seconds; far longer than any run goes without writing
_PARTIAL = re.compile(r"\.bandfusion-[0-9a-f]{32}\.part(\.aux\.xml|\.hdr)?")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_FIND_ROOM = "free some space, or choose another disk or a smaller extent"


def write_failure(path: Path, cause: str | OSError, parameter: str = "output") -> FusionError:
    if isinstance(cause, OSError):
        if cause.errno in _NO_ROOM:
            return FusionError(
                f"The output '{path}' cannot be written, as its disk has no room for it "
                f"({cause.strerror}); {_FIND_ROOM}.",
                parameter,
            )
        cause = cause.strerror or str(cause)
    return FusionError(
        f"The output '{path}' cannot be written ({cause}); choose a folder that you can write to "
        "and that has room, and close any program that holds the file.",
        parameter,
    )


class Staging:
    """Hands out hidden files beside the outputs, and renames them if the block ends well.

    Args:
        inputs: The files that the run reads, which no output may replace.
        progress: Renames the files, and is warned if one has to take another name; see `saved_as`.
    """

    def __init__(
        self, inputs: Iterable[PathLike | None] = (), progress: Progress = DEFAULT_PROGRESS
    ) -> None:
        self._inputs = [path for path in inputs if path and os.path.exists(path)]
        self._progress = progress
        self._outputs: dict[Path, Path] = {}  # by hidden file, and as the caller named them
        self._renamed: dict[Path, Path] = {}
        self._scratch: list[Path] = []

    def __enter__(self) -> Staging:
        return self

    def reserve(self, output: PathLike, parameter: str, size: int = 0) -> Path:
        """Checks that `output` can take `size` bytes, and returns the file to write instead."""
        final = _target(output)
        try:
            self._check_replaceable(output, parameter)
            partial = self.scratch(final)
            free = shutil.disk_usage(final.parent).free
        except OSError as error:
            if error.errno == errno.ENAMETOOLONG:
                raise FusionError(
                    f"The name of the output '{output}' is too long; choose a shorter one.",
                    parameter,
                ) from error
            raise write_failure(final, error, parameter) from error
        if free < size:
            raise FusionError(
                f"The output '{output}' needs up to {size / 2**20:,.0f} MB, but its disk has "
                f"{free / 2**20:,.0f} MB free; {_FIND_ROOM}.",
                parameter,
            )
        self._outputs[partial] = Path(output)
        _remove_abandoned(final.parent)
        return partial

    def _check_replaceable(self, output: PathLike, parameter: str) -> None:
        final = _target(output)
        if final in map(_target, self._outputs.values()):
            raise FusionError(
                f"Two outputs are both named '{output}'; give each its own name.", parameter
            )
        try:
            final.stat()
        except FileNotFoundError:
            return
        if any(final.samefile(path) for path in self._inputs):
            raise FusionError(
                f"The output '{output}' is also an input, which would be lost; choose another "
                "name.",
                parameter,
            )
        if not (final.is_file() and os.access(final, os.W_OK)):
            raise write_failure(final, "it is read-only, or not a file", parameter)

    def optional(self, output: PathLike | None, parameter: str) -> Path | None:
        return self.reserve(output, parameter) if output else None

    def abandon(self) -> None:
        """Lets the block end without replacing any output."""
        self._outputs.clear()

    def scratch(self, beside: Path) -> Path:
        """Creates a hidden file that is removed at the end."""
        path = beside.with_name(f".bandfusion-{uuid.uuid4().hex}.part")
        path.touch(exist_ok=False)
        self._scratch.append(path)
        return path

    def saved_as(self, output: PathLike) -> Path:
        """Returns the name that `output` got, which is another if its file was held open."""
        return self._renamed.get(Path(output), Path(output))

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        output = next(iter(self._outputs.values()), None)
        try:
            if error is None:
                for partial, output in self._outputs.items():
                    self._publish(partial, output)
        except OSError as failure:
            error = failure
        finally:
            for path in self._scratch:
                for suffix in ("", *_SIDECARS):
                    with suppress(OSError):
                        os.remove(f"{path}{suffix}")
        if isinstance(error, OSError) and output is not None:
            raise write_failure(output, error) from error

    def _publish(self, partial: Path, output: Path) -> None:
        final = _target(output)
        # GDAL looks for sidecars under the name that it is given, which may be a link's.
        names = {final, _target(output.parent) / output.name}
        earlier_headers = [header for name in names for header in _envi_headers(name)]
        try:
            self._progress.replace_file(partial, final)
        except OSError as error:
            kept = self._renamed[output] = self._keep_beside(partial, final)
            self._progress.warn(
                f"The output '{output}' could not be replaced ({error.strerror or error}), as "
                f"happens while a program holds it open, so the result is saved as '{kept}'."
            )
            if kept == partial:
                return
            output = final = kept
            names, earlier_headers = {kept}, []
        self._remove([*earlier_headers, *(path for name in names for path in _sidecars(name))])
        for suffix in _WRITTEN_SIDECARS:
            if os.path.exists(f"{partial}{suffix}"):
                os.rename(f"{partial}{suffix}", f"{final}{suffix}")
                if output.is_symlink():
                    shutil.copyfile(f"{final}{suffix}", f"{output}{suffix}")

    def _keep_beside(self, partial: Path, final: Path) -> Path:
        """Gives a finished result a free name or, failing that, leaves it under its hidden one."""
        names = (final.with_name(f"{final.stem}_{number}{final.suffix}") for number in count(2))
        free = next(name for name in names if not os.path.lexists(name))
        for move in (self._progress.replace_file, os.rename):
            with suppress(OSError):
                move(partial, free)
                return free
        self._scratch.remove(partial)
        return partial

    def _remove(self, sidecars: Iterable[Path]) -> None:
        """Removes an earlier output's headers, statistics and overviews, which are now wrong."""
        for path in filter(os.path.lexists, sidecars):
            try:
                path.unlink()
            except OSError as error:
                self._progress.warn(
                    f"'{path}' describes the earlier output, and could not be removed "
                    f"({error.strerror or error}); delete it, or the old pixels may be shown."
                )


def _target(path: PathLike) -> Path:
    return Path(os.path.realpath(path))


def _sidecars(raster: Path) -> list[Path]:
    return [*(Path(f"{raster}{suffix}") for suffix in _SIDECARS), *_erdas_pyramids(raster)]


def _envi_headers(raster: Path) -> list[Path]:
    """Finds a raster's ENVI headers by opening it, as NAME.hdr can be any NAME file's."""
    if not (raster.is_file() and any(raster.with_suffix(s).exists() for s in (".hdr", ".HDR"))):
        return []
    with suppress(FusionError), checked(FusionError):
        dataset = gdal.Open(str(raster))
        files = filter(None, [*dataset.GetFileList(), header_beside(dataset)])
        headers = [name for name in files if name.lower().endswith(HEADER)]
        return [Path(name) for name in headers if Path(data_file(name)) == raster]
    return []


def _erdas_pyramids(raster: Path) -> Iterator[Path]:
    """Finds a raster's ERDAS overviews by opening them, as their names may lack its extension."""
    for path in filter(os.path.isfile, (raster.with_suffix(".aux"), Path(f"{raster}.aux"))):
        owner = None
        with suppress(FusionError), checked(FusionError):
            owner = gdal.Open(str(path)).GetMetadataItem("HFA_DEPENDENT_FILE", "HFA")
        if owner and owner.casefold() == raster.name.casefold():
            yield path


def _remove_abandoned(folder: Path) -> None:
    """Removes the hidden files that killed runs left in a folder."""
    with suppress(OSError):
        for path in folder.glob(".bandfusion-*"):
            if (
                _PARTIAL.fullmatch(path.name)
                and time.time() - path.stat().st_mtime > _ABANDONED_AFTER
            ):
                path.unlink()
