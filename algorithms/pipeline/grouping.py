"""Sorting the bands of any layers into groups of one true resolution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from ..core.errors import FusionError
from ..core.grid import SAME_GRID_RATIO, Window
from ..core.image import Image, Source, scattered_windows
from ..core.progress import Progress
from ..core.sensors import HYPERSPECTRAL_BANDS
from ..core.sources import BandSubset, mostly_valid
from ..files.alignment import align, stack
from ..files.bands import Band, Role, band_names
from ..files.reader import Raster
from ..measurement.class_bands import find_class_bands
from ..measurement.enlargement import reduction
from ..measurement.interpolation import Interpolation, Original, find_interpolations
from ..measurement.soft_bands import find_soft_bands

FEWEST_UNDER_A_PAN = 3  # bands, for a multispectral image

_SAMPLE_SIDE = 128
_SAMPLE_WINDOWS = 4
_SENSOR_SIGMA = 0.5  # a sensor's usual blur, in its own pixels
_LEAST_FACTOR = 1.5  # a band that was enlarged less does not show it
_ALIKE_BLURS = 1.6  # the blurs measured for one instrument's bands differ by less than this

_Steps = tuple[float, float]  # the stored rows and columns to one true pixel


@dataclass(frozen=True)
class Group:
    """Bands of one kind and one true resolution, on one grid.

    Attributes:
        raster: These bands alone. Those that came enlarged are back on a coarser grid.
        places: Each band's index among the bands of all the layers.
        size: The true pixel size, in pixels of the layer that all were compared with.
        metres: The same on the ground, if that layer is georeferenced.
    """

    raster: Raster
    places: Sequence[int]
    size: float
    metres: float | None = None

    @property
    def role(self) -> Role | None:
        return self.raster.bands[0].role

    @property
    def is_image(self) -> bool:
        return self.raster.bands[0].is_image

    def is_coarser_than(self, size: float) -> bool:
        return self.size >= SAME_GRID_RATIO * size


class GroupsError(FusionError):
    """A refusal that came after the bands were grouped. A dialog still lists the `groups`."""

    def __init__(self, error: FusionError, groups: Sequence[Group]) -> None:
        super().__init__(str(error), error.parameter)
        self.groups = groups


def naming(*groups: Group) -> str:
    """Names the groups' bands, for the start of a sentence."""
    bands = [band for group in groups for band in group.raster.bands]
    return band_names(bands, (place for group in groups for place in group.places))


class _Kind(NamedTuple):
    """What the bands of a group share, on one stored grid."""

    role: Role | None = None
    interpolation: Interpolation | None = None
    steps: _Steps | None = None  # for an enlargement that cannot be undone
    is_reduced: bool = False  # by `steps`, here. Otherwise, measuring the pair finds by how much
    is_guide: bool = False

    @property
    def factor(self) -> float:
        if self.interpolation:
            return self.interpolation.factor
        return math.sqrt(math.prod(self.steps)) if self.steps else 1


def grouped(
    rasters: Sequence[Raster], guides: Sequence[Raster], reference: Raster, progress: Progress
) -> list[Group]:
    """Groups `rasters` and `guides`, which never mix, from the finest group to the coarsest.

    Bands are counted through `rasters` and then `guides`. Sizes are in pixels of `reference`.
    """
    layers = [*rasters, *guides]
    firsts = np.cumsum([0, *(len(layer.bands) for layer in layers)]).tolist()
    sizes = [align(reference, layer, progress.muted())[1].ratio for layer in layers]
    pixel = reference.pixel_metres
    groups = []
    for size, members in _clusters(sizes, SAME_GRID_RATIO).items():
        is_finest = size < SAME_GRID_RATIO * min(1, *sizes)
        kinds = _kinds([layers[member] for member in members], progress, is_finest=is_finest)
        parts: dict[_Kind, dict[int, list[int]]] = {}
        for member, own in zip(members, kinds):
            for index, kind in enumerate(own):
                kind = kind._replace(is_guide=member >= len(rasters))
                parts.setdefault(kind, {}).setdefault(member, []).append(index)
        for kind, indices in parts.items():
            subsets = [_subset(layers[m], indices[m], kind, progress) for m in indices]
            places = [firsts[member] + index for member in indices for index in indices[member]]
            metres = None if pixel is None else size * kind.factor * math.sqrt(pixel.prod())
            groups.append(Group(stack(subsets, progress), places, size * kind.factor, metres))
    return sorted(groups, key=lambda group: (group.size, group.role is Role.THERMAL))


def _clusters(values: Sequence[float], spread: float) -> dict[float, list[int]]:
    """Clusters values within a factor of `spread`, as indices by each cluster's least value."""
    starts: list[float] = []
    for value in sorted(values):
        if not starts or value >= spread * starts[-1]:
            starts.append(value)
    return {
        start: [index for index, value in enumerate(values) if start <= value < spread * start]
        for start in starts
    }


