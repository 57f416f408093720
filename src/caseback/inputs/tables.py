"""Named columns of text from CSV, TSV, xlsx and JSON Lines, as people save them."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl

from caseback.errors import CasebackError, first_line
from caseback.inputs.checking import MEGABYTE, as_typed, read_bytes, read_text

MOST_MEGABYTES = 20
MOST_UNZIPPED_MEGABYTES = 100
MOST_LINES = 1_100_000  # A spreadsheet may save all of its empty rows.
MOST_CHARACTERS = 1000  # in a cell that is used
HEADER_WITHIN = 50  # rows


class Row(NamedTuple):
    """One row of a user's table."""

    place: str  # such as "row 7"
    cells: dict[str, str]  # by column


class _Line(NamedTuple):
    place: str
    cells: Sequence[Any]


def delimited(path: Path, columns: Sequence[str]) -> Iterator[Row]:
    """The rows of a CSV or TSV file. The separator is whichever gives the header."""
    text = _lines(path)
    for separator in ",;\t|":
        lines = islice(io.StringIO(text, newline=None), HEADER_WITHIN)
        # Line by line, so that a stray quotation mark in a title hides nothing.
        for above, line in enumerate(lines):
            if _is_header(
                next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True)), columns
            ):
                return _named(path, _split(path, text, separator, above), columns, ragged=False)
    raise _no_header(path, columns)


def workbook(path: Path, columns: Sequence[str]) -> Iterator[Row]:
    """The rows of every visible sheet of an xlsx file that has the header."""
    data, found = io.BytesIO(read_bytes(path, MOST_MEGABYTES)), False
    try:
        unzipped = sum(member.file_size for member in zipfile.ZipFile(data).infolist())
        if unzipped > MOST_UNZIPPED_MEGABYTES * MEGABYTE:
            raise CasebackError(f"{path} is over {MOST_UNZIPPED_MEGABYTES} MB unzipped. Give a part of it.")
        book = openpyxl.load_workbook(data, read_only=True, data_only=True)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for sheet in sheets:
            sheet.reset_dimensions()  # Some programs record a size that is too small.
            name = f"sheet {sheet.title}, " if len(sheets) > 1 else ""
            rows = (
                _Line(f"{name}row {n}", list(map(_shown, row))) for n, row in enumerate(sheet.iter_rows(), 1)
            )
            header = next((r for r in islice(rows, HEADER_WITHIN) if _is_header(r.cells, columns)), None)
            if header:
                found = True
                yield from _named(path, chain([header], rows), columns, ragged=True)
    except CasebackError:
        raise
    except Exception as error:  # zipfile, the XML parser and openpyxl share no narrower base.
        raise CasebackError(f"Cannot read {path}: {first_line(error)}. Save it again as .xlsx.") from error
    if not found:
        raise _no_header(path, columns)


def json_lines(path: Path, columns: Sequence[str]) -> Iterator[Row]:
    """The rows of a file with one JSON object on each line."""
    for number, line in enumerate(io.StringIO(_lines(path), newline=None), 1):
        if line.strip():
            yield record(path, f"line {number}", parsed(line.rstrip(), path, number), columns)


def parsed(text: str, path: Path, first: int = 1) -> Any:
    """JSON that starts on line `first`. Numbers stay as they are written."""
    try:
        return json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=_Object)
    except json.JSONDecodeError as error:
        line = first + error.lineno - 1
        remedy = "Mend it. A .json file holds one value, and a .jsonl file one on each line."
        raise CasebackError(f"{path}, line {line}: this is not JSON ({error.msg}). {remedy}") from error
    except RecursionError as error:
        raise CasebackError(f"{path}, line {first}: this is nested too deeply. Give flat records.") from error


def record(path: Path, place: str, value: Any, columns: Sequence[str]) -> Row:
    """A JSON object from `parsed`, as a row. A key that it lacks is an empty cell."""
    if not isinstance(value, _Object):
        raise CasebackError(f"{path}, {place}: give an object with the keys {', '.join(columns)}.")
    if twice := [column for column in columns if column in value.repeated]:
        raise CasebackError(f"{path}, {place}: the key {twice[0]} is there twice. Keep one.")
    return Row(place, {column: cell(path, place, column, value.get(column)) for column in columns})


