"""A user's list of words, or their table of words with values. See docs/shapes.md."""

import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import numpy as np

from caseback.claims.plan import LeftOut
from caseback.errors import CasebackError
from caseback.inputs import cells, objects, tables
from caseback.inputs.cells import Row, row_of
from caseback.inputs.files import FileStimuli, read_text
from caseback.maths import scales, shapes

_VALUES = (("value",), ("x", "y"), ("latitude", "longitude"), ("lat", "lon"), ())
LAYOUTS = tuple((word, *values) for values in _VALUES for word in ("word", "words"))
_MOST_ROWS = 10_000
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]{1,2})?", re.IGNORECASE)
_NO_VALUE = {"", "na", "n/a", "nan", "null", "none", "-"}


def read_words(path: Path) -> FileStimuli:
    """One set, in place of the search, and the rows that cannot be used."""
    rows = list(islice(_rows(path), _MOST_ROWS + 1))
    if len(rows) > _MOST_ROWS:
        raise CasebackError(f"{path} is over the limit of {_MOST_ROWS:,} rows. Give a part of it.")
    _refuse_unread_values(path, rows)
    kept: dict[str, tuple[Row, list[float]]] = {}
    left_out = []
    for row in rows:
        word, *texts = row.cells.values()
        if not (reason := _fault(row)):
            values = [_number(path, row, text) for text in texts]
            first, its_values = kept.setdefault(word, (row, values))
            if values != its_values:
                raise CasebackError(
                    f"{path}, {row.place}: {word!r:.60} differs in {first.place}. Keep one value."
                )
            reason = None if first is row else f"It repeats {first.place}."
        if reason:
            left_out.append(_left_out(row, reason))
    if _ends_in_a_total(kept):
        row, _ = kept.popitem()[1]
        left_out.append(_left_out(row, "It is the total of the rows above it."))
    table = [values for _, values in kept.values()]
    if len(kept) not in (sizes := scales.SIZES if any(table) else shapes.SIZES):
        first_fault = f" {left_out[0].row.capitalize()}: {left_out[0].reason}" if left_out else ""
        raise CasebackError(
            f"{path} has {len(kept):,} usable words.{first_fault} Give {sizes[0]} to {shapes.SIZES[-1]}, "
            f"one on each line, or up to {scales.SIZES[-1]} under the columns word and value."
        )
    found: dict[str, object] = {"searches": {}, "sets": {}, "scales": {}}
    if not any(table):
        return FileStimuli(found | {"sets": {"list": {"words": list(kept)}}}, left_out)
    if fault := scales.fault(np.array(table)):
        raise CasebackError(f"{path}: {fault}")
    return FileStimuli(found | {"scales": {"table": {"words": list(kept), "values": table}}}, left_out)


def _rows(path: Path) -> Iterable[Row]:
    """A table's rows, or those of a bare list."""
    suffix = path.suffix.lower()
    if suffix in cells.JSON_SUFFIXES:
        items = objects.json_values(path)
        if items and all(isinstance(item, str) for item in items.values()):
            return [row_of(path, place, {"word": item}, ["word"]) for place, item in items.items()]
        return objects.rows_of(path, items, LAYOUTS)
    if suffix in (".txt", ".csv", ".tsv", ""):
        lines = read_text(path, cells.MOST_MEGABYTES).split("\n")
        has_header = any(cells.columns_among([line], LAYOUTS) for line in lines[: cells.HEADER_WITHIN])
        is_headed = has_header and (suffix != ".txt" or cells.columns_among(lines[:1], LAYOUTS))
        is_headed = is_headed or cells.heading(lines[0]) == "value"  # It has lost its column of words.
        if not is_headed and not any(re.search(r'[,;|"]|\S\t+\S', line) for line in lines):
            placed = enumerate(map(cells.tidied, lines), 1)
            return [
                row_of(path, f"line {number}", {"word": line}, ["word"]) for number, line in placed if line
            ]
    return tables.read_table(path, LAYOUTS)


def _refuse_unread_values(path: Path, rows: list[Row]) -> None:
    """A column of numbers under another name was surely meant as the values."""
    if not rows or len(rows[0].cells) > 1:
        return
    for name in rows[0].typed.keys() - rows[0].cells.keys() - {""}:
        if 2 * sum(bool(re.search("[0-9]", str(row.typed.get(name, "")))) for row in rows) > len(rows):
            raise CasebackError(
                f"{path} has numbers under {name!r:.40}, which would not be read. Call that column value, "
                "or call two columns x and y, or drop it."
            )


def _ends_in_a_total(kept: dict[str, tuple[Row, list[float]]]) -> bool:
    """Its name says so, and so do its numbers: 1, 2 and 3 alone would add up too."""
    if len(kept) < 2 or not re.search(r"\b(total|sum)\b", list(kept)[-1], re.IGNORECASE):
        return False
    *above, last = (values for _, values in kept.values())
    return bool(last) and np.allclose(np.sum(above, axis=0), last, rtol=1e-3)


def _left_out(row: Row, reason: str) -> LeftOut:
    return LeftOut(row=row.place, content=" | ".join(row.cells.values()), reason=reason)


def _fault(row: Row) -> str | None:
    word, *values = row.cells.values()
    if row.errors:
        return f"It holds a spreadsheet's error, {row.errors[0]}."
    if not word:
        return "It has no word."
    return "It has no value." if any(text.casefold() in _NO_VALUE for text in values) else None


def _number(path: Path, row: Row, text: str) -> float:
    """A comma is refused, since 1,234 is a thousand times more in one country than in the next."""
    if not _NUMBER.fullmatch(plain := text.replace("\N{MINUS SIGN}", "-")):
        raise CasebackError(
            f"{path}, {row.place}: {text!r:.60} is not a plain number. "
            "Write it as -1234.5, with a point, and with no unit and no mark between the thousands."
        )
    return float(plain)
