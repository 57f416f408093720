"""Estimates from independent items, each with a 95% interval and two one-sided 95% bounds.

The interval is for the reader, and the bounds decide verdicts. An item is whatever was sampled (a subject, a
window of text), never one of several trials made with it: `clusters` reduces trials to items.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

LEVEL = 0.95
_UPPER = (1 + LEVEL) / 2
BOOTSTRAP_DRAWS = 2000
# Fewer items all fall on one side of their median more often than 1 time in 20, so however well they agree
# they bound nothing.
FEWEST_ITEMS = 5
# Standard errors of a sample's skewness that a bound allows for. With none, a bound on the mean of eight
# exponential values is wrong in 10% of samples, and with three in about 5%.
_SKEWNESS_ERRORS = 3

Interval = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    """A statistic's value and its uncertainty, all in the statistic's unit.

    `interval` holds the truth in 95% of samples. The truth is above the first of `bounds` in 95% of samples,
    and below the second in 95%. `items` is how many independent items they rest on; an estimate that has
    `items` and no `bounds` had too few.
    """

    value: float
    interval: Interval | None = None
    bounds: Interval | None = None
    items: int | None = None


def exact(value: float) -> Estimate:
    """A value that has no sampling error, such as a count of blocks."""
    return Estimate(value, (value, value), (value, value))


def proportion(outcomes: ArrayLike) -> Estimate:
    """A share with Wilson's interval. `outcomes` [item] is each one's success (0 or 1) or its rate.

    Alone that covers as little as 84% near 0 and 1, so it is widened to hold the exact 90% interval.
    """
    rates = np.asarray(outcomes, dtype=float)
    count, share = len(rates), float(rates.mean())
    z = special.ndtri(_UPPER)  # scipy's own Wilson interval takes only whole counts.
    centre = (share + z**2 / (2 * count)) / (1 + z**2 / count)
    half = z * np.sqrt(share * (1 - share) / count + z**2 / (4 * count**2)) / (1 + z**2 / count)
    low = min(centre - half, _exact_floor(share, count))
    high = max(centre + half, 1 - _exact_floor(1 - share, count))
    interval = float(np.clip(low, 0, share)), float(np.clip(high, share, 1))
    return Estimate(share, interval, share_bounds(rates), count)


def share_bounds(rates: np.ndarray, level: float = LEVEL, weights: np.ndarray | None = None) -> Interval:
    """Gaffke's one-sided bounds on the mean of `rates` [item], which lie from 0 to 1.

    They assume nothing of the rates' distribution, so they allow for a rare item that fails altogether even
    when every item seen succeeds. For rates of 0 and 1 they are Clopper and Pearson's. Unequal `weights`
    [item] count as Kish's smaller number of equal ones.
    """
    return _gaffke_floor(rates, level, weights), 1 - _gaffke_floor(1 - rates, level, weights)


def mean(values: ArrayLike, level: float = LEVEL) -> Estimate:
    """The mean of `values` [item], with a t interval.

    Alone that covers under 90% of small skewed samples, so the end on the side of the longer tail is moved
    out by the Cornish–Fisher term for the skewness.
    """
    sample = np.asarray(values, dtype=float)
    count, centre = len(sample), float(sample.mean())
    if count < 2:
        return Estimate(centre, items=count)
    error, skewness = sample.std(ddof=1) / np.sqrt(count), _skewness(sample)
    interval = _t_ends(centre, error, count, (1 + level) / 2, (skewness, skewness))
    return Estimate(centre, interval, _t_bounds(centre, error, count, skewness), count)


def median(values: ArrayLike) -> Estimate:
    """The median of `values` [item], between order statistics, which hold for any distribution.

    The interval needs six values, and the bounds five.
    """
    ordered = np.sort(np.asarray(values, dtype=float))

    def ends(tail: float) -> Interval | None:
        outside = int(stats.binom.ppf(tail, len(ordered), 0.5))
        return (float(ordered[outside - 1]), float(ordered[-outside])) if outside else None

    return Estimate(float(np.median(ordered)), ends(1 - _UPPER), ends(1 - LEVEL), len(ordered))


def jackknife(value: float, left_out: ArrayLike) -> Estimate:
    """For a smooth statistic, from its `value` on all items and its values `left_out` [item] without each."""
    without = np.asarray(left_out, dtype=float)
    count = len(without)
    if count < 2:
        return Estimate(float(value), items=count)
    error = np.sqrt((count - 1) * without.var())
    # Leaving out a large item gives a small value, so the items' skewness has the other sign.
    bounds = _t_bounds(value, error, count, -_skewness(without))
    return Estimate(float(value), _t_ends(value, error, count, _UPPER), bounds, count)


def bootstrap(
    statistic: Callable[[np.ndarray], np.ndarray], count: int, rng: np.random.Generator
) -> Estimate:
    """For a statistic of `count` items that is not smooth, such as where a curve peaks.

    `statistic` maps weights [draw, item], each row summing to 1, to values [draw].
    """
    return pair_bootstrap(statistic, np.arange(count)[:, None], rng)


def pair_mean(values: ArrayLike, members: np.ndarray) -> Estimate:
    """The mean of `values` [pair], whose subjects are `members` [pair, member].

    Pairs that share a subject are not independent, so the error comes from leaving out each subject in turn.
    """
    sample, subjects = np.asarray(values, dtype=float), np.unique(members)
    kept = (members[None] != subjects[:, None, None]).all(-1)
    if not kept.any(-1).all():
        return Estimate(float(sample.mean()), items=len(subjects))
    return jackknife(sample.mean(), kept @ sample / kept.sum(-1))


def pair_bootstrap(
    statistic: Callable[[np.ndarray], np.ndarray], members: np.ndarray, rng: np.random.Generator
) -> Estimate:
    """As `bootstrap`, for pairs that share subjects. The subjects of `members` [pair, member] are resampled.

    `statistic` maps weights [draw, pair], each row summing to 1, to values [draw].
    """
    subjects, index = np.unique(members, return_inverse=True)
    count = len(subjects)
    drawn = rng.multinomial(count, np.full(count, 1 / count), BOOTSTRAP_DRAWS)
    weights = drawn[:, index.reshape(members.shape)].prod(-1)
    weights = np.vstack([np.ones(len(members)), weights[weights.any(-1)]])
    value, *draws = statistic(weights / weights.sum(-1, keepdims=True))

    def ends(tail: float) -> Interval:
        low, high = np.quantile(draws, [tail, 1 - tail], method="inverted_cdf")
        return float(min(low, value)), float(max(high, value))

    if count < FEWEST_ITEMS:
        return Estimate(float(value), ends(1 - _UPPER), items=count)
    # Plain percentiles are too close together for few items. These are as far apart as a t bound's.
    tail = special.ndtr(-np.sqrt(count / (count - 1)) * special.stdtrit(count - 1, LEVEL))
    return Estimate(float(value), ends(1 - _UPPER), ends(tail), count)


def ratio(top: Estimate, bottom: Estimate, least: float) -> Estimate:
    """`top` over `bottom`, neither of which is negative. `bottom` is taken as `least` where it is smaller.

    Each end pairs the worst ends of the two, which errs on the wide side.
    """

    def ends(above: Interval | None, below: Interval | None) -> Interval | None:
        if above is None or below is None:
            return None
        return above[0] / max(below[1], least), above[1] / max(below[0], least)

    value = top.value / max(bottom.value, least)
    return Estimate(value, ends(top.interval, bottom.interval), ends(top.bounds, bottom.bounds), top.items)


def widest(one: Estimate, other: Estimate) -> Estimate:
    """The first, with ends that hold the other's too."""

    def both(first: Interval | None, second: Interval | None) -> Interval | None:
        return first and second and (min(first[0], second[0]), max(first[1], second[1]))

    return replace(one, interval=both(one.interval, other.interval), bounds=both(one.bounds, other.bounds))


