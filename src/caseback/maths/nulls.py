"""Null distributions, and one-sided tests against them."""

import math
from dataclasses import dataclass
from itertools import permutations, product

import numpy as np
from numpy.typing import ArrayLike

MOST_RELABELINGS = 2000
# Where tokens are shared, the lead of one untrained model over another strays up to this many times as far as
# its relabelings do. The cases with shared tokens in `python -m calibration nulls` hold it to that.
SEED_SPREAD = 1.25


@dataclass(frozen=True)
class Control:
    """How an observation fared against one null. `cleared` is any condition beyond its p-value.

    `null` is the control's own value of the statistic. `items` is given by a test that more items strengthen.
    """

    null: float
    p: float
    cleared: bool = True
    items: int | None = None


def relabelings(count: int, rng: np.random.Generator, ring: bool = False) -> np.ndarray:
    """[relabeling, count], with the true order first.

    All the distinct lines (or rings) if there are few enough, and otherwise a random sample. Either way,
    the share of rows that score as well as the first is a valid p-value.
    """
    # A ring is the same from any start, so its first value stays put. Both are the same backwards.
    fixed = 1 if ring else 0
    if math.factorial(count - fixed) // 2 > MOST_RELABELINGS:
        return _sampled(count, rng)
    orders = permutations(range(fixed, count))
    return np.array([(*range(fixed), *order) for order in orders if order[0] <= order[-1]])


def relabelings_within(kinds: ArrayLike, rng: np.random.Generator) -> np.ndarray:
    """As `relabelings`, but an item trades places only with those of its own entry in `kinds` [item]."""
    groups = [np.flatnonzero(np.equal(kinds, kind)) for kind in np.unique(kinds)]
    if math.prod(math.factorial(len(group)) for group in groups) > MOST_RELABELINGS:
        orders = np.hstack([group[_sampled(len(group), rng)] for group in groups])
    else:
        orders = np.array([np.concatenate(parts) for parts in product(*map(permutations, groups))])
    return orders[:, np.argsort(np.concatenate(groups))]


def against_draws(observed: float, draws: ArrayLike, smaller: bool = False) -> Control:
    """Whether `observed` is larger than `draws` [draw], or `smaller`. Ties and near ties count against it."""
    null = np.asarray(draws, dtype=float)
    if not (np.isfinite(observed) and np.isfinite(null).all()):
        raise ValueError("A test was given a value that is not finite.")
    lead = null - observed if smaller else observed - null
    as_good = int((lead <= 1e-9 * abs(observed)).sum())
    return Control(float(null.mean()), (1 + as_good) / (1 + len(null)))


def against_relabelings(scores: np.ndarray) -> Control:
    """Whether the first of `scores` [relabeling], which is the true order's, is larger than the rest."""
    return against_draws(scores[0], scores[1:])


def against_twin(scores: np.ndarray, twin_scores: np.ndarray) -> Control:
    """Whether a model beats its twin. Both scores are [relabeling], from 0 to 1, under the same orders.

    A bare comparison would pass two untrained models half the time. So the difference must beat its own
    relabelings, with room for how seeds differ, and exceed the margin by which the model's relabelings stray.
    """
    # Where shared tokens lift both scores, they vary more between seeds than their relabelings do. On the
    # arcsine scale a share varies alike at every level.
    model, twin = np.arcsin(np.sqrt(np.clip([scores, twin_scores], 0, 1)))
    cleared = scores[0] - twin_scores[0] > margin(scores)
    lead = discounted(model - twin, SEED_SPREAD)
    return Control(float(twin_scores[0]), against_relabelings(lead).p, bool(cleared))


def discounted(leads: np.ndarray, spread: float) -> np.ndarray:
    """`leads` [relabeling, ...], with the true order's brought `spread` times nearer the mean of the rest."""
    centre = leads[1:].mean(0)
    return np.concatenate([[centre + (leads[0] - centre) / spread], leads[1:]])


def margin(scores: np.ndarray) -> np.ndarray:
    """How far the relabelings of `scores` [relabeling, ...] stray: their 95th percentile less their mean."""
    return np.quantile(scores[1:], 0.95, axis=0) - scores[1:].mean(0)


def _sampled(count: int, rng: np.random.Generator) -> np.ndarray:
    sample = rng.permuted(np.tile(np.arange(count), (MOST_RELABELINGS, 1)), axis=1)
    return np.vstack([np.arange(count), sample])
