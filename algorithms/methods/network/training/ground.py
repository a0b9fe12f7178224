"""Cases by Wald's protocol, varied over band sets, PANs, ratios, sensors and vendors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ....core.degradation import Case, at_coarse_scale, reduce_image, simulate
from ....core.delivery import Delivery
from ....core.grid import Geometry, Window, sigma_for_gain
from ....core.image import Image, mix_bands, per_band
from ....core.pair import Chip, Sample
from ....core.resample import Resampler, high_pass, smooth
from ....core.sensors import TYPICAL_GAIN
from ....estimation.spectra import frequencies, from_spectrum, to_spectrum
from ....estimation.statistics import SceneStatistics
from ....measurement.sensor import Sensor
from ...estimator.estimator import Estimator
from ..architecture import Architecture
from ..channels import PanChannels
from ..direct import Normalisation
from ..forms import BANDS
from .collage import collage, with_objects
from .examples import MAX_SIDE, Example

_USUAL_RATIO = 4.0
_KNEE = 2.5  # errors beyond this many times the linear estimate's typical one count only linearly
_LOW_CONTRAST = 0.1  # of the mean contrast; flatter ground weighs no more
_LEAST_ERROR = 0.4  # deviations; smooth ground must not outweigh the rest
_PAN_BLURS = (0.15, 0.55)  # sigmas; a gain of 0.15 beside the MS's 0.3 gives 0.38
_SMALLEST = 128  # pixels a side that shrinking leaves
_CLEAN_SHARE = 0.2  # of the cases, in which the MS is exactly a blur of the truth


@dataclass(frozen=True)
class Ground:
    """A real MS image as the target, and a PAN on the same grid.

    Args:
        pan: The real one, or None if each case is to make one up.
        ms: The target.
        ratio: The real pair's ratio of pixel sizes.
    """

    pan: Image | None
    ms: Image
    ratio: float = _USUAL_RATIO

    @classmethod
    def of(cls, chip: Chip) -> Ground:
        """Takes a piece of a measured pair, with the PAN reduced to the grid of the MS."""
        pan, ms = at_coarse_scale(chip)
        ratio = _USUAL_RATIO if chip.geometry.same_grid else chip.geometry.ratio
        return cls(_as_sharp_as(pan, ms), ms, ratio)

    def cropped(self, rng: np.random.Generator) -> Ground:
        """Cuts out a random piece that is small enough for one example."""
        height, width = (min(side, MAX_SIDE) for side in self.ms.shape)
        row, col = rng.integers(np.subtract(self.ms.shape, (height, width)) + 1).tolist()
        window = Window(row, col, height, width)
        return replace(self, pan=self.pan and self.pan.read(window), ms=self.ms.read(window))

    def plain_case(self, delivery: Delivery | None) -> Case:
        """Simulates the pair one scale down, with a typical blur."""
        pan = self.pan or _made_up_pan(self.ms, np.random.default_rng(0))
        return simulate(pan, self.ms, Geometry((self.ratio, self.ratio)), delivery)

    def own_case(self, rng: np.random.Generator) -> Case:
        """Simulates the scene's own bands and ratio, as a random vendor would deliver them."""
        return _case(self.pan or _made_up_pan(self.ms, rng), self.ms, self.ratio, rng)

    def wald_case(self, rng: np.random.Generator, *, varied: bool) -> Case:
        """Simulates the scene by a clean reduction, as the published networks learn."""
        pan, ms = self._varied(rng) if varied else (self.pan or _made_up_pan(self.ms, rng), self.ms)
        # The protocol reduces a PAN by its own MTF, which leaves it softer than the MS.
        pan = Image(smooth(pan.filled(), round(rng.uniform(*_PAN_BLURS), 2)), pan.valid)
        return _case(pan, ms, _USUAL_RATIO if varied else self.ratio, rng, clean_share=1)

    def _varied(self, rng: np.random.Generator) -> tuple[Image, Image]:
        """Makes other ground of it, for the same sensor."""
        pan, ms = self.pan or _made_up_pan(self.ms, rng), self.ms
        if rng.random() < 0.3:
            pan, ms = _shrunk(pan, ms, rng)
        if rng.random() < 0.3:
            pan, ms = _harsher(pan, ms, rng)
        if rng.random() < 0.5:
            pan, ms = collage(pan, ms, rng)
        if rng.random() < 0.3:
            pan, ms = with_objects(pan, ms, rng)
        return pan, ms

    def varied_case(self, rng: np.random.Generator) -> Case:
        """Simulates the scene as some other sensor might have recorded it."""
        pan, ms = self._varied(rng)
        bands, sharp = (_in_units_of_detail(image.filled()) for image in (ms, pan))
        if rng.random() < 0.3:
            weights = rng.normal(0.05, 0.2, (1, len(bands)))
            sharp += smooth(mix_bands(weights, bands), round(rng.uniform(0.3, 0.5), 2))
        # Restoration leaves a PAN a little too soft or too sharp.
        sharp += np.float32(rng.normal(0, 0.15)) * high_pass(sharp, 0.6)
        if rng.random() < 0.3:
            sharp += np.float32(rng.uniform(0, 0.2)) * rng.standard_normal(sharp.shape, np.float32)
        ratio = rng.choice([4, 2, 3, rng.uniform(2, 8)], p=[0.64, 0.17, 0.06, 0.13])
        mixed = _other_bands(bands, rng)
        case = _case(Image(sharp, pan.valid), Image(mixed, ms.valid), float(ratio), rng)
        return _with_soft_band(case, rng) if rng.random() < 0.1 else case


