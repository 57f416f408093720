"""Whether items in no given order form a ring, a line or clusters. See docs/shapes.md.

`grams` is [half, depth, item, item]: products of centred states. The order, the tree and the depths are
chosen on the first half of the sentences, and scored on the second.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, stats

from caseback.maths import closure, nulls, tours, trees
from caseback.maths.components import ROUNDING

ALPHA = 0.05
SIZES = range(6, 61)  # Five items round a ring leave a gap nearly as wide as an open arc's.
_BANDS = 3  # early, middle and late depths, each of which is searched
_STRAIGHT = 4  # times the second component's variance. A random walk's first component has that much.
_BATCH = 100
_ENOUGH = 30  # clouds that do as well, after which more would not change the verdict


@dataclass(frozen=True)
class Arrangement:
    """A shape, and the evidence for it."""

    shape: str
    order: np.ndarray  # [item]
    curve: np.ndarray  # [item, axis]: where the shape puts each item, centred. No shape has no axis.
    by_depth: np.ndarray  # [depth]: the held-out fit of the shape
    bar: float  # the fit that a twentieth of the null's draws reach
    scores: dict[str, float]  # the fits of the rival shapes, and the statistic of each test
    tests: dict[str, nulls.Control]  # the first is the one that says whether there is an order
    null: np.ndarray  # [draw]: the first test's statistic, in each draw of its null
    groups: np.ndarray | None = None  # [item]: each one's cluster
    periods: tuple[float, ...] = ()
    band: tuple[int, ...] = ()  # the indices of the depths at which the order was found, and its ends tested
    q: float | None = None  # the first test's p, adjusted for a whole search

    @property
    def test(self) -> nulls.Control:
        """The first of the tests."""
        return next(iter(self.tests.values()))

    @property
    def depth(self) -> int:
        """The index of the depth at which the shape fits best."""
        return int(self.by_depth.argmax())

    @property
    def depths(self) -> list[int]:
        """The indices of that depth, and of those at which the fit is over the bar."""
        holding = {self.depth, *np.flatnonzero(self.by_depth > self.bar).tolist()}
        return [] if self.shape == "none" else sorted(holding)

    def renumbered(self, numbers: np.ndarray) -> "Arrangement":
        """The same, if the items had been given in the order of their `numbers` [item]."""
        rows, order = np.argsort(numbers), numbers[self.order]
        order = _as_given(order, self.shape) if "order" in self.tests else order
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, order=order, curve=self.curve[rows], groups=groups)


class _Found(NamedTuple):
    """For each of several sets."""

    lead: np.ndarray  # the log of what the tree leaves unexplained over what the order does
    fit: np.ndarray
    tree: np.ndarray
    band: np.ndarray
    order: np.ndarray
    pattern: np.ndarray


def grams_of(states: np.ndarray) -> np.ndarray:
    """[..., depth, item, item] at unit trace, of `states` [..., item, depth, width]. Rounding gives zeros."""
    states = np.moveaxis(states, -3, -2).astype(np.float64)
    centred = states - states.mean(-2, keepdims=True)
    spread, size = (np.square(values).sum((-2, -1), keepdims=True) for values in (centred, states))
    return centred @ centred.swapaxes(-1, -2) / np.where(spread > ROUNDING**2 * size, spread, np.inf)


def arrangement(grams: np.ndarray, rng: np.random.Generator, draws: int = 999) -> Arrangement:
    """Search for an order that says more than a tree, and put up to `draws` clouds through the same search.

    Any tree can be laid out in a row, so clusters would pass a plain test of order. A cloud is the items
    mixed by a random rotation, the same in every sentence and at every depth. It keeps the spectrum, and all
    that recurs from one half to the other, so the test is exact for Gaussian items.
    """
    split = np.array_split(np.arange(grams.shape[1]), min(_BANDS, grams.shape[1]))
    bands = np.stack([grams[:, depths].mean(1) for depths in split], axis=1)
    pooled = bands.mean(1)
    # Directions keep odd items from ruling the fit, but would make two points of a straight line.
    second, first = np.linalg.eigvalsh(pooled[0])[-2:]
    view = squared_distances if first > _STRAIGHT * second else _angles
    found = _Found(*(field[0] for field in _search(view(bands)[None])))
    order, pattern, lead = found.order, found.pattern, float(found.lead)
    null, fits = _clouds(bands, lambda clouds: _search(view(clouds))[:2], lead, draws, rng)
    tests = {"order": replace(nulls.against_draws(lead, null), cleared=lead > 0)}
    scores = {"fit": float(found.fit), "tree": float(found.tree), "order": lead}
    groups, steps = None, np.argsort(order) / len(order)
    if is_beaten(tests["order"]):
        in_order = squared_distances(bands[1, found.band])[np.ix_(order, order)]
        scores["closure"], tests["closure"] = closure.closure(in_order, rng)
        shape = "ring" if is_beaten(tests["closure"]) else "line"
        if shape == "line":
            tests["opening"] = closure.opening(in_order, rng)
        curve = waves(steps, 1) if shape == "ring" else bent(steps)
    else:
        (fit,), (cut,) = _partition(view(pooled)[None])
        scores["clusters"], cut = float(fit), np.unique(cut, return_inverse=True)[1]
        (others,) = _clouds(pooled, lambda clouds: _partition(view(clouds))[:1], fit, 199, rng)
        tests["clusters"] = nulls.against_draws(scores["clusters"], others)
        shape, curve = "none", np.empty((len(order), 0))
        if is_beaten(tests["clusters"]):
            shape, groups, fits, order = "clusters", cut, others, np.argsort(cut, kind="stable")
            curve, pattern = np.eye(cut.max() + 1)[cut, 1:], closure.blocks(cut[order])
    by_depth = closure.fits(closure.relative(view(grams[1]))[:, order[:, None], order], pattern[None])[:, 0]
    bar, order = float(np.quantile(fits, 1 - ALPHA)), _as_given(order, shape)
    curve, band = curve - curve.mean(0), tuple(split[found.band].tolist())
    return Arrangement(shape, order, curve, by_depth, bar, scores, tests, null, groups, band=band)


def discoveries(sets: Sequence[np.ndarray], rng: np.random.Generator, draws: int = 3999) -> list[Arrangement]:
    """The arrangement of each of the `sets` of grams, with its Benjamini–Hochberg value among them as `q`."""
    found = [
        arrangement(grams, stream, draws) for grams, stream in zip(sets, rng.spawn(len(sets)), strict=True)
    ]
    adjusted = stats.false_discovery_control([one.test.p if one.test.cleared else 1.0 for one in found])
    return [replace(one, q=float(q)) for one, q in zip(found, np.atleast_1d(adjusted), strict=True)]


def is_discovery(found: Arrangement) -> bool:
    """Whether a search reports it."""
    return found.q is not None and found.q <= ALPHA


def waves(values: np.ndarray, period: float | np.ndarray) -> np.ndarray:
    """[..., item, 2]: the cosine and sine of `values` [item], for each `period` [...]."""
    angles = 2 * np.pi * values / np.asarray(period)[..., None]
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1).round(10)  # A period of 2 has no sine.


def bent(values: np.ndarray, degree: int = 2) -> np.ndarray:
    """[item, degree]: a line along `values` [item] that may bend, as a sequence does into a horseshoe."""
    return ((values - values.mean()) / values.std())[:, None] ** np.arange(1, degree + 1)


def components(grams: np.ndarray, count: int) -> np.ndarray:
    """[..., item, count]: the items along their first principal components, of `grams` [..., item, item]."""
    variances, axes = np.linalg.eigh(grams)
    return (axes * np.sqrt(variances.clip(0))[..., None, :])[..., ::-1][..., :count]


def is_beaten(test: nulls.Control) -> bool:
    """Whether the observation beat this null."""
    return bool(test.cleared and test.p <= ALPHA)


def _as_given(order: np.ndarray, shape: str) -> np.ndarray:
    """A ring has no start and neither shape has a direction, so those follow the items' own numbers."""
    if shape == "ring":
        order = np.roll(order, -order.argmin())
        return order if order[1] < order[-1] else np.roll(order[::-1], 1)
    return order[::-1] if shape == "line" and order[0] > order[-1] else order