def cell(path: Path, place: str, column: str, value: Any) -> str:
    """A cell's text, without what an editor does not show."""
    if not isinstance(value, str | None):
        raise CasebackError(f"{path}, {place}: the {column} is not plain text. Save it as text.")
    text = _tidy(value or "")
    if len(text) > MOST_CHARACTERS:
        raise CasebackError(
            f"{path}, {place}: the {column} is over the limit of {MOST_CHARACTERS:,} characters. Shorten it."
        )
    if re.search("[\ud800-\udfff\0]", text):
        raise CasebackError(f"{path}, {place}: the {column} holds a broken character. Type it again.")
    return text


class _Object(dict):
    """A JSON object whose keys are read as headers are."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__()
        self.repeated = set()
        for key, value in pairs:
            if (name := _heading(key)) in self:
                self.repeated.add(name)
            self[name] = value


def _lines(path: Path) -> str:
    text = read_text(path, MOST_MEGABYTES)
    if max(text.count("\n"), text.count("\r")) > MOST_LINES:
        raise CasebackError(f"{path} is over the limit of {MOST_LINES:,} lines. Give a part of it.")
    return text


def _tidy(text: str) -> str:
    return as_typed(text).strip().strip("\u200b\ufeff").strip()


def _heading(value: Any) -> str:
    return _tidy(value).casefold() if isinstance(value, str) else ""


def _is_header(cells: Sequence[Any], columns: Sequence[str]) -> bool:
    return set(columns) <= set(map(_heading, cells))


def _no_header(path: Path, columns: Sequence[str]) -> CasebackError:
    return CasebackError(
        f"{path} has no header in its first {HEADER_WITHIN} rows. "
        f"Name the columns {', '.join(columns)} in one row."
    )


def _split(path: Path, text: str, separator: str, above: int) -> Iterator[_Line]:
    # The strict reader catches a quotation mark that swallows rows, but refuses spaces after a closing one.
    padding = re.compile(f'(?<=")[ \xa0]+(?=[{separator}]|$)')
    lines = (padding.sub("", line) for line in islice(io.StringIO(text, newline=None), above, None))
    number = above
    try:
        for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            number += 1
            yield _Line(f"row {number}", cells)
    except csv.Error as error:
        remedy = "Close every quotation mark, and double one that is inside a cell."
        raise CasebackError(f"{path}, row {number + 1}: {error}. {remedy}") from error


def _shown(sheet_cell: Any) -> Any:
    """A plain number is the text that shows it. A date, or 7 shown as 007, is left to be refused."""
    value = sheet_cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        as_typed_in = sheet_cell.number_format in ("General", "@")
        whole = sheet_cell.number_format == "0" and value % 1 == 0
        if as_typed_in or whole:
            return f"{value:.15g}"
    return sheet_cell if sheet_cell.data_type == "e" else value


def _named(path: Path, rows: Iterator[_Line], columns: Sequence[str], ragged: bool) -> Iterator[Row]:
    """`rows` begins with the header. Unless `ragged`, a cell beyond it may be half of one that was split."""
    place, header = next(rows)
    names = list(map(_heading, header))
    if twice := [column for column in columns if names.count(column) > 1]:
        raise CasebackError(f"{path}, {place}: two columns are called {twice[0]}. Keep one.")
    width = max(index for index, name in enumerate(names) if name) + 1
    for place, cells in (row for row in rows if any(row.cells)):
        if not ragged and any(map(_tidy, cells[width:])):
            raise CasebackError(
                f"{path}, {place}: there are more cells than headings. "
                "Name every column, and put a cell that holds the separator in quotation marks."
            )
        given = dict(zip(names, cells, strict=False))
        row = {column: cell(path, place, column, given.get(column)) for column in columns}
        if any(row.values()) and not _is_header(cells, columns):
            yield Row(place, row)
