"""Band metadata: names, units, wavelengths and flags, as GDAL, ENVI and EnMAP-Box keep them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

from osgeo import gdal

from ..core.progress import band_list
from .dialects import spectral_items
from .envi import as_text, normalised, split_list
from .variables import variable_name

_NANOMETRES = {
    "nano": 1.0,
    "nm": 1.0,
    "micr": 1e3,
    "um": 1e3,
    "µm": 1e3,
    "μm": 1e3,
    "mill": 1e6,
    "mm": 1e6,
}
_MICROMETRES_BELOW = 100  # for a wavelength without a unit: imagers see 0.2 to 20 micrometres
_LISTS = (
    "band_names",
    "data_gain_values",
    "data_offset_values",
    "data_reflectance_gain_values",
    "data_reflectance_offset_values",
)


class Role(Enum):
    """Says what a band's values are, which decides what a fusion may do with them."""

    SPECTRAL = "spectral"
    PAN = "panchromatic"
    THERMAL = "thermal"
    QUALITY = "quality"  # a product's flags, masks and classes, which `sharpen` leaves out
    ANCILLARY = "ancillary"  # an index, an angle or a height, which is carried along as it is


@dataclass(frozen=True)
class Band:
    """Describes one band. A value is `scale * stored + offset`, and wavelengths are in nm.

    A `bad` band is flagged as unusable; an `empty` one has no data in a wide sample of the scene.
    `role`, `mtf` (at Nyquist) and `resolution` are None where nothing tells them. `resolution` is
    the size of the band's true pixels in metres, or 0 if they are known to be the stored ones.
    """

    name: str = ""
    scale: float = 1.0
    offset: float = 0.0
    unit: str = ""
    colour: int = gdal.GCI_Undefined
    wavelength: float | None = None
    fwhm: float | None = None
    bad: bool = False
    empty: bool = False
    role: Role | None = None
    mtf: float | None = None
    resolution: float | None = None

    @property
    def is_image(self) -> bool:
        """Tells whether the band may guide a fusion, or be sharpened by one."""
        return self.role not in (Role.QUALITY, Role.ANCILLARY)

    @property
    def usable(self) -> bool:
        return not (self.bad or self.empty)


def first_number(text: str | None) -> float | None:
    try:
        value = float((text or "").split()[0])
    except (ValueError, IndexError):
        return None
    return value if math.isfinite(value) else None


RGB_BANDS = [
    Band(name, colour=getattr(gdal, f"GCI_{name}Band")) for name in ("Red", "Green", "Blue")
]


def band_names_of(bands: Sequence[Band]) -> dict[int, str]:
    return {index: band.name for index, band in enumerate(bands)}


def band_names(bands: Sequence[Band], indices: Iterable[int]) -> str:
    """Names bands at the start of a sentence: "Bands B11, B12", or by number if that is clearer."""
    names = {index: band.name for index, band in zip(indices, bands)}
    listed = band_list(names, names)
    return f"Band{'s' * (len(bands) > 1)} {listed}"


def read_bands(
    dataset: gdal.Dataset, numbers: Sequence[int], header: Mapping[str, str]
) -> list[Band]:
    """Describes the bands with these `numbers`, by their own items or else an ENVI `header`'s."""
    shared = {**normalised(dataset.GetMetadata()), **header}
    lists = {
        key: values
        for key in _LISTS
        if len(values := split_list(shared.get(key, ""))) == dataset.RasterCount
    }
    variable = variable_name(dataset.GetDescription()) if dataset.RasterCount == 1 else ""
    bands = []
    for number in numbers:
        band = dataset.GetRasterBand(number)
        listed = {key: values[number - 1] for key, values in lists.items()}
        items = spectral_items(band, shared, dataset.RasterCount)
        wavelength, fwhm = _wavelength_and_fwhm(band, items)
        scale, offset = _scale_and_offset(band, listed, header)
        colour = band.GetColorInterpretation()
        bands.append(
            Band(
                # GDAL's ENVI driver appends the wavelength to a band's name.
                name=listed.get("band_names") or as_text(band.GetDescription()) or variable,
                scale=scale,
                offset=offset,
                unit=as_text(band.GetUnitType() or ""),
                colour=gdal.GCI_Undefined
                if colour <= gdal.GCI_GrayIndex or colour == gdal.GCI_AlphaBand
                else colour,
                wavelength=wavelength,
                fwhm=fwhm,
                bad=first_number(items.get("bbl")) == 0,
                # Our own results keep a sensor's band names, but not its resolutions.
                resolution=0 if "bandfusion_version" in shared else None,
            )
        )
    return bands


