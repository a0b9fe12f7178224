"""The vendors whose products can be read, and finding their metadata files."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from .. import remote, urls
from . import paths, planetary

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
        beside: Names an image's metadata file, for a server that lists no folders.
    """

    module: str
    title: str
    globs: str
    metadata: str
    image: str = ""
    depth: int = 0
    beside: Callable[[str], str] | None = None

    def read(self, metadata: str) -> Product:
        return import_module(f".{self.module}", __package__).read(metadata)


def _mtl_beside(image: str) -> str:
    name = re.sub(r"(_S[RT])?_B\d.*", "_MTL.txt", paths.name(image))
    return paths.child(paths.parent(image), name)


def _mtd_above(image: str) -> str:
    folder = image
    for _ in range(5):
        folder = paths.parent(folder)
        if level := re.fullmatch(r"S2._MSIL(1C|2A)_.*\.SAFE", paths.name(folder)):
            return paths.child(folder, f"MTD_MSIL{level[1]}.xml")
    return ""


def _item_beside(image: str) -> str:
    """Earth Search keeps each item in the folder of its images, and names both by its id."""
    return paths.child(paths.parent(image), f"{paths.name(paths.parent(image))}.json")


# It is not among `VENDORS`, since their products hold JSON files too.
STAC = Vendor(
    "stac",
    "STAC item",
    "*.json",
    r"(?!zarr\.json$).*\.(geo)?json",
    r"B\d[\dA]\.tif",
    0,
    _item_beside,
)
STACIT = re.compile(r'STACIT:"(?P<path>[^"]+)"(:(?P<filters>.*))?')
_STAC_API = re.compile(r".*/(search|items)/?|.*/items/[^/]+(?<!\.tif)(?<!\.jp2)(?<!\.zip)", re.I)

VENDORS = (
    Vendor(
        "landsat",
        "Landsat",
        "*_MTL.txt *_MTL.xml",
        r"L.*_MTL\.(txt|xml)",
        r"L.*_B\d.*\.TIF",
        beside=_mtl_beside,
    ),
    Vendor(
        "sentinel2",
        "Sentinel-2",
        "MTD_MSIL*.xml",
        r"MTD_MSIL(1C|2A)\.xml",
        r".*_B\w+\.jp2|T\w+_B\w+\.tif",
        4,
        _mtd_above,
    ),
    Vendor("airbus", "Airbus", "DIM_*.XML VOL_*.XML", r"DIM_(PHR|PNEO|SPOT[67]).*\.XML", "IMG_.*"),
    Vendor("maxar", "Maxar", "*.TIL *.IMD", r".*\.(TIL|IMD)", r".*-[PMSA]\d[A-Z]{2}[-_].*"),
    Vendor(
        "enmap", "EnMAP", "ENMAP*.XML", r"ENMAP.*L(1C|2A).*METADATA\.XML", "ENMAP.*SPECTRAL_IMAGE.*"
    ),
    Vendor("prisma", "PRISMA", "PRS_L2D*.he5", r"PRS_L2D.*\.he5"),
)

# Lists of contents, which stand for their folder.
_INDEX = re.compile(r"manifest\.safe|VOL_\w+\.XML|SPOT_(LIST|PROD|VOL)\.XML", re.I)
_MAX_JSON_BYTES = 2**28
_MAX_DEPTH = 5  # folders; SPOT's metadata lies three deep in an archive's own folder
_MAX_FOLDERS = 100  # so that a home folder, picked by mistake, is soon given up

_ARCHIVE_GLOBS = " ".join(f"*{suffix}" for suffix in paths.ARCHIVES)
FILE_FILTER = ";;".join(
    [
        f"Products ({' '.join(vendor.globs for vendor in (*VENDORS, STAC))} {_ARCHIVE_GLOBS})",
        *(f"{vendor.title} ({vendor.globs} {_ARCHIVE_GLOBS})" for vendor in VENDORS),
        "All files (*)",
    ]
)

Found = list[tuple[Vendor, str]]


def find_metadata(source: str) -> Found:
    """Finds the topmost metadata files in a folder or archive, or `source` if it is one."""
    if is_stac(source):
        return [(STAC, source)]
    source = planetary.with_token(paths.normalised(source))
    if _INDEX.fullmatch(paths.name(source)) and paths.is_file(source):
        source = paths.parent(source)
    elif _is_zarr(source) or not (paths.is_container(source) or paths.is_entered(source)):
        return [found for found in metadata_among([source]) if paths.existing(source)]
    folders = [paths.inside(source)]
    for _ in range(_MAX_DEPTH):
        entries = [entry for folder in folders for entry in paths.listing(folder)]
        if found := metadata_among(entries):
            return found
        folders = [entry for entry in entries if paths.is_folder(entry)][:_MAX_FOLDERS]
    return [(STAC, entry) for entry in paths.listing(paths.inside(source)) if holds_items(entry)]


def is_stac(source: str) -> bool:
    """Tells a STAC item or search by its name."""
    path = paths.normalised(source)
    is_file = re.fullmatch(STAC.metadata, paths.name(path), re.I)
    return bool(STACIT.fullmatch(source) or is_file or _STAC_API.fullmatch(urls.path_of(path)))


def holds_items(path: str) -> bool:
    """Tells a file of STAC items from a folder's other JSON, such as a catalogue or a footprint."""
    from .metadata import content_of

    if not is_stac(path):
        return False
    content = content_of(path, _MAX_JSON_BYTES)
    return all(word in content for word in (b'"stac_version"', b'"assets"', b'"Feature"'))


def metadata_near(image: str) -> Found:
    """Finds the metadata files that may describe an image, those most like it in name first."""
    found: Found = []
    for vendor in (*VENDORS, STAC):
        if not (vendor.image and re.fullmatch(vendor.image, paths.name(image), re.I)):
            continue
        named = vendor.beside(image) if vendor.beside else ""
        if named and (remote.exists if remote.is_remote(named) else paths.is_file)(named):
            return [(vendor, named)]
        folder = image
        for _ in range(0 if vendor is STAC else vendor.depth + 1):
            folder = paths.parent(folder)
            found += metadata_among(paths.listing(folder), [vendor])
    return sorted(found, key=lambda entry: -paths.likeness(entry[1], image))


def _is_zarr(folder: str) -> bool:
    """Tells a Zarr store, whose many folders would each cost a request if it is remote."""
    return paths.name(folder.rstrip("/")).lower().endswith(".zarr")


def metadata_among(entries: Sequence[str], vendors: Sequence[Vendor] = VENDORS) -> Found:
    return [
        (vendor, entry)
        for entry in entries
        for vendor in vendors
        if re.fullmatch(vendor.metadata, paths.name(entry), re.I)
    ]
