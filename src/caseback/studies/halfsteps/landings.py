"""One cycle's parts of a step, each placed between its two neighbours at every depth."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from caseback.claims.plan import Claim
from caseback.clocks import cycles
from caseback.clocks.face import Face
from caseback.clocks.hands import Hands
from caseback.clocks.schema import cycles_of
from caseback.maths import between
from caseback.store.setup import Setup
from caseback.studies.halfsteps.design import NEIGHBOURS, ROLES

_NO_GAP = 1e-6  # in steps; between neighbours as close as this, there is no place
_MATCHED = ["set", "draw", "start"]


@dataclass(frozen=True)
class Landings:
    """The prompts of one cycle, read under the gates and the rule for the depth of one `claim`."""

    hands: Hands  # the sets that were asked whole
    centred: np.ndarray  # complex, [row of table, depth]: their points, less their own template's mean
    asked: pd.DataFrame  # their prompts, and those that only screened a set
    claim: Claim

    @classmethod
    def of(cls, setup: Setup, name: str, claim: Claim) -> Self:
        """From the captures `faces` and `halfsteps`."""
        captured = setup.captures["halfsteps"]
        captured = captured.isel(prompt=captured.cycle.values == name)
        whole, face = captured.isel(prompt=~captured.screen.values), Face.of(setup.captures["faces"], name)
        hands = Hands.from_spans(face, cycles.table_of(whole), whole.span.values, cycles_of(setup)[name])
        centred = face.points_of_spans(whole.span.values[..., : face.count].astype(float))
        return cls(hands, centred, cycles.table_of(captured), claim)

    @property
    def face(self) -> Face:
        """The face on which the prompts are read."""
        return self.hands.face

    @property
    def table(self) -> pd.DataFrame:
        """The prompts of the sets that were asked whole."""
        return self.hands.table

    @property
    def starts(self) -> int:
        """From how many start values a set is asked."""
        return int(self.table.groupby("set").start.nunique().max())

    @cached_property
    def accuracy(self) -> pd.DataFrame:
        """[set, neighbour]: the share that is answered. A set that was only screened has one neighbour."""
        return self.asked.pivot_table("correct", "set", "role")[NEIGHBOURS]

    @cached_property
    def passing(self) -> np.ndarray:
        """[row of table]: whether the model answers both neighbours in its set."""
        met = self.accuracy.min(axis=1).map(self.claim.gates["neighbours"].met_by)
        return self.table["set"].map(met).to_numpy()

    @cached_property
    def depth(self) -> int:
        """Where the answered sets' whole steps land best. No part of a step has a say, so all are judged."""
        whole_steps = np.flatnonzero(self.passing & self.table.role.isin(NEIGHBOURS))
        return self.hands.best_depth(whole_steps, self.claim.parameters)

    @cached_property
    def gates(self) -> dict[str, float]:
        """The gap is left out where no pair of neighbours is answered."""
        gates = {"plain": self.face.accuracy, "neighbours": self.accuracy.min(axis=1).max()}
        gaps = self.judged.gap[self.judged.answered] if self.depth in self.face.depths else ()
        return gates | ({"apart": float(np.median(gaps))} if len(gaps) else {})

    @cached_property
    def judged(self) -> pd.DataFrame:
        """`at` the judged depth."""
        return self.at(self.depth)

    def at(self, depth: int) -> pd.DataFrame:
        """A row for each half step, with its `place`, its quarter steps' places, and if it is `counted`.

        The quarter steps' columns are named by their roles, and are NaN in a set that has none.
        """
        rows, correct = self._rows, self.table.correct.to_numpy()
        matched = np.angle(self.hands.points[:, depth])
        gaps = between.gaps(matched[rows["lower"]], matched[rows["upper"]], self.face.count)
        # A part of a step has no result to be matched with, so places are read with every role centred alike.
        angles = np.append(np.angle(self.centred[:, depth]), np.nan)  # A missing role has the row −1.
        lower, upper = angles[rows["lower"]], angles[rows["upper"]]
        differ = np.abs(between.gaps(lower, upper, self.face.count)) > _NO_GAP
        upper = np.where(differ, upper, np.nan)
        places = {
            "place" if role == "half" else role: between.places(lower, angles[rows[role]], upper)
            for role in ROLES
            if role not in NEIGHBOURS
        }
        answered = correct[rows["lower"]] & correct[rows["upper"]] & self.passing[rows["half"]]
        apart = np.array([self.claim.gates["apart"].met_by(gap) for gap in gaps])
        halves = self.table.loc[rows["half"], [*cycles.WORDING, *_MATCHED, "shift", "text", "said"]]
        return halves.reset_index(drop=True).assign(
            **places,
            gap=gaps,
            radius=np.abs(self.centred[rows["half"], depth]),
            answered=answered,
            counted=answered & apart & differ,
        )

    @cached_property
    def _rows(self) -> dict[str, np.ndarray]:
        """By role, [half step]: the row of `table` that is matched with it."""
        whole = self.table.reset_index(names="row")
        rows = whole.pivot(index=_MATCHED, columns="role", values="row").reindex(columns=list(ROLES))
        return {role: rows[role].fillna(-1).to_numpy(dtype=int) for role in ROLES}
