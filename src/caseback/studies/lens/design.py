"""The study's budget, and its prompts."""

from dataclasses import dataclass
from itertools import cycle, groupby, islice
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from caseback.inputs.checking import Table
from caseback.store.setup import Setup
from caseback.studies.previews import Template, Text


class Settings(Table):
    """The `[settings]` of plan.toml, which explains each."""

    candidates: int
    window: int
    text_positions: int
    twin_prompts: int


class PromptKind(Table):
    """Prompts that ask one thing. `slip` says what the wrong answers in the column `slip` are."""

    template: Template
    rewordings: Annotated[list[Template], Field(max_length=100)] = []
    slip: Text | None = None
    columns: list[Literal["fill", "answer", "chinese", "slip"]]
    items: Annotated[list[list[str]], Field(min_length=1, max_length=1000)]

    @model_validator(mode="after")
    def _fills_its_columns(self) -> Self:
        if self.columns[:2] != ["fill", "answer"] or ("slip" in self.columns) != bool(self.slip):
            raise ValueError(
                "The columns must begin with fill and answer, and a column slip needs the key slip"
            )
        for item in self.items:
            if len(item) != len(self.columns):
                raise ValueError(f"{item} does not fit the columns {self.columns}")
        return self


class Stimuli(Table):
    """The tables of stimuli.toml."""

    kinds: dict[str, PromptKind]


@dataclass(frozen=True)
class Item:
    """One prompt. `chinese` is empty, and `slip` is None, if its kind has no such column."""

    kind: str
    wording: str  # the template that it fills
    text: str
    answer: str
    chinese: str
    slip: str | None


def items(setup: Setup) -> list[Item]:
    """Every prompt, kind by kind. A kind's items are dealt to its wordings in turn."""
    found = []
    for name, kind in setup.stimuli_as(Stimuli).kinds.items():
        for row, wording in zip(kind.items, cycle([kind.template, *kind.rewordings])):
            cells = dict(zip(kind.columns, row, strict=True))
            text = wording.replace("{}", cells["fill"])
            found.append(
                Item(name, wording, text, cells["answer"], cells.get("chinese", ""), cells.get("slip"))
            )
    return found


def twin_items(setup: Setup) -> list[Item]:
    """The first few of each kind."""
    count = setup.settings_as(Settings).twin_prompts
    return [item for _, kind in groupby(items(setup), lambda item: item.kind) for item in islice(kind, count)]
