"""What misalignment costs, how accurate the field is, and how long it takes.

Run `python -m benchmarks.alignment [pan] [sweep] [cubes] [peer] [speed]`.
"""

from __future__ import annotations

import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from osgeo import gdal, gdal_array
from scipy import ndimage

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.grid import Geometry
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Pair
from bandfusion.algorithms.measurement.measurement import measure_pair
from bandfusion.algorithms.workflows import FusionOptions, Progress
from scripts.checkout import data_folder

from .scenes import print_table

Field = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
Rows = Iterator[list[object]]

RATIO = 4
QUIET = Progress().muted()
BAND_OFFSETS = np.array([[0, 0], [2, -3], [-3, 1], [3, 1.0]])  # fine pixels, up to 6 apart
_SIGMA = 0.494 * RATIO  # an MTF of 0.3
_LANDSAT = ((450, 520), (520, 600), (630, 690), (760, 900), (1550, 1750), (2080, 2350))


def shift(down: float, across: float) -> Field:
    return lambda rows, cols: (0 * rows + down, 0 * cols + across)


def turn(at_edge: float, side: int) -> Field:
    return lambda rows, cols: (at_edge * (2 * cols / side - 1), at_edge * (1 - 2 * rows / side))


def warp(amplitude: float, wavelength: float) -> Field:
    def field(rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        y, x = 2 * np.pi * rows / wavelength, 2 * np.pi * cols / wavelength
        return amplitude * np.sin(x + 1) * np.cos(y / 2), amplitude * np.cos(y) * np.cos(x / 2 - 1)

    return field


def centres(shape: tuple[int, ...]) -> list[np.ndarray]:
    """Of the coarse pixels, as fine pixel indices."""
    sides = ((np.arange(side // RATIO) + 0.5) * RATIO - 0.5 for side in shape[-2:])
    return np.meshgrid(*sides, indexing="ij")


def seen(
    truth: np.ndarray,
    field: Field | None = None,
    offsets: np.ndarray | None = None,
    shape: tuple[int, int] | None = None,
) -> np.ndarray:
    """The coarse image whose pixels look `field`, and their band's offset, further on."""
    places = np.array(centres(shape or truth.shape))
    if field:
        places += field(*places)
    offsets = np.zeros((len(truth), 2)) if offsets is None else offsets
    bands = [
        ndimage.map_coordinates(
            ndimage.gaussian_filter(band, _SIGMA), places + offset[:, None, None], mode="reflect"
        )
        for band, offset in zip(truth, offsets)
    ]
    return np.array(bands, np.float32)


def load(path: Path) -> np.ndarray:
    values = gdal_array.LoadFile(str(path)).astype(np.float32)
    return values.reshape(-1, *values.shape[-2:])


def save(path: Path, values: np.ndarray, pixel: float) -> Path:
    settings = {"outputBounds": (0, 0, pixel * values.shape[2], -pixel * values.shape[1])}
    gdal.Translate(
        str(path), gdal_array.OpenArray(values), creationOptions=["TILED=YES"], **settings
    )
    return path


def fuse(folder: Path, fine: np.ndarray, coarse: np.ndarray, method: str) -> np.ndarray:
    guide, layer = save(folder / "fine.tif", fine, 1), save(folder / "coarse.tif", coarse, RATIO)
    return load(
        workflows.sharpen([layer], folder / "o.tif", guide=[guide], method=method, progress=QUIET)
    )


def ergas(truth: np.ndarray, result: np.ndarray, cut: tuple[int, int] = (16, 16)) -> float:
    """Without `cut` pixels at the top and the left, and 16 at the other edges."""
    truth, result = (image[:, cut[0] : -16, cut[1] : -16] for image in (truth, result))
    relative = np.square(truth - result).mean(axis=(1, 2)) / truth.mean(axis=(1, 2)) ** 2
    return float(100 / RATIO * np.sqrt(relative.mean()))


def _test_scenes() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for scene in sorted((data_folder() / "pan/test_reduced").iterdir()):
        yield scene.name, load(scene / "pan.tif"), load(scene / "reference.tif")


def pan(folder: Path) -> Rows:
    """ERGAS of `fast`, over that of the aligned pair on the same pixels."""
    names = ["Shift of 12 coarse", "Shift of 0.4", "Bands 6 apart", "Turn of 6", "Warp of 2"]
    yield ["Scene", "Aligned ERGAS", *names]
    for name, sharp, truth in _test_scenes():
        side = max(truth.shape[1:])
        aligned = fuse(folder, sharp, seen(truth), "fast")
        cases = [
            (seen(truth, shift(0, 12 * RATIO)), (16, 16 + 12 * RATIO)),
            (seen(truth, shift(0.4, 0)), (16, 16)),
            (seen(truth, offsets=np.resize(BAND_OFFSETS, (len(truth), 2))), (16, 16)),
            (seen(truth, turn(6, side)), (16, 16)),
            (seen(truth, warp(2, side)), (16, 16)),
        ]
        costs = [
            ergas(truth, fuse(folder, sharp, coarse, "fast"), cut) / ergas(truth, aligned, cut)
            for coarse, cut in cases
        ]
        yield [name, ergas(truth, aligned), *costs]


def sweep(folder: Path) -> Rows:
    """The same, as a shift grows."""
    shifts = (0.05, 0.1, 0.2, 0.5, 1, 2)
    yield ["Scene", *shifts]
    for name, sharp, truth in _test_scenes():
        aligned, *others = (
            ergas(truth, fuse(folder, sharp, seen(truth, shift(0, across)), "fast"))
            for across in (0, *shifts)
        )
        yield [name, *(other / aligned for other in others)]


def cube(name: str, side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A cube mirrored to `side`, its means over Landsat's bands, and its wavelengths."""
    folder = data_folder() / "hsi/cubes" / name
    truth, wavelengths = load(folder / "cube.tif"), np.loadtxt(folder / "wavelengths.txt")
    truth = np.pad(truth, [(0, 0), *((0, side - have) for have in truth.shape[1:])], "symmetric")
    means = [truth[(wavelengths >= a) & (wavelengths <= b)].mean(axis=0) for a, b in _LANDSAT]
    return truth, noisy(np.array(means)), wavelengths


def noisy(image: np.ndarray) -> np.ndarray:
    """At 35 dB."""
    noise = np.random.default_rng(len(image)).standard_normal(image.shape, np.float32)
    return image + noise * np.sqrt(np.square(image).mean()) * 10 ** (-35 / 20)


def psnr(truth: np.ndarray, result: np.ndarray) -> float:
    errors = np.square(truth - result)[:, 16:-16, 16:-16].mean(axis=(1, 2))
    return float(np.mean(10 * np.log10(truth.max(axis=(1, 2)) ** 2 / errors)))


def cubes(folder: Path) -> Rows:
    """PSNR of `regression`, and the dB that each fault costs."""
    yield ["Cube", "Aligned PSNR", "Warp of 1 coarse pixel", "SWIR 0.3 coarse pixel off"]
    for name in ("hymap_berlin", "salinas_a"):
        truth, sharp, wavelengths = cube(name, 240)
        faults = [(), (warp(RATIO, 200),), (None, np.outer(wavelengths > 1000, [0.3 * RATIO, 0]))]
        aligned, *others = (
            psnr(truth, fuse(folder, sharp, noisy(seen(truth, *fault)), "regression"))
            for fault in faults
        )
        yield [name, aligned, *(aligned - other for other in others)]


def field_error(found: np.ndarray, wanted: np.ndarray) -> float:
    """The root mean square, without a border of 4 coarse pixels."""
    return float(np.sqrt(np.square(found - wanted)[:, 4:-4, 4:-4].sum(axis=0).mean()))


def our_field(fine: np.ndarray, coarse: np.ndarray) -> np.ndarray:
    """In fine pixels, at each coarse one."""
    pair = Pair(Image.of(fine), Image.of(coarse), Geometry((RATIO, RATIO)))
    displacement = measure_pair(pair, QUIET)[0].displacement
    return RATIO * displacement.on_grid(*(np.arange(side) for side in coarse.shape[1:]))


def peer(_folder: Path) -> Rows:
    """The field's error in fine pixels. GeFolki gets its best of several window sizes."""
    from gefolki.algorithm import EFolki

    yield ["Scene", "Ours", "GeFolki"]
    for name, sharp, truth in _test_scenes():
        field = warp(2, max(truth.shape[1:]))
        coarse, wanted = seen(truth, field), np.array(field(*centres(truth.shape)))
        terms = np.vstack([coarse.reshape(len(coarse), -1), np.ones(coarse[0].size)]).T
        intensity = terms @ np.linalg.lstsq(terms, seen(sharp).ravel(), None)[0]
        enlarged = ndimage.zoom(
            intensity.reshape(coarse.shape[1:]), RATIO, mode="reflect", grid_mode=True
        )
        blurred = ndimage.gaussian_filter(sharp[0], _SIGMA).astype(float)
        theirs = []
        for radii in ([32, 24, 16, 8], [32, 24, 16], [32, 24]):
            across, down = EFolki(enlarged, blurred, iteration=4, radius=radii, rank=4, levels=3)
            found = [ndimage.map_coordinates(x, centres(truth.shape)) for x in (down, across)]
            theirs.append(field_error(np.array(found), wanted))
        yield [name, field_error(our_field(sharp, coarse), wanted), min(theirs)]


def _timed(fine: Path, coarse: Path, output: Path) -> tuple[float, float]:
    start = time.process_time()
    options = FusionOptions(overviews=False)
    workflows.dccnp(fine, coarse, output, model="fast", options=options, progress=QUIET)
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return time.process_time() - start, int(peak) / 1024


def speed(folder: Path, side: int = 8192) -> Rows:
    """CPU seconds of `fast`, file to file, and the process's peak memory (on Linux)."""
    scene = data_folder() / "pan/test_reduced/quickbird_dgif_park"
    sharp, truth = load(scene / "pan.tif"), load(scene / "reference.tif")
    mirrored = np.pad(sharp.astype(np.uint16), [(0, 0), *[(0, side - 256)] * 2], "symmetric")
    fine = save(folder / "fine.tif", mirrored, 1)
    del mirrored
    yield ["Pair", "CPU seconds", "MB"]
    for name, field in (("aligned", None), ("warped", warp(3, 3000))):
        coarse = save(folder / "coarse.tif", seen(truth, field, shape=(side, side)).astype("u2"), 4)
        with get_context("spawn").Pool(1) as pool:
            yield [name, *pool.apply(_timed, (fine, coarse, folder / "o.tif"))]


if __name__ == "__main__":
    gdal.UseExceptions()
    with tempfile.TemporaryDirectory() as scratch:
        for table in (pan, sweep, cubes, peer, speed):
            if table.__name__ in sys.argv[1:] or not sys.argv[1:]:
                print(table.__doc__)
                print_table(table(Path(scratch)))
