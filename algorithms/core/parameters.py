"""Declaring a parameter once.

A `Settings` class is a frozen dataclass whose fields come from `declared`. Validation, the
Processing parameter and the dialog's field are all made from that one declaration. A tool's layers
and output files are declared with the same classes, in `algorithms/declarations`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar

from .errors import FusionError, require_choice, require_range


def tr(text: str) -> str:
    """Marks text for translation, which the plugin does when it shows it."""
    return text


@dataclass(frozen=True)
class Parameter:
    """What a user needs to know of a setting. Its subclasses say what kind of value it takes.

    Attributes:
        label: A few words beside the field.
        help: One or two sentences. A range or a list of choices is appended for the user.
        name: Processing's name, if it is not the keyword in upper case.
        advanced: Whether it is folded away at first.
        keyword: Python's name. `Settings.parameters` fills it in, and `default` too.
        required: Whether a form must hold a value for it, if only the default.
    """

    label: str
    help: str
    name: str = ""
    advanced: bool = False
    keyword: str = ""
    default: Any = None
    required: bool = False

    names_a_file: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name or self.keyword.upper())

    def check(self, value: Any) -> None:
        """Raises a FusionError that states what is allowed."""
        if self.required and self.default is None and value is None:
            raise FusionError(f"`{self.name.lower()}` is missing; give it a value.", self.keyword)


@dataclass(frozen=True)
class Switch(Parameter):
    """A setting that is on or off."""


@dataclass(frozen=True)
class Number(Parameter):
    """A number, which is whole if its default is an int or if `whole` says so.

    `lowest_means` is shown in place of the lowest value, where that value is special.
    """

    limits: tuple[float, float] | None = None
    lowest_means: str = ""
    whole: bool = False

    @property
    def is_whole(self) -> bool:
        return self.whole or isinstance(self.default, int)

    def check(self, value: Any) -> None:
        super().check(value)
        if self.limits and value is not None:
            require_range(self.keyword, value, *self.limits)


@dataclass(frozen=True)
class Choice(Parameter):
    """One of several names. `titles` maps each to what a dialog shows for it."""

    titles: Mapping[str, str] = field(default_factory=dict)

    def check(self, value: Any) -> None:
        require_choice(self.keyword, value, self.titles)


@dataclass(frozen=True)
class Text(Parameter):
    """An optional line of text. `example` shows its form in an empty field."""

    example: str = ""


@dataclass(frozen=True)
class File(Parameter):
    """An optional file to read. `filter` is in the form of Qt's file dialogs."""

    filter: str = ""
    names_a_file = True


@dataclass(frozen=True)
class Folder(File):
    """An optional folder to read."""


@dataclass(frozen=True)
class RasterLayer(Parameter):
    """A raster or a product to read."""

    names_a_file = True


@dataclass(frozen=True)
class RasterLayers(Parameter):
    """A list of rasters or products to read."""


@dataclass(frozen=True)
class PolygonLayer(Parameter):
    """Optional polygons to read."""

    names_a_file = True


@dataclass(frozen=True)
class RasterOutput(Parameter):
    """A raster to write."""

    names_a_file = True


@dataclass(frozen=True)
class FileOutput(Parameter):
    """Any other file to write. If it is `suggested`, a form asks for it at first."""

    filter: str = ""
    suggested: bool = False
    names_a_file = True


@dataclass(frozen=True)
class FolderOutput(FileOutput):
    """A folder to write to."""


@dataclass(frozen=True)
class Extent(Parameter):
    """An optional rectangle on the map."""


def declared(default: Any, parameter: Parameter) -> Any:
    """Makes a field of a `Settings` class."""
    return field(default=default, metadata={"parameter": parameter})


@dataclass(frozen=True)
class Settings:
    """Values that are checked against their declarations when they are set."""

    @classmethod
    def parameters(cls) -> list[Parameter]:
        return [
            replace(item.metadata["parameter"], keyword=item.name, default=item.default)
            for item in fields(cls)
        ]

    @classmethod
    def parameter(cls, keyword: str) -> Parameter:
        return next(item for item in cls.parameters() if item.keyword == keyword)

    def __post_init__(self) -> None:
        for parameter in self.parameters():
            parameter.check(getattr(self, parameter.keyword))


def renamed(message: str, names: Mapping[str, str]) -> str:
    """Replaces each keyword in backticks by its name, or else puts it in upper case."""
    return re.sub(r"`(\w+)`", lambda match: names.get(match[1], match[1].upper()), message)
