"""What a fusion method is. QGIS reads this at start-up, so it imports little."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Optional, Protocol

from ..core.keeping import NOTHING_KEPT, Kept
from ..core.parameters import Settings
from ..core.progress import Progress, band_list

if TYPE_CHECKING:
    import numpy as np

    from ..core.degradation import Case
    from ..core.grid import Window
    from ..core.pair import Chip, Pair
    from ..measurement.sensor import Sensor

Wavelengths = Sequence[Optional[float]]  # one for each band, in nm, or None if it is not known


@dataclass(frozen=True)
class Scene:
    """A measured pair, to which a method is fitted. It holds only the usable bands.

    Attributes:
        pair: Both whole images, aligned and with the measured blur.
        samples: A bounded set of chips, spread over the overlap.
        ground: The same chips, without the ground on which the two images disagree.
        nominal_sigma: The blur that the sensor should have, in coarse pixels.
        numbers: The user's number for each coarse band, for messages.
        guide_numbers: The same for the fine image's bands.
        positions: The coarse bands' wavelengths in nm, or else their numbers.
        guide_positions: The same for the fine image's bands.
        response: (fine band, coarse band), where it is known. Rows of zeros are not.
        names: The coarse bands' names, by their numbers less 1.
        guide_names: The same for the fine image's bands.
        kept: Where a method can keep the slow parts of its fit from one preview to the next.
    """

    pair: Pair
    samples: Sequence[Chip]
    ground: Sequence[Chip]
    nominal_sigma: float
    numbers: np.ndarray
    guide_numbers: np.ndarray
    positions: np.ndarray
    guide_positions: np.ndarray
    response: np.ndarray | None
    names: Mapping[int, str] = field(default_factory=dict)
    guide_names: Mapping[int, str] = field(default_factory=dict)
    kept: Kept = NOTHING_KEPT

    def naming(self, which: np.ndarray | list[int]) -> str:
        """Some of the coarse bands, for the start of a sentence."""
        indices = self.numbers[which] - 1
        return f"Band{'s' * (len(indices) > 1)} {band_list(indices, self.names)}"

    @cached_property
    def sensor(self) -> Sensor:
        """Both images' noise, and how the coarse one was blurred and resampled."""
        from ..measurement.sensor import Sensor

        return self.kept.then("sensor")(
            lambda _: Sensor.measure(self.ground, self.samples, self.response), Progress()
        )


class Fitted(Protocol):
    """A method that is ready for one scene. It is called from several threads at once."""

    @property
    def reach(self) -> float:
        """The coarse pixels, to each side, that a result's pixel depends on."""

    @property
    def bytes_per_pixel(self) -> float:
        """The working memory for each fine pixel of a tile."""

    def __call__(self, chip: Chip, window: Window, progress: Progress) -> np.ndarray:
        """The fused (band, row, column) float32 on `window` of `chip`, which the caller owns."""


@dataclass(frozen=True)
class FittedFunction:
    """A `Fitted` made of a plain function."""

    fuse: Callable[[Chip, Window, Progress], np.ndarray]
    reach: float
    bytes_per_pixel: float

    def __call__(self, chip: Chip, window: Window, progress: Progress) -> np.ndarray:
        return self.fuse(chip, window, progress)


def with_one_guide_band(guide: Wavelengths, _coarse: Wavelengths) -> bool:
    return len(guide) == 1


def with_any_bands(_guide: Wavelengths, _coarse: Wavelengths) -> bool:
    return True


@dataclass(frozen=True)
class Method:
    """A fusion method, as the registry lists it.

    Attributes:
        name: What users give as `method`.
        title: What a dialog shows.
        fit: Takes the scene, an instance of `settings`, and the run's progress. It should import
            SciPy and the like itself, so that listing the methods stays quick.
        settings: Declares the method's own parameters.
        takes: Whether it can fuse these fine bands with these coarse ones.
        check: Refuses settings that do not suit a pair, before any work.
        untouched: Whether, with these settings, its result must be written just as it is.
        agrees: Whether its result is made to agree with the coarse image. Ours are, and the
            published ones are not.
        on_trial: Carries a fitted method over to the guard's reduced scene, if `fit` should not.
        trial_cases: Reduces chips for the guard, if the fitted method has its own way.
        linear: The estimate that a fitted network corrects, on which the guard can fall back.
        tool: The dedicated tool that offers it.
        spectral: Whether it relates the two images' spectra. It then gets the spectral response,
            and can fuse images of one pixel size.
        bytes_per_thread: The buffers that it needs for a tile of any size.
        seconds_per_megapixel: Core-seconds for a million fine pixels, from the benchmarks, apart
            from what each band adds for any method.
        own_timing: The same as a fitted method has measured it, or 0, for one whose time a
            preview's window does not tell.
    """

    name: str
    title: str
    fit: Callable[[Scene, Any, Progress], Fitted]
    settings: type[Settings] = Settings
    takes: Callable[[Wavelengths, Wavelengths], bool] = with_one_guide_band
    check: Callable[[Any, Pair], object] = lambda settings, pair: None
    untouched: Callable[[Any], bool] = lambda settings: False
    agrees: bool = True
    on_trial: Callable[[Any, Scene, Progress], Fitted] | None = None
    trial_cases: Callable[[Any, Sequence[Chip]], list[Case]] = lambda fitted, chips: []
    linear: Callable[[Any], Fitted | None] = lambda fitted: None
    tool: str = "pansharpen"
    spectral: bool = False
    bytes_per_thread: float = 0.0
    seconds_per_megapixel: float = 0.0
    own_timing: Callable[[Any], float] = lambda fitted: 0.0
