"""The few-shot examples that precede a cycle's questions, and whether they give a question away."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import cycle as repeated
from itertools import islice, product
from typing import Self

import numpy as np
import pandas as pd

from caseback.clocks.schema import Cycle, FewShot, Format, cycles_of
from caseback.clocks.steps import total
from caseback.errors import CasebackError
from caseback.store.setup import Setup

_SAMPLE = 12  # lines, which stand for any more in a dry run
_DRAWS_CHECKED = 3  # at least, for leaks, since one draw often misses them by luck


@dataclass(frozen=True)
class Example:
    """One whole `line`, which takes the value `start` through `shift` steps."""

    start: str
    shift: int
    line: str


@dataclass(frozen=True)
class Leak:
    """An example `line` that states one of the test items of `cycle`."""

    cycle: str
    line: str


@dataclass(frozen=True)
class Examples:
    """The examples for format `index` of the cycle `name`. They are `values`, written in `form`."""

    setup: Setup
    name: str
    index: int
    form: Format
    values: list[str]
    starts: range  # the places in `values` at which an example may begin

    @classmethod
    def of(cls, setup: Setup, cycles: Mapping[str, Cycle], name: str, index: int) -> Self:
        """From the other cycle that the format names, or from its `example_values`, or none."""
        form = cycles[name].formats[index]
        if form.examples_from is not None:
            other = cycles[form.examples_from]
            place = index % len(other.formats)
            values = other.spelt(place)
            return cls(setup, name, index, other.formats[place], values, range(len(values)))
        if form.example_values is None:
            return cls(setup, name, index, form, [], range(0))
        if form.examples_wrap:
            return cls(setup, name, index, form, form.example_values, range(len(form.example_values)))
        # These are a stretch of a line, and do not wrap.
        starts = range(-min(form.example_shifts), len(form.example_values) - max(form.example_shifts))
        return cls(setup, name, index, form, form.example_values, starts)

    @property
    def endings(self) -> list[str]:
        """What follows the values of each example in turn. Values that are borrowed have none."""
        return self.form.example_endings if self.values == self.form.example_values else [""]

    @property
    def shifts(self) -> list[int]:
        """Those that the examples show, in turn. The smallest replaces an unwanted plain statement."""
        plain, *moving = self.form.example_shifts
        if self.setup.settings_as(FewShot).plain_example or not moving:
            return [plain, *moving]
        return [*moving[:2], moving[0], *moving[2:]]

    def drawn(self, synonym: int, draw: int, count: int | None = None) -> list[Example]:
        """`count` examples, or as many as the settings ask for."""
        if not self.values:
            return []
        count = self.setup.settings_as(FewShot).examples if count is None else count
        purpose = f"examples {self.name} {self.index} {draw}"
        rng = self.setup.rng(f"{purpose} synonym {synonym}" if synonym else purpose)
        starts = repeated(rng.permutation(np.array(self.starts)))
        shifts = rng.permutation(list(islice(repeated(self.shifts), count)))
        places = list(islice(starts, count))
        if self.form.examples_wrap and shifts.any():  # One example passes the end, which chance seldom gives.
            longest = np.abs(shifts).argmax()
            places[longest] = len(self.values) - 1 if shifts[longest] > 0 else 0
        shown = []
        for shift, start, ending in zip(shifts, places, repeated(self.endings), strict=False):
            synonyms = self.form.wordings[str(shift)]
            wording = synonyms[rng.integers(len(synonyms))]
            first, result = (self.values[at % len(self.values)] + ending for at in (start, start + shift))
            shown.append(Example(first, shift, self.form.filled(first, wording, result)))
        return shown

    def text(self, synonym: int, draw: int, count: int | None = None) -> str:
        """The lines before the questions with one `synonym`, in one `draw`. Each has its line break."""
        return "".join(example.line + "\n" for example in self.drawn(synonym, draw, count))

    def length(self, measure: Callable[[str], int]) -> float:
        """About how long one draw is, by this `measure` of a text. It makes only a few lines."""
        wanted = self.setup.settings_as(FewShot).examples
        count = min(wanted, _SAMPLE)
        sample = self.text(0, 0, count)
        return measure(sample) * wanted / count if sample else 0


def longest_prompt(setup: Setup, lines: pd.DataFrame, measure: Callable[[str], int]) -> int:
    """About how long the longest prompt is that `lines`, as from `cycles.lines`, make. It builds none."""
    cycles = cycles_of(setup)
    lengths = [
        Examples.of(setup, cycles, name, index).length(measure) + measure(max(asked.text, key=len))
        for (name, index), asked in lines.groupby(["cycle", "format"])
    ]
    return round(max(lengths))


def leaks(setup: Setup) -> list[Leak]:
    """The examples that state a test item, in any wording or spelling, from each format's first such draw."""
    cycles = cycles_of(setup)
    return [
        Leak(name, example.line)
        for name, cycle in cycles.items()
        for index in range(len(cycle.formats))
        for example in _leaking(Examples.of(setup, cycles, name, index), cycle)
    ]


def refuse_leaks(setup: Setup) -> None:
    """Refuse a cycle that is malformed, or whose examples give away a test item. It needs no model."""
    if found := leaks(setup):
        raise CasebackError(
            f"The examples for the cycle {found[0].cycle!r} give away a test item: {found[0].line!r}. "
            "Take them from a cycle with other values, or give other example_values."
        )


def _leaking(examples: Examples, cycle: Cycle) -> list[Example]:
    asked = {value.casefold() for index in range(len(cycle.formats)) for value in cycle.spelt(index)}
    shown_values = (examples.values[start] + end for start in examples.starts for end in examples.endings)
    if not any(value.casefold() in asked for value in shown_values):
        return []  # No draw can leak, so none need be made.
    form = cycle.formats[examples.index]
    tested = {total(steps) for steps in form.synonyms}
    draws = max(examples.setup.settings_as(FewShot).draws, _DRAWS_CHECKED)
    for synonym, draw in product(range(form.most_synonyms), range(draws)):
        shown = examples.drawn(synonym, draw)
        if found := [e for e in shown if e.start.casefold() in asked and e.shift in tested]:
            return found
    return []
