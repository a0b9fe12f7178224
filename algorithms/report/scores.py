"""The reports of the scoring tools."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.grid import Window
from ..core.image import Image, Source, scattered_windows
from ..quality.reference import rms_errors
from ..quality.verdict import Piece
from .display import Stretch, colour_bands
from .page import Page

if TYPE_CHECKING:
    from ..files.bands import Band

MEANINGS = {
    "PSNR": (
        "higher",
        "How small the error is beside each band's brightest value, in decibels. 6 dB more is "
        "half the error.",
    ),
    "SSIM": ("1", "Whether small neighbourhoods have the same brightness, contrast and pattern."),
    "CC": (
        "1",
        "Whether each band rises and falls with the reference, whatever its gain and offset.",
    ),
    "UIQI": ("1", "Agreement in pattern, brightness and contrast, in windows of 32 pixels."),
    "RMSE": ("0", "The typical error of a value, in the image's own units."),
    "ERGAS": (
        "0",
        "The error as a percentage of each band's mean, divided by the ratio. The usual overall "
        "score.",
    ),
    "SAM": (
        "0",
        "How far colours or spectra are off, whatever their brightness, as an angle in degrees.",
    ),
    "Q2N": (
        "1",
        "UIQI for all bands at once, so that it also sees colour errors. It is Q4 for four bands.",
    ),
    "SCC": ("1", "Whether edges and fine detail match the reference's."),
    "D_LAMBDA": ("0", "How much sharpening has changed the way the bands relate to one another."),
    "D_S": ("0", "How much sharpening has changed the way each band relates to the PAN."),
    "QNR": (
        "1",
        "D_LAMBDA and D_S in one figure. It can favour blurred images, so look at the result too.",
    ),
    "D_LAMBDA_KHAN": (
        "0",
        "How far the result, blurred again as the sensor would, is from the MS.",
    ),
    "HQNR": (
        "1",
        "D_LAMBDA_KHAN and D_S in one figure; it follows visual quality better than QNR.",
    ),
}
_CROP = 128


def _index_table(page: Page, scores: Mapping[str, float]) -> None:
    page.table(
        [
            ["Index", "Value", "Best", "What it means"],
            *([name, value, *MEANINGS[name]] for name, value in scores.items()),
        ]
    )


def qnr_page(
    facts: Mapping[str, str],
    warnings: Sequence[str],
    scores: Mapping[str, float],
    verdict: str,
    pieces: Sequence[Piece],
    bands: Sequence[Band],
) -> Page:
    page = Page("Quality without a reference", facts)
    page.warnings(warnings)
    page.section("Verdict", verdict)
    if pieces:
        piece = max(pieces, key=lambda one: one.chip.fine.pixels().std() * one.fused.valid.mean())
        chip = piece.chip
        crop = next(scattered_windows(chip.whole, _CROP))
        fused, pan = piece.fused.read(crop), chip.fine.read(crop)
        before = Image(chip.resampler.nearest(chip.coarse.data, crop), fused.valid)
        stretch = Stretch.of(before, colour_bands(bands))
        pictures = {
            "MS": stretch.rgba(before),
            "Result": stretch.rgba(fused),
            "PAN": Stretch.of(pan, [0] * 3).rgba(pan),
        }
        with page.figure("The MS, the result and the PAN", 3.7, 1, 3) as axes:
            panels(axes, pictures)
    page.section("Indices", "They reward doing little, so read them beside the picture.")
    _index_table(page, scores)
    return page


def quality_page(
    facts: Mapping[str, str],
    warnings: Sequence[str],
    scores: Mapping[str, float],
    rows: Sequence[Sequence[object]],
    reference: Source,
    fused: Source,
    bands: Sequence[Band],
) -> Page:
    page = Page("Quality against a reference", facts)
    page.warnings(warnings)
    _index_table(page, scores)
    windows = scattered_windows(Window.whole(reference.shape), 256)
    window = next(
        islice((w for w in windows if (reference.read(w).valid & fused.read(w).valid).any()), 1)
    )
    add_pictures(page, reference.read(window), {"result": fused.read(window)}, bands)
    page.section("Each band")
    page.table(rows)
    return page


def _literal(text: str) -> str:
    """Keeps matplotlib from reading a method's name as TeX."""
    return text.replace("$", r"\$")


