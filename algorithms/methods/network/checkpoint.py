"""A trained network as a file: an .npz of float32 arrays and a JSON description, with no pickle."""

from __future__ import annotations

import json
import zipfile
import zlib
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ...core.errors import FusionError
from ...core.redaction import display_name
from ...core.settings import PathLike
from . import forms
from .architecture import CONDITION, Architecture
from .migration import from_format_1

FORMAT_VERSION = 2
PANSHARPENING = "pansharpening"
MAX_BYTES = 16 * 2**20
_BUNDLED = Path(__file__).resolve().parents[3] / "resources" / "checkpoints"


@dataclass(frozen=True)
class Checkpoint:
    """A network with its weights.

    Args:
        architecture: Its shape.
        weights: An array for each of the architecture's `parameter_shapes`.
        training: A free-form record of how the weights were made.
        task: What the channels mean, so that a file is not used for another kind of fusion.
    """

    architecture: Architecture
    weights: dict[str, np.ndarray]
    training: dict[str, Any] = field(default_factory=dict)
    task: str = PANSHARPENING

    def conditioned(self, conditions: np.ndarray) -> Checkpoint:
        """Works one scene's `conditions` into the first layer."""
        weights = dict(self.weights)
        scale, shift = np.split(weights.pop(CONDITION) @ conditions.astype(np.float32), 2)
        weights["first.weight"] = weights["first.weight"] * (1 + scale[:, None, None, None])
        weights["first.bias"] = weights["first.bias"] * (1 + scale) + shift
        return replace(self, architecture=replace(self.architecture, conditions=0), weights=weights)

    def for_bands(self, count: int) -> Checkpoint:
        """Drops a pansharpening network's weights for mixes that so few bands leave empty."""
        shape, weights = self.architecture, dict(self.weights)
        kept, whole = (mixes * shape.stride**2 for mixes in (count, shape.outputs))
        if kept >= whole:
            return self
        weights["first.weight"] = np.delete(weights["first.weight"], np.s_[kept:whole], axis=1)
        for name in ("last.weight", "last.bias"):
            weights[name] = weights[name][:kept]
        (first,), *middle, (last,) = shape.stages
        first = replace(first, inputs=first.inputs - whole + kept)
        stages = ((first,), *middle, (replace(last, outputs=kept),))
        return replace(self, architecture=replace(shape, stages=stages), weights=weights)

    def save(self, file: BinaryIO) -> None:
        description = {
            "format_version": FORMAT_VERSION,
            "task": self.task,
            "architecture": self.architecture.name,
            "stages": [[layer.name for layer in stage] for stage in self.architecture.stages],
            "stride": self.architecture.stride,
            "training": self.training,
        }
        arrays: dict[str, Any] = {**self.weights, "description": json.dumps(description)}
        np.savez_compressed(file, **arrays)


@cache
def bundled(name: str, task: str = PANSHARPENING) -> Checkpoint:
    """Loads one of the networks that ship with the plugin."""
    return load(_BUNDLED / f"{name}.npz", task)


def chosen(name: str, file: PathLike | None, task: str = PANSHARPENING) -> Checkpoint:
    """Loads the user's model file if there is one, and else the bundled network."""
    return load(Path(file), task) if file else bundled(name, task)


def load(path: Path, task: str = PANSHARPENING) -> Checkpoint:
    """Reads a model file of any format so far, unless it is broken or for another `task`."""

    def refuse(cause: str, remedy: str = "choose a model saved by BandFusion") -> FusionError:
        return FusionError(
            f"The model file '{display_name(path)}' {cause}; {remedy}.", "model_file"
        )

    if not path.is_file():
        raise refuse("does not exist", "check its path")
    oversized = refuse(f"is oversized, above the limit of {MAX_BYTES // 2**20} MB")
    pickled = refuse("is pickled, and a pickle could run code")
    if path.stat().st_size > MAX_BYTES:
        raise oversized
    try:
        with path.open("rb") as file:
            if file.read(1) == b"\x80":
                raise pickled
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
                if sum(member.file_size for member in members) > MAX_BYTES:
                    raise oversized
                if any(member.filename.endswith(".pkl") for member in members):
                    raise pickled
                arrays = {
                    member.filename.removesuffix(".npy"): np.lib.format.read_array(
                        archive.open(member), allow_pickle=False
                    )
                    for member in members
                }
        description = json.loads(str(arrays.pop("description")))
        if description["format_version"] > FORMAT_VERSION:
            raise refuse(
                f"is of a newer format ({description['format_version']}) than this BandFusion "
                f"reads ({FORMAT_VERSION})",
                "update the plugin",
            )
        weights = {name: array.astype(np.float32) for name, array in arrays.items()}
        if description["format_version"] == 1:
            description, weights = from_format_1(description, weights)
        if description["task"] != task:
            raise refuse(f"is for {description['task']}, not for {task}", "choose another model")
        name = str(description["architecture"])
        shapes = {key: array.shape for key, array in weights.items()}
        stages, stride = description["stages"], int(description["stride"])
        architecture = Architecture.of_shapes(name, stages, stride, shapes)
        if task == forms.TASK:
            architecture = next(
                (x for x in forms.FORMS.values() if x.parameter_shapes == shapes), None
            )
        training = dict(description.get("training", {}))
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
        raise refuse("is truncated or corrupt", "copy or train it again") from error
    except MemoryError as error:
        raise oversized from error
    except (KeyError, TypeError, ValueError, NotImplementedError) as error:
        if "allow_pickle" in str(error):
            raise pickled from error
        raise refuse("is not a BandFusion model") from error
    if architecture is None or (task == PANSHARPENING and not architecture.pansharpens):
        raise refuse(f"does not hold the layers of the {name} network")
    if not all(np.isfinite(array).all() for array in weights.values()):
        raise refuse("has weights that are not numbers", "train it again")
    return Checkpoint(architecture, weights, training, task)
