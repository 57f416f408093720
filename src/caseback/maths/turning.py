"""How far states have turned on a clock face, and where they land. Angles are radians."""

import math
from dataclasses import replace
from itertools import permutations

import numpy as np

from caseback.maths import intervals, nulls
from caseback.maths.circles import circular_mean, wrap
from caseback.maths.intervals import Estimate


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


def step_ratio(turns: np.ndarray, labels: np.ndarray, ideal: float) -> Estimate:
    """The circular mean of `turns` [prompt] over the ideal, with a t interval over `labels` [prompt]."""
    by_label = np.array([circular_mean(turns[labels == label]) for label in np.unique(labels)])
    centre = unwrapped(circular_mean(by_label), ideal)
    return intervals.mean((centre + wrap(by_label - centre)) / ideal)


def nearest(angles: np.ndarray, stated: np.ndarray) -> np.ndarray:
    """For each of `angles` [prompt, ...], the value whose angle in `stated` [..., value] is closest."""
    return np.abs(wrap(angles[..., None] - stated)).argmin(-1)


def landing_scores(
    landed: np.ndarray, starts: np.ndarray, shifts: np.ndarray | int, count: int, rng: np.random.Generator
) -> np.ndarray:
    """[relabeling of the start values], the true one first: the share that have `landed` on start + shift.

    The face is fitted to other prompts, so it stays as it is. A cycle read backwards is a different
    matching here, which is why these are not `nulls.relabelings`.
    """
    if math.factorial(count) <= nulls.MOST_RELABELINGS:
        orders = np.array(list(permutations(range(count))))
    else:
        sample = rng.permuted(np.tile(np.arange(count), (nulls.MOST_RELABELINGS, 1)), axis=1)
        orders = np.vstack([np.arange(count), sample])
    implied = np.zeros((count, count))  # [true start, the start that the landing implies]
    np.add.at(implied, (starts, (landed - shifts) % count), 1 / len(landed))
    return implied[np.arange(count), orders].sum(-1)


def landing_control(
    landed: np.ndarray, starts: np.ndarray, shifts: np.ndarray | int, count: int, rng: np.random.Generator
) -> nulls.Control:
    """Whether prompts land on start + shift more often than relabeled ones. The arrays are [prompt].

    Unturned prompts stray onto a neighbour above chance, so as many must arrive as stay at the start.
    """
    control = nulls.against_relabelings(landing_scores(landed, starts, shifts, count, rng))
    arrived, stayed = (landed == (starts + shifts) % count).sum(), (landed == starts).sum()
    return replace(control, cleared=bool(arrived >= stayed))
