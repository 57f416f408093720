"""Edits of features, as ordinary additions to their site.

Nothing that is edited comes before a dictionary's input, so its features are known from the intact run. An
edit is then a vector that can be worked out beforehand, and a feature that would not change needs no run.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from caseback.methods.pairs import Aligned
from caseback.methods.replacements import AlignedDonor
from caseback.methods.sweeps import run_jobs
from caseback.model.encoding import encoded
from caseback.model.model import Model
from caseback.sparse.features import Features
from caseback.trials import Add, Result, Site, Trial

Measure = Callable[[list[Result]], float]
_ROUNDING = 1e-5  # Batches of other shapes round alike values apart, by less than this share of the largest.


class Held(NamedTuple):
    """Some positions' `activations` [position, feature], kept sparse, and their decoder's `scales`."""

    activations: sparse.csr_array
    scales: np.ndarray


@dataclass(frozen=True)
class Move:
    """How far each of the `units` is to `change` [position, unit], at some `positions` of a trial."""

    trial: Trial
    positions: np.ndarray
    units: np.ndarray
    change: np.ndarray

    @classmethod
    def between(cls, trial: Trial, positions: Sequence[int], held: Held, wanted: np.ndarray) -> "Move":
        """From what is `held` to what is `wanted`, [position, feature] or [feature]."""
        present = held.activations.toarray()
        change = wanted - present
        change[np.abs(change) <= _ROUNDING * np.abs(present).max(1, keepdims=True)] = 0
        units = np.flatnonzero(change.any(0))
        return cls(trial, np.array(positions), units, change[:, units] * held.scales)

    def made(self, site: Site, decoder: np.ndarray, group: np.ndarray) -> Trial:
        """The trial with the features of `group` moved, by their rows of the `decoder` [feature, width]."""
        chosen = np.isin(self.units, group)
        change = self.change[:, chosen]
        if not (rows := change.any(1)).any():
            return self.trial
        vectors = change[rows] @ decoder[self.units[chosen]]
        return replace(self.trial, edits=[Add(site, self.positions[rows].tolist(), vectors)])


def reading(
    features: Features, trial: Trial, positions: list[int], donor: AlignedDonor | None = None
) -> Trial:
    """The trial that reads features at `positions` of `trial`, or at their counterparts in a `donor`."""
    if donor is None:
        return Trial(trial.prompt, features.reads(positions), (), trial.continuation)
    return Trial(donor.prompt, features.reads(donor.places(trial, positions)), (), trial.continuation)


def held(model: Model, features: Features, readings: Sequence[Trial]) -> list[Held]:
    """The features in each of `readings`."""
    found = encoded(model, features, readings, len(readings))
    return [Held(sparse.csr_array(activations), scales) for activations, scales in found]


class Patches:
    """For each pair, the moves that give its target's features their values in its source.

    `places[pair]` has each of the pair's trials, with the positions at which it is patched.
    """

    def __init__(
        self,
        model: Model,
        features: Features,
        matches: Sequence[Aligned],
        places: Sequence[Sequence[tuple[Trial, list[int]]]],
    ) -> None:
        readings = [
            reading(features, trial, positions, donor)
            for match, of_pair in zip(matches, places, strict=True)
            for trial, positions in of_pair
            for donor in (None, AlignedDonor(match.source, match.counterpart))
        ]
        found = iter(held(model, features, readings))
        self._held = [[(*place, next(found), next(found)) for place in of_pair] for of_pair in places]

    def __call__(self, pair: int) -> list[Move]:
        return [
            Move.between(trial, positions, target, source.activations.toarray())
            for trial, positions, target, source in self._held[pair]
        ]


def membership(groups: Iterable[Sequence[int] | np.ndarray], count: int) -> sparse.csr_array:
    """[group, feature]: 1 where a group holds one of `count` features."""
    listed = [np.asarray(group, dtype=int) for group in groups]
    starts = np.cumsum([0, *map(len, listed)])
    return sparse.csr_array((np.ones(starts[-1]), np.concatenate(listed), starts), (len(listed), count))


class Swept(NamedTuple):
    """Each item's `intact` measure, and its `values` [item, group]. `moved` [item, group] says which ran."""

    intact: np.ndarray
    values: np.ndarray
    moved: np.ndarray


def sweep(
    model: Model,
    site: Site,
    decoder: np.ndarray,
    measures: Sequence[Measure],
    moves: Callable[[int], list[Move]],
    groups: sparse.csr_array,
) -> Swept:
    """Measure each item with each of the `groups` of features moved, by that item's `moves`."""
    moved = np.zeros((len(measures), groups.shape[0]), dtype=bool)
    for item, row in enumerate(moved):
        units = np.concatenate([move.units for move in moves(item)])
        row[:] = groups @ np.bincount(units, minlength=groups.shape[1]) > 0

    def jobs() -> Iterator[tuple[tuple[int, int | slice], list[Trial]]]:
        for item, row in enumerate(moved):
            of_item = moves(item)
            yield (item, slice(None)), [move.trial for move in of_item]
            for index in np.flatnonzero(row).tolist():
                group = groups.indices[groups.indptr[index] : groups.indptr[index + 1]]
                yield (item, 1 + index), [move.made(site, decoder, group) for move in of_item]

    # The intact value comes first, and fills the row: it stands for every group that does not move.
    values = np.empty((len(measures), 1 + groups.shape[0]))
    for place, results in model.track(run_jobs(model, jobs()), "edits", len(moved) + int(moved.sum())):
        values[place] = measures[place[0]](results)
    return Swept(values[:, 0], values[:, 1:], moved)
