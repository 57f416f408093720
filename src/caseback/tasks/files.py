"""A user's file of pairs, as a task. See docs/your-pairs.md."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from caseback.claims.plan import LeftOut
from caseback.errors import CasebackError
from caseback.inputs import objects, tables
from caseback.inputs.cells import JSON_SUFFIXES, MOST_CHARACTERS, Listed, Row, WrongNames, cell, heading
from caseback.inputs.checking import Table, checked
from caseback.tasks import doubts
from caseback.tasks.cells import Cells, shows_its_spaces, typed_cells
from caseback.tasks.schema import Task, Text

MOST_ROWS = 100_000
_TRUTH = {"true": True, "1": True, "false": False, "0": False}


class Layout(NamedTuple):
    """The columns of a file of pairs."""

    source: str
    target: str
    source_answer: str
    target_answer: str


_TOKEN_IDS = Layout("clean", "corrupted", "correct_idx", "incorrect_idx")  # EAP-IG
_AS_TYPED = (  # These tools supply no space.
    Layout("clean_prefix", "patch_prefix", "clean_answer", "patch_answer"),  # feature-circuits
    Layout("clean", "corrupt", "answers", "wrong_answers"),  # auto-circuit
)
LAYOUTS = (Layout("source", "target", "source_answer", "target_answer"), *_AS_TYPED, _TOKEN_IDS)


class Columns(Table):
    """A user's names for some of the columns, and whether the answers are token ids, or are as typed."""

    source: Text | None = None
    target: Text | None = None
    source_answer: Text | None = None
    target_answer: Text | None = None
    group: Text | None = None
    token_ids: bool | None = None
    verbatim: bool | None = None


class PairsFile(NamedTuple):
    """The task, the place in the file of each of its pairs, and the rows that cannot be used."""

    task: Task
    places: list[str]
    left_out: list[LeftOut]


def read_task(path: Path, columns: Mapping[str, object] | None = None, where: str = "columns") -> PairsFile:
    """The file's pairs, in its order. `where` is what the user calls `columns`, for messages."""
    named: Columns = checked(Columns, {} if columns is None else columns, where)
    rows = _rows(path, named, where)
    group = heading(named.group or "group")
    if named.group and not any(group in row.typed for row in rows):
        raise CasebackError(
            f"{path} has no column {named.group!r}, which {where}.group names. Mend the name."
        )
    has_ids = [_TOKEN_IDS.source_answer in _names(row) for row in rows]
    if named.token_ids is None and any(has_ids) and not all(has_ids):
        raise CasebackError(f"{path} gives some answers as token ids and some as text. Give them all alike.")
    token_ids = any(has_ids) if named.token_ids is None else named.token_ids
    used, pairs, left_out, unsaid = [], [], [], {}
    for row in rows:
        cells, said = typed_cells(path, row), _said_verbatim(path, row, named.verbatim)
        cells = cells.as_ids() if token_ids else cells
        if fault := _fault(row, cells, said, token_ids):
            left_out.append(LeftOut(row=row.place, content=" | ".join(row.cells.values()), reason=fault))
            continue
        verbatim = said if isinstance(said, bool) else _is_as_typed(row) or cells.has_its_spaces
        used.append(row)
        pairs.append(cells.as_pair(heading(cell(path, row.place, group, row.typed.get(group))), verbatim))
        if said is None:
            unsaid[row.place] = pairs[-1]
    if not pairs:
        first_fault = f" {left_out[0].row.capitalize()}: {left_out[0].reason}" if left_out else ""
        raise CasebackError(f"{path} has no usable pair.{first_fault} Give two prompts and their answers.")
    if not token_ids:
        if named.token_ids is None:
            are_named = bool(named.source_answer or named.target_answer)
            doubts.check_numerals(path, pairs, list(used[0].cells)[2:] if are_named else [], where)
        doubts.warn_of_spaces(path, unsaid, where)
        doubts.warn_of_endings(path, unsaid)
    doubts.warn_of_padding(path, used)
    return PairsFile(Task(pairs=pairs, token_ids=token_ids), [row.place for row in used], left_out)


def _rows(path: Path, named: Columns, where: str) -> list[Row]:
    names = named.model_dump(include=set(Layout._fields), exclude_none=True)
    known = *LAYOUTS, *(Layout(*(name.replace("_", " ") for name in layout)) for layout in LAYOUTS)
    renamed = [layout._replace(**{role: heading(name) for role, name in names.items()}) for layout in known]
    layouts = [(*four[:2], *map(Listed, four[2:])) for four in renamed if len(set(four)) == len(four)]
    if not layouts:
        raise CasebackError(f"The columns that are named for {path} are not all different. Name each once.")
    try:
        rows = list(islice(_read(path, layouts), MOST_ROWS + 1))
    except WrongNames as refusal:
        others = "; or ".join(", ".join(layout) for layout in LAYOUTS[1:])
        raise CasebackError(
            f"{refusal} A pair is two prompts and the answer to each. Those may also be called {others}. "
            f"To use other names, give {doubts.setting(where, 'source', 'NAME')}, and so on."
        ) from refusal
    if len(rows) > MOST_ROWS:
        raise CasebackError(f"{path} is over the limit of {MOST_ROWS:,} rows. Give a part of it.")
    return rows


def _read(path: Path, layouts: list[tuple[str, ...]]) -> Iterator[Row]:
    if path.suffix.lower() not in JSON_SUFFIXES:
        return tables.read_table(path, layouts)
    values = objects.json_values(path)
    match list(values.values()):
        case [{"prompts": list() as prompts}]:  # auto-circuit
            values = {f"prompt {number}": prompt for number, prompt in enumerate(prompts, 1)}
    return objects.rows_of(path, values, layouts)


def _names(row: Row) -> set[str]:
    return {name.replace(" ", "_") for name in row.cells}


def _is_as_typed(row: Row) -> bool:
    """Whether the row's answers are under the names of a tool that supplies no space."""
    is_theirs = any({layout.source_answer, layout.target_answer} <= _names(row) for layout in _AS_TYPED)
    return is_theirs and shows_its_spaces(row)


def _said_verbatim(path: Path, row: Row, usual: bool | None) -> bool | str | None:
    """What the row says in the column `verbatim`, or else `usual`. It stays text if it is not a truth."""
    said = row.typed.get("verbatim")
    text = str(said) if isinstance(said, bool) else cell(path, row.place, "verbatim", said)
    return _TRUTH.get(text.lower(), text) if text else usual


def _fault(row: Row, cells: Cells, verbatim: bool | str | None, token_ids: bool) -> str | None:
    """Why the row is not a pair, if it is not."""
    if row.errors:
        return f"It holds a spreadsheet's error, {row.errors[0]}."
    source, target, *sides = cells
    filled = source.strip(), target.strip(), *(side and all(side) for side in sides)
    if empty := [column for column, is_filled in zip(row.cells, filled, strict=True) if not is_filled]:
        return f"It has no {' or '.join(empty)}."
    if token_ids and (odd := [answer for answer in cells.answers if not re.fullmatch("[0-9]{1,9}", answer)]):
        return f"{odd[0]!r} is not a token id."
    if max(map(len, [source, target, *cells.answers])) > MOST_CHARACTERS:
        return f"With its spaces, a cell is over the limit of {MOST_CHARACTERS:,} characters."
    if source == target:
        return "Its two prompts are the same."
    if set(cells.source_answers) & set(cells.target_answers):
        return "The source and the target have the same answer."
    if isinstance(verbatim, str):
        return "Its verbatim is neither true nor false."
    return None
