"""The parameters of `quality` and `qnr`."""

from __future__ import annotations

from dataclasses import replace

from ..core.parameters import Number, RasterOutput, tr
from ..core.settings import MAX_RATIO, FusionOptions
from .base import NODATA, SENSOR, Declaration, further_bands, layer, report, table

RATIO = Number(
    tr("Ratio"),
    tr("The coarse input's pixel size over the fused image's, such as 4. ERGAS depends on it."),
    keyword="ratio",
    required=True,
    limits=(1, MAX_RATIO),
)

QUALITY = Declaration(
    "quality",
    tr("Score against a reference"),
    tr(
        "PSNR, SSIM, CC, UIQI, RMSE, ERGAS, SAM (in degrees), Q2n and SCC between a fused "
        "image and a reference on the same grid. Nodata is left out."
    ),
    [
        layer("reference", tr("Reference layer"), tr("The true image.")),
        layer(
            "fused",
            tr("Fused layer"),
            tr("The image to score, with the same bands on the same grid."),
        ),
        RATIO,
        further_bands("REFERENCE"),
        NODATA,
        table("table", tr("Scores"), tr("The indices, overall and for each band.")),
        RasterOutput(
            tr("Error map"), tr("Each pixel's RMS error and spectral angle."), keyword="error_map"
        ),
        report(tr("The indices with their meanings, crops, an error map and spectra.")),
    ],
    results=lambda scores: scores.overall,
    numbers=("PSNR", "SSIM", "CC", "UIQI", "RMSE", "ERGAS", "SAM", "Q2N", "SCC"),
    group="quality",
)

QNR = Declaration(
    "qnr",
    tr("Score without a reference (QNR)"),
    tr(
        "Judges a pansharpened image by its own inputs: D_lambda, D_s, QNR, Khan's D_lambda "
        "and HQNR."
    ),
    [
        layer(
            "fused",
            tr("Fused layer"),
            tr("The pansharpened image, on the panchromatic layer's grid."),
        ),
        layer("ms", tr("Multispectral layer"), tr("The image that was sharpened.")),
        layer("pan", tr("Panchromatic layer"), tr("The image that it was sharpened with.")),
        further_bands("MS"),
        replace(
            SENSOR,
            help=tr("Gives each band's MTF for Khan's index; auto uses 0.3."),
            required=True,
        ),
        FusionOptions.parameter("coregister"),
        NODATA,
        report(tr("The indices with their meanings.")),
    ],
    results=dict,
    numbers=("D_LAMBDA", "D_S", "QNR", "D_LAMBDA_KHAN", "HQNR"),
    group="quality",
)
