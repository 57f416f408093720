"""One cycle's shifted prompts, as hands on its face."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from caseback.claims.plan import Claim
from caseback.clocks import cycles
from caseback.clocks.face import Face
from caseback.maths import turning
from caseback.store.setup import Setup


@dataclass(frozen=True)
class Hands:
    face: Face
    table: pd.DataFrame  # the shifted prompts
    points: np.ndarray  # complex, [row of table, depth]

    @classmethod
    def of(cls, setup: Setup, name: str) -> Self:
        captured = setup.captures["turns"]
        table = cycles.table_of(captured).assign(second_only=captured.second_only.values)
        own = (table.cycle == name).to_numpy()
        points = captured.point.values[own] @ np.array([1, 1j])
        return cls(Face.of(setup.captures["faces"], name), table[own].reset_index(drop=True), points)

    @property
    def count(self) -> int:
        return self.face.means.shape[1]

    @cached_property
    def moves(self) -> np.ndarray:
        """The points, each turned back by the angle of the plain prompts with its start and format."""
        plain = self.face.table
        stated = self.face.points(cycles.centred(self.face.states, plain))
        moves = self.points.copy()
        anchors = plain.groupby(["format", "start"]).indices
        for key, rows in self.table.groupby(["format", "start"]).indices.items():
            moves[rows] *= np.exp(-1j * np.angle(stated[anchors[key]].mean(0)))
        return moves

    @cached_property
    def ideals(self) -> np.ndarray:
        """[row of table], in radians."""
        return np.array([turning.ideal_turn(shift, self.count) for shift in self.table["shift"]])

    @cached_property
    def accuracy(self) -> dict[str, float]:
        """For each kind of `steps`, the plain statement first."""
        shifted = self.table.groupby("steps", sort=False).correct.mean()
        return {"0": float(self.face.table.correct.mean()), **shifted.to_dict()}

    @property
    def singles(self) -> list[str]:
        return [steps for steps in self.accuracy if steps != "0" and "+" not in steps]

    @property
    def doubles(self) -> list[str]:
        return [steps for steps in self.accuracy if "+" in steps]

    def gate_value(self, steps: str) -> float:
        """Two steps are gated on the worse of their single shifts, so that failing to compose can be seen."""
        return min(self.accuracy[part] for part in steps.split("+"))

    def passing(self, claim: Claim, candidates: list[str]) -> list[str]:
        return [steps for steps in candidates if claim.gates["shift"].met_by(self.gate_value(steps))]

    def gates(self, candidates: list[str]) -> dict[str, float]:
        best = {"shift": max(map(self.gate_value, candidates))} if candidates else {}
        return {"plain": self.accuracy["0"]} | best

    def rows(self, steps: list[str]) -> np.ndarray:
        return np.flatnonzero(self.table.steps.isin(steps))

    def rows_with_fraction(self, steps: list[str]) -> np.ndarray:
        return self.rows([own for own in steps if turning.has_fraction(sum(cycles.parts(own)), self.count)])

    def landed(self, depth: int) -> np.ndarray:
        """[row of table]: the stated value that each prompt lies nearest."""
        return turning.nearest(np.angle(self.points[:, depth]), self.face.angles[depth])

    def hits(self, depth: int) -> np.ndarray:
        """[row of table]: whether that is the right value."""
        return self.landed(depth) == (self.table.start + self.table["shift"]).to_numpy() % self.count


def label(steps: str) -> str:
    """As in "+2" and "+2 then +3"."""
    return " then ".join(f"{part:+d}" for part in cycles.parts(steps)).replace("-", "−")
