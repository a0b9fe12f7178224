"""A live layer's file. Reading it needs no SciPy, and opens no image.

It is JSON inside a VRT that cannot be opened, so that any tool which is built on GDAL fails with
our advice to save the layer first.
"""

from __future__ import annotations

import base64
import hashlib
import io
import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import FusionError
from ..core.parameters import Settings
from ..core.plain import decoded, encoded
from ..core.redaction import display_name, redacted
from ..core.settings import LIMITS, FusionOptions, PathLike, SpectralTables
from ..core.version import version
from ..files.bands import Band
from ..files.georeference import Georeference
from ..methods.registry import METHODS, settings_for
from ..pipeline.request import Request, with_paths

FORMAT_VERSION = 1
PERCENTILES = (0, 0.5, 1, 2, 5, 10, 25, 50, 75, 90, 95, 98, 99, 99.5, 100)

_ADVICE = "This is a BandFusion live layer. In QGIS, right-click it and choose Save as GeoTIFF"
_START = f'<VRTDataset rasterXSize="1" rasterYSize="1"><VRTRasterBand subClass="{_ADVICE}"/>\n'
_CONTENT = re.compile(r"<BandFusion>(.*)</BandFusion>", re.DOTALL)
_MAX_BYTES = 64 * 2**20
_PIECES, _PIECE_BYTES = 64, 2**16  # that a large file's fingerprint reads
# A file's path inside GDAL's name for a variable, a subdataset, or a member of an archive.
_WRAPPED = re.compile(r'(\w+:"|SENTINEL2_L\w\w:|/vsi(?:zip|tar|gzip)/\{?)(.+?)("|:\d0m:|\}|$)(.*)')
# QGIS writes these beside an image as it draws it.
_SIDECARS = (".aux.xml", ".ovr")


@dataclass(frozen=True)
class Header:
    """What a map needs to know before it asks for pixels.

    Attributes:
        shape: Rows and columns.
        georeference: Where they lie.
        bands: With their names, wavelengths, colours, scales and offsets.
        dtype: The type that a written file would have.
        nodata: The stored value of gaps.
        sharpened: The bands that do not merely pass through.
        percentiles: Each band's values at `PERCENTILES`.
    """

    shape: tuple[int, int]
    georeference: Georeference
    bands: Sequence[Band]
    dtype: str
    nodata: float
    sharpened: Sequence[int]
    percentiles: Sequence[Sequence[float]]

    def range_of(self, band: int, low: float, high: float) -> tuple[float, float]:
        """Gives a band's values at two percentiles."""
        first, last = np.interp([low, high], PERCENTILES, self.percentiles[band]).tolist()
        return first, last if last > first else first + 1


@dataclass(frozen=True)
class Document:
    """The content of a file.

    Attributes:
        request: The fusion. In the file, its paths are relative, and its addresses have no secrets.
        header: What it gives.
        fingerprints: Of each file on disk that it reads.
        marks: What the layers' headers said, for those that are not on disk.
        packed_fits: The steps' fits. Only the release that wrote them uses them, and any other
            fits again, so that their form is free to change.
    """

    request: Request
    header: Header
    fingerprints: Mapping[str, str]
    marks: str
    packed_fits: Mapping[str, Any] | None

    @property
    def fits(self) -> list[Any] | None:
        packed = self.packed_fits
        errors = AttributeError, ImportError, LookupError, TypeError, ValueError, EOFError
        with suppress(*errors, OSError, zipfile.BadZipFile, zlib.error):
            if packed and packed["release"] == version():
                with np.load(
                    io.BytesIO(base64.b64decode(packed["arrays"])), allow_pickle=False
                ) as file:
                    arrays = [file[f"arr_{number}"] for number in range(len(file.files))]
                return list(decoded(packed["steps"], arrays))
        return None

    def problem(self) -> str:
        """Says which input has moved or changed, if one has, as the end of a sentence."""
        for file, known in self.fingerprints.items():
            if not os.path.isfile(file):
                return f"needs '{display_name(file)}', which has moved or is gone"
            if fingerprint(file) != known:
                return f"was fitted to '{display_name(file)}', which has changed since"
        return ""


def refusal(path: PathLike, cause: str, remedy: str = "repair it, or sharpen again") -> FusionError:
    return FusionError(f"The live layer '{display_name(path)}' {cause}; {remedy}.", "input")


def packed(fits: Sequence[object]) -> dict[str, Any] | None:
    """Packs fits that are plain numbers. A method that is a function is fitted anew instead."""
    arrays: list[np.ndarray] = []
    try:
        steps = encoded(list(fits), arrays)
    except TypeError:
        return None
    np.savez_compressed(buffer := io.BytesIO(), *arrays)
    return {
        "release": version(),
        "steps": steps,
        "arrays": base64.b64encode(buffer.getvalue()).decode(),
    }


