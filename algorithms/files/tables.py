"""Tables of numbers as people save them, and tables that are safe to open in a spreadsheet."""

from __future__ import annotations

import csv
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..core.errors import FusionError
from ..core.redaction import display_name
from .envi import parse_header, split_list

MAX_BYTES = 20 * 2**20

_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")
_TWO_WHOLE_NUMBERS = re.compile(r"\d+,\d+")
_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_TRUTHS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_DELIMITERS = ";\t|,"  # the comma last, as the others come with decimal commas
_SNIFFED_LINES = 20
_SPACED_NUMBERS = re.compile(
    r" *[^\s;|,\d]*\d[^\s;|,]*(,\d+)?( +[-+]?\d[\d.eE+-]*(,[\deE+-]+)?)+ *"
)
_HEADER_LISTS = ("wavelength", "fwhm", "bbl")
# Whole band widths are within a factor of 3 of one another, and decimals are not; whole
# wavelengths are in nm, so above the 20 at which micrometres end.
_WIDTH_SPREAD, _LONGEST_MICROMETRES = 3, 20


@dataclass(frozen=True)
class Table:
    """Holds numbers as (row, column), with NaN where a cell is empty.

    `names` are the columns' headings and `labels` the rows', or empty strings.
    """

    path: Path
    parameter: str
    values: np.ndarray
    names: Sequence[str]
    labels: Sequence[str]

    def refusal(self, reason: str) -> FusionError:
        return _refusal(self.path, self.parameter, reason)

    def transposed(self) -> Table:
        return Table(self.path, self.parameter, self.values.T, self.labels, self.names)

    def columns(self, keep: Sequence[int]) -> Table:
        return Table(
            self.path,
            self.parameter,
            self.values[:, keep],
            [self.names[i] for i in keep],
            self.labels,
        )

    def in_band_order(self) -> Table:
        """Sorts the rows by their band numbers, if a column or the labels give any.

        Spreadsheets sort such numbers as text (1, 10, 11, 2), and people sort by wavelength.
        """
        rows, columns = self.values.shape
        numbers = [column for name, column in zip(self.names, self.values.T) if numbers_bands(name)]
        if columns > 1 and _counts(np.sort(self.values[:, 0])):
            numbers.append(self.values[:, 0])
        labels = [re.fullmatch(r"(\D*)(\d+)", label) for label in self.labels]
        if all(labels) and len({label[1] for label in labels if label}) == 1:
            numbers.append(np.array([int(label[2]) for label in labels if label]))
        # Numbers that repeat, as when each detector counts from 1, say nothing of the order.
        if not numbers or len(np.unique(numbers[0])) < rows or (numbers[0] % 1 != 0).any():
            return self
        order = np.argsort(numbers[0])
        return replace(self, values=self.values[order], labels=[self.labels[i] for i in order])

    def without_numbering(self) -> Table:
        """Drops leading columns that only count the rows."""
        columns = self.values.shape[1]
        if columns > 1 and _counts(self.values[:, 0]):
            return self.columns(range(1, columns)).without_numbering()
        return self


def numbers_bands(heading: str) -> bool:
    """Tells whether a column with this heading holds band numbers."""
    return bool(
        re.fullmatch(
            r"(band|channel|index|id|no|#)(.?(no|nr|num|number|id|index|#))?\.?", heading, re.I
        )
    )


def _counts(column: np.ndarray) -> bool:
    return len(column) > 2 and any(
        np.array_equal(column, np.arange(len(column)) + n) for n in (0, 1)
    )


def _refusal(path: Path, parameter: str, reason: str) -> FusionError:
    return FusionError(f"The table '{display_name(path)}' {reason}.", parameter)


def _clean(cell: str) -> str:
    cell = unicodedata.normalize("NFKC", cell).strip().lstrip("'").replace("\u2212", "-")
    squeezed = re.sub(r"(?<=\d)[ '](?=\d{3}(?!\d))|\s*(nm|[uμ]m)$", "", cell)
    return "" if cell.lower() in _BLANKS else squeezed if _NUMBER.fullmatch(squeezed) else cell


