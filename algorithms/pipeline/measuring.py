"""Measuring a pair, lining it up, and telling the user."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..core.displacement import Displacement
from ..core.pair import RIM, Sample, trusted_count
from ..core.progress import Progress
from ..core.settings import FusionOptions
from ..core.tiling import on_one_core
from ..files.alignment import lower_label
from ..measurement.consensus import sample_of
from ..measurement.measurement import (
    MIN_PIXELS,
    Measurement,
    Outcome,
    TooFewPixelsError,
    measure_pair,
)
from .alignment import Alignment, at_true_size
from .facts import LATTICE, SURE, facts, largest_displacement, mismatch
from .raster_pair import RasterPair

_FRINGING = 1.0  # fine pixels; a displacement this large shows as coloured fringes
_FEW_PIXELS = 12 * 12  # coarse


class MeasuredPair(NamedTuple):
    """A pair in line and with its own blur, a sample of it, how it was moved, and that in words."""

    pair: RasterPair
    sample: Sample
    alignment: Alignment
    facts: Mapping[str, str]


def measure(
    pair: RasterPair,
    options: FusionOptions,
    progress: Progress,
    *,
    find_ratio: bool = True,
    must_match: bool = True,
    harmless: float = 0,
) -> MeasuredPair:
    """Measures a pair's displacement and blur, and corrects it as the options say.

    The sample covers the whole overlap, whatever the extent, so that a part of a scene comes out
    as it would within the whole.

    Args:
        pair: The opened layers.
        options: Say whether to line them up, and which keeps its positions.
        progress: Receives what was found.
        find_ratio: Whether a coarse image that was delivered enlarged is reduced again.
        must_match: Whether to refuse layers that do not match, unless `coregister` is off.
        harmless: The fine pixels under which a displacement counts as none.
    """
    try:
        found, sample = on_one_core(
            lambda: measure_pair(
                pair.sources, progress, find_ratio=find_ratio, blur_is_known=bool(options.mtf)
            )
        )
    except TooFewPixelsError as error:
        raise pair.coarse.refusal(
            f"has {f'under {MIN_PIXELS}' if error.args[0] else 'no'} valid pixels where "
            f"{lower_label(pair.fine)} has any; check both layers' nodata values"
        ) from None
    unmoved = at_true_size(pair, found.enlargement)
    if found.outcome is Outcome.MISMATCHED and must_match and options.coregister:
        raise pair.coarse.refusal(
            f"{mismatch(unmoved)}; check that both show one place at about one date, and that "
            "their CRSs and georeferencing are right (a fusion with `coregister` off takes them as "
            "they lie)"
        )
    if 0 < (largest := largest_displacement(unmoved, found)) < harmless:
        progress.log(f"A displacement of up to {largest:.2f} fine pixels is taken as none.")
        found = replace(found, displacement=Displacement(), guide=None)
    _tell(unmoved, found, sample, options, progress)
    is_unsure = found.blur.sure <= SURE or trusted_count(sample.inliers) < _FEW_PIXELS
    if must_match and is_unsure and not (unmoved.geometry.same_grid or options.mtf):
        progress.warn(
            f"{pair.coarse.label} shows too little of {lower_label(pair.fine)} for its blur to "
            "be measured surely; give `mtf` if you know it."
        )
    alignment = Alignment(found, unmoved.geometry, None)
    if options.coregister and not found.displacement.is_zero:
        alignment = replace(alignment, moves="coarse" if options.align_to == "fine" else "fine")
        _warn_of_lost_ground(unmoved, alignment, progress)
    pair = alignment.lined_up(pair)
    # The measurement's chips have the coarse image moved.
    if alignment.moves != "coarse" and not found.displacement.is_zero:
        chips = pair.sources.sample(progress, search=sample.searched)
        if trusted_count(chips) >= MIN_PIXELS:
            sample = on_one_core(lambda: sample_of(chips, progress))
    return MeasuredPair(pair, sample, alignment, facts(unmoved, found, options))


def _tell(
    pair: RasterPair, found: Measurement, sample: Sample, options: FusionOptions, progress: Progress
) -> None:
    coarse, fine = pair.coarse.label, lower_label(pair.fine)
    if found.enlargement > 1:
        progress.log(
            f"{coarse} is about {found.enlargement} times as coarse as its pixels, and is treated "
            "so."
        )
    if sample.disagreement:
        progress.log(
            "Strong features that differ between the layers, such as clouds, glints or tall "
            "buildings, are left out of the fitting."
        )
    for label, text in facts(pair, found, options).items():
        progress.log(f"{label}: {text}.")
    largest = largest_displacement(pair, found)
    if found.outcome is Outcome.MISMATCHED:
        progress.warn(
            f"{coarse} {mismatch(pair)}, so they are taken as they lie, perhaps out of line."
        )
    elif found.outcome is Outcome.FEATURELESS:
        progress.warn(
            f"{coarse} and {fine} share too few features to check that they line up, so they are "
            "taken as they lie."
        )
    elif not options.coregister and largest > _FRINGING:
        progress.warn(
            f"{coarse} lies up to {largest:.1f} fine pixels off {fine}, which leaves coloured "
            "fringes; turn `coregister` on to correct that."
        )


def _warn_of_lost_ground(pair: RasterPair, alignment: Alignment, progress: Progress) -> None:
    """Warns of the strip that the image which moves no longer reaches."""
    step, origin = np.array(pair.geometry.step), np.array(pair.geometry.origin)
    spans = (np.linspace(span.start, span.stop, 4 * LATTICE) for span in pair.area.slices)
    places = np.stack(np.meshgrid(*spans), axis=-1).reshape(-1, 2)
    moves = alignment.found.displacement.at(*((places - origin) / step - 0.5).T).T
    if alignment.moves == "coarse":
        moved = pair.coarse
        rim = float(RIM)
        sources = (places - origin) / step - moves
    else:
        moved = pair.fine
        rim = pair.geometry.ratio
        sources = places + moves * step
    lost = ((sources < -rim) | (sources > np.add(moved.shape, rim))).any(axis=1).mean()
    if lost:
        progress.warn(
            f"{moved.label} no longer covers about {max(lost, 0.001):.1%} of the output once it is "
            "moved into line, so a strip at the edge is nodata."
        )