def fingerprint(path: PathLike) -> str:
    """Digests a file's size and up to 4 MB from all over it, which survive copying."""
    size, digest = os.path.getsize(path), hashlib.sha256()
    stride = max((size - _PIECE_BYTES) // (_PIECES - 1), _PIECE_BYTES)
    with suppress(OSError), open(path, "rb") as file:
        for start in range(0, size, stride):
            file.seek(start)
            digest.update(file.read(_PIECE_BYTES))
    return f"{size}-{digest.hexdigest()[:16]}"


def fingerprints_of(paths: Iterable[PathLike | None]) -> dict[str, str]:
    files = {os.path.realpath(path) for path in paths if path and os.path.isfile(path)}
    return {file: fingerprint(file) for file in sorted(files) if not file.endswith(_SIDECARS)}


def as_text(document: Document, folder: Path) -> str:
    """Gives the text of the file, for a place in `folder`."""
    request, header = (
        with_paths(document.request, lambda one: _stored(one, folder)),
        document.header,
    )
    every: list[Settings] = [request.options, request.tables, *request.settings]
    described = ("name", "scale", "offset", "unit", "colour", "wavelength", "bad", "empty")
    content = {
        "format_version": FORMAT_VERSION,
        "kind": request.kind,
        "method": request.method_name,
        "input": encoded(request.input, []),
        "guide": encoded(request.guide, []),
        "endmember_file": request.endmember_file,
        "parameters": {
            item.name: encoded(getattr(one, item.name), [])
            for one in every
            for item in fields(one)
            if item.name not in LIMITS
        },
        "header": {
            **asdict(header),
            "bands": [{key: getattr(band, key) for key in described} for band in header.bands],
        },
        "fingerprints": {_stored(file, folder): one for file, one in document.fingerprints.items()},
        "marks": document.marks,
        "fits": document.packed_fits,
    }
    text = json.dumps(content).replace("<", "\\u003c").replace("&", "\\u0026")
    return f"{_START}<BandFusion>{text}</BandFusion></VRTDataset>\n"


def read_document(path: PathLike) -> Document:
    folder = Path(path).resolve().parent
    try:
        with open(path, encoding="utf-8") as file:
            found = _CONTENT.search(file.read(_MAX_BYTES))
        content = json.loads(found[1] if found else "")
        if content["format_version"] > FORMAT_VERSION:
            raise refusal(path, "is of a newer format", "update the plugin")
        return _document(content, folder)
    except OSError as error:
        raise refusal(path, f"cannot be read ({error.strerror})", "check its path") from None
    except (AttributeError, ImportError, LookupError, RecursionError, TypeError, ValueError):
        raise refusal(path, "is damaged, or is no live layer", "sharpen again") from None


def _document(content: Mapping[str, Any], folder: Path) -> Document:
    values = {key: decoded(value, []) for key, value in content["parameters"].items()}

    def taken(kind: type[Settings]) -> Any:
        return kind(
            **{one.name: values.pop(one.name) for one in fields(kind) if one.name in values}
        )

    options, tables = taken(FusionOptions), taken(SpectralTables)
    layers = decoded(content["input"], []), decoded(content["guide"], [])
    settings = settings_for(values, METHODS.values())
    request = Request(content["kind"], *layers, content["method"], settings, options, tables)
    request = replace(request, endmember_file=content["endmember_file"])
    header, place = content["header"], content["header"]["georeference"]
    georeference = Georeference(**{**place, "gcps": tuple(map(tuple, place["gcps"]))})
    header = replace(
        Header(**header),
        shape=(int(header["shape"][0]), int(header["shape"][1])),
        georeference=replace(georeference, transform=tuple(place["transform"] or ()) or None),
        bands=[Band(**band) for band in header["bands"]],
    )
    fingerprints = {_found(file, folder): one for file, one in content["fingerprints"].items()}
    request = with_paths(request, lambda one: _found(one, folder))
    return Document(request, header, fingerprints, content["marks"], content["fits"])


def _stored(source: str, folder: Path) -> str:
    """Names what is on disk relative to `folder`, starting with a dot. A secret is dropped."""
    start, path, *rest = found.groups() if (found := _WRAPPED.fullmatch(source)) else ("", source)
    if any(map(os.path.isfile, Path(path).parents)) or os.path.exists(path):
        with suppress(ValueError):  # on Windows, no relative path leads to another drive
            relative = Path(os.path.relpath(os.path.realpath(path), folder)).as_posix()
            return "".join([start, "./", relative, *rest])
    return redacted(source)


def _found(source: str, folder: Path) -> str:
    start, path, *rest = found.groups() if (found := _WRAPPED.fullmatch(source)) else ("", source)
    if path.startswith("./"):
        path = Path(os.path.normpath(folder / path)).as_posix()
    return "".join([start, path, *rest])
