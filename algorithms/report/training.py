"""The report of a training run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..core.grid import Window
from ..core.image import Image
from .display import Stretch, colour_bands
from .page import Page
from .scores import panels

if TYPE_CHECKING:
    from ..files.bands import Band

_CROP = Window(0, 0, 112, 112)  # three of them across the page are at about 3:1


def training_page(
    verdict: str, losses: Sequence[float], scores: Mapping[int, float], kept_step: int
) -> Page:
    """Makes a page with the `verdict`, and plots of the loss and the held-out scores."""
    page = Page("Training", {"Result": verdict, "Steps": str(len(losses))})
    with page.figure("Loss and held-out ERGAS", 3.6, 1, 2) as axes:
        groups = np.array_split(np.arange(len(losses)), min(len(losses), 60)) if losses else []
        axes[0].plot(
            [group[-1] + 1 for group in groups], [np.take(losses, group).mean() for group in groups]
        )
        axes[0].set(title="Training loss", xlabel="Step")
        axes[1].plot(list(scores), list(scores.values()), marker="o", markersize=3)
        axes[1].axvline(kept_step, color="grey", linestyle=":")
        axes[1].set(title="ERGAS on held-out ground", xlabel="Step")
    return page


def add_crops(page: Page, images: Mapping[str, Image], bands: Sequence[Band]) -> None:
    """Shows images of one piece of ground side by side, under the first one's stretch."""
    first = next(iter(images.values()))
    crop = _CROP.intersect(Window.whole(first.shape))
    stretch = Stretch.of(first.read(crop), colour_bands(bands))
    page.section("Held-out ground", "One scale down, with the starting and with the saved model.")
    height = 0.4 + 10.5 / len(images) * min(crop.height / crop.width, 1.2)
    with page.figure("A held-out crop", height, 1, len(images)) as axes:
        panels(axes, {name: stretch.rgba(image.read(crop)) for name, image in images.items()})
