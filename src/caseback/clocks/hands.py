"""One cycle's shifted prompts, as hands on its face."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from caseback.claims.plan import Criterion
from caseback.clocks import cycles, selection
from caseback.clocks.face import Face, points_from
from caseback.clocks.steps import PLAIN, is_double, is_single, parts
from caseback.maths import turning
from caseback.store.setup import Setup


@dataclass(frozen=True)
class Hands:
    """Prompts about one cycle, and where each lies on its face at every depth."""

    face: Face
    table: pd.DataFrame  # the shifted prompts
    points: np.ndarray  # complex, [row of table, depth]

    @classmethod
    def of(cls, setup: Setup, name: str) -> Self:
        """The shifted prompts of the cycle `name`, from the captures of `faces` and `turns`."""
        captured = setup.captures["turns"]
        table = cycles.table_of(captured)
        in_cycle = (table.cycle == name).to_numpy()
        points = points_from(captured.point)[in_cycle]
        return cls(Face.of(setup.captures["faces"], name), table[in_cycle].reset_index(drop=True), points)

    @classmethod
    def from_states(cls, face: Face, captured: xr.Dataset) -> Self:
        """The prompts of a capture that kept their whole `state` [prompt, depth, width], read on `face`."""
        table = cycles.table_of(captured)
        return cls(face, table, face.points(cycles.centred(captured.state.values, table)))

    @property
    def count(self) -> int:
        """How many values the cycle has."""
        return self.face.count

    @cached_property
    def moves(self) -> np.ndarray:
        """[row of table, depth]: the points, turned back by the plain prompts of their start and format.

        For a format that `faces` did not ask, the plain prompts of every format serve.
        """
        plain = self.face.table
        stated = self.face.points(cycles.centred(self.face.states, plain))
        moves = self.points.copy()
        by_format, by_start = plain.groupby(["format", "start"]).indices, plain.groupby("start").indices
        for (index, start), rows in self.table.groupby(["format", "start"]).indices.items():
            anchors = by_format.get((index, start), by_start[start])
            moves[rows] *= np.exp(-1j * np.angle(stated[anchors].mean(0)))
        return moves

    @cached_property
    def results(self) -> np.ndarray:
        """[row of table]: the value that is each prompt's right answer."""
        return (self.table.start + self.table["shift"]).to_numpy() % self.count

    @cached_property
    def ideals(self) -> np.ndarray:
        """[row of table]: the turn that each shift would make on an even circle, in radians."""
        return np.array([turning.ideal_turn(shift, self.count) for shift in self.table["shift"]])

    @cached_property
    def accuracy(self) -> dict[str, float]:
        """The share answered for each kind of `steps`, the plain statement first."""
        shifted = self.table.groupby("steps", sort=False).correct.mean()
        return {PLAIN: float(self.face.table.correct.mean()), **shifted.to_dict()}

    @property
    def singles(self) -> list[str]:
        """The `steps` that are one shift."""
        return [steps for steps in self.accuracy if is_single(steps)]

    @property
    def doubles(self) -> list[str]:
        """The `steps` that are one shift after another."""
        return [steps for steps in self.accuracy if is_double(steps)]

    def accuracies(self, table: pd.DataFrame) -> np.ndarray:
        """[row of table]: the share answered of its shift, in its wording.

        Two steps get their worse single shift's, so that failing to compose shows.
        """
        keys = [*cycles.WORDING, "steps"]
        shares: dict[tuple[object, ...], float] = {}
        for asked in (self.face.table, self.table):
            shares |= {key: prompts.correct.mean() for key, prompts in asked.groupby(keys)}
        return np.array(
            [
                min(shares.get((*wording, str(shift)), 0.0) for shift in parts(steps))
                for *wording, steps in table[keys].itertuples(index=False)
            ]
        )

    def counted(self, kinds: list[str], gate: Criterion) -> np.ndarray:
        """The places in `table` of the judged half's prompts with these `steps` that meet the `gate`."""
        rows = self.rows(kinds)
        asked = self.table.iloc[rows]
        met = [gate.met_by(share) for share in self.accuracies(asked)]
        return rows[selection.in_half(asked, selection.JUDGED) & np.array(met, dtype=bool)]

    def shown(self, kinds: list[str], gate: Criterion) -> np.ndarray:
        """As `counted` or, if none counts, all of them, so that an untestable claim still has a reading."""
        counted = self.counted(kinds, gate)
        return counted if len(counted) else self.rows(kinds)

    def best_accuracy(self, kinds: list[str]) -> float:
        """The best of the `accuracies` of the prompts with these `steps`."""
        return float(self.accuracies(self.table.iloc[self.rows(kinds)]).max())

    def gates(self, kinds: list[str]) -> dict[str, float]:
        """The best accuracy on the plain prompts, and on those with these `steps`."""
        return {"plain": self.face.accuracy} | ({"shift": self.best_accuracy(kinds)} if kinds else {})

    def depth(self, kinds: list[str], rule: Mapping[str, float]) -> int:
        """Where the choosing half's prompts with these `steps` land best: see `selection.chosen_depth`."""
        rows = self.rows(kinds)
        return self.best_depth(rows[selection.in_half(self.table.iloc[rows], selection.CHOOSING)], rule)

    def best_depth(self, rows: np.ndarray, rule: Mapping[str, float]) -> int:
        """Where these prompts land best. Under twice chance does not count, or mere noise would be chosen."""
        landed = {depth: self.hits(depth)[rows].mean() for depth in self.face.depths} if len(rows) else {}
        scores = {depth: share for depth, share in landed.items() if share >= 2 / self.count}
        return selection.chosen_depth(scores, self.face.blocks, rule)

    def only(self, rows: np.ndarray) -> Self:
        """The prompts at these places in `table`, on the same face."""
        return type(self)(self.face, self.table.iloc[rows].reset_index(drop=True), self.points[rows])

    def rows(self, steps: list[str]) -> np.ndarray:
        """The places in `table` of the prompts with any of these `steps`."""
        return np.flatnonzero(self.table.steps.isin(steps))

    def rows_with_fraction(self, steps: list[str]) -> np.ndarray:
        """As `rows`, without whole and half turns, which have no fraction of their ideal."""
        return self.rows([kind for kind in steps if turning.has_fraction(sum(parts(kind)), self.count)])

    def landed(self, depth: int) -> np.ndarray:
        """[row of table]: the stated value that each prompt lies nearest."""
        return turning.nearest(np.angle(self.points[:, depth]), self.face.angles[depth])

    def hits(self, depth: int) -> np.ndarray:
        """[row of table]: whether each prompt lies nearest its right answer."""
        return self.landed(depth) == self.results
