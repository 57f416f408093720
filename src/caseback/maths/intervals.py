"""95% intervals. They count entities (a country, a start value, a word), never trials.

A percentile bootstrap covers too little at the sizes used here, so proportions get Wilson intervals and
means get t intervals.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

LEVEL = 0.95
_UPPER = (1 + LEVEL) / 2
BOOTSTRAP_DRAWS = 2000


@dataclass(frozen=True)
class Estimate:
    """A statistic's value, and the two ends of its 95% interval if it has one, in the same unit."""

    value: float
    interval: tuple[float, float] | None = None


def proportion(outcomes: ArrayLike) -> Estimate:
    """A share with Wilson's interval. `outcomes` [entity] is each one's success (0 or 1) or its rate.

    Alone it covers as little as 84% near 0 and 1, so it is widened to hold the exact 90% interval.
    """
    rates = np.asarray(outcomes, dtype=float)
    count, share = len(rates), float(rates.mean())
    z = special.ndtri(_UPPER)  # scipy's own Wilson interval takes only whole counts.
    centre = (share + z**2 / (2 * count)) / (1 + z**2 / count)
    half = z * np.sqrt(share * (1 - share) / count + z**2 / (4 * count**2)) / (1 + z**2 / count)
    low = min(centre - half, _exact_floor(share, count))
    high = max(centre + half, 1 - _exact_floor(1 - share, count))
    return Estimate(share, (float(np.clip(low, 0, share)), float(np.clip(high, share, 1))))


def mean(values: ArrayLike, level: float = LEVEL) -> Estimate:
    """The mean of `values` [entity], with a t interval in their unit.

    Alone it covers under 90% of small skewed samples, so the end on the side of the longer tail is moved out
    by the Cornish–Fisher term for the skewness.
    """
    sample = np.asarray(values, dtype=float)
    count, centre = len(sample), sample.mean()
    if count < 2:
        return Estimate(float(centre))
    spread = sample.std(ddof=1)
    low, high = _t_ends(count, level)
    if count > 2 and spread > 0:
        # By hand, because scipy's skewness is NaN for values that differ only by rounding.
        skewness = (((sample - centre) / spread) ** 3).sum() * count / ((count - 1) * (count - 2))
        shift = skewness * (2 * high**2 + 1) / (6 * np.sqrt(count))
        low, high = low + min(shift, 0), high + max(shift, 0)
    return _about(centre, np.array([low, high]) * spread / np.sqrt(count))


def median(values: ArrayLike) -> Estimate:
    """The median of `values` [entity], with an interval between two order statistics.

    The interval holds for any distribution, and needs six values.
    """
    ordered = np.sort(np.asarray(values, dtype=float))
    outside = int(stats.binom.ppf(1 - _UPPER, len(ordered), 0.5))
    interval = (float(ordered[outside - 1]), float(ordered[-outside])) if outside else None
    return Estimate(float(np.median(ordered)), interval)


def pair_mean(values: ArrayLike, members: np.ndarray) -> Estimate:
    """The mean of `values` [pair], whose two subjects are `members` [pair, 2].

    Pairs that share a subject are not independent, so the error comes from leaving out each subject in turn.
    """
    sample, subjects = np.asarray(values, dtype=float), np.unique(members)
    kept = (members[None] != subjects[:, None, None]).all(-1)
    if not kept.any(-1).all():
        return Estimate(float(sample.mean()))
    left_out = kept @ sample / kept.sum(-1)
    return _about(sample.mean(), _t_ends(len(subjects)) * np.sqrt((len(subjects) - 1) * left_out.var()))


def pair_bootstrap(
    statistic: Callable[[np.ndarray], np.ndarray], members: np.ndarray, rng: np.random.Generator
) -> Estimate:
    """For statistics that are not smooth, such as where a curve peaks. `members` [pair, 2] are resampled.

    `statistic` maps weights [draw, pair], each row summing to 1, to values [draw].
    """
    subjects, index = np.unique(members, return_inverse=True)
    counts = rng.multinomial(len(subjects), np.full(len(subjects), 1 / len(subjects)), BOOTSTRAP_DRAWS)
    weights = counts[:, index.reshape(members.shape)].prod(-1)
    weights = np.vstack([np.ones(len(members)), weights[weights.any(-1)]])
    value, *draws = statistic(weights / weights.sum(-1, keepdims=True))
    low, high = np.quantile(draws, [1 - _UPPER, _UPPER], method="inverted_cdf")
    return Estimate(float(value), (float(min(low, value)), float(max(high, value))))


def _exact_floor(share: float, count: int) -> float:
    """Clopper and Pearson's bound, which lies above the truth in at most 5% of samples."""
    return special.betaincinv(share * count, (1 - share) * count + 1, 1 - LEVEL) if share > 0 else 0


def _t_ends(count: int, level: float = LEVEL) -> np.ndarray:
    return special.stdtrit(count - 1, (1 + level) / 2) * np.array([-1, 1])


def _about(centre: float, offsets: np.ndarray) -> Estimate:
    low, high = centre + offsets
    return Estimate(float(centre), (float(low), float(high)))