def squared_distances(grams: np.ndarray) -> np.ndarray:
    """[..., item, item], from the items' products."""
    squares = np.einsum("...ii->...i", grams)
    return squares[..., :, None] + squares[..., None, :] - 2 * grams


def _angles(grams: np.ndarray) -> np.ndarray:
    """The distances of the items once each is at unit length."""
    lengths = np.sqrt(np.einsum("...ii->...i", grams).clip(1e-12))
    return squared_distances(grams / lengths[..., :, None] / lengths[..., None, :])


def _search(distances: np.ndarray) -> _Found:
    """The best of four routes in each band, for each of `distances` [set, half, band, item, item]."""
    sets, count = np.arange(len(distances)), distances.shape[-1]
    relatives = closure.relative(distances)
    apart, chosen = (tables[:, 0].reshape(-1, count, count) for tables in (distances, relatives))
    rounds = tours.closed(chosen)
    paths = tours.opened(chosen, rounds), tours.opened(apart, rounds), tours.along_axis(apart)
    routes = np.stack([rounds, *paths])
    patterns = np.concatenate([closure.patterns(count), closure.open_patterns(count)])
    fits = np.stack([closure.fits(tours.arranged(chosen, route), patterns) for route in routes], axis=1)
    best = fits.reshape(len(sets), -1).argmax(1)
    band, route, pattern = np.unravel_index(best, (distances.shape[2], *fits.shape[1:]))
    order = routes.reshape(len(routes), len(sets), -1, count)[route, sets, band]
    chosen, held_out = relatives[sets, 0, band], relatives[sets, 1, band]
    fit = (tours.arranged(held_out, order) * patterns[pattern]).sum((1, 2))
    tree = (held_out * closure.relative(trees.average_linkage(chosen)[0])).sum((1, 2))
    left_by_tree, left_by_order = 1 + 1e-9 - np.clip([tree, fit], 0, 1) ** 2
    return _Found(np.log(left_by_tree / left_by_order), fit, tree, band, order, patterns[pattern])


