"""Patches the state of every usable pair, takes some pairs apart down to heads, and ablates the strongest."""

from contextlib import suppress

import numpy as np
import xarray as xr

from caseback.errors import UnsupportedError
from caseback.methods.direct import direct_effect
from caseback.methods.pairs import ROLES, Pair
from caseback.methods.patch import patch
from caseback.model.model import Model
from caseback.store.prompts import prompt_variables
from caseback.store.setup import Setup, Shape
from caseback.studies.facts import design
from caseback.studies.facts.ranking import Ranking
from caseback.studies.heads import Head


def cost(setup: Setup, shape: Shape) -> float:
    """The work of `capture`, in tokens through the whole stack."""
    table, settings = design.subjects(setup), setup.settings_as(design.Settings)
    patches = len(design.pairs(table, settings.pairs))
    dissected = min(patches, 2 * settings.dissected)
    positions = 1 + table.suffix.map(_tokens).mean()
    longer = (table.answer.map(_tokens) - 1).mean()
    # Whole answers cost their further tokens, and an unembedding for each. A patch reruns half of the stack.
    answers = 2 * longer * (1 + 2 * shape.unembedding)
    sweep = shape.blocks / 2 * positions * ((positions + 1) / 2 + answers)
    heads = shape.blocks / 2 * shape.heads * (1 + answers)
    ranking = 0.5 + shape.unembedding + settings.rivals * longer * (0.5 + shape.unembedding)
    ablated = shape.heads + settings.ablated_heads
    return patches * sweep + dissected * (4 * sweep + heads) + len(table) * (5 + ablated * ranking)


def _tokens(text: str) -> int:
    """A guess, for `cost` has no tokenizer."""
    return len(text.split()) if text.isascii() else max(len(text.split()), len(text.encode()) // 3)


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """Each subject's ranking, each pair's margin in nats, and recoveries [patch, block, role or head]."""
    table, settings = design.subjects(setup), setup.settings_as(design.Settings)
    members = design.pairs(table, settings.pairs)
    ranking = Ranking(model, table, setup)
    best = ranking.best([[()]] * len(table))[:, 0]
    margins = ranking.margins(members)
    usable = ~np.isin(members, design.failing(members, margins)).any(-1)
    result = xr.Dataset(
        {name: ("subject", table[name].tolist()) for name in ("relation", "name", "answer", "held_out")}
        | prompt_variables([model.prompt(text) for text in table.text], "subject")
        | {
            "best_answer": ("subject", best.tolist()),
            "ranked_first": ("subject", best == table.answer.to_numpy()),
            "members": (("pair", "side"), members),
            "margin": ("pair", margins),
            "usable": ("pair", usable),
        }
    )
    if not usable.any():
        return result
    members = members[usable]
    pairs = [
        Pair(table.text[a], table.text[b], table.answer[a], table.answer[b], table.suffix[a] or None)
        for a, b in members
    ]
    chosen = design.dissected(members, settings.dissected)
    parts = _parts(model, [pairs[index] for index in np.flatnonzero(chosen)], settings.window)
    result = result.assign(state=_by_role(patch(model, pairs)), dissected=("patch", chosen))
    for name, values in parts.items():
        # NaN for the pairs that were not taken apart, and for the blocks that lack the part.
        spread = values.assign_coords(patch=np.flatnonzero(chosen)).reindex(patch=range(len(pairs)))
        result[name] = spread.drop_vars("patch")
    choosing = chosen & ~table.held_out.to_numpy()[members[:, 0]]
    if "head_total" in result and choosing.any():
        relations = table.relation.to_numpy()[members[:, 0]]
        ranked = design.ranked_heads(result.head_total, choosing)
        best_by_relation = [
            design.ranked_heads(result.head_total, chosen & (relations == name))[0]
            for name in dict.fromkeys(relations[chosen])
        ]
        best_block = [Head(ranked[0].block, number) for number in range(model.heads)]
        heads = [*ranked[: settings.ablated_heads], *best_by_relation, *best_block]
        result.update(ranking.without(list(dict.fromkeys(heads))))
    return result


def _parts(model: Model, pairs: list[Pair], window: int) -> dict[str, xr.DataArray]:
    parts = {}
    with suppress(UnsupportedError):
        for site in ("attention", "mlp"):
            parts[site] = _by_role(patch(model, pairs, site))
            parts[f"{site}_window"] = _by_role(patch(model, pairs, site, window=window))
        if 0 in model.network.levels("mlp"):
            first = _by_role(patch(model, pairs, "writes", blocks=[0])).isel(block=0, drop=True)
            # A subject that ends its prompt has the role "last".
            at_subject, at_last = (first.sel(role=role, drop=True) for role in ("subject end", "last"))
            parts["first_writes"] = at_subject.fillna(at_last)
    with suppress(UnsupportedError):
        parts["head_total"] = _by_head(patch(model, pairs, "head", position=-1))
        parts["head_direct"] = _by_head(direct_effect(model, pairs))
    return parts


def _by_role(patched: xr.Dataset) -> xr.DataArray:
    """[patch, block, role]: the mean recovery over a role's positions, and NaN where a pair has none."""
    means = [patched.recovery.where(patched.role == role).mean("position").values for role in ROLES]
    coords = {"block": patched.block.values, "role": list(ROLES)}
    return xr.DataArray(np.stack(means, -1).astype(np.float32), coords, ("patch", "block", "role"))


def _by_head(patched: xr.Dataset) -> xr.DataArray:
    return patched.recovery.drop_vars("pair").rename(pair="patch", block="head_block").astype(np.float32)
