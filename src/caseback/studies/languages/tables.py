"""What the figures and the section show of each language."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from caseback.clocks.steps import PLAIN, is_double, label, parts
from caseback.maths import turning
from caseback.studies.languages.reading import Reading, Selected, angles, centres


@dataclass(frozen=True)
class Shift:
    """One kind of prompt: the shares that are answered, and that land on the result on either face."""

    label: str
    two_steps: bool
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
    selected: Mapping[str, Selected]  # by kind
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


def rings(reading: Reading, selected: Mapping[str, Selected], english: list[str], words: list[str]) -> Rings:
    """`selected` has the prompts of each kind that its claim counts."""
    by_kind = pd.concat(angles(counted.hands).assign(kind=kind) for kind, counted in selected.items())
    shifts = _shifts(reading, selected.get("computed", selected["stated"]).depth)
    return Rings(selected["stated"].depth, english, words, by_kind, reading, selected, shifts)


def _shifts(reading: Reading, depth: int) -> list[Shift]:
    hands, table = reading.english, reading.english.table
    plain, starts = hands.rows([PLAIN]), table.start.to_numpy()
    stated = np.angle(centres(reading.own_points[plain], starts[plain])[:, depth])
    nearest = turning.nearest(np.angle(reading.own_points[:, depth]), stated)
    last_alone = (starts + [parts(steps)[-1] for steps in table.steps]) % hands.count
    outcomes = table.assign(
        english=hands.hits(depth), native=nearest == hands.results, second=nearest == last_alone
    )
    outcomes["both"] = outcomes.native & outcomes.correct
    shares = outcomes.groupby("steps", sort=False)[["correct", "english", "native", "both", "second"]].mean()
    return [
        Shift(label(steps), is_double(steps), **columns) for steps, columns in shares.to_dict("index").items()
    ]
