"""What a caller can set for any method. QGIS reads this at start-up, so it imports little."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Union

from .grid import Window
from .parameters import (
    Choice,
    Extent,
    File,
    Number,
    PolygonLayer,
    RasterLayer,
    RasterOutput,
    Settings,
    Switch,
    Text,
    declared,
    tr,
)
from .sensors import SENSORS

_DATA_TYPES = ("uint8", "uint16", "int16", "uint32", "int32", "float32", "float64")
PICTURE = "rgb8"  # the data type that gives a stretched picture
LIVE_SUFFIX = ".bandfusion"
TABLES = tr("Tables (*.csv *.txt *.tsv);;All files (*)")
BLURS = ("mtf", "gaussian")
DELIVERIES = ("clean", "cubic", "nearest", "sharpened", "random")
RECIPE_NAMES = ("standard", "paper")
ROLES = {
    "spectral": tr("Spectral"),
    "panchromatic": tr("PAN"),
    "thermal": tr("Thermal"),
    "ancillary": tr("Ancillary"),
    "quality": tr("Quality"),
}

MAX_RATIO = 64
MAX_SEED = 2**31 - 1

PathLike = Union[str, "os.PathLike[str]"]


def is_live(path: object) -> bool:
    """Tells the name of a live layer's file."""
    return str(path.source if isinstance(path, Layer) else path).lower().endswith(LIVE_SUFFIX)


@dataclass(frozen=True)
class Area:
    """A rectangle on the map: (xmin, ymin, xmax, ymax) in `crs`, or else in the fine image's CRS.

    Example:
        >>> options = FusionOptions(extent=Area((13.0, 55.6, 13.1, 55.7), "EPSG:4326"))
    """

    bounds: tuple[float, float, float, float]
    crs: str = ""


NO_PIXELS = Area((0, 0, 0, 0))  # a layer within this is opened, and shows only gaps
Extents = Union[tuple[float, float, float, float], Area, Window]


@dataclass(frozen=True)
class Layer:
    """A GDAL source with what a QGIS project adds to it.

    `nodata` holds extra (band from 0, lowest, highest) ranges.
    `crs` is WKT that overrides the file's. `open_options` are GDAL's, as "KEY=VALUE".
    With `within`, the layer is cut to that area, and nothing outside it is read. `time_index`
    picks a date of a NetCDF or Zarr cube. With a `reduction`, pixels are so many times as large,
    and come from the overviews. `login` is the id under which QGIS keeps the source's secret.

    Example:
        >>> from bandfusion.algorithms.pipeline.opening import open_layers
        >>> from bandfusion.algorithms.core.progress import Progress
        >>> layer = Layer("pan.tif", name="My PAN", nodata=((0, 0, 500),))
        >>> pan = open_layers(layer, "pan", Progress())
        >>> pan.name, bool(pan.source.read(Window.whole(pan.shape)).pixels().min() > 500)
        ('My PAN', True)
    """

    source: str
    name: str = ""
    nodata: tuple[tuple[int, float, float], ...] = ()
    use_file_nodata: bool = True
    crs: str = ""
    open_options: tuple[str, ...] = ()
    within: Area | None = None
    time_index: int | None = None
    reduction: int = 1
    login: str = ""


LayerLike = Union[PathLike, Layer]


@dataclass(frozen=True)
class Polygons:
    """Geometries as WKB, and their CRS as WKT: a mask that is not a file."""

    shapes: tuple[bytes, ...]
    crs: str = ""


SEED = Number(
    tr("Random seed"),
    tr("The same seed gives the same result."),
    advanced=True,
    limits=(0, MAX_SEED),
)


