"""At which depth each wording is judged.

The wordings that a claim counts are dealt into two folds. Each fold is judged at the depth where the other
does best, so every wording both chooses and is judged, and none is judged at a depth that it chose.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from caseback.clocks.cycles import WORDING

FOLDS = (0, 1)
# Not in turn, since formats may alternate too, as the hours do between digits and words.
_DEAL = (0, 1, 1, 0)
Wording = tuple[int, int]


@dataclass(frozen=True)
class CrossFit:
    """The `fold` of each wording, and the depth at which each fold is judged."""

    fold: Mapping[Wording, int]
    depths: tuple[int, int]

    @property
    def depth(self) -> int:
        """The one that a finding names: that of the first wording's fold."""
        return self.depths[0]

    @property
    def details(self) -> dict[str, int | None]:
        """For a finding: `other_depth` is the second fold's, if that is another."""
        differs = 1 in self.fold.values() and self.depths[1] != self.depth
        return {"other_depth": self.depths[1] if differs else None}

    def of(self, table: pd.DataFrame) -> np.ndarray:
        """[row of table]: its depth. A wording that is in neither fold gets the named one."""
        return np.array([self.depths[self.fold.get(wording, 0)] for wording in wordings(table)], dtype=int)


def wordings(table: pd.DataFrame) -> list[Wording]:
    """[row of table]: its format and synonym."""
    return list(zip(*(table[column].tolist() for column in WORDING), strict=True))


def answered(table: pd.DataFrame, accuracy: float) -> set[Wording]:
    """The wordings in which at least this share of the prompts is `correct`."""
    shares = table.groupby(WORDING).correct.mean()
    return set(shares.index[shares >= accuracy])


def folds(table: pd.DataFrame) -> np.ndarray:
    """[row of table]: the fold of its wording, when the wordings of this table are dealt."""
    each = wordings(table)
    dealt = {wording: _DEAL[place % len(_DEAL)] for place, wording in enumerate(sorted(set(each)))}
    return np.array([dealt[wording] for wording in each], dtype=int)


def cross_fitted(
    table: pd.DataFrame,
    scores: Callable[[np.ndarray], Mapping[int, float]],
    blocks: int,
    rule: Mapping[str, float],
) -> CrossFit:
    """The depths for the wordings of `table`. `scores` takes a mask [row of table], and scores each depth."""
    dealt = folds(table)
    first, second = (
        chosen_depth(scores(dealt != fold) if (dealt != fold).any() else {}, blocks, rule) for fold in FOLDS
    )
    return CrossFit(dict(zip(wordings(table), dealt.tolist(), strict=True)), (first, second))


def chosen_depth(scores: Mapping[int, float], blocks: int, rule: Mapping[str, float]) -> int:
    """The depth with the best of the `scores`.

    `rule` has the usual `depth`, as a share of the stack. It breaks ties, and it serves if there is nothing
    to choose on or if `choose` is false.
    """
    usual = usual_depth(blocks, rule)
    if not (rule["choose"] and scores):
        return usual
    return max(scores, key=lambda depth: (scores[depth], -abs(depth - usual)))


def usual_depth(blocks: int, rule: Mapping[str, float]) -> int:
    """The `depth` of the `rule`, in a model with so many blocks."""
    return round(rule["depth"] * blocks)
