"""Patching each feature in turn, and estimating that for all of them from gradients."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import xarray as xr

from caseback.engine.gradients import site_gradients
from caseback.engine.values import finite
from caseback.methods import sweeps
from caseback.methods.features.moves import Measure, Move, Patches, membership, sweep
from caseback.methods.pairs import Aligned, Pair
from caseback.methods.positions import check_reach
from caseback.methods.sweeps import Metric
from caseback.methods.token_pairs import each_batch, token_pairs
from caseback.model.encoding import check_features
from caseback.model.model import Model
from caseback.sparse.features import Features
from caseback.trials import Logits, Positions, Prompt, Site, Trial

Places = list[tuple[Trial, list[int]]]


def patched(
    model: Model,
    features: Features,
    pairs: list[Pair],
    matches: list[Aligned],
    position: Positions | None,
    metric: Metric | None,
    units: int | Iterable[int] | None,
) -> xr.Dataset:
    """What `caseback.patch` measures, as [pair, feature], with each pair's `source` and `target`."""
    check_features(model, features)
    chosen = range(len(features)) if units is None else features.indices(units, "`units`")

    def trials(match: Aligned, prompt: Prompt) -> list[Trial]:
        return match.contrast(prompt) if metric is None else [Trial(prompt, [Logits()])]

    measures: list[Measure] = [
        match.difference if metric is None else partial(sweeps.measured, metric, pair=pair)
        for pair, match in zip(pairs, matches, strict=True)
    ]
    places = [patched_places(model, features, m, trials(m, m.target), position) for m in matches]
    singly = membership(np.array(chosen)[:, None], len(features))
    moves = Patches(model, features, matches, places)
    swept = sweep(model, features.edited, features.decoder, measures, moves, singly)
    on_sources = sweeps.run_jobs(model, zip(measures, (trials(m, m.source) for m in matches), strict=True))
    result = xr.Dataset(
        {
            "logit_diff" if metric is None else "metric": (("pair", "feature"), swept.values),
            "source": ("pair", [measure(results) for measure, results in on_sources]),
            "target": ("pair", swept.intact),
        },
        {"pair": list(map(str, pairs)), "feature": chosen},
    )
    return sweeps.with_recovery(result, "feature")


def patched_places(
    model: Model, features: Features, match: Aligned, trials: list[Trial], position: Positions | None
) -> Places:
    """Each of the target's `trials`, with the positions at which `position` has it patched."""
    inside, onward = sweeps.counterparts(match, position), sweeps.onward(position)
    check_reach(trials, [features.edited], onward or inside, model.blocks)
    inside, length = list(dict.fromkeys(inside)), len(match.target.ids)
    return [
        (trial, inside + [place for place in trial.locate(onward) if place >= length]) for trial in trials
    ]


def attributed(
    model: Model, features: Features, matches: Sequence[Aligned], fractions: Sequence[float]
) -> xr.DataArray:
    """[feature]: what `caseback.attribute` gives."""
    check_features(model, features)
    places = [[(match.contrast(match.target)[0], list(match.counterpart))] for match in matches]
    moves, total = Patches(model, features, matches, places), np.zeros(len(features))
    for pair, gradient in gradients(model, matches, features.edited, fractions):
        (move,) = moves(pair)
        total[move.units] += first_order(move, features.decoder, gradient)
    return xr.DataArray(total / len(matches), {"feature": range(len(features))})


def first_order(move: Move, decoder: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """[unit]: what moving each of its units would add to the score, by a `gradient` [position, width]."""
    inside = move.positions < len(gradient)
    along = decoder[move.units] @ gradient[move.positions[inside]].T
    return (move.change[inside] * along.T).sum(0)


def gradients(
    model: Model, matches: Sequence[Aligned], site: Site, fractions: Sequence[float]
) -> Iterator[tuple[int, np.ndarray]]:
    """Each pair's index and its score's gradient at `site`, [target position, width], in any order.

    It is left at 0 before the prompts part, where no patch changes anything.
    """
    measure = partial(site_gradients, site=site.whole, fractions=fractions)
    for rows, found in each_batch(model, token_pairs(model, matches), "sites", measure):
        values = finite(found, "a gradient")[..., model.network.columns(site)]
        for index, pair, later in zip(rows.indices, rows.pairs, values, strict=True):
            yield index, np.pad(later[: len(pair.target) - rows.start], ((rows.start, 0), (0, 0)))
