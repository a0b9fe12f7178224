"""Telling a plain file's bands from their names, its name, or the chosen preset."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from osgeo import gdal

from ..core.errors import FusionError
from ..core.grid import SAME_GRID_RATIO
from ..core.redaction import display_name
from ..core.sensors import (
    SENSORS,
    TYPICAL_GAIN,
    TYPICAL_PAN_GAIN,
    Clue,
    SensorBand,
    SensorPreset,
    common_band,
    is_common_name,
    is_mere_numbering,
    is_numbered,
    marked_sensor,
    short_name,
)
from .bands import Band, Role

if TYPE_CHECKING:
    from .reader import Raster

_COLOURS = {"red": gdal.GCI_RedBand, "green": gdal.GCI_GreenBand, "blue": gdal.GCI_BlueBand}
_EMITTED_FROM = 3000  # nm; beyond it, the ground's own heat outweighs the sunlight that it reflects

# Vendors' codes end the name of a band or of its file. Plain words must be a band's whole name.
_QUALITY_CODE = re.compile(
    r"(?:^|[_.-])(SCL|CLD|SNW|AOT|WVP|TCI_[RGB]|B?QA\d*(?:_[A-Z]+)?"
    r"|MSK_(?:CLDPRB|SNWPRB|CLASSI|CLOUDS|DETFOO|QUALIT|DEFECT|NODATA|SATURA|TECQUA)\w*"
    r"|ST_(?:ATRAN|CDIST|DRAD|EMIS|EMSD|TRAD|URAD)|SR_ATMOS_OPACITY|FMASK|UDM2?|QAI)(?:_\d+m)?$",
    re.I,
)
_QUALITY_WORD = re.compile(
    r"\w*mask|\w*class(es|ification)?|\w*quality|\w*flags?|cloud(s|prob\w*)?"
)
_ANCILLARY_CODE = re.compile(
    r"(?:^|[_. -])([A-Z]?ND[A-Z]{1,2}I|NDRE|D?NBR2?|EVI2?|[MO]?SAVI2?|[AG]RVI|VARI|BSI|LAI|FAPAR"
    r"|DEM|DSM|DTM|CHM|SRTM|elevation|altitude|height|slope|aspect|hillshade|V[VH]|H[HV]"
    r"|[SV][AZ]A|lat(?:itude)?|lon(?:gitude)?)(?:_\d+m)?$",
    re.I,
)
_ANCILLARY_WORD = re.compile(r"\w*(zenith|azimuth|angle|index|elevation)\w*")
_THERMAL_CODE = re.compile(r"(?:^|[_.-])(ST_B\d+|B6_VCID_[12]|LWIR\d*|TIRS?\d?|LST)$", re.I)
_THERMAL_WORD = re.compile(r"thermal\w*|\w*temperature")
_THERMAL_UNIT = re.compile(r"k|kelvin|(°|deg(rees?)?[ _]?)[ck]|(degrees?[ _])?celsius", re.I)
_PAN_CODE = re.compile(r"(?:^|[_.-])(PAN|PANCHRO|PANCHROMATIC)$", re.I)

# The sensors whose bands go by bare numbers. Landsat 9's differ from Landsat 8's by under 2 nm.
_NUMBERED_SENSORS: tuple[str, ...] = ("sentinel2", "landsat8", "landsat7", "landsat5")
_SENTINEL2_NAME = re.compile(r"B\d\d_[126]0m|.*, central wavelength \d+ nm")
_PADDED_NAME = re.compile(r"B0\d")  # Landsat's own products never have the zero
_LANDSAT_NAME = re.compile(r"S[RT]_B\d+")
# HLS's Landsat bands, and ASTER's, whose third is B3N, are numbered just as Sentinel-2's are.
_LOOKALIKES = [{f"b{n}" for n in range(1, end + 1) if n != gap} for end, gap in ((11, 8), (14, 3))]
# An image with pixels this many times finer than its sensor's has been through more than a warp.
_MOST_OVERSAMPLED = 4
_FEWEST_NAMED = 3  # bands, for a stack to count as one whose bands go by their sensor's names


def identified(rasters: Sequence[Raster], sensor: str = "auto") -> list[Raster]:
    """Returns the rasters with all that can be told for certain of their bands.

    A band gains the role, name, wavelength, width, MTF and resolution that it lacks, and its colour
    tag.

    Args:
        rasters: All that were given together: 'B4' alone could be Landsat's or Sentinel-2's,
            but not beside a 'B8A'.
        sensor: A preset for the rasters whose sensor cannot be told, or "auto". A raster that
            does not fit the preset is left as it is.
    """
    result = [_by_its_own_marks(_with_roles(raster)) for raster in rasters]
    result = _with_something_to_fuse(result)
    unknown = [index for index, raster in enumerate(result) if not _is_known(raster)]
    for index, raster in zip(unknown, _by_band_names([result[index] for index in unknown])):
        result[index] = raster
    for indices in _files_of_one_image(result) if sensor in SENSORS else ():
        files = [result[index] for index in indices]
        # A lone band without a clue could be any, and nothing but a PAN is known by being alone.
        by_count = len(_clues(files)) > 1
        for index, raster in zip(indices, _as_bands_of(SENSORS[sensor], files, by_count=by_count)):
            result[index] = raster
    return _with_named_colours([_with_resolutions(_with_spectral(r), result) for r in result])


def with_role(band: Band, file_stem: str = "") -> Band:
    """Marks a quality, ancillary, thermal or PAN band by its name, unit or wavelength.

    Args:
        band: It is returned as it is if it has a role, or nothing tells one.
        file_stem: The name of a file that holds only this band.
    """
    if band.role:
        return band
    # GDAL describes Sentinel-2's maps as "SCL, Scene Classification".
    name = band.name.partition(",")[0].strip() or file_stem
    word = short_name(band.name)
    if _QUALITY_CODE.search(name) or _QUALITY_WORD.fullmatch(word):
        return replace(band, role=Role.QUALITY, wavelength=None, fwhm=None)
    if not band.wavelength and (_ANCILLARY_CODE.search(name) or _ANCILLARY_WORD.fullmatch(word)):
        return replace(band, role=Role.ANCILLARY)
    if (
        _THERMAL_CODE.search(name)
        or _THERMAL_WORD.fullmatch(word)
        or _THERMAL_UNIT.fullmatch(band.unit.strip())
        or (band.wavelength or 0) > _EMITTED_FROM
    ):
        return replace(band, role=Role.THERMAL)
    if word == "pan" or _PAN_CODE.search(name):
        return replace(band, role=Role.PAN)
    return band


def quality_name(text: str) -> str:
    """Finds the vendor's name for a band of flags at the end of a band's or a file's name.

    >>> quality_name("T33UUB_20240501T102021_SCL_20m"), quality_name("B04")
    ('SCL', '')
    """
    found = _QUALITY_CODE.search(text.partition(",")[0].strip())
    return found[1].upper() if found else ""


def quality_names(text: str) -> set[str]:
    """Finds the vendors' bands of flags among the words of a text, such as a choice of bands."""
    return {*map(quality_name, re.findall(r"\w+", text))} - {""}


