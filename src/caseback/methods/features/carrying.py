"""Whether a few features carry a task better than neurons, principal components or a probe do."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import sparse

from caseback.errors import CasebackError
from caseback.maths import subspaces
from caseback.maths.clusters import by_cluster
from caseback.maths.signflip import against_sign_flips
from caseback.methods.features import rivals
from caseback.methods.features.moves import Patches, membership, reading, sweep
from caseback.methods.features.patching import Places, first_order, gradients, patched_places
from caseback.methods.pairs import Aligned, Pairs, aligned
from caseback.methods.replacements import AlignedDonor
from caseback.methods.sweeps import run_jobs
from caseback.model import arguments
from caseback.model.encoding import encoded
from caseback.model.model import Model
from caseback.network.tokens import shared_length
from caseback.sparse.features import Features
from caseback.sparse.points import Point
from caseback.trials import Positions, Site
from caseback.trials.values import plain

SIZES = (1, 2, 4, 8, 16, 32)
ALPHA = 0.05
_HALFWAY = (0.5,)  # One gradient there estimates a whole patch better than one at either end.
_MOST_PROBED = 1000  # positions, since the probe's solve grows with their cube


class Half(NamedTuple):
    """Some pairs, and where each is patched."""

    names: list[str]
    matches: list[Aligned]
    places: list[Places]


class Task(NamedTuple):
    """Units are chosen on one half and judged on the other, in sets of these `sizes`."""

    choosing: Half
    judging: Half
    sizes: list[int]


def task(
    model: Model,
    features: Features,
    pairs: Pairs,
    held_out: Pairs | None,
    position: Positions | None,
    sizes: int | Iterable[int],
    rng: np.random.Generator,
) -> Task:
    """The user's pairs in two halves. Nothing is measured yet, so a mistake shows at once."""
    listed = plain(sizes) if isinstance(plain(sizes), Iterable) else [sizes]
    if not (counts := sorted({arguments.whole(size, "sizes", 1) for size in listed})):
        raise CasebackError("Give at least one of `sizes`, such as [1, 4, 16].")
    position = None if position is None else arguments.positions(position)
    model.gradients.require_gradients()
    given = list(zip(*aligned(model, pairs), strict=True))
    if held_out is None:
        sides = [[given[index] for index in side] for side in _dealt([match for _, match in given], rng)]
    else:
        sides = [given, list(zip(*aligned(model, held_out), strict=True))]
    first, second = ({ids for _, match in side for ids in _prompts(match)} for side in sides)
    if not second or first & second:
        raise CasebackError(
            "Features are chosen on some pairs and judged on others, which must share no prompt with them. "
            "Give more pairs, or `held_out` pairs of other prompts."
        )

    def half(side: list) -> Half:
        places = [patched_places(model, features, m, m.contrast(m.target), position) for _, m in side]
        return Half([str(pair) for pair, _ in side], [match for _, match in side], places)

    return Task(half(sides[0]), half(sides[1]), counts)


def compared(
    model: Model,
    features: Features,
    task: Task,
    components: Features,
    random: Features,
    rng: np.random.Generator,
) -> xr.Dataset:
    """The part of `caseback.audit_features` that is about a task."""
    whole = rivals.Coordinates.of(features, features.outputs, features.decoder.shape[1])
    bases = {
        "features": features,
        "neurons": _neurons(model, features) or whole,
        "principal components": components,
        "probe": _probe(model, whole, task.choosing, rng),
        "random dictionary": random,
    }
    signs = np.sign(np.subtract(*_ends(model, task.choosing)))
    slopes = {
        site: dict(gradients(model, task.choosing.matches, site, _HALFWAY))
        for site in dict.fromkeys(basis.edited for basis in bases.values())
    }
    source, target = _ends(model, task.judging)
    if not (gap := np.abs(source - target).mean()):
        raise CasebackError(
            "The model scores each source as it does its target. Give pairs that it tells apart."
        )

    def carried(basis: Features, groups: list[np.ndarray]) -> np.ndarray:
        """[group, pair]"""
        moves = Patches(model, basis, task.judging.matches, task.judging.places)
        measures = [match.difference for match in task.judging.matches]
        swept = sweep(model, basis.edited, basis.decoder, measures, moves, membership(groups, len(basis)))
        return (np.abs(source - swept.intact) - np.abs(source - swept.values.T)) / gap

    ranked = {name: _ranked(model, b, task.choosing, slopes[b.edited], signs) for name, b in bases.items()}
    values = np.array([carried(b, [ranked[name][:size] for size in task.sizes]) for name, b in bases.items()])
    groups = _groups(task.judging.matches)
    result = xr.Dataset(
        {
            "carried": (("basis", "size", "pair"), values, {"long_name": "Share of the gap that is carried"}),
            "whole_site": ("pair", carried(whole, [np.arange(len(whole))])[0]),
            "all_features": ("pair", carried(features, [np.arange(len(features))])[0]),
            "chosen": ("rank", ranked["features"][: task.sizes[-1]]),
        },
        {"basis": list(bases), "size": task.sizes, "pair": task.judging.names, "group": ("pair", groups)},
    )
    means = values.mean(1)
    verdicts = [_verdict(by_cluster(means[0] - rival, groups), rng) for rival in means[1:]]
    columns = zip(("verdict", "advantage", "p"), zip(*verdicts, strict=True), strict=True)
    result = result.assign({name: ("rival", list(column)) for name, column in columns})
    return result.assign_coords(rival=list(bases)[1:])


