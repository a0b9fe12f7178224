"""The page of a time series: a thumbnail for each date, and the table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from .page import Page


def series_page(
    facts: Mapping[str, str],
    thumbnails: Iterable[tuple[np.ndarray | None, str, str]],
    rows: Sequence[Sequence[object]],
) -> Page:
    """Lays out the `thumbnails`, each as RGBA bytes, its date and a few words."""
    page = Page("Time series", facts)
    page.section("Dates", "All have one stretch. Grey is nodata.")
    page.gallery(thumbnails)
    page.section(
        "Table",
        "The shift is how far a date lay off the reference, in pixels. The misfit is how far its "
        "result, reduced again, is from its worst coarse band, over that band's deviation.",
    )
    page.table(rows)
    return page
