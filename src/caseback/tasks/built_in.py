"""The pairs of the built-in tasks, drawn from their wordings and words. Each wording is a group."""

import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from caseback.errors import CasebackError
from caseback.tasks.schema import Task, WrittenPair

DRAWS = 40  # for each wording
_Words = Mapping[str, Sequence[str]]


def written_pairs(task: Task, rng: np.random.Generator) -> list[WrittenPair]:
    """The task's own pairs or, for a built-in kind, distinct ones that `rng` draws."""
    if task.kind is None:
        return task.pairs
    make = _KINDS[task.kind]
    drawn = [make(wording, task.words, rng) for wording in task.wordings for _ in range(DRAWS)]
    return list({str(pair): pair for pair in drawn}.values())


def _indirect_object(wording: str, words: _Words, rng: np.random.Generator) -> WrittenPair:
    """Two people are named, and one acts on the other. In the target, a third person acts."""
    receiver, actor, third = _some(words, "names", 3, rng)
    first, second = (receiver, actor) if rng.random() < 0.5 else (actor, receiver)
    source, target = (_filled(wording, first=first, second=second, actor=name) for name in (actor, third))
    return WrittenPair(
        source=source, target=target, source_answer=receiver, target_answer=actor, group=wording
    )


def _greater_than(wording: str, words: _Words, rng: np.random.Generator) -> WrittenPair:
    """A span of years must end after it begins. The target begins in the year 01, which rules out little."""
    (century,), year = _some(words, "centuries", 1, rng), int(rng.integers(10, 90))
    source, target = (_filled(wording, start=f"{century}{y:02}", century=century) for y in (year, 1))
    endings = [f"{ending:02}" for ending in range(100)]
    return WrittenPair(
        source=source,
        target=target,
        source_answer=endings[year + 1 :],
        target_answer=endings[: year + 1],
        group=wording,
        verbatim=True,
    )


def _agreement(wording: str, words: _Words, rng: np.random.Generator) -> WrittenPair:
    """The verb agrees with the subject, and not with a noun between. The target has the other number."""
    subject, other = (_forms(noun) for noun in _some(words, "nouns", 2, rng))
    verb = _forms(*_some(words, "verbs", 1, rng))
    number, other_number = rng.integers(2, size=2)
    source, target = (
        _filled(wording, subject=subject[n], other=other[other_number]) for n in (number, 1 - number)
    )
    return WrittenPair(
        source=source,
        target=target,
        source_answer=verb[number],
        target_answer=verb[1 - number],
        group=wording,
    )


def _some(words: _Words, name: str, count: int, rng: np.random.Generator) -> list[str]:
    choices = list(dict.fromkeys(words.get(name, ())))
    if len(choices) < count:
        raise CasebackError(f"A task has too few words.{name}. Give at least {count}.")
    return [choices[index] for index in rng.choice(len(choices), count, replace=False)]


def _forms(word: str) -> list[str]:
    if len(forms := word.split("/")) != 2 or not all(forms):
        raise CasebackError(f"{word!r} needs its singular and its plural, as in 'child/children'.")
    return forms


def _filled(wording: str, **slots: str) -> str:
    if set(re.findall(r"\{(\w*)\}", wording)) != set(slots):
        needed = ", ".join(f"{{{name}}}" for name in slots)
        raise CasebackError(f"The wording {wording!r} needs the slots {needed}, and no others.")
    return re.sub(r"\{(\w*)\}", lambda slot: slots[slot[1]], wording)


_KINDS: dict[str, Callable[[str, _Words, np.random.Generator], WrittenPair]] = {
    "indirect_objects": _indirect_object,
    "greater_than": _greater_than,
    "agreement": _agreement,
}
