"""The vendors whose products can be read, and finding their metadata files."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from . import paths

if TYPE_CHECKING:
    from .product import Product


@dataclass(frozen=True)
class Vendor:
    """Says how to find one vendor's products. Names are regular expressions, in any case.

    Attributes:
        module: The module of this package whose `read(metadata)` gives a `Product`.
        title: Its name for users.
        globs: Its files, for a dialog's filter.
        metadata: The name of a metadata file.
        image: The name of an image file, which is described by the metadata in its folder or up
            to `depth` folders above.
    """

    module: str
    title: str
    globs: str
    metadata: str
    image: str = ""
    depth: int = 0

    def read(self, metadata: str) -> Product:
        return import_module(f".{self.module}", __package__).read(metadata)


VENDORS = (
    Vendor("landsat", "Landsat", "*_MTL.txt *_MTL.xml", r"L.*_MTL\.(txt|xml)", r"L.*_B\d.*\.TIF"),
    Vendor("sentinel2", "Sentinel-2", "MTD_MSIL*.xml", r"MTD_MSIL(1C|2A)\.xml", r".*_B\w+\.jp2", 4),
    Vendor("airbus", "Airbus", "DIM_*.XML VOL_*.XML", r"DIM_(PHR|PNEO|SPOT[67]).*\.XML", "IMG_.*"),
    Vendor("maxar", "Maxar", "*.TIL *.IMD", r".*\.(TIL|IMD)", r".*-[PMSA]\d[A-Z]{2}[-_].*"),
    Vendor(
        "enmap", "EnMAP", "ENMAP*.XML", r"ENMAP.*L(1C|2A).*METADATA\.XML", "ENMAP.*SPECTRAL_IMAGE.*"
    ),
    Vendor("prisma", "PRISMA", "PRS_L2D*.he5", r"PRS_L2D.*\.he5"),
)

# Lists of contents, which stand for their folder.
_INDEX = re.compile(r"manifest\.safe|VOL_\w+\.XML|SPOT_(LIST|PROD|VOL)\.XML", re.I)
_MAX_DEPTH = 5  # folders; SPOT's metadata lies three deep in an archive's own folder
_MAX_FOLDERS = 100  # so that a home folder, picked by mistake, is soon given up

_ARCHIVE_GLOBS = " ".join(f"*{suffix}" for suffix in paths.ARCHIVES)
FILE_FILTER = ";;".join(
    [
        f"Products ({' '.join(vendor.globs for vendor in VENDORS)} {_ARCHIVE_GLOBS})",
        *(f"{vendor.title} ({vendor.globs} {_ARCHIVE_GLOBS})" for vendor in VENDORS),
        "All files (*)",
    ]
)

Found = list[tuple[Vendor, str]]


def find_metadata(source: str) -> Found:
    """Finds the topmost metadata files in a folder or archive, or `source` if it is one."""
    source = paths.normalised(source)
    if _INDEX.fullmatch(paths.name(source)) and paths.is_file(source):
        source = paths.parent(source)
    elif _is_zarr(source) or not (paths.is_container(source) or paths.is_entered(source)):
        return [found for found in _metadata_among([source]) if paths.is_file(source)]
    folders = [paths.inside(source)]
    for _ in range(_MAX_DEPTH):
        entries = [entry for folder in folders for entry in paths.listing(folder)]
        if found := _metadata_among(entries):
            return found
        folders = [entry for entry in entries if paths.is_folder(entry)][:_MAX_FOLDERS]
    return []


def metadata_near(image: str) -> Found:
    """Finds the metadata files that may describe an image, those most like it in name first."""
    found: Found = []
    for vendor in VENDORS:
        if vendor.image and re.fullmatch(vendor.image, paths.name(image), re.I):
            folder = image
            for _ in range(vendor.depth + 1):
                folder = paths.parent(folder)
                found += _metadata_among(paths.listing(folder), [vendor])
    return sorted(found, key=lambda entry: -paths.likeness(entry[1], image))


def _is_zarr(folder: str) -> bool:
    """Tells a Zarr store, whose many folders would each cost a request if it is remote."""
    return paths.name(folder.rstrip("/")).lower().endswith(".zarr")


def _metadata_among(entries: Sequence[str], vendors: Sequence[Vendor] = VENDORS) -> Found:
    return [
        (vendor, entry)
        for entry in entries
        for vendor in vendors
        if re.fullmatch(vendor.metadata, paths.name(entry), re.I)
    ]
