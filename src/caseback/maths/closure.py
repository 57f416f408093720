"""How well distances follow steps along a ring or an open curve, and whether the ends meet.

`distances` are squared, [..., item, item], with the items in their order.
"""

from functools import cache
from itertools import permutations

import numpy as np

from caseback.maths import nulls

WIDEST_ARC = 0.75  # of a turn, from the first item to the last. A curve that bends no further is open.
_ARCS = (0.5, 1e-3)  # the turns of the other open curves
# The widest arc takes only the patterns that do not level off. With those, it is a ring with one long step.
_PLAIN = 2
_GROWTHS = (3, 10)  # from the first item to the last, of a magnitude that is held on a log scale
_ALL_DEALS = 7  # So few items are the hardest to call, and their verdict should not hang on a seed.
_REACHES = (1, 2, 4, 8)  # in steps, beyond which items may be all equally unlike


def relative(distances: np.ndarray) -> np.ndarray:
    """The distances less what each item adds to all of its own, at unit norm. Products are correlations.

    An odd word is far from every other, and that says nothing of its place.
    """
    count = distances.shape[-1]
    totals = distances.sum(-1, keepdims=True)
    rest = distances - (totals + totals.swapaxes(-1, -2)) / (count - 2)
    rest = (rest + totals.sum(-2, keepdims=True) / ((count - 1) * (count - 2))) * (1 - np.eye(count))
    size, whole = (np.linalg.norm(table, axis=(-2, -1), keepdims=True) for table in (rest, distances))
    return rest / np.where(size > 1e-6 * whole, size, np.inf)


@cache
def patterns(count: int, turn: float | None = None) -> np.ndarray:
    """[pattern, item, item]: relative distances of even steps along so much of a `turn`, or round a ring."""
    step = 2 * np.pi / count if turn is None else 2 * np.pi * turn / (count - 1)
    return _saturating(2 / step * np.sin(step / 2 * abs(np.subtract.outer(range(count), range(count)))))


@cache
def open_patterns(count: int) -> np.ndarray:
    """[pattern, item, item]: arcs, the widest first; a straight line; and lines whose steps shrink."""
    lines = [patterns(count, WIDEST_ARC)[:_PLAIN], *(patterns(count, turn) for turn in _ARCS)]
    for growth in _GROWTHS:
        places = np.log(np.linspace(1, growth, count)) * (count - 1) / np.log(growth)
        shrinking = _saturating(abs(np.subtract.outer(places, places)))
        lines += [shrinking, shrinking[:, ::-1, ::-1]]
    return np.concatenate(lines)


def _saturating(chords: np.ndarray) -> np.ndarray:
    return relative(np.array([chords**2, chords, *(1 - np.exp(-chords / reach) for reach in _REACHES)]))


def fits(relatives: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """[..., pattern]: the correlation of `relatives` [..., item, item] with each of `shapes`."""
    return np.tensordot(relatives, shapes, ((-2, -1), (-2, -1)))


def closure(
    distances: np.ndarray, rng: np.random.Generator, draws: int = 1999
) -> tuple[float, nulls.Control]:
    """By how much a ring fits better than the best open curve, cut anywhere, and the test of that lead.

    Any sequence bends into a horseshoe, which passes a test of order. So the null is the widest open arc,
    with what the best fit leaves over dealt to the items again as noise.
    """
    count, seen = len(distances), relative(distances)
    cuts = (np.arange(count) + np.arange(count)[:, None]) % count
    ring, arcs = patterns(count), open_patterns(count)[:, cuts[:, :, None], cuts[:, None, :]]
    widest, arcs = arcs[:_PLAIN].reshape(-1, count, count), arcs.reshape(-1, count, count)

    def lead(tables: np.ndarray) -> np.ndarray:
        return fits(tables, ring).max(-1) - fits(tables, arcs).max(-1)

    every = np.concatenate([ring, arcs])
    fit = fits(seen, every)
    noise = seen - fit.max() * every[fit.argmax()]
    if count <= _ALL_DEALS:
        dealt = np.array(list(permutations(range(count))))
    else:
        dealt = rng.permuted(np.tile(np.arange(count), (draws, 1)), axis=1)
    null = fit.max() * widest[fits(seen, widest).argmax()] + noise[dealt[:, :, None], dealt[:, None, :]]
    observed = float(lead(seen))
    test = nulls.against_draws(observed, lead(relative(null)))
    return observed, nulls.Control(test.null, test.p, cleared=observed > 0)
