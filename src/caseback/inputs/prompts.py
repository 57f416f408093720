"""The forms that one prompt may take: text, a Prompt, token ids or a conversation."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from caseback.errors import CasebackError, CasebackWarning
from caseback.trials import Prompt
from caseback.trials.values import is_whole, plain, whole_numbers

ROLES = ("system", "user", "assistant", "tool", "developer", "ipython")
_FILE_NAME = re.compile(r".{1,1000}\.(txt|md|csv|tsv|jsonl?|xlsx)", re.IGNORECASE)


@dataclass(frozen=True)
class Turn:
    """One message. `more` holds its other keys, such as `tool_calls`, for the chat template."""

    role: str
    content: str
    more: Mapping[str, object] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Conversation:
    """Turns that a chat template is yet to write out."""

    turns: tuple[Turn, ...]

    def __str__(self) -> str:
        return " | ".join(f"{turn.role}: {turn.content}" for turn in self.turns)


OnePrompt = str | Prompt | Conversation | tuple[int, ...]


def is_one_prompt(given: Any) -> bool:
    """Whether `given` is a single prompt and not several. It is told by its first item, and not consumed."""
    if isinstance(given, str | Prompt | Conversation):
        return True
    is_ordered = isinstance(given, Sequence) or getattr(given, "ndim", 0) == 1
    if not is_ordered or isinstance(given, bytes | pd.Series) or not len(given):
        return False
    if hasattr(given, "_asdict"):  # A table's row, which begins with its number.
        return False
    first = plain(given[0])
    return is_whole(first) or (isinstance(first, Mapping) and "input_ids" not in first)


def one_prompt(given: object, name: str = "A prompt") -> OnePrompt:
    """`given` as a value that cannot change. It may be a batch of one, as a tokenizer returns."""
    if isinstance(given, Prompt):
        _checked_ids(given.ids, name)
    if isinstance(given, str | Prompt | Conversation):
        return given
    items = plain(unpadded(given))
    if isinstance(items, str):
        return items
    if isinstance(items, list | tuple) and len(items) == 1 and isinstance(items[0], list):
        items = items[0]
    if not is_one_prompt(items):
        raise CasebackError(
            f"A prompt must be text, a list of token ids or a conversation. {name} is {given!r:.60}. "
            "Mend or drop it."
        )
    if isinstance(items[0], Mapping):
        return _conversation(items)
    return _checked_ids(whole_numbers(items, "A prompt's token ids"), name)


def _checked_ids(ids: tuple[int, ...], name: str) -> tuple[int, ...]:
    if ids and not 0 <= min(ids) <= max(ids) < 2**31:
        raise CasebackError(f"{name} holds the token id {min(ids) if min(ids) < 0 else max(ids)}. Drop it.")
    return ids


def is_file(text: object) -> bool:
    """Whether `text` is the path of a file that exists."""
    # pathlib's raises on a text that is too long to be a path.
    return isinstance(text, str) and os.path.isfile(os.path.expanduser(text))  # noqa: PTH111, PTH113


def is_data_file(text: object) -> bool:
    """Whether `text` is the path of a file of text or a table. Any word may be some other file's name."""
    return isinstance(text, str) and bool(_FILE_NAME.fullmatch(text)) and is_file(text)


def looks_like_a_file(text: object) -> bool:
    """Whether `text` is one word that ends as the name of a file of text or a table does."""
    return isinstance(text, str) and bool(_FILE_NAME.fullmatch(text)) and text.split() == [text]


def refuse_file_names(prompts: Sequence[object]) -> None:
    """A string is the prompt itself, so a file's name would be measured in place of its lines."""
    named = prompts if all(map(is_file, prompts)) else list(filter(is_data_file, prompts))
    if named:
        raise CasebackError(
            f"{named[0]!r} names a file, and a prompt is the text itself. Give its lines, with "
            f"pathlib.Path({named[0]!r}).read_text().splitlines(), or its pairs, with caseback.read_pairs. "
            f"To measure the name, give model.prompt({named[0]!r})."
        )
    if all(map(looks_like_a_file, prompts)):
        warnings.warn(
            f"There is no file {prompts[0]!r}, and that name is itself the prompt. If you meant a file, give "
            "its lines. If you meant the name, model.prompt(name) gives no warning.",
            CasebackWarning,
            stacklevel=2,
        )


def unpadded(given: object) -> Any:
    """The ids that a tokenizer returned, less what its attention mask hides. Anything else is as it was."""
    if not (isinstance(given, Mapping) and "input_ids" in given):
        return given
    ids, mask = plain(given["input_ids"]), plain(given.get("attention_mask"))
    if mask is None:
        return ids
    if is_one_prompt(ids):
        ids, mask = [ids], [mask]
    if [len(row) for row in ids] != [len(row) for row in mask]:
        raise CasebackError("`input_ids` and `attention_mask` differ in shape. Give the tokenizer's own.")
    return [np.compress(plain(shown), plain(row)).tolist() for row, shown in zip(ids, mask, strict=True)]


def _conversation(messages: Sequence[object]) -> Conversation:
    turns = [_turn(message) for message in messages]
    if turns[-1] == Turn("assistant", ""):  # A reply that is not begun is asked for in the usual way.
        turns.pop()
    if not any(turn.content for turn in turns):
        raise CasebackError("A conversation has no text. Give at least one turn that has some.")
    return Conversation(tuple(turns))


def _turn(message: Any) -> Turn:
    is_turn = isinstance(message, Mapping) and isinstance(message.get("role"), str)
    content = message.get("content") if is_turn else None
    if content is None and is_turn and message.get("tool_calls"):
        content = ""
    elif isinstance(content, list) and all(isinstance(p, Mapping) and "text" in p for p in content):
        content = "".join(str(part["text"]) for part in content)
    if not isinstance(content, str):
        raise CasebackError(
            f"{message!r:.80} is not a turn of a conversation. Give {{'role': 'user', 'content': 'text'}}."
        )
    if message["role"] not in ROLES:
        warnings.warn(
            f"A turn has the role {message['role']!r}, which the model may never have seen. The usual roles "
            "are 'system', 'user' and 'assistant'.",
            CasebackWarning,
            stacklevel=2,
        )
    more = {key: value for key, value in message.items() if key not in ("role", "content") and value}
    return Turn(message["role"], content, more)
