"""The prompts: each half step between its two whole-step neighbours, in matched wording."""

from itertools import product
from typing import Annotated

import pandas as pd
from pydantic import Field, StringConstraints, field_validator

from caseback.clocks import cycles, schema
from caseback.inputs.checking import Table, checked
from caseback.store.setup import Setup

MOST_SETS = 50  # for one cycle
ROLES = ["lower", "half", "upper"]
COLUMNS = [*cycles.TEMPLATE, "set", "role", "shift", "start", "text", "answer"]
_Wording = Annotated[str, StringConstraints(pattern=r"\S")]


class Matched(Table):
    """One entry of the table `halfsteps`."""

    format: Annotated[int, Field(ge=1)]
    lower: Annotated[int, Field(gt=-schema.MOST_VALUES, lt=schema.MOST_VALUES)]
    wordings: list[_Wording]

    @field_validator("wordings")
    @classmethod
    def _check(cls, wordings: list[str]) -> list[str]:
        if not len(wordings) == len(set(wordings)) == len(ROLES):
            raise ValueError(
                "give three different wordings: the lower step, the half step and the upper step"
            )
        return wordings


SCHEMA = dict[str, Annotated[list[Matched], Field(min_length=1, max_length=MOST_SETS)]]


def sets(setup: Setup) -> dict[str, list[Matched]]:
    """By cycle, those whose cycle and format are in the plan."""
    written = checked(SCHEMA, setup.stimuli["halfsteps"], "halfsteps")
    formats = {name: len(cycle.formats) for name, cycle in schema.checked(setup.stimuli["cycles"]).items()}
    return {name: [m for m in own if m.format <= formats.get(name, 0)] for name, own in written.items()}


def items(setup: Setup) -> pd.DataFrame:
    """A row of COLUMNS for each prompt; three in a row are the ROLES of one start value.

    A half step has no right answer. It is asked with its lower neighbour's, so that its prompt ends alike.
    """
    known, rows = schema.checked(setup.stimuli["cycles"]), []
    for name, own in sets(setup).items():
        for draw, (number, matched) in product(range(setup.settings["draws"]), enumerate(own)):
            index = matched.format - 1
            prefix, values = cycles.examples(setup, name, index, draw), known[name].spelt(index)
            stem = known[name].formats[index].line.partition("{result}")[0]
            for start, place in product(range(len(values)), range(len(ROLES))):
                wording, shift = matched.wordings[place], matched.lower + place / 2
                text = prefix + cycles.fill(stem, start=values[start], wording=wording)
                answer = values[(start + matched.lower + place // 2) % len(values)]
                rows.append((name, index, draw, wording, number, ROLES[place], shift, start, text, answer))
    return pd.DataFrame(rows, columns=COLUMNS)
