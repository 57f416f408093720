"""How well distances follow steps along a ring or an open curve, and whether the ends meet.

`distances` are squared, [..., item, item], with the items in their order.
"""

from dataclasses import replace
from functools import cache
from itertools import permutations

import numpy as np

from caseback.maths import nulls

WIDEST_ARC = 0.75  # of a turn, from the first item to the last. A curve that bends no further is open.
_ARCS = (WIDEST_ARC, 0.5, 1e-3)  # the turns of the open curves
_GROWTHS = (3, 10)  # from the first item to the last, of a magnitude that is held on a log scale
_ALL_DEALS = 7  # So few items are the hardest to call, and their verdict should not hang on a seed.
_ROOM_FOR_A_PAIR = 6  # items. Fewer have too few distances to tell a pair from a gap.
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
    lines = [patterns(count, turn) for turn in _ARCS]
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


def blocks(groups: np.ndarray) -> np.ndarray:
    """[..., item, item]: relative distances of items that differ only by their `groups` [..., item]."""
    return relative((groups[..., :, None] != groups[..., None, :]).astype(float))


def closure(
    distances: np.ndarray, rng: np.random.Generator, draws: int = 1999
) -> tuple[float, nulls.Control]:
    """By how much a ring fits better than the best open curve, cut anywhere, and the test of that lead.

    Any sequence bends into a horseshoe, which passes a test of order. So the null is the widest open arc,
    with what the best fit leaves over dealt to the items again as noise.
    """
    observed, null = _leads(distances, rng, draws, closed=False)
    return observed, replace(nulls.against_draws(observed, null), cleared=observed > 0)


def lead(distances: np.ndarray) -> float:
    """The lead that `closure` gives, without its test."""
    return _leads(distances, np.random.default_rng(0), 1, closed=False)[0]


def opening(distances: np.ndarray, rng: np.random.Generator, draws: int = 1999) -> nulls.Control:
    """The converse test, whose null is a ring: whether the ends are shown to lie apart."""
    observed, null = _leads(distances, rng, draws, closed=True)
    return replace(nulls.against_draws(observed, null, smaller=True), cleared=observed < 0)


def _leads(
    distances: np.ndarray, rng: np.random.Generator, draws: int, closed: bool
) -> tuple[float, np.ndarray]:
    """The ring's lead, and [draw] its leads on an even ring if `closed`, or else on the best widest arc."""
    count = len(distances)
    cuts = (np.arange(count) + np.arange(count)[:, None]) % count
    arcs = open_patterns(count)[:, cuts[:, :, None], cuts[:, None, :]].reshape(-1, count, count)
    seen, shapes, rings = relative(distances), np.concatenate([patterns(count), arcs]), len(patterns(count))
    pair = _pair_apart(seen, shapes, blocks(cuts < 2))
    seen, shapes = _without(seen, pair), _without(shapes, pair)

    def lead_of(tables: np.ndarray) -> np.ndarray:
        fit = fits(tables, shapes)
        return fit[..., :rings].max(-1) - fit[..., rings:].max(-1)

    fit = fits(seen, shapes)
    if closed:
        # The mean over all turns of the ring is the same at every gap, whatever its profile of distances.
        curve = seen[cuts[:, :, None], cuts[:, None, :]].mean(0)
        # That mean takes a share of the noise, and dealing puts as much again where it cannot open a ring.
        free, lags = count * (count - 3) / 2, count // 2 - 1
        noise = (seen - curve) * free / (free - lags)
    else:
        curve = fit.max() * shapes[rings + fit[rings : rings + rings * count].argmax()]
        noise = seen - fit.max() * shapes[fit.argmax()]
    if count <= _ALL_DEALS and draws > 1:
        dealt = np.array(list(permutations(range(count))))
    else:
        dealt = rng.permuted(np.tile(np.arange(count), (draws, 1)), axis=1)
    null = curve + noise[dealt[:, :, None], dealt[:, None, :]]
    return float(lead_of(seen)), lead_of(_without(null, pair))


def _pair_apart(seen: np.ndarray, shapes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The one of `pairs` that earns a place beside the best of `shapes`, by Schwarz's rule, or else zeros.

    Two neighbours with something of their own, as a weekend has, are far from the items on both sides. That
    would pass for a gap, though it says no more of their place than an odd word's distance does.
    """
    count = len(seen)
    if count < _ROOM_FOR_A_PAIR:
        return np.zeros_like(seen)
    alone, overlap = fits(seen, shapes)[:, None], fits(shapes, pairs)
    added = (fits(seen, pairs) - alone * overlap).clip(0) ** 2 / (1 - overlap**2)
    left = 1 + 1e-9 - alone.clip(0) ** 2
    free = count * (count - 3) / 2  # the relative distances that can vary
    is_earned = left.min() > (left - added).min() * (free * len(pairs) ** 2) ** (1 / free)
    return pairs[(left - added).min(0).argmin()] * is_earned


def _without(relatives: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    """`relatives` [..., item, item] less their part along `pattern`, at unit norm."""
    rest = relatives - fits(relatives, pattern[None])[..., None] * pattern
    size = np.linalg.norm(rest, axis=(-2, -1), keepdims=True)
    return rest / np.where(size > 1e-6, size, np.inf)