def _with_soft_band(case: Case, rng: np.random.Generator) -> Case:
    """Blurs one coarse band further, as the optics do at the longest wavelengths."""
    coarse = case.chip.coarse
    data, band = coarse.filled().copy(), rng.integers(len(coarse.data))
    data[band] = smooth(data[band], round(rng.uniform(0.35, 0.6), 2))
    return replace(case, chip=replace(case.chip, coarse=Image(data, coarse.valid)))


def _in_units_of_detail(data: np.ndarray) -> np.ndarray:
    return np.asarray(data / per_band(np.maximum(high_pass(data).std(axis=(1, 2)), 1e-12)))


def _shrunk(pan: Image, ms: Image, rng: np.random.Generator) -> tuple[Image, Image]:
    """Reduces both images by a random factor, so that no network learns them by heart."""
    step = round(rng.uniform(1, max(min(ms.shape) / _SMALLEST, 1)), 1)
    rows, cols = (int(side / step) for side in ms.shape)
    resampler = Resampler(Geometry((step, step), sigma=0.3), ms.shape, (rows, cols))
    return reduce_image(pan, resampler), reduce_image(ms, resampler)


def _harsher(pan: Image, ms: Image, rng: np.random.Generator) -> tuple[Image, Image]:
    """Makes bright ground far brighter, as white roofs are where no tone curve has tamed them."""
    stack = np.concatenate([pan.filled(), ms.filled()])
    haze = per_band(np.quantile(stack[:, ::4, ::4], 0.001, axis=(1, 2)))
    brightness = np.maximum(_in_units_of_detail(stack - haze).mean(axis=0), 0)
    factor = (0.3 + brightness / max(float(brightness.mean()), 1e-12)) ** rng.uniform(0.2, 1)
    stack = (haze + (stack - haze) * factor).astype(np.float32)
    return Image(stack[:1], pan.valid), Image(stack[1:], ms.valid)


