"""What the intervals of the clock studies count.

The values of a cycle are all the values there are. What is sampled is how they are asked about, so intervals
count wordings: a format, one of its synonyms for each shift, and examples of its own.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from caseback.clocks.cycles import WORDING
from caseback.clocks.schema import Cycle
from caseback.formats import counted
from caseback.maths import clusters, intervals
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup

FEWEST_WORDINGS = 12  # Half are judged, and with fewer than six even a perfect score is not bound above 0.6.


@dataclass(frozen=True)
class Unit:
    """Wordings or, as plans of format 1 have it, start values. Each `table` has one cycle's prompts."""

    wordings: bool = True

    @classmethod
    def of(cls, setup: Setup) -> Self:
        """The unit that this plan counts."""
        return cls(wordings=setup.plan.format > 1)

    def labels(self, table: pd.DataFrame) -> np.ndarray:
        """[row of table]: the unit that each row belongs to."""
        return (table.groupby(WORDING).ngroup() if self.wordings else table.start).to_numpy()

    def count(self, table: pd.DataFrame) -> int:
        """How many units have a row."""
        return len(np.unique(self.labels(table)))

    def gate(self, table: pd.DataFrame) -> dict[str, float]:
        """The gate `wordings`, for the prompts that a claim counts."""
        return {"wordings": self.count(table)}

    def rates(self, hits: ArrayLike, table: pd.DataFrame) -> np.ndarray:
        """[unit]: the mean of its `hits` [row of table]."""
        return clusters.by_cluster(hits, self.labels(table))

    def share(self, hits: ArrayLike, table: pd.DataFrame) -> Estimate:
        """The mean of those rates."""
        if self.wordings:
            return clusters.share(hits, self.labels(table))
        return intervals.proportion(self.rates(hits, table))


def too_few_wordings(setup: Setup, cycle: Cycle) -> list[str]:
    """A warning for the dry run, if a cycle is written in too few ways for a share to clear its threshold."""
    count = sum(form.most_synonyms for form in cycle.formats)
    if count >= FEWEST_WORDINGS or not Unit.of(setup).wordings:
        return []
    return [
        f"It has {counted(count, 'wording')}, and a claim about a share of its prompts needs "
        f"{FEWEST_WORDINGS} or more to be supported. Add formats, or synonyms for each shift."
    ]
