"""What a fusion tool was asked to do."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar, Union

from ..core.machine import limited
from ..core.parameters import Settings
from ..core.redaction import layer_name, redacted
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
_Settings = TypeVar("_Settings", bound=Settings)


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

    def limited(self) -> AbstractContextManager[None]:
        """Keeps the work within to the cores and the memory that were allowed."""
        return limited(self.options.workers, self.options.memory)

    def settings_of(self, method: Method) -> Settings:
        own = (one for one in self.settings if type(one) is method.settings)
        return next(own, None) or method.settings()


def with_layers(request: Request, change: Callable[[Layer], Layer]) -> Request:
    """Applies `change` to each layer of the input and the guide."""
    input, guide = (
        [change(one if isinstance(one, Layer) else Layer(os.fspath(one))) for one in listed(layers)]
        for layers in (request.input, request.guide)
    )
    return replace(request, input=input, guide=guide)


def with_paths(request: Request, change: Callable[[str], str]) -> Request:
    """Applies `change` to every file and source that the request names."""

    def changed(value: Any) -> Any:
        if isinstance(value, Layer):
            options = tuple(filter(None, map(redacted, value.open_options)))
            name = value.name and layer_name(value.name, value.source)
            return replace(value, source=change(value.source), name=name, open_options=options)
        return change(os.fspath(value)) if isinstance(value, (str, os.PathLike)) else value

    def in_settings(settings: _Settings) -> _Settings:
        names = [one.keyword for one in settings.parameters() if one.names_a_file]
        return replace(settings, **{name: changed(getattr(settings, name)) for name in names})

    return replace(
        request,
        input=list(map(changed, listed(request.input))),
        guide=list(map(changed, listed(request.guide))),
        settings=list(map(in_settings, request.settings)),
        options=in_settings(replace(request.options, diagnostics=None, uncertainty=None)),
        tables=in_settings(request.tables),
        endmember_file=changed(request.endmember_file),
    )


def sources_in(request: Request) -> list[str]:
    """Lists every file and address that a request names."""
    named: dict[str, str] = {}
    with_paths(request, lambda source: named.setdefault(source, source))
    return list(named)
