"""A fine and a coarse image of the same ground, and the pieces cut from them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from .grid import Geometry, Window
from .image import Image, Source, scattered_windows
from .progress import Progress
from .resample import Resampler
from .sensors import HYPERSPECTRAL_BANDS
from .tiling import in_parallel, sample_threads

RIM = 3  # coarse pixels past its edge over which a displaced coarse image is extrapolated

_SAMPLE_SIDE = 96  # coarse pixels
_SAMPLE_FINE_SIDE = 640
_SAMPLE_COUNT = 20
_SAMPLE_VALUES = 24_000_000
# More guides than this are mostly results of an earlier step, and far dearer to make than to read.
_FEW_GUIDES = 4
_CHAINED_VALUES = 12_000_000
_SAMPLE_COARSE_VALUES = 6_000_000  # measuring holds several copies of these
_SEARCH_COUNT = 1000
_SEARCH_VALUES = 100_000_000


@dataclass(frozen=True)
class Pair:
    fine: Source
    coarse: Source
    geometry: Geometry

    @property
    def overlap(self) -> Window:
        """The fine pixels that the coarse image covers."""
        return self.geometry.fine_window(Window.whole(self.coarse.shape), self.fine.shape)

    @property
    def coarse_overlap(self) -> Window:
        return self.geometry.coarse_window(Window.whole(self.fine.shape), self.coarse.shape)

    def chip(self, window: Window, reach: float = 0) -> tuple[Chip, Window]:
        """Reads `reach` coarse pixels around a fine `window`, and gives its place in that chip."""
        fine = window.padded(math.ceil(reach * max(self.geometry.step)), self.fine.shape)
        return self.cut(fine, self.coarse_under(fine)), window.within(fine)

    def coarse_under(self, fine: Window) -> Window:
        """Gives the coarse pixels centred in a fine window, or else the nearest ones."""
        coarse = self.geometry.coarse_window(fine, self.coarse.shape)
        top, left = np.minimum((coarse.row, coarse.col), np.subtract(self.coarse.shape, 1)).tolist()
        return Window(top, left, max(coarse.height, 1), max(coarse.width, 1))

    def cut(self, fine: Window, coarse: Window, pixels: Image | None = None) -> Chip:
        """Reads a window of each image. `pixels` are the coarse ones, if already read."""
        return Chip(
            self.fine.read(fine),
            pixels or self.coarse.read(coarse),
            self.geometry.between(fine, coarse),
            (fine.row, fine.col),
            (coarse.row, coarse.col),
        )

    def sample(self, progress: Progress, *, search: bool = False) -> list[Chip]:
        """Reads a bounded set of chips spread over the valid overlap; all of it, if that is small.

        With `search`, they are the most textured of a far larger set.
        """
        side = int(max(24, min(_SAMPLE_SIDE, _SAMPLE_FINE_SIDE / self.geometry.ratio)))
        values = self.coarse.band_count + self.fine.band_count * self.geometry.ratio**2
        wanted = min(_SAMPLE_COUNT * side**2, _SAMPLE_VALUES / values)
        is_chained = (
            self.fine.band_count > _FEW_GUIDES and self.coarse.band_count < HYPERSPECTRAL_BANDS
        )
        if is_chained and wanted < self.coarse_overlap.area:
            wanted = min(wanted, _CHAINED_VALUES / values)
        wanted = min(wanted, _SAMPLE_COARSE_VALUES / self.coarse.band_count)
        # Many bands leave room for few pixels, which smaller chips spread better.
        side = int(max(24, min(side, math.sqrt(wanted / 12))))
        windows: Iterable[Window] = scattered_windows(self.coarse_overlap, side)
        if search:
            count = min(_SEARCH_COUNT, _SEARCH_VALUES // (side**2 * self.coarse.band_count))
            textures = {w: self._texture(w, progress) for w in islice(windows, count)}
            least = 0.02 * max(textures.values())
            windows = sorted(
                (w for w, t in textures.items() if t >= least),
                key=textures.__getitem__,
                reverse=True,
            )
        return self._chips(iter(windows), wanted, side, progress)

    def _chips(
        self, windows: Iterator[Window], wanted: float, side: int, progress: Progress
    ) -> list[Chip]:
        """Reads chips until they hold `wanted` trusted pixels. Windows are about `side` wide."""

        def read(window: Window) -> Chip | None:
            progress.check()
            coarse = self.coarse.read(window)
            if not coarse.valid.any():
                return None
            return self.cut(self.geometry.fine_window(window, self.fine.shape), window, coarse)

        chips = []
        while batch := list(islice(windows, math.ceil(wanted / side**2))):
            for chip in list(in_parallel(read, batch, progress.muted(), sample_threads())):
                if chip and chip.trusted.any():
                    chips.append(chip)
                    wanted -= int(chip.trusted.sum())
                if wanted <= 0 or len(chips) == 4 * _SAMPLE_COUNT:
                    return chips
        return chips

    def _texture(self, window: Window, progress: Progress) -> float:
        progress.check()
        image = self.coarse.read(window)
        steps = np.diff(image.data.mean(axis=0))[image.valid[:, 1:] & image.valid[:, :-1]]
        return float(np.square(steps, dtype=float).sum())


@dataclass(frozen=True)
class Chip:
    """A piece of a pair, in memory. `corner` and `coarse_corner` place it on the whole images."""

    fine: Image
    coarse: Image
    geometry: Geometry
    corner: tuple[int, int] = (0, 0)
    coarse_corner: tuple[int, int] = (0, 0)

    @property
    def whole(self) -> Window:
        return Window.whole(self.fine.shape)

    @property
    def coarse_window(self) -> Window:
        """Its place on the whole coarse image."""
        return Window(*self.coarse_corner, *self.coarse.shape)

    @cached_property
    def resampler(self) -> Resampler:
        return Resampler(self.geometry, self.fine.shape, self.coarse.shape)

    @cached_property
    def sharp(self) -> np.ndarray:
        """The fine image without gaps."""
        return self.fine.filled()

    @cached_property
    def trusted(self) -> np.ndarray:
        """The valid coarse pixels that the fine image covers well enough to fit on."""
        if self.fine.valid.all():
            return self.coarse.valid
        cover = self.resampler.down(self.fine.valid.astype(np.float32))
        return np.asarray(self.coarse.valid & (cover > 0.35))

    @cached_property
    def reduced(self) -> np.ndarray:
        """The fine image as the coarse sensor would see it."""
        return self.resampler.down(self.sharp)

    def level(self, slopes: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Gives the coarse image without gaps, and the fine one reduced to its grid.

        Gaps take the nearest trusted pixel, and follow the fine image from there by `slopes`
        (coarse band, fine band). Both images then tell one story, and no halo forms at a gap.
        """
        if self.trusted.all():
            return self.coarse.data, self.reduced
        known = self.trusted if self.trusted.any() else self.coarse.valid
        trend = 0 if slopes is None else np.tensordot(slopes.astype(np.float32), self.reduced, 1)
        return Image(self.coarse.data - trend, known).filled() + trend, self.reduced

    def valid(self, window: Window) -> np.ndarray:
        """Gives the fine pixels of `window` for which both images have data."""
        valid = window.cut(self.fine.valid)
        reached = self.geometry.reached(self.coarse.shape, RIM, self.fine.shape).intersect(window)
        if reached != window:
            valid = np.zeros(window.shape, bool)
            reached.within(window).cut(valid)[:] = reached.cut(self.fine.valid)
        if self.coarse.valid.all():
            return valid
        return np.asarray(valid & self.resampler.nearest(self.coarse.valid, window))

    def coarse_under(self, window: Window) -> Window:
        """See `Pair.coarse_under`."""
        return Pair(self.fine, self.coarse, self.geometry).coarse_under(window)

    def near(self, window: Window, reach: float = 0) -> tuple[Chip, Window]:
        """Cuts as `Pair.chip` does. The new chip's corner is counted from this chip's."""
        return Pair(self.fine, self.coarse, self.geometry).chip(window, reach)

    def pieces(
        self, window: Window, reach: float, side: int
    ) -> Iterator[tuple[Window, Chip, Window]]:
        """Cuts a window into parts at most `side` long, for work that outgrows the CPU's cache.

        Each is given as its place in the window, the chip within `reach` coarse pixels of it, and
        its place in that chip.
        """
        longest = max(window.shape)
        for piece in window.tiles(math.ceil(longest / math.ceil(longest / side))):
            yield piece.within(window), *self.near(piece, reach)

    def with_bands(self, indices: list[int]) -> Chip:
        """Keeps only the coarse bands at `indices`."""
        return replace(self, coarse=self.coarse.with_bands(indices))

    def with_blur(self, sigma: float) -> Chip:
        """Gives the same pixels, for a coarse sensor whose blur is `sigma` of its pixels."""
        return replace(self, geometry=replace(self.geometry, sigma=float(sigma)))

    def with_gaps(self, gaps: np.ndarray) -> Chip:
        """Makes the coarse pixels marked in `gaps` invalid, and the fine ones under them."""
        if not gaps.any():
            return self
        fine = Image(self.fine.data, self.fine.valid & ~self.resampler.nearest(gaps, self.whole))
        return replace(
            self, fine=fine, coarse=replace(self.coarse, valid=self.coarse.valid & ~gaps)
        )

    def adjusted(self, shift: tuple[float, float], sigma: float) -> Chip:
        """Moves the coarse image by `shift` fine pixels, and sets its blur to `sigma`."""
        geometry = replace(self.geometry.shifted(*shift), sigma=sigma)
        inside = geometry.coarse_window(self.whole, self.coarse.shape)
        if not inside.area:
            inside = Window.whole(self.coarse.shape)
        return replace(
            self,
            coarse=self.coarse.read(inside),
            geometry=geometry.between(self.whole, inside),
            coarse_corner=(self.coarse_corner[0] + inside.row, self.coarse_corner[1] + inside.col),
        )


@dataclass(frozen=True)
class Sample:
    """The bounded part of a pair on which it is measured and a method is fitted.

    Attributes:
        chips: Spread over the overlap.
        inliers: The chips again, with gaps where the two images disagree, as under a cloud.
        searched: Whether they are the most textured ones, as an even sample showed too little.
    """

    chips: Sequence[Chip]
    inliers: Sequence[Chip]
    searched: bool = False

    @classmethod
    def of(cls, chips: Sequence[Chip]) -> Sample:
        """Makes a sample in which every pixel of the chips is an inlier."""
        return cls(chips, chips)

    @property
    def disagreement(self) -> float:
        """The share of the chips' trusted pixels that are not inliers."""
        return 1 - trusted_count(self.inliers) / trusted_count(self.chips)

    def mapped(self, change: Callable[[Chip], Chip]) -> Sample:
        return replace(self, chips=[*map(change, self.chips)], inliers=[*map(change, self.inliers)])


def trusted_count(chips: Sequence[Chip]) -> int:
    """Counts the coarse pixels of the chips that can enter a fit."""
    return sum(int(chip.trusted.sum()) for chip in chips)
