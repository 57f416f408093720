"""A user's file of pairs, as a task. See docs/your-pairs.md."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from caseback.claims.plan import LeftOut
from caseback.errors import CasebackError
from caseback.inputs import objects, tables
from caseback.inputs.cells import MOST_CHARACTERS, Listed, Row, WrongNames, cell, heading
from caseback.inputs.checking import Table, checked
from caseback.tasks.cells import Cells, spaced_alike, typed_cells
from caseback.tasks.schema import Task, Text, WrittenPair

MOST_ROWS = 100_000


class Layout(NamedTuple):
    """The columns of a file of pairs."""

    source: str
    target: str
    source_answer: str
    target_answer: str


_TOKEN_IDS = Layout("clean", "corrupted", "correct_idx", "incorrect_idx")  # EAP-IG
LAYOUTS = (
    Layout("source", "target", "source_answer", "target_answer"),
    Layout("clean_prefix", "patch_prefix", "clean_answer", "patch_answer"),  # feature-circuits
    Layout("clean", "corrupt", "answers", "wrong_answers"),  # auto-circuit
    _TOKEN_IDS,
)


class Columns(Table):
    """The names that a user gives to some of the columns, and whether the answers are token ids."""

    source: Text | None = None
    target: Text | None = None
    source_answer: Text | None = None
    target_answer: Text | None = None
    group: Text | None = None
    token_ids: bool | None = None


class PairsFile(NamedTuple):
    """The task, the place in the file of each of its pairs, and the rows that cannot be used."""

    task: Task
    places: list[str]
    left_out: list[LeftOut]


def read_task(path: Path, columns: Mapping[str, object] | None = None, where: str = "columns") -> PairsFile:
    """The file's pairs, in its order. `where` names the `columns` in a refusal."""
    named: Columns = checked(Columns, {} if columns is None else columns, where)
    rows = _rows(path, named)
    group = heading(named.group or "group")
    if named.group and not any(group in row.typed for row in rows):
        raise CasebackError(
            f"{path} has no column {named.group!r}, which {where}.group names. Mend the name."
        )
    has_ids = [_TOKEN_IDS.source_answer in row.cells for row in rows]
    if named.token_ids is None and any(has_ids) and not all(has_ids):
        raise CasebackError(f"{path} gives some answers as token ids and some as text. Give them all alike.")
    token_ids = any(has_ids) if named.token_ids is None else named.token_ids
    places, pairs, left_out = [], [], []
    for row, cells in zip(rows, typed_cells(path, rows), strict=True):
        pair = _pair(path, row, cells, group, token_ids)
        if isinstance(pair, str):
            left_out.append(LeftOut(row=row.place, content=" | ".join(row.cells.values()), reason=pair))
        else:
            places.append(row.place)
            pairs.append(pair)
    if not pairs:
        first_fault = f" {left_out[0].row.capitalize()}: {left_out[0].reason}" if left_out else ""
        raise CasebackError(f"{path} has no usable pair.{first_fault} Give two prompts and their answers.")
    task = Task(pairs=spaced_alike(path, pairs, places), token_ids=token_ids)
    return PairsFile(task, places, left_out)


def _rows(path: Path, named: Columns) -> list[Row]:
    names = named.model_dump(include=set(Layout._fields), exclude_none=True)
    known = *LAYOUTS, Layout("source", "target", "source answer", "target answer")
    renamed = [layout._replace(**{role: heading(name) for role, name in names.items()}) for layout in known]
    layouts = [(*own[:2], *map(Listed, own[2:])) for own in renamed if len(set(own)) == len(own)]
    if not layouts:
        raise CasebackError(f"The columns that are named for {path} are not all different. Name each once.")
    try:
        rows = list(islice(_read(path, layouts), MOST_ROWS + 1))
    except WrongNames as refusal:
        others = "; or ".join(", ".join(layout) for layout in LAYOUTS[1:])
        raise CasebackError(
            f"{refusal} A pair is two prompts and the answer to each. Those may also be called {others}; "
            "or a plan can name them under [trace.columns]."
        ) from refusal
    if len(rows) > MOST_ROWS:
        raise CasebackError(f"{path} is over the limit of {MOST_ROWS:,} rows. Give a part of it.")
    return rows


def _read(path: Path, layouts: list[tuple[str, ...]]) -> Iterator[Row]:
    if path.suffix.lower() not in tables.JSON_SUFFIXES:
        return tables.read_table(path, layouts)
    values = objects.json_values(path)
    match list(values.values()):
        case [{"prompts": list() as prompts}]:  # auto-circuit
            values = {f"prompt {number}": prompt for number, prompt in enumerate(prompts, 1)}
    return objects.rows_of(path, values, layouts)


def _pair(path: Path, row: Row, cells: Cells, group: str, token_ids: bool) -> WrittenPair | str:
    """The row as a pair, or why it is not one."""
    if row.errors:
        return f"It holds a spreadsheet's error, {row.errors[0]}."
    source, target, source_answers, target_answers = cells
    if token_ids:
        source_answers, target_answers = (
            [answer.strip().removesuffix(".0") for answer in side]
            for side in (source_answers, target_answers)
        )
    filled = (
        source.strip(),
        target.strip(),
        *(side and all(side) for side in (source_answers, target_answers)),
    )
    if empty := [column for column, is_filled in zip(row.cells, filled, strict=True) if not is_filled]:
        return f"It has no {' or '.join(empty)}."
    if token_ids and (
        odd := [a for a in source_answers + target_answers if not re.fullmatch("[0-9]{1,9}", a)]
    ):
        return f"{odd[0]!r} is not a token id."
    if max(map(len, [source, target, *source_answers, *target_answers])) > MOST_CHARACTERS:
        return f"With its spaces, a cell is over the limit of {MOST_CHARACTERS:,} characters."
    if source == target:
        return "Its two prompts are the same."
    if set(source_answers) & set(target_answers):
        return "The source and the target have the same answer."
    verbatim = row.typed.get("verbatim")
    verbatim = (
        str(verbatim).lower() if isinstance(verbatim, bool) else cell(path, row.place, "verbatim", verbatim)
    )
    if verbatim.lower() not in ("true", "false", "1", "0", ""):
        return "Its verbatim is neither true nor false."
    return WrittenPair(
        source=source,
        target=target,
        source_answer=source_answers[0] if len(source_answers) == 1 else source_answers,
        target_answer=target_answers[0] if len(target_answers) == 1 else target_answers,
        group=heading(cell(path, row.place, group, row.typed.get(group))),
        verbatim=verbatim.lower() in ("true", "1"),
    )
