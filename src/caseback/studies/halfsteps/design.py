"""The prompts: each half step and its quarter steps between two whole-step neighbours, in matched wording."""

import math
from itertools import product
from typing import Annotated, Self

import pandas as pd
from pydantic import Field, StringConstraints, field_validator, model_validator

from caseback.clocks import cycles, schema
from caseback.clocks.examples import refuse_leaks
from caseback.clocks.steps import PLAIN
from caseback.inputs.checking import Table, checked
from caseback.store.setup import Setup

MOST_SETS = 50  # for one cycle
SCREENED_SETS, SCREENED_PROMPTS = 3, 3  # after the first set, which is always asked whole
# By role, the steps beyond a set's `lower`.
ROLES = {"lower": 0.0, "half": 0.5, "upper": 1.0, "quarter": 0.25, "three quarters": 0.75}
NEIGHBOURS = ["lower", "upper"]
CONTRASTED = ("hours", "days")  # The first is claimed to land midway more often.
COLUMNS = [*cycles.TEMPLATE, "synonym", "set", "role", "shift", "start", "text", "answer"]
_Wording = Annotated[str, StringConstraints(pattern=r"\S")]


class Settings(schema.FewShot):
    """plan.toml says what each is."""

    accuracy: float


class Matched(Table):
    """One entry of the table `halfsteps`."""

    format: Annotated[int, Field(ge=1)]
    lower: Annotated[int, Field(gt=-schema.MOST_VALUES, lt=schema.MOST_VALUES)]
    wordings: list[_Wording]
    quarters: list[_Wording] = []

    @field_validator("wordings")
    @classmethod
    def _check_wordings(cls, wordings: list[str]) -> list[str]:
        if not len(wordings) == len(set(wordings)) == 3:
            raise ValueError(
                "give three different wordings: the lower step, the half step and the upper step"
            )
        return wordings

    @model_validator(mode="after")
    def _check_quarters(self) -> Self:
        if self.quarters and not len(self.quarters) == len(set(self.quarters) - set(self.wordings)) == 2:
            raise ValueError("give two further wordings as its quarters: a quarter, and three quarters")
        return self


SCHEMA = dict[str, Annotated[list[Matched], Field(min_length=1, max_length=MOST_SETS)]]


def sets(setup: Setup) -> dict[str, list[Matched]]:
    """By cycle, the sets of wordings whose cycle and format are in the plan."""
    written = checked(SCHEMA, setup.stimuli["halfsteps"], "halfsteps")
    formats = {name: len(cycle.formats) for name, cycle in schema.cycles_of(setup).items()}
    return {
        name: [m for m in cycle_sets if m.format <= formats.get(name, 0)]
        for name, cycle_sets in written.items()
    }


def lines(setup: Setup) -> pd.DataFrame:
    """The last line of each prompt, as in `cycles.lines`.

    A part of a step has no right answer. It is given its lower neighbour's, so that its prompt ends alike.
    """
    known, settings, rows = schema.cycles_of(setup), setup.settings_as(Settings), []
    for name, cycle_sets in sets(setup).items():
        for number, matched in enumerate(cycle_sets[: settings.wordings]):
            index = matched.format - 1
            synonym = sum(other.format == matched.format for other in cycle_sets[:number])
            form, values = known[name].formats[index], known[name].spelt(index)
            worded = zip(ROLES, matched.wordings + matched.quarters, strict=False)
            for start, (role, wording) in product(
                cycles.starts_asked(len(values), settings.starts, number), worded
            ):
                shift = matched.lower + ROLES[role]
                rows.append(
                    {
                        "cycle": name,
                        "format": index,
                        "wording": wording,
                        "synonym": synonym,
                        "set": number,
                        "role": role,
                        "shift": shift,
                        "start": start,
                        "text": form.question(values[start], wording),
                        "answer": values[(start + math.floor(shift)) % len(values)],
                    }
                )
    return pd.DataFrame(rows, columns=[name for name in COLUMNS if name != "draw"])


def items(setup: Setup) -> pd.DataFrame:
    """A row of COLUMNS for each whole prompt."""
    asked, known = lines(setup), sets(setup)
    if asked.empty:
        return cycles.with_examples(setup, asked)
    tables = [
        cycles.with_examples(_taught(setup, name, known[name][number]), prompts)
        for (name, number), prompts in asked.groupby(["cycle", "set"], sort=False)
    ]
    return pd.concat(tables, ignore_index=True)


def screening(prompts: pd.DataFrame) -> pd.DataFrame:
    """A few of one set's `prompts`, with the longer of its whole steps."""
    neighbours = prompts[prompts.role.isin(NEIGHBOURS)]
    longer = neighbours[neighbours["shift"].abs() == neighbours["shift"].abs().max()]
    return longer.iloc[:: max(longer.start.nunique() // SCREENED_PROMPTS, 1)].head(SCREENED_PROMPTS)


def _taught(setup: Setup, name: str, matched: Matched) -> Setup:
    """`setup`, with examples that are worded as this set's whole steps are, so that they show its unit.

    That takes `example_values`. Examples from another cycle stay, as months are not counted in hours.
    """
    written = dict(setup.stimuli["cycles"][name])
    form, (lower, _, upper) = written["formats"][matched.format - 1], matched.wordings
    steps = {str(matched.lower): [lower], str(matched.lower + 1): [upper]}
    values = form.get("example_values", ())
    if max(abs(matched.lower), abs(matched.lower + 1)) >= min(len(values), len(written["values"])):
        return setup
    wordings = {PLAIN: form["wordings"][PLAIN]} | steps
    written["formats"] = list(written["formats"])
    written["formats"][matched.format - 1] = form | {"wordings": wordings, "two_steps": {}}
    stimuli = {"cycles": setup.stimuli["cycles"] | {name: written}}
    with_unit = Setup(setup.plan.model_copy(update={"stimuli": stimuli}))
    refuse_leaks(with_unit)
    return with_unit
