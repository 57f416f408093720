"""What the intervals of the clock studies count.

The values of a cycle are all the values there are. What is sampled is how they are asked about, so intervals
count wordings: a format, one of its synonyms for each shift, and examples of its own. Each `table` has one
cycle's prompts.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from caseback.clocks.cycles import WORDING
from caseback.clocks.schema import Cycle
from caseback.formats import counted
from caseback.maths import clusters
from caseback.maths.intervals import Estimate

FEWEST_WORDINGS = 6  # With fewer, even a perfect score is not bound above 0.6.


def labels(table: pd.DataFrame) -> np.ndarray:
    """[row of table]: the number of its wording."""
    return table.groupby(WORDING).ngroup().to_numpy()


def count(table: pd.DataFrame) -> int:
    """How many wordings have a row."""
    return len(np.unique(labels(table)))


def rates(hits: ArrayLike, table: pd.DataFrame) -> np.ndarray:
    """[wording]: the mean of its `hits` [row of table]."""
    return clusters.by_cluster(hits, labels(table))


def share(hits: ArrayLike, table: pd.DataFrame) -> Estimate:
    """The mean of those rates."""
    return clusters.share(hits, labels(table))


def mean(values: ArrayLike, table: pd.DataFrame) -> Estimate:
    """The mean of the wordings' means of `values` [row of table], in an interval that holds its bounds."""
    found = clusters.mean(values, labels(table))
    if not (found.interval and found.bounds):
        return found
    ends = *found.interval, *found.bounds
    return replace(found, interval=(min(ends), max(ends)))


def agreeing(
    estimator: Callable[[ArrayLike, pd.DataFrame], Estimate], wordings: int, value: float = 1
) -> Estimate:
    """What `share` or `mean` gives if so many wordings all have this value."""
    return estimator(np.full(wordings, value), pd.DataFrame({"format": range(wordings), "synonym": 0}))


def too_few_wordings(cycle: Cycle) -> list[str]:
    """A warning for the dry run, if a cycle is written in too few ways for a share to clear its threshold."""
    if cycle.wordings >= FEWEST_WORDINGS:
        return []
    return [
        f"It has {counted(cycle.wordings, 'wording')}, and a claim about a share of its prompts needs "
        f"{FEWEST_WORDINGS} or more to be supported. Add formats, or synonyms for each shift."
    ]
