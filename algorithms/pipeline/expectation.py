"""The one sentence in which a run says how good it expects its result to be."""

from __future__ import annotations

import numpy as np

from ..core.progress import band_list
from .result import Result

_NO_GAIN = 0.95  # of plain enlargement's error


def expectation(result: Result) -> str:
    """Sums up the guard's trials, for the sharpened bands that are written."""
    planned, errors, tried = result.plan, {}, False
    for step, fitted in zip(planned.steps, result.steps):
        coarse, verdict = fitted.pair.coarse, fitted.fit.verdict
        if verdict:
            # A bad band is only enlarged.
            shares = np.ones(len(coarse.bands))
            shares[coarse.usable] = verdict.errors
            kept = zip(step.group.places, coarse.bands, shares)
            errors.update({place: share for place, band, share in kept if not band.empty})
        tried |= bool(verdict) and planned.writes(step.group)
    if not tried:
        why = "on this scene" if planned.steps[planned.main].is_ours else "for a published method"
        return f"How much better this is than plain enlargement could not be tried {why}."
    written = {number: errors[at] for number, at in enumerate(planned.written) if at in errors}
    plain = [number for number, share in written.items() if share > _NO_GAIN]
    if len(plain) == len(written):
        return "Expect this to be no better than plain enlargement."
    gain = 1 - np.mean([share for share in written.values() if share <= _NO_GAIN])
    sentence = (
        f"Expect about {5 * min(round(20 * gain), 19)}% less error than plain enlargement has"
    )
    if not plain:
        return f"{sentence}."
    names = band_list(plain, dict(enumerate(band.name for band in result.outline.bands)))
    return f"{sentence}, but no gain in band{'s' * (len(plain) > 1)} {names}."
