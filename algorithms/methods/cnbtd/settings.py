"""The parameters of 2D-CNBTD."""

from __future__ import annotations

from dataclasses import dataclass

from ...core.errors import FusionError
from ...core.parameters import File, Number, Settings, Switch, declared, tr
from ...core.settings import SEED, TABLES, PathLike

MAX_TERMS = 64
MAX_RANK = 128
MAX_COLUMNS = 1600  # R x L, the width of the factors A and B; time grows with its square


@dataclass(frozen=True)
class CnbtdSettings(Settings):
    """The settings of 2D-CNBTD. `terms` is the paper's R and `rank` its L; 0 chooses from the data.

    `smoothness`, `penalty` and `proximal` are its lambda, mu and beta, for data with a peak of 1.

    Example:
        >>> published = CnbtdSettings(terms=10, rank=20, smoothness=0.1, refine=False)
        >>> published == PAPER_CNBTD
        True
    """

    terms: int = declared(
        0,
        Number(
            tr("R (spectra)"),
            tr(
                "How many spectra every pixel is a mix of: the number of endmembers. 0 chooses it "
                "from the data."
            ),
            name="R",
            limits=(0, MAX_TERMS),
            lowest_means=tr("From the data"),
        ),
    )
    rank: int = declared(
        0,
        Number(
            tr("L (spatial rank)"),
            tr(
                "How much detail each abundance map of the decomposition can hold: more is "
                "sharper. 0 chooses it from the data."
            ),
            name="L",
            limits=(0, MAX_RANK),
            lowest_means=tr("From the data"),
        ),
    )
    smoothness: float = declared(
        0.001,
        Number(
            tr("Lambda (smoothness)"),
            tr(
                "The weight of total variation: more gives smoother maps and spectra, and 0 the "
                "plain decomposition."
            ),
            name="LAMBDA",
            advanced=True,
            limits=(0, 1000),
        ),
    )
    penalty: float = declared(
        0.01,
        Number(
            tr("Mu (penalty)"),
            tr(
                "How firmly the solver enforces smoothness in each step. It changes the speed of "
                "convergence more than the result."
            ),
            name="MU",
            advanced=True,
            limits=(1e-6, 1000),
        ),
    )
    proximal: float = declared(
        0.01,
        Number(
            tr("Beta (damping)"),
            tr("Holds each iteration near the one before: more is steadier and slower."),
            name="BETA",
            advanced=True,
            limits=(0, 1000),
        ),
    )
    iterations: int = declared(
        40,
        Number(
            tr("Iterations"),
            tr("The most that the solver runs; it stops earlier once it has converged."),
            advanced=True,
            limits=(1, 10_000),
        ),
    )
    seed: int = declared(0, SEED)
    refine: bool = declared(
        True,
        Switch(
            tr("Refine"),
            tr(
                "Correct the product of the factors by what it leaves of both layers, so that rare "
                "spectra survive. Without it, the output is exactly that product."
            ),
        ),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.terms * self.rank > MAX_COLUMNS:
            raise FusionError(
                f"`rank` cannot be {self.rank} with R = {self.terms}, as R x L is limited to "
                f"{MAX_COLUMNS}; give a value from 1 to {MAX_COLUMNS // self.terms}.",
                "rank",
            )

    def check_sizes(self, bands: int, shape: tuple[int, int]) -> None:
        """Refuses an R above the HSI's usable `bands`, or an L above a side of the overlap."""
        if self.terms > bands:
            raise FusionError(
                f"`terms` cannot be {self.terms}, as the HSI has {bands} usable bands; give a "
                f"value from 1 to {bands}, or 0 to choose it from the data.",
                "terms",
            )
        if self.rank > min(shape):
            raise FusionError(
                f"`rank` cannot be {self.rank}, as the layers share {shape[1]} x {shape[0]} fine "
                f"pixels; give a value from 1 to {min(shape)}, or 0 to choose it from the data.",
                "rank",
            )


@dataclass(frozen=True)
class Unmixing(Settings):
    """What the endmembers are, and how their abundances are written."""

    endmember_file: PathLike | None = declared(
        None,
        File(
            tr("Own endmembers"),
            tr(
                "A CSV table with a column for each spectrum, and a row for each band or a column "
                "of wavelengths. They are used as they are, and set R."
            ),
            filter=TABLES,
        ),
    )
    sum_to_one: bool = declared(
        False,
        Switch(
            tr("Abundances sum to one"),
            tr("Write each material's share of a pixel, without the pixel's brightness."),
        ),
    )


DEFAULT_CNBTD = CnbtdSettings()
PAPER_CNBTD = CnbtdSettings(10, 20, smoothness=0.1, penalty=0.01, proximal=0.01, refine=False)
