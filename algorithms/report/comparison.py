"""The report of `compare`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..core.grid import Window
from ..core.image import Image, scattered_windows
from .display import Stretch, colour_bands
from .page import Page
from .scores import MEANINGS, add_pictures, panels

if TYPE_CHECKING:
    from ..files.bands import Band

_NATIVE_CROP = 112  # pixels; three of them across the page are at about 3:1
_COLUMNS = 3


@dataclass(frozen=True)
class Pictures:
    """The images that the report shows.

    Args:
        bands: The coarse layer's bands.
        truth: A window of that layer.
        reduced: Each method's result for that window, one scale down.
        guide: A crop of the sharp layer.
        native: Each method's result for that crop.
    """

    bands: Sequence[Band]
    truth: Image
    reduced: Mapping[str, Image]
    guide: Image
    native: Mapping[str, Image]


def comparison_page(
    facts: Mapping[str, str], rows: Sequence[Sequence[object]], pictures: Pictures
) -> Page:
    """Makes the page for `Ranking.rows`, under a table of `facts`."""
    headings = [str(heading) for heading in rows[0]]
    indices = [name for name in headings if name in MEANINGS]
    forms = [name for name in headings if name.startswith("ERGAS ")]

    def columns(*names: str) -> list[list[object]]:
        return [[row[headings.index(name)] for name in names] for row in rows]

    page = Page(f"The best method on this scene is {rows[1][1]}", facts)
    page.section(
        "Ranking",
        "Both layers were made coarser and fused back to the coarse layer's own pixel size, so "
        "that this layer is the truth (Wald's protocol). Methods are ranked by their mean ERGAS; "
        "the method called cubic is plain enlargement, without fusion.",
    )
    page.table(columns("rank", "method", *indices))
    page.section(
        "By form",
        "The clean form is exactly a blur of the truth. The others are as vendors deliver an "
        "image: sampled on another grid, with noise and jitter, and then resampled by a cubic "
        "kernel, by nearest neighbour, or after sharpening. On a large scene, each form is tried "
        "on another window.",
    )
    page.table(columns("method", *forms))
    page.section(
        "At native resolution",
        "There is no truth here. Invented texture is what the sharp layer does not explain on "
        "ground of low contrast, over the same for plain enlargement; above 1.1 it shows. The "
        "crushed share is that of pixels far darker than any in the coarse layer; it should be "
        "under 0.005. Times are for one core, without fitting, reading and writing.",
    )
    page.table(columns("method", *headings[-3:]))
    _add_native_crops(page, pictures)
    page.section("One scale down", "The pictures below are of the cubic form.")
    add_pictures(page, pictures.truth, pictures.reduced, pictures.bands)
    page.section("What the indices mean")
    page.table([["Index", "Best", "What it means"], *([name, *MEANINGS[name]] for name in indices)])
    return page


def _add_native_crops(page: Page, pictures: Pictures) -> None:
    plain = pictures.native["cubic"]
    crop = max(
        scattered_windows(Window.whole(plain.shape), _NATIVE_CROP),
        key=lambda w: w.cut(plain.valid).sum() * (1e-9 + w.cut(pictures.guide.data[0]).std()),
    )
    guide = pictures.guide.read(crop)
    grey = Image(guide.data.mean(axis=0, keepdims=True), guide.valid)
    crops = {name: image.read(crop) for name, image in pictures.native.items()}
    # The best result's range, as plain enlargement's would burn out every sharp detail.
    stretch = Stretch.of(next(iter(crops.values())), colour_bands(pictures.bands))
    shown = {"sharp layer": Stretch.of(grey, [0, 0, 0]).rgba(grey)}
    shown.update({name: stretch.rgba(image) for name, image in crops.items()})
    lines = -(-len(shown) // _COLUMNS)
    height = lines * 10.5 / _COLUMNS * min(crop.height / crop.width, 1.2)
    with page.figure("Crops at native resolution", height, lines, _COLUMNS) as axes:
        panels(axes, shown)
