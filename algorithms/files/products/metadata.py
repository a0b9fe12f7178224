"""Reading metadata that anyone may have written: it is bounded, and its paths stay inside."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from xml.parsers import expat

from osgeo import gdal

from ...core.errors import FusionError
from ..calls import checked
from ..opening import MAX_BANDS
from . import paths
from .tree import Element

MAX_BYTES = 16 * 2**20  # four times EnMAP's, the largest
_LARGEST = 1e12  # the ratio of two such numbers can still scale a float32

_STATEMENT = re.compile(r"^[ \t]*(\w+)[ \t]*=(.*)", re.MULTILINE)


class ProductError(FusionError):
    """What is wrong with a product and its remedy, to follow the layer's label in a sentence."""


def damaged(path: str, cause: str) -> ProductError:
    return ProductError(f"has a damaged '{paths.name(path)}' ({cause}); download the product again")


def missing(path: str) -> ProductError:
    return ProductError(
        f"lacks the file '{paths.name(path)}'; download it, or give the image files that you have "
        "as layers"
    )


def reading(path: str) -> AbstractContextManager[None]:
    """Turns GDAL's failure to read `path` into a `ProductError`."""
    return checked(lambda cause: damaged(path, cause))


class Metadata:
    """A metadata file, or a part of one, as a tree. `Element.find` describes the queries."""

    def __init__(self, path: str, element: Element) -> None:
        self.path = path
        self.element = element

    @classmethod
    def read(cls, path: str) -> Metadata:
        """From XML, or from the `KEY = value` groups of Landsat and Maxar."""
        content = _content(path)
        if path.lower().endswith(".xml"):
            return cls(path, _parse_xml(content, path))
        return cls(path, _parse_groups(content.decode("utf-8", "replace")))

    @classmethod
    def of(cls, path: str, items: Mapping[str, str]) -> Metadata:
        """From items that GDAL has read in the file at `path`."""
        root = Element("root")
        for key, value in items.items():
            root.append(key, value)
        return cls(path, root)

    def each(self, query: str) -> list[Metadata]:
        return self._parts(list(self.element.find(query)))

    def children(self) -> list[Metadata]:
        return self._parts(self.element.children)

    def _parts(self, elements: Sequence[Element]) -> list[Metadata]:
        if len(elements) > MAX_BANDS:
            raise damaged(self.path, f"it has a list of {len(elements):,} entries")
        return [Metadata(self.path, element) for element in elements]

    def part(self, *queries: str) -> Metadata:
        """The first that one of the queries finds."""
        for query in queries:
            for found in self.each(query):
                return found
        raise damaged(self.path, f"it has no {queries[0]}")

    @property
    def value(self) -> str:
        return self.element.text.strip()

    def text(self, query: str) -> str:
        """Empty if there is no such item."""
        return next((found.text.strip() for found in self.element.find(query)), "")

    def numbers(self, query: str) -> list[float]:
        try:
            values = [float(word) for word in self.part(query).value.split()]
        except ValueError:
            values = []
        if not values or not all(not v or 1 / _LARGEST < abs(v) < _LARGEST for v in values):
            raise damaged(self.path, f"its {query} is no number")
        return values

    def number(self, query: str) -> float:
        return self.numbers(query)[0]

    def optional_number(self, query: str) -> float | None:
        """None where there is no number, for a fact that the pixels' values do not depend on."""
        try:
            return self.number(query)
        except ProductError:
            return None

    def positive(self, query: str) -> float:
        if (value := self.number(query)) <= 0:
            raise damaged(self.path, f"its {query} is {value:g}")
        return value

    def index(self, attribute: str) -> int:
        """The whole number in one of this element's attributes."""
        if not re.fullmatch("[0-9]{1,9}", text := self.element.attributes.get(attribute, "")):
            raise damaged(self.path, f"its {attribute} is no number")
        return int(text)

    def file(self, reference: str) -> str:
        """The path of a file that the metadata names, which must lie in or under its folder."""
        relative = posixpath.normpath(reference.replace("\\", "/"))
        if relative.split("/")[0] in ("", ".", "..") or ":" in relative:
            raise ProductError(
                f"names a file outside the product in '{paths.name(self.path)}' "
                f"({reference[:200]!r}); download the product again from its vendor"
            )
        return posixpath.join(paths.parent(self.path), relative)


def _content(path: str) -> bytes:
    if not paths.existing(path):
        raise missing(path)
    with reading(path):
        file = gdal.VSIFOpenL(path, "rb")
        if file is None:
            raise damaged(path, "it cannot be opened")
        try:
            content = bytes(gdal.VSIFReadL(1, MAX_BYTES + 1, file) or b"")
        finally:
            gdal.VSIFCloseL(file)
    if len(content) > MAX_BYTES:
        raise damaged(path, f"it is past the limit of {MAX_BYTES // 2**20} MB")
    return content


def _parse_xml(content: bytes, path: str) -> Element:
    """Without namespaces. Only a document type can declare entities, and no vendor has one."""

    def refuse_document_type(*_: object) -> None:
        raise damaged(path, "it declares a document type")

    opened = [Element("document")]

    def start(tag: str, attributes: dict[str, str]) -> None:
        opened.append(opened[-1].append(tag.rpartition(":")[2], "", attributes))

    def add_text(text: str) -> None:
        if not opened[-1].children:
            opened[-1].text += text

    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.buffer_size = 2**20  # so that a long text comes in few pieces
    parser.StartDoctypeDeclHandler = refuse_document_type
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _tag: opened.pop()
    parser.CharacterDataHandler = add_text
    try:
        parser.Parse(content, True)
    except (expat.ExpatError, LookupError, ValueError) as error:  # the last two for its encoding
        raise damaged(path, str(error)) from None
    return opened[0].children[0]


def _parse_groups(text: str) -> Element:
    opened = [Element("root")]
    for statement in _STATEMENT.finditer(text):
        key, value = statement[1], statement[2].strip().rstrip(";").strip('"')
        if key in ("GROUP", "BEGIN_GROUP"):
            opened.append(opened[-1].append(value))
        elif key != "END_GROUP":
            opened[-1].append(key, value)
        elif len(opened) > 1:
            opened.pop()
    return opened[0]
