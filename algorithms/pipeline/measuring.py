"""Measuring the inputs, correcting them by what was found, and telling the user."""

from __future__ import annotations

from dataclasses import replace
from itertools import islice

import numpy as np

from ..core.displacement import Displacement
from ..core.grid import Geometry, Window, gain_for_sigma
from ..core.image import Source, scattered_windows
from ..core.pair import RIM, Pair, trusted_count
from ..core.progress import Progress, band_list
from ..core.sources import BandSubset, mostly_valid
from ..core.tiling import on_one_core
from ..core.warping import Guide, Moved, at_fine_positions
from ..files.alignment import lower_label
from ..measurement.consensus import without_disagreements
from ..measurement.enlargement import shrunk
from ..measurement.measurement import (
    MIN_PIXELS,
    Measurement,
    TooFewPixelsError,
    Verdict,
    measure_pair,
)
from ..measurement.search import reach_for
from ..measurement.soft_bands import Sharpened, find_soft_bands
from .inputs import Inputs

_SHARPNESS_WINDOWS = 8
_FRINGING = 1.0  # fine pixels; a displacement this large shows as coloured fringes
_SURE = 0.5  # see `Blur`
_FEW_PIXELS = 12 * 12  # coarse
_LATTICE = 65  # points a side at which the displacement is summarised


def measure(
    inputs: Inputs,
    progress: Progress,
    *,
    find_ratio: bool = True,
    must_match: bool = True,
    harmless: float = 0,
) -> Inputs:
    """`inputs` with its measurement, its samples and its own blur, and with its images lined up.

    The sample covers the whole overlap, whatever the extent, so that a part of a scene comes out
    as it would within the whole.

    Args:
        inputs: The opened layers.
        progress: Receives what was found.
        find_ratio: Whether a coarse image that was delivered enlarged is reduced again.
        must_match: Whether to refuse layers that do not match, unless `coregister` is off.
        harmless: The fine pixels under which a displacement counts as none.
    """
    try:
        found = on_one_core(
            lambda: measure_pair(
                inputs.pair, progress, find_ratio=find_ratio, blur_is_known=bool(inputs.options.mtf)
            )
        )
    except TooFewPixelsError as error:
        raise inputs.coarse.refusal(
            f"has {f'under {MIN_PIXELS}' if error.args[0] else 'no'} valid pixels where "
            f"{lower_label(inputs.fine)} has any; check both layers' nodata values"
        ) from None
    if found.enlargement > 1:
        inputs = _shrunk(inputs, found.enlargement)
    if found.verdict is Verdict.MISMATCHED and must_match and inputs.options.coregister:
        raise inputs.coarse.refusal(
            f"{_mismatch(inputs)}; check that both show one place at about one date, and that "
            "their CRSs and georeferencing are right (a fusion with `coregister` off takes them as "
            "they lie)"
        )
    inputs = replace(
        inputs, measurement=found, unmoved=inputs, samples=found.samples, ground=found.ground
    )
    if 0 < (largest := _largest_displacement(inputs)) < harmless:
        progress.log(f"A displacement of up to {largest:.2f} fine pixels is taken as none.")
        found = replace(found, displacement=Displacement(), guide=None)
        inputs = replace(inputs, measurement=found)
    _tell(inputs, found, progress)
    is_unsure = found.blur.sure <= _SURE or trusted_count(found.ground) < _FEW_PIXELS
    if must_match and is_unsure and not (inputs.geometry.same_grid or inputs.options.mtf):
        progress.warn(
            f"{inputs.coarse.label} shows too little of {lower_label(inputs.fine)} for its blur to "
            "be measured surely; give `mtf` if you know it."
        )
    return _lined_up(inputs, found, progress)


def facts(inputs: Inputs) -> dict[str, str]:
    """What was measured, as label and text, for the log, reports and the dialog.

    It is empty for inputs that have not been through `measure`.
    """
    found = inputs.measurement
    if found is None:
        return {}
    source = "measured" if found.blur.sure > _SURE else "partly assumed"
    listed = {
        "Displacement": _displacement_text(inputs, found),
        "Band offsets": _offsets_text(inputs, found),
        "Blur": f"an MTF of {gain_for_sigma(found.blur.sigma):.2f} at Nyquist "
        f"({'given' if inputs.options.mtf else source})",
        "Ratio": f"{inputs.geometry.ratio:.4g}",
        **inputs.findings,
    }
    return {label: text for label, text in listed.items() if text}


def _largest_displacement(measured: Inputs) -> float:
    """In fine pixels."""
    found = measured.measurement
    return float(np.linalg.norm(_vectors(measured, found), axis=1).max()) if found else 0.0


