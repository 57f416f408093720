"""What an entry of `cycles` may hold. Users write these, so each fault is refused by the cycle's name."""

import re
from typing import Annotated, Self

import numpy as np
from pydantic import Field, StringConstraints, ValidationError, model_validator

from caseback.clocks.steps import PLAIN
from caseback.errors import CasebackError
from caseback.inputs.checking import Table
from caseback.records import Record
from caseback.store.setup import Setup

MOST_VALUES = 60
_Text = Annotated[str, StringConstraints(pattern=r"\S")]
_Synonyms = Annotated[list[_Text], Field(min_length=1)]
_SHIFT = r"-?[1-9][0-9]*"


class FewShot(Table, extra="ignore"):
    """The settings of every study that asks about a cycle."""

    wordings: int  # the most for one cycle
    draws: int  # sets of few-shot examples for each wording
    examples: int  # lines in each
    starts: int = MOST_VALUES  # the fewest start values for each wording: see `cycles.starts_asked`
    plain_example: bool = True  # whether the examples include a plain statement
    shortest: bool = False  # whether the formats whose prompts share the most tokens are taken first


class Format(Record):
    """One way of asking about a cycle. studies/faces/stimuli.toml explains the keys."""

    line: str
    wordings: dict[str, _Synonyms]
    two_steps: dict[str, _Synonyms] = {}
    values: list[_Text] | None = None
    example_values: list[_Text] | None = None
    example_endings: Annotated[list[str], Field(min_length=1)] = [""]
    examples_wrap: bool = False
    examples_from: str | None = None

    @property
    def example_shifts(self) -> list[int]:
        """The shifts that examples show, in steps: the smallest few, which include the plain statement."""
        return sorted(map(int, self.wordings), key=abs)[:4]

    @property
    def synonyms(self) -> dict[str, list[str]]:
        """The wordings of every shift and pair of shifts, by their `steps`."""
        return self.wordings | self.two_steps

    @property
    def most_synonyms(self) -> int:
        """How many synonyms the shift with the most has."""
        return max(map(len, self.synonyms.values()))

    def question(self, start: str, wording: str) -> str:
        """The line up to its result."""
        return _fill(self.line.partition("{result}")[0], start=start, wording=wording)

    def filled(self, start: str, wording: str, result: str) -> str:
        """The whole line, as an example shows it."""
        return _fill(self.line, start=start, wording=wording, result=result)

    @model_validator(mode="after")
    def _check(self) -> Self:
        stem, result, _ = self.line.partition("{result}")
        if not (result and "{start}" in stem and "{wording}" in stem):
            raise ValueError("a line needs {start} and {wording}, and then {result}")
        if PLAIN not in self.wordings:
            raise ValueError("it needs wordings.0, the plain statement")
        for shift in self.wordings:
            if not re.fullmatch(f"0|{_SHIFT}", shift):
                raise ValueError(f"the shift {shift!r} must be a whole number, such as 2 or -1")
        for steps in self.two_steps:
            shifts = steps.split("+")
            if len(shifts) != 2 or not set(shifts) <= set(self.wordings) - {PLAIN}:
                raise ValueError(f"the two steps {steps!r} must join two of its shifts, as in '1+2'")
        _refuse_repeats([wording for synonyms in self.synonyms.values() for wording in synonyms], "wording")
        if self.example_values is None and (self.examples_wrap or any(self.example_endings)):
            raise ValueError("examples_wrap and example_endings need example_values")
        if self.example_values is not None:
            if self.examples_from is not None:
                raise ValueError("give examples_from or example_values, not both")
            reach = max(self.example_shifts) - min(self.example_shifts)
            if len(self.example_values) <= reach:
                raise ValueError(f"its shifts need at least {reach + 1} example_values")
        return self


class Cycle(Record):
    """Values in their order round a circle, and the formats in which they are asked about."""

    values: list[_Text]
    formats: Annotated[list[Format], Field(min_length=1)]
    first: str | None = None  # the value from which they are counted, if it is not the first in the list

    @model_validator(mode="after")
    def _check(self) -> Self:
        count = len(self.values)
        if not 3 <= count <= MOST_VALUES:
            raise ValueError(f"it has {count} values, and needs from 3 to {MOST_VALUES}")
        _refuse_repeats(self.values, "value")
        if self.first not in (None, *self.values):
            raise ValueError(f"its first value, {self.first!r}, is not among its values")
        for form in self.formats:
            if form.values is not None and len(form.values) != count:
                raise ValueError(f"a format spells {len(form.values)} values, and must spell all {count}")
            _refuse_repeats(form.values or [], "value")
            if any(abs(int(shift)) >= count for shift in form.wordings):
                raise ValueError(f"a shift must be smaller than its {count} values")
        return self

    @property
    def wordings(self) -> int:
        """How many are written: each format has as many as its synonyms."""
        return sum(form.most_synonyms for form in self.formats)

    @property
    def origin(self) -> int:
        """The place of the value that is counted first."""
        return self.values.index(self.first or self.values[0])

    def spelt(self, format: int) -> list[str]:
        """[value]: as the format with this index spells them."""
        return self.formats[format].values or self.values

    def wraps(self, starts: np.ndarray, shifts: np.ndarray | int) -> np.ndarray:
        """[prompt]: whether each shift passes the end of the cycle, as December + 1 does."""
        return ((starts - self.origin) % len(self.values) + shifts) // len(self.values) != 0


def cycles_of(setup: Setup) -> dict[str, Cycle]:
    """The cycles that a study asks about, by name."""
    return checked(setup.stimuli["cycles"])


def checked(written: object) -> dict[str, Cycle]:
    """The table `cycles` of a study's stimuli, or a refusal that names the faulty cycle."""
    if not isinstance(written, dict) or not written:
        raise CasebackError("`cycles` must be a table with an entry for each cycle, and at least one.")
    cycles = {}
    for name, entry in written.items():
        try:
            cycles[name] = Cycle.model_validate(entry)
        except ValidationError as error:
            fault = error.errors()[0]
            place = f" at {'.'.join(map(str, fault['loc']))!r}" if fault["loc"] else ""
            cause = fault["msg"].removeprefix("Value error, ")
            raise CasebackError(f"The cycle {name!r} is malformed{place}: {cause}.") from None
    for name, cycle in cycles.items():
        for index, form in enumerate(cycle.formats):
            other = form.examples_from
            if other is not None and other not in cycles:
                raise CasebackError(
                    f"Format {index + 1} of the cycle {name!r} takes examples from the cycle {other!r}, "
                    "and there is none. Name another cycle, or give example_values."
                )
    return cycles


def _fill(line: str, **texts: str) -> str:
    # str.format would read other braces in a user's line as code.
    return re.sub(r"\{(\w+)\}", lambda slot: texts.get(slot[1], slot[0]), line)


def _refuse_repeats(texts: list[str], noun: str) -> None:
    seen = set()
    for text in texts:
        if text in seen:
            raise ValueError(f"the {noun} {text!r} is given twice")
        seen.add(text)
