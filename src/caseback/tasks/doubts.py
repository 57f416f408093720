"""What a file of pairs may have meant in another way, with the remedy for the reader that is in use."""

import json
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from caseback.errors import CasebackError, CasebackWarning
from caseback.inputs.cells import Quoted, Row
from caseback.network.spacing import is_supplied
from caseback.tasks.cells import is_padded
from caseback.tasks.schema import WrittenPair, listed

_NAME_OF_IDS = re.compile(r"idx|index|indices|tok|answerkey|(\b|_)ids?(\b|_)")
_YEARS = range(1000, 2101)


def setting(where: str, key: str, value: str | bool) -> str:
    """How to set a `key` of the columns. `where` is `read_pairs`'s keyword, or a table of a plan."""
    if "." in where:
        return f"`{key} = {json.dumps(value)}` under [{where}] in a plan (--plan)"
    return f"`{where}={ {key: value} }`"


def check_numerals(path: Path, pairs: Sequence[WrittenPair], named: Sequence[str], where: str) -> None:
    """Doubts answers that may be token ids. Under columns that the user has `named`, they are refused."""
    answers = [answer for pair in pairs for answer in _answers(pair)]
    whole = [int(found[1]) for answer in answers if (found := re.fullmatch(r"([0-9]{1,9})(\.0)?", answer))]
    if 2 * len(whole) <= len(answers):
        return
    asks_for_numbers = 2 * sum(bool(re.search(r"\d", pair.source)) for pair in pairs) > len(pairs)
    seem_ids = not asks_for_numbers and any(number > 100 and number not in _YEARS for number in whole)
    doubt = (
        f"{path}: answers such as {whole[0]} may be token ids or numerals. For ids, give "
        f"{setting(where, 'token_ids', True)}. To have the digits scored as text, set `token_ids` to false."
    )
    if named and (seem_ids or any(map(_NAME_OF_IDS.search, named))):
        raise CasebackError(doubt)
    if seem_ids:
        warnings.warn(f"{doubt} They were read as text.", CasebackWarning, stacklevel=2)


def warn_of_spaces(path: Path, pairs: Mapping[str, WrittenPair], where: str) -> None:
    """Names a file that mixes two habits, or joins a word to a word. `pairs` are by place."""
    spaced = [place for place, pair in pairs.items() if any(text.startswith(" ") for text in _answers(pair))]
    supplied, joined = [], []
    for place, pair in pairs.items():
        answers, last = _answers(pair), pair.source[-1]
        bare = [text for text in answers if is_supplied(pair.source, text) and f" {text}" not in answers]
        if bare and not pair.verbatim:
            supplied.append(place)
        # Digits that end a number are commonly joined, unless the file spaces them elsewhere.
        elif bare and (spaced or last.isalpha() or last in ":," or (last.isdigit() and bare[0][0].isalpha())):
            joined.append(place)
    if spaced and supplied:
        warnings.warn(
            f"{path} mixes two habits: an answer in {spaced[0]} begins with a space, and one in "
            f"{supplied[0]} does not, so a space was supplied there. Write them alike. To join an answer to "
            f"its prompt, put true in a column `verbatim`, or give {setting(where, 'verbatim', True)}.",
            CasebackWarning,
            stacklevel=2,
        )
    if joined:
        unlike = f", though one in {spaced[0]} begins with one" if spaced else ""
        warnings.warn(
            f"{path}: an answer in {joined[0]} is taken as typed, and joins its prompt with no "
            f"space{unlike}. If it is a new word, begin it with a space, or give "
            f"{setting(where, 'verbatim', False)}.",
            CasebackWarning,
            stacklevel=2,
        )


def warn_of_endings(path: Path, pairs: Mapping[str, WrittenPair]) -> None:
    """Names an answer that ends in a space, which is one more token to score. `pairs` are by place."""
    for place, pair in pairs.items():
        if trailing := [text for text in _answers(pair) if text.endswith(" ") and text.strip()]:
            warnings.warn(
                f"{path}, {place}: the answer {trailing[0]!r} ends in a space, which is scored too. If that "
                "was not meant, delete it.",
                CasebackWarning,
                stacklevel=2,
            )
            return


def warn_of_padding(path: Path, rows: Sequence[Row]) -> None:
    """Names a row whose every prompt and answer begins with a space, as it would if they were padding."""
    for row in rows:
        values = [row.typed.get(column) for column in row.cells]
        texts = [value for value in values if isinstance(value, str) and not isinstance(value, Quoted)]
        if len(texts) == len(values) and all(text.startswith(" ") for text in texts) and not is_padded(row):
            warnings.warn(
                f"{path}, {row.place}: both prompts and both answers begin with a space, which was kept. If "
                "those spaces are padding, delete them. If they are text, quotation marks or JSON say so.",
                CasebackWarning,
                stacklevel=2,
            )
            return


def _answers(pair: WrittenPair) -> list[str]:
    return listed(pair.source_answer) + listed(pair.target_answer)
