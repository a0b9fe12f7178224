"""Putting a pair's measurement into words, for the log, reports, the dialog and the file."""

from __future__ import annotations

import numpy as np

from ..core.grid import gain_for_sigma
from ..core.progress import band_list
from ..core.settings import FusionOptions
from ..files.alignment import lower_label
from ..measurement.measurement import Measurement, Outcome
from ..measurement.search import reach_for
from .raster_pair import RasterPair

SURE = 0.5  # see `Blur`
LATTICE = 65  # points a side at which the displacement is summarised


def facts(pair: RasterPair, found: Measurement, options: FusionOptions) -> dict[str, str]:
    """Describes what was `found` of a pair that is not lined up yet, as label and text."""
    source = "measured" if found.blur.sure > SURE else "partly assumed"
    listed = {
        "Displacement": _displacement_text(pair, found, options),
        "Band offsets": _offsets_text(pair, found),
        "Blur": f"an MTF of {gain_for_sigma(found.blur.sigma):.2f} at Nyquist "
        f"({'given' if options.mtf else source})",
        "Ratio": f"{pair.geometry.ratio:.4g}",
    }
    return {label: text for label, text in listed.items() if text}


def largest_displacement(pair: RasterPair, found: Measurement) -> float:
    """Gives the longest displacement anywhere in the overlap, in fine pixels."""
    return float(np.linalg.norm(_vectors(pair, found), axis=1).max())


def _vectors(pair: RasterPair, found: Measurement) -> np.ndarray:
    """Gives the (count, 2) displacements in fine pixels, all over the overlap and in every band."""
    displacement, area = found.displacement, pair.sources.coarse_overlap
    rows, cols = (np.linspace(span.start, span.stop - 1, LATTICE) for span in area.slices)
    vectors = displacement.on_grid(rows, cols).reshape(2, -1).T
    if displacement.offsets is not None:
        vectors = (vectors[:, None] + displacement.offsets).reshape(-1, 2)
    return np.asarray(vectors * pair.geometry.step)


def _displacement_text(pair: RasterPair, found: Measurement, options: FusionOptions) -> str:
    if found.outcome is Outcome.FEATURELESS:
        return "unknown, as the layers share too few features"
    if found.outcome is Outcome.MISMATCHED:
        return "unknown, as the layers do not match"
    if found.displacement.is_zero:
        return "none; the layers are aligned, with no shift to correct"
    vectors = _vectors(pair, found)
    rows, cols = vectors.mean(axis=0)
    pixels = np.linalg.norm(vectors, axis=1)
    distances = _spread(pixels, "fine pixels", 2)
    if (metres := pair.metres(vectors)) is not None:
        decimals = int(np.clip(2 - np.floor(np.log10(metres.max() + 1e-9)), 0, 4))
        distances += f", or {_spread(metres, 'm', decimals)}"
    state = f"corrected, to the {options.align_to} layer's positions"
    if not options.coregister:
        state = "not corrected, as `coregister` is off"
    return f"{distances}; mean shift: {_pair_text(rows, cols)}; {state}"


def _pair_text(rows: float, cols: float) -> str:
    return f"{rows:.2f} rows and {cols:.2f} columns".replace("-0.00", "0.00")


def _spread(values: np.ndarray, unit: str, decimals: int) -> str:
    mean, low, high = (f"{x:.{decimals}f}" for x in (values.mean(), values.min(), values.max()))
    return f"{mean} {unit}" + (" throughout" if low == high else f" on average ({low} to {high})")


def _offsets_text(pair: RasterPair, found: Measurement) -> str:
    offsets = found.displacement.offsets
    if offsets is None:
        return ""
    parts = []
    for offset in dict.fromkeys(map(tuple, offsets[offsets.any(axis=1)])):
        bands = np.array(pair.coarse.usable)[(offsets == offset).all(axis=1)].tolist()
        rows, cols = np.multiply(offset, pair.geometry.step)
        parts.append(f"{band_list(bands, pair.coarse.names)} by {_pair_text(rows, cols)}")
    return f"bands {', '.join(parts)} of fine pixels, from the rest"


def mismatch(pair: RasterPair) -> str:
    return (
        f"does not match {lower_label(pair.fine)} at any shift up to {reach_for(pair.sources)} of "
        "its pixels, though both show features"
    )
