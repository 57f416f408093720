"""What a study's optional `preview` module is written with. See docs/writing-a-study.md."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, Field

from caseback.claims.verdict import ALPHA
from caseback.formats import token

if TYPE_CHECKING:
    from caseback.network.tokens import Tokens

MOST_CHARACTERS = 1000
_NAMED = 6  # in one warning

Tokenised = tuple[str, tuple[str, ...]]  # an item, and its tokens as text


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("It is blank. Give some text")
    return text


def _one_slot(text: str) -> str:
    if text.count("{}") != 1:
        raise ValueError(f"{text!r} needs exactly one {{}} to mark the word")
    return text


Text = Annotated[str, Field(max_length=MOST_CHARACTERS), AfterValidator(_not_blank)]
Template = Annotated[Text, AfterValidator(_one_slot)]


@dataclass(frozen=True)
class Items:
    """One set of a study's items, for the dry run. `longest` counts the tokens of its longest prompt."""

    name: str
    items: Sequence[Tokenised]
    warnings: Sequence[str] = field(default_factory=list)
    longest: int = 0


def in_place(tokens: Tokens, template: str, word: str) -> Tokenised:
    """The tokens that cover `word` where `{}` puts it."""
    before, _, after = template.partition("{}")
    prompt = tokens.prompt(before + word + after, {"word": (len(before.rstrip(" ")), len(before + word))})
    return word, tuple(tokens.label(prompt.ids[position]) for position in prompt.spans["word"])


def as_answer(tokens: Tokens, prompt: str, answer: str) -> Tokenised:
    """The tokens of `answer` when it follows `prompt`."""
    return answer, tuple(map(tokens.label, tokens.question(prompt, answer).answer))


def mentions(text: str, word: str) -> bool:
    """Whether `word` is in `text`, and not as a part of a longer one. Case counts only for one letter."""
    pattern = rf"(?<![a-zA-Z0-9]){re.escape(word.strip())}(?![a-zA-Z0-9])"
    return bool(re.search(pattern, text, re.IGNORECASE if len(word) > 1 else re.NOFLAG))


def longest(tokens: Tokens, prompts: Iterable[str]) -> int:
    """How many tokens the longest of `prompts` has."""
    return max((len(tokens.prompt(prompt).ids) for prompt in prompts), default=0)


def listed(names: Iterable[str]) -> str:
    """The first few distinct names, and a count of the rest, for a warning."""
    every = list(dict.fromkeys(names))
    return ", ".join(every[:_NAMED]) + (f" and {len(every) - _NAMED} more" if len(every) > _NAMED else "")


def shared_tokens(items: Sequence[Tokenised]) -> list[str]:
    """A warning if some items share a token. One that all have, such as a space, is harmless."""
    holders = defaultdict(list)
    for item, pieces in items:
        for piece in dict.fromkeys(pieces):
            holders[piece].append(item)
    shared = [
        f"{token(piece)} ({listed(sharing)})"
        for piece, sharing in holders.items()
        if 1 < len(sharing) < len(items)
    ]
    if not shared:
        return []
    return [f"Shared tokens, which alone can make structure in an untrained model: {listed(shared)}."]


def too_few(count: int, ring: bool) -> list[str]:
    """A warning if `count` values have too few distinct orders for a relabeling test to pass."""

    def least_p(values: int) -> float:
        free = values - 1 if ring else values  # A ring is the same from any start.
        return 1 / max(math.factorial(free) // 2, 1)  # An order is the same backwards.

    if least_p(count) <= ALPHA:
        return []
    enough = next(values for values in range(count, 10) if least_p(values) <= ALPHA)
    limit = f"With {count} values p cannot be below {least_p(count):.2g}"
    return [f"{limit}, so the claim cannot be supported. Give {enough} or more."]
