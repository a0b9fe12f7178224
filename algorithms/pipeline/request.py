"""What a fusion tool was asked to do."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Union

from ..core.parameters import Settings
from ..core.settings import (
    DEFAULT_OPTIONS,
    NO_TABLES,
    FusionOptions,
    Layer,
    LayerLike,
    PathLike,
    SpectralTables,
)
from ..methods.base import Method
from ..methods.registry import METHODS

Layers = Union[LayerLike, Sequence[LayerLike]]


def listed(layers: Layers) -> list[LayerLike]:
    return [layers] if isinstance(layers, (str, os.PathLike, Layer)) else list(layers)


@dataclass(frozen=True)
class Request:
    """A tool's arguments, as plain values.

    Attributes:
        kind: How the layers are taken: as any bands, as an MS with its PAN, or as a cube with an
            MSI. Messages call the layers accordingly.
        input: The layers to sharpen.
        guide: The sharp layers. Without any, the finest bands of `input` guide the rest.
        method_name: The method for every group of bands that it takes, or `auto`.
        settings: Any methods' settings. A method that finds none of its own keeps its defaults.
        options: What all fusion tools share.
        tables: The user's wavelengths and spectral response.
        endmember_file: The user's spectra, for `cnbtd`.
    """

    kind: Literal["any", "pansharpening", "hyperspectral"]
    input: Layers
    guide: Layers = ()
    method_name: str = "auto"
    settings: Sequence[Settings] = ()
    options: FusionOptions = DEFAULT_OPTIONS
    tables: SpectralTables = NO_TABLES
    endmember_file: PathLike | None = None

    @property
    def method(self) -> Method | None:
        return METHODS.get(self.method_name)

    @property
    def is_one_layer(self) -> bool:
        """Whether there is nothing to fuse, unless the layer is a product or a part of one."""
        return self.kind == "any" and len(listed(self.input)) == 1 and not self.guide

    def settings_of(self, method: Method) -> Settings:
        own = (one for one in self.settings if type(one) is method.settings)
        return next(own, None) or method.settings()
