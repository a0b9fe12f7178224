"""Reading metadata that anyone may have written: it is bounded, and its paths stay inside."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from xml.parsers import expat

from ...core.errors import FusionError
from ..calls import checked
from ..opening import MAX_BANDS
from ..remote import FailedTryError, first_bytes, read_from
from . import paths

MAX_BYTES = 16 * 2**20  # four times EnMAP's, the largest
_LARGEST = 1e12  # the ratio of two such numbers can still scale a float32

# A list in parentheses can run over several lines.
_STATEMENT = re.compile(r"^[ \t]*(\w+)[ \t]*=([ \t]*\([^()]*\)|.*)", re.MULTILINE)


class ProductError(FusionError):
    """Says what is wrong with a product, and the remedy, in words that follow a layer's label."""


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


@dataclass
class Metadata:
    """Holds one item of the metadata file at `path`, with the items in it.

    A query is a tag at any depth, or a chain of tags such as "Wavelength/CENTRAL". ElementTree is
    not used, because Bandit flags its import, and QGIS's plugin repository scans with Bandit.
    """

    path: str
    tag: str = ""
    value: str = ""
    attributes: Mapping[str, str] = field(default_factory=dict)
    _children: list[Metadata] = field(default_factory=list, repr=False)

    @classmethod
    def read(cls, path: str) -> Metadata:
        """Reads XML, or the `KEY = value` groups of Landsat and Maxar."""
        content = content_of(path)
        if paths.name(path).lower().endswith(".xml"):
            return _parse_xml(content, path)
        return _parse_groups(content.decode("utf-8", "replace"), path)

    @classmethod
    def of(cls, path: str, items: Mapping[str, str]) -> Metadata:
        """Holds the items that GDAL has read in the file at `path`."""
        return cls(path, _children=[cls(path, key, value.strip()) for key, value in items.items()])

    def add(self, item: Metadata) -> Metadata:
        self._children.append(item)
        return item

    def children(self) -> list[Metadata]:
        return self._bounded(self._children)

    def each(self, query: str) -> list[Metadata]:
        return self._bounded(list(self._find(query)))

    def part(self, *queries: str) -> Metadata:
        """Returns the first item that any of the queries finds, and refuses a file without one."""
        for query in queries:
            for found in self.each(query):
                return found
        raise damaged(self.path, f"it has no {queries[0]}")

    def having(self, query: str, attribute: str, value: object) -> Metadata:
        """Returns the items that have this value of an attribute, as the children of a new one."""
        found = [item for item in self.each(query) if item.attributes.get(attribute) == str(value)]
        return Metadata(self.path, _children=found)

    def text(self, query: str) -> str:
        """Returns the value of the first item found, or an empty string."""
        return next((found.value for found in self._find(query)), "")

    def _find(self, query: str) -> Iterator[Metadata]:
        outer, _, tag = query.rpartition("/")
        if outer:
            return (c for item in self._find(outer) for c in item._children if c.tag == tag)
        return (item for item in self._descendants() if item.tag == tag)

    def _descendants(self) -> Iterator[Metadata]:
        waiting = self._children[::-1]
        while waiting:
            item = waiting.pop()
            waiting += item._children[::-1]
            yield item

    def _bounded(self, items: list[Metadata]) -> list[Metadata]:
        if len(items) > MAX_BANDS:
            raise damaged(self.path, f"it has a list of {len(items):,} entries")
        return items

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
        """Returns a number or None, for a fact that the pixels' values do not depend on."""
        try:
            return self.number(query)
        except ProductError:
            return None

    def positive(self, query: str) -> float:
        if (value := self.number(query)) <= 0:
            raise damaged(self.path, f"its {query} is {value:g}")
        return value

    def index(self, attribute: str) -> int:
        """Reads a whole number from one of this item's attributes."""
        if not re.fullmatch("[0-9]{1,9}", text := self.attributes.get(attribute, "")):
            raise damaged(self.path, f"its {attribute} is no number")
        return int(text)

    def file(self, reference: str) -> str:
        """Locates a file that the metadata names, which must be in or under its folder."""
        relative = posixpath.normpath(reference.replace("\\", "/"))
        if relative.split("/")[0] in ("", ".", "..") or ":" in relative:
            raise ProductError(
                f"names a file outside the product in '{paths.name(self.path)}' "
                f"({reference[:200]!r}); download the product again from its vendor"
            )
        return paths.child(paths.parent(self.path), relative)


def content_of(path: str, most: int = MAX_BYTES) -> bytes:
    """Reads a whole file of up to `most` bytes."""
    if not paths.existing(path):
        raise missing(path)
    try:
        content = read_from([path], partial(first_bytes, path, most + 1), partial(damaged, path))
    except FailedTryError as error:
        raise damaged(path, str(error)) from None
    if len(content) > most:
        raise damaged(path, f"it is past the limit of {most // 2**20} MB")
    return content


def _parse_xml(content: bytes, path: str) -> Metadata:
    """Drops namespaces, and refuses a document type, since only that can declare entities."""

    def refuse_document_type(*_: object) -> None:
        raise damaged(path, "it declares a document type")

    nested = [Metadata(path)]

    def start(tag: str, attributes: dict[str, str]) -> None:
        nested.append(nested[-1].add(Metadata(path, tag.rpartition(":")[2], "", attributes)))

    def add_text(text: str) -> None:
        if not nested[-1]._children:
            nested[-1].value += text

    def end(_tag: str) -> None:
        item = nested.pop()
        item.value = item.value.strip()

    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.buffer_size = 2**20  # so that a long text comes in few pieces
    parser.StartDoctypeDeclHandler = refuse_document_type
    parser.StartElementHandler = start
    parser.EndElementHandler = end
    parser.CharacterDataHandler = add_text
    try:
        parser.Parse(content, True)
    except (expat.ExpatError, LookupError, ValueError) as error:  # the last two for its encoding
        raise damaged(path, str(error)) from None
    return nested[0].children()[0]


def _parse_groups(text: str, path: str) -> Metadata:
    nested = [Metadata(path)]
    for statement in _STATEMENT.finditer(text):
        key, value = statement[1], statement[2].strip().rstrip(";").strip('"')
        if key in ("GROUP", "BEGIN_GROUP"):
            nested.append(nested[-1].add(Metadata(path, value)))
        elif key != "END_GROUP":
            nested[-1].add(Metadata(path, key, value.strip()))
        elif len(nested) > 1:
            nested.pop()
    return nested[0]