def quality_name_of(raster: Raster, band: Band) -> str:
    return quality_name(band.name or _lone_band_stem(raster))


def sensor_band(sensor: SensorPreset | None, name: str) -> Band:
    """Describes the band that `sensor` has under `name`, or without a sensor by the name alone."""
    preset = sensor.named(name) if sensor else None
    if sensor and preset:
        return _completed(Band(name), sensor, preset)
    band = with_role(Band(name, colour=_COLOURS.get(short_name(name), gdal.GCI_Undefined)))
    return replace(band, role=band.role or Role.SPECTRAL)


def with_natural_colour(bands: Sequence[Band]) -> list[Band]:
    """Tags as red, green and blue the bands whose wavelengths suit them best."""
    wavelengths = [band.wavelength or 0 for band in bands]
    tags = {common_band(name, wavelengths): colour for name, colour in _COLOURS.items()}
    return [replace(b, colour=tags.get(i, gdal.GCI_Undefined)) for i, b in enumerate(bands)]


def preset_bands(raster: Raster, sensor: str) -> list[SensorBand | None]:
    """Finds each of the raster's bands in the preset `sensor`. One that is no image gets None."""
    preset, clues = SENSORS[sensor], _clues([raster])
    matched = preset.match(clues, by_count=True)
    if matched is not None:
        return [matched.pop(0) if band.is_image else None for band in raster.bands]
    counts = sorted(map(len, preset.products))
    reason = (
        f"has bands whose names, wavelengths or colour tags do not fit the {preset.title} preset"
        if len(clues) in counts
        else f"has {len(clues)} bands, but the {preset.title} preset is for "
        + " or ".join(map(str, counts))
    )
    raise FusionError(
        f"{raster.label} {reason}; name the bands ({', '.join(preset.bands)}) or set `sensor` to "
        "auto.",
        "sensor",
    )


def band_gains(raster: Raster, sensor: str) -> list[float]:
    """Returns each band's MTF gain: the preset's, or its own. A lone unknown band is a PAN."""
    if sensor in SENSORS:
        return [band.gain if band else TYPICAL_GAIN for band in preset_bands(raster, sensor)]
    typical = TYPICAL_GAIN if len(raster.bands) > 1 else TYPICAL_PAN_GAIN
    return [band.mtf or typical for band in raster.bands]


