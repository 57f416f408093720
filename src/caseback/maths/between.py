"""Where half steps land between their whole-step neighbours on a circle. Angles are radians."""

from dataclasses import replace

import numpy as np

from caseback.maths import clusters, turning
from caseback.maths.circles import wrap
from caseback.maths.nulls import Control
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

    That is more than a half: the mean holds 1/count of each state's own offset, so the spread shrinks.
    """
    return (MIDDLE[1] - MIDDLE[0]) * count / (count - 1)


def against_even_spread(
    places: np.ndarray, labels: np.ndarray, count: int, rng: np.random.Generator
) -> Control:
    """Whether items have more in the middle than an even spread, on a cycle of `count` values.

    `places` are [prompt], and `labels` [prompt] say which independent item each belongs to.
    """
    even = even_share(count)
    return replace(against_sign_flips(clusters.by_cluster(in_middle(places), labels) - even, rng), null=even)
