"""Other people's methods, as published: only our reading, alignment and writing surround them.

Each module cites its sources, and `network.forms` those of the networks.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ...core.dependencies import require
from ...core.errors import FusionError
from ...core.parameters import Number, Settings, declared, tr
from ...core.settings import SEED, PathLike
from ..base import Fitted, Method, Scene, as_published, with_any_bands
from ..network import MODEL_FILE, forms

if TYPE_CHECKING:
    from ...core.pair import Pair
    from ...core.progress import Progress
    from ..network.checkpoint import Checkpoint

MAX_PIXELS = 1024**2  # of the guide, for a method that needs the whole image
MAX_SIDE = 2048
MAX_COARSE_VALUES = 30_000_000

_TRAINED_RATIOS = (3.5, 4.5)


def _injection(name: str, scene: Scene, _settings: Settings, _progress: Progress) -> Fitted:
    from ...estimation.statistics import SceneStatistics
    from .injection import Classical

    return Classical(name, SceneStatistics.of(scene.sample.chips))


CLASSICAL = [
    Method(name, title, partial(_injection, name), untouched=as_published)
    for name, title in (
        ("mtf_glp_hpm", tr("MTF-GLP-HPM")),
        ("gsa", tr("Adaptive Gram-Schmidt")),
        ("brovey", tr("Brovey, fitted weights")),
        ("aihs", tr("Adaptive IHS")),
        ("atwt", tr("À trous wavelets")),
    )
]


@dataclass(frozen=True)
class FormSettings(Settings):
    model_file: PathLike | None = declared(None, MODEL_FILE)


def _load(name: str, settings: FormSettings, *_: object) -> Checkpoint:
    from ..network.checkpoint import chosen

    checkpoint = chosen(name, settings.model_file, forms.TASK)
    if checkpoint.architecture.needs_torch:
        require("torch")
    return checkpoint


def _network(name: str, scene: Scene, settings: FormSettings, progress: Progress) -> Fitted:
    from ..network.direct import DirectNetwork
    from ..network.inference import is_quicker_on_gpu

    ratio = scene.pair.geometry.ratio
    if not (settings.model_file or _TRAINED_RATIOS[0] <= ratio <= _TRAINED_RATIOS[1]):
        progress.warn(
            f"{name} learnt a ratio of 4, and this pair has {ratio:.3g}; dccnp takes any."
        )
    order = forms.colour_order(scene.positions.tolist()) or range(forms.BANDS)
    network = DirectNetwork.of(_load(name, settings), scene.sample.chips, list(order))
    on_gpu = is_quicker_on_gpu(network.checkpoint, scene.pair.overlap.area, progress)
    return replace(network, on_gpu=on_gpu)


NETWORKS = [
    Method(
        name,
        title,
        partial(_network, name),
        FormSettings,
        takes=lambda guide, coarse: len(guide) == 1 and bool(forms.colour_order(coarse)),
        needs=forms.NEEDS,
        check=partial(_load, name),
        untouched=as_published,
        tool="dccnp",
        slow=True,
        bytes_per_thread=10e6,
        seconds_per_megapixel=seconds,
    )
    for name, title, seconds in (
        ("ikonos_quickbird", tr("DCCNP as published (IKONOS, QuickBird)"), 3.0),
        ("pnn", tr("PNN"), 3.0),
        ("msdcnn", tr("MSDCNN"), 8.0),
    )
]


@dataclass(frozen=True)
class BaselineSettings(Settings):
    """The settings of the hyperspectral baselines. 0 leaves each method its usual value."""

    components: int = declared(
        0,
        Number(
            tr("Components"),
            tr("The spectra of cnmf, hysure, fuse and scott, or the rank of stereo."),
            advanced=True,
            limits=(0, 300),
            lowest_means=tr("As usual"),
        ),
    )
    spatial_rank: int = declared(
        0,
        Number(
            tr("Spatial rank"),
            tr("The rank of scott along the rows and along the columns."),
            advanced=True,
            limits=(0, MAX_SIDE),
            lowest_means=tr("As usual"),
        ),
    )
    regularisation: float = declared(
        0.0,
        Number(
            tr("Regularisation"),
            tr("The weight of the prior of hysure and of fuse, for data with a peak of 1."),
            advanced=True,
            limits=(0, 10),
            lowest_means=tr("As usual"),
        ),
    )
    seed: int = declared(0, SEED)


def _check_size(name: str, _settings: Settings, pair: Pair) -> None:
    (height, width), values = pair.overlap.shape, pair.coarse_overlap.area * pair.coarse.band_count
    if height * width > MAX_PIXELS or max(height, width) > MAX_SIDE or values > MAX_COARSE_VALUES:
        raise FusionError(
            f"{name} solves the whole image at once, and takes at most {MAX_PIXELS:,} fine pixels, "
            f"{MAX_SIDE} a side, and {MAX_COARSE_VALUES:,} coarse values, where this has {width} x "
            f"{height} and {values:,}; clip both layers, or set `method` to regression.",
            "method",
        )
    require("tensorly")


def _baseline(name: str, module: str, scene: Scene, settings: Any, progress: Progress) -> Fitted:
    from .coupled import solved

    return solved(getattr(import_module(f".{module}", __name__), name), scene, settings, progress)


BASELINES = [
    Method(
        name,
        title,
        partial(_baseline, name, module),
        BaselineSettings,
        takes=with_any_bands,
        check=partial(_check_size, name),
        untouched=as_published,
        tool="sharpen",
        spectral=True,
        slow=True,
        in_tiles=False,
        seconds_per_megapixel=30,
    )
    for name, title, module in (
        ("cnmf", tr("CNMF"), "unmixing"),
        ("hysure", tr("HySure"), "variational"),
        ("fuse", tr("FUSE"), "variational"),
        ("scott", tr("SCOTT"), "tensors"),
        ("stereo", tr("STEREO"), "tensors"),
    )
]
