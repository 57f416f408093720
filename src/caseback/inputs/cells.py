"""The rows of a user's table, whatever kind of file they come from."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from caseback.errors import CasebackError
from caseback.inputs import lists
from caseback.inputs.checking import as_typed

MOST_MEGABYTES = 20
MOST_CHARACTERS = 1000  # in a cell that is used, or in one item of its list
HEADER_WITHIN = 50  # rows
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
PADDING = " \t"
_MOST_NAMED = 12

Columns = Sequence[str]  # one set of names under which a table may be given, in lower case
# What a spreadsheet shows for a formula that failed, in any language, or for a column that is too narrow.
_ERROR = re.compile(
    r"#[¡¿]?[A-ZÀ-ÞА-Я][A-ZÀ-ÞА-Я0-9/ .]+[!?]|#(N/[ABDV]|NV|Н/Д|GETTING_DATA)|#{5,}|Err:\d{3}"
)


class Listed(str):
    """The name of a column whose cells may be lists of text."""


class Long(str):
    """The name of a column whose cells may be of any length."""


class Quoted(str):
    """Text that was inside quotation marks, in a table or in JSON. None of its spaces is padding."""


class WrongNames(CasebackError):
    """A table lacks the columns that were asked for."""


@dataclass(frozen=True)
class Row:
    """One row of a user's table."""

    place: str  # such as "row 7"
    cells: dict[str, str]  # by column, in the order of the columns that were asked for
    typed: Mapping[str, object] = field(default_factory=dict, compare=False)  # every column, untidied
    is_padded: bool = False  # whether the table shows that spaces were put after this row's separators

    @property
    def errors(self) -> list[str]:
        """The cells that hold a spreadsheet's error, such as `#N/A`, and not a value."""
        return [text for text in self.cells.values() if _ERROR.fullmatch(text)]


class Line(NamedTuple):
    """A row as it is in the file, before its cells are named."""

    place: str
    cells: Sequence[object]
    is_padded: bool = False


def visible(value: object) -> str:
    """A cell's text with its spaces. It is still `Quoted` if it was."""
    text = as_typed(str(value or "")).strip("\u200b\ufeff")
    return Quoted(text) if isinstance(value, Quoted) else text


def tidied(text: str) -> str:
    """Without what an editor does not show."""
    return as_typed(text).strip().strip("\u200b\ufeff").strip()


def heading(value: object) -> str:
    """A column's name, whatever its case and the spaces around it."""
    return tidied(value).casefold() if isinstance(value, str) else ""


def columns_among(headings: Iterable[object], layouts: Sequence[Columns]) -> Columns | None:
    """The first of `layouts` whose names are all among `headings`."""
    names = set(map(heading, headings))
    return next((columns for columns in layouts if names >= set(columns)), None)


def wrong_names(path: Path, kind: str, found: Iterable[object], wanted: Columns) -> WrongNames:
    """The refusal of a file whose `kind`, columns or keys, have other names."""
    names = [name[:40] for name in dict.fromkeys(map(heading, found)) if name]
    shown = ", ".join(map(repr, names[:_MOST_NAMED])) + (" and more" if len(names) > _MOST_NAMED else "")
    has = f"has {shown}. Rename them" if names else "has none. Check that it is not empty"
    return WrongNames(f"{path} needs the {kind} {', '.join(wanted)}, and {has}.")


def no_header(
    path: Path, tables: Sequence[Sequence[Sequence[object]]], layouts: Sequence[Columns]
) -> WrongNames:
    """The refusal of a file that lacks the header. `tables` are its first rows, by sheet or by separator."""
    likeliest, _ = max(map(_first_full_row, tables), key=lambda found: found[1], default=((), ()))
    known = {column for columns in layouts for column in columns}
    rows = [likeliest, *(row for table in tables for row in table)]
    # Two of the names that are wanted mark the header better than its shape does.
    header = next((row for row in rows if len(known.intersection(map(heading, row))) > 1), likeliest)
    refusal = wrong_names(path, "columns", header, layouts[0])
    return WrongNames(f"{refusal} It has no header with those names in its first {HEADER_WITHIN} rows.")


def _first_full_row(rows: Sequence[Sequence[object]]) -> tuple[Sequence[object], tuple[bool, int, int]]:
    """The first row of the commonest width, which a title lacks, and how much those rows are like a table."""
    filled = [[index for index, value in enumerate(row, 1) if value] for row in rows]
    widths = [max(indexes, default=0) for indexes in filled]
    times = Counter(width for width in widths if width > 1) or Counter(filter(None, widths))
    if not times:
        return (), (False, 0, 0)
    usual = max(times, key=lambda width: (times[width], -widths.index(width)))
    first = next(row for row, width in zip(rows, widths, strict=True) if width >= usual)
    return first, (usual > 1, times[usual], usual)


def cell(path: Path, place: str, column: str, value: object) -> str:
    """A cell's text, tidied. None is an empty cell, and anything else that is not text is refused."""
    if isinstance(column, Listed) and isinstance(value, list):
        return ", ".join(cell(path, place, str(column), item) for item in value)
    if not isinstance(value, str | None):
        raise CasebackError(f"{path}, {place}: the {column} is not plain text. Save it as text.")
    text = tidied(value or "")
    if len(text) > MOST_CHARACTERS and not isinstance(column, Long):
        raise CasebackError(
            f"{path}, {place}: the {column} is over the limit of {MOST_CHARACTERS:,} characters. Shorten it."
        )
    if re.search("[\ud800-\udfff\0]", text):
        raise CasebackError(f"{path}, {place}: the {column} holds a broken character. Type it again.")
    return text


def row_of(path: Path, place: str, values: Mapping[str, object], columns: Columns) -> Row:
    """The row with these `columns` of `values`. One that it lacks is an empty cell."""
    typed = dict(values)
    for column in columns:
        if isinstance(column, Listed) and isinstance(text := typed.get(column), str):
            typed[column] = _list_in(path, place, column, text)
    return Row(place, {column: cell(path, place, column, typed.get(column)) for column in columns}, typed)


def _list_in(path: Path, place: str, column: str, text: str) -> str | list[str]:
    """The list that a cell holds, or else its text. JSON has lists, so `"[1]"` there is text."""
    is_json = path.suffix.lower() in JSON_SUFFIXES
    if not (lists.holds_strings(text) if is_json else lists.is_list(text)):
        return text
    if is_json or (items := lists.items_of(text)) is None:
        raise CasebackError(
            f"{path}, {place}: the {column}, {text.strip()!r:.60}, may be a list or one answer. "
            'Write a list as ["is", "was"], with straight quotation marks. '
            'Write an answer that has brackets as a list of one, such as ["[a]"].'
        )
    return list(map(Quoted, items))


def under_header(path: Path, header: Line, lines: Iterable[Line], columns: Columns) -> Iterator[Row]:
    """The rows below `header`, less those that are empty or repeat it."""
    names = list(map(heading, header.cells))
    if twice := [column for column in columns if names.count(column) > 1]:
        raise CasebackError(f"{path}, {header.place}: two columns are called {twice[0]}. Keep one.")
    for line in (line for line in lines if any(line.cells)):
        row = row_of(path, line.place, dict(zip(names, line.cells, strict=False)), columns)
        if any(row.cells.values()) and not columns_among(line.cells, [columns]):
            yield replace(row, is_padded=line.is_padded)
