"""Drawing a case: the ground, the two sensors that see it, and how their images are delivered."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from osgeo import gdal, gdal_array

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.degradation import simulate
from bandfusion.algorithms.core.delivery import Delivery
from bandfusion.algorithms.core.grid import Geometry, sigma_for_gain
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Chip
from bandfusion.algorithms.workflows import Progress

from .grounds import GROUNDS, cloud
from .imagery import draw_scene
from .yardsticks import ergas

_KINDS = {"four bands": 0.33, "real pair": 0.27, "Sentinel-2": 0.22, "cube": 0.18}
_GUIDES = {"PAN": 0.35, "RGB": 0.25, "bands": 0.4}
_RATIOS = {2: 0.2, 2.5: 0.04, 3: 0.13, 4: 0.3, 5: 0.05, 6: 0.1, 8: 0.09, 12: 0.05, 16: 0.04}
_SMALLEST = 10  # coarse pixels a side
_RGB = ((450, 520), (520, 600), (620, 690))
_RANGES = {
    "PAN": [[(450, 700)], [(450, 900)], [(520, 900)]],
    "RGB": [_RGB],
    "bands": [[*_RGB, (760, 850)], [*_RGB, (760, 900), (1550, 1750), (2080, 2350)]],
}


@dataclass(frozen=True)
class Case:
    """A pair whose geometry has the true blur, what fusing it should give, and how it was made.

    Clouds may lie where either sensor saw them, so `also_true` has them where the guide's did.
    """

    chip: Chip
    truth: np.ndarray
    about: str = ""
    dtype: str = "float32"
    also_true: np.ndarray | None = None

    def nearer_truth(self, fused: np.ndarray) -> np.ndarray:
        truths = (truth for truth in (self.truth, self.also_true) if truth is not None)
        return min(truths, key=lambda truth: ergas(truth, fused, 1))

    def error(self, fused: np.ndarray) -> float:
        """ERGAS, from the nearer truth."""
        return ergas(self.nearer_truth(fused), fused, self.chip.geometry.ratio)

    def files(self, folder: Path) -> tuple[Path, Path]:
        """The coarse image and the guide, as files that say nothing but their pixel sizes."""
        files, sizes = (folder / "coarse.tif", folder / "guide.tif"), (self.chip.geometry.ratio, 1)
        for path, image, size in zip(files, (self.chip.coarse, self.chip.fine), sizes):
            dataset = gdal_array.OpenArray(image.data.astype(self.dtype))
            dataset.SetGeoTransform((0, size, 0, 0, 0, -size))
            gdal.Translate(str(path), dataset, outputSRS="EPSG:32633")
        return files

    def sharpened(self, folder: Path, progress: Progress, **keywords: object) -> np.ndarray:
        """The one-step tool's result."""
        (coarse, guide), output = self.files(folder), folder / "fused.tif"
        return read(workflows.sharpen(coarse, output, guide=guide, progress=progress, **keywords))


def read(path: Path) -> np.ndarray:
    """A file's bands, with NaN for gaps."""
    dataset = gdal.Open(str(path))
    bands = [dataset.GetRasterBand(number + 1) for number in range(dataset.RasterCount)]
    return np.array(
        [np.where(b.GetMaskBand().ReadAsArray(), b.ReadAsArray(), np.nan) for b in bands]
    )


