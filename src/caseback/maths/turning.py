"""How far states have turned on a clock face, and where they land. Angles are radians."""

import math
from itertools import permutations

import numpy as np

from caseback.maths import nulls
from caseback.maths.circles import circular_mean, wrap


def ideal_turn(shift: int, count: int) -> float:
    """The angle of `shift` steps on a cycle of `count` values, less any whole circles."""
    return 2 * math.pi * math.fmod(shift, count) / count


def has_fraction(shift: int, count: int) -> bool:
    """Whether a share of this shift's turn means anything.

    It does not for no turn, nor for a half turn, which could be made either way round.
    """
    return 2 * shift % count != 0


def unwrapped(turns: np.ndarray, ideal: np.ndarray | float) -> np.ndarray:
    """The same angles, within half a circle of the midpoint between no turn and the ideal one."""
    return ideal / 2 + wrap(turns - ideal / 2)


def fractions(turns: np.ndarray, ideal: np.ndarray | float) -> np.ndarray:
    """`turns`, of any shape, as shares of `ideal`: 0 for no turn and 1 for all. Noise has a median of 0.5."""
    return unwrapped(turns, ideal) / ideal


def spread(angles: np.ndarray) -> np.ndarray:
    """[...]: the root mean square distance of `angles` [..., item] from their mean. Noise gives about 1.8."""
    return np.sqrt((wrap(angles - circular_mean(angles)[..., None]) ** 2).mean(-1))


def by_label(turns: np.ndarray, labels: np.ndarray, ideal: float) -> np.ndarray:
    """[..., label]: the circular means of `turns` [..., prompt], unwrapped together so that they average."""
    means = np.stack([circular_mean(turns[..., labels == label]) for label in np.unique(labels)], -1)
    centre = unwrapped(circular_mean(means), ideal)[..., None]
    return centre + wrap(means - centre)


def nearest(angles: np.ndarray, stated: np.ndarray) -> np.ndarray:
    """For each of `angles` [prompt, ...], the value whose angle in `stated` [..., value] is closest."""
    return np.abs(wrap(angles[..., None] - stated)).argmin(-1)


def pairings(count: int, rng: np.random.Generator) -> np.ndarray:
    """[relabeling, value], the true one first: every order, or a sample if there are too many.

    A cycle that is turned or read backwards is another pairing, so these are not `nulls.relabelings`.
    """
    if math.factorial(count) <= nulls.MOST_RELABELINGS:
        return np.array(list(permutations(range(count))))
    sample = rng.permuted(np.tile(np.arange(count), (nulls.MOST_RELABELINGS, 1)), axis=1)
    return np.vstack([np.arange(count), sample])


def landing_counts(
    landed: np.ndarray, starts: np.ndarray, shifts: np.ndarray, orders: np.ndarray
) -> np.ndarray:
    """[order, depth]: how many prompts have `landed` [prompt, depth] a shift past their relabeled start.

    The face is fitted to other prompts, so it stays as it is.
    """
    count, depths = orders.shape[1], landed.shape[1]
    implied = np.zeros((count, count, depths))  # [true start, the start that the landing implies, depth]
    np.add.at(implied, (starts[:, None], (landed - shifts[:, None]) % count, np.arange(depths)), 1)
    return np.sum([implied[start][orders[:, start]] for start in range(count)], axis=0)
