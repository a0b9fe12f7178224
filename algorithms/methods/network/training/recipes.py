"""Training schedules."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """How a network is trained.

    Args:
        steps: The length of the whole schedule.
        batch: Patches a step.
        patch: A patch's side, in pixels.
        rate: The highest learning rate.
        final_share: The share of the rate at which the last two layers learn under Adam.
        weight_decay: The decay in one step, divided by the rate.
        anneal: Whether the rate first rises and then falls to 0.
        squared_loss: Whether the squared error replaces the pseudo-Huber loss.
        muon: Whether all convolutions but the last learn by Muon instead of Adam.
        offsets: Whether biases and shifts learn. A network that starts without them then stays
            exactly proportional to its input.
        pool: How many examples are held at once.
        patches_per_example: How many are cut from each before a new one replaces it.
    """

    steps: int
    batch: int
    patch: int
    rate: float
    final_share: float = 1.0
    weight_decay: float = 0.0
    anneal: bool = True
    squared_loss: bool = False
    muon: bool = True
    offsets: bool = True
    pool: int = 64
    patches_per_example: int = 64


RECIPES = {
    "standard": Recipe(steps=20_000, batch=8, patch=56, rate=1e-3, weight_decay=0.2),
    # Section 4.2.1 of DCCNP's paper (Huang et al. 2020).
    "paper": Recipe(
        steps=45_100,
        batch=128,
        patch=41,
        rate=1e-4,
        final_share=0.1,
        anneal=False,
        squared_loss=True,
        muon=False,
    ),
}