def _file_stem(raster: Raster) -> str:
    name = display_name(raster.files[0]) if raster.files else ""
    return re.sub(r"\.\w{2,4}$", "", name)


def _lone_band_stem(raster: Raster) -> str:
    return _file_stem(raster) if len(raster.bands) == 1 else ""


def _with_roles(raster: Raster) -> Raster:
    stem = _lone_band_stem(raster)
    return replace(raster, bands=[with_role(band, stem) for band in raster.bands])


def _with_something_to_fuse(rasters: Sequence[Raster]) -> list[Raster]:
    """Treats an index or a DEM as an image if it comes without a stack, as it is then fused."""
    if len(_clues(rasters)) > 1:
        return list(rasters)
    return [
        replace(
            raster,
            bands=[replace(b, role=None) if b.role is Role.ANCILLARY else b for b in raster.bands],
        )
        for raster in rasters
    ]


def _spectral_name(name: str) -> str:
    """Shortens a name such as 'ortho_red_edge' to its ending, if that is a common band name."""
    words = re.split(r"[_. -]", name)
    endings = ("_".join(words[-count:]) for count in (3, 2, 1))
    return next((end for end in endings if len(end) > 2 and is_common_name(end)), name)


def _with_spectral(raster: Raster) -> Raster:
    """Marks bands with names such as 'nir' as spectral, whichever sensor took them."""

    def told(band: Band) -> Band:
        named = is_common_name(_spectral_name(band.name or _lone_band_stem(raster)))
        return replace(band, role=Role.SPECTRAL) if named and not band.role else band

    return replace(raster, bands=[*map(told, raster.bands)])


def _with_resolutions(raster: Raster, given: Sequence[Raster]) -> Raster:
    """Keeps a sensor's resolution only for the bands that were enlarged to join finer ones."""
    beside = [band for other in given if other.shape == raster.shape for band in other.bands]
    stated = {band.resolution for band in beside if band.resolution}
    pixel = raster.pixel_metres if len(stated) > 1 else None
    least = math.inf
    if pixel is not None and min(stated) < _MOST_OVERSAMPLED * pixel.max():
        least = SAME_GRID_RATIO * max(min(stated), pixel.max())
    bands = [
        replace(band, resolution=None) if band.resolution and band.resolution < least else band
        for band in raster.bands
    ]
    return replace(raster, bands=bands)


def _with_named_colours(rasters: Sequence[Raster]) -> list[Raster]:
    """Gives colour tags to bands with names such as R, G and B, if a raster has all three."""

    def tagged(band: Band) -> Band:
        return replace(band, colour=_COLOURS.get(short_name(band.name), gdal.GCI_Undefined))

    return [
        replace(raster, bands=[*map(tagged, raster.bands)])
        if set(_COLOURS) <= {short_name(band.name) for band in raster.bands}
        else raster
        for raster in rasters
    ]


def _is_known(raster: Raster) -> bool:
    return all(band.mtf or band.role not in (None, Role.PAN) for band in raster.bands)


def _clues(rasters: Sequence[Raster]) -> list[Clue]:
    """Collects the name, wavelength and colour of each band that is an image."""
    tags = {colour: name for name, colour in _COLOURS.items()}
    return [
        Clue(
            "PAN"
            if band.role is Role.PAN
            else band.name or _spectral_name(_lone_band_stem(raster)),
            band.wavelength,
            tags.get(band.colour, ""),
        )
        for raster in rasters
        for band in raster.bands
        if band.is_image
    ]


def _by_its_own_marks(raster: Raster) -> Raster:
    if any(band.role is Role.SPECTRAL for band in raster.bands):  # a product's reader knows better
        return raster
    platform = raster.acquisition.get("platform", "")
    marks = [platform, _file_stem(raster), *(band.name for band in raster.bands)]
    sensor = marked_sensor(" ".join(marks))
    known = _without_strangers(raster)
    clues = _clues([known])
    # A tag alone is no certainty: GDAL calls the first three bands of any 8-bit TIFF red, green
    # and blue.
    untagged = [replace(clue, colour="") for clue in clues]
    if not sensor or is_mere_numbering([clue.name for clue in clues]):
        return raster
    return _as_bands_of(sensor, [known])[0] if sensor.match(untagged, by_count=False) else raster


def _is_band_name(name: str) -> bool:
    return is_numbered(name) or is_common_name(name) or any(s.named(name) for s in SENSORS.values())


