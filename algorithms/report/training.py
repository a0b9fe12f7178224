"""The report of a training run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from .page import Page


def training_page(losses: Sequence[float], scores: Mapping[int, float], kept_step: int) -> Page:
    facts = {"Steps": str(len(losses)), "Model saved": f"step {kept_step}"}
    if scores:
        facts["Held-out ERGAS"] = (
            f"{next(iter(scores.values())):.4f} at the start, {scores[kept_step]:.4f} when saved"
        )
    page = Page("Training", facts)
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
