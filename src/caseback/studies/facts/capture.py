"""Patches the state of every usable pair, takes some pairs apart down to heads, and ablates the strongest."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd
import xarray as xr

from caseback.methods.pairs import Pair
from caseback.model.model import Model
from caseback.store.prompts import prompt_variables
from caseback.store.setup import Setup, Shape, Slowdown
from caseback.studies.facts import design, patches
from caseback.studies.facts.ranking import Ranking
from caseback.studies.heads import Head

PAIRS_IN_A_PART = 12
SLOWDOWN = Slowdown(batched=4.8, reference=16)


def cost(setup: Setup, shape: Shape) -> float:
    """The work of `capture`, in tokens through the whole stack."""
    table, settings = design.subjects(setup), setup.settings_as(design.Settings)
    patched = len(design.pairs(table, settings.pairs))
    dissected = min(patched, 2 * settings.dissected)
    positions = 1 + table.suffix.map(_tokens).mean()
    longer = (table.answer.map(_tokens) - 1).mean()
    # Whole answers cost their further tokens, and an unembedding for each. A patch reruns half of the stack.
    answers = 2 * longer * (1 + 2 * shape.unembedding)
    sweep = shape.blocks / 2 * positions * ((positions + 1) / 2 + answers)
    heads = shape.blocks / 2 * shape.heads * (1 + answers)
    ranking = 0.5 + shape.unembedding + settings.rivals * longer * (0.5 + shape.unembedding)
    ablated = shape.heads + settings.ablated_heads + min(settings.other_heads, shape.blocks * shape.heads) / 2
    donors = 2 * sweep
    return patched * sweep + dissected * (4 * sweep + heads + donors) + len(table) * (5 + ablated * ranking)


def _tokens(text: str) -> int:
    """A guess, for `cost` has no tokenizer."""
    return len(text.split()) if text.isascii() else max(len(text.split()), len(text.encode()) // 3)


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """Each subject's ranking, each pair's margin in nats, and recoveries [patch, block, role or head]."""
    table, settings = design.subjects(setup), setup.settings_as(design.Settings)
    members = design.pairs(table, settings.pairs)
    wordings = design.wordings(table, members, setup.stimuli_as(design.Stimuli).relations)
    pairs = [_pair(table, a, b, wording) for (a, b), wording in zip(members, wordings, strict=True)]
    ranking = Ranking(model, table, setup)
    best, margins = ranking.best(), ranking.margins(pairs)
    usable: np.ndarray = np.logical_not(np.isin(members, design.failing(members, margins)).any(-1))
    columns = ("relation", "name", "answer", "wording", "held_out")
    result = xr.Dataset(
        {name: ("subject", table[name].tolist()) for name in columns}
        | prompt_variables([model.prompt(text) for text in table.text], "subject")
        | {
            "best_answer": ("subject", best.tolist()),
            "ranked_first": ("subject", best == table.answer.to_numpy()),
            "members": (("pair", "side"), members),
            "margin": ("pair", margins),
            "usable": ("pair", usable),
        }
    )
    if pairs:
        result["pair_wording"] = "pair", wordings.tolist()
        result.update(prompt_variables([model.prompt(pair.source) for pair in pairs], "pair"))
    if not usable.any():
        return result
    members, wordings, pairs = members[usable], wordings[usable], list(compress(pairs, usable))
    states = setup.parts.along("patch", partial(patches.states, model), pairs, 4 * PAIRS_IN_A_PART)
    chosen = design.dissected(members, settings.dissected)
    result = result.assign(state=states.state, dissected=("patch", chosen))
    dissect = partial(patches.parts, model, window=settings.window)
    result.update(_among(chosen, setup, dissect, list(compress(pairs, chosen))))
    choosing, mover = chosen & ~table.held_out.to_numpy()[members[:, 0]], None
    if "head_total" in result and choosing.any():
        ranked = design.ranked_heads(result.head_total, choosing)
        result.update(_ablations(result, ranking, ranked, setup))
        mover = ranked[0]
    donors = np.where(chosen, design.donors(table, members, np.unique(members), setup.rng("donors")), -1)
    result["donor"] = "patch", donors
    if (given := donors >= 0).any():
        thirds = [
            replace(pairs[index], source=wordings[index].replace("{}", table.name[donors[index]]))
            for index in np.flatnonzero(given)
        ]
        gaps = states.gap.values[given]

        def from_donors(some: list[int]) -> dict[str, xr.DataArray]:
            donor_pairs = [thirds[index] for index in some]
            return patches.from_donors(model, donor_pairs, gaps[some], result, settings.window, mover)

        result.update(_among(given, setup, from_donors, range(len(thirds))))
        result.update(prompt_variables([model.prompt(pair.source) for pair in thirds], "third_subject"))
    return result


def _pair(table: pd.DataFrame, source: int, target: int, wording: str) -> Pair:
    before, _, after = wording.partition("{}")
    prompts = before + table.name[source] + after, before + table.name[target] + after
    return Pair(*prompts, table.answer[source], table.answer[target], after or None)


def _among(
    chosen: np.ndarray, setup: Setup, sweep: Callable[[list], dict[str, xr.DataArray]], items: Sequence
) -> xr.Dataset:
    """What `sweep` gives for `items`, one for each of the `chosen` [patch], with NaN for the others."""
    if not chosen.any():
        return xr.Dataset()
    found = setup.parts.along("patch", lambda some: xr.Dataset(sweep(some)), items, PAIRS_IN_A_PART)
    if not found:  # The model lacks every site that is swept.
        return found
    spread = found.assign_coords(patch=np.flatnonzero(chosen)).reindex(patch=range(len(chosen)))
    return spread.drop_vars("patch")


def _ablations(captured: xr.Dataset, ranking: Ranking, ranked: list[Head], setup: Setup) -> xr.Dataset:
    """Whether answers still rank first without each of the strongest heads, and without random others.

    The others are the control, so they are tried only on the held-out subjects that have an answer to lose.
    """
    settings, dissected, mover = setup.settings_as(design.Settings), captured.dissected.values, ranked[0]
    relations = captured.relation.values[captured.members.values[captured.usable.values, 0]]
    best_by_relation = [
        design.ranked_heads(captured.head_total, dissected & (relations == name))[0]
        for name in dict.fromkeys(relations[dissected])
    ]
    best_block = [Head(mover.block, number) for number in range(captured.sizes["head"])]
    heads = list(dict.fromkeys([*ranked[: settings.ablated_heads], *best_by_relation, *best_block]))
    everyone = np.arange(captured.sizes["subject"])
    result = xr.Dataset(
        {
            "ablated_head": (("ablated", "place"), np.array(heads)),
            "ablated_first": (("subject", "ablated"), ranking.first_without(heads, everyone)),
        }
    )
    rest, scored = sorted(ranked[1:]), np.flatnonzero(captured.held_out & captured.ranked_first)
    others = [rest[index] for index in setup.rng("heads").permutation(len(rest))[: settings.other_heads]]
    if others and len(scored):
        result["other_head"] = ("other", "place"), np.array(others)
        result["other_first"] = ("scored", "other"), ranking.first_without(others, scored)
    return result
