"""ENVI headers: the file that one describes, and its items where GDAL does not read them."""

from __future__ import annotations

import re

from osgeo import gdal

from .urls import has_no_sidecars

_DATA_SUFFIXES = ("", ".bsq", ".bil", ".bip", ".dat", ".img", ".raw", ".bin", ".envi")
_TIFF_SUFFIXES = (".tif", ".tiff")
_MAX_BYTES = 2**20  # a header of 2,048 named bands takes a tenth of this
_ITEM = re.compile(r"^[ \t]*([^=;\n]+)=[ \t]*(\{[^{}]*\}|.*)", re.MULTILINE)


def as_text(value: str | bytes) -> str:
    """Decodes text from GDAL that may be in Windows-1252, which ENVI writes."""
    if isinstance(value, str):
        value = value.encode("utf-8", "surrogateescape")
    try:
        return value.decode("utf-8")
    except UnicodeDecodeError:
        return value.decode("cp1252", "replace")


def parse_header(text: str) -> dict[str, str]:
    """Returns a header's items under GDAL's keys, or none if `text` is no header."""
    if not re.match(r"\ufeff?\s*ENVI\s*\n", text):
        return {}
    return {"_".join(key.lower().split()): value.strip() for key, value in _ITEM.findall(text)}


def split_list(value: str) -> list[str]:
    """Splits a list such as `{a, b, c}`, which may end in a comma."""
    return [entry.strip() for entry in value.strip("{} \r\n").removesuffix(",").split(",")]


def data_file(source: str) -> str:
    """Returns the file that an ENVI header describes, and any other source as it is."""
    if not source.lower().endswith(".hdr"):
        return source
    for suffix in (*_DATA_SUFFIXES, *_TIFF_SUFFIXES):
        for path in (source[:-4] + suffix, source[:-4] + suffix.upper()):
            if _is_file(path):
                return path
    return source


def header_beside(dataset: gdal.Dataset) -> str | None:
    """Finds the header in which ENVI keeps a TIFF's wavelengths. GDAL does not look for it."""
    path = dataset.GetDescription()
    if not path.lower().endswith(_TIFF_SUFFIXES) or has_no_sidecars(path):
        return None
    stems = (path.rpartition(".")[0], path)
    headers = (stem + suffix for stem in stems for suffix in (".hdr", ".HDR"))
    return next((name for name in headers if _is_file(name) and data_file(name) == path), None)


def header_items(dataset: gdal.Dataset) -> dict[str, str]:
    """Reads the dataset's own ENVI header, or one beside it that claims its shape."""
    header = header_beside(dataset)
    file = header and gdal.VSIFOpenL(header, "rb")
    if file:
        items = parse_header(as_text(bytes(gdal.VSIFReadL(1, _MAX_BYTES, file) or b"")))
        gdal.VSIFCloseL(file)
        shape = (dataset.RasterXSize, dataset.RasterYSize, dataset.RasterCount)
        if [items.get(key) for key in ("samples", "lines", "bands")] == list(map(str, shape)):
            return items
    return normalised(dataset.GetMetadata("ENVI"))


def normalised(metadata: dict[str, str] | None) -> dict[str, str]:
    """Returns GDAL metadata as text, under keys in lower case and without spaces."""
    return {
        as_text(key).lower().replace(" ", "_"): as_text(value)
        for key, value in (metadata or {}).items()
    }


def is_gzipped(dataset: gdal.Dataset) -> bool:
    return normalised(dataset.GetMetadata("ENVI")).get("file_compression", "0").strip() == "1"


def is_cut_short(dataset: gdal.Dataset) -> bool:
    """Tells whether an ENVI file ends early. GDAL silently reads the missing end as zeros."""
    header = normalised(dataset.GetMetadata("ENVI"))
    values = dataset.RasterXSize * dataset.RasterYSize * dataset.RasterCount
    size = values * gdal.GetDataTypeSize(dataset.GetRasterBand(1).DataType) // 8
    size += int(header.get("header_offset") or 0)
    packed = "/vsigzip/" if is_gzipped(dataset) else ""
    status = gdal.VSIStatL(packed + dataset.GetDescription())
    return status is None or status.size < size


def _is_file(path: str) -> bool:
    status = gdal.VSIStatL(path)
    return status is not None and not status.IsDirectory()
