"""Which prompts are edited, where, how and towards what. It needs no model.

Trials come as a table with a row for each: the `row` of its prompt, its `test`, `edit` and `depth`,
the `k` steps by which the answer is pushed, and any Fourier `planes` that are rotated. Only prompts that are
answered are edited, so no target is what the model says anyway. An edit and its controls get the same pushes.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from caseback.clocks import selection
from caseback.clocks.cycles import WORDING
from caseback.clocks.hands import Hands
from caseback.clocks.steps import PLAIN
from caseback.inputs.checking import Table
from caseback.maths import schedules
from caseback.store.setup import Setup
from caseback.studies.use.kinds import EDITS, SPAN

_COLUMNS = {"row": int, "test": str, "edit": str, "depth": int, "k": int, "planes": str}
_Trial = tuple[int, str, str, int, int, str]


class Settings(Table):
    """plan.toml says what each is."""

    depth: float
    choose: bool
    accuracy: float
    prompts: int
    targets: int
    curve_trials: int


@dataclass(frozen=True)
class Design:
    """One cycle's trials. Each method draws from `rng`, so they are called in the order of the capture."""

    hands: Hands
    settings: Settings
    prompts: pd.DataFrame  # of the kinds that are answered well enough, in whole templates
    sample: pd.DataFrame  # those of them that are edited
    rng: np.random.Generator

    @classmethod
    def of(cls, setup: Setup, name: str) -> Self:
        """The design for the cycle `name`, from the captures of `faces` and `turns`."""
        hands, settings, rng = (
            Hands.of(setup, name),
            setup.settings_as(Settings),
            setup.rng(f"targets {name}"),
        )
        prompts = _passing(hands, settings.accuracy)
        return cls(hands, settings, prompts, _sample(prompts[prompts.correct], settings.prompts, rng), rng)

    @property
    def planes(self) -> range:
        """The harmonics whose planes make up the span. With an even count of values, the last is a line."""
        return range(1, self.hands.count // 2 + 1)

    def curves(self, half: int) -> pd.DataFrame:
        """A few pushes in that half of the wordings, each made at every depth."""
        planned = []
        for row in self.rng.permutation(self._rows(half))[: self.settings.curve_trials]:
            k = int(self.rng.integers(1, self.hands.count))
            for depth in self.hands.face.depths:
                planned += _test("curve", row, depth, k)
        return _table(planned)

    def depth(self, curves: pd.DataFrame) -> int:
        """Where the answer follows the most swaps in the `curves`, which have their `outcome`.

        An edit after the last block would only write the answer itself, so that depth is not a candidate.
        """
        blocks = self.hands.face.blocks
        swaps = curves[(curves.edit == SPAN.name) & (curves.depth < blocks)]
        scores = (swaps.outcome == "followed").groupby(swaps.depth).mean().to_dict()
        return selection.chosen_depth(scores, blocks, self.settings.model_dump())

    def single_planes(self, depth: int) -> pd.DataFrame:
        """Each plane rotated alone, in the choosing half."""
        planned = []
        for row in self._rows(1):
            k = int(self.rng.integers(1, self.hands.count))
            for plane in self.planes:
                planned += _test("plane", row, depth, k, [plane])
        return _table(planned)

    def judged(self, depth: int, ranked: list[int]) -> pd.DataFrame:
        """The claims' trials, in the judged half. `ranked` has the planes, best first."""
        rows, planned = self._rows(0), []
        rotated, middle = self._rotated(rows), self._midturn(depth)
        for row in rows:
            for k in 1 + self.rng.permutation(self.hands.count - 1)[: self.settings.targets]:
                planned += _test("span", row, depth, k)
                if row in rotated:
                    planned += _test("circle", row, depth, k)
                if middle is not None and self.prompts.steps[row] != PLAIN:
                    planned += _test("midturn", row, middle, k)
                for count in range(1, len(ranked) + 1):
                    test = "harmonics" if count == math.ceil(len(ranked) / 2) else "growing"
                    planned += _test(test, row, depth, k, ranked[:count])
        return _table(planned)

    def _rows(self, half: int) -> pd.Index:
        return self.sample.index[self.sample.half == half]

    def _rotated(self, rows: pd.Index) -> pd.Index:
        """With no shift answered the circle's claim is untestable, so one wording serves to illustrate it."""
        asked = self.prompts.loc[rows]
        if asked.empty or (self.prompts.steps != PLAIN).any():
            return rows
        return rows[(asked[WORDING] == asked[WORDING].iloc[0]).all(axis=1)]

    def _midturn(self, judged: int) -> int | None:
        """Where the passing shifts pass half their ideal turn, if they have by the depth `judged`."""
        hands = self.hands
        rows = hands.rows_with_fraction(hands.singles)
        rows = rows[hands.accuracies(hands.table.iloc[rows]) >= self.settings.accuracy]
        if not len(rows):
            return None
        depths = [depth for depth in hands.face.depths if depth <= judged]
        index = schedules.halfway(np.angle(hands.moves[rows][:, depths]), hands.ideals[rows])
        return None if index is None else depths[index]


def ranked(single_planes: pd.DataFrame) -> list[int]:
    """The planes, by how likely each one's rotation alone makes the target: its mean `log_probability`."""
    scores = single_planes.groupby("planes").log_probability.mean()
    return [int(plane) for plane in scores.sort_values(ascending=False, kind="stable").index]


def _passing(hands: Hands, accuracy: float) -> pd.DataFrame:
    """The plain and singly shifted prompts that are answered so well, dealt into halves afresh."""
    table = pd.concat([hands.face.table, hands.table.iloc[hands.rows(hands.singles)]])
    table = table[hands.accuracies(table) >= accuracy].drop(
        columns=["second_only", "kept", "read_from"], errors="ignore"
    )
    table = table.assign(half=selection.folds(table))
    return table.sort_values([*WORDING, "draw"], kind="stable", ignore_index=True)


def _sample(prompts: pd.DataFrame, most: int, rng: np.random.Generator) -> pd.DataFrame:
    """At `most` so many of each wording's prompts, since more wordings tell more than more prompts do."""
    return prompts.sample(frac=1, random_state=rng).groupby(WORDING).head(most).sort_index()


def _test(test: str, row: int, depth: int, k: int, planes: Iterable[int] = ()) -> list[_Trial]:
    return [(row, test, kind.name, depth, k, " ".join(map(str, planes))) for kind in EDITS[test]]


def _table(planned: list[_Trial]) -> pd.DataFrame:
    """Typed even when empty, or joining it to another would turn their numbers into objects."""
    return pd.DataFrame(planned, columns=list(_COLUMNS)).astype(_COLUMNS)
