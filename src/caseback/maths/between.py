"""Where half steps land between their whole-step neighbours on a circle. Angles are radians."""

from dataclasses import replace

import numpy as np

from caseback.maths import clusters, intervals, turning
from caseback.maths.circles import wrap
from caseback.maths.intervals import Estimate, Interval
from caseback.maths.nulls import MOST_RELABELINGS, Control, against_draws
from caseback.maths.signflip import against_sign_flips

MIDDLE = (0.25, 0.75)


def gaps(lower: np.ndarray, upper: np.ndarray, count: int) -> np.ndarray:
    """[prompt]: how far the angles `upper` lie ahead of `lower`, in ideal steps of `count` values."""
    return wrap(upper - lower) * count / (2 * np.pi)


def places(lower: np.ndarray, half: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """[prompt]: the place of each angle `half`, from 0 at `lower` to 1 at `upper`, which must differ.

    Overshooting either neighbour gives a place outside 0 to 1.
    """
    return turning.fractions(half - lower, wrap(upper - lower))


def in_middle(places: np.ndarray) -> np.ndarray:
    """[prompt]: whether each of `places` is in the middle half between its neighbours."""
    return (MIDDLE[0] <= places) & (places <= MIDDLE[1])


def even_share(count: int) -> float:
    """What an even spread between the neighbours puts in the middle, once its template's mean is subtracted.

    That is more than a half: the mean of `count` starts holds a part of each state's own offset, so the
    spread shrinks.
    """
    return (MIDDLE[1] - MIDDLE[0]) * count / (count - 1)


def against_even_spread(
    places: np.ndarray, labels: np.ndarray, count: int, rng: np.random.Generator
) -> Control:
    """Whether items have more in the middle than an even spread, when each is asked from `count` starts.

    `places` are [prompt], and `labels` [prompt] say which independent item each belongs to.
    """
    even = even_share(count)
    return replace(against_sign_flips(clusters.by_cluster(in_middle(places), labels) - even, rng), null=even)


def difference(first: np.ndarray, second: np.ndarray) -> Estimate:
    """The mean of the shares `first` [item] less that of `second` [other item].

    Each end adds the two means' margins on that side in quadrature.
    """
    one, other = intervals.mean(first), intervals.mean(second)
    value = one.value - other.value

    def ends(of_one: Interval | None, of_other: Interval | None) -> Interval | None:
        if of_one is None or of_other is None:
            return None
        below = np.hypot(one.value - of_one[0], of_other[1] - other.value)
        above = np.hypot(of_one[1] - one.value, other.value - of_other[0])
        return float(max(value - below, -1)), float(min(value + above, 1))

    items = min(len(first), len(second))
    return Estimate(value, ends(one.interval, other.interval), ends(one.bounds, other.bounds), items)


def against_dealing(first: np.ndarray, second: np.ndarray, rng: np.random.Generator) -> Control:
    """Whether `first` [item] are larger than `second` [other item] by more than a random deal makes them."""
    dealt = rng.permuted(np.tile(np.concatenate([first, second]), (MOST_RELABELINGS, 1)), axis=1)
    leads = dealt[:, : len(first)].mean(1) - dealt[:, len(first) :].mean(1)
    test = against_draws(first.mean() - second.mean(), leads)
    return replace(test, null=0.0, items=min(len(first), len(second)))