def panels(axes: Sequence[Any], pictures: Mapping[str, np.ndarray], **style: object) -> Any:
    for axis in axes:
        axis.set_axis_off()
    for axis, (title, picture) in zip(axes, pictures.items()):
        drawn = axis.imshow(picture, interpolation="nearest", **style)
        axis.set_title(_literal(title), fontsize=10)
    return drawn


def add_pictures(
    page: Page, truth: Image, results: Mapping[str, Image], bands: Sequence[Band]
) -> None:
    shared = np.logical_and.reduce([truth.valid, *(image.valid for image in results.values())])
    crop = max(
        scattered_windows(Window.whole(truth.shape), _CROP),
        key=lambda w: w.cut(shared).sum() * (1e-9 + w.cut(truth.data[0]).std()),
    )
    truth, results = (
        Image(crop.cut(truth.data), crop.cut(shared)),
        {name: image.read(crop) for name, image in results.items()},
    )
    stretch = Stretch.of(truth, colour_bands(bands))
    columns = 3 if len(results) > 1 else 2
    side = 10.5 / columns * min(crop.height / crop.width, 1.2)

    page.section("Side by side", "One crop, under one stretch.")
    lines = -(-(len(results) + 1) // columns)
    with page.figure("Crops", side * lines, lines, columns) as axes:
        panels(
            axes,
            {name: stretch.rgba(image) for name, image in {"reference": truth, **results}.items()},
        )

    page.section("Where the errors are", "Each pixel's RMS error over its bands, on one scale.")
    errors = {
        name: np.where(truth.valid, rms_errors(truth.data, image.data), np.nan)
        for name, image in results.items()
    }
    top = float(np.percentile([error[truth.valid] for error in errors.values()], 99)) or 1.0
    lines = -(-len(results) // columns)
    with page.figure("Error maps", side * lines, lines, min(columns, len(results))) as axes:
        drawn = panels(axes, errors, cmap="magma", vmin=0, vmax=top)
        axes[0].figure.colorbar(drawn, ax=axes, shrink=0.6, panchor=False)

    page.section("Spectra", "Two pixels of the crop, and the error in each band.")
    known = all(band.wavelength for band in bands)
    positions = np.array(
        [band.wavelength if known else number for number, band in enumerate(bands, 1)], float
    )
    order, pixels = np.argsort(positions), truth.pixels()
    by_brightness = np.argsort(pixels.sum(axis=0))
    with page.figure("Spectra", 3.6, 1, 3) as axes:
        for axis, share, title in zip(axes, (0.25, 0.9), ("A dark pixel", "A bright pixel")):
            pixel = by_brightness[int(share * len(by_brightness))]
            axis.plot(
                positions[order], pixels[order, pixel], "k", linewidth=2.5, label=" reference"
            )
            for name, image in results.items():
                axis.plot(
                    positions[order],
                    image.data[:, truth.valid][order, pixel],
                    linewidth=1,
                    label=f" {_literal(name)}",  # a leading underscore would hide it
                )
            axis.set_title(title, fontsize=10)
        for image in results.values():
            axes[2].plot(
                positions[order],
                np.sqrt(np.square(image.data[:, truth.valid] - pixels).mean(axis=1))[order],
                linewidth=1,
            )
        axes[2].set_title("RMSE", fontsize=10)
        axes[2].legend(
            *axes[0].get_legend_handles_labels(),
            fontsize=8,
            loc="upper left",
            bbox_to_anchor=(1, 1),
        )
        for axis in axes:
            axis.set_xlabel("Wavelength (nm)" if known else "Band")
            axis.locator_params(axis="x", integer=True, nbins=5)
