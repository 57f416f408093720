"""What the methods' arguments may be. Each is read as it was plainly meant, or refused with the remedy."""

import math
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from caseback.errors import CasebackError
from caseback.inputs.prompts import (
    OnePrompt,
    is_data_file,
    is_one_prompt,
    one_prompt,
    refuse_file_names,
    unpadded,
)
from caseback.network import memory
from caseback.trials.places import Positions, checked_positions
from caseback.trials.values import is_whole, plain, refuse_a_mask

# One prompt or several. Each is text, a Prompt, token ids (a list, an array or a tensor) or a conversation.
Prompts = OnePrompt | Iterable[object]
MOST_PADDING = 1 << 30  # bytes, in a result that is nine tenths padding
# These arguments count how often the whole of a method's work is done again.
REPEATS, MOST_REPEATS = ("control", "controls", "samples", "shuffles", "steps", "updates"), 100_000


def prompts(given: object) -> list[OnePrompt]:
    """One prompt or several, as a list."""
    given = unpadded(given)
    items = [given] if is_one_prompt(given) else _items(given, "prompt")
    refuse_file_names(items)
    return [one_prompt(item, f"Prompt number {index + 1}") for index, item in enumerate(items)]


def words(given: object, noun: str = "answer") -> list[str]:
    """One answer or several, as a list."""
    items = _items(given, noun)
    for index, item in enumerate(items):
        if not isinstance(item, str):
            raise CasebackError(
                f"Each {noun} must be text, and number {index + 1} is {item!r:.60}. Mend or drop it."
            )
    return items


def _items(given: object, noun: str) -> list:
    if isinstance(given, pd.DataFrame):
        if given.shape[1] != 1:
            raise CasebackError(
                f"A table of {list(given.columns)} is not a list of {noun}s. Give one of its columns."
            )
        given = given.iloc[:, 0]
    given = plain(given)
    if isinstance(given, Mapping):
        remedy = "Put a conversation's turns in a list" if "role" in given else "Give its keys or its values"
        raise CasebackError(f"A dict is not a list of {noun}s. {remedy}.")
    is_one = isinstance(given, str | bytes) or not isinstance(given, Iterable)
    items = [given] if is_one else list(map(plain, given))
    if not items:
        raise CasebackError(f"There is nothing to measure: give at least one {noun}.")
    return items


def paired(given_prompts: object, given_answers: object) -> list[tuple[OnePrompt, str]]:
    """Each prompt with its answer. A single prompt, or a single answer, goes with all of the other."""
    asked, answers = prompts(given_prompts), words(given_answers)
    if name := next(filter(is_data_file, answers), None):
        raise CasebackError(
            f"{name!r} names a file, and an answer is the text itself. Give the file's lines as a list. "
            "To score the name, put a space before it."
        )
    if len(asked) == 1 or len(answers) == 1:
        return [(prompt, answer) for prompt in asked for answer in answers]
    if len(asked) != len(answers):
        raise CasebackError(f"There are {len(asked)} prompts and {len(answers)} answers. Give one for each.")
    check_order(given_prompts, given_answers, "answer")
    return list(zip(asked, answers, strict=True))


def check_order(given_prompts: object, others: object, noun: str) -> None:
    """Refuse prompts and `others` that cannot be matched one by one, in the order in which they come."""
    sides = given_prompts, others
    if any(isinstance(side, set | frozenset) for side in sides):
        raise CasebackError(f"A set has no order, so prompts cannot be matched with {noun}s. Give lists.")
    if isinstance(given_prompts, pd.Series) and isinstance(others, pd.Series):
        first, second = list(given_prompts.index), list(others.index)
        if first != second and set(first) == set(second):
            raise CasebackError(
                f"The prompts and the {noun}s have one index, in two orders. Sort them alike."
            )


def whole(given: object, name: str, least: int | None = None) -> int:
    """A whole number, which may be numpy's or torch's."""
    value = plain(given)
    if not is_whole(value) or (least is not None and value < least):
        wanted = "a whole number" if least is None else f"a whole number from {least} up"
        raise CasebackError(f"`{name}` must be {wanted}, not {given!r:.60}.")
    if name in REPEATS and value > MOST_REPEATS:
        raise CasebackError(f"`{name}` can be at most {MOST_REPEATS:,}. Ask for fewer.")
    return value


def positive(given: object, name: str, or_zero: bool = False) -> float:
    """One finite number above 0."""
    value = plain(given)
    if not _is_finite(value) or value < 0 or (value == 0 and not or_zero):
        raise CasebackError(
            f"`{name}` must be a finite number {'from 0 up' if or_zero else 'above 0'}, not {given!r:.60}."
        )
    return float(value)


@contextmanager
def solving(ridge: float) -> Iterator[None]:
    """Refuse a penalty that is too small to make a regression solvable, or so large that it overflows."""
    try:
        yield
    except ValueError as error:  # numpy's LinAlgError is one.
        raise CasebackError(f"A `ridge` of {ridge:g} leaves no solution. Give one nearer to 1.") from error


def levels(given: object, present: list[int], name: str = "blocks") -> list[int]:
    """One of the `present` blocks or several. None means all."""
    if given is None:
        return present
    items = _several(given)
    if not items or not all(is_whole(item) and item in present for item in items):
        is_run = present == list(range(present[0], present[-1] + 1))
        choices = f"{present[0]} to {present[-1]}" if is_run else present
        raise CasebackError(
            f"`{name}` must be blocks of this model, not {items!r:.60}. Choose from {choices}."
        )
    refuse_a_mask(items, f"`{name}`")
    return items


def positions(given: object) -> Positions:
    """The positions at which a method is to read or edit."""
    if isinstance(chosen := checked_positions(given), tuple):
        refuse_a_mask(chosen, "The positions")
    return chosen


def distinct_numbers(given: object, name: str) -> list[float]:
    """One finite number, or several that differ."""
    items = _several(given)
    if not items or not all(map(_is_finite, items)) or len(set(items)) < len(items):
        raise CasebackError(f"Cannot use the {name} {items!r:.60}. Give distinct, finite numbers.")
    return list(map(float, items))


def switch(given: object, name: str) -> bool:
    """True or False. Text such as "no" would count as true."""
    if (value := plain(given)) not in (True, False):
        raise CasebackError(f"`{name}` must be True or False, not {given!r:.60}.")
    return bool(value)


def site(given: object, choices: Collection[str], verb: str) -> str:
    """The name of a kind of site that can be used in this way."""
    if not isinstance(given, str) or given not in choices:
        raise CasebackError(f"There is no site {given!r:.60} to {verb}. Use one of {', '.join(choices)}.")
    return given


def padded(shape: tuple[int, ...], filled: int) -> np.ndarray:
    """NaNs in float32, of which a result will fill `filled`. One that is too large is refused at once."""
    count = math.prod(shape)
    is_padding = 4 * count > MOST_PADDING and filled < count / 10
    if not is_padding and 4 * count < memory.free_bytes("cpu") / 2:
        with suppress(MemoryError):
            return np.full(shape, np.nan, dtype=np.float32)
    cause = "nearly all of it padding to the longest prompt" if is_padding else "more than memory can spare"
    raise CasebackError(
        f"The result would take {4 * count / 2**30:.1f} GiB, {cause}. "
        "Ask for fewer prompts, positions or blocks at a time, and keep long prompts apart from short ones."
    )


def _is_finite(value: Any) -> bool:
    """A whole number can be too large for a float, and then math.isfinite raises."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return is_number and abs(value) <= sys.float_info.max


def _several(given: object) -> list:
    given = plain(given)
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        return [given]
    return list(map(plain, given))
