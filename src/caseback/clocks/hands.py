"""One cycle's shifted prompts, as hands on its face."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from caseback.claims.plan import Claim
from caseback.clocks import cycles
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
        own = (table.cycle == name).to_numpy()
        points = points_from(captured.point)[own]
        return cls(Face.of(setup.captures["faces"], name), table[own].reset_index(drop=True), points)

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

    def gate_value(self, steps: str) -> float:
        """The share answered. Two steps get their worse single shift's, so that failing to compose shows."""
        return min(self.accuracy[str(shift)] for shift in parts(steps))

    def passing(self, claim: Claim, candidates: list[str]) -> list[str]:
        """The `steps` among `candidates` that meet the claim's gate `shift`."""
        return [steps for steps in candidates if claim.gates["shift"].met_by(self.gate_value(steps))]

    def gates(self, candidates: list[str]) -> dict[str, float]:
        """The share answered of the plain prompts, and of the best of the `steps` in `candidates`."""
        gates = {"plain": self.accuracy[PLAIN]}
        if candidates:
            gates["shift"] = max(map(self.gate_value, candidates))
        return gates

    def rows(self, steps: list[str]) -> np.ndarray:
        """The places in `table` of the prompts with any of these `steps`."""
        return np.flatnonzero(self.table.steps.isin(steps))

    def rows_with_fraction(self, steps: list[str]) -> np.ndarray:
        """As `rows`, without whole and half turns, which have no fraction of their ideal."""
        return self.rows([own for own in steps if turning.has_fraction(sum(parts(own)), self.count)])

    def landed(self, depth: int) -> np.ndarray:
        """[row of table]: the stated value that each prompt lies nearest."""
        return turning.nearest(np.angle(self.points[:, depth]), self.face.angles[depth])

    def hits(self, depth: int) -> np.ndarray:
        """[row of table]: whether each prompt lies nearest its right answer."""
        return self.landed(depth) == self.results
