"""The search for a task's circuit, and its repetition on two separate sets of pairs."""

from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr

from caseback.methods.attribute import edge_attributions, mean_edge_attribution
from caseback.methods.masks import learn_circuit
from caseback.methods.pairs import Aligned
from caseback.model.model import Model
from caseback.store.setup import Setup
from caseback.studies.circuit.design import Settings
from caseback.tasks.sample import Sample

_PAIRS_IN_A_PART = 16


class _Search(NamedTuple):
    matches: list[Aligned]
    attribution: np.ndarray  # [edge], on those pairs
    updates: int
    seed: int


def search(model: Model, setup: Setup, task: str, sample: Sample, size: int) -> xr.Dataset:
    """`ranking` [edge], whose first `size` are the circuit, and `attribution` [edge] on the choosing pairs.

    If those pairs hold two groups or more, the search is made again on each half of them: see `_overlap`.
    """
    settings, rng, choosing = setup.settings_as(Settings), setup.rng(f"search for {task}"), sample.choosing
    odd = np.unique(choosing.groups, return_inverse=True)[1] % 2 == 1
    halves = [choosing.among(side).matches for side in (~odd, odd) if side.any()]
    screens = setup.parts.each(partial(_attributed, model, settings.steps), halves)
    scores = [screen.attribution.values for screen in screens]
    pooled = np.average(scores, axis=0, weights=list(map(len, halves)))

    searches = [_Search(choosing.matches, pooled, settings.updates, int(rng.integers(2**31)))]
    if len(halves) == 2:
        for half, half_scores in zip(halves, scores, strict=True):
            searches.append(_Search(half, half_scores, settings.repeat_updates, int(rng.integers(2**31))))
    main, *repeats = setup.parts.each(partial(_learned, model, size), searches)
    found = main[["ranking"]].assign(attribution=("edge", pooled.astype(np.float32)))
    if not repeats:
        return found

    first, second = (repeat.ranking.values[:size] for repeat in repeats)
    screened = np.flatnonzero(repeats[-1].screened.values)
    others = [second, *(rng.permutation(screened)[:size].astype(np.int32) for _ in range(settings.draws))]
    overlap = partial(_overlap, model, settings.steps, first, others)
    return found.assign(setup.parts.along("judged", overlap, sample.judging.matches, _PAIRS_IN_A_PART))


def _attributed(model: Model, steps: int, matches: list[Aligned]) -> xr.Dataset:
    return xr.Dataset({"attribution": ("edge", mean_edge_attribution(model, matches, steps))})


def _learned(model: Model, size: int, search: _Search) -> xr.Dataset:
    learned = learn_circuit(
        model, search.matches, size, seed=search.seed, updates=search.updates, attribution=search.attribution
    )
    ranking = learned.ranking.astype(np.int32)
    return xr.Dataset({"ranking": ("edge", ranking), "screened": ("edge", learned.screened)})


def _overlap(
    model: Model, steps: int, first: np.ndarray, others: list[np.ndarray], matches: list[Aligned]
) -> xr.Dataset:
    """How the edges `first` overlap each of `others`, which are the second circuit and then random ones.

    `in_both` [other, judged] sums a pair's absolute attribution over the edges that two circuits share, and
    `in_each` is the mean of that sum over each whole circuit.
    """
    shared = [np.intersect1d(first, other) for other in others]
    in_both, in_each = np.empty((2, len(others), len(matches)))
    for index, attribution in edge_attributions(model, matches, steps):
        effect = np.abs(attribution)
        in_both[:, index] = [effect[edges].sum() for edges in shared]
        in_each[:, index] = [(effect[first].sum() + effect[other].sum()) / 2 for other in others]
    dims = ("other", "judged")
    sums = {"in_both": (dims, in_both), "in_each": (dims, in_each)}
    return xr.Dataset(sums).assign(edges_in_both=len(shared[0]))
