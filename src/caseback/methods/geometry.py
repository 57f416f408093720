"""The shape that a set of words has in the model, and a search of the vocabulary for such sets."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from caseback.errors import CasebackError
from caseback.maths import scales, shapes
from caseback.maths.layout import layout_of
from caseback.maths.nulls import Control
from caseback.methods.word_states import CARRIERS, halves, proposals
from caseback.model import arguments
from caseback.model.model import Model
from caseback.model.ready import ready
from caseback.trials import Subspace
from caseback.trials.values import numbers


@dataclass(frozen=True, eq=False)
class Geometry:
    """A set's `shape`, its words in their `order`, and the evidence. docs/shapes.md describes each field."""

    shape: str
    order: list[str]
    depth: int  # at which the shape fits best
    depths: list[int]  # at which it holds
    periods: tuple[float, ...]
    groups: list[list[str]]
    p: float
    q: float | None  # p, adjusted for the whole of a search
    scores: dict[str, float] = field(repr=False)
    tests: dict[str, Control] = field(repr=False)
    curve: xr.DataArray = field(repr=False)  # [word, axis]: where the shape puts each word in its subspace
    states: xr.DataArray = field(repr=False)  # [word, depth, width]
    layout: xr.Dataset = field(repr=False)  # what `caseback.plot` draws

    @property
    def subspace(self) -> Subspace | None:
        """The subspace that holds the curve at `depth`, or None if there is no shape."""
        return None if self.shape == "none" else self.subspace_at(self.depth)

    def subspace_at(self, depth: int) -> Subspace:
        """The subspace in which the words' coordinates at `depth` are nearest to the `curve`."""
        if self.shape == "none":
            raise CasebackError("These words have no shape, and so no subspace. Try others.")
        if depth not in self.states.depth:
            raise CasebackError(f"The words were not read at depth {depth!r}. Choose among those that were.")
        states = self.states.sel(depth=depth).values.astype(np.float64)
        return Subspace((np.linalg.pinv(self.curve.values, rtol=1e-6) @ states).T, states.mean(0))


def geometry(
    model: Model,
    words: Sequence[str],
    *,
    values: ArrayLike | Mapping[str, ArrayLike] | None = None,
    carriers: Sequence[str] = CARRIERS,
    depths: int | Sequence[int] | None = None,
    seed: int = 0,
) -> Geometry:
    """Whether `words`, in any order, form a "ring", a "line", "clusters" or "none".

    Each word is read at its last token in each of the `carriers`, at `depths` (by default, all). The order is
    chosen on every other carrier and judged on the rest, against clouds that go through the same search.

    With `values`, a number or two for each word, the shape is whichever of "line", "log", "ring", "helix" and
    "plane" best predicts held-out words, or "none" if shuffled values do as well.
    """
    ready(model)
    words = _distinct([word.strip() for word in arguments.words(words, "word")], "word")
    if len(words) not in (sizes := shapes.SIZES if values is None else scales.SIZES):
        raise CasebackError(
            f"A shape takes from {sizes[0]} to {shapes.SIZES[-1]} words, or to {scales.SIZES[-1]} with "
            f"`values`. Give a list of so many, not of {len(words)}."
        )
    table = None if values is None else _table(values, words)
    levels = sorted(set(arguments.levels(depths, list(range(model.blocks + 1)), "depths")))
    rng = np.random.default_rng(arguments.whole(seed, "seed", 0))
    # The search sees the words in an order of its own, so that theirs cannot help it.
    dealt = rng.permutation(np.argsort(words))
    states = halves(model, [words[index] for index in dealt], _carriers(carriers), levels)
    grams = shapes.grams_of(states)
    found = shapes.arrangement(grams, rng) if table is None else scales.arrangement(grams, table[dealt], rng)
    return described(found.renumbered(dealt), words, states[:, np.argsort(dealt)], levels)


def find_shapes(
    model: Model, *, words: int = 20_000, sets: int = 40, carriers: Sequence[str] = CARRIERS, seed: int = 0
) -> list[Geometry]:
    """The rings and lines in the vocabulary, the surest first, with at most 5% expected to have no order.

    Up to so many `sets` are proposed among its first `words` whole words, by how their embeddings keep
    together. Each is judged as `geometry` would judge it, and its `q` allows for all that were tried.
    """
    ready(model)
    rng, carriers = np.random.default_rng(arguments.whole(seed, "seed", 0)), _carriers(carriers)
    proposed = proposals(model, arguments.whole(words, "words", 1), arguments.whole(sets, "sets", 1), rng)
    depths = list(range(model.blocks + 1))
    states = [halves(model, members, carriers, depths) for members in model.track(proposed, "sets")]
    judged = zip(shapes.discoveries(list(map(shapes.grams_of, states)), rng), proposed, states, strict=True)
    found = [
        described(one, members, held, depths) for one, members, held in judged if shapes.is_discovery(one)
    ]
    return sorted(found, key=lambda one: one.p)


def _distinct(texts: list[str], noun: str) -> list[str]:
    if "" in texts:
        raise CasebackError(f"One {noun} is empty. Drop it.")
    if repeated := [text for text, times in Counter(texts).items() if times > 1]:
        raise CasebackError(f"The {noun} {repeated[0]!r:.60} is given twice. Give each once.")
    return texts


def _carriers(given: Sequence[str]) -> list[str]:
    if len(carriers := _distinct(arguments.words(given, "carrier"), "carrier")) < 2:
        raise CasebackError("Give two carriers or more, since half of them are held out.")
    return carriers


def _table(values: ArrayLike | Mapping[str, ArrayLike], words: list[str]) -> np.ndarray:
    """[word, 1 or 2]."""
    if isinstance(values, Mapping):
        if lacking := [word for word in words if word not in values]:
            raise CasebackError(f"`values` has nothing for {lacking[0]!r:.60}. Give every word a value.")
        values = np.array([values[word] for word in words], dtype=object).tolist()
    table = numbers(values, "`values`").astype(float)
    table = table.reshape(len(table), -1)
    if table.shape not in ((len(words), 1), (len(words), 2)):
        raise CasebackError(f"Give one value or two for each of the {len(words)} words, not {table.shape}.")
    if fault := scales.fault(table):
        raise CasebackError(fault)
    return table


def described(found: shapes.Arrangement, words: list[str], states: np.ndarray, depths: list[int]) -> Geometry:
    """What was `found` of `words`, whose `states` are [half, word, depth, width]."""
    layout = layout_of(found, words, shapes.grams_of(states), depths)
    order, rows = layout.word.values.tolist(), found.order
    groups = [] if found.groups is None else [found.groups == group for group in np.unique(found.groups)]
    return Geometry(
        found.shape,
        order,
        depths[found.depth],
        [depths[index] for index in found.depths],
        found.periods,
        [np.array(words)[members].tolist() for members in groups],
        found.test.p,
        found.q,
        found.scores,
        found.tests,
        xr.DataArray(found.curve[rows], {"word": order}, ("word", "axis"), name="curve"),
        xr.DataArray(states.mean(0)[rows], {"word": order, "depth": depths}, ("word", "depth", "width")),
        layout,
    )
