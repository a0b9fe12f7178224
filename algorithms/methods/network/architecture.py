"""The topology of a network. The NumPy and the torch implementation both read it from here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

CONDITION = "condition.weight"

# The pansharpening networks' interface; see `channels`.
MAX_MIXES = 8  # of the bands, which go in and come out; the paper's S
OTHER_INPUTS = 2
CONDITIONS = 6

_GROWTH = 12
_BLOCKS = 2


@dataclass(frozen=True)
class Convolution:
    """A convolution of `side` x `side`. All but a network's last end in a ReLU."""

    name: str
    inputs: int
    outputs: int
    side: int


@dataclass(frozen=True)
class Architecture:
    """A network of convolutions.

    Args:
        name: What logs and messages call it.
        stages: The layers. A stage of one replaces the feature maps. A stage of two, a 1 x 1
            and a 3 x 3, is a dense unit: its result is appended to the maps that it read. The first
            and the last stage are single layers, named "first" and "last"; the last is 3 x 3.
        stride: The layers see the image folded into cells of this side.
        conditions: How many numbers about the scene scale and shift the first layer's result.
        wiring: A `chain` of those stages; the same with `batch norm` in each dense unit; or the
            `multiscale` branches of MSDCNN.
    """

    name: str
    stages: tuple[tuple[Convolution, ...], ...]
    stride: int = 1
    conditions: int = 0
    wiring: str = "chain"

    @classmethod
    def of_shapes(
        cls,
        name: str,
        stages: Sequence[Sequence[str]],
        stride: int,
        shapes: Mapping[str, tuple[int, ...]],
    ) -> Architecture | None:
        """Gives the network whose parameters have these `shapes`, or None if they make none."""

        def layer(name: str) -> Convolution:
            outputs, inputs, side, *_ = (*shapes.get(f"{name}.weight", ()), 0, 0, 0)
            return Convolution(name, inputs, outputs, side)

        conditions = (0, *shapes.get(CONDITION, ()))[-1]
        found = cls(name, tuple(tuple(map(layer, stage)) for stage in stages), stride, conditions)
        return found if found._is_sound() and found.parameter_shapes == shapes else None

    def _is_sound(self) -> bool:
        sides = [tuple(layer.side for layer in stage) for stage in self.stages]
        if len(sides) < 2 or not set(sides) <= {(1,), (3,), (1, 3)} or self.stride < 1:
            return False
        first, last = self.layers[0], self.layers[-1]
        width = first.inputs
        for stage in self.stages:
            if stage[0].inputs != width or (
                len(stage) == 2 and stage[1].inputs != stage[0].outputs
            ):
                return False
            width = stage[-1].outputs + (width if len(stage) == 2 else 0)
        return (
            (first.name, len(sides[0]), last.name, sides[-1]) == ("first", 1, "last", (3,))
            and first.inputs % self.stride**2 == last.outputs % self.stride**2 == 0
            and len({layer.name for layer in self.layers if layer.outputs}) == len(self.layers)
        )

    @property
    def layers(self) -> list[Convolution]:
        return [layer for stage in self.stages for layer in stage]

    @property
    def inputs(self) -> int:
        """Channels of the image that goes in."""
        return self.layers[0].inputs // self.stride**2

    @property
    def outputs(self) -> int:
        """Channels of the image that comes out."""
        return self.layers[-1].outputs // self.stride**2

    @property
    def pansharpens(self) -> bool:
        """Whether it has the pansharpening networks' interface."""
        others = (self.inputs - self.outputs, self.conditions)
        return self.outputs <= MAX_MIXES and others == (OTHER_INPUTS, CONDITIONS)

    @property
    def needs_torch(self) -> bool:
        """Whether it has layers that the NumPy implementation lacks."""
        return self.wiring != "chain" or any(layer.side > 3 for layer in self.layers)

    @property
    def normalised(self) -> list[Convolution]:
        """The layers whose input passes a batch norm."""
        units = (stage for stage in self.stages if len(stage) == 2 and self.wiring == "batch norm")
        return [layer for unit in units for layer in unit]

    @property
    def halo(self) -> int:
        """The pixels to each side that one result depends on, at most."""
        return self.stride * sum(layer.side // 2 for layer in self.layers)

    @property
    def parameter_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each parameter, in PyTorch's layout."""
        shapes: dict[str, tuple[int, ...]] = {}
        for layer in self.layers:
            shapes[f"{layer.name}.weight"] = (layer.outputs, layer.inputs, layer.side, layer.side)
            shapes[f"{layer.name}.bias"] = (layer.outputs,)
        for layer in self.normalised:
            for part in ("weight", "bias", "running_mean", "running_var"):
                shapes[f"{layer.name}_norm.{part}"] = (layer.inputs,)
        if self.conditions:
            shapes[CONDITION] = (2 * self.layers[0].outputs, self.conditions)
        return shapes

    @property
    def flop_per_pixel(self) -> float:
        return sum(2 * x.inputs * x.outputs * x.side**2 for x in self.layers) / self.stride**2


def plain(
    name: str,
    inputs: int,
    hidden: Sequence[tuple[int, int]],
    outputs: int,
    *,
    stride: int = 1,
    conditions: int = 0,
) -> Architecture:
    """Builds a stack of convolutions without dense units.

    Args:
        name: What logs and messages call it.
        inputs: Channels of the image that goes in.
        hidden: (width, side) of each layer but the last.
        outputs: Channels of the image that comes out.
        stride: See `Architecture`.
        conditions: See `Architecture`.
    """
    names = ["first", *(f"middle{index}" for index in range(len(hidden) - 1)), "last"]
    widths = [inputs * stride**2, *(width for width, _ in hidden), outputs * stride**2]
    sides = [*(side for _, side in hidden), 3]
    stages = tuple((layer,) for layer in map(Convolution, names, widths, widths[1:], sides))
    return Architecture(name, stages, stride, conditions)


def dense(
    name: str,
    inputs: int,
    outputs: int,
    *,
    first: int,
    units: int,
    bottleneck: int,
    halvings: int,
    stride: int = 1,
    conditions: int = 0,
) -> Architecture:
    """Builds a network of two dense blocks, as in figure 4 of Huang et al. (2020).

    Args:
        name: What logs and messages call it.
        inputs: Channels of the image that goes in.
        outputs: Channels of the image that comes out.
        first: The width of the first layer.
        units: The dense units of each block.
        bottleneck: The width of a unit's 1 x 1 layer.
        halvings: The layers that halve the width: one between the blocks, and the rest after them.
        stride: See `Architecture`.
        conditions: See `Architecture`.
    """
    width, cell = first, stride**2
    stages: list[tuple[Convolution, ...]] = [(Convolution("first", inputs * cell, width, 3),)]
    for block in range(1, max(halvings, _BLOCKS) + 1):
        for unit in range(units if block <= _BLOCKS else 0):
            narrow = Convolution(f"bottleneck{block}_{unit}", width, bottleneck, 1)
            stages.append((narrow, Convolution(f"grow{block}_{unit}", bottleneck, _GROWTH, 3)))
            width += _GROWTH
        if block <= halvings:
            stages.append((Convolution(f"compress{block}", width, width // 2, 1),))
            width //= 2
    stages.append((Convolution("last", width, outputs * cell, 3),))
    return Architecture(name, tuple(stages), stride, conditions)


_dccnp = partial(dense, "dccnp", MAX_MIXES + OTHER_INPUTS, MAX_MIXES, conditions=CONDITIONS)
# The paper's layers, at full resolution.
UNFOLDED = _dccnp(first=24, units=5, bottleneck=48, halvings=3)
# What training from scratch begins with. A trained network's shape is read from its file.
ARCHITECTURES = {
    "dccnp": _dccnp(first=32, units=4, bottleneck=40, halvings=2, stride=2),
    "fast": plain(
        "fast", 4 + OTHER_INPUTS, [(48, 3), (32, 3), (32, 3)], 4, stride=3, conditions=CONDITIONS
    ),
}
