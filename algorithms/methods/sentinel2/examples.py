"""What the network learns from: crops one scale down, under varied blurs, flaws and band sets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.grid import Window
from ...core.image import Image, per_band
from ...core.pair import Chip, Pair, Sample
from ...core.resample import high_pass
from ...measurement.sensor import Sensor
from ..estimator.estimator import Estimator
from ..network.training.collage import objects
from ..network.training.examples import Example
from .bands import BANDS, GUIDES, SWIR, Layout, centres
from .channels import Sentinel2Channels
from .reduction import OWN_BLURS, REAL_DELIVERY, Reduction, with_measured_blur

_SIDE = 96  # pixels of 20 m
_KNEE = 2.0  # errors beyond this many times the linear estimate's typical one count only linearly
_SUBSET_SHARE = 0.2  # of the examples, which lack some bands
_SOFTENING = (-0.3, 0.7)  # the share of the short-wave infrared's detail that is taken away
_NOISE = 0.04  # at most, of a band's deviation; reduction averages the sensor's own away
_PAINTED_SHARE = 0.15
_OBJECTS_SHARE = 0.15
_COLOUR_NODES = (490, 560, 665, 760, 865, 1610, 2190)  # nm; an object's spectrum bends there

Painter = Callable[[np.ndarray, np.ndarray, np.random.Generator], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Sentinel2Examples:
    """Gives the example of any number, the same each time.

    Attributes:
        scenes: Pairs of `GUIDES` and `BANDS`, in that order, each at least 96 coarse pixels a side.
        painters: Each paints a kind of ground into bands of given wavelengths. It gives them as
            the 20 m detectors see them, and as the 10 m ones do.
        seed: Draws the examples.
    """

    scenes: Sequence[Pair]
    painters: Sequence[Painter] = ()
    seed: int = 0

    def __call__(self, number: int) -> Example:
        rng = np.random.default_rng([self.seed, 1, number])
        layout, reduction = _layout(rng), _reduction(rng)
        # A real scene's estimate is fitted to far more kinds of ground than one crop holds.
        crops = [self._crop(rng) for _ in range(rng.choice([1, 1, 2, 3]))]
        softening = rng.uniform(*_SOFTENING) * (rng.random() < 0.5)
        grounds = [self._ground(_softened(crop, softening), reduction, rng) for crop in crops]
        cases = [reduction.case(g, bands.with_bands(layout.slots), layout) for g, bands in grounds]
        chips = [_noisy(case.chip, rng) if reduction.delivery else case.chip for case in cases]
        chips = with_measured_blur(chips)
        sensor = Sensor.measure(Sample.of(chips))
        encoding, truth = Sentinel2Channels.of(chips, sensor, layout), cases[0].truth
        estimate = Estimator.fit(chips, sensor).estimate(chips[0])
        linear, channels = encoding.network_input(estimate, chips[0].whole)
        wanted = np.zeros((len(BANDS), *truth.shape), np.float32)
        wanted[layout.slots] = (truth.data - linear) / per_band(encoding.output_units)
        typical = np.sqrt(np.square(wanted).sum(axis=0).mean())
        metric = np.diag(np.isin(range(len(BANDS)), layout.slots) / (_KNEE * typical))
        return Example(channels, wanted, truth.valid, metric, encoding.conditions)

    def _ground(
        self, crop: Chip, reduction: Reduction, rng: np.random.Generator
    ) -> tuple[Image, Image]:
        """Gives the guides and the true bands on one grid, at times with other ground in them."""
        guides, count = reduction.guides(crop), len(GUIDES)
        truth = seen = np.vstack([guides.data, crop.coarse.data])
        wavelengths = np.array(centres([*GUIDES, *BANDS]))
        if self.painters and rng.random() < _PAINTED_SHARE:
            paint = self.painters[int(rng.integers(len(self.painters)))]
            truth, seen = paint(truth, wavelengths, rng)

        def colour() -> np.ndarray:
            return np.interp(wavelengths, _COLOUR_NODES, rng.standard_normal(len(_COLOUR_NODES)))

        added = objects(truth, colour, rng) if rng.random() < _OBJECTS_SHARE else 0
        truth, seen = ((one + added).astype(np.float32) for one in (truth, seen))
        return Image(seen[:count], guides.valid), Image(truth[count:], crop.coarse.valid)

    def _crop(self, rng: np.random.Generator) -> Chip:
        # By side and not by area, or the largest scene would be half of all that is seen.
        sides = np.sqrt([np.prod(scene.coarse.shape) for scene in self.scenes])
        scene = self.scenes[rng.choice(len(sides), p=sides / sides.sum())]
        row, col = (int(rng.integers(side - _SIDE + 1)) for side in scene.coarse.shape)
        window = scene.geometry.fine_window(Window(row, col, _SIDE, _SIDE), scene.fine.shape)
        return scene.chip(window)[0]


def _softened(chip: Chip, share: float) -> Chip:
    """Softens the short-wave infrared, which differs in that from scene to scene. A network that
    had not seen this would take it for blur to be undone."""
    bands = chip.coarse.data.copy()
    bands[SWIR] -= np.float32(share) * high_pass(bands[SWIR])
    return replace(chip, coarse=replace(chip.coarse, data=bands))


def _layout(rng: np.random.Generator) -> Layout:
    slots = list(range(len(BANDS)))
    if rng.random() < _SUBSET_SHARE:
        usual = [[4, 5], [0, 1, 2], [3, 4, 5], [3, 4], [0], [4]]
        drawn = rng.permutation(slots)[: rng.integers(1, len(slots))].tolist()
        slots = usual[rng.integers(len(usual))] if rng.random() < 0.6 else drawn
    return Layout(list(range(len(GUIDES))), slots)


def _reduction(rng: np.random.Generator) -> Reduction:
    """Draws a reduction: as real products are made, or a clean one around the usual protocols."""
    kind = str(rng.choice(["delivered", "mtf", "block means", "any"], p=[0.36, 0.2, 0.22, 0.22]))
    # The red edge's blur, the guides' over it, and how far each band has a blur of its own.
    ranges = {
        "delivered": [(0.33, 0.46), (1.0, 1.2), (0.3, 1.1)],
        "mtf": [(0.44, 0.49), (1.06, 1.16), (0.8, 1.1)],
        "block means": [(0.33, 0.38), (0.97, 1.04), (-0.1, 0.15)],
        "any": [(0.3, 0.54), (0.95, 1.18), (-0.3, 1.2)],
    }[kind]
    sigma, softer, own = (rng.uniform(*limits) for limits in ranges)
    if kind == "any":
        own *= np.interp(sigma, [0.35, 0.4], [0, 1])  # no MTFs are as sharp as block means
    sigmas = sigma * OWN_BLURS**own * np.exp(rng.normal(0, 0.015, len(BANDS)))
    delivery = replace(
        REAL_DELIVERY,
        turn=rng.uniform(-25, 25),
        jitter=rng.uniform(0.02, 0.12),
        band_offset=rng.uniform(0.01, 0.07),
        stagger=float(rng.random() < 0.85),
        noise=rng.uniform(0, 0.01),
        order=int(rng.choice([0, 1, 3], p=[0.1, 0.05, 0.85])),
        seed=int(rng.integers(2**31)),
    )
    return Reduction(round(sigma * softer, 2), sigmas, delivery if kind == "delivered" else None)


def _noisy(chip: Chip, rng: np.random.Generator) -> Chip:
    level = _NOISE * rng.random() ** 2

    def noisy(image: Image) -> Image:
        deviation = per_band(level * image.data.std(axis=(1, 2)))
        noise = deviation * rng.standard_normal(image.data.shape, np.float32)
        return replace(image, data=image.data + noise)

    return replace(chip, fine=noisy(chip.fine), coarse=noisy(chip.coarse))
