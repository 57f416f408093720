"""CSV and TSV files, as spreadsheets save them and as people type them."""

import csv
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from pathlib import Path

from caseback.errors import CasebackError, CasebackWarning
from caseback.inputs import cells
from caseback.inputs.cells import PADDING, Columns, Line, Quoted, Row
from caseback.inputs.files import read_text

MOST_LINES = 1_100_000  # A spreadsheet may save all of its empty rows.
_SEPARATORS = ",;\t|"
_MOST_WARNINGS = 5
_MEND_QUOTES = "Close every quotation mark, and double one that is inside a cell."


def delimited(path: Path, layouts: Sequence[Columns]) -> Iterator[Row]:
    """The file's rows. The separator is whichever gives the header."""
    text = read_text(path, cells.MOST_MEGABYTES).replace("\N{NO-BREAK SPACE}", " ")
    if text.count("\n") > MOST_LINES:
        raise CasebackError(f"{path} is over the limit of {MOST_LINES:,} lines. Give a part of it.")
    texts, tried = [f"{line}\n" for line in text.split("\n")], []
    for separator in _SEPARATORS:
        # Line by line, so that a stray quotation mark in a title hides nothing.
        top = [
            next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))
            for line in texts[: cells.HEADER_WITHIN]
        ]
        for number, names in enumerate(top, 1):
            if columns := cells.columns_among(names, layouts):
                header = Line(f"row {number}", names)
                is_padded = _is_padded(texts[number - 1].split(separator))
                lines = _lines(path, texts[number:], separator, number + 1, is_padded)
                return cells.under_header(path, header, _fitting(path, header, lines, separator), columns)
        tried.append(top)
    raise cells.no_header(path, tried, layouts)


def _lines(path: Path, texts: list[str], separator: str, first: int, padded_header: bool) -> Iterator[Line]:
    """The rows that are not empty.

    `csv` finds the cells, but does not say which were in quotation marks, and drops the spaces before the
    others. So each is also cut from the row's own text, which has the same separators.
    """
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True)
    for number in count(first):
        place, start = f"row {number}", reader.line_num
        try:
            values = next(reader, None)
        except csv.Error as error:
            raise CasebackError(
                f"{path}, {place}: a quotation mark is not closed, or a cell is over the limit of "
                f"{csv.field_size_limit():,} characters. {_MEND_QUOTES}"
            ) from error
        if values is None:
            return
        if not any(values):
            continue
        pieces = iter("".join(texts[start : reader.line_num]).removesuffix("\n").split(separator))
        written = [separator.join(islice(pieces, value.count(separator) + 1)) for value in values]
        typed = list(map(_as_typed, written))
        if any(_is_misquoted(text, separator) for text in typed):
            raise CasebackError(f"{path}, {place}: a quotation mark is out of place. {_MEND_QUOTES}")
        # Spaces before a quotation mark can only be padding, so the rest of that row's are too.
        before_quotes = any(text != text.lstrip(PADDING) and _is_quoted(text) for text in written)
        yield Line(place, typed, before_quotes or (padded_header and _is_padded(written)))


def _is_quoted(written: str) -> bool:
    """Whether quotation marks enclose the whole cell. In `"Weird Al" Yankovic` they are text."""
    text = written.strip(PADDING)
    return len(text) > 1 and text[0] == text[-1] == '"' and '"' not in text[1:-1].replace('""', "")


def _as_typed(written: str) -> str:
    return Quoted(written.strip(PADDING)[1:-1].replace('""', '"')) if _is_quoted(written) else written


def _is_misquoted(text: str, separator: str) -> bool:
    if isinstance(text, Quoted):  # With both in one cell, the marks are two strays that have rows between.
        return separator == "\t" and "\t" in text and "\n" in text
    text = text.strip(" ")
    has_swallowed = separator in text or "\n" in text
    return text.startswith('"') and (has_swallowed or text.endswith('"') or text.count('"') % 2 == 1)


def _is_padded(written: list[str]) -> bool:
    """Whether a space follows every separator that no quotation mark follows."""
    bare = [text for text in written[1:] if text.strip() and not text.startswith('"')]
    return bool(bare) and all(text[0] in PADDING for text in bare)


def _fitting(path: Path, header: Line, lines: Iterable[Line], separator: str) -> Iterator[Line]:
    """A separator inside a cell pushes the rest along: beyond the header, or into an unused last column."""
    width = max(index for index, name in enumerate(header.cells) if cells.heading(name)) + 1
    seen = []
    for line in lines:
        if any(map(cells.heading, line.cells[width:])):
            raise CasebackError(
                f"{path}, {line.place}: there are more cells than headings. "
                "Name every column, and put a cell that holds the separator in quotation marks."
            )
        seen.append(line)
        yield line
    _warn_of_split_cells(path, seen, width, separator)


def _warn_of_split_cells(path: Path, lines: list[Line], width: int, separator: str) -> None:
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
    texts = (str(text) for text in line.cells[1:] if not isinstance(text, Quoted))
    return next((text.strip() for text in texts if text[:1].isspace() and text.strip()), "")