def _kinds(rasters: Sequence[Raster], progress: Progress, *, is_finest: bool) -> list[list[_Kind]]:
    """Classifies the bands of rasters of one pixel size. Pixels settle only what is not stated."""
    if not any(band.is_image for raster in rasters for band in raster.bands):
        return [[_Kind(band.role) for band in raster.bands] for raster in rasters]
    joined = stack(rasters, progress.muted())
    sample = _sample(joined, progress)
    bands = _with_classes_guessed(rasters, sample, progress)
    images = [index for index in joined.usable if bands[index].is_image]
    interpolations = [found for raster in rasters for found in _interpolations(raster, progress)]
    steps = [step for raster in rasters for step in _stated_steps(raster)]
    kinds = [_kind(*facts) for facts in zip(bands, steps, interpolations)]
    compared = [index for index in images if not steps[index]]
    # Among a spectrometer's bands, one may be smooth for want of signal.
    if sample and len(compared) > 1 and len(images) < HYPERSPECTRAL_BANDS:
        found = find_soft_bands(sample, compared)
        soft = [
            one for one in found if not (interpolations[one.index] or bands[one.index].resolution)
        ]
        has_pan = len(compared) - len(found) == 1
        factors = [max(band.own_sigma / _SENSOR_SIGMA, _LEAST_FACTOR) for band in soft]
        for factor, members in _clusters(factors, _ALIKE_BLURS).items():
            # On its guide's own grid, a pair shows its ratio reliably only as a PAN and its image.
            is_reduced = is_finest and not (has_pan and len(members) >= FEWEST_UNDER_A_PAN)
            for index in (soft[member].index for member in members):
                kinds[index] = _Kind(kinds[index].role, None, (factor, factor), is_reduced)
    # A bad or empty band shows nothing of its own resolution, so it stays with the most bands.
    usual = max((kinds[index] for index in images), key=kinds.count, default=_Kind())
    remaining = iter(
        kind if band.usable or not band.is_image else usual for kind, band in zip(kinds, bands)
    )
    return [list(islice(remaining, len(raster.bands))) for raster in rasters]


def _kind(band: Band, steps: _Steps | None, interpolation: Interpolation | None) -> _Kind:
    role = None if band.role is Role.SPECTRAL else band.role
    if not band.is_image or (band.resolution and not steps):
        return _Kind(role)
    # Undoing an enlargement exactly is better than reducing it.
    return _Kind(role, interpolation) if interpolation else _Kind(role, None, steps, bool(steps))


def _with_classes_guessed(
    rasters: Sequence[Raster], sample: Sequence[Image], progress: Progress
) -> list[Band]:
    """Calls a band ancillary if it looks like classes and nothing else is known of it."""
    bands = [band for raster in rasters for band in raster.bands]
    images = [index for index, band in enumerate(bands) if band.usable and band.is_image]
    if not sample or not images:
        return bands
    found = np.zeros(len(bands), bool)
    found[images] = find_class_bands([image.with_bands(images) for image in sample])
    found &= [band.role is None and not band.wavelength for band in bands]
    # In the midst of a spectrum, such a band is one that water vapour has saturated.
    found[HYPERSPECTRAL_BANDS:-HYPERSPECTRAL_BANDS] = False
    owners = [(one, index) for one in rasters for index in range(len(one.bands))]
    for owner, index in compress(owners, found):
        progress.warn(
            f"{owner.label} seems to hold classes in band {owner.bands[index].name or index + 1}, "
            "which is not sharpened and guides nothing; if it is an image, say so in `roles`."
        )
    return [replace(band, role=Role.ANCILLARY) if yes else band for band, yes in zip(bands, found)]


def _stated_steps(raster: Raster) -> list[_Steps | None]:
    """Gives the stored pixels to one true pixel, for each band that is said to be coarser."""
    metres = raster.pixel_metres if any(band.resolution for band in raster.bands) else None
    pixel = np.ones(2) if metres is None else metres
    steps: list[_Steps | None] = []
    for band in raster.bands:
        # Rounding gives the bands of several files on one grid the same steps.
        rows, cols = np.maximum((band.resolution or 0) / pixel, 1).round(1).tolist()
        steps.append((rows, cols) if math.sqrt(rows * cols) >= SAME_GRID_RATIO else None)
    return steps


def _sample(raster: Raster, progress: Progress) -> list[Image]:
    windows = scattered_windows(Window.whole(raster.shape), _SAMPLE_SIDE)
    images = mostly_valid(raster.source, islice(windows, 10 * _SAMPLE_WINDOWS), progress)
    return list(islice((image for image in images if min(image.shape) > 8), _SAMPLE_WINDOWS))


def _interpolations(raster: Raster, progress: Progress) -> list[Interpolation | None]:
    """Finds the enlargements that can be undone. A spectrometer's bands all share one, or none."""
    found = find_interpolations(raster.source, progress)
    if len(found) >= HYPERSPECTRAL_BANDS:
        found = [max((found[index] for index in raster.usable), key=found.count)] * len(found)
    if raster.georeference.transform:
        return found
    # Without a geotransform, the large pixels have to cover the same extent as the small ones.
    return [
        one if one and not any([*one.cut, *np.mod(raster.shape, one.factor)]) else None
        for one in found
    ]


def _subset(raster: Raster, indices: list[int], kind: _Kind, progress: Progress) -> Raster:
    bands = [raster.bands[index] for index in indices]
    raster = replace(
        raster,
        source=BandSubset(raster.source, indices),
        bands=[replace(band, role=kind.role or band.role) for band in bands],
    )
    source: Source
    if kind.interpolation:
        geometry, source = kind.interpolation.geometry, Original(raster.source, kind.interpolation)
        how = f"({kind.interpolation.kernel}); their own pixels are used"
    elif kind.steps and kind.is_reduced:
        source = reduced = reduction(raster.source, kind.steps)
        geometry, how = reduced.geometry, "or so; they are reduced first"
    else:
        return raster
    progress.log(
        f"{raster.label} has {len(indices)} band(s) that were enlarged {kind.factor:.3g} times "
        f"{how}."
    )
    return replace(raster, source=source, georeference=raster.georeference.regridded(geometry))
