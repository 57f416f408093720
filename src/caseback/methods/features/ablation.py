"""Ablating features: each in turn, some together, or all but some."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from caseback.errors import CasebackError, CasebackWarning
from caseback.methods.features.moves import Held, Move, held, membership, reading, sweep
from caseback.methods.positions import check_reach, located
from caseback.methods.replacements import AlignedDonor, Peers
from caseback.methods.scored import Scored
from caseback.methods.substitutes import Substitute
from caseback.model.encoding import check_features, encoded
from caseback.model.model import Model
from caseback.sparse.features import Features
from caseback.trials import Trial
from caseback.trials.values import plain

# From an item's index and the index of one of its trials, to activations [position, feature] or [feature].
Wanted = Callable[[int, int], np.ndarray]
Places = list[list[list[int]]]  # [item][trial]: the positions that are ablated


class Choice(NamedTuple):
    """The `groups` of features that are named, in the order of their `axes`. They go, or else are `kept`."""

    axes: dict[str, list]
    groups: list[list[int]]
    kept: int | None = None


def chosen(features: Features, sets: Any, keep: Any, units: Any) -> Choice:
    """The features that `ablate` was asked to take out, or to keep."""
    if isinstance(keep, Mapping):
        raise CasebackError("Features are kept at every position. Give `keep` as a list of them.")
    if keep is not None:
        listed = list(plain(keep)) if isinstance(plain(keep), Iterable) else [keep]
        spared = features.indices(listed, "`keep`") if listed else []
        return Choice({}, [spared], len(spared))
    if sets is None:
        each = list(range(len(features))) if units is None else features.indices(units, "`units`")
        return Choice({"feature": each}, [[one] for one in each])
    lists = list(sets.values() if isinstance(sets, Mapping) else sets) if isinstance(sets, Iterable) else []
    if not lists or not all(isinstance(plain(group), Iterable) for group in lists):
        raise CasebackError("`sets` must be lists of one or more features each, such as [[3, 17], [40]].")
    groups = [features.indices(group, "Each of `sets`") for group in lists]
    names = list(map(str, sets)) if isinstance(sets, Mapping) else [" ".join(map(str, g)) for g in groups]
    return Choice({"set": names}, groups)


def ablated(
    model: Model, features: Features, choice: Choice, draws: int, substitute: Substitute
) -> np.ndarray:
    """[item, run]: the measure intact, then for each of the choice's groups, and then for their controls."""
    check_features(model, features)
    items, positions, rng = substitute.items, substitute.positions, substitute.rng
    for item in items:
        check_reach(item.trials, [features.edited], positions, model.blocks)
    places = [[sorted(set(trial.locate(positions))) for trial in item.trials] for item in items]
    wanted = _wanted(model, features, places, substitute)
    present = _held(model, features, items, places, [None] * len(items))

    def moves(item: int) -> list[Move]:
        return [
            Move.between(trial, places[item][index], present[item][index], wanted(item, index))
            for index, trial in enumerate(items[item].trials)
        ]

    groups: list = list(choice.groups)
    for group in choice.groups if draws else ():
        pushes = _pushes(features, group, chain.from_iterable(map(moves, range(len(items)))))
        groups += [_random_like(group, pushes, rng) for _ in range(draws)]
    if choice.kept is not None:
        groups = [np.setdiff1d(np.arange(len(features)), group) for group in groups]
    measures, members = [item.measure for item in items], membership(groups, len(features))
    swept = sweep(model, features.edited, features.decoder, measures, moves, members)
    if choice.kept is None and not swept.moved[:, : len(choice.groups)].any():
        warnings.warn(
            "The ablation changes none of these features at these positions, so it costs nothing. They may "
            "be inactive there: model.states(prompts, features) shows which are active.",
            CasebackWarning,
            stacklevel=3,
        )
    return np.column_stack([swept.intact, swept.values])


def _held(
    model: Model,
    features: Features,
    items: Sequence[Scored],
    places: Places,
    donors: Sequence[AlignedDonor | None],
) -> list[list[Held]]:
    """[item][trial]: the features at each trial's `places`, or those of its item's donor."""
    readings = [
        reading(features, trial, positions, donor)
        for item, of_item, donor in zip(items, places, donors, strict=True)
        for trial, positions in zip(item.trials, of_item, strict=True)
    ]
    found = iter(held(model, features, readings))
    return [[next(found) for _ in item.trials] for item in items]


def _wanted(model: Model, features: Features, places: Places, substitute: Substitute) -> Wanted:
    to, items = substitute.to, substitute.items
    if to == "zero":
        return lambda item, index: np.zeros(1, dtype=np.float32)
    if to == "resample":
        donated = _held(model, features, items, places, substitute.donors())
        return lambda item, index: donated[item][index].activations.toarray()
    if to == "mean":
        total, count = np.zeros(len(features)), 0
        readings = [Trial(p, features.reads(located(p, substitute.positions))) for p in substitute.pool()]
        for activations, _ in encoded(model, features, readings):
            total, count = total + activations.sum(0, dtype=np.float64), count + len(activations)
        return lambda item, index: total / count
    return _position_means(model, features, items, places, substitute.peers())


def _position_means(
    model: Model, features: Features, items: Sequence[Scored], places: Places, peers: Peers
) -> Wanted:
    """Peers are continued with the same tokens as a trial, as they are for the other sites."""
    means, keys = {}, {}
    for item, scored in enumerate(items):
        for index, trial in enumerate(scored.trials):
            key = keys[item, index] = peers.count(trial.prompt), trial.continuation
            if key not in means:
                donors = [peers.donor(trial.prompt, peer) for peer in peers.by_count[key[0]]]
                readings = [reading(features, trial, places[item][index], donor) for donor in donors]
                first, *rest = (one.activations for one in held(model, features, readings))
                means[key] = sum(rest, first) / len(readings)
    return lambda item, index: means[keys[item, index]].toarray()


def _pushes(features: Features, group: list[int], moves: Iterable[Move]) -> np.ndarray:
    """[feature]: how far the ablation of each would move the site, at the positions where `group` does."""
    total = np.zeros(len(features))
    for move in moves:
        sizes = np.abs(move.change)
        total[move.units] += sizes[:, np.isin(move.units, group)].sum(1) @ sizes
    return total * np.linalg.norm(features.decoder, axis=1)


def _random_like(group: list[int], pushes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As many other features, each with a chance in proportion to its push.

    Most features are inactive on any prompt, so ones that were drawn evenly would be no control at all.
    """
    chances = pushes / (pushes.sum() or 1) + 1e-12
    chances[group] = 1e-24  # They are drawn only if there are too few others.
    return rng.choice(len(pushes), len(group), replace=False, p=chances / chances.sum())
