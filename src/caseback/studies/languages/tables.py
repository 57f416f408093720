"""What the figures and the section show of each language."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from caseback.claims.plan import Criterion
from caseback.clocks import units
from caseback.clocks.hands import at
from caseback.clocks.judged import Judged
from caseback.clocks.steps import PLAIN, is_double, label, parts
from caseback.maths import turning
from caseback.studies.languages.reading import Reading, angles, centres


@dataclass(frozen=True)
class Shift:
    """One kind of prompt: the shares that are answered, and that land on the result on either face."""

    label: str
    two_steps: bool
    wordings: int  # those that are answered or, if none is, all that were asked
    depths: list[int]  # at which its claim judges them
    correct: float
    english: float
    native: float  # landed on the language's own face
    both: float  # answered, and landed there
    second: float  # landed there on the last step alone


@dataclass(frozen=True)
class Rings:
    """One language on the English face, which opens at `depth`. A `kind` is "stated" or "computed"."""

    depth: int
    english: list[str]  # [value]
    words: list[str]  # the same in this language
    angles: pd.DataFrame  # the columns of `reading.angles`, for each kind
    reading: Reading
    judged: Mapping[str, Judged]  # by kind
    shifts: list[Shift]


@dataclass(frozen=True)
class LanguageTables:
    """One language. `rings` is None if there is no English face to read it on."""

    name: str
    rings: Rings | None


@dataclass(frozen=True)
class Tables:
    """By the language's code."""

    languages: Mapping[str, LanguageTables]


def rings(
    reading: Reading, judged: Mapping[str, Judged], gate: Criterion, english: list[str], words: list[str]
) -> Rings:
    """`judged` has the prompts of each kind that its claim counts. `gate` is that of the computed ones."""
    by_kind = pd.concat(angles(counted.hands).assign(kind=kind) for kind, counted in judged.items())
    shifts = [
        _shift(reading, steps, judged["stated" if steps == PLAIN else "computed"], gate)
        for steps in reading.accuracy.index
    ]
    return Rings(judged["stated"].fit.depth, english, words, by_kind, reading, judged, shifts)


def _shift(reading: Reading, steps: str, judged: Judged, gate: Criterion) -> Shift:
    """In the wordings, and at the depths, of the claim about such prompts."""
    asked = reading.english
    plain, rows = asked.rows([PLAIN]), asked.shown([steps], gate)
    hands = asked.only(rows)
    table, depths = hands.table, judged.fit.of(hands.table)
    stated = np.angle(centres(reading.own_points[plain], asked.table.start.to_numpy()[plain])).T
    nearest = at(turning.nearest(np.angle(reading.own_points[rows]), stated), depths)
    native = nearest == hands.results
    outcomes = {
        "correct": table.correct,
        "english": hands.hits(depths),
        "native": native,
        "both": native & table.correct,
        "second": nearest == (table.start + parts(steps)[-1]) % hands.count,
    }
    shares = {name: units.rates(outcome, table).mean() for name, outcome in outcomes.items()}
    return Shift(
        label(steps), is_double(steps), units.count(table), list(dict.fromkeys(depths.tolist())), **shares
    )
