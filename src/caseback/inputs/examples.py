"""Examples in the forms that training data comes in: lines of text, a table, or JSON."""

import json
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from caseback.errors import CasebackError, CasebackWarning
from caseback.inputs import cells, objects
from caseback.inputs.checking import Table
from caseback.inputs.files import read_text
from caseback.inputs.prompts import one_prompt
from caseback.inputs.tables import read_table

# The columns that may hold an example, of which the first that a file has are read.
LAYOUTS = [
    tuple(map(cells.Long, names.split()))
    for names in (
        *("prompt completion", "messages", "conversations", "conversation"),
        *("prompt response", "prompt chosen", "prompt output", "prompt answer", "question response"),
        *("instruction output", "instruction response", "question answer", "input output"),
        *("text", "prompt", "instruction", "question"),
    )
]
_CONVERSATIONS = ("messages", "conversations", "conversation")
_SPEAKERS = {"human": "user", "gpt": "assistant"}  # ShareGPT's


class Example(Table):
    """A `text`, perhaps with its `completion`; a `question`, perhaps with its `answer`; or `messages`.

    A question is put in the chat template if there is one. `place` says where in its file the example is.
    """

    place: str = ""
    text: str = ""
    completion: str = ""
    system: str = ""
    question: str = ""
    answer: str = ""
    messages: list[dict[str, Any]] = []

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if sum(map(bool, (self.text, self.question, self.messages))) != 1:
            raise ValueError("An example needs one of `text`, `question` and `messages`")
        if (self.completion and not self.text) or ((self.answer or self.system) and not self.question):
            raise ValueError("A `completion` goes with `text`, and an `answer` or a `system` with `question`")
        return self


def read_examples(path: Path) -> list[Example]:
    """Each line of a text file, or each row of a table or of JSON. No message quotes what they say."""
    suffix = path.suffix.lower()
    if suffix in (".txt", ".text", ".md", ""):
        rows = _lines(path)
    else:
        rows = _objects(path) if suffix in cells.JSON_SUFFIXES else _table(path)
    found = {place: _example(path, place, row) for place, row in rows}
    if not any(found.values()):
        raise CasebackError(f"{path} holds no prompts. Give one on each line, or in each row.")
    if empty := [place for place, example in found.items() if not example]:
        message = (
            f"{path}: {len(empty):,} of the rows have no prompt, and are left out. The first is {empty[0]}."
        )
        warnings.warn(message, CasebackWarning, stacklevel=2)
    return [example for example in found.values() if example]


_Rows = Iterator[tuple[str, Mapping[str, object]]]


def _lines(path: Path) -> _Rows:
    lines = [cells.tidied(line) for line in read_text(path, objects.MOST_MEGABYTES).split("\n")]
    if (first := next(filter(None, lines), "")).startswith('{"') and first.endswith("}"):
        return _objects(path)
    if len(names := re.split("[\t,;]", first)) > 1 and cells.columns_among(names, LAYOUTS):
        return _table(path)
    return ((f"line {number}", {"text": line}) for number, line in enumerate(lines, 1) if line)


def _objects(path: Path) -> _Rows:
    for place, value in objects.json_values(path, json.JSONDecoder()).items():
        if isinstance(value, str | list):
            value = {"text" if isinstance(value, str) else "messages": value}
        if not isinstance(value, dict):
            raise CasebackError(f"{path}, {place}: give an object with `messages`, `prompt` or `text`.")
        yield place, {cells.heading(key): item for key, item in value.items()}


def _table(path: Path) -> _Rows:
    for row in read_table(path, LAYOUTS):
        if "".join(row.cells.values()) == "```":  # the end of a table that was pasted from Markdown
            continue
        typed = {name: cells.visible(value) for name, value in row.typed.items()}
        # A space before a completion is part of it, unless the table has one after every separator.
        is_exact = {name: isinstance(text, cells.Quoted) or not row.is_padded for name, text in typed.items()}
        exact = {name: text if is_exact[name] else text.strip() for name, text in typed.items()}
        yield row.place, dict.fromkeys(row.cells, "") | exact


def _example(path: Path, place: str, row: Mapping[Any, object]) -> Example | None:
    if not (columns := cells.columns_among(row, LAYOUTS)):
        raise CasebackError(
            f"{path}, {place}: there is no `messages`, `prompt`, `text`, `instruction` or `question` among "
            f"its {len(row)} keys. Rename the one that holds the prompt."
        )

    def text(name: str | None) -> str:
        value = row.get(name)
        if value is None or value != value:  # NaN is how pandas writes an empty cell.
            return ""
        if isinstance(value, list | dict) or re.search("[\ud800-\udfff\0]", str(value)):
            raise CasebackError(f"{path}, {place}: the {name} is not plain text. Save it as text.")
        return cells.visible(str(value)) if cells.tidied(str(value)) else ""

    asked, replied = columns[0], columns[1] if len(columns) > 1 else None
    if row[asked] in (None, "", []):
        return None
    if asked in _CONVERSATIONS or isinstance(row[asked], list):
        return Example(place=place, messages=_messages(path, place, row[asked], row.get(replied)))
    if isinstance(row.get(replied), list):
        turn = {"role": "user", "content": text(asked)}
        return Example(place=place, messages=_messages(path, place, [turn], row[replied]))
    if not text(asked):
        return None
    if columns in (("text",), ("prompt",), ("prompt", "completion")):
        return Example(place=place, text=text(asked), completion=text(replied))
    given = [text(asked), *(text(name) for name in ("input", "context") if asked == "instruction")]
    question, answer = "\n\n".join(filter(None, given)), text(replied).strip()
    return Example(place=place, system=text("system"), question=question.strip(), answer=answer)


def _messages(path: Path, place: str, asked: Any, replied: Any) -> list[dict[str, Any]]:
    """A table's cell holds them as JSON. A reply may be text, further turns, or the whole conversation."""
    try:
        turns = json.loads(asked) if isinstance(asked, str) else asked
        more = [{"role": "assistant", "content": replied}] if isinstance(replied, str) else replied or []
        turns = [_turn(**turn) for turn in (more if more[: len(turns)] == turns else [*turns, *more])]
        json.dumps(turns, ensure_ascii=False, allow_nan=False).encode()
        one_prompt(turns)
    except (CasebackError, TypeError, ValueError, KeyError, RecursionError):
        raise CasebackError(
            f"{path}, {place}: this is not a conversation. Give a JSON list of turns, each such as "
            '{"role": "user", "content": "text"}.'
        ) from None
    return turns


def _turn(**turn: Any) -> dict[str, Any]:
    if "role" not in turn:
        return {"role": _SPEAKERS.get(turn["from"], turn["from"]), "content": turn["value"]}
    return {key: value for key, value in turn.items() if value is not None}