def _without_strangers(raster: Raster) -> Raster:
    """Marks as ancillary a band whose name no sensor uses, in a stack of sensors' band names."""
    if sum(_is_band_name(band.name) for band in raster.bands) < _FEWEST_NAMED:
        return raster
    bands = [
        replace(band, role=Role.ANCILLARY)
        if band.name and not (band.role or band.wavelength or _is_band_name(band.name))
        else band
        for band in raster.bands
    ]
    return replace(raster, bands=bands)


def _by_band_names(rasters: Sequence[Raster]) -> list[Raster]:
    """Identifies the sensor by the band names of all the files together, or else of each."""
    stacks = [*map(_without_strangers, rasters)]
    named = [one for one in stacks if all(_is_band_name(clue.name) for clue in _clues([one]))]
    names = [short_name(clue.name) for clue in _clues(named)]
    one_image = len(set(names)) == len(names)
    shared = _sensor_named(_clues(named)) if one_image else None
    result = []
    for raster, stack in zip(rasters, stacks):
        sensor = shared if any(stack is other for other in named) else None
        if not sensor and (len(raster.bands) > 1 or not one_image):
            sensor = _sensor_named(_clues([stack]))
        result.append(_as_bands_of(sensor, [stack])[0] if sensor else raster)
    return result


def _sensor_named(clues: Sequence[Clue]) -> SensorPreset | None:
    """Finds the sensor that has these band names and wavelengths, if there is only one."""
    names = [clue.name for clue in clues]
    if not names or is_mere_numbering(names) or not all(map(_is_band_name, names)):
        return None
    short = {*map(short_name, names)}
    keys = _NUMBERED_SENSORS
    if any(map(_SENTINEL2_NAME.fullmatch, names)):
        keys = keys[:1]
    elif any(map(_LANDSAT_NAME.fullmatch, names)):
        keys = keys[1:]
    elif not all(map(is_numbered, names)):
        # Many cameras have bands up to the near infrared, but few go on to the shortwave.
        keys = keys if any(name.startswith("swir") for name in short) else ()
    elif any(short <= other for other in _LOOKALIKES) and not all(c.wavelength for c in clues):
        keys = ()
    elif any(map(_PADDED_NAME.fullmatch, names)):
        keys = keys[:1]
    fitting = [
        sensor
        for sensor in (SENSORS[key] for key in keys)
        if all(_has(sensor, clue) for clue in clues)
        and len({*map(sensor.named, names)}) == len(names)
    ]
    return fitting[0] if len(fitting) == 1 else None


def _has(sensor: SensorPreset, clue: Clue) -> bool:
    band = sensor.named(clue.name)
    if band is None or (clue.wavelength and not band.covers(clue.wavelength)):
        return False
    # Landsat Level 2 says which bands are thermal: ST_B6 is ETM+'s, SR_B6 is OLI's.
    thermal = clue.name.startswith("ST_")
    return not _LANDSAT_NAME.fullmatch(clue.name) or thermal == (band.name in sensor.thermal)


def _files_of_one_image(rasters: Sequence[Raster]) -> list[list[int]]:
    """Groups the rasters that are still unknown: each stack alone, and band files by size."""
    groups: dict[object, list[int]] = {}
    for index, raster in enumerate(rasters):
        if not _is_known(raster):
            key = raster.shape if len(raster.bands) == 1 else index
            groups.setdefault(key, []).append(index)
    return list(groups.values())


def _as_bands_of(
    sensor: SensorPreset, rasters: Sequence[Raster], *, by_count: bool = False
) -> list[Raster]:
    matched = sensor.match(_clues(rasters), by_count=by_count)
    roles = [b.role for raster in rasters for b in raster.bands if b.is_image]
    if matched is None or any(
        role is Role.THERMAL and band.name not in sensor.thermal
        for role, band in zip(roles, matched)
    ):
        return list(rasters)
    return [
        replace(
            raster,
            bands=[
                _completed(band, sensor, matched.pop(0)) if band.is_image else band
                for band in raster.bands
            ],
        )
        for raster in rasters
    ]


def _completed(band: Band, sensor: SensorPreset, preset: SensorBand) -> Band:
    thermal = preset.name in sensor.thermal
    colours = [colour for name, colour in _COLOURS.items() if sensor.named(name) == preset]
    return replace(
        band,
        name=band.name or preset.name,
        wavelength=band.wavelength or preset.centre,
        fwhm=band.fwhm or preset.width,
        colour=colours[0] if colours else gdal.GCI_Undefined,
        role=Role.THERMAL if thermal else Role.PAN if preset.name == "PAN" else Role.SPECTRAL,
        # Thermal bands come enlarged, so the sensor's gain is not that of their pixels.
        mtf=None if thermal else preset.gain,
        resolution=0 if band.resolution == 0 else sensor.resolutions.get(preset.name),
    )