def _other_bands(bands: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Makes up the bands of another sensor."""
    count = len(bands)
    if rng.random() < 0.4:
        bands = mix_bands(np.eye(count) + rng.uniform(-0.1, 0.25, (count, count)), bands)
    draw = rng.random()
    if draw < 0.1:
        return bands[:3]  # in most products, the visible bands
    if draw < 0.17:
        return np.asarray(bands[rng.permutation(count)[: rng.integers(1, count + 1)]])
    if draw < 0.4:
        # Bands in between, as an 8-band sensor has.
        weights = rng.dirichlet(np.full(count, 0.3), rng.choice([1, 2, 4, 4]))
        between = [_made_up_band(bands, row, rng.uniform(0, 0.25), rng) for row in weights]
        return np.concatenate([bands, *between])
    return bands


def _made_up_pan(ms: Image, rng: np.random.Generator) -> Image:
    weights = rng.dirichlet(np.full(len(ms.data), 2.0))
    weights[3:] *= rng.random() < 0.8  # some PANs end before the near infrared
    return Image(_made_up_band(ms.filled(), weights, 0.06, rng), ms.valid)


def _made_up_band(
    bands: np.ndarray, weights: np.ndarray, spread: float, rng: np.random.Generator
) -> np.ndarray:
    """Mixes a new band. It also sees between the others, so its weights `spread` by material."""
    colour = mix_bands(rng.normal(0, 1, (1, len(bands))), _in_units_of_detail(bands))
    colour = np.tanh((colour - colour.mean()) / max(float(colour.std()), 1e-12))
    between = mix_bands(rng.normal(0, spread, (1, len(bands))), bands - bands.mean(axis=0))
    return np.asarray(mix_bands(weights[None], bands) + colour * between)


def _case(
    pan: Image, ms: Image, ratio: float, rng: np.random.Generator, clean_share: float = _CLEAN_SHARE
) -> Case:
    row, col = -rng.integers(0, max(1, round(ratio)), 2)
    sigma = sigma_for_gain(TYPICAL_GAIN) * float(np.exp(rng.normal(0, 0.06)))
    if rng.random() < 0.25:
        sigma = rng.uniform(0.36, 0.85)
    geometry = Geometry((ratio, ratio), (float(row), float(col)), round(sigma, 2))
    if rng.random() < clean_share:
        return simulate(pan, ms, geometry)
    case = simulate(pan, ms, geometry, Delivery.random(rng))
    # Measuring reads some of a delivered image's aliasing as blur.
    measured = round(case.chip.geometry.sigma + rng.uniform(-0.02, 0.12), 2)
    return replace(case, chip=replace(case.chip, geometry=replace(geometry, sigma=measured)))


def _as_sharp_as(pan: Image, ms: Image) -> Image:
    """Filters the PAN so that its detail is as strong as the MS's at every frequency.

    Otherwise a soft target would teach the network to blur, and a sharp one to ring.
    """
    pan_data, ms_data = pan.filled(), ms.filled()
    valid = pan.valid & ms.valid
    weights = np.linalg.lstsq(
        high_pass(ms_data, 2.0)[:, valid].T, high_pass(pan_data, 2.0)[0, valid], rcond=1e-4
    )[0]
    intensity = mix_bands(weights[None], ms_data)[0]
    spectra = [to_spectrum(image) for image in (intensity, pan_data[0])]
    frequency = 12 * np.hypot(*frequencies(pan.shape))
    rings = frequency.astype(int).ravel()
    shared, own = (np.bincount(rings, (s * spectra[1]).ravel()) + 1e-30 for s in spectra)
    response = np.clip(shared / own / (shared[1:3] / own[1:3]).mean(), 0.05, 2.5)
    response[:2] = 1
    passed = spectra[1] * np.interp(frequency, np.arange(len(response)) + 0.5, response)
    return Image(from_spectrum(passed).astype(np.float32)[None], pan.valid)


def _beyond_scene_gains(wanted: np.ndarray, detail: np.ndarray) -> np.ndarray:
    """Takes out of `wanted` what a stronger or sharper copy of the PAN's detail would give.

    No patch shows that part. A network would learn it by heart for the training scenes, and then
    soften or harden others; how sharp the PAN should be is left to restoration and to taste.
    """
    basis = np.stack([detail, high_pass(detail)])
    flat = basis.reshape(2, -1)
    gram, products = flat @ flat.T, flat @ wanted.reshape(len(wanted), -1).T
    return np.asarray(wanted - mix_bands(np.linalg.lstsq(gram, products, rcond=1e-6)[0].T, basis))


def _visibility(detail: np.ndarray) -> np.ndarray:
    """Weighs errors by how much they show: most where the PAN is smooth. The mean weight is 1."""
    energy = smooth(detail * detail, 1.5)
    visibility = (energy / (energy.mean() + 1e-30) + np.float32(_LOW_CONTRAST)) ** -0.25
    return np.asarray(visibility / visibility.mean())


def example_of(case: Case, mixes: int) -> Example:
    """Encodes a case for the network. Errors count as in ERGAS, relative to the estimator's own."""
    chip, valid = case.chip, case.truth.valid
    sensor = Sensor.measure(Sample.of([chip]))
    encoding = PanChannels.of([chip], sensor, mixes)
    fused, inputs = encoding.network_input(Estimator.fit([chip], sensor).estimate(chip), chip.whole)
    lacking = encoding.encode(case.truth.data - fused)
    wanted = _beyond_scene_gains(lacking * valid, inputs[-2] * valid)
    to_bands = encoding.error_weights[:, None] * encoding.decoder
    metric = np.linalg.qr(np.vstack([to_bands, np.zeros((mixes, mixes))]), mode="r")
    error = np.sqrt(np.square(mix_bands(metric, wanted)).sum() / max(valid.sum(), 1))
    weights = _visibility(high_pass(chip.sharp[0], 1.0)) * valid
    return Example(inputs, wanted, weights, metric / max(_KNEE * error, 1e-9), encoding.conditions)


def direct_example(case: Case, channels: int) -> Example:
    """Encodes a case for a published network. Errors count relative to plain enlargement's."""
    chip, valid = case.chip, case.truth.valid
    normalisation = Normalisation(SceneStatistics.of([chip]))
    inputs, wanted = (
        normalisation.network_input(chip, chip.whole, channels),
        normalisation(case.truth.data),
    )
    error = np.sqrt(np.square((wanted - inputs[:BANDS]) * valid).sum() / max(valid.sum(), 1))
    metric = np.eye(BANDS, dtype=np.float32) / max(error, _LEAST_ERROR)
    return Example(inputs, wanted, valid.astype(np.float32), metric, np.zeros(0, np.float32))


@dataclass(frozen=True)
class Examples:
    """An endless, repeatable series of examples.

    Args:
        places: The windows of each place, which are drawn by place and then evenly.
        shares: How often each place is drawn, relative to the others.
        any_sensor: Whether to imitate other ground and, for our own networks, other sensors.
        shape: The network that they are for.
        seed: Draws the whole series.
    """

    places: Sequence[Sequence[Ground]]
    shares: Sequence[float]
    any_sensor: bool
    shape: Architecture
    seed: int

    def __call__(self, number: int) -> Example:
        rng = np.random.default_rng([self.seed, 1, number])
        place = self.places[
            rng.choice(len(self.places), p=np.divide(self.shares, sum(self.shares)))
        ]
        ground = place[int(rng.integers(len(place)))].cropped(rng)
        if not self.shape.pansharpens:
            return direct_example(ground.wald_case(rng, varied=self.any_sensor), self.shape.inputs)
        case = ground.varied_case(rng) if self.any_sensor else ground.own_case(rng)
        return example_of(case, self.shape.outputs)
