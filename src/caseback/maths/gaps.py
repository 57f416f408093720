"""Whether two estimates of one statistic differ, from their intervals and bounds alone."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from caseback.maths.intervals import FEWEST_ITEMS, LEVEL, Estimate

_HALF_STEP = 0.5


def gap_p(first: Estimate, second: Estimate) -> float | None:
    """The two-sided p of the difference between independent estimates. None if either has no uncertainty.

    Each one's standard error is recovered from the end that faces the other, as in Zou and Donner's method,
    so a lopsided interval counts as it should. The tail is a t distribution's, for the fewer items.
    """
    # A count with no spread may be that of one chosen head, and a near tie can move it by any amount.
    if all(estimate.interval == (estimate.value, estimate.value) for estimate in (first, second)):
        return None
    lower, higher = sorted((first, second), key=lambda estimate: estimate.value)
    freedom = max(min(lower.items or FEWEST_ITEMS, higher.items or FEWEST_ITEMS) - 1, 1)
    up, down = _error(lower, 1, freedom), _error(higher, 0, freedom)
    if up is None or down is None:
        return None
    gap, error = higher.value - lower.value, math.hypot(up, down)
    if not error:  # Each lies at the very end of its interval, which gives the gap no scale.
        return None if gap else 1.0
    return float(2 * special.stdtr(freedom, -gap / error))


def holm(ps: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values. Under any dependence, each bounds the chance of even one false finding."""
    order, adjusted = np.argsort(ps), np.empty(len(ps))
    adjusted[order] = np.maximum.accumulate(np.take(ps, order) * np.arange(len(ps), 0, -1))
    return adjusted.clip(max=1).tolist()


def _error(estimate: Estimate, side: int, freedom: int) -> float | None:
    """The larger standard error of those that the interval and the bound imply, below (0) or above (1)."""
    offered = ((estimate.interval, (1 + LEVEL) / 2), (estimate.bounds, LEVEL))
    known = [(ends, level) for ends, level in offered if ends]
    numbers = {estimate.value, *(end for ends, _ in known for end in ends)}
    # A count's interval can end at the count itself, although a little more noise would have moved it by one.
    is_count = all(number % _HALF_STEP == 0 for number in numbers)  # A median may lie between two counts.
    slack = _HALF_STEP if is_count else 0
    if not known or (len(numbers) == 1 and not is_count):
        return None
    return max(
        (abs(ends[side] - estimate.value) + slack) / special.stdtrit(freedom, level) for ends, level in known
    )
