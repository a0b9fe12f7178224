"""The parameters of `degrade`."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..core.errors import FusionError
from ..core.parameters import Choice, Number, RasterLayer, RasterOutput, Settings, declared, tr
from ..core.settings import BLURS, DELIVERIES, MAX_RATIO, SEED, LayerLike, PathLike, SpectralTables
from .base import NODATA, SENSOR, Declaration, further_bands, layer


@dataclass(frozen=True)
class DegradeSettings(Settings):
    """The sensor that `degrade` simulates."""

    ratio: float | None = declared(
        None,
        Number(
            tr("Ratio"),
            tr("How many times larger the pixels become; 1 keeps them. A GRID sets it instead."),
            limits=(1, MAX_RATIO),
        ),
    )
    blur: str = declared(
        "mtf",
        Choice(
            tr("Blur"),
            tr("The sensor's MTF, or a Gaussian as wide at half maximum as the new pixel."),
            required=True,
            titles={name: name for name in BLURS},
        ),
    )
    sensor: str = declared(
        "auto",
        replace(
            SENSOR,
            help=tr("Gives each band's MTF; auto uses 0.3, or 0.15 for a single band."),
            advanced=False,
            required=True,
        ),
    )
    delivery: str = declared(
        "clean",
        Choice(
            tr("Delivery"),
            tr(
                "A clean blur, or the image as a vendor delivers it: recorded on another grid with "
                "noise and jitter, then resampled. The seed draws the flaws."
            ),
            titles={name: name for name in DELIVERIES},
        ),
    )
    snr: float | None = declared(
        None,
        Number(
            tr("Signal-to-noise ratio (dB)"),
            tr("Adds white noise of this level. Leave it empty for none."),
            limits=(-20, 200),
        ),
    )
    gain: float | None = declared(
        None,
        Number(
            tr("MTF at Nyquist"),
            tr("Overrides the sensor's MTF for all bands."),
            advanced=True,
            limits=(0.01, 0.99),
        ),
    )
    sigma: float | None = declared(
        None,
        Number(
            tr("Gaussian sigma"),
            tr("In input pixels. It overrides the other blur settings."),
            advanced=True,
            limits=(0, 100),
        ),
    )
    grid: LayerLike | None = declared(
        None,
        RasterLayer(
            tr("Grid to match"),
            tr(
                "Put the result on this coarser layer's grid, registered to it: for a PAN, its "
                "own MS."
            ),
            advanced=True,
        ),
    )
    response_sensor: str = declared(
        "auto",
        replace(
            SENSOR,
            label=tr("Bands to simulate"),
            help=tr("Mix the bands into this sensor's; auto keeps them."),
            name="RESPONSE_SENSOR",
            required=True,
        ),
    )
    response_file: PathLike | None = declared(
        None,
        replace(
            SpectralTables.parameter("response_file"),
            help=tr(
                "Mix the bands through this response instead. A CSV table: a column of wavelengths "
                "and one curve for each band, or a matrix of bands by hyperspectral bands."
            ),
        ),
    )
    wavelength_file: PathLike | None = declared(None, SpectralTables.parameter("wavelength_file"))
    seed: int = declared(0, SEED)
    nodata: float | None = declared(None, NODATA)

    def __post_init__(self) -> None:
        if self.ratio is None and not self.grid:
            raise FusionError(
                "No size was given for the new pixels; give `ratio` or `grid`.", "ratio"
            )
        super().__post_init__()


DEGRADE = Declaration(
    "degrade",
    tr("Degrade (Wald's protocol)"),
    tr(
        "Simulates a coarser sensor: blurs and decimates, mixes bands through a spectral "
        "response, and adds noise. Fuse the degraded layers, and the original is their reference."
    ),
    [
        layer("layer", tr("Input layer"), tr("The image to degrade."), "INPUT"),
        *(one for one in DegradeSettings.parameters() if not one.advanced),
        further_bands("INPUT"),
        *(one for one in DegradeSettings.parameters() if one.advanced),
        RasterOutput(
            tr("Degraded"),
            tr("A float32 GeoTIFF in the input's units."),
            keyword="output",
            required=True,
        ),
    ],
    group="quality",
)