def _split(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    if delimiter == " ":
        lines = [" ".join(line.split()) for line in lines]
    return [
        [
            _clean(cell)
            for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        ]
        for line in lines
    ]


def _delimiter(lines: Sequence[str]) -> str:
    """Guesses the delimiter from the middle lines, away from titles and notes."""
    filled = [line for line in lines if re.search(r"\d", line)]
    sample = filled[max(0, (len(filled) - _SNIFFED_LINES) // 2) :][:_SNIFFED_LINES]
    # The sniffer would take a decimal comma, or the space of an indent, for a delimiter.
    if all(_SPACED_NUMBERS.fullmatch(line) for line in sample):
        return " "
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    try:
        return sniffer.sniff("\n".join(sample), _DELIMITERS).delimiter
    except csv.Error:  # rows of unequal length, or a single column
        common = (m for m in _DELIMITERS if 2 * sum(m in line for line in sample) > len(sample))
        return next(common, " ")


def _comma_is_decimal(lines: Sequence[str], path: Path, parameter: str) -> bool:
    """Decides whether lines such as `426,82` hold one number or two."""
    starts = [
        index for index, line in enumerate(lines) if re.fullmatch(r"[\d.,]*\d[\d.,]*", line.strip())
    ]
    body = [lines[index].strip() for index in starts]
    paired = [line for line in body if _TWO_WHOLE_NUMBERS.fullmatch(line)]
    if not paired or not all(line in paired or line.isdigit() for line in body):
        return False
    if len(paired) < len(body) or any(",0" in line and not line.endswith(",0") for line in paired):
        return True
    first, second = np.array([line.split(",") for line in paired], float).T
    if np.array_equal(first, np.arange(len(first)) + first[0]) and first[0] <= 1:
        return False
    if (
        second.max() > _WIDTH_SPREAD * second.min()
        or not second.all()
        or first.max() < _LONGEST_MICROMETRES
    ):
        return True
    if starts[0] and lines[starts[0] - 1].strip():
        return "," not in lines[starts[0] - 1]
    raise _refusal(
        path,
        parameter,
        f"has '{body[0]}' on line {starts[0] + 1}, which may be one number or two; add a row of "
        "headings, or write decimal points",
    )


def _header_rows(header: dict[str, str], path: Path, parameter: str) -> list[list[str]]:
    lists = {key: split_list(header[key]) for key in _HEADER_LISTS if key in header}
    if "wavelength" not in lists or len({len(entries) for entries in lists.values()}) > 1:
        raise _refusal(
            path,
            parameter,
            "is an ENVI header without wavelengths, or with lists of unequal length; choose "
            "another, or a CSV table",
        )
    return [list(lists), *map(list, zip(*lists.values()))]


def _with_truths_as_numbers(rows: list[list[str]]) -> list[list[str]]:
    """Turns yes and no into 1 and 0, but only in rows of numbers, as `No` is also a heading."""
    return [
        [_TRUTHS.get(cell.lower(), cell) for cell in row]
        if any(_NUMBER.fullmatch(cell) for cell in row)
        else row
        for row in rows
    ]


def read_table(path: Path, parameter: str) -> Table:
    """Reads delimited text, or the wavelength lists of an ENVI header.

    Args:
        path: The file, in UTF-8.
        parameter: The keyword of the argument that gave it, for refusals.
    """
    return _table_of(_read_rows(path, parameter), path, parameter)


def _read_rows(path: Path, parameter: str) -> list[list[str]]:
    """Splits each line of the file into cleaned cells."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise _refusal(
                path,
                parameter,
                f"is over the limit of {MAX_BYTES // 2**20} MB; choose a text table",
            )
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        if header := parse_header(text):
            return _header_rows(header, path, parameter)
        lines = [
            "" if re.match(r"\s*#(?![A-Z/0]+[!?,;])", line) else line
            for line in text.rstrip("\x1a").splitlines()
        ]
        rows = _split(
            lines, ";" if _comma_is_decimal(lines, path, parameter) else _delimiter(lines)
        )
    except (OSError, csv.Error) as error:
        raise _refusal(
            path, parameter, f"cannot be read ({error}); choose a CSV file saved as UTF-8"
        ) from error
    return _with_truths_as_numbers([[] if "\0" in "".join(row) else row for row in rows])


def _table_of(rows: Sequence[Sequence[str]], path: Path, parameter: str) -> Table:
    """Finds the block of numbers among titles, headings, labels and notes."""
    numeric = [
        [column for column, cell in enumerate(row) if _NUMBER.fullmatch(cell)] for row in rows
    ]
    candidates = [index for index, columns in enumerate(numeric) if columns]
    if not candidates:
        raise _refusal(path, parameter, "holds no numbers; choose a CSV file saved as UTF-8")
    counts = np.bincount([column for columns in numeric for column in columns])
    columns = np.flatnonzero(counts > min(1, counts.max() / 2)).tolist()

    def cells(index: int) -> list[str]:
        return [rows[index][column] if column < len(rows[index]) else "" for column in columns]

    def stray(index: int) -> str:
        return next((cell for cell in cells(index) if cell and not _NUMBER.fullmatch(cell)), "")

    def is_damaged(index: int) -> bool:
        """Tells a row of numbers with a stray cell from a title, or `wavelength, 1, 2, 3`."""
        numbers = sum(column in columns for column in numeric[index])
        labelled = stray(index) == cells(index)[0] and not re.search(
            r"\d|^#|^-?inf", stray(index), re.I
        )
        return 2 * numbers > len(columns) and not labelled

    body = [index for index in candidates if any(cells(index)) and not stray(index)]
    # pandas and R leave the heading of their row numbers empty.
    headed = slice(len(columns) > 2, None)
    above = [index for index in range(body[0] if body else 0) if all(cells(index)[headed])]
    names = cells(above[-1]) if above else [""] * len(columns)
    for index in range(len(rows)):
        inside = not body or (body[0] < index < body[-1] and cells(index) != names)
        if stray(index) and (inside or is_damaged(index)):
            place = f"'{stray(index)[:40]}' on line {index + 1}"
            raise _refusal(path, parameter, f"has {place} where a number belongs; correct it")
    try:
        values = _to_numbers([cells(index) for index in body])
    except ValueError as error:
        raise _refusal(path, parameter, f"has a malformed number ({error}); correct it") from error
    labels = [next((cell for cell in rows[index][: columns[0]] if cell), "") for index in body]
    return Table(path, parameter, values, names, labels)


def _to_numbers(cells: Sequence[Sequence[str]]) -> np.ndarray:
    """Parses cells with either decimal mark. The other mark may group thousands."""
    telling = [cell for row in cells for cell in row if not _GROUPED.fullmatch(cell)]
    decimal = {mark for cell in telling for mark in re.findall(r"([.,])\d*(?:[eE].*)?$", cell)}
    grouping = {frozenset("."): ",", frozenset(","): "."}.get(frozenset(decimal), "_")
    values = np.array(
        [[float(c.replace(grouping, "").replace(",", ".") or "nan") for c in row] for row in cells]
    )
    if np.isinf(values).any():
        raise ValueError("it is too large")
    return values


def write_table(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Writes CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def cell(value: object) -> object:
        if isinstance(value, str):
            return (
                "'" + value
                if value.lstrip()[:1] in tuple("=+-@") or value[:1] in ("\t", "\r")
                else value
            )
        return f"{value:.9g}" if isinstance(value, (float, np.floating)) else value

    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([cell(value) for value in row] for row in rows)
