"""Whether a space comes between a prompt and its answer, and when that is in doubt."""

import re
import unicodedata
import warnings
from collections.abc import Callable
from typing import NamedTuple

from caseback.errors import CasebackWarning

_OPENING = re.compile(r"""([\s(\[{“‘«¿¡$#@/_-]|(^|[\s(\[{=])["'`])$""")
_WITHIN_A_NUMBER = re.compile(r"\d[:.,]$")
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "FULLWIDTH", "THAI", "LAO", "KHMER")
_LETTER = r"[^\W\d_]"


class _Doubt(NamedTuple):
    ending: str  # a pattern for the prompt's end
    beginning: str  # and one for the answer's start
    case: str


_DOUBTS = (
    _Doubt(r"\d", r"\d", "a digit follows a digit, as in '17' and '50'"),
    _Doubt(r"\d[,.]", r"\d", "a digit follows a number and a mark, as in '3,' and '4'"),
    _Doubt(r"\d", r"(st|nd|rd|th|s)\b", "an ending follows a number, as in '21' and 'st'"),
    _Doubt(r"\b[A-Z]{2,}", r"\d", "a digit follows capitals, as in 'CO' and '2'"),
    _Doubt(r"[\w)\]][=+*<>|&^~\\]+", r"\w", "the prompt ends in an unspaced sign, as in '2+2=' and '4'"),
    _Doubt(rf"{_LETTER}[.'’]", r"[a-zà-ÿ]", "a small letter follows a mark, as in 'np.' and 'array'"),
    _Doubt(r"\w [-/]", r"\w", "the prompt ends in a spaced dash or slash, as in 'France -' and 'Paris'"),
    _Doubt(r"[\w:,=]", r"""[-−+$£€¥#@(\["“«¿¡]\w""", "the answer opens with a sign, as in 'is' and '$5'"),
    _Doubt(r"[가-힣]", r"\w", "the prompt is Korean, which spaces its words but not their endings"),
)


def is_spaced_word(character: str) -> bool:
    """Whether this is a letter or digit of a script that puts spaces between words."""
    return character.isalnum() and not unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)


def spaced(prompt: str, answer: str, is_token: Callable[[str], bool]) -> tuple[str, str]:
    """The prompt and the answer, with the space between two words supplied and given to the answer.

    Warns where neither holds a space and the text could be meant either way. `is_token` says whether a text
    is one token of the vocabulary.
    """
    stem = prompt.rstrip(" ")
    if not stem:
        return prompt, answer
    if stem != prompt:
        return stem, prompt[len(stem) :] + answer.lstrip(" ")
    supplied = is_supplied(prompt, answer)
    if case := _doubt(prompt, answer, is_token):
        # The text names the case and not the prompt, so that Python shows it once for a thousand prompts.
        warnings.warn(
            f"The space before an answer is in doubt where {case}. {'One' if supplied else 'None'} was "
            "supplied. To have one, begin the answer with a space. To have none, move the prompt's last word "
            "into the answer, or set `verbatim` to true: it is a keyword of the methods and of Pair, a "
            "column in a file of pairs, and a key of a pair in a plan.",
            CasebackWarning,
            stacklevel=2,
        )
    return prompt, " " + answer if supplied else answer


def is_supplied(prompt: str, answer: str) -> bool:
    """Whether a space is put between these two, which are not empty."""
    joins = (
        _OPENING.search(prompt)
        or (_WITHIN_A_NUMBER.search(prompt) and answer[0].isdigit())
        or unicodedata.east_asian_width(prompt[-1]) in "WF"
    )
    return is_spaced_word(answer[0]) and not joins


def goes_without_saying(prompt: str, answer: str) -> bool:
    """Whether a space is supplied between these two, and their text leaves no doubt of it."""
    return is_supplied(prompt, answer) and not _doubt(prompt, answer, lambda text: False)


def _doubt(prompt: str, answer: str, is_token: Callable[[str], bool]) -> str | None:
    end = prompt[-40:]
    for doubt in _DOUBTS:
        if re.search(doubt.ending + r"\Z", end) and re.match(doubt.beginning, answer):
            return doubt.case
    last, first = re.search(rf"{_LETTER}+\Z", end), re.match(rf"{_LETTER}+", answer)
    if last and first and first[0].islower() and is_token(f" {last[0]}{first[0]}"):
        return "it could finish the prompt's last word, as in 'walk' and 'ing'"
    return None