def _exact_floor(share: float, count: int) -> float:
    """Clopper and Pearson's bound, which lies above the truth in at most 5% of samples."""
    return special.betaincinv(share * count, (1 - share) * count + 1, 1 - LEVEL) if share > 0 else 0


def _gaffke_floor(rates: np.ndarray, level: float, weights: np.ndarray | None) -> float:
    """A low quantile of the mean of the rates and one more of 0, under uniformly random weights.

    That mean is taken to follow the beta distribution with its range, mean and variance.
    """
    if (largest := rates.max()) <= 0:
        return 0.0
    points = np.append(rates / largest, 0)
    # In these units the added item weighs 1, and the others' weights sum to Kish's number.
    counts = np.append(
        np.ones(len(rates)) if weights is None else weights * weights.sum() / (weights @ weights), 1
    )
    centre = np.average(points, weights=counts)
    variance = np.average((points - centre) ** 2, weights=counts) / (counts.sum() + 1)
    size = centre * (1 - centre) / variance - 1
    return float(largest * special.betaincinv(centre * size, (1 - centre) * size, 1 - level))


def _skewness(sample: np.ndarray) -> float:
    """By hand, because scipy's is NaN for values that differ only by rounding."""
    count, spread = len(sample), sample.std(ddof=1)
    if count < 3 or spread == 0:
        return 0.0
    return (((sample - sample.mean()) / spread) ** 3).sum() * count / ((count - 1) * (count - 2))


def _t_bounds(centre: float, error: float, count: int, skewness: float) -> Interval | None:
    """The samples that mislead most are those that miss a long tail, and so show little skewness.

    Each bound therefore allows for as much skewness as the sample cannot rule out.
    """
    if count < FEWEST_ITEMS:
        return None
    doubt = _SKEWNESS_ERRORS * np.sqrt(6 * count * (count - 1) / ((count - 2) * (count + 1) * (count + 3)))
    return _t_ends(centre, error, count, LEVEL, (skewness - doubt, skewness + doubt))


def _t_ends(
    centre: float, error: float, count: int, quantile: float, skewness: Interval = (0, 0)
) -> Interval:
    """`error` is the standard error. The least and the most `skewness` move the ends out, and never in."""
    t = special.stdtrit(count - 1, quantile)
    least, most = np.array(skewness) * (2 * t**2 + 1) / (6 * np.sqrt(count))
    return float(centre + error * (min(least, 0) - t)), float(centre + error * (max(most, 0) + t))
