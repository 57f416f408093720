"""CSV and TSV files, as spreadsheets save them and as people type them."""

import csv
import re
import warnings
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from caseback.errors import CasebackError, CasebackWarning
from caseback.inputs import cells
from caseback.inputs.cells import Columns, Line, Row
from caseback.inputs.files import read_text

MOST_LINES = 1_100_000  # A spreadsheet may save all of its empty rows.
_SEPARATORS = ",;\t|"
_MOST_WARNINGS = 5


def delimited(path: Path, layouts: Sequence[Columns]) -> Iterator[Row]:
    """The file's rows. The separator is whichever gives the header."""
    text = read_text(path, cells.MOST_MEGABYTES)
    if text.count("\n") > MOST_LINES:
        raise CasebackError(f"{path} is over the limit of {MOST_LINES:,} lines. Give a part of it.")
    # Line by line, so that a stray quotation mark in a title hides nothing.
    top, tried = text.split("\n", cells.HEADER_WITHIN), []
    for separator in _SEPARATORS:
        for above, line in enumerate(top[: cells.HEADER_WITHIN]):
            names = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])
            if columns := cells.columns_among(names, layouts):
                header = Line(f"row {above + 1}", names)
                lines = list(_split(path, "\n".join(top[above + 1 :]), separator, first=above + 2))
                _check_widths(path, header, lines, separator)
                return cells.under_header(path, header, lines, columns)
            tried.append(names)
    raise cells.no_header(path, tried, layouts[0])


def _split(path: Path, text: str, separator: str, first: int) -> Iterator[Line]:
    """The rows that are not empty. A cell is in quotation marks only if they enclose the whole of it.

    `csv` cannot read `"Weird Al" Yankovic`: it refuses the cell or, if it is not strict, drops the marks.
    """
    ends = f"{separator}\n"
    pattern = re.compile(f'(?:[ \xa0]*"((?:[^"]|"")*+)"[ \xa0]*|([^{ends}]*))([{ends}]|\\Z)')
    found, numbers = [], count(first)
    place = f"row {next(numbers)}"
    for match in pattern.finditer(text):
        quoted, plain, end = match.groups()
        if _is_misquoted(quoted, plain, separator):
            remedy = "Close every quotation mark, and double one that is inside a cell."
            raise CasebackError(f"{path}, {place}: a quotation mark is out of place. {remedy}")
        found.append(plain if quoted is None else quoted.replace('""', '"'))
        if end != separator:
            if any(found):
                yield Line(place, found)
            found, place = [], f"row {next(numbers)}"


def _is_misquoted(quoted: str | None, plain: str, separator: str) -> bool:
    if quoted is not None:  # Nobody puts both in one cell: the marks are two strays, with rows between them.
        return "\t" in quoted and "\n" in quoted
    if not (text := plain.strip()).startswith('"'):
        return False
    return text.endswith('"') or (text.count('"') % 2 == 1 and separator != "\t")


def _check_widths(path: Path, header: Line, lines: list[Line], separator: str) -> None:
    """A separator inside a cell pushes the rest along: beyond the header, or into an unused last column."""
    width = max(index for index, name in enumerate(header.cells) if cells.heading(name)) + 1
    for line in lines:
        if any(map(cells.heading, line.cells[width:])):
            raise CasebackError(
                f"{path}, {line.place}: there are more cells than headings. "
                "Name every column, and put a cell that holds the separator in quotation marks."
            )
    full = [line for line in lines if any(map(cells.heading, line.cells[width - 1 :]))]
    spaces_are_a_habit = all(map(_spaced, lines))
    if len(full) == len(lines) or not all(map(_spaced, full)) or (spaces_are_a_habit and len(full) > 1):
        return
    for line in full[:_MOST_WARNINGS]:
        warnings.warn(
            f"{path}, {line.place}: “{_spaced(line)}” begins with a space, and the row fills a last column "
            f"that others leave empty. If a {separator!r} has split a cell, put it in quotation marks.",
            CasebackWarning,
            stacklevel=2,
        )


def _spaced(line: Line) -> str:
    """The first cell that has a space between it and the separator before it, if any has."""
    texts = map(str, line.cells[1:])
    return next((text.strip() for text in texts if text[:1].isspace() and text.strip()), "")
