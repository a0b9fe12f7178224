"""Plain values as JSON and arrays, which can be stored and read back without pickle.

A plain value is made of numbers, text, bytes, arrays, containers, and this package's own
dataclasses and enumerations. Reading one back calls nothing but their constructors.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from importlib import import_module
from typing import Any

import numpy as np

_PACKAGE = __name__.removesuffix("core.plain")
_CLASS = re.compile(r"(\w+(?:\.\w+)*):(\w+)")


def encoded(value: object, arrays: list[np.ndarray]) -> Any:
    """Gives what `json` can write, and adds the value's arrays to the list.

    Raises:
        TypeError: If the value is not plain, such as a function or an open file.

    Example:
        >>> from bandfusion.algorithms.core.grid import Window
        >>> arrays = []
        >>> decoded(encoded({1: (Window(0, 0, 2, 3), np.ones(2))}, arrays), arrays)
        {1: (Window(row=0, col=0, height=2, width=3), array([1., 1.]))}
    """
    if isinstance(value, (np.ndarray, np.generic)):
        known = next((n for n, array in enumerate(arrays) if array is value), len(arrays))
        arrays[known : known + 1] = [np.asarray(value)]
        return {"array" if isinstance(value, np.ndarray) else "scalar": known}
    if isinstance(value, Enum):
        return {"class": _name_of(type(value)), "member": value.name}
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, (list, tuple)):
        items = [encoded(item, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, Mapping):
        return {"mapping": [encoded(list(item), arrays) for item in value.items()]}
    if not is_dataclass(value):
        raise TypeError(f"a {type(value).__name__} is no plain value")
    values = {one.name: encoded(getattr(value, one.name), arrays) for one in fields(value)}
    return {"class": _name_of(type(value)), "fields": values}


def decoded(tree: Any, arrays: list[np.ndarray]) -> Any:
    """Rebuilds the value that `encoded` took apart."""
    if isinstance(tree, list):
        return [decoded(item, arrays) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if "member" in tree:
        return _class_named(tree["class"])[tree["member"]]
    if "fields" in tree:
        values = {name: decoded(item, arrays) for name, item in tree["fields"].items()}
        return _class_named(tree["class"])(**values)
    ((kind, content),) = tree.items()
    if kind in ("array", "scalar"):
        return arrays[content] if kind == "array" else arrays[content][()]
    if kind == "bytes":
        return bytes.fromhex(content)
    return {"tuple": tuple, "mapping": dict}[kind](decoded(content, arrays))


def _name_of(kind: type) -> str:
    if not kind.__module__.startswith(_PACKAGE):
        raise TypeError(f"{kind.__name__} is not one of BandFusion's classes")
    return f"{kind.__module__.removeprefix(_PACKAGE)}:{kind.__name__}"


def _class_named(name: str) -> Any:
    parts = _CLASS.fullmatch(name)
    kind = parts and getattr(import_module(_PACKAGE + parts[1]), parts[2])
    is_plain = isinstance(kind, type) and (is_dataclass(kind) or issubclass(kind, Enum))
    if not (is_plain and isinstance(kind, type) and _name_of(kind) == name):
        raise TypeError(f"{name} is no plain class")
    return kind