def _wavelength_and_fwhm(
    band: gdal.Band, items: Mapping[str, str]
) -> tuple[float | None, float | None]:
    units = items.get("wavelength_units", "").lower()
    wavelength, fwhm = (first_number(items.get(key)) for key in ("wavelength", "fwhm"))
    if wavelength is None:
        imagery = normalised(band.GetMetadata("IMAGERY"))
        wavelength, fwhm = (
            first_number(imagery.get(key)) for key in ("central_wavelength_um", "fwhm_um")
        )
        units = "um"
    if not wavelength or units.startswith(("index", "wavenumber", "ghz", "mhz")):
        return None, None
    factor = _NANOMETRES.get(units[:4], 1e3 if wavelength < _MICROMETRES_BELOW else 1.0)
    return wavelength * factor, fwhm * factor if fwhm else None


def _scale_and_offset(
    band: gdal.Band, listed: Mapping[str, str], header: Mapping[str, str]
) -> tuple[float, float]:
    """Returns the first scale and offset that is stated. Each is complete, so none are combined."""
    stated = [(band.GetScale(), band.GetOffset())]
    for prefix in ("data", "data_reflectance"):
        gain, offset = (listed.get(f"{prefix}_{key}_values") for key in ("gain", "offset"))
        stated.append((first_number(gain), first_number(offset)))
    stated.append((1 / (first_number(header.get("reflectance_scale_factor")) or 1), 0))
    pairs = ((scale or 1.0, offset or 0.0) for scale, offset in stated)
    return next((pair for pair in pairs if pair != (1, 0)), (1.0, 0.0))


def write_bands(dataset: gdal.Dataset, bands: Sequence[Band]) -> None:
    flagged = not all(band.usable for band in bands)
    for number, band in enumerate(bands, 1):
        target = dataset.GetRasterBand(number)
        target.SetDescription(band.name)
        if (band.scale, band.offset) != (1, 0):
            target.SetScale(band.scale)
            target.SetOffset(band.offset)
        if band.unit:
            target.SetUnitType(band.unit)
        if band.colour != gdal.GCI_Undefined:
            target.SetColorInterpretation(band.colour)
        if flagged:
            target.SetMetadataItem("bbl", str(int(band.usable)))
        if band.wavelength:
            target.SetMetadataItem("wavelength", f"{band.wavelength:.9g}")
            target.SetMetadataItem("wavelength_units", "Nanometers")
            target.SetMetadataItem(
                "CENTRAL_WAVELENGTH_UM", f"{band.wavelength / 1e3:.9g}", "IMAGERY"
            )
        if band.fwhm:
            target.SetMetadataItem("fwhm", f"{band.fwhm:.9g}")
            target.SetMetadataItem("FWHM_UM", f"{band.fwhm / 1e3:.9g}", "IMAGERY")
    lists = {"wavelength": [b.wavelength for b in bands], "fwhm": [b.fwhm for b in bands]}
    envi = {key: [f"{v:.9g}" for v in values] for key, values in lists.items() if all(values)}
    if flagged:
        envi["bbl"] = [str(int(band.usable)) for band in bands]
    for key, values in envi.items():
        dataset.SetMetadataItem(key, "{" + ", ".join(values) + "}", "ENVI")
    if "wavelength" in envi:
        dataset.SetMetadataItem("wavelength_units", "Nanometers", "ENVI")
