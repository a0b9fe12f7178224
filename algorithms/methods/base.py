"""What a fusion method is. QGIS reads this at start-up, so it imports little."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, Optional, Protocol, TypeVar
from weakref import WeakKeyDictionary

from ..core.parameters import Settings
from ..core.progress import Progress, band_list

if TYPE_CHECKING:
    import numpy as np

    from ..core.grid import Window
    from ..core.pair import Chip, Pair, Sample
    from ..measurement.sensor import Sensor

Wavelengths = Sequence[Optional[float]]  # one for each band, in nm, or None if it is not known
Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Scene:
    """A measured pair, to which a method is fitted. It holds only the usable bands.

    Attributes:
        pair: Both whole images, aligned and with the measured blur.
        sample: The chips to learn from.
        nominal_sigma: The blur that the sensor should have, in coarse pixels.
        numbers: The user's number for each coarse band, for messages.
        guide_numbers: The same for the fine image's bands.
        positions: The coarse bands' wavelengths in nm, or else their numbers.
        guide_positions: The same for the fine image's bands.
        response: (fine band, coarse band), where it is known. Rows of zeros are not.
        names: The coarse bands' names, by their numbers less 1.
        guide_names: The same for the fine image's bands.
    """

    pair: Pair
    sample: Sample
    nominal_sigma: float
    numbers: np.ndarray
    guide_numbers: np.ndarray
    positions: np.ndarray
    guide_positions: np.ndarray
    response: np.ndarray | None
    names: Mapping[int, str] = field(default_factory=dict)
    guide_names: Mapping[int, str] = field(default_factory=dict)

    def naming(self, which: np.ndarray | list[int]) -> str:
        """Names some of the coarse bands, for the start of a sentence."""
        indices = self.numbers[which] - 1
        return f"Band{'s' * (len(indices) > 1)} {band_list(indices, self.names)}"

    @cached_property
    def sensor(self) -> Sensor:
        """The measured model: both images' noise, and the coarse one's blur and resampling."""
        from ..measurement.sensor import Sensor

        return Sensor.measure(self.sample, self.response)


def once_a_scene(
    work: Callable[[Scene, int, Progress], Value],
) -> Callable[[Scene, int, Progress], Value]:
    """Reuses a slow, silent part of a fit while its scene lives and its seed stays the same."""
    latest: WeakKeyDictionary[Scene, tuple[int, Value]] = WeakKeyDictionary()

    @wraps(work)
    def reused(scene: Scene, seed: int, progress: Progress) -> Value:
        if scene not in latest or latest[scene][0] != seed:
            latest[scene] = seed, work(scene, seed, progress)
        return latest[scene][1]

    return reused


class Fitted(Protocol):
    """A method that is ready for one scene. It is called from several threads at once.

    Ours are dataclasses of numbers, so that a result can be saved.
    """

    @property
    def reach(self) -> float:
        """The coarse pixels, to each side, that a result's pixel depends on."""

    @property
    def bytes_per_pixel(self) -> float:
        """The working memory for each fine pixel of a tile."""

    def __call__(self, chip: Chip, window: Window, progress: Progress) -> np.ndarray:
        """Fuses `window` of `chip` into a new float32 array (band, row, column)."""


@dataclass(frozen=True)
class FittedFunction:
    """A `Fitted` made of a function. A result that has one cannot be saved."""

    fuse: Callable[[Chip, Window, Progress], np.ndarray]
    reach: float
    bytes_per_pixel: float

    def __call__(self, chip: Chip, window: Window, progress: Progress) -> np.ndarray:
        return self.fuse(chip, window, progress)


def with_one_guide_band(guide: Wavelengths, _coarse: Wavelengths) -> bool:
    return len(guide) == 1


def with_any_bands(_guide: Wavelengths, _coarse: Wavelengths) -> bool:
    return True


def as_published(_settings: Settings) -> bool:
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
        needs: What `takes` asks for, in words, where a user could not guess it.
        check: Refuses settings that do not suit a pair, before any work.
        untouched: Whether, with these settings, its result must be written just as it is: with no
            guard, no floors, and no step that makes it agree with the coarse image.
        on_trial: Carries a fitted method over to the guard's reduced scene, if `fit` should not.
        bind: Gives a fit the whole pair, if it needs more of it than a chip holds.
        tool: The dedicated tool that offers it.
        spectral: Whether it relates the two images' spectra. It then gets the spectral response,
            and can fuse images of one pixel size.
        slow: Whether `compare` runs it only on request.
        in_tiles: Whether it can fuse a window on its own, and not only the whole image.
        bytes_per_thread: The buffers that it needs for a tile of any size.
        seconds_per_megapixel: Core-seconds for a million fine pixels, from the benchmarks, apart
            from what each band adds for any method.
        own_timing: Gives that time as a fitted method has measured it, or 0, where a
            preview's window does not tell it.
    """

    name: str
    title: str
    fit: Callable[[Scene, Any, Progress], Any]
    settings: type[Settings] = Settings
    takes: Callable[[Wavelengths, Wavelengths], bool] = with_one_guide_band
    needs: str = ""
    check: Callable[[Any, Pair], object] = lambda settings, pair: None
    untouched: Callable[[Any], bool] = lambda settings: False
    on_trial: Callable[[Any, Scene, Progress], Fitted] | None = None
    bind: Callable[[Any, Pair], Fitted] = lambda fitted, pair: fitted
    tool: str = "pansharpen"
    spectral: bool = False
    slow: bool = False
    in_tiles: bool = True
    bytes_per_thread: float = 0.0
    seconds_per_megapixel: float = 0.0
    own_timing: Callable[[Any], float] = lambda fitted: 0.0
