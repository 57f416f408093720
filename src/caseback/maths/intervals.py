"""95% intervals. They count entities (a country, a start value, a word), never trials.

A percentile bootstrap covers too little at the sizes used here, so proportions get Wilson intervals and
means get t intervals.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

LEVEL = 0.95
_UPPER = (1 + LEVEL) / 2
BOOTSTRAP_DRAWS = 2000


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float] | None = None


def proportion(outcomes: ArrayLike) -> Estimate:
    """Wilson's interval, from each entity's success (0 or 1) or its rate over several trials."""
    rates = np.asarray(outcomes, dtype=float)
    count, share, z = len(rates), float(rates.mean()), stats.norm.ppf(_UPPER)
    centre = (share + z**2 / (2 * count)) / (1 + z**2 / count)
    half = z * np.sqrt(share * (1 - share) / count + z**2 / (4 * count**2)) / (1 + z**2 / count)
    return Estimate(share, (float(np.clip(centre - half, 0, share)), float(np.clip(centre + half, share, 1))))


def mean(values: ArrayLike) -> Estimate:
    """A t interval, from one value for each entity."""
    sample = np.asarray(values, dtype=float)
    if len(sample) < 2:
        return Estimate(float(sample.mean()))
    return _t_interval(sample.mean(), stats.sem(sample), len(sample))


def median(values: ArrayLike) -> Estimate:
    """An interval between two order statistics, which holds for any distribution. It needs six values."""
    ordered = np.sort(np.asarray(values, dtype=float))
    outside = int(stats.binom.ppf(1 - _UPPER, len(ordered), 0.5))
    interval = (float(ordered[outside - 1]), float(ordered[-outside])) if outside else None
    return Estimate(float(np.median(ordered)), interval)


def pair_mean(values: ArrayLike, members: np.ndarray) -> Estimate:
    """The mean over pairs, whose two subjects are `members` [pair, 2].

    Pairs that share a subject are not independent, so the error comes from leaving out each subject in turn.
    """
    sample, subjects = np.asarray(values, dtype=float), np.unique(members)
    kept = (members[None] != subjects[:, None, None]).all(-1)
    if not kept.any(-1).all():
        return Estimate(float(sample.mean()))
    left_out = kept @ sample / kept.sum(-1)
    return _t_interval(sample.mean(), np.sqrt((len(subjects) - 1) * left_out.var()), len(subjects))


def pair_bootstrap(
    statistic: Callable[[np.ndarray], np.ndarray], members: np.ndarray, rng: np.random.Generator
) -> Estimate:
    """For statistics that are not smooth, such as where a curve peaks. Both subjects are resampled.

    `statistic` maps weights [draw, pair], each row summing to 1, to values [draw].
    """
    subjects, index = np.unique(members, return_inverse=True)
    counts = rng.multinomial(len(subjects), np.full(len(subjects), 1 / len(subjects)), BOOTSTRAP_DRAWS)
    weights = counts[:, index.reshape(members.shape)].prod(-1)
    weights = np.vstack([np.ones(len(members)), weights[weights.any(-1)]])
    value, *draws = statistic(weights / weights.sum(-1, keepdims=True))
    low, high = np.quantile(draws, [1 - _UPPER, _UPPER], method="inverted_cdf")
    return Estimate(float(value), (float(min(low, value)), float(max(high, value))))


def _t_interval(centre: float, error: float, count: int) -> Estimate:
    half = stats.t.ppf(_UPPER, count - 1) * error
    return Estimate(float(centre), (float(centre - half), float(centre + half)))
