"""Sentinel-2 through the one-step tool: scores one scale down, beside other tools', and speed."""

from __future__ import annotations

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from osgeo import gdal, gdal_array
from scipy import ndimage

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.grid import Geometry, sigma_for_gain
from bandfusion.algorithms.core.resample import Resampler
from scripts.checkout import data_folder

from . import large
from .timing import in_qgis, matmul_rate

Rows = Iterator[list[object]]

# The `mtf` form's gains at Nyquist, as the peers had them.
_GAINS = {"B02": 0.25, "B03": 0.28, "B04": 0.275, "B08": 0.24}
_GAINS |= {"B05": 0.365, "B06": 0.33, "B07": 0.34, "B8A": 0.32, "B11": 0.205, "B12": 0.235}
_BORDER = 6  # pixels that are not scored
_SIDE = 10_980  # of a tile, at 10 m


@dataclass(frozen=True)
class Reduced:
    """A scene's files one scale down, and the truth for the coarsest, which is the last."""

    files: list[Path]
    truth: np.ndarray
    ratio: int

    @classmethod
    def of(cls, scene: Path, metres: int, form: str, folder: Path) -> Reduced:
        """For scoring the bands of `metres`, 20 or 60. `form` is "mtf" or "dsen2"."""
        ratio = metres // 10
        groups = {m: gdal.Open(str(scene / f"b{m}.tif")) for m in (10, 20, 60) if m <= metres}
        coarsest = groups[metres]
        height, width = (s // ratio * ratio for s in (coarsest.RasterYSize, coarsest.RasterXSize))
        files = []
        for size, source in groups.items():
            data = source.ReadAsArray(0, 0, width * metres // size, height * metres // size)
            data = data.reshape(-1, *data.shape[-2:]).astype(np.float32)
            bands = [source.GetRasterBand(number + 1) for number in range(len(data))]
            reduced = [_reduce(x, b.GetDescription(), form, ratio) for x, b in zip(data, bands)]
            target = gdal_array.OpenArray(np.array(reduced))
            target.SetGeoTransform((0, size * ratio, 0, 0, 0, -size * ratio))
            for number, band in enumerate(bands, 1):
                target.GetRasterBand(number).SetDescription(band.GetDescription())
                target.GetRasterBand(number).SetMetadata(band.GetMetadata())
            files.append(folder / f"b{size}.tif")
            gdal.Translate(str(files[-1]), target, outputSRS="EPSG:32633")
        return cls(files, data, ratio)

    def sharpened(self, method: str = "auto") -> np.ndarray:
        """The coarsest bands, by one of our methods or by `cubic`."""
        if method == "cubic":
            height, width = self.truth.shape[1:]
            options = {"format": "MEM", "width": width, "height": height, "resampleAlg": "cubic"}
            result = gdal.Translate("", str(self.files[-1]), **options)
        else:
            output = self.files[0].with_name("out.tif")
            result = gdal.Open(str(workflows.sharpen(self.files, output, method=method)))
        return result.ReadAsArray().reshape(-1, *self.truth.shape[1:])[-len(self.truth) :]

    def errors(self, method: str = "auto") -> np.ndarray:
        """Each band's part in ERGAS."""
        inner = np.s_[:, _BORDER:-_BORDER, _BORDER:-_BORDER]
        truth = self.truth[inner].astype(float)
        squares = np.square(self.sharpened(method)[inner] - truth).mean(axis=(1, 2))
        return 100 / self.ratio * np.sqrt(squares) / truth.mean(axis=(1, 2))

    def ergas(self, method: str = "auto") -> float:
        return float(np.sqrt(np.square(self.errors(method)).mean()))


def _reduce(band: np.ndarray, name: str, form: str, ratio: int) -> np.ndarray:
    height, width = (side // ratio for side in band.shape)
    if form == "mtf":
        geometry = Geometry((ratio, ratio), sigma=sigma_for_gain(_GAINS[name]))
        return Resampler(geometry, band.shape, (height, width)).down(band)
    blurred = ndimage.gaussian_filter(band, 1 / ratio)
    return blurred.reshape(height, ratio, width, ratio).mean(axis=(1, 3))


def sentinel2(folder: Path) -> Rows:
    table = (data_folder() / "expected/peers_sentinel2.csv").read_text().splitlines()
    cases: dict[tuple[str, int, str], dict[str, float]] = {}
    for row in csv.DictReader(table):
        case = row["scene"], int(row["bands"]), row["form"]
        cases.setdefault(case, {})[row["method"]] = float(row["ERGAS"])
    peers, ours = ("AESR", "SupReME"), ("cubic", "hypersharpening", "auto")
    yield ["ERGAS", "Form", *peers, *ours, "auto over the best peer"]
    for (name, metres, form), theirs in cases.items():
        reduced = Reduced.of(data_folder() / "sentinel2/test" / name, metres, form, folder)
        found = [reduced.ergas(method) for method in ours]
        listed = [theirs[peer] for peer in peers]
        yield [f"{name}, {metres} m", form, *listed, *found, f"{found[-1] / min(listed):.3f}"]


def sentinel2_hard(folder: Path) -> Rows:
    """Three of the four scenes are too small to reduce their 60 m bands."""
    forms = ("mtf", "dsen2")
    yield ["The worst 20 m band's error over cubic's", *forms]
    for scene in sorted((data_folder() / "sentinel2/hard").iterdir()):
        reductions = (Reduced.of(scene, 20, form, folder) for form in forms)
        yield [scene.name, *(f"{(r.errors() / r.errors('cubic')).max():.2f}" for r in reductions)]


def sentinel2_speed(folder: Path) -> Rows:
    """A whole tile through QGIS, against the matrix-product rate of all cores."""
    files = large.sentinel2(folder, _SIDE)
    yield [f"12 bands, {_SIDE} x {_SIDE}", "Seconds", "kFLOP's time a pixel", "Peak MB"]
    for method in ("auto", "hypersharpening"):
        rate = matmul_rate()
        seconds, peak = in_qgis("sharpen", INPUT=files, OUTPUT=folder / "out.tif", METHOD=method)
        yield [method, seconds, round(seconds * rate / _SIDE**2 / 1000), round(peak)]


SECTIONS = (sentinel2, sentinel2_hard, sentinel2_speed)
