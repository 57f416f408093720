"""The prompts and answers in a file's rows, with the spaces that were meant."""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from caseback.errors import CasebackError, CasebackWarning
from caseback.inputs.cells import Row
from caseback.inputs.checking import as_typed
from caseback.inputs.tables import JSON_SUFFIXES
from caseback.tasks.schema import MOST_ANSWERS, WrittenPair, listed


class Cells(NamedTuple):
    """One row. Any of its parts may be empty."""

    source: str
    target: str
    source_answers: list[str]
    target_answers: list[str]

    @property
    def answers(self) -> list[str]:
        """Those of both sides."""
        return self.source_answers + self.target_answers

    @property
    def is_padded(self) -> bool:
        """In a table, a space before a prompt shows that spaces were put around the separators."""
        return self.source.startswith(" ") or self.target.startswith(" ")


def typed_cells(path: Path, rows: list[Row]) -> Iterator[Cells]:
    """The cells of each row. JSON is taken at its word, and a table loses its padding."""
    is_table = path.suffix.lower() not in JSON_SUFFIXES
    every = [_cells(path, row, is_table) for row in rows]
    # Quotation marks hide a prompt's padding, so the other rows may have to show it.
    all_spaced = all(answer.startswith(" ") for cells in every for answer in cells.answers if answer)
    all_padded = all_spaced and any(cells.is_padded for cells in every)
    for cells in every:
        yield _unpadded(cells, all_padded or cells.is_padded) if is_table else cells


def _cells(path: Path, row: Row, is_table: bool) -> Cells:
    source, target, *sides = (row.typed.get(column) for column in row.cells)
    lists = [side if isinstance(side, list) else _in_brackets(side) if is_table else [side] for side in sides]
    if max(map(len, lists)) > MOST_ANSWERS:
        raise CasebackError(f"{path}, {row.place}: a list is over the limit of {MOST_ANSWERS:,} answers.")
    source_answers, target_answers = (list(map(_visible, answers)) for answers in lists)
    return Cells(_visible(source), _visible(target), source_answers, target_answers)


def _in_brackets(value: object) -> list[object]:
    """A table's cell holds one answer, or a list as Python or JSON writes it."""
    if isinstance(value, str) and re.fullmatch(r"\s*\[.*\]\s*", value):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            items = ast.literal_eval(value.strip())
            if all(type(item) in (str, int) for item in items):
                return list(map(str, items))
    return [value]


def _visible(text: object) -> str:
    return as_typed(str(text or "")).strip("\u200b\ufeff")


def _unpadded(cells: Cells, is_padded: bool) -> Cells:
    """Otherwise one space between a prompt and its answer is kept, on whichever side it was typed."""
    sides = cells.source_answers, cells.target_answers
    sources, targets = ([a.strip(" ") if is_padded else a.rstrip(" ") for a in side] for side in sides)
    if is_padded or any(answer.startswith(" ") for answer in cells.answers):
        return Cells(cells.source.strip(" "), cells.target.strip(" "), sources, targets)
    return Cells(cells.source, cells.target, sources, targets)


def spaced_alike(path: Path, pairs: list[WrittenPair], places: list[str]) -> list[WrittenPair]:
    """If any answer begins with a space, the file's author has seen to the spacing, so all are as typed."""
    spaced, joined = [], []
    for place, pair in zip(places, pairs, strict=True):
        starts = [answer[0] for answer in listed(pair.source_answer) + listed(pair.target_answer)]
        if " " in starts:
            spaced.append(place)
        if not pair.verbatim and pair.source[-1].isalpha() and any(map(str.isalpha, starts)):
            joined.append(place)
    if not spaced:
        return pairs
    if joined:
        warnings.warn(
            f"{path}: an answer in {spaced[0]} begins with a space, so all are taken as typed, and one in "
            f"{joined[0]} joins its prompt's last word. If it is a new word, begin it with a space too.",
            CasebackWarning,
            stacklevel=2,
        )
    return [pair.model_copy(update={"verbatim": True}) for pair in pairs]
