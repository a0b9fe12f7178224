"""Pairs simulated from real cubes, with the faults that real pairs have."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from osgeo import gdal
from scipy import ndimage, optimize

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.grid import Geometry, Window
from bandfusion.algorithms.core.image import Image, mix_bands
from bandfusion.algorithms.core.pair import Chip, Pair, Sample
from bandfusion.algorithms.core.resample import Resampler
from bandfusion.algorithms.methods.base import Scene
from bandfusion.algorithms.methods.registry import METHODS
from bandfusion.algorithms.pipeline.opening import open_layers
from bandfusion.algorithms.workflows import Progress
from scripts.checkout import data_folder

LANDSAT = ((450, 520), (520, 600), (630, 690), (760, 900), (1550, 1750), (2080, 2350))
VNIR, RGB, PAN = LANDSAT[:4], LANDSAT[:3], ((400, 700),)

SIGMA = 0.4247  # coarse pixels: a full width at half maximum of 1
_SNR = 35  # dB
QUIET = Progress().muted()
_POTSDAM = Window(32, 0, 64, 128)  # the largest part without gaps


@dataclass(frozen=True)
class Cube:
    values: np.ndarray
    wavelengths: np.ndarray

    @classmethod
    def read(cls, path: Path, window: Window | None = None) -> Cube:
        raster = open_layers(path, "cube", QUIET)
        values = raster.source.read(window or Window.whole(raster.shape)).data
        table = path.with_name("wavelengths.txt")
        centres = np.loadtxt(table) if table.exists() else [b.wavelength for b in raster.bands]
        return cls(values[raster.usable], np.array(centres)[raster.usable])

    def mirrored(self, side: int) -> Cube:
        values = self.values[:, :side, :side]
        padding = [(0, 0), *((0, side - length) for length in values.shape[1:])]
        return Cube(np.pad(values, padding, "symmetric"), self.wavelengths)


@cache
def training_cubes() -> dict[str, Cube]:
    folder = data_folder() / "hsi"
    cubes = {path.parent.name: Cube.read(path) for path in sorted(folder.glob("cubes/*/cube.tif"))}
    return {**cubes, "enmap_potsdam": Cube.read(folder / "enmap_potsdam/cube.tif", _POTSDAM)}


def scored_cubes() -> dict[str, Cube]:
    paths = sorted((data_folder() / "hsi/simulated").glob("*/reference.tif"))
    return {path.parent.name: Cube.read(path) for path in paths}


@dataclass(frozen=True)
class Case:
    """A pair in memory, and its `truth`. `marked` is the ground that a fault covers."""

    chip: Chip
    truth: np.ndarray
    cube: Cube
    marked: np.ndarray
    response: np.ndarray

    def fused(self, method: str = "regression", **settings: object) -> np.ndarray:
        chip = self.chip
        numbers, guides = (np.arange(image.band_count) + 1 for image in (chip.coarse, chip.fine))
        scene = Scene(
            pair=Pair(chip.fine, chip.coarse, chip.geometry),
            sample=Sample.of([chip]),
            nominal_sigma=SIGMA,
            numbers=numbers,
            guide_numbers=guides,
            positions=self.cube.wavelengths,
            guide_positions=guides.astype(float),
            response=None,
        )
        fitted = METHODS[method].fit(scene, METHODS[method].settings(**settings), QUIET)
        return METHODS[method].bind(fitted, scene.pair)(chip, chip.whole, QUIET)

    def through_files(self, folder: Path, method: str) -> np.ndarray:
        """The result of the whole pipeline, measuring included."""
        ratio, paths = self.chip.geometry.ratio, (folder / "hsi.tif", folder / "msi.tif")
        for path, image, size in zip(paths, (self.chip.coarse, self.chip.fine), (ratio, 1)):
            shape = image.data.shape[::-1]
            dataset = gdal.GetDriverByName("GTiff").Create(str(path), *shape, gdal.GDT_Float32)
            dataset.SetGeoTransform((0, size, 0, 0, 0, -size))
            for number, band in enumerate(image.data, 1):
                dataset.GetRasterBand(number).WriteArray(band)
            del dataset
        output = folder / "fused.tif"
        workflows.sharpen(paths[0], output, guide=paths[1], method=method, progress=QUIET)
        return gdal.Open(str(output)).ReadAsArray()

    def psnr(self, fused: np.ndarray, mask: np.ndarray | None = None) -> float:
        """The mean over bands, with the peaks of the cube as it was without any fault."""
        squares = np.square(fused - self.truth)
        errors = squares.mean(axis=(1, 2)) if mask is None else squares[:, mask].mean(axis=1)
        return float(np.mean(10 * np.log10(self.cube.values.max(axis=(1, 2)) ** 2 / errors)))

    @property
    def clear(self) -> np.ndarray:
        """The ground more than two coarse pixels from the fault."""
        if not self.marked.any():
            return ~self.marked
        return ndimage.distance_transform_edt(~self.marked) > 2 * self.chip.geometry.ratio


Change = Callable[[Cube], np.ndarray]


def simulate(
    cube: Cube,
    bands: tuple[tuple[int, int], ...] = LANDSAT,
    ratio: int = 4,
    *,
    in_hsi: Change | None = None,
    in_msi: Change | None = None,
    stripes: str = "",
    snr: float = _SNR,
) -> Case:
    """The HSI's ground is the truth.

    Args:
        cube: The ground.
        bands: The sharp image's, as ranges in nm.
        ratio: Of the pixel sizes.
        in_hsi: Gives the ground as the HSI saw it, if that differs.
        in_msi: The same for the sharp image.
        stripes: "bands" or "shared" for column gains of 2% in the HSI, or "msi" for them there.
        snr: Of both images, in dB.
    """
    rows, cols = (side // ratio for side in cube.values.shape[1:])
    cube = Cube(cube.values[:, : rows * ratio, : cols * ratio], cube.wavelengths)
    truth, other = (change(cube) if change else cube.values for change in (in_hsi, in_msi))
    response = np.array([(cube.wavelengths >= a) & (cube.wavelengths <= b) for a, b in bands])
    response = response[response.any(axis=1)]
    response = response / response.sum(axis=1, keepdims=True)
    geometry = Geometry((ratio, ratio), sigma=SIGMA)
    hsi = Resampler(geometry, truth.shape[1:], (rows, cols)).down(truth)
    msi = mix_bands(response, other)
    random = np.random.default_rng(0)

    def noisy(image: np.ndarray, usual: np.ndarray) -> np.ndarray:
        deviation = np.sqrt(np.square(usual, dtype=float).mean()) * 10 ** (-snr / 20)
        return image + random.normal(0, deviation, image.shape)

    def gains(count: int, width: int) -> np.ndarray:
        values = random.normal(1, 0.02, (count, 1, width))
        return values / values.mean(axis=2, keepdims=True)

    hsi, msi = noisy(hsi, cube.values), noisy(msi, mix_bands(response, cube.values))
    if stripes == "msi":
        msi *= gains(len(msi), msi.shape[2])
    elif stripes:
        hsi *= gains(len(hsi) if stripes == "bands" else 1, cols)
    marked = (truth != other).any(axis=0)
    marked &= not marked.mean() > 0.9
    return Case(Chip(Image.of(msi), Image.of(hsi), geometry), truth, cube, marked, response)


def _opacity(cube: Cube) -> np.ndarray:
    """A soft-edged blob over a tenth of the ground."""
    rows, cols = np.indices(cube.values.shape[1:]) / min(cube.values.shape[1:])
    return np.clip((0.18 - np.hypot(rows - 0.4, cols - 0.45)) / 0.04, 0, 1).astype(np.float32)


def cloud(cube: Cube) -> np.ndarray:
    white = 2.5 * np.quantile(cube.values.mean(axis=0), 0.99) * (1.1 - cube.wavelengths / 3500)
    return cube.values + _opacity(cube) * (white.astype(np.float32)[:, None, None] - cube.values)


def shadow(cube: Cube) -> np.ndarray:
    return cube.values * (1 - 0.6 * _opacity(cube))


def changed_field(cube: Cube) -> np.ndarray:
    return np.where(_opacity(cube) > 0, np.roll(cube.values, (37, 45), (1, 2)), cube.values)


def uneven_light(cube: Cube) -> np.ndarray:
    rows, cols = np.indices(cube.values.shape[1:])
    return cube.values * (1 + 0.15 * np.sin(cols / 30 + 0.5) * np.cos(rows / 40)).astype("f")


FAULTS: dict[str, dict[str, object]] = {
    "cloud in the sharp image": {"in_msi": cloud},
    "cloud in the HSI": {"in_hsi": cloud},
    "shadow in the sharp image": {"in_msi": shadow},
    "changed field": {"in_msi": changed_field},
    "light that differs by 15%": {"in_msi": uneven_light},
    "2% stripes, each HSI band its own": {"stripes": "bands"},
    "2% stripes, shared by the HSI's bands": {"stripes": "shared"},
    "2% stripes in the sharp image": {"stripes": "msi"},
}


def faults(folder: Path) -> Iterator[list[object]]:
    """What each fault costs on the clear ground; in brackets, the gain over cubic under it."""
    cubes = scored_cubes()
    yield ["Change in PSNR (dB)", *cubes]
    clean = {name: simulate(cube) for name, cube in cubes.items()}
    before = {name: case.through_files(folder, "regression") for name, case in clean.items()}
    for title, fault in FAULTS.items():
        row: list[object] = [title]
        for name, cube in cubes.items():
            case = simulate(cube, **fault)
            fused = case.through_files(folder, "regression")
            text = (
                f"{case.psnr(fused, case.clear) - clean[name].psnr(before[name], case.clear):+.1f}"
            )
            if case.marked.any():
                cubic = case.chip.resampler.cubic(case.chip.coarse.data)
                text += f" ({case.psnr(fused, case.marked) - case.psnr(cubic, case.marked):+.1f})"
            row.append(text)
        yield row


def with_a_pan(folder: Path) -> Iterator[list[object]]:
    """A PAN of 400 to 700 nm, at ratio 6."""
    methods = ("cnbtd", "regression", "linear")
    yield ["PSNR with a PAN", *methods]
    for name, cube in {**training_cubes(), **scored_cubes()}.items():
        case = simulate(cube, PAN, 6)
        yield [name, *(case.psnr(case.through_files(folder, method)) for method in methods)]


def unmixing_errors(folder: Path, *, refine: bool = True) -> tuple[float, float]:
    """Jasper Ridge at R = 4 against its published truth: the mean angle in degrees, and the
    abundances' RMSE."""
    scene = data_folder() / "hsi/simulated/jasper_ridge"
    table, raster = folder / "endmembers.csv", folder / "abundances.tif"
    workflows.cnbtd(
        scene / "hsi.tif",
        scene / "msi.tif",
        folder / "fused.tif",
        settings=workflows.CnbtdSettings(4, refine=refine),
        sum_to_one=True,
        endmembers=table,
        abundances=raster,
    )
    ours = np.loadtxt(table, delimiter=",", skiprows=1)[:, 2:]
    theirs = np.loadtxt(scene / "true_endmembers.csv", delimiter=",", skiprows=1)
    cosines = (theirs / np.linalg.norm(theirs, axis=0)).T @ (ours / np.linalg.norm(ours, axis=0))
    angles = np.degrees(np.arccos(cosines))
    matched = optimize.linear_sum_assignment(angles)
    maps = gdal.Open(str(raster)).ReadAsArray()[matched[1]]
    errors = maps - gdal.Open(str(scene / "true_abundances.tif")).ReadAsArray()
    return float(angles[matched].mean()), float(np.sqrt(np.square(errors).mean()))


def unmixing(folder: Path) -> Iterator[list[object]]:
    yield ["Jasper Ridge, R = 4", "Mean angle (degrees)", "Abundance RMSE"]
    yield ["REFINE on", *unmixing_errors(folder)]
    yield ["REFINE off", *unmixing_errors(folder, refine=False)]
