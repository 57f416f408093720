"""What the intervals of the clock studies count.

The values of a cycle are all the values there are. What is sampled is how they are asked about, so intervals
count wordings: a format, one of its synonyms for each shift, and examples of its own. Each `table` has one
cycle's prompts.
"""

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


def too_few_wordings(cycle: Cycle) -> list[str]:
    """A warning for the dry run, if a cycle is written in too few ways for a share to clear its threshold."""
    written = sum(form.most_synonyms for form in cycle.formats)
    if written >= FEWEST_WORDINGS:
        return []
    return [
        f"It has {counted(written, 'wording')}, and a claim about a share of its prompts needs "
        f"{FEWEST_WORDINGS} or more to be supported. Add formats, or synonyms for each shift."
    ]
