"""The parameters of `sharpen`, `series`, `dccnp`, `pansharpen` and `cnbtd`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from ..core.errors import FusionError
from ..core.parameters import (
    Choice,
    Folder,
    FolderOutput,
    Parameter,
    RasterLayers,
    RasterOutput,
    Settings,
    Text,
    tr,
)
from ..core.settings import FusionOptions, SpectralTables
from ..methods.cnbtd.settings import CnbtdSettings, Unmixing
from ..methods.registry import METHODS, offered_by
from .base import Arguments, Declaration, further_bands, layer, report, table

_SHARED = [
    *FusionOptions.parameters(),
    RasterOutput(
        tr("Fused"),
        tr(
            "A GeoTIFF or ENVI file on the fine layer's grid, in the coarse layer's units. "
            "A name that ends in .bandfusion gives a live layer."
        ),
        keyword="output",
        required=True,
    ),
]


def fusion_tools() -> list[Declaration]:
    """Declares the five tools, with the methods that are registered now."""
    dccnp = _pansharpening(
        "dccnp",
        tr("Pansharpen (DCCNP network)"),
        tr(
            "Sharpens a multispectral image of any sensor with a panchromatic one. A small neural "
            "network corrects a linear result, and is checked against it on your scene in "
            "every run."
        ),
        Choice(
            tr("Model"),
            tr(
                "dccnp is our adaptation of DCCNP to any sensor, and fast is nearly as good and "
                "twice as quick. The others are as published, for blue, green, red and near "
                "infrared: ikonos_quickbird is the paper's DCCNP, and pnn and msdcnn need PyTorch."
            ),
            keyword="model",
        ),
    )
    pansharpen = _pansharpening(
        "pansharpen",
        tr("Pansharpen (classical methods)"),
        tr(
            "Sharpens a multispectral image with a panchromatic one by detail injection, for any "
            "band count and ratio."
        ),
        Choice(
            tr("Method"),
            tr(
                "linear is our own, and usually the most accurate. The others run as published: "
                "MTF-GLP-HPM, adaptive Gram-Schmidt, Brovey with fitted weights, AIHS and ATWT."
            ),
            keyword="method",
        ),
    )
    sharpen = _sharpen()
    return [sharpen, _series(sharpen), dccnp, pansharpen, _cnbtd()]


def _sharpen() -> Declaration:
    method = Choice(
        tr("Method"),
        tr("With auto, the log says which method each group of bands gets, and why."),
        keyword="method",
    )
    own = _merged(*(one.settings for one in METHODS.values()), SpectralTables)
    return Declaration(
        "sharpen",
        tr("Sharpen"),
        tr(
            "Gives every band the resolution of the sharpest. It takes a vendor's product, or "
            "layers at any mix of resolutions, groups the bands by their true resolution, and "
            "picks the best method for each group."
        ),
        [
            RasterLayers(
                tr("Layers or product"),
                tr(
                    "The bands to sharpen, at any mix of resolutions, also enlarged into one "
                    "stack. A product is its folder, archive or metadata file."
                ),
                keyword="input",
                required=True,
            ),
            RasterLayers(
                tr("Sharper guide"),
                tr("The sharp layers, or a product. Leave it empty to use the finest input bands."),
                keyword="guide",
            ),
            _offering(method, ["auto", *METHODS]),
            *(replace(one, advanced=True) for one in own),
            *_SHARED,
        ],
        regroup=_with_options,
    )


def _series(sharpen: Declaration) -> Declaration:
    def gathered(arguments: Arguments) -> Arguments:
        further = filter(None, (arguments.pop("search"), arguments.pop("folder")))
        arguments["input"] = [*(arguments["input"] or ()), *further]
        if not arguments["input"]:
            raise FusionError(
                "There is no `input`; give scenes, a `folder` or a `search`.", "input"
            )
        return _with_options(arguments)

    # Processing's list of layers has no field to type an address into, and expands a folder.
    sources = [
        RasterLayers(
            tr("Scenes"),
            tr(
                "Products, dated images, folders of either, STAC items or searches, or NetCDF or "
                "Zarr cubes with a time axis."
            ),
            keyword="input",
        ),
        Folder(tr("Or a folder"), tr("It is searched with its subfolders."), keyword="folder"),
        Text(
            tr("Or a STAC search"),
            tr("Its address. Without an extent or a mask, the series covers its bbox."),
            keyword="search",
        ),
    ]
    shown = ("extent", "mask", "bands", "clouds")
    options = [
        replace(one, advanced=one.keyword not in shown)
        for one in sharpen.parameters
        if one.keyword not in ("input", "output")
    ]
    return Declaration(
        "series",
        tr("Sharpen a time series"),
        tr(
            "Sharpens every date of a place, aligns it to the clearest, and writes one file for "
            "each date on one grid. Of a catalogue's scenes, only the area is read. A bad date "
            "does not stop the rest, and a second run makes only what is missing."
        ),
        [
            *sources,
            *sorted(options, key=lambda one: one.advanced),
            FolderOutput(
                tr("Output folder"),
                tr("It gets a file such as 2024-05-01.tif for each date."),
                keyword="output",
                required=True,
                suggested=True,
            ),
            table(
                "table", tr("Table"), tr("Each date's status, cloud, shift, misfit and warnings.")
            ),
            report(tr("The dates as thumbnails.")),
        ],
        results=lambda found: {
            "OUTPUT": found.output,
            "MADE": len(found.dates) - len(found.failed),
            "FAILED": len(found.failed),
        },
        numbers=("MADE", "FAILED"),
        regroup=gathered,
    )


def _pansharpening(name: str, title: str, summary: str, choice: Choice) -> Declaration:
    methods = offered_by(name)
    own = _merged(*(one.settings for one in methods.values()))

    parameters = [
        layer("pan", tr("Panchromatic layer"), tr("The sharp image, with one band.")),
        layer(
            "ms",
            tr("Multispectral layer"),
            tr("The image to sharpen, with any number of bands in any order."),
        ),
        further_bands("MS", advanced=False),
        _offering(choice, list(methods)),
        *own,
        *_SHARED,
    ]
    return Declaration(name, title, summary, parameters, regroup=_with_options)


def _cnbtd() -> Declaration:
    return Declaration(
        "cnbtd",
        tr("Fuse hyperspectral (2D-CNBTD)"),
        tr(
            "Gives a hyperspectral image the resolution of a sharper multispectral or "
            "panchromatic one. It needs only the two layers: blur, noise and spectral response "
            "are worked out from them."
        ),
        [
            layer("hsi", tr("Hyperspectral layer"), tr("The image with many bands.")),
            layer(
                "msi",
                tr("Sharp layer"),
                tr("The multispectral, colour or panchromatic image of the same ground."),
            ),
            further_bands("MSI", advanced=False),
            further_bands("HSI"),
            *_merged(CnbtdSettings, Unmixing, SpectralTables),
            *_SHARED,
            table("endmembers", tr("Endmembers"), tr("The R spectra, one row for each band.")),
            RasterOutput(
                tr("Abundances"),
                tr("One band for each spectrum: how much of it a pixel holds."),
                keyword="abundances",
            ),
            report(
                tr("A verdict on the pair, each band's misfit, the spectra and their maps."),
                suggested=False,
            ),
        ],
        results=lambda result: {"OUTPUT": result.output},
        regroup=lambda arguments: _gathered(
            arguments, settings=CnbtdSettings, options=FusionOptions
        ),
    )


def _offering(choice: Choice, names: list[str]) -> Choice:
    """Gives a choice its values, of which the first is the default."""
    return replace(choice, default=names[0], required=True, titles={one: one for one in names})


def _merged(*classes: type[Settings]) -> Iterable[Parameter]:
    """Lists the parameters that the classes declare. One that several share comes once."""
    return {one.name: one for settings in classes for one in settings.parameters()}.values()


def _with_options(arguments: Arguments) -> Arguments:
    return _gathered(arguments, options=FusionOptions)


def _gathered(arguments: Arguments, **classes: type[Settings]) -> Arguments:
    """Moves the values that each class declares into one instance of it, under its keyword."""
    for keyword, settings in classes.items():
        own = {one.keyword: arguments.pop(one.keyword) for one in settings.parameters()}
        arguments[keyword] = settings(**own)
    return arguments
