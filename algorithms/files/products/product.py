"""What a vendor's reader says of a product. It reads metadata only; pixels are opened later."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from osgeo import osr

from ..bands import Band, Role
from ..georeference import Georeference
from ..urls import without_sidecars
from .metadata import damaged, reading

if TYPE_CHECKING:
    import numpy as np

    from ...core.image import Source

RADIANCE = "W/(m2 sr um)"


@dataclass(frozen=True)
class StoredTile:
    """Names an image file, and the row and column of its first pixel in the whole image."""

    path: str
    row: int = 0
    col: int = 0


@dataclass(frozen=True)
class StoredBand:
    """Says where a band is stored: as band `number`, counted from 1, of each of its `tiles`.

    `guides` is false for a band that is too coarse, or sees too little of the ground, to sharpen
    another image.
    """

    band: Band
    tiles: Sequence[StoredTile]
    number: int = 1
    guides: bool = True


@dataclass(frozen=True)
class OpenedGroup:
    """Gives the physical values of a format that GDAL does not present as an image."""

    source: Source
    dtype: np.dtype
    georeference: Georeference


@dataclass(frozen=True)
class StoredGroup:
    """Describes a product's bands of one role on one grid.

    Attributes:
        title: Tells it from the product's other groups, as in "PAN" or "20 m".
        bands: In the order that users expect.
        nodata: The stored value of gaps, if there is one.
        place: Corrects the georeference that GDAL finds in the first tile.
        pixels: Opens the bands in place of GDAL's drivers, given the stored values of gaps.
        scales_floats: Whether the bands' scale is stated for this very file, whatever its type.
    """

    title: str
    bands: Sequence[StoredBand]
    nodata: float | None = 0
    place: Callable[[Georeference], Georeference] = lambda found: found
    pixels: Callable[[Sequence[StoredBand], Sequence[float]], OpenedGroup] | None = None
    scales_floats: bool = False

    @property
    def role(self) -> Role | None:
        return self.bands[0].band.role


@dataclass(frozen=True)
class Product:
    """Describes one acquisition, as it was delivered.

    Attributes:
        name: The vendor's name for it.
        metadata: The files that describe it.
        acquisition: From `acquisition.acquisition`.
        groups: The finest first.
        copies: Groups that are recognised when a file of theirs is given, but not opened with
            the product, such as bands that the vendor has resampled.
        without_pan: Why it has no PAN, if it has none, and the remedy.
        unrecorded: The names of the sensor's bands that the metadata reports as missing.
        quality: Its flags and classes, which are opened to find clouds, or on request.
    """

    name: str
    metadata: Sequence[str]
    acquisition: Mapping[str, str]
    groups: Sequence[StoredGroup]
    copies: Sequence[StoredGroup] = ()
    without_pan: str = "has no panchromatic image; choose a bundle that has one"
    unrecorded: Sequence[str] = ()
    quality: Sequence[StoredGroup] = ()

    @property
    def files(self) -> list[str]:
        groups = (*self.groups, *self.copies, *self.quality)
        bands = (band for group in groups for band in group.bands)
        return [*self.metadata, *dict.fromkeys(tile.path for b in bands for tile in b.tiles)]


def grouped(titles: Mapping[Role, str], bands: Sequence[StoredBand]) -> list[StoredGroup]:
    """Makes a group for each of the roles in `titles` that any of the bands has."""
    members = {role: [band for band in bands if band.band.role is role] for role in titles}
    return [StoredGroup(titles[role], members[role]) for role in titles if members[role]]


def quality_group(path: str, names: Sequence[str], nodata: float | None = None) -> StoredGroup:
    """Describes a file of flags or classes, by the names of its bands."""
    tiles = (StoredTile(without_sidecars(path)),)
    bands = [
        StoredBand(Band(name, role=Role.QUALITY), tiles, number)
        for number, name in enumerate(names, 1)
    ]
    return StoredGroup(names[0], bands, nodata)


def epsg_crs(code: str, metadata: str) -> str:
    """Returns the WKT for an EPSG code that was read in the file `metadata`."""
    if not (code.isascii() and code.isdigit() and len(code) < 7):
        raise damaged(metadata, "its CRS is no EPSG code")
    reference = osr.SpatialReference()
    with reading(metadata):
        reference.ImportFromEPSG(int(code))
    return str(reference.ExportToWkt())
