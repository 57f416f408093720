"""Estimates from trials that share what was sampled, such as a wording or a draw of examples.

`values` are [trial], and so is each array of labels. `clusters` labels the main thing that was sampled, and
each of its levels counts once, however many trials it has. `crossed` labels anything else that was sampled
and that several clusters share. What is nested inside one cluster needs no labels, and neither does what was
not sampled, such as the seven days.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from caseback.maths import intervals
from caseback.maths.intervals import LEVEL, Estimate, Interval

Summary = Callable[[np.ndarray], float]


def share(values: ArrayLike, clusters: ArrayLike, *crossed: ArrayLike) -> Estimate:
    """The mean of the clusters' rates of success. `values` lie from 0 to 1.

    Its bounds hold near 0 and 1 and when the clusters agree exactly: see `intervals.share_bounds`.
    """
    rates = by_cluster(values, clusters)
    interval, bounds = (intervals.share_bounds(rates, level) for level in ((1 + LEVEL) / 2, LEVEL))
    alone = Estimate(float(rates.mean()), interval, bounds, len(rates))
    return _widened(alone, [by_cluster(values, labels) for labels in crossed], limits=(0, 1))


def mean(values: ArrayLike, clusters: ArrayLike, *crossed: ArrayLike) -> Estimate:
    """The mean of the clusters' means."""
    alone = intervals.mean(by_cluster(values, clusters))
    return _widened(alone, [by_cluster(values, labels) for labels in crossed])


def median(values: ArrayLike, clusters: ArrayLike, *crossed: ArrayLike) -> Estimate:
    """The median of the clusters' medians."""
    alone = intervals.median(by_cluster(values, clusters, np.median))
    return _widened(alone, [by_cluster(values, labels, np.median) for labels in crossed])


def ratio(tops: ArrayLike, bottoms: ArrayLike, clusters: ArrayLike) -> Estimate:
    """The sum of `tops` over the sum of `bottoms`, which is above 0. Each cluster is left out in turn."""
    top, bottom = by_cluster(tops, clusters, np.sum), by_cluster(bottoms, clusters, np.sum)
    value, without = float(top.sum() / bottom.sum()), bottom.sum() - bottom
    if not (without > 0).all():  # One cluster holds the whole of the sum, so the others bound nothing.
        return Estimate(value, items=len(top))
    return intervals.jackknife(value, (top.sum() - top) / without)


def plain_mean(values: np.ndarray, clusters: ArrayLike) -> Estimate:
    """The mean of all the trials, so that a cluster weighs as much as its trials. The bounds count clusters.

    A few large clusters can be most of the sample, so the clusters count as Kish's number of equal ones.
    """
    value, sizes = float(values.mean()), np.unique(clusters, return_counts=True)[1]
    levels, count = ((1 + LEVEL) / 2, LEVEL), len(sizes)
    if np.isin(values, (0, 1)).all():
        interval, bounds = (intervals.share_bounds(by_cluster(values, clusters), at, sizes) for at in levels)
        return Estimate(value, interval, bounds, count)
    alone, freedom = ratio(values, np.ones(len(values)), clusters), sizes.sum() ** 2 / (sizes @ sizes) - 1

    def wider(ends: Interval | None, level: float) -> Interval | None:
        if ends is None:
            return None
        stretch = float(special.stdtrit(max(freedom, 1), level) / special.stdtrit(count - 1, level))
        return value + stretch * (ends[0] - value), value + stretch * (ends[1] - value)

    return Estimate(value, wider(alone.interval, levels[0]), wider(alone.bounds, levels[1]), count)


def pooled(values: ArrayLike, clusters: ArrayLike, estimate: Callable[..., Estimate] = mean) -> Estimate:
    """For display: the plain mean or median of all the trials, in the interval that `estimate` gives.

    `estimate` is one of the functions above. It weighs clusters equally, so its ends may need to move out.
    """
    trials = np.asarray(values, dtype=float)
    value = float(np.median(trials) if estimate is median else trials.mean())
    ends = estimate(trials, clusters).interval
    return Estimate(value, ends and (min(ends[0], value), max(ends[1], value)))


def by_cluster(values: ArrayLike, clusters: ArrayLike, summary: Summary = np.mean) -> np.ndarray:
    """[cluster]: the `summary` of each one's values, in the order of the sorted labels."""
    trials, labels = np.asarray(values, dtype=float), np.asarray(clusters)
    return np.array([summary(trials[labels == label]) for label in np.unique(labels)])


def refitted(alone: Estimate, left_out: np.ndarray, limits: Interval = (-np.inf, np.inf)) -> Estimate:
    """`alone`, allowing for something that was fitted to other items and that all its clusters share.

    `left_out` [item] is the statistic when that is fitted again without each of those items.
    """
    return _widened(alone, [(len(left_out) - 1) * left_out], limits)  # The jackknife's pseudo-values.


def _widened(
    alone: Estimate, crossed: Sequence[np.ndarray], limits: Interval = (-np.inf, np.inf)
) -> Estimate:
    """`crossed` has the statistic at each level of each other factor, whose t margin is added in quadrature.

    The noise of single trials is then counted once for each factor, which errs on the wide side.
    """
    if any(len(levels) < 2 for levels in crossed):  # One draw shows nothing of how draws differ.
        return Estimate(alone.value, items=1)

    def wider(ends: Interval | None, quantile: float) -> Interval | None:
        if ends is None:
            return None
        margins = [
            special.stdtrit(len(levels) - 1, quantile) * levels.std(ddof=1) / np.sqrt(len(levels))
            for levels in crossed
        ]
        below, above = (np.linalg.norm([end - alone.value, *margins]) for end in ends)
        return float(max(alone.value - below, limits[0])), float(min(alone.value + above, limits[1]))

    return replace(alone, interval=wider(alone.interval, (1 + LEVEL) / 2), bounds=wider(alone.bounds, LEVEL))
