"""A task, as a plan or a file of pairs gives it. See docs/your-pairs.md."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BaseModel, Field, model_validator

from caseback.inputs.cells import MOST_CHARACTERS
from caseback.inputs.checking import Table
from caseback.store.setup import Setup

MOST_ANSWERS = 1000  # in one list
Text = Annotated[str, Field(min_length=1, max_length=MOST_CHARACTERS)]
Answer = Text | Annotated[list[Text], Field(min_length=1, max_length=MOST_ANSWERS)]


class WrittenPair(Table):
    """A pair as text. Pairs with the same `group` stay in one half, and count once in an interval."""

    source: Text
    target: Text
    source_answer: Answer
    target_answer: Answer
    group: str = ""
    verbatim: bool = False

    def __str__(self) -> str:
        return " | ".join(map(shown, (self.source, self.target, self.source_answer, self.target_answer)))


class Task(Table):
    """Either the `pairs` themselves, or a built-in `kind` of task with the `wordings` and `words` for it."""

    pairs: list[WrittenPair] = []
    kind: Literal["indirect_objects", "greater_than", "agreement"] | None = None
    wordings: list[Text] = []
    words: dict[str, list[Text]] = {}
    token_ids: bool = False  # whether the answers are token ids, written in digits
    first_token: bool = False  # whether answers are compared only up to the first token in which they differ

    @model_validator(mode="after")
    def _has_one_source_of_pairs(self) -> Self:
        if bool(self.pairs) == bool(self.kind):
            raise ValueError("Give a new task its `pairs`, under a name that no built-in task has")
        if self.kind and not self.wordings:
            raise ValueError("Give it some `wordings`")
        return self


class _Stimuli(BaseModel):
    tasks: dict[str, Task]


class Lengths(NamedTuple):
    """The size of a task, for a study's `cost`. Tokens are guessed, since there is no tokenizer."""

    pairs: float  # in one half, at most
    whole: float  # tokens in a prompt
    changed: float  # of those, from the first difference on


def tasks(setup: Setup) -> dict[str, Task]:
    """The plan's tasks, by name."""
    return setup.stimuli_as(_Stimuli).tasks


def task_names(setup: Setup) -> list[str]:
    """The same names, without the work of checking every pair."""
    return list(setup.stimuli["tasks"])


def lengths(setup: Setup, name: str) -> Lengths:
    """The size of the task `name`, from its first pairs or its wordings."""
    task = tasks(setup)[name]
    if task.kind:
        whole = sum(len(wording.split()) + 2 for wording in task.wordings) / len(task.wordings)
        return Lengths(float("inf"), whole, whole / 2)
    first, whole, changed = task.pairs[:100], 0.0, 0.0
    for pair in first:
        source, target = pair.source.split(), pair.target.split()
        alike = next((i for i, (a, b) in enumerate(zip(source, target, strict=False)) if a != b), 0)
        count = max(1.2 * len(target), len(pair.target.encode()) / 5)
        whole += count
        changed += count * (1 - alike / max(len(target), 1))
    return Lengths(len(task.pairs) / 2, whole / len(first), changed / len(first))


def shown(answer: str | Sequence[str]) -> str:
    """An answer for people to read. A long list shows its ends."""
    if isinstance(answer, str):
        return answer
    return ", ".join(answer if len(answer) <= 4 else [*answer[:2], "…", answer[-1]])


def listed(answer: str | Sequence[str]) -> list[str]:
    """One answer or several, as a list."""
    return [answer] if isinstance(answer, str) else list(answer)