def _vectors(inputs: Inputs, found: Measurement) -> np.ndarray:
    """(count, 2): the displacement in fine pixels, all over the overlap and in every band."""
    displacement = found.displacement
    area = (inputs.unmoved or inputs).pair.coarse_overlap
    rows, cols = (np.linspace(span.start, span.stop - 1, _LATTICE) for span in area.slices)
    vectors = displacement.on_grid(rows, cols).reshape(2, -1).T
    if displacement.offsets is not None:
        vectors = (vectors[:, None] + displacement.offsets).reshape(-1, 2)
    return np.asarray(vectors * inputs.geometry.step)


def _displacement_text(inputs: Inputs, found: Measurement) -> str:
    if found.verdict is Verdict.FEATURELESS:
        return "unknown, as the layers share too few features"
    if found.verdict is Verdict.MISMATCHED:
        return "unknown, as the layers do not match"
    if found.displacement.is_zero:
        return "none; the layers are aligned, with no shift to correct"
    vectors = _vectors(inputs, found)
    rows, cols = vectors.mean(axis=0)
    pixels = np.linalg.norm(vectors, axis=1)
    distances = _spread(pixels, "fine pixels", 2)
    if (metres := inputs.metres(vectors)) is not None:
        decimals = int(np.clip(2 - np.floor(np.log10(metres.max() + 1e-9)), 0, 4))
        distances += f", or {_spread(metres, 'm', decimals)}"
    state = f"corrected, to the {inputs.options.align_to} layer's positions"
    if not inputs.options.coregister:
        state = "not corrected, as `coregister` is off"
    return f"{distances}; mean shift: {_pair_text(rows, cols)}; {state}"


def _pair_text(rows: float, cols: float) -> str:
    return f"{rows:.2f} rows and {cols:.2f} columns".replace("-0.00", "0.00")


def _spread(values: np.ndarray, unit: str, decimals: int) -> str:
    mean, low, high = (f"{x:.{decimals}f}" for x in (values.mean(), values.min(), values.max()))
    return f"{mean} {unit}" + (" throughout" if low == high else f" on average ({low} to {high})")


def _offsets_text(inputs: Inputs, found: Measurement) -> str:
    offsets = found.displacement.offsets
    if offsets is None:
        return ""
    parts = []
    for offset in dict.fromkeys(map(tuple, offsets[offsets.any(axis=1)])):
        bands = np.array((inputs.unmoved or inputs).coarse.usable)[
            (offsets == offset).all(axis=1)
        ].tolist()
        rows, cols = np.multiply(offset, inputs.geometry.step)
        parts.append(f"{band_list(bands, inputs.coarse.names)} by {_pair_text(rows, cols)}")
    return f"bands {', '.join(parts)} of fine pixels, from the rest"


def _mismatch(inputs: Inputs) -> str:
    return (
        f"does not match {lower_label(inputs.fine)} at any shift up to {reach_for(inputs.pair)} of "
        "its pixels, though both show features"
    )


def _tell(inputs: Inputs, found: Measurement, progress: Progress) -> None:
    coarse, fine = inputs.coarse.label, lower_label(inputs.fine)
    if found.enlargement > 1:
        progress.log(
            f"{coarse} is about {found.enlargement} times as coarse as its pixels, and is treated "
            "so."
        )
    if found.disagreement:
        progress.log(
            "Strong features that differ between the layers, such as clouds, glints or tall "
            "buildings, are left out of the fitting."
        )
    for label, text in facts(inputs).items():
        progress.log(f"{label}: {text}.")
    largest = _largest_displacement(inputs)
    if found.verdict is Verdict.MISMATCHED:
        progress.warn(
            f"{coarse} {_mismatch(inputs)}, so they are taken as they lie, perhaps out of line."
        )
    elif found.verdict is Verdict.FEATURELESS:
        progress.warn(
            f"{coarse} and {fine} share too few features to check that they line up, so they are "
            "taken as they lie."
        )
    elif not inputs.options.coregister and largest > _FRINGING:
        progress.warn(
            f"{coarse} lies up to {largest:.1f} fine pixels off {fine}, which leaves coloured "
            "fringes; turn `coregister` on to correct that."
        )


def _shrunk(inputs: Inputs, factor: int) -> Inputs:
    coarse = inputs.coarse
    pair = shrunk(Pair(inputs.fine.source, coarse.source, inputs.geometry), factor)
    georeference = coarse.georeference.regridded(Geometry((factor, factor)))
    coarse = replace(coarse, source=pair.coarse, georeference=georeference)
    return replace(inputs, coarse=coarse, geometry=pair.geometry)