def draw(seed: int, kinds: dict = _KINDS, guides: dict = _GUIDES) -> Case:
    """The same case for the same seed, and the same shares of each kind of scene and of guide."""
    rng = np.random.default_rng(seed)
    scene = draw_scene(_choice(kinds, rng), rng)
    stack, wavelengths = scene.bands, scene.wavelengths
    if scene.pan is not None:
        stack, wavelengths = np.vstack([stack, scene.pan]), np.append(wavelengths, 650)
    ratio = min(_choice(_RATIOS, rng), min(stack.shape[1:]) // _SMALLEST)
    paint = GROUNDS[rng.integers(len(GROUNDS))]
    truth, seen = paint(_cropped(stack, ratio, rng), wavelengths, rng)
    if scene.pan is None:
        kind = _choice(guides, rng)
        guide, bands = _guide(seen, wavelengths, _RANGES[kind], rng)
    else:
        kind, guide, bands = "real PAN", seen[-1:], np.arange(len(scene.bands))
    if len(bands) < 16 and rng.random() < 0.25:
        bands = np.sort(rng.choice(bands, rng.integers(1, len(bands) + 1), replace=False))
    gain = float(np.clip(rng.normal(0.28, 0.09), 0.08, 0.55))
    snrs = [_signal_to_noise(rng) for _ in range(2)]
    delivery = replace(Delivery.random(rng), noise=1 / snrs[1]) if rng.random() < 0.55 else None
    geometry = Geometry((ratio, ratio), sigma=sigma_for_gain(gain))
    case = simulate(Image.of(guide), Image.of(truth[bands]), geometry, delivery)
    bits = _choice({0: 0.35, 16: 0.25, 11: 0.25, 8: 0.15}, rng)
    fine, _ = _recorded(case.chip.fine.data, snrs[0], bits, rng)
    coarse, scale = _recorded(case.chip.coarse.data, np.inf if delivery else snrs[1], bits, rng)
    about = (
        f"{scene.name}, {paint.__name__}, {len(bands)} bands under {kind} ({len(guide)}), "
        f"{'x'.join(map(str, truth.shape[1:]))}, ratio {ratio:g}, MTF {gain:.2f}, "
        f"{f'delivered by order {delivery.order}' if delivery else 'clean'}, "
        f"SNR {snrs[0]:.0f} and {snrs[1]:.0f}, {bits or 32} bits"
    )
    chip = replace(case.chip, fine=fine, coarse=coarse)
    dtype = {0: "float32", 8: "uint8"}.get(bits, "uint16")
    also_true = seen[bands].astype(np.float32) * scale if paint is cloud else None
    return Case(chip, case.truth.data * scale, about, dtype, also_true)


def _choice(shares: dict, rng: np.random.Generator):
    return list(shares)[rng.choice(len(shares), p=list(shares.values()))]


def _cropped(stack: np.ndarray, ratio: float, rng: np.random.Generator) -> np.ndarray:
    """A whole, even number of coarse pixels, so that any ratio gives whole fine ones."""
    wanted = max(np.exp(rng.uniform(np.log(80), np.log(400))), _SMALLEST * ratio)
    height, width = (int(min(wanted, side) // (2 * ratio) * 2 * ratio) for side in stack.shape[1:])
    row, col = rng.integers(np.subtract(stack.shape[1:], (height, width)) + 1)
    return stack[:, row : row + height, col : col + width].astype(float)


def _guide(
    seen: np.ndarray, wavelengths: np.ndarray, choices: list, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The guide, and the bands to sharpen: all of them, or those that the guide does not see."""
    ranges = choices[rng.integers(len(choices))]
    response = np.array([(low <= wavelengths) & (wavelengths <= high) for low, high in ranges])
    response = response[response.any(axis=1)] * rng.uniform(0.5, 1, len(wavelengths))
    outside = np.flatnonzero(~response.any(axis=0))
    only_outside = len(ranges) > 1 and len(seen) < 16 and outside.size and rng.random() < 0.6
    # Another sensor's band also sees a little of the wavelengths beside these.
    distances = np.abs(wavelengths - (response @ wavelengths / response.sum(axis=1))[:, None])
    if not only_outside:
        response = response + rng.uniform(0, 0.15) * (distances < 130)
    guide = np.tensordot(response / response.sum(axis=1, keepdims=True), seen, 1)
    return guide, outside if only_outside else np.arange(len(seen))


def _signal_to_noise(rng: np.random.Generator) -> float:
    """A band's mean over its noise: mostly as good sensors have it, and in a quarter poor."""
    low, high = (15, 60) if rng.random() < 0.25 else (60, 600)
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _recorded(
    data: np.ndarray, snr: float, bits: int, rng: np.random.Generator
) -> tuple[Image, float]:
    """With noise, and rounded to `bits` unless that is 0; and the factor that this took."""
    data = data + rng.normal(0, data.mean(axis=(1, 2), keepdims=True) / snr, data.shape)
    if not bits:
        return Image.of(data), 1.0
    scale = 0.8 * 2**bits / data.max()
    return Image.of(np.maximum(np.rint(data * scale), 1)), scale