@dataclass(frozen=True)
class FusionOptions(Settings):
    """The options that all fusion tools share.

    `extent` is (xmin, ymin, xmax, ymax) in the fine image's CRS, an `Area` in any, or a window of
    the fine pixels.

    Example:
        >>> options = FusionOptions(data_type="uint16", bands="1-3", mtf=0.3)
        >>> options.mtf, options.coregister
        (0.3, True)
    """

    sensor: str = declared(
        "auto",
        Choice(
            tr("Sensor"),
            tr(
                "Gives the nominal blur in pansharpening, and the sharp layer's spectral response "
                "in hyperspectral fusion. With auto, both come from the layers."
            ),
            advanced=True,
            titles={"auto": tr("Automatic"), **{key: one.title for key, one in SENSORS.items()}},
        ),
    )
    extent: Extents | None = declared(
        None,
        Extent(
            tr("Extent"),
            tr(
                "Fuse only this area. It comes out as it would within the whole scene. Of a remote "
                "scene, only the ground around it is read."
            ),
            advanced=True,
        ),
    )
    nodata: float | None = declared(
        None,
        Number(
            tr("Extra nodata value"),
            tr(
                "A stored value that marks missing pixels in all inputs, besides their own tags. "
                "Setting it also turns off the search for untagged zero fill."
            ),
            advanced=True,
        ),
    )
    coregister: bool = declared(
        True,
        Switch(
            tr("Line the layers up"),
            tr(
                "Measure how far the layers lie apart, across the scene and band by band, and "
                "correct it. Layers that do not match at all are refused."
            ),
            advanced=True,
        ),
    )
    data_type: str = declared(
        "same",
        Choice(
            tr("Output data type"),
            tr(
                "Values are rounded to it; same is the coarse layer's type. rgb8 is a stretched "
                "picture in natural colour, for maps and the web."
            ),
            advanced=True,
            titles={
                "same": tr("As the input"),
                **{name: name for name in _DATA_TYPES},
                PICTURE: tr("8-bit picture in natural colour"),
            },
        ),
    )
    overviews: bool = declared(
        True,
        Switch(
            tr("Build overviews"),
            tr("For outputs of 2048 pixels a side or more, so that they draw quickly."),
            advanced=True,
        ),
    )
    cloud_optimized: bool = declared(
        False,
        Switch(
            tr("Cloud Optimized GeoTIFF"),
            tr("Lay the file out for reading over a network. It takes an extra pass."),
            name="COG",
            advanced=True,
        ),
    )
    bands: str | Sequence[int | str] | None = declared(
        None,
        Text(
            tr("Bands to write"),
            tr("Numbers, names or wavelengths, with commas between, in the order wanted."),
            advanced=True,
            example=tr("All, or such as 2-4, B8A, 2000-2400 nm"),
        ),
    )
    mask: PathLike | Polygons | None = declared(
        None,
        PolygonLayer(
            tr("Cut to polygons"),
            tr("The result covers only these polygons, and has nodata around them."),
            advanced=True,
        ),
    )
    align_to: str = declared(
        "fine",
        Choice(
            tr("Keep the positions of"),
            tr("Where the layers lie apart, the result lines up with this one."),
            advanced=True,
            titles={"fine": tr("The sharp layer"), "coarse": tr("The coarse layer")},
        ),
    )
    dem: LayerLike | None = declared(
        None,
        RasterLayer(
            tr("Elevation model"),
            tr(
                "Heights in metres, for raw layers that have RPCs and no geotransform. Without "
                "it, the ground is taken to be flat."
            ),
            advanced=True,
        ),
    )
    diagnostics: PathLike | None = declared(
        None,
        RasterOutput(
            tr("Map of the alignment"),
            tr("A GeoTIFF on the coarse layer's grid of where the layers lay apart or differ."),
            advanced=True,
        ),
    )
    uncertainty: PathLike | None = declared(
        None,
        RasterOutput(
            tr("Map of the uncertainty"),
            tr("A GeoTIFF with the standard error of each band and pixel, in that band's units."),
            advanced=True,
        ),
    )
    roles: str | Mapping[int | str, str] | None = declared(
        None,
        Text(
            tr("Bands' roles"),
            tr(
                "Overrules what was found of some bands. After their numbers or names and =, give "
                "a role (spectral, panchromatic, thermal, ancillary or quality), their true pixel "
                "size in m or px, or both."
            ),
            advanced=True,
            example=tr("Such as 11=ancillary, 5-7=20 m"),
        ),
    )
    mtf: float = declared(
        0.0,
        Number(
            tr("Coarse sensor's MTF"),
            tr(
                "Its gain at the Nyquist frequency, if you know it; 0.3 is usual. With 0 the "
                "blur is measured, which needs more than a few hundred coarse pixels."
            ),
            advanced=True,
            limits=(0, 0.9),
            lowest_means=tr("Measured"),
        ),
    )
    clouds: str = declared(
        "keep",
        Choice(
            tr("Flagged clouds"),
            tr(
                "Cloud and shadow that the product flags never enter a fit. With mask, they also "
                "become nodata."
            ),
            advanced=True,
            titles={"keep": tr("Keep"), "mask": tr("Make nodata")},
        ),
    )
    workers: int = declared(
        0,
        Number(
            tr("Processor cores"),
            tr("How many to use. With 0, all of the machine's."),
            advanced=True,
            limits=(0, 256),
            lowest_means=tr("All"),
        ),
    )
    memory: int = declared(
        0,
        Number(
            tr("Memory (MB)"),
            tr(
                "About how much the run may take. With 0, at most a quarter of what is free. One "
                "tile is always allowed."
            ),
            advanced=True,
            limits=(0, 2**22),
            lowest_means=tr("Automatic"),
        ),
    )


@dataclass(frozen=True)
class SpectralTables(Settings):
    """The user's own tables, which override what the layers and presets say."""

    response_file: PathLike | None = declared(
        None,
        File(
            tr("Spectral response table"),
            tr(
                "The response of the sharp layer's bands, as a CSV table: a column of wavelengths "
                "and one curve for each band, or a matrix of bands by hyperspectral bands. It "
                "overrides the sensor's."
            ),
            advanced=True,
            filter=TABLES,
        ),
    )
    wavelength_file: PathLike | None = declared(
        None,
        File(
            tr("Wavelength table"),
            tr(
                "One row for each hyperspectral band: its wavelength in nm or micrometres and, if "
                "you like, its FWHM and a 0 for a bad band. Needed only if the layer has no "
                "wavelengths of its own."
            ),
            advanced=True,
            filter=TABLES,
        ),
    )


DEFAULT_OPTIONS = FusionOptions()
# The options that suit a run to its machine. They change no pixel, and no file records them.
LIMITS = ("workers", "memory")
# The options that say what is written and how, and so can change neither a measurement nor a fit.
WRITING = (
    *("extent", "mask", "bands", "data_type", "overviews", "cloud_optimized"),
    *("diagnostics", "uncertainty", "clouds"),
    *LIMITS,
)
NO_TABLES = SpectralTables()
