"""The real scenes, and how a method is scored on one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from osgeo import gdal

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.methods.network import MODELS
from bandfusion.algorithms.pipeline.measuring import measure
from bandfusion.algorithms.pipeline.opening import open_layers
from bandfusion.algorithms.pipeline.raster_pair import RasterPair
from bandfusion.algorithms.quality.reference import score as score_images
from bandfusion.algorithms.workflows import FusionOptions, Progress


def print_table(rows: Iterable[Sequence[object]]) -> None:
    for number, row in enumerate(rows):
        print(
            "| " + " | ".join(f"{v:#.4g}" if isinstance(v, float) else str(v) for v in row) + " |",
            flush=True,
        )
        if number == 0:
            print("|" + " --- |" * len(row))
    print()


def sharpen(method: str, pan: Path, ms: Path, output: Path, align_to: str = "fine") -> None:
    """One of ours, `cubic`, or `gdal` for gdal_pansharpen at its defaults."""
    options = FusionOptions(align_to=align_to)
    if method in MODELS:
        workflows.dccnp(pan, ms, output, model=method, options=options)
    elif method == "cubic":
        fine = gdal.Open(str(pan))
        gdal.Translate(
            str(output),
            str(ms),
            width=fine.RasterXSize,
            height=fine.RasterYSize,
            resampleAlg="cubic",
        )
    elif method == "gdal":
        from osgeo_utils.gdal_pansharpen import gdal_pansharpen

        gdal_pansharpen(
            pan_name=str(pan),
            spectral_names=[str(ms)],
            dst_filename=str(output),
            progress_callback=None,
        )
    else:
        workflows.pansharpen(pan, ms, output, method=method, options=options)


def score(
    method: str,
    pan: Path,
    ms: Path,
    reference: Path,
    output: Path,
    ratio: float,
    align_to: str = "fine",
) -> dict[str, float]:
    sharpen(method, pan, ms, output, align_to)
    return workflows.quality(reference, output, ratio).overall


def one_scale_down(pan: Path, ms: Path, ratio: float, folder: Path) -> tuple[Path, Path]:
    return workflows.degrade(pan, folder / "reduced_pan.tif", ratio, grid=ms), workflows.degrade(
        ms, folder / "reduced_ms.tif", ratio
    )


def other_sensors(data: Path, folder: Path) -> Iterator[tuple[str, Path, Path, Path, float]]:
    """(name, PAN, MS, reference, ratio) for Landsat one scale down, and red, green and blue
    alone."""
    pan, (ms,) = delivered(data)["landsat8_pamplona"]
    yield ("landsat8_pamplona", *one_scale_down(pan, ms, 2, folder), ms, 2)
    for scene in sorted((data / "pan/test_reduced").iterdir()):
        for name in ("ms.tif", "reference.tif"):
            gdal.Translate(
                str(folder / name),
                str(scene / name),
                bandList=[5, 3, 2] if "worldview" in scene.name else [3, 2, 1],
            )
        yield (
            f"{scene.name}, RGB",
            scene / "pan.tif",
            folder / "ms.tif",
            folder / "reference.tif",
            4,
        )


def delivered(data: Path) -> dict[str, tuple[Path, list[Path]]]:
    """The PAN and the MS files of each delivered product."""
    patterns = {
        "landsat7_marburg": ("*_B8.TIF", "*_B[1-57].TIF"),
        "landsat8_marburg": ("*_B8.TIF", "*_B[1-7].TIF"),
        "landsat8_pamplona": ("pan*", "ms*"),
        "quickbird_otb_toulouse": ("*PAN.tif", "*XS.tif"),
        "spacenet6_rotterdam": ("pan*", "ms*"),
        "worldview3_float": ("pan*", "mul*"),
    }
    folder = data / "pan/delivered"
    return {
        name: (next((folder / name).glob(pan)), sorted((folder / name).glob(ms)))
        for name, (pan, ms) in patterns.items()
    }


def hyperspectral_pairs(data: Path) -> dict[str, list[Path]]:
    """The HSI's name sorts first in every folder."""
    return {
        f.name: sorted([*f.glob("*.tif"), *f.glob("*.hdr")])
        for f in sorted((data / "hsi/pairs").iterdir())
    }


def consistency(hsi: Path, msi: Path, output: Path) -> list[dict[str, float]]:
    """Our result and cubic upsampling, both reduced with the pair's measured shift and blur,
    against the HSI. Bands that the result flags as bad are only enlarged, and are left out."""
    workflows.cnbtd(hsi, msi, output)
    fine, coarse = open_layers(msi, "msi", Progress()), open_layers(hsi, "hsi", Progress())
    fused = open_layers(output, "fused", Progress())
    bands = [replace(band, bad=not own.usable) for band, own in zip(coarse.bands, fused.bands)]
    coarse = replace(coarse, bands=bands)
    options, progress = FusionOptions(), Progress()
    inputs = measure(RasterPair.align(fine, coarse, options, progress), options, progress).pair
    chip, _ = inputs.sources.chip(inputs.area)
    images = (
        fused.source.read(chip.whole).with_bands(coarse.usable).filled(),
        chip.resampler.cubic(chip.coarse.filled()),
    )
    found = (
        score_images(chip.coarse, Image(chip.resampler.down(image), chip.trusted), 1, Progress())
        for image in images
    )
    return [scores.overall for scores in found if scores]
