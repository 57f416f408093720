"""The test against a control that is drawn several times, and measured on the same items each time."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from caseback.maths import clusters
from caseback.maths.nulls import Control, against_draws
from caseback.maths.signflip import against_paired

FEWEST_FOR_RANKS = 19  # With fewer draws, the best rank has p above 0.05.
# A t test takes draws to be normal, and passes one more skewed draw two or three times too often. Its p is
# multiplied by twice the number of draws, up to this. `python -m calibration hypotheses` measures the result.
_MOST_ALLOWANCE = 10


@dataclass(frozen=True)
class DrawnControl(Control):
    """`as_good` of the `draws` did as well as the values. `p` is the larger of the two tests'."""

    draws: int = 1
    as_good: int = 0
    p_across_draws: float = 0


def against_drawn(
    values: np.ndarray, draws: np.ndarray, groups: np.ndarray, rng: np.random.Generator, smaller: bool = False
) -> DrawnControl:
    """Whether `values` [item] are larger than `draws` [draw, item], or `smaller`, across items and draws.

    The first test counts `groups` [item]. Alone it would pass any draw that is a little above the average
    draw, given enough items, so the mean must also stand out from the draws' means.
    """
    # Each group weighs as much as its items, as it does in the plain mean.
    totals, control_totals = (clusters.by_cluster(side, groups, np.sum) for side in (values, draws.mean(0)))
    paired = against_paired(totals, control_totals, rng, smaller)
    observed, means = float(values.mean()), draws.mean(1)
    rank = against_draws(observed, means, smaller)
    as_good = round(rank.p * (len(means) + 1)) - 1
    if len(means) == 1:
        p = 0.0
    elif len(means) >= FEWEST_FOR_RANKS or as_good:
        p = rank.p
    else:
        p = min(_as_one_more_draw(observed, means), rank.p)
    return DrawnControl(rank.null, max(paired.p, p), paired.cleared, paired.items, len(means), as_good, p)


def _as_one_more_draw(observed: float, means: np.ndarray) -> float:
    """The p of a t prediction test, for an `observed` value that lies beyond all the `means` [draw]."""
    count, spread = len(means), means.std(ddof=1)
    if spread == 0:
        return 0.0
    t = abs(observed - means.mean()) / (spread * np.sqrt(1 + 1 / count))
    return float(special.stdtr(count - 1, -t) * min(2 * count, _MOST_ALLOWANCE))