def _lined_up(inputs: Inputs, found: Measurement, progress: Progress) -> Inputs:
    """With either image moved as the options say. The measurement's chips suit the default."""
    inputs = replace(inputs, geometry=replace(inputs.geometry, sigma=found.blur.sigma))
    options, displacement = inputs.options, found.displacement
    if displacement.is_zero:
        return inputs
    if not options.coregister:
        return _sampled_again(inputs, found, progress)
    _warn_of_lost_ground(inputs, found, progress)
    if options.align_to == "fine":
        return _with_coarse_moved(inputs, displacement, found.guide)
    inputs = replace(
        inputs, fine=replace(inputs.fine, source=moved_like_the_fine(inputs.fine.source, inputs))
    )
    inputs = _with_coarse_moved(inputs, Displacement(offsets=displacement.offsets), found.guide)
    return _sampled_again(inputs, found, progress)


def moved_like_the_fine(source: Source, measured: Inputs) -> Source:
    """Further bands on the fine grid, moved as `measure` moved that image, if it did."""
    found, unmoved, options = measured.measurement, measured.unmoved, measured.options
    if not (found and unmoved and options.coregister and options.align_to == "coarse"):
        return source
    if found.displacement.field is None and not any(found.displacement.shift):
        return source
    return Moved(source, unmoved.geometry, found.displacement)


def classes_moved_like_the_coarse(classes: Inputs, measured: Inputs) -> Inputs:
    """Class bands on the coarse grid, moved as `measure` moved that image, by nearest neighbour."""
    found, options = measured.measurement, measured.options
    if not (found and options.coregister and options.align_to == "fine"):
        return classes
    pair = Pair(classes.fine.source, classes.coarse.source, classes.geometry)
    moved = at_fine_positions(pair, replace(found.displacement, offsets=None), nearest=True)
    coarse = replace(classes.coarse, source=moved.coarse)
    return replace(classes, coarse=coarse, geometry=moved.geometry)


def _with_coarse_moved(inputs: Inputs, displacement: Displacement, guide: Guide | None) -> Inputs:
    """Bad bands were not measured. They move with the nearest usable one, and have no guide."""
    fine, coarse = inputs.fine, inputs.coarse
    distances = np.abs(np.arange(len(coarse.bands))[:, None] - coarse.usable)
    nearest = distances.argmin(axis=1)
    if displacement.offsets is not None:
        displacement = replace(displacement, offsets=displacement.offsets[nearest])
    if guide:
        guide = guide.of_bands(nearest)
        guide = replace(guide, slopes=guide.slopes * (distances == 0).any(axis=1)[:, None])
    pair = Pair(BandSubset(fine.source, fine.usable), coarse.source, inputs.geometry)
    moved = at_fine_positions(pair, displacement, guide)
    padding = displacement.padding
    georeference = coarse.georeference.of_window(Window(-padding, -padding, *moved.coarse.shape))
    coarse = replace(coarse, source=moved.coarse, georeference=georeference)
    return replace(inputs, coarse=coarse, geometry=moved.geometry)


def _sampled_again(inputs: Inputs, found: Measurement, progress: Progress) -> Inputs:
    samples = inputs.pair.sample(progress, search=found.searched)
    if trusted_count(samples) < MIN_PIXELS:
        return inputs
    ground = on_one_core(lambda: without_disagreements(samples, progress))
    return replace(inputs, samples=samples, ground=ground)


def _warn_of_lost_ground(inputs: Inputs, found: Measurement, progress: Progress) -> None:
    """Of the strip that the image which moves no longer reaches."""
    step, origin = np.array(inputs.geometry.step), np.array(inputs.geometry.origin)
    spans = (np.linspace(span.start, span.stop, 4 * _LATTICE) for span in inputs.area.slices)
    places = np.stack(np.meshgrid(*spans), axis=-1).reshape(-1, 2)
    moves = found.displacement.at(*((places - origin) / step - 0.5).T).T
    if inputs.options.align_to == "fine":
        moved = inputs.coarse
        rim = float(RIM)
        sources = (places - origin) / step - moves
    else:
        moved = inputs.fine
        rim = inputs.geometry.ratio
        sources = places + moves * step
    lost = ((sources < -rim) | (sources > np.add(moved.shape, rim))).any(axis=1).mean()
    if lost:
        progress.warn(
            f"{moved.label} no longer covers about {max(lost, 0.001):.1%} of the output once it is "
            "moved into line, so a strip at the edge is nodata."
        )


def with_equally_sharp_bands(inputs: Inputs, progress: Progress) -> Inputs:
    """`inputs` with its enlarged MSI bands sharpened."""
    fine = inputs.fine
    windows = scattered_windows(inputs.pair.overlap, 128)
    images = list(islice(mostly_valid(fine.source, windows, progress), _SHARPNESS_WINDOWS))
    soft = on_one_core(lambda: find_soft_bands(images, fine.usable)) if images else []
    if soft:
        progress.log(
            f"The guide's bands {band_list((band.index for band in soft), fine.names)} are coarser "
            "than their pixels, and are first sharpened with the others."
        )
        inputs = replace(inputs, fine=replace(fine, source=Sharpened(fine.source, soft)))
    return inputs