def _clouds(
    grams: np.ndarray,
    score: Callable[[np.ndarray], ArrayLike],
    observed: float,
    draws: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """[score, draw], of rotated `grams`. As Besag and Clifford do, it stops if many reach the first score."""
    free = grams.shape[-1] - 1
    centred = linalg.null_space(np.ones((1, free + 1)))
    batches: list[np.ndarray] = []
    for done in range(0, draws, _BATCH):
        turns, scales = np.linalg.qr(rng.normal(size=(min(_BATCH, draws - done), free, free)))
        turns = centred @ (turns * np.sign(np.einsum("dii->di", scales))[:, None]) @ centred.T
        turns = np.expand_dims(turns, tuple(range(1, grams.ndim - 1)))
        batches.append(np.array(score(turns @ grams @ turns.swapaxes(-1, -2))))
        if sum((batch[0] >= observed).sum() for batch in batches) >= _ENOUGH:
            break
    return np.hstack(batches)


def _partition(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The held-out fit [set] of the tree's best cut, and its clusters [set, item].

    `distances` is [set, half, item, item]. A cut has from two clusters to a third as many as there are items.
    """
    relatives = closure.relative(distances)
    cuts = trees.average_linkage(relatives[:, 0])[1][:, -(distances.shape[-1] // 3) : -1]
    chosen, held_out = np.einsum("shij,scij->hsc", relatives, closure.blocks(cuts))
    best = np.arange(len(cuts)), chosen.argmax(1)
    return held_out[best], cuts[best]