def _prompts(match: Aligned) -> set[tuple[int, ...]]:
    return {match.source.ids, match.target.ids}


def _dealt(matches: Sequence[Aligned], rng: np.random.Generator) -> list[list[int]]:
    """A pair goes where its prompts are, or else to the smaller half. One that links the two is left out."""
    sides: list[list[int]] = [[], []]
    side_of: dict[tuple[int, ...], int] = {}
    for index in rng.permutation(len(matches)).tolist():
        prompts = _prompts(matches[index])
        known = {side_of[ids] for ids in prompts if ids in side_of} or {int(len(sides[1]) < len(sides[0]))}
        if len(known) == 1:
            sides[side := known.pop()].append(index)
            side_of |= dict.fromkeys(prompts, side)
    return [sorted(side) for side in sides]


def _groups(matches: Sequence[Aligned]) -> np.ndarray:
    """[pair]: a number that is the same for pairs which share a prompt, or are linked by some that do."""
    numbers: dict[tuple[int, ...], int] = {}
    prompts = [[numbers.setdefault(ids, len(numbers)) for ids in _prompts(match)] for match in matches]
    has = membership(prompts, len(numbers))
    return sparse.csgraph.connected_components(has @ has.T)[1]


def _ends(model: Model, half: Half) -> np.ndarray:
    """[2, pair]: the score on each source, and on each target."""
    jobs = ((m, m.contrast(prompt)) for m in half.matches for prompt in (m.source, m.target))
    return np.reshape([match.difference(results) for match, results in run_jobs(model, jobs)], (-1, 2)).T


def _neurons(model: Model, features: Features) -> Features | None:
    site = Site("neuron", features.site.level)
    if features.site.kind != "mlp" or site.level not in model.network.levels("neuron"):
        return None
    return rivals.Coordinates.of(features, Point((site,)), model.network.width(site))


def _probe(model: Model, whole: Features, half: Half, rng: np.random.Generator) -> Features:
    """The directions that tell sources from targets. Pairs with the same answers are one kind."""
    readings, kinds = [], []
    for match, ((trial, positions), *_) in zip(half.matches, half.places, strict=True):
        alike = shared_length(match.source.ids, match.target.ids)
        later = [place for place in positions if place >= alike or match.counterpart[place] != place]
        readings += [
            reading(whole, trial, later, d) for d in (AlignedDonor(match.source, match.counterpart), None)
        ]
        kinds += [str(match.score)] * len(later)
    values = [found.activations for found in encoded(model, whole, readings)]
    sources, targets = (np.concatenate(values[side::2]).astype(np.float64) for side in (0, 1))
    if not (differing := np.flatnonzero((sources != targets).any(1))).size:
        raise CasebackError("The pairs do not differ at this site and `position`. Choose a later position.")
    kept = rng.permutation(differing)[:_MOST_PROBED]
    numbered = np.unique(np.array(kinds)[kept], return_inverse=True)[1]
    return rivals.subspace(whole, subspaces.by_probe(sources[kept], targets[kept], numbered))


def _ranked(
    model: Model, basis: Features, half: Half, slopes: dict[int, np.ndarray], signs: np.ndarray
) -> np.ndarray:
    """The units that would move the targets' scores towards their sources', the most useful first."""
    moves, total = Patches(model, basis, half.matches, [of[:1] for of in half.places]), np.zeros(len(basis))
    for pair, slope in slopes.items():
        (move,) = moves(pair)
        total[move.units] += signs[pair] * first_order(move, basis.decoder, slope)
    return np.argsort(-total, kind="stable")[: np.count_nonzero(total > 0)]


def _verdict(differences: np.ndarray, rng: np.random.Generator) -> tuple[str, float, float]:
    """The verdict, the mean and the two-sided p of the features' lead in each group of pairs."""
    advantage = float(differences.mean())
    # Bases that span the same space differ only by rounding, which can have one sign throughout.
    test = against_sign_flips(np.round(differences, 4) * np.sign(advantage), rng)
    p = min(2 * test.p, 1.0)
    is_clear = test.cleared and p <= ALPHA
    return ("better" if advantage > 0 else "worse") if is_clear else "unclear", advantage, p
