"""The prompts that a claim counts, each at the depth where it is judged."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from caseback.claims.plan import Criterion
from caseback.claims.retrial import Retrial
from caseback.clocks import selection, units
from caseback.clocks.hands import Hands, at
from caseback.clocks.steps import label
from caseback.maths import turning
from caseback.maths.intervals import Estimate

Estimator = Callable[[np.ndarray, pd.DataFrame], Estimate]  # as `units.share` is
_NEAR = 0.05  # Weights so near the largest tie, so that noise on a plateau does not part the folds.


@dataclass(frozen=True)
class Judged:
    """`hands` has the prompts that count or, if none does, all of their kind, so that there is a reading."""

    hands: Hands
    rule: Mapping[str, float]  # for the depth: see `selection.chosen_depth`
    wordings: int = 0  # that count
    by_weight: bool = False  # whether depths are chosen by the result's weight, and not by landing

    @classmethod
    def of(cls, asked: Hands, kinds: list[str], gate: Criterion, rule: Mapping[str, float]) -> Self:
        """Those of the prompts `asked` that have these `steps`, in the wordings that meet the `gate`."""
        counted = asked.table.iloc[asked.counted(kinds, gate)]
        return cls(asked.only(asked.shown(kinds, gate)), rule, units.count(counted))

    @property
    def table(self) -> pd.DataFrame:
        """The prompts."""
        return self.hands.table

    @cached_property
    def fit(self) -> selection.CrossFit:
        """The depth of each fold."""
        if not self.by_weight:
            return self.hands.cross_fitted(self.rule)

        def weights(rows: np.ndarray) -> dict[int, float]:
            depths, blend = self.hands.face.depths, self.hands.blend
            start, result = (weight[rows][:, depths].mean(0) for weight in (blend.start, blend.result))
            # Low in the stack a wording can magnify the start severalfold, and a trace of its neighbour too.
            means = result / np.maximum(np.abs(start) + np.abs(result), 1)
            return dict(zip(depths, means.clip(max=means.max(initial=0) - _NEAR), strict=True))

        return selection.cross_fitted(self.table, weights, self.hands.face.blocks, self.rule)

    @cached_property
    def depths(self) -> np.ndarray:
        """[row of table]: where it is judged."""
        return self.fit.of(self.table)

    @property
    def faceless(self) -> int | None:
        """A judged depth at which there is no face, if there is one."""
        return min(set(self.depths.tolist()) - set(self.hands.face.depths), default=None)

    @property
    def details(self) -> dict[str, object]:
        """What every finding about these prompts says of them."""
        shifts = ", ".join(map(label, self.table.steps.unique()))
        return {"shifts": shifts, "chance": 1 / self.hands.count, **self.fit.details}

    def own(self, values: np.ndarray) -> np.ndarray:
        """[row of table]: `values` [row of table, depth], at each row's depth."""
        return at(values, self.depths)

    @property
    def hits(self) -> np.ndarray:
        """[row of table]: whether it lands on its result."""
        return self.hands.hits(self.depths)

    def measured(self, estimator: Estimator, **values: np.ndarray) -> tuple[dict[str, Estimate], Retrial]:
        """The estimate of each of `values` [row of table] over wordings, and how to try them again."""

        def estimates(rows: np.ndarray) -> dict[str, Estimate]:
            return {name: estimator(each[rows], self.table[rows]) for name, each in values.items()}

        retrial = Retrial(estimates, units.labels(self.table), self.table.steps.map(label).to_numpy())
        return estimates(np.ones(len(self.table), dtype=bool)), retrial

    def relabeled(self, rng: np.random.Generator, by_result: bool = False) -> np.ndarray:
        """[relabeling] of the start values or of the results, the true one first: the share that land.

        Both folds have the same values, so a depth that flatters a labeling in one flatters it in the other.
        So each relabeling chooses its own depths, and the true one gains no more by that than the rest.
        """
        hands, folds = self.hands, selection.folds(self.table)
        starts, shifts = self.table.start.to_numpy(), self.table["shift"].to_numpy()
        if by_result:
            starts, shifts = hands.results, 0 * shifts
        orders = turning.pairings(hands.count, rng)
        sizes = np.bincount(folds, minlength=len(selection.FOLDS))
        landed = [
            turning.landing_counts(hands.landings[rows], starts[rows], shifts[rows], orders)
            for rows in (folds == fold for fold in selection.FOLDS)
        ]
        chosen = (self._chosen(counts / max(size, 1)) for counts, size in zip(landed, sizes, strict=True))
        hits = [at(counts, depths) for counts, depths in zip(landed[::-1], chosen, strict=True)]
        return np.sum(hits, axis=0) / len(folds)

    def _chosen(self, shares: np.ndarray) -> np.ndarray:
        """[relabeling]: the depth that `Hands.cross_fitted` chooses by `shares` [relabeling, depth]."""
        face = self.hands.face
        depths, usual = np.arange(face.blocks + 1), selection.usual_depth(face.blocks, self.rule)
        eligible = (
            (shares >= self.hands.least_share) & np.isin(depths, face.depths) & bool(self.rule["choose"])
        )
        return (np.where(eligible, shares, 0) - 1e-9 * np.abs(depths - usual)).argmax(-1)
