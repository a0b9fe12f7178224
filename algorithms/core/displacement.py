"""How far a coarse image's content lies from where its georeferencing says."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .splines import Spline

_INVERSE_STEPS = 6  # each gains a factor of the field's slope, which is a few tenths at most


@dataclass(frozen=True)
class Displacement:
    """Band b of the coarse pixel at index p shows the ground that the fine image has at

        p + shift + field(p) + offsets[b]

    All are (rows, columns) of coarse pixels.

    Attributes:
        shift: What the whole image shares.
        field: What varies over it, as two bands; None if nothing does.
        offsets: (band, 2), for bands that lie apart; None if none do.
    """

    shift: tuple[float, float] = (0.0, 0.0)
    field: Spline | None = None
    offsets: np.ndarray | None = None

    @property
    def is_shift(self) -> bool:
        """Whether moving the grid corrects all of it, with no resampling."""
        return self.field is None and self.offsets is None

    @property
    def is_zero(self) -> bool:
        return self.is_shift and not any(self.shift)

    @property
    def largest(self) -> float:
        """A bound on its length, anywhere and in any band."""
        varying = np.hypot(*self.field.coefficients).max() if self.field else 0
        apart = 0 if self.offsets is None else np.hypot(*self.offsets.T).max()
        return float(np.hypot(*self.shift) + varying + apart)

    @property
    def padding(self) -> int:
        """The whole pixels by which the field can move the image past its own edges."""
        return int(np.abs(self.field.coefficients).max()) if self.field else 0

    def shifted(self, rows: float, cols: float) -> Displacement:
        return replace(self, shift=(float(self.shift[0] + rows), float(self.shift[1] + cols)))

    def with_field_times(self, factor: float) -> Displacement:
        if self.field is None or factor == 0:
            return replace(self, field=None)
        scaled = np.float32(factor) * self.field.coefficients
        return replace(self, field=replace(self.field, coefficients=scaled))

    def at(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """Evaluates the shift plus the field, as (2, ...), at positions of any one shape."""
        varying = self.field.at(rows, cols) if self.field else np.zeros((2, *rows.shape), "f")
        return np.asarray((varying.T + np.array(self.shift, np.float32)).T)

    def on_grid(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """Evaluates it as (2, row, column), at each crossing of the given rows and columns."""
        shape = (2, len(rows), len(cols))
        varying = self.field.on_grid(rows, cols) if self.field else np.zeros(shape, np.float32)
        return np.asarray(varying + np.array(self.shift, np.float32)[:, None, None])


def inverse(field: Spline) -> Spline:
    """Gives the field that leads back: from p + field(p) to p."""
    nodes = np.array(np.meshgrid(*field.node_positions(), indexing="ij"))
    forward = field.at(*nodes)
    back = -forward
    for _ in range(_INVERSE_STEPS):
        back = -field.at(*(nodes + back))
    # Only what it differs by from the negated field is interpolated, as that is far smaller.
    rest = Spline.through(back + forward, field.origin, field.spacing)
    return replace(field, coefficients=rest.coefficients - field.coefficients)
